"""Why a call is not one that an earlier run has made, in the user's terms."""

import reprlib
from collections import defaultdict
from collections.abc import Iterator

from hiway_provenance.history import History
from hiway_provenance.records import RunStarted
from hiway_provenance.values import File, Function, Scalar, items_of
from hiway_py.config import Settings, from_data, software_paths
from hiway_py.master.events import Recall


class _Seen:
    """The values that one parameter has had."""

    def __init__(self) -> None:
        self.plain: set[str | bool] = set()
        self.files: set[tuple[str, str, str, bool]] = set()
        self.names: set[str] = set()
        self.by_hash: dict[str, File] = {}

    def add(self, value: Scalar) -> None:
        if isinstance(value, File):
            self.files.add((value.prefix, value.name, value.hash, value.executable))
            self.names.add(value.name)
            self.by_hash[value.hash] = value
        else:
            self.plain.add(value)

    def novelty(self, parameter: str, value: Scalar) -> str:
        if not isinstance(value, File):
            shown = reprlib.repr(value) if isinstance(value, str) else str(value).lower()
            return "" if value in self.plain else f"its argument `{parameter}` is new: {shown}"
        if (value.prefix, value.name, value.hash, value.executable) in self.files:
            return ""
        same = self.by_hash.get(value.hash)
        if same is None:
            if value.name in self.names:
                return f"the content of its input '{value.name}' has changed"
            return f"its input '{value.name}' is new"
        if same.name != value.name:
            return f"the name of its input has changed from '{same.name}' to '{value.name}'"
        if same.prefix != value.prefix:
            return f"its input '{value.name}' comes from a task that has changed"
        return f"the executable bit of its input '{value.name}' has changed"


class Comparison:
    """The calls of one function in one earlier run."""

    def __init__(self, name: str, earlier: History, now: RunStarted) -> None:
        self._settings = [from_data(run.settings, Settings) for run in (earlier.started, now)]
        self._inputs = earlier.inputs
        self._functions: set[Function] = set()
        self._seen: defaultdict[str, _Seen] = defaultdict(_Seen)
        self._set_up: dict[Function, list[str]] = {}
        for task in earlier.tasks.values():
            if task.ready.name == name:
                self._functions.add(task.function)
                for parameter, value in task.ready.arguments.items():
                    for item in items_of(value):
                        self._seen[parameter].add(item)

    def explain(self, call: Recall) -> str:
        if call.function not in self._set_up:
            self._set_up[call.function] = list(self._changes_of_set_up(call))
        reasons = self._set_up[call.function].copy()
        for parameter, value in call.ready.arguments.items():
            novelties = (self._seen[parameter].novelty(parameter, item) for item in items_of(value))
            reasons.append(next(filter(None, novelties), ""))
        return "; ".join(filter(None, reasons)) or "no earlier call had just these arguments"

    def _changes_of_set_up(self, call: Recall) -> Iterator[str]:
        function = call.function
        if function.language not in {each.language for each in self._functions}:
            yield "its language has changed"
        elif function.body not in {each.body for each in self._functions}:
            yield "its script has changed"
        elif function not in self._functions:
            yield "its parameters or outputs have changed"
        old, new = (getattr(s.interpreters, function.language.lower()) for s in self._settings)
        if old != new:
            yield f"its interpreter has changed from `{old}` to `{new}`"
        paths = software_paths(self._settings[0].for_task(function.name))
        had = [self._inputs[path].hash for path in paths if path in self._inputs]
        if had != [file.hash for file in call.software]:
            yield "its archive or the `bin` folder has changed"
        before, after = (each.for_task(function.name).env.items() for each in self._settings)
        if changed := sorted({variable for variable, _ in before ^ after}):
            yield f"its configured environment has changed: {', '.join(changed)}"
