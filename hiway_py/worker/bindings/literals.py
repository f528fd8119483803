"""What the languages share: arguments enter a script as literals, on one line each."""

import re
from abc import abstractmethod
from collections.abc import Callable
from functools import lru_cache
from typing import ClassVar

from hiway_provenance.values import Function, Plain, Port
from hiway_py.errors import TaskError
from hiway_py.worker.bindings.base import Binding, Call

# Controls, line separators and direction marks garble a listing, and some parsers refuse them.
_INVISIBLE = (*range(0x20), *range(0x7F, 0xA0), *range(0x2028, 0x202F), *range(0x2066, 0x206A))


def escape_table(spell: Callable[[str], str], backslashed: str = '"\\') -> dict[int, str]:
    """For `str.translate`: `spell` writes the characters that cannot be seen."""
    table = {code: spell(chr(code)) for code in _INVISIBLE}
    table |= {ord("\n"): r"\n", ord("\r"): r"\r", ord("\t"): r"\t"}
    return table | {ord(character): "\\" + character for character in backslashed}


def as_octal_bytes(character: str) -> str:
    return "".join(f"\\{byte:03o}" for byte in character.encode())


def as_code_point(character: str) -> str:
    return f"\\u{ord(character):04x}"


class LiteralBinding(Binding):
    """The names in a signature start with a letter, so a script's own start with `_`."""

    name_pattern: ClassVar[str] = "[A-Za-z][A-Za-z0-9_]*"
    name_rule: ClassVar[str] = "use only letters, digits and `_`"
    reserved_pattern: ClassVar[str] = ""  # Alternatives, with white space between them.
    holds_nul: ClassVar[bool] = True
    escapes: ClassVar[dict[int, str]]
    longest_literal: ClassVar[int | None] = None  # In characters, before they are escaped.
    concatenation_form: ClassVar[str]
    false_and_true: ClassVar[tuple[str, str]] = ("false", "true")
    list_form: ClassVar[str] = "[{}]"
    list_separator: ClassVar[str] = ", "
    assignment_form: ClassVar[str] = "{} = {}"

    def script(self, call: Call) -> str:
        function = call.function
        _check_names(type(self), function)
        assignments = ""
        for port in function.parameters:
            value = call.arguments[port.name]
            if not self.holds_nul and _has_nul(value):
                raise TaskError(
                    f"argument `{port.name}` has a NUL character, "
                    f"which {function.language} cannot hold",
                    hint="pass binary data in a File",
                )
            assignments += self.assignment(port, value) + "\n"
        return self.compose(function, assignments, self.quote(call.reply_path))

    @abstractmethod
    def compose(self, function: Function, assignments: str, reply_path: str) -> str:
        """The whole script. `assignments` is whole lines, and `reply_path` is a literal."""

    def assignment(self, port: Port, value: Plain) -> str:
        return self.assignment_form.format(port.name, self.literal(value))

    def literal(self, value: Plain) -> str:
        if isinstance(value, str):
            return self.quote(value)
        if isinstance(value, bool):
            return self.false_and_true[value]
        return self.list_form.format(self.list_separator.join(map(self.literal, value)))

    def quote(self, text: str) -> str:
        if self.longest_literal is None or len(text) <= self.longest_literal:
            return f'"{text.translate(self.escapes)}"'
        middle = (
            len(text) // 2
        )  # Halves, since a chain of pieces would be copied in quadratic time.
        return self.concatenation_form.format(self.quote(text[:middle]), self.quote(text[middle:]))

    def shape(self, port: Port) -> str:
        """The arguments that tell a script's own code if an output is a Bool, and if a list."""
        return self.list_separator.join(map(self.literal, (port.kind == "Bool", port.is_list)))


@lru_cache(maxsize=1024)
def _check_names(binding: type[LiteralBinding], function: Function) -> None:
    reserved = "|".join(binding.reserved_pattern.split())
    for port in (*function.parameters, *function.outputs):
        if not re.fullmatch(binding.name_pattern, port.name):
            hint = binding.name_rule
        elif re.fullmatch(reserved, port.name):
            hint = "it has a meaning of its own there, so choose another name"
        else:
            continue
        raise TaskError(f"`{port.name}` cannot name a variable in {function.language}", hint=hint)


def _has_nul(value: Plain) -> bool:
    if isinstance(value, list):
        return any(map(_has_nul, value))
    return isinstance(value, str) and "\0" in value
