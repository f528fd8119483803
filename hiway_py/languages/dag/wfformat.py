"""WfFormat 1.5 and 1.6, the JSON in which WfCommons records workflow runs."""

import math
import re
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from hiway_provenance.records import Failure, Place, Source
from hiway_py.errors import HiwayError, SourceError
from hiway_py.languages.dag.checks import Edge, link, unknown
from hiway_py.languages.dag.lines import Lines
from hiway_py.languages.dag.model import MAX_BYTES, MAX_CORES, MAX_SECONDS, Command, Dag, Job

VERSIONS = ("1.5", "1.6")
MAX_VALUES = 4_000_000

# What these record as a command is a piece of shell script, and not a program with arguments.
_SCRIPT_SYSTEMS = ("nextflow", "makeflow")
_ID_MEMBER = re.compile(r'"id"\s*+:\s*+("(?:[^"\\]++|\\.)*+")')

_Text = Annotated[str, Meta(pattern=r"^[^\x00]*$")]
_Name = Annotated[str, Meta(pattern=r"^[^\x00]+$")]


class _Object(Struct, rename="camel"):
    pass


class _Task(_Object):
    id: _Name
    name: _Name
    parents: list[str] = []
    children: list[str] = []
    input_files: list[_Name] = []
    output_files: list[_Name] = []


class _File(_Object):
    id: str
    size_in_bytes: Annotated[float, Meta(ge=0, le=MAX_BYTES)]


class _Command(_Object):
    program: _Text | None = None
    arguments: list[_Text] | None = None


class _Executed(_Object):
    id: str
    runtime_in_seconds: Annotated[float, Meta(ge=0, le=MAX_SECONDS)] | None = None
    command: _Command | None = None
    core_count: Annotated[float, Meta(ge=0, le=MAX_CORES)] | None = None


class _Specification(_Object):
    tasks: list[_Task]
    files: list[_File] = []


class _Execution(_Object):
    tasks: list[_Executed] = []


class _Workflow(_Object):
    specification: _Specification
    execution: _Execution | None = None


class _System(_Object):
    name: str = ""


class _Instance(_Object):
    workflow: _Workflow
    runtime_system: _System | None = None


class _Heading(_Object):
    schema_version: str | float


def read(source: Source) -> Dag:
    if source.text.count(",") >= MAX_VALUES:  # The decoder cannot be stopped halfway.
        raise HiwayError(f"{source.path} has more than the limit of {MAX_VALUES:,} values")
    version = _decode(source, _Heading).schema_version
    if str(version) not in VERSIONS:
        known = " and ".join(VERSIONS)
        raise HiwayError(f"{source.path}: WfFormat {version!s:.40} is not supported, only {known}")
    instance = _decode(source, _Instance)
    specification, execution = instance.workflow.specification, instance.workflow.execution
    system = instance.runtime_system.name if instance.runtime_system else ""
    sizes = {file.id: round(file.size_in_bytes) for file in specification.files}
    executed = {task.id: task for task in execution.tasks} if execution else {}
    places = _places_of_ids(source)
    start = Place(source.path, 1, 1)

    jobs, edges = [], []
    for task in specification.tasks:
        place = places[task.id].pop() if places.get(task.id) else start
        for name in (*task.input_files, *task.output_files):
            if sizes and name not in sizes:
                raise unknown(source, place, "file", name, sizes)
        job = _job(task, executed.get(task.id, _Executed(task.id)), place, sizes)
        if system.lower() == "nextflow":
            job.type = task.name
        jobs.append(job)
        edges += [Edge(parent, task.id, place, place) for parent in task.parents]
        edges += [Edge(task.id, child, place, place) for child in task.children]
    ordered, ids = link(source, jobs, edges), {job.id for job in jobs}
    for name in executed:
        if name not in ids:
            raise unknown(source, places.get(name, [start])[0], "job", name, ids)
    return Dag(ordered, obstacle=_obstacle(jobs, system))


def _job(task: _Task, executed: _Executed, place: Place, sizes: dict[str, int]) -> Job:
    command = executed.command or _Command()
    program = command.program or ""
    job = Job(
        task.id,
        program or task.name,
        place,
        Command(program, command.arguments or []),
        inputs={name: sizes.get(name, 0) for name in task.input_files},
        outputs={name: sizes.get(name, 0) for name in task.output_files},
        runtime_s=executed.runtime_in_seconds,
        cores=math.ceil(executed.core_count or 0),
    )
    if program in job.inputs:
        job.command.program = f"./{program}"
    return job


def _obstacle(jobs: list[Job], system: str) -> Failure | None:
    if system.lower() in _SCRIPT_SYSTEMS:
        return Failure(f"the commands that {system} has recorded cannot be run again")
    silent = next((job for job in jobs if not job.command.program), None)
    return Failure(f"job `{silent.id}` has no command", silent.place) if silent else None


def _decode[T](source: Source, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(source.text, type=kind)
    except msgspec.ValidationError as error:
        raise HiwayError(f"{source.path} is not valid WfFormat: {error}") from None
    except msgspec.DecodeError as error:
        reason, _, byte = str(error).removesuffix(")").partition(" (byte ")
        before = source.text.encode()[: int(byte) if byte else None].decode(errors="ignore")
        raise SourceError(source, Lines(source).place(len(before)), reason) from None
    except RecursionError:
        raise HiwayError(f"{source.path} is nested too deeply to be WfFormat") from None


def _places_of_ids(source: Source) -> dict[str, list[Place]]:
    """The decoder knows no lines. For each id, where the text has it, last first."""
    lines = Lines(source)
    places: dict[str, list[Place]] = {}
    for match in reversed(list(_ID_MEMBER.finditer(source.text))):
        place = lines.place(match.start(1), len(match[1]))
        places.setdefault(match[1][1:-1], []).append(place)
    return places
