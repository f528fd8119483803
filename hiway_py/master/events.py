"""What the state machine is told, and what it asks for in return.

Records are commands too. Each goes into the journal, and `WorkerRequested`, `WorkerEnded` and
`RunEnded` are also orders to the backend.
"""

from collections.abc import Sequence

from msgspec import Struct

from hiway_provenance.records import (
    InputFound,
    InputMissing,
    Outcome,
    Record,
    Report,
    TaskNotReused,
    TaskReady,
    TaskReused,
    WorkerGranted,
)
from hiway_provenance.values import Function
from hiway_py.protocol import Abort, Launch
from hiway_py.task import InputWanted
from hiway_schedulers import Node


class Tick(Struct):
    """Time has passed. The first one starts the run."""


class Capacity(Struct):
    """What the backend can provide."""

    largest: Node  # The limits of one worker, under a name for error messages.
    nodes: Sequence[Node]
    whole_nodes: bool = False  # Whether the nodes are ours alone, each with one worker.


class WorkerJoined(Struct):
    worker: int
    missing_languages: Sequence[str] = ()
    probe_s: float | None = None  # The CPU time that a fixed piece of work took there.


class WorkerLost(Struct):
    worker: int
    reason: str


class AttemptFinished(Struct):
    attempt: int
    report: Report


class Recalled(Struct):
    verdicts: Sequence[TaskReused | TaskNotReused]


class Halt(Struct):
    """End the run now: the user has asked for it, or something that the run needs is broken."""

    outcome: Outcome
    error: str = ""


Event = (
    Tick
    | Capacity
    | WorkerGranted
    | WorkerJoined
    | WorkerLost
    | AttemptFinished
    | InputFound
    | InputMissing
    | Recalled
    | Halt
)


class Send(Struct):
    worker: int
    message: Launch | Abort


class Recall(Struct):
    """Look for an earlier result of this task."""

    ready: TaskReady
    function: Function


Command = Send | InputWanted | Recall | Record
