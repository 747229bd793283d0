"""The size-weighted interval and the half-sample interval, against plain resampling."""

import numpy as np
import pytest

from oloproof.analysis.intervals import compute_interval
from oloproof.stats import half_sample
from tests.oracle import compute_exact_interval, compute_grouped_interval, compute_half_sample_interval
from tests.support import assert_near, build_summary, summarize_amount_change, summarize_values

SIZES = {
    "lognormal": lambda rng, n: np.ceil(rng.lognormal(1, 1, n)),
    "one giant": lambda rng, n: np.append(5 * n, rng.integers(1, 4, n - 1)),
}
VALUES = {
    "smooth": lambda rng, group: np.clip(
        rng.normal(0.1, 0.2, group.max() + 1)[group] + rng.normal(0, 0.2, group.size), -1, 1
    ),
    "rare breaks": lambda rng, group: -1.0 * (rng.random(group.max() + 1) < 0.05)[group],
    "no change": lambda rng, group: np.zeros(group.size),
}


def simulate_suite(rng, sizes, values, groups):
    group = np.repeat(np.arange(groups), SIZES[sizes](rng, groups).astype(int))
    return VALUES[values](rng, group), group


@pytest.mark.parametrize("sizes", SIZES)
@pytest.mark.parametrize("values", VALUES)
@pytest.mark.parametrize(("groups", "level"), [(2, 0.95), (12, 0.95), (100, 0.99), (600, 0.95)])
def test_each_end_is_near_that_of_plain_resampling(sizes, values, groups, level):
    suite, group = simulate_suite(np.random.default_rng(30), sizes, values, groups)
    interval = compute_interval(summarize_values(suite, -1, 1, group), level)
    assert_near(interval, *compute_grouped_interval(np.bincount(group, suite), np.bincount(group), -1, 1, level))
    order = np.random.default_rng(31).permutation(suite.size)
    mirrored = compute_interval(summarize_values(-suite[order], -1, 1, group[order]), level)
    assert (mirrored.lower, mirrored.upper) == pytest.approx((-interval.upper, -interval.lower), abs=1e-9)


def test_equal_groups_are_the_plain_interval_on_their_means():
    interval = compute_interval(summarize_values(np.repeat([1, 0], [70, 30]), 0, 1, np.arange(100) // 10), 0.95)
    assert_near(interval, 0.3476, 0.9333)
    assert_near(interval, *compute_exact_interval([1] * 7 + [0] * 3, 0, 1))


@pytest.mark.parametrize("groups", [5, 40])
def test_coverage_with_rare_breaks_of_whole_groups(groups):
    rng = np.random.default_rng(32)
    suites = (simulate_suite(rng, "lognormal", "rare breaks", groups) for _ in range(200))
    assert (
        np.mean(
            [compute_interval(summarize_values(suite, -1, 1, group), 0.95).lower > -0.05 for suite, group in suites]
        )
        <= 0.025
    )


def test_coverage_when_only_the_largest_groups_break():
    """Ten groups of 20 stand beside 400 single cases, and each of the ten breaks with probability 0.12."""
    rng, lower_bounds = np.random.default_rng(35), []
    for _ in range(150):
        sizes = np.where(np.arange(410) < 10, 20, 1)
        group = np.repeat(np.arange(sizes.size), sizes)
        breaks = (sizes == 20) & (rng.random(sizes.size) < 0.12)
        lower_bounds.append(compute_interval(summarize_values(-1.0 * breaks[group], -1, 1, group), 0.95).lower)
    assert np.mean(np.array(lower_bounds) > -0.12 * 200 / 600) <= 0.025


def test_the_half_sample_interval_gives_the_known_values():
    assert_near(half_sample.compute_interval(build_summary(np.linspace(-0.02, 0.17, 20), -1, 1), 0.95), 0.0471, 0.1029)


AMOUNTS = {
    "proportional": lambda rng, before: 1.1 * before * rng.lognormal(0, 0.3, before.size),
    "blow-ups": lambda rng, before: (
        before * np.where(rng.random(before.size) < 0.02, 20, rng.lognormal(0, 0.1, before.size))
    ),
    "whole numbers": lambda rng, before: before + rng.integers(0, 3, before.size),
}


@pytest.mark.parametrize("change", AMOUNTS)
@pytest.mark.parametrize(("cases", "level"), [(9, 0.95), (20, 0.95), (100, 0.95), (100, 0.995), (1500, 0.95)])
def test_an_amounts_change_is_near_that_of_plain_resampling(change, cases, level):
    rng = np.random.default_rng(33)
    before = np.ceil(rng.lognormal(1, 1, cases))
    after = AMOUNTS[change](rng, before)
    interval, swapped = (
        compute_interval(summarize_amount_change(*sides), level, "alarm")
        for sides in ((before, after), (after, before))
    )
    assert_near(interval, *compute_half_sample_interval(after - before, before, level))
    assert_near(interval, 1 / (1 + swapped.upper) - 1, 1 / (1 + swapped.lower) - 1)


def test_an_end_is_wrong_as_often_as_stated_when_the_versions_are_interchangeable():
    rng = np.random.default_rng(34)
    suites = (rng.lognormal(0, 1, 40) * rng.lognormal(0, 0.5, (2, 40)) for _ in range(400))
    intervals = [compute_interval(summarize_amount_change(*sides), 0.95, "alarm") for sides in suites]
    assert 0.02 <= np.mean([not interval.lower <= 0 <= interval.upper for interval in intervals]) <= 0.05 + 0.02


@pytest.mark.parametrize(
    ("before", "after", "ends"),
    [
        ([1.0] * 5, [2.0] * 5, (-1, np.inf)),
        ([1.0] * 6, [2.0] * 6, (1, 1)),
        ([0.0] * 9, [0.0] * 9, (0, 0)),
        ([0.0] * 9, [1.0] * 9, (np.inf, np.inf)),
    ],
)
def test_amounts_at_the_extremes(before, after, ends):
    interval = compute_interval(summarize_amount_change(before, after), 0.95, "alarm")
    assert (interval.lower, interval.upper) == pytest.approx(ends)
