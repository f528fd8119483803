"""How fast files reach a node."""

from hiway_provenance.estimates.sample import SHORTEST_S

_DEFAULT_RATE = 100e6
SMALLEST_TELLING_BYTES = 1_000_000  # A smaller fetch measures latency.

_MEMORY = 8  # In fetches of the largest size.


class TransferRate:
    """Least squares of time on size, so that the largest fetches count by far the most."""

    __slots__ = ("_weight", "seconds_per_byte")

    def __init__(self) -> None:
        self.seconds_per_byte = 1.0 / _DEFAULT_RATE
        self._weight = 0.0

    def add(self, size: int, seconds: float) -> None:
        pace = max(seconds, SHORTEST_S) / size
        weight = float(size) * size
        # Only a fetch of a like size makes earlier ones fade.
        self._weight = min(self._weight + weight, max(self._weight, _MEMORY * weight))
        # Two positive terms: adding a difference would cancel to zero if the new pace is tiny.
        share = weight / self._weight
        self.seconds_per_byte = (1.0 - share) * self.seconds_per_byte + share * pace
