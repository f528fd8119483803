"""The default scheduler."""

from hiway_schedulers.adaptive.scheduler import Adaptive

__all__ = ["Adaptive"]
