"""How a quantity grows with the size of the input."""

from math import sqrt

MEMORY = 32  # Roughly how many samples an average spans.
OUTLIER = 3.0  # In standard deviations.

# Before any evidence, anything from constant to proportional is plausible.
_PRIOR_SLOPE = 0.5
_PRIOR_SLOPE_VARIANCE = 0.5**2
_STEEPEST_SLOPE = 2.0
_PRIOR_NOISE = 0.3**2
_LEAST_NOISE = 0.02**2


class Trend:
    """A power law: a Bayesian line through (log size, log value) that forgets and resists outliers.

    A size of None stands for the usual size.
    """

    __slots__ = ("_sized", "_sxx", "_sxy", "_x", "level", "noise", "samples", "slope")

    def __init__(self) -> None:
        self.samples = 0
        self.level = 0.0  # The log value at the usual size.
        self.slope = _PRIOR_SLOPE
        self.noise = _PRIOR_NOISE  # The variance around the line.
        self._sized = False
        self._x = self._sxx = self._sxy = 0.0

    def offset(self, log_size: float | None) -> float:
        """How far a size is from the usual one."""
        return log_size - self._x if log_size is not None and self._sized else 0.0

    def at(self, log_size: float | None) -> float:
        return self.level + self.slope * self.offset(log_size)

    def slope_variance(self) -> float:
        return 1.0 / (self._sxx / self.noise + 1.0 / _PRIOR_SLOPE_VARIANCE)

    def add(self, log_size: float | None, log_value: float) -> None:
        if log_size is not None and not self._sized:
            self._sized, self._x = True, log_size
        self.samples = samples = self.samples + 1
        if samples == 1:
            self.level = log_value
            return
        rate = 1.0 / (samples if samples < MEMORY else MEMORY)
        dx = self.offset(log_size)
        noise = self.noise
        variance = noise * (1.0 + rate) + dx * dx * self.slope_variance()
        error = log_value - self.level - self.slope * dx
        if error * error > OUTLIER * OUTLIER * variance:
            error = (OUTLIER if error > 0.0 else -OUTLIER) * sqrt(variance)
        dy = self.slope * dx + error
        self._x += rate * dx
        self.level += rate * dy
        kept = 1.0 if samples <= MEMORY else 1.0 - rate
        self._sxx = sxx = kept * self._sxx + (1.0 - rate) * dx * dx
        self._sxy = sxy = kept * self._sxy + (1.0 - rate) * dx * dy
        noise *= 1.0 + rate * (error * error / variance - 1.0)
        self.noise = noise = noise if noise > _LEAST_NOISE else _LEAST_NOISE
        ridge = noise / _PRIOR_SLOPE_VARIANCE
        slope = (sxy + ridge * _PRIOR_SLOPE) / (sxx + ridge)
        self.slope = 0.0 if slope < 0.0 else slope if slope < _STEEPEST_SLOPE else _STEEPEST_SLOPE
