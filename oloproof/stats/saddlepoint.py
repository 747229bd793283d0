"""A cheap test of whether an interval's lower bound is above zero, which abstains where that is close.

The bound is above zero if the units' totals, under the interval's random weights, sum to zero or less with probability
under `tail`. Chernoff's bound on that probability proves the distant cases. For the others, the signed root at the
saddlepoint approximates it as a normal deviate (Barndorff-Nielsen 1986), and is used only well away from the threshold.
"""

import math
from statistics import NormalDist

import numpy as np

from oloproof.stats.frequency_tables import Floats

_MARGIN = 0.15
"""In standard errors. It is several times the error that resampling and binning can cause in a bound."""
_MAX_NEWTON_STEPS = 12


def _compute_exponential_cumulants(x: Floats) -> tuple[Floats, Floats, Floats]:
    """Return log E[exp(-x * w)], and the tilted mean and deviation of w, for the Dirichlet bootstrap's weight w."""
    tilted_mean = 1 / (1 + x)
    return np.log(tilted_mean), tilted_mean, tilted_mean


def _compute_bernoulli_cumulants(x: Floats) -> tuple[Floats, Floats, Floats]:
    """Return log E[exp(-x * w)], and the tilted mean and deviation of w, for the half-sample's weight w."""
    odds = np.exp(-x.clip(-200, 200))
    tilted_mean = odds / (1 + odds)
    return np.log((1 + odds) / 2), tilted_mean, np.sqrt(tilted_mean * (1 - tilted_mean))


def is_above_zero(totals: Floats, unseen_total: float | None, tail: float, counts: Floats | None = None) -> bool | None:
    """Return whether the lower bound is above zero, or None if only the interval itself can tell.

    Each of `totals` is of one unit, or of `counts` units. The interval is the Dirichlet bootstrap's if `unseen_total`
    gives the total of its unseen unit, and otherwise the half-sample's.
    """
    compute_cumulants = _compute_bernoulli_cumulants
    if unseen_total is not None:
        compute_cumulants, totals = _compute_exponential_cumulants, np.append(totals, unseen_total)
        counts = None if counts is None else np.append(counts, 1)

    def sum_units(values: Floats) -> float:
        return float((values if counts is None else values * counts).sum())

    critical_z, total = -NormalDist().inv_cdf(tail), sum_units(totals)
    if critical_z < 1:
        return None
    if total <= 0:
        return False
    max_tilt = math.inf if unseen_total is None else -1 / float(totals.min())
    tilt = min(total / sum_units(totals * totals), max_tilt / 2)
    for _ in range(_MAX_NEWTON_STEPS):
        log_moments, means, deviations = compute_cumulants(tilt * totals)
        log_chernoff_bound = sum_units(log_moments)
        if log_chernoff_bound < math.log(tail / 2):
            return True
        spreads = abs(totals) * deviations
        slope, variance = sum_units(totals * means), sum_units(spreads * spreads)
        if not variance:
            break
        if slope * slope < 1e-3 * variance and log_chernoff_bound < 0:
            signed_root = math.sqrt(-2 * log_chernoff_bound)
            # Both error terms vanish for many similar units, and grow where a few units dominate the sum.
            skew_error = abs(math.log(tilt * math.sqrt(variance) / signed_root)) / max(signed_root, 1)
            lyapunov_ratio = sum_units(spreads * spreads * spreads) / variance**1.5
            is_clear = abs(signed_root - critical_z) > _MARGIN + skew_error + 2 * lyapunov_ratio
            return signed_root > critical_z if is_clear else None
        tilt = min(max(tilt + slope / variance, tilt / 2), (tilt + max_tilt) / 2)
    return None
