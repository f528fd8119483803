"""The live page's data, from a process of its own.

In a thread, folding a long journal would take turns with the master at the interpreter's lock.
"""

import gc
import os
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

import msgspec

from hiway_py import GC_THRESHOLDS
from hiway_py.errors import HiwayError, describe
from hiway_py.storage.mounts import HdfsAccess, Mounts
from hiway_py.storage.store import Store
from hiway_py.web.page import pack
lazy from hiway_py.web.reader import Reader

_PROGRAM = f"import sys; sys.path[:] = sys.argv[1:]; import {__name__} as it; it.main()"
_LENGTH_BYTES = 8


class Subject(msgspec.Struct):
    run: str
    store: str
    most_tasks: int
    access: HdfsAccess | None = None


class Folding:
    """The process starts at the first question, and ends when ours does."""

    def __init__(self, run: Subject, environment: Mapping[str, str] | None = None) -> None:
        self._run, self._environment = run, environment
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()

    def since(self, lengths: Sequence[int]) -> bytes:
        with self._lock:
            questions: list[object] = [lengths]
            if self._process is None:
                questions.insert(0, self._run)
                self._process = subprocess.Popen(
                    [sys.executable, "-I", "-S", "-W", "ignore", "-c", _PROGRAM, *sys.path],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    env=self._environment,
                )
                with suppress(OSError):
                    os.setpriority(os.PRIO_PROCESS, self._process.pid, 10)
            assert self._process.stdin and self._process.stdout
            with suppress(BrokenPipeError):
                self._process.stdin.write(msgspec.json.Encoder().encode_lines(questions))
                self._process.stdin.flush()
            length = int.from_bytes(self._process.stdout.read(_LENGTH_BYTES))
            answer = self._process.stdout.read(length)
            if not answer or len(answer) < length:
                self.close()
                raise HiwayError("cannot read the journal; the master's log says why")
            return answer

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            process.kill()
            process.communicate()


def main() -> None:
    gc.set_threshold(*GC_THRESHOLDS)
    questions, answers = sys.stdin.buffer, sys.stdout.buffer
    run = msgspec.json.decode(questions.readline(), type=Subject)
    try:
        reader = Reader(Store(run.store, Mounts(run.access)), run.run, run.most_tasks)
        for question in questions:
            answer = pack([reader.catch_up().since(msgspec.json.decode(question), time.time())])
            answers.write(len(answer).to_bytes(_LENGTH_BYTES) + answer)
            answers.flush()
    except (HiwayError, OSError) as error:
        sys.exit(f"the live page: {describe(error)}")
