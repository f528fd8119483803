"""Asking the daemons over HTTP whether they serve, and for the first folders in HDFS."""

import json
import socket
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from urllib.parse import quote, urlencode

from hiway_py.backends.yarn.embedded.plan import Daemon, Plan
from hiway_py.errors import HiwayError


class ClusterError(HiwayError):
    """The request was fine, but Hadoop did not come up."""

    exit_status = 1


def make_hdfs_folders(plan: Plan, user: str) -> None:
    for path, permission in (f"/user/{user}", "755"), ("/tmp", "1777"):
        query = urlencode({"op": "MKDIRS", "permission": permission, "user.name": user})
        try:
            _request(plan.namenode, "PUT", f"/webhdfs/v1{quote(path)}?{query}")
        except (OSError, HTTPException) as error:
            raise ClusterError(f"cannot make {path} in HDFS: {error}") from error


def is_ready(plan: Plan, daemon: Daemon) -> bool:
    try:
        if daemon == plan.namenode:
            return not _bean_attribute(daemon, "NameNode,name=NameNodeInfo", "Safemode")
        if daemon == plan.resourcemanager:
            _running_nodemanagers(plan)
            _connect(plan.settings["yarn.resourcemanager.address"])
            return True
        # The masters go on listing a node that was killed, so the node must answer as well.
        if address := daemon.placement.get("dfs.datanode.address"):
            return address in _writable_datanodes(plan) and _has_joined_namenode(daemon)
        _connect(daemon.web_address)
        return daemon.placement["yarn.nodemanager.address"] in _running_nodemanagers(plan)
    except (OSError, HTTPException, LookupError):  # not listening yet, or its bean is not there
        return False


def _writable_datanodes(plan: Plan) -> set[str]:
    nodes = json.loads(_bean_attribute(plan.namenode, "NameNode,name=NameNodeInfo", "LiveNodes"))
    # One that has registered gets no blocks until a heartbeat has told of its disk.
    return {address for address, node in nodes.items() if node["capacity"] > 0}


def _has_joined_namenode(datanode: Daemon) -> bool:
    links = json.loads(
        _bean_attribute(datanode, "DataNode,name=DataNodeInfo", "BPServiceActorInfo")
    )
    return any(link["ActorState"] == "RUNNING" for link in links)


def _running_nodemanagers(plan: Plan) -> set[str]:
    bean = "ResourceManager,name=RMNMInfo"
    nodes = json.loads(_bean_attribute(plan.resourcemanager, bean, "LiveNodeManagers"))
    return {node["NodeId"] for node in nodes if node["State"] == "RUNNING"}


def _bean_attribute(daemon: Daemon, bean: str, name: str) -> str:
    reply = _request(daemon, "GET", f"/jmx?get=Hadoop:service={bean}::{name}")
    return str(json.loads(reply)["beans"][0][name])


def _connect(address: str) -> None:
    host, port = address.split(":")
    socket.create_connection((host, int(port)), timeout=10).close()


def _request(daemon: Daemon, method: str, target: str) -> bytes:
    # Unlike urllib and requests, http.client never goes through the user's proxy.
    with closing(HTTPConnection(daemon.web_address, timeout=10)) as connection:
        connection.request(method, target)
        response = connection.getresponse()
        body = response.read()
    if response.status != 200:
        raise HTTPException(body.decode(errors="replace"))
    return body
