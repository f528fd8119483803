"""First come, first served."""

from hiway_schedulers.contract import Task, Worker
from hiway_schedulers.dynamic import DynamicScheduler


class Greedy(DynamicScheduler):
    """A worker with room takes the oldest ready task that fits."""

    def choose(self, worker: Worker) -> Task | None:
        return self.queue.first(worker)
