"""Turning the journals of ended runs into Parquet tables."""

from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain

lazy import pyarrow as pa
lazy import pyarrow.parquet as pq

from hiway_provenance.history import History
from hiway_provenance.records import RunStarted
from hiway_provenance.soundness import checked
from hiway_provenance.tables import VERSION
from hiway_py.api.stores import open_stores
from hiway_py.background import Background
from hiway_py.config import Settings
from hiway_py.config_files import load_settings
from hiway_py.errors import StorageError, describe
from hiway_py.storage.run_folder import RunFolder, run_ids
from hiway_py.storage.store import Store
lazy from hiway_provenance.tables import parquet, rows

_LAST_TABLE = "runs"  # A run that is in this table is in all the others.
_WRITERS = 8


@dataclass
class Compaction:
    tables: str  # The folder that has a folder for each table.
    added: list[str] = field(default_factory=list)
    present: int = 0  # The number of runs that were there already.
    unfinished: list[str] = field(default_factory=list)
    damaged: dict[str, str] = field(default_factory=dict)  # What is wrong, by run.


def compact(store: Store) -> Compaction:
    """Add every ended run that the tables lack. Safe to kill, and to call twice at once."""
    result = Compaction(f"{store.root}/tables/v{VERSION}")
    done = set(store.files.list(f"{result.tables}/{_LAST_TABLE}"))
    with closing(Background(_WRITERS)) as writers:
        for run in run_ids(store):
            if f"{run}.parquet" in done:
                result.present += 1
                continue
            try:
                tables = _encode(RunFolder(store, run))
            except (StorageError, OSError) as error:
                result.damaged[run] = describe(error)
                continue
            if tables is None:
                result.unfinished.append(run)
                continue
            files = {
                name: (f"{result.tables}/{name}/{run}.parquet", [tables[name]]) for name in tables
            }
            last = files.pop(_LAST_TABLE)
            for write in [writers.submit(store.files.write, *file) for file in files.values()]:
                write.result()
            store.files.write(*last)
            result.added.append(run)
    return result


def tables(settings: Settings | None = None) -> dict[str, pa.Table]:
    """The provenance of all ended runs in the store of the backend in force, as Arrow tables."""
    settings = settings or load_settings()
    ((store, _),) = open_stores(settings, settings.on, lambda _: None)
    folder, files = compact(store).tables, store.files
    found = {}
    for name in files.list(folder):
        parts = (part for part in files.list(f"{folder}/{name}") if part.endswith(".parquet"))
        contents = (pa.BufferReader(files.read_bytes(f"{folder}/{name}/{part}")) for part in parts)
        found[name] = pa.concat_tables(map(pq.read_table, contents))
    return found


def _encode(folder: RunFolder) -> dict[str, bytes] | None:
    """A file for each table, or None if the run has not both begun and ended."""
    records = folder.records()
    first = next(records, None)
    if not isinstance(first, RunStarted):
        return None
    with folder.folding():
        history = checked(History(chain([first], records)))
        if history.ended is None:
            return None
        return {name: parquet.encode(table, history) for name, table in rows.TABLES.items()}
