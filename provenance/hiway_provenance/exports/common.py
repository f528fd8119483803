"""What the formats have in common."""

import posixpath
from typing import Any

import msgspec

from hiway_provenance.history import History, TaskHistory
from hiway_provenance.tables.rows import as_json, moment
from hiway_provenance.values import File

Json = dict[str, Any]


class FileNumbers:
    """Numbers the files of a run from 1, so that two of one name stay apart."""

    def __init__(self) -> None:
        self._numbers: dict[tuple[str, ...], int] = {}

    def of(self, file: File) -> int:
        return self._numbers.setdefault(file.identity, len(self._numbers) + 1)


def predecessors(history: History, task: TaskHistory) -> list[int]:
    """The tasks that made its arguments, and the one that showed it to be needed."""
    candidates = dict.fromkeys([*task.ready.parents, task.ready.after])
    return [each for each in candidates if each is not None and each in history.tasks]


def workflow_name(history: History) -> str:
    return posixpath.basename(history.started.workflow.sources[-1].path)


def timestamp(time: float) -> str:
    return moment(time).isoformat(timespec="milliseconds")


def known(facts: Json) -> Json:
    return {name: value for name, value in facts.items() if value is not None}


def literal(value: object) -> str | bool:
    """Lists and records become JSON text: to PROV and JSON-LD, a list has no order or repeats."""
    return value if isinstance(value, str | bool) else as_json(value)


def encode_json(document: Json) -> bytes:
    return msgspec.json.format(msgspec.json.encode(document), indent=1) + b"\n"
