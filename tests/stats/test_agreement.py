import numpy as np
import pytest
from scipy import stats

from oloproof.model.judge import ConfusionMatrix
from oloproof.stats import agreement


@pytest.mark.parametrize("cells", [(40, 5, 3, 12), (59, 0, 0, 1), (10, 10, 10, 10), (3, 9, 8, 2)])
def test_phi_and_its_chance_match_scipy(cells):
    a, b, c, d = cells
    phi, kappa, chance = agreement.measure_verdict_association(ConfusionMatrix(*cells))
    judge, people = np.repeat([1, 1, 0, 0], cells), np.repeat([1, 0, 1, 0], cells)
    by_chance = judge.mean() * people.mean() + (1 - judge.mean()) * (1 - people.mean())
    assert phi == pytest.approx(stats.pearsonr(judge, people).statistic, abs=1e-12)
    assert kappa == pytest.approx(((judge == people).mean() - by_chance) / (1 - by_chance), abs=1e-12)
    assert chance == pytest.approx(min(1, 2 * stats.fisher_exact([[a, b], [c, d]], alternative="greater").pvalue))


@pytest.mark.parametrize("n", [80, 3000])
def test_spearman_and_its_chance_match_scipy(n):
    rng = np.random.default_rng(5)
    judge = rng.integers(1, 6, n).astype(float)
    people = np.round(judge * 1.5 / np.sqrt(n) + rng.normal(0, 1, n))
    correlation, chance = agreement.measure_score_association(judge, people, np.ones(n), np.arange(n))
    expected = stats.spearmanr(judge, people, alternative="greater")
    assert correlation == pytest.approx(expected.statistic)
    assert chance == pytest.approx(min(1, 2 * expected.pvalue), abs=0.02)


def test_one_shared_outlier_is_not_beyond_chance():
    values = np.array([5.0] * 19 + [1])
    assert agreement.measure_score_association(values, values, np.ones(20), np.arange(20)) == pytest.approx(
        (1, 0.1), abs=0.01
    )
