"""`run`, `replay`, `check` and `attach`."""

import os
import shlex
import signal
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NoReturn

import click

from hiway_provenance.summary import Summary
from hiway_py import api
from hiway_py.backends.base import Submission
from hiway_py.cli import options, printing
from hiway_py.cli.options import say
from hiway_py.cli.progress import Progress
from hiway_py.errors import ignore_failing_finalizers

_EXIT_STATUS = {"succeeded": 0, "failed": 1, "interrupted": 130}

_layout_option = click.option(
    "--layout", metavar="PATTERN", help="Lay results out by their records, as in {sample}/{name}."
)
_verbose_option = click.option("--verbose", "-v", is_flag=True, help="Show the run's log too.")
_execution_options = options.together(
    click.option("--on", type=options.BACKENDS, help="Where to run."),
    click.option("--slots", type=click.IntRange(1), metavar="N", help="The most cores in use."),
    click.option("--scheduler", metavar="NAME", help="The strategy that places tasks."),
    click.option(
        "--keep-going", "-k", is_flag=True, help="Finish all that a failure leaves possible."
    ),
    options.config,
    click.option("--out", metavar="DIR", help="Where results go.  [default: hiway-results/RUN]"),
    _layout_option,
    click.option("--detach", is_flag=True, help="Print the run's id and leave it running."),
    _verbose_option,
    options.as_json,
)


@click.command()
@click.argument("file")
@_execution_options
@options.parameters
@click.option("--data-dir", metavar="DIR", default=".", help="Where relative input paths start.")
@click.option("--resume", is_flag=True, help="Reuse matching results of any earlier run.")
@click.option("--synthetic", is_flag=True, help="Run stand-ins for jobs with recorded runtimes.")
@click.option("--time-scale", type=float, metavar="X", help="Stand-ins take X times as long.")
@click.option("--dry-run", is_flag=True, help="Show what would run, and why.")
def run(
    file: str,
    config: str | None,
    detach: bool,
    dry_run: bool,
    verbose: bool,
    as_json: bool,
    **others: Any,
) -> None:
    """Run a workflow, on this machine unless told otherwise."""
    settings = api.load_settings(config, _take_overrides(others))
    scale = others.pop("time_scale")
    if scale is not None and not others["synthetic"]:
        raise click.UsageError("--time-scale goes with --synthetic")
    others["synthetic"] = (1.0 if scale is None else scale) if others["synthetic"] else None
    submission = api.prepare(file, settings=settings, command=sys.argv[1:], warn=say, **others)
    if dry_run:
        _show_dry_run(api.dry_run(submission), submission, as_json)
    _execute(submission, detach, verbose, as_json)


@click.command()
@click.argument("name", metavar="RUN")
@_execution_options
@click.option("--target", metavar="FILE", help="Replay only what this result file needs.")
def replay(name: str, detach: bool, verbose: bool, as_json: bool, **others: Any) -> None:
    """Run the tasks of a run or a bundle again, and compare their outputs with the record."""
    overrides = _take_overrides(others)
    _execute(
        api.prepare_replay(name, overrides=overrides, warn=say, **others), detach, verbose, as_json
    )


@click.command()
@click.argument("file")
@options.parameters
def check(file: str, parameters: dict[str, str]) -> None:
    """Parse and check a workflow; run nothing."""
    api.check(file, parameters)
    say(f"{file}: no errors")


@click.command()
@partial(options.with_run, patient=True)
@click.option("--out", metavar="DIR", help="Where result files go.  [default: as when started]")
@_layout_option
@_verbose_option
@options.as_json
def attach(run: api.Run, out: str | None, layout: str | None, verbose: bool, as_json: bool) -> None:
    """Follow a run to its end and fetch its results.

    Ctrl-C leaves the run going.
    """
    with _one_interrupt():
        _conclude(run, _follow(run, Progress(verbose), out, layout), as_json)


def _take_overrides(given: dict[str, Any]) -> dict[str, Any]:
    scheduler = given.pop("scheduler")
    flags = {key: given.pop(key) for key in ("on", "slots", "keep_going")}
    flags["scheduler"] = scheduler and {"name": scheduler}
    return {key: value for key, value in flags.items() if value}


