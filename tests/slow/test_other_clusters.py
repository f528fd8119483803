"""An older Hadoop, under an account that is not root and cannot read the client's Python."""

import os
import pwd
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from hiway_py.backends.yarn.embedded import Cluster
from hiway_py.backends.yarn.embedded.distribution import Distribution
from programs import require, unavailable
from project import Project

VERSION = "3.3.6"
START_AS_NOBODY = """
import encodings.idna, os, pwd, sys
from pathlib import Path
from hiway_py.backends.yarn.embedded import Cluster
nobody = pwd.getpwnam("nobody")
os.setgroups([]); os.setgid(nobody.pw_gid); os.setuid(nobody.pw_uid)
os.chdir(sys.argv[1])
Cluster.start(Path("cluster").absolute(), nodes=1, hadoop=sys.argv[2])
"""


@pytest.fixture
def old_cluster(monkeypatch):
    require("mvn")
    java = next(Path("/usr/lib/jvm").glob("*-17-*/bin/java"), None)
    if java is None:
        unavailable(f"Java 17 is not installed, and Hadoop {VERSION} does not run on 25")
    monkeypatch.setenv("JAVA_HOME", str(java.parents[1]))
    with tempfile.TemporaryDirectory(prefix="hiway-test-") as home:
        try:
            if os.getuid() == 0:
                jars = Distribution(VERSION).jars(print)
                shutil.copytree(jars, f"{home}/cache/hiway/hadoop/{VERSION}")
                subprocess.run(["chown", "-R", "nobody", home], check=True)
                environment = os.environ | {"HOME": home, "XDG_CACHE_HOME": f"{home}/cache"}
                command = [sys.executable, "-c", START_AS_NOBODY, home, VERSION]
                subprocess.run(command, env=environment, check=True)
                yield Cluster.open(Path(home, "cluster"))
            else:
                yield Cluster.start(Path(home, "cluster"), nodes=1, hadoop=VERSION)
        finally:
            Cluster.stop_in(Path(home, "cluster"))


@pytest.mark.yarn
def test_a_bash_workflow_runs_there(old_cluster, tmp_path):
    project = Project(tmp_path, old_cluster.environment(), on="yarn")
    owner = "nobody" if os.getuid() == 0 else pwd.getpwuid(os.getuid()).pw_name
    assert VERSION in project.shell("hadoop version")
    project.shell(f"""
        export HADOOP_USER_NAME={owner}
        hdfs dfs -mkdir /user/guest; hdfs dfs -chown guest /user/guest""")
    project.env["HADOOP_USER_NAME"] = "guest"
    project.write("in.txt", "b\na\n")
    program = """
        def f( x : File ) -> <y : File, who : Str> in Bash *{
          y=sorted; sort $x > $y; who=$(id -un); mkdir ~/.cache; mktemp
          mkdir locked; touch locked/file; chmod 0 locked
        }*
        f( x = 'in.txt' );"""
    for scheduler in ("greedy", "round-robin"):
        assert project.results(program, "--scheduler", scheduler) == [
            {"y": {"file": "a\nb\n"}, "who": owner}
        ]
