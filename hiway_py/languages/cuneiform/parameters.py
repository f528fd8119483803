"""Values that the user gives for top-level `let`s."""

import json
import os
import reprlib
from typing import Any

from hiway_provenance.records import Source
from hiway_py.errors import HiwayError, SourceError
from hiway_py.languages.cuneiform import syntax
from hiway_py.languages.cuneiform.checker import Checker
from hiway_py.languages.cuneiform.lexer import Token
from hiway_py.languages.cuneiform.parser import Parser
from hiway_py.languages.cuneiform.types import BOOL, FILE, STR, ListType, RecordType, Type
from hiway_py.storage.paths import absolute


def interpret(name: str, given: Any, type_: Type) -> Any:
    """The value as JSON data that fits the type. Text for a list or a record is parsed first."""
    if isinstance(given, str) and isinstance(type_, ListType | RecordType):
        given = _parse(name, given, type_)
    return _fit(name, given, type_)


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


def _fit(where: str, value: Any, type_: Type) -> Any:
    if isinstance(type_, ListType) and isinstance(value, list | tuple):
        return [_fit(f"{where}[{i}]", each, type_.element) for i, each in enumerate(value)]
    if isinstance(type_, RecordType) and isinstance(value, dict):
        if value.keys() == type_.fields.keys():
            return {k: _fit(f"{where}.{k}", value[k], part) for k, part in type_.fields.items()}
    elif type_ == BOOL and str(value).lower() in ("true", "false"):
        return str(value).lower() == "true"
    elif type_ == STR and isinstance(value, str | int | float) and not isinstance(value, bool):
        return str(value)
    elif type_ == FILE and isinstance(value, str | os.PathLike) and value:
        return absolute(os.path.expanduser(value), os.getcwd())
    raise _misfit(where, value, type_)


def _parse(name: str, text: str, type_: Type) -> Any:
    """JSON, or a Cuneiform literal. No text is both."""
    try:
        return json.loads(text, parse_float=str, parse_int=str)  # 1.10 stays 1.10.
    except (ValueError, RecursionError):
        pass
    try:
        expression = Parser(Source(name, text)).lone_expression()
        if Checker().query(expression)[0] == type_:
            return _data(name, expression, type_)
    except SourceError:
        pass
    raise _misfit(name, text, type_)


def _data(name: str, node: syntax.Expression, type_: Type) -> Any:
    match node:
        case syntax.Constant():
            return node.value
        case syntax.FileLiteral():
            return node.path
        case syntax.ListLiteral():
            return [_data(name, element, type_) for element in node.elements]
        case syntax.RecordLiteral():
            return {field.text: _data(name, value, type_) for field, value in node.fields}
    raise _misfit(name, node.at.source.text, type_)


def _misfit(where: str, value: Any, type_: Type) -> HiwayError:
    return HiwayError(
        f"--set {where}: expected {type_}, but got {reprlib.repr(value)}",
        hint=f"for example {json.dumps(_example(type_))}" if _example(type_) else "",
    )


def _example(type_: Type) -> Any:
    if isinstance(type_, ListType):
        return [_example(type_.element)] * 2
    if isinstance(type_, RecordType):
        return {name: _example(part) for name, part in type_.fields.items()}
    return {"Str": "text", "File": "data.txt", "Bool": True}.get(str(type_))
