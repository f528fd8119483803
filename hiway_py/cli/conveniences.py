"""What every command gets alike: --profile, examples in its help, and completion."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress

import click
lazy from click.shell_completion import CompletionItem

from hiway_py.errors import HiwayError
lazy from hiway_py import api
lazy from hiway_py.config_files import profile_names
lazy from hiway_py.master.plugins import installed_schedulers

_EXAMPLES = {
    "run": [
        "run main.cfl --set k=4",
        "run main.cfl --set samples=sheet.csv --on yarn --resume --detach",
    ],
    "check": ["check main.cfl --params params.toml"],
    "attach": ["attach last --out results"],
    "status": ["status last"],
    "logs": ["logs last align", "logs last 17 --follow", "logs last --master"],
    "debug": ["debug last align --out broken && broken/run.sh"],
    "kill": ["kill last"],
    "runs": ["runs --on yarn"],
    "replay": ["replay last", "replay bundle.zip --on yarn"],
    "lineage": ["lineage results/calls.vcf"],
    "usage": ["usage --by type", "usage --suggest >> hiway.toml"],
    "export": ["export last --format ro-crate --out crate.zip"],
    "compact": ["compact --on yarn"],
    "clean": ['clean --older-than "90 d" --dry-run'],
    "config": ["config --changed --profile cluster"],
    "simulate": ["simulate last --scheduler heft,adaptive"],
    "schedulers": ["schedulers --check mine.py:Mine"],
    "invite": ["invite last invitation"],
    "cluster": ["cluster start --nodes 3", "cluster exec -- hiway run main.cfl --on yarn"],
}


def equip(name: str, command: click.Command) -> click.Command:
    if name in _EXAMPLES and not command.epilog:
        command.epilog = "\b\nFor example:\n" + "\n".join(f"  hiway {e}" for e in _EXAMPLES[name])
    command.short_help = (command.help or "").partition(". ")[0].partition("\n")[0]
    names = [parameter.name for parameter in command.params]
    if "config" in names and "profile" not in names:
        command.params.insert(names.index("config") + 1, _profile_option())
    for parameter in command.params:
        if parameter.type is click.STRING:
            kind = (parameter.metavar or parameter.name or "").upper()
            parameter.type = _Completing(kind, _CHOICES.get(parameter.name or "") or _runs_if(kind))
    return command


def _profile_option() -> click.Option:
    def choose(_: click.Context, __: click.Parameter, name: str | None) -> None:
        if name is not None:
            os.environ["HIWAY_PROFILE"] = name

    about = "Also apply [profiles.NAME] of the settings."
    return click.Option(
        ["--profile"], metavar="NAME", help=about, callback=choose, expose_value=False
    )


class _Completing(click.types.StringParamType):
    def __init__(self, kind: str, choices: Callable[[], Iterable[str]]) -> None:
        self._kind, self._choices = kind, choices

    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> list[CompletionItem]:
        with suppress(HiwayError, OSError):
            if fitting := [each for each in self._choices() if each.startswith(incomplete)]:
                return [*map(CompletionItem, fitting)]
        is_path = any(word in self._kind for word in ("FILE", "DIR", "FOLDER"))
        return [CompletionItem(incomplete, type="file")] * is_path


def _runs_if(kind: str) -> Callable[[], Iterable[str]]:
    """Only local ones: a cluster may take too long to answer for a key press."""

    def runs() -> Iterable[str]:
        return ["last", *(brief.run for brief in api.list_runs(on="local"))]

    return runs if "RUN" in kind else tuple


def _schedulers() -> Iterable[str]:
    return installed_schedulers()


def _profiles() -> Iterable[str]:
    return profile_names()


_CHOICES = {"scheduler": _schedulers, "profile": _profiles}
