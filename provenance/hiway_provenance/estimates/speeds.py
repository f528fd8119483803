"""How fast each node is, learned across task types."""

from math import log, sqrt

from hiway_provenance.estimates.trend import OUTLIER

# Variances of a log speed.
UNKNOWN_VARIANCE = 0.5**2
_ASSUMED_VARIANCE = 0.1**2
_DRIFT_PER_TASK = 0.01**2

_SURPRISES_FOR_A_CHANGE = 3
_RECENTRING_RATE = 0.001


class Node:
    """A Kalman filter on the logarithm of the factor by which a node stretches runtimes."""

    __slots__ = ("slowness", "surprises", "variance")

    def __init__(self, slowness: float, variance: float) -> None:
        self.slowness = slowness
        self.variance = variance
        self.surprises: list[float] = []  # The latest errors, while all are large and of one sign.


class Speeds:
    def __init__(self) -> None:
        self.nodes: dict[str | None, Node] = {}
        self._assumed: dict[str, float] = {}
        self._total_drift = 0.0  # Of all nodes' slowness from what was assumed.

    def node(self, name: str) -> Node:
        node = self.nodes.get(name)
        if node is None:
            node = self.nodes[name] = Node(0.0, UNKNOWN_VARIANCE)
        return node

    def assume(self, name: str, speed: float) -> None:
        self._total_drift -= self.node(name).slowness - self._assumed.get(name, 0.0)
        self._assumed[name] = slowness = -log(speed)
        self.nodes[name] = Node(slowness, _ASSUMED_VARIANCE)

    def learn(self, node: Node, error: float, noise: float, elsewhere: float) -> None:
        """Take in a log runtime that was `error` above the expected, give or take `noise`.

        `elsewhere` is the latest error of the same type on another node.
        """
        variance = node.variance + _DRIFT_PER_TASK
        limit = OUTLIER * sqrt(variance + noise)
        if -limit < error < limit:
            node.surprises.clear()
            gain = variance / (variance + noise)
            node.variance = variance * (1.0 - gain)
            step = gain * error
        elif elsewhere / error > 0.5:
            return  # The type has changed, not the node.
        else:
            step = _surprise(node, error, noise, limit)
        # Only ratios of speeds can be observed. Without this pull, all would wander off together.
        step -= _RECENTRING_RATE * self._total_drift / len(self.nodes)
        node.slowness += step
        self._total_drift += step


def _surprise(node: Node, error: float, noise: float, limit: float) -> float:
    """One surprise is an outlier; several in a row are a new speed."""
    surprises = node.surprises
    if surprises and surprises[0] * error < 0.0:
        surprises.clear()
    surprises.append(error)
    if len(surprises) < _SURPRISES_FOR_A_CHANGE:
        step = node.variance / (node.variance + noise) * limit * limit / error
        surprises[:] = [surprise - step for surprise in surprises]
        return step
    step = sorted(surprises)[len(surprises) // 2]
    node.variance = noise / len(surprises)
    surprises.clear()
    return step
