"""A case is the unit, however many trials it has."""

import csv
from math import comb

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import oloproof
from tests.oracle import compute_exact_interval, compute_exact_lower
from tests.support import (
    assert_near,
    get_shared_path,
    write_file,
    write_policy,
    write_rows,
    write_score_file,
    write_trial_file,
)

ABSENT = "absent"


def decide_rule(cli, rule, *runs, **options):
    files = (write_trial_file(f"{name}.csv", run, **options) for name, run in zip("ab", runs, strict=False))
    return cli("scores import --json --policy", write_policy(rule), *files)


@pytest.fixture
def bc_bench():
    for name, system in (("a.csv", "4-5"), ("b.csv", "4-6")):
        with get_shared_path(f"public-data/bc-bench/copilot-opus-{system}.csv").open() as file:
            rows = [(row["id"], row["trial"], "m", row["resolved"]) for row in csv.DictReader(file)]
        write_rows(name, [("case_id", "trial", "criterion", "passed"), *rows])


@pytest.mark.parametrize(
    ("trials", "estimate", "lower", "upper"),
    [
        ("mean", 0.0673, 0.0042, 0.1295),
        ("pass^5", 0.1188, 0.0350, 0.2068),
        ("pass^3", 0.1089, 0.0355, 0.1842),
        ("pass@5", 0.0099, -0.0554, 0.0765),
    ],
)
def test_bc_bench_gives_the_exact_values(cli, bc_bench, trials, estimate, lower, upper):
    report = cli("scores import a.csv b.csv --json --policy", write_policy(f"kind: superiority, trials: {trials}")).json
    assert report["decisions"][0]["estimate"] == pytest.approx(estimate, abs=5e-5)
    assert_near(report["decisions"][0], lower, upper)
    assert [run["metrics"][0]["flaky"] for run in report["runs"]] == [39, 28]


def test_bc_bench_gives_the_published_figures(cli, bc_bench):
    report = cli("scores import a.csv --json --policy", write_policy("min: 0.5", "min: 0.5, trials: pass^5")).json
    assert [decision["estimate"] for decision in report["decisions"]] == pytest.approx([0.584, 0.386], abs=5e-4)


@pytest.mark.parametrize("missing", [None, ABSENT])
def test_trials_that_used_to_fail_and_now_crash_are_no_gain(cli, missing):
    crashed = [1, 1, 1, None, None]
    after = [crashed, *[crashed if missing is None else crashed[:3]] * 99]
    decision = decide_rule(cli, "kind: superiority", [[1, 1, 1, 0, 0]] * 100, after)
    assert_near(decision.difference, -0.0362, 0.4217)
    assert (decision.difference["missing_trials"], decision.difference["paired"], decision.code) == (200, 100, 3)
    assert "Re-score the 200 missing trials" in cli("compare --baseline a --candidate b --policy p.yaml").out


def compute_exact_value(passes, trials, how):
    drawn = int(how[5:])
    if "^" in how:
        return comb(passes, drawn) / comb(trials, drawn)
    return 1 - comb(trials - passes, drawn) / comb(trials, drawn)


@pytest.mark.parametrize("how", ["pass^1", "pass^2", "pass@3", "pass^4", "pass@6", "pass^6"])
def test_each_reduction_matches_its_definition(cli, how):
    rng = np.random.default_rng(20)
    run = [[None if rng.random() < 0.1 else int(rng.random() < ease) for _ in range(4)] for ease in rng.random(60)]
    trials = max(4, int(how[5:]))
    floors = [compute_exact_value(case.count(1), trials, how) for case in run]
    ceilings = [-compute_exact_value(trials - case.count(0), trials, how) for case in run]
    (decision,) = decide_rule(cli, f"min: 0.5, trials: {how}", run).json["decisions"]
    assert_near(decision, compute_exact_lower(floors, 0, 0.025), -compute_exact_lower(ceilings, -1, 0.025))


def test_repeats_are_not_more_cases_and_three_trials_compare_with_one(cli):
    once = [1] * 14 + [0] * 6
    result = cli(
        "scores import --json",
        write_score_file("a.csv", once),
        write_trial_file("b.csv", [[value] * 3 for value in once]),
    )
    single, repeated = (run["metrics"][0] for run in result.json["runs"])
    assert repeated == single | {"trials": 3}
    assert (repeated["kind"], result.difference["estimate"], result.difference["missing_trials"]) == ("pass_fail", 0, 0)


