"""Packing by memory."""

from collections.abc import Collection, Iterator
from typing import Any

from hiway_schedulers.contract import Placement
from hiway_schedulers.dynamic import DynamicScheduler
from hiway_schedulers.holding import Hold
from hiway_schedulers.views import Run, Task, Worker


class MemoryAware(DynamicScheduler):
    """The fullest worker takes the largest task that fits; room is held for one that waits."""

    def __init__(self, run: Run, options: Any) -> None:
        super().__init__(run, options)
        self._hold = Hold(run, self.queue)

    def priority(self, task: Task) -> float:
        return -task.memory_mb

    def choose(self, worker: Worker) -> Task | None:
        return self.queue.first(worker)

    def place(self, workers: Collection[Worker]) -> Iterator[Placement]:
        yield from self._hold.release()
        unheld = self._hold.others(workers)
        yield from super().place(sorted(unheld, key=lambda worker: worker.free_memory_mb))
