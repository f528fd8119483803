"""Finds the file system for a location."""

import errno
from functools import cached_property

from msgspec import Struct

from hiway_py.storage.filesystem import FileSystem
from hiway_py.storage.local import LocalFileSystem
from hiway_py.storage.paths import is_hdfs
lazy from hiway_py.storage.webhdfs import WebHdfs

# How long a run bears with an HDFS that does not answer. A user at a terminal is told at once.
RUN_PATIENCE_S = 300.0
KEYTAB_REMEDY = "a run that outlasts its tokens needs `yarn.keytab`"


class HdfsAccess(Struct, frozen=True):
    authority: str  # The host and port, or the nameservice, in `hdfs://AUTHORITY/...`.
    urls: tuple[str, ...]  # WebHDFS on each NameNode.
    user: str
    replication: int | None = None
    group: str = ""  # That may read what is written.
    token_file: str = ""  # A private local file that always holds a valid delegation token.
    trusted: str = ""  # For HTTPS: certificates, as PEM.


class Mounts:
    def __init__(self, access: HdfsAccess | None = None, patience_s: float = 1.5) -> None:
        self._patience_s = patience_s
        self.access = access
        self.local = LocalFileSystem()

    def __getitem__(self, location: str) -> FileSystem:
        return self.hdfs if is_hdfs(location) else self.local

    @cached_property
    def hdfs(self) -> WebHdfs:
        if self.access is None:
            raise OSError(errno.ENODEV, "no Hadoop configuration was found; set HADOOP_CONF_DIR")
        return WebHdfs(self.access, self._patience_s)
