"""A worker on a machine outside the cluster. The shipped package starts it too, so the standard
library reads its options."""

import argparse
import os
import socket
import sys
import tempfile
from collections.abc import Mapping, Sequence

import msgspec

from hiway_py import protocol
from hiway_py.config import Megabytes
from hiway_py.errors import HiwayError, describe
from hiway_py.storage.local import LocalFileSystem
from hiway_py.text import read_source
from hiway_py.worker.machine import cores_and_memory_mb
from hiway_py.worker.main import work
from hiway_py.worker.slot import Site


class JoinFile(msgspec.Struct):
    hiway_join: int  # The version of the protocol.
    run: str
    address: str
    key: str


def join(words: Sequence[str], own_environment: Mapping[str, str]) -> None:
    options = _parser().parse_args(words)
    invitation = _read(options.join)
    cores, memory_mb = cores_and_memory_mb()
    offer = protocol.Offer(
        options.name, options.slots or cores, int(options.memory or memory_mb), options.label
    )
    scratch = tempfile.mkdtemp(prefix="hiway-worker-", dir=options.scratch)
    key_file = f"{scratch}/run.pem"
    LocalFileSystem().write(key_file, [invitation.key.encode()])
    site = Site(
        *(scratch, f"{scratch}/cache", dict(os.environ), own_environment, os.getcwd()),
        in_container=bool(options.memory),
    )
    print(f"Joining run {invitation.run} with {offer.cores} slots", file=sys.stderr)
    try:
        worker = work(invitation.address, key_file, 0, site, offer)
    except OSError as error:
        if error.filename:  # The fault is on this machine.
            raise
        hint = "the run may have ended, or have a new master; ask for a new join file"
        message = f"cannot reach the master at {invitation.address}: {describe(error)}"
        raise HiwayError(message, hint=hint) from None
    finally:
        LocalFileSystem().delete(scratch)
    farewell = worker.farewell
    if not worker.was_welcomed:
        raise HiwayError(f"the master has refused this worker: {farewell or 'it gave no reason'}")
    print(f"The worker has ended: {farewell or 'the master is gone'}", file=sys.stderr)


def _read(path: str) -> JoinFile:
    try:
        invitation = msgspec.json.decode(read_source(path).text, type=JoinFile)
    except msgspec.DecodeError as error:
        hint = "`hiway invite RUN FOLDER` makes one"
        raise HiwayError(f"{path} is not a join file: {error}", hint=hint) from None
    if os.stat(path).st_mode & 0o077:
        raise HiwayError(f"others can read {path}, and so the run's secret", hint="chmod 600 it")
    if invitation.hiway_join != protocol.VERSION:
        raise HiwayError(protocol.mismatch(protocol.VERSION, invitation.hiway_join))
    return invitation


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "hiway worker",
        description="Add this machine to a run on YARN, until the run has no more use for it.",
        epilog="Example: hiway worker --join invitation/join.json --slots 8 --label gpu",
    )
    add = parser.add_argument
    add("--join", metavar="FILE", required=True, help="the join file from `hiway invite`")
    add("--slots", metavar="N", type=_count, help="the cores to offer; by default all")
    add("--memory", metavar="SIZE", type=_size, help='such as "64 GB"; by default all')
    add("--label", action="append", default=[], help="for `requires`; may be repeated")
    add("--name", default=socket.gethostname(), help="for the record; by default the host's")
    add("--scratch", metavar="DIR", help="where tasks run; by default $TMPDIR")
    return parser


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError("expected a number from 1 up")
    return int(text)


def _size(text: str) -> Megabytes:
    try:
        return Megabytes.parse(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
