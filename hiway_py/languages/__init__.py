"""Workflow languages. Each turns a recorded definition into a `Workflow`, which yields tasks."""

from collections.abc import Mapping
from typing import Any

from hiway_provenance.records import Definition
from hiway_py.languages.cuneiform.program import Program
from hiway_py.languages.cuneiform.workflow import CuneiformWorkflow
from hiway_py.languages.replay import ReplayWorkflow
from hiway_py.task import Workflow


def load(path: str, parameters: Mapping[str, Any], data_dir: str) -> tuple[Definition, Workflow]:
    """Read and check a workflow file."""
    program = Program.from_file(path)
    values = program.interpret(parameters)
    program.set(values)
    definition = Definition("cuneiform", program.sources, values, data_dir, len(program.queries))
    return definition, CuneiformWorkflow(program)


def restore(definition: Definition) -> Workflow:
    """Start a workflow from its record, without reading any file."""
    if definition.replay:
        return ReplayWorkflow(definition.replay)
    program = Program.from_sources(definition.sources)
    program.set(definition.parameters)
    return CuneiformWorkflow(program)
