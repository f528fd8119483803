"""The Python interface. The command line is a thin layer over it."""

lazy from hiway_py.api.asking import lineage, list_runs, stored_bytes, suggest_settings, usage
lazy from hiway_py.api.cleaning import plan_cleaning
lazy from hiway_py.api.compacting import compact, tables
lazy from hiway_py.api.diagnosing import Finding, doctor
lazy from hiway_py.api.exporting import export
lazy from hiway_py.api.graphing import graph
lazy from hiway_py.api.inviting import invite
lazy from hiway_py.api.rehearsing import DryRun, dry_run
lazy from hiway_py.api.replaying import prepare_replay
lazy from hiway_py.api.reporting import report
lazy from hiway_py.api.runs import Result, Run
lazy from hiway_py.api.simulating import simulate
lazy from hiway_py.api.starting import check, prepare, read_parameters, start
lazy from hiway_py.api.stores import find_run
lazy from hiway_py.api.tasks import debug, find_tasks, follow_output
lazy from hiway_py.api.workflows import RunError, run, submit
lazy from hiway_py.config_files import load_settings, settings_in_force

__all__ = [
    "DryRun",
    "Finding",
    "Result",
    "Run",
    "RunError",
    "check",
    "compact",
    "debug",
    "doctor",
    "dry_run",
    "export",
    "find_run",
    "find_tasks",
    "follow_output",
    "graph",
    "invite",
    "lineage",
    "list_runs",
    "load_settings",
    "plan_cleaning",
    "prepare",
    "prepare_replay",
    "read_parameters",
    "report",
    "run",
    "settings_in_force",
    "simulate",
    "start",
    "stored_bytes",
    "submit",
    "suggest_settings",
    "tables",
    "usage",
]
