"""The program of a worker on this machine. It may be started before it is needed, so it reads
what to do from its standard input."""

import marshal
import os
import sys

from hiway_py.errors import describe
from hiway_py.worker.main import work
from hiway_py.worker.slot import Site

if __name__ == "__main__":
    try:
        address, worker_id, scratch = marshal.load(sys.stdin.buffer)
    except EOFError:  # The master has ended first.
        sys.exit()
    site = Site(scratch, f"{scratch}/cache", dict(os.environ), dict(os.environ), os.getcwd(), False)
    try:
        work(address, None, worker_id, site)
    except OSError as error:
        sys.exit(f"hiway: a worker failed: {describe(error)}")
    os._exit(0)  # The run waits for this, and nothing is left to finalize.
