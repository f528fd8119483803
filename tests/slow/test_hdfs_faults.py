"""NameNodes, DataNodes and ResourceManagers die, and quotas run out."""

import errno
import hashlib
import json
import random
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from getpass import getuser
from pathlib import Path

import psutil
import pytest

from faults import HeldRun, assert_nothing_is_left
from hiway_provenance import records
from hiway_py.backends.yarn.embedded import Cluster
from hiway_py.backends.yarn.site import Site
from hiway_py.storage.mounts import Mounts
from programs import require
from project import Project, eventually, with_contents

pytestmark = pytest.mark.yarn

BLOCK = 2**23
BUSY = """
    def make( i : Str ) -> <large : File, small : File> in Bash *{
      large=large; small=small; seq $i 900000 > $large; echo $i > $small
      [ -e $CALM ] || sleep 4
    }*
    def check( a : File, b : File ) -> <o : File> in Bash *{ o=sum; cat $a $b | sha256sum > $o }*
    def count() -> <is : [Str]> in Bash *{ is=$(seq 40) }*
    for i <- ( count() | is ) do
      let <large = a : File, small = b : File> = make( i = i );
      ( check( a = a, b = b ) | o ) : File
    end;"""


@pytest.fixture(scope="module")
def doubled():
    require("java", "mvn")
    properties = {"dfs.blocksize": str(BLOCK), "dfs.namenode.safemode.extension": "1000"}
    with tempfile.TemporaryDirectory(prefix="hiway-test-") as folder:
        cluster = Cluster.start(Path(folder), 2, properties=properties, ha=True)
        yield cluster
        cluster.stop()


@pytest.fixture
def project(doubled, tmp_path):
    yield Project(tmp_path, doubled.environment(), on="yarn")
    assert_nothing_is_left(doubled)


@pytest.fixture
def hdfs(doubled):
    return Mounts(Site(doubled.environment()["HADOOP_CONF_DIR"]).hdfs_access(), 100).hdfs


def active_namenode(cluster):
    (active,) = (n for n in cluster.daemons if cluster.web_url(n) == cluster.web_url("namenode"))
    return active


def restart_namenode(cluster):
    """With no NameNode active for as long as that takes."""
    project = Project(cluster.folder, cluster.environment())
    cluster.restart(active := active_namenode(cluster))
    project.shell(f"hdfs haadmin -transitionToActive {active}")


def fail_over_namenode(cluster):
    cluster.restart(cluster.fail_over("namenode"))


def fail_over_resourcemanager(cluster):
    cluster.restart(cluster.fail_over("resourcemanager"))


def kill_datanode(cluster):
    psutil.Process(cluster.pid("datanode-1")).kill()
    time.sleep(8)
    cluster.restart("datanode-1")


def test_a_quota_is_named_quickly_even_in_a_long_upload(project, hdfs):
    project.shell(f"""
        hdfs dfs -mkdir /tmp/space /tmp/names
        hdfs dfsadmin -setSpaceQuota {5 * BLOCK} /tmp/space; hdfs dfsadmin -setQuota 1 /tmp/names""")
    for folder, words in ("space", "DiskSpace quota of /tmp/space"), ("names", "NameSpace quota"):
        began = time.monotonic()
        with pytest.raises(OSError, match=words) as raised:
            hdfs.write(f"hdfs:///tmp/{folder}/large", (bytes(2**20) for _ in range(10_000)))
        assert raised.value.errno == errno.EDQUOT
        assert time.monotonic() - began < 15
        assert hdfs.list(f"hdfs:///tmp/{folder}") == []
    hdfs.append("hdfs:///tmp/space/journal", 0, b"a")
    project.shell("hdfs dfsadmin -setSpaceQuota 100 /tmp/space")
    with pytest.raises(OSError) as raised:
        hdfs.append("hdfs:///tmp/space/journal", 1, b"b")
    assert raised.value.errno == errno.EDQUOT
    assert hdfs.read_bytes("hdfs:///tmp/space/journal") == b"a"


def test_writes_keep_their_promises(hdfs):
    def unreadable():
        yield b"half"
        raise OSError(errno.EIO, "the disk is broken", "input")

    with pytest.raises(OSError, match="the disk is broken"):
        hdfs.write("hdfs:///tmp/promises/half", unreadable())
    hdfs.make_directory("hdfs:///tmp/promises/folder")
    for _ in range(2):
        hdfs.append("hdfs:///tmp/promises/log", 0, b"ab")
    for _ in range(2):
        hdfs.append("hdfs:///tmp/promises/log", 2, b"cd")
    with pytest.raises(OSError, match="lost bytes"):
        hdfs.append("hdfs:///tmp/promises/log", 5, b"fg")
    with pytest.raises(FileExistsError):
        hdfs.rename("hdfs:///tmp/promises/log", "hdfs:///tmp/promises/folder")
    with pytest.raises(FileNotFoundError):
        hdfs.rename("hdfs:///tmp/promises/absent", "hdfs:///tmp/promises/log")
    assert hdfs.read_bytes("hdfs:///tmp/promises/log") == b"abcd"
    assert hdfs.list("hdfs:///tmp/promises") == ["folder", "log"]


