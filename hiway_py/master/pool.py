"""The workers of a run, from the request for each to its end."""

import math
from collections.abc import Iterator, Sequence
from typing import Literal, cast

from hiway_provenance import records
from hiway_py.config import Workers
from hiway_py.master.admission import CORES, DISK, MEMORY, Admission, ChoosyTask, Room
from hiway_py.master.events import Command
from hiway_schedulers import Attempt, Node, Run, Task, Worker

_AVOIDED = "its node is avoided"

# The shape of the tasks that a worker was asked for, and the node that they are pinned to.
Purpose = tuple[tuple[object, ...], str | None]


class PoolWorker(Worker, eq=False, kw_only=True):
    """Until it is granted, `node` is the node it was asked for on, or empty."""

    admission: Admission
    request: records.WorkerRequested
    purpose: Purpose
    tasks_asked: int
    site: Node | None = None  # Known once it is granted.
    stage: Literal["requested", "starting", "working"] = "requested"
    since: float  # When it entered that stage, or last became idle.
    joined: float = math.inf
    reserved: Room = {}  # What its attempts hold, apart from cores and memory.
    is_dedicated: bool = False  # It holds scarce resources, and is only for tasks that need some.
    uploading: dict[int, Attempt] = {}  # Those that hold nothing any more, as they are ending.
    tasks_taken: int = 0
    only_shape: tuple[object, ...] | None = None  # While its room is that of a running task.
    draining: str = ""  # Why it takes no more tasks.
    leaves_with: Sequence[PoolWorker] = ()  # So that YARN gets their room back in one piece.

    def fits(self, task: Task) -> bool:
        if task.cores > self.free_cores or task.memory_mb > self.free_memory_mb or self.draining:
            return False
        if task.cores > self.run.free_slots or self.only_shape not in (None, task.shape):
            return False
        if self._asks_only_for_room(task):
            return True
        assert isinstance(task, ChoosyTask)
        return bool(self.admission.counters_allow(task)) and self._suits(task, self.room())

    def holds(self, task: Task) -> bool:
        if self.draining or not super().holds(task):
            return False
        assert isinstance(task, ChoosyTask)
        return self._asks_only_for_room(task) or self._suits(task, self.room(empty=True))

    def all_attempts(self) -> list[Attempt]:
        return [*self.attempts.values(), *self.uploading.values()]

    def accepts(self, task: ChoosyTask) -> bool:
        """Whatever room it has."""
        if self.draining or (self.is_dedicated and not task.settings.resources):
            return False
        if self._is_spoken_for(task):
            return False
        joined = min(self.joined, self.run.now)
        return not self.admission.is_timed or self.admission.has_time(task, self.node, joined)

    def room(self, *, empty: bool = False) -> Room:
        room: Room = {
            DISK: self.admission.disk_mb.get(self.node, math.inf),
            **self.request.resources,
        }
        if empty:
            return room | {CORES: self.cores, MEMORY: self.memory_mb}
        room = {name: amount - self.reserved.get(name, 0) for name, amount in room.items()}
        return room | {CORES: self.free_cores, MEMORY: self.free_memory_mb}

    def _asks_only_for_room(self, task: Task) -> bool:
        return len(task.shape) == 2 and not self.is_dedicated and not self._is_spoken_for(task)

    def _is_spoken_for(self, task: Task) -> bool:
        """A container that was asked for on behalf of large tasks is theirs while any waits."""
        shape = self.purpose[0]
        if task.shape == shape or not self.admission.waiting.get(shape):
            return False
        cores, memory_mb = cast("tuple[int, int]", shape[:2])
        is_large = memory_mb > self.admission.memory_per_core
        return cores > task.cores or (is_large and memory_mb >= 2 * task.memory_mb)

    def _suits(self, task: ChoosyTask, room: Room) -> bool:
        assert self.site is not None
        return self.accepts(task) and self.admission.suits(task, self.site, room)


