"""The store: immutable files named by content.

A large file lies at `files/XX/HASH`. Small ones are packed side by side in `packs/NAME`,
because HDFS pays for each file, and travel inside messages as `Contents`. A pack from which
`clean` has taken files is replaced by one in `thinned/NAME/`, which begins with a table.
"""

import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from hashlib import sha256
from itertools import accumulate, chain

import msgspec

from hiway_provenance.values import File
from hiway_py.errors import StorageError
from hiway_py.storage.filesystem import FileSystem
from hiway_py.storage.mounts import Mounts
from hiway_py.storage.paths import is_hdfs
from hiway_py.storage.read_ahead import WINDOW_BYTES, ReadAhead

SMALL_BYTES = 256 * 1024
MESSAGE_BYTES = 8 * 2**20  # The most file content that one message carries.
_LENGTH_BYTES = 8
_COMMON_FOLDERS = (
    *("counters", "environments", "files", "index", "packs", "runs"),
    *("staging", "tables", "temporary", "thinned"),
)

OnTransfer = Callable[
    [str, str, int, int], None
]  # What is done, to which file, bytes, of how many.
Contents = dict[str, bytes]  # Small files, by hash.


class Store:
    def __init__(self, root: str, mounts: Mounts) -> None:
        self.root = root
        self.mounts = mounts
        self.hashed: dict[str, str] = {}  # What reading has shown of provisional hashes.
        self.on_transfer: OnTransfer | None = None
        self.is_remote = is_hdfs(root)
        self.user = mounts.access.user if mounts.access and self.is_remote else ""
        self._ahead = ReadAhead()

    @cached_property
    def files(self) -> FileSystem:
        """Loading the HDFS client takes longer than a small task, which never needs it."""
        return self.mounts[self.root]

    def create(self) -> None:
        self.files.make_directory(self.root)
        access = self.mounts.access if self.is_remote else None
        if access and access.group and self.mounts.hdfs.shared_with(self.root) != access.group:
            common = [*_COMMON_FOLDERS, *(f"files/{number:02x}" for number in range(256))]
            self.mounts.hdfs.share(self.root, {f"{self.root}/{folder}" for folder in common})

    def blob(self, file: File) -> str:
        """Where a large file lies that is not left in place."""
        if file.temporary:
            return f"{self.root}/temporary/{file.temporary}-{file.hash}"
        return f"{self.root}/files/{file.hash[:2]}/{file.hash}"

    def pack(self, name: str) -> str:
        return f"{self.root}/packs/{name}"

    def thinned(self, name: str) -> str:
        return f"{self.root}/thinned/{name}"

    def read(self, file: File) -> Iterator[bytes]:
        """The content of a regular file. Raises at the end if it is not what was recorded."""
        if file.pack:
            yield from (self._checked(*each) for each in self.read_packed([file]))
        elif file.in_place:
            yield from self._read_input(file)
        elif file.size:
            blob = self.blob(file)
            try:
                yield from verified(self.files.read(blob), file, blob)
            except FileNotFoundError:
                raise StorageError(f"the stored copy of '{file.name}' is gone: {blob}") from None

    def metered(self, verb: str, file: File, chunks: Iterable[bytes]) -> Iterator[bytes]:
        size, done = file.size, 0
        for chunk in chunks:
            yield chunk
            if self.on_transfer:
                self.on_transfer(verb, file.name, done := done + len(chunk), size)

    def read_packed(self, files: Iterable[File]) -> Iterator[tuple[File, bytes]]:
        """Unchecked, and empty for what is gone. One read serves each stretch of neighbours."""
        by_pack: dict[str, list[File]] = {}
        for file in files:
            by_pack.setdefault(file.pack, []).append(file)
        for pack, members in by_pack.items():
            if at_hand := self._ahead.find(pack, members):
                yield from at_hand
                continue
            location, offsets = self._find_pack(pack)
            placed = [(f.offset if offsets is None else offsets.get(f.hash), f) for f in members]
            yield from ((file, b"") for offset, file in placed if offset is None)
            for stretch in _stretches([(at, file) for at, file in placed if at is not None]):
                start, end = stretch[0][0], stretch[-1][0] + stretch[-1][1].size
                data = b""
                reads_ahead = self.is_remote and offsets is None and end - start < WINDOW_BYTES
                with suppress(StorageError):
                    if reads_ahead:
                        data = self._read_range(location, start, start + WINDOW_BYTES)
                        self._ahead.keep(pack, start, data)
                    else:
                        data = self._read_range(location, start, end)
                yield from (
                    (file, data[at - start : at - start + file.size]) for at, file in stretch
                )

    def damage(self, files: Iterable[File]) -> dict[int, str]:
        """What is wrong with each of these regular files that is not whole, by its `id`."""
        faults, packed = {}, []
        for file in files:
            if file.pack:
                packed.append(file)
            elif file.size and (fault := self.blob_damage(file)):
                faults[id(file)] = fault
        for file, content in self.read_packed(packed):
            if sha256(content).hexdigest() != file.hash:
                faults[id(file)] = "damaged" if content else "gone"
        return faults

    def blob_damage(self, file: File) -> str:
        status = self.files.status(self.blob(file))
        if status is None:
            return "gone"
        if status.size == file.size:
            with suppress(StorageError):
                for _ in () if status.stamp == file.stamp else self.read(file):
                    pass
                return ""
        return "damaged"

    def export(self, targets: Iterable[tuple[File, str]], contents: Contents) -> int:
        """Write files and directories to new local paths. Returns the bytes read from storage."""
        fetched = 0
        packed: dict[str, list[tuple[File, str]]] = {}
        for file, path in lay_out(targets):
            if file.hash in contents:
                write_new(path, file, [contents[file.hash]])
            elif file.pack:
                packed.setdefault(file.hash, []).append((file, path))
            else:
                write_new(path, file, self.metered("Fetching", file, self.read(file)))
                fetched += file.size
        for first, content in self.read_packed([each[0][0] for each in packed.values()]):
            fetched += len(self._checked(first, content))
            for file, path in packed[first.hash]:
                write_new(path, file, [content])
        return fetched

    def thinned_size(self, files: Sequence[File]) -> int:
        return len(_table(files)) + sum(file.size for file in files)

    def write_thinned(self, pack: str, files: Sequence[File]) -> None:
        """Write a stand-in for the pack, with only these distinct files in it."""
        in_order = [file for file, _ in self.read_packed(files)]
        contents = (data.ljust(file.size) for file, data in self.read_packed(files))
        location = f"{self.thinned(pack)}/{os.urandom(6).hex()}.pack"
        self.files.write(location, chain([_table(in_order)], contents))

    def check_input(self, file: File) -> None:
        """As far as can be told without reading a file that was left in place."""
        status = self.mounts[file.source].status(file.source)
        if status is None:
            raise StorageError(f"the input {file.source} is gone")
        if status.size != file.size or (file.is_provisional and status.stamp != file.source_stamp):
            raise StorageError(f"the input {file.source} has changed since it was first read")

    def _read_input(self, file: File) -> Iterator[bytes]:
        self.check_input(file)
        digest = yield from verified(self.mounts[file.source].read(file.source), file, file.source)
        if file.is_provisional:
            self.check_input(file)
            self.hashed[file.hash] = digest

    def _find_pack(self, name: str) -> tuple[str, dict[str, int] | None]:
        if self.files.status(self.pack(name)):
            return self.pack(name), None
        for stand_in in self.files.list(self.thinned(name)):
            location = f"{self.thinned(name)}/{stand_in}"
            with suppress(StorageError, ValueError):
                start = _LENGTH_BYTES + int.from_bytes(self._read_range(location, 0, _LENGTH_BYTES))
                table = self._read_range(location, _LENGTH_BYTES, start)
                sizes = msgspec.json.decode(table, type=dict[str, int])
                offsets = accumulate(sizes.values(), initial=start)
                return location, dict(zip(sizes, offsets, strict=False))
        return self.pack(name), {}

    def _read_range(self, location: str, start: int, end: int) -> bytes:
        try:
            return self.files.read_bytes(location, start, end - start)
        except OSError:
            if (status := self.files.status(location)) and status.size > start:
                raise
            raise StorageError(f"{location} is gone, or too short") from None

    def _checked(self, file: File, content: bytes) -> bytes:
        if not content:
            raise StorageError(f"the stored copy of '{file.name}' is gone: {self.pack(file.pack)}")
        return b"".join(verified([content], file, self.pack(file.pack)))


