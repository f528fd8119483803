"""The run's log: what a person would want to know of its records, as it happens."""

import threading
from collections.abc import Iterable
from contextlib import suppress
from queue import Empty, SimpleQueue

lazy from loguru import logger

from hiway_provenance import records
from hiway_py.storage.run_folder import RunFolder

_WORTH_A_LINE_S = 1.0  # A shorter task that succeeds is only in the journal.
_FORMAT = "{time:YYYY-MM-DD HH:mm:ssZ} {extra[severity]:<7} {message}"
_ROUTINE = (records.TaskReady, records.TaskReused, records.TaskNotReused, records.AttemptStarted)


class RunLog:
    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._entries: SimpleQueue[tuple[str, str] | None] = SimpleQueue()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._write, name="log", daemon=True)
        self._thread.start()

    def add(self, record: records.Record) -> None:
        if isinstance(record, records.AttemptEnded):
            report = record.report
            if report.ending == "succeeded" and report.usage.run_s < _WORTH_A_LINE_S:
                return
        if not isinstance(record, _ROUTINE):
            for entry in _entries(record):
                self._entries.put(entry)

    def say(self, severity: str, message: str) -> None:
        self._entries.put((severity, message))

    def close(self) -> None:
        self._entries.put(None)
        self._closing.set()
        self._thread.join()

    def _write(self) -> None:
        files, location, run = self._folder.store.files, self._folder.log, self._folder.run
        lines: list[str] = []
        # At the lowest level, which a program that uses us as a library does not show unless asked.
        sink = logger.add(
            lines.append,
            level="TRACE",
            format=_FORMAT,
            filter=lambda r: r["extra"].get("run") == run,
        )
        entry: tuple[str, str] | None = ("", "")
        while entry:
            entry = self._entries.get()
            with suppress(Empty):
                while entry:
                    logger.bind(run=run, severity=entry[0]).trace(entry[1])
                    entry = self._entries.get_nowait()
            with suppress(OSError):  # The journal meets the same fault, and reports it.
                status = files.status(location)
                files.append(location, status.size if status else 0, "".join(lines).encode())
            lines.clear()
            self._closing.wait(1.0 if self._folder.store.is_remote else 0.2)
        logger.remove(sink)


def _entries(record: records.Record) -> Iterable[tuple[str, str]]:
    match record:
        case records.AttemptEnded(attempt, task, report):
            if report.ending != "succeeded":
                why = f"{report.ending}: {report.error}".removesuffix(": ")
                yield "WARNING", f"attempt {attempt} of task {task} ended as {why}"
            else:
                yield "INFO", f"task {task} succeeded after {report.usage.run_s:,.1f} s"
        case records.MasterStarted(address):
            yield "INFO", f"the master listens at {address}"
        case records.WorkerRequested(worker, cores, memory_mb, node):
            where = f" on {node}" if node else ""
            yield "INFO", f"asking for worker {worker}: {cores} cores and {memory_mb} MB{where}"
        case records.WorkerGranted(worker, container, node):
            yield "INFO", f"worker {worker} is {container} on {node}"
        case records.WorkerEnded(worker, reason):
            yield "INFO", f"worker {worker} has ended: {reason}"
        case records.Waiting(reasons):
            yield from (("INFO", f"{name or 'the run'} waits: {reasons[name]}") for name in reasons)
        case records.NodeAvoided(node, reason):
            yield "WARNING", f"avoiding {node}: {reason}"
        case records.NodeTrusted(node):
            yield "INFO", f"trying {node} again"
        case records.QueryFailed(query, failure):
            yield "ERROR", f"query {query + 1} has failed: {failure.message}"
        case records.RunEnded(outcome, error):
            message = f"the run has ended as {outcome}: {error}".removesuffix(": ")
            yield "ERROR" if outcome == "failed" else "INFO", message
