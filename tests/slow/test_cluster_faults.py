"""YARN's daemons and our own processes fail for real, on a cluster that is theirs to wreck."""

import os
import signal
import sys
import tempfile
import time
from pathlib import Path

import pytest

from faults import GATED, HeldRun, assert_nothing_is_left, master_of
from hiway_provenance import records
from hiway_py.backends.yarn.embedded import Cluster
from programs import require
from project import Project, eventually, is_alive, with_contents

pytestmark = pytest.mark.yarn

QUEUE, PREEMPTION = (
    "yarn.scheduler.capacity.root",
    "yarn.resourcemanager.monitor.capacity.preemption",
)
SPREAD = '[workers]\ncores = 1\nmemory_per_core = "3 GB"'  # At most two tasks on a node.


@pytest.fixture(scope="module")
def wrecked():
    require("java", "mvn")
    with tempfile.TemporaryDirectory(prefix="hiway-test-") as folder:
        (excluded := Path(folder, "excluded")).touch()
        properties = {
            "yarn.resourcemanager.recovery.enabled": "true",
            "yarn.resourcemanager.store.class": "org.apache.hadoop.yarn.server.resourcemanager.recovery.FileSystemRMStateStore",
            "yarn.resourcemanager.fs.state-store.uri": f"file://{folder}/state",
            "yarn.resourcemanager.connect.retry-interval.ms": "1000",
            "yarn.resourcemanager.nodes.exclude-path": str(excluded),
            "yarn.resourcemanager.scheduler.monitor.enable": "true",
            "yarn.am.liveness-monitor.expiry-interval-ms": "15000",
            f"{PREEMPTION}.monitoring_interval": "500",
            f"{PREEMPTION}.max_wait_before_kill": "2000",
            f"{PREEMPTION}.total_preemption_per_round": "1",
            f"{PREEMPTION}.natural_termination_factor": "1",
            f"{QUEUE}.queues": "default,guest",
            f"{QUEUE}.default.capacity": "95",
            f"{QUEUE}.guest.capacity": "5",
            f"{QUEUE}.guest.user-limit-factor": "20",
        }
        cluster = Cluster.start(Path(folder, "cluster"), nodes=3, properties=properties)
        cluster.excluded = excluded
        yield cluster
        cluster.stop()


@pytest.fixture
def project(wrecked, tmp_path):
    yield Project(tmp_path, wrecked.environment(), on="yarn")
    assert_nothing_is_left(wrecked)


def away_from_the_master(run):
    home = run.records(records.MasterStarted)[0].address.partition(":")[0]
    return next(node for _, node, _ in run.held() if node != home)


def nodemanager_of(cluster, host):
    return f"nodemanager-{cluster.hosts.index(host) + 1}"


@pytest.mark.parametrize("on", ["local", "yarn"])
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP], ids=lambda how: how.name)
def test_the_task_of_a_lost_worker_runs_again_within_15_seconds(project, on, how):
    project.on = on
    run = HeldRun(project)
    began = time.monotonic()
    os.kill(run.held()[0][0], how)
    run.await_starts(5, seconds=15)
    print(f"running again after {time.monotonic() - began:.1f} s")
    assert run.finish().keys() == {"succeeded", "lost"}


def test_a_killed_gateway_ends_the_attempt_and_the_next_goes_on(project):
    run = HeldRun(project)
    (java,) = master_of(run.application()).children()
    java.kill()
    run.await_starts(8)
    assert run.finish()["succeeded"] == 9


def test_a_frozen_master_is_replaced_and_can_do_no_harm(project):
    run = HeldRun(project)
    master_of(run.application()).suspend()
    run.await_starts(8)
    assert run.finish()["succeeded"] == 9


def test_when_yarn_allows_no_more_masters_the_run_fails_and_resumes(project):
    run = HeldRun(project)
    for started in (4, 8):
        run.await_starts(started)
        master_of(run.application()).kill()
    assert "failed 2 times" in project.hiway("attach", run.id, status=1).stderr
    (project.folder / "go").touch()
    resumed = project.run(None, "--resume", "--set", f"folder={project.folder}")
    assert resumed["tasks"] == {"ran": 5, "reused": 4, "failed": 0}


def test_the_run_outlives_its_client(project):
    with project.spawn(*project.run_command(GATED, "--set", f"folder={project.folder}")) as client:
        eventually((project.folder / "held").exists)
        client.kill()
    (project.folder / "go").touch()
    assert with_contents(project.json("attach", "last")["results"]) == [{"file": "1\n2\n3\n4\n"}]


def test_a_restart_of_the_resource_manager_loses_nothing(project, wrecked):
    run = HeldRun(project, SPREAD)
    os.kill(wrecked.pid("resourcemanager"), signal.SIGKILL)
    os.kill(run.held()[0][0], signal.SIGKILL)  # So that a request and a completion are pending.
    wrecked.restart("resourcemanager")
    run.await_starts(5)
    assert run.finish() == {"succeeded": 9, "lost": 1}
    assert len(run.records(records.MasterStarted)) == 1


