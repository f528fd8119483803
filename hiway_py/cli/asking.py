"""`runs`, `usage`, `lineage` and `clean`."""

import re
import sys
import time
from typing import Any

import click

from hiway_provenance.digest import Spent
from hiway_py import api
from hiway_py.api.cleaning import Cleaning
from hiway_py.cli import options, printing
from hiway_py.cli.options import say
from hiway_py.config import Seconds

_OLD = "30 d"


@click.command()
@options.with_stores
@options.as_json
def runs(as_json: bool, **stores: Any) -> None:
    """List the runs, oldest first."""
    briefs = api.list_runs(**stores)
    if as_json:
        shown = (
            "run",
            "workflow",
            "user",
            "backend",
            "status",
            "started",
            "updated",
            "tasks",
            "out",
        )
        click.echo(printing.to_json([{key: getattr(b, key) for key in shown} for b in briefs]))
        return
    header = ("run", "started", "took", "status", "on", "ran", "reused", "failed", "workflow")
    rows = [
        (
            *(b.run, time.strftime("%Y-%m-%d %H:%M", time.localtime(b.started))),
            *(printing.duration(b.updated - b.started), b.status, b.backend),
            *(b.tasks.ran, b.tasks.reused, b.tasks.failed, b.workflow),
        )
        for b in briefs
    ]
    click.echo(printing.table([header, *rows]) if rows else "There are no runs yet.", err=not rows)


@click.command()
@click.option(
    "--by",
    type=click.Choice(["user", "workflow", "type", "node"], case_sensitive=False),
    multiple=True,
    help="Show only this grouping.",
)
@click.option("--suggest", is_flag=True, help="Print [tasks] tables for the last run's functions.")
@options.with_stores
@options.as_json
def usage(by: tuple[str, ...], suggest: bool, as_json: bool, **stores: Any) -> None:
    """Show the core-hours and memory-hours that tasks asked for and used."""
    if suggest:
        suggested = api.suggest_settings(**stores)
        click.echo(printing.to_json(suggested) if as_json else _as_toml(suggested))
        return
    groupings = {
        grouping: {key: _in_hours(spent) for key, spent in sorted(groups.items())}
        for grouping, groups in api.usage(**stores).items()
        if not by or grouping in by
    }
    stored = api.stored_bytes(stores["settings"], stores["on"])
    if as_json:
        click.echo(printing.to_json(groupings | {"stored_bytes": stored}))
        return
    header = ("attempts", "core-h asked", "core-h used", "GB-h asked", "GB-h used", "bytes made")
    tables = [
        printing.table([(grouping, *header), *((key, *row.values()) for key, row in rows.items())])
        for grouping, rows in groupings.items()
    ]
    tables += [f"{root} holds {printing.size(size)}" for root, size in stored.items()]
    click.echo("\n\n".join(tables))


def _as_toml(tables: dict[str, dict[str, int | str]]) -> str:
    lines = []
    for name, table in tables.items():
        is_bare = re.fullmatch(r"[A-Za-z0-9_-]+", name)
        lines.append(f"[tasks.{name if is_bare else printing.to_json(name)}]")
        lines += [*(f"{key} = {printing.to_json(value)}" for key, value in table.items()), ""]
    return "\n".join(lines).strip()


def _in_hours(spent: Spent) -> dict[str, float]:
    return {
        "attempts": spent.attempts,
        "core_hours_asked": spent.cores_asked / 3600,
        "core_hours_used": spent.cores_used / 3600,
        "gb_hours_asked": spent.memory_mb_asked / 1024 / 3600,
        "gb_hours_used": spent.memory_mb_used / 1024 / 3600,
        "output_bytes": spent.output_bytes,
    }


@click.command()
@click.argument("file")
@click.option("--dot", is_flag=True, help="Print a Graphviz graph.")
@options.with_stores
@options.as_json
def lineage(file: str, dot: bool, as_json: bool, **stores: Any) -> None:
    """Show how a file was made. It is found by its content, wherever it is now."""
    found = api.lineage(file, **stores)
    if as_json:
        click.echo(printing.to_json(found.as_data()))
    else:
        click.echo(printing.harmless("\n".join(found.as_dot() if dot else found.as_tree())))


@click.command()
@click.argument("names", metavar="[RUN]...", nargs=-1)
@click.option("--older-than", type=Seconds.parse, metavar="AGE", help='Such as "12 h" or "90 d".')
@click.option("--keep", type=click.IntRange(0), metavar="N", help="Spare the newest N runs.")
@click.option("--intermediates", is_flag=True, help="Keep their records, inputs and results.")
@click.option("--dry-run", is_flag=True, help="Only say what would be freed.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@options.with_stores
@options.as_json
def clean(
    names: tuple[str, ...],
    older_than: float | None,
    dry_run: bool,
    yes: bool,
    as_json: bool,
    **others: Any,
) -> None:
    """Remove runs, or only their intermediate files.

    With no choice given, it takes the runs that ended over 30 days ago. Unless runs are named,
    it cleans only the store of the backend in force. Result folders are never touched.
    """
    if not names and older_than is None and others["keep"] is None and not others["intermediates"]:
        older_than = Seconds.parse(_OLD)
    plans = api.plan_cleaning(names, older_than_s=older_than, **others)
    for plan in plans:
        say(_describe(plan))
    sweeps = [p.sweep for p in plans if p.sweep.removed or p.sweep.thinned or p.sweep.bytes]
    if sweeps and not (dry_run or yes):
        yes = sys.stdin.isatty() and click.confirm("Go ahead?", err=True)
    done = bool(sweeps) and yes and not dry_run
    for sweep in sweeps if done else ():
        sweep.carry_out()
    freed = sum(sweep.bytes for sweep in sweeps)
    if done:
        say(f"Freed {printing.size(freed)}")
    else:
        say("Nothing was removed" + ("; --yes goes ahead" if sweeps else ""))
    if as_json:
        data = {
            "done": done,
            "bytes": freed,
            "removed": sorted(run for sweep in sweeps for run in sweep.removed),
            "thinned": sorted(run for sweep in sweeps for run in sweep.thinned),
            "spared": {run: why for plan in plans for run, why in plan.spared.items()},
        }
        click.echo(printing.to_json(data))


def _describe(plan: Cleaning) -> str:
    sweep = plan.sweep
    what = "the intermediate files of " if sweep.thinned else ""
    chosen = sorted(sweep.thinned or sweep.removed)
    lines = [
        f"{sweep.store.root}: removing {what}{printing.counted(len(chosen), 'run')}"
        f" would free {printing.size(sweep.bytes)}",
        *(f"  {run}" for run in chosen),
        *(f"  {run} stays: {why}" for run, why in plan.spared.items()),
    ]
    if sweep.deferred_bytes:
        lines.append(f"  {printing.size(sweep.deferred_bytes)} more can go when no run is live")
    return "\n".join(lines)
