"""The program of a worker on this machine. It may be started before it is needed, so it waits
for its number on standard input."""

import os
import sys

from hiway_py.errors import describe
from hiway_py.worker.main import work
from hiway_py.worker.slot import Site

if __name__ == "__main__" and (worker_id := sys.stdin.readline().strip()):
    address, scratch = sys.argv[1], f"{sys.argv[2]}-{worker_id}"
    site = Site(scratch, f"{scratch}/cache", dict(os.environ), dict(os.environ), os.getcwd(), False)
    try:
        work(address, None, int(worker_id), site)
    except OSError as error:
        sys.exit(f"hiway: a worker failed: {describe(error)}")
    os._exit(0)  # The run waits for this, and nothing is left to finalize.
