"""Packs what containers need into archives that are named by their content.

Pure Python goes into zip files inside them: a NodeManager sets the mode of each file that it
unpacks, at worst with one process a file.
"""

import importlib.machinery
import importlib.util
import io
import marshal
import os
import re
import shlex
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass, field
from hashlib import file_digest, sha256
lazy import tarfile
lazy import zipfile

from hiway_provenance.records import SchedulerCode
from hiway_py import web
from hiway_py.backends.yarn.job import TRUST_FILE
from hiway_py.config import Yarn
from hiway_py.errors import HiwayError

_OWN_PACKAGES = ("hiway_py", "hiway_schedulers", "hiway_provenance")
_PURE_LIBRARIES = ("py4j", "hdfs", "six", "requests", "urllib3", "idna", "loguru")
_LIBRARIES_WITH_FILES = ("msgspec", "certifi")
_NEVER_NEEDED = re.compile(
    r"__pycache__|tests?|(site|dist)-packages|config-.*|lib-dynload|sitecustomize\.py|ensurepip"
    r"|idlelib|tkinter|turtledemo|lib2to3|pydoc_data|distutils|venv|curses|sqlite3|dbm"
    r"|(_test|_ctypes_test|_?xx|_tkinter|_curses|_sqlite|_g?dbm|readline|nis|_crypt).*\.so"
)
_C_LIBRARY = re.compile(r"(ld-.*|lib(c|m|dl|rt|util|pthread|resolv))\.so.*")
_REMEDY = (
    "this node cannot run the Python that hiway was told to use, or shipped; under [yarn], set"
    " `python` to a Python 3.15 or later on the nodes, or `python_archive` to a packed one, with"
    " msgspec installed"
)
_START = """\
export HIWAY_REMEDY={remedy}
{prepare}
if ! problem=$({python} -I -S -c '' 2>&1); then
    printf '%s\\n' "$problem" "$HIWAY_REMEDY" | sed 's/^/hiway: /' >&2
    exit 1
fi
exec {python} {flags} -X utf8 hiway/boot.py "$@"
"""


@dataclass
class Archive:
    """Maps each name inside the archive to the local file that it comes from."""

    label: str
    files: dict[str, str] = field(default_factory=dict)
    texts: dict[str, str] = field(default_factory=dict)
    zip_name: str = ""
    zipped: dict[str, str] = field(default_factory=dict)

    def name(self) -> str:
        digest = sha256(repr((self.zip_name, self.texts, importlib.util.MAGIC_NUMBER)).encode())
        for name, path in (*self.files.items(), *self.zipped.items()):
            with open(path, "rb", buffering=0) as file:
                digest.update(os.fsencode(name) + sha256(file.readall()).digest())
        return f"{self.label}-{digest.hexdigest()[:32]}.tar.gz"

    def pack(self) -> bytes:
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1) as tar:
            for name, content in self._members():
                member = tarfile.TarInfo(name)
                member.size, member.mode = len(content), 0o755
                tar.addfile(member, io.BytesIO(content))
        return packed.getvalue()

    def _members(self) -> Iterator[tuple[str, bytes]]:
        for name, text in self.texts.items():
            yield name, text.encode()
        for name, path in self.files.items():
            with open(path, "rb") as file:
                yield name, file.read()
            if name.endswith(".py"):
                yield importlib.util.cache_from_source(name), _compiled(path)
        zipped = io.BytesIO()
        with zipfile.ZipFile(zipped, "w", strict_timestamps=False) as modules:
            for name, path in self.zipped.items():
                modules.write(path, name)
                if name.endswith(".py"):
                    modules.writestr(f"{name}c", _compiled(path))
        yield self.zip_name, zipped.getvalue()


def code_archive(
    settings: Yarn, scheduler: SchedulerCode, py4j_jar: str, trusted: str = ""
) -> Archive:
    """hiway, the libraries that the master and the workers import, and the scheduler."""
    archive = Archive("hiway", zip_name="code.zip", texts={"start.sh": _start_script(settings)})
    archive.texts[TRUST_FILE] = trusted
    archive.files["boot.py"] = os.path.join(os.path.dirname(__file__), "boot.py")
    archive.files["py4j.jar"] = py4j_jar
    for package in (*_OWN_PACKAGES, *_PURE_LIBRARIES):
        archive.zipped |= {name: path for name, path in _module(package) if name.endswith(".py")}
    archive.zipped |= _walk(f"{os.path.dirname(web.__file__)}/assets", "hiway_py/web/assets/")
    # A scheduler that is one file travels in the journal instead.
    plugin = _OWN_PACKAGES[0] if scheduler.source else re.split(r"[.:]", scheduler.reference)[0]
    for package in dict.fromkeys((*_LIBRARIES_WITH_FILES, plugin)):
        if package not in _OWN_PACKAGES:
            archive.files |= {f"libraries/{name}": path for name, path in _module(package)}
    return archive


