"""The first allocation that history suggests, when one that is too small is doubled."""

import pickle
import random

import pytest

from hiway_provenance.estimates import Estimates, Sample, memory

MB = 10**6
GB = 10**9
HOUR = 3600.0


@pytest.fixture
def rng():
    return random.Random(0)


def observe(estimates, peak, size=None, seconds=HOUR):
    estimates.observe(Sample("t", "a", size, seconds, peak_memory_bytes=int(peak)))


def taught(tasks):
    estimates = Estimates()
    for task in tasks:
        observe(estimates, *task)
    return estimates


def allocations(peaks):
    """What each task after the first is given."""
    estimates = taught([peaks[:1]])
    given = []
    for peak in peaks[1:]:
        given.append(estimates.peak_memory("t"))
        observe(estimates, peak)
    return given


def held(allocation, peak):
    return allocation if allocation >= peak else allocation + held(2 * allocation, peak)


@pytest.mark.parametrize("peak", [MB, GB, 100 * GB])
@pytest.mark.parametrize("seconds", [0.0, 60.0, HOUR])
def test_one_sample_gives_headroom_but_no_more_than_a_retry_would(peak, seconds):
    assert 1.1 * peak < taught([(peak, None, seconds)]).peak_memory("t") < 2 * peak


def test_headroom_shrinks_while_peaks_stay_the_same():
    given = allocations([GB] * 300)
    assert given[0] > given[3] > given[20] > given[-1] >= GB
    assert given[-1] < 1.02 * GB


def test_a_narrow_spread_is_covered_closely(rng):
    peaks = [rng.gauss(GB, 0.03 * GB) for _ in range(1000)]
    given = allocations(peaks)
    assert sum(allocation < peak for allocation, peak in zip(given, peaks[1:], strict=True)) < 15
    assert max(given[50:]) < 1.2 * GB


def test_a_long_tail_takes_far_less_than_sizing_for_the_highest_peak(rng):
    peaks = [GB * rng.lognormvariate(0, 0.7) for _ in range(1000)]
    ours = sum(map(held, allocations(peaks), peaks[1:], strict=False))
    highest = sum(held(max(peaks[:seen]), peaks[seen]) for seen in range(1, len(peaks)))
    assert ours < 0.6 * highest


def test_a_rare_giant_is_left_to_retry_and_a_common_one_is_not():
    assert taught([(GB,)] * 99 + [(20 * GB,)]).peak_memory("t") < 1.5 * GB
    assert taught([(GB,)] * 55 + [(20 * GB,)] * 45).peak_memory("t") > 4 * GB


def test_the_tasks_that_run_longest_count_most():
    def given(small_s, large_s):
        tasks = [(10 * GB, None, small_s)] * 90 + [(16 * GB, None, large_s)] * 10
        return taught(tasks).peak_memory("t")

    assert given(HOUR, HOUR) < 12 * GB
    assert given(HOUR, 20 * HOUR) >= 16 * GB


def test_failures_are_not_risked_for_a_small_saving():
    def given(unit):
        return taught([(10 * unit,)] * 85 + [(16 * unit,)] * 15).peak_memory("t") / unit

    assert given(10 * GB) < 12
    assert given(10 * MB) >= 16


def test_tasks_that_ended_before_they_were_measured_do_not_matter():
    assert 30 * GB <= taught([(MB,), (30 * GB,), (30 * GB,)] * 20).peak_memory("t") < 32 * GB


def test_a_rise_is_followed_soon_and_a_fall_in_the_end():
    given = allocations([GB] * 500 + [1.5 * GB] * 300 + [0.2 * GB] * 400)
    assert sum(allocation < 1.5 * GB for allocation in given[499:799]) < 40
    assert given[-1] < 0.21 * GB


def test_the_one_task_that_needed_more_gets_it_next_time():
    estimates = taught([(GB,)])
    assert estimates.peak_memory("t") < 3 * GB
    observe(estimates, 3 * GB)
    assert estimates.peak_memory("t") >= 3 * GB


@pytest.mark.parametrize(
    "need",
    [
        lambda size: 300 * MB,
        lambda size: 3 * size,
        lambda size: 500 * MB + 2 * size,
        lambda size: 1e5 * size**0.5,
        lambda size: size**2 / (50 * MB),
    ],
    ids=["constant", "proportional", "fixed part", "root", "square"],
)
def test_the_input_size_is_followed_within_and_beyond_those_seen(rng, need):
    sizes = [int(10 * MB * 100 ** rng.random()) for _ in range(100)]
    estimates = taught((need(size) * rng.uniform(0.95, 1.05), size) for size in sizes)
    for size in [12 * MB, 100 * MB, GB, 10 * GB, 100 * GB]:
        assert need(size) < estimates.peak_memory("t", size) < 1.4 * need(size)


def test_two_sizes_are_enough_to_show_growth():
    estimates = taught([(200 * MB, 100 * MB), (2 * GB, GB)])
    assert 20 * GB < estimates.peak_memory("t", 10 * GB) < 40 * GB


def test_growth_that_was_never_seen_is_allowed_for_but_not_without_limit(rng):
    estimates = taught((rng.gauss(GB, 0.1 * GB), 8000 + rng.randrange(9)) for _ in range(50))
    usual = estimates.peak_memory("t", 8000)
    assert estimates.peak_memory("t", 10) == usual
    assert 1.4 * usual < estimates.peak_memory("t", 12_000) < 1.6 * usual
    assert estimates.peak_memory("t", 5 * GB) == pytest.approx(2 * usual)


def test_an_unknown_size_is_given_as_much_as_the_largest():
    estimates = taught([(2 * size, size) for size in [10 * MB, 100 * MB, GB] * 5] + [(2 * GB,)])
    assert estimates.peak_memory("t") == estimates.peak_memory("t", GB) >= 2 * GB
    assert estimates.peak_memory("t", 10 * MB) < 30 * MB


def test_neither_state_nor_work_grows_with_the_samples(rng, monkeypatch):
    fitted = []
    cheapest = memory.cheapest_allocation
    monkeypatch.setattr(
        memory,
        "cheapest_allocation",
        lambda peaks, weights: fitted.append(len(peaks)) or cheapest(peaks, weights),
    )
    estimates = Estimates()
    footprints = []
    for _ in range(2):
        fitted.clear()
        for _ in range(3000):
            size = rng.randrange(MB, GB)
            observe(estimates, size * rng.lognormvariate(0, 0.2), size)
            estimates.peak_memory("t", size)
        footprints.append(len(pickle.dumps(estimates)))
    assert footprints[1] < 1.05 * footprints[0]
    assert 0 < sum(fitted) < 6 * 3000