@contextmanager
def _one_interrupt() -> Iterator[None]:
    """A second Ctrl-C must not cut short the clearing up that the first has begun."""

    def first(*_: object) -> None:
        signal.signal(signal.SIGINT, further)
        raise KeyboardInterrupt

    def further(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        os.write(2, b"Still stopping, so that nothing is left behind\n")  # `say` may be under way.

    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, first)
    try:
        yield
    finally:
        if signal.getsignal(signal.SIGINT) is first:
            signal.signal(signal.SIGINT, signal.default_int_handler)


def _execute(submission: Submission, detach: bool, verbose: bool, as_json: bool) -> None:
    with _one_interrupt(), _start(submission, detach) as run:
        if detach:
            say(f"Follow it and fetch its results with: hiway attach {run.id}")
            started = api.Result(Summary(run=run.id), [], None)
            click.echo(printing.result_as_json(started) if as_json else run.id)
            return
        try:
            where = "on YARN" if submission.settings.on == "yarn" else "locally"
            say(f"Run {run.id} has started {where}")
            if page := run.page:
                say(f"Watch it at {page}")
            _conclude(run, _follow(run, Progress(verbose)), as_json)
        except KeyboardInterrupt:
            ignore_failing_finalizers()
            _stop(run, as_json)


def _start(submission: Submission, detach: bool) -> api.Run:
    with Progress(verbose=False) as progress:
        return api.start(submission._replace(on_transfer=progress.transfer), detach=detach)


def _follow(
    run: api.Run, progress: Progress, out: str | None = None, layout: str | None = None
) -> api.Result:
    with progress:
        summary = run.wait(partial(progress.show, run))
        run.store.on_transfer = progress.transfer
        result = run.result(out, layout)
        progress.show(run, summary)  # The last lines of the log.
    return result


def _stop(run: api.Run, as_json: bool) -> NoReturn:
    say("Stopping")
    summary = run.cancel()
    if summary.status != "interrupted":
        say(f"The run had already ended; fetch its results with: hiway attach {run.id}")
        sys.exit(_EXIT_STATUS["interrupted"])
    _conclude(run, api.Result(summary, [], None), as_json)


def _conclude(run: api.Run, result: api.Result, as_json: bool) -> NoReturn:
    summary, started = result.summary, run.started
    if text := printing.result_as_json(result) if as_json else printing.result_as_text(result):
        click.echo(text, color=True)
    for name, reasons in summary.not_reused.items():
        for reason in reasons:
            say(printing.harmless(f"Not reused: `{name}`: {reason}"))
    for answer in summary.answers:
        if answer.missing:
            say(printing.gaps(answer))
    for node, reason in summary.avoided.items():
        say(f"Avoided the node {node}: {reason}")
    if replayed := started.workflow.replay:
        say(printing.replay_verdict(summary, replayed.run, started.workflow.sources))
    if summary.warning:
        say(f"warning: {summary.warning}; see `hiway logs {run.id} --master`")
    say(printing.closing_line(summary))
    if result.out:
        say(f"Results are in {result.out}")
    if summary.status != "succeeded" and started.command:
        if failed := [name for name, counts in summary.types.items() if counts.failed]:
            say(f"Try the task by hand with: {shlex.join(['hiway', 'debug', run.id, failed[0]])}")
        say(f"Resume it with: {_resume_command(started.command, started.directory)}")
    sys.exit(_EXIT_STATUS[summary.status])


def _resume_command(typed: list[str], directory: str) -> str:
    command = shlex.join(
        ["hiway", typed[0], *(["--resume"] * ("--resume" not in typed)), *typed[1:]]
    )
    return command if directory == os.getcwd() else f"cd {shlex.quote(directory)} && {command}"


def _show_dry_run(forecast: api.DryRun, submission: Submission, as_json: bool) -> NoReturn:
    if as_json:
        click.echo(printing.to_json(forecast))
    elif rows := [(t.task, t.name, t.action, t.reason) for t in forecast.tasks]:
        click.echo(
            printing.harmless(printing.table([("task", "function", "action", "why"), *rows]))
        )
    for failure in forecast.failures:
        say(printing.failure_report(failure, submission.started.workflow.sources))
    counts = Counter(task.action for task in forecast.tasks)
    say(f"{counts['run']:,} would run, {counts['reuse']:,} would be reused")
    if not forecast.complete:
        say(f"{counts['depends']:,} depend on their results, which may call for more tasks")
    sys.exit(1 if forecast.failures else 0)
