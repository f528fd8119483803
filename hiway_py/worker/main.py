"""The worker: it holds the connection to the master and hands each attempt to a slot."""

import errno
import math
import os
import selectors
import signal
import socket
import sys
import time
import traceback
from collections import deque
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from hiway_provenance.records import Report, Usage
from hiway_py import protocol
from hiway_py.protocol import (
    Abort,
    Channel,
    Farewell,
    Finished,
    Heartbeat,
    Hello,
    Output,
    Prefetch,
    Prepared,
    Release,
    Tail,
    Token,
    UseRelay,
    Welcome,
)
from hiway_py.storage.local import LocalFileSystem
from hiway_py.worker import memory
from hiway_py.worker.bench import remove_bench
from hiway_py.worker.processes import OUT_OF_MEMORY, adopt_orphans, end_descendants
from hiway_py.worker.slot import Site, Slot, find_interpreter, log_so_far
lazy from hiway_py.worker.relay import fork_relay

_SLOT_EXIT_S = 1.0
_LOOK_EVERY_S = 0.2
_BATCH_S, _LINE_RUNS_LOW = 0.03, 4


class _Launch(protocol.Message, tag="Launch"):
    """As much of a `Launch` as it takes to pass it on."""

    attempt: int
    line: int
    cores: int
    memory_mb: int


class _Finished(protocol.Message, tag="Finished"):
    pass


_decode_reply = msgspec.msgpack.Decoder(_Finished | protocol.Exited | protocol.DoorOpen).decode
_decode = msgspec.msgpack.Decoder(
    Welcome | Token | _Launch | Prefetch | Abort | Release | Farewell | UseRelay | Tail
).decode


class _SlotHandle:
    def __init__(self, pid: int, channel: Channel, folder: str) -> None:
        self.pid = pid
        self.channel = channel
        self.folder = folder
        self.attempt: int | None = None
        self.share_bytes = self.peak_bytes = 0
        self.began = 0.0
        self.is_prefetching = False
        self.line = 0
        self.waiting: deque[tuple[_Launch, bytearray]] = deque()


