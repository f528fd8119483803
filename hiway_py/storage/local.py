"""This machine's file system."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress

from hiway_py.storage.filesystem import CHUNK, FileSystem, Status, temporary_name

_FIRST_READ = 4096


class LocalFileSystem(FileSystem):
    def status(self, location: str) -> Status | None:
        try:
            found = os.stat(location)
        except FileNotFoundError, NotADirectoryError:
            return None
        times = found.st_mtime_ns // 1_000_000, f"{found.st_ino}-{found.st_ctime_ns}"
        if stat.S_ISREG(found.st_mode):
            return Status("file", found.st_size, bool(found.st_mode & stat.S_IXUSR), *times)
        return Status("directory" if stat.S_ISDIR(found.st_mode) else "other", 0, False, *times)

    def list(self, location: str) -> list[str]:
        try:
            return sorted(os.listdir(location))
        except FileNotFoundError:
            return []

    def read(self, location: str, offset: int = 0, length: int | None = None) -> Iterator[bytes]:
        end = offset + length if length is not None else 2**63
        descriptor = os.open(location, os.O_RDONLY)
        try:
            wanted = _FIRST_READ  # Most files are tiny, and a large buffer is slow to get.
            while offset < end and (
                chunk := os.pread(descriptor, min(wanted, end - offset), offset)
            ):
                offset += len(chunk)
                wanted = CHUNK if len(chunk) == wanted else _FIRST_READ
                yield chunk
        finally:
            os.close(descriptor)

    def write(self, location: str, chunks: Iterable[bytes]) -> None:
        self.make_directory(os.path.dirname(location))
        temporary = temporary_name(location)
        try:
            with open(temporary, "xb") as file:
                file.writelines(chunks)
            os.replace(temporary, location)
        except BaseException:
            self.delete(temporary)
            raise

    def append(self, location: str, offset: int, data: bytes) -> None:
        if not offset:
            self.make_directory(os.path.dirname(location))
        with open(location, "r+b" if offset else "wb") as file:
            file.seek(offset)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())

    def rename(self, location: str, target: str) -> None:
        os.rename(location, target)

    def sync(self, location: str) -> None:
        with suppress(FileNotFoundError), open(location, "rb", buffering=0) as file:
            os.fsync(file.fileno())

    def make_directory(self, location: str) -> None:
        if not os.path.isdir(location):
            os.makedirs(location, 0o700, exist_ok=True)

    def delete(self, location: str) -> None:
        with suppress(FileNotFoundError):
            if stat.S_ISDIR(os.lstat(location).st_mode):
                remove_tree(location)
            else:
                os.unlink(location)


def remove_tree(folder: str) -> None:
    """Also removes folders that a task left read-only. A link goes; what it leads to stays."""
    folders = [folder]
    for current in folders:
        os.chmod(current, 0o700)
        with os.scandir(current) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                else:
                    os.unlink(entry.path)
    for current in reversed(folders):
        os.rmdir(current)
