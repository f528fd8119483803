"""The connections that workers and clients make to the master."""

import asyncio
from collections.abc import Callable

import msgspec

from hiway_py import protocol
from hiway_py.protocol import AnyMessage, Message


class Connection(asyncio.BufferedProtocol):
    """Only a holder of the run's secret gets this far: TLS or a private folder has seen to it."""

    _transport: asyncio.Transport

    def __init__(
        self,
        open_connections: set[Connection],
        on_message: Callable[[Connection, AnyMessage], None],
        on_close: Callable[[Connection], None],
    ) -> None:
        self._open_connections = open_connections
        self._on_message = on_message
        self._on_close = on_close
        self._buffer = memoryview(bytearray(2**15))
        self._frames = protocol.Frames()
        self.worker: int | None = None
        self.silent_ticks = 0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = transport  # type: ignore[assignment]
        self._open_connections.add(self)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        self.silent_ticks = 0
        try:
            messages = [protocol.decode(body) for body in self._frames.feed(self._buffer[:nbytes])]
        except msgspec.DecodeError:
            self.abort()
            return
        for message in messages:
            self._on_message(self, message)

    def connection_lost(self, exc: Exception | None) -> None:
        self._open_connections.discard(self)
        self._on_close(self)

    @property
    def backlog(self) -> int:
        return self._transport.get_write_buffer_size()

    def send(self, message: Message) -> None:
        if not self._transport.is_closing():
            self._transport.write(protocol.frame(message))

    def close(self) -> None:
        """After sending what is queued."""
        self._transport.close()

    def abort(self) -> None:
        self._transport.abort()
