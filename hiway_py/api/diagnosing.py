"""Finding out what stands between this client and a run on YARN."""

import os
import re
import shlex
import threading
from collections.abc import Callable
from concurrent.futures import wait
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import asdict, replace

from hiway_py.api.starting import prepare, start
from hiway_py.background import Background
from hiway_py.config import Settings, TaskTable, Workers
from hiway_py.config_files import load_settings
from hiway_py.errors import HiwayError, describe
lazy from hiway_py.backends.yarn.diagnosis import Examination

_CLEAR_UP_S = 30.0
_POLL_S = 0.2
_NEEDS_KERBEROS = re.compile("SIMPLE authentication is not enabled|demands Kerberos")
_NODES = "the nodes must have Bash and Java, and reach each other and WebHDFS"
_CONFIGURATION = "set HADOOP_CONF_DIR to the folder with this cluster's own *-site.xml files"


class Finding(Struct):
    check: str
    status: Literal["ok", "failed", "skipped"]
    detail: str
    remedy: str = ""


class _Check(NamedTuple):
    name: str
    needs: list[str]
    carry_out: Callable[[], str]
    remedy: str  # Unless the error has a better one.


def doctor(
    settings: Settings | None = None,
    *,
    timeout_s: float = 60.0,
    on_finding: Callable[[Finding], None] = lambda _: None,
) -> list[Finding]:
    """Check all that a run on YARN needs. Each check may take `timeout_s`."""
    settings = settings or load_settings()
    exam, probe = Examination(settings), _Probe(settings)
    checks = [
        _Check("Java", [], exam.java, "install Java, and set JAVA_HOME or put `java` on PATH"),
        _Check("configuration", [], exam.configuration, _CONFIGURATION),
        _Check(
            *("Hadoop", ["Java", "configuration"], exam.hadoop),
            "`hadoop classpath` must list Hadoop's jars, and this Java be new enough for them",
        ),
        _Check(
            *("Kerberos", ["Hadoop"], exam.kerberos),
            "`klist` must show a valid ticket, and `hdfs dfs -ls` must work with it",
        ),
        _Check(
            *("ResourceManager", ["Kerberos"], exam.resource_manager),
            "is it running, and within reach from here? Its address is in yarn-site.xml",
        ),
        _Check("queue", ["ResourceManager"], exam.queue, "name another with `yarn.queue`"),
        _Check(
            *("NameNode", ["Kerberos"], exam.name_node),
            "WebHDFS must answer at the address in hdfs-site.xml, and `yarn.store` be yours to use",
        ),
        _Check(
            *("DataNode", ["NameNode"], exam.data_node),
            "this machine must reach each DataNode's web port, and HDFS be out of safe mode",
        ),
        _Check(
            *("container", ["queue", "DataNode"], lambda: probe.run(exam.scratch)),
            "the queue must take your applications and have room; if it is busy, raise --timeout",
        ),
        _Check("interpreters", ["container"], probe.interpreters, ""),
    ]
    findings: dict[str, Finding] = {}
    try:
        for check in checks:
            unmet = [findings[name] for name in check.needs if findings[name].status != "ok"]
            if not unmet:
                finding = _carry_out(check, timeout_s, probe)
            elif unmet[0].status == "failed":
                finding = Finding(check.name, "skipped", f"needs {unmet[0].check}")
            else:
                finding = replace(unmet[0], check=check.name)
            on_finding(findings.setdefault(check.name, finding))
    finally:
        remedy = f"kill any application `hiway doctor`, and delete {exam.scratch}"
        last = _Check("clearing up", [], exam.clear_up, remedy)
        finding = _carry_out(last, _CLEAR_UP_S, probe)
        if finding.status == "failed":
            on_finding(findings.setdefault(last.name, finding))
    return list(findings.values())


def _carry_out(check: _Check, timeout_s: float, probe: _Probe) -> Finding:
    """On a thread of its own, which is left behind if it hangs."""
    background = Background(1)
    outcome = background.submit(check.carry_out)
    try:
        wait([outcome], timeout_s)
    finally:
        if probe.is_running:  # It has an application to take back.
            probe.given_up.set()
            wait([outcome], _CLEAR_UP_S)
        background.close()
    if not outcome.done():
        return Finding(check.name, "failed", f"no answer in {timeout_s:g} s", check.remedy)
    try:
        return Finding(check.name, "ok", outcome.result())
    except (HiwayError, OSError) as error:
        detail, remedy = describe(error), getattr(error, "hint", "") or check.remedy
        return Finding(
            check.name,
            "failed",
            detail,
            _CONFIGURATION if _NEEDS_KERBEROS.search(detail) else remedy,
        )


class _Probe:
    """A real run of one task, in a store of its own."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._programs = {
            language: shlex.split(command)[0]
            for language, command in asdict(settings.interpreters).items()
        }
        self.is_running = False
        self.given_up = threading.Event()

    def run(self, store: str) -> str:
        self.is_running = True
        try:
            self._answer = self._run(store)
        finally:
            self.is_running = False
        yarn = self._settings.yarn
        python = yarn.python_archive or yarn.python or "the Python that hiway ships"
        return f"a master and a worker ran with {python}"

    def interpreters(self) -> str:
        found = [name for name, each in self._programs.items() if each in self._answer["found"]]
        lacking = ", ".join(name for name in self._programs if name not in found) or "none"
        return f"{self._answer['node']} has {', '.join(found)}\nit lacks {lacking}"

    def _run(self, store: str) -> dict[str, str | list[str]]:
        given, every_task = self._settings, self._settings.for_task("*")
        settings = Settings(
            on="yarn",
            yarn=replace(given.yarn, store=store, group="", name="hiway doctor"),
            workers=Workers(cores=1, memory_per_core=given.workers.memory_per_core),
            interpreters=given.interpreters,
            tasks={"probe": TaskTable(env=every_task.env, archive=every_task.archive or None)},
        )
        workflow = os.path.join(os.path.dirname(__file__), "probe.cfl")
        parameters = {"programs": list(self._programs.values())}
        with start(prepare(workflow, parameters, settings=settings, out=f"{store}/out")) as run:
            try:
                while (summary := run.status()).status == "running":
                    if self.given_up.wait(_POLL_S):
                        reasons = "; ".join(summary.waiting.values()) or "it was still starting"
                        raise HiwayError(f"the probe did not end in time: {reasons}")
            finally:
                run.cancel()
            if summary.status == "succeeded":
                answer: dict[str, str | list[str]] = run.result().values[0]
                return answer
        message, hint = summary.error or f"the probe was {summary.status}", ""
        if summary.failures:
            message, hint = summary.failures[0].failure.message, summary.failures[0].failure.hint
        # A container that cannot start Python says what to do in its last words.
        message, *advice = re.split(r"; (?=under \[yarn\])", message, maxsplit=1)
        raise HiwayError(message, hint="".join(advice) or hint or _NODES)
