"""The Python interface. The command line is a thin layer over it."""

from hiway_py.api.runs import Result, Run
from hiway_py.api.starting import check, submit
from hiway_py.api.stores import find_run
from hiway_py.config_files import load_settings

__all__ = ["Result", "Run", "check", "find_run", "load_settings", "submit"]
