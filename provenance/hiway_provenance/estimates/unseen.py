"""The work to expect of a task type that has never been seen."""

from math import exp, log

from hiway_provenance.estimates.estimate import Estimate
from hiway_provenance.estimates.speeds import Node

_PRIOR_VARIANCE = 2.0**2  # Types differ by orders of magnitude.


class UnseenType:
    """It is taken to be like the known types, each counted once; with none, to take a second."""

    def __init__(self) -> None:
        self._types = 0
        self._sum = self._squares = self._seconds = 0.0

    def revise(self, old: float | None, new: float | None) -> None:
        """The typical log runtime of a known type has changed."""
        for sign, work in ((-1, old), (1, new)):
            if work is not None:
                self._types += sign
                self._sum += sign * work
                self._squares += sign * work * work
                self._seconds += sign * exp(work)

    def estimate(self, node: Node) -> Estimate:
        types = self._types or 1
        median = self._sum / types
        mean = log(max(self._seconds / types, exp(median)))
        variance = (_PRIOR_VARIANCE + self._squares - self._sum * median) / types
        return node.estimate(median, mean, variance, 0)
