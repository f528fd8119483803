"""When each core of a cluster is free, for planning ahead."""

import math
from bisect import bisect_left


class Lane:
    """One core of a node: busy until `end`, apart from its gaps."""

    __slots__ = ("_gap_ends", "_gap_starts", "end", "last_gap_end", "longest_gap", "node", "speed")

    def __init__(self, node: str, speed: float, end: float) -> None:
        self.node = node
        self.speed = speed
        self.end = end
        self._gap_starts: list[float] = []
        self._gap_ends: list[float] = []
        self.last_gap_end = -math.inf
        self.longest_gap = 0.0  # An upper bound.

    def earliest_start(self, ready: float, seconds: float, before: float = math.inf) -> float:
        """Gaps that begin at `before` or later are of no interest."""
        if seconds <= self.longest_gap and ready + seconds <= self.last_gap_end:
            starts, ends = self._gap_starts, self._gap_ends
            for index in range(bisect_left(ends, ready + seconds), len(ends)):
                start = starts[index]
                if start >= before:
                    break
                if start + seconds <= ends[index]:
                    return start if start > ready else ready
        return self.end if self.end > ready else ready

    def book(self, start: float, end: float) -> None:
        if start >= self.end:
            index, replaced, pieces = len(self._gap_ends), 0, [(self.end, start)]
            self.end = end
        else:
            index, replaced = bisect_left(self._gap_ends, end), 1
            pieces = [(self._gap_starts[index], start), (end, self._gap_ends[index])]
        gaps = [(a, b) for a, b in pieces if b > a]
        self._gap_starts[index : index + replaced] = [a for a, _ in gaps]
        self._gap_ends[index : index + replaced] = [b for _, b in gaps]
        self.last_gap_end = self._gap_ends[-1] if self._gap_ends else -math.inf
        self.longest_gap = max([self.longest_gap, *(b - a for a, b in gaps)])
