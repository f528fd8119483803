"""Python 3.7 and later. The body is the top level of the main module."""

import keyword
import re
from collections.abc import Sequence

from hiway_provenance.values import Function
from hiway_py.worker.bindings.base import Call
from hiway_py.worker.bindings.literals import LiteralBinding
from hiway_py.worker.bindings.reply import END_IN_OCTAL

# Two lines, since a comment of the body on either of the first two could declare an encoding.
_PRELUDE = """\
import os as _os, sys as _sys
_sys.path.insert(0, _os.getcwd())
"""

_REPORTER = f"""\
def _hiway_fields(name, is_bool, is_list):
    from builtins import globals, hasattr, len, str
    if name not in globals():
        return [""]
    value = globals()[name]
    if is_list and not (hasattr(value, "__iter__") or hasattr(value, "__getitem__")):
        return ["?"]
    items = [*value] if is_list else [value]
    return [str(len(items))] + [("true" if v else "false") if is_bool else str(v) for v in items]

def _hiway_reply(path, *outputs):
    from io import open
    fields = [f.encode("utf-8", "surrogatepass") for o in outputs for f in _hiway_fields(*o)]
    with open(path, "wb") as reply:
        reply.write(b"{END_IN_OCTAL}".join(fields + [b""]))
"""

_FIRST_STATEMENT = re.compile(r"^([ \t]*)[^\s#]", re.MULTILINE)
_FUTURE_IMPORTS = re.compile(
    r"""
    (?: \s | \#.* | [rRuU]? (?P<quotes>\"{3}|'{3}) (?s:.*?) (?P=quotes) )*+
    (?P<statement> from [ ]+ __future__ [ ]+ import [ ]* (?: \( [^)]* \) | [\w ,]+ ) )
    """,
    re.VERBOSE,
)


class Python(LiteralBinding):
    script_name = "task.py"
    reserved_pattern = " ".join(keyword.kwlist)
    false_and_true = ("False", "True")

    def quote(self, text: str) -> str:
        return repr(text)

    def command(self, interpreter: Sequence[str], call: Call) -> list[str]:
        return [*interpreter, "-X", "utf8", call.script_path]

    def compose(self, function: Function, assignments: str, reply_path: str) -> str:
        future_imports, body = _lift_future_imports(function.body)
        # Taking the indentation off would change string literals of several lines.
        first = _FIRST_STATEMENT.search(body)
        block = "if True:\n" if first and first[1] else ""
        epilogue = self.epilogue(function, reply_path)
        return f"{future_imports}{_PRELUDE}{assignments}{block}{body}\n\n{epilogue}"

    def epilogue(self, function: Function, reply_path: str) -> str:
        """Reports the globals, except in a process that `multiprocessing` has spawned."""
        outputs = "".join(f", ({port.name!r}, {self.shape(port)})" for port in function.outputs)
        return f'{_REPORTER}\nif __name__ == "__main__":\n    _hiway_reply({reply_path}{outputs})\n'


def _lift_future_imports(body: str) -> tuple[str, str]:
    """Python takes these only at the top of a file."""
    lifted = ""
    position = 0
    while found := _FUTURE_IMPORTS.match(body, position):
        lifted += found["statement"] + "\n"
        before = body[: found.start("statement")] + "pass"
        body, position = before + body[found.end() :], len(before)
    return lifted, body
