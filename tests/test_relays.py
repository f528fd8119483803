"""Real relays and the master's switchboard, with the test in the place of the workers."""

import asyncio
import socket
from contextlib import AsyncExitStack
from unittest.mock import Mock

import pytest

from hiway_provenance.records import WorkerGranted
from hiway_py import protocol, tls
from hiway_py.config import Settings, Workers
from hiway_py.master.events import Send, SendAlong
from hiway_py.master.switchboard import Switchboard
from hiway_py.worker.relay import Relay


async def next_message(reader):
    return protocol.decode(await reader.readexactly(int.from_bytes(await reader.readexactly(4))))


async def connect(stack, key_file, count):
    """The switchboard, and by number what each worker hears after its welcome."""
    loop, readers = asyncio.get_running_loop(), {}
    server, client = (tls.context(key_file, server=each) for each in (True, False))
    welcome = protocol.Welcome("run", "store", None, {}, 0, 1.0)
    board = Switchboard(Mock(), loop, Settings(workers=Workers(radix=count)), welcome, Mock())
    port = await loop.create_server(board.accept, "127.0.0.1", 0, ssl=server)
    stack.callback(port.close)
    for number in range(1, count + 1):
        board.granted(WorkerGranted(number, "container", "127.0.0.1", 1, 1024))
        ours, theirs = socket.socketpair()
        relay = Relay(number, f"127.0.0.1:{port.sockets[0].getsockname()[1]}", server, client)
        stack.push_async_callback(
            asyncio.wait, [loop.create_task(relay.serve(theirs, "127.0.0.1"))]
        )
        readers[number], writer = await asyncio.open_connection(sock=ours)
        stack.callback(writer.close)
        writer.write(protocol.frame(protocol.Hello(protocol.VERSION, number)))
        assert isinstance(await next_message(readers[number]), protocol.Welcome)
    return board, readers


@pytest.mark.parametrize(("radix", "unreachable"), [(1, 2), (1, 4), (2, 2), (2, 6)])
def test_a_host_that_another_cannot_reach_hears_from_the_master_as_do_those_below_it(
    tmp_path, radix, unreachable
):
    (key_file := tmp_path / "key").write_bytes(tls.new_key())
    sends = [Send(number, protocol.Release(100 + number)) for number in range(2, 7)]

    async def spread():
        async with asyncio.timeout(20), AsyncExitStack() as stack:
            board, readers = await connect(stack, str(key_file), 6)
            refusing = stack.enter_context(socket.socket())
            refusing.bind(("127.0.0.1", 0))
            board._workers[unreachable].address = f"127.0.0.1:{refusing.getsockname()[1]}"
            board.send_along(SendAlong(1, radix, sends))
            return [Send(each.worker, await next_message(readers[each.worker])) for each in sends]

    assert asyncio.run(spread()) == sends
