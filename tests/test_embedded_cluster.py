"""`hiway cluster`, on real daemons. The tests of the running cluster share one, in order."""

import os
import pwd
import shlex
import signal
import subprocess
import sys
import time
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit
from xml.etree import ElementTree

import psutil
import pytest
import requests
from py4j.java_gateway import GatewayParameters, JavaGateway, launch_gateway

from hiway_py.backends.yarn.embedded import Cluster
from programs import require

HIWAY = str(Path(sys.executable).with_name("hiway"))
USER = pwd.getpwuid(os.getuid()).pw_name
AWKWARD_TEXT = """<a href="b">&amp; 'c' $(d)</a>"""

# Registers from the stock classpath, leaves two processes that try to outlive it, and serves its
# environment as its web page.
APPLICATION_MASTER = """
import http.server, json, os, subprocess
from py4j.java_gateway import JavaGateway

orphan = subprocess.check_output("setsid sleep 600 >/dev/null & echo $!", shell=True)
bare = subprocess.Popen(["/bin/sleep", "600"], env={}, start_new_session=True)
page = json.dumps({"pids": [os.getpid(), int(orphan), bare.pid], "environment": dict(os.environ)})
print("a line for the log", flush=True)

class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(page.encode())

host = os.environ["NM_HOST"]
server = http.server.HTTPServer((host, 0), Handler)
yarn = JavaGateway.launch_gateway(
    classpath=os.environ["CLASSPATH"],
    javaopts=os.environ["HADOOP_OPTS"].split(),
    java_path=os.environ["JAVA_HOME"] + "/bin/java",
    die_on_exit=True,
    enable_auth=True,
).jvm.org.apache.hadoop.yarn
client = yarn.client.api.AMRMClient.createAMRMClient()
client.init(yarn.conf.YarnConfiguration())
client.start()
client.registerApplicationMaster(host, -1, f"http://{host}:{server.server_port}/")
server.serve_forever()
"""


def hiway_cluster(*arguments, **variables):
    return subprocess.run(
        [HIWAY, "cluster", *map(str, arguments)],
        env=os.environ | {name: str(value) for name, value in variables.items()},
        capture_output=True,
        text=True,
    )


def refusal(*arguments, **variables):
    result = hiway_cluster(*arguments, **variables)
    assert (result.returncode, result.stdout) == (2, "")
    assert "Traceback" not in result.stderr
    return result.stderr


def shell(cluster, script):
    environment = os.environ | cluster.environment()
    return subprocess.check_output(["sh", "-ec", script], env=environment, text=True)


def processes_naming(folder):
    return [
        process
        for process in psutil.process_iter(["cmdline"])
        if any(str(folder) in argument for argument in process.info["cmdline"] or [])
    ]


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return value


def write_program(path, script):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


def java_home_of_release(home, release):
    report = f"java.home = {home}\njava.specification.version = {release}"
    write_program(home / "bin/java", f"echo {shlex.quote(report)} >&2")
    return home


def submit(cluster, command):
    """Run the command as an application master, with the stock application classpath."""
    environment = cluster.environment()
    port, token, process = launch_gateway(
        classpath=shell(cluster, "yarn classpath").strip(),
        javaopts=environment["HADOOP_OPTS"].split(),
        java_path=f"{environment['JAVA_HOME']}/bin/java",
        die_on_exit=True,
        enable_auth=True,
        return_proc=True,
    )
    parameters = GatewayParameters(
        port=port, auth_token=token, auto_convert=True, enable_memory_management=False
    )
    gateway = JavaGateway(gateway_parameters=parameters)
    try:
        yarn = gateway.jvm.org.apache.hadoop.yarn
        client = yarn.client.api.YarnClient.createYarnClient()
        client.init(yarn.conf.YarnConfiguration())
        client.start()
        classpath = yarn.conf.YarnConfiguration.DEFAULT_YARN_CROSS_PLATFORM_APPLICATION_CLASSPATH
        context = client.createApplication().getApplicationSubmissionContext()
        context.setResource(yarn.api.records.Resource.newInstance(1024, 1))
        context.setAMContainerSpec(
            yarn.api.records.ContainerLaunchContext.newInstance(
                {},
                {"CLASSPATH": ":".join(classpath)},
                [f"{command} ><LOG_DIR>/stdout 2><LOG_DIR>/stderr"],
                None,
                None,
                None,
            )
        )
        return client.submitApplication(context).toString()
    finally:
        gateway.close()
        process.kill()
        process.wait()


