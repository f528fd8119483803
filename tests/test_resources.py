"""Limits, verification and software, with real processes."""

import tomllib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from hiway_provenance import records
from hiway_py.storage import claims
from hiway_py.storage.mounts import Mounts
from hiway_py.storage.store import Store
from project import Project, eventually, is_alive, with_contents

ONE = "def f() -> <o : Str> in Bash *{ BODY }* ( f() | o );"


def test_a_task_sees_its_share(anywhere):
    anywhere.write("hiway.toml", '[tasks.f]\ncores = 2\nmemory = "1500 MB"')
    program = ONE.replace("BODY", 'o="$HIWAY_CORES $HIWAY_MEMORY_MB $OMP_NUM_THREADS"')
    assert anywhere.results(program, "--slots", "2") == ["2 1500 2"]


def test_local_tasks_get_gpus_of_their_own(local):
    local.write("hiway.toml", '[tasks.f]\ngpus = 1\n[local]\nresources = { "yarn.io/gpu" = 2 }')
    program = """
        def f( i : Str ) -> <o : Str> in Bash *{ o=$CUDA_VISIBLE_DEVICES }*
        ( f( i = 1 ) | o ); ( f( i = 2 ) | o );"""
    assert sorted(local.results(program, "--slots", "4")) == ["0", "1"]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ("[tasks.g]\ncores = 1", "[tasks.g] matches no task"),
        ('[tasks."x*"]\ncores = 1', "its functions are f"),
        ("[tasks.f]\ncounters = { licence = 1 }", "declare how many there are under [counters]"),
        (
            '[tasks.f]\nrequires = "mem > 1"',
            "hiway.toml:2:1: error: bad value for `tasks.f.requires`",
        ),
        ('[tasks.f]\narchive = "absent.tar"', "absent.tar does not exist"),
    ],
)
def test_settings_that_cannot_be_right_are_refused(local, settings, words):
    local.write("hiway.toml", settings)
    assert words in local.failure(ONE, status=2)


def test_the_time_limit_ends_a_task_with_its_children(anywhere):
    anywhere.write("hiway.toml", '[tasks.f]\ntime_limit = "0.5 s"\nretries = 0')
    report = anywhere.failure(ONE.replace("BODY", "setsid sleep 300 & echo $!; sleep 300"))
    assert "ran past its time limit of 0.5 s" in report
    assert not is_alive(int(anywhere.records(records.AttemptEnded)[0].report.log))


@pytest.mark.slow_on_yarn
def test_a_task_is_held_to_its_disk(anywhere):
    anywhere.write("hiway.toml", '[tasks.f]\ndisk = "5 MB"\nretries = 0')
    write = "head -c 3000000 /dev/urandom >"
    assert (
        anywhere.run(ONE.replace("BODY", f"{write} a; ln a b; sleep 0.3; o=1"))["tasks"]["ran"] == 1
    )
    report = anywhere.failure(ONE.replace("BODY", f"{write} a; {write} $TMPDIR/b; sleep 300"))
    assert "wrote more than its 5 MB of disk" in report


LICENSED = """
    def f( i : Str ) -> <n : Str> in Bash *{
      cd FOLDER; mine=$(mktemp in.XXXXXX); sleep 0.3; set -- in.*; n=$#; rm $mine
    }*
    for i <- [1, 2, 3, 4 : Str] do ( f( i = i ) | n ) : Str end;"""


def test_runs_of_one_store_share_their_counters(anywhere):
    settings = "slots = 4\n[counters]\nlicence = 5\n[tasks.f]\ncounters = { licence = 2 }"
    anywhere.write("hiway.toml", settings)
    program = LICENSED.replace("FOLDER", str(anywhere.folder))
    runs = [anywhere.run(program, "--detach")["run"] for _ in range(2)]
    at_once = [n for run in runs for n in anywhere.json("attach", run)["results"][0]]
    assert max(at_once) <= "2"


