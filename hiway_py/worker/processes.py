"""Running a command and everything that it starts, and leaving none of it behind.

The calling process adopts orphans, so all its descendants belong to the command, even one that
made itself a daemon. Systems without /proc can follow only the command's process group.
"""

import math
import os
import select
import signal
import sys
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import Literal
lazy import ctypes

LOG_HEAD_BYTES, LOG_TAIL_BYTES = 4 * 1024, 28 * 1024

# `> >(gzip > out.gz)` is still writing when the shell exits.
_STRAGGLER_GRACE_S = 2.0
_FIRST_SAMPLE_S, _LONGEST_SAMPLE_S = 0.05, 1.0
OUT_OF_MEMORY = signal.SIGUSR1
_RSS_UNIT = 1 if sys.platform == "darwin" else 1024
_RESET_SIGNALS = (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)


def adopt_orphans() -> None:
    if sys.platform == "linux":
        set_child_subreaper = 36
        ctypes.CDLL(None).prctl(set_child_subreaper, 1, 0, 0, 0)


def descendants(spared: Collection[int] = (), root: int = 0) -> list[int]:
    """Every process below this one, or below `root`, but for the spared and those below them."""
    found = [root or os.getpid()]
    for pid in found:
        with suppress(OSError):
            for thread in os.listdir(f"/proc/{pid}/task"):
                with open(f"/proc/{pid}/task/{thread}/children", "rb") as children:
                    found += [c for c in map(int, children.read().split()) if c not in spared]
    return found[1:]


def end_descendants(spared: Collection[int] = ()) -> None:
    while pids := descendants(spared):
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        for pid in pids:
            with suppress(ChildProcessError):
                os.waitpid(pid, 0)


