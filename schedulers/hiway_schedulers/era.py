"""ERA, the default of the original Hi-WAY: exploit, replicate, adapt."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator
from statistics import NormalDist, fmean
from typing import Annotated, Any

from msgspec import Meta

from hiway_provenance.records import Ending
from hiway_schedulers.contract import Demand, Placement, Scheduler
from hiway_schedulers.queue import ReadyQueue
from hiway_schedulers.views import Attempt, Run, Task, Worker

_FEWEST_MEASUREMENTS = 2  # It takes two to tell how much a runtime wanders.


class Era(Scheduler):
    """A node takes the type of task that it is best at, compared with the other nodes."""

    class Options(Scheduler.Options):
        alpha: Annotated[float, Meta(gt=0, lt=1)] = 0.2  # Below 0.5, doubt counts in favour.
        rho: Annotated[int, Meta(ge=0)] = 1  # The most copies at once.

    def __init__(self, run: Run, options: Any) -> None:
        super().__init__(run, options)
        self._deviations = NormalDist().inv_cdf(options.alpha)
        self._queues: defaultdict[str, ReadyQueue] = defaultdict(ReadyQueue)
        self._measured_at: dict[tuple[str, str], float] = {}
        self._copyable: dict[int, Task] = {}  # Running, oldest first.
        self._copied: set[Task] = set()

    def ready(self, task: Task) -> None:
        self._copyable.pop(task.id, None)
        self._queues[task.type].add(task)

    def observe(self, attempt: Attempt, ending: Ending) -> None:
        self._copied.discard(attempt.task)
        if ending == "succeeded":
            self._measured_at[attempt.task.type, attempt.worker.node] = self.run.now

    def ended(self, task: Task) -> None:
        self._copyable.pop(task.id, None)
        self._leave_queue(task)

    def place(self, workers: Collection[Worker]) -> Iterator[Placement]:
        for worker in workers:
            while task := self._best(worker, [q.first(worker) for q in self._queues.values()]):
                self._leave_queue(task)
                if task.may_copy:
                    self._copyable[task.id] = task
                yield Placement(task, worker)
        for worker in workers:
            if self._queues or len(self._copied) >= self.options.rho:
                return
            if task := self._best(worker, self._worth_copying(worker)):
                self._copied.add(self._copyable.pop(task.id))
                yield Placement(task, worker)

    def demand(self) -> list[Demand]:
        return [each for queue in self._queues.values() for each in queue.demand()]

    def _leave_queue(self, task: Task) -> None:
        self._queues[task.type].discard(task)
        if not self._queues[task.type]:
            del self._queues[task.type]

    def _worth_copying(self, worker: Worker) -> list[Task | None]:
        oldest: dict[str, Task | None] = {}
        for task in self._copyable.values():
            if worker.fits(task) and task.attempts[0].worker.node != worker.node:
                oldest.setdefault(task.type, task)
        return list(oldest.values())

    def _best(self, worker: Worker, candidates: list[Task | None]) -> Task | None:
        tasks = [task for task in candidates if task]
        if len(tasks) < 2:
            return tasks[0] if tasks else None
        others = {each.node for each in self.run.workers.values()} - {worker.node}
        return min(tasks, key=lambda task: self._score(task.type, worker.node, others))

    def _score(self, type_: str, node: str, others: Collection[str]) -> float:
        here = self._estimate(type_, node)
        if here is None:
            return -math.inf
        elsewhere = [e for other in others if (e := self._estimate(type_, other)) is not None]
        return (here - min(elsewhere, default=here)) / fmean([here, *elsewhere])

    def _estimate(self, type_: str, node: str) -> float | None:
        """The log runtime drifts from its last measurement, one step for each runtime's length."""
        samples, last_s, step_variance = self.run.forecast.estimates.measurements(type_, node)
        if samples < _FEWEST_MEASUREMENTS:
            return None
        steps = 1 + (self.run.now - self._measured_at.get((type_, node), 0.0)) / last_s
        drift = self._deviations * math.sqrt(step_variance * steps)
        return last_s * math.exp(max(-50.0, min(drift, 50.0)))
