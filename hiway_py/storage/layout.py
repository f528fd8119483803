"""Where each file of an answer goes under the result folder."""

import re
from collections.abc import Iterable

from hiway_provenance.records import QueryAnswered, ResultFile, RunStarted, Source
from hiway_py.errors import HiwayError

_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
_BUILT_IN = ("name", "field", "index", "query")


def check_pattern(pattern: str, sources: Iterable[Source]) -> None:
    if not all(_is_plain(_PLACEHOLDER.sub("x", part)) for part in pattern.split("/")):
        raise HiwayError(f"--layout {pattern}: it must be a path below the result folder")
    fields = {name for each in sources for name in re.findall(r"([\w.-]+)\s*[:=]", each.text)}
    for name in _PLACEHOLDER.findall(pattern):
        if name not in _BUILT_IN and name not in fields:
            hint = f"a pattern takes the fields of records, and {', '.join(_BUILT_IN)}"
            raise HiwayError(f"--layout {pattern}: the workflow has no field `{name}`", hint=hint)


def relative_path(started: RunStarted, answer: QueryAnswered, result: ResultFile) -> str:
    steps, container = [], answer.value
    values = {"query": str(answer.query + 1)}
    for step in result.position:
        if isinstance(step, str):
            scalars = {k: v for k, v in container.items() if isinstance(v, str | bool)}
            values |= {k: v if isinstance(v, str) else str(v).lower() for k, v in scalars.items()}
            values["field"] = step
        else:  # Padded, so that folders sort as the list does.
            values["index"] = f"{step:0{len(str(len(container) - 1))}}"
        steps.append(values["field" if isinstance(step, str) else "index"])
        container = container[step]
    if started.layout:
        return _filled(started.layout, values | {"name": result.name})
    query = [f"query-{answer.query + 1}"] if started.workflow.queries > 1 else []
    return "/".join([*query, *([] if answer.flat else steps), result.name])


def _filled(pattern: str, values: dict[str, str]) -> str:
    """A folder is left out for a file whose records lack its field, such as a joint result."""
    *folders, last = pattern.split("/")
    parts = [part for part in folders if values.keys() >= set(_PLACEHOLDER.findall(part))]
    parts.append(last if values.keys() >= set(_PLACEHOLDER.findall(last)) else "{name}")
    parts = [_PLACEHOLDER.sub(lambda found: values[found[1]], part) for part in parts]
    for part in parts:
        if not _is_plain(part):
            raise HiwayError(f"the layout {pattern} gives {part!r}, which is no name for a file")
    return "/".join(parts)


def _is_plain(name: str) -> bool:
    return name not in ("", ".", "..") and "/" not in name and "\0" not in name
