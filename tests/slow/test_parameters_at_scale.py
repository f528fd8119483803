"""Sheets and patterns take time in proportion to their size."""

import os

import pytest

from hiway_py import api

PROGRAM = """
    let files : [File] = [: File];
    let rows : [<name : Str, reads : File>] = [: <name : Str, reads : File>];
    let patterns : [<name : Str, reads : [File]>] = [: <name : Str, reads : [File]>];
    files; rows; patterns;"""
SMALL, LARGE = 10_000, 100_000


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scale")
    (folder / "main.cfl").write_text(PROGRAM)
    for size in (SMALL, LARGE):
        (data := folder / str(size)).mkdir()
        for index in range(size):
            (data / f"s{index}_1.fq").touch()
        for name, ending in (("rows", "1.fq"), ("patterns", "*.fq")):
            rows = "".join(f"s{index},s{index}_{ending}\n" for index in range(size))
            (data / f"{name}.csv").write_text(f"name,reads\n{rows}")
    return folder


@pytest.mark.parametrize(
    ("name", "value"),
    [("files", "*.fq"), ("files", "**/*.fq"), ("rows", "rows.csv"), ("patterns", "patterns.csv")],
)
def test_ten_times_as_much_takes_about_ten_times_as_long(folder, name, value):
    seconds = {}
    for size in (SMALL, LARGE):
        began = os.times().user  # The kernel's share depends on what it has cached.
        submission = api.prepare(folder / "main.cfl", {name: f"{folder}/{size}/{value}"})
        seconds[size] = os.times().user - began
        assert len(submission.workflow.inputs()) == size
    print(name, value, seconds)
    assert seconds[LARGE] < 30 * seconds[SMALL]
