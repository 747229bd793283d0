"""A permutation test of one run against earlier runs of the same cases.

If nothing changed, the runs are exchangeable, so within each unit the candidate's value is a random pick among that
unit's values. The statistic is a sum over independent units, so its null distribution is a convolution.
"""

import math

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float64]
"""A row for each unit and a column for each run, the oldest first. 1 is best, 0 worst, and NaN missing."""

_VERDICT_WEIGHT = 12
_SCORE_RESOLUTION = 48
_SCORE_SMOOTHING = 0.25
_MAX_EXACT_UNITS = 512
"""Units beyond these, which are those of least variance, enter the convolution as one normal term."""


def set_aside_newest(runs: Matrix, candidate: NDArray[np.float64]) -> tuple[Matrix, NDArray[np.float64]]:
    """Return `runs` without each unit's newest value, and `candidate`, on the units where that value was high.

    High is at least halfway between the lowest and highest of the other values, so a unit that is already broken blames
    nobody. That condition is symmetric in the other runs and the candidate, which therefore stay exchangeable.
    """
    rows, others = np.arange(len(runs)), runs.copy()
    newest_index = runs.shape[1] - 1 - np.argmax(~np.isnan(runs[:, ::-1]), axis=1)
    newest = runs[rows, newest_index]
    others[rows, newest_index] = np.nan
    values = np.column_stack([others, candidate])
    is_kept = 2 * newest >= np.fmin.reduce(values, axis=1) + np.fmax.reduce(values, axis=1)
    return others[is_kept], candidate[is_kept]


def compute_p_value(runs: Matrix, candidate: NDArray[np.float64], is_binary: bool) -> float:
    """Return the one-sided p-value of `candidate` being worse than `runs`. A unit that rarely varies weighs most."""
    values = np.column_stack([runs, candidate])
    is_varying = np.fmin.reduce(values, axis=1) < np.fmax.reduce(values, axis=1)
    values = values[is_varying & ~np.isnan(candidate)]
    if not len(values):
        return 1.0
    terms = _weigh_failures(values) if is_binary else _weigh_losses(values)
    return float(f"{_compute_tail(terms, float(terms[:, -1].sum())):.10g}")


def _weigh_failures(values: Matrix) -> Matrix:
    """Return each run's term: for a failure, 12 divided by the unit's number of failures, rounded and at least 1."""
    weights = np.maximum(1, np.round(_VERDICT_WEIGHT / np.sum(values == 0, axis=1, keepdims=True)))
    return np.asarray(weights * (1 - values), np.float64)


def _weigh_losses(values: Matrix) -> Matrix:
    """Return each run's term: its distance below the unit's mean, relative to the unit's total loss, as an integer."""
    total_losses = np.nansum(np.nanmax(values, axis=1, keepdims=True) - values, axis=1, keepdims=True)
    losses = np.nanmean(values, axis=1, keepdims=True) - values
    return np.asarray(np.round(_SCORE_RESOLUTION * losses / (total_losses + _SCORE_SMOOTHING)), np.float64)


def _compute_tail(terms: Matrix, observed_total: float) -> float:
    """Return the probability that random picks from each row of integer `terms` sum to at least `observed_total`."""
    means, variances = np.nanmean(terms, axis=1), np.nanvar(terms, axis=1)
    order = np.lexsort((means.round(9), -variances.round(9)))
    exact_rows, normal_rows = order[:_MAX_EXACT_UNITS], order[_MAX_EXACT_UNITS:]
    probabilities, lowest_total = np.ones(1), 0
    for row in terms[exact_rows]:
        picks = row[~np.isnan(row)].astype(np.intp)
        probabilities = np.convolve(probabilities, np.bincount(picks - picks.min()) / picks.size)
        lowest_total += int(picks.min())
        # Dropping totals of negligible probability keeps the array's length near the distribution's width.
        support = np.flatnonzero(probabilities > 1e-18)
        probabilities, lowest_total = probabilities[support[0] : support[-1] + 1], lowest_total + int(support[0])
    shortfalls = observed_total - 0.5 - means[normal_rows].sum() - (lowest_total + np.arange(probabilities.size))
    deviation = math.sqrt(variances[normal_rows].sum())
    if not deviation:
        return min(1.0, float(probabilities[shortfalls < 0].sum()))
    normal_tails = [math.erfc(shortfall / (deviation * math.sqrt(2))) / 2 for shortfall in shortfalls]
    return min(1.0, float(probabilities @ normal_tails))
