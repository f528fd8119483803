"""`hiway cluster exec`, which has a cluster for as long as one command runs."""

import os
import subprocess

import pytest

from programs import require
from test_embedded_cluster import HIWAY, processes_naming


@pytest.mark.yarn
def test_exec_lets_a_terminated_command_finish_and_passes_on_its_status(tmp_path):
    require("java", "mvn")
    script = """
        trap 'echo b | hdfs dfs -appendToFile - f && hdfs dfs -cat f; exit 7' TERM
        echo a | hdfs dfs -put - f
        echo waiting
        while sleep 0.1; do :; done
    """
    with subprocess.Popen(
        [HIWAY, "cluster", "exec", "--nodes", "1", "--", "sh", "-c", script],
        env=os.environ | {"TMPDIR": str(tmp_path)},
        stdout=subprocess.PIPE,
        text=True,
    ) as execution:
        first_line = execution.stdout.readline()
        execution.terminate()
        assert first_line + execution.stdout.read() == "waiting\na\nb\n"
    assert execution.returncode == 7
    assert not processes_naming(tmp_path)
    assert not any(tmp_path.iterdir())
