"""GNU Octave, whose char arrays are UTF-8 bytes."""

import os
from collections.abc import Sequence

from hiway_py.worker.bindings.base import Call
from hiway_py.worker.bindings.literals import as_octal_bytes, escape_table
from hiway_py.worker.bindings.m_language import MLanguage


class Octave(MLanguage):
    reserved_pattern = f"""
        {MLanguage.reserved_pattern} do until unwind_protect(_cleanup)?
        end(_try_catch|_unwind_protect|arguments|classdef|enumeration|events|for|function|if)
        end(methods|parfor|properties|spmd|switch|while)
    """
    escapes = escape_table(as_octal_bytes)
    field_as_bytes = "uint8(field{1})"
    defines_functions_last = False

    def command(self, interpreter: Sequence[str], call: Call) -> list[str]:
        # Octave says where a syntax error is only if the script is on its load path.
        options = ["--quiet", "--no-history", "--no-window-system"]
        folder = os.path.dirname(call.script_path)
        return [*interpreter, *options, "--path", folder, call.script_path]
