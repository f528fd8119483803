"""Drives the state machine in real time: messages become events, and commands are carried out."""

import asyncio
import math
import socket
import ssl
import time
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import wait
from contextlib import suppress
from typing import Protocol

from hiway_provenance import records
from hiway_provenance.digest import Digester
from hiway_provenance.estimates import Estimates
from hiway_provenance.records import InputFound, InputMissing, Record
from hiway_provenance.summary import Prospects, Summary
from hiway_provenance.values import files_in
from hiway_py import protocol
from hiway_py.config import Settings, from_data
from hiway_py.master import events
from hiway_py.master.errands import Errands
from hiway_py.master.events import Command, Event
from hiway_py.master.file_service import FileService
from hiway_py.master.finishing import run_on_finish
from hiway_py.master.keeper import Keeper
from hiway_py.master.learning import Learner
from hiway_py.master.log import RunLog
from hiway_py.master.memory import Memory
from hiway_py.master.plugins import load_scheduler
from hiway_py.master.state import Master
from hiway_py.master.succession import Succession
from hiway_py.master.switchboard import TICK_S, Switchboard
from hiway_py.storage.index import Index, write_digest
from hiway_py.storage.paths import is_hdfs
from hiway_py.storage.run_folder import RunFolder
from hiway_py.task import Workflow
from hiway_schedulers import Forecast

_FORESEE_EVERY_S = 0.9
_HANDSHAKE_S = 20.0
_FAREWELL_S, _FAREWELL_POLL_S = 5.0, 0.001
_ORDERS = (
    records.WorkerRequested,
    records.WorkerGranted,
    records.WorkerEnded,
    records.RunEnded,
    InputFound,
)


class Provider(Protocol):
    """Where workers come from. No method may block."""

    def start(self, post: Callable[[Event], None]) -> None:
        """Begin with a `Capacity` event. `post` may be called from any thread."""

    def request(self, request: records.WorkerRequested) -> None: ...

    def release(self, worker: int) -> None:
        """Withdraw the request, or give the worker's resources back."""

    def inquire(self, worker: int) -> None:
        """The worker's connection has closed: find out why soon, and post `WorkerLost`."""


