"""Cuneiform's types. Two types are the same if they compare equal."""

from collections.abc import Iterable

from msgspec import Struct


class Basic(Struct, frozen=True):
    name: str

    def __str__(self) -> str:
        return self.name


class ListType(Struct, frozen=True):
    element: Type

    def __str__(self) -> str:
        return f"[{self.element}]"


class RecordType(Struct, frozen=True):
    fields: dict[str, Type]

    def __str__(self) -> str:
        return angled(_typed(self.fields.items()))


class FnType(Struct, frozen=True):
    parameters: tuple[tuple[str, Type], ...]
    result: Type

    def __str__(self) -> str:
        return f"Fn({_typed(self.parameters)}) -> {self.result}"


Type = Basic | ListType | RecordType | FnType

STR, FILE, BOOL = Basic("Str"), Basic("File"), Basic("Bool")

MAX_TYPE_NESTING = 100
MAX_TYPE_PARTS = 10_000
TOO_DEEP = f"a type may be nested at most {MAX_TYPE_NESTING} deep"


def angled(inside: str) -> str:
    """`>>` is a token of its own, so two closing brackets need a space."""
    return f"<{inside} >" if inside.endswith(">") else f"<{inside}>"


def _typed(pairs: Iterable[tuple[str, Type]]) -> str:
    return ", ".join(f"{name} : {type_}" for name, type_ in pairs)


def parts(type_: Type) -> list[Type]:
    """The types of what a list or record holds."""
    if isinstance(type_, ListType):
        return [type_.element]
    return list(type_.fields.values()) if isinstance(type_, RecordType) else []


def excess(type_: Type) -> str:
    """The limit that it is beyond, if any. With shared parts, each line can double a type."""
    unvisited = [(type_, 1)]
    for _ in range(MAX_TYPE_PARTS):
        type_, depth = unvisited.pop()
        if depth > MAX_TYPE_NESTING:
            return TOO_DEEP
        inner = parts(type_)
        if isinstance(type_, FnType):
            inner = [type_.result, *(parameter for _, parameter in type_.parameters)]
        unvisited += [(part, depth + 1) for part in inner]
        if not unvisited:
            return ""
    return f"the type of a record may have at most {MAX_TYPE_PARTS:,} parts"


def is_comparable(type_: Type) -> bool:
    if type_ == FILE or isinstance(type_, FnType):
        return False
    return all(is_comparable(part) for part in parts(type_))
