#!/usr/bin/env python3
"""Time a new run and the questions in an empty store and in a full one.

The full store is made from one real run, whose journal is copied with new keys and hashes.
"""

import argparse
import hashlib
import re
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

WORKFLOW = """
let ids : [Str] = [0 : Str];
def emit( i : Str ) -> <f : File> in Bash *{ f=part; echo $i > $f }*
def gather( fs : [File] ) -> <f : File> in Bash *{ f=all; cat "${fs[@]}" > $f }*
( gather( fs = for i : Str <- ids do ( emit( i = i ) | f ) : File end ) | f );
"""
COMMANDS = (
    "run main.cfl",
    "run main.cfl --resume",
    "runs --on local",
    "usage --on local",
    "lineage --on local out/all",
)


def hiway(folder: Path, *arguments: str) -> float:
    began = time.perf_counter()
    subprocess.run(["hiway", *arguments], cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - began


def time_commands(folder: Path) -> list[float]:
    return [statistics.median(hiway(folder, *c.split()) for _ in range(5)) for c in COMMANDS]


def copy_run(original: Path, number: int) -> None:
    run = f"20200101-000000-{number:06}"

    def renamed(match: re.Match[bytes]) -> bytes:
        return match[1] + hashlib.sha256(match[2] + run.encode()).hexdigest().encode()

    journal = original.parent / run / "journal"
    journal.mkdir(parents=True)
    for segment in (original / "journal").iterdir():
        text = segment.read_bytes().replace(original.name.encode(), run.encode())
        (journal / segment.name).write_bytes(re.sub(rb'("key":"|"hash":")(\w+)', renamed, text))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--tasks", type=int, default=1000, help="in each run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "main.cfl").write_text(WORKFLOW)
        ids = list(range(options.tasks - 1))
        hiway(folder, "run", "main.cfl", "--set", f"ids={ids}", "--out", "out")
        (original,) = (folder / ".hiway/runs").iterdir()
        nearly_empty = time_commands(folder)
        for number in range(options.runs - 1):
            copy_run(original, number)
        print(f"rebuilding every digest: {hiway(folder, 'runs', '--on', 'local'):.1f} s")
        print(f"{'hiway ...':<30}{'1 run':>8}{f'{options.runs} runs':>12}")
        for command, few, many in zip(COMMANDS, nearly_empty, time_commands(folder), strict=True):
            print(f"{command:<30}{few:>7.2f}s{many:>11.2f}s")


if __name__ == "__main__":
    main()
