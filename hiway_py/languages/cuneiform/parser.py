"""Tokens to a syntax tree, by recursive descent."""

import re
import sys
from collections.abc import Callable

from hiway_provenance.records import Place, Source
from hiway_py.errors import SourceError, did_you_mean
from hiway_py.languages.cuneiform import syntax
from hiway_py.languages.cuneiform.lexer import LANGUAGES, RESERVED, Token, tokenize
from hiway_py.languages.cuneiform.syntax import Binding, Expression
from hiway_py.languages.cuneiform.types import (
    MAX_TYPE_NESTING,
    TOO_DEEP,
    Basic,
    FnType,
    ListType,
    RecordType,
    Type,
)

MAX_NESTING = 2_000
_FRAMES_PER_LEVEL = 8
_OPERATORS = ("==", "and", "or", "+", ">>")


def parse(source: Source, earlier_tokens: int = 0) -> syntax.Module:
    try:
        return Parser(source, earlier_tokens).module()
    except SourceError:
        old = re.search(r"^[ \t]*deftask\b", source.text, re.MULTILINE)
        if old is None:
            raise
        line = source.text.count("\n", 0, old.start()) + 1
        raise SourceError(
            source,
            Place(source.path, line, len(old.group()) - len("deftask") + 1, len("deftask")),
            "this is a Cuneiform 2.x workflow (`deftask`), and hiway runs Cuneiform 3",
            hint="a task is now written `def f( x : File ) -> <y : File> in Bash *{ ... }*`",
        ) from None


