"""Tasks go to their data."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any

from hiway_schedulers.contract import Demand, Placement, Scheduler
from hiway_schedulers.queue import ReadyQueue
from hiway_schedulers.views import Run, Task, Worker

_MOST_NODES_PER_TASK = 8


class DataAware(Scheduler):
    """A node takes the task with the most input bytes on it, and else the oldest."""

    def __init__(self, run: Run, options: Any) -> None:
        super().__init__(run, options)
        self._all = ReadyQueue()
        self._near: defaultdict[str, ReadyQueue] = defaultdict(ReadyQueue)
        self._by_best_node: defaultdict[str | None, ReadyQueue] = defaultdict(ReadyQueue)
        self._nodes: dict[int, list[str]] = {}

    def ready(self, task: Task) -> None:
        holders = self.run.forecast.local_bytes(task).most_common(_MOST_NODES_PER_TASK)
        for node, held in holders:
            self._near[node].add(task, -held)
        # Of the nodes that have as much, such as those with replicas, ask for the least wanted.
        best = [node for node, held in holders if held == holders[0][1]]
        wanted = min(best, key=lambda node: len(self._by_best_node[node]), default=None)
        self._by_best_node[wanted].add(task)
        self._nodes[task.id] = [node for node, _ in holders]
        self._all.add(task)

    def ended(self, task: Task) -> None:
        nodes = self._nodes.pop(task.id, [])
        for queue in (self._all, self._by_best_node[None]):
            queue.discard(task)
        for node in nodes:
            self._near[node].discard(task)
            self._by_best_node[node].discard(task)

    def place(self, workers: Collection[Worker]) -> Iterator[Placement]:
        # All take what is near them first, so that none takes what another has at hand.
        for worker in workers:
            yield from self._fill(worker, self._near[worker.node])
        for queue in (self._by_best_node[None], self._all):
            for worker in workers:
                yield from self._fill(worker, queue)

    def demand(self) -> list[Demand]:
        return [each for node, queue in self._by_best_node.items() for each in queue.demand(node)]

    def _fill(self, worker: Worker, queue: ReadyQueue) -> Iterator[Placement]:
        while queue and (task := queue.first(worker)):
            self.ended(task)
            yield Placement(task, worker)
