"""How fast each node is, learned across task types."""

from math import copysign, exp, log, sqrt

from hiway_provenance.estimates.estimate import Estimate
from hiway_provenance.estimates.trend import OUTLIER

# Variances of a log speed.
_UNKNOWN_VARIANCE = 0.5**2
_ASSUMED_VARIANCE = 0.1**2
_DRIFT_PER_TASK = 0.005**2

_SURPRISES_FOR_A_CHANGE = 3
_LARGEST_CHANGE = log(10.0)
_RECENTRING_RATE = 0.001

# An EWMA control chart, for changes too small to make any one task a surprise.
_BIAS_RATE = 0.2
_BIAS_LIMIT = OUTLIER * sqrt(_BIAS_RATE / (2.0 - _BIAS_RATE))

# Starting a process or waiting for a disk takes a moment on any node, so a task that lasts no
# longer says little. Where all tasks are that short, they have to do.
_LONGEST_JITTER_S = 0.5
_JITTER_SHARE_OF_LONGEST_TASK = 0.02


class Node:
    __slots__ = ("assumed", "bias", "epoch", "slowness", "surprises", "variance")

    def __init__(self, variance: float = _UNKNOWN_VARIANCE) -> None:
        self.slowness = self.assumed = 0.0  # What it adds to a log runtime.
        self.variance = variance
        self.bias = 0.0  # A fading mean of the errors, in standard deviations.
        self.epoch = 0  # Counts sudden changes of speed, which outdate what was measured before.
        self.surprises: list[float] = []  # The latest errors, while all are large and of one sign.

    def estimate(self, median: float, mean: float, variance: float, samples: int) -> Estimate:
        """An estimate for this node, from log runtimes at speed 1."""
        spread = sqrt(variance + self.variance)
        return Estimate(exp(median + self.slowness), exp(mean + self.slowness), spread, samples)


class Speeds:
    """A Kalman filter for each node, which also notices sudden changes."""

    def __init__(self) -> None:
        self._nodes: dict[str, Node] = {}
        self._standard = Node(variance=0.0)
        self._unseen = Node()
        self._total_drift = 0.0  # Of all nodes' slowness from what was assumed.
        self._jitter_s = 0.0

    def __contains__(self, name: str) -> bool:
        return name in self._nodes

    def find(self, name: str | None) -> Node:
        """For reading only. None is a node of speed 1."""
        return self._standard if name is None else self._nodes.get(name, self._unseen)

    def register(self, name: str) -> Node:
        return self._nodes.get(name) or self._nodes.setdefault(name, Node())

    def assume(self, name: str, speed: float) -> None:
        node = self.register(name)
        self._total_drift -= node.slowness - node.assumed
        node.slowness = node.assumed = -log(speed)
        node.variance = _ASSUMED_VARIANCE
        node.epoch += 1
        node.surprises.clear()

    def learn(
        self, node: Node, seconds: float, work: float, noise: float, error_elsewhere: float
    ) -> None:
        """Take in a runtime whose logarithm at speed 1 should be `work`, with variance `noise`."""
        expected_s = exp(work + node.slowness)
        error = log(seconds / expected_s)
        if self._jitter_s < _LONGEST_JITTER_S:
            jitter_s = min(seconds * _JITTER_SHARE_OF_LONGEST_TASK, _LONGEST_JITTER_S)
            self._jitter_s = max(self._jitter_s, jitter_s)
        noise += (self._jitter_s / min(seconds, expected_s)) ** 2
        variance = node.variance + _DRIFT_PER_TASK
        gain = variance / (variance + noise)
        limit = OUTLIER * sqrt(variance + noise)
        type_has_changed = error_elsewhere * error > error * error / 2.0
        if abs(error) < limit:
            node.surprises.clear()
            if not type_has_changed:
                node.bias += _BIAS_RATE * (OUTLIER * error / limit - node.bias)
            if abs(node.bias) > _BIAS_LIMIT:
                node.bias = 0.0
                variance = max(variance, min(noise, _UNKNOWN_VARIANCE))
                gain = variance / (variance + noise)
            node.variance = variance * (1.0 - gain)
            step = gain * error
        elif type_has_changed:
            return
        else:
            # The further out an error is, the less it is believed.
            step = _after_surprise(node, error, noise, gain * limit * limit / error)
        # Only ratios of speeds can be observed. Without this pull, all would wander off together.
        step -= _RECENTRING_RATE * self._total_drift / len(self._nodes)
        node.slowness += step
        self._total_drift += step


def _after_surprise(node: Node, error: float, noise: float, cautious_step: float) -> float:
    """The step to take: one surprise is an outlier, several in a row are a new speed."""
    if node.surprises and node.surprises[0] * error < 0.0:
        node.surprises.clear()
    node.surprises.append(error)
    if len(node.surprises) < _SURPRISES_FOR_A_CHANGE:
        node.surprises = [surprise - cautious_step for surprise in node.surprises]
        return cautious_step
    step = copysign(min(_LARGEST_CHANGE, *map(abs, node.surprises)), error)
    node.variance = min(noise, _UNKNOWN_VARIANCE)
    node.epoch += 1
    node.surprises.clear()
    return step
