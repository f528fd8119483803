"""What tasks take and give: functions, strings, truth values and files."""

from collections.abc import Iterable, Iterator
from typing import Literal

from msgspec import Struct


class Port(Struct, frozen=True, omit_defaults=True):
    """A parameter or an output of a function: one value of a kind, or a list of them."""

    name: str
    kind: Literal["Str", "File", "Bool"]
    is_list: bool = False


class Function(Struct, frozen=True, cache_hash=True):
    """A black box: the type of a task."""

    name: str
    language: str
    body: str
    parameters: tuple[Port, ...]
    outputs: tuple[Port, ...]


class File(Struct, omit_defaults=True, gc=False):
    """An immutable file or directory, identified by the SHA-256 of its content.

    The content lies in a pack if `pack` is set, else at `source` if `in_place` is set, else in
    the store: under its hash, or in the folder `temporary` if that is set.
    """

    name: str
    hash: str
    size: int
    prefix: str = ""  # Tells the outputs of different calls apart. Workflow inputs have none.
    executable: bool = False
    pack: str = ""
    offset: int = 0
    source: str = ""  # The path or URI of a workflow input.
    in_place: bool = False
    stamp: str = ""  # What the file system said of a large file then. It changes with any write.
    source_stamp: str = ""  # The same, of the input that it was read from.
    # A large input in HDFS is hashed only when a worker reads it. Until then, `hash` is made from
    # its length and HDFS's own checksum.
    is_provisional: bool = False
    temporary: str = ""
    entries: list[File] | None = None  # Set for a directory.

    def parts(self) -> Iterator[File]:
        """This file, and every file and directory below it."""
        yield self
        for entry in self.entries or ():
            yield from entry.parts()

    @property
    def identity(self) -> tuple[str, str, str, str]:
        """What tells it from every other file of its run."""
        return self.prefix, self.name, self.hash, self.source

    @property
    def is_temporary(self) -> bool:
        return bool(self.temporary)

    @property
    def copy(self) -> tuple[str, ...]:
        """What tells it from the same file made again."""
        return *self.identity, self.temporary

    def leaves(self) -> Iterator[File]:
        """This file, or every regular file below this directory."""
        if self.entries is None:
            yield self
        else:
            for entry in self.entries:
                yield from entry.leaves()


Scalar = str | bool | File
Value = Scalar | list[Scalar]

# A value as a script sees it, where a file is its name in the sandbox.
Plain = str | bool | list[str | bool]


def items_of(value: Value) -> list[Scalar]:
    return value if isinstance(value, list) else [value]


def essence(value: Scalar) -> object:
    """What must be equal for two attempts to have given the same."""
    return (value.name, value.hash, value.executable) if isinstance(value, File) else value


def files_in(values: Iterable[Value]) -> Iterator[File]:
    for value in values:
        for item in items_of(value):
            if isinstance(item, File):
                yield item


def total_size(values: dict[str, Value]) -> int:
    size = 0
    for value in values.values():
        if isinstance(value, File):
            size += value.size
        elif isinstance(value, list):
            size += sum([item.size for item in value if isinstance(item, File)])
    return size
