"""Order statistics of the latest values."""

from bisect import bisect_left, insort
from collections import deque

from hiway_provenance.estimates.trend import MEMORY


class Window:
    __slots__ = ("_by_age", "_by_value", "median", "upper_quartile")

    def __init__(self) -> None:
        self.median = self.upper_quartile = 0.0
        self._by_age: deque[float] = deque()
        self._by_value: list[float] = []

    def add(self, value: float) -> None:
        ordered = self._by_value
        if len(ordered) == MEMORY:
            del ordered[bisect_left(ordered, self._by_age.popleft())]
        self._by_age.append(value)
        insort(ordered, value)
        middle = len(ordered) // 2
        self.median = (ordered[middle] + ordered[~middle]) / 2.0
        self.upper_quartile = ordered[len(ordered) * 3 // 4]
