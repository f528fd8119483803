"""A Cuneiform program in evaluation, as the master sees it."""

from collections.abc import Callable, Collection, Iterable
from functools import partial
from itertools import islice
from typing import Any

from hiway_provenance.records import (
    Failure,
    InputFound,
    InputMissing,
    QueryAnswered,
    QueryFailed,
    ResultFile,
)
from hiway_provenance.values import File, Function, Value
from hiway_py.languages.cuneiform.evaluator import Closure, Evaluator, Scope
from hiway_py.languages.cuneiform.lexer import Token
from hiway_py.languages.cuneiform.limits import Limits
from hiway_py.languages.cuneiform.lists import MAX_LENGTH, Items
from hiway_py.languages.cuneiform.machine import Failed, Machine, Promise, Thunk
from hiway_py.languages.cuneiform.program import Program, Query
from hiway_py.task import Dropped, InputWanted, Kept, News, Ready, Unfolded

MAX_TASKS = 10_000_000
_RESULT = "the result"
_MOST_CAUSES = 20  # That are reported for the gaps in one answer.

# Values share their parts, so a few lines can describe one that no machine could write out.
_SIZE_FOR_EACH_TASK = 50
_CHARACTERS_IN_A_PART = 32
_STEPS_FOR_A_PART = 3
_SIZE_OF_A_HOLDER = 5  # A list, a record or a file.


class _Input(Promise):
    """A file literal. It is only a name until a foreign call or a result needs the file."""

    __slots__ = ("path", "wanted")

    def __init__(self, path: str) -> None:
        super().__init__(None)
        self.path = path
        self.wanted = False


class _Completion:
    """Waits until values hold no open promise, or one of them is broken."""

    __slots__ = ("at", "finished", "needed_by", "open", "parents", "size", "then", "values")

    def __init__(
        self,
        values: list[Any],
        at: Token,
        needed_by: str,
        then: Callable[[_Completion, Failed | None], None],
    ) -> None:
        self.values = values
        self.at = at
        self.needed_by = needed_by
        self.then = then
        self.open = self.size = 0
        self.finished = False
        self.parents: dict[int, None] = {}


