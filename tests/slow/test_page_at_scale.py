"""The page with 100,000 tasks. `pytest -s` prints the times."""

import random
import time

import pytest

from browsing import chromium, figures, load_time, opened, rows
from hiway_provenance import records
from hiway_py.web import page as pages
from hiway_py.web.chronicle import Chronicle
from simulating import Story, task

pytestmark = pytest.mark.xdist_group("hadoop")  # So that no cluster is at work meanwhile.

browser = pytest.fixture(scope="module")(chromium)


def wide(chance):
    aligned = [task("align", chance.uniform(20, 90), writes=10**8) for _ in range(50_000)]
    return [*aligned, *(task("call", chance.uniform(5, 40), each) for each in aligned)]


def chain(chance):
    trace = [task("step", 1)]
    for _ in range(99_999):
        trace.append(task("step", chance.uniform(1, 2), trace[-1]))
    return trace


@pytest.mark.parametrize(("shape", "nodes"), [(wide, 50), (chain, 1)])
def test_it_opens_in_two_seconds(browser, tmp_path, shape, nodes):
    cluster = {"bandwidth": "100 MB/s"}
    story = Story(
        shape(random.Random(1)), [{"count": nodes, "cores": 8}], "greedy", cluster=cluster
    )
    chronicle = Chronicle(past=())
    for record in story.play().journal:
        chronicle.add(record)
    pages.write(file := tmp_path / "report.html", [chronicle.since()])
    assert len(story.records(records.AttemptEnded)) == 100_000
    del story, chronicle

    times = []
    for _ in range(3):
        with opened(browser, file) as page:
            times.append(load_time(page))
            assert figures(page)["tasks ran"] == "100,000"
            began = time.monotonic()
            page.fill("#search", "#99999")
            assert [row["#"][2:] for row in rows(page, "#tasks")] == ["99999"]
            search_s = time.monotonic() - began
    print(f"\n{file.stat().st_size:,} bytes, opened in {sorted(times)} s, searched in {search_s} s")
    assert min(times) < 2