def test_scores_are_averaged_and_equal_trials_are_no_change(cli):
    before = [[0.1, 0.2, 0.3], [0.7, 0.7, 0.7], [0.5, None, 0.9]]
    decision = decide_rule(cli, "kind: superiority", before, [[0.3, 0.1, 0.2], [0.7] * 3, [0.7] * 3], scale=(0, 1))
    assert [decision.difference[key] for key in ("estimate", "rose", "fell", "missing_trials")] == [0, 0, 0, 1]
    assert "has scores in between" in decide_rule(cli, "min: 0.5, trials: pass^2", before, scale=(0, 1)).err


def test_scores_at_the_ends_of_their_scale_pass_and_fail(cli):
    (decision,) = decide_rule(cli, "min: 0.5, trials: pass^2", [[5, 5], [5, 1]] * 5, scale=(1, 5)).json["decisions"]
    assert_near(decision, *compute_exact_interval([1, 0] * 5, 0, 1))


@pytest.mark.parametrize(
    ("rule", "state"),
    [
        ("max_failures: 1", "FAIL"),
        ("max_failures: 2, trials: pass^2", "FAIL"),
        ("max_failures: 3", "INSUFFICIENT_EVIDENCE"),
        ("max_failures: 4", "PASS"),
        ("max_failures: 0, trials: pass@2", "FAIL"),
        ("max_failures: 1, trials: pass@2", "INSUFFICIENT_EVIDENCE"),
        ("max_failures: 2, trials: pass@2", "PASS"),
    ],
)
def test_a_case_fails_if_any_trial_does_or_under_pass_at_k_if_all_do(cli, rule, state):
    run = [[1, 1, 1], [1, 0, 1], [0, 0, 0], [1, 1, None], [0, 0, None]]
    assert decide_rule(cli, rule, run).decisions[0][0] == state


def test_missing_trials_count_towards_the_most_that_may_be_missing(cli):
    run = [[1, 1, 1, None]] * 50
    assert decide_rule(cli, "min: 0.1, max_missing_fraction: 0.2", run).decisions[0][1] == "missingness_exceeds_policy"
    assert decide_rule(cli, "min: 0.1, max_missing_fraction: 0.25", run).code == 0


def test_every_output_has_the_trials(cli):
    decide_rule(
        cli, "kind: superiority, trials: pass^5", [[1, 1, 0, 1, 1], [1] * 5], [[0, 1, 0, 0, 0], [1, 1, 1, 1, None]]
    )
    command = "compare --baseline a --candidate b --policy p.yaml --html r.html"
    for text in (cli(command).out, cli(command, "--summary", "markdown").out, pl.read_lines("r.html").write_csv()):
        assert [
            part for part in ("5 trials each", "1 trial missing", "1 → 1 flaky", "pass^5") if part not in text
        ] == []
    listing = cli("cases --baseline a --candidate b --changed --format json").json
    assert [(row["trials"], row["missing_trials"], row["flaky"]) for row in listing] == [
        ("4 of 5 → 1 of 5", 0, True),
        ("5 of 5 → 4 of 4", 1, False),
    ]
    assert oloproof.query("SELECT count(*), count(value), count(DISTINCT trial) FROM trials").row(0) == (20, 19, 5)
    assert oloproof.query("SELECT value FROM scores ORDER BY 1")["value"].to_list() == [0.2, 0.8, 1, 1]
    assert oloproof.query("SELECT trials, missing_trials, flaky FROM criteria ORDER BY 2").rows() == [
        (5, 0, 1),
        (5, 1, 1),
    ]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("a,1,m,true\na,2,m,true\na, 1,m,false\n", "line 4: a second row for trial '1' of the case 'a'"),
        ("a,,m,true\nb,1,m,true\na,,m,true\n", "line 4: a second row for the case 'a'"),
        (f"a,{'SECRET' * 30},m,true\n", "line 2: the trial is over the limit of 128 bytes"),
    ],
)
def test_bad_trials_are_refused(cli, rows, cause):
    result = cli("scores import", write_file("a.csv", "case_id,trial,criterion,passed\n" + rows))
    assert (result.code, cause in result.err, "SECRET" in result.err) == (2, True, False), result.err


