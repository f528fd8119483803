"""Reading the text files that users write."""

from hiway_provenance.records import Source
from hiway_py.errors import HiwayError

MAX_SOURCE_BYTES = 64 * 2**20


def read_source(path: str) -> Source:
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_SOURCE_BYTES + 1)
    except (OSError, ValueError) as error:
        raise HiwayError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
    if len(data) > MAX_SOURCE_BYTES:
        raise HiwayError(f"{path} is larger than the limit of {MAX_SOURCE_BYTES >> 20} MB")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise HiwayError(
            f"{path} is not UTF-8 text (line {line})", hint="save it as UTF-8"
        ) from None
    return Source(path, text.replace("\r\n" if "\n" in text else "\r", "\n"))