class Parser:
    def __init__(self, source: Source, earlier_tokens: int = 0) -> None:
        # The parser and the checker recurse on nesting; the evaluator does not.
        sys.setrecursionlimit(max(sys.getrecursionlimit(), MAX_NESTING * _FRAMES_PER_LEVEL))
        tokens = tokenize(source, earlier_tokens)
        self._tokens, self._token_count = iter(tokens), len(tokens)
        self._next = next(self._tokens)
        self._depth = 0

    def module(self) -> syntax.Module:
        module = syntax.Module([], [], [], self._token_count)
        while self._next.kind != "END":
            if keyword := self._accept("import"):
                path = self._expect("FILE", "a file name in single quotes")
                module.imports.append((keyword, path.text[1:-1]))
                self._expect(";")
            elif self._next.kind in ("let", "def"):
                module.definitions.append(self._define())
            else:
                module.queries.append(self._expression())
                self._expect(";")
        return module

    def lone_expression(self) -> Expression:
        expression = self._expression()
        self._expect("END", "nothing more")
        return expression

    # Definitions

    def _define(self) -> syntax.Define:
        keyword = self._take()
        if keyword.kind == "let":
            pattern = self._pattern()
            self._expect("=")
            value = self._expression()
            self._expect(";")
            return syntax.Let(keyword, pattern, value)
        binding = Binding(self._name(), None)
        parameters = self._parenthesised(self._typed)
        self._expect("->", hint="a function states its result type: `def f() -> Str { ... }`")
        result = self.type()
        if self._next.kind != "in":
            self._expect("{", "`{` or `in`")
            body = self._block()
            self._expect("}")
            return syntax.NativeDef(keyword, binding, parameters, result, body)
        if not isinstance(result, RecordType):
            raise self._next.error(
                "a foreign function returns a record", f"name its output: `-> <out : {result}>`"
            )
        self._take()
        if self._next.kind not in LANGUAGES:
            known = "the languages are " + ", ".join(LANGUAGES)
            raise self._unexpected("a language", did_you_mean(self._next.text, LANGUAGES) or known)
        language = self._take().text
        script = self._expect("BODY", "a body in `*{` and `}*`").text[2:-2].replace("\r", "")
        return syntax.ForeignDef(keyword, binding, parameters, result, language, script)

    def _block(self) -> Expression:
        self._descend()
        start = self._next
        definitions = []
        while self._next.kind in ("let", "def"):
            definitions.append(self._define())
        self._depth -= 1
        result = self._expression()
        return syntax.Block(start, definitions, result) if definitions else result

    def _pattern(self) -> syntax.Pattern:
        if opening := self._accept("<"):
            self._descend()
            fields = self._commas(lambda: self._named(self._pattern))
            self._expect(">", "`,` or `>`")
            self._depth -= 1
            return syntax.RecordPattern(opening, fields)
        return self._typed()

    def _typed(self, depth: int = 0) -> Binding:
        name = self._name()
        self._expect(":", hint=f"give `{name.text}` a type: `{name.text} : Str`")
        return Binding(name, self.type(depth))

    def _loop_variable(self) -> Binding:
        return Binding(self._name(), self.type() if self._accept(":") else None)

    def type(self, depth: int = 0) -> Type:
        if depth >= MAX_TYPE_NESTING:
            raise self._next.error(TOO_DEEP)
        if self._next.kind in ("Str", "File", "Bool"):
            return Basic(self._take().text)
        if self._accept("["):
            element = self.type(depth + 1)
            self._expect("]")
            return ListType(element)
        if opening := self._accept("<"):
            fields = self._commas(lambda: self._typed(depth + 1))
            self._expect(">", "`,` or `>`")
            record = RecordType(dict(_pairs(fields)))
            if len(record.fields) < len(fields):
                raise opening.error("this record type has a field twice", "rename one of them")
            return record
        if self._accept("Fn"):
            parameters = self._parenthesised(lambda: self._typed(depth + 1))
            self._expect("->")
            return FnType(_pairs(parameters), self.type(depth + 1))
        hint = did_you_mean(self._next.text, ("Str", "File", "Bool"))
        raise self._unexpected("a type", hint or "the basic types are Str, File and Bool")

    # Expressions

    def _expression(self) -> Expression:
        self._descend()
        expression = self._form()
        self._depth -= 1
        return expression

    def _form(self) -> Expression:
        token = self._next
        match token.kind:
            case "STRING":
                return syntax.Constant(self._take(), token.text[1:-1])
            case "INTEGER":
                return syntax.Constant(self._take(), token.text)
            case "true" | "false":
                return syntax.Constant(self._take(), token.kind == "true")
            case "FILE":
                return syntax.FileLiteral(self._take(), token.text[1:-1])
            case "NAME":
                variable = syntax.Variable(self._take())
                if self._next.kind != "(":
                    return variable
                return syntax.Call(token, variable, self._parenthesised(self._named_expression))
            case "[":
                return self._list()
            case "<":
                self._take()
                fields = self._commas(self._named_expression)
                self._expect(">", "`,` or `>`")
                return syntax.RecordLiteral(token, fields)
            case "(":
                return self._operation()
            case "not" | "isnil":
                return syntax.Unary(self._take(), self._expression())
            case "hd" | "tl":
                self._take()
                items = self._until("default", self._expression)
                return syntax.HeadOrTail(token, items, self._until("end", self._expression))
            case "if":
                self._take()
                test = self._until("then", self._expression)
                then = self._until("else", self._block)
                return syntax.If(token, test, then, self._until("end", self._block))
            case "for":
                return self._for()
            case "fold":
                return self._fold()
            case "error":
                self._take()
                message = self._expect("STRING", "a message in double quotes").text[1:-1]
                self._expect(":", hint='an error has a type: `error "..." : Str`')
                return syntax.Raise(token, message, self.type())
        hints = {
            ";": "no `;` follows a `def`",
            "import": "`import` is allowed only at top level",
            "]": "the empty list is written with its type: `[: Str]`",
        }
        raise self._unexpected("an expression", hints.get(token.kind, ""))

    def _list(self) -> Expression:
        self._take()
        elements = [] if self._next.kind == ":" else self._commas(self._expression)
        colon = self._expect(":", "`,` or `:`", 'a list ends with its type: `["a", "b" : Str]`')
        return syntax.ListLiteral(colon, elements, self._until("]", self.type))

    def _operation(self) -> Expression:
        self._take()
        left = self._expression()
        if self._accept("|"):
            name = self._until(")", self._name)
            return syntax.Field(name, left, name.text)
        if self._next.kind not in _OPERATORS:
            raise self._unexpected("an operator or `|`", "parentheses never merely group")
        operator = self._take()
        return syntax.Binary(operator, left, self._until(")", self._expression))

    def _for(self) -> Expression:
        keyword = self._take()
        lists = self._commas(lambda: (self._until("<-", self._loop_variable), self._expression()))
        self._expect("do", "`,` or `do`")
        body = self._block()
        self._expect(":", hint="the body of a `for` ends with its type: `do ... : Str end`")
        return syntax.For(keyword, lists, body, self._until("end", self.type))

    def _fold(self) -> Expression:
        keyword = self._take()
        accumulator = self._until("=", self._loop_variable)
        initial = self._until(",", self._expression)
        element = self._until("<-", self._loop_variable)
        items = self._until("do", self._expression)
        body = self._until("end", self._block)
        return syntax.Fold(keyword, accumulator, initial, element, items, body)

    def _named_expression(self) -> tuple[Token, Expression]:
        return self._named(self._expression)

    # Shapes that recur

    def _named[T](self, part: Callable[[], T]) -> tuple[Token, T]:
        hint = "arguments and fields are given by name: `name = value`"
        name = self._name(hint)
        self._expect("=", hint=hint)
        return name, part()

    def _commas[T](self, part: Callable[[], T]) -> list[T]:
        parts = [part()]
        while self._accept(","):
            parts.append(part())
        return parts

    def _parenthesised[T](self, part: Callable[[], T]) -> list[T]:
        self._expect("(")
        parts = [] if self._next.kind == ")" else self._commas(part)
        self._expect(")", "`,` or `)`")
        return parts

    def _until[T](self, closing: str, part: Callable[[], T]) -> T:
        parsed = part()
        self._expect(closing)
        return parsed

    # Tokens

    def _take(self) -> Token:
        taken, self._next = self._next, next(self._tokens, self._next)
        return taken

    def _accept(self, kind: str) -> Token | None:
        return self._take() if self._next.kind == kind else None

    def _expect(self, kind: str, expected: str = "", hint: str = "") -> Token:
        if self._next.kind == kind:
            return self._take()
        if self._next.kind == ">>" and kind == ">":
            hint = "`>>` is an operator: put a space between two closing brackets, `> >`"
        elif self._next.kind in _OPERATORS:
            hint = f"each operator has its own parentheses: `(a {self._next.kind} b)`"
        elif self._next.kind == "|":
            hint = "a field is selected in parentheses: `( record | field )`"
        elif self._next.kind == ";" and kind in ("}", "end", "else"):
            hint = "no `;` follows the last expression of a block"
        elif kind == ";":
            hint = "each `let`, `import` and query ends with `;`"
        elif kind in ("}", "end", ")", "]"):
            hint = f"something opened before here still needs its `{kind}`"
        raise self._unexpected(expected or f"`{kind}`", hint)

    def _name(self, hint: str = "") -> Token:
        if self._next.kind in RESERVED:
            hint = f"`{self._next.text}` is a reserved word; choose another name"
        return self._expect("NAME", "a name", hint)

    def _unexpected(self, expected: str, hint: str) -> SourceError:
        descriptions = {"END": "the end of the file", "BODY": "a body", "STRING": "a string"}
        found = descriptions.get(self._next.kind, f"`{self._next.text}`")
        return self._next.error(f"expected {expected}, but found {found}", hint)

    def _descend(self) -> None:
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise self._next.error(
                f"a program may be nested at most {MAX_NESTING:,} deep",
                "name the inner parts with `let`, or use a list and `fold`",
            )


def _pairs(bindings: list[Binding]) -> tuple[tuple[str, Type], ...]:
    return tuple((binding.name, binding.type) for binding in bindings if binding.type)
