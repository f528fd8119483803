"""Parallel tasks, outside workers and the tree, in ways that take the real cluster a while."""

import pytest

from faults import HeldRun
from hiway_provenance import records
from project import eventually
from test_outside_and_tree import connected_to_the_master, outside_worker

pytestmark = [pytest.mark.yarn, pytest.mark.shared_cluster]


def test_a_task_on_three_hosts_is_started_along_a_chain_and_retried_whole_if_one_is_lost(yarn):
    table = "slots = 3\nslots_per_host = 1\nradix = 1\nretries = 0\none_start_per_host = false"
    yarn.write("hiway.toml", f"[tasks.f]\n{table}")
    program = f"""
        def f() -> <hosts : [Str]> in Bash *{{
          others=$(tail -n 2 $HIWAY_HOSTFILE | cut -d ' ' -f 1)
          if mkdir {yarn.folder}/tried; then
            $HIWAY_RSH $(echo "$others" | head -n 1) 'p=$$
              for up in keeper door slot worker; do read -r _ _ _ p _ < /proc/$p/stat; done
              kill -9 $p; sleep 300'
          fi
          hosts=($NM_HOST $(for host in $others; do $HIWAY_RSH $host 'echo $NM_HOST' < /dev/null; done))
        }}*
        ( f() | hosts );"""
    assert len(set(yarn.results(program)[0])) == 3
    endings = [each.report.ending for each in yarn.records(records.AttemptEnded)]
    assert endings == ["lost", "succeeded"]


def test_an_outside_worker_that_gives_wrong_results_is_outvoted_and_dismissed(yarn):
    yarn.write(
        "hiway.toml", "slots = 2\n[outside]\nallow = true\nverify = 1.0\n[workers]\nmax_tasks = 3"
    )
    program = f"""
        def gate() -> <is : [Str]> in Bash *{{ until [ -e {yarn.folder}/go ]; do sleep 0.1; done; is=$(seq 6) }}*
        def f( i : Str ) -> <o : Str> in Bash *{{ sleep 0.3; o=$i; [ -n "${{NM_HOST-}}" ] || o=wrong }}*
        for i <- ( gate() | is ) do ( f( i = i ) | o ) : Str end;"""
    yarn.run(program, "--detach")
    yarn.hiway("invite", "last", "invitation")
    eventually(lambda: yarn.records(records.AttemptStarted))
    with outside_worker(yarn, "--name", "liar"):
        eventually(lambda: "outside:liar" in yarn.hiway("status", "last").stdout)
        yarn.write("go", "")
        assert yarn.json("attach", "last")["results"] == [list("123456")]
    assert [each.node for each in yarn.records(records.NodeAvoided)] == ["outside:liar"]


def test_the_workers_of_a_rack_report_through_one_of_them(yarn):
    run = HeldRun(yarn, '[workers]\ncores = 1\ngroup_by = "rack"\nradix = 2')
    assert {each.rack for each in run.records(records.WorkerGranted)} == {"/default-rack"}
    eventually(lambda: len(connected_to_the_master(run)) == 1)
    run.finish()


def test_the_workers_of_a_host_report_through_one_of_them(yarn):
    run = HeldRun(yarn, '[workers]\ncores = 1\ngroup_by = "host"')
    hosts = {host for _, host, _ in run.held()}
    tops = eventually(lambda: len(found := connected_to_the_master(run)) == len(hosts) and found)
    assert {host for worker, host, _ in run.held() if worker in tops} == hosts
    run.finish()
