"""`hiway doctor` on clusters that are really out of order."""

import os
import shutil
import signal
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from diagnoses import diagnose, failures, hdfs_paths, live_probes
from hiway_py.backends.yarn.embedded import Cluster
from programs import require
from project import Project, eventually
from secure import logged_in

pytestmark = pytest.mark.yarn

QUEUES = {
    "root.queues": "default,small,closed",
    "root.default.capacity": "80",
    "root.small.capacity": "10",
    "root.small.maximum-capacity": "10",
    "root.closed.capacity": "10",
    "root.closed.state": "STOPPED",
}


@contextmanager
def started(**options):
    with tempfile.TemporaryDirectory(prefix="hiway-test-") as folder:
        cluster = Cluster.start(Path(folder), nodes=1, **options)
        try:
            yield cluster
        finally:
            cluster.stop()


@contextmanager
def frozen(cluster, *roles):
    pids = [cluster.pid(name) for name in cluster.daemons if name.startswith(roles)]
    assert len(pids) == len(roles)
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGCONT)


class TestPlainCluster:
    @pytest.fixture(scope="class")
    @classmethod
    def cluster(cls):
        require("java", "mvn")
        properties = {f"yarn.scheduler.capacity.{key}": value for key, value in QUEUES.items()}
        with started(properties=properties) as cluster:
            yield cluster

    @pytest.fixture
    def yarn(self, tmp_path, cluster):
        """Unlike the shared one, it needs no ResourceManager when the test is over."""
        return Project(tmp_path, cluster.environment(), on="yarn")

    @pytest.mark.parametrize(
        ("settings", "check", "words"),
        [
            ('queue = "smal"', "queue", "did you mean `small`"),
            ('queue = "closed"', "queue", "`closed` is stopped"),
            ('queue = "small"\n[tasks.a]\nmemory = "2 GB"', "queue", "asks for 2,048 MB"),
            ('master_memory = "1 TB"', "queue", "`yarn.master_memory` asks for"),
            ('queue = "default.nested"', "container", "YARN refused the application"),
            ('store = "hdfs://other/x"', "NameNode", "not on this cluster's HDFS"),
            ('python = "/no/such"', "container", "\nunder [yarn], set `python`"),
            ('[interpreters]\nbash = "no-bash"', "container", "under [interpreters]"),
        ],
    )
    def test_wrong_settings(self, yarn, cluster, settings, check, words):
        found = failures(diagnose(yarn, settings=f"[yarn]\n{settings}"))
        assert list(found) == [check], found
        assert words in found[check]
        assert not live_probes(cluster)

    def test_a_full_quota(self, yarn):
        yarn.shell("hdfs dfs -mkdir /full; hdfs dfsadmin -setSpaceQuota 1 /full")
        found = failures(diagnose(yarn, settings='[yarn]\nstore = "/full/store"'))
        assert "larger quota" in found["DataNode"]

    def test_safe_mode(self, yarn):
        yarn.shell("hdfs dfsadmin -safemode enter")
        try:
            assert "is in safe mode" in failures(diagnose(yarn))["DataNode"]
        finally:
            yarn.shell("hdfs dfsadmin -safemode leave")

    def test_a_probe_that_gets_no_container_is_taken_back(self, yarn, cluster):
        with frozen(cluster, "nodemanager"):
            found = failures(diagnose(yarn, "--timeout", 8))
            assert list(found) == ["container"]
            assert "did not end in time: YARN:" in found["container"]
            assert not live_probes(cluster)
            with yarn.spawn("doctor") as doctor:
                eventually(lambda: live_probes(cluster))
                doctor.send_signal(signal.SIGINT)
                assert doctor.wait(60) == 130
            assert not live_probes(cluster)

    def test_a_silent_data_node(self, yarn, cluster):
        with frozen(cluster, "datanode"):
            found = failures(diagnose(yarn, "--timeout", 5))
        assert list(found) == ["DataNode"]
        assert "no answer in 5 s" in found["DataNode"]
        diagnose(yarn, status=0)  # By its end, the DataNode has caught up.

    def test_none_of_that_has_left_a_file(self, yarn):
        assert not [path for path in hdfs_paths(yarn) if "hiway" in path]

    def test_silent_masters(self, yarn, cluster):
        began = time.monotonic()
        with frozen(cluster, "namenode", "resourcemanager"):
            found = failures(diagnose(yarn, "--timeout", 4))
        assert list(found) == ["ResourceManager", "NameNode"]
        assert time.monotonic() - began < 30

    def test_dead_daemons(self, yarn, cluster):
        def kill(*roles):
            for pid in [cluster.pid(name) for name in cluster.daemons if name.startswith(roles)]:
                os.kill(pid, signal.SIGKILL)

        kill("nodemanager", "datanode")
        cluster.restart("resourcemanager")
        found = failures(diagnose(yarn))
        assert "no running node" in found["ResourceManager"]
        assert "does not answer" in found["DataNode"]
        kill("resourcemanager", "namenode")
        found = failures(diagnose(yarn))
        assert "cannot reach the ResourceManager" in found["ResourceManager"]
        assert "does not answer" in found["NameNode"]


def test_kerberos(tmp_path):
    require("java", "mvn", "kinit")
    with started(kerberos=True) as realm:
        keytab = realm.add_user("ada")
        stranger = Project(tmp_path, realm.environment() | {"KRB5CCNAME": f"FILE:{tmp_path}/none"})
        found = failures(diagnose(stranger))
        assert list(found) == ["Kerberos"]
        assert "run `kinit`" in found["Kerberos"]

        ada = logged_in(tmp_path, realm, keytab, "ada")
        findings = diagnose(ada, settings=f'[yarn]\nkeytab = "{keytab}"', status=0)
        assert findings["Kerberos"]["detail"] == f"you are ada, and {keytab} works"
        found = failures(diagnose(ada, settings='[yarn]\nkeytab = "hiway.toml"'))
        assert "klist -k" in found["Kerberos"]

        core = shutil.copytree(ada.env["HADOOP_CONF_DIR"], tmp_path / "conf") / "core-site.xml"
        core.write_text(core.read_text().replace(">kerberos<", ">simple<"))
        ada.env["HADOOP_CONF_DIR"] = str(core.parent)
        found = failures(diagnose(ada))
        assert "set HADOOP_CONF_DIR" in found["ResourceManager"]
        assert "set HADOOP_CONF_DIR" in found["NameNode"]
