"""What the client hands to the application master."""

import base64
import re

import msgspec
from msgspec import Struct

from hiway_py.storage.mounts import KEYTAB_REMEDY, HdfsAccess

KEY_FILE = "run.pem"
TRUST_FILE = "trusted.pem"  # Beside the code: it can be too long for a command line.


class Resource(Struct):
    """A file in HDFS that YARN puts into each container."""

    uri: str
    size: int
    modified_ms: int
    archive: bool


class Job(Struct):
    """Holds no secret: it is part of a command line. The rest is in the run's journal."""

    run: str
    store: str
    hdfs: HdfsAccess
    resources: dict[str, Resource]
    kerberos: bool

    def to_word(self) -> str:
        return base64.urlsafe_b64encode(msgspec.json.encode(self)).decode()

    @staticmethod
    def from_word(word: str) -> Job:
        return msgspec.json.decode(base64.urlsafe_b64decode(word), type=Job)


def staging_folder(store: str, run: str) -> str:
    return f"{store}/staging/{run}"


def essence(diagnostics: str) -> str:
    """What a container of ours had to say, out of all that YARN reports about its end."""
    ours = dict.fromkeys(re.findall(r"^hiway: (.*)$", diagnostics, re.MULTILINE))
    text = "\n".join(ours) or diagnostics.strip()
    if re.search(r"_DELEGATION_TOKEN.*(is expired|has expired|be found in cache)", text):
        return f"{text}\n{KEYTAB_REMEDY}"
    return text
