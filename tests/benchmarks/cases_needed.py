"""`make study`: the coverage of four intervals, and the cases that each needs for 80% power.

A method has 80% power at the size where the 20th percentile of its lower bound reaches zero. That
percentile is measured on simulated suites at a few sizes and interpolated in 1/sqrt(cases). The t
interval and the percentile bootstrap drop missing cases, as their users do.
"""

import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from scipy import stats

from oloproof.stats.dirichlet_bootstrap import compute_interval
from tests.benchmarks.harness import build_published_command, enter_work_directory, print_heading, print_row
from tests.support import build_summary

SUITES, PUBLISHED_SUITES, COVERAGE_SUITES = 1000, 100, 2000


def build_verdict_sampler(gain, loss):
    def draw_pair(rng, shape):
        luck = rng.random(shape)
        same = rng.random(shape) < 0.75
        return np.where(luck < gain, 0.0, np.where(luck < gain + loss, 1.0, same)), np.where(
            luck < gain, 1.0, np.where(luck < gain + loss, 0.0, same)
        )

    return draw_pair


def build_score_sampler(gain, noise, low, high, digits):
    def draw_pair(rng, shape):
        ease = low + (high - low) * rng.beta(5, 3, shape)
        return tuple(
            np.clip(ease + shift + rng.normal(0, noise, shape), low, high).round(digits) for shift in (0, gain)
        )

    return draw_pair


def sample_rare_breaks(rng, shape):
    before = rng.uniform(0.85, 0.95, shape).round(6)
    return before, np.where(rng.random(shape) < 0.03, 0.0, (before + rng.normal(0, 0.01, shape)).clip(0, 1).round(6))


# The draw, the scale, and the share of cases that lose their candidate score.
SETTINGS = {
    "Rate, +10 points, 20% flip": (build_verdict_sampler(0.15, 0.05), (0, 1), 0),
    "Rate, +5 points, 7% flip": (build_verdict_sampler(0.06, 0.01), (0, 1), 0),
    "Rate, +3 points, 15% flip": (build_verdict_sampler(0.09, 0.06), (0, 1), 0),
    "Rate, +10 points, 2% missing": (build_verdict_sampler(0.15, 0.05), (0, 1), 0.02),
    "Rating 1 to 5, +0.3": (build_score_sampler(0.3, 0.7, 1, 5, 0), (1, 5), 0),
    "Rating 1 to 5, +0.2": (build_score_sampler(0.2, 0.4, 1, 5, 0), (1, 5), 0),
    "Rating 1 to 5, +0.1": (build_score_sampler(0.1, 0.7, 1, 5, 0), (1, 5), 0),
    "Rating 1 to 5, +0.3, 1% missing": (build_score_sampler(0.3, 0.7, 1, 5, 0), (1, 5), 0.01),
    "Score, +0.05, noisy": (build_score_sampler(0.05, 0.15, 0, 1, 6), (0, 1), 0),
    "Score, +0.03, steady": (build_score_sampler(0.03, 0.05, 0, 1, 6), (0, 1), 0),
    "Score, +0.02, noisy": (build_score_sampler(0.02, 0.15, 0, 1, 6), (0, 1), 0),
    "Score, +0.06, 2% missing": (build_score_sampler(0.06, 0.1, 0, 1, 6), (0, 1), 0.02),
}
HOSTILE = {
    "A change breaks 3% of passes": (build_verdict_sampler(0, 0.03), (0, 1), 0),
    "A change zeroes 3% of scores": (sample_rare_breaks, (0, 1), 0),
    "The worst 2% of scores go missing": (build_score_sampler(0, 0.2, 0, 1, 6), (0, 1), -0.02),
}


def simulate_suites(setting, count, cases):
    """Before and after, one row per suite. A negative share of missing cases takes the largest drops."""
    draw, _, missing = setting
    rng = np.random.default_rng([count, cases])
    before, after = draw(rng, (count, cases))
    lost = after - before < np.quantile(after - before, -missing) if missing < 0 else rng.random(after.shape) < missing
    return before, np.where(lost, np.nan, after)


def compute_oloproof_interval(before, after, scale):
    (low, high), intervals = scale, []
    for old, new in zip(before, after, strict=True):
        lost = np.isnan(new)
        interval = compute_interval(
            build_summary((new - old)[~lost], low - high, high - low, low - old[lost], high - old[lost]), 0.95
        )
        intervals.append((interval.lower, interval.upper))
    return np.array(intervals)


