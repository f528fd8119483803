"""The log runtime of one type on one node, seen as a Wiener process."""

from math import log
from typing import NamedTuple


class Measurements(NamedTuple):
    samples: int = 0
    last_s: float = 0.0
    step_variance: float = 0.0  # The mean squared difference of successive log runtimes.


class WienerProcess:
    __slots__ = ("_last_s", "_samples", "_squared_steps")

    def __init__(self) -> None:
        self._samples = 0
        self._last_s = 0.0
        self._squared_steps = 0.0

    def add(self, seconds: float) -> None:
        if self._samples:
            step = log(seconds / self._last_s)
            self._squared_steps += step * step
        self._samples += 1
        self._last_s = seconds

    def measurements(self) -> Measurements:
        steps = max(self._samples - 1, 1)
        return Measurements(self._samples, self._last_s, self._squared_steps / steps)
