"""Checking and starting workflows."""

import getpass
import os
import platform
import socket
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import hiway_py
from hiway_provenance.records import Definition, RunStarted
from hiway_py import languages
from hiway_py.api.runs import Run, result_folder
from hiway_py.backends.base import Submission
from hiway_py.backends.yarn.site import mounts_for
from hiway_py.config import Settings, to_data
from hiway_py.config_files import check_task_tables, load_settings
from hiway_py.languages.given import Given
from hiway_py.master.plugins import find_scheduler
from hiway_py.storage.layout import check_pattern
from hiway_py.storage.paths import is_hdfs
from hiway_py.storage.run_folder import new_run_id
lazy from hiway_py.backends.local import client as local
lazy from hiway_py.backends.yarn import client as yarn
lazy from hiway_py.languages import parameter_files

PathLike = str | os.PathLike[str]


def read_parameters(file: PathLike) -> dict[str, Given]:
    """The `parameters` in a TOML, JSON or YAML file. Each remembers its file, for relative paths
    and for errors, so they can be mixed with others: `read_parameters(file) | {"k": 4}`."""
    return parameter_files.read_parameters(os.fspath(file))


def check(workflow: PathLike, parameters: Mapping[str, Any] | None = None) -> None:
    """Parse and check a workflow; run nothing. Raises HiwayError."""
    languages.load(os.fspath(workflow), parameters or {}, os.getcwd(), None, mounts_for)


def prepare(
    workflow: PathLike,
    parameters: Mapping[str, Any] | None = None,
    *,
    settings: Settings | None = None,
    data_dir: PathLike = ".",
    out: PathLike | None = None,
    layout: str | None = None,
    resume: bool = False,
    synthetic: float | None = None,
    command: Sequence[str] = (),
    warn: Callable[[str], None] = lambda _: None,
) -> Submission:
    """Read and check all that a run needs, for `start` or `dry_run`. Nothing is written.

    With `synthetic`, stand-ins take that multiple of the runtimes that the workflow records.
    """
    settings = settings or load_settings()
    data_dir = os.fspath(data_dir)
    data_dir = data_dir if is_hdfs(data_dir) else os.path.abspath(data_dir)
    definition, evaluation = languages.load(
        os.fspath(workflow), parameters or {}, data_dir, synthetic, mounts_for
    )
    check_task_tables(settings, {function.name for function in evaluation.functions()})
    for warning in languages.require_runnable(definition, evaluation):
        warn(warning)
    started = first_record(definition, settings, out, layout or "")
    started.resume, started.command = resume, list(command)
    return Submission(started, evaluation, settings)


def start(submission: Submission, *, detach: bool = False) -> Run:
    """Unless the run is detached or on YARN, it ends when this process does."""
    if submission.settings.on == "yarn":
        return Run(yarn.start(submission))
    return Run(local.start(submission, detach=detach))


def first_record(
    definition: Definition, settings: Settings, out: PathLike | None, layout: str
) -> RunStarted:
    if layout:
        check_pattern(layout, definition.sources)
    run = new_run_id()
    return RunStarted(
        run=run,
        user=getpass.getuser(),
        host=socket.gethostname(),
        backend=settings.on,
        workflow=definition,
        settings=to_data(settings),
        scheduler=find_scheduler(settings),
        versions={"hiway": hiway_py.__version__, "python": platform.python_version()},
        out=result_folder(os.path.join("hiway-results", run) if out is None else os.fspath(out)),
        layout=layout,
        directory=os.getcwd(),
    )
