"""What questions about many runs need to know of one. It can always be rebuilt from the journal."""

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from msgspec import Struct

from hiway_provenance import records
from hiway_provenance.estimates import Sample
from hiway_provenance.summary import Counts, Tally
from hiway_provenance.values import File, Value, files_in, total_size

VERSION = 1
HASH_BYTES = 7  # Of each hash. A match is only a reason to read the journal.
SAMPLES_PER_TYPE = 300


class Spent(Struct, array_like=True):
    """Resources times seconds. Memory counts as used up to its peak for the whole run time."""

    attempts: int = 0
    cores_asked: float = 0.0
    cores_used: float = 0.0
    memory_mb_asked: float = 0.0
    memory_mb_used: float = 0.0
    run_s: float = 0.0
    output_bytes: int = 0

    def add(self, other: Spent) -> None:
        self.attempts += other.attempts
        self.cores_asked += other.cores_asked
        self.cores_used += other.cores_used
        self.memory_mb_asked += other.memory_mb_asked
        self.memory_mb_used += other.memory_mb_used
        self.run_s += other.run_s
        self.output_bytes += other.output_bytes


class Brief(Struct):
    run: str
    workflow: str
    user: str
    backend: str
    status: str
    started: float
    updated: float
    out: str
    tasks: Counts
    types: list[str]
    by_type: dict[str, Spent]
    by_node: dict[str, Spent]


class Digest(Struct):
    version: int
    brief: Brief
    hashes: bytes  # The start of each task's key, and of the hash of each file.
    samples: list[Sample]  # The latest of each type, oldest first.
    outgrown: dict[str, int]  # By key, the peak of each task that was killed for memory at first.
    inputs: dict[str, File]  # The large ones that were hashed, by location.


class Experience(NamedTuple):
    """What earlier runs have shown about some types of task."""

    samples: Sequence[Sample] = ()  # Oldest first.
    outgrown: Mapping[str, int] = {}
    inputs: Mapping[str, File] = {}


class Digester:
    def __init__(self) -> None:
        self.tally = Tally()
        self._out = ""
        self._hashes = bytearray()
        self._tasks: dict[int, tuple[str, int, str]] = {}
        self._inputs: dict[str, File] = {}
        self._outgrown: dict[str, int] = {}
        self._running: dict[int, records.AttemptStarted] = {}
        self._memory_per_core: dict[int, float] = {}
        self._by_type: defaultdict[str, Spent] = defaultdict(Spent)
        self._by_node: defaultdict[str, Spent] = defaultdict(Spent)
        self._samples: defaultdict[str, deque[tuple[float, Sample]]] = defaultdict(
            partial(deque, maxlen=SAMPLES_PER_TYPE)
        )

    def add(self, record: records.Record) -> None:
        self.tally.add(record)
        match record:
            case records.TaskReady():
                self._tasks[record.task] = record.name, total_size(record.arguments), record.key
                self._note(record.key)
            case records.AttemptStarted():
                self._running[record.attempt] = record
            case records.AttemptEnded():
                self._end_attempt(record)
            case records.TaskReused():
                del self._tasks[record.task]
                self._note_files(record.outputs)
            case records.InputFound():
                self._note_files({record.path: record.file})
                self._inputs |= {f.source: f for f in record.file.leaves() if f.source_stamp}
            case records.InputsHashed():
                for digest in record.hashes.values():
                    self._note(digest)
            case records.WorkerGranted():
                self._memory_per_core[record.worker] = record.memory_mb / record.cores
            case records.RunStarted():
                self._out = record.out

    def digest(self) -> Digest:
        summary = self.tally.summary
        brief = Brief(
            *(summary.run, summary.workflow, summary.user, summary.backend, summary.status),
            *(summary.started, summary.updated, self._out, summary.tasks, list(summary.types)),
            *(dict(self._by_type), dict(self._by_node)),
        )
        timed = [each for samples in self._samples.values() for each in samples]
        samples = [sample for _, sample in sorted(timed, key=lambda each: each[0])]
        return Digest(VERSION, brief, bytes(self._hashes), samples, self._outgrown, self._inputs)

    def _end_attempt(self, ended: records.AttemptEnded) -> None:
        started, usage = self._running.pop(ended.attempt), ended.report.usage
        name, input_bytes, key = self._tasks[ended.task]
        if ended.final:
            del self._tasks[ended.task]
        if ended.report.ending == "out-of-memory" or key in self._outgrown:
            self._outgrown[key] = max(self._outgrown.get(key, 0), usage.peak_memory_bytes)
        # A brief task is sent ahead, so its records would have it hold a slot that it waits for.
        held_s = usage.stage_in_s + usage.run_s + usage.stage_out_s or ended.time - started.time
        held_s = max(held_s, 0.0)
        memory_mb = started.memory_mb or started.cores * self._memory_per_core[started.worker]
        used_mb = usage.peak_memory_bytes / 2**20
        spent = Spent(
            1,
            started.cores * held_s,
            usage.cpu_s,
            memory_mb * held_s,
            used_mb * usage.run_s,
            usage.run_s,
        )
        spent.output_bytes = total_size(ended.report.outputs)
        self._by_type[name].add(spent)
        self._by_node[started.node].add(spent)
        if ended.report.ending == "succeeded":
            self._note_files(ended.report.outputs)
            sample = sample_of(name, started.node, input_bytes, ended.report)
            self._samples[name].append((ended.time, sample))

    def _note_files(self, values: dict[str, Value]) -> None:
        for file in files_in(values.values()):
            for part in file.parts():
                self._note(part.hash)

    def _note(self, digest: str) -> None:
        self._hashes += bytes.fromhex(digest[: 2 * HASH_BYTES])


def sample_of(name: str, node: str, input_bytes: int, report: records.Report) -> Sample:
    usage = report.usage
    return Sample(
        *(name, node, input_bytes, usage.run_s, usage.peak_memory_bytes),
        *(total_size(report.outputs), usage.fetched_bytes, usage.stage_in_s),
    )
