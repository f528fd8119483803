"""The state machine. It takes events and returns commands; it does no I/O and reads no clock."""

import sys
from collections.abc import Iterator
from typing import NamedTuple, assert_never

from hiway_provenance import records
from hiway_provenance.records import Failure, Report, Usage
from hiway_py.config import Settings
from hiway_py.master import events
from hiway_py.master.events import Command, Event, Send
from hiway_py.master.graph import Graph, GraphTask
from hiway_py.master.plugins import create_scheduler
from hiway_py.master.pool import Pool, PoolWorker
from hiway_py.master.provisioning import Provisioner
from hiway_py.protocol import Abort, Launch
from hiway_py.task import Workflow
from hiway_py.worker.slot import missing_interpreter
from hiway_schedulers import Node, Run, Scheduler

MAX_LOSSES = 5  # Of one task: by then it is probably what kills its workers.
MAX_FAILED_STARTS = 3
_PROVISION_EVERY_S = 0.02


class _Attempt(NamedTuple):
    task: GraphTask
    worker: PoolWorker


class Master:
    def __init__(
        self,
        workflow: Workflow,
        settings: Settings,
        strategy: type[Scheduler],
        *,
        resume: bool = False,
    ) -> None:
        self._settings = settings
        self._commands: list[Command] = []
        self._run = Run(settings.slots or sys.maxsize)
        self._scheduler = create_scheduler(strategy, self._run, settings.scheduler)
        self._pool = Pool(self._run, self._commands)
        self._graph = Graph(
            workflow, settings, self._scheduler, self._commands, self._obstacle, self._abort, resume
        )
        self._limits = [Node("--slots", self._run.free_slots, sys.maxsize)]
        self._provisioner: Provisioner | None = None
        self._provisioned = -_PROVISION_EVERY_S
        self._attempts: dict[int, _Attempt] = {}
        self._attempt_count = 0
        self._failed_starts = 0
        self._lacking: dict[str, str] | None = None  # Languages no worker has had, and a node.
        self._waiting = ""
        self.ended = False

    def handle(self, event: Event, now: float) -> list[Command]:
        """`now` is seconds since the run began. Late and repeated events are harmless."""
        if self.ended:
            return []
        self._run.now = now
        self._apply(event)
        if not self.ended:
            self._graph.advance()
            if self._graph.workflow.finished:
                self._end("failed" if self._graph.has_failed else "succeeded")
            else:
                self._dispatch()
                self._provision(urgent=not isinstance(event, events.AttemptFinished))
        commands = self._commands.copy()
        self._commands.clear()
        return commands

    def open_tasks(self) -> Iterator[GraphTask]:
        return self._graph.open_tasks()

    def _apply(self, event: Event) -> None:
        match event:
            case events.AttemptFinished():
                if event.attempt in self._attempts:
                    self._finish(event.attempt, event.report)
            case events.Tick():
                pass
            case records.InputFound() | records.InputMissing():
                self._commands.append(event)
                self._graph.workflow.input_known(event)
            case events.Recalled():
                for verdict in event.verdicts:
                    self._graph.recalled(verdict)
            case events.Capacity():
                self._capacity(event)
            case records.WorkerGranted():
                self._pool.granted(event)
            case events.WorkerJoined():
                self._joined(event)
            case events.WorkerLost():
                self._lost(event)
            case events.Halt():
                self._end(event.outcome, event.error)
            case _:
                assert_never(event)

    # Attempts

    def _dispatch(self) -> None:
        if not (self._graph.ready_count and self._run.free_slots and self._pool.with_room):
            return
        for task, worker in self._scheduler.place(list(self._pool.with_room.values())):
            assert isinstance(task, GraphTask)
            assert isinstance(worker, PoolWorker)
            self._record_plan()
            self._launch(task, worker)

    def _launch(self, task: GraphTask, worker: PoolWorker) -> None:
        assert task.call is not None
        self._attempt_count = attempt = self._attempt_count + 1
        self._attempts[attempt] = _Attempt(task, worker)
        self._graph.start(task, attempt)
        self._pool.occupy(worker, attempt, task)
        kind = task.kind
        launch = Launch(
            attempt, kind.function, *task.call, task.prefix, kind.settings.env, task.private_inputs
        )
        self._commands += (
            Send(worker.id, launch),
            records.AttemptStarted(
                attempt, task.id, worker.id, worker.node, task.cores, task.memory_mb
            ),
        )

    def _finish(self, attempt: int, report: Report) -> None:
        task, worker = self._attempts.pop(attempt)
        self._pool.vacate(worker, attempt, task)
        task.failures += report.ending == "failed"
        task.losses += report.ending == "lost"
        task.private_inputs |= report.ending in ("failed", "input-changed")
        hopeless = task.failures > task.kind.settings.retries or task.losses >= MAX_LOSSES
        final = hopeless or report.ending == "succeeded"
        self._commands.append(records.AttemptEnded(attempt, task.id, report, final))
        if not final:
            self._graph.enqueue(task)
        elif report.ending == "succeeded":
            self._graph.end(task, report.outputs)
        else:
            tries = task.failures + task.losses
            often = f" {tries} times" if tries > 1 else ""
            message = f"task {task.id}, `{task.type}`, failed{often}: {report.error}"
            self._graph.end(task, Failure(message, task.place, report.hint, worker.node, report))

    def _abort(self, task: GraphTask) -> None:
        assert task.attempt is not None
        _, worker = self._attempts.pop(task.attempt)
        self._pool.vacate(worker, task.attempt, task)
        self._commands += (
            Send(worker.id, Abort(task.attempt)),
            records.AttemptEnded(task.attempt, task.id, Report("cancelled", Usage())),
        )

    def _obstacle(self, task: GraphTask) -> Failure | None:
        """Why the task will never be able to run, so that the user need not wait to find out."""
        kind, language = task.kind, task.kind.function.language
        if self._lacking and language in self._lacking and "PATH" not in kind.settings.env:
            error = missing_interpreter(language, kind.interpreter)
            message = f"`{task.type}` cannot run: {error.message} on {self._lacking[language]}"
            return Failure(message, task.place, error.hint)
        for limit in self._limits:
            if not limit.holds(task):
                wanted, allowed = f"{task.cores} cores", limit.cores
                if task.cores <= limit.cores:
                    wanted, allowed = f"{task.memory_mb} MB", limit.memory_mb
                message = f"`{task.type}` needs {wanted}, but {limit.name} allows at most {allowed}"
                return Failure(message, task.place, f"ask for less under [tasks.{task.type}]")
        return None

    def _fail_obstructed_tasks(self) -> None:
        for task in self._graph.open_tasks():
            self._graph.fail_obstructed(task)

    # Workers

    def _capacity(self, capacity: events.Capacity) -> None:
        if self._provisioner is None:
            self._provisioner = Provisioner(self._pool, self._run, self._settings.workers, capacity)
            self._limits.append(capacity.largest)
            self._fail_obstructed_tasks()
        self._provisioner.capacity = capacity

    def _joined(self, event: events.WorkerJoined) -> None:
        worker = self._pool.workers.get(event.worker)
        if worker is None or worker.stage != "starting":
            return
        self._pool.joined(worker)
        self._failed_starts = 0
        if self._lacking is None:
            self._lacking = dict.fromkeys(event.missing_languages, worker.node)
            if self._lacking:
                self._fail_obstructed_tasks()
        for language in self._lacking.keys() - event.missing_languages:
            del self._lacking[language]

    def _lost(self, event: events.WorkerLost) -> None:
        worker = self._pool.workers.get(event.worker)
        if worker is None:
            return
        self._pool.end(worker, event.reason)
        for attempt in sorted(worker.attempts):
            error = f"its worker was lost: {event.reason}"
            self._finish(attempt, Report("lost", Usage(), error=error))
        self._failed_starts += worker.stage == "starting"
        if self._failed_starts >= MAX_FAILED_STARTS:
            self._end("failed", f"workers cannot start; on {worker.node}: {event.reason}")

    def _provision(self, *, urgent: bool) -> None:
        provisioner, now = self._provisioner, self._run.now
        due = now >= self._provisioned + _PROVISION_EVERY_S and self._graph.ready_count
        if provisioner is None or not (urgent or due):
            return
        self._provisioned = now
        if (nodes := provisioner.usable_nodes()) != self._run.nodes:
            self._run.nodes = nodes
            self._scheduler.nodes_changed()
            self._dispatch()
        demand = self._scheduler.demand()
        self._record_plan()
        provisioner.match(demand)
        if (reason := provisioner.why_waiting()) != self._waiting:
            self._waiting = reason
            self._commands.append(records.Waiting(reason))

    def _record_plan(self) -> None:
        if plan := self._scheduler.new_plan():
            self._commands.append(records.Planned(dict(plan)))

    def _end(self, outcome: records.Outcome, error: str = "") -> None:
        for task, _ in list(self._attempts.values()):
            self._abort(task)
        for worker in list(self._pool.workers.values()):
            self._pool.end(worker, "the run has ended")
        self._commands.append(records.RunEnded(outcome, error))
        self.ended = True
