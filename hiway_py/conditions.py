"""Safe expressions over a worker, such as `memory >= 4 GB and "ssd" in labels`."""

import ast
import re
from collections.abc import Collection
from fnmatch import fnmatchcase
from typing import Self

_MAX_LENGTH = 1000
_NUMBERS = ("cores", "memory", "disk")
_NAMES = (*_NUMBERS, "host", "labels", "matches")
_MB = {"M": 1, "G": 1024, "T": 1024**2}
_SIZE_OR_STRING = r"""("[^"]*"|'[^']*')|\b(\d+(?:\.\d+)?) *([MGT])i?B?\b"""
_SYNTAX = (
    *(ast.Expression, ast.BoolOp, ast.UnaryOp, ast.BinOp, ast.Compare, ast.Call),
    *(ast.Name, ast.Constant, ast.List, ast.Tuple, ast.Load),
    *(ast.And, ast.Or, ast.Not, ast.USub, ast.Add, ast.Sub, ast.Mult),
    *(ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.In, ast.NotIn),
)


class Condition:
    """Comparisons, `and`, `or`, `not`, `in`, sums and products of numbers, and `matches`."""

    def __init__(self, text: str) -> None:
        self.text = text
        if len(text) > _MAX_LENGTH:
            raise ValueError(f"a condition has at most {_MAX_LENGTH} characters")
        in_mb = re.sub(
            _SIZE_OR_STRING,
            lambda found: found[1] or str(float(found[2]) * _MB[found[3].upper()]),
            " ".join(text.splitlines()).strip(),
            flags=re.IGNORECASE,
        )
        try:
            tree = ast.parse(in_mb, mode="eval")
            for node in ast.walk(tree):
                _check(node)
            self._code = compile(tree, "condition", "eval")
            # Each part on its own, since `and` and `or` would skip some.
            parts = [each for each in ast.walk(tree) if isinstance(each, ast.Compare | ast.Call)]
            for part in parts:
                eval(compile(ast.Expression(part), "", "eval"), _scope(1, 1, 1, "", ()))
            if not isinstance(self(1, 1, 1, "", ()), bool):
                raise ValueError("it must be true or false, as `memory >= 4 GB` is")
        except (SyntaxError, TypeError, RecursionError) as error:
            raise ValueError(f"not a condition: {getattr(error, 'msg', error)}") from None

    @classmethod
    def parse(cls, value: object) -> Self:
        return cls(str(value))

    def __call__(
        self, cores: int, memory: float, disk: float, host: str, labels: Collection[str]
    ) -> object:
        return eval(self._code, _scope(cores, memory, disk, host, labels))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Condition) and other.text == self.text

    def __hash__(self) -> int:
        return hash(self.text)


def _scope(*values: object) -> dict[str, object]:
    return {"__builtins__": {}, **dict(zip(_NAMES, (*values, fnmatchcase), strict=True))}


def _check(node: ast.AST) -> None:
    if not isinstance(node, _SYNTAX):
        raise ValueError(f"`{ast.unparse(node) or type(node).__name__}` is not allowed here")
    if isinstance(node, ast.Name) and node.id not in _NAMES:
        raise ValueError(f"`{node.id}` is not one of {', '.join(_NAMES)}; text goes in quotes")
    if isinstance(node, ast.BinOp) and not (_is_number(node.left) and _is_number(node.right)):
        raise ValueError(f"`{ast.unparse(node)}` takes numbers")


def _is_number(node: ast.expr) -> bool:
    if isinstance(node, ast.Constant):
        return isinstance(node.value, int | float)
    return isinstance(node, ast.BinOp) or (isinstance(node, ast.Name) and node.id in _NUMBERS)
