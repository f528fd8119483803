"""The messages between the master and its workers and clients, and how they are framed."""

import socket
from collections.abc import Iterator
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from hiway_provenance.records import Report
from hiway_provenance.summary import Summary
from hiway_provenance.values import File, Function, Plain
from hiway_py.storage.mounts import HdfsAccess
from hiway_py.storage.store import Contents
lazy from hiway_py.tls import context

VERSION = 1
HEARTBEAT_S = 2.0
_HEADER_BYTES = 4


class Message(Struct, tag=True, array_like=True):
    pass


class Offer(Struct):
    """What an outside worker brings."""

    host: str
    cores: Annotated[int, Meta(ge=1)]
    memory_mb: Annotated[int, Meta(ge=1)]
    labels: list[str]


class Hello(Message):
    """A worker's first message. Every version must keep this and `Farewell` readable."""

    version: int
    worker: int
    offer: Offer | None = None


class Farewell(Message):
    reason: str


def mismatch(worker: int, master: int) -> str:
    return f"this worker speaks protocol version {worker}, and the master version {master}"


class Welcome(Message):
    run: str
    store: str
    hdfs: HdfsAccess | None
    interpreters: dict[str, str]  # By language, for those that the workflow uses.
    cache_bytes: int  # 0 for no limit of its own.
    fill_limit: float  # The share of a disk beyond which YARN calls it bad.
    memory_mb: int = 0  # Of this worker's container.


class Token(Message):
    """For HDFS under Kerberos. It comes before `Welcome`, and again whenever it is replaced."""

    text: str


class Prepared(Message):
    """The worker can take tasks."""

    missing_languages: list[str]
    probe_s: float
    disk_mb: int


class Host(Struct):
    name: str
    slots: int
    door: str  # Empty for the first.


class Share(Struct):
    """One host's part of a parallel task. A limit of 0 is none."""

    attempt: int  # That of the whole task.
    slots: int
    hosts: list[Host]  # Only the first, which runs the script, is told them.
    threaded: bool
    one_start_per_host: bool
    host_limit_mb: int
    first_limit_mb: int
    remote_limit_mb: int


class Launch(Message):
    attempt: int
    line: int  # The attempt that began the line in which it waits for a slot, or 0.
    cores: int
    memory_mb: int
    function: Function
    arguments: dict[str, Plain]
    inputs: dict[str, File]  # By name in the sandbox.
    prefix: str  # For the names of outputs.
    environment: dict[str, str]
    software: list[File]
    time_limit_s: float  # 0 for none.
    disk_mb: int  # Likewise.
    temporary: bool
    private_inputs: bool  # Copy even large inputs, as the task may want to change them.
    contents: Contents = {}
    share: Share | None = None


class DoorOpen(Message):
    """A host of a parallel task has its inputs, and takes remote starts."""

    attempt: int
    address: str


class Release(Message):
    """The script of the parallel task has ended. Answered with `Finished`."""

    attempt: int


class Exited(Message):
    """The script has ended, and large outputs are about to be stored. Its core is free."""

    attempt: int


class Finished(Message):
    attempt: int
    report: Report
    contents: Contents = {}
    hashed: dict[str, str] = {}  # For the provisional hashes of its inputs.


class Prefetch(Message):
    """Fill the node's cache for a task that is about to be launched there."""

    files: list[File]


class Prefetched(Message):
    pass


class Abort(Message):
    attempt: int


class Heartbeat(Message):
    disk_mb: int
    peaks: dict[int, int]  # Bytes of memory, by attempt.


class Watch(Message):
    """A client's first message. It is sent `Progress` until the run ends."""


class Stop(Message):
    """A client asks for the run to end."""


class Tail(Message):
    """A client asks what an attempt has printed so far. The master passes it on."""

    worker: int
    attempt: int


class Output(Message):
    attempt: int
    log: str


class Progress(Message):
    summary: Summary


