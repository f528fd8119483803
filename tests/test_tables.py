"""The Parquet tables, as DuckDB reads them."""

import getpass
import json
import re
import shutil
import zipfile
from hashlib import sha256
from pathlib import Path

import duckdb
import pyarrow.parquet as pq
import pytest

from hiway_provenance.tables.rows import TABLES
from hiway_py import api
from hiway_py.backends.local.client import open_store
from hiway_py.config import Settings
from project import ROOT, Project

MANUAL = (ROOT / "docs/tables.md").read_text()
COUNT = """
    def count( text : File ) -> <lines : File> in Bash *{
      echo counting
      lines=lines.txt
      wc -l < $text > $lines
    }*
    let second : File = 'a.txt';
    for f : File <- ['a.txt', second : File] do ( count( text = f ) | lines ) : File end;
"""
FAILING = "def broken() -> <s : Str> in Bash *{ echo oh no; exit 3 }*\n( broken() | s );"


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("tables"))
    project.write("a.txt", "1\n2\n")
    project.write("b.txt", "1\n")
    ids = {
        "first": project.run(COUNT)["run"],
        "resumed": project.run(COUNT, "--resume", "--set", "second=b.txt")["run"],
        "failed": project.run(FAILING, status=1)["run"],
        "empty": project.run('"nothing to do";')["run"],
    }
    return project.folder / ".hiway", ids


@pytest.fixture
def runs(recorded, local):
    """The ids of four runs, in a copy of their store that the test may change."""
    shutil.copytree(recorded[0], local.folder / ".hiway")
    return recorded[1]


@pytest.fixture
def store(runs, local):
    return open_store(Settings(store=str(local.folder / ".hiway")))


@pytest.fixture
def select(store):
    tables, database = api.compact(store).tables, duckdb.connect()
    for name in TABLES:
        database.read_parquet(f"{tables}/{name}/*.parquet").create_view(name)
    return lambda query, *values: database.execute(query, values).fetchall()


def master_journal(store, run):
    return next(Path(store.root, "runs", run, "journal").glob("*master*"))


def test_the_manual_lists_each_column_with_its_type(store, select):
    documented = {
        table: re.findall(r"^\| `(\w+)` \| (\S+) \|", section, re.M)
        for table, section in re.findall(r"^### `(\w+)`\n(.*?)(?=^#|\Z)", MANUAL, re.M | re.S)
    }
    words = {"VARCHAR": "text", "BIGINT": "integer", "DOUBLE": "real", "BOOLEAN": "boolean"}
    words |= {"TIMESTAMP WITH TIME ZONE": "time", "BIGINT[]": "[integer]", "VARCHAR[]": "[text]"}
    assert documented == {
        table: [(name, words[kind]) for name, kind, *_ in select(f"DESCRIBE {table}")]
        for table in TABLES
    }


def test_the_query_in_the_manual_runs(runs, local, monkeypatch):
    assert local.hiway("compact").stdout == f"{local.folder}/.hiway/tables/v1\n"
    monkeypatch.chdir(local.folder)
    rows = duckdb.sql(re.search(r"```sql\n(.*?)```", MANUAL, re.S)[1]).fetchall()
    user = getpass.getuser()
    assert sorted(row[:4] for row in rows) == [(user, "broken", 2, 2), (user, "count", 2, 0)]
    assert all(seconds > 0 and megabytes > 0 for *_, seconds, megabytes in rows)


def test_each_run_has_a_file_of_the_same_versioned_schema_in_each_table(store, runs):
    tables = Path(api.compact(store).tables)
    for name in TABLES:
        first, *others = (pq.read_schema(tables / name / f"{run}.parquet") for run in runs.values())
        assert others == [first] * 3
        assert first.metadata[b"hiway.tables.version"] == b"1"


def test_a_run_is_there_with_its_text_parameters_and_outcome(select, runs, local):
    outcomes = select("SELECT outcome, resume FROM runs WHERE started <= ended ORDER BY run")
    assert [each[0] for each in outcomes] == ["succeeded", "succeeded", "failed", "succeeded"]
    assert select("SELECT parameters->>'second' LIKE '%/b.txt' FROM runs WHERE resume") == [(True,)]
    assert select("SELECT text FROM sources WHERE is_main AND run = ?", runs["failed"]) == [
        (FAILING,)
    ]
    ((error,),) = select("SELECT error FROM queries WHERE run = ?", runs["failed"])
    assert "`broken`, failed 2 times" in error


