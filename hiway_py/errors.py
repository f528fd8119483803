"""Errors that are the user's to read. Anything else that escapes is a bug and keeps its trace."""

from collections.abc import Iterable


class HiwayError(Exception):
    """The input, the settings or the usage is wrong. Says what, where, and what to do next."""

    exit_status = 2

    def __init__(self, message: str, *, hint: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message}\nhint: {self.hint}" if self.hint else self.message


class StorageError(HiwayError):
    """A file system refused, or holds something other than what was recorded."""

    exit_status = 1


class TaskError(HiwayError):
    """An attempt went wrong for a reason other than its exit status."""

    exit_status = 1


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A hint that names the nearest known word, or nothing if none is near."""
    import difflib

    by_lower_case = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    return f"did you mean `{by_lower_case[nearest[0]]}`?" if nearest else ""
