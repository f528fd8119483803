"""The files in HADOOP_CONF_DIR."""

import socket
from collections.abc import Mapping
from xml.etree import ElementTree

from hiway_py.backends.yarn.embedded.layout import Layout
from hiway_py.backends.yarn.embedded.plan import Plan
from hiway_py.errors import HiwayError

# The first prefix that matches a key decides its file.
_FILE_BY_PREFIX = {
    "yarn.scheduler.capacity.": "capacity-scheduler.xml",
    "yarn.resource-types": "resource-types.xml",
    "yarn.": "yarn-site.xml",
    "dfs.": "hdfs-site.xml",
    "ssl.client.": "ssl-client.xml",
    "ssl.server.": "ssl-server.xml",
    "": "core-site.xml",
}

# The values that a binary release of Hadoop has in its capacity-scheduler.xml.
_STOCK_QUEUES = {
    "yarn.scheduler.capacity.maximum-am-resource-percent": "0.1",
    "yarn.scheduler.capacity.node-locality-delay": "40",
    "yarn.scheduler.capacity.root.queues": "default",
    "yarn.scheduler.capacity.root.default.capacity": "100",
    "yarn.scheduler.capacity.root.default.maximum-capacity": "100",
    "yarn.scheduler.capacity.root.default.user-limit-factor": "1",
}

_ONE_MACHINE = {
    # The NameNode sees every DataNode come from 127.0.0.1; only their names tell them apart.
    "dfs.client.use.datanode.hostname": "true",
    "dfs.datanode.use.datanode.hostname": "true",
    "dfs.namenode.datanode.registration.ip-hostname-check": "false",
    # The disk is shared with everything else, and often fuller than the stock 90%.
    "yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage": "100",
    # Without it `yarn logs` finds nothing once an application has ended.
    "yarn.log-aggregation-enable": "true",
    # A standby that missed some appends stays in safe mode until it has read of them.
    "dfs.ha.log-roll.period": "5s",
    "dfs.ha.tail-edits.period": "1s",
}

_LOGGING = """\
log4j.rootLogger=INFO,console
log4j.appender.console=org.apache.log4j.ConsoleAppender
log4j.appender.console.target=System.err
log4j.appender.console.layout=org.apache.log4j.PatternLayout
log4j.appender.console.layout.ConversionPattern=%d{ISO8601} %p %c{2}: %m%n
log4j.logger.org.apache.hadoop.util.NativeCodeLoader=ERROR
log4j.logger.org.apache.hadoop.hdfs.server.namenode.FSNamesystem.audit=WARN
# They would log each URL, with the delegation token in it.
log4j.logger.http.requests=WARN
log4j.logger.datanode.webhdfs=WARN
"""


def check_properties(plan: Plan, properties: Mapping[str, str]) -> None:
    reserved = {*plan.settings, *(key for daemon in plan.daemons for key in daemon.placement)}
    for key, value in properties.items():
        if not (key + value).isprintable():
            raise HiwayError(f"the setting {key!r} holds a character that is not printable")
        if key in reserved or key.endswith("bind-host"):
            raise HiwayError(
                f"`{key}` cannot be changed",
                hint="the cluster sets its own addresses and folders, and takes no jobs over HTTP",
            )


def write_configuration(layout: Layout, plan: Plan, properties: Mapping[str, str]) -> None:
    # An append fails when it finds fewer DataNodes than the three replicas it is to write.
    replication = {"dfs.replication": str(min(3, len(plan.hosts)))}
    settings = {**_STOCK_QUEUES, **_ONE_MACHINE, **replication, **plan.settings, **properties}

    documents: dict[str, ElementTree.Element] = {}
    for key, value in settings.items():
        file = next(file for prefix, file in _FILE_BY_PREFIX.items() if key.startswith(prefix))
        document = documents.setdefault(file, ElementTree.Element("configuration"))
        entry = ElementTree.SubElement(document, "property")
        ElementTree.SubElement(entry, "name").text = key
        ElementTree.SubElement(entry, "value").text = value
    for file, document in documents.items():
        ElementTree.indent(document)
        ElementTree.ElementTree(document).write(layout.configuration / file, encoding="utf-8")

    (layout.configuration / "log4j.properties").write_text(_LOGGING)
    # The JVMs resolve names from this file alone, so no look-up waits for DNS.
    layout.hosts_file.write_text(f"127.0.0.1 localhost {socket.gethostname()}\n")
