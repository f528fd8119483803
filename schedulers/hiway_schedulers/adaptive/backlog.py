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
    feared_work: float
    rank: float  # The work on the longest path that starts with this task.
    home: str | None  # The node with the most of its inputs, if they take long to fetch.

    @property
    def sure_work(self) -> float:
        """As far below what is expected as what is feared is above."""
        return self.work * self.work / self.feared_work


class Backlog:
    def __init__(self, run: Run, outlook: Outlook, ranks: Ranks) -> None:
        self._run = run
        self._outlook = outlook
        self._ranks = ranks
        self.queue = _ByRank()
        self.by_home: defaultdict[str, ReadyQueue] = defaultdict(ReadyQueue)
        self.entries: dict[Task, Entry] = {}
        self.sure_work = 0.0
        self._arrivals: dict[Task, None] = {}

    def add(self, task: Task) -> None:
        self._arrivals[task] = None

    def update(self) -> None:
        """Arrivals are queued together, once the ranks take in all that came with them."""
        if self._ranks.renew(len(self.entries)):
            queued = dict.fromkeys(self.entries)
            for task in queued:
                self.discard(task)
            self._arrivals = queued | self._arrivals
        if self._arrivals:
            for task in self._arrivals:
                self._enqueue(task)
            self._arrivals = {}

    def put_back(self, task: Task, entry: Entry) -> None:
        self.entries[task] = entry
        self.sure_work += entry.sure_work * task.cores
        self.queue.add(task, -entry.rank)
        if entry.home:
            self.by_home[entry.home].add(task, -entry.rank)

    def discard(self, task: Task) -> None:
        if entry := self.entries.pop(task, None):
            self.sure_work -= entry.sure_work * task.cores
            self.queue.discard(task)
            if entry.home:
                self.by_home[entry.home].discard(task)
                if not self.by_home[entry.home]:
                    del self.by_home[entry.home]
        else:
            self._arrivals.pop(task, None)

    def _enqueue(self, task: Task) -> None:
        work, feared = self._outlook.stakes(task)
        home = self._home(task, work) if task.large_inputs else None
        self.put_back(task, Entry(work, feared, work + self._ranks.after[task], home))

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
