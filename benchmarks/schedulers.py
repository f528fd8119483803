#!/usr/bin/env python3
"""Makespan over the lower bound, as a geometric mean over the instances of a baseline table.

TRACES is a folder with saga-baseline.csv and the WfFormat files that it names in wfformat/.
The `hold-out` table takes the other files there, and dax/workflowsim-*.
"""

import argparse
import csv
import re
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path
from statistics import fmean, geometric_mean
from typing import Any, NamedTuple

from hiway_py.backends.simulated.cluster import ClusterFile
from hiway_py.backends.simulated.simulation import Simulated, Simulation
from hiway_py.backends.simulated.sources import trace_of_file
from hiway_py.backends.simulated.trace import Trace
from hiway_py.config import Settings, from_data
from hiway_py.master.plugins import find_scheduler, installed_schedulers, load_scheduler

SPEEDS = (1, 1, 1, 1, 0.5, 0.5, 0.25, 0.25)
CONDITIONS: dict[str, dict[str, Any]] = {
    "ideal": {},
    "noisy": {"noise": 0.5},
    "stragglers": {"stragglers": 0.03, "straggler_factor": 8},
    "slow links": {"bandwidth": "10 MB/s"},
}


class Trial(NamedTuple):
    scheduler: str
    estimates: Any
    copies: bool = False
    condition: str = "ideal"


@cache
def load(path: Path) -> Trace:
    return trace_of_file(str(path))


def cluster_of(nodes: int, condition: str) -> ClusterFile:
    groups = [{"speed": speed} for speed in SPEEDS * (nodes // len(SPEEDS))]
    return from_data(
        {"nodes": groups, "bandwidth": "100 MB/s"} | CONDITIONS[condition], ClusterFile
    )


def simulate(trial: Trial, trace: Trace, nodes: int, seeds: int) -> list[Simulated]:
    chosen = {
        "scheduler": {"name": trial.scheduler},
        "tasks": {"*": {"safe_to_copy": trial.copies}},
    }
    settings, cluster = from_data(chosen, Settings), cluster_of(nodes, trial.condition)
    strategy = load_scheduler(find_scheduler(settings))
    results = [
        Simulation(trace, cluster, settings, strategy, trial.estimates, seed).run()
        for seed in (range(seeds) if seeds else [None])
    ]
    assert not any(result.error for result in results), results
    return results


def score(trial: Trial, path: Path, nodes: int, seeds: int) -> tuple[float, float]:
    results = simulate(trial, load(path), nodes, seeds)
    return fmean(r.makespan_s / r.bound_s for r in results), fmean(r.extra_work for r in results)


def planning_time(path: Path) -> None:
    copies = [task for _ in range(20) for task in trace_of_file(str(path))]
    (result,) = simulate(Trial("heft", "exact"), copies, 128, 0)
    print(f"heft plans {len(copies):,} tasks on 128 nodes in {result.planning_s:.2f} s")


def hold_out(paths: list[Path], seeds: int) -> None:
    names = ("adaptive", "heft", "greedy")
    trials = [Trial(name, estimates) for estimates in ("types", "none") for name in names]
    for nodes in (8, 32):
        print(f"{f'{nodes} nodes':<44}" + "".join(f"{', '.join(t[:2]):>16}" for t in trials))
        rows = {p.name: [score(trial, p, nodes, seeds)[0] for trial in trials] for p in paths}
        rows["geometric mean"] = [geometric_mean(each) for each in zip(*rows.values(), strict=True)]
        for name, ratios in rows.items():
            print(f"  {name:<42}" + "".join(f"{ratio:>16.3f}" for ratio in ratios), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", type=Path)
    parser.add_argument("table", choices=["targets", "conditions", "hold-out", "planning"])
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--only", default="", help="a pattern for the rows to keep")
    parser.add_argument("--each", action="store_true", help="also print each instance")
    options = parser.parse_args()
    folder = options.traces / "wfformat"
    if options.table == "planning":
        planning_time(folder / "epigenomics-chameleon-hep-6seq-50k-001.json.gz")
        return
    with open(options.traces / "saga-baseline.csv") as table:
        rows = [row for row in csv.DictReader(table) if row["bandwidth_mb_s"] == "100"]
    if options.table == "hold-out":
        others = set(folder.glob("*.json.gz")) - {folder / f"{r['instance']}.json.gz" for r in rows}
        hold_out(sorted([*others, *options.traces.glob("dax/workflowsim-*")]), options.seeds)
        return
    trials = [
        Trial("heft", "exact"),
        Trial("adaptive", "types"),
        Trial("adaptive", "none"),
        Trial("adaptive", "none", copies=True),
        Trial("greedy", "none"),
    ]
    if options.table == "conditions":
        trials = [
            Trial(scheduler, estimates, False, condition)
            for condition in CONDITIONS
            for estimates in ("types", "none")
            for scheduler in sorted(installed_schedulers())
        ]
    sizes = {nodes: [row for row in rows if row["nodes"] == str(nodes)] for nodes in (8, 32)}
    print(f"{'':<44}{'8 nodes':>9}{'32 nodes':>9}  extra work")
    saga = (
        geometric_mean(float(r["heft_s"]) / float(r["bound_s"]) for r in each)
        for each in sizes.values()
    )
    print(f"{'HEFT of SAGA, exact, ideal':<44}" + "".join(f"{ratio:>9.3f}" for ratio in saga))
    with ProcessPoolExecutor(options.jobs) as pool:
        for trial in trials:
            title = ", ".join([*trial[:2], *["copies"] * trial.copies, trial.condition])
            if not re.search(options.only, title):
                continue
            seeds = 0 if trial.estimates == "exact" else options.seeds
            futures = [
                [
                    pool.submit(score, trial, folder / f"{r['instance']}.json.gz", nodes, seeds)
                    for r in each
                ]
                for nodes, each in sizes.items()
            ]
            scores = [[future.result() for future in each] for each in futures]
            ratios = "".join(f"{geometric_mean(r for r, _ in each):>9.3f}" for each in scores)
            extra = " ".join(f"{fmean(work for _, work in each):.1%}" for each in scores)
            print(f"{title:<44}{ratios}  {extra if trial.copies else ''}", flush=True)
            for row, *pair in zip(sizes[8], *scores, strict=True) if options.each else ():
                print(f"  {row['instance']:<42}" + "".join(f"{ratio:>9.3f}" for ratio, _ in pair))


if __name__ == "__main__":
    main()
