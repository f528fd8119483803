"""Which daemons a cluster has, and the addresses, folders and environment of each."""

import os
from collections.abc import Callable
from ipaddress import IPv4Address
from pathlib import Path

import msgspec

from hiway_py.backends.yarn.embedded.layout import Layout
from hiway_py.backends.yarn.embedded.processes import MEMBER_VARIABLE

_MASTER = IPv4Address("127.0.0.1")


class Daemon(msgspec.Struct, frozen=True):
    name: str
    main_class: str
    web_address: str
    placement: dict[str, str] = {}
    """Settings that differ from node to node, and so cannot be in the shared site files."""


class Plan(msgspec.Struct, frozen=True):
    """Kept in the cluster's folder, for the commands that come after `start`."""

    hosts: list[str]
    namenode: Daemon
    resourcemanager: Daemon
    node_daemons: list[Daemon]
    settings: dict[str, str]
    client_environment: dict[str, str]
    daemon_environment: dict[str, str]

    @property
    def daemons(self) -> list[Daemon]:
        return [self.namenode, self.resourcemanager, *self.node_daemons]


def make_plan(layout: Layout, nodes: int, java_home: Path, free_port: Callable[[], int]) -> Plan:
    hosts = [str(_MASTER + number) for number in range(1, nodes + 1)]
    namenode = Daemon(
        "namenode", "org.apache.hadoop.hdfs.server.namenode.NameNode", f"{_MASTER}:{free_port()}"
    )
    resourcemanager = Daemon(
        "resourcemanager",
        "org.apache.hadoop.yarn.server.resourcemanager.ResourceManager",
        f"{_MASTER}:{free_port()}",
    )
    node_daemons = [
        daemon(layout, number, host, free_port)
        for number, host in enumerate(hosts, start=1)
        for daemon in (_datanode, _nodemanager)
    ]
    client_environment = _client_environment(layout, java_home)
    namenode_address = f"{_MASTER}:{free_port()}"
    settings = {
        "fs.defaultFS": f"hdfs://{namenode_address}",
        "hadoop.tmp.dir": str(layout.scratch),
        "dfs.namenode.rpc-address": namenode_address,
        "dfs.namenode.http-address": namenode.web_address,
        "dfs.namenode.name.dir": f"file://{layout.data / namenode.name}",
        "yarn.node-attribute.fs-store.root-dir": f"file://{layout.data}/node-attributes",
        "yarn.node-labels.fs-store.root-dir": f"file://{layout.data}/node-labels",
        "yarn.resourcemanager.hostname": str(_MASTER),
        "yarn.resourcemanager.address": f"{_MASTER}:{free_port()}",
        "yarn.resourcemanager.admin.address": f"{_MASTER}:{free_port()}",
        "yarn.resourcemanager.resource-tracker.address": f"{_MASTER}:{free_port()}",
        "yarn.resourcemanager.scheduler.address": f"{_MASTER}:{free_port()}",
        "yarn.resourcemanager.webapp.address": resourcemanager.web_address,
        # Any page open in the user's browser could otherwise run commands as the user.
        "yarn.webapp.enable-rest-app-submissions": "false",
        "yarn.nodemanager.admin-env.HADOOP_OPTS": client_environment["HADOOP_OPTS"],
        f"yarn.nodemanager.admin-env.{MEMBER_VARIABLE}": str(layout.home),
    }
    # Nothing else of the caller's shell gets in: it may be set up for another cluster.
    daemon_environment = {
        **client_environment,
        MEMBER_VARIABLE: str(layout.home),
        "PATH": os.pathsep.join(os.get_exec_path()),
        "LANG": os.environ.get("LANG", "C.UTF-8"),
        "MALLOC_ARENA_MAX": "4",
    }
    return Plan(
        hosts,
        namenode,
        resourcemanager,
        node_daemons,
        settings,
        client_environment,
        daemon_environment,
    )


def _client_environment(layout: Layout, java_home: Path) -> dict[str, str]:
    homes = "HADOOP_HOME", "HADOOP_COMMON_HOME", "HADOOP_HDFS_HOME", "HADOOP_YARN_HOME"
    return {
        "JAVA_HOME": str(java_home),
        **dict.fromkeys(homes, str(layout.home)),
        "HADOOP_CONF_DIR": str(layout.configuration),
        "HADOOP_OPTS": f"-Djdk.net.hosts.file={layout.hosts_file}",
    }


def _datanode(layout: Layout, number: int, host: str, free_port: Callable[[], int]) -> Daemon:
    name, web_address = f"datanode-{number}", f"{host}:{free_port()}"
    placement = {
        "dfs.datanode.hostname": host,
        "dfs.datanode.address": f"{host}:{free_port()}",
        "dfs.datanode.ipc.address": f"{host}:{free_port()}",
        "dfs.datanode.http.address": web_address,
        "dfs.datanode.data.dir": f"file://{layout.data / name}",
    }
    return Daemon(name, "org.apache.hadoop.hdfs.server.datanode.DataNode", web_address, placement)


def _nodemanager(layout: Layout, number: int, host: str, free_port: Callable[[], int]) -> Daemon:
    name, web_address = f"nodemanager-{number}", f"{host}:{free_port()}"
    placement = {
        "yarn.nodemanager.hostname": host,
        "yarn.nodemanager.address": f"{host}:{free_port()}",
        "yarn.nodemanager.localizer.address": f"{host}:{free_port()}",
        "yarn.nodemanager.webapp.address": web_address,
        "yarn.nodemanager.local-dirs": str(layout.data / name / "local"),
        "yarn.nodemanager.recovery.dir": str(layout.data / name / "recovery"),
        "yarn.nodemanager.log-dirs": str(layout.logs / name),
    }
    main_class = "org.apache.hadoop.yarn.server.nodemanager.NodeManager"
    return Daemon(name, main_class, web_address, placement)
