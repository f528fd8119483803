"""Pegasus keeps a job's arguments as one line of text. This splits it into words."""

import re
from collections.abc import Sequence

# Stands in the text for a file's name, which is never split or unquoted.
FILE = "\0"

_QUOTED = r"""\\(.)|'([^']*+)'|"((?:[^"\\]++|\\.)*+)\""""
_WORD = re.compile(rf"""((?:[^ \t\n\r'"\\]++|{_QUOTED})++)|[^ \t\n\r]""", re.DOTALL)
_PIECE = re.compile(_QUOTED, re.DOTALL)


def split_words(text: str, files: Sequence[str]) -> list[str] | None:
    """Quotes and backslashes work as in a shell, and nothing else does. None if one is open."""
    words = [match[0] for match in _WORD.findall(text)]
    if "" in words:
        return None
    if _PIECE.search(text):
        words = [_PIECE.sub(_unquoted, word) for word in words]
    names = iter(files)

    def with_names(word: str) -> str:
        first, *rest = word.split(FILE)
        return first + "".join([next(names) + part for part in rest])

    return [next(names) if word == FILE else with_names(word) for word in words]


def _unquoted(match: re.Match[str]) -> str:
    if match[3] is not None:
        return re.sub(r'\\([\\"$`])', r"\1", match[3])
    return "" if match[1] == "\n" else match[1] or match[2]
