import csv
import gzip
import math
import pickle
import random
import subprocess
import sys
from itertools import cycle, islice, product
from pathlib import Path
from statistics import fmean

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from hiway_provenance.estimates import Estimates, Sample

MB = 10**6
SECONDS = {"align": 100.0, "sort": 20.0, "index": 8.0}
EVEN = {"a": 1.0, "b": 1.0, "c": 1.0, "d": 1.0}


@pytest.fixture
def estimates():
    return Estimates()


@pytest.fixture(params=range(5))
def rng(request):
    return random.Random(request.param)


def run(estimates, rng, speeds, tasks, noise=0.05, seconds=SECONDS):
    """Tasks of random types, on the nodes in turn."""
    for node in islice(cycle(speeds), tasks):
        type = rng.choice(list(seconds))
        run_s = seconds[type] / speeds[node] * rng.lognormvariate(0, noise)
        estimates.observe(Sample(type, node, None, run_s))


def relative_speed(estimates, node):
    return estimates.speed(node) / estimates.speed("a")


def test_with_no_history_everything_has_a_default(estimates):
    guess = estimates.runtime("align", MB, "a")
    assert (guess.seconds, guess.mean, guess.samples) == (1.0, 1.0, 0)
    assert guess.quantile(0.9) > 10
    assert estimates.speed("a") == 1.0
    assert estimates.measurements("align", "a") == (0, 0.0, 0.0)
    assert estimates.peak_memory("align", MB) is None
    assert estimates.output_bytes("align", MB) == MB
    assert estimates.transfer_rate("a") == approx(100 * MB)


def test_an_unseen_type_is_like_the_known_types_each_counted_once(estimates):
    for type, run_s in [("long", 1000.0)] + [("short", 10.0)] * 50:
        estimates.observe(Sample(type, "a", None, run_s))
    guess = estimates.runtime("new")
    assert (guess.seconds, guess.mean, guess.samples) == approx((100, 505, 0))
    assert guess.spread > estimates.runtime("long").spread > estimates.runtime("short").spread


def test_an_unseen_node_has_speed_1_and_a_wider_spread(estimates, rng):
    run(estimates, rng, EVEN, 200)
    unseen, known = (estimates.runtime("align", node=node) for node in ("z", "a"))
    assert unseen.seconds == approx(100, rel=0.1)
    assert unseen.spread > 3 * known.spread


@pytest.mark.parametrize(
    "law",
    [lambda mb: 30, lambda mb: mb, lambda mb: 50 + mb, lambda mb: mb**1.5],
    ids=["constant", "proportional", "with-start-up", "superlinear"],
)
def test_runtime_follows_input_size(estimates, rng, law):
    errors = []
    for _ in range(400):
        mb = 10 ** rng.uniform(1, 3)
        errors.append(abs(estimates.runtime("t", int(mb * MB), "a").seconds / law(mb) - 1))
        estimates.observe(Sample("t", "a", int(mb * MB), law(mb) * rng.lognormvariate(0, 0.05)))
    assert fmean(errors[200:]) < 0.06


def test_a_few_samples_are_enough_to_extrapolate(estimates):
    for mb in (10, 40, 20, 15, 30, 25):
        estimates.observe(Sample("t", "a", mb * MB, mb))
    far, near = (estimates.runtime("t", mb * MB, "a") for mb in (200, 20))
    assert 130 < far.seconds < 250
    assert far.spread > near.spread


def test_without_a_size_the_estimate_covers_all_sizes(estimates):
    for mb in [10, 10, 10, 370] * 40:
        estimates.observe(Sample("t", "a", mb * MB, mb))
    guess = estimates.runtime("t", node="a")
    assert (guess.seconds, guess.mean) == approx((10, 100), rel=0.15)
    assert guess.spread > 5 * estimates.runtime("t", 10 * MB, "a").spread


