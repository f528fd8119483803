"""Writing a run in the formats of other tools."""

import os
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import BinaryIO

from hiway_provenance.values import File
from hiway_py.api.runs import Run
from hiway_py.backends.yarn.site import mounts_for
from hiway_py.errors import HiwayError, StorageError, describe, did_you_mean
from hiway_py.storage.filesystem import CHUNK
from hiway_py.storage.paths import is_hdfs
lazy from hiway_provenance.exports import (
    InexpressibleError,
    csv_trace,
    prov_json,
    ro_crate,
    wfformat,
)
lazy from hiway_py.storage.bundle import write_bundle

FORMATS = ("ro-crate", "prov", "wfformat", "csv", "bundle")
_ARCHIVES = ("ro-crate", "bundle")


def export(
    run: Run, format: str, out: str | os.PathLike[str] | BinaryIO, *, refer: bool = False
) -> None:
    """`out` is a new file, here or in HDFS, or for the formats that are text a binary stream.

    With `refer`, a bundle names the large inputs that were left in place, and does not hold them.
    """
    format = format.lower()
    if format not in FORMATS:
        hint = did_you_mean(format, FORMATS) or f"the formats are {', '.join(FORMATS)}"
        raise HiwayError(f"there is no format `{format}`", hint=hint)
    if refer and format != "bundle":
        raise HiwayError("only a bundle can refer to its inputs")
    write = partial(_write, run, format, refer)
    if isinstance(out, str | os.PathLike):
        (_write_to_hdfs if is_hdfs(os.fspath(out)) else _write_new_file)(write, os.fspath(out))
    elif format in _ARCHIVES:
        raise HiwayError(f"the format {format} is an archive", hint="name a file with --out")
    else:
        write(out)


def _write_to_hdfs(write: Callable[[BinaryIO], None], location: str) -> None:
    """Through a pipe, since this machine's disk may be far too small."""
    files = mounts_for(location).hdfs
    if files.status(location):
        raise HiwayError(f"{location} exists", hint="remove it, or choose another name")
    read_end, write_end = os.pipe()

    def produce() -> None:
        with open(write_end, "wb") as pipe:
            write(pipe)

    def chunks() -> Iterator[bytes]:
        yield from iter(partial(pipe.read, CHUNK), b"")
        produced.result()  # Before the file gets its name.

    with ThreadPoolExecutor(1) as thread, open(read_end, "rb") as pipe:
        produced = thread.submit(produce)
        files.write(location, chunks())


def _write_new_file(write: Callable[[BinaryIO], None], path: str) -> None:
    if os.path.lexists(path):
        raise HiwayError(f"{path} exists", hint="remove it, or choose another name")
    folder = os.path.dirname(path) or "."
    try:
        with tempfile.TemporaryDirectory(prefix=".incomplete-", dir=folder) as drafts:
            with open(f"{drafts}/export", "xb") as draft:
                write(draft)
            os.link(draft.name, path)  # Unlike a rename, this never replaces a file.
    except OSError as error:
        ours = ".incomplete-" in str(error.filename)
        reason = error.strerror if ours else describe(error)
        raise HiwayError(f"cannot write {path}: {reason}") from None


def _write(run: Run, format: str, refer: bool, out: BinaryIO) -> None:
    def read(file: File) -> Iterator[bytes]:
        try:
            yield from run.store.read(file)
        except OSError as error:
            raise StorageError(f"cannot read '{file.name}': {describe(error)}") from None

    if format == "bundle":
        write_bundle(run.folder, out, refer=refer)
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
