"""The life of a cluster: start, open, restart a daemon, stop."""

import os
import pwd
import socket
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Self

import msgspec
import psutil

from hiway_py.backends.yarn.embedded import probes, processes
from hiway_py.backends.yarn.embedded.commands import write_commands
from hiway_py.backends.yarn.embedded.daemons import Launcher
from hiway_py.backends.yarn.embedded.distribution import Distribution
from hiway_py.backends.yarn.embedded.java import find_java_home
from hiway_py.backends.yarn.embedded.layout import Layout, exclusive_use
from hiway_py.backends.yarn.embedded.plan import Daemon, Plan, make_plan
from hiway_py.backends.yarn.embedded.site import check_properties, write_configuration
from hiway_py.errors import HiwayError

_MOST_NODES = 64


class Cluster:
    """Hadoop's own daemons, running from one folder. They outlive this process until `stop`."""

    def __init__(self, layout: Layout, plan: Plan) -> None:
        self._layout = layout
        self._plan = plan
        self._launcher = Launcher(layout, plan)
        self.folder = layout.home
        self.hosts = plan.hosts
        self.daemons = [daemon.name for daemon in plan.daemons]

    @classmethod
    def start(
        cls,
        folder: Path,
        nodes: int = 2,
        hadoop: str = "3.5.0",
        properties: Mapping[str, str] = {},
        say: Callable[[str], None] = lambda _: None,
    ) -> Self:
        """Returns when every node serves. If it raises, no daemon and no file is left."""
        if not 1 <= nodes <= _MOST_NODES:
            raise HiwayError(f"a cluster has 1 to {_MOST_NODES} nodes, not {nodes}")
        layout = Layout(folder)
        layout.check_path()
        distribution = Distribution(hadoop)
        java_home = find_java_home(distribution)
        user = _user_name()

        with exclusive_use(layout.home), _reserved_ports() as free_port:
            if processes.members(layout.home):
                raise HiwayError(
                    f"a cluster is already running in {layout.home}",
                    hint="use it through `hiway cluster env`, or end it with `hiway cluster stop`",
                )
            layout.check_vacant()
            plan = make_plan(layout, nodes, java_home, free_port)
            check_properties(plan, properties)
            jars = distribution.jars(say)
            say(f"Starting Hadoop {hadoop} in {layout.home}")
            cluster = cls(layout, plan)
            layout.clear()  # a cluster that ended with the machine leaves its files
            try:
                layout.create(msgspec.json.encode(plan), jars)
                write_configuration(layout, plan, properties)
                write_commands(layout, plan)
                cluster._launcher.start_all()
                probes.make_hdfs_folders(plan, user)
            except BaseException:
                processes.kill_members(layout.home)
                layout.clear()
                raise
        return cluster

    @classmethod
    def open(cls, folder: Path) -> Self:
        """The cluster that runs in this folder. Waits for one that is still starting."""
        layout = Layout(folder)
        if os.path.exists(layout.plan):
            with exclusive_use(layout.home):
                if processes.members(layout.home):
                    return cls(layout, msgspec.json.decode(layout.plan.read_bytes(), type=Plan))
        raise HiwayError(
            f"no cluster is running in {layout.home}", hint="start one with `hiway cluster start`"
        )

    @staticmethod
    def stop_in(folder: Path) -> bool:
        """Like `stop`, for whatever is left of a cluster. Says whether any of it still ran."""
        layout = Layout(folder)
        if not os.path.isdir(layout.home):  # deleting the folder does not end the daemons
            return processes.kill_members(layout.home)
        with exclusive_use(layout.home):
            was_running = processes.kill_members(layout.home)
            layout.clear()
        return was_running

    def stop(self) -> None:
        """Kill the daemons and containers, and delete HDFS, the logs and the configuration."""
        self.stop_in(self.folder)

    def environment(self) -> dict[str, str]:
        """The variables that point a client at this cluster."""
        search_path = dict.fromkeys([str(self._layout.commands), *os.get_exec_path()])
        return {**self._plan.client_environment, "PATH": os.pathsep.join(search_path)}

    def web_url(self, daemon: str) -> str:
        return f"http://{self._daemon(daemon).web_address}"

    def pid(self, daemon: str) -> int | None:
        """None if the daemon has died."""
        process = self._process(daemon)
        return process.pid if process else None

    def restart(self, daemon: str) -> None:
        """Kill the daemon if it runs, and start it again on the same ports and data."""
        if process := self._process(daemon):
            processes.kill([process])
        self._launcher.start(self._daemon(daemon))

    def _daemon(self, name: str) -> Daemon:
        return {daemon.name: daemon for daemon in self._plan.daemons}[name]

    def _process(self, name: str) -> psutil.Process | None:
        return processes.member_running(self.folder, self._launcher.command(self._daemon(name)))


def _user_name() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        raise HiwayError(
            f"user id {os.getuid()} has no name, and Hadoop needs one",
            hint="add the account to /etc/passwd",
        ) from None


@contextmanager
def _reserved_ports() -> Iterator[Callable[[], int]]:
    """A source of free ports, none of which the kernel hands out again until the block ends."""
    with ExitStack() as held:

        def free_port() -> int:
            placeholder = held.enter_context(socket.socket())
            placeholder.bind(("127.0.0.1", 0))
            # A daemon may bind the port too, since this socket never listens.
            placeholder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            return int(placeholder.getsockname()[1])

        yield free_port
