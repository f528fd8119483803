"""The `hiway` command."""

import sys

import click

from hiway_py.errors import HiwayError


@click.group()
def hiway() -> None:
    """Run scientific workflows on this machine or on Hadoop YARN."""


def main() -> None:
    from hiway_py.cli.cluster import cluster

    hiway.add_command(cluster)
    try:
        hiway()
    except HiwayError as error:
        click.echo(f"error: {error}", err=True)
        sys.exit(error.exit_status)
