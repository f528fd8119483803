"""Writing a run in the formats of other tools."""

import os
import tempfile
from collections.abc import Iterator
from typing import BinaryIO

from hiway_provenance.values import File
from hiway_py.api.runs import Run
from hiway_py.errors import HiwayError, StorageError, describe, did_you_mean
from hiway_py.storage.paths import is_hdfs

FORMATS = ("ro-crate", "prov", "wfformat", "csv", "bundle")
_ARCHIVES = ("ro-crate", "bundle")


def export(run: Run, format: str, out: str | os.PathLike[str] | BinaryIO) -> None:
    """`out` is the path of a new file or, for the formats that are text, a binary stream."""
    format = format.lower()
    if format not in FORMATS:
        hint = did_you_mean(format, FORMATS) or f"the formats are {', '.join(FORMATS)}"
        raise HiwayError(f"there is no format `{format}`", hint=hint)
    if isinstance(out, str | os.PathLike):
        _write_new_file(run, format, os.fspath(out))
    elif format in _ARCHIVES:
        raise HiwayError(f"the format {format} is an archive", hint="name a file with --out")
    else:
        _write(run, format, out)


def _write_new_file(run: Run, format: str, path: str) -> None:
    if is_hdfs(path):
        raise HiwayError(f"--out {path}: an export can only be written to a local file")
    if os.path.lexists(path):
        raise HiwayError(f"{path} exists", hint="remove it, or choose another name")
    folder = os.path.dirname(path) or "."
    try:
        with tempfile.TemporaryDirectory(prefix=".incomplete-", dir=folder) as drafts:
            with open(f"{drafts}/export", "xb") as draft:
                _write(run, format, draft)
            os.link(draft.name, path)  # Unlike a rename, this never replaces a file.
    except OSError as error:
        ours = ".incomplete-" in str(error.filename)
        reason = error.strerror if ours else describe(error)
        raise HiwayError(f"cannot write {path}: {reason}") from None


def _write(run: Run, format: str, out: BinaryIO) -> None:
    # Every command imports this module, and few need the writers.
    from hiway_provenance.exports import (
        InexpressibleError,
        csv_trace,
        prov_json,
        ro_crate,
        wfformat,
    )
    from hiway_py.storage.bundle import write_bundle

    def read(file: File) -> Iterator[bytes]:
        try:
            yield from run.store.read(file)
        except OSError as error:
            raise StorageError(f"cannot read '{file.name}': {describe(error)}") from None

    if format == "bundle":
        write_bundle(run.folder, out)
        return
    run.folder.started()  # Raises if the journal has no beginning.
    history = run.history()
    try:
        if format == "ro-crate":
            ro_crate.write(history, read, out)
        else:
            writers = {"prov": prov_json.write, "wfformat": wfformat.write, "csv": csv_trace.write}
            writers[format](history, out)
    except InexpressibleError as error:
        raise HiwayError(f"cannot export run {run.id} as {format}: {error}") from None
