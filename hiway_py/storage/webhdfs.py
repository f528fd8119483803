"""HDFS through WebHDFS, so that no JVM is needed to move files."""

import errno
import posixpath
import re
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from typing import Concatenate, ParamSpec, TypeVar

import hdfs
import requests
import urllib3

from hiway_py.storage.filesystem import CHUNK, FileSystem, Status, temporary_name
from hiway_py.storage.mounts import HdfsAccess
from hiway_py.storage.paths import HDFS

_CONNECT_S, _READ_S = 5, 120
_COMMON = "1770"
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.05, 3.0
# Any other fault may pass: a NameNode restarts, a DataNode dies.
_ERRNO = {
    "EOFException": errno.EIO,
    "FileAlreadyExistsException": errno.EEXIST,
    "IllegalArgumentException": errno.EINVAL,
    "InvalidPathException": errno.EINVAL,
    "ParentNotDirectoryException": errno.ENOTDIR,
    "SecurityException": errno.EACCES,
    "FileNotFoundException": errno.ENOENT,
    "AccessControlException": errno.EACCES,
    "DSQuotaExceededException": errno.EDQUOT,
    "NSQuotaExceededException": errno.EDQUOT,
}

P = ParamSpec("P")
T = TypeVar("T")


class _Client(hdfs.InsecureClient):  # type: ignore[misc]
    # Every release has this operation; the documented one came with Hadoop 3.4.
    block_locations = hdfs.client._Request("GET").to_method("GET_BLOCK_LOCATIONS")

    def resolve(self, hdfs_path: str) -> str:
        return hdfs_path  # The library would expand `#LATEST`, which is a legal name.


def _pause_or_raise(error: OSError, pauses: Iterator[float]) -> None:
    pause = next(pauses, None)
    if error.errno != errno.EAGAIN or pause is None:
        raise error
    time.sleep(pause)


def _retried(
    operation: "Callable[Concatenate[WebHdfs, P], T]",
) -> "Callable[Concatenate[WebHdfs, P], T]":
    """For what is safe to repeat."""

    def persistently(self: "WebHdfs", /, *args: P.args, **kwargs: P.kwargs) -> T:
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
        session = requests.Session()
        session.trust_env = False  # A web proxy is no way into the cluster.
        self._client = _Client(
            ";".join(access.urls), access.user, session=session, timeout=(_CONNECT_S, _READ_S)
        )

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
            return sorted(self._client.list(path))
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
        pause, waited = _FIRST_PAUSE_S, 0.0
        while waited < self._patience_s:
            yield pause
            waited, pause = waited + pause, min(2 * pause, _LONGEST_PAUSE_S)

    def write(self, location: str, chunks: Iterable[bytes]) -> None:
        with self._draft(location, chunks) as (draft, path):
            # A file that is there stays: YARN refuses a resource whose time has changed.
            if not self._client._rename(draft, destination=path).json()["boolean"]:
                self._client.delete(draft)
                self._client.status(path)

    @_retried
    def append(self, location: str, offset: int, data: bytes) -> None:
        with suppress(OSError), self._at(location) as path:
            if not offset:
                self._client.write(path, data, overwrite=True, **self._new_file(path))
            elif rest := data[self._client.status(path)["length"] - offset :]:
                self._client.write(path, rest, append=True)
            return
        # A write that breaks leaves a lease, which bars appends for a minute or more.
        whole = chain(self.read(location, 0, offset) if offset else (), [data])
        with self._draft(location, whole) as (draft, path):
            if self._client.status(draft)["length"] != offset + len(data):
                raise OSError(errno.EIO, "it has lost bytes that were written to it", location)
            self._client._rename(draft, destination=path, renameoptions="OVERWRITE")

    @contextmanager
    def _draft(self, location: str, chunks: Iterable[bytes]) -> Iterator[tuple[str, str]]:
        """A file is visible from its first byte, so it is written under another name."""
        temporary = temporary_name(location)
        try:
            with self._at(temporary) as draft, self._at(location) as path:
                self._client.write(draft, iter(chunks), **self._new_file(path))
                yield draft, path
        except BaseException:
            with suppress(OSError):
                self.delete(temporary)
            raise

    def rename(self, location: str, target: str) -> None:
        with self._at(location) as path, self._at(target) as new_path:
            self._client.rename(path, new_path)

    @_retried
    def make_directory(self, location: str) -> None:
        with self._at(location) as path:
            self._client.makedirs(path, permission="750" if self._is_shared(path) else "700")

    @_retried
    def delete(self, location: str) -> None:
        with self._at(location) as path:
            self._client.delete(path, recursive=True)

    @contextmanager
    def _at(self, location: str) -> Iterator[str]:
        """Gives the path of a URI, and turns the library's errors into OSError."""
        authority, _, path = location[len(HDFS) :].partition("/")
        ours = self._access.authority
        if authority not in ("", ours, ours.partition(":")[0], ours.removesuffix(":8020")):
            raise OSError(errno.EXDEV, f"it is not on this cluster's HDFS, {HDFS}{ours}", location)
        try:
            yield posixpath.normpath("/" + path.lstrip("/"))
        except hdfs.HdfsError as error:
            reason = str(error.message).partition("\n")[0]
            raise OSError(_ERRNO.get(error.exception, errno.EAGAIN), reason, location) from None
        except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
            # The library's own text holds the URL, and with it any token.
            cause = re.search(r"\[Errno -?\d+\] ([^'\"]*)", str(error))
            server = re.search(r"host='([^']*)', port=(\d+)", str(error))
            where = ":".join(server.groups()) if server else ", ".join(self._access.urls)
            reason = f"WebHDFS at {where} does not answer: "
            reason += cause[1] if cause else type(error).__name__
            raise OSError(errno.EAGAIN, reason, location) from None
