"""The settings. `config_files` reads them; conf/hiway.toml explains each."""

import re
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal, Self

import msgspec
from msgspec import Meta, Struct, field

from hiway_py.conditions import Condition
from hiway_py.parallel import PRESETS, Hosts, Limit, Parallel, Preset, Scope, Slots

Amount = Annotated[int, Meta(ge=0)]
Positive = Annotated[int, Meta(ge=1)]
# At least one word, and every quote closed.
Command = Annotated[str, Meta(pattern=r"""^(?=.*\S)([^'"\\]|\\.|'[^']*'|"([^"\\]|\\.)*")+$""")]

GPU = "yarn.io/gpu"
DEFAULT_SCHEDULER = "adaptive"


class Megabytes(int):
    """A size, written "512 MB" or "4 GB". As in Hadoop, 1 GB is 1024 MB."""

    @classmethod
    def parse(cls, value: object) -> Self:
        units = {"m": 1, "g": 1024, "t": 1024**2}
        match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*([mgt])(?:i?b)?", str(value).strip().lower())
        if match is None:
            raise ValueError('expected a size with its unit, such as "512 MB" or "4 GB"')
        return cls(round(float(match[1]) * units[match[2]]))


class Seconds(float):
    """A duration, written "30 s", "5 min", "2 h" or "1 d", or as a number of seconds."""

    @classmethod
    def parse(cls, value: object) -> Self:
        units = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
        match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*(|s|m|min|h|d)", str(value).strip().lower())
        if match is None:
            raise ValueError('expected a duration, such as "30 s", "5 min" or "2 h"')
        return cls(float(match[1]) * units[match[2]])


class Section(Struct, forbid_unknown_fields=True, kw_only=True):
    pass


class TaskTable(Section):
    """One `[tasks.NAME]` table. What it leaves out comes from other matching tables."""

    cores: Positive | None = None
    memory: Megabytes | None = None
    disk: Megabytes | None = None
    gpus: Amount | None = None
    resources: dict[str, Amount] = {}
    counters: dict[str, Amount] = {}
    node_label: str | None = None
    requires: Condition | None = None
    time_limit: Seconds | None = None
    retries: Amount | None = None
    safe_to_copy: bool | None = None
    verify: Annotated[int, Meta(ge=1, le=9)] | None = None
    temporary: bool | None = None
    archive: str | None = None
    env: dict[Annotated[str, Meta(pattern=r"^[^=\x00]+$")], str] = {}
    slots: Slots | None = None
    parallel: Preset | None = None
    hosts: Hosts | None = None
    slots_per_host: Slots | None = None
    per: dict[str, Scope] = {}
    threaded: bool | None = None
    first_limit: Limit | None = None
    remote_limit: Limit | None = None
    one_start_per_host: bool | None = None
    radix: Positive | None = None


class TaskSettings(Struct):
    """The settings in force for one function. A size or a limit is 0 where they are silent."""

    cores: int = 0
    memory: int = 0
    disk: int = 0
    resources: dict[str, int] = {}
    counters: dict[str, int] = {}
    node_label: str = ""
    requires: Condition | None = None
    time_limit: float = 0.0
    retries: int = 1
    safe_to_copy: bool = False
    verify: int = 1
    temporary: bool = False
    archive: str = ""
    env: dict[str, str] = {}
    parallel: Parallel | None = None

    @property
    def has_conditions(self) -> bool:
        """Whether it takes more than cores and memory for a worker to suit."""
        others = self.disk, self.resources, self.counters, self.node_label, self.requires
        return any(others) or self.verify > 1


class Interpreters(Section):
    awk: Command = "awk"
    bash: Command = "bash"
    elixir: Command = "elixir"
    erlang: Command = "escript"
    gnuplot: Command = "gnuplot"
    java: Command = "java"
    javascript: Command = "node"
    matlab: Command = "matlab"
    octave: Command = "octave"
    perl: Command = "perl"
    python: Command = "python3"
    r: Command = "Rscript --vanilla"
    racket: Command = "racket"
    wal: Command = "wal"


