"""All estimates behind one object."""

from collections import defaultdict
from math import exp, inf, log, log1p, sqrt

from hiway_provenance.estimates.estimate import Estimate
from hiway_provenance.estimates.memory import PeakMemory
from hiway_provenance.estimates.outputs import OutputSize
from hiway_provenance.estimates.sample import SHORTEST_S, Sample
from hiway_provenance.estimates.speeds import UNKNOWN_VARIANCE, Speeds
from hiway_provenance.estimates.transfers import SMALLEST_TELLING_BYTES, TransferRate
from hiway_provenance.estimates.wiener import Measurements, WienerProcess
from hiway_provenance.estimates.work import Work


class Estimates:
    """Does no I/O and reads no clock. No call gets slower as samples come."""

    def __init__(self) -> None:
        self._speeds = Speeds()
        self._work: defaultdict[str, Work] = defaultdict(Work)
        self._total = 0.0
        self._processes: defaultdict[tuple[str, str], WienerProcess] = defaultdict(WienerProcess)
        self._memory: defaultdict[str, PeakMemory] = defaultdict(PeakMemory)
        self._outputs: defaultdict[str, OutputSize] = defaultdict(OutputSize)
        self._overall_rate = TransferRate()
        self._rates: defaultdict[str | None, TransferRate] = defaultdict(TransferRate)

    def observe(self, sample: Sample) -> None:
        type, name = sample.type, sample.node
        x = _log_size(sample.input_bytes)
        seconds = max(sample.run_s, SHORTEST_S)
        y = log(seconds)
        node = self._speeds.node(name)
        work = self._work[type]
        t = work.trend
        if t.samples and seconds > SHORTEST_S:
            dx = t.offset(x)
            self._speeds.learn(
                node,
                y - node.slowness - t.at(x),
                t.noise * (1 + 1 / t.samples) + dx * dx * t.slope_variance(),
                work.elsewhere(name),
            )
        self._total -= t.level
        work.add(x, name, y - node.slowness)
        self._total += t.level
        self._processes[type, name].add(seconds)
        self._outputs[type].add(x, sample.output_bytes)
        if sample.peak_memory_bytes > 0:
            self._memory[type].add(sample.input_bytes, x, sample.peak_memory_bytes)
        if sample.fetched_bytes >= SMALLEST_TELLING_BYTES and sample.stage_in_s > 0.0:
            self._overall_rate.add(sample.fetched_bytes, sample.stage_in_s)
            self._rates[name].add(sample.fetched_bytes, sample.stage_in_s)

    def assume_speed(self, node: str, speed: float) -> None:
        self._speeds.assume(node, speed)

    def assume_runtime(self, type: str, mean_seconds: float) -> None:
        w = self._work[type]
        w.assumed = max(mean_seconds, SHORTEST_S)
        w._losses = [0.0] * 6

    def runtime(
        self, type: str, input_bytes: int | None = None, node: str | None = None
    ) -> Estimate:
        speed = 1.0 if node is None else self.speed(node)
        w = self._work.get(type)
        if w is None:
            s = exp(self._total / max(len(self._work), 1)) / speed
            return Estimate(s, s, 1.5, 0)
        if not w.trend.samples:
            s = (w.assumed or 0.0) / speed
            return Estimate(s, s, 0.3, 0)
        s = w.blend(w.guesses(_log_size(input_bytes), node)) / speed
        return Estimate(s, s * w._actual / w._fitted, sqrt(w.trend.noise), w.trend.samples)

    def speed(self, node: str) -> float:
        known = self._speeds.nodes.get(node)
        return 1.0 if known is None else exp(-known.slowness)

    def measurements(self, type: str, node: str) -> Measurements:
        """The runtimes of this type on this node, as measured."""
        process = self._processes.get((type, node))
        return Measurements() if process is None else process.measurements()

    def peak_memory(self, type: str, input_bytes: int | None = None) -> int | None:
        """Bytes that should be enough, or None if no task of this type has been measured."""
        memory = self._memory.get(type)
        return None if memory is None else memory.bound(input_bytes)

    def output_bytes(self, type: str, input_bytes: int | None = None) -> int:
        """An unseen type is taken to write as much as it reads."""
        output = self._outputs.get(type)
        return (input_bytes or 0) if output is None else output.expected(_log_size(input_bytes))

    def transfer_rate(self, node: str | None = None) -> float:
        """Bytes a second into this node; that of all nodes if it has fetched nothing large."""
        return 1.0 / self._rates.get(node, self._overall_rate).seconds_per_byte


def _log_size(size: int | None) -> float | None:
    return None if size is None else log1p(size)
