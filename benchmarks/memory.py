#!/usr/bin/env python3
"""Compare the memory that sizing from history wastes with that of simple rules, on recorded runs.

    memory.py TRACES [--sensitivity]

TRACES holds one gzipped Nextflow trace (CSV) a workflow, directly or in `memory/`. Tables in
`runtime/` that record memory are shown too, but not judged. A task fails if its allocation is below
its peak, and is tried again with twice as much. Waste is the failed allocations, and what the last
had to spare, times the runtime.

  cold   a task sees those that completed before it started; with fewer than three, the preset holds
  warm   of each type with 34 tasks or more, a random 70% are scored in turn; the rest are history
  sized  for tables with input sizes but no clock: a task sees the rows above it, three at least

Exits with 1 unless, both cold and warm, the estimates waste less in total than the best simple rule
and have at most half its failures.
"""

import argparse
import csv
import gzip
import sys
import time
from abc import ABC, abstractmethod
from bisect import insort
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from math import ceil, log1p
from pathlib import Path
from random import Random
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

from hiway_provenance.estimates import Estimates, Sample, allocation, memory

FLOOR_BYTES = 1e6
GB_HOUR = 1e9 * 3600
LEAST_HISTORY = 3

Row = dict[str, str]


class Task(NamedTuple):
    peak: int
    seconds: float
    preset: int | None = None
    input_bytes: int | None = None


class Step(NamedTuple):
    """A task to score, and those that have become history since the step before."""

    learned: list[Task]
    task: Task


class Score(NamedTuple):
    waste: float
    failures: int


Protocol = Callable[[list[Row]], Iterator[Step]]
Replay = list[list[Step]]  # The steps of each task type.


class Rule(ABC):
    """Sizes the tasks of one type."""

    def __init__(self) -> None:
        self.history: list[Task] = []  # By peak.

    def learn(self, task: Task) -> None:
        insort(self.history, task, key=lambda past: past.peak)

    @abstractmethod
    def allocate(self, task: Task) -> float | None: ...


class Presets(Rule):
    def allocate(self, task: Task) -> float | None:
        return task.preset


class Highest(Rule):
    def allocate(self, task: Task) -> float:
        return 1.1 * self.history[-1].peak


class Percentile(Rule):
    def allocate(self, task: Task) -> float:
        rank, share = divmod(0.95 * (len(self.history) - 1), 1)
        below, above = self.history[int(rank) : int(rank) + 2]
        return below.peak + share * (above.peak - below.peak)


class CheapestSoFar(Rule):
    def __init__(self) -> None:
        super().__init__()
        self._answer: float | None = None

    def learn(self, task: Task) -> None:
        super().learn(task)
        self._answer = None

    def allocate(self, task: Task) -> float:
        if self._answer is None:
            peaks = np.array([past.peak for past in self.history], float)
            seconds = np.array([past.seconds for past in self.history])
            distinct = np.unique(peaks)
            ranks = np.linspace(0, len(distinct) - 1, min(len(distinct), 200)).round()
            candidates = distinct[ranks.astype(int)]
            seconds_from = np.append(np.cumsum(seconds[::-1])[::-1], 0.0)
            held, attempt = candidates * seconds_from[0], candidates
            while attempt[0] < peaks[-1]:
                held += 2 * attempt * seconds_from[np.searchsorted(peaks, attempt, "right")]
                attempt = 2 * attempt
            self._answer = 1.01 * float(candidates[held.argmin()])
        return self._answer


class FromEstimates(Rule):
    def __init__(self) -> None:
        self._estimates = Estimates()

    def learn(self, task: Task) -> None:
        self._estimates.observe(Sample("type", "node", task.input_bytes, task.seconds, task.peak))

    def allocate(self, task: Task) -> float | None:
        return self._estimates.peak_memory("type", task.input_bytes)


RULES: dict[str, type[Rule]] = {
    "presets": Presets,
    "max+10%": Highest,
    "p95": Percentile,
    "cheapest-so-far": CheapestSoFar,
    "estimates": FromEstimates,
}


def number(row: Row, column: str) -> int:
    return 0 if row[column] in ("", "-") else int(row[column])


def nextflow_task(row: Row, peak_column: str) -> Task:
    return Task(number(row, peak_column), number(row, "realtime") / 1000, number(row, "memory"))


def cold(rows: list[Row]) -> Iterator[Step]:
    rows = [r for r in rows if r["status"] in ("COMPLETED", "CACHED") and number(r, "peak_rss")]
    unseen = sorted(rows, key=lambda row: number(row, "complete"))[::-1]
    for row in sorted(rows, key=lambda row: number(row, "start")):
        learned = []
        while unseen and number(unseen[-1], "complete") < number(row, "start"):
            learned.append(nextflow_task(unseen.pop(), "peak_rss"))
        yield Step(learned, nextflow_task(row, "peak_rss"))


def warm(rows: list[Row], seed: int = 1996) -> Iterator[Step]:
    tasks = [nextflow_task(row, "rss") for row in rows if number(row, "rss")]
    if len(tasks) < 34 or not all(task.seconds for task in tasks):
        return
    tasks = [tasks[index] for index in np.random.RandomState(seed).permutation(len(tasks))]
    scored = ceil(0.7 * len(tasks))
    yield from in_turn(tasks[scored:], tasks[:scored])


def sized(rows: list[Row]) -> Iterator[Step]:
    tasks = [
        Task(peak, float(row["runtime_s"]), input_bytes=number(row, "input_bytes"))
        for row in rows
        if (peak := number(row, "memory_bytes"))
    ]
    return in_turn(tasks[:LEAST_HISTORY], tasks[LEAST_HISTORY:])