def large_files(files: Iterable[File]) -> list[File]:
    return [leaf for file in files for leaf in file.leaves() if leaf.size > SMALL_BYTES]


def _table(files: Sequence[File]) -> bytes:
    sizes = msgspec.json.encode({file.hash: file.size for file in files})
    return len(sizes).to_bytes(_LENGTH_BYTES) + sizes


def _stretches(placed: list[tuple[int, File]]) -> Iterator[list[tuple[int, File]]]:
    stretch: list[tuple[int, File]] = []
    for offset, file in sorted(placed, key=lambda each: each[0]):
        if stretch and (
            offset - stretch[-1][0] > 2 * SMALL_BYTES or offset - stretch[0][0] > MESSAGE_BYTES
        ):
            yield stretch
            stretch = []
        stretch.append((offset, file))
    if stretch:
        yield stretch


def verified(chunks: Iterable[bytes], file: File, location: str) -> Generator[bytes, None, str]:
    digest, size = sha256(), 0
    for chunk in chunks:
        digest.update(chunk)
        size += len(chunk)
        yield chunk
    # HDFS serves what an open writer has added, but shows it in no status.
    if size != file.size if file.is_provisional else digest.hexdigest() != file.hash:
        if location == file.source:
            raise StorageError(f"the input {location} has changed since it was first read")
        raise StorageError(f"the stored copy of '{file.name}' is damaged: {location}")
    return digest.hexdigest()


def lay_out(targets: Iterable[tuple[File, str]]) -> Iterator[tuple[File, str]]:
    """Make each directory, and yield each regular file with its path."""
    for file, path in targets:
        if file.entries is None:
            yield file, path
        else:
            os.mkdir(path)
            yield from lay_out((entry, f"{path}/{entry.name}") for entry in file.entries)


def write_new(path: str, file: File, chunks: Iterable[bytes]) -> None:
    mode = 0o777 if file.executable else 0o666
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    try:
        for chunk in chunks:
            while chunk:
                chunk = chunk[os.write(descriptor, chunk) :]
    finally:
        os.close(descriptor)
