"""The tasks of a run: what the workflow unfolds, and what it is told about them in return."""

from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterator
from typing import Literal

from msgspec import Struct

from hiway_provenance import records
from hiway_provenance.digest import total_size
from hiway_provenance.records import Failure, Place, Vote
from hiway_provenance.values import File, Function, Value
from hiway_py.config import Settings, TaskSettings, software_paths
from hiway_py.master import calls
from hiway_py.master.admission import Admission, ChoosyTask
from hiway_py.master.events import Command, Recall
from hiway_py.master.sizing import Sizer
from hiway_py.storage.store import SMALL_BYTES, large_files
from hiway_py.task import Dropped, Ready, Unfolded, Workflow
from hiway_schedulers import Scheduler

_RESIZE_FACTOR, _TRIFLE_MB = 1.3, 256


class TaskType(Struct, eq=False):
    function: Function
    digest: str
    settings: TaskSettings
    interpreter: str
    software: list[File]  # Its `bin` folder and its archive, in the order of its PATH.


class GraphTask(ChoosyTask, eq=False, kw_only=True):
    kind: TaskType
    place: Place
    after: int | None
    stated: tuple[int, int]  # The cores and memory that the workflow file asks for.
    prefix: str = ""
    call: calls.Call | None = None
    twins: list[int] = []  # Identical calls, which share this one's result.
    failures: int = 0
    losses: int = 0
    private_inputs: bool = False
    least_mb: int = 0  # What its earlier attempts have shown that it needs.
    votes: list[Vote] = []
    result: dict[str, Value] | Failure | None = None


