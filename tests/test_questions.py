"""`runs`, `logs`, `lineage`, `usage` and `clean`."""

import subprocess

import pytest

from hiway_py import api
from hiway_py.errors import HiwayError
from programs import require
from project import eventually, with_contents

PROGRAM = """
    let n : Str = 1;
    def count( f : File ) -> <lines : Str> in Bash *{ lines=$(wc -l < $f); echo counted }*
    def make( n : Str, lines : Str ) -> <large : File, small : File> in Bash *{
      large=large; small=small; yes $n | head -c 400000 > $large || true; seq $n 9000 > $small
    }*
    def join( a : File, b : File ) -> <r : File> in Bash *{ r='"re&sult'; cat $a $b | cksum > $r }*
    let <large = a : File, small = b : File> = make( n = n, lines = ( count( f = 'in.txt' ) | lines ) );
    ( join( a = a, b = b ) | r );"""


@pytest.fixture
def ran(local):
    local.write("in.txt", "a\nb\n")
    return local.run(PROGRAM, "--out", "out")


def stored_bytes(project):
    return sum(p.stat().st_size for p in (project.folder / ".hiway").rglob("*") if p.is_file())


def test_runs_are_listed_and_found_by_prefix(local, ran):
    local.failure('error "no" : Str;')
    listed = local.json("runs")
    assert [(run["status"], run["tasks"]["ran"]) for run in listed] == [
        ("succeeded", 3),
        ("failed", 0),
    ]
    assert ran["run"] in local.hiway("runs").stdout
    assert "is the start of 2 runs" in local.hiway("status", "2", status=2).stderr
    assert "there is no run `x`" in local.hiway("status", "x", status=2).stderr


def test_the_log_of_a_reused_task_is_that_of_its_real_run(local, ran):
    local.run(None, "--resume")
    (entry,) = local.json("logs", "last", "count")
    assert (entry["log"], entry["reused_from"]) == ("counted\n", ran["run"])
    assert "did you mean `count`" in local.hiway("logs", "last", "cuont", status=2).stderr


@pytest.mark.slow_on_yarn
def test_lineage_finds_a_file_by_its_content(anywhere):
    anywhere.write("in.txt", "a\nb\n")
    ran = anywhere.run(PROGRAM, "--out", "out")
    anywhere.shell("mv out/*sult renamed")
    found = anywhere.json("lineage", "renamed")
    assert found["run"] == ran["run"]
    assert [task["name"] for task in found["tasks"]] == ["count", "make", "join"]
    tree = anywhere.hiway("lineage", "renamed").stdout
    assert f"<- input {anywhere.folder}/in.txt" in tree
    assert 'lines = "2"' in tree
    assert "no recorded run" in anywhere.hiway("lineage", "main.cfl", status=2).stderr


def test_lineage_tells_equal_files_apart_by_where_they_were_delivered(local):
    program = """
        def f( i : Str ) -> <o : File> in Bash *{ o=empty; touch $o }*
        for i <- ["a", "b", "c" : Str] do ( f( i = i ) | o ) : File end;"""
    first = local.run(program, "--out", "out")["run"]
    local.run()
    found = local.json("lineage", "out/1/empty")
    assert (found["run"], [task["arguments"] for task in found["tasks"]]) == (first, [{"i": "b"}])


def test_graphviz_draws_the_lineage(local, ran):
    require("dot")
    graph = local.hiway("lineage", ran["results"][0]["file"], "--dot").stdout
    drawn = subprocess.run(
        ["dot", "-Tsvg"], input=graph, capture_output=True, text=True, check=True
    )
    assert "&quot;re&amp;sult" in drawn.stdout
    assert drawn.stdout.count('class="edge"') == 7