def test_an_attempt_is_there_with_its_script_log_and_container(select, runs):
    query = """
        SELECT ending, exit_status, log, body LIKE '%exit 3%', a.container = w.container,
               requested <= granted AND granted <= started AND ended <= released
        FROM attempts a JOIN tasks USING (run, task) JOIN functions USING (run, digest)
        JOIN workers w USING (run, worker) WHERE run = ?"""
    assert select(query, runs["failed"]) == [("failed", 3, "oh no\n", True, True, True)] * 2


def test_files_are_there_by_role(select, runs):
    text, lines = (sha256(content).hexdigest() for content in (b"1\n2\n", b"2\n"))
    assert select(
        "SELECT role, port, name, size, hash FROM files WHERE run = ?", runs["first"]
    ) == [
        ("workflow-input", None, "a.txt", 4, text),
        ("input", "text", "a.txt", 4, text),
        ("output", "lines", "lines.txt", 2, lines),
        *[("result", None, "lines.txt", 2, lines)] * 2,
    ]
    ((arguments,),) = select("SELECT arguments FROM tasks WHERE run = ?", runs["first"])
    assert json.loads(arguments) == {"text": {"file": "a.txt", "hash": text}}


def test_a_reused_task_leads_to_the_attempt_that_did_the_work(select, runs):
    query = """
        SELECT t.run, a.run, log FROM tasks t
        JOIN attempts a ON (a.run, a.task) = (reused_run, reused_task) WHERE status = 'reused'"""
    assert select(query) == [(runs["resumed"], runs["first"], "counting\n")]


def test_runs_that_are_done_are_not_read_again(store, runs):
    assert api.compact(store).added == list(runs.values())
    master_journal(store, runs["first"]).write_text("nonsense\n")
    again = api.compact(store)
    assert (again.added, again.present, again.damaged) == ([], 4, {})


def test_a_run_without_a_beginning_or_an_end_waits(store, runs):
    journal = master_journal(store, runs["first"])
    whole = journal.read_bytes()
    journal.write_bytes(whole[: len(whole) // 2])
    next(master_journal(store, runs["empty"]).parent.glob("*client*")).unlink()
    assert api.compact(store).unfinished == [runs["first"], runs["empty"]]
    journal.write_bytes(whole)
    assert api.compact(store).added == [runs["first"]]


@pytest.mark.parametrize("replacement", ["nonsense\n", ""])
def test_a_damaged_journal_is_reported_and_stops_no_other(store, runs, local, replacement):
    journal = master_journal(store, runs["first"])
    journal.write_text(re.sub(r".*TaskReady.*\n", replacement, journal.read_text()))
    done = local.hiway("compact", "--json", status=1)
    assert f"run {runs['first']} is left out" in done.stderr
    assert json.loads(done.stdout)[0]["added"] == list(runs.values())[1:]


def test_a_run_that_was_cut_short_between_tables_is_done_again(store, runs):
    obstacle = Path(store.root, "tables/v1/workers", f"{runs['first']}.parquet")
    obstacle.mkdir(parents=True)
    with pytest.raises(IsADirectoryError):
        api.compact(store)
    obstacle.rmdir()
    assert api.compact(store).added == list(runs.values())


def test_several_may_compact_at_once(runs, local):
    for process in [local.spawn("compact") for _ in range(3)]:
        _, stderr = process.communicate()
        assert process.returncode == 0, stderr
    tables = local.folder / ".hiway/tables/v1"
    assert len(list(tables.glob("*/*"))) == len(TABLES) * len(runs)
    assert pq.read_table(tables / "attempts").num_rows == 4


@pytest.mark.slow_on_yarn
def test_compacting_and_exporting_work_on_each_backend(anywhere):
    anywhere.write("a.txt", "1\n2\n")
    run = anywhere.run(COUNT)["run"]
    (result,) = anywhere.json("compact", "--on", anywhere.on)
    assert run in result["added"]
    copy = "hdfs dfs -get" if anywhere.on == "yarn" else "cp"
    anywhere.shell(f"{copy} {result['tables']}/attempts/{run}.parquet attempts.parquet")
    assert pq.read_table(anywhere.folder / "attempts.parquet")["log"].to_pylist() == ["counting\n"]
    anywhere.hiway("export", run, "--format", "ro-crate", "--out", "crate.zip")
    with zipfile.ZipFile(anywhere.folder / "crate.zip") as crate:
        assert crate.read("results/2/lines.txt") == b"2\n"
