"""The default interval: a Dirichlet bootstrap with one extra observation at the worst possible value.

It covers the mean of independent cases on a known range at every sample size (Gaffke 2005; Learned-Miller and Thomas,
arXiv:1905.06208). For groups of unequal size that is simulated, and not proved. docs/method.md gives the resampling
error.
"""

from functools import lru_cache
from statistics import NormalDist

import numpy as np

from oloproof.model.estimate import Interval
from oloproof.model.frequency_table import FrequencyTable
from oloproof.model.summary import SampleSummary
from oloproof.stats.frequency_tables import Floats
from oloproof.stats.quantile_search import find_quantile

SEED = 20050101
_LOG_SHIFT_GRID = np.linspace(16, -24, 81)
_LOG_ODDS_GRID = np.linspace(-12, 14, 27)
_GRID_STEPS = 1 << 14


@lru_cache(maxsize=4096)
def compute_interval(summary: SampleSummary, level: float) -> Interval:
    """Return the two-sided interval on the mean at `level`, with each missing value at its worst for each bound."""
    tail = (1 - level) / 2
    lower = compute_lower_bound(summary.known + summary.floors, summary.low, tail, summary.unseen_size)
    upper = 0.0 - compute_lower_bound(-(summary.known + summary.ceilings), -summary.high, tail, summary.unseen_size)
    return Interval.from_bounds(summary.mean, lower, upper)


def compute_lower_bound(table: FrequencyTable, worst: float, tail: float, unseen_size: float = 1.0) -> float:
    """Return the `tail` quantile of the Dirichlet-weighted mean of `table` and one unit of `unseen_size` at `worst`.

    Equal values share one Gamma(count) weight. Two exact techniques make a few thousand resamples enough in any tail:
    importance sampling, with weights tilted towards the quantile, and integrating out the unseen unit's weight.
    """
    has_sizes = table.sizes.size > 0
    sizes = table.sizes / unseen_size if has_sizes else np.ones(table.counts.size)
    # Each unit's total above `worst`. A unit of size 0 has a total but no mean.
    totals = np.maximum(table.values / (unseen_size if has_sizes else 1.0) - worst * sizes, 0)
    largest_total = float(totals.max(initial=0))
    if largest_total <= 0:
        return worst
    order = np.lexsort((sizes, totals.round(12), table.counts))
    counts, totals, sizes = table.counts[order], totals[order] / largest_total, sizes[order]

    z = -NormalDist().inv_cdf(tail)
    # The same error is a larger share of the narrow interval of a low level.
    resample_count = min(max((1 << 16) // counts.size, 4096), 16384) * max(1, round((2 / z) ** 2.5))
    weights = _draw_weights(tuple(counts.tolist()), resample_count)
    scales = _compute_sized_tilt(totals, counts, sizes, z) if has_sizes else _compute_tilt(totals, counts, z)
    # einsum, unlike BLAS, adds in one order whatever the thread count.
    numerators, denominators, excess = np.einsum(
        "ak,kb->ab", np.stack((totals * scales, sizes * scales, scales - 1)), weights
    )
    log_likelihood_ratio = float((counts * np.log(scales)).sum()) - excess

    def compute_cdf(log_bound: float) -> float:
        terms = denominators - numerators * np.exp(-log_bound)
        np.minimum(np.maximum(terms, -60, out=terms), 0, out=terms)
        terms += log_likelihood_ratio
        return float(np.exp(terms, out=terms).sum()) / resample_count

    left = float(np.log(max((numerators / (denominators + 40)).min(), 1e-300)))
    right = float(np.log((numerators / (denominators + 1e-3)).max()))
    log_bound, _ = find_quantile(compute_cdf, left, right, tail, _GRID_STEPS)
    return worst + largest_total * float(np.exp(log_bound))


@lru_cache(maxsize=4)
def _draw_weights(counts: tuple[float, ...], resample_count: int) -> Floats:
    """Return one row of Gamma(count) weights for each of `counts`. Both bounds of an interval usually share them."""
    generator = np.random.Generator(np.random.SFC64(SEED))
    weights = np.empty((len(counts), resample_count))
    for row, shape in zip(weights, counts, strict=True):
        generator.standard_gamma(shape, out=row)
    return weights


def _compute_tilt(values: Floats, counts: Floats, z: float) -> Floats:
    """Return the scale of each value's weight that centres the resamples `z` standard errors below the mean."""
    values, counts = np.append(values, 0), np.append(counts, 1)

    def compute_scales(log_shifts: Floats) -> Floats:
        unnormalized = 1 / (values + np.exp(log_shifts)[:, None])
        return np.asarray(unnormalized * counts.sum() / (unnormalized * counts).sum(axis=1, keepdims=True))

    deviances = -2 * (counts * np.log(compute_scales(_LOG_SHIFT_GRID))).sum(axis=1)
    return np.asarray(compute_scales(np.interp([z * z], deviances, _LOG_SHIFT_GRID))[0, :-1])


def _compute_sized_tilt(totals: Floats, counts: Floats, sizes: Floats, z: float) -> Floats:
    """Return the scale of each unit's weight that centres the resamples `z` standard errors below the mean.

    The units have these `totals` and `sizes`. Any scales give an unbiased result, and good ones need fewer resamples.
    """
    totals, counts, sizes = np.append(totals, 0), np.append(counts, 1), np.append(sizes, 1)
    mean = (totals * counts).sum() / (sizes * counts).sum()

    def compute_scales(log_odds: Floats) -> Floats:
        residuals = totals - sizes * mean / (1 + np.exp(log_odds))[:, None]
        left, right = np.zeros((len(residuals), 1)), -1 / residuals.min(axis=1, keepdims=True)
        for _ in range(24):
            tilt = (left + right) / 2
            is_too_small = (counts * residuals / (1 + tilt * residuals)).sum(axis=1, keepdims=True) > 0
            left, right = np.where(is_too_small, tilt, left), np.where(is_too_small, right, tilt)
        return np.asarray(1 / (1 + left * residuals))

    signed_roots = np.sqrt(np.maximum(-2 * (counts * np.log(compute_scales(_LOG_ODDS_GRID))).sum(axis=1), 1e-18))
    return np.asarray(compute_scales(np.interp([np.log(z)], np.log(signed_roots), _LOG_ODDS_GRID))[0, :-1])
