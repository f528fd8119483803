"""The columns of each table, and how a history fills them. docs/tables.md explains each."""

from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec
from msgspec import Struct

from hiway_provenance.history import Attempt, History, TaskHistory
from hiway_provenance.records import Record, Usage
from hiway_provenance.values import File, Port, files_in


class Row(Struct):
    run: str


class RunRow(Row):
    workflow: str
    language: str
    parameters: str
    data_dir: str
    settings: str
    versions: str
    scheduler: str
    backend: str
    application: str | None
    user: str
    host: str
    command: list[str]
    resume: bool
    replay_of: str | None
    started: datetime
    ended: datetime
    outcome: str
    error: str | None


class SourceRow(Row):
    path: str
    is_main: bool
    text: str


class FunctionRow(Row):
    digest: str
    function: str
    language: str
    parameters: str
    outputs: str
    body: str


class TaskRow(Row):
    task: int
    function: str
    digest: str
    key: str
    place: str
    parents: list[int]
    after: int | None
    arguments: str
    outputs: str | None
    ready: datetime
    status: str
    reused_run: str | None
    reused_task: int | None
    not_reused: str | None


class AttemptRow(Row):
    attempt: int
    task: int
    function: str
    worker: int
    node: str
    container: str | None
    cores: int
    memory_mb: int | None
    started: datetime
    ended: datetime | None
    wait_s: float
    input_bytes: int
    output_bytes: int | None = None
    stage_in_s: float | None = None
    run_s: float | None = None
    stage_out_s: float | None = None
    cpu_s: float | None = None
    peak_memory_bytes: int | None = None
    fetched_bytes: int | None = None
    stored_bytes: int | None = None
    ending: str = "unfinished"
    exit_status: int | None = None
    error: str | None = None
    script: str | None = None
    log: str | None = None


class FileRow(Row):
    role: str
    task: int | None
    query: int | None
    port: str | None
    position: int
    name: str
    prefix: str
    hash: str
    size: int
    is_directory: bool
    source: str | None


class WorkerRow(Row):
    worker: int
    requested: datetime
    requested_cores: int
    requested_memory_mb: int
    requested_node: str | None
    granted: datetime | None
    container: str | None
    node: str | None
    cores: int | None
    memory_mb: int | None
    released: datetime | None
    reason: str | None


class QueryRow(Row):
    query: int
    type: str | None = None
    value: str | None = None
    error: str | None = None


def task_status(task: TaskHistory) -> str:
    if task.reused:
        return "reused"
    if task.outputs is not None:
        return "succeeded"
    if not task.attempts:
        return "not-started"
    ended = task.attempts[-1].ended
    return ended.report.ending if ended and ended.final else "unfinished"


def run_status(history: History) -> str:
    return history.ended.outcome if history.ended else "unfinished"


def attempt_row(history: History, task: TaskHistory, attempt: Attempt) -> AttemptRow:
    started = attempt.started
    granted = history.workers[started.worker].granted
    row = AttemptRow(
        run=history.started.run,
        attempt=started.attempt,
        task=started.task,
        function=task.ready.name,
        worker=started.worker,
        node=started.node,
        container=granted.container if granted else None,
        cores=started.cores,
        memory_mb=started.memory_mb or None,
        started=moment(started.time),
        ended=_moment_of(attempt.ended),
        wait_s=max(0.0, started.time - attempt.queued),
        input_bytes=sum(file.size for file in task.input_files()),
    )
    if attempt.ended is None:
        return row
    report = attempt.ended.report
    # Nobody measured an attempt that was lost or cancelled, and its zeros would spoil averages.
    measured = msgspec.structs.asdict(report.usage) if report.usage != Usage() else {}
    made = sum(file.size for file in files_in(report.outputs.values()))
    return msgspec.structs.replace(
        row,
        output_bytes=made if report.ending == "succeeded" else None,
        ending=report.ending,
        exit_status=report.exit_status,
        error=report.error or None,
        script=report.script or None,
        log=report.log,
        **measured,
    )


def moment(time: float) -> datetime:
    return datetime.fromtimestamp(time, UTC)


def as_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _moment_of(record: Record | None) -> datetime | None:
    return moment(record.time) if record else None


def _type_of(port: Port) -> str:
    return f"[{port.kind}]" if port.is_list else port.kind


def _plain(value: object) -> object:
    """Without the places of files in the store, which are no part of the tables' format."""
    if isinstance(value, dict):
        return {name: _plain(each) for name, each in value.items()}
    if isinstance(value, list):
        return [_plain(each) for each in value]
    return {"file": value.name, "hash": value.hash} if isinstance(value, File) else value


