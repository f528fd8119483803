"""What a user sees while a run goes on."""

import sys
import time
from typing import Self

from hiway_provenance.summary import Summary
from hiway_py import api
from hiway_py.cli import printing
from hiway_py.cli.options import say

_LINE_EVERY_S = 10.0
_MENTION_WAIT_AFTER_S = 2.0


class Progress:
    """One line that changes on a terminal; in a pipe, a plain line now and then."""

    def __init__(self, run: api.Run) -> None:
        self._run = run
        self._on_terminal = sys.stderr.isatty()
        self._line = ""
        self._next_line = time.monotonic() + _LINE_EVERY_S
        self._failures = 0
        self._waiting: tuple[str, float | None] = ("", None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._clear()

    def show(self, summary: Summary) -> None:
        now = time.monotonic()
        self._clear()
        reports = [each.failure for each in summary.failures]
        for index in range(self._failures, len(reports)):
            if reports[index] not in reports[:index]:  # Queries can share a failure.
                say(printing.failure_report(reports[index], self._run.started.workflow.sources))
        self._failures = len(reports)

        reason, since = self._waiting
        current = "" if summary.tasks.running else next(iter(summary.waiting.values()), "")
        if current != reason:
            self._waiting = current, now
        elif reason and since is not None and now - since > _MENTION_WAIT_AFTER_S:
            say(f"Waiting: {reason}")
            self._waiting = reason, None

        line = printing.progress_line(summary)
        if self._on_terminal:
            print(line, end="", file=sys.stderr, flush=True)
        elif line != self._line and now >= self._next_line and summary.status == "running":
            say(line)
            self._line, self._next_line = line, now + _LINE_EVERY_S

    def _clear(self) -> None:
        if self._on_terminal:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