def test_a_node_dies_with_its_workers(project, wrecked):
    run = HeldRun(project, SPREAD)
    node = away_from_the_master(run)
    victims = [worker for worker, host, _ in run.held() if host == node]
    for pid in (wrecked.pid(nodemanager_of(wrecked, node)), *victims):
        os.kill(pid, signal.SIGKILL)
    try:
        run.await_starts(4 + len(victims), seconds=15)
        assert run.finish() == {"succeeded": 9, "lost": len(victims)}
    finally:
        wrecked.restart(nodemanager_of(wrecked, node))


def test_a_node_manager_restarts_under_its_workers(project, wrecked):
    run = HeldRun(project, SPREAD)
    node = away_from_the_master(run)
    victims = [worker for worker, host, _ in run.held() if host == node]
    wrecked.restart(nodemanager_of(wrecked, node))
    assert run.finish() == {"succeeded": 9, "lost": len(victims)}


def test_a_frozen_worker_that_its_node_manager_has_forgotten_leaves_when_it_wakes(project, wrecked):
    run = HeldRun(project, SPREAD)
    node = away_from_the_master(run)
    victims = [worker for worker, host, _ in run.held() if host == node]
    os.kill(victims[0], signal.SIGSTOP)
    wrecked.restart(nodemanager_of(wrecked, node))
    run.await_starts(4 + len(victims))
    time.sleep(3)  # In which YARN would end it.
    os.kill(victims[0], signal.SIGCONT)
    assert run.finish() == {"succeeded": 9, "lost": len(victims)}


def test_a_node_manager_restarts_under_the_master(project, wrecked):
    run = HeldRun(project, SPREAD)
    master = master_of(run.application())
    wrecked.restart(nodemanager_of(wrecked, master.environ()["NM_HOST"]))
    assert run.finish()["succeeded"] == 9
    eventually(lambda: not is_alive(master.pid))


def test_a_preempted_container_costs_no_retry(project):
    run = HeldRun(project, SPREAD + '\n[yarn]\nqueue = "guest"')
    owner = Project(project.folder / "owner", project.env, on="yarn")
    owner.write("hiway.toml", 'lifetime = "60 s"\n[tasks.f]\nmemory = "1 GB"')
    meeting = f"""
        def f( i : Str ) -> <o : Str> in Bash *{{
          cd {owner.folder}; touch in$i; until [ $(ls in* | wc -l) = 13 ]; do sleep 0.1; done; o=$i
        }}*
        for i <- [{", ".join(map(str, range(13)))} : Str] do ( f( i = i ) | o ) : Str end;"""
    assert owner.results(meeting) == [[*map(str, range(13))]]
    assert run.finish()["lost"]
    assert any("preempted" in each.reason for each in run.records(records.WorkerEnded))


@pytest.mark.parametrize("limit", ["startup_timeout", "placement_timeout"])
def test_workers_that_never_call_in_are_replaced_and_then_their_error_is_shown(project, limit):
    python = project.write(
        "python",
        f"""\
        #!/bin/sh
        case "$*" in *worker*)
          mkdir {project.folder}/hung 2>/dev/null && echo $$ > {project.folder}/pid && exec sleep 300
          [ -e {project.folder}/broken ] && echo "hiway: no licence on this node" >&2 && exit 1
        esac
        exec {sys.executable} "$@"
        """,
    )
    python.chmod(0o755)
    project.write("hiway.toml", f'[workers]\n{limit} = "4 s"\n[yarn]\npython = "{python}"')
    assert project.results("def f() -> <o : Str> in Bash *{ o=1 }* ( f() | o );") == ["1"]
    eventually(lambda: not is_alive(int((project.folder / "pid").read_text())))
    project.write("broken", "")
    assert "no licence on this node" in project.failure()
    assert len(project.records(records.WorkerGranted)) <= 5


def test_a_node_that_is_decommissioned_is_left_as_soon_as_its_tasks_end(project, wrecked):
    run = HeldRun(project, SPREAD)
    node = away_from_the_master(run)
    wrecked.excluded.write_text(node)
    try:
        project.shell("yarn rmadmin -refreshNodes -g 600 -server")
        time.sleep(2.5)  # Two of the master's heartbeats.
        assert run.finish() == {"succeeded": 9}
        reasons = [each.reason for each in run.records(records.WorkerEnded)]
        assert "its node is being decommissioned" in reasons
    finally:
        wrecked.excluded.write_text("")
        project.shell("yarn rmadmin -refreshNodes")
        wrecked.restart(nodemanager_of(wrecked, node))


def test_a_node_that_is_decommissioned_at_once_loses_only_what_ran_there(project, wrecked):
    run = HeldRun(project, SPREAD)
    wrecked.excluded.write_text(away_from_the_master(run))
    project.shell("yarn rmadmin -refreshNodes")
    run.await_starts(5)
    assert run.finish().keys() == {"succeeded", "lost"}
