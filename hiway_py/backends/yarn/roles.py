"""The programs of the shipped package. Each imports only what it needs."""

import gc
import os
import sys
import zlib

from hiway_py import GC_THRESHOLDS
from hiway_py.backends.yarn.job import KEY_FILE, Job
from hiway_py.errors import HiwayError, describe
lazy from hiway_py.backends.yarn.application_master import serve
lazy from hiway_py.backends.yarn.jvm import Jvm
lazy from hiway_py.worker.main import work
lazy from hiway_py.worker.outside import join
lazy from hiway_py.worker.slot import Site


def master(home: str, _: dict[str, str], job: str) -> None:
    gc.set_threshold(*GC_THRESHOLDS)
    try:
        jvm = Jvm(f"{home}/py4j.jar", os.environ["CLASSPATH"], in_container=True)
        serve(jvm, Job.from_word(job), home)
    except (HiwayError, OSError) as error:
        sys.exit("".join(f"hiway: {line}\n" for line in describe(error).splitlines()))


def worker(_: str, own_environment: dict[str, str], address: str, worker_id: str) -> None:
    # YARN keeps these folders, one on each disk, until the application ends. Sandboxes link to the
    # cache, so all workers of a run choose the same disk.
    disks = sorted(os.environ["LOCAL_DIRS"].split(","))
    ours = f"{disks[zlib.crc32(address.encode()) % len(disks)]}/hiway"
    os.makedirs(ours, 0o700, exist_ok=True)
    scratch = f"{ours}/{'-'.join(os.environ['CONTAINER_ID'].split('_')[-2:])}"
    site = Site(scratch, f"{ours}/cache", dict(os.environ), own_environment, os.getcwd(), True)
    try:
        work(address, os.path.abspath(KEY_FILE), int(worker_id), site)
    except OSError as error:
        sys.exit(f"hiway: the worker of the master at {address} failed: {describe(error)}")


def outside(_: str, own_environment: dict[str, str], *words: str) -> None:
    try:
        join(words, own_environment)
    except (HiwayError, OSError) as error:
        sys.exit(error.report() if isinstance(error, HiwayError) else f"error: {describe(error)}")
    except KeyboardInterrupt:
        sys.exit(130)
