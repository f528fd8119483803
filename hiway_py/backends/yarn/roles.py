"""The two programs that run in containers. Each imports only what it needs."""

import os
import sys

from hiway_py.backends.yarn.job import KEY_FILE, Job
from hiway_py.errors import HiwayError, describe


def master(home: str, job: str) -> None:
    from hiway_py.backends.yarn.jvm import Jvm

    try:
        jvm = Jvm(f"{home}/py4j.jar", os.environ["CLASSPATH"], own_session=False)
        from hiway_py.backends.yarn.application_master import serve

        serve(jvm, Job.from_word(job))
    except (HiwayError, OSError) as error:
        sys.exit("".join(f"hiway: {line}\n" for line in describe(error).splitlines()))


def worker(_: str, address: str, worker_id: str) -> None:
    from hiway_py.worker.main import work
    from hiway_py.worker.slot import Site

    site = Site(os.path.abspath("scratch"), dict(os.environ), True, os.getcwd())
    try:
        work(address, os.path.abspath(KEY_FILE), int(worker_id), site)
    except OSError as error:
        sys.exit(f"hiway: the worker of the master at {address} failed: {describe(error)}")
