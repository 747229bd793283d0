"""Sample sizes: how many cases would put the interval inside a rule's region, if new cases behave like the observed.

Suites are drawn from the observed cases, missing ones included. Whether the bootstrap's bound would clear a threshold
is read from the saddlepoint form of the same Dirichlet tail (Barndorff-Nielsen's r*), for thousands of suites at once.
"""

import bisect
import math
from dataclasses import replace
from functools import cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from oloproof.model.frequency_table import FrequencyTable
from oloproof.model.rule import Region
from oloproof.model.summary import SampleSummary
from oloproof.stats import dirichlet_bootstrap
from oloproof.stats.frequency_tables import Floats, compute_moments

MAX_CASES = 10**9
MAX_TRIALS = 100
_SIMULATED_SUITES = 1500
_to_z_score = NormalDist().inv_cdf


class _Threshold(NamedTuple):
    """One side of a region: `sign` is 1 if the interval must be above `value`, and -1 if below."""

    sign: int
    value: float
    worst_value: float
    missing_at_worst: FrequencyTable


def to_equal_units(summary: SampleSummary, like_these: bool) -> SampleSummary:
    """Return units of one size whose mean has the variance of `summary`'s, to first order, so that all plan alike.

    If `like_these`, the range allows for one unseen case, and otherwise for one unseen group.
    """
    units, mean = summary.units, summary.mean
    if units is None or mean is None:
        return summary
    all_units = units.known + units.floors
    mean_size = float(np.average(all_units.sizes, weights=all_units.counts)) if all_units.sizes.any() else 1.0

    def linearize_table(table: FrequencyTable) -> FrequencyTable:
        if not table.sizes.size:
            return table
        return FrequencyTable(mean + (table.values - mean * table.sizes) / mean_size, table.counts)

    known, floors, ceilings = map(linearize_table, (units.known, units.floors, units.ceilings))
    cases_per_unit = summary.cases / units.cases
    if summary.is_amount:
        unseen_total = summary.cap * (1.0 if like_these else units.largest) / mean_size
        unseen_values = [mean - unseen_total * (1 + mean), mean + unseen_total]
    else:
        weight = 1 / cases_per_unit if like_these else units.unseen_size / mean_size
        unseen_values = [mean + weight * (end - mean) for end in (units.low, units.high)]
    values = np.concatenate([unseen_values, known.values, floors.values, ceilings.values])
    trials = tuple(
        run if run.noise is None else replace(run, noise=run.noise / cases_per_unit) for run in summary.trials
    )
    low, high = float(values.min()), float(values.max())
    return replace(units, known=known, floors=floors, ceilings=ceilings, trials=trials, low=low, high=high)


def _list_thresholds(summary: SampleSummary, region: Region) -> list[_Threshold]:
    lower, upper = region
    thresholds = []
    if lower is not None:
        thresholds.append(_Threshold(1, lower, summary.low, summary.floors))
    if upper is not None:
        thresholds.append(_Threshold(-1, upper, summary.high, summary.ceilings))
    return thresholds


def compute_headroom(summary: SampleSummary, region: Region) -> float:
    """Return how far inside `region` the interval would lie with infinitely many cases; negative if outside."""
    return min(
        threshold.sign * (compute_moments(summary.known + threshold.missing_at_worst)[0] - threshold.value)
        for threshold in _list_thresholds(summary, region)
    )


def simulate_power(summary: SampleSummary, region: Region, level: float, case_count: int) -> float:
    """Return the share of simulated suites of `case_count` cases whose interval at `level` is inside `region`."""
    generator = np.random.Generator(np.random.SFC64(dirichlet_bootstrap.SEED))
    shares = np.append(summary.known.counts, summary.floors.counts.sum())
    drawn_counts = generator.multinomial(case_count, shares / shares.sum(), _SIMULATED_SUITES)
    passes = np.ones(_SIMULATED_SUITES, dtype=bool)
    for sign, threshold, worst_value, missing in _list_thresholds(summary, region):
        counts = [drawn_counts[:, :-1], np.ones((_SIMULATED_SUITES, 1))]
        if missing.counts.size:
            counts.append(generator.multinomial(drawn_counts[:, -1], missing.counts / missing.counts.sum()))
        if sign * (threshold - worst_value) > 0:
            values = np.array((*summary.known.values, worst_value, *missing.values))
            distances = (values - threshold) / abs(worst_value - threshold)
            passes &= _is_bound_positive(np.hstack(counts), sign * distances, (1 - level) / 2)
    return float(passes.mean())