@pytest.fixture(scope="class")
def cluster(tmp_path_factory):
    require("java", "mvn")
    folder = tmp_path_factory.mktemp("cluster")
    settings = [
        f"free.text={AWKWARD_TEXT}",
        "dfs.blocksize=2m",
        "yarn.nodemanager.admin-env.PATH=/opt:/usr/bin:/bin",
        "yarn.scheduler.capacity.maximum-am-resource-percent=0.5",
    ]
    try:
        started = hiway_cluster("start", "--dir", folder, *(f"-D{each}" for each in settings))
        assert (started.returncode, started.stdout) == (0, ""), started.stderr
        yield Cluster.open(folder)
    finally:
        Cluster.stop_in(folder)


@pytest.fixture(scope="class")
def http():
    with requests.Session() as session:
        session.trust_env = False
        session.params = {"user.name": USER}
        yield session


@pytest.fixture(scope="class")
def application(cluster, http, tmp_path_factory):
    """Its id, and its page as read through the web proxy."""
    script = tmp_path_factory.mktemp("application") / "master.py"
    script.write_text(APPLICATION_MASTER)
    identifier = submit(cluster, f"{sys.executable} {script}")
    url = cluster.web_url("resourcemanager")

    def report_unless_waiting():
        report = http.get(f"{url}/ws/v1/cluster/apps/{identifier}").json()["app"]
        return report if report["state"] != "ACCEPTED" else None

    report = eventually(report_unless_waiting)
    assert report["state"] == "RUNNING", report["diagnostics"]
    return {"id": identifier, **http.get(f"{url}/proxy/{identifier}/").json()}


