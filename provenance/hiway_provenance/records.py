"""The records of a run, in the order in which its journal usually holds them.

`time` is seconds since the epoch on the writer's clock. It is for display: no decision compares
the times of two machines.
"""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from hiway_provenance.values import File, Function, Value

# Checked on decoding. Beyond these, a number is damage, and would overflow in a date or a table.
Time = Annotated[float, Meta(ge=-1e10, le=1e11)]
Whole = Annotated[int, Meta(ge=-(2**56), le=2**56)]
Amount = Annotated[int, Meta(ge=0, le=2**56)]

Outcome = Literal["succeeded", "failed", "interrupted"]

# Only `failed` uses up one of the task's retries.
Ending = Literal[
    "succeeded",
    "failed",
    "lost",
    "cancelled",
    "input-changed",
    "out-of-memory",
    "expired",
    "no-space",
    "no-store",
]


class Source(Struct, frozen=True):
    """One file of a workflow."""

    path: str
    text: str


class Place(Struct, frozen=True, array_like=True):
    """A stretch of one line of a source. Lines and columns count from 1."""

    path: str
    line: Whole
    column: Whole
    width: Whole = 1

    def __str__(self) -> str:
        return f"{self.path}:{self.line}:{self.column}"


class Definition(Struct, omit_defaults=True):
    """All that it takes to evaluate a workflow again."""

    language: str
    sources: list[Source]  # Imported files come before the file that imports them.
    parameters: dict[str, Any]
    data_dir: str
    queries: Whole
    replay: Replay | None = None  # If set, this is what runs, and the sources are for reading.


class SchedulerCode(Struct, omit_defaults=True):
    reference: str  # `module:Class` or `file.py:Class`.
    source: str = ""  # The text of that file.


class Usage(Struct, omit_defaults=True):
    """What an attempt took, as its worker measured it."""

    stage_in_s: Time = 0.0
    run_s: Time = 0.0
    stage_out_s: Time = 0.0
    cpu_s: Time = 0.0
    peak_memory_bytes: Amount = 0
    fetched_bytes: Amount = 0
    stored_bytes: Amount = 0


class Report(Struct, omit_defaults=True):
    """How an attempt ended."""

    ending: Ending
    usage: Usage
    outputs: dict[str, Value] = {}
    exit_status: Whole | None = None  # Negative for a signal; None if the script never ran.
    error: str = ""
    hint: str = ""
    log: str = ""
    script: str = ""  # Kept for failures. Otherwise it follows from function and arguments.


class Failure(Struct, omit_defaults=True):
    """Why a query has no answer."""

    message: str
    place: Place | None = None
    hint: str = ""
    node: str = ""
    report: Report | None = None


class ResultFile(Struct):
    position: list[str | int]  # The fields and indices that lead to it within the answer.
    name: str
    file: File
    task: Whole | None = None  # None for an input of the workflow.
    function: str = ""


class Record(Struct, tag=True, tag_field="record", omit_defaults=True, kw_only=True):
    time: Time = 0.0


class RunStarted(Record):
    run: str
    user: str
    host: str
    backend: str
    workflow: Definition
    settings: dict[str, Any]
    scheduler: SchedulerCode
    versions: dict[str, str]
    out: str
    layout: str = ""
    fill_limit: float = 0.98  # The share of a disk that caches must stay below.
    resume: bool = False
    command: list[str] = []  # As typed, if the run was started from the command line.
    directory: str = ""  # Where it was typed.


class Submitted(Record):
    application: str
    page: str = ""  # The tracking URL.


class MasterStarted(Record):
    address: str


class InputFound(Record):
    path: str  # As the workflow spells it.
    file: File
    blocks: dict[str, dict[str, int]] = {}  # By a large file's hash: its bytes on each HDFS node.


class InputMissing(Record):
    path: str
    reason: str
    hint: str = ""


class InputsHashed(Record):
    hashes: dict[str, str]  # The SHA-256 for each provisional hash.


class FunctionUsed(Record):
    digest: str
    function: Function


