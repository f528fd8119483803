import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hiway_provenance import journal
from hiway_provenance.digest import Digester
from hiway_provenance.history import History
from project import ROOT, Project


@pytest.fixture(scope="module")
def segments(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("journal"))
    project.copy(ROOT / "tests/cases/bash-files")
    project.run()
    return [path.read_bytes() for path in sorted(project.folder.glob(".hiway/runs/*/journal/*"))]


def read(*chunks):
    return [record for record, _ in journal.decode(chunks)]


def test_a_journal_cut_at_any_byte_holds_every_whole_record_before_it(segments):
    client, master = segments
    opening, whole = read(client), read(master)
    for length in range(len(master)):
        cut = read(master[:length])
        assert cut == whole[: max(master.count(b"\n", 0, length) - 1, 0)]
    for count in range(len(whole) + 1):
        digester = Digester()
        for record in opening + whole[:count]:
            digester.add(record)
        finished = [t for t in History(opening + whole[:count]).tasks.values() if t.outputs]
        assert digester.digest().brief.tasks.ran == len(finished)


@given(st.data())
def test_chunks_may_end_anywhere(segments, data):
    master = segments[1]
    a, b = sorted(data.draw(st.integers(0, len(master))) for _ in range(2))
    assert read(master[:a], master[a:b], master[b:]) == read(master)


def test_damage_is_named_and_does_not_stop_other_runs(local):
    first = local.run("1;")["run"]
    local.run("2;")
    folder = local.folder / ".hiway/runs" / first
    (folder / "digest").unlink()
    segment = folder / "journal/0001-master.jsonl"
    segment.write_bytes(segment.read_bytes().replace(b'"query"', b'"qu\xffry'))
    assert f"{segment}: the record at byte" in local.hiway("logs", first, status=1).stderr
    listed = local.hiway("runs")
    assert (str(segment) in listed.stderr, listed.stdout.count("succeeded")) == (True, 1)
    assert local.run("3;", "--resume")["results"] == ["3"]


def test_a_store_of_format_1_opens(local):
    """The folder was written by release 0.1.0, and is never to be regenerated."""
    shutil.copytree(ROOT / "tests/stores/format-1", local.folder / ".hiway")
    local.copy(ROOT / "tests/cases/workflow-word-count")
    assert [run["tasks"]["ran"] for run in local.json("runs")] == [8]
    assert local.json("replay", "last")["tasks"]["ran"] == 8
    local.hiway("clean", "last", "--yes")
    assert local.run(None, "--resume")["tasks"] == {"ran": 0, "reused": 8, "failed": 0}
