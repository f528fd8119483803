"""Launching daemons, and watching them until they serve."""

import subprocess
import time

from hiway_py.backends.yarn.embedded.commands import jvm_command
from hiway_py.backends.yarn.embedded.layout import Layout
from hiway_py.backends.yarn.embedded.plan import Daemon, Plan
from hiway_py.backends.yarn.embedded.probes import ClusterError, is_ready

_SECONDS_PER_DAEMON = 30
_LOG_LINES_SHOWN = 25

_DAEMON_JVM = [
    "-Xms32m",
    "-Xmx512m",
    "-XX:+ExitOnOutOfMemoryError",
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:-BytecodeVerificationRemote",  # saves an eighth of the start
    "--add-opens=java.base/java.lang=ALL-UNNAMED",
]

# Nodes start together with their masters, and would else pause up to 30 s between tries.
_EAGER_TO_REGISTER = {
    "ipc.client.connect.retry.interval": "200",
    "ipc.client.connect.max.retries": "300",
    "yarn.resourcemanager.connect.retry-interval.ms": "1000",
}


class Launcher:
    def __init__(self, layout: Layout, plan: Plan) -> None:
        self._layout = layout
        self._plan = plan
        self._children: dict[str, subprocess.Popen[bytes]] = {}

    def command(self, daemon: Daemon) -> list[str]:
        settings = daemon.placement | _EAGER_TO_REGISTER if daemon.placement else {}
        return [
            *jvm_command(self._plan),
            *_DAEMON_JVM,
            f"-Djava.io.tmpdir={self._layout.scratch}",
            f"-Dhadoop.log.dir={self._layout.logs}",
            "-cp",
            f"{self._layout.configuration}:{self._layout.jars}/*",
            daemon.main_class,
            *(f"-D{key}={value}" for key, value in settings.items()),
        ]

    def start_all(self) -> None:
        namenode, *others = self._plan.daemons
        formatting = self._spawn(namenode, "-format", "-force")
        for daemon in others:
            self._children[daemon.name] = self._spawn(daemon)
        if status := formatting.wait():
            raise self._failure(namenode.name, f"exited with status {status} as it formatted HDFS")
        self._children[namenode.name] = self._spawn(namenode)
        self._await(self._plan.daemons)

    def start(self, daemon: Daemon) -> None:
        self._children[daemon.name] = self._spawn(daemon)
        self._await([daemon])

    def _spawn(self, daemon: Daemon, *arguments: str) -> subprocess.Popen[bytes]:
        with self._layout.log(daemon.name).open("ab") as log:
            return subprocess.Popen(
                [*self.command(daemon), *arguments],
                env=self._plan.daemon_environment,
                cwd=self._layout.data,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                umask=0o022,
            )

    def _await(self, daemons: list[Daemon]) -> None:
        patience = _SECONDS_PER_DAEMON * len(self._plan.daemons)
        deadline = time.monotonic() + patience
        for awaited in daemons:
            while not is_ready(self._plan, awaited):
                for daemon in daemons:
                    if (status := self._children[daemon.name].poll()) is not None:
                        raise self._failure(daemon.name, f"exited with status {status}")
                if time.monotonic() > deadline:
                    raise self._failure(awaited.name, f"was not ready after {patience} s")
                time.sleep(0.1)

    def _failure(self, name: str, event: str) -> ClusterError:
        log = self._layout.log(name).read_text(errors="replace").splitlines()
        # Stack frames would crowd out the messages.
        messages = [line for line in log if line.strip() and not line.startswith("\t")]
        ending = "\n".join(f"  {line[:400]}" for line in messages[-_LOG_LINES_SHOWN:])
        return ClusterError(f"{name} {event}. The end of its log:\n{ending}")