@pytest.mark.yarn
class TestRunningCluster:
    def test_hdfs_takes_writes_and_appends_from_the_start(self, cluster, http):
        url = f"{cluster.web_url('namenode')}/webhdfs/v1/user/{USER}/greeting"
        created = http.put(f"{url}?op=CREATE", data=b"hello")
        assert created.status_code == 201
        assert urlsplit(created.url).hostname in cluster.hosts
        assert http.post(f"{url}?op=APPEND", data=b" again").status_code == 200
        assert http.get(f"{url}?op=OPEN").content == b"hello again"
        located = http.get(f"{url}?op=GET_BLOCK_LOCATIONS").json()["LocatedBlocks"]
        replicas = located["locatedBlocks"][0]["locations"]
        assert sorted(each["hostName"] for each in replicas) == ["127.0.0.2", "127.0.0.3"]

    def test_the_commands_print_no_warnings_of_java(self, cluster):
        assert shell(cluster, "hdfs dfs -test -d / 2>&1") == ""

    def test_another_user_cannot_write_to_the_home(self, cluster, http):
        url = f"{cluster.web_url('namenode')}/webhdfs/v1/user/{USER}/theirs"
        reply = http.put(url, params={"op": "MKDIRS", "user.name": "guest"})
        assert reply.json()["RemoteException"]["exception"] == "AccessControlException"

    def test_each_node_has_its_own_host_name(self, cluster, http):
        reply = http.get(f"{cluster.web_url('resourcemanager')}/ws/v1/cluster/nodes").json()
        states = {node["nodeHostName"]: node["state"] for node in reply["nodes"]["node"]}
        assert states == {"127.0.0.2": "RUNNING", "127.0.0.3": "RUNNING"}

    def test_every_daemon_listens_on_loopback_only(self, cluster):
        assert len(cluster.daemons) == 6
        for daemon in cluster.daemons:
            sockets = psutil.Process(cluster.pid(daemon)).net_connections()
            assert any(each.status == psutil.CONN_LISTEN for each in sockets)
            exposed = [each for each in sockets if not ip_address(each.laddr.ip).is_loopback]
            assert not exposed, daemon

    def test_jobs_over_http_are_refused(self, cluster, http):
        apps = f"{cluster.web_url('resourcemanager')}/ws/v1/cluster/apps"
        job = {
            "application-id": "application_1_0001",
            "am-container-spec": {"commands": {"command": "true"}},
            "resource": {"memory": 1024, "vCores": 1},
        }
        for reply in http.post(f"{apps}/new-application"), http.post(apps, json=job):
            assert reply.status_code == 403
            assert "disabled" in reply.text

    def test_settings_reach_their_files_as_text(self, cluster):
        def setting(file, key):
            site = ElementTree.parse(Path(cluster.environment()["HADOOP_CONF_DIR"], file))
            return site.findtext(f"property[name='{key}']/value")

        assert setting("core-site.xml", "free.text") == AWKWARD_TEXT
        assert setting("hdfs-site.xml", "dfs.blocksize") == "2m"
        assert setting("yarn-site.xml", "yarn.nodemanager.admin-env.PATH") == "/opt:/usr/bin:/bin"
        share = "yarn.scheduler.capacity.maximum-am-resource-percent"
        assert setting("capacity-scheduler.xml", share) == "0.5"

    def test_env_points_a_shell_at_the_cluster(self, cluster):
        path = f"{os.environ['PATH']}:/{AWKWARD_TEXT}"
        lines = hiway_cluster("env", HIWAY_CLUSTER_DIR=cluster.folder, PATH=path).stdout
        script = f'{lines}echo "$PATH"; hadoop version'
        output = subprocess.check_output(["/bin/sh", "-ec", script], env={}, text=True)
        search_path, version, *_ = output.splitlines()
        assert search_path.endswith(f":/{AWKWARD_TEXT}")
        assert version == "Hadoop 3.5.0"

    @pytest.mark.parametrize(
        ("command", "expected"),
        [
            ("hadoop fs -ls /user", f"/user/{USER}"),
            ("echo piped | hdfs dfs -put - 'a b'; hdfs dfs -cat 'a*'", "piped"),
            ("hdfs dfsadmin -safemode get", "Safe mode is OFF"),
            ("yarn node -list", "Total Nodes:2"),
            ("yarn rmadmin -getGroups", f"{USER} :"),
        ],
    )
    def test_hadoops_commands_work(self, cluster, command, expected):
        assert expected in shell(cluster, command)

    def test_a_second_start_is_refused_and_harms_nothing(self, cluster):
        assert "already running" in refusal("start", "--dir", cluster.folder)
        assert all(Cluster.open(cluster.folder).pid(daemon) for daemon in cluster.daemons)

    def test_containers_get_the_environment_of_an_installation(self, cluster, application):
        for name in "JAVA_HOME", "HADOOP_CONF_DIR", "HADOOP_COMMON_HOME", "HADOOP_OPTS":
            assert application["environment"][name] == cluster.environment()[name]
        assert application["environment"]["LANG"]
        assert application["environment"]["PATH"] == "/opt:/usr/bin:/bin"
        assert application["environment"]["NM_HOST"] in cluster.hosts

    def test_yarn_shows_an_application_and_its_logs(self, cluster, application):
        assert application["id"] in shell(cluster, "yarn application -list")
        logs = shell(cluster, f"yarn logs -applicationId {application['id']} -log_files stdout")
        assert "a line for the log" in logs

    def test_daemons_restart_on_their_data(self, cluster, http):
        url = f"{cluster.web_url('namenode')}/webhdfs/v1/tmp/survivor"
        assert http.put(f"{url}?op=CREATE", data=b"kept").status_code == 201
        os.kill(cluster.pid("datanode-1"), signal.SIGKILL)
        eventually(lambda: cluster.pid("datanode-1") is None)
        still_running = cluster.pid("datanode-2")
        cluster.restart("datanode-1")
        cluster.restart("datanode-2")
        assert not is_alive(still_running)
        assert http.get(f"{url}?op=OPEN").content == b"kept"

    def test_stop_ends_orphaned_containers_and_deletes_only_its_own(self, cluster, application):
        pids = [*application["pids"], *map(cluster.pid, cluster.daemons)]
        node = cluster.hosts.index(application["environment"]["NM_HOST"]) + 1
        os.kill(cluster.pid(f"nodemanager-{node}"), signal.SIGKILL)
        notes = cluster.folder / "notes.txt"
        notes.write_text("mine")
        with subprocess.Popen(
            ["cat"], stdin=subprocess.PIPE, cwd=cluster.folder, env=cluster.environment()
        ) as client:
            assert all(map(is_alive, application["pids"]))
            assert hiway_cluster("stop", "--dir", cluster.folder).returncode == 0
            assert client.poll() is None
        assert not any(map(is_alive, pids))
        assert list(cluster.folder.iterdir()) == [notes]
        assert "no cluster is running" in refusal("env", "--dir", cluster.folder)


@pytest.mark.yarn
def test_a_failed_start_shows_the_log_and_leaves_nothing(tmp_path):
    require("java", "mvn")
    setting = "yarn.resourcemanager.scheduler.class=no.such.Scheduler"
    result = hiway_cluster("start", "--nodes", 1, "--dir", tmp_path, "-D", setting)
    assert result.returncode == 1
    assert "resourcemanager exited" in result.stderr
    assert "no.such.Scheduler" in result.stderr
    assert not processes_naming(tmp_path)
    assert not any(tmp_path.iterdir())


