"""Nodes in turn."""

from collections.abc import Iterator, Sequence

from hiway_schedulers.static import StaticScheduler
from hiway_schedulers.views import Node, Task


class RoundRobin(StaticScheduler):
    """Deals the tasks out to the nodes in turn, in order of depth."""

    _turn = -1

    def plan(self, tasks: Sequence[Task], nodes: Sequence[Node]) -> Iterator[tuple[Task, Node]]:
        for task in sorted(tasks, key=lambda task: task.depth):
            for _ in nodes:
                self._turn += 1
                if (node := nodes[self._turn % len(nodes)]).holds(task):
                    yield task, node
                    break
