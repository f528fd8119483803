"""A workflow by task type, found without running it."""

from collections import Counter

from msgspec import Struct

from hiway_provenance.records import Definition
from hiway_py.languages import CUNEIFORM
lazy from hiway_py.languages import dag
lazy from hiway_py.languages.cuneiform.flow import trace_flow
lazy from hiway_py.languages.cuneiform.program import Program

_LONGEST_NAME = 200


class Outline(Struct):
    types: dict[str, int]  # With the number of tasks, or 0 where only a run can tell.
    # True if data passes from the one to the other; False if it only decides whether that runs.
    edges: dict[tuple[str, str], bool]


def outline_of(definition: Definition) -> Outline:
    if definition.language == CUNEIFORM:
        program = Program.from_sources(definition.sources)
        program.set(definition.parameters)
        types, edges = trace_flow(program)
        return Outline(dict.fromkeys(types, 0), edges)
    jobs = dag.restore(definition).dag.jobs
    type_of = {job.id: job.type for job in jobs}
    pairs = ((type_of[parent], job.type) for job in jobs for parent in job.predecessors())
    return Outline(dict(Counter(type_of.values())), dict.fromkeys(pairs, True))


def to_dot(outline: Outline) -> str:
    ids = {name: f"t{number}" for number, name in enumerate(outline.types)}
    lines = [
        'graph [rankdir=LR, nodesep=0.3, bgcolor="white"]',
        'node [shape=box, style="rounded,filled", fillcolor="#e8f0fc", color="#3b74d1"]',
        'node [fontname="Helvetica", margin="0.2,0.1"]',
        'edge [color="#5b6675", arrowsize=0.7]',
    ]
    for name, tasks in outline.types.items():
        count = rf"\n{tasks:,} task{'s' * (tasks > 1)}" if tasks else ""
        lines.append(f'{ids[name]} [label="{_as_label(name)}{count}"]')
    for (source, target), is_data in outline.edges.items():
        lines.append(f"{ids[source]} -> {ids[target]}{'' if is_data else ' [style=dashed]'}")
    return "".join(["digraph workflow {\n", *(f"  {line};\n" for line in lines), "}\n"])


def _as_label(name: str) -> str:
    """Graphviz reads both backslashes and HTML's entities in a quoted label."""
    shown = name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}…"
    shown = "".join(character if character.isprintable() else " " for character in shown)
    return shown.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
