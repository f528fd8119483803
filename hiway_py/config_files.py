"""Settings from their sources: the user's file, ./hiway.toml, a named file, then overrides."""

import fnmatch
import os
import re
from collections.abc import Collection, Mapping
from functools import reduce
from typing import Annotated, Any, TypeVar, get_origin

import msgspec
import msgspec.inspect

from hiway_provenance.records import Place, Source
from hiway_py.config import DEFAULT_SCHEDULER, Settings, from_data
from hiway_py.errors import HiwayError, SourceError, did_you_mean
from hiway_py.text import read_source

T = TypeVar("T")


def load_settings(
    file: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    recorded: Mapping[str, Any] | None = None,
) -> Settings:
    """What a replayed run has `recorded` gives way only to the named file and the overrides."""
    config_home = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    usual = [os.path.join(config_home, "hiway", "hiway.toml"), "hiway.toml"]
    merged = reduce(_overlay, map(_read, filter(os.path.exists, usual)), dict[str, Any]())
    if recorded:
        merged = _merge(merged | {"tasks": {}}, _checked(dict(recorded), None))
    layers = [_read(file) if file else {}, _checked(dict(overrides or {}), None)]
    return from_data(reduce(_overlay, layers, merged), Settings)


def check_task_tables(settings: Settings, functions: Collection[str]) -> None:
    """What can only be checked against a workflow."""
    for pattern in settings.tasks:
        if pattern != "*" and pattern not in functions and not fnmatch.filter(functions, pattern):
            known = f"its functions are {', '.join(sorted(functions)[:20]) or 'none'}"
            hint = did_you_mean(pattern, functions) or known
            raise HiwayError(f"[tasks.{pattern}] matches no task of this workflow", hint=hint)
    for name in functions if settings.tasks else ():
        for counter, needed in settings.for_task(name).counters.items():
            if needed > settings.counters.get(counter, 0):
                raise HiwayError(
                    f"`{name}` needs {needed} of the counter `{counter}`,"
                    f" but there are {settings.counters.get(counter, 0)}",
                    hint=did_you_mean(counter, settings.counters.keys() - {counter})
                    or "declare how many there are under [counters]",
                )


def validate(data: Mapping[str, Any], kind: type[T], table: str, source: Source | None = None) -> T:
    """Convert, or explain in the user's terms what does not fit. `table` prefixes the keys."""
    try:
        return from_data(data, kind)
    except msgspec.ValidationError as error:
        keys, message, hint = _first_fault(data, kind) or ([], str(error), "")
    name = ".".join(filter(None, [table, *keys]))
    message = message.replace("KEY", name, 1) if name else message.rpartition("`KEY`: ")[2]
    if source is None:
        raise HiwayError(message, hint=hint)
    raise SourceError(source, _place_of(source, keys), message, hint=hint)


def read_toml(path: str) -> tuple[dict[str, Any], Source]:
    import tomllib

    source = read_source(path)
    try:
        return tomllib.loads(source.text), source
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        message, _, where = str(error).partition(" (at ")
        line, column = map(int, re.findall(r"\d+", where) or [source.text.count("\n") + 1, 1])
        hint = 'text goes in double quotes, as in `name = "greedy"`'
        raise SourceError(source, Place(source.path, line, column), message, hint=hint) from None


def _read(path: str) -> dict[str, Any]:
    return _checked(*read_toml(path))


def _checked(data: dict[str, Any], source: Source | None) -> dict[str, Any]:
    validate(data, Settings, "", source)
    return data


def _overlay(lower: Mapping[str, Any], upper: Mapping[str, Any]) -> dict[str, Any]:
    """The options of one scheduler mean nothing to another."""
    before = lower.get("scheduler", {}).get("name", DEFAULT_SCHEDULER)
    swapped = upper.get("scheduler", {}).get("name", before) != before
    return _merge({**lower, "scheduler": {}} if swapped else lower, upper)


def _merge(lower: Mapping[str, Any], upper: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(lower)
    for key, value in upper.items():
        below = merged.get(key)
        both_tables = isinstance(below, dict) and isinstance(value, dict)
        merged[key] = _merge(merged[key], value) if both_tables else value
    return merged


def _first_fault(data: object, kind: Any) -> tuple[list[str], str, str] | None:
    """The keys that lead to what is wrong, a message in which KEY stands for them, and a hint."""
    bare = kind.__origin__ if get_origin(kind) is Annotated else kind
    is_section = isinstance(kind, type) and issubclass(kind, msgspec.Struct)
    if is_section or get_origin(bare) is dict:
        if not isinstance(data, Mapping):
            return [], "`KEY` must be a table", 'such as [scheduler] with name = "heft" below it'
        kinds = {f.name: f.type for f in msgspec.structs.fields(kind)} if is_section else {}
        for key, value in data.items():
            if is_section and key not in kinds:
                return [key], "there is no setting `KEY`", _nearest(key, kinds)
            if fault := _first_fault(value, kinds[key] if is_section else bare.__args__[1]):
                return [key, *fault[0]], fault[1], fault[2]
    elif isinstance(data, list) and get_origin(bare) is list:
        for fault in filter(None, (_first_fault(item, bare.__args__[0]) for item in data)):
            return fault
    try:
        from_data(data, kind)
    except msgspec.ValidationError as error:
        reason = str(error).replace(" | null", "")
        choices = getattr(msgspec.inspect.type_info(kind), "values", ())
        hint = f"choose from {', '.join(choices)}" if choices else ""
        return [], f"bad value for `KEY`: {reason[0].lower()}{reason[1:]}", hint
    return None


def _nearest(key: str, kinds: Mapping[str, Any]) -> str:
    for table, kind in kinds.items():
        if key in getattr(kind, "__struct_fields__", ()):
            return f"`{key}` belongs in the table [{table}]"
    return did_you_mean(key, kinds) or f"the settings here are {', '.join(kinds) or 'none'}"


def _place_of(source: Source, keys: list[str]) -> Place:
    """TOML readers keep no positions, so look for each key in turn, outside comments."""
    text = re.sub(r"(?m)^\s*#.*", lambda comment: re.sub(r".", " ", comment[0]), source.text)
    start = end = 0
    for key in keys:
        if found := re.compile(rf"(?<![\w-]){re.escape(key)}(?=[\"']?\s*[].=])").search(text, end):
            start, end = found.span()
    line_start = text.rfind("\n", 0, start) + 1
    return Place(source.path, text.count("\n", 0, start) + 1, start - line_start + 1, end - start)
