"""A workflow of which the runtimes and file sizes are known, as the simulator takes it."""

import random
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cache

from msgspec import Struct

from hiway_provenance.records import (
    Failure,
    InputFound,
    InputMissing,
    Place,
    QueryAnswered,
    QueryFailed,
)
from hiway_provenance.values import File, Function, Value
from hiway_py.task import News, Ready, Unfolded

SHORTEST_S = 0.001
_NOWHERE = Place("", 1, 1)


class TraceTask(Struct, eq=False):
    type: str
    work_s: float  # The runtime at speed 1.
    parents: dict[TraceTask, int]  # With the bytes that it reads of each one's outputs.
    inputs: list[File]
    outputs: list[File]
    cores: int = 0
    memory_mb: int = 0
    revealed_by: TraceTask | None = None  # The task whose result makes it known.


Trace = Sequence[TraceTask]  # Each task after its parents, and after the one that reveals it.


def predecessors(task: TraceTask) -> Collection[TraceTask]:
    return {**task.parents, task.revealed_by: 0} if task.revealed_by else task.parents


def shuffled(trace: Trace, chance: random.Random) -> Trace:
    """In a random order that is still a sound one."""
    children = defaultdict(list)
    for task in trace:
        for parent in predecessors(task):
            children[parent].append(task)
    lacking = {task: len(predecessors(task)) for task in trace}
    free, order = [task for task in trace if not lacking[task]], []
    while free:
        at = chance.randrange(len(free))
        free[at], free[-1] = free[-1], free[at]
        order.append(free.pop())
        for child in children[order[-1]]:
            lacking[child] -= 1
            if not lacking[child]:
                free.append(child)
    return order


def lower_bound(trace: Trace, fastest: float, total_speed: float) -> float:
    """The longer of the critical path on the fastest node, and all work spread perfectly."""
    ends: dict[TraceTask, float] = {}
    for task in trace:
        ends[task] = task.work_s + max(map(ends.__getitem__, predecessors(task)), default=0.0)
    work = sum(task.work_s * (task.cores or 1) for task in trace)
    return max(max(ends.values(), default=0.0) / fastest, work / total_speed)


class TraceWorkflow:
    """Task number `n` is `trace[n]`."""

    keep_going = False
    is_paused = False

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._numbers = {task: number for number, task in enumerate(trace)}
        self._lacking = [len(predecessors(task)) for task in trace]
        self._children: defaultdict[TraceTask, list[TraceTask]] = defaultdict(list)
        self._revealed: defaultdict[TraceTask | None, list[TraceTask]] = defaultdict(list)
        for task in trace:
            self._revealed[task.revealed_by].append(task)
            for parent in predecessors(task):
                self._children[parent].append(task)
        self._unfolded = [False] * len(trace)
        self._left = len(trace)
        roots = [task for task in trace if not predecessors(task)]
        self._news: list[News] = [*self._unfold(None), *map(self._ready, roots)]
        self.finished = False

    def inputs(self) -> Collection[str]:
        return ()

    def functions(self) -> Collection[Function]:
        return {_function(task.type) for task in self._trace}

    def input_known(self, answer: InputFound | InputMissing) -> None:
        pass

    def advance(self) -> list[News]:
        if not self._left and not self.finished:
            self.finished = True
            self._news.append(QueryAnswered(0, "Bool", True))
        news, self._news = self._news, []
        return news

    def task_done(self, task: int, outputs: dict[str, Value]) -> None:
        self._left -= 1
        self._news += self._unfold(self._trace[task])
        for child in self._children.pop(self._trace[task], ()):
            self._lacking[self._numbers[child]] -= 1
            if not self._lacking[self._numbers[child]]:
                self._news.append(self._ready(child))

    def task_failed(self, task: int, failure: Failure) -> None:
        self.finished = True
        self._news.append(QueryFailed(0, failure))

    def _unfold(self, revealer: TraceTask | None) -> Iterator[Unfolded]:
        for task in self._revealed.pop(revealer, ()):
            number = self._numbers[task]
            known = [n for n in map(self._numbers.__getitem__, task.parents) if self._unfolded[n]]
            self._unfolded[number] = True
            yield Unfolded(
                number, _function(task.type), _NOWHERE, known, task.cores, task.memory_mb
            )

    def _ready(self, task: TraceTask) -> Ready:
        number = self._numbers[task]
        arguments: dict[str, Value] = {"number": str(number), "inputs": [*task.inputs]}
        return Ready(number, arguments, [self._numbers[parent] for parent in task.parents])


@cache
def _function(name: str) -> Function:
    return Function(name, "Bash", "", (), ())
