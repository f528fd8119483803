"""The state machine. It takes events and returns commands; it does no I/O and reads no clock."""

import math
import sys
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import assert_never

from hiway_provenance import records
from hiway_provenance.records import Report, Usage
from hiway_provenance.summary import Prospects, Summary
from hiway_py.config import Settings
from hiway_py.master import events
from hiway_py.master.admission import Admission
from hiway_py.master.attempts import Attempts
from hiway_py.master.counters import Counters
from hiway_py.master.events import Command, Event
from hiway_py.master.explaining import Explainer
from hiway_py.master.gangs import Gangs, Part
from hiway_py.master.graph import Graph
from hiway_py.master.health import Health
from hiway_py.master.learning import Learner
from hiway_py.master.plugins import Guarded, SchedulerError
from hiway_py.master.pool import Pool
from hiway_py.master.prefetching import Prefetcher
from hiway_py.master.prospects import prospects
from hiway_py.master.provisioning import Provisioner
from hiway_py.master.sizing import Sizer
from hiway_py.master.tasks import GraphTask, ReadyTasks
from hiway_py.task import Workflow
from hiway_schedulers import Run, Scheduler, Worker

STALL_S = 60
_PROVISION_EVERY_S = 0.02
_PAUSE_PER_WORKER_S = 0.002  # Each look goes through them all.
_EXPLAIN_EVERY_S = 1.0
_MOST_GANGS_EXPLAINED = 100
_PLENTY = 50_000
_ROUTINE = events.AttemptFinished, events.Recalled, events.DiskFree
_FIRST_MASTER = events.Numbers()
_WIND_DOWN_S = 5.0  # For the last commit, before YARN ends the application.