class FileCall(Message):
    """From an outside worker. A write is one call for each chunk, and a last one without data."""

    operation: str
    location: str
    offset: int = 0
    length: int = 0
    data: bytes = b""


class FileReply(Message):
    data: bytes = b""
    errno: int = 0
    error: str = ""


# Between relays and the master. The messages of workers are wrapped in `Up` and `Down`.


class UseRelay(Message):
    """The answer to `Hello`, which is to be said again through a relay."""


class Join(Message):
    """A relay's first message on each connection. The master is parent 0."""

    worker: int
    address: str
    parent: int


class Attach(Message):
    parent: int
    address: str


class Left(Message):
    worker: int
    parent: int


class Branch(Message):
    """A message for the worker at this address, and those for its relay to pass on.

    A relay that cannot reach the address returns it to the master."""

    worker: int
    address: str
    body: bytes
    branches: list[Branch] = []


class Nothing(Message):
    """The body of a `Down` that is only for spreading."""


class Up(Message):
    worker: int
    number: int
    heard: int
    body: bytes


class Down(Message):
    route: list[int]
    number: int
    heard: int
    body: bytes
    spread: list[Branch]


AnyMessage = (
    Hello
    | Farewell
    | Welcome
    | Token
    | Prepared
    | Launch
    | DoorOpen
    | Release
    | Exited
    | Finished
    | Prefetch
    | Prefetched
    | Abort
    | Heartbeat
    | Watch
    | Stop
    | Progress
    | Tail
    | Output
    | FileCall
    | FileReply
    | UseRelay
    | Join
    | Attach
    | Left
    | Branch
    | Up
    | Down
)

_encoder = msgspec.msgpack.Encoder()
encode = _encoder.encode
decode = msgspec.msgpack.Decoder(AnyMessage).decode
NOTHING = encode(Nothing())


def framed(body: bytes | bytearray) -> bytes:
    return len(body).to_bytes(_HEADER_BYTES) + body


def frame(message: Message) -> bytearray:
    buffer = bytearray()
    _encoder.encode_into(message, buffer, _HEADER_BYTES)
    buffer[:_HEADER_BYTES] = (len(buffer) - _HEADER_BYTES).to_bytes(_HEADER_BYTES)
    return buffer


class Frames:
    """Cuts a stream of bytes into the bodies of its frames."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes | memoryview) -> Iterator[bytearray]:
        buffer = self._buffer
        buffer += data
        while len(buffer) >= _HEADER_BYTES:
            end = _HEADER_BYTES + int.from_bytes(buffer[:_HEADER_BYTES])
            if len(buffer) < end:
                return
            body = buffer[_HEADER_BYTES:end]
            del buffer[:end]
            yield body


class Channel:
    """One end of a blocking connection."""

    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self._frames = Frames()

    def send(self, message: Message) -> None:
        self.socket.sendall(frame(message))

    def forward(self, body: bytearray) -> None:
        self.socket.sendall(framed(body))

    def receive(self) -> list[bytearray]:
        """The frames that one read completes. Raises ConnectionError at the end."""
        data = self.socket.recv(65536)
        if not data:
            raise ConnectionResetError
        return list(self._frames.feed(data))

    def __iter__(self) -> Iterator[AnyMessage]:
        while True:
            yield from map(decode, self.receive())


def connect(address: str, key_file: str | None, timeout: float) -> Channel:
    """Reach a master: at the path of a Unix socket, or at `host:port` with the run's key."""
    if key_file is None:
        connection = socket.socket(socket.AF_UNIX)
        try:
            connection.connect(address)
        except OSError:
            connection.close()
            raise
        return Channel(connection)
    host, _, port = address.rpartition(":")
    connection = socket.create_connection((host, int(port)), timeout)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    secured = context(key_file, server=False).wrap_socket(connection)
    secured.settimeout(None)
    return Channel(secured)
