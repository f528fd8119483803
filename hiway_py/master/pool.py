"""The workers of a run, from the request for each to its end."""

from collections.abc import Iterator
from typing import Literal

from hiway_provenance import records
from hiway_py.master.events import Command
from hiway_schedulers import Attempt, Run, Worker


class PoolWorker(Worker, eq=False, kw_only=True):
    """Until it is granted, `node` is the node it was asked for on, or empty."""

    pinned: bool
    stage: Literal["requested", "starting", "working"]
    since: float  # When it entered that stage, or last became idle.


class Pool:
    def __init__(self, run: Run, commands: list[Command]) -> None:
        self._run = run
        self._commands = commands
        self._count = 0
        self.workers: dict[int, PoolWorker] = {}
        self.working: dict[int, PoolWorker] = {}
        self.with_room: dict[int, PoolWorker] = {}
        run.workers = self.working

    def in_stage(self, stage: str) -> Iterator[PoolWorker]:
        return (worker for worker in self.workers.values() if worker.stage == stage)

    def request(self, cores: int, memory_mb: int, node: str | None, *, pinned: bool) -> None:
        self._count += 1
        worker = self.workers[self._count] = PoolWorker(
            id=self._count,
            node=node or "",
            cores=cores,
            memory_mb=memory_mb,
            free_cores=cores,
            free_memory_mb=memory_mb,
            run=self._run,
            pinned=pinned,
            stage="requested",
            since=self._run.now,
        )
        self._commands.append(records.WorkerRequested(worker.id, cores, memory_mb, node, pinned))

    def granted(self, grant: records.WorkerGranted) -> None:
        worker = self.workers.get(grant.worker)
        if worker and worker.stage == "requested":  # A grant can cross its withdrawal.
            worker.node, worker.stage, worker.since = grant.node, "starting", self._run.now
            worker.cores = worker.free_cores = grant.cores
            worker.memory_mb = worker.free_memory_mb = grant.memory_mb
            self._commands.append(grant)

    def joined(self, worker: PoolWorker) -> None:
        worker.stage, worker.since = "working", self._run.now
        self.working[worker.id] = self.with_room[worker.id] = worker

    def end(self, worker: PoolWorker, reason: str) -> None:
        for workers in (self.workers, self.working, self.with_room):
            workers.pop(worker.id, None)
        self._commands.append(records.WorkerEnded(worker.id, reason))

    def occupy(self, attempt: Attempt) -> None:
        task, worker = attempt.task, attempt.worker
        worker.attempts[attempt.id] = attempt
        worker.free_cores -= task.cores
        worker.free_memory_mb -= task.memory_mb
        self._run.free_slots -= task.cores
        if not worker.free_cores:
            del self.with_room[worker.id]

    def vacate(self, attempt: Attempt) -> None:
        task, worker = attempt.task, attempt.worker
        del worker.attempts[attempt.id]
        worker.free_cores += task.cores
        worker.free_memory_mb += task.memory_mb
        self._run.free_slots += task.cores
        if ours := self.working.get(worker.id):
            ours.since = self._run.now
            self.with_room[worker.id] = ours