def compute_t_interval(before, after, _):
    change = after - before
    n = np.isfinite(change).sum(axis=1)
    reach = stats.t.ppf(0.975, n - 1) * np.nanstd(change, axis=1, ddof=1) / np.sqrt(n)
    return np.nanmean(change, axis=1)[:, None] + np.outer(reach, [-1, 1])


def compute_percentile_interval(before, after, _):
    rng = np.random.default_rng(0)
    known = (change[np.isfinite(change)] for change in after - before)
    return np.array(
        [
            np.quantile(rng.choice(setting_key, (999, setting_key.size)).mean(axis=1), [0.025, 0.975])
            for setting_key in known
        ]
    )


def compute_published_interval(before, after, scale):
    """Each suite is one criterion of one pair of files. The intervals are read from the text answer."""
    count, cases = before.shape
    is_rate = np.isin(before, (0, 1)).all()
    with tempfile.TemporaryDirectory() as directory:
        for name, values in (("a.csv", before), ("b.csv", after)):
            value = pl.Series(values.ravel()).fill_nan(None)
            cells = (
                {"passed": value.cast(pl.Boolean)}
                if is_rate
                else {"score": value, "score_min": scale[0], "score_max": scale[1]}
            )
            keys = {
                "case_id": [f"c{n}" for n in range(cases)] * count,
                "criterion": np.repeat([f"s{n}" for n in range(count)], cases),
            }
            pl.DataFrame(keys | cells).write_csv(Path(directory, name))
        command = [*build_published_command(), "scores", "import", "a.csv", "b.csv"]
        text = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=True).stdout
    ends = np.array(re.findall(r"^s\d+: .*?\[(\S+), (\S+)\]", text, re.MULTILINE), dtype=float)
    assert len(ends) == count, text[:2000]
    return ends / (100 if is_rate else 1)


def find_cases_needed(method, setting, count, guess):
    """Step by 1.5 from the guess until zero is bracketed."""
    power_by_count = {}
    cases = round(guess)
    while not (power_by_count and min(power_by_count.values()) <= 0 < max(power_by_count.values())):
        power_by_count[cases] = np.quantile(method(*simulate_suites(setting, count, cases), setting[1])[:, 0], 0.2)
        cases = round(cases / 1.5 if power_by_count[cases] > 0 else cases * 1.5)
    (few, below), (many, above) = sorted(list(power_by_count.items())[-2:])
    return np.interp(0, [below, above], [few**-0.5, many**-0.5]) ** -2


def measure_coverage(method, setting, count, cases):
    before, after = setting[0](np.random.default_rng(1), 4_000_000)
    intervals, truth = method(*simulate_suites(setting, count, cases), setting[1]), (after - before).mean()
    return f"{np.mean((intervals[:, 0] <= truth) & (truth <= intervals[:, 1])):.1%}"


def main():
    print_heading("Cases for 80% power", "oloproof", "Published tool", "Paired t", "Percentile bootstrap")
    ratios = []
    for name, setting in SETTINGS.items():
        plain = find_cases_needed(compute_t_interval, setting, SUITES, 100)
        our_count = find_cases_needed(compute_oloproof_interval, setting, SUITES, plain)
        needs = [
            our_count,
            find_cases_needed(compute_published_interval, setting, PUBLISHED_SUITES, our_count * 1.8),
            plain,
            find_cases_needed(compute_percentile_interval, setting, SUITES, plain),
        ]
        ratios.append(np.array(needs) / our_count)
        print_row(name, *(f"{counts:.0f}" for counts in needs))
    print_row("Geometric mean, × oloproof", *(f"{ratio:.2f}" for ratio in stats.gmean(ratios)))

    print_heading(
        "Coverage of 95% intervals", "Cases", "oloproof", "Published tool", "Paired t", "Percentile bootstrap"
    )
    methods = (
        (compute_oloproof_interval, COVERAGE_SUITES),
        (compute_published_interval, PUBLISHED_SUITES),
        (compute_t_interval, COVERAGE_SUITES),
        (compute_percentile_interval, COVERAGE_SUITES),
    )
    for name, setting in (SETTINGS | HOSTILE).items():
        cases = 200 if setting[2] < 0 else 50
        print_row(name, cases, *(measure_coverage(method, setting, count, cases) for method, count in methods))


if __name__ == "__main__":
    enter_work_directory()
    main()
