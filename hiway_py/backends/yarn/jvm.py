"""The JVM behind the gateway. It starts first, as it takes longest, so this imports little."""

import os
import shlex
import subprocess
import threading
from collections import deque
from functools import partial
from typing import IO, Any

lazy from py4j.java_gateway import GatewayParameters, JavaGateway

from hiway_py.errors import HiwayError

# From Java 24 on, Hadoop draws warnings without these. Older releases pass over them.
QUIET_FLAGS = (
    "-XX:+IgnoreUnrecognizedVMOptions",
    "--enable-native-access=ALL-UNNAMED",
    "--sun-misc-unsafe-memory-access=allow",
)
# Small and quick to start, on whichever Java the cluster has.
_FLAGS = (
    *QUIET_FLAGS,
    "-Xmx256m",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-XX:CompressedClassSpaceSize=64m",
    "-XX:ReservedCodeCacheSize=32m",
    "-XX:-UsePerfData",
    "-Xshare:auto",
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:-BytecodeVerificationRemote",  # It loads only the cluster's own jars, and py4j.
)
_START_S = 120
# Each thread that calls Java needs one at a time, and Ctrl-C can cost one.
_MASTER_CONNECTIONS, _CLIENT_CONNECTIONS = 16, 8


def _send_once(client: Any, command: str, **_: bool) -> str:
    """py4j's own may send a command twice, and turns Ctrl-C into an AttributeError."""
    connection = client._get_connection()
    try:
        reply: str = connection.send_command(command)
    except BaseException:
        connection.close()
        raise
    client._give_back_connection(connection)
    return reply


class Jvm:
    """Runs py4j's server, with authentication, until this process closes it or dies."""

    def __init__(self, py4j_jar: str, classpath: str, *, in_container: bool) -> None:
        home = os.environ.get("JAVA_HOME")
        java = os.path.join(home, "bin", "java") if home else "java"
        options = shlex.split(os.environ.get("HADOOP_OPTS", ""))
        properties = [option for option in options if option.startswith("-D")]
        server = ["py4j.GatewayServer", "--die-on-broken-pipe", "--enable-auth", "0"]
        try:
            self._process = subprocess.Popen(
                [java, *_FLAGS, *properties, "-cp", f"{py4j_jar}{os.pathsep}{classpath}", *server],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env={**os.environ, "MALLOC_ARENA_MAX": "2"},
                # A client's must survive Ctrl-C, which is when it has to kill the application.
                start_new_session=not in_container,
                text=True,
                errors="replace",
            )
        except OSError as error:
            hint = "install Java, and set JAVA_HOME or put `java` on PATH"
            raise HiwayError(f"cannot start {java}: {error.strerror}", hint=hint) from None
        self._endpoint: tuple[int, str] | None = None
        self._connections = _MASTER_CONNECTIONS if in_container else _CLIENT_CONNECTIONS
        self._gateway: Any = None
        self.container_tokens = b""  # Under Kerberos, for each container that is started.
        self._settled = threading.Event()
        self._log: deque[str] = deque(maxlen=20)
        threading.Thread(target=self._read, args=[self._process.stdout], daemon=True).start()

    def connect(self) -> Any:
        """py4j's gateway. The JVM then listens no more: before it checks the token, it would give
        any stranger a thread, and as much memory as they care to fill."""
        if self._gateway is None:
            self._settled.wait(_START_S)
            if self._endpoint is None:
                raise HiwayError(f"Java did not start:\n{''.join(self._log).strip()}")
            port, token = self._endpoint
            parameters = GatewayParameters(port=port, auth_token=token, auto_convert=True)
            gateway = self._gateway = JavaGateway(gateway_parameters=parameters)
            client, server = gateway._gateway_client, gateway.java_gateway_server
            client.send_command = partial(_send_once, client)
            client.deque.extend(client._create_connection() for _ in range(self._connections))
            listener = server.getClass().getDeclaredField("sSocket")
            listener.setAccessible(True)
            listener.get(server).close()
        return self._gateway

    def close(self) -> None:
        if self._gateway is not None:
            self._gateway.close()
        self._process.kill()
        self._process.wait()
        assert self._process.stdin is not None
        self._process.stdin.close()

    def _read(self, output: IO[str]) -> None:
        with output:
            for line in output:
                if self._endpoint is None and line.strip().isdigit():
                    self._endpoint = int(line), output.readline().strip()
                    self._settled.set()
                else:
                    self._log.append(line)
        self._settled.set()