class Driver:
    def __init__(
        self,
        folder: RunFolder,
        opening: Sequence[Record],
        workflow: Workflow,
        provider: Provider,
        number: int = 1,
    ) -> None:
        """`number` counts the masters that the run has had."""
        started = opening[0]
        assert isinstance(started, records.RunStarted)
        self._folder, self._provider, self._started = folder, provider, started
        self._settings = settings = from_data(started.settings, Settings)
        self._loop = asyncio.new_event_loop()
        self._files = FileService(folder, self.soon)
        self._digester = Digester()
        self._summary = self._digester.tally.summary
        inputs: list[InputFound | InputMissing] = []
        self._succession = self._catch_up(opening, number, inputs)

        self._past = Index(folder.store, ignoring=folder.run, ended_only=True)
        experience = self._past.experience({function.name for function in workflow.functions()})
        self._master = Master(
            *(workflow, settings, load_scheduler(started.scheduler)),
            Learner(Forecast(Estimates()), experience),
            resume=started.resume or number > 1,
            last_used=self._succession.last_used if self._succession else events.Numbers(),
            hands_over=True,
        )
        for answer in inputs:
            self._master.input_known(answer)

        welcome = self._welcome(workflow)
        self._switchboard = Switchboard(self, self._loop, settings, welcome, self._files)
        self._keeper = Keeper(folder, number, lambda error: self.post(events.Halt("failed", error)))
        self._log = RunLog(folder)
        memory = Memory(folder.store, started, workflow)
        self._errands = Errands(
            self, folder.store, started, settings, memory, self._keeper, self._succession
        )
        self._unhandled: list[Event] = []
        self._hashed: set[str] = set()
        self._is_flush_due = self._placing = False
        self._alarm: asyncio.TimerHandle | None = None
        self._began, self._foreseen = time.monotonic(), -math.inf
        self._ended = asyncio.Event()
        self._final: Summary | None = None

    def _catch_up(
        self, opening: Sequence[Record], number: int, inputs: list[InputFound | InputMissing]
    ) -> Succession | None:
        """Take in what the client, and any earlier master, has recorded."""

        def noted(record: Record) -> Record:
            self._digester.add(record)
            if isinstance(record, InputFound | InputMissing):
                inputs.append(record)
                self._files.allow(record)
            return record

        if number == 1:
            for record in opening:
                noted(record)
            return None
        self._folder.fence(number)
        with self._folder.folding():
            return Succession(self._folder.store, map(noted, self._folder.records()))

    def _welcome(self, workflow: Workflow) -> protocol.Welcome:
        settings, store = self._settings, self._folder.store
        languages = {function.language for function in workflow.functions()}
        interpreters = {each: getattr(settings.interpreters, each.lower()) for each in languages}
        return protocol.Welcome(
            *(self._folder.run, store.root, store.mounts.access, interpreters),
            *(settings.workers.cache * 2**20, self._started.fill_limit),
        )

    def serve(self, listener: socket.socket, address: str, tls: ssl.SSLContext | None) -> Summary:
        """Run to the end. When this returns, all that can be kept is durable."""
        self._loop.set_exception_handler(self._crashed)
        try:
            self._loop.run_until_complete(self._serve(listener, address, tls))
        finally:
            self._errands.background.close()
            self._loop.close()
        return self._summary

    def post(self, event: Event) -> None:
        """Safe from any thread."""
        self.soon(self.hear, event)

    def share_token(self, text: str) -> None:
        """Give all workers, now and later, this delegation token. Safe from any thread."""
        self.soon(self._switchboard.share_token, protocol.Token(text))

    def soon[T](self, call: Callable[[T], None], argument: T) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(call, argument)

    async def _serve(
        self, listener: socket.socket, address: str, tls: ssl.SSLContext | None
    ) -> None:
        accept = self._switchboard.accept
        server = await self._loop.create_server(
            accept,
            sock=listener,
            ssl=tls,
            ssl_handshake_timeout=_HANDSHAKE_S if tls else None,
            backlog=4096,
        )
        if self._summary.status == "running":
            loose_ends = self._succession.loose_ends() if self._succession else ()
            self._carry_out([records.MasterStarted(address), *loose_ends])
        else:  # The last master was lost between its last record and telling the backend.
            self._master.ended = True
            self._ended.set()
        self._provider.start(self.post)
        self._loop.call_soon(self._tick)
        submit = self._errands.background.submit
        indexed = submit(self._past.save)
        await self._ended.wait()
        digest = submit(write_digest, self._folder, self._digester.digest())
        self._keeper.close()
        self._errands.return_counters()
        summary = self._summary
        summary.prospects = Prospects()
        if self._keeper.error:
            summary.status, summary.error, summary.answers = "failed", self._keeper.error, []
        if command := self._settings.on_finish:
            await asyncio.wrap_future(
                submit(run_on_finish, command, self._started, summary, self._log)
            )
        logged = submit(self._log.close)
        self._final = summary
        self._switchboard.report_progress()
        self._loop.remove_reader(listener)
        for _ in range(round(_FAREWELL_S / _FAREWELL_POLL_S)):
            await asyncio.sleep(_FAREWELL_POLL_S)  # Also for a connection that is being accepted.
            if not self._switchboard.connections:
                break
        server.close()
        wait([digest, logged, indexed])

    def _crashed(self, _: asyncio.AbstractEventLoop, context: dict[str, object]) -> None:
        error = context.get("exception")
        if isinstance(error, Exception) and not isinstance(error, OSError):
            trace = "".join(traceback.format_exception(error))
            message = f"the master has hit a bug:\n{trace}"
            if not self._master.ended:
                self.hear(events.Halt("failed", message))
            elif not self._ended.is_set():
                self._carry_out([records.RunEnded("failed", message)])

    # Events

    def hear(self, event: Event) -> None:
        """What comes in one turn of the loop is handled together; the unurgent, with the next."""
        if isinstance(event, events.WorkerLost):
            event.peaks = self._switchboard.peaks(event.worker)
        self._unhandled.append(event)
        if not self._is_flush_due and not isinstance(event, events.DiskFree):
            self._is_flush_due = True
            self._loop.call_soon(self._flush)

    def finished(self, message: protocol.Finished) -> None:
        if not self._ended.is_set():
            self._keeper.add_files(files_in(message.report.outputs.values()), message.contents)
            if message.hashed:
                self.note_hashes(message.hashed)
        self.hear(events.AttemptFinished(message.attempt, message.report))

    def stop(self) -> None:
        if self._placing and not self._ended.is_set():
            self._carry_out([records.RunEnded("interrupted")])
        else:
            self.hear(events.Halt("interrupted"))

    def inquire(self, worker: int) -> None:
        self._provider.inquire(worker)

    def progress(self) -> Summary | None:
        if self._ended.is_set():
            return self._final
        if self._master.run.now > self._foreseen + _FORESEE_EVERY_S:
            self._foreseen = self._master.run.now
            self._summary.prospects = self._master.prospects(self._summary)
        return self._summary

    def _flush(self) -> None:
        happened, self._unhandled, self._is_flush_due = self._unhandled, [], False
        commands = self._master.handle(happened, time.monotonic() - self._began)
        self._carry_out(self._succession.translate(commands) if self._succession else commands)
        wait_s = self._master.run.alarm - self._master.run.now
        if wait_s < TICK_S and not self._master.ended:
            if self._alarm:
                self._alarm.cancel()
            self._alarm = self._loop.call_later(wait_s, self.hear, events.Tick())

    def _tick(self) -> None:
        if not self._ended.is_set():
            self._loop.call_later(TICK_S, self._tick)
            self._switchboard.tick()
            self._switchboard.report_progress()
            self.hear(events.Tick())

    def note_hashes(self, hashed: dict[str, str]) -> None:
        if new := {k: v for k, v in hashed.items() if k not in self._hashed}:
            self._hashed.update(new)
            self._carry_out([records.InputsHashed(new)])

    # Commands

    def _carry_out(self, commands: Sequence[Command]) -> None:
        recorded, doomed, errands, now = [], [], [], time.time()
        for command in commands:
            if isinstance(command, events.Send):
                self._switchboard.send(command.worker, self._with_contents(command).message)
            elif isinstance(command, events.SendAlong):
                command.sends = [*map(self._with_contents, command.sends)]
                self._switchboard.send_along(command)
            elif isinstance(command, events.Discard):
                doomed += command.files
            elif not isinstance(command, Record):
                errands.append(command)
            elif isinstance(command, records.RunEnded) and self._has_results_to_place():
                self._place_results(command)
            else:
                command.time = now
                recorded.append(command)
                self._digester.add(command)
                self._log.add(command)
                if isinstance(command, _ORDERS):
                    self._order(command)
        if recorded:
            self._keeper.add_records(recorded)
        if doomed:
            self._keeper.discard(doomed)
        if errands:
            self._errands.start(errands)

    def _with_contents(self, send: events.Send) -> events.Send:
        if isinstance(send.message, protocol.Launch) and send.message.inputs:
            send.message.contents = self._keeper.contents_for(send.message.inputs.values())
        return send

    def _order(self, record: Record) -> None:
        match record:
            case records.WorkerRequested(outside=False):
                self._provider.request(record)
            case records.WorkerGranted():
                self._switchboard.granted(record)
            case records.WorkerEnded():
                self._switchboard.ended(record)
                self._provider.release(record.worker)
            case InputFound():
                self._files.allow(record)
            case records.RunEnded():
                self._errands.stop()
                self._ended.set()

    def _has_results_to_place(self) -> bool:
        has_files = any(answer.files for answer in self._summary.answers)
        wanted_by_hook = bool(self._settings.on_finish) and self._started.backend == "local"
        return (is_hdfs(self._started.out) or wanted_by_hook) and has_files and not self._placing

    def _place_results(self, ended: records.RunEnded) -> None:
        """Results for HDFS are written from here, so that they pass through no client."""
        self._placing = True
        if ended.outcome == "interrupted":
            self._carry_out([ended])
        else:
            reason = f"its results are being written to {self._started.out}"
            self._carry_out([records.Waiting({"": reason})])
            self._errands.deliver(
                self._summary.answers, ended, lambda last: self._carry_out([last])
            )
