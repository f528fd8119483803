"""A cluster file: the machines of a simulation."""

import re
from collections.abc import Iterator
from typing import Annotated, NamedTuple, Self

from msgspec import Meta

from hiway_py.config import Megabytes, Seconds, Section
from hiway_py.config_files import read_toml, validate

_AMPLE_MB = 2**30
Share = Annotated[float, Meta(ge=0, lt=1)]


class Bandwidth(float):
    """Bytes a second, written "100 MB/s". Here 1 MB is a million bytes."""

    @classmethod
    def parse(cls, value: object) -> Self:
        match = re.fullmatch(r"(\d+(?:\.\d+)?) *([KMG])B/s", str(value).strip(), re.IGNORECASE)
        if match is None or not float(match[1]):
            raise ValueError('expected bytes a second, such as "100 MB/s"')
        return cls(float(match[1]) * 1000 ** ("KMG".index(match[2].upper()) + 1))


class NodeGroup(Section):
    count: Annotated[int, Meta(ge=1, le=10_000)] = 1
    cores: Annotated[int, Meta(ge=1, le=1024)] = 1
    speed: Annotated[float, Meta(ge=1e-6, le=1e6)] = 1.0
    memory: Megabytes | None = None
    labels: list[str] = []


class Machine(NamedTuple):
    name: str
    cores: int
    memory_mb: int
    speed: float
    labels: list[str]


class ClusterFile(Section):
    """What is left out is ideal."""

    nodes: Annotated[list[NodeGroup], Meta(min_length=1)]
    bandwidth: Bandwidth | None = None
    startup: Seconds = Seconds(0)  # From the request for a worker until it takes tasks.
    noise: Annotated[float, Meta(ge=0, le=3)] = 0.0  # The deviation of log(runtime).
    stragglers: Share = 0.0  # The share of attempts that take `straggler_factor` times as long.
    straggler_factor: Annotated[float, Meta(ge=1, le=1e6)] = 10.0
    failures: Share = 0.0  # The share of attempts during which their worker is lost.

    def machines(self) -> Iterator[Machine]:
        groups = (group for group in self.nodes for _ in range(group.count))
        for number, group in enumerate(groups, 1):
            memory_mb = int(group.memory or _AMPLE_MB)
            yield Machine(f"node-{number}", group.cores, memory_mb, group.speed, group.labels)


def read_cluster(path: str) -> ClusterFile:
    data, source = read_toml(path)
    return validate(data, ClusterFile, "", source)
