"""The small interface that hides the difference between a local disk and HDFS."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

CHUNK = 2**20


class Status(NamedTuple):
    kind: Literal["file", "directory", "other"]
    size: int
    executable: bool
    modified_ms: int
    stamp: str  # Differs after any change to the file, even one that hides from its date.


class FileSystem(ABC):
    """Takes absolute locations, and raises OSError. What it makes is private to the user."""

    @abstractmethod
    def status(self, location: str) -> Status | None:
        """None if nothing is there. Links are followed."""

    @abstractmethod
    def list(self, location: str) -> list[str]:
        """The sorted names in a directory; none if it does not exist."""

    @abstractmethod
    def read(self, location: str, offset: int = 0, length: int | None = None) -> Iterator[bytes]:
        """The content, in chunks."""

    @abstractmethod
    def write(self, location: str, chunks: Iterable[bytes]) -> None:
        """Create a file, which appears whole or not at all. Writers of one location must have the
        same content to write, as it is not said whose stays."""

    @abstractmethod
    def append(self, location: str, offset: int, data: bytes) -> None:
        """Durably put data at the end of a file that was `offset` long. Safe to repeat."""

    @abstractmethod
    def rename(self, location: str, target: str) -> None:
        """Move a file or directory to where nothing is, in a directory that exists."""

    @abstractmethod
    def make_directory(self, location: str) -> None: ...

    @abstractmethod
    def delete(self, location: str) -> None:
        """Remove a file or a whole directory, if it exists."""

    def block_hosts(self, location: str) -> dict[str, int]:
        """How many bytes of a file lie on each node, where that can be known."""
        return {}

    def read_bytes(self, location: str, offset: int = 0, length: int | None = None) -> bytes:
        return b"".join(self.read(location, offset, length))


def temporary_name(location: str) -> str:
    return f"{location}.{os.urandom(6).hex()}.tmp"
