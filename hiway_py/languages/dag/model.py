"""A workflow as a fixed graph of jobs that read and write files under logical names."""

from msgspec import Struct

from hiway_provenance.records import Failure, Place

# Beyond these, numbers are mistakes, and would overflow on their way to a task.
MAX_BYTES = 10**18
MAX_SECONDS = 10**9
MAX_CORES = 10**6


class Command(Struct, omit_defaults=True):
    program: str  # A path, or a name on PATH.
    arguments: list[str] = []
    stdin: str = ""
    stdout: str = ""
    stderr: str = ""
    environment: dict[str, str] = {}
    staged: dict[str, str] = {}  # The location of each program that comes along, by its name.


class Job(Struct, omit_defaults=True):
    id: str
    type: str
    place: Place
    command: Command
    parents: list[str] = []  # The edges that the file spells out.
    inputs: dict[str, int] = {}  # Sizes in bytes, 0 where unknown, by logical name.
    outputs: dict[str, int] = {}
    runtime_s: float | None = None
    cores: int = 0  # 0 where the file does not say.
    memory_mb: int = 0
    optional: list[str] = []  # Inputs and outputs that need not exist.
    stage_out: dict[str, bool] = {}  # Whether an output is a result, where the file says.
    writers: dict[str, str] = {}  # For each input that a job writes, the id of that job.

    def predecessors(self) -> list[str]:
        return list(dict.fromkeys([*self.parents, *self.writers.values()]))

    def workflow_inputs(self) -> list[str]:
        return [name for name in self.inputs if name not in self.writers]


class Dag(Struct, omit_defaults=True):
    jobs: list[Job]  # Each comes after its predecessors.
    locations: dict[str, str] = {}  # Of workflow inputs that are not in the data directory.
    obstacle: Failure | None = None  # Why the commands cannot run, though stand-ins can.
    ignored: list[str] = []  # A warning for each thing in the file that has no effect here.


def stays_inside(name: str) -> bool:
    """Whether a logical name is a path below the folder in which it is looked up."""
    parts = name.split("/")
    return bool(parts[0]) and ".." not in parts and not {"", "."}.issuperset(parts)
