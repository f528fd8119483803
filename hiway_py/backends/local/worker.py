"""The program of a worker on this machine."""

import os
import sys

from hiway_py.worker.main import work
from hiway_py.worker.slot import Site

if __name__ == "__main__":
    address, worker_id, scratch = sys.argv[1:]
    work(address, None, int(worker_id), Site(scratch, dict(os.environ), False, os.getcwd()))
