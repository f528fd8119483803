"""A short look ahead: where each ready task would end first, now or after a wait."""

import math
from bisect import insort
from collections import defaultdict
from collections.abc import Collection, Mapping
from itertools import count
from typing import NamedTuple

from hiway_schedulers.adaptive.outlook import Outlook
from hiway_schedulers.views import Run, Task, Worker

_TIERS_PER_DOUBLING = 4


class Opening(NamedTuple):
    """Room on a worker: now, or after a task has ended there."""

    wait: float
    number: int
    worker: Worker
    after: Task | None
    alike: int  # How many tasks of the type of `after` come last before it.

    def ahead_of(self, task: Task) -> int:
        """The number of tasks of its own type that this one would wait for."""
        return self.alike if self.after and self.after.type == task.type else 0

    def suits(self, task: Task) -> bool:
        worker, after = self.worker, self.after
        if after is None:
            return worker.fits(task)
        return (
            task.cores <= worker.free_cores + after.cores
            and task.memory_mb <= worker.free_memory_mb + after.memory_mb
            and worker.holds(task)
        )


class Plan:
    def __init__(
        self, run: Run, outlook: Outlook, speeds: Mapping[Worker, float], free: Collection[Worker]
    ) -> None:
        self._run = run
        self._outlook = outlook
        self._speeds = speeds
        self._numbers = count()
        # Soonest first. Among workers of about one speed, only the soonest is worth a look.
        self._tiers: defaultdict[int, list[Opening]] = defaultdict(list)
        self._nodes: defaultdict[str | None, list[Opening]] = defaultdict(list)
        self.vacant = len(free)
        for worker in free:
            self._open(0.0, worker, None, 0)
        for attempt in outlook.running.values():
            self._open(outlook.remaining(attempt), attempt.worker, attempt.task, 1)

    def book(self, task: Task, home: str | None) -> Opening | None:
        """Take the opening in which the task ends first, if any suits it."""
        run, (work, cautious_work) = self._run, self._outlook.stakes(task)
        # If an unseen type takes longer than guessed, so do those of its tasks that are waited for.
        shared_surprise = cautious_work - work if self._outlook.is_unseen(task) else 0.0
        options = []
        for openings in (*self._tiers.values(), self._nodes[home]):
            for opening in openings:
                if opening.suits(task):
                    start, worker = opening.wait, opening.worker
                    if home:
                        start += run.forecast.stage_in_s(task, worker.node, run.now + start)
                    feared = cautious_work + shared_surprise * opening.ahead_of(task)
                    options.append((start + feared / self._speeds[worker], start, opening))
                    break
        if not options:
            return None
        if self._outlook.is_beyond_experience(task):
            options = [each for each in options if each[2].after is None] or options
        _, start, best = min(options)
        if best.after or best.worker.free_cores == task.cores:
            self.vacant -= best.after is None
            for openings in self._lists(best.worker):
                openings.remove(best)
        end = start + work / self._speeds[best.worker]
        self._open(end, best.worker, task, best.ahead_of(task) + 1)
        return best

    def _lists(self, worker: Worker) -> tuple[list[Opening], list[Opening]]:
        tier = round(_TIERS_PER_DOUBLING * math.log2(self._speeds[worker]))
        return self._tiers[tier], self._nodes[worker.node]

    def _open(self, wait: float, worker: Worker, after: Task | None, alike: int) -> None:
        opening = Opening(wait, next(self._numbers), worker, after, alike)
        for openings in self._lists(worker):
            insort(openings, opening)
