"""A safe-side figure for the peak memory of one task type."""

from bisect import bisect_left
from math import ceil, log, sqrt

from hiway_provenance.estimates.trend import Trend

_HEADROOM = 1.1
_FIRST_SAMPLE_HEADROOM = 0.4  # On top; it shrinks as samples come.


class PeakMemory:
    """Assumes only that a larger input needs no less memory."""

    __slots__ = ("_highest", "_peaks", "_sizes", "_trend")

    def __init__(self) -> None:
        self._trend = Trend()
        self._highest = 0
        # A staircase with a step for each power of two: the largest input seen there, and the
        # highest peak of any input up to it.
        self._sizes: list[int] = []
        self._peaks: list[int] = []

    def add(self, input_bytes: int | None, log_size: float | None, peak: int) -> None:
        self._trend.add(log_size, log(peak))
        if peak > self._highest:
            self._highest = peak
        size = input_bytes or 0  # The peak of an unknown size counts for every size.
        sizes, peaks = self._sizes, self._peaks
        step = bisect_left(sizes, (1 << size.bit_length()) >> 1)
        if step == len(sizes) or sizes[step].bit_length() != size.bit_length():
            sizes.insert(step, size)
            peaks.insert(step, peaks[step - 1] if step else 0)
        elif size > sizes[step]:
            sizes[step] = size
        while step < len(peaks) and peaks[step] < peak:
            peaks[step] = peak
            step += 1

    def bound(self, input_bytes: int | None) -> int | None:
        trend, sizes = self._trend, self._sizes
        if not sizes:
            return None
        peak: float = self._highest
        if input_bytes is not None and sizes[-1]:
            if input_bytes <= sizes[-1]:
                peak = self._peaks[bisect_left(sizes, input_bytes)]
            else:
                peak *= (input_bytes / sizes[-1]) ** (trend.slope + sqrt(trend.slope_variance()))
        return ceil(peak * (_HEADROOM + _FIRST_SAMPLE_HEADROOM / trend.samples))