class CuneiformWorkflow:
    keep_going = False

    def __init__(self, program: Program) -> None:
        self._program = program
        self._limits = Limits()
        self._evaluator = Evaluator(self._call_foreign, self._name_input, self._limits)
        self._machine = Machine(self._evaluator.evaluate, self._limits)
        self._news: list[News] = []
        self._inputs: dict[str, _Input] = {}
        self._task_count = 0
        self._open_tasks: dict[int, tuple[Function, dict[str, Promise]]] = {}
        self._open_queries = dict(enumerate(program.queries))
        self._needed: Collection[object] | None = None  # None while no query has failed.
        self._new_failure: Failed | None = None
        scope: Scope = {}
        for definition in program.definitions:
            self._evaluator.define(definition, scope)
        for binding, literal in program.replacements.items():
            scope[binding] = Thunk(literal, scope)
        for number, query in enumerate(program.queries):
            value = self._machine.start(self._evaluator.value_of(query.expression, scope))
            answer = partial(self._answer, number, query)
            self._scan(_Completion([value], query.expression.at, _RESULT, answer), [value])

    @property
    def finished(self) -> bool:
        return not self._open_queries and not (
            self.keep_going and self._new_failure and self._open_tasks
        )

    @property
    def is_paused(self) -> bool:
        return self._machine.is_paused

    def inputs(self) -> Collection[str]:
        mentions = self._program.reachable(self._program.queries)
        return sorted(each for each in mentions if isinstance(each, str))

    def functions(self) -> Collection[Function]:
        return [each for each in self._program.all_mentions() if isinstance(each, Function)]

    def advance(self) -> list[News]:
        self._limits.begin_stretch()
        self._machine.drain()
        if self._limits.reached:
            self._withdraw(self._limits.tasks_by_recursion, self._limits.reached)
        if self._new_failure and self._open_queries and not self.keep_going:
            self._drop_unneeded(self._new_failure)
        news, self._news = self._news, []
        return news

    def task_done(self, task: int, outputs: dict[str, Value]) -> None:
        _, promises = self._open_tasks.pop(task, (None, {}))
        for name, promise in promises.items():
            value: Any = outputs[name]
            if isinstance(value, list):  # Each element remembers which task made it.
                value = Items([Promise(task, element) for element in value])
            self._machine.settle(promise, value)

    def task_failed(self, task: int, failure: Failure) -> None:
        self._break(task, Failed(failure))

    def input_known(self, answer: InputFound | InputMissing) -> None:
        value = answer.file if isinstance(answer, InputFound) else answer
        self._machine.settle(self._name_input(answer.path), value)

    # Foreign calls

    def _name_input(self, path: str) -> Promise:
        if path not in self._inputs:
            self._inputs[path] = _Input(path)
        return self._inputs[path]

    def _call_foreign(
        self, function: Function, at: Token, values: list[Any], depth: int
    ) -> dict[str, Promise]:
        if self._needed is not None and function not in self._needed:
            raise Failed(Failure("nothing needs this call", at.place))
        if self._task_count == MAX_TASKS:
            raise Failed(Failure(f"a run may have at most {MAX_TASKS:,} tasks", at.place))
        self._task_count = task = self._task_count + 1
        self._limits.unfold(task, depth)
        outputs = {port.name: Promise(task) for port in function.outputs}
        self._open_tasks[task] = (function, outputs)
        unfolded = Unfolded(task, function, at.place, [])
        self._news.append(unfolded)
        completion = _Completion(values, at, f"`{function.name}`", partial(self._ready, task))
        unfolded.parents = self._scan(completion, values)
        self._limits.until_check -= _STEPS_FOR_A_PART * completion.size
        return outputs

    def _ready(self, task: int, completion: _Completion, failed: Failed | None) -> None:
        if task not in self._open_tasks:
            return
        if failed:
            self._drop(task, failed)
            return
        ports = self._open_tasks[task][0].parameters
        arguments = {
            port.name: [_known(each) for each in _known(value)] if port.is_list else _known(value)
            for port, value in zip(ports, completion.values, strict=True)
        }
        self._news.append(Ready(task, arguments, list(completion.parents)))

    def _break(self, task: int, failed: Failed) -> None:
        _, promises = self._open_tasks.pop(task, (None, {}))
        for promise in promises.values():
            self._machine.settle(promise, failed)

    def _drop(self, task: int, failed: Failed) -> None:
        self._news.append(Dropped(task))
        self._break(task, failed)

    def _withdraw(self, tasks: list[int], failed: Failed) -> None:
        """The master never hears of what a runaway recursion has just unfolded."""
        withdrawn = set(tasks)
        self._news = [
            news
            for news in self._news
            if not isinstance(news, Unfolded | Ready | Dropped) or news.task not in withdrawn
        ]
        for task in tasks:
            self._break(task, failed)
        self._machine.drain()
        for news in self._news:
            if isinstance(news, Unfolded):
                news.parents = [parent for parent in news.parents if parent not in withdrawn]

    def _drop_unneeded(self, failed: Failed) -> None:
        """After a query has failed, spare the tasks of functions that no other query can reach."""
        self._new_failure = None
        self._needed = self._program.reachable(self._open_queries.values())
        for task, (function, _) in list(self._open_tasks.items()):
            if function not in self._needed:
                self._drop(task, failed)
        self._machine.drain()

    # Waiting for whole values

    def _scan(self, completion: _Completion, values: Iterable[Any]) -> list[int]:
        """Wait for each open promise in the values. Returns the tasks known to come first."""
        unvisited = [iter(values)]
        ahead: dict[int, None] = {}
        most = MAX_LENGTH + _SIZE_OF_A_HOLDER + _SIZE_FOR_EACH_TASK * self._task_count
        while unvisited and not completion.finished:
            value = next(unvisited[-1], None)
            if value is None:
                unvisited.pop()
            elif isinstance(value, Promise):
                promise = value.last()
                value = promise.value
                if promise.task is not None:
                    ahead[promise.task] = None
                    if value is not None:
                        completion.parents[promise.task] = None
                if value is None:
                    self._wait(completion, promise)
            if value is None:
                continue
            if isinstance(value, str):
                completion.size += 1 + len(value) // _CHARACTERS_IN_A_PART
            else:
                completion.size += 1 if isinstance(value, bool) else _SIZE_OF_A_HOLDER
            if completion.size > most:
                self._finish(completion, _too_large(completion, most))
            elif isinstance(value, str):
                continue
            elif isinstance(value, Items | dict):
                unvisited.append(iter(value.values() if isinstance(value, dict) else value))
            elif isinstance(value, File) and value.is_temporary and completion.needed_by == _RESULT:
                self._news.append(Kept(value))
            elif isinstance(value, Failed | InputMissing) and not (
                self.keep_going and completion.needed_by == _RESULT
            ):
                self._finish(completion, _failure(completion, value))
        if not completion.open and not completion.finished:
            self._finish(completion, None)
        return list(ahead)

    def _wait(self, completion: _Completion, promise: Promise) -> None:
        completion.open += 1
        promise.on_settled(partial(self._settled, completion, promise))
        if isinstance(promise, _Input) and not promise.wanted:
            promise.wanted = True
            self._news.append(InputWanted(promise.path))

    def _settled(self, completion: _Completion, promise: Promise) -> None:
        completion.open -= 1
        self._scan(completion, [promise])

    def _finish(self, completion: _Completion, failed: Failed | None) -> None:
        completion.finished = True
        completion.then(completion, failed)

    # Queries

    def _answer(
        self, number: int, query: Query, completion: _Completion, failed: Failed | None
    ) -> None:
        del self._open_queries[number]
        files: list[ResultFile] = []
        gaps: dict[str, Failed | InputMissing] = {"": failed} if failed else {}
        if not failed:
            data = _as_data(completion.values[0], [], files, gaps)
            if files or not gaps or _has_content(data):
                answer = QueryAnswered(number, str(query.type), data, files, missing=[*gaps])
                self._news.append(answer)
        for cause in islice({id(each): each for each in gaps.values()}.values(), _MOST_CAUSES):
            self._new_failure = _failure(completion, cause)
            self._news.append(QueryFailed(number, self._new_failure.failure))


