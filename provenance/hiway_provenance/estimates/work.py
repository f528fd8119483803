"""The work of one task type: its runtime on a node of speed 1."""

from math import exp, log, sqrt

from hiway_provenance.estimates.median import RecentMedian
from hiway_provenance.estimates.trend import MEMORY, Trend

_KEPT = 1.0 - 1.0 / MEMORY
_SIZE_CLASSES_PER_E = 8.0
_RECENT_RATE = 0.5
_SHARPNESS = -8.0


class Work:
    def __init__(self) -> None:
        self.trend = Trend()
        self.assumed: float | None = None
        self._median = RecentMedian()
        self._recent: dict[object, tuple[float, float]] = {}
        self._losses = [0.0] * 6
        self._weights = [1.0] * 6
        self._actual = self._fitted = 0.0
        self._node = ""
        self._error = self._other = 0.0

    def elsewhere(self, node: str) -> float:
        return self._other if node == self._node else self._error

    def guesses(self, x: float | None, node: str | None) -> list[float]:
        trend = self.trend
        line = trend.at(x)
        slope = trend.slope
        out = [exp(line), self._median.value]
        if x is None:
            keys = ((), None, node)
            x = trend._x
        else:
            keys = ((), int(x * _SIZE_CLASSES_PER_E), node)
        for key in keys:
            a = self._recent.get(key)
            out.append(out[0] if a is None else exp(a[1] + slope * (x - a[0])))
        if self.assumed is not None:
            out.append(self.assumed)
        return out

    def blend(self, guesses: list[float]) -> float:
        return sum(g * w for g, w in zip(guesses, self._weights)) / sum(
            self._weights[: len(guesses)]
        )

    def add(self, x: float | None, node: str, y: float) -> None:
        trend = self.trend
        work = exp(y)
        if trend.samples:
            if node != self._node:
                self._other = self._error
            self._node, self._error = node, y - trend.at(x)
            guesses = self.guesses(x, node)
            self._losses = [
                l * _KEPT + abs(g - work) + work * 1e-3 for l, g in zip(self._losses, guesses)
            ]
            self._weights = [l**_SHARPNESS for l in self._losses]
        trend.add(x, y)
        self._median.add(work)
        keys = ((), node) if x is None else ((), int(x * _SIZE_CLASSES_PER_E), node)
        xx = trend._x if x is None else x
        for key in keys:
            a = self._recent.get(key)
            self._recent[key] = (
                (xx, y)
                if a is None
                else (a[0] + _RECENT_RATE * (xx - a[0]), a[1] + _RECENT_RATE * (y - a[1]))
            )
        self._actual = self._actual * _KEPT + work
        self._fitted = self._fitted * _KEPT + self.blend(self.guesses(x, node))
