"""How long tasks will take: the forecast, and what it cannot know because it has not ended."""

from collections import defaultdict
from math import exp, inf

from msgspec import Struct

from hiway_provenance.records import Ending
from hiway_schedulers.views import Attempt, Run, Task

_SIZE_EXPONENT = 0.5  # Between constant and proportional.
_DOUBT = 0.5  # The standard deviations by which a node's speed is marked down.
_BLIND = 0.9  # An estimate with no samples and a wider spread is a guess from other types.
_BLIND_CAUTION = 10.0  # Types differ by orders of magnitude.
_MOST_CAUTION = 1.5  # For a type that is known.
_REACH = 50.0  # How much longer than any measured task one may be for node speeds to apply.
_TAIL = 0.3  # What is left of a task that is due, as a share of its standard deviation.


class _Type(Struct):
    tasks: int = 0  # That have become ready.
    input_bytes: int = 0
    samples: int = 0
    least_work: float = 0.0  # Going by those that are running.


class Outlook:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._types: defaultdict[str, _Type] = defaultdict(_Type)
        self._speed_limits: dict[str, float] = {}
        self._longest_s = 0.0
        self.running: dict[int, Attempt] = {}
        self.revised = False  # Whether much has changed; for its reader to reset.

    def ready(self, task: Task) -> None:
        kind = self._types[task.type]
        kind.tasks += 1
        kind.input_bytes += task.input_bytes or 0

    def started(self, attempt: Attempt) -> None:
        self.running[attempt.id] = attempt

    def observe(self, attempt: Attempt, ending: Ending) -> None:
        del self.running[attempt.id]
        task, node = attempt.task, attempt.worker.node
        if ending == "succeeded":
            kind = self._types[task.type]
            kind.samples += 1
            self._longest_s = max(self._longest_s, self._run.now - attempt.started)
            self.revised |= kind.samples.bit_count() == 1  # Each time that they have doubled.
            self._speed_limits.pop(node, None)
        elif (
            ending == "cancelled" and task.attempts and (elapsed := self._run.now - attempt.started)
        ):
            self._speed_limits[node] = self.work(task) / elapsed

    def watch(self) -> None:
        """A task of an unseen type is taken to be halfway through."""
        for attempt in self.running.values():
            kind = self._types[attempt.task.type]
            if not kind.samples:
                done = (self._run.now - attempt.started) * self.speed(attempt.worker.node)
                kind.least_work = max(kind.least_work, 2 * done)

    def speed(self, node: str) -> float:
        forecast = self._run.forecast
        speed = forecast.speed(node) * exp(-_DOUBT * forecast.estimates.speed_spread(node))
        return min(speed, self._speed_limits.get(node, inf))

    def work(self, task: Task) -> float:
        """Seconds at speed 1."""
        return self._estimate(task)[0]

    def stakes(self, task: Task) -> tuple[float, float]:
        """The work to expect, and that to fear: a surprise costs most on a slow worker."""
        work, spread, blind = self._estimate(task)
        return work, work * (_BLIND_CAUTION if blind else min(exp(spread), _MOST_CAUTION))

    def is_unseen(self, task: Task) -> bool:
        """Whether its work is only a guess from other types."""
        return self._estimate(task)[2]

    def is_beyond_experience(self, task: Task) -> bool:
        """Then waiting for a faster node could take any time, and gain nothing."""
        work, _, blind = self._estimate(task)
        return blind and work > _REACH * self._longest_s

    def lateness(self, attempt: Attempt) -> float:
        due = attempt.started + self.work(attempt.task) / self._run.forecast.speed(
            attempt.worker.node
        )
        return self._run.now - due

    def remaining(self, attempt: Attempt) -> float:
        """The later a task is, the longer it is expected to go on."""
        work, spread, _ = self._estimate(attempt.task)
        elapsed = self._run.now - attempt.started
        return max(abs(work / self.speed(attempt.worker.node) - elapsed), _TAIL * spread * elapsed)

    def _estimate(self, task: Task) -> tuple[float, float, bool]:
        _, work, spread, samples = self._run.forecast.runtime(task)
        if samples or not spread:
            return work, spread, False
        kind = self._types[task.type]
        if spread > _BLIND:
            return max(work, kind.least_work), spread, True
        if task.input_bytes:
            work *= (task.input_bytes * kind.tasks / (kind.input_bytes or 1)) ** _SIZE_EXPONENT
        return work, spread, False