class TaskReady(Record):
    """All arguments of a task are known. It comes again if an input had to be made anew."""

    task: Whole
    key: str
    name: str
    function: str  # The digest.
    place: Place
    arguments: dict[str, Value]
    parents: list[Whole]  # The tasks that made its arguments.
    after: Whole | None = None  # The task whose result showed that this one is needed.
    cores: Amount = 0  # What the workflow file itself asks for, if it does.
    memory_mb: Amount = 0


class TaskReused(Record):
    task: Whole
    outputs: dict[str, Value]
    run: str  # The run in which it really ran, and its number there.
    original: Whole
    is_deleted: bool = False  # Its temporary outputs are gone, and are made again if needed.


class TaskNotReused(Record):
    task: Whole
    reason: str


class TaskDiffers(Record):
    """In a replay, a task has not given what was recorded."""

    task: Whole
    name: str
    differences: list[str]
    first: bool  # Whether its inputs were as recorded, so that the cause lies in this task.
    failure: Failure | None = None


class Planned(Record):
    nodes: dict[int, str]  # By task.


class WorkerRequested(Record):
    worker: Whole
    cores: Amount
    memory_mb: Amount
    node: str | None = None
    pinned: bool = False  # Whether no other node will do.
    label: str = ""
    resources: dict[str, int] = {}
    urgent: bool = False  # Workers are being given back to make room for it.
    avoid: list[str] = []  # Nodes.
    outside: bool = False  # It came by itself, and the backend knows nothing of it.


class WorkerGranted(Record):
    worker: Whole
    container: str
    node: str
    cores: Amount
    memory_mb: Amount
    rack: str = ""


class WorkerEnded(Record):
    """A worker is gone, or the request for it was withdrawn."""

    worker: Whole
    reason: str


class NodeAvoided(Record):
    node: str
    reason: str


class NodeTrusted(Record):
    """It is no longer avoided."""

    node: str


class Waiting(Record):
    reasons: dict[str, str]  # For the oldest ready task of each function that has any.


class AttemptStarted(Record):
    attempt: Whole
    task: Whole
    worker: Whole
    node: str
    cores: Amount
    memory_mb: Amount
    slots: dict[str, int] = {}  # Of a parallel task, by node. Its cores and memory are the sums.


class AttemptEnded(Record):
    attempt: Whole
    task: Whole
    report: Report
    final: bool = True  # False if the task goes on, in this or another attempt.


class Vote(Struct):
    attempt: Whole
    node: str
    outputs: str  # A digest of them.


class Votes(Record):
    """The end of a task's verification."""

    task: Whole
    votes: list[Vote]
    agreed: str | None  # The outputs that won, if any did.


class TaskAbandoned(Record):
    """A ready task ends without a last attempt: nothing needs it, or it cannot run."""

    task: Whole
    failure: Failure | None = None


class QueryAnswered(Record):
    query: Whole
    type: str
    value: Any  # As JSON has it, with null in the place of each file.
    files: list[ResultFile] = []
    flat: bool = False  # The files have distinct names, and are delivered side by side.
    missing: list[str] = []  # The parts that have failed, as in `[17].bam`. They are null too.


class QueryFailed(Record):
    query: Whole
    failure: Failure


class RunEnded(Record):
    outcome: Outcome
    error: str = ""  # Set if the fault is not that of a query.
    posthumous: bool = False  # Written by a client that found the master gone, at that time.


class ReplayedTask(Struct):
    ready: TaskReady
    outputs: dict[str, Value]


class Replay(Struct):
    """The part of an earlier run that is to be executed again. Parents come first."""

    run: str
    functions: dict[str, Function]  # By digest.
    tasks: list[ReplayedTask]
    answers: list[QueryAnswered]


AnyRecord = (
    RunStarted
    | Submitted
    | MasterStarted
    | InputFound
    | InputMissing
    | InputsHashed
    | FunctionUsed
    | TaskReady
    | TaskReused
    | TaskNotReused
    | TaskDiffers
    | Planned
    | WorkerRequested
    | WorkerGranted
    | WorkerEnded
    | NodeAvoided
    | NodeTrusted
    | Waiting
    | AttemptStarted
    | AttemptEnded
    | Votes
    | TaskAbandoned
    | QueryAnswered
    | QueryFailed
    | RunEnded
)
