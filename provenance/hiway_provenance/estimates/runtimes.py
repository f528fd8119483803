"""The runtime of one task type.

Work is the logarithm of the runtime on a node of speed 1. Sizes are logarithms too.
"""

from math import exp, log, sqrt

from hiway_provenance.estimates.estimate import Estimate
from hiway_provenance.estimates.panel import JUMPY, STEADY, Panel
from hiway_provenance.estimates.speeds import Node
from hiway_provenance.estimates.trend import KEPT, OUTLIER, PRIOR_NOISE, Trend
from hiway_provenance.estimates.window import Window

_SIZE_CLASS_WIDTH = 0.125  # Sizes within about 13% of each other are alike.
_CHARGES = (STEADY, STEADY, STEADY, JUMPY, JUMPY, JUMPY)  # In the order of `_guesses`.


class Runtimes:
    def __init__(self) -> None:
        self.assumed: float | None = None  # Work.
        self._trend = Trend()
        self._window = Window()
        self._panel = Panel(_CHARGES)
        # The averages in these two give the latest sample half of the weight.
        self._by_size: dict[int, tuple[float, float]] = {}  # Size and work.
        self._by_node: dict[Node, tuple[int, float, float]] = {}  # Epoch, last and average.
        # Fading sums, in seconds at speed 1, that turn a median into a mean.
        self._count = self._actual = self._fitted = 0.0
        # The latest error of the trend, and the latest before it on any other node.
        self._latest_node: Node | None = None
        self._latest_error = self._other_error = 0.0

    def typical(self) -> float | None:
        """The usual work, if anything is known."""
        return self._trend.level if self._trend.samples else self.assumed

    def yardstick(self, size: float | None) -> tuple[float, float] | None:
        """The work to judge a node by, and its variance. Steady, so it hides no slowdown."""
        if self._trend.samples:
            return self._trend.at(size), self._trend.variance(size)
        return None if self.assumed is None else (self.assumed, 2.0 * PRIOR_NOISE)

    def error_elsewhere(self, node: Node) -> float:
        return self._other_error if node is self._latest_node else self._latest_error

    def score(self, size: float | None, node: Node, log_seconds: float) -> None:
        """Judge the guesses by a sample from which neither they nor the node have learned yet."""
        if self._trend.samples:
            reach = OUTLIER * sqrt(self._trend.noise)
            self._panel.score(self._guesses(size, node), log_seconds - node.slowness, reach)

    def add(self, size: float | None, node: Node, log_seconds: float) -> None:
        work = log_seconds - node.slowness
        if self._trend.samples:
            if node is not self._latest_node:
                self._latest_node, self._other_error = node, self._latest_error
            self._latest_error = work - self._trend.at(size)
        self._trend.add(size, work)
        self._window.add(work)
        if size is not None:
            size_class = int(size / _SIZE_CLASS_WIDTH)
            old_size, old_work = self._by_size.get(size_class, (size, work))
            self._by_size[size_class] = (old_size + size) / 2.0, (old_work + work) / 2.0
        here = self._by_node.get(node)
        average = (here[2] + log_seconds) / 2.0 if here and here[0] == node.epoch else log_seconds
        self._by_node[node] = node.epoch, log_seconds, average
        self._count = KEPT * self._count + 1.0
        self._actual = KEPT * self._actual + exp(work)
        self._fitted = KEPT * self._fitted + exp(self._panel.blend(self._guesses(size, node)))

    def estimate(self, size: float | None, node: Node) -> Estimate:
        """Needs a sample or an assumption."""
        trend = self._trend
        if not trend.samples:
            assert self.assumed is not None
            return node.estimate(self.assumed, self.assumed, PRIOR_NOISE, 0)
        if size is None and trend.sized:
            # The panel has been judged with sizes at hand, so its weights do not apply.
            median, mean = self._window.median, log(self._actual / self._count)
            variance = trend.variance_over_sizes()
        else:
            median = self._panel.blend(self._guesses(size, node))
            mean = median + log(self._actual / self._fitted)
            variance = trend.variance(size)
        if self.assumed is not None:
            share = variance / (variance + 2.0 * PRIOR_NOISE * trend.samples)
            median += share * (self.assumed - median)
            mean += share * (self.assumed - mean)
        return node.estimate(median, mean, variance, trend.samples)

    def _guesses(self, size: float | None, node: Node) -> tuple[float, ...]:
        alike = last_here = average_here = on_trend = self._trend.at(size)
        if size is not None and (near := self._by_size.get(int(size / _SIZE_CLASS_WIDTH))):
            alike = near[1] + self._trend.slope * (size - near[0])
        here = self._by_node.get(node)
        if here and here[0] == node.epoch:
            # As measured, for types that do not scale with a node's speed as the others do.
            last_here, average_here = here[1] - node.slowness, here[2] - node.slowness
        # Short tasks end first, so the median of all can lie above that of those that have ended.
        window = self._window
        return on_trend, window.median, window.upper_quartile, alike, last_here, average_here