def test_a_run_that_meets_its_quota_stops_and_can_be_resumed(project):
    run, home = HeldRun(project), f"/user/{getuser()}"
    project.shell(f"hdfs dfsadmin -setSpaceQuota 1m {home}")
    try:
        (project.folder / "go").touch()
        with project.spawn("attach", run.id) as client:
            assert f"DiskSpace quota of {home}" in client.communicate(timeout=60)[1]
        assert client.returncode
    finally:
        project.shell(f"hdfs dfsadmin -clrSpaceQuota {home}")
    resumed = project.run(None, "--resume", "--set", f"folder={project.folder}")
    assert with_contents(resumed["results"]) == [{"file": "1\n2\n3\n4\n"}]
    assert resumed["tasks"]["reused"] >= 4


@pytest.mark.parametrize("fault", [fail_over_namenode, restart_namenode, kill_datanode])
def test_writes_in_flight_come_out_whole(doubled, hdfs, fault):
    folder, piece = f"hdfs:///tmp/{fault.__name__}", random.Random(1).randbytes(2**20)

    def upload():
        for _ in range(20):
            time.sleep(0.2)
            yield piece

    def append_and_rename(until):
        journal, turns = b"", 0
        hdfs.write(f"{folder}/0", [b"moved"])
        while not until.done():
            hdfs.append(f"{folder}/journal", len(journal), line := b"%d\n" % turns)
            hdfs.rename(f"{folder}/{turns}", f"{folder}/{turns + 1}")
            journal, turns = journal + line, turns + 1
        return journal, turns

    with ThreadPoolExecutor() as pool:
        large = pool.submit(hdfs.persistently, lambda: hdfs.write(f"{folder}/large", upload()))
        trouble = pool.submit(lambda: (time.sleep(1.5), fault(doubled)))
        journal, turns = append_and_rename(trouble)
        large.result(), trouble.result()
    assert hdfs.read_bytes(f"{folder}/large") == piece * 20
    assert hdfs.read_bytes(f"{folder}/journal") == journal
    assert hdfs.list(folder) == [str(turns), "journal", "large"]


def test_attach_waits_for_a_namenode_and_other_commands_name_its_absence(project, doubled):
    run = project.run("def f() -> <s : Str> in Bash *{ s=here }* ( f() | s );", "--detach")["run"]
    project.json("attach", run)
    doubled.restart(active := active_namenode(doubled))
    try:
        refusal = project.hiway("status", run, status=2).stderr
        client = project.spawn("attach", run, "--json")
        waiting = client.stderr.readline()
    finally:
        project.shell(f"hdfs haadmin -transitionToActive {active}")
    output, errors = client.communicate(timeout=60)
    assert "standby" in refusal and "no run" not in refusal
    assert "Waiting for HDFS" in waiting
    assert json.loads(output)["results"] == ["here"], errors


def test_a_namenode_soon_catches_up_with_what_it_missed(doubled, hdfs):
    files = [f"hdfs:///tmp/missed/{number}" for number in range(5)]
    for file in files:
        hdfs.append(file, 0, b"a")
    dead = doubled.fail_over("namenode")
    for file in files:
        hdfs.append(file, 1, b"b")
    began = time.monotonic()
    doubled.restart(dead)
    assert time.monotonic() - began < 60  # Hadoop's own period is two minutes.


def test_a_busy_run_goes_through_every_fault(project, doubled, hdfs):
    project.write("hiway.toml", '[tasks."*"]\nretries = 0')
    calm = project.folder / "calm"  # Until then, tasks take long enough to outlast the faults.
    program = BUSY.replace("$CALM", str(calm))
    command = project.run_command(program, "--slots", "2", "--out", "hdfs:///tmp/busy", "--json")
    earlier = hdfs.total_size(files := f"hdfs:///user/{getuser()}/.hiway/files")
    with project.spawn(*command) as client:
        try:
            eventually(lambda: hdfs.total_size(files) > earlier)
            for fault in (
                fail_over_namenode,
                fail_over_resourcemanager,
                kill_datanode,
                restart_namenode,
            ):
                assert client.poll() is None, client.communicate()
                fault(doubled)
            calm.touch()
            _, errors = client.communicate(timeout=150)
        finally:
            client.kill()
    assert client.returncode == 0, errors
    (results,) = project.json("attach", "last")["results"]
    numbers = [b"%d\n" % number for number in range(1, 900_001)]
    assert [hdfs.read_bytes(each["file"]).split()[0].decode() for each in results] == [
        hashlib.sha256(b"".join([*numbers[i:], numbers[i]])).hexdigest() for i in range(40)
    ]
    assert len(project.records(records.AttemptStarted)) == 81
