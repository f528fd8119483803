"""The master on this machine: in a thread of the client, or detached as a program of its own."""

import glob
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from hiway_provenance import records
from hiway_py import languages
from hiway_py.backends.local.client import hdfs_mounts
from hiway_py.config import GPU, Settings, from_data
from hiway_py.master import events
from hiway_py.storage.local import LocalFileSystem
from hiway_py.storage.mounts import Mounts
from hiway_py.storage.run_folder import RunFolder
from hiway_py.storage.store import Store
from hiway_py.task import Workflow
from hiway_py.worker.machine import cores_and_memory_mb
from hiway_schedulers import Node
lazy from hiway_py.master.driver import Driver


class LocalProvider:
    """One worker takes the whole machine."""

    def __init__(self, address: str, settings: Settings, scratch: str) -> None:
        self._address = address
        self._scratch = scratch
        cores, memory_mb = cores_and_memory_mb()
        # Labels pick partitions of a cluster, and this machine stands in for them all.
        labels = tuple({table.node_label for table in settings.tasks.values() if table.node_label})
        resources = {GPU: len(glob.glob("/dev/nvidia[0-9]*"))} | settings.local.resources
        name, cores = socket.gethostname(), settings.slots or cores
        self._node = Node(name, cores, memory_mb, labels, resources=resources)
        self._watchers: list[threading.Thread] = []
        self._processes: dict[int, subprocess.Popen[bytes]] = {}
        self._spare: subprocess.Popen[bytes] | None = None

    @contextmanager
    def spare_worker(self) -> Iterator[None]:
        """Let the first worker load while the master does."""
        with suppress(OSError):  # `request` meets the same fault, and reports it.
            self._spare = self._spawn()
        try:
            yield
        finally:
            if self._spare:
                self._spare.kill()
                self._spare.communicate()

    def start(self, post: Callable[[events.Event], None]) -> None:
        self._post = post
        post(events.Capacity(self._node._replace(name="this machine"), [self._node], True))

    def request(self, request: records.WorkerRequested) -> None:
        worker, node = request.worker, self._node
        try:
            process = self._processes[worker] = self._spare or self._spawn()
            self._spare = None
        except OSError as error:
            self._post(events.Halt("failed", f"cannot start a worker: {error}"))
            return
        self._post(
            records.WorkerGranted(
                worker, f"process {process.pid}", node.name, node.cores, node.memory_mb
            )
        )
        self._watchers.append(threading.Thread(target=self._watch, args=[worker], daemon=True))
        self._watchers[-1].start()

    def release(self, worker: int) -> None:
        if process := self._processes.get(worker):
            process.terminate()
            process.send_signal(signal.SIGCONT)  # In case it was lost by being stopped.

    def inquire(self, worker: int) -> None:
        pass  # Its end is being waited for already.

    def wait(self) -> None:
        for watcher in self._watchers:
            watcher.join()

    def _spawn(self) -> subprocess.Popen[bytes]:
        program = "hiway_py.backends.local.worker"
        return subprocess.Popen(
            [sys.executable, "-P", "-m", program, self._address, self._scratch],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C is for the client, which ends things in order.
        )

    def _watch(self, worker: int) -> None:
        process = self._processes[worker]
        _, errors = process.communicate(b"%d\n" % worker)
        last_words = errors.decode(errors="replace").strip().rpartition("\n")[2]
        LocalFileSystem().delete(f"{self._scratch}-{worker}")
        self._post(events.WorkerLost(worker, last_words or f"exit status {process.returncode}"))


def serve(
    folder: RunFolder,
    opening: Sequence[records.Record],
    workflow: Workflow,
    listener: socket.socket,
) -> None:
    started, address = opening[0], listener.getsockname()
    assert isinstance(started, records.RunStarted)
    settings = from_data(started.settings, Settings)
    scratch = os.path.abspath(os.path.expanduser(settings.scratch)) if settings.scratch else ""
    scratch = scratch or f"{folder.store.root}/scratch"
    provider = LocalProvider(address, settings, f"{scratch}/{folder.run}")
    try:
        with provider.spare_worker():
            Driver(folder, opening, workflow, provider).serve(listener, address, None)
        provider.wait()
    finally:
        listener.close()
        shutil.rmtree(os.path.dirname(address), ignore_errors=True)


def _serve_detached(descriptor: str, root: str, run: str, hdfs: str = "") -> None:
    folder = RunFolder(Store(root, Mounts()), run)
    started = folder.started()
    if hdfs:  # With a login of its own, as the client's tokens end with the client.
        folder = RunFolder(Store(root, hdfs_mounts(from_data(started.settings, Settings))), run)
    workflow = languages.restore(started.workflow)
    serve(folder, folder.opening(), workflow, socket.socket(fileno=int(descriptor)))


if __name__ == "__main__":
    _serve_detached(*sys.argv[1:])
