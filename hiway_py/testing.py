"""The scheduler contract as tests, which run the real master in the simulator.

`hiway schedulers --check NAME` runs them. Under pytest, subclass `SchedulerContract`:

    class TestMine(SchedulerContract):
        scheduler = {"name": "mine.py:Mine"}
"""

import random
from collections import Counter
from typing import Any

from hiway_provenance import records
from hiway_provenance.values import File
from hiway_py.backends.simulated.cluster import ClusterFile
from hiway_py.backends.simulated.knowledge import Knowledge
from hiway_py.backends.simulated.simulation import Simulation
from hiway_py.backends.simulated.trace import Trace, TraceTask
from hiway_py.config import Settings, from_data
from hiway_py.master import events
from hiway_py.master.plugins import find_scheduler, load_scheduler

_SEEDS = range(5)
_MOST_STEPS = 100_000
_MIXED = [
    {"count": 2, "cores": 2, "memory": "4 GB"},
    {"cores": 4, "memory": "16 GB", "speed": 0.5},
    {"speed": 0.25, "memory": "1 GB"},
]


def random_trace(
    chance: random.Random, tasks: int = 60, *, sized: bool = False, growing: bool = False
) -> Trace:
    """`sized` tasks differ in cores and memory; a `growing` graph is found as it runs."""
    trace: list[TraceTask] = []
    for number in range(tasks):
        parents = chance.sample(trace, min(len(trace), chance.choice([0, 1, 1, 2, 4])))
        kind = chance.randrange(4)
        task = TraceTask(
            f"type-{kind}",
            (kind + 1) * chance.uniform(0.5, 2),
            {parent: parent.outputs[0].size for parent in parents},
            [parent.outputs[0] for parent in parents],
            [File("out", f"{number:064x}", chance.choice([0, 1000, 50_000_000]))],
        )
        if sized:
            task.cores, task.memory_mb = [(1, 0), (1, 3000), (2, 500), (4, 12_000)][kind]
        if growing and trace and chance.random() < 0.5:
            task.revealed_by = chance.choice(trace)
        trace.append(task)
    return trace


class SchedulerContract:
    scheduler: dict[str, Any]  # As the `[scheduler]` table has it.

    def test_every_task_runs_once_whatever_is_known(self) -> None:
        for seed in _SEEDS:
            for knowledge in ("exact", "types", "none"):
                self._simulate(random_trace(random.Random(seed)), knowledge=knowledge)

    def test_a_single_core_is_enough(self) -> None:
        self._simulate(random_trace(random.Random(0)), cluster={"nodes": [{}]})

    def test_tasks_of_different_sizes_find_their_nodes(self) -> None:
        for seed in _SEEDS:
            self._simulate(random_trace(random.Random(seed), sized=True))

    def test_the_graph_may_grow(self) -> None:
        for seed in _SEEDS:
            self._simulate(random_trace(random.Random(seed), growing=True))

    def test_the_slots_are_kept_to(self) -> None:
        for seed in _SEEDS:
            self._simulate(random_trace(random.Random(seed), sized=True), slots=4)

    def test_lost_attempts_are_placed_again(self) -> None:
        for seed in _SEEDS:
            faults = {"failures": 0.05, "noise": 0.5, "startup": "2 s"}
            self._simulate(random_trace(random.Random(seed), growing=True), cluster=faults)

    def test_copies_end_with_their_task(self) -> None:
        for seed in _SEEDS:
            faults = {"failures": 0.03, "stragglers": 0.2}
            tasks = {"type-[01]": {"safe_to_copy": True}}
            self._simulate(random_trace(random.Random(seed)), cluster=faults, tasks=tasks)

    def test_a_node_may_go_for_good(self) -> None:
        for seed in _SEEDS:
            self._simulate(random_trace(random.Random(seed)), lose_node_at=3.0)

    def test_it_asks_for_the_containers_that_it_needs(self) -> None:
        for seed in _SEEDS:
            trace = random_trace(random.Random(seed), sized=True, growing=True)
            self._simulate(trace, cluster={"max_container": "16 GB", "startup": "1 s"})

    def test_the_conditions_of_tasks_and_workers_are_kept_to(self) -> None:
        tasks = {
            "type-0": {"requires": 'host != "node-1"', "counters": {"licence": 1}},
            "type-1": {"verify": 2},
        }
        workers = {"max_tasks": 7, "max_lifetime": "2 min"}
        for seed in _SEEDS:
            trace, containers = random_trace(random.Random(seed)), seed % 2 and "4 GB"
            cluster = {"max_container": containers or None}
            self._simulate(
                trace, cluster=cluster, tasks=tasks, workers=workers, counters={"licence": 1}
            )

    def test_equal_runs_give_equal_schedules(self) -> None:
        first, second = (self._simulate(random_trace(random.Random(0))) for _ in range(2))
        assert first == second, "two runs of one workflow were scheduled differently"

    def _simulate(
        self,
        trace: Trace,
        *,
        cluster: dict[str, Any] | None = None,
        knowledge: Knowledge = "none",
        lose_node_at: float | None = None,
        **overrides: Any,
    ) -> list[records.AttemptStarted]:
        settings = from_data({"scheduler": self.scheduler, **overrides}, Settings)
        machines = from_data(
            {"nodes": _MIXED, "bandwidth": "20 MB/s", **(cluster or {})}, ClusterFile
        )
        journal: list[records.Record] = []
        strategy = load_scheduler(find_scheduler(settings))
        simulation = Simulation(
            trace, machines, settings, strategy, knowledge, None, journal.append
        )
        if lose_node_at is not None:
            simulation.post(lose_node_at, machines.capacity([*machines.machines()][1:]))
            simulation.post(lose_node_at, events.WorkerLost(1, "its node is gone"))
        for _ in range(_MOST_STEPS):
            if not simulation.master.ended:
                simulation.step()
        assert simulation.master.ended, "the run does not end"
        error = simulation.run().error
        assert not error, error
        ends = (each for each in journal if isinstance(each, records.AttemptEnded))
        successes = Counter(
            end.task for end in ends if end.final and end.report.ending == "succeeded"
        )
        assert successes == Counter(range(len(trace))), "not every task succeeded exactly once"
        return [each for each in journal if isinstance(each, records.AttemptStarted)]


def check_scheduler(settings: Settings) -> dict[str, str]:
    """What is wrong in each test; empty for one that passes."""
    contract = SchedulerContract()
    contract.scheduler = settings.scheduler
    faults = {}
    for name in (name for name in vars(SchedulerContract) if name.startswith("test_")):
        title = name.removeprefix("test_").replace("_", " ")
        try:
            getattr(contract, name)()
            faults[title] = ""
        except AssertionError as error:
            faults[title] = str(error)
    return faults