@pytest.mark.yarn
def test_an_interrupted_start_leaves_nothing(tmp_path):
    require("java", "mvn")
    folder = tmp_path / "cluster"
    with subprocess.Popen([HIWAY, "cluster", "start", "--dir", folder]) as start:
        eventually((folder / "logs/nodemanager-1.log").exists)
        start.send_signal(signal.SIGINT)
    assert start.returncode == 130
    assert not processes_naming(folder)
    assert not any(folder.iterdir())


class TestRefusals:
    @pytest.fixture
    def start(self, tmp_path):
        """Starts on a machine that has a stand-in for Java, no Maven and nothing cached."""
        machine = {
            "JAVA_HOME": java_home_of_release(tmp_path / "jdk", 17),
            "PATH": tmp_path / "bin",
            "XDG_CACHE_HOME": tmp_path / "cache",
            "HIWAY_CLUSTER_DIR": tmp_path / "cluster",
        }
        return lambda *options, **variables: refusal("start", *options, **machine | variables)

    @pytest.mark.parametrize(
        ("options", "expected"),
        [
            (["--nodes", "0"], "1 to 64 nodes"),
            (["--hadoop", "../3.5.0"], "cannot run Hadoop `../3.5.0`"),
            (["--hadoop", "3.2.4"], "from 3.3.6 on"),
            (["-D", "dfs.replication"], "KEY=VALUE"),
            (["-D", "free.text=\x07"], "not printable"),
            (["-D", "yarn.webapp.enable-rest-app-submissions=true"], "cannot be changed"),
            (["-D", "dfs.datanode.address=127.0.0.9:1"], "cannot be changed"),
            (["-D", "dfs.namenode.rpc-bind-host=127.0.0.9"], "cannot be changed"),
        ],
    )
    def test_bad_options(self, start, options, expected):
        assert expected in start(*options)

    def test_a_folder_with_a_space(self, start, tmp_path):
        assert "path that holds ' '" in start("--dir", tmp_path / "my cluster")

    def test_a_folder_of_other_files_is_neither_used_nor_emptied(self, start, tmp_path):
        results = tmp_path / "project/data/results.csv"
        results.parent.mkdir(parents=True)
        results.touch()
        assert "not a cluster's" in start("--dir", tmp_path / "project")
        assert hiway_cluster("stop", "--dir", tmp_path / "project").returncode == 0
        assert results.exists()

    def test_no_java(self, start):
        assert "no `java` on the PATH\nhint: install Java 17" in start(JAVA_HOME="")

    def test_too_old_a_java(self, start, tmp_path):
        message = start(JAVA_HOME=java_home_of_release(tmp_path / "old", "1.8"))
        assert "Hadoop 3.5.0 needs Java 17" in message
        assert "is Java 8" in message

    def test_too_new_a_java(self, start, tmp_path):
        message = start("--hadoop", "3.3.6", JAVA_HOME=java_home_of_release(tmp_path / "new", 25))
        assert "Hadoop 3.3.6 needs Java 11 to 22" in message

    def test_no_maven(self, start):
        assert "no `mvn` on the PATH" in start()

    def test_a_broken_download_is_not_cached(self, start, tmp_path):
        half_done = "/bin/mkdir -p target/dependency; echo '[ERROR] connection reset'; exit 1"
        write_program(tmp_path / "bin/mvn", half_done)
        assert "connection reset" in start()
        assert not any((tmp_path / "cache/hiway/hadoop").iterdir())


def test_starts_at_the_same_time_share_one_download(tmp_path):
    calls = tmp_path / "calls"
    write_program(tmp_path / "bin/mvn", f"echo >> {calls}; sleep 1; mkdir -p target/dependency")
    script = (
        "from hiway_py.backends.yarn.embedded.distribution import Distribution\n"
        "assert Distribution('3.5.0').jars(print).is_dir()"
    )
    environment = os.environ | {
        "PATH": f"{tmp_path}/bin:{os.environ['PATH']}",
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
    }
    fetches = [subprocess.Popen([sys.executable, "-c", script], env=environment) for _ in range(2)]
    assert [fetch.wait() for fetch in fetches] == [0, 0]
    assert calls.read_text() == "\n"


def test_stop_without_a_cluster_is_harmless(tmp_path):
    result = hiway_cluster("stop", "--dir", tmp_path / "absent")
    assert (result.returncode, result.stdout) == (0, "")
    assert not any(tmp_path.iterdir())
