"""A slot is a process that runs one attempt after another.

It outlives its worker just long enough to end the task, so a task cannot outlive them both.
"""

import os
import shlex
import shutil
import signal
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache, partial
from typing import NamedTuple

from hiway_provenance.records import Report, Usage
from hiway_py.errors import HiwayError, TaskError, describe
from hiway_py.protocol import (
    Channel,
    DoorOpen,
    Exited,
    Finished,
    Launch,
    Prefetch,
    Prefetched,
    Welcome,
    connect,
)
from hiway_py.storage.local import LocalFileSystem
from hiway_py.storage.mounts import RUN_PATIENCE_S, Mounts
from hiway_py.storage.store import Store
from hiway_py.worker.bench import Bench, remove_bench, short_link
from hiway_py.worker.bindings import binding_for
from hiway_py.worker.bindings.base import Call
from hiway_py.worker.cache import NodeCache
from hiway_py.worker.disk import DiskWatch, hindrance
from hiway_py.worker.home import package_variables
from hiway_py.worker.memory import kernel_kills
from hiway_py.worker.processes import Outcome, Supervisor
from hiway_py.worker.sandbox import Sandbox
from hiway_py.worker.software import Software
lazy from hiway_py.worker.remote_files import MountsThroughMaster
lazy from hiway_py.worker.spanning.setting_up import Place, door

_SCRIPT_CHARACTERS = 64 * 1024


class Site(NamedTuple):
    """What a backend tells its workers about the machine they are on."""

    scratch: str  # A folder that is the worker's to fill and delete.
    cache: str  # On the same device; shared by the run's workers on this node.
    environment: Mapping[str, str]  # For tasks.
    own_environment: Mapping[str, str]  # In which this interpreter starts.
    base_dir: str  # Where a relative path to an interpreter starts.
    in_container: bool  # With a limit on its memory, and none of the user's packages.
    master: str = ""
    key_file: str | None = None
    is_outside: bool = False

    @property
    def host(self) -> str:
        """Where other nodes reach this one."""
        return self.environment.get("NM_HOST", "")


@cache
def find_interpreter(setting: str, search_path: str | None, base_dir: str) -> list[str] | None:
    program, *arguments = shlex.split(setting)
    if "/" in program:
        program = os.path.join(base_dir, os.path.expanduser(program))
    folders = (search_path or os.defpath).split(os.pathsep)
    found = shutil.which(program, path=os.pathsep.join(os.path.join(base_dir, f) for f in folders))
    return [found, *arguments] if found else None


def missing_interpreter(language: str, setting: str) -> TaskError:
    return TaskError(
        f"the {language} interpreter `{setting}` was not found",
        hint=f"install it, or set `{language.lower()}` under [interpreters] in hiway.toml",
    )


def log_so_far(folder: str, attempt: int) -> str:
    with suppress(OSError):
        return LocalFileSystem().read_bytes(f"{folder}/{attempt}.log").decode()
    return ""


