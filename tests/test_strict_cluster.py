"""A cluster that enforces memory, has a labelled node with GPUs, and limits lifetimes."""

import tempfile
from pathlib import Path

import pytest

from hiway_provenance import records
from hiway_py.backends.yarn.embedded import Cluster
from programs import require
from project import Project

pytestmark = [pytest.mark.yarn, pytest.mark.slow_on_yarn]

QUEUE = "yarn.scheduler.capacity.root"
PROPERTIES = {
    "yarn.nodemanager.resource.memory.enforced": "false",  # So that the polling kill is on.
    "yarn.nodemanager.vmem-check-enabled": "false",
    "yarn.scheduler.minimum-allocation-mb": "256",
    "yarn.resource-types": "yarn.io/gpu",
    "yarn.nodemanager.resource-type.yarn.io/gpu": "2",
    "yarn.scheduler.capacity.resource-calculator": "org.apache.hadoop.yarn.util.resource.DominantResourceCalculator",
    "yarn.node-labels.enabled": "true",
    f"{QUEUE}.queues": "default,brief",
    f"{QUEUE}.default.capacity": "50",
    f"{QUEUE}.default.user-limit-factor": "2",
    f"{QUEUE}.brief.capacity": "50",
    f"{QUEUE}.brief.maximum-application-lifetime": "12",
    f"{QUEUE}.accessible-node-labels.big.capacity": "100",
    f"{QUEUE}.default.accessible-node-labels.big.capacity": "100",
}


@pytest.fixture(scope="module")
def strict():
    require("java", "mvn")
    with tempfile.TemporaryDirectory(prefix="hiway-test-") as folder:
        cluster = Cluster.start(Path(folder, "cluster"), nodes=2, properties=PROPERTIES)
        try:
            Project(Path(folder), cluster.environment()).shell(f"""
                yarn rmadmin -addToClusterNodeLabels big
                yarn rmadmin -replaceLabelsOnNode {cluster.hosts[1]}=big""")
            yield cluster
        finally:
            cluster.stop()


@pytest.fixture
def project(strict, tmp_path):
    return Project(tmp_path, strict.environment(), on="yarn")


def test_a_task_that_outgrows_its_guess_is_retried_larger_and_sized_right_next_time(project):
    project.write("hiway.toml", '[workers]\nmemory_per_core = "256 MB"\n[tasks."*"]\nretries = 0')
    program = """
        def hog() -> <o : Str> in Perl *{ $x = "x"; $x x= 800_000_000; sleep 2; $o = 1; }*
        def neighbour() -> <o : Str> in Bash *{ sleep 3; o=2 }*
        ( hog() | o ); ( neighbour() | o );"""

    def endings():
        assert project.results(program) == ["1", "2"]
        ended = project.records(records.AttemptEnded)
        return [[each.report.ending for each in ended if each.task == task] for task in (1, 2)]

    hog, neighbour = endings()
    assert (hog[0], hog[-1], neighbour) == ("out-of-memory", "succeeded", ["succeeded"])
    assert endings() == [["succeeded"], ["succeeded"]]


def test_a_kill_by_yarn_is_named_and_retried_larger(project):
    project.write("hiway.toml", '[workers]\nmemory_per_core = "256 MB"\n[tasks.f]\nretries = 0')
    program = """
        def f() -> <o : Str> in Bash *{
          if [ $HIWAY_MEMORY_MB -lt 500 ]; then
            read -r _ _ _ worker _ < /proc/$PPID/stat; kill -STOP $worker
            perl -e '$x = "x"; $x x= 600_000_000; sleep 60'
          fi
          o=1
        }*
        ( f() | o );"""
    assert project.results(program) == ["1"]
    killed, _ = project.records(records.AttemptEnded)
    assert killed.report.ending == "out-of-memory"
    assert "YARN killed its container" in killed.report.error


@pytest.mark.parametrize("scheduler", ["adaptive", "heft"])
def test_labels_and_gpus(project, strict, scheduler):
    project.write("hiway.toml", '[tasks.big]\nnode_label = "big"\n[tasks.gpu]\ngpus = 2')
    program = "".join(
        f"def {name}() -> <o : Str> in Bash *{{ o=$NM_HOST }}* ( {name}() | o );"
        for name in ("plain", "big", "gpu")
    )
    usual, labelled = strict.hosts
    assert project.results(program, "--scheduler", scheduler) == [usual, labelled, usual]
    assert {"yarn.io/gpu": 2} in [
        each.resources for each in project.records(records.WorkerRequested)
    ]


def test_the_whole_application_can_go_to_a_partition(project, strict):
    project.write("hiway.toml", '[yarn]\nnode_label = "big"')
    program = "def f() -> <o : Str> in Bash *{ o=$NM_HOST }* ( f() | o );"
    assert project.results(program, "--scheduler", "round-robin") == [strict.hosts[1]]


def test_the_run_drains_before_its_queue_would_kill_it(project):
    project.write("hiway.toml", 'slots = 2\n[yarn]\nqueue = "brief"')
    program = f"""
        def f( i : Str ) -> <o : Str> in Bash *{{ sleep 1; o=$i }}*
        for i <- [{", ".join(map(str, range(24)))} : Str] do ( f( i = i ) | o ) : Str end;"""
    assert "lifetime" in project.failure(program)
    assert not project.records(records.RunEnded)[0].posthumous
    project.write("hiway.toml", "")
    assert project.run(None, "--resume")["tasks"]["reused"] >= 2
