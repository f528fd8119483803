"""What each expression means.

A value is a `str`, a `bool`, a `File`, `Items`, a `dict` for a record, a `Closure`, a
`Function`, or a `Promise` of one of these.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from hiway_provenance.records import Failure
from hiway_provenance.values import Function
from hiway_py.languages.cuneiform import syntax
from hiway_py.languages.cuneiform.lexer import Token
from hiway_py.languages.cuneiform.lists import MAX_LENGTH, Items
from hiway_py.languages.cuneiform.machine import Failed, Need, Promise, Step, Thunk

# Values by binding, and under None the enclosing scope. Bindings are unique, so a block can add
# its definitions to the scope in which it runs.
Scope = dict[syntax.Binding | None, Any]


class Closure(NamedTuple):
    definition: syntax.NativeDef
    scope: Scope


class Evaluator:
    def __init__(
        self,
        call_foreign: Callable[[Function, Token, list[Any]], dict[str, Promise]],
        name_input: Callable[[str], Promise],
    ) -> None:
        self._call_foreign = call_foreign
        self._name_input = name_input
        self.last_call: Token | None = None
        self._rules: dict[type, Callable[[Any, Scope], Any]] = {
            syntax.Constant: lambda node, _: node.value,
            syntax.FileLiteral: lambda node, _: self._name_input(node.path),
            syntax.Variable: _look_up,
            syntax.Call: self._call,
            syntax.ListLiteral: self._list,
            syntax.RecordLiteral: self._record,
            syntax.Field: self._field,
            syntax.Binary: self._binary,
            syntax.Unary: self._unary,
            syntax.HeadOrTail: self._head_or_tail,
            syntax.If: self._if,
            syntax.For: self._for,
            syntax.Fold: self._fold,
            syntax.Raise: _raise,
            syntax.Block: self._block,
        }

    def evaluate(self, node: syntax.Expression, scope: Scope) -> Any:
        """The value, or a step or thunk that the machine turns into it."""
        return self._rules[type(node)](node, scope)

    def value_of(self, node: syntax.Expression, scope: Scope) -> Step:
        return (yield self.evaluate(node, scope))

    def define(self, node: syntax.Define, scope: Scope) -> None:
        if isinstance(node, syntax.NativeDef):
            scope[node.binding] = Closure(node, scope)
        elif isinstance(node, syntax.ForeignDef):
            scope[node.binding] = node.function
        else:
            _destructure(node.pattern, Thunk(node.value, scope), scope)

    def _block(self, node: syntax.Block, scope: Scope) -> Any:
        for definition in node.definitions:
            self.define(definition, scope)
        return self.evaluate(node.result, scope)

    def _call(self, node: syntax.Call, scope: Scope) -> Step:
        function = yield Need((yield _look_up(node.function, scope)))
        if isinstance(function, Closure):
            self.last_call = node.at
            inner: Scope = {None: function.scope}
            parameters = function.definition.parameters
            for parameter, (_, argument) in zip(parameters, node.arguments, strict=True):
                inner[parameter] = _delay(argument, scope)
            return (yield self.evaluate(function.definition.body, inner))
        arguments = []
        for _, argument in node.arguments:
            arguments.append((yield self.evaluate(argument, scope)))
        return self._call_foreign(function, node.at, arguments)

    def _list(self, node: syntax.ListLiteral, scope: Scope) -> Step:
        elements = []
        for element in node.elements:
            elements.append((yield self.evaluate(element, scope)))
        return Items(elements)

    def _record(self, node: syntax.RecordLiteral, scope: Scope) -> Step:
        fields = {}
        for name, value in node.fields:
            fields[name.text] = yield self.evaluate(value, scope)
        return fields

    def _field(self, node: syntax.Field, scope: Scope) -> Step:
        record = yield Need((yield self.evaluate(node.record, scope)))
        return record[node.name]

    def _binary(self, node: syntax.Binary, scope: Scope) -> Step:
        operator = node.at.kind
        left = yield self.evaluate(node.left, scope)
        if operator in ("and", "or"):
            if (yield Need(left)) == (operator == "or"):
                return operator == "or"
            return (yield self.evaluate(node.right, scope))
        right = yield self.evaluate(node.right, scope)
        if operator == "==":
            return (yield _equal(left, right))
        front = Items([left]) if operator == ">>" else (yield Need(left))
        joined = front + (yield Need(right))
        if joined.length > MAX_LENGTH:
            raise Failed(Failure(f"a list may have at most {MAX_LENGTH:,} elements", node.at.place))
        return joined

    def _unary(self, node: syntax.Unary, scope: Scope) -> Step:
        operand = yield Need((yield self.evaluate(node.operand, scope)))
        return not (operand if node.at.kind == "not" else operand.length)

    def _head_or_tail(self, node: syntax.HeadOrTail, scope: Scope) -> Step:
        items = yield Need((yield self.evaluate(node.items, scope)))
        if not items.length:
            return (yield self.evaluate(node.default, scope))
        head, tail = items.split()
        return head if node.at.kind == "hd" else tail

    def _if(self, node: syntax.If, scope: Scope) -> Step:
        test = yield Need((yield self.evaluate(node.test, scope)))
        return (yield self.evaluate(node.then if test else node.otherwise, scope))

    def _for(self, node: syntax.For, scope: Scope) -> Step:
        started, lists, results = [], [], []
        for _, items in node.lists:
            started.append((yield self.evaluate(items, scope)))
        for value in started:
            lists.append((yield Need(value)))
        variables = [None, *[variable for variable, _ in node.lists]]
        for elements in zip(*lists, strict=False):
            inner = dict(zip(variables, (scope, *elements), strict=True))
            results.append((yield self.evaluate(node.body, inner)))
        return Items(results)

    def _fold(self, node: syntax.Fold, scope: Scope) -> Step:
        items = yield Need((yield self.evaluate(node.items, scope)))
        accumulator = Thunk(node.initial, scope)
        for element in items:
            inner = {None: scope, node.accumulator: accumulator, node.element: element}
            accumulator = Thunk(node.body, inner)
        return (yield accumulator)


def _look_up(node: syntax.Variable, scope: Scope) -> Any:
    while node.binding not in scope:
        scope = scope[None]
    return scope[node.binding]


def _delay(node: syntax.Expression, scope: Scope) -> Any:
    # Passing a variable on as it is keeps recursion from building a chain of thunks.
    return _look_up(node, scope) if isinstance(node, syntax.Variable) else Thunk(node, scope)


def _destructure(pattern: syntax.Pattern, whole: Thunk, scope: Scope) -> None:
    if isinstance(pattern, syntax.Binding):
        scope[pattern] = whole
        return
    record = syntax.Binding(pattern.at, None)
    for name, part in pattern.fields:
        field = syntax.Field(name, syntax.Variable(name, record), name.text)
        _destructure(part, Thunk(field, {record: whole}), scope)


def _raise(node: syntax.Raise, _: Scope) -> Any:
    raise Failed(Failure(node.message, node.at.place))


def _equal(left: Any, right: Any) -> Step:
    pairs = [(left, right)]
    while pairs:
        left, right = pairs.pop()
        left, right = (yield Need(left)), (yield Need(right))
        if isinstance(left, dict):
            pairs += [(left[name], right[name]) for name in left]
        elif isinstance(left, Items) and left.length == right.length:
            pairs += zip(left, right, strict=True)
        elif left != right:
            return False
    return True
