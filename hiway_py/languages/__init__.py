"""Workflow languages. Each turns a recorded definition into a `Workflow`, which yields tasks.

A language is imported when a workflow needs it, so that no run pays for the others.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

from hiway_provenance.records import Definition
from hiway_py.errors import HiwayError
from hiway_py.languages.replay import ReplayWorkflow
from hiway_py.storage.mounts import Mounts
from hiway_py.task import Workflow
lazy from hiway_py.languages import dag
lazy from hiway_py.languages.cuneiform.program import Program
lazy from hiway_py.languages.cuneiform.workflow import CuneiformWorkflow
lazy from hiway_py.languages.dag.runnable import require_commands
lazy from hiway_py.languages.dag.workflow import DagWorkflow

CUNEIFORM = "cuneiform"
ENDINGS = {
    ".dax": "dax",
    ".xml": "dax",
    ".yml": "pegasus-yaml",
    ".yaml": "pegasus-yaml",
    ".json": "wfformat",
}


def language_of(path: str) -> str:
    name = path.lower().removesuffix(".gz")
    return next((ENDINGS[ending] for ending in ENDINGS if name.endswith(ending)), CUNEIFORM)


def load(
    path: str,
    parameters: Mapping[str, Any],
    data_dir: str,
    synthetic: float | None = None,
    mounts_for: Callable[[str], Mounts] = lambda _: Mounts(),
) -> tuple[Definition, Workflow]:
    """Read and check a workflow file.

    With `synthetic`, its jobs become stand-ins that take that multiple of their recorded runtimes.
    `mounts_for` gives a way to the patterns and sheets in HDFS that the parameters name.
    """
    if language_of(path) != CUNEIFORM:
        if parameters:
            raise HiwayError(
                f"{path} has no parameters: --set is for Cuneiform workflows, as is --params"
            )
        if synthetic is not None and not 0 <= synthetic < math.inf:
            raise HiwayError(f"the time scale must be a number from 0 up, not {synthetic}")
        return dag.load(path, data_dir, synthetic)
    if synthetic is not None:
        raise HiwayError(f"{path} records no runtimes: --synthetic is for Pegasus and WfFormat")
    program = Program.from_file(path)
    values = program.interpret(parameters, mounts_for)
    program.set(values)
    definition = Definition(CUNEIFORM, program.sources, values, data_dir, len(program.queries))
    return definition, CuneiformWorkflow(program)


def require_runnable(definition: Definition, workflow: Workflow) -> list[str]:
    """Raise HiwayError if what `load` gave is sound but cannot run. Returns warnings to show."""
    if definition.language == CUNEIFORM:
        return []
    assert isinstance(workflow, DagWorkflow)
    if workflow.time_scale is None:
        require_commands(definition, workflow.dag)
    return workflow.dag.ignored


def restore(definition: Definition) -> Workflow:
    """Start a workflow from its record, without reading any file."""
    if definition.replay:
        return ReplayWorkflow(definition.replay)
    if definition.language != CUNEIFORM:
        return dag.restore(definition)
    program = Program.from_sources(definition.sources)
    program.set(definition.parameters)
    return CuneiformWorkflow(program)
