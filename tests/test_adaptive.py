"""The default scheduler."""

import random
from statistics import fmean

import pytest

from hiway_provenance import records
from hiway_provenance.estimates import Sample
from hiway_provenance.values import File
from hiway_py.master.events import Send
from hiway_py.master.learning import Learner
from hiway_py.protocol import Prefetch
from hiway_py.testing import random_trace
from simulating import Story, task

FAST_AND_SLOW = [{"speed": 1.0}, {"speed": 0.25}]
ONE_OF_THREE_SLOW = [{"cores": 4, "speed": 0.25}, {"count": 2, "cores": 4}]
CONTAINERS = {"max_container": "8 GB", "startup": "1 s"}
COPIES = {"*": {"safe_to_copy": True}}


def play(trace, nodes, estimates="types", **others):
    return Story(trace, nodes, "adaptive", estimates, **others).play()


def nodes_used(story):
    return [each.node for each in story.records(records.AttemptStarted)]


def test_the_longest_path_starts_first():
    head = task("head", 1)
    trace = [task("filler", 5), task("filler", 5), head, task("tail", 10, head)]
    assert play(trace, [{"count": 2}]).result.makespan_s == 11


def test_a_path_that_is_revealed_later_is_ranked():
    first = task("first", 1)
    fillers = [task("filler", 5, first) for _ in range(2)]
    head = task("head", 1, first, revealed_by=first)
    trace = [first, *fillers, head, task("tail", 10, head, revealed_by=first)]
    assert play(trace, [{"count": 2}]).result.makespan_s == 12


@pytest.mark.parametrize(("tasks", "on_slow"), [(3, 0), (8, 1)])
def test_a_task_waits_for_the_fast_node_only_if_that_ends_sooner(tasks, on_slow):
    story = play([task("t", 10) for _ in range(tasks)], FAST_AND_SLOW)
    assert nodes_used(story).count("node-2") == on_slow


def test_a_wait_is_given_up_when_the_fast_node_is_stuck():
    story = Story([task("stuck", 1000), task("t", 1)], FAST_AND_SLOW, "adaptive", "types")
    story.simulation.master.run.forecast.estimates.assume_runtime("stuck", 1.5)
    start = story.play().starts()[1]
    assert start.node == "node-2"
    assert 0 < start.time < 20


def test_large_inputs_start_first():
    trace = [task("t", seconds) for seconds in (1, 1, 1, 1, 4)]
    for number, each in enumerate(trace):
        each.inputs = [File("in", f"in-{number}", each.work_s * 1000)]
    assert play(trace, [{"count": 2}]).result.makespan_s == 4


def test_an_unseen_type_is_kept_off_a_node_that_proved_slow():
    first = [task("first", 1) for _ in range(10)]
    trace = first + [task("unseen", 100, *first) for _ in range(3)]
    starts = play(trace, FAST_AND_SLOW, "none").starts()
    assert {starts[number].node for number in (10, 11, 12)} == {"node-1"}


@pytest.mark.parametrize(("size", "nodes"), [(1_000_000, 2), (9_000_000, 1)])
def test_a_task_stays_with_its_data_unless_moving_pays(size, nodes):
    head = task("head", 1, writes=size)
    trace = [head, task("a", 5, head), task("b", 5, head)]
    story = play(trace, [{"count": 2}], "exact", cluster={"bandwidth": "1 MB/s"})
    assert len(set(nodes_used(story))) == nodes


def test_on_a_deep_queue_each_node_takes_what_it_holds():
    chance = random.Random(0)
    writers = [task("write", chance.uniform(1, 2), writes=50_000_000) for _ in range(100)]
    trace = writers + [task("read", 1, writer) for writer in writers]
    assert play(trace, [{"count": 4}]).result.moved_bytes < 10 * 50_000_000


@pytest.mark.parametrize(("tasks", "attempts", "within_s"), [({}, 4, 100), (COPIES, 5, 35)])
def test_a_late_task_is_copied_if_it_may_be(tasks, attempts, within_s):
    nodes = [{"count": 3}, {"speed": 0.1}]
    story = play([task("t", 10) for _ in range(4)], nodes, "none", tasks=tasks)
    assert len(story.endings()) == attempts
    assert story.result.makespan_s <= within_s


def test_small_tasks_do_not_starve_a_large_one():
    chance = random.Random(0)
    first = task("first", 1)
    small = [task("small", chance.uniform(1, 2)) for _ in range(200)]
    story = play([first, task("large", 5, first, cores=4), *small], [{"cores": 4}])
    assert story.starts()[1].time < 4


