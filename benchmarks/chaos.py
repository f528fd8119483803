#!/usr/bin/env python3
"""Kills random parts of real runs, and checks each result against one worked out here.

A seed decides the workflow, the settings and the faults, but not the instant at which each lands.
With `--on yarn` it starts a cluster of its own, whose daemons are among the victims.
"""

import argparse
import json
import os
import random
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from hashlib import sha256
from pathlib import Path

import psutil

from hiway_py.backends.yarn.embedded import Cluster

TASK = """
def mix( parts : [File], tag : Str, size : Str ) -> <out : File> in Bash *{
  sum=$( (echo $tag; cat /dev/null "${parts[@]}") | sha256sum | cut -c 1-64)
  out=mixed; echo $sum > $out; sleep 0.15; head -c $size /dev/zero >> $out
}*
"""
BRIEF = """
def numbers() -> <is : [Str]> in Bash *{ is=$(seq 300) }*
def double( i : Str ) -> <o : Str> in Bash *{ o=$((2 * i)) }*
for i <- ( numbers() | is ) do ( double( i = i ) | o ) : Str end;
"""
CLUSTER = {
    "yarn.resourcemanager.recovery.enabled": "true",
    "yarn.resourcemanager.store.class": "org.apache.hadoop.yarn.server.resourcemanager.recovery.FileSystemRMStateStore",
    "yarn.resourcemanager.connect.retry-interval.ms": "1000",
    "yarn.resourcemanager.am.max-attempts": "5",
    # Each restart of the ResourceManager would begin its 15 minutes anew.
    "yarn.am.liveness-monitor.expiry-interval-ms": "90000",
    "yarn.scheduler.capacity.maximum-am-resource-percent": "0.5",
    "dfs.namenode.safemode.extension": "0",
}
LOCAL_FAULTS = ["worker", "slot", "task", "pause", "client", "ctrl-c"]
YARN_FAULTS = [*["worker", "slot", "task", "pause", "client", "master", "gateway"] * 3, "freeze"]
DAEMONS = ["nodemanager", "datanode", "resourcemanager", "namenode"]
DEADLINE_S = 600


def workflow(chance: random.Random) -> tuple[str, list[bytes]]:
    """Layers of tasks with small and large outputs, and what the last layer must give."""
    lines, layer = [TASK], {}
    for depth in range(4):
        above, layer = layer, {}
        for index in range(6):
            name, size = f"t{depth}-{index}", chance.choice([0, 1000, 400_000])
            parts = chance.sample(sorted(above), min(len(above), 3))
            digest = sha256(b"".join([f"{name}\n".encode(), *(above[each] for each in parts)]))
            layer[name] = f"{digest.hexdigest()}\n".encode() + bytes(size)
            call = f'mix( parts = [{", ".join(parts)} : File], tag = "{name}", size = {size} )'
            lines.append(f"let {name} : File = ( {call} | out );")
    lines += [f"[{', '.join(layer)} : File];", BRIEF]
    return "\n".join(lines), list(layer.values())


