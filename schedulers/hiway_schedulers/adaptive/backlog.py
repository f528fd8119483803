"""The ready tasks, by rank and by the node that has their inputs."""

from collections import defaultdict

from msgspec import Struct

from hiway_schedulers.adaptive.outlook import Outlook
from hiway_schedulers.adaptive.ranks import Ranks
from hiway_schedulers.queue import ReadyQueue
from hiway_schedulers.views import Run, Task

_TELLING_SHARE = 0.02  # Of a task's work: a shorter transfer is not worth a thought.


class _ByRank(ReadyQueue):
    def oldest(self) -> Task | None:
        """Room is held for the task whose turn it is, and here turns go by rank."""
        return self.first()


class Entry(Struct, gc=False):
    work: float
    rank: float  # The work on the longest path that starts with this task.
    home: str | None  # The node with the most of its inputs, if they take long to fetch.


class Backlog:
    def __init__(self, run: Run, outlook: Outlook, ranks: Ranks) -> None:
        self._run = run
        self._outlook = outlook
        self._ranks = ranks
        self.queue = _ByRank()
        self.by_home: defaultdict[str | None, ReadyQueue] = defaultdict(ReadyQueue)
        self.entries: dict[Task, Entry] = {}
        self.work = 0.0

    def add(self, task: Task) -> None:
        work = self._outlook.work(task)
        home = self._home(task, work) if task.large_inputs else None
        self.put_back(task, Entry(work, work + self._ranks.after[task], home))

    def put_back(self, task: Task, entry: Entry) -> None:
        self.entries[task] = entry
        self.work += entry.work * task.cores
        self.queue.add(task, -entry.rank)
        self.by_home[entry.home].add(task, -entry.rank)

    def discard(self, task: Task) -> None:
        if entry := self.entries.pop(task, None):
            self.work -= entry.work * task.cores
            self.queue.discard(task)
            self.by_home[entry.home].discard(task)
            if not self.by_home[entry.home]:
                del self.by_home[entry.home]

    def reorder(self) -> None:
        tasks = list(self.entries)
        for task in tasks:
            self.discard(task)
        for task in tasks:
            self.add(task)

    def _home(self, task: Task, work: float) -> str | None:
        forecast = self._run.forecast
        telling_bytes = _TELLING_SHARE * work * forecast.transfer_rate()
        if (task.input_bytes or 0) <= telling_bytes:
            return None
        held = forecast.local_bytes(task)
        most = max(held.values(), default=0)
        if most <= telling_bytes:
            return None
        homes = (node for node, size in held.items() if size == most)
        return min(homes, key=lambda node: len(self.by_home.get(node, ())))
