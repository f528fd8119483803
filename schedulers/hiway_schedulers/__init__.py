"""The scheduler contract, and one file for each built-in strategy."""

from hiway_schedulers.contract import Demand, Placement, Scheduler
from hiway_schedulers.dynamic import DynamicScheduler
from hiway_schedulers.forecast import Forecast
from hiway_schedulers.queue import ReadyQueue
from hiway_schedulers.static import StaticScheduler
from hiway_schedulers.views import Attempt, Node, Run, Task, Worker

__all__ = [
    "Attempt",
    "Demand",
    "DynamicScheduler",
    "Forecast",
    "Node",
    "Placement",
    "ReadyQueue",
    "Run",
    "Scheduler",
    "StaticScheduler",
    "Task",
    "Worker",
]
