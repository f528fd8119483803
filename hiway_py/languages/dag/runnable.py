"""Whether the commands of a sound graph can run here. Its stand-ins always can."""

import os
import re
from collections.abc import Iterator

from hiway_provenance.records import Definition, Failure
from hiway_py.errors import HiwayError, SourceError
from hiway_py.languages.dag.model import Dag, Job, stays_inside
from hiway_py.storage.paths import absolute, is_hdfs

_STAND_INS = "--synthetic runs stand-ins that take the recorded times, scaled by --time-scale"


def require_commands(definition: Definition, dag: Dag) -> None:
    obstacle = next(_obstacles(definition, dag), None)
    if obstacle is None:
        return
    source, hint = definition.sources[-1], obstacle.hint or _STAND_INS
    if obstacle.place:
        raise SourceError(source, obstacle.place, obstacle.message, hint=hint)
    raise HiwayError(f"{source.path}: {obstacle.message}", hint=hint)


def _obstacles(definition: Definition, dag: Dag) -> Iterator[Failure]:
    if dag.obstacle:
        yield dag.obstacle
    if all(map(_only_recorded, dag.jobs)):
        yield Failure("this workflow has only runtimes and sizes, and no commands to run")
    for job in dag.jobs:
        for name in (*job.inputs, *job.outputs, *job.command.staged):
            if not stays_inside(name):
                message = f"the file name '{name}' of job `{job.id}` leads out of the job's folder"
                hint = "use a relative name without `..`; a catalog entry may point anywhere"
                yield Failure(message, job.place, hint)
        for name in job.command.environment:
            if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
                message = f"job `{job.id}` sets `{name}`, which cannot name an environment variable"
                yield Failure(message, job.place, "use letters, digits and underscores")
    if definition.language == "wfformat":
        yield from _inputs_left_behind(dag, definition.data_dir)


def _only_recorded(job: Job) -> bool:
    command = job.command
    streams = command.stdin or command.stdout or command.stderr
    says_how = command.arguments or streams or "/" in command.program
    return job.runtime_s is not None and not says_how


def _inputs_left_behind(dag: Dag, data_dir: str) -> Iterator[Failure]:
    """The record of a run names commands too, but seldom comes with their data."""
    for job in () if is_hdfs(data_dir) else dag.jobs:
        for name in job.workflow_inputs():
            if not os.path.exists(absolute(name, data_dir)):
                message = f"job `{job.id}` needs the input '{name}', which is not in {data_dir}"
                yield Failure(message, job.place, f"give its folder with --data-dir; {_STAND_INS}")
