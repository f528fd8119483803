"""The program of a worker on this machine."""

import os
import sys

from hiway_py.errors import describe
from hiway_py.worker.main import work
from hiway_py.worker.slot import Site

if __name__ == "__main__":
    address, worker_id, scratch = sys.argv[1:]
    site = Site(scratch, f"{scratch}/cache", dict(os.environ), dict(os.environ), os.getcwd(), False)
    try:
        work(address, None, int(worker_id), site)
    except OSError as error:
        sys.exit(f"hiway: a worker failed: {describe(error)}")
