"""The store: immutable files named by content.

A large file lies at `files/XX/HASH`. Small ones are packed side by side in `packs/NAME`,
because HDFS pays for each file, and travel inside messages as `Contents`.
"""

import os
from collections.abc import Iterable, Iterator
from hashlib import sha256

from hiway_provenance.values import File
from hiway_py.errors import StorageError
from hiway_py.storage.mounts import Mounts
from hiway_py.storage.paths import is_hdfs

SMALL_BYTES = 256 * 1024
MESSAGE_BYTES = 8 * 2**20  # The most file content that one message carries.

Contents = dict[str, bytes]  # Small files, by hash.


class Store:
    def __init__(self, root: str, mounts: Mounts) -> None:
        self.root = root
        self.mounts = mounts
        self.files = mounts[root]
        self.is_remote = is_hdfs(root)

    def create(self) -> None:
        self.files.make_directory(self.root)

    def blob(self, digest: str) -> str:
        return f"{self.root}/files/{digest[:2]}/{digest}"

    def pack(self, name: str) -> str:
        return f"{self.root}/packs/{name}"

    def location(self, file: File) -> str:
        if file.pack:
            return self.pack(file.pack)
        return file.source if file.in_place else self.blob(file.hash)

    def read(self, file: File) -> Iterator[bytes]:
        """The content of a regular file. Raises at the end if it is not what was recorded."""
        if not file.size:
            return iter(())
        location = self.location(file)
        chunks = self.mounts[location].read(location, file.offset, file.size if file.pack else None)
        return verified(chunks, file, location)

    def read_packed(self, files: Iterable[File]) -> Iterator[tuple[File, bytes]]:
        """The contents of packed files, with one read for each stretch of neighbours."""
        stretch: list[File] = []
        for file in sorted(files, key=lambda file: (file.pack, file.offset)):
            if stretch and not _joins(stretch, file):
                yield from self._read_stretch(stretch)
                stretch = []
            stretch.append(file)
        if stretch:
            yield from self._read_stretch(stretch)

    def _read_stretch(self, files: list[File]) -> Iterator[tuple[File, bytes]]:
        location, start = self.location(files[0]), files[0].offset
        data = self.files.read_bytes(location, start, files[-1].offset + files[-1].size - start)
        for file in files:
            content = data[file.offset - start : file.offset - start + file.size]
            yield file, b"".join(verified([content], file, location))

    def export(self, targets: Iterable[tuple[File, str]], contents: Contents) -> int:
        """Write files and directories to new local paths. Returns the bytes read from storage."""
        fetched = 0
        packed: dict[str, tuple[File, list[tuple[File, str]]]] = {}
        for file, path in lay_out(targets):
            if file.hash in contents:
                write_new(path, file, [contents[file.hash]])
            elif file.pack:
                packed.setdefault(file.hash, (file, []))[1].append((file, path))
            else:
                write_new(path, file, self.read(file))
                fetched += file.size
        for first, content in self.read_packed(first for first, _ in packed.values()):
            fetched += len(content)
            for file, path in packed[first.hash][1]:
                write_new(path, file, [content])
        return fetched


def _joins(stretch: list[File], file: File) -> bool:
    first, last = stretch[0], stretch[-1]
    near = file.offset - last.offset - last.size <= SMALL_BYTES
    return file.pack == first.pack and near and file.offset - first.offset < MESSAGE_BYTES


def verified(chunks: Iterable[bytes], file: File, location: str) -> Iterator[bytes]:
    digest = sha256()
    for chunk in chunks:
        digest.update(chunk)
        yield chunk
    if digest.hexdigest() != file.hash:
        if location == file.source:
            raise StorageError(f"the input {location} has changed since it was first read")
        raise StorageError(f"the stored copy of '{file.name}' is damaged: {location}")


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
