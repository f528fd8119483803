"""The first allocation that is expected to cost least, if one that is too small is doubled.

The cost is memory held times time, failed attempts included, plus a price for each failure. The
next peak is taken to be a past one times a log-Laplace factor, whose tails are a power law.
"""

from collections.abc import Sequence
from itertools import accumulate
from math import ceil, exp, log, sqrt, sumprod

# A failure also holds cores, stages its inputs again and delays what waits for it. That is priced
# in byte-seconds, but at no more than a multiple of what an average task of the type uses.
FAILURE_PRICE = 2e9 * 3600
FAILURE_PRICE_IN_TASKS = 4.0
# The scale of the factor's logarithm has a part for ignorance, which shrinks with the number of
# samples, and a part for their spread, which shrinks with its root.
PRIOR_SCALE = 0.3
SPREAD_SCALE = 0.5

_DOUBLE = log(2.0)
_MOST_STEPS_A_DOUBLING = 128


def cheapest_allocation(log_peaks: Sequence[float], weights: Sequence[float]) -> float:
    """As a logarithm. A task's weight is the byte-seconds that one unit of allocation costs it."""
    ordered = sorted(log_peaks)
    count = len(ordered)
    median = ordered[count // 2]
    spread = min(ordered[count * 9 // 10] - median, _DOUBLE)
    scale = PRIOR_SCALE / count + SPREAD_SCALE * spread / sqrt(count)

    # Candidates rise in equal ratios, a few to a scale, until little of any tail is left.
    doubling = min(ceil(3.0 * _DOUBLE / scale), _MOST_STEPS_A_DOUBLING)
    step = _DOUBLE / doubling
    below_median = ceil(3.0 * scale / step)
    lowest = median - below_median * step
    steps = ceil((ordered[-1] + min(8.0 * scale, _DOUBLE) - lowest) / step) + 1
    sizes = [exp(lowest + index * step) for index in range(steps)]

    # By the largest candidate that a peak overruns.
    failed, failed_weight = [0] * steps, [0.0] * steps
    for log_peak, weight in zip(log_peaks, weights, strict=True):
        if log_peak > lowest:
            index = int((log_peak - lowest) / step)
            failed[index] += 1
            failed_weight[index] += weight

    average_use = sumprod(map(exp, log_peaks), weights) / count
    price = min(FAILURE_PRICE, FAILURE_PRICE_IN_TASKS * average_use)
    retries = [
        price * tasks + 2.0 * size * weight
        for size, tasks, weight in zip(sizes, _from(failed), _from(failed_weight), strict=True)
    ]
    for index in reversed(range(steps - doubling)):
        retries[index] += retries[index + doubling]

    total_weight = sum(weights)
    expected = _blurred(retries, exp(-step / scale))
    costs = [size * total_weight + retry for size, retry in zip(sizes, expected, strict=True)]
    # No failure is cheap enough to plan on one for most tasks.
    return lowest + step * min(range(below_median, steps), key=costs.__getitem__)


def _from(values: Sequence[float]) -> list[float]:
    """The sum of the values from each index on."""
    return list(accumulate(reversed(values)))[::-1]


def _blurred(values: list[float], decay: float) -> list[float]:
    """Averages, in which a value's weight falls by `decay` for each step of distance."""
    rate = 1.0 - decay
    for _ in range(2):  # Once in each direction.
        average = values[-1]
        values = [average := average + rate * (value - average) for value in reversed(values)]
    return values
