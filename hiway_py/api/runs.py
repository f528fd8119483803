"""Following a run, stopping it, and getting its results."""

import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import msgspec
lazy import pyarrow

from hiway_provenance.history import History
from hiway_provenance.records import AnyRecord, RunEnded, RunStarted
from hiway_provenance.summary import Summary
from hiway_py import protocol
from hiway_py.backends.base import Handle
from hiway_py.backends.yarn.site import mounts_for
from hiway_py.errors import HiwayError, describe
from hiway_py.storage.layout import check_pattern
from hiway_py.storage.paths import is_hdfs
from hiway_py.storage.results import Delivery, discard_drafts
from hiway_py.storage.run_folder import RunFolder
lazy from hiway_provenance.tables import parquet, rows

_QUICKEST_POLL_S, _SLOWEST_POLL_S = 0.05, 2.0
_ANSWER_S = 30.0
_STOP_S = 2.0


@dataclass(frozen=True)
class Result:
    summary: Summary
    values: list[Any]  # One for each query, None if it failed. A file is a Path or an HdfsFile.
    out: str | None  # The folder with the files, if there are any.


class Run:
    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self.folder = handle.folder
        self.store = handle.folder.store
        self._final: Summary | None = None
        self.id = handle.folder.run
        self.page = handle.page  # Its live page, if this process has submitted it to YARN.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._handle.close()

    @cached_property
    def started(self) -> RunStarted:
        return self.folder.started()

    def records(self) -> Iterator[AnyRecord]:
        """The journal so far."""
        return self.folder.records()

    def history(self) -> History:
        return self.folder.history()

    def earlier_history(self, run: str) -> History | None:
        """That of a run from which this one has reused tasks, unless it has been removed."""
        history = RunFolder(self.store, run).history()
        return history if history.tasks else None

    def status(self) -> Summary:
        return self._final or next(self._updates())

    def connect(self) -> protocol.Channel | None:
        """A connection to the master, if it can be reached."""
        return self._handle.connect()

    def reach(self, *locations: str) -> None:
        """Let a local store read these, should any be in HDFS."""
        if self.store.mounts.access is None:
            self.store.mounts.access = mounts_for(*locations).access

    def log(self, offset: int = 0) -> tuple[str, int]:
        """The master's log from this byte on, and where it ends for now."""
        status = self.store.files.status(self.folder.log)
        if status is None or status.size <= offset:
            return "", offset
        data = self.store.files.read_bytes(self.folder.log, offset, status.size - offset)
        return data.decode(errors="replace"), offset + len(data)

    def tables(self) -> dict[str, pyarrow.Table]:
        """Its provenance so far as Arrow tables, by name; docs/tables.md lists the columns."""
        history = self.history()
        return {name: parquet.as_arrow(table, history) for name, table in rows.TABLES.items()}

    def wait(
        self, on_update: Callable[[Summary], None] = lambda _: None, timeout: float = math.inf
    ) -> Summary:
        """Follow the run to its end. After `timeout` seconds, raises TimeoutError."""
        deadline = time.monotonic() + timeout
        for summary in () if self._final else self._updates():
            on_update(summary)
            if self._final is None and time.monotonic() > deadline:
                raise TimeoutError(f"run {self.id} has not ended within {timeout:g} s")
        assert self._final is not None
        return self._final

    def result(
        self, out: str | os.PathLike[str] | None = None, layout: str | None = None
    ) -> Result:
        """Wait, then deliver the files of the answers, by default as `prepare` was told."""
        summary, started = self.wait(), self.started
        out = result_folder(os.fspath(out)) if out else started.out
        if layout is not None:
            check_pattern(layout, started.workflow.sources)
            started = msgspec.structs.replace(started, layout=layout)
        try:
            self.reach(out)
            delivery = Delivery(self.store, started, summary.answers, out)
            delivery.carry_out()
        except (OSError, HiwayError) as error:
            again = (
                f"hiway attach {self.id} --out FOLDER{' --layout PATTERN' * bool(started.layout)}"
            )
            hint = f"the results are kept; fetch them with `{again}`"
            raise HiwayError(f"cannot deliver the results: {describe(error)}", hint=hint) from None
        finally:
            self._clean_up()
        has_files = any(answer.files for answer in summary.answers)
        return Result(summary, delivery.values, out if has_files else None)

    def cancel(self) -> Summary:
        """Stop the run, and wait until it has let go of everything."""
        if self._final is None:
            for _ in self._from_master(_STOP_S, protocol.Stop()):
                pass
        if self._final is None and (summary := self.folder.summary()).status == "running":
            self._handle.kill()
            summary = self._close(RunEnded("interrupted", posthumous=True))
        self._final = self._final or summary
        self._clean_up()
        return self._final

    def _clean_up(self) -> None:
        self._handle.clean_up()
        with suppress(OSError):  # It may be a colleague's run, or HDFS out of reach from here.
            discard_drafts(self.store, self.started)

    def _updates(self) -> Iterator[Summary]:
        pause = _QUICKEST_POLL_S
        while self._final is None:
            yield from self._from_master(_ANSWER_S)
            if self._final is None:
                yield self._from_journal()
            if self._final is None:
                time.sleep(pause)
                pause = min(pause * 1.05, _SLOWEST_POLL_S)

    def _from_master(self, timeout: float, *requests: protocol.Message) -> Iterator[Summary]:
        channel = self._handle.connect()
        if channel is None:
            return
        with channel.socket, suppress(OSError):
            channel.socket.settimeout(timeout)
            for request in (protocol.Watch(), *requests):
                channel.send(request)
            for message in channel:
                assert isinstance(message, protocol.Progress)
                if message.summary.status != "running":
                    self._final = message.summary
                yield message.summary
                if self._final:
                    return

    def _from_journal(self) -> Summary:
        summary = self.folder.summary()
        if summary.status == "running":
            outcome, reason = self._handle.condition()
            if outcome is None:
                return msgspec.structs.replace(
                    summary, waiting={"": reason} if reason else summary.waiting
                )
            summary = self._close(RunEnded(outcome, reason, posthumous=True))
            self._handle.clean_up()
        self._final = summary
        return summary

    def _close(self, ended: RunEnded) -> Summary:
        if self.folder.summary().status == "running":  # The master may have got there first.
            with suppress(OSError):  # It is a colleague's run, or the store is full.
                self.folder.close(ended)
        summary = self.folder.summary()
        if summary.status == "running":
            return msgspec.structs.replace(summary, status=ended.outcome, error=ended.error)
        return summary


def result_folder(out: str) -> str:
    """Find out now, not after the run, that results could not go there."""
    if is_hdfs(out):
        return mounts_for(out).hdfs.qualified(out)
    existing = out = os.path.abspath(out)
    while not os.path.lexists(existing):
        existing = os.path.dirname(existing)
    if not os.path.isdir(existing) or not os.access(existing, os.W_OK):
        raise HiwayError(f"--out {out}: {existing} is not a folder that you can write to")
    return out
