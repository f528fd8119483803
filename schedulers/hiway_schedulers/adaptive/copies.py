"""Second attempts at the tasks that hold up the run."""

from collections.abc import Iterator

from hiway_schedulers.adaptive.fleet import Vacancies
from hiway_schedulers.adaptive.outlook import Outlook
from hiway_schedulers.adaptive.ranks import Ranks
from hiway_schedulers.contract import Placement
from hiway_schedulers.views import Run

_LEAST_GAIN = 1.5  # A ratio of the times until the task ends.
_OVERRUN = 2.0  # A task that is late may well be on a node that is several times slower.
_RECHECK = 0.1  # As a share of the task's runtime.


def copies(run: Run, outlook: Outlook, ranks: Ranks, vacancies: Vacancies) -> Iterator[Placement]:
    """Where a copy should end clearly sooner, for the task on the longest path first."""
    alone = [each for each in outlook.running.values() if len(each.task.attempts) == 1]
    remaining = {
        each: max(outlook.remaining(each), _OVERRUN * outlook.lateness(each))
        for each in alone
        if each.task.may_copy
    }
    for attempt in sorted(remaining, key=lambda each: -remaining[each] - ranks.after[each.task]):
        task = attempt.task
        others = (w for w in vacancies if w.fits(task) and w.node != attempt.worker.node)
        if not (worker := next(others, None)):
            continue
        anew = outlook.work(task) / outlook.speed(worker.node)
        anew += run.forecast.stage_in_s(task, worker.node, run.now)
        if anew * _LEAST_GAIN < remaining[attempt]:
            yield Placement(task, worker)
        else:
            run.wake_at(run.now + _RECHECK * max(anew, run.now - attempt.started))