class Trial:
    def __init__(self, seed: int, folder: Path, cluster: Cluster | None) -> None:
        self.chance, self.folder, self.cluster = random.Random(seed), folder, cluster
        self.seed, self.run, self.application, self.landed = seed, "", "", []
        self.environment = os.environ | (cluster.environment() if cluster else {})
        self.on = "yarn" if cluster else "local"
        program, self.expected = workflow(self.chance)
        folder.mkdir()
        (folder / "main.cfl").write_text(program)
        (folder / "hiway.toml").write_text(
            f'on = "{self.on}"\nslots = 3\n[workers]\ncores = 2\n[yarn]\nstore = "chaos-{seed}"\n'
            f'[scheduler]\nname = "{self.chance.choice(["adaptive", "greedy", "heft"])}"\n'
            f"[tasks.'*']\nretries = 3\n[tasks.mix]\ntemporary = {self.chance.choice(['true', 'false'])}\n"
        )

    def hiway(self, *arguments: str) -> subprocess.Popen[str]:
        command = [sys.executable, "-m", "hiway_py", *arguments, "--json"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, cwd=self.folder, env=self.environment, **pipes)

    def start(self, *options: str) -> None:
        self.client = self.hiway("run", "main.cfl", *options)
        said = self.client.stderr.readline()
        started = re.match(r"Run (\S+) has started", said)
        assert started, said
        self.run = started[1]
        if self.cluster:
            self.application = json.loads(self.hiway("status", self.run).communicate()[0])[
                "application"
            ]

    def processes(self) -> dict[str, list[psutil.Process]]:
        """Those of this run, by role."""
        found: dict[str, list[psutil.Process]] = {}
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                words = process.cmdline()
                if self.cluster:
                    if self.application not in process.cwd():
                        continue
                elif self.run not in " ".join([*words, process.cwd()]):
                    continue
                role = "task"
                if "py4j.GatewayServer" in words:
                    role = "gateway"
                elif "master" in words:
                    role = "master"
                elif "worker" in words or "hiway_py.backends.local.worker" in words:
                    role = "slot" if process.parent().cmdline() == words else "worker"
                elif "/slot-" not in process.cwd():
                    continue  # The NodeManager's own.
                found.setdefault(role, []).append(process)
        return found

    def strike(self, fault: str) -> None:
        deadline = time.monotonic() + DEADLINE_S
        while "task" not in (found := self.processes()):
            assert time.monotonic() < deadline, "no task has started"
            if self.client.poll() is not None:
                return
            time.sleep(0.05)
        if fault in ("client", "ctrl-c"):
            self.client.send_signal(signal.SIGKILL if fault == "client" else signal.SIGINT)
            self.client.communicate()
            if self.cluster:
                self.client = self.hiway("attach", self.run)
            else:
                self.await_no_process()
                self.start("--resume")
        elif fault in DAEMONS:
            self.cluster.restart(
                self.chance.choice([d for d in self.cluster.daemons if fault in d])
            )
        else:
            try:
                victim = self.chance.choice(
                    found["worker" if fault in ("pause", "freeze") else fault]
                )
                victim.send_signal(
                    signal.SIGSTOP if fault in ("pause", "freeze") else signal.SIGKILL
                )
                if fault == "pause":
                    time.sleep(0.5)
                    victim.resume()
            except psutil.Error, KeyError:
                return
        self.landed.append(fault)

    def await_no_process(self) -> None:
        deadline = time.monotonic() + 20
        while left := self.processes():
            assert time.monotonic() < deadline, f"processes are left: {left}"
            time.sleep(0.1)

    def play(self, upheaval: threading.Lock) -> str:
        """Returns what went wrong."""
        faults = self.chance.choices(YARN_FAULTS if self.cluster else LOCAL_FAULTS, k=3)
        try:
            with upheaval:  # Nobody could submit while a master of the cluster is down.
                self.start()
                if self.cluster and self.seed % 6 == 0:
                    self.strike(DAEMONS[self.seed // 6 % len(DAEMONS)])
            for fault in faults:
                time.sleep(self.chance.uniform(0, 0.5))
                self.strike(fault)
            stdout, stderr = self.client.communicate(timeout=DEADLINE_S)
            assert self.client.returncode == 0, stderr
            files, doubles = json.loads(stdout)["results"]
            assert doubles == [str(2 * i) for i in range(1, 301)], "wrong numbers!"
            assert [Path(each["file"]).read_bytes() for each in files] == self.expected, "wrong!"
            self.await_no_process()
            assert not list(self.folder.glob(".hiway/scratch/*")), "scratch space is left"
        except (AssertionError, subprocess.TimeoutExpired) as error:
            return str(error)
        return ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--on", choices=["local", "yarn"], default="local")
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--at-once", type=int, default=3)
    options = parser.parse_args()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # Or the clients might ignore it.
    with ExitStack() as stack:
        folder, cluster = Path(stack.enter_context(tempfile.TemporaryDirectory())), None
        if options.on == "yarn":
            state = {"yarn.resourcemanager.fs.state-store.uri": f"file://{folder}/state"}
            cluster = Cluster.start(folder / "cluster", nodes=3, properties=CLUSTER | state)
            stack.callback(cluster.stop)
        seeds = range(options.first_seed, options.first_seed + options.runs)
        trials = [Trial(seed, folder / str(seed), cluster) for seed in seeds]
        upheaval, wrong = threading.Lock(), 0
        with ThreadPoolExecutor(options.at_once) as threads:
            for trial, fault in zip(
                trials, threads.map(lambda t: t.play(upheaval), trials), strict=True
            ):
                print(
                    f"seed {trial.seed}: {', '.join(trial.landed)}: {fault or 'right'}", flush=True
                )
                wrong += bool(fault)
        if cluster:
            listing = ["hdfs", "dfs", "-ls", "chaos-*/staging/*"]
            left = subprocess.run(listing, env=trials[0].environment, capture_output=True).stdout
            print(f"left in staging folders: {left.decode() or 'nothing'}")
            wrong += bool(left)
    faults = Counter(fault for trial in trials for fault in trial.landed)
    print(
        f"{len(trials)} runs, {wrong} wrong, {faults.total()} faults: {dict(faults.most_common())}"
    )
    if missed := set(YARN_FAULTS if cluster else LOCAL_FAULTS) - faults.keys():
        print(f"never caused: {', '.join(sorted(missed))}")
    sys.exit(bool(wrong or missed))


if __name__ == "__main__":
    main()
