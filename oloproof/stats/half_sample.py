"""The half-sample interval: keep each unit with probability one half, and take the mean of those kept.

These are Hartigan's typical values (JASA 1969), the inverse of a sign-flip test. The interval is exact when the two
versions are exchangeable, needs no scale, and allows for no unseen case. No resamples are drawn: the units with the
largest residuals are enumerated, and the sum of the others is taken as normal.
"""

import math
from functools import cache, lru_cache

import numpy as np

from oloproof.model.estimate import Interval
from oloproof.model.frequency_table import FrequencyTable
from oloproof.model.summary import SampleSummary
from oloproof.stats.frequency_tables import Floats
from oloproof.stats.quantile_search import find_quantile

_MAX_ENUMERATED_SUBSETS = 1 << 13
_MAX_ENUMERATED_COUNT = 500
_MAX_DEVIATIONS = 9
"""The number of standard deviations past which a normal tail is taken to be empty."""
_NORMAL_POINTS = 1801
_GRID_STEPS = 1 << 22


@lru_cache(maxsize=4096)
def compute_interval(summary: SampleSummary, level: float) -> Interval:
    """Return the two-sided interval at `level`. For each bound, missing values and the empty subset are worst."""
    tail, high = (1 - level) / 2, math.inf if summary.is_amount else summary.high
    lower = _compute_lower_bound(summary.known + summary.floors, summary.low, tail)
    upper = 0.0 - _compute_lower_bound(-(summary.known + summary.ceilings), -high, tail)
    return Interval.from_bounds(summary.mean, lower, upper)


def _compute_lower_bound(table: FrequencyTable, worst: float, tail: float) -> float:
    """Return the `tail` quantile of the kept units' total divided by their size, which is never below `worst`."""
    sizes = table.sizes if table.sizes.size else np.ones_like(table.values)
    # A unit with no total and no size, such as a case that cost nothing in either run, changes no ratio.
    is_used = (table.values != 0) | (sizes != 0)
    totals, sizes, counts = table.values[is_used], sizes[is_used], table.counts[is_used]
    if 0.5 ** table.counts.sum() >= tail or (counts.size and 0.5 ** counts.sum() >= tail):
        return worst
    if not sizes.any():
        return max(math.copysign(math.inf, totals.sum()), worst) if counts.size else 0.0
    mean = float((totals * counts).sum() / (sizes * counts).sum())
    kept_totals, kept_sizes, probabilities, rest = _enumerate_subsets(totals, sizes, counts, abs(totals - mean * sizes))
    rest_totals, rest_sizes, rest_counts = totals[rest], sizes[rest], counts[rest]

    def compute_cdf(bound: float) -> float:
        residuals = rest_totals - bound * rest_sizes
        excess = kept_totals - bound * kept_sizes + (residuals * rest_counts).sum() / 2
        deviation = math.sqrt((residuals**2 * rest_counts).sum()) / 2
        conditional = _compute_normal_cdf(-excess / deviation) if deviation else excess <= 0
        return float((probabilities * conditional).sum())

    step = math.sqrt(((totals - mean * sizes) ** 2 * counts).sum()) / (sizes * counts).sum()
    if step <= 1e-12 * abs(mean):
        return max(mean, worst)
    for _ in range(40):
        if compute_cdf(mean - step) < tail:
            break
        step *= 2
    else:
        return worst
    left, right = find_quantile(compute_cdf, mean - step, mean, tail, _GRID_STEPS)
    # With few distinct values the quantile is one of their means, and zero is the one that must be hit exactly.
    is_zero = left <= 0 <= right and compute_cdf(0) >= tail
    return max(0.0 if is_zero else float(left), worst)


def _enumerate_subsets(
    totals: Floats, sizes: Floats, counts: Floats, priorities: Floats
) -> tuple[Floats, Floats, Floats, list[int]]:
    """Enumerate the subsets of the units with the highest `priorities`.

    Return each subset's total, size and probability, and the indices of the rows that were not enumerated.
    """
    kept_totals, kept_sizes, probabilities, rest = np.zeros(1), np.zeros(1), np.ones(1), []
    for row in np.lexsort((sizes, counts, -priorities.round(12))).tolist():
        unit_count = max(1, round(counts[row]))
        if probabilities.size * (unit_count + 1) > _MAX_ENUMERATED_SUBSETS or unit_count > _MAX_ENUMERATED_COUNT:
            rest.append(row)
            continue
        # A fractional count keeps its mean and variance.
        subset_counts = counts[row] / 2 + (np.arange(unit_count + 1) - unit_count / 2) * math.sqrt(
            counts[row] / unit_count
        )
        kept_totals = np.add.outer(kept_totals, subset_counts * totals[row]).ravel()
        kept_sizes = np.add.outer(kept_sizes, subset_counts * sizes[row]).ravel()
        binomial = [math.comb(unit_count, k) / 2**unit_count for k in range(unit_count + 1)]
        probabilities = np.outer(probabilities, binomial).ravel()
    return kept_totals, kept_sizes, probabilities, rest


def _compute_normal_cdf(points: Floats) -> Floats:
    """Interpolate in the table of the normal distribution. Its even spacing saves the search of `np.interp`."""
    values, slopes = _build_normal_table()
    positions = (points.clip(-_MAX_DEVIATIONS, _MAX_DEVIATIONS) / _MAX_DEVIATIONS + 1) * ((_NORMAL_POINTS - 1) / 2)
    indices = positions.astype(np.intp)
    return np.asarray(values[indices] + (positions - indices) * slopes[indices])


@cache
def _build_normal_table() -> tuple[Floats, Floats]:
    """Return the normal distribution function at each point, and its rise to the next. SciPy is slow to import."""
    points = np.linspace(-_MAX_DEVIATIONS, _MAX_DEVIATIONS, _NORMAL_POINTS)
    values = np.array([math.erfc(-point / math.sqrt(2)) / 2 for point in points])
    return values, np.diff(values, append=values[-1])
