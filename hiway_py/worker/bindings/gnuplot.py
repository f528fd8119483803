"""Gnuplot 5.2 and later."""

from hiway_provenance.values import Function, Plain, Port
from hiway_py.errors import TaskError
from hiway_py.worker.bindings.literals import LiteralBinding, escape_table


def _as_octal_bytes(character: str) -> str:
    """After a leading 0 Gnuplot reads four digits, so all four are given."""
    return "".join(f"\\{byte:04o}" for byte in character.encode())


# `print` ends each value with a line break, which completes the end of a field on both sides.
_END = r'print "\377\300"'


class Gnuplot(LiteralBinding):
    script_name = "task.gp"
    reserved_pattern = r"GPFUN_\w* GPVAL_\w* MOUSE_\w* NaN sum"
    holds_nul = False
    # Commands in backquotes run even inside a string, and the search for macros and comments
    # loses track of an escaped quote.
    escapes = escape_table(_as_octal_bytes, "") | {ord(c): _as_octal_bytes(c) for c in '"\\`@#'}
    longest_literal = 2000  # Its escapes are read in quadratic time.
    concatenation_form = "({} . {})"
    false_and_true = ("0", "1")

    def assignment(self, port: Port, value: Plain) -> str:
        if value == []:
            raise TaskError(
                f"argument `{port.name}` is an empty list, which Gnuplot cannot hold",
                hint="guard the call with `if isnil`",
            )
        if isinstance(value, list):
            return f"array {port.name}[{len(value)}] = {self.literal(value)}"
        return super().assignment(port, value)

    def compose(self, function: Function, assignments: str, reply_path: str) -> str:
        reports = "".join(map(_report, function.outputs))
        return f"{assignments}{function.body}\n\nset print {reply_path}\n{reports}unset print\n"


def _report(port: Port) -> str:
    name = port.name
    item = f"{name}[_i]" if port.is_list else name
    if port.kind == "Bool":
        item += ' ? "true" : "false"'
    items = f"print 1; {_END}; print {item}; {_END}"
    if port.is_list:
        items = f"print |{name}|; {_END}; do for [_i = 1:|{name}|] {{ print {item}; {_END} }}"
    return f'if (exists("{name}")) {{ {items} }} else {{ print ""; {_END} }}\n'
