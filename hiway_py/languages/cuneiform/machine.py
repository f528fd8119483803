"""Runs evaluation steps on a stack of its own, and parks those that wait for a foreign call.

A step is a generator. It yields what it wants and is sent the answer:

- another step, to run it; a `Thunk`, to force it; any other value comes straight back;
- `Need(value)`, to look at a value. If that is a promise still open, this step alone is parked,
  and the step below it carries on with a promise of the parked step's result.

A step or thunk that a step returns takes its place, so a tail call needs no room on the stack.
"""

from collections import deque
from collections.abc import Callable, Generator
from functools import partial
from types import GeneratorType
from typing import Any, NamedTuple

from hiway_provenance.records import Failure
lazy from hiway_py.languages.cuneiform.limits import Limits

Step = Generator[Any, Any, Any]


class Failed(Exception):  # noqa: N818 - also the value of a promise that is broken
    def __init__(self, failure: Failure) -> None:
        self.failure = failure


class Promise:
    """A value that depends on a foreign call. `task` makes it, or at least stands in its way."""

    __slots__ = ("task", "value", "waiters")

    def __init__(self, task: int | None, value: Any = None) -> None:
        self.task = task
        self.value = value
        self.waiters: list[Callable[[], None]] | None = None

    def on_settled(self, waiter: Callable[[], None]) -> None:
        if self.waiters is None:
            self.waiters = []
        self.waiters.append(waiter)

    def last(self) -> Promise:
        """The end of the chain of promises that this one was settled with."""
        last = self
        while isinstance(last.value, Promise):
            last = last.value
        link = self
        while link is not last:
            link.value, link = last, link.value
        return last


class Thunk:
    """A binding that is evaluated when it is first used, and only then."""

    __slots__ = ("node", "scope", "value")

    def __init__(self, node: Any, scope: Any) -> None:
        self.node = node
        self.scope = scope
        self.value: Any = None


class Need(NamedTuple):
    value: Any


class Machine:
    def __init__(self, evaluate: Callable[[Any, Any], Any], limits: Limits) -> None:
        self._evaluate = evaluate
        self._limits = limits
        self._agenda: deque[Callable[[], None]] = deque()
        self.is_paused = False

    def start(self, step: Step) -> Promise:
        result = Promise(None)
        self._agenda.append(partial(self._run, step, None, result))
        return result

    def settle(self, promise: Promise, value: Any) -> None:
        promise.value = value
        waiters, promise.waiters = promise.waiters, None
        self._agenda += waiters or ()

    def drain(self) -> None:
        self.is_paused = False
        while self._agenda and not self.is_paused:
            self._agenda.popleft()()

    def _run(self, step: Step, needed: Promise | None, result: Promise) -> None:
        self._limits.begin_branch()
        self._go_on([step], None if needed is None else Need(needed), result)

    def _go_on(self, stack: list[Any], wanted: Any, result: Promise) -> None:
        limits = self._limits
        try:
            while True:
                kind = type(wanted)
                if kind is GeneratorType:
                    stack.append(wanted)
                    wanted = None
                elif kind is Thunk:
                    if wanted.value is None:
                        stack.append(wanted)
                        wanted = self._evaluate(wanted.node, wanted.scope)
                        continue
                    wanted = _unless_failed(wanted.value)
                elif kind is Need:
                    wanted = wanted.value
                    if isinstance(wanted, Promise):
                        blocker = wanted.last()
                        wanted = _unless_failed(blocker.value)
                        if wanted is None:
                            parked = stack.pop()
                            wanted = Promise(None) if stack else result
                            wanted.task = blocker.task
                            blocker.on_settled(partial(self._run, parked, blocker, wanted))
                            if not stack:
                                return
                if not stack:
                    break
                limits.until_check -= 1
                if limits.until_check < 0 and limits.check():
                    # Before all else, which could force a thunk that is on this stack.
                    self._agenda.appendleft(partial(self._go_on, stack, wanted, result))
                    self.is_paused = True
                    return
                top = stack[-1]
                if type(top) is Thunk:
                    top.value, top.scope = wanted, None
                    stack.pop()
                    continue
                try:
                    wanted = top.send(wanted)
                except StopIteration as returned:
                    stack.pop()
                    wanted = returned.value
        except Failed as failed:
            wanted = failed.with_traceback(None)
            for frame in stack:
                if type(frame) is Thunk:
                    frame.value, frame.scope = failed, None
        result.task = None
        self.settle(result, wanted)


def _unless_failed(value: Any) -> Any:
    if type(value) is Failed:
        raise value
    return value
