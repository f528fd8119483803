"""The command group, and the one place where errors become messages and exit statuses."""

import gc
import pkgutil
import sys

import click

import hiway_py
lazy from hiway_py.cli.conveniences import equip
lazy from hiway_py.errors import HiwayError, describe, ignore_failing_finalizers

# Each command's module is imported when the command is used.
_COMMANDS = {
    "run": "running:run",
    "check": "running:check",
    "attach": "running:attach",
    "status": "inspecting:status",
    "logs": "inspecting:logs",
    "debug": "inspecting:debug",
    "kill": "inspecting:kill",
    "runs": "asking:runs",
    "replay": "running:replay",
    "lineage": "asking:lineage",
    "usage": "asking:usage",
    "report": "reporting:report",
    "graph": "reporting:graph",
    "export": "exporting:export",
    "compact": "exporting:compact",
    "clean": "asking:clean",
    "config": "configuring:config",
    "simulate": "scheduling:simulate",
    "schedulers": "scheduling:schedulers",
    "invite": "joining:invite",
    "worker": "joining:worker",
    "doctor": "doctor:doctor",
    "cluster": "cluster:cluster",
}


class _Hiway(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = pkgutil.resolve_name(f"hiway_py.cli.{_COMMANDS[cmd_name]}")
        return equip(cmd_name, command)

    def invoke(self, ctx: click.Context) -> None:
        gc.set_threshold(*hiway_py.GC_THRESHOLDS)
        try:
            super().invoke(ctx)
        except KeyboardInterrupt:
            ignore_failing_finalizers()
            sys.exit(130)
        except BrokenPipeError:
            raise
        except HiwayError as error:
            click.echo(error.report(), err=True)
            sys.exit(error.exit_status)
        except OSError as error:
            click.echo(f"error: {describe(error)}", err=True)
            sys.exit(2)
        finally:
            gc.freeze()  # Or Python would go through all that a run has held, only to exit.


@click.group(cls=_Hiway, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(hiway_py.__version__, prog_name="hiway")
def main() -> None:
    """Run scientific workflows on this machine or on Hadoop YARN.

    \b
    For example:
      hiway run main.cfl              try it here
      hiway run main.cfl --on yarn    and on the cluster
      hiway report last               see how it went

    \b
    For completion, add to ~/.bashrc (or the same with zsh or fish):
      eval "$(_HIWAY_COMPLETE=bash_source hiway)"
    """
