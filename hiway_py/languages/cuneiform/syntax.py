"""The syntax tree. `at` is the token on which an error in that node is reported."""

from msgspec import Struct

from hiway_provenance.values import Function
from hiway_py.languages.cuneiform.lexer import Token
from hiway_py.languages.cuneiform.types import RecordType, Type


class Binding(Struct, eq=False):
    """One introduction of a name. Two bindings of one name are different variables."""

    at: Token
    type: Type | None  # None where the checker works it out.

    @property
    def name(self) -> str:
        return self.at.text


class Node(Struct, eq=False):
    at: Token


class Constant(Node):
    value: str | bool


class FileLiteral(Node):
    path: str


class Variable(Node):
    binding: Binding | None = None  # Set by the checker.


class Call(Node):
    function: Variable
    arguments: list[tuple[Token, Expression]]


class ListLiteral(Node):
    elements: list[Expression]
    element_type: Type


class RecordLiteral(Node):
    fields: list[tuple[Token, Expression]]


class Field(Node):
    record: Expression
    name: str


class Binary(Node):
    left: Expression
    right: Expression


class Unary(Node):
    operand: Expression


class HeadOrTail(Node):
    items: Expression
    default: Expression


class If(Node):
    test: Expression
    then: Expression
    otherwise: Expression


class For(Node):
    lists: list[tuple[Binding, Expression]]
    body: Expression
    body_type: Type


class Fold(Node):
    accumulator: Binding
    initial: Expression
    element: Binding
    items: Expression
    body: Expression


class Raise(Node):
    message: str
    type: Type


class Block(Node):
    definitions: list[Define]
    result: Expression


Expression = (
    Constant
    | FileLiteral
    | Variable
    | Call
    | ListLiteral
    | RecordLiteral
    | Field
    | Binary
    | Unary
    | HeadOrTail
    | If
    | For
    | Fold
    | Raise
    | Block
)


class RecordPattern(Node):
    fields: list[tuple[Token, Pattern]]


Pattern = Binding | RecordPattern


class Let(Node):
    pattern: Pattern
    value: Expression


class NativeDef(Node):
    binding: Binding
    parameters: list[Binding]
    result: Type
    body: Expression
    is_recursive: bool = False  # Whether its body mentions it. Set by the checker.


class ForeignDef(Node):
    binding: Binding
    parameters: list[Binding]
    result: RecordType
    language: str
    body: str
    function: Function | None = None  # Set by the checker.


Define = Let | NativeDef | ForeignDef


class Module(Struct):
    imports: list[tuple[Token, str]]
    definitions: list[Define]
    queries: list[Expression]
    tokens: int


def bindings_of(pattern: Pattern) -> list[Binding]:
    if isinstance(pattern, Binding):
        return [pattern]
    return [binding for _, part in pattern.fields for binding in bindings_of(part)]