def test_quantiles_hold_and_means_add_up_for_skewed_runtimes(estimates, rng):
    pairs = []
    for node in islice(cycle(EVEN), 1500):
        run_s = 60 * rng.lognormvariate(0, 0.8)
        pairs.append((estimates.runtime("t", node=node), run_s))
        estimates.observe(Sample("t", node, None, run_s))
    for q in (0.1, 0.5, 0.9):
        assert fmean(run_s <= guess.quantile(q) for guess, run_s in pairs) == approx(q, abs=0.06)
    assert sum(guess.mean for guess, _ in pairs) == approx(sum(s for _, s in pairs), rel=0.1)


def test_a_type_seen_on_one_node_is_predicted_on_another(estimates, rng):
    run(estimates, rng, {"a": 1.0, "b": 0.25}, 60)
    run(estimates, rng, {"a": 1.0}, 3, seconds={"call": 50.0})
    assert estimates.runtime("call", node="b").seconds == approx(200, rel=0.15)


def test_two_tasks_show_that_a_new_node_is_slow(estimates, rng):
    run(estimates, rng, EVEN, 20)
    run(estimates, rng, {"slow": 0.25}, 2)
    assert relative_speed(estimates, "slow") == approx(0.25, rel=0.25)


@pytest.mark.parametrize("slow", [0.5, 0.1])
def test_a_node_is_followed_as_it_slows_down_and_recovers(estimates, rng, slow):
    run(estimates, rng, EVEN, 200)
    for speed in (slow, 1.0):
        run(estimates, rng, EVEN | {"d": speed}, 5 * len(EVEN))
        assert estimates.speed("d") == approx(speed, rel=0.15)
        for type, seconds in SECONDS.items():
            assert estimates.runtime(type, node="d").seconds == approx(seconds / speed, rel=0.2)
            assert estimates.runtime(type, node="a").seconds == approx(seconds, rel=0.15)


def test_a_slowdown_within_the_noise_is_followed_too(estimates, rng):
    run(estimates, rng, EVEN, 400, noise=0.25)
    run(estimates, rng, EVEN | {"d": 0.6}, 20 * len(EVEN), noise=0.25)
    assert relative_speed(estimates, "d") == approx(0.6, rel=0.25)


@pytest.mark.parametrize(("noise", "factor"), list(product([0, 0.05], [0.02, 50])))
def test_one_outlier_changes_little(estimates, rng, noise, factor):
    run(estimates, rng, EVEN, 200, noise)
    estimates.observe(Sample("align", "d", None, 100 * factor))
    assert estimates.speed("d") == approx(1, rel=0.1)
    assert estimates.runtime("align", node="d").seconds == approx(100, rel=0.1)


def test_a_node_that_gets_the_big_tasks_is_not_taken_for_slow(estimates, rng):
    for _ in range(60):
        for node, least in (("a", 10), ("b", 200)):
            mb = least * rng.uniform(1, 2)
            estimates.observe(Sample("t", node, int(mb * MB), mb * rng.lognormvariate(0, 0.05)))
    assert relative_speed(estimates, "b") == approx(1, rel=0.25)


def test_a_type_that_changes_everywhere_is_not_blamed_on_the_nodes(estimates, rng):
    run(estimates, rng, EVEN, 200)
    run(estimates, rng, EVEN, 24, seconds={"align": 500.0})
    for node in EVEN:
        assert estimates.runtime("align", node=node).seconds == approx(500, rel=0.15)
        assert estimates.runtime("sort", node=node).seconds == approx(20, rel=0.2)


def test_a_type_that_ignores_speed_is_learned_node_by_node(estimates, rng):
    speeds = {"a": 1.0, "b": 0.25}
    for _ in range(30):
        run(estimates, rng, speeds, 8)
        run(estimates, rng, dict.fromkeys(speeds, 1.0), 2, seconds={"download": 60.0})
    for node in speeds:
        assert estimates.runtime("download", node=node).seconds == approx(60, rel=0.15)


