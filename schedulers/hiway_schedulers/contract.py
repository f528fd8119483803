"""What a scheduler sees and what it must do.

All calls come on one thread and must not block. A scheduler does no I/O and reads no clock. It
may keep the objects it is given, which stay up to date, but must not change them.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from msgspec import Struct


class Task(Struct, eq=False, kw_only=True):
    id: int
    type: str  # The name of its function.
    cores: int
    memory_mb: int  # 0 if the settings state none.
    parents: Sequence[int]  # Exact once the task is ready; before that, as far as they are known.
    depth: int  # 0 without parents, else one more than the deepest of them.


class Node(NamedTuple):
    name: str
    cores: int
    memory_mb: int

    def holds(self, task: Task) -> bool:
        return task.cores <= self.cores and task.memory_mb <= self.memory_mb


class Run:
    """What a scheduler knows of the run as a whole."""

    def __init__(self, slots: int) -> None:
        self.now = 0.0  # Seconds since the run began.
        self.nodes: Sequence[Node] = ()  # Those that a plan may use.
        self.free_slots = slots  # How many more cores the run may use at this moment.


class Worker(Struct, eq=False, kw_only=True):
    """A container, or a process on this machine, that runs tasks side by side."""

    id: int
    node: str
    cores: int
    memory_mb: int
    free_cores: int
    free_memory_mb: int
    run: Run

    def fits(self, task: Task) -> bool:
        room = min(self.free_cores, self.run.free_slots)
        return task.cores <= room and task.memory_mb <= self.free_memory_mb


class Placement(NamedTuple):
    task: Task
    worker: Worker


class Demand(NamedTuple):
    """So many ready tasks of one size want a worker, on the named node or on any."""

    tasks: int
    cores: int
    memory_mb: int
    node: str | None = None


class Scheduler(ABC):
    """Chooses where ready tasks run. Register one under the `hiway.schedulers` entry point."""

    class Options(Struct, forbid_unknown_fields=True):
        """Subclass this to take settings from `[scheduler.options.NAME]`."""

    needs_nodes: ClassVar[bool] = False  # Whether the backend must fill `Run.nodes`.

    def __init__(self, run: Run, options: Any) -> None:
        self.run = run
        self.options = options

    def unfolded(self, task: Task) -> None:  # noqa: B027
        """The task is certain to be needed. Its parents were unfolded before it."""

    @abstractmethod
    def ready(self, task: Task) -> None:
        """The task can start. It becomes ready again if an attempt fails or is lost."""

    @abstractmethod
    def ended(self, task: Task) -> None:
        """The task is over, whether it ran or not, and must not be placed any more."""

    def nodes_changed(self) -> None:  # noqa: B027
        """`Run.nodes` is different now."""

    @abstractmethod
    def place(self, workers: Collection[Worker]) -> Iterable[Placement]:
        """Yield ready tasks with workers that they fit. Called after any change, with the workers
        that have a free core. Each placement takes effect before the generator goes on."""

    @abstractmethod
    def demand(self) -> Iterable[Demand]:
        """The ready tasks that are not placed. The master asks for containers to match."""

    def new_plan(self) -> Mapping[int, str]:
        """The nodes that were planned for tasks since the last call, for the record."""
        return {}
