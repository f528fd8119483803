"""`status`, `logs` and `kill`."""

import click
import msgspec

from hiway_provenance.attempts import Attempt, attempts_in
from hiway_py import api
from hiway_py.cli import options, printing
from hiway_py.cli.options import say
from hiway_py.errors import HiwayError, did_you_mean


@click.command()
@options.with_run
@options.as_json
def status(run: api.Run, as_json: bool) -> None:
    """Show where a run stands. RUN is an id, a unique prefix or `last`."""
    summary = run.status()
    if as_json:
        data = msgspec.structs.asdict(summary) | {"tasks": summary.tasks}
        del data["answers"]
        data["failures"] = [each.failure.message for each in summary.failures]
        click.echo(printing.to_json(data))
        return
    facts = {
        "run": summary.run,
        "workflow": summary.workflow,
        "status": summary.status,
        "on": f"{summary.backend} {summary.application}",
        "time": printing.duration(summary.updated - summary.started),
        "workers": ", ".join(sorted(summary.workers.values())),
        "waiting": summary.waiting,
        "error": summary.error or "; ".join(each.failure.message for each in summary.failures[:3]),
    }
    click.echo(printing.table([row for row in facts.items() if row[1]]))
    if summary.types:
        rows = [(name, *msgspec.structs.astuple(counts)) for name, counts in summary.types.items()]
        click.echo("\n" + printing.table([("function", *summary.tasks.__struct_fields__), *rows]))


@click.command()
@options.with_run
@click.argument("task", required=False)
@options.as_json
def logs(run: api.Run, task: str | None, as_json: bool) -> None:
    """Show each attempt and what it printed. TASK is a number or the name of a function."""
    names, chosen = set(), []
    for attempt in attempts_in(run.records()):
        names.add(attempt.ready.name)
        if task in (None, attempt.ready.name, str(attempt.ready.task)):
            chosen.append(attempt)
    if task and not chosen:
        hint = (
            did_you_mean(task, names) or f"it has run {', '.join(sorted(names)) or 'nothing yet'}"
        )
        raise HiwayError(f"run {run.id} has no attempt of a task `{task}`", hint=hint)
    if as_json:
        click.echo(printing.to_json([_as_data(attempt) for attempt in chosen]))
        return
    for attempt in chosen:
        report = attempt.ended.report if attempt.ended else None
        ending = " ".join(filter(None, [report.ending, report.error])) if report else "running"
        ready, node = attempt.ready, attempt.started.node
        click.echo(f"== task {ready.task}, {ready.name}, on {node}: {ending}")
        if report and report.log:
            click.echo(printing.harmless(report.log.replace("\r", "\n").removesuffix("\n")))
    if not task and (error := run.status().error):
        click.echo(f"== the run: {error}")


def _as_data(attempt: Attempt) -> dict[str, object]:
    ready, started, ended = attempt
    data = {
        "task": ready.task,
        "name": ready.name,
        "attempt": started.attempt,
        "node": started.node,
    }
    report = msgspec.structs.asdict(ended.report) if ended else {"ending": "running"}
    return {**data, "arguments": ready.arguments, **report}


@click.command()
@options.with_run
def kill(run: api.Run) -> None:
    """Stop a run."""
    before = run.status()
    if before.status != "running":
        say(f"Run {run.id} has already ended: {before.status}")
    else:
        say(printing.closing_line(run.cancel()))
