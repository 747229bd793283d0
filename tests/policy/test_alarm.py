"""The gate for pull requests: quiet on noise, loud on a break, and never green on an eval that did not run."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import stats

import oloproof
from oloproof.analysis.intervals import compute_alarm_interval
from tests.support import HEADER, build_score_rows, build_summary, write_policy, write_rows

PASS, FAIL, OPEN = "PASS", "FAIL", "INSUFFICIENT_EVIDENCE"
ALARM = "kind: no_regression"


def build_run(values, kind="passed", start=0, **columns):
    cases = {"case_id": [f"c{n}" for n in range(start, start + len(values))], "criterion": "m"}
    return pl.DataFrame(cases | {kind: pl.Series(values, dtype=pl.Float64)} | columns)


def decide_rule(rule, before, after, **keys):
    sides = (side if isinstance(side, pl.DataFrame) else build_run(side) for side in (before, after))
    return oloproof.compare(*sides, policy=write_policy(rule, **keys)).decisions[0]


def build_changes(fell, rose, same=88):
    return [1] * fell + [0] * rose + [1] * same, [0] * fell + [1] * rose + [1] * same


@pytest.mark.parametrize(
    ("fell", "rose", "state"), [(6, 0, FAIL), (5, 0, PASS), (10, 2, FAIL), (9, 2, PASS), (0, 9, PASS)]
)
def test_on_verdicts_it_is_the_sign_test(fell, rose, state):
    decision = decide_rule(ALARM, *build_changes(fell, rose))
    assert (decision.state, *decision.reasons) == (
        state,
        "regression_detected" if state == FAIL else "no_regression_detected",
    )
    inverted = (1.0 - np.array(values) for values in build_changes(fell, rose))
    assert decide_rule(ALARM + ", direction: max", *inverted).state == state


@pytest.mark.parametrize("changed", [7, 20, 61, 200, 1500, 40_000])
@pytest.mark.parametrize("level", [0.95, 0.999])
def test_it_is_exact_on_both_sides_of_the_line(changed, level):
    line = int(stats.binom.ppf((1 - level) / 2, changed, 0.5))
    for rose in {max(line - 1, 0), line}:
        interval = compute_alarm_interval(
            build_summary(np.repeat([1, -1, 0], [rose, changed - rose, 50]), -1, 1), level
        )
        assert (interval.upper < 0) == (stats.binom.cdf(rose, changed, 0.5) <= (1 - level) / 2)


def test_a_margin_must_be_significantly_exceeded():
    assert [decide_rule(f"{ALARM}, margin: {margin}", *build_changes(20, 0, 80)).state for margin in (0.1, 0.15)] == [
        FAIL,
        PASS,
    ]


@pytest.mark.parametrize(
    ("crashed", "reasons"),
    [(5, ("no_regression_detected",)), (6, ("missing_could_hide_regression",)), (30, ("missingness_exceeds_policy",))],
)
def test_gaps_never_silence_it(crashed, reasons):
    decision = decide_rule(ALARM, [1] * 100, [None] * crashed + [1] * (100 - crashed), warn_on=f"[{OPEN}]")
    assert (decision.reasons, decision.action) == (reasons, "ALLOW" if crashed < 6 else "BLOCK")
    assert decide_rule(ALARM, [1] * 100, [None] * crashed + [0] * 10 + [1] * (90 - crashed)).evidence_state == FAIL
    assert (
        decide_rule(ALARM + ", warn_only: true", [1] * 100, [None] * crashed + [0] * (100 - crashed)).action == "WARN"
    )


def test_added_cases_never_count_in_it():
    decision = decide_rule(ALARM, [1] * 50, [1] * 50 + [0] * 50)
    assert (decision.state, decision.summary.added, decision.summary.missing) == (PASS, 50, 0)


def test_a_whole_group_counts_once():
    for size, state in ((1, FAIL), (10, PASS)):
        sides = (build_run(values, group=np.arange(200) // size) for values in build_changes(20, 0, 180))
        assert decide_rule(ALARM, *sides).state == state


def test_other_numbers_of_trials_raise_no_false_alarm():
    """One trial mostly beats the mean of ten, though neither is better."""
    mean = pl.concat(build_run([int(n % 10 != trial) for n in range(20)], trial=trial) for trial in range(10))
    assert decide_rule(ALARM, [1] * 20, mean).state == PASS


def test_one_slice_of_many_raises_it_only_beyond_chance():
    topics = {"slice_topic": np.arange(400) // 20}
    for fell, state in ((7, PASS), (12, FAIL)):
        before, after = build_changes(fell, 0, 380 - fell)
        sides = build_run(before + [0] * 20, **topics), build_run(after + [1] * 20, **topics)
        assert [decide_rule(rule, *sides).state for rule in (ALARM, ALARM + ", per: topic")] == [state] * 2


def test_a_family_of_alarms_shares_one_chance_of_a_false_one():
    for fell, state in ((6, PASS), (8, FAIL)):
        sides = [
            pl.concat([build_run(side), *(build_run([1] * 94).with_columns(criterion=pl.lit(n)) for n in "xyz")])
            for side in build_changes(fell, 0)
        ]
        rules = write_policy(
            ALARM, *(f"metric: {n}, {ALARM}" for n in "xyz"), families="[{id: f, rules: [r1, r2, r3, r4]}]"
        )
        assert [decision.state for decision in oloproof.compare(*sides, policy=rules).decisions] == [
            state,
            PASS,
            PASS,
            PASS,
        ]


def test_the_smallest_drop_that_it_names_is_caught_four_times_in_five():
    rng = np.random.default_rng(50)
    broken = round(100 * decide_rule(ALARM, *build_changes(4, 4, 92)).smallest_detectable)
    rose = rng.binomial(8, 0.5, 4000)
    caught = [np.mean(stats.binom.cdf(rose, 8 + count, 0.5) <= 0.025) for count in (broken - 3, broken)]
    assert caught[0] < 0.8 <= caught[1]
    assert [decide_rule(ALARM, [1] * n, [1] * n).smallest_detectable for n in (5, 100)] == [None, 0.06]


@pytest.mark.parametrize(("most", "state"), [(1, FAIL), (2, OPEN), (3, OPEN), (4, PASS)])
def test_new_failures_are_not_offset_by_fixes(most, state):
    assert (
        decide_rule(f"max_new_failures: {most}", [1, 1, 1, None, 0, 0, 0, None], [0, 0, None, 0, 1, 1, None, 1]).state
        == state
    )


@pytest.mark.parametrize(("kept", "counts", "state"), [(196, (6, 4, 0), PASS), (170, (0, 0, 36), OPEN)])
def test_a_suite_may_change_a_little(kept, counts, state):
    after = pl.concat([build_run([1] * kept), build_run([0] * 6, start=500)])
    decision = decide_rule("kind: non_inferiority, margin: 0.025", [1] * 200, after, max_suite_change=0.1)
    assert ((decision.summary.added, decision.summary.retired, decision.summary.missing), decision.state) == (
        counts,
        state,
    )
    assert decide_rule("max_failures: 5", [1] * 200, after, max_suite_change=0.1).state == FAIL


def test_a_week_of_pull_requests_under_the_drafted_policy(cli):
    def write_export(name, seed, broken=0, new=0, outage=0, price=1.0):
        rng = np.random.default_rng(seed)
        passes = [int(passed) for passed in rng.random(100 + new) < [1] * 75 + [0] * 10 + [0.5] * (15 + new)]
        passes[: broken + outage] = [0] * broken + [None] * outage
        costs = (
            price * np.random.default_rng(0).lognormal(0, 0.5, 200)[: len(passes)] * rng.lognormal(0, 0.1, len(passes))
        )
        rows = [[*row, "", ""] for row in build_score_rows(passes, 'helpful: "yes" #1', judge="j")]
        rows += [[f"c{n}", "cost", *[""] * 6, cost, "USD"] for n, cost in enumerate(costs, 1)]
        return write_rows(f"{name}.csv", [[*HEADER, "amount", "unit"], *rows])

    cli("scores import", write_export("main", 1))
    Path("p.yaml").write_text(cli("policy draft main").out)
    week = {
        "no change": (write_export("same", 1), 0),
        "a flaky rerun": (write_export("rerun", 2), 0),
        "a real break": (write_export("break", 3, broken=18), 3),
        "six new tests": (write_export("grown", 4, new=6), 0),
        "a judge outage": (write_export("outage", 5, outage=30), 3),
        "a dearer model": (write_export("dearer", 6, price=1.4), 1),
        "a fix": (write_export("fix", 7), 0),
    }
    codes = {day: cli("scores import --policy p.yaml main.csv", file).code for day, (file, _) in week.items()}
    assert codes == {day: code for day, (_, code) in week.items()}
