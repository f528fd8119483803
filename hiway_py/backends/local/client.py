"""Starting and finding runs on this machine."""

import atexit
import os
import shutil
import socket
import stat
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress

from hiway_provenance.records import MasterStarted
from hiway_py import protocol
from hiway_py.backends.base import Condition, Handle, Submission
from hiway_py.config import Settings
from hiway_py.errors import HiwayError, describe
from hiway_py.storage.mounts import RUN_PATIENCE_S, Mounts
from hiway_py.storage.paths import is_hdfs
from hiway_py.storage.run_folder import RunFolder
from hiway_py.storage.store import Store
lazy from hiway_py.backends.local import master
lazy from hiway_py.backends.yarn.site import find_site

_WIND_DOWN_S = 10.0


def open_store(settings: Settings, submission: Submission | None = None) -> Store:
    """It can reach HDFS if the submission has inputs there."""
    if is_hdfs(settings.store):
        raise HiwayError("`store` must be a local folder", hint="the store in HDFS is `yarn.store`")
    mounts = hdfs_mounts(settings) if submission and submission.needs_hdfs() else Mounts()
    return Store(os.path.abspath(os.path.expanduser(settings.store)), mounts)


def hdfs_mounts(settings: Settings) -> Mounts:
    """An HDFS that is down now is named at once. One that goes down later is waited for."""
    access = find_site().hdfs_access(settings.yarn)
    try:
        Mounts(access).hdfs.home()
    except OSError as error:
        raise HiwayError(f"cannot use HDFS: {describe(error)}") from None
    return Mounts(access, RUN_PATIENCE_S)


def start(submission: Submission, *, detach: bool) -> LocalHandle:
    started, workflow = submission.started, submission.workflow
    store = open_store(submission.settings, submission)
    folder = RunFolder(store, started.run)
    folder.create()
    try:
        opening = submission.opening(store, submission.intake(store))
    except BaseException:
        store.files.delete(folder.location)
        raise
    # Not under TMPDIR or the store: a socket's whole path must fit in about 100 bytes.
    address = os.path.join(tempfile.mkdtemp(prefix="hiway-", dir="/tmp"), "master")
    if not detach:  # For a Ctrl-C that comes before the master has taken over.
        atexit.register(shutil.rmtree, os.path.dirname(address), ignore_errors=True)
    listener = socket.create_server(address, family=socket.AF_UNIX)
    folder.client_segment().record([started, MasterStarted(address), *opening[1:]])
    if not detach:
        arguments = (folder, opening, workflow, listener)
        thread = threading.Thread(target=master.serve, args=arguments, name="master", daemon=True)
        thread.start()
        return LocalHandle(folder, thread)
    command = [sys.executable, "-P", "-m", master.__name__, str(listener.fileno())]
    with listener, open(f"{folder.location}/master.log", "wb") as log:
        process = subprocess.Popen(
            [*command, store.root, started.run, "hdfs" if store.mounts.access else ""],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=[listener.fileno()],
            start_new_session=True,
        )
    threading.Thread(target=process.wait, daemon=True).start()
    return LocalHandle(folder)


class LocalHandle(Handle):
    def __init__(self, folder: RunFolder, thread: threading.Thread | None = None) -> None:
        super().__init__(folder)
        self._thread = thread

    def connect(self) -> protocol.Channel | None:
        with suppress(OSError):
            if address := self.folder.master_address():
                return protocol.connect(address, None, timeout=5)
        return None

    def condition(self) -> Condition:
        if (host := self.folder.started().host) != socket.gethostname():
            return Condition(None, f"it was started on {host}; only there can its master be asked")
        if channel := self.connect():
            channel.socket.close()
            return Condition(None)
        return Condition("interrupted", "its process was killed, or the machine went down")

    def kill(self) -> None:
        if self._thread:  # It is deep in an evaluation, and ends with this process.
            self._thread = None
            self._remove_socket()
        elif self.condition().outcome is None:
            host = self.folder.started().host
            raise HiwayError(f"the master of {self.folder.run} on {host} does not answer")

    def clean_up(self) -> None:
        if self._thread:
            self._thread.join(_WIND_DOWN_S)
        elif self.condition().outcome:
            self._remove_socket()

    def _remove_socket(self) -> None:
        with suppress(OSError):
            address = self.folder.master_address()
            if address and stat.S_ISSOCK(os.lstat(address).st_mode):
                os.unlink(address)
                os.rmdir(os.path.dirname(address))
