"""Packed environments and `bin` folders, made ready once on each node."""

import fcntl
import os
import sys
from collections.abc import Mapping
lazy import subprocess

from hiway_provenance.values import File
from hiway_py.errors import TaskError
from hiway_py.storage.store import Store


class Software:
    def __init__(self, folder: str, store: Store, own_environment: Mapping[str, str]) -> None:
        self._folder = folder
        self._store = store
        self._own_environment = own_environment
        self._ready: dict[str, str] = {}

    def bin_folder(self, file: File) -> str:
        if file.hash not in self._ready:
            home = f"{self._folder}/{file.hash[:16]}"  # Short, as `#!` lines have a limit.
            os.makedirs(self._folder, exist_ok=True)
            with open(f"{home}.lock", "a+") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                lock.seek(0)
                if not (found := lock.read()):
                    self._store.mounts.local.delete(home)  # What a killed slot has left.
                    lock.write(found := self._install(file, home))
            self._ready[file.hash] = found
        return self._ready[file.hash]

    def _install(self, file: File, home: str) -> str:
        if file.entries is not None:
            self._store.export([(file, home)], {})
            return home
        os.mkdir(home)
        self._store.export([(file, packed := f"{home}/.packed")], {})
        self._run(file, ["tar", "-x", "--no-same-owner", "-f", packed, "-C", home])
        os.unlink(packed)
        roots = [home, *(f"{home}/{name}" for name in sorted(os.listdir(home)))]
        root = next((each for each in roots if os.path.isdir(f"{each}/bin")), home)
        if os.path.exists(relocate := f"{root}/bin/conda-unpack"):
            # With our Python, since neither the node nor the environment need have one.
            self._run(file, [sys.executable, "-E", "-S", relocate])
        return f"{root}/bin" if os.path.isdir(f"{root}/bin") else root

    def _run(self, file: File, command: list[str]) -> None:
        environment = self._own_environment if command[0] == sys.executable else None
        done = subprocess.run(
            command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, check=False
        )
        if done.returncode:
            said = done.stderr.decode(errors="replace").strip()[-500:]
            raise TaskError(f"cannot unpack the archive '{file.name}': {said}")
