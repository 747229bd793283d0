import numpy as np
import pytest

from oloproof.stats.dirichlet_bootstrap import compute_interval
from oloproof.stats.frequency_tables import build_table
from tests.oracle import compute_exact_interval
from tests.support import assert_near, build_summary

PUBLISHED = [
    ({1: 83, 0: 67}, 0, 1, 0.95, 0.47007, 0.63445),
    ({0: 25}, 0, 1, 0.95, 0, 0.13719),
    ({1: 30}, 0, 1, 0.95, 0.88430, 1),
    ({1: 21, -1: 13, 0: 116}, -1, 1, 0.95, -0.02968, 0.13634),
    ({1: 21, -1: 13, 0: 116}, -1, 1, 0.99, -0.05439, 0.16163),
    ({1: 12, 0: 88}, -1, 1, 0.95, 0.04838, 0.20024),
    ({0: 1}, -1, 1, 0.95, -0.975, 0.975),
    ({0: 150}, -1, 1, 0.95, -0.02429, 0.02429),
    ({-2: 6, -1: 30, 0: 96, 1: 54, 2: 14}, -4, 4, 0.95, 0.04896, 0.34705),
    (dict.fromkeys(np.linspace(-0.2, 0.3, 501), 1), -1, 1, 0.95, 0.03446, 0.06518),
    ({1: 101_000, -1: 99_000, 0: 800_000}, -1, 1, 0.95, 0.00112, 0.00288),
]
SHAPES = {
    "normal": lambda rng, n: np.clip(rng.normal(0.02, 0.1, n), -1, 1),
    "uniform": lambda rng, n: rng.uniform(-1, 1, n),
    "at the top": lambda rng, n: 1 - rng.exponential(0.001, n),
    "outliers": lambda rng, n: np.where(rng.random(n) < 0.02, -1, rng.normal(0, 0.002, n)),
    "skewed": lambda rng, n: np.minimum(rng.lognormal(-4, 1.5, n), 1),
    "verdicts": lambda rng, n: rng.choice([-1.0, 0, 1], n, p=[0.05, 0.85, 0.1]),
}


@pytest.mark.parametrize(("counts", "low", "high", "level", "lower", "upper"), PUBLISHED)
def test_the_product_and_the_oracle_give_the_known_values(counts, low, high, level, lower, upper):
    values = np.repeat(list(counts), list(counts.values()))
    assert compute_exact_interval(values, low, high, level) == pytest.approx((lower, upper), abs=3e-5)
    assert_near(compute_interval(build_summary(values, low, high), level), lower, upper, share=0.01)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("level", [0.5, 0.95, 0.9975, 0.99999])
def test_each_end_is_near_the_exact_one(shape, level):
    rng = np.random.default_rng(1)
    for n in (1, 2, 7, 41, 150, 3000):
        values = SHAPES[shape](rng, n)
        lower, upper = compute_exact_interval(values, -1, 1, level)
        widened = min(lower, values.mean()), max(upper, values.mean())
        assert_near(compute_interval(build_summary(values, -1, 1), level), *widened)


@pytest.mark.parametrize("shape", SHAPES)
def test_condensing_keeps_the_count_and_mean_and_mirrors_exactly(shape):
    values = np.sort(SHAPES[shape](np.random.default_rng(2), 200_000))
    tally, mean = build_table(values)
    assert len(tally.values) < 80
    assert sum(tally.counts) == pytest.approx(values.size)
    assert np.average(tally.values, weights=tally.counts) == pytest.approx(mean, abs=1e-12)
    assert build_table(-values[::-1]) == (-tally, -mean)


def measure_miss_rate(trials, draw, truth):
    rng = np.random.default_rng(3)
    intervals = [compute_interval(draw(rng), 0.95) for _ in range(trials)]
    return np.mean([interval.lower > truth for interval in intervals]), np.mean(
        [interval.upper < truth for interval in intervals]
    )


@pytest.mark.parametrize("n", [1, 2, 5, 20, 50, 200])
@pytest.mark.parametrize(("loss", "gain"), [(0.03, 0.0), (0.01, 0.01), (0.5, 1.0)])
def test_coverage_with_rare_large_losses(n, loss, gain):
    def draw_sample(rng):
        return build_summary(np.where(rng.random(n) < loss, -1, gain), -1, 1)

    assert max(measure_miss_rate(2000, draw_sample, -loss + (1 - loss) * gain)) <= 0.025 + 0.007


def test_coverage_on_continuous_scores():
    assert (
        max(measure_miss_rate(600, lambda rng: build_summary(rng.beta(0.3, 2, 120), 0, 1), 0.3 / 2.3)) <= 0.025 + 0.013
    )


def test_coverage_when_values_are_missing_because_they_were_bad():
    def draw_sample(rng):
        values = (rng.random(100) < 0.8).astype(float)
        lost = (values == 0) & (rng.random(100) < 0.7)
        return build_summary(values[~lost], 0, 1, np.zeros(lost.sum()), np.ones(lost.sum()))

    assert max(measure_miss_rate(2000, draw_sample, 0.8)) <= 0.025 + 0.007
