"""The searches of test_fuzz with other seeds and more of them, and runaways at the real limits."""

import re
import time

import psutil
import pytest

import fuzzing
from hiway_py.task import Ready
from runaways import ECHO, RUNAWAYS, doubled
from test_cuneiform import evaluate, start


def test_well_typed_programs_give_the_right_value():
    for seed in range(1_000, 11_000):
        fuzzing.try_typed_program(seed)


@pytest.mark.parametrize("kind", fuzzing.WORKFLOWS)
def test_damaged_workflows(tmp_path, kind):
    outcomes = {fuzzing.try_workflow(seed, kind, tmp_path) for seed in range(1_000, 11_000)}
    assert outcomes == {"loaded", "refused"}


def test_damaged_journals(tmp_path, monkeypatch):
    journals = fuzzing.Journals(tmp_path, monkeypatch)
    assert {journals.try_damage(seed) for seed in range(100, 1_100)} == {"read", "refused"}


@pytest.mark.parametrize("name", RUNAWAYS)
def test_a_runaway_fits_in_the_container_of_a_master(local, name):
    text, words = RUNAWAYS[name]
    with local.spawn(*local.run_command(text)) as process:
        peak = 0
        while process.poll() is None:
            peak = max(peak, psutil.Process(process.pid).memory_info().rss)
            time.sleep(0.02)
        report = process.stderr.read()
    assert process.returncode == 1
    assert re.search(rf"main\.cfl:\d+:\d+: error: .*({words})", report)
    assert 0 < peak < 800 * 2**20


def test_a_million_tasks_unfold():
    loop = f"for x <- {doubled(20)} do (echo( x = x )|y) : Str end;"
    workflow, ready = start(ECHO + loop), 0
    while not ready or workflow.is_paused:
        ready += sum(isinstance(news, Ready) for news in workflow.advance())
    assert ready == 2**20


def test_recursion_over_a_long_list_with_a_task_for_each_element():
    text = """
        def each( xs : [Str] ) -> [Str] {
          if isnil xs then xs
          else ( (inc( n = hd xs default 0 end )|m) >> each( xs = tl xs default xs end ) ) end
        }
        ( sum( ns = each( xs = ( upto( n = 250000 ) | ns ) ) ) | m );"""
    assert evaluate(text) == [str(sum(range(250001)))]
