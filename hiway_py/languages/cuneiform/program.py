"""From files to a checked program."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from hiway_provenance.records import Source
from hiway_py.errors import HiwayError, did_you_mean
from hiway_py.languages.cuneiform import parameters, syntax
from hiway_py.languages.cuneiform.checker import Checker, Mention
from hiway_py.languages.cuneiform.parser import parse
from hiway_py.languages.cuneiform.syntax import Binding, Expression
from hiway_py.languages.cuneiform.types import Type
from hiway_py.languages.given import Given
from hiway_py.storage.mounts import Mounts
from hiway_py.text import MAX_SOURCE_BYTES, read_source


class Query(NamedTuple):
    expression: Expression
    type: Type
    mentions: set[Mention]


class Program:
    """Modules that have passed the checker, with the main one last."""

    def __init__(self, modules: Sequence[tuple[Source, syntax.Module]]) -> None:
        self.sources = [source for source, _ in modules]
        self.definitions = [each for _, module in modules for each in module.definitions]
        self.replacements: dict[Binding, Expression] = {}
        self._checker = Checker()
        self._mentions: dict[Binding, set[Mention]] = {}
        self._lets: dict[str, Binding] = {}
        for definition in self.definitions:
            mentions = self._checker.definition(definition)
            if isinstance(definition, syntax.Let):
                for binding in syntax.bindings_of(definition.pattern):
                    self._lets[binding.name] = binding
                    self._mentions[binding] = mentions
            else:
                self._mentions[definition.binding] = mentions
        self.queries = [Query(each, *self._checker.query(each)) for each in modules[-1][1].queries]

    @classmethod
    def from_file(cls, path: str) -> Program:
        """Load the file and, depth first, all that it imports."""
        main = read_source(path)
        seen = {os.path.realpath(path)}
        module = parse(main)
        loading, loaded = [(main, module, iter(module.imports))], []
        length, tokens = len(main.text), module.tokens
        while loading:
            source, module, imports = loading[-1]
            keyword, relative = next(imports, (None, ""))
            if keyword is None:
                loaded.append(loading.pop()[:2])
                continue
            imported = os.path.join(os.path.dirname(source.path), relative)
            if os.path.exists(imported) and os.path.realpath(imported) in seen:
                continue
            try:
                source = read_source(imported)
            except HiwayError as error:
                hint = error.hint or "the path is relative to the importing file"
                raise keyword.error(error.message, hint) from None
            if (length := length + len(source.text)) > MAX_SOURCE_BYTES:
                limit = f"{MAX_SOURCE_BYTES >> 20} MB"
                raise keyword.error(f"with its imports, a program may have at most {limit}")
            seen.add(os.path.realpath(imported))
            module = parse(source, tokens)
            tokens += module.tokens
            loading.append((source, module, iter(module.imports)))
        return cls(loaded)

    @classmethod
    def from_sources(cls, sources: Sequence[Source]) -> Program:
        return cls([(source, parse(source)) for source in sources])

    def interpret(
        self, values: Mapping[str, Any], mounts_for: Callable[[str], Mounts]
    ) -> dict[str, Any]:
        """Check what the user set against the types of the `let`s, and return it as JSON data."""
        interpreter = parameters.Interpreter(mounts_for)
        return {
            name: interpreter.interpret(name, Given.of(value), self._parameter(name, value)[1])
            for name, value in values.items()
        }

    def set(self, values: Mapping[str, Any]) -> None:
        """Replace top-level `let`s with values from `interpret`."""
        for name, value in values.items():
            binding, type_ = self._parameter(name, value)
            literal = self.replacements[binding] = parameters.literal(binding.at, value, type_)
            _, self._mentions[binding] = self._checker.query(literal)

    def reachable(self, queries: Iterable[Query]) -> frozenset[Mention]:
        """All that these queries mention, directly or through definitions."""
        found = {mention for query in queries for mention in query.mentions}
        unvisited = list(found)
        while unvisited:
            if isinstance(mention := unvisited.pop(), Binding) and mention in self._mentions:
                unvisited += self._mentions[mention] - found
                found |= self._mentions[mention]
        return frozenset(found)

    def all_mentions(self) -> frozenset[Mention]:
        parts = [*self._mentions.values(), *(query.mentions for query in self.queries)]
        return frozenset().union(*parts)

    def _parameter(self, name: str, value: Any) -> tuple[Binding, Type]:
        binding = self._lets.get(name)
        if binding is None or binding.type is None:
            known = f"it has {', '.join(list(self._lets)[:20]) or 'none'}"
            message = f"{self.sources[-1].path} has no top-level `let {name}`"
            hint = did_you_mean(name, self._lets) or known
            raise Given.of(value).origin.error((name,), message, hint)
        return binding, binding.type
