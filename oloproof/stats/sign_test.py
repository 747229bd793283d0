"""The exact sign test, and the smallest drop that it would detect."""

import math
from statistics import NormalDist

from oloproof.model.estimate import Interval
from oloproof.model.summary import SampleSummary
from oloproof.stats.frequency_tables import compute_moments

_POWER = 0.8
_NEAR_ZERO = 1e-9


def compute_p_value(success_count: int, trial_count: int) -> float:
    """Return the probability of at most `success_count` heads in `trial_count` fair tosses, or 1 if over one half."""
    if 2 * success_count >= trial_count:
        return 1.0
    failure_count = trial_count - success_count
    log_combinations = math.lgamma(trial_count + 1) - math.lgamma(success_count + 1) - math.lgamma(failure_count + 1)
    term = total = math.exp(log_combinations - trial_count * math.log(2))
    while success_count and term > 1e-12 * total:
        term *= success_count / (trial_count - success_count + 1)
        total, success_count = total + term, success_count - 1
    return total


def apply_sign_test(interval: Interval, changes: SampleSummary, level: float) -> Interval:
    """If all `changes` are 0 or the full width, put each bound of `interval` on the sign test's side of zero."""
    distances = []
    for sign, distance, bounded in ((1, interval.upper, changes.ceilings), (-1, -interval.lower, changes.floors)):
        table = changes.known + bounded
        if not table.sizes.size and set(abs(table.values).tolist()) <= {0.0, changes.high}:
            same_sign_count = table.count_value(sign * changes.high)
            changed_count = same_sign_count + table.count_value(-sign * changes.high)
            is_significant = compute_p_value(same_sign_count, changed_count) <= (1 - level) / 2
            distance = min(distance, -_NEAR_ZERO) if is_significant else max(distance, 0.0)
        distances.append(distance)
    return Interval(interval.estimate, 0.0 - distances[1], distances[0])


def compute_detectable_drop(units: SampleSummary, break_size: float | None, level: float) -> float | None:
    """Return the mean drop that is significant at `level` four times in five, given the variance of the equal `units`.

    The drop is a few units that each lose `break_size`, which is the hardest shape to detect. If that is None, all
    units move alike. The result is None if there are too few units for any drop to be significant.
    """
    tail, unit_count = (1 - level) / 2, units.observed
    min_broken_count = math.ceil(math.log2(1 / tail))
    if unit_count < min_broken_count:
        return None
    variance = unit_count * compute_moments(units.known)[1] ** 2
    z_level, z_power = -NormalDist().inv_cdf(tail), NormalDist().inv_cdf(_POWER)
    if break_size is None:
        return (z_level + z_power) * math.sqrt(variance) / unit_count
    variance /= break_size**2
    # The least k with k >= z_level * sqrt(variance + k) + offset, where the 1 in the offset allows for whole counts.
    offset = z_power * math.sqrt(variance) + 1
    root = (z_level + math.sqrt(z_level**2 + 4 * (variance + offset))) / 2
    broken_count = max(min_broken_count, math.ceil(root**2 - variance))
    return break_size * min(broken_count / unit_count, 1.0)
