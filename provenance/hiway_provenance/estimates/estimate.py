"""A runtime with its uncertainty."""

from functools import lru_cache
from math import exp
from typing import NamedTuple
lazy from statistics import NormalDist


class Estimate(NamedTuple):
    seconds: float  # The median: the best guess for one task.
    mean: float  # The expected value: what to add up over many.
    spread: float  # The standard deviation of log(runtime): 0.1 is about 10% either way.
    samples: int  # Observations of this type; 0 for an assumption or a fall-back.

    def quantile(self, q: float) -> float:
        """The runtime that a share `q` of such tasks stay under, for 0 < q < 1."""
        return self.seconds * exp(self.spread * _normal_quantile(q))


@lru_cache(maxsize=64)
def _normal_quantile(q: float) -> float:
    return NormalDist().inv_cdf(q)
