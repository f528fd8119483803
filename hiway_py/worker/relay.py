"""A process beside a worker that carries its messages, and those of the workers below it.

For others it only passes frames on, and keeps nothing. When it loses its way up, it drops them,
and each asks the master for a new place.
"""

import asyncio
import os
import socket
import ssl
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from hiway_py import protocol, tls
from hiway_py.protocol import Attach, Branch, Down, Join, Left, Message, Up
from hiway_py.session import Session

_MOST_SILENT_BEATS = 2  # Then it moves, before the master would give it up.
_CONNECT_S = 3.0
_MASTER_PATIENCE_S = 30.0


class _Wire(asyncio.Protocol):
    transport: asyncio.Transport

    def __init__(
        self,
        on_frame: Callable[[_Wire, bytearray], None],
        on_close: Callable[[_Wire], None] = lambda _: None,
    ) -> None:
        self._on_frame, self._on_close = on_frame, on_close
        self._frames = protocol.Frames()
        self.child: int | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = transport  # type: ignore[assignment]

    def data_received(self, data: bytes) -> None:
        for body in self._frames.feed(data):
            self._on_frame(self, body)

    def connection_lost(self, exc: Exception | None) -> None:
        self._on_close(self)

    def send(self, message: Message) -> None:
        self.forward(protocol.encode(message))

    def forward(self, body: bytes | bytearray) -> None:
        if not self.transport.is_closing():
            self.transport.write(protocol.framed(body))


class Relay:
    def __init__(
        self, number: int, master: str, server: ssl.SSLContext, client: ssl.SSLContext
    ) -> None:
        self._number, self._master = number, master
        self._server, self._client = server, client
        self._session = Session[bytes]()
        self._up: _Wire | None = None
        self._children: dict[int, _Wire] = {}
        self._silent_beats = 0
        self._errands: set[asyncio.Task[None]] = set()

    async def serve(self, worker: socket.socket, host: str) -> None:
        """Until the worker has gone, or the master wants no more of it."""
        loop = self._loop = asyncio.get_running_loop()
        self._turn: asyncio.Future[Attach | None] = loop.create_future()
        below = partial(_Wire, self._from_below, self._on_close)
        listener = await loop.create_server(below, host, 0, ssl=self._server, backlog=1024)
        self._address = f"{host}:{listener.sockets[0].getsockname()[1]}"
        gone = loop.create_future()
        beside = partial(_Wire, lambda _, body: self._say(bytes(body)), gone.set_result)
        _, self._worker = await loop.create_connection(beside, sock=worker)
        duties = [gone, loop.create_task(self._stay_attached()), loop.create_task(self._beat())]
        await asyncio.wait(duties, return_when=asyncio.FIRST_COMPLETED)
        for duty in duties[1:]:
            duty.cancel()
        listener.close()
        for wire in (self._worker, self._up, *self._children.values()):
            if wire:
                wire.transport.close()

    async def _stay_attached(self) -> None:
        direct = place = Attach(0, self._master)
        while True:
            self._turn, moved = self._loop.create_future(), None
            with suppress(OSError):
                patience_s = _CONNECT_S if place.parent else _MASTER_PATIENCE_S
                up = await self._connect(place.address, patience_s, self._from_above)
                self._up, self._silent_beats, self._has_parent = up, 0, bool(place.parent)
                up.send(Join(self._number, self._address, place.parent))
                for number, body in self._session.unconfirmed:
                    up.send(Up(self._number, number, self._session.heard, body))
                moved, self._up = await self._turn, None
                for wire in (up, *self._children.values()):
                    wire.transport.abort()
            if not moved and not place.parent:
                return
            place = moved or direct

    async def _connect(
        self, address: str, patience_s: float, on_frame: Callable[[_Wire, bytearray], None]
    ) -> _Wire:
        host, _, port = address.rpartition(":")
        wire = _Wire(on_frame, self._on_close)
        connecting = self._loop.create_connection(lambda: wire, host, int(port), ssl=self._client)
        await asyncio.wait_for(connecting, patience_s)
        return wire

    async def _beat(self) -> None:
        while True:
            await asyncio.sleep(protocol.HEARTBEAT_S)
            if self._up:
                if self._has_parent and self._silent_beats >= _MOST_SILENT_BEATS:
                    self._leave(None)
                self._up.send(Up(self._number, 0, self._session.heard, b""))
                self._silent_beats += 1

    def _leave(self, place: Attach | None) -> None:
        if not self._turn.done():
            self._turn.set_result(place)

    def _say(self, body: bytes) -> None:
        number = self._session.add(body)
        if self._up:
            self._up.send(Up(self._number, number, self._session.heard, body))

    def _from_above(self, _: _Wire, body: bytearray) -> None:
        self._silent_beats = 0
        match protocol.decode(body):
            case Down(route) as down if route[-1] == self._number:
                if self._session.accept(down.number, down.heard):
                    self._deliver(down.body, down.spread)
            case Down(route) if self._number in route:
                if child := self._children.get(route[route.index(self._number) + 1]):
                    child.forward(body)
            case Attach() as place:
                self._leave(place)

    def _from_below(self, wire: _Wire, body: bytearray) -> None:
        if wire.child is None:
            match protocol.decode(body):
                case Branch() as branch:
                    self._deliver(branch.body, branch.branches)
                    return
                case Join(worker):
                    wire.child, self._children[worker] = worker, wire
        if self._up:
            self._up.forward(body)
        else:
            wire.transport.abort()

    def _on_close(self, wire: _Wire) -> None:
        if wire is self._up:
            self._leave(None)
        elif wire.child is not None and self._children.get(wire.child) is wire:
            del self._children[wire.child]
            if self._up:
                self._up.send(Left(wire.child, self._number))

    def _deliver(self, body: bytes, spread: list[Branch]) -> None:
        if body != protocol.NOTHING:
            self._worker.forward(body)
        for branch in spread:
            self._errands.add(errand := self._loop.create_task(self._pass_on(branch)))
            errand.add_done_callback(self._errands.discard)

    async def _pass_on(self, branch: Branch) -> None:
        try:
            peer = await self._connect(branch.address, _CONNECT_S, lambda *_: None)
        except OSError:
            self._say(protocol.encode(branch))  # Only the master can tell whether it is lost.
        else:
            peer.send(branch)
            peer.transport.close()


def fork_relay(number: int, master: str, key_file: str, host: str) -> tuple[int, socket.socket]:
    """Returns its process, and what the worker is to take for its connection to the master."""
    ours, theirs = socket.socketpair()
    if pid := os.fork():
        theirs.close()
        return pid, ours
    try:
        ours.close()
        contexts = (tls.context(key_file, server=each) for each in (True, False))
        asyncio.run(Relay(number, master, *contexts).serve(theirs, host))
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)