def test_claims_are_whole_never_too_many_and_outlive_a_dead_run_only_for_a_while(
    tmp_path, monkeypatch
):
    store, totals = Store(str(tmp_path), Mounts()), {"a": 3, "b/.": 1}
    holding, seen = Counter(), []

    def compete(number):
        ours = claims.Claims(store, f"run-{number}", totals)
        for _ in range(100):
            holding[number] = (gained := ours.exchange({}, [{"a": 2}]))["a"]
            seen.append(sum([*holding.values()]))
            holding[number] = 0
            ours.exchange(gained, [])

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(compete, range(4)))
    assert max(seen) == 2

    assert claims.Claims(store, "dead", totals).exchange({}, [{"b/.": 1}]) == {"b/.": 1}
    heir, both = claims.Claims(store, "heir", totals), {"a": 1, "b/.": 1}
    assert not heir.exchange({}, [both])
    monkeypatch.setattr(claims, "LEASE_S", 0.2)
    assert eventually(lambda: heir.exchange({}, [both])) == both


def test_a_local_worker_is_given_back_while_another_run_has_the_counter(local):
    settings = (
        "[workers]\nidle_timeout = 0.1\n[counters]\nlicence = 1\n[tasks.f.counters]\nlicence = 1"
    )
    local.write("hiway.toml", settings)
    other = claims.Claims(Store(f"{local.folder}/.hiway", Mounts()), "other", {"licence": 1})
    other.exchange({}, [{"licence": 1}])
    program = "".join(f"def {n}() -> <o : Str> in Bash *{{ o=1 }}* {n}();" for n in "fg")
    local.run(program, "--detach")
    eventually(lambda: [each.reason for each in local.records(records.WorkerEnded)] == ["idle"])
    assert "`licence` is in use by other runs" in local.hiway("status", "last").stdout
    other.withdraw()
    assert local.json("attach", "last")["tasks"]["ran"] == 2
    assert not any((local.folder / ".hiway/counters").iterdir())


def test_status_says_why_tasks_wait(local):
    local.write(
        "hiway.toml", "slots = 3\n[counters]\nlicence = 1\n[tasks.f]\ncounters = { licence = 1 }"
    )
    program = "def f( i : Str ) -> <o : Str> in Bash *{ sleep 300 }* f( i = 1 ); f( i = 2 );"
    local.run(program, "--detach")
    try:
        eventually(lambda: "counter `licence`" in local.hiway("status", "last").stdout)
    finally:
        local.hiway("kill", "last")


@pytest.mark.slow_on_yarn
def test_workers_end_with_their_lifetime_and_lose_no_task_to_it(anywhere):
    program = """
        def timed( i : Str ) -> <o : Str> in Bash *{ sleep 0.4; o=$i }*
        for i <- [1, 2, 3, 4, 5, 6 : Str] do ( timed( i = i ) | o ) : Str end;"""
    anywhere.write("hiway.toml", "[workers]\nmax_tasks = 2")
    anywhere.run(program, "--slots", "2")
    assert max(Counter(a.worker for a in anywhere.records(records.AttemptStarted)).values()) == 2
    anywhere.write("hiway.toml", '[workers]\nmax_lifetime = "1.6 s"')
    anywhere.run(program, "--slots", "1")
    assert len(anywhere.records(records.WorkerGranted)) >= 2
    assert {each.report.ending for each in anywhere.records(records.AttemptEnded)} == {"succeeded"}


def test_a_run_past_its_lifetime_stops_and_resumes(local):
    local.write("hiway.toml", 'lifetime = "1.5 s"\nslots = 1')
    program = """
        def f( i : Str ) -> <o : Str> in Bash *{ sleep 0.3; o=$i }*
        for i <- [1, 2, 3, 4, 5, 6 : Str] do ( f( i = i ) | o ) : Str end;"""
    assert "lifetime" in local.failure(program)
    local.write("hiway.toml", "")
    assert local.run(None, "--resume")["tasks"]["reused"] > 0


