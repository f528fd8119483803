#!/usr/bin/env python3
"""hiway beside its peers on every row of docs/performance.md, with the ratios.

    speed.py --bin PEERS                                       the local rows
    hiway cluster exec --nodes 3 -- speed.py --bin PEERS --yarn   those on YARN

peers.py does the timing, and says how to install the peers.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

HERE = Path(__file__).resolve().parent
# The shape, its size, the peers and the number of runs.
LOCAL = [
    ("one", 1, "dask", 9),
    ("chain", 500, "parsl,dask", 3),
    ("fan", 10_000, "parsl,dask,makeflow", 1),
]
YARN = [
    ("one", 1, "dask-yarn", 9),
    ("chain", 500, "dask-yarn", 3),
    ("fan", 1000, "dask-yarn", 3),
    ("fan", 10_000, "dask-yarn", 3),
]
FOLDER = f"/tmp/speed-{os.getpid()}"
STEP = "cat $f > $g; echo >> $g"
THREE_STEPS = f"""
def step( f : File ) -> <g : File> in Bash *{{ g=next; {STEP} }}*
( step( f = ( step( f = ( step( f = 'data' ) | g ) ) | g ) ) | g );
"""
BY_HAND = f"""
at={FOLDER}/by-hand; hdfs dfs -put data $at-0
for i in 1 2 3; do
  f=before; g=after; hdfs dfs -get $at-$((i - 1)) $f; {STEP}; hdfs dfs -put $g $at-$i; rm $f $g
done
hdfs dfs -get -f $at-3 by-hand
"""


def report(work: str, seconds: dict[str, float], ours: str) -> None:
    peers = {name: each for name, each in seconds.items() if name != ours}
    others = ", ".join(f"{name} {each:.2f} s" for name, each in peers.items())
    ratio = f"{min(peers.values()) / seconds[ours]:.1f}x" if peers else "no peer"
    print(f"{work:<20}{ratio:>7}   {ours} {seconds[ours]:.2f} s; {others}", flush=True)


def compare(row: tuple[str, int, str, int], ours: str, peers_folder: str) -> None:
    shape, size, peers, repeat = row
    options = ["--engines", f"{ours},{peers}", "--shapes", shape, "-n", size, "--repeat", repeat]
    command = [sys.executable, HERE / "peers.py", *options, "--bin", peers_folder, "--json", "rows"]
    subprocess.run([*map(str, command)], check=True, stdout=subprocess.DEVNULL)
    rows = json.loads(Path("rows").read_text())["rows"]
    report(f"{shape}, {size:,}", {each["engine"]: each["wall_s"] for each in rows}, ours)


def large_file() -> None:
    """By hand means on this machine, with no application to start, and so favours that side."""
    Path("main.cfl").write_text(THREE_STEPS)
    Path("hiway.toml").write_text(f'[yarn]\nstore = "{FOLDER}"')
    Path("none.cfl").write_text("1;")
    subprocess.run(["hiway", "run", "none.cfl", "--on", "yarn"], check=True, capture_output=True)
    with open("data", "wb") as data:
        data.writelines(os.urandom(2**20) for _ in range(2048))
    commands = {
        "hiway-yarn": ["hiway", "run", "main.cfl", "--on", "yarn", "--out", "out"],
        "hdfs dfs": ["bash", "-ec", BY_HAND],
    }
    seconds: dict[str, list[float]] = {name: [] for name in commands}
    # In turns: whoever is first to touch a virtual machine's memory pays twice as much for it.
    for name, command in [*commands.items()] * 3:
        if "--out" in command:
            shutil.rmtree("out", ignore_errors=True)
        os.sync()
        began = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        seconds[name].append(time.perf_counter() - began)
        subprocess.run(
            ["hdfs", "dfs", "-rm", "-r", f"{FOLDER}/files", f"{FOLDER}/by-hand-*"],
            capture_output=True,
        )
    subprocess.run(["cmp", "out/next", "by-hand"], check=True)
    medians = {name: median(each) for name, each in seconds.items()}
    report("2 GB, three tasks", medians, "hiway-yarn")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--bin", type=os.path.abspath, default=".", help="the peers' executables")
    parser.add_argument("--yarn", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for row in YARN if options.yarn else LOCAL:
            compare(row, "hiway-yarn" if options.yarn else "hiway", options.bin)
        if options.yarn:
            large_file()
        else:
            subprocess.run([sys.executable, HERE / "million.py"], check=True)


if __name__ == "__main__":
    main()
