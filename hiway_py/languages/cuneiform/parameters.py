"""Values that the user gives for top-level `let`s."""

import json
import os
import re
import reprlib
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, time
from typing import Any
from unicodedata import normalize

from hiway_provenance.records import Source
from hiway_py.errors import HiwayError, SourceError, describe, did_you_mean
from hiway_py.languages.cuneiform import syntax
from hiway_py.languages.cuneiform.checker import Checker
from hiway_py.languages.cuneiform.lexer import Token
from hiway_py.languages.cuneiform.parser import Parser
from hiway_py.languages.cuneiform.types import BOOL, FILE, STR, ListType, RecordType, Type
from hiway_py.languages.given import Given, Keys, Origin, RepeatedKeyError, parse_json
from hiway_py.storage.filesystem import FileSystem
from hiway_py.storage.globbing import Finder
from hiway_py.storage.mounts import Mounts
from hiway_py.storage.paths import absolute, is_hdfs
from hiway_py.text import MAX_SOURCE_BYTES, decode_source, read_source
lazy from hiway_py.languages.sheets import Sheet

MAX_VALUES = 5_000_000

_NO_TEXT = re.compile("[\0\ud800-\udfff]")
_SPELT = str | int | float | date
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")


class Interpreter:
    """Turns what was given into JSON data that fits a type, with absolute paths."""

    def __init__(self, mounts_for: Callable[[str], Mounts]) -> None:
        self._mounts_for = mounts_for
        self._mounts = Mounts()
        self._finder = Finder(self._files)
        self._matched: set[str] = set()  # Known to exist.
        self._values = 0

    def interpret(self, name: str, given: Given, type_: Type) -> Any:
        return self._fit(given.origin, (name,), given.value, type_)

    def _files(self, location: str) -> FileSystem:
        if self._mounts.access is None and is_hdfs(location):
            self._mounts = self._mounts_for(location)
        return self._mounts[location]

    def _fit(self, origin: Origin, keys: Keys, value: Any, type_: Type) -> Any:
        self._values += 1
        if self._values > MAX_VALUES:
            raise origin.error(keys, f"parameters may hold at most {MAX_VALUES:,} values", "")
        if isinstance(value, os.PathLike):
            value = os.fspath(value)
        if isinstance(value, str):
            if _NO_TEXT.search(value):
                raise origin.error(keys, f"{value[-200:]!r} is not UTF-8 text without NUL", "")
            try:
                if isinstance(type_, ListType | RecordType):
                    return self._expand(origin, keys, value, type_)
                if type_ == FILE and value:
                    return self._file(origin, keys, value)
            except UnicodeEncodeError:
                message = f"this locale cannot spell the file name {value!r}"
                raise origin.error(keys, message, "set LC_ALL=C.UTF-8") from None
        if isinstance(type_, ListType) and isinstance(value, list | tuple):
            return [self._fit(origin, (*keys, i), e, type_.element) for i, e in enumerate(value)]
        if isinstance(type_, RecordType) and isinstance(value, dict):
            if value.keys() == type_.fields.keys():
                fields = type_.fields.items()
                return {k: self._fit(origin, (*keys, k), value[k], part) for k, part in fields}
        elif type_ == BOOL and isinstance(value, str | bool):
            if (truth := origin.truth.get(str(value).lower())) is not None:
                return truth
        elif type_ == STR and isinstance(value, _SPELT) and not isinstance(value, bool | datetime):
            return str(value)
        raise _misfit(origin, keys, value, type_)

    def _file(self, origin: Origin, keys: Keys, path: str) -> str:
        location = absolute(os.path.expanduser(path), origin.folder)
        try:
            if location in self._matched or self._finder.exists(location):
                return location
        except OSError as error:
            raise origin.error(keys, describe(error), "") from None
        start = "the sheet's folder" if origin.is_sheet else origin.folder
        hint = "" if location == path else f"relative paths start at {start}"
        if any(os.path.exists(normalize(form, location)) for form in ("NFC", "NFD")):
            hint = "a name that looks the same has its accents encoded otherwise; copy it from `ls`"
        raise origin.error(keys, f"{location} does not exist", hint)

    def _expand(self, origin: Origin, keys: Keys, text: str, type_: ListType | RecordType) -> Any:
        """Text for a list or a record: the value itself, a pattern, or the name of a sheet."""
        element = type_.element if isinstance(type_, ListType) else None
        if not text and element and origin.is_sheet:
            return []
        try:
            if (value := _parse(text, type_)) is not None:
                return self._fit(origin, keys, value, type_)
        except RepeatedKeyError as error:
            raise origin.error(keys, f"`{error}` is given twice", "") from None
        if text and element == FILE:
            self._matched = set(matches := self._matches(origin, keys, text, type_))
            return self._fit(origin, keys, matches, type_)
        if text and isinstance(element, RecordType):
            path = absolute(os.path.expanduser(text), origin.folder)
            if not text.lstrip().startswith(("[", "{", "<")) or os.path.exists(path):
                return self._sheet(origin, keys, path, element)
        raise _misfit(origin, keys, text, type_)

    def _matches(self, origin: Origin, keys: Keys, pattern: str, type_: Type) -> list[str]:
        try:
            matches = self._finder.find(os.path.expanduser(pattern), origin.folder)
        except (OSError, HiwayError) as error:
            raise origin.error(keys, describe(error), getattr(error, "hint", "")) from None
        if not matches:
            where = "" if absolute(pattern, origin.folder) == pattern else f" in {origin.folder}"
            hint = f'a {type_} takes a pattern such as data/*.fq, or a list such as ["a", "b"]'
            raise origin.error(keys, f"no file matches `{pattern:.200}`{where}", hint)
        return matches

    def _sheet(self, origin: Origin, keys: Keys, path: str, record: RecordType) -> Any:
        if path.lower().endswith(_WORKBOOKS):
            raise origin.error(keys, f"{path} is a workbook", "save its sheet as CSV in UTF-8")
        try:
            if is_hdfs(path):
                content = self._files(path).read_bytes(path, 0, MAX_SOURCE_BYTES + 1)
                source = decode_source(path, content)
            else:
                source = read_source(path.removeprefix(f"{os.getcwd()}/"))
        except (OSError, HiwayError) as error:
            raise origin.error(keys, describe(error), getattr(error, "hint", "")) from None
        sheet = Sheet(source, record.fields)
        in_sheet = Origin(os.path.dirname(path), sheet.error, is_sheet=True)
        return self._fit(in_sheet, (), sheet.records, ListType(record))


