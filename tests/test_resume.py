"""`--resume`: what is reused, what is not, and the reason that is given."""

import os
import random
import time

import psutil
import pytest

from hiway_provenance import records
from hiway_py import api
from project import Project, eventually, with_contents

PROGRAM = """
    let input : File = 'a.txt';
    let word : Str = "one";
    def upper( f : File ) -> <g : File> in Bash *{
      g=upper.txt; tr a-z A-Z < $f > $g; head -c PADDING /dev/zero >> $g # SALT
    }*
    def say( w : Str ) -> <g : File> in Bash *{ g=said.txt; echo $w > $g # SALT
    }*
    def join( a : File, b : File ) -> <s : Str> in Bash *{ s=$(cat $a $b | tr -d '\\0') }*
    ( join( a = ( upper( f = input ) | g ), b = ( say( w = word ) | g ) ) | s );"""


def first_run(project, padding=0):
    project.write("a.txt", "abc")
    program = PROGRAM.replace("PADDING", str(padding)).replace("SALT", project.folder.name)
    assert project.results(program) == ["ABCone"]


def reruns(project, *options):
    """The reason for each task that a resumed run executes, which the dry run must have foreseen."""
    forecast = project.run(None, "--resume", "--dry-run", *options)["tasks"]
    done = project.hiway(*project.run_command(None, "--resume", *options))
    names = {each.task: each.name for each in project.records(records.TaskReady)}
    reasons = {names[each.task]: each.reason for each in project.records(records.TaskNotReused)}
    assert {names[each.task] for each in project.records(records.AttemptStarted)} == set(reasons)
    assert all(reason in done.stderr for reason in reasons.values())
    for task in forecast:
        assert task["action"] != "run" or task["reason"] == reasons[task["name"]]
        assert task["action"] != "reuse" or task["name"] not in reasons
    assert set(reasons) <= {task["name"] for task in forecast}
    return reasons


def edit(project, old, new):
    project.write("main.cfl", (project.folder / "main.cfl").read_text().replace(old, new))


def test_reuse_must_be_asked_for_and_then_is_complete(local):
    first_run(local)
    assert local.run()["tasks"]["ran"] == 3
    edit(local, "let word", "% Lines may move.\nlet word")
    local.write("hiway.toml", '[tasks.say]\nretries = 3\nmemory = "1 GB"')
    ran = local.run(None, "--resume", "--scheduler", "round-robin")
    assert (ran["tasks"], ran["results"]) == ({"ran": 0, "reused": 3, "failed": 0}, ["ABCone"])


def test_a_chain_of_new_calls_that_leads_to_known_ones_reuses_those(local):
    countdown = """
        let from : Str = "5";
        def less( n : Str ) -> <m : Str> in Bash *{ m=$((n - 1)) }*
        def down( n : Str ) -> Str { if ( n == "0" ) then n else down( n = ( less( n = n ) | m ) ) end }
        down( n = from );"""
    local.run(countdown)
    longer = local.run(None, "--resume", "--set", "from=9")
    assert (longer["results"], longer["tasks"]) == (["0"], {"ran": 4, "reused": 5, "failed": 0})


def test_a_run_that_needs_no_worker_leaves_none(local, monkeypatch):
    first_run(local)
    monkeypatch.chdir(local.folder)
    before = set(psutil.Process().children())
    assert api.run("main.cfl", resume=True).summary.tasks.ran == 0
    assert set(psutil.Process().children()) <= before


@pytest.mark.slow_on_yarn
def test_a_changed_parameter(anywhere):
    first_run(anywhere)
    assert reruns(anywhere, "--set", "word=two") == {
        "say": "its argument `w` is new: 'two'",
        "join": "the content of its input 'said.txt' has changed",
    }
    assert reruns(anywhere) == {}


def test_a_changed_script(local):
    first_run(local)
    edit(local, "echo $w", "echo  $w")
    assert reruns(local) == {
        "say": "its script has changed",
        "join": "its input 'said.txt' comes from a task that has changed",
    }


def test_a_changed_input_name(local):
    first_run(local)
    local.write("elsewhere/a.txt", "abc")
    assert reruns(local, "--set", "input=elsewhere/a.txt") == {}
    local.write("b.txt", "abc")
    reasons = reruns(local, "--set", "input=b.txt")
    assert set(reasons) == {"upper", "join"}
    assert reasons["upper"] == "the name of its input has changed from 'a.txt' to 'b.txt'"


def test_changed_input_bytes_at_equal_size_and_time(local):
    first_run(local)
    before = (local.folder / "a.txt").stat()
    os.utime(local.write("a.txt", "abd"), ns=(before.st_atime_ns, before.st_mtime_ns))
    reasons = reruns(local)
    assert set(reasons) == {"upper", "join"}
    assert reasons["upper"] == "the content of its input 'a.txt' has changed"


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ('[tasks.join.env]\nX = "1"', "its configured environment has changed: X"),
        ('[interpreters]\nbash = "bash --norc"', "its interpreter has changed from `bash` to"),
    ],
)
def test_a_changed_environment(local, settings, reason):
    first_run(local)
    local.write("hiway.toml", settings)
    assert reruns(local)["join"].startswith(reason)


