"""HDFS through WebHDFS, so that no JVM is needed to move files."""

import errno
import posixpath
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from typing import Concatenate

import hdfs
import requests
import urllib3

from hiway_py.storage.filesystem import CHUNK, FileSystem, Status, temporary_name
from hiway_py.storage.mounts import HdfsAccess
from hiway_py.storage.paths import HDFS
from hiway_py.storage.webhdfs_client import Client, TokenExpiredError, refusal, silence

_COMMON = "1770"
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.05, 3.0


def _may_pass(error: BaseException) -> bool:
    is_outage = isinstance(error, OSError) and error.errno == errno.EAGAIN
    return is_outage and not isinstance(error, TokenExpiredError)


def _pause_or_raise(error: OSError, pauses: Iterator[float]) -> None:
    pause = next(pauses, None)
    if not _may_pass(error) or pause is None:
        raise error
    time.sleep(pause)


def _retried[**P, T](
    operation: Callable[Concatenate[WebHdfs, P], T],
) -> Callable[Concatenate[WebHdfs, P], T]:
    """For what is safe to repeat."""

    def persistently(self: WebHdfs, /, *args: P.args, **kwargs: P.kwargs) -> T:
        pauses = self.pauses()
        while True:
            try:
                return operation(self, *args, **kwargs)
            except OSError as error:
                _pause_or_raise(error, pauses)

    return persistently


