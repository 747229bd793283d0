"""The association between a judge's values and people's labels, and its significance.

Each answer carries a weight, and the weights of one case add up to 1, so a case counts once.
"""

import math

import numpy as np
from numpy.typing import NDArray

from oloproof.model.judge import MIN_SLOPE, Calibration, ConfusionMatrix
from oloproof.stats.dirichlet_bootstrap import SEED
from oloproof.stats.frequency_tables import Floats

_PERMUTATIONS = 19_999
_MAX_PERMUTED_CASES = 1000


def count_confusion(judge: Floats, people: Floats, weights: Floats) -> ConfusionMatrix:
    """Return the weighted confusion matrix of the verdicts `judge` and the shares `people` who passed each answer."""
    cells = (judge * people, judge * (1 - people), (1 - judge) * people, (1 - judge) * (1 - people))
    return ConfusionMatrix(*(round(float((cell * weights).sum()), 6) for cell in cells))


def fit_calibration(judge: Floats, people: Floats, weights: Floats) -> Calibration:
    """Return the weighted least-squares line of `judge` on `people`, both from 0 to 1, with a slope in (0, 1]."""
    judge_mean, people_mean = (float(np.average(values, weights=weights)) for values in (judge, people))
    variance = np.average((people - people_mean) ** 2, weights=weights)
    covariance = np.average((people - people_mean) * (judge - judge_mean), weights=weights)
    slope = min(max(round(float(covariance / variance), 6), MIN_SLOPE), 1.0) if variance > 1e-12 else MIN_SLOPE
    return Calibration(round(judge_mean - slope * people_mean, 6), slope)


def measure_verdict_association(table: ConfusionMatrix) -> tuple[float | None, float | None, float]:
    """Return phi, Cohen's kappa, and twice the one-sided p-value of Fisher's exact test."""
    # `scipy.stats` has this test, but takes longer to import than a whole validation takes to run.
    from scipy.special import gammaln

    a, b, c, d = table.both_pass, table.only_judge_passes, table.only_people_pass, table.both_fail
    margins = (a + b) * (c + d) * (a + c) * (b + d)
    chance_disagreement = (a + b) * (b + d) + (a + c) * (c + d)
    phi = (a * d - b * c) / math.sqrt(margins) if margins else None
    kappa = 2 * (a * d - b * c) / chance_disagreement if chance_disagreement else None

    # Fractions of a case are rounded against the judge.
    a, b, c, d = math.floor(a), math.ceil(b), math.ceil(c), math.floor(d)
    shifts = np.arange(-min(a, d), min(b, c) + 1)
    log_odds = -gammaln(np.stack((a + shifts, b - shifts, c - shifts, d + shifts)) + 1).sum(axis=0)
    odds = np.exp(log_odds - log_odds.max())
    return phi, kappa, min(1.0, 2 * float(odds[shifts >= 0].sum() / odds.sum()))


def measure_score_association(
    judge: Floats, people: Floats, weights: Floats, case: NDArray[np.intp]
) -> tuple[float | None, float]:
    """Return Spearman's correlation, and twice the one-sided p-value of permuting the cases that `case` indexes."""
    x, y = _compute_centred_ranks(judge, weights), _compute_centred_ranks(people, weights)
    norm = math.sqrt((weights * x * x).sum() * (weights * y * y).sum())
    if np.ptp(judge) == 0 or np.ptp(people) == 0:
        return None, 1.0
    correlation = float(np.clip((weights * x * y).sum() / norm, -1, 1))

    x, y = (np.bincount(case, weights * ranks).astype(np.float64) for ranks in (x, y))
    return correlation, _compute_p_value(x, y, np.zeros(0), 1e-9 * norm)


def compute_grouped_p_value(
    judge: Floats, people: Floats, weights: Floats, case: NDArray[np.intp], group: NDArray[np.int64]
) -> float:
    """Return twice the one-sided p-value of the rank correlation, given each case's `group` as the independent unit.

    The covariance is split into that between groups, where people's group means are permuted, and each group's own,
    whose sign is flipped. That is exact if the cases of a group are all alike, and otherwise approximate.
    """
    x, y = (np.bincount(case, weights * _compute_centred_ranks(values, weights)) for values in (judge, people))
    group_index = np.unique(group, return_inverse=True)[1]
    totals, means = (
        np.bincount(group_index, x).astype(np.float64),
        np.bincount(group_index, y) / np.bincount(group_index),
    )
    within = np.bincount(group_index, x * y) - totals * means
    return _compute_p_value(totals, means - means.mean(), within, 1e-9 * math.sqrt((x * x).sum() * (y * y).sum()))


def _compute_p_value(x: Floats, y: Floats, flipped: Floats, tolerance: float) -> float:
    """Return twice the probability that sum(x * y) + sum(flipped) is this high, with `y` permuted and signs random."""
    observed = float((x * y).sum() + flipped.sum())
    if x.size > _MAX_PERMUTED_CASES:
        deviation = math.sqrt((x * x).sum() * (y * y).sum() / (x.size - 1) + (flipped * flipped).sum())
        return min(1.0, math.erfc(observed / deviation / math.sqrt(2))) if deviation else 1.0
    generator, shuffled = np.random.Generator(np.random.SFC64(SEED)), np.tile(y, (_PERMUTATIONS, 1))
    generator.permuted(shuffled, axis=1, out=shuffled)
    signs = 2 * generator.integers(2, size=(_PERMUTATIONS, flipped.size), dtype=np.int8) - 1
    sums = np.einsum("pc,c->p", shuffled, x) + np.einsum("pc,c->p", signs, flipped)
    return min(1.0, 2 * (int(np.count_nonzero(sums >= observed - tolerance)) + 1) / (_PERMUTATIONS + 1))


def _compute_centred_ranks(values: Floats, weights: Floats) -> Floats:
    group = np.unique(values, return_inverse=True)[1]
    sizes = np.bincount(group, weights)
    return np.asarray((np.cumsum(sizes) - sizes / 2 - sizes.sum() / 2)[group], dtype=np.float64)
