"""Who is connected to the master. What they say becomes events."""

import asyncio
from functools import partial
from itertools import count
from typing import Protocol

from msgspec.structs import replace

from hiway_provenance import records
from hiway_provenance.summary import Summary
from hiway_py import protocol
from hiway_py.config import Settings
from hiway_py.master import events
from hiway_py.master.file_service import FileService
from hiway_py.master.server import Connection
from hiway_py.master.tree import Link, Tree, branches
from hiway_schedulers import Node

TICK_S = 0.25
# Counted in ticks, so that a master that was busy or suspended does not blame its workers.
_BEAT_TICKS = round(protocol.HEARTBEAT_S / TICK_S)
_MAX_SILENT_TICKS = 5 * _BEAT_TICKS
_INQUIRY_S = 4.0

Peer = Connection | Link


class Listener(Protocol):
    def hear(self, event: events.Event) -> None: ...

    def finished(self, message: protocol.Finished) -> None: ...

    def stop(self) -> None: ...

    def inquire(self, worker: int) -> None: ...

    def progress(self) -> Summary | None:
        """None while the run's last records are being kept."""


class Switchboard:
    def __init__(
        self,
        listener: Listener,
        loop: asyncio.AbstractEventLoop,
        settings: Settings,
        welcome: protocol.Welcome,
        files: FileService,
    ) -> None:
        self._listener, self._loop, self._welcome, self._files = listener, loop, welcome, files
        self._settings = settings
        self._tree = Tree(settings.workers.radix or 0, self._from_worker, self._cut, self._on_close)
        self._token: protocol.Token | None = None
        self._workers: dict[int, Peer] = {}
        self._expected: dict[int, records.WorkerGranted] = {}  # Those that have yet to call in.
        self._volunteers: dict[str, Connection] = {}  # By ticket, until they have a number.
        self._tickets = count(1)
        self._outside: set[int] = set()
        self._watchers: set[Connection] = set()
        self._tailing: dict[Connection, set[int]] = {}  # The attempts that each has asked about.
        self._peaks: dict[int, dict[int, int]] = {}
        self.connections: set[Connection] = set()
        self.accept = partial(Connection, self.connections, self._on_message, self._on_close)

    def tick(self) -> None:
        silent = []
        for worker, peer in self._workers.items():
            peer.silent_ticks += 1
            if peer.silent_ticks > _MAX_SILENT_TICKS:
                silent.append(worker)
        for worker in silent:
            self._listener.hear(events.WorkerLost(worker, "it has stopped answering"))
        self._tree.settle(most_silent_ticks=_BEAT_TICKS + 2)

    def report_progress(self) -> None:
        for watcher in self._watchers:
            self._report_to(watcher)

    def peaks(self, worker: int) -> dict[int, int]:
        return self._peaks.get(worker, {})

    def send(self, worker: int, message: protocol.Message) -> None:
        if peer := self._workers.get(worker):
            peer.send(message)

    def send_along(self, along: events.SendAlong) -> None:
        root, leaves = self._workers.get(along.root), []
        for send in along.sends:
            peer = self._workers.get(send.worker)
            if isinstance(root, Link) and isinstance(peer, Link):
                body = protocol.encode(send.message)
                leaves.append(protocol.Branch(send.worker, peer.address, body))
            else:
                self.send(send.worker, send.message)
        if isinstance(root, Link):
            root.send(protocol.Nothing(), branches(leaves, along.radix))

    def share_token(self, token: protocol.Token) -> None:
        self._token = token
        for worker in self._workers.keys() - self._outside:
            self.send(worker, token)

    def granted(self, grant: records.WorkerGranted) -> None:
        if volunteer := self._volunteers.pop(grant.container, None):
            self._outside.add(grant.worker)
            self._admit(volunteer, grant)
        else:
            self._expected[grant.worker] = grant

    def ended(self, ended: records.WorkerEnded) -> None:
        self._expected.pop(ended.worker, None)
        self._peaks.pop(ended.worker, None)
        if peer := self._workers.get(ended.worker):
            if ended.worker in self._outside:
                _dismiss(peer, ended.reason)
            else:
                peer.abort()

    def _on_message(self, connection: Connection, message: protocol.AnyMessage) -> None:
        match message:
            case protocol.Up():
                self._tree.up(message)
            case _ if connection.worker is not None:
                self._from_worker(connection, message)
            case protocol.Join():
                grant = self._expected.get(message.worker)
                self._tree.join(connection, message, self._group(grant) if grant else None)
            case protocol.Left():
                self._tree.left(message)
            case protocol.Hello():
                self._greet(connection, message)
            case protocol.FileCall() if self._settings.outside.allow:
                self._files.call(connection, message)
            case protocol.Watch():
                self._watchers.add(connection)
                self._report_to(connection)
            case protocol.Tail(worker, attempt) if worker in self._workers:
                self._tailing.setdefault(connection, set()).add(attempt)
                self.send(worker, message)
            case protocol.Tail(_, attempt):
                connection.send(protocol.Output(attempt, ""))
            case protocol.Stop():
                self._listener.stop()

    def _from_worker(self, peer: Peer, message: protocol.AnyMessage) -> None:
        hear = self._listener.hear
        match message:
            case protocol.Finished():
                self._listener.finished(message)
            case protocol.Heartbeat(disk_mb, peaks) if peer.worker in self._peaks:
                self._peaks[peer.worker] = peaks
                hear(events.DiskFree(peer.worker, disk_mb))
            case protocol.Exited(attempt):
                hear(events.AttemptExited(attempt))
            case protocol.Output(attempt):
                for client, attempts in self._tailing.items():
                    if attempt in attempts:
                        attempts.remove(attempt)
                        client.send(message)
            case protocol.DoorOpen(attempt, address) if peer.worker is not None:
                hear(events.DoorOpen(peer.worker, attempt, address))
            case protocol.Prepared(missing, probe_s, disk_mb) if peer.worker is not None:
                hear(events.WorkerJoined(peer.worker, missing, probe_s, disk_mb))
            case protocol.Branch() if peer.worker not in self._outside:
                self._send_directly(message)
            case protocol.Hello():
                self._greet(peer, message)

    def _send_directly(self, returned: protocol.Branch) -> None:
        undelivered = [returned]
        for each in undelivered:
            self.send(each.worker, protocol.decode(each.body))
            undelivered += each.branches

    def _greet(self, peer: Peer, hello: protocol.Hello) -> None:
        if hello.version != protocol.VERSION:
            _dismiss(peer, protocol.mismatch(hello.version, protocol.VERSION))
        elif hello.offer and isinstance(peer, Connection):
            self._volunteer(peer, hello.offer)
        elif hello.worker not in self._expected:
            peer.abort()
        elif self._settings.uses_relays and isinstance(peer, Connection):
            peer.send(protocol.UseRelay())
        else:
            self._admit(peer, self._expected.pop(hello.worker))

    def _volunteer(self, connection: Connection, offer: protocol.Offer) -> None:
        if not self._settings.outside.allow:
            _dismiss(connection, "the run was not started with `allow = true` under [outside]")
            return
        ticket = f"outside {next(self._tickets)}"
        self._volunteers[ticket] = connection
        facts = offer.cores, offer.memory_mb, tuple(offer.labels)
        node = Node(f"outside:{offer.host}", *facts, outside=True)
        self._listener.hear(events.Volunteered(ticket, node))

    def _admit(self, peer: Peer, grant: records.WorkerGranted) -> None:
        peer.worker, self._workers[grant.worker], self._peaks[grant.worker] = grant.worker, peer, {}
        welcome = replace(self._welcome, memory_mb=grant.memory_mb)
        if grant.worker in self._outside:
            welcome.hdfs = None
        elif self._token:
            peer.send(self._token)
        peer.send(welcome)

    def _group(self, grant: records.WorkerGranted) -> str:
        return {"": "", "host": grant.node, "rack": grant.rack}[self._settings.workers.group_by]

    def _report_to(self, watcher: Connection) -> None:
        summary = self._listener.progress()
        if summary and summary.status != "running":
            watcher.send(protocol.Progress(summary))
            watcher.close()
        elif summary and not watcher.backlog:
            watcher.send(protocol.Progress(replace(summary, answers=[])))

    def _cut(self, link: Link) -> None:
        def give_up(joins: int) -> None:
            if link.joins == joins and link.worker in self._peaks:
                self._listener.hear(events.WorkerLost(link.number, "its connection has closed"))

        self._listener.inquire(link.number)
        self._loop.call_later(_INQUIRY_S, give_up, link.joins)

    def _on_close(self, peer: Peer) -> None:
        if isinstance(peer, Connection):
            self._watchers.discard(peer)
            self._tailing.pop(peer, None)
            self._files.hang_up(peer)
            self._tree.closed(peer)
        if (worker := peer.worker) is None:
            return
        del self._workers[worker]
        lost = events.WorkerLost(worker, "its connection has closed")
        if worker in self._outside:
            self._outside.remove(worker)
            self._listener.hear(replace(lost, by_cluster=True))
        elif worker in self._peaks:  # It was not we who ended it.
            self._listener.hear(events.WorkerSilent(worker))
            self._listener.inquire(worker)
            self._loop.call_later(_INQUIRY_S, self._listener.hear, lost)


def _dismiss(peer: Peer, reason: str) -> None:
    peer.send(protocol.Farewell(reason))
    peer.close()
