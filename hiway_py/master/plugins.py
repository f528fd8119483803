"""Finding and creating schedulers."""

import pkgutil

from hiway_py.config import SchedulerChoice
from hiway_py.config_files import validate
from hiway_py.errors import HiwayError, did_you_mean
from hiway_schedulers import Run, Scheduler


def installed_schedulers() -> dict[str, str]:
    """The `module:Class` of each, by name."""
    from importlib.metadata import entry_points

    return {entry.name: entry.value for entry in entry_points(group="hiway.schedulers")}


def find_scheduler(choice: SchedulerChoice) -> str:
    """Check the choice and all options, and return the `module:Class`."""
    installed = installed_schedulers()
    for name in (*choice.options, choice.name):
        if name not in installed:
            hint = did_you_mean(name, installed) or f"choose from {', '.join(sorted(installed))}"
            raise HiwayError(f"there is no scheduler `{name}`", hint=hint)
        _options(load_scheduler(installed[name]), choice, name)
    return installed[choice.name]


def load_scheduler(reference: str) -> type[Scheduler]:
    try:
        strategy = pkgutil.resolve_name(reference)
    except Exception as error:
        raise HiwayError(f"cannot load the scheduler {reference}: {error!r}") from None
    if not (isinstance(strategy, type) and issubclass(strategy, Scheduler)):
        raise HiwayError(f"{reference} is not a subclass of hiway_schedulers.Scheduler")
    return strategy


def create_scheduler(strategy: type[Scheduler], run: Run, choice: SchedulerChoice) -> Scheduler:
    return strategy(run, _options(strategy, choice, choice.name))


def _options(strategy: type[Scheduler], choice: SchedulerChoice, name: str) -> object:
    return validate(choice.options.get(name, {}), strategy.Options, f"scheduler.options.{name}")
