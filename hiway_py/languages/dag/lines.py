"""From offsets in a text to lines and columns."""

import re
from bisect import bisect_right

from hiway_provenance.records import Place, Source


class Lines:
    def __init__(self, source: Source) -> None:
        self._path = source.path
        self._starts = [0, *(match.end() for match in re.finditer("\n", source.text))]

    def place(self, offset: int, width: int = 1) -> Place:
        line = bisect_right(self._starts, offset)
        return Place(self._path, line, offset - self._starts[line - 1] + 1, width)
