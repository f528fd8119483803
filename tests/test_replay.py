import json
import zipfile
from pathlib import Path

import pytest

from hiway_provenance import records
from hiway_provenance.values import files_in
from project import ROOT, Project, with_contents

CLOCK = """
    def steady() -> <f : File> in Bash *{ f=steady.txt; echo same > $f }*
    def clock( f : File ) -> <g : File> in Bash *{ g=now.txt; date +%N > $g }*
    def copy( f : File ) -> <g : File> in Bash *{ g=copy.txt; wc -c $f | cat - $f > $g }*
    let s : File = ( steady() | f );
    <timed = ( copy( f = ( clock( f = s ) | g ) ) | g ), plain = ( copy( f = s ) | g )>;"""


def hashes(project):
    outputs = {each.task: each.report.outputs for each in project.records(records.AttemptEnded)}
    return {task: [f.hash for f in files_in(values.values())] for task, values in outputs.items()}


@pytest.mark.parametrize("example", ["k-means", "word-count"])
@pytest.mark.slow_on_yarn
def test_a_run_replays_here_and_from_a_bundle_in_an_empty_store(
    anywhere, tmp_path_factory, example
):
    anywhere.copy(ROOT / "examples" / example)
    ran = anywhere.run()
    expected, recorded = with_contents(ran["results"]), hashes(anywhere)
    anywhere.shell("rm main.cfl *.txt")

    again = anywhere.json("replay", ran["run"], "--scheduler", "round-robin")
    assert (with_contents(again["results"]), again["tasks"]) == (expected, ran["tasks"])
    assert len(anywhere.records(records.Planned)[0].nodes) == ran["tasks"]["ran"]

    elsewhere = Project(tmp_path_factory.mktemp("elsewhere"))
    anywhere.hiway("export", ran["run"], "--format", "bundle", "--out", elsewhere.folder / "b.zip")
    assert with_contents(elsewhere.json("replay", "b.zip")["results"]) == expected
    assert hashes(elsewhere) == recorded


@pytest.mark.yarn
@pytest.mark.shared_cluster
def test_a_run_replays_on_the_other_backend(yarn):
    yarn.write("big", b"x" * 400_000)
    program = "def f( a : File ) -> <o : Str> in Bash *{ o=$(wc -c $a) }* ( f( a = 'big' ) | o );"
    Project(yarn.folder).run(program)
    assert yarn.json("replay", "last", "--on", "yarn")["results"] == ["400000 big"]
    (yarn.folder / "big").unlink()
    assert yarn.json("replay", "last", "--on", "local")["results"] == ["400000 big"]
    assert [run["backend"] for run in yarn.json("runs")[-3:]] == ["local", "yarn", "local"]


def test_a_task_that_prints_the_time_is_named_as_the_cause(local):
    original = local.run(CLOCK)["run"]
    report = local.hiway("replay", original, status=1).stderr
    assert report.count("First to differ") == 1
    assert "First to differ: task 2, `clock`" in report
    assert f"Tasks that differ from run {original}: 2" in report


def test_a_string_that_differs_is_not_passed_off_as_reproduced(local):
    local.run("def now() -> <t : Str> in Bash *{ t=$(date +%N) }* now(); 1;")
    replayed = local.json("replay", "last", status=1)
    assert replayed["results"] == [None, "1"]
    assert replayed["first_differences"][0]["name"] == "now"


def test_a_task_that_now_fails_is_reported_and_what_needs_it_is_not_run(local):
    local.run(CLOCK.replace("date +%N", f"mkdir {local.folder}/once"))
    report = local.hiway("replay", "last", status=1).stderr
    assert "File exists" in report
    assert "2 tasks ran, 1 failed" in report


def test_target_replays_only_what_the_file_needs(local):
    original = local.run(CLOCK, "--out", "out")["run"]
    expected = (local.folder / "out/plain/copy.txt").read_text()
    local.shell("mv out/plain/copy.txt moved")
    for target in ("moved", "out/plain/copy.txt"):
        replayed = local.json("replay", original, "--target", target)
        assert with_contents(replayed["results"]) == [{"file": expected}]
        assert replayed["tasks"]["ran"] == 2
    assert "has made" in local.hiway("replay", original, "--target", "main.cfl", status=2).stderr


def test_a_replay_has_the_recorded_environment_and_runs_reused_tasks(local):
    local.write("hiway.toml", '[tasks.f.env]\nX = "then"')
    local.run("def f() -> <o : Str> in Bash *{ o=$X${Y-} }* ( f() | o );")
    local.run(None, "--resume")
    local.write("hiway.toml", '[tasks.f.env]\nX = "now"\nY = "new"')
    replayed = local.json("replay", "last")
    assert (replayed["results"], replayed["tasks"]["ran"]) == (["then"], 1)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"name":"a.txt"', '"name":"../../../escaped"'),
        ('"name":"b.txt"', '"name":"ESCAPED"'),
        ('"position":["b"]', '"position":[".."]'),
        ('"hash":"', '"hash":"../../escaped'),
        ('"prefix":"', '"prefix":"../'),
        ('"hiway_journal":1', '"hiway_journal":99'),
        ('"hiway_bundle":1', '"hiway_bundle":99'),
        ("content", "CONTENT"),
    ],
)
def test_a_tampered_bundle_is_refused_and_writes_nothing(local, old, new):
    local.write("a.txt", "content")
    local.run("def f( a : File ) -> <b : File> in Bash *{ b=b.txt; cp $a $b }* f( a = 'a.txt' );")
    local.hiway("export", "last", "--format", "bundle", "--out", "good.zip")
    victim = Project(local.folder / "victim")
    victim.folder.mkdir()
    new = new.replace("ESCAPED", json.dumps(str(local.folder / "escaped"))[1:-1])
    with (
        zipfile.ZipFile(local.folder / "good.zip") as good,
        zipfile.ZipFile(victim.folder / "bad.zip", "w") as bad,
    ):
        bad.writestr("../escaped", "by the name of a member")
        for name in good.namelist():
            bad.writestr(name, good.read(name).replace(old.encode(), new.encode()))
    with victim.spawn("replay", "bad.zip") as client:
        assert "bad.zip" in client.communicate()[1]
    assert client.returncode in (1, 2)
    assert [path.name for path in victim.folder.rglob("*") if path.is_file()] == ["bad.zip"]
    assert not list(Path(local.folder).rglob("*escaped*"))
