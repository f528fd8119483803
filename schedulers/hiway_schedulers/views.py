"""What a scheduler sees. It may keep these objects, which stay up to date, but not change them."""

import math
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from hiway_provenance.values import File
lazy from hiway_schedulers.forecast import Forecast


class Task(Struct, eq=False, kw_only=True):
    id: int
    type: str  # The name of its function.
    cores: int
    memory_mb: int  # 0 if it is not known.
    may_copy: bool  # Whether the settings allow a second attempt while one runs.
    depth: int  # 0 without parents, else one more than the deepest of them.
    parents: Sequence[Task]  # Exact once the task is ready; before that, as far as known.
    children: list[Task] = []
    # "recalling" means that an earlier result is being looked for.
    state: Literal["unfolded", "recalling", "ready", "running", "ended"] = "unfolded"
    input_bytes: int | None = None  # Known once the task is ready.
    large_inputs: Sequence[File] = ()  # Those that a node must fetch, unless it has them.
    attempts: list[Attempt] = []  # Those that are running.
    node: str = ""  # Where it succeeded.
    is_choosy: bool = False  # Whether more than cores and memory decide where it may run.
    shape: tuple[object, ...] = ()  # Ready tasks of one shape fit the same workers.

    def lacks_counters(self) -> bool:
        """Whether it waits for a licence or the like, which no room on a worker would change."""
        return False

    def allows(self, node: Node) -> bool:
        """Whether the node meets the conditions of a choosy task."""
        return True


class Node(NamedTuple):
    name: str
    cores: int
    memory_mb: int
    labels: tuple[str, ...] = ()
    reserved: bool = False  # Only for tasks that ask for its label.
    resources: Mapping[str, int] = {}
    outside: bool = False  # It has joined by itself, and no container can be asked for there.

    def holds(self, task: Task) -> bool:
        large_enough = task.cores <= self.cores and task.memory_mb <= self.memory_mb
        return large_enough and (not task.is_choosy or task.allows(self))

    def __hash__(self) -> int:
        return hash(self.name)


class Run:
    """The run as a whole."""

    def __init__(self, slots: int, forecast: Forecast) -> None:
        self.now = 0.0  # Seconds since the run began.
        self.forecast = forecast
        self.nodes: Sequence[Node] = ()  # Those that may be asked for by name.
        self.workers: Mapping[int, Worker] = {}  # All that take tasks, busy ones too.
        self.slots = slots  # The most cores that the run may use at once.
        self.free_slots = slots
        self.is_unfolding = False  # Whether more tasks are about to be unfolded, come what may.
        self.alarm = math.inf

    def wake_at(self, time: float) -> None:
        """Have `place` called at this time, or soon after, even if nothing happens until then."""
        self.alarm = min(self.alarm, time)


class Worker(Struct, eq=False, kw_only=True):
    """A container, or a process on this machine, that runs tasks side by side."""

    id: int
    node: str
    cores: int
    memory_mb: int
    free_cores: int
    free_memory_mb: int
    run: Run
    attempts: dict[int, Attempt] = {}

    def fits(self, task: Task) -> bool:
        """Whether the task could start here now."""
        room = min(self.free_cores, self.run.free_slots)
        return task.cores <= room and task.memory_mb <= self.free_memory_mb

    def holds(self, task: Task) -> bool:
        """Whether it could if nothing else ran."""
        return task.cores <= self.cores and task.memory_mb <= self.memory_mb


class Attempt(Struct, eq=False):
    id: int
    task: Task
    worker: Worker
    started: float
