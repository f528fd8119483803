"""Resources and the lives of workers, in the simulator's containers, under the default scheduler."""

import pytest

from hiway_provenance import records
from hiway_py.conditions import Condition
from hiway_py.master.events import WorkerJoined
from hiway_py.master.plugins import installed_schedulers
from simulating import Story, task

YARN = {"max_container": "8 GB", "startup": "1 s"}
NODES = [{"count": 3, "cores": 8, "memory": "8 GB"}]


def on_yarn(trace, nodes=NODES, **settings):
    return Story(trace, nodes, **{"cluster": YARN, **settings})


def test_large_tasks_keep_the_slots_busy_that_memory_allows():
    trace = [task("t", 300 + i % 50, memory_mb=5632) for i in range(12_000)]
    nodes = [{"count": 20, "cores": 16, "memory": "64 GB"}]
    story = on_yarn(trace, nodes, cluster={"max_container": "64 GB", "startup": "2 s"}).play()
    feasible = 20 * (65536 // 5632)
    assert story.most_at_once() == feasible
    assert sum(each.work_s for each in trace) / story.result.makespan_s >= 0.95 * feasible


def test_idle_cores_without_memory_do_not_count_as_room():
    first = task("hog", 100, memory_mb=3900)
    signal = task("signal", 1)
    trace = [first, signal, *(task("t", 10, signal, memory_mb=2000) for _ in range(4))]
    starts = on_yarn(trace).play().starts()
    assert max(start.time for start in starts.values()) < 5


@pytest.mark.parametrize("seconds", [20, 1], ids=["more urgent", "less urgent"])
def test_a_large_task_is_not_starved_by_a_stream_of_small_ones(seconds):
    small = [task("small", 2 + i % 5 / 3) for i in range(600)]
    trace = [*small[:30], task("large", seconds, small[29], memory_mb=7500), *small[30:]]
    for later in small[30:]:
        later.parents = {small[29]: 0}
    story = on_yarn(trace).play()
    ready = next(each.time for each in story.records(records.TaskReady) if each.task == 30)
    assert story.starts()[30].time - ready < 15
    work = sum(each.work_s for each in small) + 8 * seconds
    assert story.result.makespan_s < 1.35 * work / 24


def test_small_tasks_take_the_room_that_large_ones_leave():
    trace = [task("large", 50, memory_mb=6000) for _ in range(9)] + [
        task("small", 5) for _ in range(30)
    ]
    story = on_yarn(trace).play()
    assert max(start.time for number, start in story.starts().items() if number >= 9) < 60
    assert story.result.makespan_s < 3 * 50 + 25


def test_in_a_serial_phase_all_containers_but_one_go_back():
    trace = [task("wide", 5) for _ in range(20)]
    trace.append(task("serial", 1, *trace))
    for _ in range(60):
        trace.append(task("serial", 1, trace[-1]))
    story = on_yarn(trace, workers={"idle_timeout": "10 s"}).play()
    granted = {each.worker for each in story.records(records.WorkerGranted)}
    ends = sorted(
        each.time for each in story.records(records.WorkerEnded) if each.worker in granted
    )
    assert len(ends) > 3
    assert ends[-2] <= story.starts()[20].time + 10 + 2


@pytest.mark.parametrize("scheduler", installed_schedulers())
def test_a_node_that_starts_no_worker_holds_the_run_up_only_briefly(scheduler):
    story = Story([task("t", 1)], [{"count": 3, "cores": 4}], scheduler, cluster=YARN)
    post = story.simulation.post

    def but_for_the_first_join(time, event):
        if isinstance(event, WorkerJoined):
            story.simulation.post = post
        else:
            post(time, event)

    story.simulation.post = but_for_the_first_join
    assert 30 < story.play().result.makespan_s < 40
    first, second = story.records(records.WorkerGranted)
    assert first.node != second.node


def test_a_long_download_is_waited_for_and_not_spread_over_the_cluster():
    cluster = YARN | {"startup": "5 min"}
    story = Story([task("t", 1)], [{"count": 20, "cores": 4}], cluster=cluster).play()
    assert story.result.makespan_s < 305
    assert len(story.records(records.WorkerGranted)) == 2


def test_requests_that_are_no_longer_needed_are_withdrawn():
    head = task("head", 1)
    trace = [head, *(task("t", 0.1) for _ in range(100)), task("long", 60, head)]
    story = on_yarn(trace).play()
    never_granted = {r.worker for r in story.records(records.WorkerRequested)} - {
        each.worker for each in story.records(records.WorkerGranted)
    }
    ends = [
        each.time for each in story.records(records.WorkerEnded) if each.worker in never_granted
    ]
    assert ends
    assert max(ends) < 5


@pytest.mark.parametrize("cluster", [YARN, {}], ids=["containers", "whole nodes"])
class TestOnEitherKindOfCluster:
    def test_a_counter_is_never_oversubscribed_and_holds_up_nothing_else(self, cluster):
        trace = [task(name, 10) for name in ["a", "b"] * 4 + ["free"] * 8]
        tasks = {"a": {"counters": {"matlab": 1}}, "b": {"counters": {"matlab": 2}}}
        story = on_yarn(trace, cluster=cluster, tasks=tasks, counters={"matlab": 3}).play()
        held = most = 0
        for each in story.records(records.AttemptStarted | records.AttemptEnded):
            sign = 1 if isinstance(each, records.AttemptStarted) else -1
            held += sign * {"a": 1, "b": 2, "free": 0}[trace[each.task].type]
            most = max(most, held)
        assert most == 3
        assert all(story.starts()[number].time < 3 for number in range(8, 16))
        assert any(
            "counter `matlab`" in str(each.reasons) for each in story.records(records.Waiting)
        )

    @pytest.mark.parametrize(
        "wish",
        [
            {"node_label": "big"},
            {"gpus": 1},
            {"disk": "50 GB"},
            {"requires": '"big" in labels and cores >= 2'},
            {"requires": 'memory >= 7 GB and matches(host, "*-3")'},
        ],
    )
    def test_a_task_goes_where_its_conditions_are_met(self, cluster, wish):
        special = {"labels": ["big"], "resources": {"yarn.io/gpu": 2}, "disk": "120 GB"}
        nodes = [{**NODES[0], "count": 2, "disk": "10 GB"}, {**NODES[0], "count": 1, **special}]
        story = on_yarn([task("t", 5) for _ in range(5)], nodes, cluster=cluster, tasks={"t": wish})
        assert {start.node for start in story.play().starts().values()} == {"node-3"}
        assert "gpus" not in wish or story.most_at_once() == 2

    @pytest.mark.parametrize(
        ("wish", "words"),
        [
            ({"memory": "9 GB"}, "`t` needs 9216 MB, but the cluster file allows at most 8192"),
            ({"cores": 9}, "needs 9 cores"),
            ({"gpus": 1}, "needs 1 of `yarn.io/gpu`"),
            ({"node_label": "x"}, "the label `x`, and no node"),
            ({"requires": 'host == "x"'}, '`host == "x"`, and no node'),
        ],
    )
    def test_what_no_node_can_meet_fails_before_anything_runs(self, cluster, wish, words):
        first = task("first", 100)
        story = on_yarn([first, task("t", 1, first)], cluster=cluster, tasks={"t": wish}).play(
            words
        )
        assert story.result.makespan_s == 0

    def test_too_little_disk_fails_once_every_node_has_been_seen(self, cluster):
        nodes = [{**NODES[0], "disk": "10 GB"}]
        story = on_yarn([task("t", 1)], nodes, cluster=cluster, tasks={"t": {"disk": "1 TB"}})
        assert story.play("MB of free disk, and no node").result.makespan_s < 10

    @pytest.mark.parametrize("workers", [{"min_free_memory": "3 GB"}, {"usable": "memory >= 3 GB"}])
    def test_a_worker_that_is_not_usable_takes_no_more(self, cluster, workers):
        trace = [task("t", 10, memory_mb=2048) for _ in range(8)]
        story = on_yarn(trace, [{**NODES[0], "count": 1}], cluster=cluster, workers=workers).play()
        assert 1 < story.most_at_once() <= 3

    def test_max_tasks_ends_a_worker_gracefully(self, cluster):
        story = on_yarn(
            [task("t", 1) for _ in range(100)], cluster=cluster, workers={"max_tasks": 5}
        )
        taken = [start.worker for start in story.play().starts().values()]
        assert max(map(taken.count, taken)) == 5
        assert set(story.endings()) == {"succeeded"}

    def test_no_task_is_lost_to_max_lifetime_once_runtimes_are_known(self, cluster):
        trace = [task("t", 10 + i % 3 / 5) for i in range(300)]
        story = on_yarn(trace, cluster=cluster, workers={"max_lifetime": "36 s"}).play()
        assert set(story.endings()) == {"succeeded"}
        assert story.result.makespan_s < 1.3 * story.result.bound_s

    @pytest.mark.parametrize(("estimates", "latest"), [("exact", 0), ("none", 40)])
    def test_a_task_longer_than_any_lifetime_is_named(self, cluster, estimates, latest):
        story = on_yarn(
            [task("t", 50)], cluster=cluster, estimates=estimates, workers={"max_lifetime": "30 s"}
        )
        assert story.play("`t` takes longer than the 30 s").result.makespan_s <= latest

    def test_a_run_drains_before_the_end_of_its_lifetime(self, cluster):
        story = on_yarn([task("t", 20) for _ in range(200)], cluster=cluster, lifetime="60 s")
        story.play("left of the run's lifetime")
        assert story.endings() == ["succeeded"] * 48


@pytest.mark.parametrize(
    ("text", "holds"),
    [
        ("memory >= 2 GB and disk > 1.5TB", True),
        ("memory > cores * 1 gb", False),
        ('"ssd" in labels and not matches(host, "old-*")', True),
        ('host in ["1 GB", "new-1"]', True),
    ],
)
def test_conditions(text, holds):
    assert Condition(text)(2, 2048, 2**21, "new-1", ("ssd",)) is holds


@pytest.mark.parametrize(
    "text",
    [
        "host.upper()",
        "__import__('os')",
        "9 ** 9 ** 9",
        "host * 9999999999 == ''",
        "memory",
        "mem > 1",
        "False and host > 1",
        "(" * 999,
        "",
    ],
)
def test_what_is_not_a_condition_is_refused(text):
    with pytest.raises(ValueError):
        Condition(text)
