"""Asking the daemons over HTTP whether they serve, and for the first folders in HDFS."""

import json
import socket
import ssl
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from urllib.parse import quote, urlencode

from hiway_py.backends.yarn.embedded.layout import Layout
from hiway_py.backends.yarn.embedded.plan import Daemon, Plan
from hiway_py.errors import HiwayError

_NOT_YET = (OSError, HTTPException, LookupError)  # not listening, or its bean is not there


class ClusterError(HiwayError):
    """The request was fine, but Hadoop did not come up."""

    exit_status = 1


class Probes:
    def __init__(self, layout: Layout, plan: Plan) -> None:
        self._layout = layout
        self._plan = plan

    def make_hdfs_folder(self, path: str, permission: str, user: str) -> None:
        query = urlencode({"op": "MKDIRS", "permission": permission, "user.name": user})
        try:
            namenode = self.active(self._plan.namenodes)
            self._request(namenode, "PUT", f"/webhdfs/v1{quote(path)}?{query}")
        except _NOT_YET as error:
            raise ClusterError(f"cannot make {path} in HDFS: {error}") from error

    def is_ready(self, daemon: Daemon) -> bool:
        plan = self._plan
        try:
            if daemon in plan.namenodes:
                if not self._attribute(daemon, "NameNode,name=NameNodeInfo", "Safemode"):
                    return True
                # A standby may need an active one to get out of safe mode.
                is_standby = self._state(daemon) == "standby"
                return is_standby and not any(map(self._is_active, plan.namenodes))
            if daemon in plan.resourcemanagers:
                # A standby serves its administrator alone, and opens that port last.
                service = f"admin.address.{daemon.name}" if plan.ha else "address"
                _connect(plan.settings[f"yarn.resourcemanager.{service}"])
                return bool(self._state(daemon))
            # The masters go on listing a node that was killed, so the node must answer as well.
            if address := daemon.placement.get("dfs.datanode.address"):
                return address in self._writable_datanodes() and self._has_joined_namenode(daemon)
            _connect(daemon.placement["yarn.nodemanager.webapp.address"])
            return daemon.placement["yarn.nodemanager.address"] in self._running_nodemanagers()
        except _NOT_YET:
            return False

    def active(self, masters: list[Daemon]) -> Daemon:
        """The NameNode or ResourceManager that serves; if none does, the first."""
        return next(filter(self._is_active, masters[1:]), masters[0])

    def _is_active(self, master: Daemon) -> bool:
        with suppress(*_NOT_YET):
            return self._state(master).lower() == "active"
        return False

    def _state(self, master: Daemon) -> str:
        is_namenode = master in self._plan.namenodes
        bean = "NameNode,name=NameNodeStatus" if is_namenode else "ResourceManager,name=RMInfo"
        return self._attribute(master, bean, "State")

    def _writable_datanodes(self) -> set[str]:
        namenode = self.active(self._plan.namenodes)
        nodes = json.loads(self._attribute(namenode, "NameNode,name=NameNodeInfo", "LiveNodes"))
        # One that has registered gets no blocks until a heartbeat has told of its disk.
        return {address for address, node in nodes.items() if node["capacity"] > 0}

    def _has_joined_namenode(self, datanode: Daemon) -> bool:
        links = self._attribute(datanode, "DataNode,name=DataNodeInfo", "BPServiceActorInfo")
        return any(link["ActorState"] == "RUNNING" for link in json.loads(links))

    def _running_nodemanagers(self) -> set[str]:
        manager = self.active(self._plan.resourcemanagers)
        nodes = self._attribute(manager, "ResourceManager,name=RMNMInfo", "LiveNodeManagers")
        return {node["NodeId"] for node in json.loads(nodes) if node["State"] == "RUNNING"}

    def _attribute(self, daemon: Daemon, bean: str, name: str) -> str:
        reply = self._request(daemon, "GET", f"/jmx?get=Hadoop:service={bean}::{name}")
        return str(json.loads(reply)["beans"][0][name])

    def _request(self, daemon: Daemon, method: str, target: str) -> bytes:
        # Unlike urllib and requests, http.client never goes through the user's proxy.
        scheme, _, address = daemon.web_url.partition("://")
        connection = HTTPConnection(address, timeout=10)
        if scheme == "https":
            trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            trust.load_verify_locations(self._layout.certificate)
            connection = HTTPSConnection(address, timeout=10, context=trust)
        with closing(connection):
            connection.request(method, target)
            response = connection.getresponse()
            body = response.read()
        if response.status != 200:
            raise HTTPException(body.decode(errors="replace"))
        return body


def _connect(address: str) -> None:
    host, port = address.split(":")
    socket.create_connection((host, int(port)), timeout=10).close()
