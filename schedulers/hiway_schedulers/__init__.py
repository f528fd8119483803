"""The scheduler contract, and one file for each built-in strategy."""

from hiway_schedulers.contract import Demand, Node, Placement, Run, Scheduler, Task, Worker
from hiway_schedulers.dynamic import DynamicScheduler
from hiway_schedulers.queue import ReadyQueue
from hiway_schedulers.static import StaticScheduler

__all__ = [
    "Demand",
    "DynamicScheduler",
    "Node",
    "Placement",
    "ReadyQueue",
    "Run",
    "Scheduler",
    "StaticScheduler",
    "Task",
    "Worker",
]