class Workers(Section):
    cores: Positive = 4
    memory_per_core: Megabytes = Megabytes(1024)
    idle_timeout: Seconds = Seconds(10)
    placement_timeout: Seconds = Seconds(30)
    startup_timeout: Seconds = Seconds(600)
    max_tasks: Positive | None = None
    max_lifetime: Seconds | None = None
    min_free_memory: Megabytes = Megabytes(0)
    cache: Megabytes = Megabytes(0)
    usable: Condition | None = None
    radix: Positive | None = None
    group_by: Literal["", "host", "rack"] = ""


class Outside(Section):
    allow: bool = False
    verify: Annotated[float, Meta(ge=0, le=1)] = 0.0


class Local(Section):
    resources: dict[str, Amount] = {}


class Yarn(Section):
    queue: str = ""
    name: str = ""
    node_label: str = ""
    store: str = ".hiway"
    replication: Annotated[int, Meta(ge=1, le=512)] | None = None
    group: Annotated[str, Meta(pattern=r"^[^\s,*]*$")] = ""
    master_memory: Megabytes = Megabytes(1024)
    keytab: str = ""
    principal: str = ""
    python: str = ""
    python_archive: str = ""


class Settings(Section):
    on: Literal["local", "yarn"] = "local"
    slots: Positive | None = None
    lifetime: Seconds | None = None
    keep_going: bool = False
    on_finish: str = ""
    store: str = ".hiway"
    scratch: str = ""
    scheduler: dict[str, Any] = {}  # Its `name`, and its own options.
    tasks: dict[str, TaskTable] = {}
    counters: dict[str, Amount] = {}
    interpreters: Interpreters = field(default_factory=Interpreters)
    workers: Workers = field(default_factory=Workers)
    local: Local = field(default_factory=Local)
    yarn: Yarn = field(default_factory=Yarn)
    outside: Outside = field(default_factory=Outside)

    @property
    def uses_relays(self) -> bool:
        has_tree = self.workers.radix or self.workers.group_by
        return self.on == "yarn" and bool(has_tree or any(t.radix for t in self.tasks.values()))

    @property
    def scheduler_name(self) -> str:
        return str(self.scheduler.get("name", DEFAULT_SCHEDULER))

    def for_task(self, name: str) -> TaskSettings:
        """Patterns apply in the order written, and the function's own name last."""
        patterns = [each for each in self.tasks if each != name and fnmatchcase(name, each)]
        merged: dict[str, Any] = {"resources": {}}
        for table in filter(None, map(self.tasks.get, [*patterns, name])):
            for key, value in msgspec.structs.asdict(table).items():
                if isinstance(value, dict):
                    merged[key] = merged.get(key, {}) | value
                elif isinstance(value, Megabytes | Seconds):
                    merged[key] = value + 0
                elif value is not None:
                    merged[key] = value
        resources = {GPU: merged.pop("gpus", 0)} | merged.pop("resources")
        merged["parallel"] = _take_parallel(merged)
        return TaskSettings(resources={key: n for key, n in resources.items() if n}, **merged)


def _take_parallel(merged: dict[str, Any]) -> Parallel | None:
    preset: dict[str, Any] = PRESETS[merged.pop("parallel", "mpi")]
    given = {key: merged.pop(key) for key in Parallel.__struct_fields__ if key in merged}
    per = {GPU if key == "gpus" else key: scope for key, scope in given.get("per", {}).items()}
    chosen = preset | given | {"per": preset.get("per", {}) | per}
    return Parallel(**chosen) if "slots" in given else None


def from_data[T](data: object, kind: type[T]) -> T:
    """Raises msgspec.ValidationError."""
    return msgspec.convert(data, kind, dec_hook=lambda unit, value: unit.parse(value))


def to_data(settings: Struct) -> dict[str, Any]:
    """As a settings file would hold them."""

    def spell(value: Megabytes | Seconds | Condition) -> str:
        if isinstance(value, Condition):
            return value.text
        return f"{value} MB" if isinstance(value, Megabytes) else f"{round(value, 3):.15g} s"

    data: dict[str, Any] = msgspec.to_builtins(settings, enc_hook=spell)
    return data


def software_paths(settings: TaskSettings) -> tuple[str, str]:
    """The paths under which a run records its `bin` folder, and this task's archive, as inputs."""
    return "software:bin", f"software:archive:{settings.archive}"