def test_hiccups_of_tiny_tasks_say_nothing_of_a_node(estimates, rng):
    run(estimates, rng, EVEN, 100)
    run(estimates, rng, EVEN, 100, seconds={"touch": 0.002})
    run(estimates, rng, {"d": 0.05}, 5, seconds={"touch": 0.002})
    assert relative_speed(estimates, "d") == approx(1, rel=0.1)


def test_speeds_are_learned_where_all_tasks_are_short(estimates, rng):
    run(estimates, rng, {"a": 1.0, "b": 0.25}, 20, seconds={"touch": 0.02})
    assert relative_speed(estimates, "b") == approx(0.25, rel=0.15)


def test_assumptions_hold_until_samples_refine_them(estimates, rng):
    estimates.assume_speed("a", 1.0)
    estimates.assume_speed("b", 0.5)
    estimates.assume_runtime("align", 30.0)
    guess = estimates.runtime("align", MB, "b")
    assert (guess.seconds, guess.mean, guess.samples) == approx((60, 60, 0))
    run(estimates, rng, {"a": 1.0}, 1, seconds={"align": 100.0})
    assert 40 < estimates.runtime("align", node="a").mean < 80
    run(estimates, rng, {"a": 1.0, "b": 0.25}, 80)
    assert relative_speed(estimates, "b") == approx(0.25, rel=0.1)
    assert estimates.runtime("align", node="b").seconds == approx(400, rel=0.15)


@pytest.mark.parametrize("speed", [0, -1, math.inf, math.nan])
def test_an_impossible_speed_is_refused(estimates, speed):
    with pytest.raises(ValueError, match="speed of a must be a positive number"):
        estimates.assume_speed("a", speed)


def test_measurements_describe_one_pair(estimates):
    for node, run_s in [("a", 10), ("b", 999), ("a", 20), ("a", 5)]:
        estimates.observe(Sample("t", node, None, run_s))
    variance = (math.log(2) ** 2 + math.log(4) ** 2) / 2
    assert estimates.measurements("t", "a") == approx((3, 5, variance))
    assert estimates.measurements("t", "b") == (1, 999, 0)


@given(st.lists(st.integers(1, 10**12), min_size=1, max_size=20), st.integers(0, 10**12))
def test_memory_is_enough_for_any_input_up_to_the_largest_seen(sizes, size):
    estimates = Estimates()
    for seen in sizes:
        estimates.observe(Sample("t", "a", seen, 1.0, peak_memory_bytes=MB + 3 * seen))
    size = min(size, max(sizes))
    assert estimates.peak_memory("t", size) >= MB + 3 * size
    assert estimates.peak_memory("t") >= MB + 3 * max(sizes)


def test_memory_grows_with_the_input_only_where_it_has_done_so(estimates):
    for mb in [10, 30, 100] * 10:
        estimates.observe(Sample("load", "a", mb * MB, 1.0, peak_memory_bytes=2 * mb * MB))
        estimates.observe(Sample("stream", "a", mb * MB, 1.0, peak_memory_bytes=50 * MB))
    assert 20 * MB < estimates.peak_memory("load", 10 * MB) < 25 * MB
    assert 2000 * MB < estimates.peak_memory("load", 1000 * MB) < 3000 * MB
    assert 50 * MB < estimates.peak_memory("stream", 1000 * MB) < 70 * MB


