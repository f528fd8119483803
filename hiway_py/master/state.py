"""The state machine. It takes events and returns commands; it does no I/O and reads no clock."""

import math
import sys
from collections.abc import Iterator, Sequence
from typing import assert_never

from hiway_provenance import records
from hiway_provenance.records import Failure, Report, Usage
from hiway_py.config import Settings
from hiway_py.master import events
from hiway_py.master.events import Command, Event, Send
from hiway_py.master.graph import Graph, GraphTask
from hiway_py.master.learning import Learner
from hiway_py.master.plugins import Guarded, SchedulerError
from hiway_py.master.pool import Pool
from hiway_py.master.provisioning import Provisioner
from hiway_py.protocol import Abort, Launch
from hiway_py.task import Workflow
from hiway_py.worker.slot import missing_interpreter
from hiway_schedulers import Attempt, Node, Run, Scheduler, Task, Worker

STALL_S = 60
MAX_LOSSES = 5  # Of one task: by then it is probably what kills its workers.
MAX_FAILED_STARTS = 3
_PROVISION_EVERY_S = 0.02


class Master:
    def __init__(
        self,
        workflow: Workflow,
        settings: Settings,
        strategy: type[Scheduler],
        learner: Learner,
        *,
        resume: bool = False,
    ) -> None:
        self._settings = settings
        self._commands: list[Command] = []
        self._learner = learner
        self.run = Run(settings.slots or sys.maxsize, learner.forecast)
        self.scheduler = Guarded(strategy, self.run, settings)
        self._pool = Pool(self.run, self._commands)
        self._graph = Graph(
            workflow, settings, self.scheduler, self._commands, self._obstacle, self._abort, resume
        )
        self._limits = [Node("--slots", self.run.slots, sys.maxsize)]
        self._provisioner: Provisioner | None = None
        self._provisioned = -_PROVISION_EVERY_S
        self._attempts: dict[int, Attempt] = {}
        self._attempt_count = 0
        self._failed_starts = 0
        self._lacking: dict[str, str] | None = None  # Languages no worker has had, and a node.
        self._waiting = ""
        self._last_active = 0.0
        self.ended = False

    def handle(self, happened: Sequence[Event], now: float) -> list[Command]:
        """`now` is seconds since the run began. Late and repeated events are harmless."""
        self.run.now = now
        try:
            for event in happened:
                if not self.ended:
                    self._apply(event)
                if not self.ended:
                    self._graph.advance()
            if not self.ended and self._graph.workflow.finished:
                self._end("failed" if self._graph.has_failed else "succeeded")
            if not self.ended:
                self._dispatch()
                self._provision(urgent=not isinstance(happened[-1], events.AttemptFinished))
                self._notice_stall()
        except SchedulerError as error:
            self._end("failed", str(error))
        commands = self._commands.copy()
        self._commands.clear()
        return commands

    def open_tasks(self) -> Iterator[GraphTask]:
        return self._graph.open_tasks()

    def input_known(self, answer: records.InputFound | records.InputMissing) -> None:
        """For one that is in the journal already; any other comes as an event."""
        if isinstance(answer, records.InputFound):
            self._learner.input_found(answer)
        self._graph.workflow.input_known(answer)

    def _apply(self, event: Event) -> None:
        match event:
            case events.AttemptFinished():
                if event.attempt in self._attempts:
                    self._finish(self._attempts[event.attempt], event.report)
            case events.Tick():
                pass
            case records.InputFound() | records.InputMissing():
                self._commands.append(event)
                self.input_known(event)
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
        self.run.alarm = math.inf
        if self.run.free_slots and self._pool.with_room:
            for task, worker in self.scheduler.place(list(self._pool.with_room.values())):
                assert isinstance(task, GraphTask)
                self._record_plan()
                self._launch(task, worker)

    def _launch(self, task: GraphTask, worker: Worker) -> None:
        assert task.call is not None
        self._attempt_count = number = self._attempt_count + 1
        attempt = self._attempts[number] = Attempt(number, task, worker, self.run.now)
        task.attempts.append(attempt)
        self._graph.start(task)
        self._pool.occupy(attempt)
        self._learner.started(attempt)
        kind = task.kind
        launch = Launch(
            number, kind.function, *task.call, task.prefix, kind.settings.env, task.private_inputs
        )
        self._commands += (
            Send(worker.id, launch),
            records.AttemptStarted(
                number, task.id, worker.id, worker.node, task.cores, task.memory_mb
            ),
        )

    def _finish(self, attempt: Attempt, report: Report) -> None:
        task, node = attempt.task, attempt.worker.node
        assert isinstance(task, GraphTask)
        task.failures += report.ending == "failed"
        task.losses += report.ending == "lost"
        task.private_inputs |= report.ending in ("failed", "input-changed")
        if report.ending == "succeeded":
            self._learner.succeeded(attempt, report)
            for copy in [each for each in task.attempts if each is not attempt]:
                self._cancel(copy, final=False)
        last = len(task.attempts) == 1
        hopeless = task.failures > task.kind.settings.retries or task.losses >= MAX_LOSSES
        self._close(attempt, report, final=report.ending == "succeeded" or (hopeless and last))
        if report.ending == "succeeded":
            task.node = node
            self._graph.end(task, report.outputs)
        elif last and not hopeless:
            self._graph.enqueue(task)
        elif last:
            tries = task.failures + task.losses
            often = f" {tries} times" if tries > 1 else ""
            message = f"task {task.id}, `{task.type}`, failed{often}: {report.error}"
            self._graph.end(task, Failure(message, task.place, report.hint, node, report))

    def _abort(self, task: Task) -> None:
        for attempt in task.attempts.copy():
            self._cancel(attempt, final=len(task.attempts) == 1)

    def _cancel(self, attempt: Attempt, *, final: bool) -> None:
        self._commands.append(Send(attempt.worker.id, Abort(attempt.id)))
        self._close(attempt, Report("cancelled", Usage()), final=final)

    def _close(self, attempt: Attempt, report: Report, *, final: bool) -> None:
        del self._attempts[attempt.id]
        attempt.task.attempts.remove(attempt)
        self._pool.vacate(attempt)
        self._commands.append(records.AttemptEnded(attempt.id, attempt.task.id, report, final))
        if not self.ended:
            self.scheduler.observe(attempt, report.ending)

    def _notice_stall(self) -> None:
        coming = len(self._pool.workers) > len(self._pool.working) or self._provisioner is None
        if self._attempts or coming or not self._graph.ready_count or self.run.alarm < math.inf:
            self._last_active = self.run.now
        elif self.run.now - self._last_active > STALL_S:
            name, tasks = self.scheduler.name, self._graph.ready_count
            raise SchedulerError(
                f"the scheduler `{name}` has left {tasks} ready tasks unplaced for {STALL_S} s,"
                " with nothing running"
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
            self._provisioner = Provisioner(self._pool, self.run, self._settings.workers, capacity)
            self._limits.append(capacity.largest)
            self._fail_obstructed_tasks()
        self._provisioner.capacity = capacity

    def _joined(self, event: events.WorkerJoined) -> None:
        worker = self._pool.workers.get(event.worker)
        if worker is None or worker.stage != "starting":
            return
        self._pool.joined(worker)
        self._failed_starts = 0
        if event.probe_s:
            self._learner.probed(worker.node, event.probe_s)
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
        for attempt in list(worker.attempts.values()):
            error = f"its worker was lost: {event.reason}"
            self._finish(attempt, Report("lost", Usage(), error=error))
        self._failed_starts += worker.stage == "starting"
        if self._failed_starts >= MAX_FAILED_STARTS:
            self._end("failed", f"workers cannot start; on {worker.node}: {event.reason}")

    def _provision(self, *, urgent: bool) -> None:
        provisioner, now = self._provisioner, self.run.now
        due = now >= self._provisioned + _PROVISION_EVERY_S and self._graph.ready_count
        if provisioner is None or not (urgent or due):
            return
        self._provisioned = now
        if (nodes := provisioner.usable_nodes()) != self.run.nodes:
            self.run.nodes = nodes
            self.scheduler.nodes_changed()
            self._dispatch()
        demand = self.scheduler.demand()
        self._record_plan()
        provisioner.match(demand)
        if (reason := provisioner.why_waiting()) != self._waiting:
            self._waiting = reason
            self._commands.append(records.Waiting(reason))

    def _record_plan(self) -> None:
        if plan := self.scheduler.new_plan():
            self._commands.append(records.Planned(dict(plan)))

    def _end(self, outcome: records.Outcome, error: str = "") -> None:
        self.ended = True
        for attempt in list(self._attempts.values()):
            self._abort(attempt.task)
        for worker in list(self._pool.workers.values()):
            self._pool.end(worker, "the run has ended")
        self._commands.append(records.RunEnded(outcome, error))
