"""The foreign languages. Each has a module of its own, loaded when a task first needs it."""

from functools import cache
from importlib import import_module

from hiway_py.worker.bindings.base import Binding


@cache
def binding_for(language: str) -> Binding:
    """The binding of a language as Cuneiform spells it, such as "Bash"."""
    binding: Binding = getattr(import_module(f"{__name__}.{language.lower()}"), language)()
    return binding