def resident_bytes(pids: Collection[int]) -> int:
    pages = 0
    for pid in pids:
        with suppress(OSError, IndexError), open(f"/proc/{pid}/statm", "rb") as statm:
            pages += int(statm.read().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE")


class Outcome:
    """What a command printed and used. Only the two ends of a long log are kept."""

    def __init__(self) -> None:
        self.exit_status: int | None = None
        self.stopped_for: Literal["", "time", "memory", "disk", "release"] = ""
        self.cpu_s = 0.0
        self.peak_memory_bytes = 0
        self.has_news = False
        self._log = bytearray()
        self._omitted = 0

    def note_memory(self, size: int) -> None:
        self.peak_memory_bytes = max(self.peak_memory_bytes, size)

    def add_to_log(self, data: bytes) -> None:
        self._log += data
        self.has_news = True
        if (excess := len(self._log) - LOG_HEAD_BYTES - LOG_TAIL_BYTES) > 0:
            del self._log[LOG_HEAD_BYTES : LOG_HEAD_BYTES + excess]
            self._omitted += excess

    @property
    def log(self) -> str:
        gap = f"\n[{self._omitted:,} bytes omitted]\n".encode() if self._omitted else b""
        whole = self._log[:LOG_HEAD_BYTES] + gap + self._log[LOG_HEAD_BYTES:]
        return whole.decode(errors="replace")


class Supervisor:
    """Runs one command at a time. Exits if `lifeline` becomes readable while one runs, and
    ends the command on `OUT_OF_MEMORY`."""

    def __init__(self, lifeline: int) -> None:
        adopt_orphans()
        self._until_told = False
        self._no_input = os.open(os.devnull, os.O_RDONLY)
        self._woken, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(OUT_OF_MEMORY, lambda *_: None)
        self._poll = select.poll()
        self._poll.register(lifeline, select.POLLIN)
        self._poll.register(self._woken, select.POLLIN)

    def run(
        self,
        command: list[str],
        env: Mapping[str, str],
        stdout: str | None,
        time_limit_s: float,
        look_in: Callable[[Outcome], None],
        *,
        until_told: bool = False,
    ) -> Outcome:
        """Run in the current directory. `command[0]` is a path.

        `look_in` is called now and then, and may set `stopped_for`.
        With `until_told`, word on the lifeline ends only the command.
        """
        self._until_told = until_told
        log, log_end = os.pipe()
        self._poll.register(log, select.POLLIN)
        actions: list[tuple[object, ...]] = [
            (os.POSIX_SPAWN_DUP2, self._no_input, 0),
            (os.POSIX_SPAWN_DUP2, log_end, 1),
            (os.POSIX_SPAWN_DUP2, log_end, 2),
        ]
        if stdout is not None:
            actions.append((os.POSIX_SPAWN_OPEN, 1, stdout, os.O_WRONLY | os.O_CREAT, 0o666))
        pid = 0
        try:
            # We hold the log's other end open, so only the command's exit wakes us, and once.
            pid = os.posix_spawn(
                command[0],
                command,
                env,
                file_actions=actions,
                setpgroup=0,  # Not `setsid`, which conda's builds of Python lack.
                setsigdef=_RESET_SIGNALS,
            )
            return self._follow(pid, log, time_limit_s, look_in)
        except BaseException:
            _end_all(pid)
            raise
        finally:
            self._poll.unregister(log)
            os.close(log)
            os.close(log_end)

    def _follow(
        self, pid: int, log: int, time_limit_s: float, look_in: Callable[[Outcome], None]
    ) -> Outcome:
        outcome = Outcome()
        pause = _FIRST_SAMPLE_S
        next_sample, give_up = (
            time.monotonic() + pause,
            time.monotonic() + (time_limit_s or math.inf),
        )
        anyone_left = True
        while anyone_left:
            timeout = max(0.0, min(next_sample, give_up) - time.monotonic())
            for ready, _ in self._poll.poll(timeout * 1000):
                if ready == log:
                    outcome.add_to_log(os.read(log, 2**16))
                elif ready == self._woken:
                    if OUT_OF_MEMORY in os.read(self._woken, 4096) and pause > _FIRST_SAMPLE_S:
                        outcome.stopped_for, give_up = "memory", 0.0
                    anyone_left = _reap(pid, outcome)
                elif self._until_told:
                    outcome.stopped_for, give_up = outcome.stopped_for or "release", 0.0
                else:
                    raise SystemExit
            now = time.monotonic()
            if outcome.exit_status is not None:
                give_up = min(give_up, now + _STRAGGLER_GRACE_S)
            if now >= give_up:
                if outcome.exit_status is None:
                    outcome.stopped_for = outcome.stopped_for or "time"
                outcome.note_memory(resident_bytes(descendants()))
                break
            if now >= next_sample:
                outcome.note_memory(resident_bytes(descendants()))
                if outcome.exit_status is None:
                    look_in(outcome)
                    give_up = 0.0 if outcome.stopped_for else give_up
                pause = min(pause * 1.5, _LONGEST_SAMPLE_S)
                next_sample = now + pause
        if anyone_left or sys.platform != "linux":
            before = os.times()
            _end_all(pid)
            outcome.cpu_s += sum(os.times()[2:4]) - sum(before[2:4])
        while (log, select.POLLIN) in self._poll.poll(0):
            outcome.add_to_log(os.read(log, 2**16))
        return outcome


def _reap(main: int, outcome: Outcome) -> bool:
    """Account for the children that have exited. Returns whether any are left."""
    try:
        while (ended := os.wait4(-1, os.WNOHANG))[0]:
            pid, status, used = ended
            outcome.cpu_s += used.ru_utime + used.ru_stime
            outcome.note_memory(used.ru_maxrss * _RSS_UNIT)
            if pid == main:
                outcome.exit_status = os.waitstatus_to_exitcode(status)
    except ChildProcessError:
        return False
    return True


def _end_all(group: int) -> None:
    if group:
        with suppress(OSError):
            os.killpg(group, signal.SIGKILL)
    end_descendants()
