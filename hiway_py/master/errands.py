"""The master's commands that block. Each is done on another thread, and comes back as an event."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from functools import partial
from typing import Any, Protocol

from hiway_provenance import records
from hiway_py.background import Background
from hiway_py.config import Settings
from hiway_py.errors import HiwayError, describe
from hiway_py.master import events
from hiway_py.master.keeper import Keeper
from hiway_py.master.memory import Memory
from hiway_py.master.succession import Succession
from hiway_py.storage.claims import Claims
from hiway_py.storage.intake import InputIntake
from hiway_py.storage.results import Delivery
from hiway_py.storage.store import Store
from hiway_py.task import InputWanted

_RECALL_BATCH = 2000
_FEW_RECALLS = 16  # They take less time than waking a thread does.


Errand = InputWanted | events.Recall | events.ExchangeCounters


class Sender(Protocol):
    def hear(self, event: events.Event) -> None: ...

    def note_hashes(self, hashed: dict[str, str]) -> None: ...

    def soon[T](self, call: Callable[[T], None], argument: T) -> None: ...


class Errands:
    def __init__(
        self,
        sender: Sender,
        store: Store,
        started: records.RunStarted,
        settings: Settings,
        memory: Memory,
        keeper: Keeper,
        succession: Succession | None,
    ) -> None:
        self._sender, self._store, self._started = sender, store, started
        self._memory, self._keeper = memory, keeper
        self._look_up: Callable[[Sequence[events.Recall]], events.Recalled] = memory.recall
        self._most_at_once = 0 if succession else _FEW_RECALLS
        if succession:
            earlier_runs = memory.recall if started.resume else None
            self._look_up = partial(succession.recall, earlier_runs=earlier_runs)
        self._claims = Claims(store, started.run, settings.counters)
        self._exchange: Future[Any] | None = None
        self._recalls: list[events.Recall] = []
        self._is_recalling = self._is_over = False
        self.background = Background(8)

    def start(self, errands: Sequence[Errand]) -> None:
        for errand in errands:
            match errand:
                case events.Recall():
                    self._recalls.append(errand)
                case InputWanted(path):
                    self._find_input(path)
                case events.ExchangeCounters(returned, wanted):
                    self._exchange = self._offload(
                        partial(self._claims.exchange, returned, wanted),
                        lambda gained: self._sender.hear(events.CountersGained(gained)),
                    )
        if self._recalls and not self._is_recalling:
            self._recall()

    def deliver(
        self,
        answers: Sequence[records.QueryAnswered],
        ended: records.RunEnded,
        then: Callable[[records.RunEnded], None],
    ) -> None:
        def place() -> records.RunEnded:
            try:
                self._keeper.flush()
                Delivery(self._store, self._started, answers, self._started.out).carry_out()
            except (OSError, HiwayError) as error:
                return records.RunEnded("failed", f"cannot deliver the results: {describe(error)}")
            return ended

        self._offload(place, then)

    def stop(self) -> None:
        """No answer is heard from now on."""
        self._is_over = True

    def return_counters(self) -> None:
        """Blocks."""
        if self._exchange:
            wait([self._exchange])
            self._claims.withdraw()

    def _recall(self) -> None:
        """One batch at a time. Those that come up meanwhile form the next."""
        batch, self._recalls = self._recalls[:_RECALL_BATCH], self._recalls[_RECALL_BATCH:]
        self._is_recalling = True

        def tell(recalled: events.Recalled) -> None:
            self._sender.note_hashes(recalled.hashed)
            self._sender.hear(recalled)
            self._is_recalling = False
            self.start([])

        if len(batch) <= self._most_at_once and self._memory.are_plainly_new(batch):
            tell(self._look_up(batch))
        else:
            self._offload(partial(self._look_up, batch), tell)

    def _find_input(self, path: str) -> None:
        intake = InputIntake(self._store, self._started.run, self._memory.known_inputs)

        def tell(answer: records.InputFound | records.InputMissing) -> None:
            if isinstance(answer, records.InputFound):
                self._keeper.add_files([answer.file], intake.contents)
            self._sender.hear(answer)

        self._offload(partial(intake.look_up, path, self._started.workflow.data_dir), tell)

    def _offload[T](self, work: Callable[[], T], then: Callable[[T], None]) -> Future[T]:
        def resume(future: Future[T]) -> None:
            if isinstance(error := future.exception(), OSError | HiwayError):
                self._sender.hear(events.Halt("failed", describe(error)))
            elif not self._is_over:
                then(future.result())

        future = self.background.submit(work)
        future.add_done_callback(partial(self._sender.soon, resume))
        return future
