"""Every harmful change to every kind of suite is blocked by the drafted policy, and every harmless one passes."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import polars as pl
import pytest

import oloproof
from tests.support import write_file

col = pl.col
TARGET = "c0"
"""The criterion that a change to one criterion affects."""


@dataclass(frozen=True)
class Suite:
    """The first third of the cases are one group if `groups` is `unequal`. The last three are the slice `safety`."""

    case_count: int
    groups: str | None = None
    trial_count: int = 1
    slice_count: int = 0
    criterion_count: int = 1
    kind: str = "verdict"
    has_cost: bool = False
    batch_size: int = 1


SUITES = [
    Suite(3),
    Suite(3, kind="score", has_cost=True, criterion_count=2),
    Suite(5, trial_count=3, batch_size=3),
    Suite(8, criterion_count=7, slice_count=2, has_cost=True),
    Suite(12, groups="unequal", kind="score", slice_count=2),
    Suite(30, groups="few", criterion_count=20),
    Suite(30, kind="score", trial_count=2, slice_count=3, has_cost=True, batch_size=4),
    Suite(100, slice_count=7, criterion_count=3, has_cost=True),
    Suite(100, groups="many", trial_count=3, slice_count=4, criterion_count=5),
    Suite(200, groups="unequal", slice_count=5, criterion_count=2, has_cost=True, batch_size=3),
    Suite(500, groups="few", kind="score", has_cost=True),
    Suite(1000, slice_count=57, criterion_count=10),
    Suite(3000, groups="unequal", kind="score", slice_count=12, criterion_count=2, has_cost=True),
    Suite(3000, groups="many", trial_count=2, slice_count=3),
]


@cache
def build_baseline(suite):
    """Return one row for each case, criterion and trial. Most cases pass, and all of the first and last three do."""
    rng, index, count = np.random.default_rng(suite.case_count), col("index"), suite.case_count
    groups = {
        None: pl.lit(None),
        "few": index % 3,
        "many": index // 2,
        "unequal": pl.when(3 * index < count).then(0).otherwise(index // 2 + 1),
    }
    topic = (
        pl.when(index >= count - 3).then(pl.lit("safety")).otherwise((index % max(suite.slice_count - 1, 1)).cast(str))
    )
    criteria = [f"c{number}" for number in range(suite.criterion_count)] + (["cost"] if suite.has_cost else [])
    rows = pl.DataFrame({"index": np.arange(count)}).join(pl.DataFrame({"criterion": criteria}), how="cross")
    rows = rows.join(pl.DataFrame({"trial": np.arange(suite.trial_count)}), how="cross").sort(pl.all())
    is_edge = ~rows["index"].is_between(3, count - 4).to_numpy()
    verdicts = is_edge | (rng.random(rows.height) < 0.85)
    quality = verdicts * 1.0 if suite.kind == "verdict" else rng.uniform(0.7, 1, rows.height)
    return rows.with_columns(
        value=np.where(rows["criterion"] == "cost", rng.lognormal(0, 0.5, rows.height), quality),
        group=groups[suite.groups].cast(str),
        slice_topic=topic if suite.slice_count else pl.lit(None, str),
    )


def to_score_file(rows, suite):
    is_cost = col("criterion") == "cost"
    quality = pl.when(~is_cost).then("value")
    scale = {"score_min": pl.when(~is_cost).then(0), "score_max": pl.when(~is_cost).then(1)}
    return rows.select(
        "criterion",
        "group",
        "slice_topic",
        *(["trial"] if suite.trial_count > 1 else []),
        case_id=pl.format("case-{}", "index"),
        amount=pl.when(is_cost).then("value"),
        unit=pl.when(is_cost).then(pl.lit("USD")),
        **({"passed": quality} if suite.kind == "verdict" else {"score": quality, **scale}),
    )


def set_value(rows, condition, value):
    return rows.with_columns(value=pl.when(condition).then(value).otherwise("value"))


def break_cases(rows, condition):
    return set_value(rows, condition & (col("criterion") == TARGET), 0.0)


def multiply_total_cost(rows, suite):
    """Up to three cases take on nine times the total."""
    is_cost = col("criterion") == "cost"
    is_chosen = is_cost & (col("index") < min(3, suite.case_count // 3))
    return set_value(rows, is_chosen, col("value") + 9 * col("value").filter(is_cost).sum() / is_chosen.sum())


def keep_third(rows, suite):
    return rows.filter(col("index") < suite.case_count // 3)


def add_failing_cases(rows, suite):
    added = rows.filter(col("index") < suite.case_count // 2).with_columns(col("index") + suite.case_count)
    return pl.concat([rows, break_cases(added, pl.lit(True))])


IS_SAFETY = col("slice_topic") == "safety"
HARMFUL_CHANGES = {
    # Each has the suites that it applies to, and what it makes of the baseline and the candidate.
    "everything breaks": (lambda _: True, lambda rows, _: (rows, set_value(rows, col("criterion") != "cost", 0.0))),
    "one criterion breaks": (lambda _: True, lambda rows, _: (rows, break_cases(rows, pl.lit(True)))),
    "a slice of three breaks": (lambda suite: suite.slice_count, lambda rows, _: (rows, break_cases(rows, IS_SAFETY))),
    "a larger slice breaks": (
        lambda suite: suite.slice_count,
        lambda rows, _: (rows, break_cases(rows, col("slice_topic") == "0")),
    ),
    "a group with a third of the cases breaks": (
        lambda suite: suite.groups in ("few", "unequal"),
        lambda rows, _: (rows, break_cases(rows, col("group") == "0")),
    ),
    "a criterion vanishes": (
        lambda suite: suite.criterion_count > 1,
        lambda rows, _: (rows, rows.filter(col("criterion") != TARGET)),
    ),
    "a criterion is unscored": (
        lambda _: True,
        lambda rows, _: (rows, set_value(rows, col("criterion") == TARGET, None)),
    ),
    "a slice vanishes": (lambda suite: suite.slice_count, lambda rows, _: (rows, rows.filter(~IS_SAFETY))),
    "a slice is unscored": (lambda suite: suite.slice_count, lambda rows, _: (rows, set_value(rows, IS_SAFETY, None))),
    "the candidate is cut to a third": (lambda _: True, lambda rows, suite: (rows, keep_third(rows, suite))),
    "the baseline is cut to a third": (lambda _: True, lambda rows, suite: (keep_third(rows, suite), rows)),
    "a few cases cost ten times the total": (
        lambda suite: suite.has_cost,
        lambda rows, suite: (rows, multiply_total_cost(rows, suite)),
    ),
}
HARMLESS_CHANGES = {
    "a shuffle": lambda rows, _: rows.sample(fraction=1, shuffle=True, seed=1),
    "added cases": add_failing_cases,
    "an improvement": lambda rows, _: rows.with_columns(
        value=pl.when(col("criterion") == "cost").then(col("value") / 2).otherwise(1.0)
    ),
}


def run_gate(suite, baseline, candidate):
    """Return the exit code. In a batch, the other candidates equal the baseline."""
    before, after = to_score_file(baseline, suite), to_score_file(candidate, suite)
    policy_path = write_file("policy.yaml", oloproof.draft_policy(before).replace("better: unknown", "better: higher"))
    try:
        report = oloproof.compare(before, *[before] * (suite.batch_size - 1), after, policy=policy_path)
    except oloproof.PolicyError:
        return 2
    for output in (report.to_text(), report.to_markdown()):
        assert ("go ahead" in output) == (report.exit_code == 0)
    return report.exit_code


@pytest.mark.parametrize(
    ("suite", "change"),
    [(suite, name) for suite in SUITES for name, (applies, _) in HARMFUL_CHANGES.items() if applies(suite)],
    ids=str,
)
def test_a_harmful_change_is_blocked(suite, change):
    exit_code = run_gate(suite, *HARMFUL_CHANGES[change][1](build_baseline(suite), suite))
    assert exit_code in ((2,) if change == "a criterion vanishes" else (1, 3))


@pytest.mark.parametrize("suite", SUITES, ids=str)
@pytest.mark.parametrize("change", HARMLESS_CHANGES)
def test_a_harmless_change_passes(suite, change):
    baseline = build_baseline(suite)
    assert run_gate(suite, baseline, HARMLESS_CHANGES[change](baseline, suite)) == 0
