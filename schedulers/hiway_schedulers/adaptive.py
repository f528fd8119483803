"""The default scheduler."""

from hiway_schedulers.greedy import Greedy


class Adaptive(Greedy):
    """To be designed."""
