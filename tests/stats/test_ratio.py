"""The interval on the change in an amount, which allows for one unseen case at a cap."""

import numpy as np
import polars as pl
import pytest

import oloproof
from oloproof.analysis.intervals import compute_interval
from tests.oracle import compute_capped_interval
from tests.stats.test_groups import AMOUNTS
from tests.support import assert_near, load_public_scores, summarize_amount_change


def build_costs(amounts, **columns):
    cells = {"case_id": np.arange(len(amounts)), "criterion": "cost", "amount": amounts, "unit": "USD"}
    return pl.DataFrame(cells | columns, nan_to_null=True)


def decide_claim(before, after, **rule):
    rules = [{"id": "claim", "metric": before["criterion"][0], "kind": "superiority", **rule}]
    return oloproof.compare(before, after, policy={"rules": rules}).to_dict()["decisions"][0]


@pytest.mark.parametrize("change", AMOUNTS)
@pytest.mark.parametrize(("case_count", "level"), [(3, 0.8), (20, 0.95), (100, 0.995), (1500, 0.95)])
def test_each_bound_is_near_that_of_plain_resampling(change, case_count, level):
    rng = np.random.default_rng(60)
    before = np.ceil(rng.lognormal(1, 1, case_count)) * (np.arange(case_count) % 7 != 2)
    after = AMOUNTS[change](rng, before)
    actual, swapped = (
        compute_interval(summarize_amount_change(*sides), level) for sides in ((before, after), (after, before))
    )
    assert_near(actual, *compute_capped_interval(before, after, 2 * max(*before, *after), level))
    assert_near(actual, 1 / (1 + swapped.upper) - 1, 1 / (1 + swapped.lower) - 1, share=0.01)
    order = rng.permutation(case_count)
    shuffled = compute_interval(summarize_amount_change(before[order], after[order]), level)
    assert (shuffled.lower, shuffled.upper) == pytest.approx((actual.lower, actual.upper), abs=1e-9)


def test_the_unseen_group_has_the_largest_size_and_every_case_at_the_cap():
    rng = np.random.default_rng(61)
    group = np.repeat(np.arange(40), rng.integers(1, 6, 40))
    before, after = rng.uniform(1, 2, (2, group.size))
    decision = decide_claim(build_costs(before, group=group), build_costs(after, group=group), cap=3)
    totals = np.bincount(group, before), np.bincount(group, after)
    assert_near(decision, *compute_capped_interval(*totals, 3 * np.bincount(group).max()))


def test_coverage_when_two_cases_in_a_hundred_blow_up():
    rng, upper_bounds = np.random.default_rng(62), []
    for _ in range(300):
        usual = rng.lognormal(0, 0.7, 100)
        after = usual * rng.lognormal(-0.045, 0.3, 100) * np.where(rng.random(100) < 0.02, 20, 1) / 1.38
        upper_bounds.append(
            compute_interval(summarize_amount_change(usual * rng.lognormal(-0.045, 0.3, 100), after), 0.95).upper
        )
    assert np.mean(np.array(upper_bounds) < 0) <= 0.025


@pytest.mark.parametrize(
    ("before", "after", "bounds"),
    [([0.0] * 9, [0.0] * 9, (0, 0)), ([1.0] * 9, [0.0] * 9, (-1, 0.0133)), ([0.0] * 9, [1.0] * 9, (-0.0131, np.inf))],
)
def test_bounds_when_a_run_costs_nothing(before, after, bounds):
    actual = compute_interval(summarize_amount_change(before, after), 0.95)
    assert (actual.lower, actual.upper) == pytest.approx(bounds, abs=0.01)


@pytest.mark.parametrize("missing_count", [0, 2])
def test_a_pass_holds_up_to_the_cap_that_it_states(missing_count):
    before, after = build_costs(np.full(100, 2.0)), build_costs(np.where(np.arange(100) < missing_count, np.nan, 1.0))
    decision = decide_claim(before, after)
    assert (decision["state"], decision["guaranteed"]) == ("PASS", False)
    capped = [decide_claim(before, after, cap=decision["holds_up_to_cap"] * factor) for factor in (0.98, 1.02)]
    assert [(interval["state"], interval["guaranteed"]) for interval in capped] == [
        ("PASS", True),
        ("INSUFFICIENT_EVIDENCE", True),
    ]


def test_a_cap_that_a_case_exceeds_is_raised_and_gives_no_guarantee():
    before, after = build_costs(np.full(50, 2.0)), build_costs(np.full(50, 1.0))
    exceeded, exact = (decide_claim(before, after, cap=cap) for cap in (0.1, 2))
    assert (exceeded["upper"], exceeded["guaranteed"]) == (exact["upper"], False)


def test_rank_allows_for_an_unseen_case_too():
    runs = build_costs(np.full(20, 1.0)), build_costs(np.full(20, 1.1))
    assert [(run.best_rank, run.worst_rank) for run in oloproof.rank(*runs, criterion="cost").runs] == [(1, 2)] * 2


def test_exact_values_on_bc_bench():
    older, newer = (
        load_public_scores(
            f"bc-bench/copilot-opus-4-{n}", {"seconds": {"amount": None, "unit": "s"}}, trial=pl.col("trial")
        )
        for n in (5, 6)
    )
    slower = decide_claim(older, newer, cap=3600)
    assert slower["estimate"] == pytest.approx(0.906, abs=5e-4)
    assert_near(slower, 0.042, 1.766)
    assert decide_claim(newer, older, cap=3600)["holds_up_to_cap"] == pytest.approx(3940.4, rel=0.01)
