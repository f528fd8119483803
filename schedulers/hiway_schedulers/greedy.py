"""First come, first served."""

from hiway_schedulers.dynamic import DynamicScheduler
from hiway_schedulers.views import Task, Worker


class Greedy(DynamicScheduler):
    """A worker with room takes the oldest ready task that fits."""

    def choose(self, worker: Worker) -> Task | None:
        return self.queue.first(worker)
