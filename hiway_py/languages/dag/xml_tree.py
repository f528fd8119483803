"""XML as a tree whose elements know their lines. No entity is ever declared or fetched."""

import re
import sys
from collections.abc import Collection, Mapping
from typing import Any
from xml.parsers import expat

from msgspec import Struct

from hiway_provenance.records import Place, Source
from hiway_py.errors import SourceError, did_you_mean
from hiway_py.languages.dag.lines import Lines

MAX_ELEMENTS = 3_000_000
MAX_ATTRIBUTES = 1_000

# Expat collects all attributes of a tag before it tells of any.
_CROWDED_TAG = re.compile(
    rf"""<[^\s<>!?]++(?:\s++[^\s<>=]++\s*+=\s*+(?:"[^"<]*+"|'[^'<]*+')){{{MAX_ATTRIBUTES + 1}}}"""
)


class Element(Struct, gc=False):
    tag: str  # Without its prefix.
    attributes: dict[str, str]
    line: int
    column: int
    children: list[Element]
    content: list[str | Element]  # Text and children in their order, where text counts.

    def place(self, source: Source) -> Place:
        return Place(source.path, self.line, self.column, len(self.tag) + 1)

    def all(self, tag: str) -> list[Element]:
        return [child for child in self.children if child.tag == tag]

    def text(self) -> str:
        return "".join(part for part in self.content if isinstance(part, str))


def parse(
    source: Source, allowed: Mapping[str, Collection[str]], with_text: Collection[str]
) -> Element:
    """`allowed` has the children that each tag may have, and the root's tag under "".

    It must not be recursive, and so limits the depth.
    """
    if crowded := _CROWDED_TAG.search(source.text):
        message = f"an element may have at most {MAX_ATTRIBUTES:,} attributes"
        raise SourceError(source, Lines(source).place(crowded.start()), message)
    parser = expat.ParserCreate()
    parser.buffer_text = True
    document = Element("", {}, 1, 1, [], [])
    open_elements, count = [document], 0
    nothing: list[Any] = []  # Shared by the elements that can hold nothing.

    def start(name: str, attributes: dict[str, str]) -> None:
        nonlocal count
        tag, parent = sys.intern(name.rpartition(":")[2]), open_elements[-1]
        line, column = parser.CurrentLineNumber, parser.CurrentColumnNumber + 1
        children, content = [] if tag in allowed else nothing, [] if tag in with_text else nothing
        element = Element(tag, attributes, line, column, children, content)
        if (count := count + 1) > MAX_ELEMENTS:
            message = f"a file may have at most {MAX_ELEMENTS:,} elements"
            raise SourceError(source, element.place(source), message)
        if tag not in allowed.get(parent.tag, ()):
            raise _misplaced(source, element, parent.tag, allowed.get(parent.tag, ()))
        parent.children.append(element)
        if parent.tag in with_text:
            parent.content.append(element)
        open_elements.append(element)

    def text(data: str) -> None:
        if open_elements[-1].tag in with_text:
            open_elements[-1].content.append(data)

    def doctype(*_: object) -> None:
        raise SourceError(
            source,
            Place(source.path, parser.CurrentLineNumber, 1),
            "a DOCTYPE is not allowed, since its entities could read files or expand without end",
            hint="remove it, and write out the text of each entity",
        )

    parser.StartElementHandler = start
    parser.EndElementHandler = lambda _: open_elements.pop()
    parser.CharacterDataHandler = text
    parser.StartDoctypeDeclHandler = doctype
    try:
        parser.Parse(source.text, True)
    except expat.ExpatError as error:
        place = Place(source.path, error.lineno, error.offset + 1)
        raise SourceError(source, place, f"bad XML: {expat.ErrorString(error.code)}") from None
    return document.children[0]


def _misplaced(
    source: Source, element: Element, parent: str, allowed: Collection[str]
) -> SourceError:
    if parent:
        message = f"<{element.tag}> is not supported inside <{parent}>"
    else:
        message = f"the file must start with <{'> or <'.join(allowed)}>, not <{element.tag}>"
    hint = did_you_mean(element.tag, allowed)
    return SourceError(source, element.place(source), message, hint=hint)
