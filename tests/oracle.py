"""The exact interval, by slow numerical inversion. It shares no code with the product."""

import warnings

import numpy as np
from scipy import integrate, optimize, stats


def compute_cdf(values, counts, t):
    """P(sum of Gamma(count) * (value - t) <= 0), by Imhof's inversion of the characteristic function."""
    distances = (values - t) / np.sqrt(counts @ (values - t) ** 2)

    def evaluate_integrand(log_u):
        scaled = np.exp(log_u) * distances
        return np.sin(counts @ np.arctan(scaled)) * np.exp(-0.5 * counts @ np.log1p(scaled**2))

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", integrate.IntegrationWarning)
        area = integrate.quad(evaluate_integrand, -25, 25, points=[-8, -4, -2, 0, 1, 2, 4, 8], limit=400, epsabs=1e-10)
    return 0.5 - area[0] / np.pi


def compute_exact_lower(values, worst, tail):
    values, counts = np.unique(np.append(np.asarray(values, float), worst), return_counts=True)
    if len(values) == 1:
        return worst
    if len(values) == 2:
        return worst + (values[1] - worst) * stats.beta.ppf(tail, counts[1], counts[0])
    n = counts.sum()
    mean = counts @ values / n
    deviation = np.sqrt(counts @ (values - mean) ** 2 / n / (n + 1))
    start = max(mean - 16 * deviation, worst + 1e-12)
    return optimize.brentq(lambda t: compute_cdf(values, counts, t) - tail, start, mean, xtol=deviation / 1e4)


def compute_exact_interval(values, low, high, level=0.95):
    tail = (1 - level) / 2
    return compute_exact_lower(values, low, tail), -compute_exact_lower(-np.asarray(values, float), -high, tail)


def compute_grouped_interval(totals, sizes, low, high, level=0.95):
    """By plain Dirichlet resampling of every group, and one unseen group of the largest size."""
    totals, sizes = np.asarray(totals, float), np.asarray(sizes, float)
    rng, largest, tail = np.random.default_rng(0), sizes.max(), (1 - level) / 2
    sums = np.hstack([np.stack([totals, sizes]) @ rng.exponential(size=(totals.size, 5000)) for _ in range(20)])
    unseen = largest * rng.exponential(size=sums.shape[1])
    return tuple(
        np.quantile((sums[0] + unseen * end) / (sums[1] + unseen), q) for end, q in ((low, tail), (high, 1 - tail))
    )


def compute_capped_interval(before, after, cap, level=0.95):
    """Return the relative change's bounds, by plain Dirichlet resampling with one unseen unit of total `cap`."""
    rng, tail = np.random.default_rng(0), (1 - level) / 2
    sums = np.hstack([np.stack([before, after]) @ rng.exponential(size=(len(before), 5000)) for _ in range(40)])
    unseen = cap * rng.exponential(size=sums.shape[1])
    return np.quantile(sums[1] / (sums[0] + unseen), tail) - 1, np.quantile((sums[1] + unseen) / sums[0], 1 - tail) - 1


def compute_half_sample_interval(totals, sizes, level=0.95):
    """By plain resampling of halves. Keeping nothing counts as the worst."""
    totals, sizes = np.asarray(totals, float), np.asarray(sizes, float)
    rng, tail = np.random.default_rng(0), (1 - level) / 2
    sums = np.hstack([np.stack([totals, sizes]) @ (rng.random((totals.size, 5000)) < 0.5) for _ in range(20)])
    means = sums[0] / np.where(sums[1] > 0, sums[1], np.nan)
    ends = ((-np.inf, tail), (np.inf, 1 - tail))
    return tuple(
        np.quantile(np.nan_to_num(means, nan=worst, neginf=-np.inf, posinf=np.inf), q, method="nearest")
        for worst, q in ends
    )