class Pool:
    def __init__(
        self,
        run: Run,
        admission: Admission,
        settings: Workers,
        commands: list[Command],
        last_number: int,
    ) -> None:
        self._run = run
        self._admission = admission
        self._settings = settings
        self._commands = commands
        self._count = last_number
        self.nodes: dict[str, Node] = {}
        self.distrusted: dict[str, float] = {}  # Until when.
        self.workers: dict[int, PoolWorker] = {}
        self.working: dict[int, PoolWorker] = {}
        self.with_room: dict[int, PoolWorker] = {}  # The one that last finished a task is last.
        self.attempts: dict[int, Attempt] = {}
        run.workers = self.working

    def trusted_nodes(self) -> list[Node]:
        return [node for name, node in self.nodes.items() if name not in self.distrusted]

    def eligible_nodes(self) -> list[Node]:
        """The trusted ones, and those that will be again."""
        return [node for name, node in self.nodes.items() if self.distrusted.get(name) != math.inf]

    def distrust(self, node: str, reason: str, until: float = math.inf) -> bool:
        """Never the last node. Returns whether it is newly avoided."""
        if node in self.distrusted:
            self.distrusted[node] = max(self.distrusted[node], until)
            return False
        if all(each.name == node or each.outside for each in self.trusted_nodes()):
            return False
        self.distrusted[node] = until
        self._commands.append(records.NodeAvoided(node, reason))
        for worker in list(self.workers.values()):
            if worker.node == node:
                self.drain(worker, _AVOIDED)
        return True

    def trust(self, node: str) -> None:
        del self.distrusted[node]
        self._commands.append(records.NodeTrusted(node))

    def in_stage(self, stage: str) -> Iterator[PoolWorker]:
        return (worker for worker in self.workers.values() if worker.stage == stage)

    def request(
        self, request: records.WorkerRequested, purpose: Purpose = ((), None), tasks: int = 1
    ) -> None:
        self._count = request.worker = self._count + 1
        request.avoid = sorted({*self.distrusted, *request.avoid})
        self.workers[request.worker] = PoolWorker(
            id=request.worker,
            node=request.node or "",
            cores=request.cores,
            memory_mb=request.memory_mb,
            free_cores=request.cores,
            free_memory_mb=request.memory_mb,
            run=self._run,
            admission=self._admission,
            request=request,
            purpose=purpose,
            tasks_asked=tasks,
            since=self._run.now,
            is_dedicated=bool(purpose[0] and request.resources),
        )
        self._commands.append(request)

    def volunteer(self, ticket: str, node: Node) -> None:
        size = node.cores, node.memory_mb
        self.nodes[node.name] = node
        self.request(records.WorkerRequested(0, *size, node.name, True, outside=True))
        self.granted(records.WorkerGranted(self._count, ticket, node.name, *size))

    def granted(self, grant: records.WorkerGranted) -> PoolWorker | None:
        worker = self.workers.get(grant.worker)
        if worker is None or worker.stage != "requested":  # A grant can cross its withdrawal.
            return None
        worker.node, worker.stage, worker.since = grant.node, "starting", self._run.now
        worker.cores = worker.free_cores = grant.cores
        worker.memory_mb = worker.free_memory_mb = grant.memory_mb
        labels = tuple(filter(None, [worker.request.label]))
        unlisted = Node(grant.node, grant.cores, grant.memory_mb, labels, bool(labels))
        worker.site = self.nodes.get(grant.node, unlisted)
        self._commands.append(grant)
        if worker.node in self.distrusted:  # It was asked for before that.
            self.end(worker, _AVOIDED)
        return worker

    def joined(self, worker: PoolWorker) -> None:
        worker.stage = "working"
        worker.since = worker.joined = self._run.now
        self.working[worker.id] = self.with_room[worker.id] = worker

    def drain(self, worker: PoolWorker, reason: str) -> None:
        """End it when its attempts have ended."""
        worker.draining = worker.draining or reason
        self.with_room.pop(worker.id, None)
        together = [each for each in worker.leaves_with or [worker] if each.id in self.workers]
        if not any(each.all_attempts() for each in together):
            for each in together:
                self.end(each, worker.draining)

    def end(self, worker: PoolWorker, reason: str) -> None:
        for workers in (self.workers, self.working, self.with_room):
            workers.pop(worker.id, None)
        if worker.request.outside and all(w.node != worker.node for w in self.workers.values()):
            self.nodes.pop(worker.node, None)
        self._commands.append(records.WorkerEnded(worker.id, reason))

    def occupy(self, attempt: Attempt) -> None:
        worker = self.working[attempt.worker.id]
        self.attempts[attempt.id] = worker.attempts[attempt.id] = attempt
        worker.tasks_taken += 1
        self._charge(worker, attempt.task, 1)
        if not worker.free_cores:
            del self.with_room[worker.id]
        if worker.tasks_taken == self._settings.max_tasks:
            self.drain(worker, "it has run its `max_tasks`")

    def start_upload(self, attempt: Attempt) -> None:
        """The next task may run meanwhile, unless outputs would pile up on the node's disk."""
        worker = self.working[attempt.worker.id]
        if len(worker.uploading) < worker.cores:
            self.free_resources(attempt)

    def free_resources(self, attempt: Attempt) -> None:
        worker = attempt.worker
        assert isinstance(worker, PoolWorker)
        if worker.attempts.pop(attempt.id, None):
            worker.uploading[attempt.id] = attempt
            self._charge(worker, attempt.task, -1)
            if worker.id in self.working and not worker.draining:
                self.with_room[worker.id] = self.with_room.pop(worker.id, worker)

    def reclaim(self, attempt: Attempt) -> None:
        """Undo `free_resources`."""
        worker = attempt.worker
        assert isinstance(worker, PoolWorker)
        worker.attempts[attempt.id] = worker.uploading.pop(attempt.id)
        self._charge(worker, attempt.task, 1)
        if not worker.free_cores:
            self.with_room.pop(worker.id, None)

    def vacate(self, attempt: Attempt) -> None:
        self.free_resources(attempt)
        worker = attempt.worker
        assert isinstance(worker, PoolWorker)
        del worker.uploading[attempt.id], self.attempts[attempt.id]
        worker.since = self._run.now
        if worker.id in self.working and worker.draining:
            self.drain(worker, worker.draining)

    def _charge(self, worker: PoolWorker, task: Task, sign: int) -> None:
        worker.free_cores -= sign * task.cores
        worker.free_memory_mb -= sign * task.memory_mb
        self._run.free_slots -= sign * task.cores
        if task.is_choosy:
            assert isinstance(task, ChoosyTask)
            for name, amount in task.amounts().items():
                worker.reserved[name] = worker.reserved.get(name, 0) + sign * amount
            for name, amount in task.settings.counters.items():
                self._admission.free_counters[name] -= sign * amount
