"""Files of parameters, in TOML, JSON or YAML. What a value means is left to its type."""

import json
import os
import re
import tomllib
from collections.abc import Callable
from itertools import count, islice
from typing import Any

from hiway_provenance.records import Source
from hiway_py.config_files import read_toml
from hiway_py.errors import HiwayError, SourceError
from hiway_py.languages.dag.lines import Lines
from hiway_py.languages.given import Given, Keys, Origin, RepeatedKeyError, parse_json, spell
from hiway_py.text import read_source
lazy from hiway_py.languages.dag.yaml_tree import Node, parse

_YAML_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_BETWEEN_JSON_VALUES = re.compile(r"[\s,:]*")

_Document = tuple[Source, Any, Callable[[Keys], int]]  # With the offset of each part of the data.


def read_parameters(path: str) -> dict[str, Given]:
    readers = {".toml": _toml, ".json": _json, ".yaml": _yaml, ".yml": _yaml}
    reader = readers.get(os.path.splitext(path)[1].lower())
    if reader is None:
        raise HiwayError(
            f"{path}: the name of a file of parameters ends in {', '.join(readers)}",
            hint="a sample sheet is given with --set NAME=FILE",
        )
    try:
        source, data, offset_of = reader(path)
    except RecursionError:
        raise HiwayError(f"{path} is nested too deep") from None
    if not source.text.strip():
        raise HiwayError(f"{path} is empty")
    if not isinstance(data, dict):
        raise _error(source, offset_of(()), "expected the names of parameters with their values")

    def error(keys: Keys, message: str, hint: str) -> HiwayError:
        return _error(source, offset_of(keys), f"`{spell(keys)}`: {message}", hint)

    origin = Origin(os.path.dirname(os.path.join(os.getcwd(), path)), error)
    if reader is _yaml:
        origin = origin._replace(truth=_YAML_TRUTH)
    return {name: Given(value, origin) for name, value in data.items()}


def _error(source: Source, offset: int, message: str, hint: str = "") -> SourceError:
    return SourceError(source, Lines(source).place(offset), message, hint=hint)


def _toml(path: str) -> _Document:
    _, source = read_toml(path)

    def offset_of(keys: Keys) -> int:
        """The reader keeps no positions. This finds a key that starts a line, or its table."""
        offset = 0
        for key, index in zip(keys, (*keys[1:], None), strict=False):
            if isinstance(key, str):
                name = rf"""(?:[\w-]+\.)*["']?{re.escape(key)}["']?[ \t]*"""
                starts = re.compile(rf"(?m)^[ \t]*(\[*)[ \t]*{name}[]=.]")
                found = starts.search(source.text, offset)
                if found and found[1] == "[[" and isinstance(index, int):
                    tables = re.compile(rf"(?m)^[ \t]*(\[\[)[ \t]*{name}]")
                    found = next(islice(tables.finditer(source.text, offset), index, None), found)
                offset = found.start(1) if found else offset
                if not found or not found[1]:
                    break
        return offset

    data = tomllib.loads(source.text, parse_float=lambda number: number.replace("_", ""))
    return source, data, offset_of


def _json(path: str) -> _Document:
    source = read_source(path)
    text, decoder = source.text, json.JSONDecoder(parse_int=str)

    def next_value(offset: int) -> int:
        gap = _BETWEEN_JSON_VALUES.match(text, offset)
        assert gap is not None
        return gap.end()

    def offset_of(keys: Keys) -> int:
        offset = next_value(0)
        for key in keys:
            if text[offset] not in "[{":
                break
            offset = next_value(offset + 1)
            for index in count():
                name = index
                if isinstance(key, str):
                    name, end = decoder.raw_decode(text, offset)
                    offset = next_value(end)
                if name == key:
                    break
                offset = next_value(decoder.raw_decode(text, offset)[1])
        return offset

    try:
        return source, parse_json(text), offset_of
    except json.JSONDecodeError as error:
        raise _error(source, error.pos, f"bad JSON: {error.msg.removesuffix(' at')}") from None
    except RepeatedKeyError as error:
        raise HiwayError(f"{path}: `{error}` is given twice") from None


def _yaml(path: str) -> _Document:
    root = parse(source := read_source(path))

    def offset_of(keys: Keys) -> int:
        node = root
        for key in keys:
            if isinstance(node.value, str):
                break
            node = node.items()[key] if isinstance(key, int) else node.members()[key]
        return node.offset

    return source, _plain(root), offset_of


def _plain(node: Node) -> Any:
    if isinstance(node.value, list):
        return [_plain(each) for each in node.value]
    if isinstance(node.value, dict):
        return {key: _plain(each) for key, each in node.value.items()}
    return None if node.is_null else node.value