def _too_large(completion: _Completion, most: int) -> Failed:
    what = _RESULT if completion.needed_by == _RESULT else f"the input of {completion.needed_by}"
    message = f"{what} has more than {most:,} parts"
    return Failed(Failure(message, completion.at.place, "keep large data in files"))


def _known(value: Any) -> Any:
    return value.last().value if isinstance(value, Promise) else value


def _failure(completion: _Completion, fault: Failed | InputMissing) -> Failed:
    if isinstance(fault, Failed):
        return fault
    message = f"{completion.needed_by} needs the input '{fault.path}', but {fault.reason}"
    return Failed(Failure(message, completion.at.place, fault.hint))


def _has_content(data: Any) -> bool:
    if isinstance(data, list | dict):
        return any(map(_has_content, data.values() if isinstance(data, dict) else data))
    return data is not None


def _as_data(
    value: Any,
    position: list[str | int],
    files: list[ResultFile],
    gaps: dict[str, Failed | InputMissing],
) -> Any:
    match value := _known(value):
        case Failed() | InputMissing():
            gaps["".join(f".{s}" if isinstance(s, str) else f"[{s}]" for s in position)] = value
            return None
        case File():
            files.append(ResultFile(position, value.name, value))
            return None
        case Items():
            return [
                _as_data(each, [*position, index], files, gaps) for index, each in enumerate(value)
            ]
        case dict():
            return {
                name: _as_data(each, [*position, name], files, gaps) for name, each in value.items()
            }
        case Closure():
            return "*close*"
        case Function():
            return "*lam*"
    return value
