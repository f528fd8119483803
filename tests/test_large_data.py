"""Temporary files, result layouts, and data that stays in HDFS."""

import hashlib
import os

import pytest

from hiway_provenance import records
from hiway_provenance.values import File
from hiway_py.storage.mounts import Mounts
from hiway_py.storage.store import Store
from hiway_py.worker.cache import NodeCache
from project import with_contents

PIPELINE = """
    let samples : [Str] = [1, 2, 3 : Str];
    def align( s : Str ) -> <bam : File> in Bash *{ bam=a.bam; seq $s 99999 > $bam; NOISE }*
    def sort( bam : File ) -> <sorted : File> in Bash *{ sorted=s.bam; tac $bam > $sorted }*
    def call( bam : File ) -> <vcf : File> in Bash *{ vcf=v.vcf; tail -n 1 $bam > $vcf }*
    def joint( vcfs : [File] ) -> <all : File> in Bash *{ all=all; cat "${vcfs[@]}" > $all }*
    ( joint( vcfs = for s <- samples do
        ( call( bam = ( sort( bam = ( align( s = s ) | bam ) ) | sorted ) ) | vcf ) : File end ) | all );
    """.replace("NOISE", "true")
TEMPORARY = "[tasks.align]\ntemporary = true\n[tasks.sort]\ntemporary = true\n"


def temporary_files(project):
    return [path for path in (project.folder / ".hiway/temporary").rglob("*") if path.is_file()]


def ran(project):
    names = {each.task: each.name for each in project.records(records.TaskReady)}
    return sorted(names[each.task] for each in project.records(records.AttemptStarted))


@pytest.mark.parametrize("scheduler", ["adaptive", "greedy", "heft"])
def test_temporary_files_follow_the_samples_in_flight(local, scheduler):
    local.write("hiway.toml", TEMPORARY)
    options = ("--slots", "2", "--scheduler", scheduler, "--set", f"samples={[*range(60)]}")
    assert local.results(PIPELINE, *options) == [{"file": "".join(f"{i}\n" for i in range(60))}]
    names = {each.task: each.name for each in local.records(records.TaskReady)}
    in_flight = most = 0
    for ended in local.records(records.AttemptEnded):
        in_flight += {"align": 1, "call": -1}.get(names[ended.task], 0)
        most = max(most, in_flight)
    assert most <= 10
    assert temporary_files(local) == []


@pytest.mark.slow_on_yarn
def test_a_new_sample_runs_only_its_own_tasks_and_the_joint_step(anywhere):
    anywhere.write("hiway.toml", TEMPORARY)
    anywhere.run(PIPELINE.replace("true", f"true {anywhere.folder}"))
    assert anywhere.results(None, "--resume", "--set", "samples=[1,2,3,4]") == [
        {"file": "1\n2\n3\n4\n"}
    ]
    assert ran(anywhere) == ["align", "call", "joint", "sort"]


@pytest.mark.parametrize("settings", [TEMPORARY, ""], ids=["still temporary", "no longer"])
@pytest.mark.parametrize("noise", ["true", "sed -i 9i$(date +%N) $bam"], ids=["same", "different"])
def test_deleted_files_are_made_again_when_a_changed_task_needs_them(local, settings, noise):
    local.write("hiway.toml", TEMPORARY)
    program = PIPELINE.replace("true", noise)
    local.run(program)
    local.write("hiway.toml", settings)
    changed = program.replace("tail -n 1", "tail -n 2")
    forecast = local.run(changed, "--resume", "--dry-run")["tasks"]
    assert [task["action"] for task in forecast if task["name"] == "align"].count("run") == 3
    assert local.results(None, "--resume") == [{"file": "2\n1\n3\n2\n4\n3\n"}]
    assert ran(local) == sorted(["align", "sort", "call"] * 3 + ["joint"])
    assert temporary_files(local) == []
    local.hiway("export", "last", "--format", "prov")
    if noise == "true":
        assert local.run(None, "--resume")["tasks"]["ran"] == 0
        assert local.json("replay", "last")["status"] == "succeeded"


def test_a_temporary_file_that_a_result_or_a_later_branch_needs_is_there(local):
    local.write("hiway.toml", TEMPORARY)
    definitions = PIPELINE.rpartition("( joint(")[0]
    both = "let b : File = ( align( s = 5 ) | bam ); <b = b, v = ( call( bam = b ) | vcf )>;"
    (result,) = local.results(definitions + both)
    assert (len(result["b"]["file"].split()), ran(local)) == (99995, ["align", "call"])
    assert len(temporary_files(local)) == 1

    late = """
        def sure( f : File ) -> <yes : Bool> in Bash *{ yes=true }*
        let b : File = ( align( s = 6 ) | bam );
        if ( sure( f = ( call( bam = b ) | vcf ) ) | yes ) then b else 'none' end;"""
    assert len(local.results(definitions + late)[0]["file"].split()) == 99994


