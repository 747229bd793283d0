"""Precision, recall, F1 and macro-F1: exact values, symmetry, missing predictions and coverage."""

import itertools

import numpy as np
import pytest
from scipy import stats

from oloproof.analysis import class_statistics
from oloproof.model.classes import MISSING, OTHER, ClassCounts, ClassStatistic
from tests.benchmarks import class_coverage

STATISTICS = [*(ClassStatistic(name, "a") for name in ("precision", "recall", "f1")), ClassStatistic("macro_f1")]
CELLS = ((0, 0, 0, 20), (0, 0, 1, 6), (0, 2, 0, 2), (1, 0, 1, 3), (1, 1, 0, 4), (1, 1, 1, 30), (2, 2, 2, 9))


def compute_interval(cells, statistic, is_change=True):
    counts = ClassCounts(("a", "b", "c"), tuple(cells), is_change)
    scored = ClassCounts(counts.classes, tuple(cell for cell in cells if MISSING not in cell), is_change)
    return class_statistics.compute_interval(counts, statistic, class_coverage.compute_value(scored, statistic), 0.95)


@pytest.mark.parametrize(("name", "total"), [("precision", 26), ("recall", 28), ("f1", 32)])
def test_one_run_has_the_clopper_pearson_interval(name, total):
    cells = [(label, OTHER, after, count) for label, _, after, count in CELLS]
    expected = np.array([22 / total, *stats.binomtest(22, total).proportion_ci()])
    if name == "f1":
        expected = 2 * expected / (1 + expected)
    interval = compute_interval(cells, ClassStatistic(name, "a"), is_change=False)
    assert (interval.estimate, interval.lower, interval.upper) == pytest.approx(expected)


@pytest.mark.parametrize("statistic", STATISTICS)
def test_swapping_the_runs_mirrors_the_interval(statistic):
    forward = compute_interval(CELLS, statistic)
    backward = compute_interval([(label, after, before, n) for label, before, after, n in reversed(CELLS)], statistic)
    assert (backward.estimate, backward.lower, backward.upper) == (-forward.estimate, -forward.upper, -forward.lower)


@pytest.mark.parametrize("is_change", [False, True])
@pytest.mark.parametrize("statistic", STATISTICS)
def test_the_interval_holds_that_of_any_value_of_the_missing_predictions(statistic, is_change):
    cells = [(label, before if is_change else OTHER, after, count) for label, before, after, count in CELLS]
    baseline = [0, 1] if is_change else [OTHER, OTHER]

    def fill_predictions(first, second):
        return [*cells, (0, baseline[0], first, 4), (1, baseline[1], second, 4)]

    bounded = compute_interval(fill_predictions(MISSING, MISSING), statistic, is_change)
    for predictions in itertools.product((0, 1, 2), (0, 1)):
        filled = compute_interval(fill_predictions(*predictions), statistic, is_change)
        assert bounded.lower <= filled.lower + 0.01
        assert bounded.upper >= filled.upper - 0.01


def test_macro_f1_allows_for_an_unseen_error_that_lowers_both_classes():
    counts = ClassCounts(("a", "b"), ((0, OTHER, 0, 50), (1, OTHER, 1, 50)), is_change=False)
    interval = class_statistics.compute_interval(counts, ClassStatistic("macro_f1"), 1.0, 0.95)
    assert interval.lower == pytest.approx(0.025 ** (1 / 100), abs=0.002)


@pytest.mark.parametrize("is_change", [False, True])
@pytest.mark.parametrize("name", class_coverage.STATISTICS)
def test_bounds_are_rarely_wrong_on_30_cases_with_a_rare_class(name, is_change):
    population = class_coverage.build_population([0.1, 0.9], (0.99, 0.9))
    assert class_coverage.measure_errors(population, 30, name, is_change, suite_count=80).max() <= 0.05
