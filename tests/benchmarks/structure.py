"""`make study`: how often the intervals for groups, slices and amounts are wrong."""

import numpy as np
import polars as pl

import oloproof
from oloproof.analysis.intervals import compute_interval
from tests.benchmarks.harness import ROOT, enter_work_directory, print_heading, print_row
from tests.support import summarize_amount_change, summarize_values

SUITES = 1000


def format_share(events):
    return f"{np.mean(events):.1%}"


def _draw_smooth_effects(rng, sizes):
    return rng.normal(0, 0.15, sizes.size).clip(-0.5, 0.5)


SETTINGS = {
    "Equal sizes, smooth effects": (lambda rng, n: np.full(n, 8), _draw_smooth_effects),
    "Equal sizes, 5% of groups break": (
        lambda rng, n: np.full(n, 8),
        lambda rng, sizes: -1.0 * (rng.random(sizes.size) < 0.05),
    ),
    "Lognormal sizes, smooth effects": (lambda rng, n: np.ceil(rng.lognormal(1.5, 1, n)), _draw_smooth_effects),
    "Lognormal sizes, 5% of groups break": (
        lambda rng, n: np.ceil(rng.lognormal(1.5, 1, n)),
        lambda rng, sizes: -1.0 * (rng.random(sizes.size) < 0.05),
    ),
    "Only the rare, largest groups break": (
        lambda rng, n: np.ceil(rng.lognormal(1.5, 1, n)),
        lambda rng, sizes: -1.0 * (sizes > 30),
    ),
}


def _compute_three_intervals(values, group, low=-1, high=1):
    summary = summarize_values(values, low, high, group)
    return (
        compute_interval(summary, 0.95),
        compute_interval(summary, 0.95, "like_these"),
        compute_interval(summarize_values(values, low, high), 0.95),
    )


def print_groups_table():
    print_heading("Lower end above the truth (2.5% is allowed)", "Groups", "Default", "`like_these`", "Groups ignored")
    for name, (draw_sizes, draw_effects) in SETTINGS.items():
        rng = np.random.default_rng(40)
        many = draw_sizes(rng, 2_000_000)
        truth = np.average(draw_effects(rng, many), weights=many)
        for count in (10, 60):
            results = []
            for _ in range(SUITES // 2):
                sizes = draw_sizes(rng, count).astype(int)
                group = np.repeat(np.arange(count), sizes)
                effect = draw_effects(rng, sizes)[group]
                results.append(
                    _compute_three_intervals(effect + (effect > -1) * rng.uniform(-0.3, 0.3, group.size), group)
                )
            print_row(
                name,
                count,
                *(
                    format_share([result.lower > truth for result in method_results])
                    for method_results in zip(*results, strict=True)
                ),
            )


def print_mmlu_pro_table():
    directory = ROOT.parent / "shared/public-data/mmlu-pro"
    if not directory.exists():
        return
    before, after = (pl.read_csv(directory / f"{name}.csv") for name in ("mixtral-8x7b-v0.1", "mathstral-7b"))
    both = (
        before.join(after, on="id")
        .sort("id")
        .select("source", change=pl.col("correct_right") * 1.0 - pl.col("correct"))
    )
    sources, rng = [part["change"].to_numpy() for part in both.partition_by("source")], np.random.default_rng(41)
    results = []
    for _ in range(SUITES // 2):
        drawn = [sources[index] for index in rng.integers(len(sources), size=len(sources))]
        results.append(
            _compute_three_intervals(np.concatenate(drawn), np.repeat(np.arange(len(drawn)), list(map(len, drawn))))
        )
    truth = both["change"].mean()
    print_heading("Coverage", "Default", "`like_these`", "Groups ignored")
    print_row(
        "MMLU-Pro, resampled by source",
        *(
            format_share([e.lower <= truth <= e.upper for e in method_results])
            for method_results in zip(*results, strict=True)
        ),
    )


def print_amounts_table():
    """Each draws the factor by which a case's amount changes, whose mean is 1."""
    changes = {
        "Both versions equally noisy": lambda rng, n: rng.lognormal(-0.045, 0.3, n),
        "A noisier candidate": lambda rng, n: rng.lognormal(-0.5, 1, n),
        "2% of cases blow up twentyfold": lambda rng, n: (
            rng.lognormal(-0.045, 0.3, n) * np.where(rng.random(n) < 0.02, 20, 1) / 1.38
        ),
    }
    print_heading("An amount's change, on 100 cases", "Upper end too low", "Lower end too high")
    for name, change in changes.items():
        rng = np.random.default_rng(42)
        usual = rng.lognormal(0, 0.7, (SUITES, 100))
        intervals = [
            compute_interval(
                summarize_amount_change(draw * rng.lognormal(-0.045, 0.3, 100), draw * change(rng, 100)), 0.95
            )
            for draw in usual
        ]
        print_row(
            name,
            format_share([interval.upper < 0 for interval in intervals]),
            format_share([interval.lower > 0 for interval in intervals]),
        )

    rng = np.random.default_rng(44)
    runs = [(np.full(100, 1.0), np.where(rng.random(100) < 0.02, 20, 1) / 1.38) for _ in range(SUITES)]
    for name, cap in (("Steady, and 2% time out", None), ("The same, with the timeout as `cap`", 20 / 1.38)):
        intervals = [compute_interval(summarize_amount_change(*sides, cap), 0.95) for sides in runs]
        print_row(
            name,
            format_share([interval.upper < 0 for interval in intervals]),
            format_share([interval.lower > 0 for interval in intervals]),
        )


def print_slices_table():
    rng, cases = np.random.default_rng(43), 2000
    rule = {"id": "r", "metric": "m", "kind": "non_inferiority", "margin": 0, "per": "topic", "max_missing_fraction": 1}
    same = {"case_id": np.arange(cases), "criterion": "m", "slice_topic": np.arange(cases) % 20}
    states = []
    for _ in range(SUITES // 2):
        sides = (pl.DataFrame(same | {"passed": side}) for side in rng.random((2, cases)) < rng.beta(2, 1, cases))
        states.append(
            oloproof.compare(*sides, policy={"require_validated_evaluators": False, "rules": [rule]}).decisions[0].state
        )
    print_heading("A `per` rule with no margin", "False FAIL (2.5% is allowed)")
    print_row("20 unchanged slices of 100 cases", format_share([state == "FAIL" for state in states]))


if __name__ == "__main__":
    enter_work_directory()
    for table in (print_groups_table, print_mmlu_pro_table, print_amounts_table, print_slices_table):
        table()
