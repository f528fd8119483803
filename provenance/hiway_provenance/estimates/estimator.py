"""All estimates behind one object."""

from collections import defaultdict
from math import exp, inf, log, log1p, sqrt

from hiway_provenance.estimates.estimate import Estimate
from hiway_provenance.estimates.memory import PeakMemory
from hiway_provenance.estimates.outputs import OutputSize
from hiway_provenance.estimates.runtimes import Runtimes
from hiway_provenance.estimates.sample import SHORTEST_S, Sample
from hiway_provenance.estimates.speeds import Node, Speeds
from hiway_provenance.estimates.transfers import SMALLEST_TELLING_BYTES, TransferRate
from hiway_provenance.estimates.unseen import UnseenType
from hiway_provenance.estimates.wiener import Measurements, WienerProcess


class Estimates:
    """Does no I/O and reads no clock. No call gets slower as samples come."""

    def __init__(self) -> None:
        self._speeds = Speeds()
        self._runtimes: defaultdict[str, Runtimes] = defaultdict(Runtimes)
        self._unseen_type = UnseenType()
        self._processes: defaultdict[tuple[str, str], WienerProcess] = defaultdict(WienerProcess)
        self._memory: defaultdict[str, PeakMemory] = defaultdict(PeakMemory)
        self._outputs: defaultdict[str, OutputSize] = defaultdict(OutputSize)
        self._overall_rate = TransferRate()
        self._rates: defaultdict[str | None, TransferRate] = defaultdict(TransferRate)

    def observe(self, sample: Sample) -> None:
        """Learn from a successful attempt. Samples come oldest first."""
        type, name = sample.type, sample.node
        size = _log_size(sample.input_bytes)
        seconds = max(sample.run_s, SHORTEST_S)
        self._learn_runtime(self._runtimes[type], self._speeds.register(name), size, seconds)
        self._processes[type, name].add(seconds)
        self._outputs[type].add(size, sample.output_bytes)
        if sample.peak_memory_bytes > 0:
            self._memory[type].add(size, sample.peak_memory_bytes, seconds)
        if sample.fetched_bytes >= SMALLEST_TELLING_BYTES and sample.stage_in_s > 0.0:
            self._overall_rate.add(sample.fetched_bytes, sample.stage_in_s)
            self._rates[name].add(sample.fetched_bytes, sample.stage_in_s)

    def assume_speed(self, node: str, speed: float) -> None:
        """Replace what is known of a node's speed. Later samples refine it."""
        if not 0.0 < speed < inf:
            raise ValueError(f"the speed of {node} must be a positive number, not {speed}")
        self._speeds.assume(node, speed)

    def assume_runtime(self, type: str, mean_seconds: float) -> None:
        """Give a type's mean runtime at speed 1. Samples come to outweigh it."""
        runtimes = self._runtimes[type]
        before = runtimes.typical()
        runtimes.assumed = log(max(mean_seconds, SHORTEST_S))
        self._unseen_type.revise(before, runtimes.typical())

    def runtime(
        self, type: str, input_bytes: int | None = None, node: str | None = None
    ) -> Estimate:
        """With no size, for a task whose input is not known yet; with no node, at speed 1."""
        runtimes = self._runtimes.get(type)
        if runtimes is None:
            return self._unseen_type.estimate(self._speeds.find(node))
        return runtimes.estimate(_log_size(input_bytes), self._speeds.find(node))

    def speed(self, node: str) -> float:
        """A node of speed 0.5 takes twice as long as one of speed 1, which an unseen node has."""
        return exp(-self._speeds.find(node).slowness)

    def speed_spread(self, node: str) -> float:
        """The standard deviation of log(speed)."""
        return sqrt(self._speeds.find(node).variance)

    def knows(self, node: str) -> bool:
        """Whether its speed has been measured or assumed."""
        return node in self._speeds

    def measurements(self, type: str, node: str) -> Measurements:
        """The runtimes of this type on this node, as measured."""
        process = self._processes.get((type, node))
        return Measurements() if process is None else process.measurements()

    def peak_memory(self, type: str, input_bytes: int | None = None) -> int | None:
        """Bytes for a first attempt, or None if no task of this type has been measured."""
        memory = self._memory.get(type)
        return None if memory is None else memory.bound(_log_size(input_bytes))

    def output_bytes(self, type: str, input_bytes: int | None = None) -> int:
        """An unseen type is taken to write as much as it reads."""
        output = self._outputs.get(type)
        return (input_bytes or 0) if output is None else output.expected(_log_size(input_bytes))

    def transfer_rate(self, node: str | None = None) -> float:
        """Bytes a second into this node; that of all nodes if it has fetched nothing large."""
        return 1.0 / self._rates.get(node, self._overall_rate).seconds_per_byte

    def _learn_runtime(
        self, runtimes: Runtimes, node: Node, size: float | None, seconds: float
    ) -> None:
        log_seconds = log(seconds)
        before = runtimes.typical()
        runtimes.score(size, node, log_seconds)
        if yardstick := runtimes.yardstick(size):
            self._speeds.learn(node, seconds, *yardstick, runtimes.error_elsewhere(node))
        runtimes.add(size, node, log_seconds)
        self._unseen_type.revise(before, runtimes.typical())


def _log_size(size: int | None) -> float | None:
    return None if size is None else log1p(size)