def _runs(history: History) -> Iterator[Row]:
    started, workflow = history.started, history.started.workflow
    yield RunRow(
        run=started.run,
        workflow=workflow.sources[-1].path,
        language=workflow.language,
        parameters=as_json(workflow.parameters),
        data_dir=workflow.data_dir,
        settings=as_json(started.settings),
        versions=as_json(started.versions),
        scheduler=started.scheduler.reference,
        backend=started.backend,
        application=history.application or None,
        user=started.user,
        host=started.host,
        command=started.command,
        resume=started.resume,
        replay_of=workflow.replay.run if workflow.replay else None,
        started=moment(started.time),
        ended=moment(history.last_time),
        outcome=run_status(history),
        error=(history.ended.error or None) if history.ended else None,
    )


def _sources(history: History) -> Iterator[Row]:
    sources = history.started.workflow.sources
    for source in sources:
        yield SourceRow(history.started.run, source.path, source is sources[-1], source.text)


def _functions(history: History) -> Iterator[Row]:
    for digest, function in history.functions.items():
        yield FunctionRow(
            run=history.started.run,
            digest=digest,
            function=function.name,
            language=function.language,
            parameters=as_json({port.name: _type_of(port) for port in function.parameters}),
            outputs=as_json({port.name: _type_of(port) for port in function.outputs}),
            body=function.body,
        )


def _tasks(history: History) -> Iterator[Row]:
    for task in history.tasks.values():
        ready = task.ready
        yield TaskRow(
            run=history.started.run,
            task=ready.task,
            function=ready.name,
            digest=ready.function,
            key=ready.key,
            place=str(ready.place),
            parents=ready.parents,
            after=ready.after,
            arguments=as_json(_plain(ready.arguments)),
            outputs=None if task.outputs is None else as_json(_plain(task.outputs)),
            ready=moment(ready.time),
            status=task_status(task),
            reused_run=task.reused.run if task.reused else None,
            reused_task=task.reused.original if task.reused else None,
            not_reused=task.not_reused or None,
        )


def _attempts(history: History) -> Iterator[Row]:
    for task in history.tasks.values():
        for attempt in task.attempts:
            yield attempt_row(history, task, attempt)


def _files(history: History) -> Iterator[Row]:
    def rows(
        role: str, task: int | None, query: int | None, port: str | None, files: Iterable[File]
    ) -> Iterator[Row]:
        for position, file in enumerate(files):
            yield FileRow(
                run=history.started.run,
                role=role,
                task=task,
                query=query,
                port=port,
                position=position,
                name=file.name,
                prefix=file.prefix,
                hash=file.hash,
                size=file.size,
                is_directory=file.entries is not None,
                source=file.source or None,
            )

    yield from rows("workflow-input", None, None, None, history.inputs.values())
    for number, task in history.tasks.items():
        for role, values in (("input", task.ready.arguments), ("output", task.outputs or {})):
            for port, value in values.items():
                yield from rows(role, number, None, port, files_in([value]))
    for answer in history.answers:
        delivered = (msgspec.structs.replace(each.file, name=each.name) for each in answer.files)
        yield from rows("result", None, answer.query + 1, None, delivered)


def _workers(history: History) -> Iterator[Row]:
    for number, worker in history.workers.items():
        requested, granted = worker.requested, worker.granted
        yield WorkerRow(
            run=history.started.run,
            worker=number,
            requested=moment(requested.time),
            requested_cores=requested.cores,
            requested_memory_mb=requested.memory_mb,
            requested_node=requested.node,
            granted=_moment_of(granted),
            container=granted.container if granted else None,
            node=granted.node if granted else None,
            cores=granted.cores if granted else None,
            memory_mb=granted.memory_mb if granted else None,
            released=_moment_of(worker.ended),
            reason=worker.ended.reason if worker.ended else None,
        )


def _queries(history: History) -> Iterator[Row]:
    for answer in history.answers:
        yield QueryRow(history.started.run, answer.query + 1, answer.type, as_json(answer.value))
    for failed in history.failures:
        yield QueryRow(history.started.run, failed.query + 1, error=failed.failure.message)


class Table(NamedTuple):
    row: type[Row]
    rows: Callable[[History], Iterator[Row]]


TABLES = {
    "runs": Table(RunRow, _runs),
    "sources": Table(SourceRow, _sources),
    "functions": Table(FunctionRow, _functions),
    "tasks": Table(TaskRow, _tasks),
    "attempts": Table(AttemptRow, _attempts),
    "files": Table(FileRow, _files),
    "workers": Table(WorkerRow, _workers),
    "queries": Table(QueryRow, _queries),
}
