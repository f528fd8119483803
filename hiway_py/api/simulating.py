"""What-if runs."""

import os
from collections.abc import Callable, Sequence

from hiway_py.api.starting import PathLike
from hiway_py.api.stores import find_run
from hiway_py.config_files import load_settings
from hiway_py.errors import HiwayError
from hiway_py.master.plugins import find_scheduler, installed_schedulers, load_scheduler
lazy from hiway_py.backends.simulated.cluster import read_cluster
lazy from hiway_py.backends.simulated.knowledge import Knowledge
lazy from hiway_py.backends.simulated.simulation import Simulated, Simulation
lazy from hiway_py.backends.simulated.sources import RecordedRun, trace_of_file
lazy from hiway_py.web import page
lazy from hiway_py.web.chronicle import Chronicle


def simulate(
    name: PathLike,
    cluster: PathLike | None = None,
    schedulers: Sequence[str] = (),
    *,
    estimates: Knowledge = "exact",
    seed: int | None = None,
    report: PathLike | None = None,
    config: str | None = None,
    warn: Callable[[str], None] = lambda _: None,
) -> list[Simulated]:
    """`name` is a workflow file with runtimes, or a run. By default all schedulers are compared,
    and a run is simulated on the nodes that it had. `report` is a web page to write, with
    the timelines side by side."""
    path = None if report is None else page.destination(report)
    name, machines = os.fspath(name), read_cluster(os.fspath(cluster)) if cluster else None
    overrides: dict[str, object] = {}
    facts = {"workflow": name}
    if os.path.exists(name) or "." in name:
        trace = trace_of_file(name)
    else:
        with find_run(name, load_settings(config), warn=warn) as run:
            recorded = RecordedRun(run.history())
            facts = {"workflow": run.started.workflow.sources[-1].path, "run": run.id}
        trace = recorded.trace()
        if machines is None:
            machines, overrides = recorded.cluster(), {"slots": run.started.settings.get("slots")}
    if machines is None:
        raise HiwayError(f"simulating {name} takes a cluster file", hint="give one with --cluster")
    choices = [
        load_settings(config, overrides | {"scheduler": {"name": scheduler}})
        for scheduler in schedulers or sorted(installed_schedulers())
    ]
    strategies = [load_scheduler(find_scheduler(settings)) for settings in choices]
    results, shown = [], []
    for settings, strategy in zip(choices, strategies, strict=True):
        chronicle = Chronicle(nodes=[machine.name for machine in machines.machines()])
        on_record = chronicle.add if path else lambda _: None
        result = Simulation(trace, machines, settings, strategy, estimates, seed, on_record).run()
        results.append(result)
        chronicle.facts |= facts | {"scheduler": result.scheduler, "simulated": result}
        shown.append(chronicle.since())
    if path:
        page.write(path, shown)
    return results
