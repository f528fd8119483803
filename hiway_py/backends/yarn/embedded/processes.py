"""Finding and ending the processes of a cluster.

They are known by a variable in their environment, not by a stored process id, which another
process may have by now. That also finds the containers of a NodeManager that has died.
"""

import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import psutil

MEMBER_VARIABLE = "HIWAY_CLUSTER_MEMBER"


def members(home: Path) -> set[psutil.Process]:
    """The daemons and containers of the cluster in this folder, and all that they started."""
    found = set()
    for pid in psutil.pids():
        with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
            process = psutil.Process(pid)
            if process not in found and process.environ().get(MEMBER_VARIABLE) == str(home):
                found |= {process, *process.children(recursive=True)}
    return {process for process in found if process.pid != os.getpid()}


def member_running(home: Path, command: list[str]) -> psutil.Process | None:
    # Oldest first: a child that is being forked shows its parent's command for a moment.
    for process in sorted(members(home), key=psutil.Process.create_time):
        with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
            if process.cmdline() == command:
                return process
    return None


def kill_members(home: Path) -> bool:
    """Says whether there were any."""
    # All are frozen before any dies, so that none can start a child that we would not find.
    frozen: set[psutil.Process] = set()
    while running := members(home) - frozen:
        for process in running:
            with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
                process.suspend()
        frozen |= running
    kill(frozen)
    return bool(frozen)


def kill(processes: Collection[psutil.Process]) -> None:
    """Returns when they are dead."""
    dying = []
    for process in processes:
        with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
            process.kill()
            dying.append(process)
    while dying:
        _, unreaped = psutil.wait_procs(dying, timeout=0.1)
        dying = [process for process in unreaped if not _is_dead(process)]


def _is_dead(process: psutil.Process) -> bool:
    # A zombie stays one for ever where process 1 reaps nothing, as in many Docker containers.
    try:
        return process.status() == psutil.STATUS_ZOMBIE and process.num_threads() == 1
    except psutil.NoSuchProcess:
        return True