def _is_bound_positive(counts: Floats, distances: Floats, tail: float) -> NDArray[np.bool_]:
    """For each row of `counts`, return whether the `tail` quantile of the Dirichlet mean of `distances` is above 0.

    The least of `distances` must be -1.
    """
    has_positive_mean = np.einsum("sk,k->s", counts, distances) > 0
    tilt, left, right = np.zeros(len(counts)), np.zeros(len(counts)), np.ones(len(counts))
    for _ in range(10):
        tilted = distances / (1 + tilt[:, None] * distances)
        slope = np.einsum("sk,sk->s", counts, tilted)
        curvature = np.einsum("sk,sk,sk->s", counts, tilted, tilted)
        left, right = np.where(slope > 0, tilt, left), np.where(slope > 0, right, tilt)
        newton_tilt = tilt + slope / curvature
        previous_tilt = tilt
        tilt = np.where((left <= newton_tilt) & (newton_tilt < right), newton_tilt, (left + right) / 2)
        if (np.abs(tilt - previous_tilt) <= 0.003 * tilt).all():
            break
    root = np.sqrt(np.maximum(2 * np.einsum("sk,sk->s", counts, np.log1p(tilt[:, None] * distances)), 1e-12))
    corrected_root = root + np.log(np.maximum(tilt * np.sqrt(curvature), 1e-12) / root) / root
    return np.asarray(has_positive_mean & (root > 0.1) & (corrected_root >= -_to_z_score(tail)))


def find_case_count(summary: SampleSummary, region: Region, level: float, power: float) -> int | None:
    """Return the suite size that passes with probability `power`, or None past `MAX_CASES`.

    `compute_headroom` must be positive.
    """
    headroom = compute_headroom(summary, region)
    deviation = compute_moments(summary.known + summary.floors)[1]
    normal_count = ((_to_z_score((1 + level) / 2) + _to_z_score(power)) * deviation / headroom) ** 2
    first_guess = normal_count + 2 * (summary.high - summary.low) / headroom
    if first_guess > MAX_CASES:
        return None

    @cache
    def get_power(case_count: int) -> float:
        return simulate_power(summary, region, level, case_count)

    too_few, enough = int(first_guess / 1.2), math.ceil(first_guess * 1.2)
    while too_few and get_power(too_few) >= power:
        too_few, enough = int(too_few / 1.5), too_few
    while get_power(enough) < power:
        too_few, enough = enough, math.ceil(enough * 1.5)
        if enough > MAX_CASES:
            return None
    # The power is close to a normal curve in the square root of the size, so one interpolated guess usually suffices.
    z_scores = [_to_z_score(min(max(get_power(count), 0.001), 0.999)) for count in (max(too_few, 1), enough)]
    middle = round(np.interp(_to_z_score(power + (1 - power) / 20), z_scores, np.sqrt([too_few, enough])) ** 2)
    while enough - too_few > max(1, enough // 50) and get_power(enough) > power + (1 - power) / 10:
        too_few, enough = (too_few, middle) if middle and get_power(middle) >= power else (middle, enough)
        middle = (too_few + enough) // 2
    return enough


def find_trial_count(summary: SampleSummary, region: Region, level: float, power: float) -> int | None:
    """Return the trials per case with which this suite passes with probability `power`, or None past `MAX_TRIALS`.

    More trials remove only the variance within cases, so the values are shrunk towards their mean by that much. A run
    with one trial is assumed to have the other run's variance within cases.
    """
    variances = [run.noise for run in summary.trials if run.noise is not None]
    if not variances or not summary.known.counts.size:
        return None
    mean, deviation = compute_moments(summary.known)

    def is_enough(trial_count: int) -> bool:
        removed_variance = sum(
            (variances[0] if run.noise is None else run.noise) * (1 / run.expected - 1 / max(trial_count, run.expected))
            for run in summary.trials
        )
        shrinkage = math.sqrt(max(1 - removed_variance / deviation**2, 0)) if deviation else 1
        known = FrequencyTable(mean + shrinkage * (summary.known.values - mean), summary.known.counts)
        return simulate_power(replace(summary, known=known), region, level, summary.cases) >= power

    trial_counts = range(min(run.expected for run in summary.trials) + 1, MAX_TRIALS + 1)
    if not trial_counts or not is_enough(trial_counts[-1]):
        return None
    return trial_counts[bisect.bisect_left(trial_counts, True, key=is_enough)]


def compute_detectable_effect(summary: SampleSummary, region: Region, level: float, power: float) -> float | None:
    """Return how far inside `region` the true mean must be for a suite like this to pass with probability `power`."""
    if summary.mean is None:
        return None
    interval = dirichlet_bootstrap.compute_interval(summary, level)
    effects = []
    for threshold in _list_thresholds(summary, region):
        half_width = summary.mean - interval.lower if threshold.sign > 0 else interval.upper - summary.mean
        deviation = compute_moments(summary.known + threshold.missing_at_worst)[1]
        effects.append(half_width + _to_z_score(power) * deviation / math.sqrt(summary.cases))
    return max(effects)