def in_turn(history: list[Task], tasks: list[Task]) -> Iterator[Step]:
    for task in tasks:
        yield Step(history, task)
        history = [task]


def read_types(path: Path) -> list[list[Row]]:
    types = defaultdict(list)
    with gzip.open(path, "rt", newline="") as file:
        for row in csv.DictReader(file):
            types[row["process"]].append(row)
    return list(types.values())


def replay_of(types: Iterable[list[Row]], protocol: Protocol) -> Replay:
    return [steps for rows in types if (steps := list(protocol(rows)))]


def score(rule_class: type[Rule], replay: Replay) -> Score | None:
    """None if the rule needs presets and there are none."""
    waste, failures = 0.0, 0
    for steps in replay:
        rule, known = rule_class(), 0
        for learned, task in steps:
            for past in learned:
                rule.learn(past)
            known += len(learned)
            given = rule.allocate(task) if known >= LEAST_HISTORY else task.preset
            if given is None:
                return None
            given = max(given, FLOOR_BYTES)
            while given < task.peak:
                waste += given * task.seconds
                failures += 1
                given *= 2
            waste += (given - task.peak) * task.seconds
    return Score(waste / GB_HOUR, failures)


def scores_of(replay: Replay) -> dict[str, Score]:
    return {name: result for name, rule in RULES.items() if (result := score(rule, replay))}


def cell(result: Score | None) -> str:
    if result is None:
        return f"{'-':>17}"
    return f"{result.waste:11.{2 if result.waste >= 10 else 4}f} {result.failures:5}"


def print_row(trace: str, protocol: str, scores: dict[str, Score]) -> None:
    print(f"{trace:22} {protocol:5}", *(cell(scores.get(rule)) for rule in RULES))


def compare(paths: list[Path]) -> dict[str, dict[str, Score]]:
    """Print a table, and return its totals by protocol and rule."""
    print(f"{'GB-hours wasted, failures':28}", *(f"{rule:>17}" for rule in RULES))
    totals: defaultdict[str, dict[str, Score]] = defaultdict(dict)
    for path in paths:
        types = read_types(path)
        is_sized = any("memory_bytes" in rows[0] for rows in types)
        protocols: dict[str, Protocol] = (
            {"sized": sized} if is_sized else {"cold": cold, "warm": warm}
        )
        for name, protocol in protocols.items():
            if replay := replay_of(types, protocol):
                scores = scores_of(replay)
                print_row(path.name.removesuffix(".csv.gz"), name, scores)
                for rule, result in scores.items():
                    waste, failures = totals[name].get(rule, (0.0, 0))
                    totals[name][rule] = Score(waste + result.waste, failures + result.failures)
    for name, scores in totals.items():
        print_row("total", name, scores)
    return totals


def print_sensitivity(paths: list[Path]) -> None:
    types = [rows for path in paths for rows in read_types(path)]
    replays = [replay_of(types, cold), replay_of(types, warm)]
    print(f"\n{'One constant changed':28} {'cold':>17} {'warm':>17}")
    for module, name in [
        (allocation, "FAILURE_PRICE"),
        (allocation, "FAILURE_PRICE_IN_TASKS"),
        (allocation, "PRIOR_SCALE"),
        (allocation, "SPREAD_SCALE"),
        (memory, "SAMPLES_KEPT"),
    ]:
        value = getattr(module, name)
        for factor in (0.5, 2):
            with patch.object(module, name, type(value)(value * factor)):
                cells = [cell(score(FromEstimates, replay)) for replay in replays]
            print(f"{name:22} x{factor:<4}", *cells)
    print("\nOther shuffles:")
    for seed in range(1, 6):
        print_row(f"seed {seed}", "warm", scores_of(replay_of(types, partial(warm, seed=seed))))


def meets_target(scores: dict[str, Score]) -> bool:
    ours = scores["estimates"]
    best = min(result for rule, result in scores.items() if rule != "estimates")
    return ours.waste < best.waste and 2 * ours.failures <= best.failures


def print_cost() -> None:
    """With a query after each sample, which leaves laziness the least to save."""
    rng = Random(0)
    sizes = [rng.randrange(10**6, 10**9) for _ in range(50_000)]
    peaks = [int((1e8 + size) * rng.lognormvariate(0, 0.2)) for size in sizes]
    for label in ("with", "without"):
        log_sizes = [log1p(size) if label == "with" else None for size in sizes]
        stream = list(zip(log_sizes, peaks, strict=True))
        sizing = memory.PeakMemory()
        began = time.process_time()
        for size, peak in stream:
            sizing.add(size, peak, 1.0)
            sizing.bound(size)
        cost = (time.process_time() - began) / len(stream) * 1e6
        print(f"Microseconds for a sample and a query, {label} input sizes: {cost:.1f}")


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("traces", type=Path, metavar="TRACES")
    parser.add_argument(
        "--sensitivity", action="store_true", help="also vary the constants and the shuffle"
    )
    arguments = parser.parse_args()
    folder: Path = arguments.traces
    paths = sorted(folder.glob("memory/*.csv.gz")) or sorted(folder.glob("*.csv.gz"))
    if not paths:
        parser.error(f"no *.csv.gz in {folder}")
    totals = compare(paths)
    if not totals:
        parser.error(f"no table in {folder} records memory")
    if others := sorted(folder.glob("runtime/*.csv.gz")):
        print("\nNot judged:")
        compare(others)
    if arguments.sensitivity:
        print_sensitivity(paths)
    print_cost()
    missed = [protocol for protocol, scores in totals.items() if not meets_target(scores)]
    if missed:
        print("The target is missed:", ", ".join(missed), file=sys.stderr)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
