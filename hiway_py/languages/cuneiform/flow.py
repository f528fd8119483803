"""Which foreign functions can feed which, from the program's structure alone.

It works back from the queries, as lazy evaluation would, but takes both ways of every `if`. A list
stands for its elements. Each call of a native function has a scope of its own, so that a helper
does not mix up its callers; a recursive call goes back into the scope that it came from.
"""

from collections import defaultdict
from typing import NamedTuple

from msgspec import Struct

from hiway_py.errors import HiwayError
from hiway_py.languages.cuneiform import syntax
from hiway_py.languages.cuneiform.program import Program

_MOST_SCOPES = 2000  # Further calls share one for each function, which can only add edges.
_MOST_STEPS = 1_000_000

Edges = dict[tuple[str, str], bool]


class _Scope(Struct, eq=False):
    outer: _Scope | None
    caller: _Scope | None = None
    function: syntax.NativeDef | None = None
    variables: dict[syntax.Binding, _Variable] = {}


class _Origin(NamedTuple):
    node: syntax.Expression | syntax.NativeDef | syntax.ForeignDef
    scope: _Scope
    fields: tuple[str, ...] = ()  # To be taken from its value.
    guard: _Origin | None = None  # That of the branch in which it is written.


class _Demand(NamedTuple):
    consumer: str | None  # The foreign function that waits for the value; None for a query.
    is_data: bool
    uses: tuple[str | _Origin, ...] = ()  # Fields to take and calls to make, in that order.
    guard: _Origin | None = None  # The test or list that decides whether the value is needed.


class _Variable(Struct):
    origins: dict[_Origin, None] = {}
    demands: dict[_Demand, None] = {}


def trace_flow(program: Program) -> tuple[list[str], Edges]:
    """The functions that the queries can call, and whether each edge carries data."""
    flow = _Flow(program)
    flow.trace()
    defined = (d.binding.name for d in program.definitions if isinstance(d, syntax.ForeignDef))
    types = [name for name in dict.fromkeys([*defined, *flow.called]) if name in flow.called]
    return types, _without_implied(flow.edges)