def stored_output(project):
    (file,) = (
        each.report.outputs["g"]
        for each in project.records(records.AttemptEnded)
        if getattr(each.report.outputs.get("g"), "name", "") == "upper.txt"
    )
    place = f"packs/{file.pack}" if file.pack else f"files/{file.hash[:2]}/{file.hash}"
    return f".hiway/{place}", file.offset


@pytest.mark.parametrize("padding", [0, 400_000], ids=["packed", "large"])
def test_a_damaged_output_is_made_again_and_nothing_else(local, padding):
    first_run(local, padding)
    name, offset = stored_output(local)
    before = (local.folder / name).stat()
    with open(local.folder / name, "r+b") as stored:
        stored.seek(offset)
        stored.write(b"X")
    os.utime(local.folder / name, ns=(before.st_atime_ns, before.st_mtime_ns))
    ((task, reason),) = reruns(local).items()
    assert task == "upper"
    assert reason.startswith("its stored output 'upper.txt'") and reason.endswith("is damaged")
    assert local.results(None, "--resume", "--set", "word=two") == ["ABCtwo"]


def test_a_deleted_output_is_made_again_and_nothing_else(anywhere):
    first_run(anywhere, 400_000)
    remove = "hdfs dfs -rm" if anywhere.on == "yarn" else "rm"
    anywhere.shell(f"{remove} {stored_output(anywhere)[0]}")
    ((task, reason),) = reruns(anywhere).items()
    assert (task, reason[-7:]) == ("upper", "is gone")


def test_the_printed_command_resumes_a_failed_run(local):
    program = f"""
        def a() -> <o : Str> in Bash *{{ o=1 }}*
        def b( i : Str, s : Str ) -> <o : Str> in Bash *{{ test -e {local.folder}/mended; o=$s }}*
        let s : Str = ""; ( b( i = ( a() | o ), s = s ) | o );"""
    command = local.failure(program, "--set", "s=it's $5").partition("Resume it with: ")[2]
    local.write("mended", "")
    output = local.shell(f"{command.strip()} 2>&1")
    assert '"it\'s $5"' in output
    assert "`b`: it failed in run" in output
    assert "1 task ran, 1 reused" in output


@pytest.mark.parametrize("seed", range(3))
def test_after_a_kill_no_finished_task_runs_again(local, seed):
    program = f"""
        def f( i : Str ) -> <o : File> in Bash *{{
          echo $i >> {local.folder}/witness; o=o; echo $i > $o; sleep 0.01
        }}*
        def g( os : [File] ) -> <o : File> in Bash *{{ o=all; cat "${{os[@]}}" > $o }}*
        ( g( os = for i <- [{", ".join(map(str, range(150)))} : Str] do ( f( i = i ) | o ) : File end ) | o );"""
    witness = local.folder / "witness"
    with local.spawn(*local.run_command(program, "--slots", "2")) as client:
        eventually(witness.exists)
        time.sleep(random.Random(seed).uniform(0.15, 0.6))
        client.kill()
    eventually(lambda: not any((local.folder / ".hiway/scratch").iterdir()))
    arguments = {each.task: each.arguments.get("i") for each in local.records(records.TaskReady)}
    finished = {arguments[each.task] for each in local.records(records.AttemptEnded)}
    witness.write_text("")
    ran = local.run(None, "--resume")
    assert with_contents(ran["results"]) == [{"file": "".join(f"{i}\n" for i in range(150))}]
    assert ran["tasks"]["reused"] == len(finished) > 0
    assert finished.isdisjoint(witness.read_text().split())


def test_a_damaged_digest_is_rebuilt_and_not_believed(local):
    local.run("def f() -> <o : Str> in Bash *{ o=1 }* f();")
    before = local.json("runs")
    (digest,) = local.folder.glob(".hiway/runs/*/digest")
    digest.write_bytes(digest.read_bytes().replace(b"main.cfl", b"maim.cfl"))
    assert b"maim.cfl" in digest.read_bytes()
    assert local.json("runs") == before


def test_runs_share_a_store_at_once_and_survive_the_loss_of_its_index(local):
    local.write(
        "main.cfl", "def f( i : Str ) -> <o : Str> in Bash *{ o=$i }* let i : Str = 0; f( i = i );"
    )
    clients = [local.spawn("run", "main.cfl", "--resume", "--set", f"i={i}") for i in range(18)]
    assert [client.communicate()[0].split('"')[1] for client in clients] == [*map(str, range(18))]

    def is_reused(i):
        return (
            Project(local.folder).run(None, "--resume", "--set", f"i={i}")["tasks"]["reused"] == 1
        )

    assert is_reused(3)
    (catalog,) = (local.folder / ".hiway/index").rglob("*.catalog")
    assert is_reused(17)
    catalog.write_bytes(catalog.read_bytes()[:-100])
    assert is_reused(5)
    local.shell("rm -r .hiway/index .hiway/runs/*/digest")
    assert is_reused(9)
    assert len(local.json("runs")) == 22