class Graph:
    def __init__(
        self,
        workflow: Workflow,
        settings: Settings,
        scheduler: Scheduler,
        admission: Admission,
        sizer: Sizer,
        commands: list[Command],
        resume: bool,
        *,
        obstacle: Callable[[GraphTask], Failure | None],
        abort: Callable[[GraphTask], None],
    ) -> None:
        self._admission = admission
        self._sizer = sizer
        self.inputs: dict[str, File] = {}
        self._ready_by_type: defaultdict[str, OrderedDict[int, GraphTask]] = defaultdict(
            OrderedDict
        )
        self.workflow = workflow
        self._settings = settings
        self._scheduler = scheduler
        self._commands = commands
        self._obstacle = obstacle
        self._abort = abort
        self._resume = resume
        self._types: dict[Function, TaskType] = {}
        self._tasks: dict[int, GraphTask] = {}
        self._by_key: dict[str, GraphTask] = {}
        self._prefixes: set[str] = set()
        self._last_ended: int | None = None
        self.ready_count = 0
        self.has_failed = False

    def open_tasks(self) -> Iterator[GraphTask]:
        return (t for i, t in list(self._tasks.items()) if t.id == i and t.state != "ended")

    def advance(self) -> None:
        while news := self.workflow.advance():
            for item in news:
                match item:
                    case Unfolded():
                        self._unfold(item)
                    case Ready():
                        self._ready(item)
                    case Dropped():
                        if (task := self._tasks[item.task]).id == item.task:
                            self.abandon(task, None)
                    case records.QueryAnswered():
                        self._answer(item)
                    case _:
                        self.has_failed |= isinstance(
                            item, records.QueryFailed | records.TaskDiffers
                        )
                        self._commands.append(item)
        self._last_ended = None

    def recalled(self, verdict: records.TaskReused | records.TaskNotReused) -> None:
        task = self._tasks[verdict.task]
        if task.state == "recalling":
            self._commands.append(verdict)
            if isinstance(verdict, records.TaskReused):
                self.end(task, verdict.outputs)
            else:
                self.enqueue(task)

    def first_ready_of_each_type(self) -> list[GraphTask]:
        return [next(iter(tasks.values())) for tasks in self._ready_by_type.values() if tasks]

    def enqueue(self, task: GraphTask) -> None:
        task.state = "ready"
        task.memory_mb = self._size(task)
        task.shape = self._admission.shape(task)
        self.ready_count += 1
        self._ready_by_type[task.type][task.id] = task
        self._scheduler.ready(task)
        if self._admission.is_timed or task.least_mb:
            self.fail_obstructed(task)

    def resize_waiting(self, name: str) -> None:
        """Tasks that were queued before anything was known of their type may need much more."""
        waiting = self._ready_by_type[name]
        first = next(iter(waiting.values()), None)
        if first and self._size(first) > max(_RESIZE_FACTOR * first.memory_mb, _TRIFLE_MB):
            for task in list(waiting.values()):
                self._leave_ready(task, "ended")
                self._scheduler.ended(task)
                task.state, task.memory_mb = "unfolded", self._size(task)
                self._scheduler.unfolded(task)
                self.enqueue(task)

    def start(self, task: GraphTask) -> None:
        self._leave_ready(task, "running")

    def end(self, task: GraphTask, result: dict[str, Value] | Failure | None) -> None:
        """A result of None means that nobody waits for one."""
        self._leave_ready(task, "ended")
        task.result, task.call = result, None
        task.large_inputs = ()
        self._last_ended = task.id
        self._scheduler.ended(task)
        for task_id in (task.id, *task.twins):
            self._tell(task_id, result)

    def abandon(self, task: GraphTask, failure: Failure | None) -> None:
        if task.state == "running":
            self._abort(task)
        elif task.state in ("recalling", "ready"):
            self._commands.append(records.TaskAbandoned(task.id, failure))
        if task.state != "ended":
            self.end(task, failure)

    def fail_obstructed(self, task: GraphTask) -> None:
        if task.state != "running" and (obstacle := self._obstacle(task)):
            self.abandon(task, obstacle)

    def _leave_ready(self, task: GraphTask, state: Literal["running", "ended"]) -> None:
        if task.state == "ready":
            self.ready_count -= 1
            del self._ready_by_type[task.type][task.id]
        task.state = state

    def _size(self, task: GraphTask) -> int:
        stated_mb = task.settings.memory or task.stated[1]
        return max(self._sizer.first_guess(task, stated_mb), task.least_mb)

    def _tell(self, task_id: int, result: dict[str, Value] | Failure | None) -> None:
        if isinstance(result, Failure):
            self.workflow.task_failed(task_id, result)
        elif result is not None:
            self.workflow.task_done(task_id, result)

    def _type(self, function: Function) -> TaskType:
        if function not in self._types:
            digest = calls.function_digest(function)
            interpreter = getattr(self._settings.interpreters, function.language.lower())
            settings = self._settings.for_task(function.name)
            paths = software_paths(settings)
            software = [self.inputs[path] for path in paths if path in self.inputs]
            self._types[function] = TaskType(function, digest, settings, interpreter, software)
            self._commands.append(records.FunctionUsed(digest, function))
        return self._types[function]

    def _unfold(self, news: Unfolded) -> None:
        kind = self._type(news.function)
        parents = self._distinct(news.parents)
        task = self._tasks[news.task] = GraphTask(
            id=news.task,
            type=kind.function.name,
            cores=kind.settings.cores or news.cores or 1,
            memory_mb=kind.settings.memory or news.memory_mb,
            may_copy=kind.settings.safe_to_copy,
            parents=parents,
            depth=1 + max([parent.depth for parent in parents], default=-1),
            kind=kind,
            settings=kind.settings,
            admission=self._admission,
            place=news.place,
            after=self._last_ended,
            stated=(news.cores, news.memory_mb),
        )
        task.is_choosy = self._admission.is_choosy(task)
        task.memory_mb = self._size(task)
        for parent in parents:
            if parent.state != "ended":
                parent.children.append(task)
        self._scheduler.unfolded(task)
        self.fail_obstructed(task)

    def _ready(self, news: Ready) -> None:
        task = self._tasks[news.task]
        if task.state == "ended":
            return
        kind, call = task.kind, calls.stage(news.arguments)
        key = calls.content_key(
            kind.digest, call, kind.interpreter, kind.settings.env, kind.software
        )
        first = self._by_key.setdefault(key, task)
        if first is not task:
            self._merge(task, first)
            return
        task.prefix, task.call = news.prefix or f"{key[: calls.PREFIX_DIGITS]}_", call
        self._prefixes.add(task.prefix)
        task.least_mb = self._sizer.known_need(key)
        task.parents = self._distinct(news.parents)
        task.input_bytes = total_size(news.arguments)
        if task.input_bytes > SMALL_BYTES:
            task.large_inputs = large_files(call.inputs.values())
        parents = [parent.id for parent in task.parents]
        ready = records.TaskReady(
            *(task.id, key, task.type, kind.digest, task.place),
            *(news.arguments, parents, task.after, *task.stated),
        )
        self._commands.append(ready)
        if self._resume:
            task.state = "recalling"
            self._commands.append(Recall(ready, kind.function, kind.software, kind.settings.verify))
        else:
            self.enqueue(task)

    def _distinct(self, tasks: list[int]) -> list[GraphTask]:
        return list(dict.fromkeys(map(self._tasks.__getitem__, tasks)))

    def _merge(self, twin: GraphTask, first: GraphTask) -> None:
        twin.state = "ended"
        self._scheduler.ended(twin)
        self._tasks[twin.id] = first
        if first.state == "ended":
            self._tell(twin.id, first.result)
        else:
            first.twins.append(twin.id)

    def _answer(self, answer: records.QueryAnswered) -> None:
        for result in answer.files:
            if result.file.prefix:
                result.name = calls.without_prefixes(result.name, self._prefixes)
        self._commands.append(answer)
