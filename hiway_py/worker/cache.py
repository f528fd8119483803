"""Large files on a node's disk, so that its tasks fetch each only once."""

import fcntl
import os
import shutil
from contextlib import suppress

from hiway_provenance.values import File
from hiway_py.storage.store import Store, write_new

# Up to this size a task gets a copy of its own. Beyond it, a read-only link into the cache.
COPY_BYTES = 32 * 2**20

# Cached files carry this date, so that any write to one shows, whatever the clock says.
_UNTOUCHED_NS = 1_000_000_000 * 10**9
_DISK_SHARE = 0.25


class NodeCache:
    """Shared by the slots of all workers on a node: all state is on disk."""

    def __init__(self, folder: str, store: Store) -> None:
        self._folder = folder
        self._store = store

    def worth_caching(self, file: File) -> bool:
        return file.size > COPY_BYTES or self._store.is_remote

    def provide(self, file: File, path: str) -> int:
        """Link the file to `path`. Returns the bytes that had to be fetched."""
        entry = self._entry(file)
        with open(f"{entry}.lock", "wb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            with suppress(FileNotFoundError):
                os.link(entry, path)
                if is_untouched(os.stat(path), file):
                    return 0
                os.unlink(path)
            write_new(path, file, self._store.read(file))
            self.keep(file, path)
            return file.size

    def keep(self, file: File, path: str) -> None:
        """Take over a file that nothing will write to any more."""
        entry = self._entry(file)
        os.chmod(path, 0o555 if file.executable else 0o444)
        os.utime(path, ns=(_UNTOUCHED_NS, _UNTOUCHED_NS))
        with suppress(FileNotFoundError):
            os.unlink(entry)
        with suppress(FileExistsError):
            os.link(path, entry)
        self._trim()

    def _entry(self, file: File) -> str:
        os.makedirs(self._folder, exist_ok=True)
        return f"{self._folder}/{file.hash}{'x' if file.executable else ''}"

    def _trim(self) -> None:
        """Evict what no task uses, least recently linked first, down to a share of the room."""
        unused = []
        for entry in os.scandir(self._folder):
            with suppress(FileNotFoundError):
                if (status := entry.stat()).st_nlink == 1 and status.st_size:
                    unused.append((status.st_ctime_ns, status.st_size, entry.path))
        held = sum(size for _, size, _ in unused)
        limit = (shutil.disk_usage(self._folder).free + held) * _DISK_SHARE
        for _, size, path in sorted(unused):
            if held <= limit:
                break
            held -= size
            with suppress(FileNotFoundError):
                os.unlink(path)


def is_untouched(status: os.stat_result, file: File) -> bool:
    return status.st_mtime_ns == _UNTOUCHED_NS and status.st_size == file.size
