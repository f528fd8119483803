"""A dry run: the real master, with earlier results but no workers."""

from collections import deque
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from hiway_provenance import records
from hiway_provenance.estimates import Estimates
from hiway_provenance.values import Value
from hiway_py.backends.base import Submission
from hiway_py.backends.local import client as local
from hiway_py.config import TaskTable, Workers
from hiway_py.master import events
from hiway_py.master.learning import Learner
from hiway_py.master.memory import Memory
from hiway_py.master.plugins import load_scheduler
from hiway_py.master.state import Master
from hiway_py.storage.intake import Survey
from hiway_py.task import InputWanted
from hiway_schedulers import Forecast, Node
lazy from hiway_py.backends.yarn.site import open_store

_BOUNDLESS = Node("", 2**20, 2**40)


class Prospect(Struct):
    task: int
    name: str
    action: Literal["run", "reuse", "depends"]
    reason: str
    arguments: dict[str, Value] = {}


class DryRun(Struct):
    tasks: list[Prospect]
    failures: list[records.Failure]
    complete: bool  # False if tasks have to run before the rest of the graph is known.


def dry_run(submission: Submission) -> DryRun:
    """What would run, and why. Nothing is run, uploaded or recorded."""
    started, settings = submission.started, submission.settings
    if settings.on == "yarn":
        store = open_store(settings)
    else:
        store = local.open_store(settings, submission)
    # Whether a cluster could meet the tasks' conditions is not the question here.
    tables = {name: _lenient(table) for name, table in settings.tasks.items()}
    settings = replace(settings, tasks=tables, workers=Workers(), slots=None, lifetime=None)
    strategy = load_scheduler(started.scheduler)
    master = Master(
        submission.workflow,
        settings,
        strategy,
        Learner(Forecast(Estimates())),
        resume=started.resume,
    )
    memory = Memory(store, started, submission.workflow)
    survey = Survey(store, memory.known_inputs)
    for record in submission.software(survey):
        master.input_known(record)
    tasks: dict[int, Prospect] = {}
    failures = []
    pending: deque[events.Event] = deque([events.Capacity(_BOUNDLESS, [_BOUNDLESS])])
    while pending:
        commands = master.handle([pending.popleft()], 0.0)
        if master.run.is_unfolding and not master.ended:
            pending.append(events.Tick())
        if recalls := [each for each in commands if isinstance(each, events.Recall)]:
            pending.append(memory.recall(recalls))
        for command in commands:
            match command:
                case InputWanted(path):
                    pending.append(survey.look_up(path, started.workflow.data_dir))
                case records.TaskReady(task=task, name=name, arguments=arguments):
                    tasks[task] = Prospect(task, name, "run", "--resume was not given", arguments)
                case records.TaskNotReused(task, reason):
                    tasks[task].reason = reason
                case records.TaskReused(task=task, run=run):
                    tasks[task].action, tasks[task].reason = "reuse", f"from run {run}"
                case records.QueryFailed(failure=failure):
                    failures.append(failure)
    if not master.ended:
        for waiting in master.open_tasks():
            if waiting.id not in tasks:
                parents = (tasks[each.id] for each in waiting.parents if each.id in tasks)
                ahead = next((each for each in parents if each.action != "reuse"), None)
                whose = f"task {ahead.task}, `{ahead.name}`" if ahead else "a task"
                reason = f"it needs the result of {whose}, which is not known yet"
                tasks[waiting.id] = Prospect(waiting.id, waiting.type, "depends", reason)
    return DryRun(list(tasks.values()), failures, master.ended)


def _lenient(table: TaskTable) -> TaskTable:
    return TaskTable(env=table.env, archive=table.archive, verify=table.verify)
