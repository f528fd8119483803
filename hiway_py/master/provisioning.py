"""Asks for the workers that waiting tasks can use, and gives back the ones they cannot."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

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
        self._crowded: set[str] = set()  # Where only the smallest containers may still fit.
        self._avoided: dict[str, float] = {}

    def usable_nodes(self) -> Sequence[Node]:
        """All nodes but those that lately left a pinned request unanswered; never none."""
        now = self._run.now
        served = {w.node for w in self._pool.workers.values() if w.stage != "requested"}
        for worker in self._pool.in_stage("requested"):
            overdue = now - worker.since > self._settings.placement_timeout
            if overdue and worker.node and worker.node not in served:
                self._avoided[worker.node] = now + _AVOID_S
        nodes = self.capacity.nodes
        return [node for node in nodes if self._avoided.get(node.name, 0) <= now] or nodes

    def match(self, demands: Iterable[Demand]) -> None:
        self._shrink_overdue_requests()
        by_node: defaultdict[str | None, list[PoolWorker]] = defaultdict(list)
        for worker in sorted(self._pool.workers.values(), key=lambda w: w.stage == "requested"):
            by_node[None].append(worker)
            by_node[worker.node].append(worker)
        room = {w.id: (w.free_cores, w.free_memory_mb) for w in self._pool.workers.values()}
        slots: dict[str | None, int] = {}
        wanted: set[int] = set()
        shortfalls = []
        for demand in sorted(demands, key=lambda d: (d.memory_mb, d.cores), reverse=True):
            free_slots = slots.setdefault(demand.node, self._run.free_slots)
            # A pinned task takes its turn at the slots, so it needs a worker regardless.
            tasks = min(demand.tasks, max(free_slots // demand.cores, 1 if demand.node else 0))
            slots[demand.node] -= tasks * demand.cores
            for worker in by_node[demand.node]:
                if held := min(tasks, _how_many(demand, *room[worker.id])):
                    cores, memory_mb = room[worker.id]
                    room[worker.id] = (
                        cores - held * demand.cores,
                        memory_mb - held * demand.memory_mb,
                    )
                    tasks -= held
                    wanted.add(worker.id)
            if tasks:
                shortfalls.append(demand._replace(tasks=tasks))
        self._give_back(wanted)
        for demand in shortfalls:
            self._request(demand, [w for w in by_node[demand.node] if w.id in self._pool.workers])

    def why_waiting(self) -> str:
        """Says something only when no worker is there to make progress for a request."""
        served = {w.node for w in self._pool.in_stage("working") if w.attempts}
        for worker in self._pool.workers.values():
            stuck = worker.node not in served if worker.node else not served
            if stuck and worker.stage == "starting" and self._is_overdue(worker):
                return f"a worker is starting on {worker.node}"
            if stuck and worker.stage == "requested" and self._is_overdue(worker):
                where = f"on {worker.node}" if worker.node else "in the queue"
                return f"YARN has no room {where} for a container of {worker.memory_mb} MB"
        return ""

    def _is_overdue(self, worker: PoolWorker) -> bool:
        return self._run.now - worker.since > _PATIENCE_S

    def _shrink_overdue_requests(self) -> None:
        requests = list(self._pool.in_stage("requested"))
        self._crowded &= {worker.node for worker in requests}
        newly = {worker.node for worker in requests if self._is_overdue(worker)} - self._crowded
        self._crowded |= newly
        for worker in requests:
            if worker.node in newly and worker.cores > 1:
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

    def _request(self, demand: Demand, existing: list[PoolWorker]) -> None:
        largest = self.capacity.largest
        if self.capacity.whole_nodes:
            taken = {worker.node for worker in self._pool.workers.values()}
            for node in self.capacity.nodes:
                if node.name not in taken and demand.node in (None, node.name):
                    self._pool.request(node.name, node.cores, node.memory_mb)
            return
        memory_mb = demand.memory_mb or demand.cores * self._settings.memory_per_core
        each = demand._replace(memory_mb=min(memory_mb, largest.memory_mb))
        per_worker = _how_many(each, min(self._settings.cores, largest.cores), largest.memory_mb)
        if not per_worker or (demand.node or "") in self._crowded:
            per_worker = 1
        limit = _MAX_REQUESTS_PER_NODE if demand.node else _MAX_REQUESTS
        tasks = demand.tasks
        for _ in range(max(limit - sum(w.stage == "requested" for w in existing), 0)):
            if held := min(tasks, per_worker):
                self._pool.request(demand.node, held * each.cores, held * each.memory_mb)
                tasks -= held


def _how_many(demand: Demand, cores: int, memory_mb: int) -> int:
    by_cores = cores // demand.cores
    return min(by_cores, memory_mb // demand.memory_mb) if demand.memory_mb else by_cores
