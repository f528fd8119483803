#!/usr/bin/env python3
"""Compare the error of runtime estimates with that of two simple rules, on recorded workflows.

    estimates.py TRACES

TRACES holds one gzipped CSV table a workflow, directly or in `runtime/`; docs/estimates.md names
the columns. Exits with 1 unless the estimates beat both rules on every workflow.
"""

import argparse
import csv
import gzip
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from hiway_provenance.estimates import Estimates, Sample


class Task(NamedTuple):
    sample: Sample
    start: int
    end: int


class Score(NamedTuple):
    """Total absolute errors in seconds, and how honest the estimates were."""

    type_mean: float
    last_on_node: float
    estimates: float
    covered: float  # The share of non-zero runtimes between the 10% and 90% quantiles.
    planned: float  # The sum of the estimates' means over the sum of the runtimes.


def read_trace(path: Path) -> list[Task]:
    with gzip.open(path, "rt", newline="") as file:
        rows = list(csv.DictReader(file))
    if "start" in rows[0]:
        return [
            timed_task(row)
            for row in rows
            if row["status"] == "COMPLETED"
            and "-" not in (row["realtime"], row["start"], row["complete"])
        ]
    return [untimed_task(row, position) for position, row in enumerate(rows)]


def timed_task(row: dict[str, str]) -> Task:
    # `rchar` is not known before a task starts, so there is no input size.
    sample = Sample(row["process"], row["hostname"], None, float(row["realtime"]) / 1000)
    return Task(sample, int(row["start"]), int(row["complete"]))


def untimed_task(row: dict[str, str], position: int) -> Task:
    sample = Sample(
        row["process"],
        row["machine"],
        int(row["input_bytes"]),
        float(row["runtime_s"]),
        int(float(row["memory_bytes"] or 0)),
        int(row["output_bytes"]),
    )
    return Task(sample, position, position)


def events(tasks: list[Task]) -> Iterator[tuple[bool, Sample]]:
    """Starts and ends in time order. Times are coarse, so at a tie the starts come first."""
    starts = [(task.start, False, index) for index, task in enumerate(tasks)]
    ends = [(max(task.start, task.end), True, index) for index, task in enumerate(tasks)]
    for _, ended, index in sorted(starts + ends):
        yield ended, tasks[index].sample


def score(tasks: list[Task]) -> Score:
    estimates = Estimates()
    totals: defaultdict[str, float] = defaultdict(float)
    counts: defaultdict[str, int] = defaultdict(int)
    last: dict[tuple[str, str], float] = {}
    scored = []
    for ended, sample in events(tasks):
        type, node, actual = sample.type, sample.node, sample.run_s
        if ended:
            estimates.observe(sample)
            totals[type] += actual
            counts[type] += 1
            last[type, node] = actual
            continue
        estimate = estimates.runtime(type, sample.input_bytes, node)
        # Where a rule has no answer it borrows one, so that it loses nothing by a cold start.
        mean = totals[type] / counts[type] if counts[type] else estimate.seconds
        scored.append((actual, mean, last.get((type, node), mean), estimate))
    return Score(
        sum(abs(mean - actual) for actual, mean, _, _ in scored),
        sum(abs(latest - actual) for actual, _, latest, _ in scored),
        sum(abs(estimate.seconds - actual) for actual, _, _, estimate in scored),
        fmean(e.quantile(0.1) <= actual <= e.quantile(0.9) for actual, *_, e in scored if actual),
        sum(estimate.mean for *_, estimate in scored) / sum(actual for actual, *_ in scored),
    )


def microseconds(call: Callable[[Sample], object], samples: list[Sample]) -> float:
    began = time.process_time()
    for sample in samples:
        call(sample)
    return (time.process_time() - began) / len(samples) * 1e6


def print_costs(samples: list[Sample]) -> None:
    estimates = Estimates()
    calls: dict[str, Callable[[Sample], object]] = {
        "observe": estimates.observe,
        "runtime": lambda s: estimates.runtime(s.type, s.input_bytes, s.node),
        "peak_memory": lambda s: estimates.peak_memory(s.type, s.input_bytes),
        "output_bytes": lambda s: estimates.output_bytes(s.type, s.input_bytes),
    }
    costs = (f"{name} {microseconds(call, samples):.1f}" for name, call in calls.items())
    print("Microseconds a call:", ", ".join(costs))


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("traces", type=Path, metavar="TRACES")
    folder: Path = parser.parse_args().traces
    paths = sorted(folder.glob("runtime/*.csv.gz")) or sorted(folder.glob("*.csv.gz"))
    if not paths:
        parser.error(f"no *.csv.gz in {folder}")
    traces = {path.name.removesuffix(".csv.gz"): read_trace(path) for path in paths}
    print(
        f"{'workflow':24} {'tasks':>6} {'type mean':>10} {'last':>8} {'estimates':>10}"
        f" {'vs mean':>8} {'vs last':>8} {'10-90%':>7} {'planned':>8}"
    )
    changes = {}
    for name, tasks in traces.items():
        s = score(tasks)
        changes[name] = (s.estimates / s.type_mean - 1, s.estimates / s.last_on_node - 1)
        print(
            f"{name:24} {len(tasks):6} {s.type_mean:10.0f} {s.last_on_node:8.0f}"
            f" {s.estimates:10.0f} {changes[name][0]:+8.1%} {changes[name][1]:+8.1%}"
            f" {s.covered:7.0%} {s.planned:8.2f}"
        )
    print(
        f"Average change of error: {fmean(pair[0] for pair in changes.values()):+.1%} against the"
        f" type mean, {fmean(pair[1] for pair in changes.values()):+.1%} against the last runtime,"
        f" {fmean(map(max, changes.values())):+.1%} against the better of the two"
    )
    print_costs([task.sample for tasks in traces.values() for task in tasks])
    lost = [name for name, pair in changes.items() if max(pair) >= 0]
    if lost:
        print("A simple rule is as good or better on:", ", ".join(lost), file=sys.stderr)
    return 1 if lost else 0


if __name__ == "__main__":
    sys.exit(main())
