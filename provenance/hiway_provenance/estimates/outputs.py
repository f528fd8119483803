"""How much one task type writes."""

from math import expm1, log1p

from hiway_provenance.estimates.trend import MEMORY, Trend


class OutputSize:
    __slots__ = ("_mean", "_trend")

    def __init__(self) -> None:
        self._trend = Trend()
        self._mean = 0.0

    def add(self, log_size: float | None, output_bytes: int) -> None:
        self._trend.add(log_size, log1p(output_bytes))
        self._mean += (output_bytes - self._mean) / min(self._trend.samples, MEMORY)

    def expected(self, log_size: float | None) -> int:
        if log_size is None or not self._mean:
            return round(self._mean)
        return max(0, round(expm1(self._trend.at(log_size))))
