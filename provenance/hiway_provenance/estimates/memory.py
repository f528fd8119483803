"""The memory to give a task at its first attempt, from the peaks of its type."""

from collections import deque
from math import ceil, exp, log
from operator import mul, sub

from hiway_provenance.estimates.allocation import cheapest_allocation
from hiway_provenance.estimates.footprint import Footprint

SAMPLES_KEPT = 256
# A fit takes time in proportion to the samples kept, so it stands until this share of them is new.
_STALE_SHARE = 0.25
_SAMPLES_A_SURPRISE_COUNTS = 8  # An overrun, or an input unlike those seen.


class PeakMemory:
    """Sizes are logarithms, or None where unknown."""

    __slots__ = ("_footprint", "_margin", "_patience", "_samples")

    def __init__(self) -> None:
        self._samples: deque[tuple[float | None, float, float]] = deque(maxlen=SAMPLES_KEPT)
        self._footprint: Footprint | None = None
        self._margin = 0.0  # The logarithm of the allocation over the footprint.
        self._patience = 0.0  # Samples until the next fit.

    def add(self, log_size: float | None, peak_bytes: int, seconds: float) -> None:
        log_peak = log(peak_bytes)
        self._samples.append((log_size, log_peak, seconds))
        if self._patience > 0.0:
            footprint = self._footprint
            familiar = log_size is None if footprint is None else footprint.covers(log_size)
            foreseen = familiar and log_peak <= self._log_bound(log_size)
            self._patience -= 1 if foreseen else _SAMPLES_A_SURPRISE_COUNTS

    def bound(self, log_size: float | None) -> int:
        """Bytes. There must have been a sample."""
        if self._patience <= 0.0:
            self._fit()
        return ceil(exp(self._log_bound(log_size)))

    def _log_bound(self, log_size: float | None) -> float:
        footprint = self._footprint
        return self._margin if footprint is None else self._margin + footprint.at(log_size)

    def _fit(self) -> None:
        sizes, peaks, weights = zip(*self._samples, strict=True)
        self._footprint = None
        if known := [size for size in sizes if size is not None]:
            sized_peaks = [peak for size, peak, _ in self._samples if size is not None]
            self._footprint = Footprint(known, sized_peaks)
            expected = list(map(self._footprint.at, sizes))
            peaks = tuple(map(sub, peaks, expected, strict=True))
            # The same margin is more bytes on a larger footprint.
            weights = tuple(map(mul, weights, map(exp, expected), strict=True))
        self._margin = cheapest_allocation(peaks, weights)
        self._patience = _STALE_SHARE * len(sizes)