class Worker:
    def __init__(self, master: Channel, site: Site, hello: Hello) -> None:
        self._master = master
        self._hello = hello
        self._relays: set[int] = set()  # The process, if there is one.
        self._results: list[bytes] = []
        self._results_due = math.inf
        self.farewell = ""
        self._site = site
        # It stays open, so that its inode is not reused.
        self._scratch = os.fstat(os.open(site.scratch, os.O_PATH))
        self._welcome: Welcome | None = None
        self._token_file = ""
        self._slots: list[_SlotHandle] = []
        self._idle: list[_SlotHandle] = []
        self._selector = selectors.PollSelector()
        self._selector.register(master.socket, selectors.EVENT_READ)

    @property
    def was_welcomed(self) -> bool:
        return self._welcome is not None

    def serve(self) -> None:
        """Work until the master closes the connection."""
        adopt_orphans()
        try:
            self._master.send(self._hello)
            self._pass_messages()
        except ConnectionError:
            pass
        finally:
            self._shut_down()

    def _pass_messages(self) -> None:
        next_look = next_beat = time.monotonic() + _LOOK_EVERY_S
        while True:
            wait_s = max(0.0, min(next_look, self._results_due) - time.monotonic())
            ready = self._selector.select(wait_s)
            self._check_scratch()
            for key, _ in ready:
                if key.data is None:
                    for body in self._master.receive():
                        self._from_master(body)
                else:
                    self._from_slot(key.data)
            if (now := time.monotonic()) >= self._results_due:
                self._send_results()
            if now >= next_look:
                if self._welcome and (self._watch_memory(now) or now >= next_beat):
                    peaks = {s.attempt: s.peak_bytes for s in self._slots if s.attempt is not None}
                    self._master.send(Heartbeat(self._free_disk_mb(), peaks))
                    next_beat = now + protocol.HEARTBEAT_S
                self._send_back_what_waits(now)
                next_look = now + _LOOK_EVERY_S

    def _check_scratch(self) -> None:
        """A NodeManager that restarts deletes its containers' folders, but lets them run on.
        What our tasks then report says nothing about them."""
        with suppress(FileNotFoundError):
            if os.path.samestat(os.stat(self._site.scratch), self._scratch):
                return
        raise OSError(errno.ENOENT, "the worker's folder was removed", self._site.scratch)

    def _watch_memory(self, now: float) -> bool:
        """Returns whether a task has newly gone over its share, which the master must know in
        case the whole worker is killed."""
        busy = {s.pid: s for s in self._slots if s.attempt and now - s.began > _LOOK_EVERY_S}
        used, newly_over = {pid: memory.tree_bytes(pid) for pid in busy}, False
        for pid, slot in busy.items():
            newly_over |= slot.peak_bytes <= slot.share_bytes < used[pid]
            slot.peak_bytes = max(slot.peak_bytes, used[pid])
        limit = (
            self._welcome.memory_mb * 2**20 if self._welcome and self._site.in_container else None
        )
        if culprit := memory.culprit(used, {p: s.share_bytes for p, s in busy.items()}, limit):
            os.kill(culprit, OUT_OF_MEMORY)
        return newly_over

    def _free_disk_mb(self) -> int:
        status = os.statvfs(self._site.scratch)
        return status.f_bavail * status.f_frsize >> 20

    def _from_master(self, body: bytearray) -> None:
        match _decode(body):
            case _Launch(_, line) as launch:
                if line and (slot := next((s for s in self._slots if s.line == line), None)):
                    slot.waiting.append((launch, body))
                else:
                    self._start(launch, body)
            case Prefetch():
                slot = self._idle.pop() if self._idle else self._fork()
                slot.is_prefetching = True
                with suppress(ConnectionError):
                    slot.channel.forward(body)
            case Abort(attempt):
                for slot in self._slots:
                    slot.waiting = deque(w for w in slot.waiting if w[0].attempt != attempt)
                    if slot.attempt == attempt:
                        slot.attempt = None
                        os.kill(slot.pid, signal.SIGTERM)
            case Release(attempt):
                for slot in self._slots:
                    if slot.attempt == attempt:
                        with suppress(ConnectionError):
                            slot.channel.forward(body)
            case Tail(_, attempt):
                folders = (slot.folder for slot in self._slots if slot.attempt == attempt)
                self._master.send(Output(attempt, "".join(log_so_far(f, attempt) for f in folders)))
            case Farewell(reason):
                self.farewell = reason
                raise ConnectionResetError
            case UseRelay():
                self._start_relay()
            case Token(text):
                self._token_file = f"{self._site.scratch}/private/token"
                LocalFileSystem().write(self._token_file, [text.encode()])
            case Welcome() as welcome:
                if welcome.hdfs and self._token_file:
                    welcome.hdfs = replace(welcome.hdfs, token_file=self._token_file)
                self._welcome = welcome
                search = self._site.environment.get("PATH")
                missing = [
                    language
                    for language, setting in welcome.interpreters.items()
                    if find_interpreter(setting, search, self._site.base_dir) is None
                ]
                self._master.send(Prepared(missing, _probe(), self._free_disk_mb()))

    def _start(self, launch: _Launch, body: bytearray) -> _SlotHandle:
        slot = self._idle.pop() if self._idle else self._fork()
        slot.line = launch.line or launch.attempt
        slot.attempt, slot.began = launch.attempt, time.monotonic()
        slot.share_bytes, slot.peak_bytes = launch.memory_mb * 2**20, 0
        with suppress(ConnectionError):  # Its death is noticed on reading.
            slot.channel.forward(body)
        return slot

    def _start_next(self, slot: _SlotHandle) -> None:
        waiting, slot.waiting, slot.line = slot.waiting, deque(), 0
        if waiting:
            self._start(*waiting.popleft()).waiting = waiting

    def _send_back_what_waits(self, now: float) -> None:
        for slot in self._slots:
            while slot.waiting and now - slot.began > _LOOK_EVERY_S:
                report = Report("cancelled", Usage(), error="a task before it was not brief")
                self._master.send(Finished(slot.waiting.pop()[0].attempt, report))

    def _send_results(self) -> None:
        self._master.socket.sendall(b"".join(self._results))
        self._results, self._results_due = [], math.inf

    def _start_relay(self) -> None:
        site = self._site
        assert site.key_file is not None
        self._selector.unregister(self._master.socket)
        self._master.socket.close()
        pid, end = fork_relay(self._hello.worker, site.master, site.key_file, site.host)
        self._relays, self._master = {pid}, Channel(end)
        self._selector.register(end, selectors.EVENT_READ)
        self._master.send(self._hello)

    def _from_slot(self, slot: _SlotHandle) -> None:
        try:
            bodies = slot.channel.receive()
        except ConnectionError:
            self._bury(slot)
            return
        for body in bodies:
            if slot.is_prefetching:
                slot.is_prefetching = False
                self._idle.append(slot)
            elif slot.attempt is not None:
                if isinstance(_decode_reply(body), _Finished):
                    slot.attempt = None
                    self._idle.append(slot)
                    self._start_next(slot)
                # With much in line, the master is spared a waking for each.
                self._results.append(protocol.framed(body))
                delay_s = _BATCH_S * (len(slot.waiting) > _LINE_RUNS_LOW)
                self._results_due = min(self._results_due, time.monotonic() + delay_s)

    def _bury(self, slot: _SlotHandle) -> None:
        self._selector.unregister(slot.channel.socket)
        slot.channel.socket.close()
        self._slots.remove(slot)
        with suppress(ValueError):
            self._idle.remove(slot)
        status = os.waitstatus_to_exitcode(os.waitpid(slot.pid, 0)[1])
        end_descendants(spared={other.pid for other in self._slots} | self._relays)
        remove_bench(slot.folder)
        if slot.attempt is not None:
            error = f"the process that supervised the task ended with status {status}"
            self._master.send(Finished(slot.attempt, Report("lost", Usage(), error=error)))
        self._start_next(slot)

    def _fork(self) -> _SlotHandle:
        assert self._welcome is not None
        ours, theirs = socket.socketpair()
        pid = os.fork()
        folder = f"{self._site.scratch}/slot-{pid or os.getpid()}"
        if pid == 0:
            try:
                os.setsid()  # Out of reach of a kill that is aimed at the worker's group.
                for inherited in (self._master, *(slot.channel for slot in self._slots)):
                    os.close(inherited.socket.detach())
                ours.close()
                Slot(Channel(theirs), self._welcome, self._site, folder).serve()
            except Exception:
                traceback.print_exc()
                os._exit(1)
            finally:
                os._exit(0)
        theirs.close()
        slot = _SlotHandle(pid, Channel(ours), folder)
        self._slots.append(slot)
        self._selector.register(ours, selectors.EVENT_READ, slot)
        return slot

    def _shut_down(self) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        for slot in self._slots:
            os.kill(slot.pid, signal.SIGTERM)
        deadline = time.monotonic() + _SLOT_EXIT_S
        for slot in self._slots:
            slot.channel.socket.settimeout(max(0.001, deadline - time.monotonic()))
            with suppress(OSError):
                while True:
                    slot.channel.receive()
        end_descendants()
        for slot in self._slots:
            remove_bench(slot.folder)
        LocalFileSystem().delete(self._site.scratch)


def _probe() -> float:
    """The CPU time of a fixed piece of work, which leaves out any wait for a core."""
    times = []
    for _ in range(5):
        began = time.thread_time()
        sorted(number * 7919 % 10007 for number in range(3000))
        times.append(time.thread_time() - began)
    return min(times)


def work(
    address: str,
    key_file: str | None,
    worker_id: int,
    site: Site,
    offer: protocol.Offer | None = None,
) -> Worker:
    """Returns when the worker has ended."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    os.makedirs(site.scratch, exist_ok=True)
    scratch = os.path.realpath(site.scratch)
    site = site._replace(scratch=scratch, master=address, key_file=key_file, is_outside=bool(offer))
    hello = Hello(protocol.VERSION, worker_id, offer)
    worker = Worker(protocol.connect(address, key_file, timeout=30), site, hello)
    worker.serve()
    return worker