class Master:
    """Nothing is unfolded until the backend has said what it can provide."""

    def __init__(
        self,
        workflow: Workflow,
        settings: Settings,
        strategy: type[Scheduler],
        learner: Learner,
        *,
        resume: bool = False,
        last_used: events.Numbers = _FIRST_MASTER,
        hands_over: bool = False,
    ) -> None:
        """`hands_over` is for real workers, whose messages take time."""
        self._hands_over = hands_over
        workflow.keep_going = settings.keep_going
        self._settings = settings
        self._learner = learner
        self._commands: list[Command] = []
        commands = self._commands
        self.run = run = Run(settings.slots or sys.maxsize, learner.forecast)
        self.scheduler = scheduler = Guarded(strategy, run, settings)
        self._admission = admission = Admission(settings, run)
        self._pool = pool = Pool(run, admission, settings.workers, commands, last_used.worker)
        self._counters = Counters(settings.counters, run, admission, commands)
        sizer = Sizer(settings, admission, learner)
        self._ready = ReadyTasks(run, scheduler, admission, sizer)
        patience_s = settings.workers.placement_timeout
        self._gangs = gangs = Gangs(run, pool, admission, self._ready, scheduler, patience_s)
        self._explainer = Explainer(settings, run, admission, pool, self._counters, gangs)
        self._prefetcher = Prefetcher(run, scheduler, commands)
        self._graph = graph = Graph(
            *(workflow, settings, scheduler, admission, sizer, self._ready, commands, resume),
            obstacle=self._explainer.obstacle,
            abort=lambda task: self._attempts.abort(task),
        )
        self._health = Health(run, pool, self._ready, patience_s)
        self._attempts: Attempts = Attempts(
            *(run, graph, pool, scheduler, learner, sizer, self._health, gangs),
            *(settings.outside.verify, commands, last_used.attempt),
        )
        self._provisioner: Provisioner | None = None
        self._provisioned = self._explained = -math.inf
        self._waiting = records.Waiting({})
        self._last_active = 0.0
        self.ended = False

    def handle(self, happened: Sequence[Event], now: float) -> list[Command]:
        """`now` is seconds since the run began. Late and repeated events are harmless."""
        self.run.now = now
        try:
            for event in happened:
                if not self.ended:
                    self._apply(event)
                    self._advance()
            if self._is_unfolding():
                self._advance(if_paused=True)
            if not self.ended and self._provisioner:
                self.run.is_unfolding = self._is_unfolding()
                self._dispatch()
                if self._is_due() or not all(isinstance(each, _ROUTINE) for each in happened):
                    self._look_around(self._provisioner)
                    self._advance()
                if self._is_unfolding():
                    self.run.wake_at(now)
        except SchedulerError as error:
            self._end("failed", str(error))
        commands = self._commands.copy()
        self._commands.clear()
        return commands

    def prospects(self, so_far: Summary) -> Prospects:
        return prospects(self.run, self._graph.stages, self._pool.attempts.values(), so_far)

    def open_tasks(self) -> Iterator[GraphTask]:
        return self._graph.open_tasks()

    def input_known(self, answer: records.InputFound | records.InputMissing) -> None:
        """For one that is in the journal already; any other comes as an event."""
        if isinstance(answer, records.InputFound):
            self._learner.input_found(answer)
            self._graph.inputs[answer.path] = answer.file
        self._graph.workflow.input_known(answer)

    def _apply(self, event: Event) -> None:
        match event:
            case events.AttemptFinished():
                if attempt := self._pool.attempts.get(event.attempt):
                    self._attempts.finish(attempt, event.report)
                    if event.report.ending == "no-store":
                        self._end("failed", f"cannot write to the store: {event.report.error}")
            case events.AttemptExited():
                attempt = self._pool.attempts.get(event.attempt)
                if attempt and not isinstance(attempt.task, Part):
                    self._pool.start_upload(attempt)
            case events.DoorOpen():
                self._attempts.door_is_open(event)
            case events.Volunteered():
                self._pool.volunteer(event.ticket, event.node)
            case events.Tick():
                self._end_what_has_expired()
            case records.InputFound() | records.InputMissing():
                self._commands.append(event)
                self.input_known(event)
            case events.Recalled():
                for verdict in event.verdicts:
                    self._graph.recalled(verdict)
            case events.CountersGained():
                self._counters.gained(event)
            case events.Capacity():
                self._capacity(event)
            case records.WorkerGranted():
                if (worker := self._pool.granted(event)) and self._provisioner:
                    self._provisioner.granted(worker)
            case events.WorkerJoined():
                self._joined(event)
            case events.DiskFree():
                if worker := self._pool.working.get(event.worker):
                    self._admission.disk_mb[worker.node] = event.disk_mb
            case events.WorkerSilent():
                if (worker := self._pool.working.get(event.worker)) is not None:
                    self._pool.drain(worker, "its connection has closed")
            case events.WorkerDoomed():
                if worker := self._pool.workers.get(event.worker):
                    self._pool.drain(worker, event.reason)
            case events.WorkerLost():
                self._lost(event)
            case events.Halt():
                self._end(event.outcome, event.error)
            case _:
                assert_never(event)

    def _is_unfolding(self) -> bool:
        """With so much to choose from, more tasks would only take memory. But the workflow hears
        of a failure only when it goes on."""
        graph = self._graph
        return graph.workflow.is_paused and (self._ready.count < _PLENTY or graph.has_failed_task)

    def _advance(self, *, if_paused: bool = False) -> None:
        if self._provisioner and not self.ended:
            self._graph.advance(if_paused=if_paused)
            if self._graph.finished:
                self._end("failed" if self._graph.has_failed else "succeeded")

    def _dispatch(self) -> None:
        self.run.alarm, gangs = math.inf, self._gangs
        self._place()
        while (self._ready.parallel or gangs.gathering) and gangs.advance(
            self._graph.fail_obstructed
        ):
            self._place()
        handover = self._attempts.handover
        if self._hands_over and self._ready.count:
            for worker in handover.offers(self._ready.count):
                self._place([worker])
        handover.changed.clear()

    def _place(self, workers: Sequence[Worker] = ()) -> None:
        if self.run.free_slots and self._pool.with_room:
            # The last one used comes first, so that the others can go idle and be given back.
            for task, worker in self.scheduler.place(
                workers or [*reversed(self._pool.with_room.values())]
            ):
                self._record_plan()
                self._attempts.launch(task, worker)

    def _record_plan(self) -> None:
        if plan := self.scheduler.new_plan():
            self._commands.append(records.Planned(dict(plan)))

    def _end(self, outcome: records.Outcome, error: str = "") -> None:
        self.ended = True
        for attempt in list(self._pool.attempts.values()):
            if attempt.id in self._pool.attempts:
                self._attempts.abort(attempt.task, quietly=True)
        for worker in list(self._pool.workers.values()):
            self._pool.end(worker, "the run has ended")
        self._commands.append(records.RunEnded(outcome, error))

    # Workers

    def _capacity(self, capacity: events.Capacity) -> None:
        admission = self._admission
        if self._provisioner is None:
            self._provisioner = Provisioner(
                self._pool, self.run, admission, self._settings.workers, capacity
            )
            lifetimes = self._settings.lifetime, capacity.remaining_s
            if (limit := min(filter(None, lifetimes), default=None)) is not None:
                admission.run_ends = self.run.now + limit - min(_WIND_DOWN_S, limit / 4)
        self._provisioner.capacity = capacity
        outside = [node for node in self._pool.nodes.values() if node.outside]
        self._pool.nodes = {node.name: node for node in (*capacity.nodes, *outside)}
        admission.is_one_machine = capacity.whole_nodes and len(capacity.nodes) == 1
        admission.largest = capacity.largest
        admission.reserved_nodes = any(node.reserved for node in capacity.nodes)
        self._update_nodes(self._provisioner)

    def _joined(self, event: events.WorkerJoined) -> None:
        worker, explainer = self._pool.workers.get(event.worker), self._explainer
        if worker is None or worker.stage != "starting":
            return
        brings_software = any(table.archive for table in self._settings.tasks.values())
        if worker.request.outside and event.missing_languages and not brings_software:
            self._pool.end(worker, f"it cannot run {', '.join(event.missing_languages)}")
            return
        self._pool.joined(worker)
        if not worker.request.outside:
            self._health.started()
        self._admission.disk_mb[worker.node] = event.disk_mb
        if event.probe_s:
            self._learner.probed(worker.node, event.probe_s)
        if explainer.lacking is None:
            explainer.lacking = dict.fromkeys(event.missing_languages, worker.node)
            for task in self._graph.open_tasks() if explainer.lacking else ():
                self._graph.fail_obstructed(task)
        for language in explainer.lacking.keys() - event.missing_languages:
            del explainer.lacking[language]

    def _lost(self, event: events.WorkerLost) -> None:
        worker = self._pool.workers.get(event.worker)
        if worker is None:
            return
        self._pool.end(worker, event.reason)
        self._attempts.evict(worker, event)
        did_not_start = worker.stage == "starting" and not event.by_cluster
        if did_not_start and self._health.failed_to_start(worker, event.reason):
            self._end("failed", f"workers cannot start; on {worker.node}: {event.reason}")

    def _end_what_has_expired(self) -> None:
        patience_s = self._settings.workers.startup_timeout
        for worker in list(self._pool.in_stage("starting")):
            if self.run.now - worker.since > patience_s and not self.ended:
                self._lost(
                    events.WorkerLost(worker.id, f"it has not called in for {patience_s:g} s")
                )
        if self.ended:
            return
        if self.run.now >= self._admission.run_ends:
            self._end("failed", "the run has reached the end of its lifetime")
        elif (lifetime := self._settings.workers.max_lifetime) is not None:
            for worker in list(self._pool.working.values()):
                if self.run.now >= worker.joined + lifetime:
                    reason = "it has reached its `max_lifetime`"
                    self._pool.end(worker, reason)
                    for attempt in worker.all_attempts():
                        error = f"its worker ended: {reason}"
                        self._attempts.finish(attempt, Report("expired", Usage(), error=error))

    # What is looked at now and then, not after every task

    def _is_due(self) -> bool:
        pause_s = max(_PROVISION_EVERY_S, _PAUSE_PER_WORKER_S * len(self._pool.working))
        overdue = self.run.now >= self._provisioned + pause_s
        return bool(self._ready.count) and (overdue or not self._pool.attempts)

    def _look_around(self, provisioner: Provisioner) -> None:
        self._provisioned = self.run.now
        if self._update_nodes(provisioner):
            self._dispatch()
        demand = self.scheduler.demand()
        self._record_plan()
        self._counters.match(demand)
        provisioner.match(demand)
        self._prefetcher.look_ahead(demand)
        coming = len(self._pool.workers) > len(self._pool.working)
        if self._pool.attempts or coming or not self._ready.count:
            self._last_active = self.run.now
        else:
            self._find_out_why_nothing_runs()
        if not self.ended and self.run.now >= self._explained + _EXPLAIN_EVERY_S:
            self._explain()

    def _update_nodes(self, provisioner: Provisioner) -> bool:
        self._health.review(waiting := self._ready.first_of_each_type())
        nodes = provisioner.usable_nodes(waiting)
        if changed := nodes != self.run.nodes:
            self.run.nodes = nodes
            self.scheduler.nodes_changed()
        return changed

    def _find_out_why_nothing_runs(self) -> None:
        admission, firsts = self._admission, self._ready.first_of_each_type()
        for task in firsts:
            if obstacle := self._explainer.obstacle(task, live=True):
                self._graph.abandon(task.whole if isinstance(task, Part) else task, obstacle)
                return
        if admission.is_timed and not any(map(admission.can_finish, firsts)):
            left = f"{max(admission.run_ends - self.run.now, 0):.0f} s"
            self._end(
                "failed", f"no waiting task would finish in the {left} left of the run's lifetime"
            )
        elif (
            self.run.alarm < math.inf
            or self._counters.wanted
            or any(map(self._explainer.may_run_outside, firsts))
        ):
            self._last_active = self.run.now
        elif self.run.now - self._last_active > STALL_S:
            raise SchedulerError(
                f"the scheduler `{self.scheduler.name}` has left {self._ready.count} ready"
                f" tasks unplaced for {STALL_S} s, with nothing running"
            )

    def _explain(self) -> None:
        firsts = [
            *islice(self._gangs.waiting(), _MOST_GANGS_EXPLAINED),
            *self._ready.first_of_each_type(),
        ]
        reasons = {task.type: self._explainer.why_waiting(task) for task in firsts}
        if firsts:
            self._explained = self.run.now
        if reasons != self._waiting.reasons:
            self._waiting = records.Waiting(reasons)
            self._commands.append(self._waiting)
