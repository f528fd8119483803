"""A journal, attempt by attempt."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from hiway_provenance.records import AttemptEnded, AttemptStarted, Record, TaskReady


class Attempt(NamedTuple):
    ready: TaskReady
    started: AttemptStarted
    ended: AttemptEnded | None


def attempts_in(journal: Iterable[Record]) -> Iterator[Attempt]:
    """In the order in which they ended, and then those that have not."""
    tasks: dict[int, TaskReady] = {}
    running: dict[int, Attempt] = {}
    for record in journal:
        if isinstance(record, TaskReady):
            tasks[record.task] = record
        elif isinstance(record, AttemptStarted):
            running[record.attempt] = Attempt(tasks[record.task], record, None)
        elif isinstance(record, AttemptEnded):
            yield running.pop(record.attempt)._replace(ended=record)
            if record.final:
                del tasks[record.task]
    yield from running.values()
