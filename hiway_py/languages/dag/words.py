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
    names = iter(files)
    words = []
    for word, *_ in _WORD.findall(text):
        if not word:
            return None
        first, *rest = _PIECE.sub(_unquoted, word).split(FILE)
        words.append(first + "".join([next(names) + part for part in rest]))
    return words


def _unquoted(match: re.Match[str]) -> str:
    if match[3] is not None:
        return re.sub(r'\\([\\"$`])', r"\1", match[3])
    return "" if match[1] == "\n" else match[1] or match[2]
