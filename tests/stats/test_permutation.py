"""The test of stable cases, against enumeration and simulation."""

import itertools

import numpy as np
import pytest

from oloproof.stats import permutation


def compute_stable_p_value(values, is_binary):
    return permutation.compute_p_value(*permutation.set_aside_newest(values[:, :-1], values[:, -1]), is_binary)


def enumerate_p_value(values):
    """Go through every choice of which scored run is the candidate in each case."""
    rows = [[value for value in (*row[:-2], row[-1]) if not np.isnan(value)] for row in values if row[-2] == 1]
    terms = [[max(1, round(12 / row.count(0))) if value == 0 else 0 for value in row] for row in rows]
    observed = sum(row[-1] for row in terms)
    return np.mean([sum(picks) >= observed for picks in itertools.product(*terms)])


@pytest.mark.parametrize("seed", range(10))
def test_the_p_value_equals_an_enumeration(seed):
    rng = np.random.default_rng(seed)
    values = (rng.random((7, 5)) < 0.7).astype(float)
    values[rng.integers(7), rng.integers(3)] = np.nan
    assert compute_stable_p_value(values, is_binary=True) == pytest.approx(enumerate_p_value(values))


@pytest.mark.parametrize("is_binary", [True, False])
def test_reruns_are_rarely_significant(is_binary):
    rng, p_values = np.random.default_rng(1), []
    for _ in range(400):
        values = (rng.random((60, 7)) < rng.beta(0.323, 0.2, (60, 1))).astype(float)
        if not is_binary:
            values = (0.2 + 0.6 * values + rng.normal(0, 0.1, values.shape)).clip(0, 1)
        values[:, :-1][rng.random((60, 6)) < 0.1] = np.nan
        p_values.append(compute_stable_p_value(values, is_binary))
    assert np.mean(np.array(p_values) <= 0.025) <= 0.04
    assert 0.4 < np.mean(p_values) < 0.65


def test_the_normal_term_is_near_the_exact_convolution_in_any_order(monkeypatch):
    rng = np.random.default_rng(2)
    values = (rng.random((2000, 11)) < rng.beta(0.323, 0.2, (2000, 1))).astype(float)
    values[np.flatnonzero(values.all(axis=1))[:15], -1] = 0
    approximate = compute_stable_p_value(values, is_binary=True)
    assert compute_stable_p_value(rng.permutation(values), is_binary=True) == approximate
    monkeypatch.setattr(permutation, "_MAX_EXACT_UNITS", 2000)
    assert approximate == pytest.approx(compute_stable_p_value(values, is_binary=True), rel=0.05)
