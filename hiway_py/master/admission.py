"""Which task may go where. Dispatch, planning and provisioning all ask here."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping

from hiway_py.config import Settings, TaskSettings
from hiway_schedulers import Node, Run, Task

# Amounts by name: cores, memory and disk in MB, and YARN's other resource types.
Room = dict[str, float]
CORES, MEMORY, DISK = "cores", "memory", "disk"

_AT_BEST, _HOPEFUL, _CAUTIOUS = 0.001, 0.25, 0.95  # Quantiles of the runtime.
_FRESH_SHARE = 0.9  # A worker with this share of its life ahead is as good as any can be.


class ChoosyTask(Task, eq=False, kw_only=True):
    settings: TaskSettings
    admission: Admission
    barred: frozenset[str] = frozenset()  # Nodes whose word on it has been heard.
    shunned: frozenset[str] = frozenset()  # Nodes on which it has just failed.
    cluster_only: bool = False
    role: str = ""  # Tells the parts of a parallel task apart, whose sizes are not to be changed.
    outlasted_s: float = 0.0  # The longest that it has run before a worker's life ended.

    def allows(self, node: Node) -> bool:
        return self.admission.smallest_worker(self, node) is not None

    def matches_label(self, node: Node) -> bool:
        if node.outside and self.cluster_only:
            return False
        label = self.settings.node_label
        return label in node.labels if label else not node.reserved

    def lacks_counters(self) -> bool:
        return not self.admission.counters_allow(self)

    def amounts(self) -> Room:
        asked = self.settings
        return {CORES: self.cores, MEMORY: self.memory_mb, DISK: asked.disk, **asked.resources}


class Admission:
    def __init__(self, settings: Settings, run: Run) -> None:
        self._workers = settings.workers
        self._run = run
        self.free_counters = Counter[str]()  # Held by this run, and by none of its tasks.
        self.memory_per_core = settings.workers.memory_per_core
        self.waiting: Counter[tuple[object, ...]] = Counter()  # Ready tasks, by shape.
        self.disk_mb: dict[str, float] = {}  # Free on each node, when a worker last looked.
        self.run_ends = math.inf
        self.largest = Node("", 0, 0)
        self._picky_workers = bool(self._workers.usable or self._workers.min_free_memory)
        self.is_one_machine = False
        self.reserved_nodes = False  # Whether some nodes are only for tasks with their label.

    @property
    def is_timed(self) -> bool:
        return self._workers.max_lifetime is not None or self.run_ends < math.inf

    def is_choosy(self, task: ChoosyTask) -> bool:
        """Whether more than cores and memory decide where it may run."""
        return bool(
            task.settings.has_conditions
            or task.barred
            or self._picky_workers
            or self.reserved_nodes
        )

    def shape(self, task: ChoosyTask) -> tuple[object, ...]:
        """Tasks of one shape fit the same workers."""
        if task.is_choosy or self.is_timed:
            where = task.barred | task.shunned, task.cluster_only, task.role
            return task.cores, task.memory_mb, task.type, *where, task.outlasted_s
        return task.cores, task.memory_mb

    def counters_allow(self, task: ChoosyTask, free: Mapping[str, int] | None = None) -> float:
        """How many more such tasks may run."""
        free = self.free_counters if free is None else free
        return min([free[k] // n for k, n in task.settings.counters.items() if n], default=math.inf)

    def suits(self, task: ChoosyTask, node: Node, room: Room) -> bool:
        asked, workers = task.settings, self._workers
        if node.name in task.barred or room[MEMORY] < workers.min_free_memory:
            return False
        if node.name in task.shunned or not task.matches_label(node):
            return False
        if any(amount > room.get(name, 0) for name, amount in task.amounts().items()):
            return False
        facts = int(room[CORES]), room[MEMORY], room[DISK], node.name, node.labels
        return all(condition(*facts) for condition in (workers.usable, asked.requires) if condition)

    def fill(self, task: ChoosyTask, node: Node | None, room: Room, most: int) -> int:
        """Take up to so many such tasks out of the room. Without a node, only amounts count."""
        amounts = {name: amount for name, amount in task.amounts().items() if amount}
        taken = 0
        while taken < most and all(amount <= room.get(name, 0) for name, amount in amounts.items()):
            if node and task.is_choosy and not self.suits(task, node, room):
                break
            taken += 1
            for name, amount in amounts.items():
                room[name] -= amount
        return taken

    def smallest_worker(self, task: ChoosyTask, node: Node, *, live: bool = True) -> Room | None:
        """The least that a new worker on this node needs in order to take the task."""
        disk = self.disk_mb.get(node.name, math.inf) if live else math.inf
        largest = node if node.outside else self.largest
        most_cores = min(node.cores, largest.cores)
        for memory_mb in _doubling(task.memory_mb, min(node.memory_mb, largest.memory_mb)):
            for cores in _doubling(task.cores, most_cores):
                room = {**node.resources, CORES: cores, MEMORY: memory_mb, DISK: disk}
                if self.suits(task, node, room):
                    return room
        return None

    def has_time(self, task: ChoosyTask, node: str | None, joined: float) -> bool:
        """Whether a worker that joined at this time, and the run, will outlive the task.

        In doubt, a task waits for a younger worker; but it does try before the run's end.
        """
        now, lifetime = self._run.now, self._workers.max_lifetime or math.inf
        longest_s = max(self._runtime_s(task, node, _CAUTIOUS), 2 * task.outlasted_s)
        worker_lasts = now + min(longest_s, _FRESH_SHARE * lifetime) <= joined + lifetime
        return worker_lasts and now + self._runtime_s(task, node, _HOPEFUL) <= self.run_ends

    def can_finish(self, task: ChoosyTask) -> bool:
        """Whether it has time on a worker that joins now."""
        return not self.is_timed or self.has_time(task, None, self._run.now)

    def outlasts_any_worker(self, task: ChoosyTask) -> bool:
        lifetime = self._workers.max_lifetime
        if lifetime is None:
            return False
        at_best = (self._runtime_s(task, node.name, _AT_BEST) for node in self._run.nodes)
        return task.outlasted_s >= _FRESH_SHARE * lifetime or min(at_best, default=0.0) > lifetime

    def _runtime_s(self, task: ChoosyTask, node: str | None, quantile: float) -> float:
        estimate = self._run.forecast.runtime(task, node)
        return estimate.quantile(quantile) if estimate.samples else 0.0


def _doubling(least: int, most: int) -> Iterator[int]:
    if least <= most:
        yield least
    while least < most:
        yield (least := min(2 * least or 256, most))
