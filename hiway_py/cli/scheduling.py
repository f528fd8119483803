"""`schedulers` and `simulate`."""

import inspect
import sys
from typing import Any

import click
import msgspec

from hiway_provenance.records import SchedulerCode
from hiway_py import api
from hiway_py.cli import options, printing
from hiway_py.cli.options import say
from hiway_py.errors import HiwayError
from hiway_py.master.plugins import installed_schedulers, load_scheduler
from hiway_schedulers import StaticScheduler
lazy from hiway_py.testing import check_scheduler


@click.command()
@click.option("--check", metavar="NAME", help="Run the contract's tests on this scheduler.")
@options.config
@options.as_json
def schedulers(check: str | None, config: str | None, as_json: bool) -> None:
    """List the installed schedulers, or check one."""
    if check:
        _check(check, config, as_json)
        return
    listed = []
    for name, reference in sorted(installed_schedulers().items()):
        try:
            listed.append(_describe(name, reference))
        except HiwayError as error:
            say(error.report())
    rows = [
        (s["name"], s["kind"], " ".join(f"{k}={v}" for k, v in s["options"].items()), s["rule"])
        for s in listed
    ]
    table = printing.table([("name", "kind", "options", "rule"), *rows])
    click.echo(printing.to_json(listed) if as_json else table)


def _describe(name: str, reference: str) -> dict[str, Any]:
    strategy = load_scheduler(SchedulerCode(reference))
    fields = [each for each in msgspec.structs.fields(strategy.Options) if each.name != "name"]
    return {
        "name": name,
        "kind": "static" if issubclass(strategy, StaticScheduler) else "dynamic",
        "options": {f.name: None if f.default is msgspec.NODEFAULT else f.default for f in fields},
        "rule": (inspect.getdoc(strategy) or "").partition("\n")[0],
    }


def _check(name: str, config: str | None, as_json: bool) -> None:
    faults = check_scheduler(api.load_settings(config, {"scheduler": {"name": name}}))
    lines = [
        f"{'FAILED' if fault else 'ok':<7}{test}{fault and ': '}{fault}"
        for test, fault in faults.items()
    ]
    click.echo(printing.to_json(faults) if as_json else "\n".join(lines))
    sys.exit(1 if any(faults.values()) else 0)


@click.command()
@click.argument("name", metavar="FILE|RUN")
@click.option("--cluster", metavar="FILE", help="The machines.  [default for a run: those it had]")
@click.option("--scheduler", "names", metavar="A,B", default="", help="[default: all installed]")
@click.option(
    "--estimates",
    type=click.Choice(["exact", "types", "none"], case_sensitive=False),
    default="exact",
    show_default=True,
    help="What schedulers know: true runtimes; the mean of each type and node speeds; or neither.",
)
@click.option("--seed", type=int, help="Shuffle the order of tasks and nodes, and the luck.")
@click.option("--report", metavar="FILE", help="Write a web page with the timelines side by side.")
@options.config
@options.as_json
def simulate(names: str, as_json: bool, **others: Any) -> None:
    """Compare schedulers on a trace file or a recorded run, without running anything.

    \b
    Examples:
      hiway simulate last --report schedulers.html
      hiway simulate montage.json --cluster cluster.toml --scheduler heft,greedy
    """
    chosen = [name.strip() for name in names.split(",") if name.strip()]
    results = api.simulate(schedulers=chosen, warn=say, **others)
    finished = [result for result in results if not result.error]
    if as_json:
        click.echo(printing.to_json(finished))
    elif finished:
        header = ("scheduler", "makespan s", "over bound", "planning s", "extra work", "moved MB")
        rows = [
            (
                *(r.scheduler, r.makespan_s, r.makespan_s / (r.bound_s or 1), r.planning_s),
                *(r.extra_work, round(r.moved_bytes / 1e6)),
            )
            for r in sorted(finished, key=lambda result: result.makespan_s)
        ]
        click.echo(printing.table([header, *rows]))
        click.echo(f"No schedule can take less than {finished[0].bound_s:,.3f} s.")
    for result in results:
        if result.error:
            say(f"error: under `{result.scheduler}`: {result.error}")
    sys.exit(0 if len(finished) == len(results) else 1)