def test_output_size_follows_the_input_only_where_it_has_done_so(estimates):
    for mb in [10, 30, 110] * 10:
        for type, written in [("zip", mb * MB // 5), ("count", 12), ("check", 0)]:
            estimates.observe(Sample(type, "a", mb * MB, 1.0, output_bytes=written))
    assert estimates.output_bytes("zip", 500 * MB) == approx(100 * MB, rel=0.05)
    assert estimates.output_bytes("zip") == approx(10 * MB)
    assert estimates.output_bytes("count", 500 * MB) == 12
    assert estimates.output_bytes("check", 500 * MB) == 0


def fetch(estimates, node, size, rate):
    estimates.observe(Sample("t", node, size, 1, fetched_bytes=size, stage_in_s=0.1 + size / rate))


def test_small_fetches_do_not_drag_the_transfer_rate_down(estimates):
    fetch(estimates, "a", 1000 * MB, 200 * MB)
    for size in [100, 50_000, MB] * 300:
        fetch(estimates, "a", size, 200 * MB)
    assert estimates.transfer_rate("a") == approx(200 * MB, rel=0.05)


def test_transfer_rates_are_by_node_and_follow_a_change(estimates):
    for node, rate in [("a", 50), ("b", 50)] * 20 + [("b", 10)] * 20:
        fetch(estimates, node, 500 * MB, rate * MB)
    assert estimates.transfer_rate("a") == approx(50 * MB, rel=0.05)
    assert estimates.transfer_rate("b") == approx(10 * MB, rel=0.1)
    assert estimates.transfer_rate("unseen") == estimates.transfer_rate() < 20 * MB


def test_a_fetch_vastly_faster_than_those_before_it_sets_the_rate(estimates):
    for size, seconds in [(MB, 4e6), (2**49, 0.25)]:
        estimates.observe(Sample("t", "a", size, 1, fetched_bytes=size, stage_in_s=seconds))
    assert estimates.transfer_rate("a") == approx(2**51, rel=0.05)


sizes = st.sampled_from([0, 1, MB]) | st.integers(0, 2**50)
durations = st.just(0.0) | st.floats(0, 1e7)
types, nodes = st.sampled_from("tu"), st.sampled_from("ab")
samples = st.builds(
    Sample, types, nodes, st.none() | sizes, durations, sizes, sizes, sizes, durations
)


@given(st.lists(samples, max_size=30), st.none() | sizes)
def test_any_stored_history_gives_usable_answers(history, size):
    estimates = Estimates()
    for sample in msgspec.msgpack.decode(msgspec.msgpack.encode(history), type=list[Sample]):
        estimates.observe(sample)
    for type, node in product("tuv", "abc"):
        guess = estimates.runtime(type, size, node)
        assert guess.samples == sum(sample.type == type for sample in history)
        assert guess.quantile(0.2) < guess.seconds < guess.quantile(0.8)
        positive = (guess.seconds, guess.mean, estimates.speed(node), estimates.transfer_rate(node))
        assert all(0 < value < math.inf for value in positive)
        assert estimates.output_bytes(type, size) >= 0
        measured = any(sample.type == type and sample.peak_memory_bytes for sample in history)
        assert bool(estimates.peak_memory(type, size)) == measured


def test_neither_samples_nor_queries_make_the_state_grow(estimates):
    rng = random.Random(0)
    footprints = []
    for _ in range(2):
        for node in islice(cycle(EVEN), 4000):
            size = rng.randrange(MB, 100 * MB)
            estimates.observe(Sample("t", node, size, rng.expovariate(0.1), size, size, size, 1.0))
            estimates.runtime(str(size), size, str(size))
        footprints.append(len(pickle.dumps(estimates)))
    assert footprints[1] < 1.05 * footprints[0]


@pytest.mark.parametrize(("by_size", "status"), [(True, 0), (False, 1)])
def test_the_benchmark_fails_where_a_simple_rule_wins(tmp_path, by_size, status):
    rng = random.Random(0)
    with gzip.open(tmp_path / "made-up.csv.gz", "wt", newline="") as file:
        table = csv.writer(file)
        table.writerow(
            ["process", "machine", "input_bytes", "runtime_s", "output_bytes", "memory_bytes"]
        )
        for index in range(1, 100):
            mb = rng.randrange(1, 100)
            # Nothing here beats the last runtime on a steady climb.
            table.writerow(["t", "a", mb * MB, mb if by_size else index, 0, ""])
    script = Path(__file__).parents[1] / "benchmarks" / "estimates.py"
    done = subprocess.run([sys.executable, script, tmp_path], capture_output=True, text=True)
    assert done.returncode == status
    assert "made-up" in done.stdout
