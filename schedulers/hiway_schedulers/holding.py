"""Keeps a stream of small tasks from starving a large one."""

from collections.abc import Collection, Iterator

from hiway_schedulers.contract import Placement
from hiway_schedulers.queue import ReadyQueue
from hiway_schedulers.views import Run, Worker


class Hold:
    """While the oldest ready task fits nowhere, one worker drains for it."""

    def __init__(self, run: Run, queue: ReadyQueue) -> None:
        self._run = run
        self._queue = queue
        self._held: Placement | None = None

    def release(self) -> Iterator[Placement]:
        """The task for which room was held, if it fits by now. It leaves the queue."""
        if held := self._held:
            still_wanted = held.task.state == "ready" and held.worker.id in self._run.workers
            if not still_wanted or held.worker.fits(held.task):
                self._held = None
                if still_wanted:
                    self._queue.discard(held.task)
                    yield held

    def others(self, with_room: Collection[Worker]) -> Collection[Worker]:
        """The workers on which other tasks may start."""
        oldest = self._queue.oldest() if self._queue.is_mixed and not self._held else None
        if oldest and not oldest.lacks_counters() and not any(w.fits(oldest) for w in with_room):
            large_enough = [worker for worker in self._run.workers.values() if worker.holds(oldest)]
            if large_enough:
                self._held = Placement(oldest, max(large_enough, key=_room))
        if self._held is None:
            return with_room
        if self._held.task.cores > self._run.free_slots:
            return []
        return [worker for worker in with_room if worker is not self._held.worker]


def _room(worker: Worker) -> tuple[int, int]:
    return worker.free_memory_mb, worker.free_cores
