"""Settings from their sources: the user's file, ./hiway.toml, a named file, then overrides."""

import fnmatch
import os
import re
from collections.abc import Collection, Iterator, Mapping
from functools import reduce
from itertools import chain
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin
lazy import tomllib

import msgspec

from hiway_provenance.records import Place, Source
from hiway_py.config import DEFAULT_SCHEDULER, GPU, Settings, from_data, to_data
from hiway_py.errors import HiwayError, SourceError, did_you_mean
from hiway_py.parallel import Parallel
from hiway_py.text import read_source


class Setting(NamedTuple):
    key: str
    value: Any
    source: str


class _File(Settings):
    profiles: dict[str, Settings] = {}


class _Layer(NamedTuple):
    source: str
    data: dict[str, Any]


def load_settings(
    file: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    recorded: Mapping[str, Any] | None = None,
    profile: str | None = None,
) -> Settings:
    """What a replayed run has `recorded` gives way only to the named file, the profile and the
    overrides. Without a `profile`, HIWAY_PROFILE may name one."""
    usual, chosen = _layers(file, profile)
    merged = reduce(_overlay, (layer.data for layer in usual), dict[str, Any]())
    if recorded:
        merged = _merge(merged | {"tasks": {}}, _checked(dict(recorded), None))
    layers = [*(layer.data for layer in chosen), _checked(dict(overrides or {}), None)]
    return from_data(reduce(_overlay, layers, merged), Settings)


def settings_in_force(file: str | None = None, profile: str | None = None) -> list[Setting]:
    """Every setting, with the file or profile that has the last word on it."""
    sources = {
        key: layer.source
        for layer in chain(*_layers(file, profile))
        for key, _ in _flat(layer.data)
    }
    settings = load_settings(file, profile=profile)
    data = to_data(settings)
    data["scheduler"]["name"] = settings.scheduler_name
    return [
        Setting(key, value, sources.get(key, "default"))
        for key, value in _flat(data)
        if value is not None or not key.startswith("tasks.")
    ]


def profile_names() -> list[str]:
    return [name for path in _usual_files() for name in _read(path)[1]]


def _flat(data: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in data.items():
        key = prefix + (name if re.fullmatch(r"[\w-]+", name) else f'"{name}"')
        yield from _flat(value, f"{key}.") if isinstance(value, dict) else [(key, value)]


def _usual_files() -> list[str]:
    config_home = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return [
        *filter(os.path.exists, [os.path.join(config_home, "hiway", "hiway.toml"), "hiway.toml"])
    ]


def _layers(file: str | None, profile: str | None) -> tuple[list[_Layer], list[_Layer]]:
    """Those that always apply, and those that were asked for."""
    profile = os.environ.get("HIWAY_PROFILE", "") if profile is None else profile
    usual = _usual_files()
    files = [(path, *_read(path)) for path in (*usual, *filter(None, [file]))]
    layers = [_Layer(path, data) for path, data, _ in files]
    layers += [
        _Layer(f"{path}, profile {profile}", profiles[profile])
        for path, _, profiles in files
        if profile in profiles
    ]
    if profile and len(layers) == len(files):
        known = sorted({name for _, _, profiles in files for name in profiles})
        others = (
            f"there are {', '.join(known)}" if known else f"add [profiles.{profile}] to hiway.toml"
        )
        raise HiwayError(
            f"there is no profile `{profile}`", hint=did_you_mean(profile, known) or others
        )
    return layers[: len(usual)], layers[len(usual) :]


def check_task_tables(settings: Settings, functions: Collection[str]) -> None:
    """What can only be checked against a workflow."""
    for pattern in settings.tasks:
        if pattern != "*" and pattern not in functions and not fnmatch.filter(functions, pattern):
            known = f"its functions are {', '.join(sorted(functions)[:20]) or 'none'}"
            hint = did_you_mean(pattern, functions) or known
            raise HiwayError(f"[tasks.{pattern}] matches no task of this workflow", hint=hint)
    for name in functions if settings.tasks else ():
        _check_parallel(name, settings)
        for counter, needed in settings.for_task(name).counters.items():
            if needed > settings.counters.get(counter, 0):
                raise HiwayError(
                    f"`{name}` needs {needed} of the counter `{counter}`,"
                    f" but there are {settings.counters.get(counter, 0)}",
                    hint=did_you_mean(counter, settings.counters.keys() - {counter})
                    or "declare how many there are under [counters]",
                )


def _check_parallel(name: str, settings: Settings) -> None:
    asked, own = settings.for_task(name), settings.tasks.get(name)
    if asked.parallel is None:
        for key in ("parallel", *Parallel.__struct_fields__):
            if getattr(own, key, None):
                raise HiwayError(f"[tasks.{name}] has `{key}`, but no `slots`")
        return
    known = {"memory", "disk", GPU, *asked.resources, *asked.counters}
    for key in asked.parallel.per.keys() - known:
        hint = did_you_mean(key, known) or "`per` takes memory, disk, gpus, resources and counters"
        raise HiwayError(
            f"`per` of `{name}` names `{key}`, which that task does not ask for", hint=hint
        )


def validate[T](
    data: Mapping[str, Any], kind: type[T], table: str, source: Source | None = None
) -> T:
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
    source = read_source(path)
    try:
        return tomllib.loads(source.text), source
    except (ValueError, RecursionError) as error:
        message, _, where = str(error).partition(" (at ")
        message = "a number is too long" if "integer string" in message else message
        line, column = map(int, re.findall(r"\d+", where) or [source.text.count("\n") + 1, 1])
        hint = 'text goes in double quotes, as in `name = "greedy"`'
        raise SourceError(source, Place(source.path, line, column), message, hint=hint) from None


def _read(path: str) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    """Its settings, and its profiles."""
    data, source = read_toml(path)
    data = _with_choices_in_lower_case(data, _File)
    validate(data, _File, "", source)
    profiles = data.pop("profiles", {})
    return data, profiles


def _with_choices_in_lower_case(data: Any, kind: Any) -> Any:
    if isinstance(data, str):
        return data.lower() if data.lower() in _choices(kind) else data
    if isinstance(data, dict) and get_origin(kind) is dict:
        return {key: _with_choices_in_lower_case(data[key], get_args(kind)[1]) for key in data}
    if isinstance(data, dict) and hasattr(kind, "__struct_fields__"):
        kinds = {field.name: field.type for field in msgspec.structs.fields(kind)}
        return {key: _with_choices_in_lower_case(data[key], kinds.get(key)) for key in data}
    return data


def _choices(kind: Any) -> list[str]:
    if get_origin(kind) is Literal:
        return list(get_args(kind))
    return [each for part in get_args(kind) if get_origin(kind) is Union for each in _choices(part)]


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
        choices = ", ".join(filter(None, _choices(kind)))
        hint = choices and f"choose from {choices}"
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
