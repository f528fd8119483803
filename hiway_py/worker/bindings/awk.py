"""POSIX Awk. The body is a program over the first parameter, and what it prints is `result`."""

from collections.abc import Sequence

from hiway_provenance.values import Function, Plain, Port
from hiway_py.worker.bindings.base import Call
from hiway_py.worker.bindings.literals import LiteralBinding, as_octal_bytes, escape_table
from hiway_py.worker.bindings.reply import END_IN_OCTAL, read_reply

# Awk would take a name like `a=b` for an assignment, and `-` for standard input.
_OPEN_INPUT = '  ARGC = 2; ARGV[1] = ({0} ~ /=|^-$/ ? "./" : "") {0}\n'

# END rules run after `exit` too, but an assignment after the last file is then never reached.
# Nor is it in mawk if BEGIN has read all the input, so it counts only once a main rule has run.
_EPILOGUE = f"""

BEGIN {{ _hiway_begun = 1; ARGV[ARGC++] = "_hiway_read_all=1" }}
function _hiway_put(_field) {{ printf "%s{END_IN_OCTAL}", _field > _hiway_path }}
END {{
  if (!_hiway_begun || _hiway_reading && !_hiway_read_all) exit
  printf "" > _hiway_path
"""


class Awk(LiteralBinding):
    script_name = "task.awk"
    reserved_pattern = """
        ARGC ARGV BEGIN END ENVIRON atan2 break close continue cos delete do else exit exp fflush
        for func function getline gsub if in index int length log match next nextfile print printf
        rand return sin split sprintf sqrt srand sub substr system tolower toupper while
    """
    escapes = escape_table(as_octal_bytes)
    longest_literal = 500  # mawk takes 8,192 bytes, and an escaped character up to 12.
    concatenation_form = "({} {})"
    false_and_true = ("0", "1")

    def command(self, interpreter: Sequence[str], call: Call) -> list[str]:
        return [*interpreter, "-f", call.script_path]

    def stdout_file(self, call: Call) -> str:
        inputs = set()
        for port in call.function.parameters:
            if port.kind == "File":
                value = call.arguments[port.name]
                inputs.update(value if isinstance(value, list) else [value])
        name = "_result"
        while name in inputs:
            name = "_" + name
        return name

    def outputs(self, call: Call, reply: bytes) -> dict[str, Plain]:
        return {"result": self.stdout_file(call), **read_reply(_variables(call.function), reply)}

    def assignment(self, port: Port, value: Plain) -> str:
        if not isinstance(value, list):
            return f"  {port.name} = {self.literal(value)}"
        elements = (f"; {port.name}[{i}] = {self.literal(v)}" for i, v in enumerate(value, 1))
        return f'  split("", {port.name})' + "".join(elements)

    def compose(self, function: Function, assignments: str, reply_path: str) -> str:
        reports = "".join(f"  {_report(port)}\n" for port in _variables(function))
        return (
            f"BEGIN {{\n{assignments}{_OPEN_INPUT.format(function.parameters[0].name)}"
            f"  _hiway_path = {reply_path}\n}}\n{{ _hiway_reading = 1 }}\n"
            f"{function.body}{_EPILOGUE}{reports}}}\n"
        )


def _variables(function: Function) -> list[Port]:
    return [port for port in function.outputs if port.name != "result"]


def _report(port: Port) -> str:
    item = f"{port.name}[_i]" if port.is_list else port.name
    put = f'_hiway_put({item} ? "true" : "false")' if port.kind == "Bool" else f"_hiway_put({item})"
    if not port.is_list:
        return f"_hiway_put(1); {put}"
    return (
        f"for (_n = 0; (_n + 1) in {port.name}; ) _n++\n"
        f'  _hiway_put(sprintf("%d", _n)); for (_i = 1; _i <= _n; _i++) {put}'
    )