def interpreter_archive() -> Archive:
    """This interpreter with its standard library, and all it links to but the C library."""
    if sys.platform != "linux":
        raise HiwayError(f"a Python for {sys.platform} cannot run on the nodes", hint=_REMEDY)
    library = f"{sys.platlibdir}/python{sys.version_info.major}"
    archive = Archive("python", zip_name=f"{library}{sys.version_info.minor}.zip")
    standard, folder = sysconfig.get_path("stdlib"), f"{library}.{sys.version_info.minor}"
    archive.zipped = {name: path for name, path in _walk(standard, "") if name.endswith(".py")}
    archive.files["bin/python3"] = os.path.realpath(sys.executable)
    archive.files |= _walk(extensions := f"{standard}/lib-dynload", f"{folder}/lib-dynload/")
    for name, path in _linked_libraries(extensions):
        if not _C_LIBRARY.fullmatch(name):
            archive.files[f"shared/{name}"] = path
    archive.files[f"{folder}/os.py"] = os.__file__  # By this file Python recognises its home.
    return archive


def user_archive_name(path: str) -> str:
    suffix = re.search(r"\.(tar\.gz|tgz|tar|zip)$", path)
    if suffix is None:
        raise HiwayError(f"`yarn.python_archive` must be a .tar.gz, .tgz, .tar or .zip: {path}")
    with open(path, "rb") as file:
        return f"python-{file_digest(file, 'sha256').hexdigest()[:32]}{suffix[0]}"


def _linked_libraries(extensions: str) -> list[tuple[str, str]]:
    """Of the interpreter and its extension modules. `ldd` would take five processes for each."""
    modules = " ".join(name for name, _ in _walk(extensions, "./") if name.endswith(".so"))
    listing = subprocess.run(
        [os.path.realpath(sys.executable), "-c", ""],
        cwd=extensions,  # The loader would split a whole path at its spaces.
        env=os.environ | {"LD_TRACE_LOADED_OBJECTS": "1", "LD_PRELOAD": modules},
        capture_output=True,
        text=True,
    ).stdout
    return sorted(re.findall(r"^\s+([^/\s]+) => (/.*) \(", listing, re.MULTILINE))


def _start_script(settings: Yarn) -> str:
    prepare, flags = 'export HIWAY_LIBRARY_PATH="${LD_LIBRARY_PATH-}"', "-I"
    if settings.python_archive:
        python = f"python/{settings.python or 'bin/python3'}"
    elif settings.python:
        python = settings.python
    else:
        python, flags = "python/bin/python3", "-I -S"
        prepare += '\nexport LD_LIBRARY_PATH="$PWD/python/shared"'
    remedy = shlex.quote(_REMEDY)
    return _START.format(remedy=remedy, prepare=prepare, python=shlex.quote(python), flags=flags)


def _module(name: str) -> Iterator[tuple[str, str]]:
    spec = importlib.util.find_spec(name)
    assert spec is not None
    for folder in spec.submodule_search_locations or ():
        yield from _walk(folder, f"{name}/")
    if not spec.submodule_search_locations and spec.origin:
        yield os.path.basename(spec.origin), spec.origin


def _walk(folder: str, prefix: str) -> Iterator[tuple[str, str]]:
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if _NEVER_NEEDED.fullmatch(entry.name):
            continue
        if entry.is_dir():
            yield from _walk(entry.path, f"{prefix}{entry.name}/")
        elif entry.is_file():
            yield prefix + entry.name, entry.path


def _compiled(path: str) -> bytes:
    """A .pyc that is used without a look at its source. Nodes cannot write their own."""
    code = importlib.machinery.SourceFileLoader("module", path).get_code("module")
    unchecked_hash = (1).to_bytes(4, "little") + bytes(8)
    return importlib.util.MAGIC_NUMBER + unchecked_hash + marshal.dumps(code)
