"""Errors that are the user's to read. Anything else that escapes is a bug and keeps its trace."""

import sys
from collections.abc import Iterable
lazy import difflib

from hiway_provenance.records import Place, Source

_EXCERPT_WIDTH = 100


class HiwayError(Exception):
    """The input, the settings or the usage is wrong. Says what, where, and what to do next."""

    exit_status = 2

    def __init__(self, message: str, *, hint: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message}\nhint: {self.hint}" if self.hint else self.message

    def report(self) -> str:
        return f"error: {self}"


class SourceError(HiwayError):
    """A mistake at a known place in a file that the user wrote."""

    def __init__(self, source: Source, place: Place, message: str, *, hint: str = "") -> None:
        super().__init__(message, hint=hint)
        self.source = source
        self.place = place

    def __str__(self) -> str:
        lines = [f"{self.place}: error: {self.message}", excerpt(self.source, self.place)]
        return "\n".join([*lines, f"hint: {self.hint}"] if self.hint else lines)

    def report(self) -> str:
        return str(self)


class StorageError(HiwayError):
    """A file system refused, or holds something other than what was recorded."""

    exit_status = 1


class TaskError(HiwayError):
    """An attempt went wrong for a reason other than its exit status."""

    exit_status = 1


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A hint that names the nearest known word, or nothing if none is near."""
    by_lower_case = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    return f"did you mean `{by_lower_case[nearest[0]]}`?" if nearest else ""


def excerpt(source: Source, place: Place) -> str:
    """The line of a place, cut to fit a terminal, with carets under the place."""
    # A damaged journal can name a line that the source does not have.
    line = "".join(source.text.split("\n", place.line)[place.line - 1 : place.line])
    start = max(0, place.column - _EXCERPT_WIDTH * 2 // 3) if len(line) > _EXCERPT_WIDTH else 0
    shown = "".join(c if c.isprintable() else " " for c in line[start : start + _EXCERPT_WIDTH])
    indent = place.column - 1 - start
    carets = "^" * max(1, min(place.width, len(shown) - indent))
    return f"{place.line:>5} | {shown}\n      | {' ' * indent}{carets}"


def describe(error: OSError | HiwayError) -> str:
    if isinstance(error, HiwayError):
        return error.message
    reason = error.strerror or str(error)
    return f"{error.filename}: {reason}" if error.filename else reason


def ignore_failing_finalizers() -> None:
    """For after Ctrl-C, which can leave an object half made."""
    sys.unraisablehook = lambda _: None
