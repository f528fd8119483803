"""The workers, by speed."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import takewhile
from typing import cast

from hiway_schedulers.adaptive.outlook import Outlook
from hiway_schedulers.views import Run, Worker

FEW = 64  # So many workers or attempts can be gone through at every event.


class Fleet:
    def __init__(self, run: Run, outlook: Outlook) -> None:
        self._run = run
        self._outlook = outlook
        self.speeds: dict[Worker, float] = {}  # Fastest first, as of the last survey.
        self.by_node: defaultdict[str, list[Worker]] = defaultdict(list)
        self.top_speed = self.total_speed = 0.0
        self.cores = 0
        self._news = 0  # A survey is paid for by about as many changes as there are workers.

    def measured(self, worker: Worker) -> None:
        if worker in self.speeds:
            self._set_speed(worker, self._outlook.speed(worker.node))

    def update(self) -> None:
        workers = cast("dict[int, Worker]", self._run.workers)  # In the order of joining.
        if workers and next(reversed(workers.values())) not in self.speeds:
            newest_first = reversed(workers.values())
            for worker in list(takewhile(lambda each: each not in self.speeds, newest_first)):
                self._add(worker, self._outlook.speed(worker.node))
        if len(workers) != len(self.speeds) or self._news >= max(len(workers), FEW):
            self.survey()

    def survey(self) -> None:
        speeds = {worker: self._outlook.speed(worker.node) for worker in self._run.workers.values()}
        self.speeds, self.by_node = {}, defaultdict(list)
        self.top_speed = self.total_speed = self.cores = 0
        for worker in sorted(speeds, key=speeds.__getitem__, reverse=True):
            self._add(worker, speeds[worker])
        self._news = 0

    def _add(self, worker: Worker, speed: float) -> None:
        self.by_node[worker.node].append(worker)
        self.cores += worker.cores
        self._set_speed(worker, speed)

    def _set_speed(self, worker: Worker, speed: float) -> None:
        self.total_speed += worker.cores * (speed - self.speeds.get(worker, 0.0))
        self.top_speed = max(self.top_speed, speed)
        self.speeds[worker] = speed
        self._news += 1


class Vacancies:
    """The workers that have a free core and are not held for a task, fastest first."""

    def __init__(
        self, fleet: Fleet, with_room: Collection[Worker], unheld: Collection[Worker]
    ) -> None:
        self._fleet = fleet
        self._unheld = unheld
        self._held = () if unheld is with_room else set(with_room).difference(unheld)

    def __iter__(self) -> Iterator[Worker]:
        speeds = self._fleet.speeds
        if len(self._unheld) > FEW:
            return self._among(speeds)
        return self._among(sorted(self._unheld, key=speeds.__getitem__, reverse=True))

    def on(self, node: str) -> Iterator[Worker]:
        return self._among(self._fleet.by_node.get(node, ()))

    def _among(self, workers: Iterable[Worker]) -> Iterator[Worker]:
        return (worker for worker in workers if worker.free_cores and worker not in self._held)
