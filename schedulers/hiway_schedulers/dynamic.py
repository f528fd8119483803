"""The base of schedulers that decide when a worker has room."""

from abc import abstractmethod
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from hiway_schedulers.contract import Demand, Placement, Scheduler
from hiway_schedulers.queue import ReadyQueue
from hiway_schedulers.views import Run, Task, Worker


class DynamicScheduler(Scheduler):
    """Keeps the ready tasks in `queue`, and asks `choose` whenever a worker has room."""

    def __init__(self, run: Run, options: Any) -> None:
        super().__init__(run, options)
        self.queue = ReadyQueue()

    @abstractmethod
    def choose(self, worker: Worker) -> Task | None:
        """A task from `queue` that fits the worker, or None to leave the room unused."""

    def priority(self, task: Task) -> float:
        """The order of `queue`: lowest first, and then by arrival."""
        return 0.0

    def ready(self, task: Task) -> None:
        self.queue.add(task, self.priority(task))

    def ended(self, task: Task) -> None:
        self.queue.discard(task)

    def place(self, workers: Collection[Worker]) -> Iterator[Placement]:
        for worker in workers:
            while self.queue and worker.free_cores and (task := self.choose(worker)):
                self.queue.discard(task)
                yield Placement(task, worker)
            if not self.queue or not self.run.free_slots:
                return

    def demand(self) -> Iterable[Demand]:
        return self.queue.demand()
