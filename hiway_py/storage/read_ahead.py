"""Neighbours in a pack tend to be wanted one after another, and each read of HDFS takes 10 ms."""

import time
from typing import NamedTuple

from hiway_provenance.values import File

WINDOW_BYTES = 256 * 1024
_FRESH_S = 1.0  # After this, the store is asked again: `clean` may have been at work.


class _Window(NamedTuple):
    start: int
    data: bytes
    expires: float


class ReadAhead:
    """The stretch of each pack that was read last. Safe from any thread."""

    def __init__(self) -> None:
        self._windows: dict[str, _Window] = {}

    def keep(self, pack: str, start: int, data: bytes) -> None:
        now = time.monotonic()
        fresh = {name: window for name, window in self._windows.items() if window.expires > now}
        self._windows = fresh | {pack: _Window(start, data, now + _FRESH_S)}

    def find(self, pack: str, files: list[File]) -> list[tuple[File, bytes]] | None:
        """In the order of the pack, if all of them are at hand."""
        start, data, expires = self._windows.get(pack, (0, b"", 0.0))
        if expires < time.monotonic():
            return None
        if not all(start <= file.offset <= start + len(data) - file.size for file in files):
            return None
        in_order = sorted(files, key=lambda file: file.offset)
        return [(f, data[f.offset - start : f.offset - start + f.size]) for f in in_order]
