"""Keeps the forecast up to date with what the run shows."""

import math
from collections import Counter, defaultdict

from hiway_provenance.digest import Experience, sample_of
from hiway_provenance.estimates import Sample
from hiway_provenance.records import InputFound, Report
from hiway_provenance.values import files_in
from hiway_py.storage.store import large_files
from hiway_schedulers import Attempt, Forecast

_NO_HISTORY = Experience()
# After so many tasks of one type, only one in so many is learned from.
_WELL_KNOWN, _THINNING = 2000, 7
# Much sooner for a type so brief on average that learning adds noticeably to its time.
_BRIEF_S, _WELL_KNOWN_IF_BRIEF = 0.01, 50
_PROBE_NOISE = math.log(2.5)  # On a shared core, probes of one machine differ more than twofold.


class Learner:
    def __init__(self, forecast: Forecast, history: Experience = _NO_HISTORY) -> None:
        self.forecast = forecast
        self.outgrown = history.outgrown
        self._measured: set[str] = set()
        self.highest_peak: defaultdict[str, int] = defaultdict(int)
        self._successes = Counter[str]()
        self._seconds: defaultdict[str, float] = defaultdict(float)
        self._probes: dict[str, float] = {}
        for sample in history.samples:
            self._observe(sample)

    def input_found(self, found: InputFound) -> None:
        self.forecast.holders.update({d: dict(hosts) for d, hosts in found.blocks.items()})

    def started(self, attempt: Attempt) -> None:
        for file in attempt.task.large_inputs:
            self.forecast.holders.setdefault(file.hash, {})[attempt.worker.node] = file.size

    def succeeded(self, attempt: Attempt, report: Report) -> None:
        task, node = attempt.task, attempt.worker.node
        seen = self._successes[task.type] = self._successes[task.type] + 1
        is_news = (
            node not in self._measured
            or report.usage.peak_memory_bytes > self.highest_peak[task.type]
        )
        seconds = self._seconds[task.type] = self._seconds[task.type] + report.usage.run_s
        enough = _WELL_KNOWN_IF_BRIEF if seconds < seen * _BRIEF_S else _WELL_KNOWN
        if seen < enough or is_news or not seen % _THINNING:
            self._observe(sample_of(task.type, node, task.input_bytes or 0, report))
        for file in large_files(files_in(report.outputs.values())):
            self.forecast.holders.setdefault(file.hash, {})[node] = file.size

    def probed(self, node: str, seconds: float) -> None:
        """Stands in for a node's speed until a task has run there."""
        self._probes[node] = min(seconds, self._probes.get(node, math.inf))
        forecast, probes = self.forecast, self._probes
        # The probe's time on a node of speed 1.
        known = [probes[each] * forecast.speed(each) for each in probes.keys() & self._measured]
        ranked = sorted(known or probes.values())
        standard = ranked[(len(ranked) - 1) // 2]
        for each in probes.keys() - self._measured:
            speed = standard / probes[each]
            clearly_differs = abs(math.log(speed)) > _PROBE_NOISE
            if clearly_differs or forecast.speed(each) != 1.0:
                forecast.estimates.assume_speed(each, speed if clearly_differs else 1.0)

    def _observe(self, sample: Sample) -> None:
        self.forecast.estimates.observe(sample)
        self._measured.add(sample.node)
        self.highest_peak[sample.type] = max(
            self.highest_peak[sample.type], sample.peak_memory_bytes
        )
