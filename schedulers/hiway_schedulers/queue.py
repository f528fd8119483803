"""A queue of ready tasks."""

import heapq
from collections import Counter, OrderedDict
from collections.abc import Iterator
from itertools import count

from hiway_schedulers.contract import Demand
from hiway_schedulers.views import Task, Worker

_Shape = tuple[object, ...]
_Entry = tuple[float, int, Task]


class ReadyQueue:
    """Lowest priority first, then oldest first. Tasks are kept apart by shape, so finding the
    first that fits a worker does not mean passing all those that do not."""

    def __init__(self) -> None:
        self._heaps: dict[_Shape, list[_Entry]] = {}
        # A plain dict gets slow at finding its first key when many have been removed before it.
        self._entries: OrderedDict[int, _Entry] = OrderedDict()
        self._counts: Counter[_Shape] = Counter()
        self._arrivals = count()

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Iterator[Task]:
        return (task for _, _, task in self._entries.values())

    def add(self, task: Task, priority: float = 0.0) -> None:
        shape = task.shape
        entry = self._entries[task.id] = (priority, next(self._arrivals), task)
        heapq.heappush(self._heaps.setdefault(shape, []), entry)
        self._counts[shape] += 1

    def discard(self, task: Task) -> None:
        if self._entries.pop(task.id, None) is None:
            return
        shape = task.shape
        self._counts[shape] -= 1
        if not self._counts[shape]:
            del self._counts[shape], self._heaps[shape]
            return
        heap = self._heaps[shape]
        while self._entries.get(heap[0][2].id) is not heap[0]:
            heapq.heappop(heap)

    def first(self, worker: Worker | None = None) -> Task | None:
        """The first task, or the first that fits the worker."""
        heads = [h[0] for h in self._heaps.values() if worker is None or worker.fits(h[0][2])]
        return min(heads)[2] if heads else None

    def oldest(self) -> Task | None:
        return next(iter(self), None)

    @property
    def is_mixed(self) -> bool:
        """Whether its tasks differ in shape."""
        return len(self._heaps) > 1

    def demand(self, node: str | None = None, *, pinned: bool = False) -> list[Demand]:
        return [
            Demand(tasks, self._heaps[shape][0][2], node, pinned)
            for shape, tasks in self._counts.items()
        ]
