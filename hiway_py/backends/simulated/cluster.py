"""A cluster file: the machines of a simulation."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Annotated, NamedTuple, Self

from msgspec import Meta

from hiway_py.config import Amount, Megabytes, Seconds, Section
from hiway_py.config_files import read_toml, validate
from hiway_py.master.events import Capacity
from hiway_schedulers import Node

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
    disk: Megabytes | None = None
    labels: tuple[str, ...] = ()
    resources: dict[str, Amount] = {}


class Machine(NamedTuple):
    name: str
    cores: int
    memory_mb: int
    speed: float
    disk_mb: int
    labels: tuple[str, ...]
    resources: dict[str, int]

    def as_node(self) -> Node:
        return Node(self.name, self.cores, self.memory_mb, self.labels, resources=self.resources)


class ClusterFile(Section):
    """What is left out is ideal."""

    nodes: Annotated[list[NodeGroup], Meta(min_length=1)]
    max_container: Megabytes | None = None  # If set, workers are containers, as on YARN.
    bandwidth: Bandwidth | None = None
    startup: Seconds = Seconds(0)  # From the request for a worker until it takes tasks.
    noise: Annotated[float, Meta(ge=0, le=3)] = 0.0  # The deviation of log(runtime).
    stragglers: Share = 0.0  # The share of attempts that take `straggler_factor` times as long.
    straggler_factor: Annotated[float, Meta(ge=1, le=1e6)] = 10.0
    failures: Share = 0.0  # The share of attempts during which their worker is lost.

    def machines(self) -> Iterator[Machine]:
        groups = (group for group in self.nodes for _ in range(group.count))
        for number, group in enumerate(groups, 1):
            memory_mb, disk_mb = int(group.memory or _AMPLE_MB), int(group.disk or _AMPLE_MB)
            size = group.cores, memory_mb, group.speed, disk_mb
            yield Machine(f"node-{number}", *size, group.labels, group.resources)

    def capacity(self, machines: Sequence[Machine]) -> Capacity:
        nodes = [machine.as_node() for machine in machines]
        most: Counter[str] = Counter()
        for node in nodes:
            most |= Counter(node.resources)
        memory_mb = min(max(node.memory_mb for node in nodes), int(self.max_container or _AMPLE_MB))
        largest = Node("the cluster file", max(n.cores for n in nodes), memory_mb, resources=most)
        return Capacity(largest, nodes, whole_nodes=self.max_container is None)


def read_cluster(path: str) -> ClusterFile:
    data, source = read_toml(path)
    return validate(data, ClusterFile, "", source)
