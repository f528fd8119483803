"""Asks for the workers that waiting tasks can use, and gives back the ones they cannot."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain, count

from msgspec.structs import replace

from hiway_provenance.records import WorkerRequested
from hiway_py.config import Workers
from hiway_py.master.admission import CORES, MEMORY, Admission, ChoosyTask
from hiway_py.master.events import Capacity
from hiway_py.master.pool import Pool, PoolWorker, Purpose
from hiway_schedulers import Demand, Node, Run

PATIENCE_S = 3.0
_NODE_BEAT_S = 1.1  # In this time, YARN has tried every node.
_AVOID_S = 300.0
# Requests that may be open for one shape of task. More follow as these are granted.
_WIDEST_WINDOW, _WIDEST_PINNED_WINDOW = 64, 4
_ROOMY_WINDOW = 16


class Provisioner:
    """A request that YARN cannot meet holds up those behind it. So when one is overdue, its shape
    falls back to a single request for a single task, and each grant doubles that window again."""

    def __init__(
        self, pool: Pool, run: Run, admission: Admission, settings: Workers, capacity: Capacity
    ) -> None:
        self._pool = pool
        self._run = run
        self._admission = admission
        self._settings = settings
        self.capacity = capacity
        self._unanswered: dict[str, float] = {}
        self._stalled: set[str] = set()  # Nodes whose starting workers are not counted on.
        self._windows: dict[Purpose, int] = {}
        self._turns = count()
        self._last_grant = 0.0
        self._next_clearing, self._vain_clearings = 0.0, 0

    def usable_nodes(self, waiting: Sequence[ChoosyTask]) -> Sequence[Node]:
        """The trusted nodes, but for those that are slow to grant or to start a worker."""
        now, patience_s = self._run.now, self._settings.placement_timeout
        served = {w.node for w in self._pool.workers.values() if w.stage != "requested"}
        for worker in self._pool.in_stage("requested"):
            overdue = now - worker.since > patience_s
            if overdue and worker.request.pinned and worker.node not in served:
                self._unanswered[worker.node] = now + _AVOID_S
        late = {w.node for w in self._pool.in_stage("starting") if now - w.since > patience_s}
        # Late starts on several nodes mean a long download, which more workers would only slow.
        self._stalled = late if len(late) == 1 else set()
        slow = self._stalled | {node for node, until in self._unanswered.items() if until > now}
        nodes = self._pool.trusted_nodes()
        if not slow:
            return nodes
        answering = [node for node in nodes if node.name not in slow]
        # A task may have no other node than one that is merely busy.
        if answering and all(any(node.holds(task) for node in answering) for task in waiting):
            return answering
        self._stalled = set()
        return nodes

    def granted(self, worker: PoolWorker) -> None:
        self._last_grant = self._run.now
        if worker.request.urgent:
            self._next_clearing, self._vain_clearings = 0.0, 0
        if worker.purpose in self._windows:
            self._windows[worker.purpose] = min(2 * self._windows[worker.purpose], _WIDEST_WINDOW)

    def match(self, demands: Sequence[Demand]) -> None:
        tasks = [d.example for d in demands if isinstance(d.example, ChoosyTask)]
        self._retire_the_spent(tasks)
        if self.capacity.whole_nodes:
            self._match_whole_nodes(tasks)
            return
        requested = list(self._pool.in_stage("requested"))
        overdue = [worker for worker in requested if self._is_overdue(worker)]
        self._narrow_windows(overdue + [each for each in requested if self._is_too_large(each)])
        wanted, shortfalls = self._count_usable_room(demands)
        overdue = [worker for worker in overdue if worker.id in wanted]
        self._give_back(wanted, yielding=bool(overdue))
        if overdue:
            self._make_room(overdue, tasks)
        pending = Counter(worker.purpose for worker in self._pool.in_stage("requested"))
        for demand in shortfalls:
            self._request(demand, pending)

    def _match_whole_nodes(self, tasks: Sequence[ChoosyTask]) -> None:
        """Nobody else waits for these nodes, so they are held while any task can run."""
        workers = self._pool.workers.values()
        if any(self._admission.can_finish(task) and not task.lacks_counters() for task in tasks):
            taken = {worker.node for worker in workers}
            for node in self._run.nodes:
                if node.name not in taken:
                    self._pool.request(_whole(node))
        elif not any(worker.all_attempts() for worker in workers):
            self._give_back(set(), yielding=False)

    def _count_usable_room(self, demands: Sequence[Demand]) -> tuple[set[int], list[Demand]]:
        """The workers and requests that waiting tasks really fit, and the tasks that are left."""
        workers = sorted(self._pool.workers.values(), key=lambda w: w.stage == "requested")
        workers = [each for each in workers if each.free_cores and not self._is_stalled(each)]
        by_node: defaultdict[str | None, list[PoolWorker]] = defaultdict(list)
        for worker in workers:
            if worker.request.pinned or worker.site:
                by_node[worker.node].append(worker)
        rooms = {worker.id: worker.room() for worker in workers}
        counters, slots = self._admission.free_counters.copy(), dict[str | None, int]()
        wanted, shortfalls = set[int](), []
        for demand in sorted(demands, key=_strictest_first):
            task, place = demand.example, demand.node if demand.pinned else None
            assert isinstance(task, ChoosyTask)
            # A pinned task takes its turn at the slots, so it needs a worker regardless.
            by_slots = max(
                slots.setdefault(place, self._run.free_slots) // task.cores, demand.pinned
            )
            left = int(min(demand.tasks, by_slots, self._admission.counters_allow(task, counters)))
            left = max(left, 0) if self._admission.can_finish(task) else 0
            slots[place] -= left * task.cores
            counters.subtract({name: left * n for name, n in task.settings.counters.items()})
            for worker in chain(by_node[demand.node], () if demand.pinned else workers):
                if not left:
                    break
                # Where a request will be granted is not known, so a choosy task has its own.
                its_own = worker.purpose == _purpose(demand)
                plain = not task.is_choosy and not worker.request.label
                if (worker.site or its_own or plain) and worker.accepts(task):
                    held = self._admission.fill(task, worker.site, rooms[worker.id], left)
                    left -= held
                    wanted.update([worker.id] * bool(held))
            if left:
                shortfalls.append(demand._replace(tasks=left))
        return wanted, shortfalls

    def _is_stalled(self, worker: PoolWorker) -> bool:
        return worker.stage == "starting" and worker.node in self._stalled

    def _is_overdue(self, worker: PoolWorker) -> bool:
        return self._run.now - worker.since > PATIENCE_S

    def _is_too_large(self, request: PoolWorker) -> bool:
        """Whether no node has room for it, though one might have for a single task."""
        quiet_s = self._run.now - max(request.since, self._last_grant)
        return request.tasks_asked > 1 and quiet_s > _NODE_BEAT_S

    def _retire_the_spent(self, tasks: Sequence[ChoosyTask]) -> None:
        if self._settings.max_lifetime is None:
            return
        if not (tasks := [*filter(self._admission.can_finish, tasks)]):
            return
        for worker in list(self._pool.with_room.values()):
            if not worker.attempts and not any(map(worker.accepts, tasks)):
                self._pool.drain(worker, "too little of its `max_lifetime` is left")

    def _narrow_windows(self, overdue: Sequence[PoolWorker]) -> None:
        for purpose in {worker.purpose for worker in overdue}:
            its = [w for w in self._pool.in_stage("requested") if w.purpose == purpose]
            could_shrink = its[0].tasks_asked > 1
            self._windows[purpose] = 1
            # A node that was our own choice may be full while another is not.
            our_choice = its[0].request.pinned and purpose[1] is None
            for worker in its if our_choice or could_shrink else its[1:]:
                self._pool.end(worker, "not granted; asking for less, or elsewhere")

    def _give_back(self, wanted: set[int], *, yielding: bool) -> None:
        for worker in list(self._pool.workers.values()):
            if worker.id in wanted or worker.all_attempts() or worker.stage == "starting":
                continue
            if worker.draining:
                self._pool.drain(worker, worker.draining)  # Those that it waits for may be lost.
            elif worker.stage == "requested":
                self._pool.end(worker, "no longer needed")
            elif yielding and not worker.request.outside:
                self._pool.end(worker, "idle, and another request needs its room")
            elif self._run.now - worker.since > self._settings.idle_timeout:
                self._pool.end(worker, "idle")

    def _make_room(self, overdue: Sequence[PoolWorker], tasks: Sequence[ChoosyTask]) -> None:
        """Our own workers may be what keeps YARN from granting a request."""
        most_needed = max(self._memory_for(task) / task.cores for task in tasks)
        working = [each for each in self._pool.working.values() if not each.request.outside]
        for worker in working:
            if worker.memory_mb / worker.cores > 2 * max(
                most_needed, self._settings.memory_per_core
            ):
                self._pool.drain(worker, "it is larger than any waiting task needs")
        if any(worker.leaves_with for worker in working):
            self._next_clearing = max(self._next_clearing, self._run.now + PATIENCE_S)
        if self._run.now < self._next_clearing:
            return
        for request in overdue:
            task = next((task for task in tasks if task.shape == request.purpose[0]), None)
            held = chain(working, self._pool.in_stage("starting"))
            if task and not any(worker.holds(task) for worker in held):
                self._clear_a_node(request, task)
                return

    def _clear_a_node(self, request: PoolWorker, task: ChoosyTask) -> None:
        ours: defaultdict[str, list[PoolWorker]] = defaultdict(list)
        for worker in self._pool.working.values():
            wanted_here = worker.node == request.node or not request.request.pinned
            if wanted_here and worker.site and not worker.site.outside and worker.site.holds(task):
                ours[worker.node].append(worker)
        if not ours:
            return
        # If it is other users who fill the cluster, our giving way again and again gains nothing.
        self._next_clearing = self._run.now + PATIENCE_S * 2**self._vain_clearings
        self._vain_clearings += 1
        if not request.request.urgent:
            self._pool.end(request, "asking again, ahead of the smaller requests")
            self._pool.request(replace(request.request, urgent=True), request.purpose)
        leaving: list[PoolWorker] = []
        for worker in min(ours.values(), key=lambda on_node: sum(len(w.attempts) for w in on_node)):
            if sum(each.memory_mb for each in leaving) < request.memory_mb:
                leaving.append(worker)
                worker.leaves_with = leaving
        for worker in leaving:
            self._pool.drain(worker, f"a task of `{task.type}` needs its room")

    def _memory_for(self, task: ChoosyTask) -> int:
        """Memory that was only guessed is given room to grow."""
        floor = 0 if task.settings.memory else task.cores * self._settings.memory_per_core
        return min(max(task.memory_mb, floor), self.capacity.largest.memory_mb)

    def _request(self, demand: Demand, pending: Counter[Purpose]) -> None:
        task, largest, purpose = demand.example, self.capacity.largest, _purpose(demand)
        assert isinstance(task, ChoosyTask)
        if (wished := self._pool.nodes.get(demand.node or "")) and wished.outside:
            if demand.pinned:
                return
            demand = demand._replace(node=None)
        cores, memory_mb, nodes = task.cores, self._memory_for(task), [demand.node]
        # YARN gives up on a mere preference within milliseconds, so insist while there is room.
        pinned = demand.pinned or (demand.node is not None and purpose not in self._windows)
        if task.is_choosy:
            open_to_it = (n for n in self._run.nodes if task.matches_label(n) and not n.outside)
            least = {n.name: self._admission.smallest_worker(task, n) for n in open_to_it}
            rooms = {name: room for name, room in least.items() if room}
            if not rooms:
                return
            cores = int(max(room[CORES] for room in rooms.values()))
            memory_mb = int(max(memory_mb, *(room[MEMORY] for room in rooms.values())))
            if len(rooms) < len(least) and not demand.pinned:
                nodes, pinned = [*rooms], True
        window = self._windows.get(purpose, _WIDEST_WINDOW)
        per_worker = min(self._settings.cores, largest.cores) // cores
        per_worker = min(per_worker, largest.memory_mb // max(memory_mb, 1))
        if not per_worker or window < _ROOMY_WINDOW or task.settings.resources or task.role:
            per_worker = 1
        tasks, window = (
            demand.tasks,
            min(window, _WIDEST_PINNED_WINDOW if demand.pinned else window),
        )
        while tasks and pending[purpose] < window:
            held, node = min(tasks, per_worker), nodes[next(self._turns) % len(nodes)]
            request = WorkerRequested(0, held * cores, held * memory_mb, node, pinned)
            request.avoid = [*self._stalled]
            request.label, request.resources = task.settings.node_label, task.settings.resources
            self._pool.request(request, purpose, held)
            tasks -= held
            pending[purpose] += 1


def _whole(node: Node) -> WorkerRequested:
    return WorkerRequested(
        0, node.cores, node.memory_mb, node.name, True, resources={**node.resources}
    )


def _purpose(demand: Demand) -> Purpose:
    return demand.example.shape, demand.node if demand.pinned else None


def _strictest_first(demand: Demand) -> tuple[bool, int, int]:
    return not demand.pinned, -demand.example.memory_mb, -demand.example.cores
