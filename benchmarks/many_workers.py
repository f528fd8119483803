#!/usr/bin/env python3
"""The real master, with its journal and TLS, against thousands of workers that only talk.

They answer each task after a pause, and run in one other process, each with the real relay if
there is a tree. A third process asks for the status all the while. Figures are taken between 10%
and 90% of the tasks.
"""

import argparse
import asyncio
import gc
import multiprocessing
import os
import random
import resource
import socket
import statistics
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

import hiway_py
from hiway_provenance.records import Report, Usage, WorkerGranted
from hiway_py import api, protocol, tls
from hiway_py.master import events
from hiway_py.master.driver import Driver
from hiway_py.storage.mounts import Mounts
from hiway_py.storage.run_folder import RunFolder
from hiway_py.storage.store import Store
from hiway_py.worker.relay import Relay
from hiway_schedulers import Node

WORKFLOW = """
def numbers() -> <is : [Str]> in Bash *{ }*
def work( i : Str ) -> <o : Str> in Bash *{ }*
def gather( os : [Str] ) -> <o : Str> in Bash *{ }*
( gather( os = for i <- ( numbers() | is ) do ( work( i = i ) | o ) : Str end ) | o );
"""
KEY = "run.pem"


class Talker(asyncio.Protocol):
    def __init__(self, number: int, options: argparse.Namespace) -> None:
        self.number, self.options, self.frames = number, options, protocol.Frames()
        self.loop = asyncio.get_running_loop()
        self.closed = self.loop.create_future()

    def connection_made(self, transport: asyncio.Transport) -> None:
        self.transport = transport
        self.send(protocol.Hello(protocol.VERSION, self.number))

    def connection_lost(self, error: Exception | None) -> None:
        self.closed.set_result(None)

    def send(self, message: protocol.Message) -> None:
        if not self.transport.is_closing():
            self.transport.write(protocol.frame(message))

    def beat(self) -> None:
        self.send(protocol.Heartbeat(10**6, {}))
        self.loop.call_later(protocol.HEARTBEAT_S, self.beat)

    def data_received(self, data: bytes) -> None:
        for message in map(protocol.decode, self.frames.feed(data)):
            if isinstance(message, protocol.Welcome):
                self.send(protocol.Prepared([], 0.0, 10**6))
                self.loop.call_later(random.uniform(0, protocol.HEARTBEAT_S), self.beat)
            elif isinstance(message, protocol.Launch):
                pause, outputs = self.options.task_s * random.uniform(0.5, 1.5), {"o": "done"}
                if message.function.name == "numbers":  # Long enough for all to join.
                    pause, outputs = (
                        self.options.workers / 150,
                        {"is": [*map(str, range(self.options.tasks))]},
                    )
                report = Report("succeeded", Usage(run_s=pause), outputs)
                self.loop.call_later(pause, self.send, protocol.Finished(message.attempt, report))


async def talk(address: str, options: argparse.Namespace) -> None:
    server, client = (tls.context(KEY, server=each) for each in (True, False))
    loop, (host, port) = asyncio.get_running_loop(), address.split(":")

    async def worker(number: int) -> None:
        await asyncio.sleep(number / 400)
        talker = Talker(number, options)
        if options.radix:
            ours, theirs = socket.socketpair()
            await loop.create_connection(lambda: talker, sock=ours)
            await Relay(number, address, server, client).serve(theirs, host)
        else:
            await loop.create_connection(lambda: talker, host, int(port), ssl=client)
        await talker.closed

    await asyncio.gather(*map(worker, range(1, options.workers + 1)))


def ask(address: str, master: int, options: argparse.Namespace) -> None:
    process, port, samples = psutil.Process(master), int(address.split(":")[1]), []
    connections = 0
    while True:
        began = time.perf_counter()
        with suppress(OSError), (channel := protocol.connect(address, KEY, 30)).socket:
            channel.send(protocol.Watch())
            summary = next(iter(channel)).summary
        waited, done = time.perf_counter() - began, summary.tasks.ran
        if done > 0.9 * options.tasks:
            break
        if done > 0.1 * options.tasks:
            samples.append((waited, done, sum(process.cpu_times()[:2]), time.perf_counter()))
        time.sleep(0.02)
    connections = sum(
        each.laddr.port == port and each.status == "ESTABLISHED"
        for each in process.net_connections()
    )
    done, cpu_s, wall_s = (samples[-1][i] - samples[0][i] for i in (1, 2, 3))
    waits = statistics.quantiles([1000 * each[0] for each in samples], n=100, method="inclusive")
    print(
        f"radix {options.radix or '-':>2}: {connections:,} connections, {done / cpu_s:,.0f} tasks per second of the master's CPU"
        f" ({done / wall_s:,.0f} per second, CPU {cpu_s / wall_s:.0%}); status in {waits[49]:.0f} ms,"
        f" 99% in {waits[98]:.0f} ms, of {len(samples)}"
    )


class Provider:
    def __init__(self, workers: int) -> None:
        self.nodes = [Node(f"node-{number}", 1, 4096) for number in range(workers)]
        self.all_asked_for = multiprocessing.Event()

    def start(self, post) -> None:
        self.post = post
        post(events.Capacity(self.nodes[0], self.nodes, whole_nodes=True))

    def request(self, request) -> None:
        self.post(WorkerGranted(request.worker, "", request.node, 1, 4096))
        if request.worker == len(self.nodes):
            threading.Timer(0.5, self.all_asked_for.set).start()

    def release(self, worker: int) -> None:
        pass

    inquire = release


def measure(options: argparse.Namespace) -> None:
    multiprocessing.set_start_method("fork")  # Its processes run closures.
    chosen = {"on": "yarn", "scheduler": {"name": options.scheduler}}
    chosen["workers"] = {"radix": options.radix} if options.radix else {}
    submission = api.prepare("main.cfl", settings=api.load_settings(None, chosen))
    folder = RunFolder(Store(os.path.abspath("store"), Mounts()), submission.started.run)
    listener, provider = socket.create_server(("127.0.0.1", 0)), Provider(options.workers)
    address, master = f"127.0.0.1:{listener.getsockname()[1]}", os.getpid()
    parts = (lambda: asyncio.run(talk(address, options)), lambda: ask(address, master, options))
    others = [
        multiprocessing.Process(
            target=lambda part=part: provider.all_asked_for.wait() and part(), daemon=True
        )
        for part in parts
    ]
    for process in others:
        process.start()
    driver = Driver(folder, [submission.started], submission.workflow, provider)
    summary = driver.serve(listener, address, tls.context(KEY, server=True))
    assert (summary.status, summary.tasks.ran) == ("succeeded", options.tasks + 2), summary.error
    others[1].join()
    others[0].kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=2000)
    parser.add_argument("--tasks", type=int, default=60_000)
    parser.add_argument("--task-s", type=float, default=0.6)
    parser.add_argument("--radix", type=int, default=0)
    parser.add_argument("--scheduler", default="adaptive")
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    gc.set_threshold(*hiway_py.GC_THRESHOLDS)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        Path("main.cfl").write_text(WORKFLOW)
        Path(KEY).write_bytes(tls.new_key())
        measure(parser.parse_args())


if __name__ == "__main__":
    main()