class WebHdfs(FileSystem):
    def __init__(self, access: HdfsAccess, patience_s: float) -> None:
        self._patience_s = patience_s
        self._access = access
        self._client = Client(access)

    @_retried
    def home(self) -> str:
        with self._at(f"{HDFS}/") as root:
            return f"{HDFS}{self._client._get_home_directory(root).json()['Path']}"

    def qualified(self, location: str) -> str:
        """With this cluster's name in it, as Java needs it."""
        with self._at(location) as path:
            return f"{HDFS}{self._access.authority}{path}"

    @_retried
    def status(self, location: str) -> Status | None:
        with suppress(FileNotFoundError), self._at(location) as path:
            found = self._client.status(path)
            # WebHDFS makes every file 755 unless told otherwise, so that bit says nothing.
            stamp = "{fileId}-{modificationTime}-{length}".format_map(found)
            facts = found["length"], False, found["modificationTime"], stamp, found["owner"]
            return Status("directory" if found["type"] == "DIRECTORY" else "file", *facts)
        return None

    @_retried
    def checksum(self, location: str) -> str:
        """DataNodes work it out from the checksums that they keep, without reading the file."""
        with self._at(location) as path:
            return "{algorithm} {bytes}".format_map(self._client.checksum(path))

    @_retried
    def total_size(self, location: str) -> int:
        with suppress(FileNotFoundError), self._at(location) as path:
            return int(self._client.content(path)["length"])
        return 0

    @_retried
    def shared_with(self, location: str) -> str:
        """The group of a folder that `share` has been called on."""
        with suppress(FileNotFoundError), self._at(location) as path:
            found = self._client.status(path)
            return str(found["group"]) if found["permission"] == _COMMON else ""
        return ""

    def share(self, location: str, common: Collection[str]) -> None:
        """Let the group read all below here, and add to the common folders. From those, only its
        owner can remove an entry. The folder itself comes last, as the mark that all is done."""
        for folder in common:
            self.make_directory(folder)
        everything = [location]
        for each in everything:
            status = self.status(each)
            if status and status.kind == "directory" and not each.endswith("/staging"):
                everything += [f"{each}/{name}" for name in self.list(each)]
        for each in reversed(everything):
            with self._at(each) as path:
                is_file = self._client.status(path)["type"] == "FILE"
                mode = (
                    _COMMON if each == location or each in common else "640" if is_file else "750"
                )
                self._client.set_owner(path, group=self._access.group)
                self._client.set_permission(path, mode)

    def _is_shared(self, path: str) -> bool:
        return bool(self._access.group) and "/staging/" not in path  # A run's key is its own.

    def _new_file(self, path: str) -> dict[str, object]:
        mode = "640" if self._is_shared(path) else "600"
        return {"permission": mode, "replication": self._access.replication}

    def block_hosts(self, location: str) -> dict[str, int]:
        hosts: Counter[str] = Counter()
        with suppress(OSError), self._at(location) as path:  # HttpFS cannot tell.
            for block in self._client.block_locations(path).json()["LocatedBlocks"][
                "locatedBlocks"
            ]:
                for replica in block["locations"]:
                    hosts[replica["hostName"]] += block["block"]["numBytes"]
        return dict(hosts)

    @_retried
    def list(self, location: str) -> list[str]:
        with suppress(FileNotFoundError), self._at(location) as path:
            found = self._client._list_status(path).json()["FileStatuses"]["FileStatus"]
            if (names := sorted(each["pathSuffix"] for each in found)) == [""]:
                raise OSError(errno.ENOTDIR, "it is not a directory", location)
            return names
        return []

    def read(self, location: str, offset: int = 0, length: int | None = None) -> Iterator[bytes]:
        end, pauses = None if length is None else offset + length, self.pauses()
        while end is None or offset < end:
            try:
                rest = None if end is None else end - offset
                with self._at(location) as path, self._client.read(path, offset, rest) as stream:
                    while chunk := stream.read(CHUNK):
                        offset, pauses = offset + len(chunk), self.pauses()
                        yield chunk
                return
            except OSError as error:
                _pause_or_raise(error, pauses)

    @_retried
    def persistently(self, operation: Callable[[], None]) -> None:
        operation()

    def pauses(self) -> Iterator[float]:
        """Between tries. Even on a sound cluster, a read that meets an append can fail."""
        pause, deadline = _FIRST_PAUSE_S, time.monotonic() + self._patience_s
        while time.monotonic() < deadline:
            yield pause
            pause = min(2 * pause, _LONGEST_PAUSE_S)

    def write(self, location: str, chunks: Iterable[bytes]) -> None:
        def once() -> None:
            with self._draft(location, chunks) as draft:
                try:
                    self.rename(draft, location)
                except FileExistsError:  # It stays: YARN refuses a resource whose time has changed.
                    self.delete(draft)

        if isinstance(chunks, Sequence):
            self.persistently(once)
        else:
            once()

    def append(self, location: str, offset: int, data: bytes) -> None:
        with suppress(OSError), self._at(location) as path:
            if not offset:
                self._client.write(path, data, overwrite=True, **self._new_file(path))
                return
            if self._client.status(path)["length"] == offset:
                self._client.write(path, data, append=True)
                return
        self._rewrite(location, offset, data)

    @_retried
    def _rewrite(self, location: str, offset: int, data: bytes) -> None:
        """A write that breaks leaves an unknown length, and a lease that bars appends."""
        whole = chain(self.read(location, 0, offset), [data])
        with self._draft(location, whole) as draft, self._at(draft, location) as path:
            if self._client.status(path)["length"] != offset + len(data):
                raise OSError(errno.EIO, "it has lost bytes that were written to it", location)
            with self._at(location) as target:
                self._client._rename(path, destination=target, renameoptions="OVERWRITE")

    @contextmanager
    def _draft(self, location: str, chunks: Iterable[bytes]) -> Iterator[str]:
        """A file is visible from its first byte, so it is written under another name."""
        draft, probe = temporary_name(location), temporary_name(location)
        try:
            try:
                self._upload(draft, chunks, location)
            except OSError as error:
                if _may_pass(error):
                    self._check_quota(probe, location)
                raise
            yield draft
        except BaseException:
            with suppress(OSError):
                self.delete(draft)
                self.delete(probe)
            raise

    def _check_quota(self, probe: str, location: str) -> None:
        """A DataNode that refuses a long upload hangs up, and its reason is lost. One byte gets
        an answer, and needs room for a whole block too."""
        try:
            self._upload(probe, [b"?"], location)
        except OSError as error:
            if error.errno == errno.EDQUOT:
                raise error from None

    def _upload(self, draft: str, chunks: Iterable[bytes], location: str) -> None:
        size = 0
        unreadable: list[Exception] = []

        def counted() -> Iterator[bytes]:
            nonlocal size
            try:
                for chunk in filter(None, chunks):
                    size += len(chunk)
                    yield chunk
            except Exception as error:
                # The library would call it a fault of its own, and hang up; the DataNode might
                # then create the draft after we have deleted it.
                unreadable.append(error)

        with self._at(draft, location) as path:
            self._client.write(path, counted(), **self._new_file(path))
            if not unreadable and self._client.status(path)["length"] != size:
                raise OSError(errno.EAGAIN, "HDFS has kept only a part of it", location)
        if unreadable:
            raise unreadable[0]

    def rename(self, location: str, target: str) -> None:
        moving = self._file_id(location)
        try:
            self._rename(location, target)
        except FileNotFoundError:  # So it would be after a reply that was lost.
            if moving is None or self._file_id(target) != moving:
                raise

    @_retried
    def _rename(self, location: str, target: str) -> None:
        try:
            with self._at(location) as path, self._at(target) as new_path:
                # Without options it would move into a directory that is there, and name no error.
                self._client._rename(path, destination=new_path, renameoptions="NONE")
        except OSError as error:
            if "must both be directories" in str(error):
                raise OSError(errno.EEXIST, "it exists", target) from None
            raise

    @_retried
    def _file_id(self, location: str) -> int | None:
        with suppress(FileNotFoundError), self._at(location) as path:
            return int(self._client.status(path)["fileId"])
        return None

    @_retried
    def make_directory(self, location: str) -> None:
        with self._at(location) as path:
            self._client.makedirs(path, permission="750" if self._is_shared(path) else "700")

    @_retried
    def delete(self, location: str) -> None:
        with self._at(location) as path:
            self._client.delete(path, recursive=True)

    @contextmanager
    def _at(self, location: str, named: str = "") -> Iterator[str]:
        """Gives the path of a URI, and turns the library's errors into OSError."""
        authority, _, path = location[len(HDFS) :].partition("/")
        ours = self._access.authority
        if authority not in ("", ours, ours.partition(":")[0], ours.removesuffix(":8020")):
            raise OSError(errno.EXDEV, f"it is not on this cluster's HDFS, {HDFS}{ours}", location)
        try:
            yield posixpath.normpath("/" + path.lstrip("/"))
        except hdfs.HdfsError as error:
            raise refusal(error, named or location) from None
        except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
            raise silence(error, self._access, named or location) from None
