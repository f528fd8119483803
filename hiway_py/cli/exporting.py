"""`export` and `compact`."""

import sys

import click

from hiway_py import api
from hiway_py.api import compacting, exporting
from hiway_py.api.stores import open_stores
from hiway_py.cli import options, printing
from hiway_py.cli.options import say


@click.command()
@options.with_run
@click.option(
    "--format",
    required=True,
    type=click.Choice(exporting.FORMATS, case_sensitive=False),
    help="ro-crate and bundle are archives; the others are text.",
)
@click.option("--out", metavar="FILE", help="A new file. Without it, text goes to standard output.")
@click.option(
    "--refer", is_flag=True, help="Name large inputs by hash; do not put them in a bundle."
)
def export(run: api.Run, format: str, out: str | None, refer: bool) -> None:
    """Write a run in another tool's format, or as a bundle for `hiway replay`."""
    exporting.export(run, format, out or sys.stdout.buffer, refer=refer)


@click.command()
@click.option("--on", type=options.BACKENDS, help="Compact only the store of this backend.")
@options.config
@options.as_json
def compact(on: str | None, config: str | None, as_json: bool) -> None:
    """Bring the Parquet tables of all ended runs up to date, and print where they are."""
    stores = open_stores(api.load_settings(config), on, say)
    results = [compacting.compact(store) for store, _ in stores]
    if as_json:
        click.echo(printing.to_json(results))
    for result in results:
        for run, reason in result.damaged.items():
            say(f"error: run {run} is left out: {reason}")
        if not as_json:
            say(
                f"{printing.counted(len(result.added), 'run')} added,"
                f" {result.present:,} already there, {len(result.unfinished):,} not ended"
            )
            click.echo(result.tables)
    if any(result.damaged for result in results):
        sys.exit(1)
