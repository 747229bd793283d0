"""Suites of the planned size, drawn like the pilot and judged by the real interval, pass about 80% of the time."""

import numpy as np
import pytest

from oloproof.stats import power
from oloproof.stats.dirichlet_bootstrap import compute_interval
from tests.support import build_summary

rng = np.random.default_rng(6)
SETTINGS = {
    "rate, superiority": (np.repeat([1, -1, 0], [21, 13, 116]), 0, -1, 1, (0, None), 0.95),
    "rate, few flips": (np.repeat([1, 0], [3, 97]), 0, -1, 1, (0, None), 0.95),
    "rate, non-inferiority": (np.repeat([1, -1, 0], [4, 5, 91]), 0, -1, 1, (-0.04, None), 0.95),
    "rate, minimum": (np.repeat([1, 0], [57, 3]), 0, 0, 1, (0.9, None), 0.95),
    "rate, maximum": (np.repeat([1, 0], [1, 49]), 0, 0, 1, (None, 0.05), 0.95),
    "rate, batch level": (np.repeat([1, -1, 0], [21, 13, 116]), 0, -1, 1, (0, None), 0.9975),
    "rating, lower is better": (np.repeat([-2, -1, 0, 1, 2], [6, 24, 48, 18, 4]), 0, -4, 4, (None, 0), 0.95),
    "score, superiority": (rng.normal(0.03, 0.2, 150), 0, -1, 1, (0, None), 0.95),
    "score, equivalence": (rng.normal(0.005, 0.1, 60), 0, -1, 1, (-0.03, 0.03), 0.95),
    "score, some missing": (rng.normal(0.04, 0.15, 148), 2, -1, 1, (0, None), 0.95),
}


@pytest.mark.parametrize("setting", SETTINGS)
def test_the_planned_size_has_the_planned_power(setting):
    values, missing, low, high, (above, below), level = SETTINGS[setting]

    def build_suite_summary(drawn):
        gaps = np.isnan(drawn).sum()
        return build_summary(drawn[~np.isnan(drawn)], low, high, [-0.7] * gaps, [0.3] * gaps)

    pilot, draws = np.append(values, [np.nan] * missing), np.random.default_rng(7)
    cases = power.find_case_count(build_suite_summary(pilot), (above, below), level, 0.8)
    intervals = [compute_interval(build_suite_summary(draws.choice(pilot, cases)), level) for _ in range(700)]
    passed = [
        (above is None or interval.lower > above) and (below is None or interval.upper < below)
        for interval in intervals
    ]
    assert 0.75 <= np.mean(passed) <= 0.88


def test_the_smallest_detectable_change_is_detected_at_the_planned_rate():
    pilot, draws = np.random.default_rng(8).normal(0, 0.15, 200), np.random.default_rng(9)
    shift = power.compute_detectable_effect(build_summary(pilot, -1, 1), (0, None), 0.95, 0.8) - pilot.mean()
    passed = [
        compute_interval(build_summary(draws.choice(pilot + shift, 200), -1, 1), 0.95).lower > 0 for _ in range(500)
    ]
    assert 0.74 <= np.mean(passed) <= 0.88
