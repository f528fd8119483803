"""Makes records and small files durable, in groups and off the path of dispatch."""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable

from hiway_provenance import journal
from hiway_provenance.records import Record
from hiway_provenance.values import File
from hiway_py.errors import describe
from hiway_py.storage.intake import place_in_pack
from hiway_py.storage.run_folder import RunFolder
from hiway_py.storage.store import MESSAGE_BYTES, Contents

_CACHE_BYTES = 64 * 2**20
_BYTES_PER_ENTRY = 250


class Keeper:
    """A group's files are written before its records, so a task that the journal shows as
    finished has its outputs. Meanwhile they are served from memory."""

    def __init__(self, folder: RunFolder, number: int, on_error: Callable[[str], None]) -> None:
        self._store = folder.store
        self._segment = folder.master_segment(number)
        self._pack = f"{folder.run}-{number}"
        self._on_error = on_error
        self._pause_s = 0.5 if folder.store.is_remote else 0.1
        self._lock = threading.Lock()
        self._lines: list[bytes] = []
        self._pieces: list[bytes] = []
        self._doomed: list[str] = []
        self._blobs: list[str] = []
        self._packed_bytes = self._durable_bytes = 0
        self._recent: OrderedDict[str, tuple[bytes, int]] = OrderedDict()
        self._recent_bytes = 0
        self._pending, self._closing = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._commit_groups, name="keeper", daemon=True)
        self._thread.start()
        self.error = ""

    def add_records(self, records: list[Record]) -> None:
        lines = journal.encode(records)
        with self._lock:
            self._lines.append(lines)
        if not self._pending.is_set():
            self._pending.set()

    def add_files(self, files: Iterable[File], contents: Contents) -> None:
        """Note in each file that came with its content where it is going to lie."""
        leaves = [leaf for file in files for leaf in file.leaves()]
        piece = place_in_pack(leaves, contents, self._pack, self._packed_bytes)
        self._packed_bytes += len(piece)
        with self._lock:
            self._pieces.append(piece)
            if not self._store.is_remote:  # What HDFS has closed is durable already.
                self._blobs += [self._store.blob(leaf) for leaf in leaves if leaf.stamp]
        for digest, content in contents.items():
            if self._recent.pop(digest, None) is None:
                self._recent_bytes += len(content) + _BYTES_PER_ENTRY
            self._recent[digest] = content, self._packed_bytes
        while self._recent_bytes > _CACHE_BYTES:
            content, end = next(iter(self._recent.values()))
            if end > self._durable_bytes:
                break
            self._recent.popitem(last=False)
            self._recent_bytes -= len(content) + _BYTES_PER_ENTRY

    def discard(self, files: Iterable[File]) -> None:
        """After the records that have been added so far."""
        doomed = [self._store.blob(leaf) for f in files for leaf in f.leaves() if leaf.temporary]
        with self._lock:
            self._doomed += doomed
        self._pending.set()

    def contents_for(self, files: Iterable[File]) -> Contents:
        """What a worker cannot read from the store yet, and what else fits into a message."""
        contents, room = {}, MESSAGE_BYTES
        for file in files:
            for leaf in file.leaves():
                content, end = self._recent.get(leaf.hash, (b"", 0))
                if content and (room > 0 or end > self._durable_bytes):
                    contents[leaf.hash] = content
                    room -= leaf.size
        return contents

    def flush(self) -> None:
        """Blocks until the files that have been added so far are in the store."""
        while self._durable_bytes < self._packed_bytes and not self.error:
            time.sleep(0.01)

    def close(self) -> None:
        """Blocks until all is durable, or `error` says why it is not."""
        self._closing.set()
        self._pending.set()
        self._thread.join()

    def _commit_groups(self) -> None:
        last = False
        while not last:
            self._pending.wait()
            self._pending.clear()
            last = self._closing.is_set()
            with self._lock:
                pieces, self._pieces = self._pieces, []
                blobs, self._blobs = self._blobs, []
                doomed, self._doomed = self._doomed, []
                lines, self._lines = self._lines, []
            try:
                for blob in blobs:
                    self._store.mounts.local.sync(blob)
                if data := b"".join(pieces):
                    pack = self._store.pack(self._pack)
                    self._store.files.append(pack, self._durable_bytes, data)
                    self._durable_bytes += len(data)
                if lines:
                    self._segment.append(b"".join(lines))
                for location in doomed:
                    self._store.files.delete(location)
            except OSError as error:
                self.error = f"cannot write to the store: {describe(error)}"
                self._on_error(self.error)
                return
            self._closing.wait(self._pause_s)
