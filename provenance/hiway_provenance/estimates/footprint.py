"""How the peak memory of one task type depends on the size of its input."""

from collections.abc import Sequence
from math import exp, inf, log, sqrt, sumprod
from operator import mul

from hiway_provenance.estimates.trend import PRIOR_NOISE

_STEEPEST_EXPONENT = 2.0
_EVIDENCE = 3.0  # In standard errors: less growth than this is taken for chance.
# Too little memory costs a few attempts at most, while the cost of too much has no limit.
_MOST_CAUTION = log(2.0)
_NEAR = log(2.0)


class Footprint:
    """A constant, a power law, or a fixed part plus a part per byte. It never falls.

    Sizes and peaks are logarithms, except in the names that say bytes.
    """

    __slots__ = ("_doubt", "_exponent", "_largest", "_level", "_line", "_smallest")

    def __init__(self, sizes: Sequence[float], peaks: Sequence[float]) -> None:
        count = len(sizes)
        self._smallest, self._largest = min(sizes), max(sizes)
        mean_size, mean_peak = sum(sizes) / count, sum(peaks) / count
        dx = [size - mean_size for size in sizes]
        dy = [peak - mean_peak for peak in peaks]
        sxx, sxy, syy = sumprod(dx, dx), sumprod(dx, dy), sumprod(dy, dy)
        exponent = min(sxy / sxx, _STEEPEST_EXPONENT) if sxy > 0.0 else 0.0
        error = syy - exponent * (2.0 * sxy - exponent * sxx)
        line, line_error = _line(sizes, peaks)
        self._line = line if line_error < error else None
        error = min(error, line_error)
        noise = (PRIOR_NOISE + error) / count
        if syy - error < _EVIDENCE**2 * noise:
            exponent, self._line = 0.0, None
        self._exponent = exponent
        self._level = mean_peak - exponent * mean_size
        # The exponent's standard error. It is 1 until sizes have differed.
        self._doubt = sqrt(noise / (sxx + noise))

    def covers(self, size: float | None) -> bool:
        """Whether this size is within a factor of two of those seen."""
        return size is None or self._smallest - _NEAR < size < self._largest + _NEAR

    def at(self, size: float | None) -> float:
        """An unknown size counts as the largest seen, and none as less than the smallest."""
        caution = 0.0
        if size is None:
            size = self._largest
        elif size < self._smallest:
            size = self._smallest
        elif size > self._largest:
            caution = min(self._doubt * (size - self._largest), _MOST_CAUTION)
        if self._line is None:
            return caution + self._level + self._exponent * size
        fixed_bytes, per_byte = self._line
        return caution + log(fixed_bytes + per_byte * exp(size))


def _line(
    sizes: Sequence[float], peaks: Sequence[float]
) -> tuple[tuple[float, float] | None, float]:
    """The fixed bytes and bytes per byte of least relative error, and their squared log error."""
    u = [exp(-peak) for peak in peaks]
    v = list(map(mul, map(exp, sizes), u, strict=True))
    uu, uv, vv, su, sv = sumprod(u, u), sumprod(u, v), sumprod(v, v), sum(u), sum(v)
    determinant = uu * vv - uv * uv
    fixed_bytes, per_byte = su * vv - sv * uv, sv * uu - su * uv
    if min(determinant, fixed_bytes, per_byte) <= 0.0:
        return None, inf
    fixed_bytes /= determinant
    per_byte /= determinant
    errors = [log(fixed_bytes * a + per_byte * b) for a, b in zip(u, v, strict=True)]
    return (fixed_bytes, per_byte), sumprod(errors, errors) - sum(errors) ** 2 / len(errors)
