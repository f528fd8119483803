"""A run as one web page."""

import time
from pathlib import Path

from hiway_py.api.runs import Run
from hiway_py.api.starting import PathLike
lazy from hiway_py.web import page
lazy from hiway_py.web.reader import Reader


def report(run: Run, out: PathLike | None = None) -> Path:
    """Write the run, as far as it has come, as a page that needs no network, and return its path.

    `out` is hiway-report-RUN.html by default. An earlier report is replaced, and no other file.
    """
    path = page.destination(f"hiway-report-{run.id}.html" if out is None else out)
    run.status()  # Ends the journal of a run whose master is gone.
    page.write(path, [Reader(run.store, run.id).catch_up().since(now=time.time())])
    return path