@pytest.mark.parametrize("how", ["5", "pass^0", "pass^k", "max", "pass^all"])
def test_an_unknown_way_to_take_trials_is_refused(cli, how):
    assert "'trials' must be mean, or one like pass^3" in decide_rule(cli, f"min: 0.5, trials: {how}", [[1]]).err


def build_trials(run):
    rows = [(f"c{n}", t, v) for n, case in enumerate(run) for t, v in enumerate(case) if v != ABSENT]
    schema = {"case_id": pl.String, "trial": pl.Int64, "passed": pl.Int64}
    return pl.DataFrame(rows, schema, orient="row").with_columns(criterion=pl.lit("m"))


CASE = st.lists(st.sampled_from([0, 1, 1]), min_size=8, max_size=8)
GAPS = st.lists(st.tuples(st.integers(0, 999), st.integers(0, 7), st.sampled_from([None, ABSENT])), max_size=30)


@given(st.lists(CASE, min_size=2, max_size=30), GAPS, st.sampled_from(["mean", "pass^2", "pass^4", "pass@3", "pass@5"]))
def test_blanking_or_deleting_trials_never_tightens_an_interval(cases, gaps, how):
    def compute_intervals():
        sides = (build_trials([case[start : start + 4] for case in cases]) for start in (0, 4))
        rules = write_policy(f"kind: superiority, trials: {how}", f"min: 0.5, trials: {how}")
        return [decision.interval for decision in oloproof.compare(*sides, policy=rules).decisions]

    whole = compute_intervals()
    for case, trial, missing in gaps:
        # The first case keeps its rows, and so shows how many trials there were.
        cases[case % len(cases)][trial] = missing if case % len(cases) else None
    if any(case[:4] == case[4:] == [ABSENT] * 4 for case in cases):
        return
    for before, after in zip(whole, compute_intervals(), strict=True):
        error = 0.02 * (before.upper - before.lower)
        assert after.lower <= before.lower + error
        assert after.upper >= before.upper - error


@given(st.lists(st.lists(st.floats(0, 1), min_size=1, max_size=4), min_size=1, max_size=60), st.integers(0, 99))
def test_the_order_of_trials_changes_nothing(run, seed):
    rows = [(f"c{n}", str(t), "m", v, 0, 1) for n, case in enumerate(run) for t, v in enumerate(case)]
    table = pl.DataFrame(rows, ["case_id", "trial", "criterion", "score", "score_min", "score_max"], orient="row")
    report = oloproof.compare(table, table.sample(fraction=1, shuffle=True, seed=seed))
    assert report.runs[0].metrics[0].interval == report.runs[1].metrics[0].interval
    assert (report.to_frame()["rose"][0], report.to_frame()["fell"][0]) == (0, 0)


@pytest.mark.parametrize(
    ("noisy", "baseline_trials", "cheaper", "has_trial_plan"),
    [(True, 3, "cases", True), (False, 3, "cases", False), (True, 1, "trials", True)],
)
def test_the_plan_weighs_more_cases_against_more_trials(cli, noisy, baseline_trials, cheaper, has_trial_plan):
    """Where cases differ only by luck, trials settle it. Where each always does the same, they cannot."""
    rng, trials = np.random.default_rng(22), 3 if baseline_trials > 1 else 12
    if noisy:
        before, after = (rng.random((100, n)) < p for n, p in ((baseline_trials, 0.5), (trials, 0.56)))
    else:
        before, after = (np.repeat(rng.random((100, 1)) < p, 3, axis=1) for p in (0.5, 0.54))
    decide_rule(cli, "kind: superiority", before.astype(int).tolist(), after.astype(int).tolist())
    command = "plan --baseline a --candidate b --policy p.yaml"
    (rules,) = cli(command, "--json").json["rules"]
    assert (rules["outlook"], rules["cheaper"], bool(rules["trials_needed"])) == ("more_cases", cheaper, has_trial_plan)
    assert f"More {cheaper} are the cheaper way" in " ".join(cli(command).out.split())
