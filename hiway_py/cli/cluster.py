"""`hiway cluster`: a real Hadoop on this machine."""

import os
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
lazy from tempfile import TemporaryDirectory

import click
lazy import platformdirs

lazy from hiway_py.backends.yarn.embedded import Cluster, foreground

_FOLDER_VARIABLE = "HIWAY_CLUSTER_DIR"


def _default_folder() -> Path:
    return platformdirs.user_state_path("hiway") / "cluster"


def _parse_properties(
    _context: click.Context, _option: click.Parameter, assignments: tuple[str, ...]
) -> dict[str, str]:
    properties = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not key.strip() or not equals:
            raise click.BadParameter(f"`{assignment}` is not of the form KEY=VALUE")
        properties[key.strip()] = value
    return properties


def _say(message: str) -> None:
    click.echo(message, err=True)


_folder_option = click.option(
    "--dir",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    default=_default_folder,
    envvar=_FOLDER_VARIABLE,
    show_envvar=True,
    help="The cluster's folder; by default one for each user.",
)


def _start_options(command: Callable[..., None]) -> Callable[..., None]:
    nodes = click.option(
        "--nodes", default=2, show_default=True, help="NodeManagers, each with a DataNode."
    )
    hadoop = click.option(
        "--hadoop", metavar="VERSION", default="3.5.0", show_default=True, help="Hadoop's release."
    )
    properties = click.option(
        "-D",
        "properties",
        metavar="KEY=VALUE",
        multiple=True,
        callback=_parse_properties,
        help="A Hadoop setting for the site files. May be repeated.",
    )
    kerberos = click.option(
        "--kerberos", is_flag=True, help="Demand Kerberos, with a KDC of its own, and HTTPS."
    )
    ha = click.option("--ha", is_flag=True, help="Add a standby NameNode and ResourceManager.")
    return nodes(hadoop(properties(kerberos(ha(command)))))


@click.group()
def cluster() -> None:
    """Run a real Hadoop cluster on this machine."""


@cluster.command()
@_start_options
@_folder_option
def start(
    nodes: int, hadoop: str, properties: dict[str, str], folder: Path, **features: bool
) -> None:
    """Start YARN and HDFS on loopback addresses."""
    foreground.unwind_on_signals()
    started = Cluster.start(folder, nodes, hadoop, properties, _say, **features)
    _say(f"Nodes  {' '.join(started.hosts)}")
    _say(f"YARN   {started.web_url('resourcemanager')}")
    _say(f"HDFS   {started.web_url('namenode')}")
    option = "" if folder == _default_folder() else f" --dir {started.folder}"
    _say(f'Point this shell at it with: eval "$(hiway cluster env{option})"')


@cluster.command()
@_folder_option
def env(folder: Path) -> None:
    """Print the shell lines that point clients at the cluster."""
    for name, value in Cluster.open(folder).environment().items():
        click.echo(f"export {name}={shlex.quote(value)}")


@cluster.command()
@_folder_option
def stop(folder: Path) -> None:
    """Stop the cluster, and delete its HDFS and logs."""
    was_running = Cluster.stop_in(folder)
    _say(f"Stopped the cluster in {folder}" if was_running else f"No cluster runs in {folder}")


@cluster.command("exec", context_settings={"allow_interspersed_args": False})
@_start_options
@click.argument("command", nargs=-1, required=True)
def execute(
    nodes: int, hadoop: str, properties: dict[str, str], command: tuple[str, ...], **features: bool
) -> None:
    """Run COMMAND with a cluster of its own, deleted afterwards."""
    foreground.unwind_on_signals()
    with TemporaryDirectory(prefix="hiway-cluster-") as folder:
        try:
            started = Cluster.start(Path(folder), nodes, hadoop, properties, _say, **features)
            environment = {**os.environ, **started.environment(), _FOLDER_VARIABLE: folder}
            sys.exit(foreground.run_to_its_end(command, environment))
        finally:
            Cluster.stop_in(Path(folder))
