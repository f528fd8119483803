"""Finding Hadoop as its own tools do, and reading its configuration without a JVM."""

import os
import pwd
import re
import shutil
import subprocess
from functools import cached_property
from xml.etree import ElementTree

from msgspec.structs import replace

from hiway_py.config import Settings, Yarn
from hiway_py.errors import HiwayError
from hiway_py.storage.mounts import RUN_PATIENCE_S, HdfsAccess, Mounts
from hiway_py.storage.paths import HDFS, is_hdfs
from hiway_py.storage.store import Store
lazy from hiway_py.backends.yarn.secure_site import SecureSite, secure_site

_FILES = ("core-site.xml", "hdfs-site.xml", "yarn-site.xml")
_INCLUDE = "{http://www.w3.org/2001/XInclude}include"
_MAX_DEPTH = 20  # Of variables and includes. Hadoop has the same limit for variables.
_HINT = (
    "set HADOOP_CONF_DIR to the folder with core-site.xml and yarn-site.xml; to try hiway"
    ' without a cluster, run `hiway cluster start` and then `eval "$(hiway cluster env)"`'
)


class NoHadoopError(HiwayError):
    """There is no cluster, as opposed to one that is out of order."""


def find_site() -> Site:
    if named := os.environ.get("HADOOP_CONF_DIR"):
        if not os.path.isfile(os.path.join(named, _FILES[0])):
            raise HiwayError(f"HADOOP_CONF_DIR is {named}, which has no {_FILES[0]}", hint=_HINT)
        return Site(named)
    for folder in _classpath().split(os.pathsep) if _hadoop_command() else ():
        if os.path.isfile(os.path.join(folder, _FILES[0])):
            return Site(folder)
    raise NoHadoopError("no Hadoop configuration was found", hint=_HINT)


def open_store(settings: Settings, site: Site | None = None) -> Store:
    access, root = (site or find_site()).hdfs_access(settings.yarn), settings.yarn.store.rstrip("/")
    hdfs = Mounts(access).hdfs
    if not is_hdfs(root):
        root = HDFS + root if root.startswith("/") else f"{hdfs.home()}/{root}"
    # A store stays shared once it is, whatever the settings of the next user say.
    shared_with = hdfs.shared_with(root)
    group = settings.yarn.group or shared_with
    # HDFS has just answered, so a silence from here on is likely to be a restart or a failover.
    access = replace(access, replication=settings.yarn.replication, group=group)
    mounts = Mounts(access, RUN_PATIENCE_S)
    return Store(hdfs.qualified(root), mounts)


def mounts_for(*locations: str) -> Mounts:
    return Mounts(find_site().hdfs_access() if any(map(is_hdfs, locations)) else None)


class Site:
    def __init__(self, folder: str) -> None:
        self.folder = os.path.abspath(folder)
        self._values: dict[str, str] = {}
        for name in _FILES:
            self._load(os.path.join(self.folder, name), 0)

    def get(self, key: str, default: str = "") -> str:
        def substitute(variable: re.Match[str]) -> str:
            name, _, fallback = variable[1].partition(":-")
            if name.startswith("env."):
                return os.environ.get(name[4:]) or fallback
            return self._values.get(name, variable[0])

        value = self._values.get(key) or default
        for _ in range(_MAX_DEPTH):
            value = re.sub(r"\$\{([^${}\s]+)\}", substitute, value)
        return value

    @cached_property
    def classpath(self) -> str:
        return os.pathsep.join([self.folder, _classpath()])

    def fill_limit(self) -> float:
        """A little below the share of a disk beyond which a NodeManager calls it bad."""
        key = "yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage"
        return float(self.get(key, "90").rstrip("fF")) / 100 - 0.02

    def resource_managers(self) -> list[str]:
        key = "yarn.resourcemanager"
        has_standbys = self.get(f"{key}.ha.enabled").lower() == "true"
        suffixes = [f".{each}" for each in self._list(f"{key}.ha.rm-ids")] if has_standbys else [""]
        return [
            self.get(f"{key}.address{each}", f"{self.get(f'{key}.hostname{each}', '0.0.0.0')}:8032")
            for each in suffixes
        ]

    def secure(self) -> SecureSite | None:
        kerberos = self.get("hadoop.security.authentication").lower() == "kerberos"
        if not kerberos and not self._https:
            return None
        tickets = os.environ.get("KRB5CCNAME", "")
        return secure_site(self.folder, tickets, self.classpath, kerberos, self._https)

    def hdfs_access(self, settings: Yarn | None = None) -> HdfsAccess:
        default = self.get("fs.defaultFS", self.get("fs.default.name", "file:///"))
        if not is_hdfs(default):
            raise NoHadoopError(
                f"fs.defaultFS in {self.folder} is {default}, not an HDFS cluster", hint=_HINT
            )
        authority = default[len(HDFS) :].partition("/")[0]
        scheme, port = ("https", 9871) if self._https else ("http", 9870)
        key = f"dfs.namenode.{scheme}-address"
        namenodes = self._list(f"dfs.ha.namenodes.{authority}")
        urls = []
        for suffix in [f".{authority}.{each}" for each in namenodes] or [f".{authority}"]:
            address = self.get(key + suffix, self.get(key, f"0.0.0.0:{port}"))
            host = self.get(f"dfs.namenode.rpc-address{suffix}", authority).partition(":")[0]
            urls.append(f"{scheme}://{address.replace('0.0.0.0:', f'{host}:')}")
        secure = self.secure()
        trusted = secure.trusted if secure else ""
        if secure is None or (login := secure.login) is None:
            user = os.environ.get("HADOOP_USER_NAME") or pwd.getpwuid(os.getuid()).pw_name
            return HdfsAccess(authority, tuple(urls), user, trusted=trusted)
        if settings and settings.keytab:
            login.use_keytab(settings)
        return HdfsAccess(authority, tuple(urls), login.user, None, "", login.token_file, trusted)

    @property
    def _https(self) -> bool:
        return self.get("dfs.http.policy").upper() == "HTTPS_ONLY"

    def _list(self, key: str) -> list[str]:
        return self.get(key).replace(",", " ").split()

    def _load(self, path: str, depth: int) -> None:
        if not os.path.exists(path) or depth > _MAX_DEPTH:
            return
        try:
            document = ElementTree.parse(path)
        except (OSError, ElementTree.ParseError) as error:
            raise HiwayError(f"cannot read Hadoop's {path}: {error}") from None
        for element in document.iter():
            if element.tag == _INCLUDE:
                self._load(os.path.join(os.path.dirname(path), element.get("href", "")), depth + 1)
            elif element.tag == "property":
                name, value = (element.findtext(k) or element.get(k, "") for k in ("name", "value"))
                self._values[name.strip()] = value.strip()


def _hadoop_command() -> str | None:
    home = os.environ.get("HADOOP_HOME")
    return shutil.which("hadoop") or (shutil.which(f"{home}/bin/hadoop") if home else None)


def _classpath() -> str:
    command = _hadoop_command()
    if command is None:
        raise HiwayError(
            "the `hadoop` command was not found, and hiway needs `hadoop classpath`",
            hint="put it on PATH, or set HADOOP_HOME",
        )
    done = subprocess.run(
        [command, "classpath"], stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    if done.returncode or not done.stdout.strip():
        raise HiwayError(f"`hadoop classpath` failed: {done.stderr.strip()}")
    return done.stdout.strip().rpartition("\n")[2]
