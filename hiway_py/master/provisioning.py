"""Asks for the workers that waiting tasks can use, and gives back the ones they cannot."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain

from hiway_py.config import Workers
from hiway_py.master.events import Capacity
from hiway_py.master.pool import Pool, PoolWorker
from hiway_schedulers import Demand, Node, Run

# Each request costs the ResourceManager work, and more follow as these are granted.
_MAX_REQUESTS, _MAX_REQUESTS_PER_NODE = 64, 4
_PATIENCE_S = 3.0
_AVOID_S = 300.0


class Provisioner:
    def __init__(self, pool: Pool, run: Run, settings: Workers, capacity: Capacity) -> None:
        self._pool = pool
        self._run = run
        self._settings = settings
        self.capacity = capacity
        self._crowded: set[str | None] = set()  # Where only the smallest containers may still fit.
        self._avoided: dict[str, float] = {}

    def usable_nodes(self) -> Sequence[Node]:
        """All nodes but those that lately left a pinned request unanswered; never none."""
        now = self._run.now
        served = {w.node for w in self._pool.workers.values() if w.stage != "requested"}
        for worker in self._pool.in_stage("requested"):
            overdue = now - worker.since > self._settings.placement_timeout
            if overdue and worker.pinned and worker.node not in served:
                self._avoided[worker.node] = now + _AVOID_S
        nodes = self.capacity.nodes
        return [node for node in nodes if self._avoided.get(node.name, 0) <= now] or nodes

    def match(self, demands: Sequence[Demand]) -> None:
        if self.capacity.whole_nodes:
            taken = {worker.node for worker in self._pool.workers.values()}
            for node in self.capacity.nodes if demands else ():
                if node.name not in taken:
                    self._pool.request(node.cores, node.memory_mb, node.name, pinned=True)
            return
        self._shrink_overdue_requests()
        workers = sorted(self._pool.workers.values(), key=lambda w: w.stage == "requested")
        by_node: defaultdict[str | None, list[PoolWorker]] = defaultdict(list)
        for worker in workers:
            if worker.pinned or worker.stage != "requested":
                by_node[worker.node].append(worker)
        room = {w.id: (w.free_cores, w.free_memory_mb) for w in workers}
        slots: dict[str | None, int] = {}
        wanted: set[int] = set()
        shortfalls = []
        for demand in sorted(demands, key=_strictest_first):
            task, place = demand.example, demand.node if demand.pinned else None
            free_slots = slots.setdefault(place, self._run.free_slots)
            # A pinned task takes its turn at the slots, so it needs a worker regardless.
            tasks = min(demand.tasks, max(free_slots // task.cores, demand.pinned))
            slots[place] -= tasks * task.cores
            for worker in chain(by_node[demand.node], () if demand.pinned else workers):
                cores, memory_mb = room[worker.id]
                if held := min(tasks, _how_many(task.cores, task.memory_mb, cores, memory_mb)):
                    room[worker.id] = cores - held * task.cores, memory_mb - held * task.memory_mb
                    tasks -= held
                    wanted.add(worker.id)
                if not tasks:
                    break
            if tasks:
                shortfalls.append(demand._replace(tasks=tasks))
        self._give_back(wanted)
        pending = Counter(_place(worker) for worker in self._pool.in_stage("requested"))
        for demand in shortfalls:
            self._request(demand, pending)

    def why_waiting(self) -> str:
        """Says something only when no worker is there to make progress for a request."""
        served = {w.node for w in self._pool.in_stage("working") if w.attempts}
        for worker in self._pool.workers.values():
            stuck = worker.node not in served if worker.pinned else not served
            if stuck and worker.stage == "starting" and self._is_overdue(worker):
                return f"a worker is starting on {worker.node}"
            if stuck and worker.stage == "requested" and self._is_overdue(worker):
                where = f"on {worker.node}" if worker.pinned else "in the queue"
                return f"YARN has no room {where} for a container of {worker.memory_mb} MB"
        return ""

    def _is_overdue(self, worker: PoolWorker) -> bool:
        return self._run.now - worker.since > _PATIENCE_S

    def _shrink_overdue_requests(self) -> None:
        requests = list(self._pool.in_stage("requested"))
        self._crowded &= set(map(_place, requests))
        newly = {_place(worker) for worker in requests if self._is_overdue(worker)} - self._crowded
        self._crowded |= newly
        for worker in requests:
            if _place(worker) in newly and worker.cores > 1:
                self._pool.end(worker, "not granted; asking for less")

    def _give_back(self, wanted: set[int]) -> None:
        starved = any(
            worker.id in wanted and self._is_overdue(worker)
            for worker in self._pool.in_stage("requested")
        )
        for worker in list(self._pool.workers.values()):
            if worker.id in wanted or worker.attempts or worker.stage == "starting":
                continue
            if worker.stage == "requested":
                self._pool.end(worker, "no longer needed")
            elif starved:
                self._pool.end(worker, "idle, and another request needs its room")
            elif self._run.now - worker.since > self._settings.idle_timeout:
                self._pool.end(worker, "idle")

    def _request(self, demand: Demand, pending: Counter[str | None]) -> None:
        largest, cores = self.capacity.largest, demand.example.cores
        place = demand.node if demand.pinned else None
        memory_mb = demand.example.memory_mb or cores * self._settings.memory_per_core
        memory_mb = min(memory_mb, largest.memory_mb)
        most_cores = min(self._settings.cores, largest.cores)
        per_worker = _how_many(cores, memory_mb, most_cores, largest.memory_mb)
        if not per_worker or place in self._crowded:
            per_worker = 1
        tasks = demand.tasks
        while tasks and pending[place] < (_MAX_REQUESTS_PER_NODE if place else _MAX_REQUESTS):
            held = min(tasks, per_worker)
            self._pool.request(held * cores, held * memory_mb, demand.node, pinned=demand.pinned)
            tasks -= held
            pending[place] += 1


def _strictest_first(demand: Demand) -> tuple[bool, int, int]:
    return not demand.pinned, -demand.example.memory_mb, -demand.example.cores


def _place(request: PoolWorker) -> str | None:
    return request.node if request.pinned else None


def _how_many(cores: int, memory_mb: int, free_cores: int, free_memory_mb: int) -> int:
    by_cores = free_cores // cores
    return min(by_cores, free_memory_mb // memory_mb) if memory_mb else by_cores