def test_the_inputs_of_a_failed_task_stay_for_the_resume(local):
    local.write("hiway.toml", TEMPORARY)
    local.failure(PIPELINE.replace("tail -n 1", "false; tail"), "--set", "samples=[1]")
    local.run(PIPELINE, "--resume", "--set", "samples=[1]")
    assert ran(local) == ["call", "joint"]
    local.hiway("clean", "--intermediates", "--yes")
    assert temporary_files(local) == []


RECORDS = """
    let names : [Str] = ["a", "b" : Str];
    def f( s : Str ) -> <o : File> in Bash *{ o=chr1:5.txt; echo $s > $o }*
    <each = for s <- names do <sample = s, calls = ( f( s = s ) | o )> : <sample : Str, calls : File> end,
     joint = ( f( s = "all" ) | o )>;"""


def test_a_pattern_lays_results_out_by_their_records(local):
    local.run(RECORDS, "--out", "out", "--layout", "{sample}/{field}-{name}")
    out = local.folder / "out"
    assert {str(path.relative_to(out)): path.read_text() for path in out.rglob("*.txt")} == {
        "a/calls-chr1:5.txt": "a\n",
        "b/calls-chr1:5.txt": "b\n",
        "joint-chr1:5.txt": "all\n",
    }


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--layout", "{name}"], "two different results would both be"),
        (["--layout", "{smaple}/{name}"], "has no field `smaple`"),
        (["--layout", "../{name}"], "below the result folder"),
        (["--layout", "{sample}/{name}", "--set", 'names=[".."]'], "no name for a file"),
    ],
)
def test_a_pattern_that_cannot_work_writes_nothing(local, options, words):
    assert words in local.failure(RECORDS, "--out", "out", *options, status=2)
    assert not list(local.folder.rglob("*.txt"))


def test_an_unchanged_large_input_is_not_read_again_but_a_changed_one_is_seen(local):
    data = local.write("data", b"a" * 30_000_000)
    local.run(
        "def f( x : File ) -> <o : Str> in Bash *{ o=$(head -c 1 $x) }* ( f( x = 'data' ) | o );"
    )
    read = local.shell("hiway run main.cfl --resume >/dev/null; grep rchar /proc/$$/io")
    assert int(read.split()[1]) < 20_000_000
    before = data.stat()
    with open(data, "r+b") as file:
        file.write(b"b")
    os.utime(data, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "data has changed" in local.hiway("replay", "last", status=1).stderr
    assert local.results(None, "--resume") == ["b"]
    data.unlink()
    assert "data is gone" in local.hiway("replay", "last", status=1).stderr


def test_the_cache_is_bounded_and_never_evicts_what_a_task_uses(tmp_path):
    cache = NodeCache(f"{tmp_path}/cache", Store(str(tmp_path), Mounts()), 2500, 1.0)
    for number in range(6):
        (source := tmp_path / f"input{number}").write_bytes(content := bytes([number]) * 1000)
        file = File(
            "f", hashlib.sha256(content).hexdigest(), 1000, source=str(source), in_place=True
        )
        assert cache.provide(file, f"{tmp_path}/link{number}") == 1000
        if number == 0:
            in_use = file
        else:
            (tmp_path / f"link{number}").unlink()
    assert sum(path.stat().st_size for path in (tmp_path / "cache").iterdir()) == 4000
    assert cache.provide(in_use, f"{tmp_path}/again") == 0


@pytest.mark.yarn
@pytest.mark.shared_cluster
@pytest.mark.slow_on_yarn
def test_a_colleague_can_inspect_resume_and_replay_but_not_remove(yarn):
    def as_user(name, group=""):
        yarn.env["HADOOP_USER_NAME"] = name
        yarn.write("hiway.toml", f'[yarn]\nstore = "/tmp/lab-store"\ngroup = "{group}"')

    yarn.write("in.txt", "x" * 400_000)
    program = "def f( x : File ) -> <y : File> in Bash *{ y=y; rev $x > $y; echo logged }* f( x = 'in.txt' );"
    as_user("ada")
    mine = yarn.run(program)
    as_user("bob")
    assert "Permission denied" in yarn.hiway("runs", "--on", "yarn", status=2).stderr
    as_user("ada", "lab")
    assert yarn.run(None, "--resume")["tasks"]["reused"] == 1

    as_user("bob")
    assert "logged" in yarn.hiway("logs", mine["run"]).stdout
    resumed = yarn.run(None, "--resume")
    assert (resumed["tasks"]["reused"], with_contents(resumed["results"])) == (
        1,
        with_contents(mine["results"]),
    )
    assert yarn.json("replay", mine["run"])["tasks"]["ran"] == 1
    cleaned = yarn.json("clean", "--keep", "0", "--yes", "--on", "yarn")
    assert (len(cleaned["removed"]), cleaned["spared"][mine["run"]]) == (2, "it belongs to ada")
    assert "denied" in yarn.shell(f"! hdfs dfs -rm -r /tmp/lab-store/runs/{mine['run']} 2>&1")
    assert [run["user"] for run in yarn.json("runs", "--on", "yarn")] == ["ada", "ada"]
    as_user("eve")
    yarn.hiway("runs", "--on", "yarn", status=2)