def test_suggested_settings_can_be_used_as_they_are(local):
    local.run("""def f.1() -> <o : Str> in Python *{ x = b"x" * 200_000_000; o = 1 }* f.1();""")
    suggested = local.write("hiway.toml", local.hiway("usage", "--suggest").stdout).read_text()
    table = tomllib.loads(suggested)["tasks"]["f.1"]
    assert table["cores"] == 1
    assert 210 < int(table["memory"].split()[0]) < 350
    assert local.run()["status"] == "succeeded"


@pytest.mark.slow_on_yarn
def test_a_task_that_is_not_reproducible_fails_verification_and_is_not_reused(anywhere):
    program = ONE.replace("BODY", f"o=$(date +%N) # {anywhere.folder}")
    anywhere.run(program)
    anywhere.write("hiway.toml", "[tasks.f]\nverify = 2")
    for _ in range(2):
        assert "is not reproducible" in anywhere.failure(None, "--resume")
    (votes,) = anywhere.records(records.Votes)
    assert (len(votes.votes), votes.agreed) == (3, None)


@pytest.mark.yarn
@pytest.mark.shared_cluster
def test_a_node_that_corrupts_its_outputs_is_outvoted_and_avoided(yarn, cluster):
    bad = cluster.hosts[0]
    yarn.write("hiway.toml", "[tasks.first]\nverify = 2")
    program = f"""
        def first() -> <f : File> in Bash *{{
          f=f; if [ $NM_HOST = {bad} ]; then echo wrong; else echo right; fi > $f
        }}*
        def next( f : File, i : Str ) -> <o : Str> in Bash *{{ o=$(cat $f)@$NM_HOST }}*
        for i <- [1, 2, 3, 4 : Str] do ( next( f = ( first() | f ), i = i ) | o ) : Str end;"""
    (results,) = yarn.results(program, "--scheduler", "round-robin")
    assert set(results) == {f"right@{host}" for host in cluster.hosts[1:]}
    (votes,) = yarn.records(records.Votes)
    assert {vote.node: vote.outputs == votes.agreed for vote in votes.votes} == {
        host: host != bad for host in cluster.hosts
    }
    assert list(yarn.json("status", "last")["avoided"]) == [bad]


@pytest.mark.slow_on_yarn
def test_archives_and_bin_are_on_the_path_in_the_key_and_in_bundles(anywhere, tmp_path_factory):
    def program(path, text):
        anywhere.write(path, text).chmod(0o755)

    def pack(version):
        program(
            f"env/v{version}/bin/tool", f"#!/bin/sh\necho {version} $(cat $(dirname $0)/../moved)"
        )
        program(
            f"env/v{version}/bin/conda-unpack", "open(__file__[:-17] + '/moved', 'a').write('x')"
        )
        anywhere.shell(f"tar -C env -czf v{version}.tgz v{version}")

    pack(1)
    pack(2)
    program("bin/helper", f"#!/bin/sh\necho helped # {anywhere.folder}")
    anywhere.write("hiway.toml", '[tasks."*"]\narchive = "v1.tgz"\n[tasks.new]\narchive = "v2.tgz"')
    workflow = """
        def old( i : Str ) -> <o : Str> in Bash *{ o="$(tool) $(helper)" }*
        def new() -> <o : Str> in Bash *{ o=$(tool) }*
        [( old( i = 1 ) | o ), ( old( i = 2 ) | o ), ( new() | o ) : Str];"""
    expected = [["1 x helped", "1 x helped", "2 x"]]
    assert anywhere.results(workflow) == expected

    elsewhere = Project(tmp_path_factory.mktemp("elsewhere"))
    anywhere.hiway("export", "last", "--format", "bundle", "--out", elsewhere.folder / "run.zip")
    assert with_contents(elsewhere.json("replay", "run.zip")["results"]) == expected

    anywhere.shell("touch env/v2/more; tar -C env -czf v2.tgz v2")
    resumed = anywhere.hiway(*anywhere.run_command(None, "--resume")).stderr
    assert "`new`: its archive or the `bin` folder has changed" in resumed
    assert "1 task ran, 2 reused" in resumed