class Slot:
    def __init__(self, worker: Channel, welcome: Welcome, site: Site, folder: str) -> None:
        self._worker = worker
        self._welcome = welcome
        self._site = site
        self._folder = folder
        self._store = Store(welcome.store, _mounts(welcome, site))
        self._cache = NodeCache(site.cache, self._store, welcome.cache_bytes, welcome.fill_limit)
        self._software = Software(f"{site.cache}-software", self._store, site.own_environment)
        self._kernel_kills = kernel_kills()
        self._supervisor = Supervisor(worker.socket.fileno())
        self._bench = Bench(folder)
        packages = {} if site.in_container else package_variables(site.environment)
        self._environment = {**packages, **site.environment}

    def serve(self) -> None:
        signal.signal(signal.SIGTERM, _exit)
        try:
            self._bench.set_up()
            self._environment |= {"HOME": self._bench.home, "TMPDIR": self._bench.tmp}
            for launch in self._worker:
                if isinstance(launch, Prefetch):
                    self._prefetch(launch)
                if not isinstance(launch, Launch):  # A `Release` has done its work by arriving.
                    continue
                path = self._bench.sandbox
                sandbox = Sandbox(path, launch, self._store, self._cache, self._welcome.run)
                report = self._attempt(launch, sandbox)
                contents = sandbox.contents if report.ending == "succeeded" else {}
                self._worker.send(Finished(launch.attempt, report, contents, self._store.hashed))
                self._store.hashed = {}
                self._bench.tidy()
        except ConnectionError:
            pass
        finally:
            remove_bench(self._folder)

    def _prefetch(self, prefetch: Prefetch) -> None:
        with suppress(OSError, HiwayError):  # The task meets the same fault, and reports it.
            for file in prefetch.files:
                self._cache.prefetch(file)
        self._store.hashed = {}
        self._worker.send(Prefetched())

    def _attempt(self, launch: Launch, sandbox: Sandbox) -> Report:
        report = Report("failed", Usage())
        binding = binding_for(launch.function.language)
        script_path = f"{self._folder}/{binding.script_name}"
        call = Call(launch.function, launch.arguments, script_path, self._bench.reply)
        script = ""
        try:
            script = binding.script(call)
            self._run(launch, sandbox, call, script, report)
        except (OSError, HiwayError) as error:
            report.error, report.hint = describe(error), getattr(error, "hint", "")
            if isinstance(error, OSError):
                report.ending = hindrance(error) or report.ending
        if report.ending == "no-space":
            report.error = f"the scratch disk is full ({self._site.scratch}): {report.error}"
        if changed := sandbox.changed_input():
            report.ending, report.outputs = "input-changed", {}
            report.error = f"the shared input '{changed.name}' was written to"
        elif report.ending == "failed" and sandbox.may_have_barred(report.log):
            report.ending, report.error = "input-changed", "it may need to write to a shared input"
        if report.ending == "failed":
            report.script = _bounded(script)
        return report

    def _run(
        self, launch: Launch, sandbox: Sandbox, call: Call, script: str, report: Report
    ) -> None:
        language, usage = launch.function.language, report.usage
        binding = binding_for(language)
        began = time.monotonic()
        environment = self._environment_of(launch, sandbox)
        setting = self._welcome.interpreters[language]
        interpreter = find_interpreter(setting, environment.get("PATH"), self._site.base_dir)
        if interpreter is None:
            raise missing_interpreter(language, setting)

        usage.fetched_bytes = sandbox.stage_in()
        self._bench.write_script(call.script_path, script, appends_reply=binding.appends_reply)
        os.chdir(sandbox.path)
        staged = time.monotonic()
        usage.stage_in_s = round(staged - began, 6)

        command = binding.command(interpreter, call)
        disk = DiskWatch(self._folder, launch.disk_mb)
        look = partial(self._look_in, launch.attempt, disk)
        limits = binding.stdout_file(call), launch.time_limit_s, look
        if launch.share:
            outcome = self._run_part(launch, sandbox, command, environment, limits)
        else:
            outcome = self._supervisor.run(command, environment, *limits)
        exited = time.monotonic()
        usage.run_s, usage.cpu_s = round(exited - staged, 6), round(outcome.cpu_s, 6)
        usage.peak_memory_bytes = outcome.peak_memory_bytes
        report.exit_status, report.log = outcome.exit_status, outcome.log
        if outcome.stopped_for == "release":
            report.ending = "succeeded"
            return
        if disk.has_run_out(bool(outcome.exit_status), report.log):
            report.ending = "no-space"
            raise TaskError(f"exit status {outcome.exit_status}")
        if outcome.stopped_for or outcome.exit_status:
            raise self._explain(launch, outcome, report)

        if (reply := self._bench.read_reply()) is None:
            hint = "outputs are read after the body's last line, so it must not exit before"
            raise TaskError("the body exited before its end", hint=hint)
        report.outputs = sandbox.stage_out(
            binding.outputs(call, reply), lambda: self._worker.send(Exited(launch.attempt))
        )
        usage.stored_bytes = sandbox.stored_bytes
        usage.stage_out_s = round(time.monotonic() - exited, 6)
        report.ending = "succeeded"

    def _look_in(self, attempt: int, disk: DiskWatch, outcome: Outcome) -> None:
        if disk.is_exceeded():
            outcome.stopped_for = "disk"
        if outcome.has_news:
            outcome.has_news = False
            with suppress(OSError):
                self._store.mounts.local.write(
                    f"{self._folder}/{attempt}.log", [outcome.log.encode()]
                )

    def _run_part(
        self,
        launch: Launch,
        sandbox: Sandbox,
        script: list[str],
        environment: dict[str, str],
        limits: tuple[str | None, float, Callable[[Outcome], None]],
    ) -> Outcome:
        assert launch.share is not None
        site, is_first = self._site, bool(launch.share.hosts)
        alias = short_link(f"{self._welcome.run}/{launch.share.attempt}")
        place = Place(
            self._folder, sandbox.path, alias, site.host, site.key_file, site.own_environment
        )
        with door(launch, place, script, environment) as (command, address):
            if not is_first:
                self._worker.send(DoorOpen(launch.attempt, address))
            return self._supervisor.run(
                command, site.own_environment, *limits, until_told=not is_first
            )

    def _environment_of(self, launch: Launch, sandbox: Sandbox) -> dict[str, str]:
        cores = str(launch.cores)
        environment = self._environment | {
            "HIWAY_CORES": cores,
            "HIWAY_MEMORY_MB": str(launch.memory_mb),
            "OMP_NUM_THREADS": cores,
            **launch.environment,
            "PWD": sandbox.path,
        }
        if folders := [self._software.bin_folder(file) for file in launch.software]:
            environment["PATH"] = os.pathsep.join([*folders, environment.get("PATH", os.defpath)])
        return environment

    def _explain(self, launch: Launch, outcome: Outcome, report: Report) -> TaskError:
        status = outcome.exit_status or 0
        kills, self._kernel_kills = self._kernel_kills, kernel_kills()
        by_kernel = self._kernel_kills > kills and status in (-signal.SIGKILL, 128 + signal.SIGKILL)
        if outcome.stopped_for == "memory" or by_kernel:
            report.ending = "out-of-memory"
            return TaskError(
                f"out of memory: {'the kernel' if by_kernel else 'its worker'} ended it at"
                f" {outcome.peak_memory_bytes >> 20} MB, with a share of {launch.memory_mb} MB"
            )
        if outcome.stopped_for == "disk":
            return TaskError(
                f"it wrote more than its {launch.disk_mb} MB of disk",
                hint=f"raise `disk` under [tasks.{launch.function.name}]",
            )
        if outcome.stopped_for:
            return TaskError(f"it ran past its time limit of {launch.time_limit_s:g} s")
        if status > 0:
            return TaskError(f"exit status {status}")
        return TaskError(f"killed by signal {-status} ({signal.strsignal(-status)})")


def _mounts(welcome: Welcome, site: Site) -> Mounts:
    if site.is_outside:
        return MountsThroughMaster(lambda: connect(site.master, site.key_file, timeout=30))
    return Mounts(welcome.hdfs, RUN_PATIENCE_S)


def _bounded(script: str) -> str:
    """Arguments can make a script huge. Cut its long lines first, so that line numbers hold."""
    lines = [line if len(line) < 2000 else f"{line[:2000]} [...]" for line in script.split("\n")]
    text = "\n".join(lines)
    half = _SCRIPT_CHARACTERS // 2
    return text if len(text) <= 2 * half else f"{text[:half]}\n[...]\n{text[-half:]}"


def _exit(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise SystemExit