class _Flow:
    def __init__(self, program: Program) -> None:
        self.called: dict[str, None] = {}
        self.edges: Edges = {}
        self._replacements = program.replacements
        self._seen: set[tuple[object, _Scope, _Demand]] = set()
        self._agenda: list[tuple[object, _Scope, _Demand]] = []
        self._scopes: dict[tuple[object, ...], _Scope] = {}
        top = _Scope(None)
        for definition in program.definitions:
            self._define(definition, top, None)
        for query in program.queries:
            self._want(query.expression, top, _Demand(None, True))

    def trace(self) -> None:
        while self._agenda:
            if len(self._seen) > _MOST_STEPS:
                raise HiwayError(f"the workflow takes more than {_MOST_STEPS:,} steps to draw")
            self._visit(*self._agenda.pop())

    def _want(self, node: object, scope: _Scope, demand: _Demand) -> None:
        if (step := (node, scope, demand)) not in self._seen:
            self._seen.add(step)
            self._agenda.append(step)

    def _visit(self, node: object, scope: _Scope, demand: _Demand) -> None:
        uses, guard = demand.uses, demand.guard
        match node:
            case syntax.Variable(binding=syntax.Binding() as binding):
                self._read(binding, scope, demand)
            case syntax.Call():
                call = _Origin(node, scope)
                self._want(node.function, scope, demand._replace(uses=(call, *uses)))
            case syntax.NativeDef():
                self._enter(node, scope, demand)
            case syntax.ForeignDef():
                self._call_foreign(node.binding.name, demand)
            case syntax.Field():
                self._want(node.record, scope, demand._replace(uses=(node.name, *uses)))
            case syntax.RecordLiteral():
                for name, value in node.fields:
                    if not uses or uses[0] == name.text:
                        self._want(value, scope, demand._replace(uses=uses[1:]))
            case syntax.If():
                self._guarded(node.test, [node.then, node.otherwise], scope, demand)
            case syntax.For():
                for variable, items in node.lists:
                    self._bind(variable, scope, _Origin(items, scope, (), guard))
                for _, items in node.lists:
                    self._guarded(items, [node.body], scope, demand)
            case syntax.Fold():
                self._bind(node.element, scope, _Origin(node.items, scope, (), guard))
                self._bind(node.accumulator, scope, _Origin(node.initial, scope, (), guard))
                self._bind(node.accumulator, scope, _Origin(node.body, scope, (), guard))
                self._want(node.initial, scope, demand)
                self._guarded(node.items, [node.body], scope, demand)
            case syntax.Block():
                for definition in node.definitions:
                    self._define(definition, scope, guard)
                self._want(node.result, scope, demand)
            case _:
                for operand in _operands(node):
                    self._want(operand, scope, demand)

    def _guarded(
        self, test: syntax.Expression, ways: list[syntax.Expression], scope: _Scope, demand: _Demand
    ) -> None:
        self._want(test, scope, _Demand(demand.consumer, False, (), demand.guard))
        for way in ways:
            self._want(way, scope, demand._replace(guard=_Origin(test, scope)))

    def _call_foreign(self, name: str, demand: _Demand) -> None:
        if not demand.uses:
            return
        self.called[name] = None
        if demand.consumer is not None:
            edge = name, demand.consumer
            self.edges[edge] = demand.is_data or self.edges.get(edge, False)
        if demand.guard:
            self._want(demand.guard.node, demand.guard.scope, _Demand(name, False))
        call, scope = _call_of(demand)
        for _, argument in call.arguments:
            self._want(argument, scope, _Demand(name, True, (), demand.guard))

    def _enter(self, function: syntax.NativeDef, outer: _Scope, demand: _Demand) -> None:
        if not demand.uses:
            return
        call, caller = _call_of(demand)
        key: tuple[object, ...] = function, outer, call, caller
        if key not in self._scopes and len(self._scopes) >= _MOST_SCOPES:
            key = function, outer
        if key not in self._scopes:
            earlier: _Scope | None = caller
            while earlier and (earlier.function is not function or earlier.outer is not outer):
                earlier = earlier.caller
            self._scopes[key] = earlier or _Scope(outer, caller, function)
        inner = self._scopes[key]
        for parameter, (_, argument) in zip(function.parameters, call.arguments, strict=True):
            self._bind(parameter, inner, _Origin(argument, caller, (), demand.guard))
        self._want(function.body, inner, demand._replace(uses=demand.uses[1:]))

    def _define(self, node: syntax.Define, scope: _Scope, guard: _Origin | None) -> None:
        if not isinstance(node, syntax.Let):
            self._bind(node.binding, scope, _Origin(node, scope))
            return
        patterns: list[tuple[syntax.Pattern, tuple[str, ...]]] = [(node.pattern, ())]
        for pattern, fields in patterns:
            if isinstance(pattern, syntax.RecordPattern):
                patterns += [(part, (*fields, name.text)) for name, part in pattern.fields]
            elif pattern in self._replacements:
                self._bind(pattern, scope, _Origin(self._replacements[pattern], scope))
            else:
                self._bind(pattern, scope, _Origin(node.value, scope, fields, guard))

    def _bind(self, binding: syntax.Binding, scope: _Scope, origin: _Origin) -> None:
        variable = scope.variables.setdefault(binding, _Variable())
        if origin not in variable.origins:
            variable.origins[origin] = None
            for demand in variable.demands:
                self._follow(origin, demand)

    def _read(self, binding: syntax.Binding, scope: _Scope, demand: _Demand) -> None:
        while binding not in scope.variables and scope.outer:
            scope = scope.outer
        variable = scope.variables[binding]
        variable.demands[demand] = None
        for origin in variable.origins:
            self._follow(origin, demand)

    def _follow(self, origin: _Origin, demand: _Demand) -> None:
        is_called = any(isinstance(use, _Origin) for use in demand.uses)
        guard, uses = demand.guard if is_called else origin.guard, (*origin.fields, *demand.uses)
        self._want(origin.node, origin.scope, demand._replace(uses=uses, guard=guard))


def _call_of(demand: _Demand) -> tuple[syntax.Call, _Scope]:
    use = demand.uses[0]
    assert isinstance(use, _Origin) and isinstance(use.node, syntax.Call)
    return use.node, use.scope


def _operands(node: object) -> list[syntax.Expression]:
    match node:
        case syntax.ListLiteral():
            return node.elements
        case syntax.Binary():
            return [node.left, node.right]
        case syntax.Unary():
            return [node.operand]
        case syntax.HeadOrTail():
            return [node.items, node.default]
    return []


def _without_implied(edges: Edges) -> Edges:
    """That one task waits for another needs no edge where data leads from it to the other."""
    readers, decided = defaultdict(list), defaultdict(set)
    for (source, target), is_data in edges.items():
        if is_data:
            readers[source].append(target)
        else:
            decided[source].add(target)
    for source, targets in decided.items():
        reached, unvisited = set[str](), [source]
        while unvisited and targets:
            new = set(readers[unvisited.pop()]) - reached
            reached |= new
            targets -= new
            unvisited += new
    return {
        edge: is_data
        for edge, is_data in sorted(edges.items())
        if is_data or edge[1] in decided[edge[0]]
    }
