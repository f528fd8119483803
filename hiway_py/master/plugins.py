"""Finding schedulers, and keeping a faulty one from taking the run's record down with it."""

import os
import pkgutil
import sys
import traceback
import types
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any
lazy from importlib.metadata import entry_points

from hiway_provenance.records import Ending, SchedulerCode
from hiway_py.config import Settings
from hiway_py.config_files import validate
from hiway_py.errors import HiwayError, did_you_mean
from hiway_py.text import read_source
from hiway_schedulers import Attempt, Demand, Placement, Run, Scheduler, Task, Worker


class SchedulerError(Exception):
    """Ends the run, which stays resumable."""


def installed_schedulers() -> dict[str, str]:
    """The `module:Class` of each, by name."""
    return {entry.name: entry.value for entry in entry_points(group="hiway.schedulers")}


def find_scheduler(settings: Settings) -> SchedulerCode:
    """Also checks that it loads, and takes these options."""
    name = settings.scheduler_name
    path, _, class_name = name.rpartition(":")
    if path.endswith(".py"):
        path = os.path.abspath(os.path.expanduser(path))
        code = SchedulerCode(f"{path}:{class_name}", read_source(path).text)
    else:
        installed = {key.lower(): value for key, value in installed_schedulers().items()}
        if name.lower() not in installed:
            others = f"choose from {', '.join(sorted(installed))}, or write file.py:Class"
            hint = did_you_mean(name, installed) or others
            raise HiwayError(f"there is no scheduler `{name}`", hint=hint)
        code = SchedulerCode(installed[name.lower()])
    validate(settings.scheduler, load_scheduler(code).Options, "scheduler")
    return code


def load_scheduler(code: SchedulerCode) -> type[Scheduler]:
    try:
        strategy = _from_source(code) if code.source else pkgutil.resolve_name(code.reference)
    except Exception as error:
        raise HiwayError(f"cannot load the scheduler {code.reference}: {_told(error)}") from None
    if not (isinstance(strategy, type) and issubclass(strategy, Scheduler)):
        raise HiwayError(f"{code.reference} is not a subclass of hiway_schedulers.Scheduler")
    if missing := sorted(strategy.__abstractmethods__):
        raise HiwayError(f"the scheduler {code.reference} does not define {', '.join(missing)}")
    return strategy


def _from_source(code: SchedulerCode) -> object:
    path, _, class_name = code.reference.rpartition(":")
    module = sys.modules["hiway_user_scheduler"] = types.ModuleType("hiway_user_scheduler")
    exec(compile(code.source, path, "exec"), vars(module))
    return getattr(module, class_name)


def _told(error: Exception) -> str:
    """The error, with the innermost line that is not one of ours."""
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [f for f in frames if "/hiway_py/" not in f.filename and f.filename[0] != "<"]
    where = f" at {theirs[-1].filename}:{theirs[-1].lineno}" if theirs else ""
    return f"{type(error).__name__}: {error}{where}"


class Guarded(Scheduler):
    """Turns whatever a scheduler raises into a `SchedulerError`."""

    def __init__(self, strategy: type[Scheduler], run: Run, settings: Settings) -> None:
        super().__init__(run, validate(settings.scheduler, strategy.Options, "scheduler"))
        self.stopwatch: Callable[[], float] = float  # The simulator times the scheduler.
        self.seconds = 0.0
        self.name = settings.scheduler_name
        try:
            self._inner = strategy(run, self.options)
        except Exception as error:
            raise HiwayError(f"cannot create the scheduler `{self.name}`: {_told(error)}") from None

    def unfolded(self, task: Task) -> None:
        self._call(self._inner.unfolded, task)

    def ready(self, task: Task) -> None:
        self._call(self._inner.ready, task)

    def observe(self, attempt: Attempt, ending: Ending) -> None:
        self._call(self._inner.observe, attempt, ending)

    def ended(self, task: Task) -> None:
        self._call(self._inner.ended, task)

    def nodes_changed(self) -> None:
        self._call(self._inner.nodes_changed)

    def place(self, workers: Collection[Worker]) -> Iterator[Placement]:
        placements = self._call(lambda: iter(self._inner.place(workers)))
        while (placement := self._call(next, placements, None)) is not None:
            if fault := self._impossible(placement):
                raise SchedulerError(f"the scheduler `{self.name}` {fault}")
            yield placement

    def demand(self) -> list[Demand]:
        return self._call(lambda: [Demand(*each) for each in self._inner.demand()])

    def set_aside(self, worker: Worker) -> Task | None:
        return self._call(self._inner.set_aside, worker)

    def new_plan(self) -> Mapping[int, str]:
        return self._call(self._inner.new_plan)

    def _call[T](self, method: Callable[..., T], *arguments: Any) -> T:
        began = self.stopwatch()
        try:
            return method(*arguments)
        except Exception as error:
            raise SchedulerError(f"the scheduler `{self.name}` raised {_told(error)}") from None
        finally:
            self.seconds += self.stopwatch() - began

    def _impossible(self, placement: object) -> str:
        match placement:
            case (Task() as task, Worker() as worker):
                if self.run.workers.get(worker.id) is not worker:
                    fault = "which is gone"
                elif task.state == "running" and not task.may_copy:
                    fault = "though it is running and not `safe_to_copy`"
                elif task.state not in ("ready", "running"):
                    fault = "though it is not ready"
                elif not worker.fits(task):
                    fault = "where it does not fit"
                else:
                    return ""
                return f"placed task {task.id}, `{task.type}`, on worker {worker.id}, {fault}"
        return f"yielded a {type(placement).__name__}, not a Placement of a task and a worker"
