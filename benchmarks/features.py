#!/usr/bin/env python3
"""Times each feature at one size and at ten times that, to show what grows faster than its job."""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from hiway_py.master.plugins import installed_schedulers

NUMBERS = "def numbers() -> <is : [Str]> in Bash *{ is=$(seq SIZE) }*\n"
EACH = "for i <- ( numbers() | is ) do ( f( i = i ) | o ) : File end"
BODIES = {
    "Bash": "o=out; echo $i > $o",
    "Perl": '$o = "out"; open F, ">", $o; print F $i; close F;',
    "Python": 'o = "out"; print(i, file=open(o, "w"))',
}
JOIN = "def join( fs : [File] ) -> <o : File> in Bash *{ o=all; cat ${fs[@]} > $o }*\n"


def fan(size: int, language: str = "Bash") -> str:
    body = f"def f( i : Str ) -> <o : File> in {language} *{{ {BODIES[language]} }}*\n"
    return f"{NUMBERS.replace('SIZE', str(size))}{body}{JOIN}( join( fs = {EACH} ) | o );"


def recursion(size: int) -> str:
    return f"""
def less( n : Str ) -> <m : Str> in Bash *{{ m=$((n - 1)) }}*
def down( n : Str ) -> Str {{ if ( n == 0 ) then n else down( n = ( less( n = n ) | m ) ) end }}
down( n = {size} );"""


def chain(size: int) -> str:
    return f"""{NUMBERS.replace("SIZE", str(size))}
def first() -> <o : File> in Bash *{{ o=first; echo 0 > $o }}*
def next( f : File, i : Str ) -> <o : File> in Bash *{{ read n < $f; o=o$i; echo $((n + i)) > $o }}*
fold f : File = ( first() | o ), i <- ( numbers() | is ) do ( next( f = f, i = i ) | o ) end;"""


def layers(size: int) -> list[tuple[int, list[int]]]:
    chance, width = random.Random(1), size // 10
    return [
        (i, chance.sample(range(i // width * width - width, i // width * width), 3) * (i >= width))
        for i in range(size)
    ]


def one_line_a_task(size: int) -> str:
    lines = ["def f( i : Str, fs : [File] ) -> <o : File> in Bash *{ o=out; echo $i > $o }*", JOIN]
    for i, parents in layers(size):
        files = ", ".join(f"t{each}" for each in parents)
        lines.append(f"let t{i} : File = ( f( i = {i}, fs = [{files} : File] ) | o );")
    return "\n".join([*lines, f"join( fs = [{', '.join(f't{i}' for i in range(size))} : File] );"])


def dax(size: int) -> str:
    jobs = (
        f'<job id="j{i}" name="t{i * 10 // size}" runtime="{1 + i % 7}"><uses file="f{i}" link="output" size="9"/>'
        + "".join(f'<uses file="f{each}" link="input" size="9"/>' for each in parents)
        + "</job>"
        for i, parents in layers(size)
    )
    return "\n".join(['<adag version="2.1">', *jobs, "</adag>"])


def write(name: str, make: Callable[[int], str], command: str) -> Callable[[int], str]:
    return lambda size: Path(name).write_text(make(size)) and command


def features() -> dict[str, Callable[[int], str] | str]:
    cluster = Path(__file__).resolve().parent.parent / "conf/cluster-mixed.toml"
    api = f"{sys.executable} -c 'from hiway_py import api; %s'"
    return {
        "Python tasks (a tenth as many)": write(
            "p.cfl", lambda n: fan(n // 10, "Python"), "hiway run p.cfl"
        ),
        "Perl tasks": write("p.cfl", lambda n: fan(n, "Perl"), "hiway run p.cfl"),
        "recursion through tasks": write("r.cfl", recursion, "hiway run r.cfl"),
        "a chain of files": write("c.cfl", chain, "hiway run c.cfl"),
        "resume that": "hiway run c.cfl --resume",
        "check, a line for each task": write("l.cfl", one_line_a_task, "hiway check l.cfl"),
        **{
            f"its 10 layers, {s}": f"hiway run l.cfl --scheduler {s}"
            for s in sorted(installed_schedulers())
        },
        "a DAX, with stand-ins": write("w.dax", dax, "hiway run w.dax --synthetic --time-scale 0"),
        "simulate it, all schedulers": f"hiway simulate w.dax --cluster {cluster}",
        "graph": "hiway graph w.dax",
        "a wide join, api.run": write("main.cfl", fan, api % 'api.run("main.cfl")'),
        "the same, hiway run": "hiway run main.cfl --out joined",
        "resume": "hiway run main.cfl --resume",
        "dry run": "hiway run main.cfl --resume --dry-run",
        "replay": "hiway replay last",
        **{name: f"hiway {name} last" for name in ("status", "logs")},
        "debug": "hiway debug last join",
        "lineage": "hiway lineage joined/all",
        **{
            f"export, {kind}": f"hiway export last --format {kind} --out {kind}.out"
            for kind in ("ro-crate", "prov", "wfformat", "csv", "bundle")
        },
        "report": "hiway report last --out report.html",
        "Run.tables": api % "api.find_run().tables()",
        "compact, 17 runs": "hiway compact",
        "usage": "hiway usage",
        "clean, 17 runs": "hiway clean --keep 0 --yes",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=1000)
    parser.add_argument("--on", choices=["local", "yarn"], default="local")
    options = parser.parse_args()
    sizes = [options.tasks * factor for factor in (1, 10)]
    print(f"{'':<34}{sizes[0]:>8,}{sizes[1]:>8,}  growth")
    with tempfile.TemporaryDirectory() as root:
        for name, command in features().items():
            seconds = []
            for size in sizes:
                os.makedirs(f"{root}/{size}", exist_ok=True)
                os.chdir(f"{root}/{size}")
                store = f"{os.path.basename(root)}-{size}"
                Path("hiway.toml").write_text(f'on = "{options.on}"\n[yarn]\nstore = "{store}"')
                line, began = (
                    command if isinstance(command, str) else command(size),
                    time.perf_counter(),
                )
                done = subprocess.run(line, shell=True, capture_output=True, text=True)
                assert done.returncode == 0, done.stderr
                seconds.append(time.perf_counter() - began)
            print(
                f"{name:<34}{seconds[0]:8.2f}{seconds[1]:8.2f}{seconds[1] / seconds[0]:7.1f}x",
                flush=True,
            )


if __name__ == "__main__":
    main()
