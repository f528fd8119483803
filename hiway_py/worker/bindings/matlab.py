"""Matlab R2020a and later, which read source files as UTF-8."""

import os
import re
from collections.abc import Sequence

from hiway_py.worker.bindings.base import Call
from hiway_py.worker.bindings.m_language import MLanguage

_CONTROL = re.compile(r"[\x00-\x1f]")


class Matlab(MLanguage):
    name_pattern = "[A-Za-z][A-Za-z0-9_]{0,62}"
    name_rule = "use at most 63 letters, digits and `_`"
    field_as_bytes = "unicode2native(field{1}, 'UTF-8')"
    defines_functions_last = True

    def command(self, interpreter: Sequence[str], call: Call) -> list[str]:
        # `run` would move to the script's folder.
        folder, name = os.path.split(call.script_path)
        statements = f"addpath({self.quote(folder)}); {name.removesuffix('.m')}"
        return [*interpreter, "-batch", statements]

    def quote(self, text: str) -> str:
        # There are no escapes, but a number between two char arrays is the character of that code.
        plain = "'" + text.replace("'", "''") + "'"
        joined, count = _CONTROL.subn(lambda c: f"', {ord(c[0])}, '", plain)
        return f"[{joined}]" if count else plain
