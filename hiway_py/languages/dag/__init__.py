"""Languages that spell out a fixed graph of jobs: Pegasus DAX, Pegasus 5 YAML and WfFormat."""

import gc
from importlib import import_module

import msgspec

from hiway_provenance.records import Definition, Source
from hiway_py.errors import HiwayError
from hiway_py.languages import CUNEIFORM, ENDINGS, language_of
from hiway_py.languages.dag.model import Dag, Job
from hiway_py.languages.dag.workflow import DagWorkflow
from hiway_py.text import read_source

__all__ = ["Dag", "Job", "load", "read_dag", "restore"]


def read_dag(path: str) -> Dag:
    """Read and check a file in the language that its name shows."""
    return _read(path)[1]


def load(path: str, data_dir: str, synthetic: float | None) -> tuple[Definition, DagWorkflow]:
    source, dag = _read(path)
    # The master gets the checked graph, and so needs neither a parser nor the user's environment.
    graph = Source(f"{path}.graph.json", msgspec.json.encode(dag).decode())
    parameters = {} if synthetic is None else {"time_scale": synthetic}
    definition = Definition(language_of(path), [graph, source], parameters, data_dir, queries=1)
    return definition, DagWorkflow(dag, synthetic)


def restore(definition: Definition) -> DagWorkflow:
    dag = msgspec.json.decode(definition.sources[0].text, type=Dag)
    return DagWorkflow(dag, definition.parameters.get("time_scale"))


def _read(path: str) -> tuple[Source, Dag]:
    language = language_of(path)
    if language == CUNEIFORM:
        raise HiwayError(
            f"{path} is not a Pegasus or WfFormat file",
            hint=f"their names end in {', '.join(ENDINGS)}, with or without .gz",
        )
    # These formats all take a stray carriage return for the end of a line.
    source = Source(path, read_source(path).text.replace("\r", "\n"))
    reader = import_module(f"{__name__}.{language.replace('-', '_')}")
    collecting = gc.isenabled()
    gc.disable()  # Nearly all that a reader makes stays alive, so collections only cost time.
    try:
        return source, reader.read(source)
    finally:
        if collecting:
            gc.enable()
