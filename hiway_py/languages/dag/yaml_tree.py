"""YAML as a tree whose nodes know their lines.

A scalar stays the text that was written, so `no`, `1.10` and `010` reach a program unchanged.
"""

from collections.abc import Collection, Iterator
from typing import Any

import yaml
from msgspec import Struct

from hiway_provenance.records import Place, Source
from hiway_py.errors import HiwayError, SourceError, did_you_mean
from hiway_py.languages.dag.lines import Lines

MAX_DEPTH = 32
MAX_VALUES = 4_000_000
MAX_ALIASED_CHARACTERS = 16 * 2**20

_NOTHING = ("", "~", "null", "Null", "NULL")
_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class Node(Struct, gc=False):
    """Asking for what it does not hold raises SourceError."""

    value: str | list[Node] | dict[str, Node]
    offset: int
    document: _Document
    label: str  # The key that it, or its list, stands under.
    is_null: bool = False

    @property
    def place(self) -> Place:
        return self.document.lines.place(self.offset)

    def error(self, message: str, hint: str = "") -> SourceError:
        return SourceError(self.document.source, self.place, message, hint=hint)

    def text(self) -> str:
        if not isinstance(self.value, str):
            raise self.error(f"expected text in {self.label}, not a list or a mapping")
        return self.value

    def items(self) -> list[Node]:
        if not isinstance(self.value, list):
            raise self.error(f"expected a list in {self.label}")
        return self.value

    def members(self) -> dict[str, Node]:
        if not isinstance(self.value, dict):
            raise self.error(f"expected a mapping of keys to values in {self.label}")
        return self.value

    def only(self, keys: Collection[str]) -> Node:
        for key, node in self.members().items():
            if key not in keys and not key.startswith("x-"):
                message = f"`{key}` is not supported in {self.label}"
                raise node.error(message, did_you_mean(key, keys))
        return self

    def get(self, key: str) -> Node | None:
        node = self.members().get(key)
        return None if node is None or node.is_null else node

    def required(self, key: str) -> Node:
        node = self.members().get(key)
        if node is None or node.value == "":
            raise self.error(f"`{key}` is missing in {self.label}")
        return node

    def text_at(self, key: str) -> str:
        return node.text() if (node := self.get(key)) else ""

    def items_at(self, key: str) -> list[Node]:
        return node.items() if (node := self.get(key)) else []

    def members_at(self, key: str) -> dict[str, Node]:
        return node.members() if (node := self.get(key)) else {}

    def flag_at(self, key: str) -> bool | None:
        node = self.get(key)
        if node and node.text().lower() not in _TRUTH:
            raise node.error(f"`{key}` must be true or false")
        return _TRUTH[node.text().lower()] if node else None


def parse(source: Source) -> Node:
    lines = Lines(source)
    try:
        return _Document(source, lines).root()
    except yaml.MarkedYAMLError as error:
        place = lines.place(error.problem_mark.index if error.problem_mark else 0)
        message = f"bad YAML: {error.problem} {error.context or ''}".rstrip()
        raise SourceError(source, place, message) from None
    except yaml.reader.ReaderError as error:
        before = source.text.encode()[: error.position].decode(errors="ignore")
        raise SourceError(source, lines.place(len(before)), f"bad YAML: {error.reason}") from None
    except UnicodeDecodeError:
        raise HiwayError(f"{source.path}: bad YAML: an escape is no Unicode character") from None


class _Document:
    def __init__(self, source: Source, lines: Lines) -> None:
        self.source = source
        self.lines = lines
        self._events: Iterator[Any] = yaml.parse(source.text, yaml.CBaseLoader)
        self._anchors: dict[str, tuple[Node, int]] = {}  # With the characters that it stands for.
        self._aliased = self._values = 0

    def root(self) -> Node:
        roots = (e for e in self._events if isinstance(e, yaml.NodeEvent))
        if (first := next(roots, None)) is None:
            raise HiwayError(f"{self.source.path} is empty")
        root = self._node(first, "the workflow", 0)
        if second := next(roots, None):
            raise self._error(second, "expected one YAML document, but here is a second")
        return root

    def _node(self, event: Any, label: str, depth: int, *, is_key: bool = False) -> Node:
        self._values += not is_key
        if self._values > MAX_VALUES:
            raise self._error(event, f"a file may have at most {MAX_VALUES:,} values")
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event)
        if event.tag and not event.tag.endswith(
            (":str", ":int", ":float", ":bool", ":seq", ":map")
        ):
            raise self._error(event, f"the YAML tag `{event.tag}` is not supported")
        if depth > MAX_DEPTH:
            raise self._error(event, f"this is nested more than {MAX_DEPTH} deep")
        node, aliased, end = Node("", event.start_mark.index, self, label), self._aliased, event
        if isinstance(event, yaml.SequenceStartEvent):
            node.value = []
            while not isinstance(end := next(self._events), yaml.SequenceEndEvent):
                node.value.append(self._node(end, label, depth + 1))
        elif isinstance(event, yaml.MappingStartEvent):
            node.value = {}
            while not isinstance(end := next(self._events), yaml.MappingEndEvent):
                name = self._node(end, "a key", depth + 1, is_key=True)
                self._add_member(node.value, name, depth + 1)
            if merged := node.value.pop("<<", None):
                for other in merged.value if isinstance(merged.value, list) else [merged]:
                    for key, value in other.members().items():
                        node.value.setdefault(key, value)
        elif "\0" in event.value:
            raise self._error(event, "text cannot hold a NUL character")
        else:
            node.value, node.is_null = event.value, not event.style and event.value in _NOTHING
        if event.anchor:
            length = end.end_mark.index - node.offset + self._aliased - aliased
            self._anchors[event.anchor] = node, length
        return node

    def _add_member(self, members: dict[str, Node], key: Node, depth: int) -> None:
        if key.text() in members:
            raise key.error(f"`{key.text()}` is given twice")
        members[key.text()] = self._node(next(self._events), f"`{key.text():.40}`", depth)

    def _alias(self, event: yaml.AliasEvent) -> Node:
        if event.anchor not in self._anchors:
            raise self._error(event, f"the alias `*{event.anchor}` names nothing that is complete")
        node, length = self._anchors[event.anchor]
        self._aliased += length
        if self._aliased > MAX_ALIASED_CHARACTERS:
            limit = f"{MAX_ALIASED_CHARACTERS >> 20} MB"
            raise self._error(event, f"the aliases of this file stand for more than {limit}")
        return node

    def _error(self, event: Any, message: str) -> SourceError:
        return SourceError(self.source, self.lines.place(event.start_mark.index), message)
