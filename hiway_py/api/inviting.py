"""Letting a machine outside the cluster work for a run."""

import os
import time

from hiway_py.api.runs import Run
from hiway_py.config import Settings, from_data
from hiway_py.errors import HiwayError
lazy from hiway_py.backends.yarn.inviting import write_invitation


def invite(run: Run, folder: str | os.PathLike[str]) -> None:
    """Make a private folder with `join.json`, and a `worker` that needs nothing installed.

    Waits until the run has a master.
    """
    if run.started.backend != "yarn" or not from_data(run.started.settings, Settings).outside.allow:
        hint = "start it with --on yarn, and with `allow = true` under [outside]"
        raise HiwayError(f"run {run.id} takes no outside workers", hint=hint)
    if os.path.lexists(folder):
        raise HiwayError(f"{folder} exists", hint="remove it, or choose another name")
    while run.status().status == "running":
        if address := run.folder.master_address():
            write_invitation(run.folder, address, os.fspath(folder))
            return
        time.sleep(0.2)
    raise HiwayError(f"run {run.id} has ended")