def literal(at: Token, value: Any, type_: Type) -> syntax.Expression:
    """The expression for a value from `interpret`."""
    if isinstance(type_, ListType):
        elements = [literal(at, element, type_.element) for element in value]
        return syntax.ListLiteral(at, elements, type_.element)
    if isinstance(type_, RecordType):
        fields = [
            (Token("NAME", name, at.source, at.line, at.column), literal(at, value[name], part))
            for name, part in type_.fields.items()
        ]
        return syntax.RecordLiteral(at, fields)
    return syntax.FileLiteral(at, value) if type_ == FILE else syntax.Constant(at, value)


def _parse(text: str, type_: Type) -> Any:
    """JSON, or a Cuneiform literal. No text is both. None if it is neither."""
    if not text.lstrip().startswith(("[", "{", "<", "(")):
        return None
    with suppress(ValueError, RecursionError):
        return parse_json(text)
    with suppress(SourceError):
        expression = Parser(Source("", text)).lone_expression()
        if Checker().query(expression)[0] == type_:
            return _data(expression)
    return None


def _data(node: syntax.Expression) -> Any:
    match node:
        case syntax.Constant():
            return node.value
        case syntax.FileLiteral():
            return node.path
        case syntax.ListLiteral():
            return [_data(element) for element in node.elements]
        case syntax.RecordLiteral():
            return {field.text: _data(value) for field, value in node.fields}
    raise node.at.error("this is no literal")


def _misfit(origin: Origin, keys: Keys, value: Any, type_: Type) -> HiwayError:
    got = reprlib.repr(value)
    got = "nothing" if got in ("None", "''") else got
    hint = f"for example {json.dumps(_example(type_))}" if _example(type_) else ""
    if isinstance(type_, RecordType) and isinstance(value, dict):
        if unknown := [key for key in value if key not in type_.fields]:
            got = f"a field `{unknown[0]}`"
            hint = did_you_mean(str(unknown[0]), type_.fields) or hint
        else:
            got = f"no field `{next(key for key in type_.fields if key not in value)}`"
    elif type_ == BOOL:
        hint = "write true or false"
    elif type_ in (STR, FILE) and isinstance(value, None | int | date | time):
        got, hint = got if value is None else str(value), "text goes in quotes"
    return origin.error(keys, f"expected {type_}, but got {got}", hint)


def _example(type_: Type) -> Any:
    if isinstance(type_, ListType):
        return [_example(type_.element)] * 2
    if isinstance(type_, RecordType):
        return {name: _example(part) for name, part in type_.fields.items()}
    return {"Str": "text", "File": "data.txt", "Bool": True}.get(str(type_))
