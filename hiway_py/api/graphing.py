"""Drawing a workflow without running it."""

import os
import shutil
import subprocess
from pathlib import Path

from hiway_py import languages
from hiway_py.api.starting import PathLike
from hiway_py.errors import HiwayError
lazy from hiway_py.languages.outline import outline_of, to_dot

_TEXT, _PICTURES = ("dot", "gv"), ("svg", "png", "pdf")
_LAYOUT_S = 60


def graph(workflow: PathLike, out: PathLike | None = None) -> str:
    """The workflow by task type, as DOT. It is also written to `out`, in the format that the name
    ends in: .dot or .gv, or with Graphviz .svg, .png or .pdf."""
    ending = "dot" if out is None else Path(out).suffix[1:].lower()
    if ending not in (*_TEXT, *_PICTURES):
        hint = f"end its name in .{', .'.join((*_TEXT, *_PICTURES))}"
        raise HiwayError(f"cannot tell the format of {out}", hint=hint)
    definition, _ = languages.load(os.fspath(workflow), {}, os.getcwd())
    dot = to_dot(outline_of(definition))
    if out is not None:
        Path(out).write_bytes(dot.encode() if ending in _TEXT else _picture(dot, ending))
    return dot


def _picture(dot: str, format: str) -> bytes:
    hint = "end the name in .dot, and draw that elsewhere"
    if shutil.which("dot") is None:
        message = f"drawing a .{format} takes Graphviz, and `dot` is not on PATH"
        raise HiwayError(message, hint=f"install the package graphviz; or {hint}")
    try:
        done = subprocess.run(
            ["dot", f"-T{format}"], input=dot.encode(), capture_output=True, timeout=_LAYOUT_S
        )
    except subprocess.TimeoutExpired:
        raise HiwayError(f"Graphviz has found no layout in {_LAYOUT_S} s", hint=hint) from None
    if done.returncode:
        raise HiwayError(f"Graphviz failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout
