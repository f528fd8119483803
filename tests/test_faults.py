"""Faults that are quick to cause. tests/slow has those that take daemons down."""

import json
import random
import socket
import subprocess
from collections import Counter
from pathlib import Path

import psutil
import pytest

from faults import HeldRun, assert_nothing_is_left, master_of
from hiway_provenance import journal, records
from hiway_py import languages
from hiway_py.backends.local.master import LocalProvider
from hiway_py.config import Settings, from_data
from hiway_py.master.driver import Driver
from hiway_py.storage.mounts import Mounts
from hiway_py.storage.run_folder import RunFolder
from hiway_py.storage.store import Store
from programs import unavailable
from project import HIWAY, with_contents

# Its tasks are found in an order that depends on which finish first.
BRANCHING = """
    def flip( i : Str ) -> <odd : Bool> in Bash *{
      sleep 0.0$((RANDOM % 3)); odd=$([ $((i % 2)) = 1 ] && echo true || echo false)
    }*
    def wide( i : Str ) -> <f : File> in Bash *{ f=wide; seq $i 70000 > $f }*
    def narrow( i : Str ) -> <f : File> in Bash *{ f=narrow; echo $i > $f }*
    def head( f : File ) -> <line : Str> in Bash *{ read -r line < $f }*
    for i <- [1, 2, 3, 4, 5, 6 : Str] do
      ( head( f = if ( flip( i = i ) | odd ) then ( wide( i = i ) | f ) else ( narrow( i = i ) | f ) end ) | line ) : Str
    end;"""


def take_over(folder, number):
    started = folder.started()
    address = f"/tmp/hiway-test-{folder.run}"
    settings = from_data(started.settings, Settings)
    provider = LocalProvider(address, settings, f"{folder.store.root}/scratch/{number}")
    driver = Driver(folder, folder.opening(), languages.restore(started.workflow), provider, number)
    with socket.create_server(address, family=socket.AF_UNIX) as listener:
        summary = driver.serve(listener, address, None)
    provider.wait()
    folder.store.files.delete(address)
    return summary


@pytest.mark.parametrize("seed", range(5))
def test_a_master_goes_on_from_any_point_of_the_journal(local, seed):
    chance = random.Random(seed)
    local.write("hiway.toml", f"[tasks.wide]\ntemporary = {'true' if seed % 2 else 'false'}")
    run = local.run(BRANCHING, "--slots", "3")["run"]
    folder = RunFolder(Store(f"{local.folder}/.hiway", Mounts()), run)
    for number in (1, 2, 3):
        segment = local.folder / f".hiway/runs/{run}/journal/{number:04}-master.jsonl"
        written = segment.read_bytes() if segment.exists() else b""
        segment.write_bytes(written[: chance.randint(0, len(written) * (2 + number) // 5)])
        folder.store.files.delete(f"{folder.location}/digest")
        summary = take_over(folder, number + 1)
        assert [answer.value for answer in summary.answers] == [list("123456")]

    history = folder.history()
    tasks = [task for number, task in history.tasks.items() if number > 0]
    assert len({task.ready.key for task in tasks}) == len(tasks) == 18
    for task in tasks:
        assert [a.ended.report.ending for a in task.attempts].count("succeeded") == 1
        made = {file.hash for p in task.ready.parents for file in history.tasks[p].output_files()}
        assert {file.hash for file in task.input_files()} <= made
    assert local.json("status", run)["status"] == "succeeded"
    assert not list(local.folder.glob(".hiway/temporary/*/*"))
    assert local.json("replay", run)["results"] == [list("123456")]


def test_what_a_fenced_master_writes_is_void(local):
    run = local.run("def f() -> <o : Str> in Bash *{ o=1 }* ( f() | o );")["run"]
    folder = RunFolder(Store(f"{local.folder}/.hiway", Mounts()), run)
    zombie = folder.master_segment(2)
    zombie.record([records.Waiting({"": "early"})])
    folder.summary()
    folder.fence(3)
    with pytest.raises(FileNotFoundError):
        zombie.record([records.Waiting({"": "late"})])
    folder.master_segment(2).append(journal.encode([records.Waiting({"": "from the start"})]))
    said = [each.reasons.get("") for each in folder.records() if isinstance(each, records.Waiting)]
    assert [*filter(None, said)] == ["early"]
    assert folder.summary().tasks.ran == 1


@pytest.mark.parametrize("before", ["status", "read"])
def test_a_reader_loses_nothing_when_a_master_is_fenced_meanwhile(local, before, monkeypatch):
    run = local.run("def f() -> <o : Str> in Bash *{ o=1 }* ( f() | o );")["run"]
    reader, heir = (RunFolder(Store(f"{local.folder}/.hiway", Mounts()), run) for _ in range(2))
    whole, operation = list(reader.records()), getattr(reader.store.files, before)

    def late(location, *arguments):
        if location.endswith("master.jsonl"):
            heir.fence(2)
        return operation(location, *arguments)

    monkeypatch.setattr(reader.store.files, before, late)
    assert list(reader.records()) == whole


@pytest.mark.yarn
@pytest.mark.shared_cluster
def test_a_killed_master_is_followed_by_one_that_repeats_no_finished_task(yarn, cluster):
    run = HeldRun(yarn)
    master_of(run.application()).kill()
    run.await_starts(8)
    assert run.finish()["succeeded"] == 9
    assert len(run.records(records.MasterStarted)) == 2
    assert_nothing_is_left(cluster)


@pytest.mark.yarn
@pytest.mark.shared_cluster
def test_a_node_on_which_tasks_fail_is_avoided_and_costs_them_nothing(yarn, cluster):
    yarn.write("hiway.toml", '[tasks.f]\nmemory = "3 GB"')
    bad = cluster.hosts[1]
    program = f"""
        def f( i : Str ) -> <o : Str> in Bash *{{ sleep 0.1; [ $NM_HOST != {bad} ]; o=$i }}*
        for i <- [{", ".join(map(str, range(30)))} : Str] do ( f( i = i ) | o ) : Str end;"""
    assert yarn.results(program, "--scheduler", "round-robin") == [[*map(str, range(30))]]
    (avoided,) = yarn.records(records.NodeAvoided)
    assert (avoided.node, avoided.reason) == (bad, "tasks of `f` fail there and succeed elsewhere")


SAMPLES = """
    def numbers() -> <is : [Str]> in Bash *{ is=$(seq 0 199) }*
    def call( i : Str ) -> <f : File> in Bash *{ [ $i != 17 ]; f=vcf; echo $i > $f }*
    def joint( fs : [File] ) -> <n : Str> in Bash *{ n=${#fs[@]} }*
    def slow() -> <o : Str> in Bash *{ sleep 0.5; o=1 }*
    def both( a : Str, b : Str ) -> <o : Str> in Bash *{ o=$a$b }*
    let calls : [File] = for i <- ( numbers() | is ) do ( call( i = i ) | f ) : File end;
    both( a = ( joint( fs = calls ) | n ), b = ( slow() | o ) ); calls;"""


def test_a_worker_whose_folder_is_removed_is_replaced_at_no_cost_to_its_tasks(local):
    run = HeldRun(local)
    scratch = Path(psutil.Process(run.held()[0][2]).cwd()).parents[1]
    scratch.rename(local.folder / "removed")
    scratch.mkdir()
    assert run.finish() == {"succeeded": 9, "lost": 4}


@pytest.mark.slow_on_yarn
def test_keep_going_delivers_the_other_199_and_names_the_missing_one(anywhere):
    ran = anywhere.run(SAMPLES, "--keep-going", status=1)
    expected = [None if i == 17 else {"file": f"{i}\n"} for i in range(200)]
    assert with_contents(ran["results"]) == [None, expected]
    assert (ran["status"], ran["missing"]) == ("failed", {"2": ["[17]"]})
    assert ran["tasks"] == {"ran": 201, "reused": 0, "failed": 1}
    again = anywhere.hiway("attach", "last", status=1)
    assert "Missing from answer 2: [17]" in again.stderr
    assert "/016/vcf', *failed*, '" in again.stdout
    for kind in ("ro-crate", "prov"):
        anywhere.hiway("export", "last", "--format", kind, "--out", kind)


def test_keep_going_in_a_graph_of_jobs(local):
    jobs = [("a", "exit 1", ""), ("b", "true", "a"), ("c", "sleep 0.3", ""), ("d", "true", "c")]
    workflow = {
        "pegasus": "5.0",
        "name": "graph",
        "transformationCatalog": {
            "transformations": [{"name": "sh", "sites": [{"name": "local", "pfn": "/bin/sh"}]}]
        },
        "jobs": [
            {
                "type": "job",
                "name": "sh",
                "id": name,
                "arguments": ["-c", f"'{command}; echo {name} > {name}'"],
                "uses": [{"lfn": name, "type": "output"}]
                + [{"lfn": each, "type": "input"} for each in after],
            }
            for name, command, after in jobs
        ],
    }
    local.write("graph.yml", json.dumps(workflow))
    ran = local.json("run", "graph.yml", "-k", status=1)
    assert {"file": "d\n"} in with_contents(ran["results"][0])
    assert ran["missing"] == {"1": ["the outputs of `a`", "the outputs of `b`"]}


def run_on_a_small_disk(local, mount_point, program):
    if subprocess.run(["unshare", "-rm", "true"]).returncode:
        unavailable("this system lets no user mount a small disk")
    local.write("main.cfl", program)
    script = f"mkdir {mount_point}; mount -t tmpfs -o size=8m small {mount_point}; {HIWAY} run main.cfl --slots 2 --json"
    options = {"cwd": local.folder, "env": local.env, "capture_output": True, "text": True}
    return subprocess.run(["unshare", "-rm", "sh", "-ec", script], timeout=60, **options)


def test_tasks_that_fill_the_disk_together_run_alone_and_lose_no_retry(local):
    local.write("hiway.toml", 'scratch = "small"\n[tasks.f]\nretries = 0')
    program = """
        def f( i : Str ) -> <n : Str> in Bash *{
          touch a; sleep 0.2; head -c 6000000 /dev/zero > a || true; sleep 0.3; n=$(wc -c < a)
        }*
        for i <- [1, 2 : Str] do ( f( i = i ) | n ) : Str end;"""
    done = run_on_a_small_disk(local, "small", program)
    assert json.loads(done.stdout)["results"] == [["6000000"] * 2], done.stderr
    endings = Counter(each.report.ending for each in local.records(records.AttemptEnded))
    assert endings["no-space"]


@pytest.mark.parametrize(
    ("disk", "size", "words"),
    [("small", 9_000_000, "the scratch disk is full"), (".hiway", 200_000, "No space left on")],
)
def test_a_full_disk_stops_the_run_and_is_named(local, disk, size, words):
    local.write("hiway.toml", 'scratch = "small"')
    program = f"""
        def f( i : Str ) -> <f : File> in Bash *{{ f=out; head -c {size} /dev/urandom > $f }}*
        for i <- [{", ".join(map(str, range(60)))} : Str] do ( f( i = i ) | f ) : File end;"""
    done = run_on_a_small_disk(local, disk, program)
    assert done.returncode == 1
    assert words in done.stderr
    assert "Traceback" not in done.stderr