def test_usage_sets_what_was_asked_beside_what_was_used(local):
    local.write("hiway.toml", '[tasks.nap]\ncores = 2\nmemory = "3 GB"')
    local.run("def nap() -> <o : Str> in Bash *{ sleep 0.5; o=1 }* nap();", "--slots", "2")
    usage = local.json("usage")
    assert list(usage.pop("stored_bytes").values()) == [stored_bytes(local)]
    assert list(usage) == ["user", "workflow", "type", "node"]
    nap = usage["type"]["nap"]
    assert all(list(groups.values()) == [nap] for groups in usage.values())
    assert nap["core_hours_asked"] * 3600 >= 1 > 10 * nap["core_hours_used"] * 3600 > 0
    assert nap["gb_hours_asked"] == pytest.approx(nap["core_hours_asked"] * 1.5)
    assert 0 < nap["gb_hours_used"] < nap["gb_hours_asked"] / 10


def test_clean_says_what_it_would_free_and_waits_for_a_yes(local, ran):
    local.run(None, "--set", "n=2")
    local.hiway("compact")
    before = stored_bytes(local)
    assert local.json("clean", "--yes")["removed"] == []
    plan = local.json("clean", "--keep", "1")
    assert (plan["done"], plan["removed"], stored_bytes(local)) == (False, [ran["run"]], before)
    local.hiway("clean", "--keep", "1", "--yes")
    assert before - stored_bytes(local) == plan["bytes"] > 400_000
    assert not list((local.folder / ".hiway").rglob(f"{ran['run']}*"))
    assert any((local.folder / "out").iterdir())


@pytest.mark.slow_on_yarn
def test_clean_leaves_what_a_remaining_run_has_reused(anywhere):
    anywhere.write("hiway.toml", f'[yarn]\nstore = "{anywhere.folder.name}"')
    anywhere.write("in.txt", "a\nb\n")
    first = anywhere.run(PROGRAM)
    anywhere.run(None, "--resume")
    assert anywhere.json("clean", first["run"], "--yes")["removed"] == [first["run"]]
    again = anywhere.run(None, "--resume")
    assert again["tasks"]["reused"] == 3
    assert with_contents(again["results"]) == with_contents(first["results"])


def test_without_intermediates_a_run_still_delivers_and_replays(local, ran):
    expected, before = with_contents(ran["results"]), stored_bytes(local)
    freed = local.json("clean", "--intermediates", "--yes")["bytes"]
    assert before - stored_bytes(local) == freed > 440_000
    (local.folder / "in.txt").unlink()
    assert with_contents(local.json("attach", "last", "--out", "again")["results"]) == expected
    assert with_contents(local.json("replay", "last")["results"]) == expected


def test_clean_spares_a_live_run_and_what_it_could_reuse(local, ran):
    unrelated = local.run("1;")["run"]
    waiting = f"""
        def wait() -> <n : Str> in Bash *{{ until [ -e {local.folder}/go ]; do sleep 0.05; done; n=1 }}*"""
    program = waiting + PROGRAM.replace("let n : Str = 1;", "let n : Str = ( wait() | n );")
    live = local.run(program, "--resume", "--detach")["run"]
    eventually(lambda: local.json("status", live)["tasks"]["running"])
    cleaned = local.json("clean", "--keep", "0", "--yes")
    local.write("go", "")
    assert (cleaned["removed"], set(cleaned["spared"])) == ([unrelated], {ran["run"], live})
    assert local.json("attach", live)["tasks"] == {"ran": 1, "reused": 3, "failed": 0}


def test_a_run_that_starts_during_clean_stops_it(local, ran, monkeypatch):
    monkeypatch.chdir(local.folder)
    monkeypatch.setenv("XDG_CONFIG_HOME", local.env["XDG_CONFIG_HOME"])
    (plan,) = api.plan_cleaning(keep=0, on="local")
    local.run(None, "--resume")
    with pytest.raises(HiwayError, match="nothing was removed"):
        plan.sweep.carry_out()
    assert local.run(None, "--resume")["tasks"]["reused"] == 3
