"""A CSV trace: one row for each attempt, and one for each reused task."""

import codecs
import csv
import re
from collections.abc import Iterator
from datetime import datetime
from typing import BinaryIO

import msgspec

from hiway_provenance.exports.common import Json, timestamp
from hiway_provenance.history import History
from hiway_provenance.tables.rows import AttemptRow, attempt_row

_COLUMNS = [
    *(name for name in AttemptRow.__struct_fields__ if name not in ("script", "log")),
    "place",
    "reused_run",
]
_FORMULA = re.compile(r"[\t\r\n]|\s*[-=+@\uff0d\uff1d\uff0b\uff20]")


def write(history: History, out: BinaryIO) -> None:
    # Text is always quoted, as a spreadsheet may also split cells at `;`.
    writer = csv.writer(codecs.getwriter("utf-8")(out), quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(_COLUMNS)
    writer.writerows([_cell(row.get(name)) for name in _COLUMNS] for row in _rows(history))


def _rows(history: History) -> Iterator[Json]:
    for number, task in history.tasks.items():
        place = str(task.ready.place)
        for attempt in task.attempts:
            yield msgspec.structs.asdict(attempt_row(history, task, attempt)) | {"place": place}
        if task.reused:
            yield {
                "run": history.started.run,
                "task": number,
                "function": task.ready.name,
                "ending": "reused",
                "place": place,
                "reused_run": task.reused.run,
            }


def _cell(value: object) -> object:
    if isinstance(value, datetime):
        return timestamp(value.timestamp())
    if isinstance(value, float):
        return round(value, 6)
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
