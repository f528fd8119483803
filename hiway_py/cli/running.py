"""`run`, `check` and `attach`."""

import sys
from typing import Any, NoReturn

import click

from hiway_py import api
from hiway_py.cli import options, printing
from hiway_py.cli.options import say
from hiway_py.cli.progress import Progress

_EXIT_STATUS = {"succeeded": 0, "failed": 1, "interrupted": 130}


@click.command()
@click.argument("file")
@click.option("--on", type=options.BACKENDS, help="Where to run.  [default: local]")
@click.option("--slots", type=click.IntRange(1), metavar="N", help="The most cores in use at once.")
@click.option("--scheduler", metavar="NAME", help="The strategy that places tasks.")
@options.config
@options.parameters
@click.option("--data-dir", metavar="DIR", default=".", help="Where relative input paths start.")
@click.option("--out", metavar="DIR", help="Where result files go.  [default: hiway-results/RUN]")
@click.option("--detach", is_flag=True, help="Print the run's id and leave it running.")
@options.as_json
def run(
    file: str,
    on: str | None,
    slots: int | None,
    scheduler: str | None,
    config: str | None,
    parameters: dict[str, str],
    as_json: bool,
    **others: Any,
) -> None:
    """Run a workflow."""
    flags = {"on": on, "slots": slots, "scheduler": scheduler and {"name": scheduler}}
    settings = api.load_settings(config, {key: value for key, value in flags.items() if value})
    with api.submit(file, parameters, settings=settings, **others) as started:
        if others["detach"]:
            say(f"Follow it and fetch its results with: hiway attach {started.id}")
            summary = printing.run_as_data(started.id, "running", None, [])
            click.echo(printing.to_json(summary) if as_json else started.id)
            return
        try:
            say(f"Run {started.id} has started {'on YARN' if settings.on == 'yarn' else 'locally'}")
            _follow(started, None, as_json)
        except KeyboardInterrupt:
            _stop(started, as_json)


@click.command()
@click.argument("file")
@options.parameters
def check(file: str, parameters: dict[str, str]) -> None:
    """Parse and check a workflow; run nothing."""
    api.check(file, parameters)
    say(f"{file}: no errors")


@click.command()
@options.with_run
@click.option("--out", metavar="DIR", help="Where result files go.  [default: as when started]")
@options.as_json
def attach(run: api.Run, out: str | None, as_json: bool) -> None:
    """Follow a run to its end and fetch its results.

    Ctrl-C leaves the run going.
    """
    _follow(run, out, as_json)


def _follow(run: api.Run, out: str | None, as_json: bool) -> NoReturn:
    with Progress(run) as progress:
        summary = run.wait(progress.show)
    result = run.result(out)
    printing.print_result(result, as_json)
    say(printing.closing_line(summary) + (f"\nResults are in {result.out}" if result.out else ""))
    sys.exit(_EXIT_STATUS[summary.status])


def _stop(run: api.Run, as_json: bool) -> NoReturn:
    say("Stopping")
    while True:
        try:
            summary = run.cancel()
            break
        except KeyboardInterrupt:
            if run.started.backend == "local":
                raise  # Workers end their tasks when this process goes.
            say("Still stopping: the application must not be left running")
    if as_json:
        printing.print_result(api.Result(summary, [], None), as_json)
    say(printing.closing_line(summary))
    sys.exit(_EXIT_STATUS["interrupted"])
