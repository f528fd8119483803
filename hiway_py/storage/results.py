"""Delivering the files of a run's answers to the user's folder."""

import copy
import os
import tempfile
from collections.abc import Sequence
from functools import reduce
from hashlib import file_digest
from operator import getitem
from pathlib import Path
from typing import Any

from hiway_provenance.records import QueryAnswered, ResultFile
from hiway_provenance.values import File
from hiway_py.errors import HiwayError
from hiway_py.storage.local import remove_tree
from hiway_py.storage.store import Store


def deliver(store: Store, answers: Sequence[QueryAnswered], numbered: bool, out: str) -> list[Any]:
    """Put each file under `out`, in folders that follow the records and lists around it.

    Returns the answers with a `Path` for each file. Nothing is ever overwritten.
    """
    values, targets = [], []
    for answer in answers:
        holder: Any = [copy.deepcopy(answer.value)]
        for result in answer.files:
            path = os.path.join(out, relative_path(answer, result, numbered))
            *way, last = [0, *result.position]
            reduce(getitem, way, holder)[last] = Path(path)
            if not os.path.lexists(path):
                targets.append((result.file, path))
            elif not _holds(path, result.file):
                raise HiwayError(f"{path} exists, and differs from the result that belongs there")
        values.append(holder[0])
    if targets:
        _fetch(store, targets, out)
    return values


def relative_path(answer: QueryAnswered, result: ResultFile, numbered: bool) -> str:
    folders, container = [f"query-{answer.query + 1}"] if numbered else [], answer.value
    for step in () if answer.flat else result.position:
        width = len(str(len(container) - 1))  # So that folders sort as the list does.
        folders.append(step if isinstance(step, str) else f"{step:0{width}}")
        container = container[step]
    return os.path.join(*folders, result.name)


def _fetch(store: Store, targets: Sequence[tuple[File, str]], out: str) -> None:
    os.makedirs(out, exist_ok=True)
    drafts = tempfile.mkdtemp(prefix=".incomplete-", dir=out)
    try:
        store.export(((file, f"{drafts}/{i}") for i, (file, _) in enumerate(targets)), {})
        for i, (_, path) in enumerate(targets):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            os.rename(f"{drafts}/{i}", path)
    finally:
        remove_tree(drafts)


def _holds(path: str, file: File) -> bool:
    if file.entries is not None:
        names = [entry.name for entry in file.entries]
        same_names = os.path.isdir(path) and sorted(os.listdir(path)) == names
        return same_names and all(_holds(f"{path}/{e.name}", e) for e in file.entries)
    if not os.path.isfile(path) or os.path.getsize(path) != file.size:
        return False
    with open(path, "rb") as existing:
        return file_digest(existing, "sha256").hexdigest() == file.hash
