"""Options that several commands share."""

import functools
from collections.abc import Callable
from typing import Any

import click

from hiway_py import api

Decorated = Callable[..., Any]

BACKENDS = click.Choice(["local", "yarn"], case_sensitive=False)


def say(message: str) -> None:
    click.echo(message, err=True)


def _assignments(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    values = {}
    for assignment in given:
        name, equals, value = assignment.partition("=")
        if not equals or not name.strip():
            raise click.BadParameter(f"`{assignment}` is not of the form NAME=VALUE")
        values[name.strip()] = value
    return values


config = click.option("--config", metavar="FILE", help="Settings that override ./hiway.toml.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def parameters(command: Decorated) -> Decorated:
    """Give the command `parameters`: those of each --params in turn, and then those of --set."""

    @click.option(
        "--params",
        "parameter_files",
        metavar="FILE",
        type=click.Path(readable=False),
        multiple=True,
        help="Parameters in TOML, JSON or YAML. --set overrides them.",
    )
    @click.option(
        "--set",
        "assignments",
        metavar="NAME=VALUE",
        multiple=True,
        callback=_assignments,
        help="Replace a top-level `let`: k=4, 'reads=data/*.fq', samples=sheet.csv, or JSON.",
    )
    @functools.wraps(command)
    def merged(
        parameter_files: tuple[str, ...], assignments: dict[str, str], **others: Any
    ) -> None:
        values: dict[str, Any] = {}
        for file in parameter_files:
            values |= api.read_parameters(file)
        command(parameters=values | assignments, **others)

    return merged


def together(*decorators: Callable[[Decorated], Decorated]) -> Callable[[Decorated], Decorated]:
    return lambda command: functools.reduce(lambda c, wrap: wrap(c), decorators[::-1], command)


def with_stores(command: Decorated) -> Decorated:
    """Give the command `settings`, `on` and `warn`, which say where to look for runs."""

    @click.option("--on", type=BACKENDS, help="Look only at the store of this backend.")
    @config
    @functools.wraps(command)
    def configured(config: str | None, **others: Any) -> None:
        command(settings=api.load_settings(config), warn=say, **others)

    return configured


def with_run(command: Decorated, *, patient: bool = False) -> Decorated:
    """Give the command the run that its RUN argument names."""

    @click.argument("name", metavar="RUN")
    @with_stores
    @functools.wraps(command)
    def find(name: str, **others: Any) -> None:
        stores = {key: others.pop(key) for key in ("settings", "on", "warn")}
        with api.find_run(name, **stores, patient=patient) as run:
            command(run, **others)

    return find
