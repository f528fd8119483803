"""Upward ranks, kept up to date as the graph grows and runtimes are learned."""

from hiway_schedulers.adaptive.outlook import Outlook
from hiway_schedulers.views import Task

# Ranking visits every open task and edge, so each that is unfolded pays for a few visits.
_FIRST_VISITS = 100_000
_VISITS_EACH = 2
_VISITS_TO_REQUEUE = 10


class Ranks:
    def __init__(self, outlook: Outlook) -> None:
        self._outlook = outlook
        # For each open task, in the order of unfolding: the work on the longest path after it.
        self.after: dict[Task, float] = {}
        self._grown = False
        self._visits = _FIRST_VISITS

    def add(self, task: Task) -> None:
        self.after[task] = 0.0
        if task.parents:
            self._grown = True
        self._visits += _VISITS_EACH * (1 + len(task.parents))

    def remove(self, task: Task) -> None:
        self.after.pop(task, None)

    def earn(self, visits: int) -> None:
        self._visits += visits

    def renew(self, queued: int) -> bool:
        """Rank again if that is due and can be afforded, and say whether it was."""
        after, outlook = self.after, self._outlook
        requeueing = _VISITS_TO_REQUEUE * queued
        if not (self._grown or outlook.revised) or self._visits < len(after) + requeueing:
            return False
        self._visits -= requeueing
        self._grown = outlook.revised = False
        work: dict[str, float] = {}  # Until their inputs are known, tasks of a type are alike.
        ranks: dict[Task, float] = {}
        for task in reversed(after):
            self._visits -= 1 + len(task.children)
            if task.children:
                after[task] = max([ranks.get(child, 0.0) for child in task.children])
            if task.state == "unfolded":
                if task.type not in work:
                    work[task.type] = outlook.work(task)
                ranks[task] = work[task.type] + after[task]
        return True