@pytest.mark.parametrize(("history", "share"), [(True, 0.5), (False, 0.7)])
def test_with_few_slots_containers_move_to_the_fast_nodes(history, share):
    def makespan(scheduler):
        chance = random.Random(0)
        trace = [task("t", chance.uniform(0.5, 2)) for _ in range(36)]
        story = Story(trace, ONE_OF_THREE_SLOW, scheduler, "none", CONTAINERS, slots=4)
        estimates = story.simulation.master.run.forecast.estimates
        for node, seconds in [("node-2", 1), ("node-1", 4), ("node-3", 1)] * 4 * history:
            estimates.observe(Sample("t", node, 0, seconds))
        slow_starts[scheduler] = nodes_used(story.play()).count("node-1")
        return story.result.makespan_s

    slow_starts = {}
    assert makespan("adaptive") < share * makespan("greedy")
    assert slow_starts["adaptive"] <= (0 if history else 4)


def test_a_container_is_asked_for_where_the_input_is():
    reader = task("read", 1)
    reader.inputs = [File("in", "large", 10**9)]
    story = Story([reader], [{"count": 3}], "adaptive", "none", CONTAINERS)
    story.simulation.master.run.forecast.holders["large"] = {"node-3": 10**9}
    assert nodes_used(story.play()) == ["node-3"]


def test_many_workers_keep_the_last_tasks_off_the_slow_nodes():
    nodes = [{"count": 100}, {"count": 100, "speed": 0.25}]
    assert play([task("t", 10) for _ in range(1300)], nodes).result.makespan_s <= 120


@pytest.mark.parametrize("estimates", ["types", "none"])
def test_it_is_ahead_of_the_others_on_noisy_random_graphs(estimates):
    def mean_ratio(scheduler):
        traces = (random_trace(random.Random(seed), 100) for seed in range(6))
        stories = (
            Story(trace, FAST_AND_SLOW * 4, scheduler, estimates, {"noise": 0.3}).play()
            for trace in traces
        )
        return fmean(each.result.makespan_s / each.result.bound_s for each in stories)

    assert mean_ratio("adaptive") < 0.95 * min(map(mean_ratio, ["greedy", "heft", "era"]))


def test_each_busy_node_fetches_the_inputs_of_the_task_that_it_runs_next():
    trace = [task("align", 100 + 7 * (i % 5)) for i in range(120)]
    for number, each in enumerate(trace):
        each.inputs = [File("reads", f"reads-{number}", 10**9)]
    story = Story(trace, [{"count": 3, "cores": 1}], "adaptive")
    nodes = {each.worker: each.node for each in story.play().records(records.WorkerGranted)}
    sends = [each for each in story.commands if isinstance(each, Send)]
    ahead = [each for each in sends if isinstance(each.message, Prefetch)]
    fetched = {each.message.files[0].hash: nodes[each.worker] for each in ahead}
    ran = {f"reads-{number}": start.node for number, start in story.starts().items()}
    assert len(fetched) >= 60
    assert fetched.items() <= ran.items()


@pytest.mark.parametrize(("speed", "on_slow"), [(0.7, 2), (0.25, 0)])
def test_an_unseen_type_waits_for_its_like_only_if_two_rounds_end_sooner(speed, on_slow):
    first = [task("first", 5) for _ in range(4)]
    trace = first + [task("unseen", 100, each) for each in first]
    story = play(trace, [{"count": 2}, {"cores": 2, "speed": speed}], "none")
    assert nodes_used(story)[4:].count("node-3") == on_slow
    assert story.result.makespan_s < min(100 / speed, 200) + 10


def test_speeds_seen_on_tiny_tasks_keep_no_long_task_of_a_new_type_waiting():
    probes = [task("tiny", 1) for _ in range(40)]
    trace = [*probes, *(task("long", 36_000, *probes) for _ in range(2))]
    nodes = [{"count": 1, "cores": 1}, {"count": 1, "cores": 1, "speed": 0.7}]
    story = Story(trace, nodes, "adaptive", "none").play()
    assert max(start.time for start in story.starts().values()) < 120


@pytest.mark.parametrize(("probe_s", "speed"), [(0.000_74, 1.0), (0.001_36, 0.25)])
def test_a_probe_makes_a_node_slow_only_beyond_the_noise_of_one_machine(probe_s, speed):
    forecast = Story(
        [task("t", 1)], [{"count": 2}], estimates="none"
    ).simulation.master.run.forecast
    learner = Learner(forecast)
    learner.probed("node-1", 0.000_34)
    learner.probed("node-2", probe_s)
    assert forecast.speed("node-2") / forecast.speed("node-1") == pytest.approx(speed)
