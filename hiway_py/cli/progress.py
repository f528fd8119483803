"""What a user sees while a run goes on."""

import sys
import threading
import time
from typing import Self

from hiway_provenance.summary import Summary
from hiway_py import api
from hiway_py.cli import options, printing
lazy from hiway_py.cli.display import Display

_DISPLAY_AFTER_S, _REDRAW_S = 0.4, 0.1
_LINE_EVERY_S = 10.0
_MENTION_WAIT_AFTER_S = 2.0


class Progress:
    """A live display on a terminal; in a pipe, a plain line now and then. Any thread may call."""

    def __init__(self, verbose: bool) -> None:
        self._verbose, self._log_offset = verbose, 0
        self._on_terminal = sys.stderr.isatty()
        self._lock = threading.RLock()
        self._display: Display | None = None
        self._next_drawing = time.monotonic() + _DISPLAY_AFTER_S
        self._line, self._next_line = "", time.monotonic() + _LINE_EVERY_S
        self._failures = 0
        self._waiting: tuple[str, float | None] = ("", None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            if self._display:
                self._display.close()
            self._display, self._on_terminal = None, False

    def say(self, message: str) -> None:
        with self._lock:
            (self._display.say if self._display else options.say)(message)

    def transfer(self, verb: str, name: str, done: int, size: int) -> None:
        line = f"{verb} {printing.harmless(name)}: {printing.size(done)} of {printing.size(size)}"
        self._draw(None, line)

    def show(self, run: api.Run, summary: Summary) -> None:
        if self._verbose:
            log, self._log_offset = run.log(self._log_offset)
            for line in log.splitlines():
                self.say(printing.harmless(line))
        reports = [each.failure for each in summary.failures]
        for index in range(self._failures, len(reports)):
            if reports[index] not in reports[:index]:  # Queries can share a failure.
                self.say(printing.failure_report(reports[index], run.started.workflow.sources))
        self._failures = len(reports)
        if summary.status == "running":
            self._mention_wait(summary)
            self._draw(summary, "")

    def _mention_wait(self, summary: Summary) -> None:
        (reason, since), now = self._waiting, time.monotonic()
        current = "" if summary.tasks.running else next(iter(summary.waiting.values()), "")
        if current != reason:
            self._waiting = current, now
        elif reason and since and now - since > _MENTION_WAIT_AFTER_S and not self._on_terminal:
            self.say(f"Waiting: {reason}")
            self._waiting = reason, None

    def _draw(self, summary: Summary | None, transfer: str) -> None:
        now = time.monotonic()
        with self._lock:
            if self._on_terminal and now >= self._next_drawing:
                self._display = self._display or Display()
                self._display.show(summary, transfer)
                self._next_drawing = now + _REDRAW_S
            elif not self._on_terminal and now >= self._next_line:
                line = printing.progress_line(summary) if summary else transfer
                if line != self._line:
                    self.say(line)
                    self._line, self._next_line = line, now + _LINE_EVERY_S
