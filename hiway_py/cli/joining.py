"""`invite` and `worker`."""

import os
import shlex

import click

from hiway_py import api
from hiway_py.cli import options
from hiway_py.cli.options import say
lazy from hiway_py.worker.outside import join


@click.command()
@options.with_run
@click.argument("folder")
def invite(run: api.Run, folder: str) -> None:
    """Make a FOLDER from which other machines can join a run on YARN."""
    api.invite(run, folder)
    name = shlex.quote(folder)
    say(f"Copy {name} to a machine, keeping it private, and start {name}/worker there.")
    say(f"Where hiway is installed, this is enough: hiway worker --join {name}/join.json")


@click.command(add_help_option=False, context_settings={"ignore_unknown_options": True})
@click.argument("words", nargs=-1, type=click.UNPROCESSED)
def worker(words: tuple[str, ...]) -> None:
    """Add this machine to a run on YARN."""
    join(words, dict(os.environ))
