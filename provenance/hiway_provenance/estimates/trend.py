"""How a quantity grows with the size of the input."""

from math import sqrt

MEMORY = 32  # Roughly how many samples an average spans.
KEPT = 1.0 - 1.0 / MEMORY  # What each new sample leaves of a fading sum.
OUTLIER = 3.0  # In standard deviations.
PRIOR_NOISE = 0.3**2  # The variance of a logarithm, before any evidence.

# Before any evidence, anything from constant to proportional is plausible.
_PRIOR_SLOPE = 0.5
_PRIOR_SLOPE_VARIANCE = 0.5**2
_STEEPEST_SLOPE = 2.0
_LEAST_NOISE = 0.02**2


class Trend:
    """A power law: a Bayesian line through (log size, log value) that forgets and resists outliers.

    A size of None stands for the usual size.
    """

    __slots__ = ("_sxx", "_sxy", "_x", "level", "noise", "samples", "sized", "slope")

    def __init__(self) -> None:
        self.samples = 0
        self.level = 0.0  # The log value at the usual size.
        self.slope = _PRIOR_SLOPE
        self.noise = PRIOR_NOISE  # The variance around the line.
        self.sized = False
        self._x = self._sxx = self._sxy = 0.0

    def _offset(self, log_size: float | None) -> float:
        """How far a size is from the usual one."""
        return log_size - self._x if log_size is not None and self.sized else 0.0

    def at(self, log_size: float | None) -> float:
        return self.level + self.slope * self._offset(log_size)

    def slope_variance(self) -> float:
        return 1.0 / (self._sxx / self.noise + 1.0 / _PRIOR_SLOPE_VARIANCE)

    def variance(self, log_size: float | None) -> float:
        """Of the next value around `at`."""
        dx = self._offset(log_size)
        return self.noise * (1.0 + 1.0 / self.samples) + dx * dx * self.slope_variance()

    def variance_over_sizes(self) -> float:
        """Of the next value around `level`, whatever its size."""
        return self.variance(None) + self.slope**2 * self._sxx / min(self.samples, MEMORY)

    def add(self, log_size: float | None, log_value: float) -> None:
        if log_size is not None and not self.sized:
            self.sized, self._x = True, log_size
        if not self.samples:
            self.samples, self.level = 1, log_value
            return
        variance = self.variance(log_size)
        self.samples = samples = self.samples + 1
        rate = 1.0 / (samples if samples < MEMORY else MEMORY)
        dx = self._offset(log_size)
        error = log_value - self.level - self.slope * dx
        if error * error > OUTLIER * OUTLIER * variance:
            error = (OUTLIER if error > 0.0 else -OUTLIER) * sqrt(variance)
        dy = self.slope * dx + error
        self._x += rate * dx
        self.level += rate * dy
        kept = 1.0 if samples <= MEMORY else KEPT
        self._sxx = sxx = kept * self._sxx + (1.0 - rate) * dx * dx
        self._sxy = sxy = kept * self._sxy + (1.0 - rate) * dx * dy
        noise = self.noise * (1.0 + rate * (error * error / variance - 1.0))
        self.noise = noise = noise if noise > _LEAST_NOISE else _LEAST_NOISE
        ridge = noise / _PRIOR_SLOPE_VARIANCE
        slope = (sxy + ridge * _PRIOR_SLOPE) / (sxx + ridge)
        self.slope = 0.0 if slope < 0.0 else slope if slope < _STEEPEST_SLOPE else _STEEPEST_SLOPE
