"""What the gate does where an alarm's silence is no evidence."""

import json
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import oloproof
from tests.policy.test_alarm import ALARM, FAIL, OPEN, PASS, build_changes, build_run, decide_rule
from tests.support import get_shared_path, write_file, write_policy, write_rows, write_score_file

QUIET, UNCONFIRMED = ("no_regression_detected",), ("large_drop_unconfirmed",)


def build_sliced(values, slice_size):
    """The first `slice_size` cases are the slice `de`, and the others `en`."""
    return build_run(values, slice_lang=np.where(np.arange(len(values)) < slice_size, "de", "en"))


def test_a_drop_in_one_slice_fails_and_is_named_though_the_total_is_level():
    before, after = (build_sliced(values, 20) for values in build_changes(10, 0, 90))
    before, after = (
        pl.concat([rows, build_run([n] * 10, start=100, slice_lang="en")]) for n, rows in enumerate((before, after))
    )
    report = oloproof.compare(before, after, policy=write_policy(ALARM))
    (decision,) = report.to_dict()["decisions"]
    assert (decision["state"], decision["reasons"]) == (FAIL, ["slice_regression_detected"])
    assert [(entry["by"], entry["value"], entry["confidence_level"]) for entry in decision["alarm_slices"]] == [
        ("lang", "de", 0.975)
    ]
    assert "lang is de" in report.to_text().splitlines()[0]


@pytest.mark.parametrize(("fell", "slice_size", "reasons"), [(3, 6, UNCONFIRMED), (3, 7, QUIET), (2, 2, QUIET)])
def test_half_of_a_slice_is_a_large_drop_from_three_cases(fell, slice_size, reasons):
    assert (
        decide_rule(ALARM, *(build_sliced(values, slice_size) for values in build_changes(fell, 0))).reasons == reasons
    )


@pytest.mark.parametrize(("remaining", "reasons"), [(0.0, UNCONFIRMED), (0.04, UNCONFIRMED), (0.05, QUIET)])
def test_a_slice_that_loses_nine_tenths_of_its_score_is_a_large_drop(remaining, reasons):
    sides = (build_sliced([value] * 5 + [1.0] * 95, 5).rename({"passed": "score"}) for value in (0.45, remaining))
    assert decide_rule(ALARM, *(side.with_columns(score_min=0, score_max=1) for side in sides)).reasons == reasons


@pytest.mark.parametrize("pass_rate", [0.1, 0.55])
def test_a_group_with_a_third_of_the_cases_breaks_at_any_pass_rate(pass_rate):
    index = np.arange(300)
    before, group = 1.0 * (index % 20 < 20 * pass_rate), np.maximum(index, 99)
    assert (
        decide_rule(ALARM, build_run(before, group=group), build_run(before * (index >= 100), group=group)).reasons
        == UNCONFIRMED
    )


@pytest.mark.parametrize(
    ("before", "after", "rule", "reason"),
    [
        (None, 1000.0, "", "missing_could_hide_regression"),
        (1.0, None, "", "missing_could_hide_regression"),
        (None, None, "", "no_regression_detected"),
        (1.0, 2.0, ", per: lang", "large_drop_unconfirmed"),
    ],
)
def test_an_amount_in_one_small_slice(before, after, rule, reason):
    sides = (build_sliced([value] * 4 + [1.0] * 96, 4).rename({"passed": "amount"}) for value in (before, after))
    assert decide_rule(f"{ALARM}, margin: 10%{rule}", *sides).reasons == (reason,)


@pytest.mark.parametrize(("slice_size", "is_incomplete"), [(6, False), (100, True)])
def test_the_baseline_needs_half_of_a_rules_own_cases_unless_few_were_added(slice_size, is_incomplete):
    after = build_sliced([1] * 300, slice_size)
    decision = decide_rule(ALARM + ", where: {lang: de}", after[slice_size - 2 :], after)
    assert ("baseline_incomplete" in decision.reasons) == is_incomplete


@pytest.mark.parametrize(
    ("same", "rule", "reasons"), [(16, "", UNCONFIRMED), (17, "", QUIET), (16, ", margin: 0.01", QUIET)]
)
def test_a_fifth_of_the_scale_past_the_margin_is_a_large_drop(same, rule, reasons):
    before, after = build_changes(4, 0, same)
    decision = decide_rule(ALARM + rule, before, after, block_on="[FAIL]")
    assert (decision.reasons, decision.action) == (reasons, "ALLOW" if reasons == QUIET else "BLOCK")
    assert (
        decide_rule(ALARM + rule + ", direction: max", 1.0 - np.array(before), 1.0 - np.array(after)).reasons == reasons
    )


@pytest.mark.parametrize(
    ("before", "after", "reasons"),
    [
        ([1] * 5, [0] + [1] * 4, UNCONFIRMED),
        ([1] * 4 + [0], [0] + [1] * 4, QUIET),
        ([1] * 6, [0] + [1] * 5, QUIET),
        ([1] * 5 + [0] * 95, [1] * 4 + [0] * 96, UNCONFIRMED),
    ],
)
def test_a_test_that_could_never_fail_blocks_when_more_fell_than_rose(before, after, reasons):
    assert decide_rule(ALARM, before, after).reasons == reasons


@pytest.mark.parametrize(("factor", "reasons"), [(1.59, QUIET), (1.6, UNCONFIRMED)])
def test_an_amount_that_is_half_past_its_margin_is_a_large_rise(factor, reasons):
    before, after = [1.0] * 100, [1 + 100 * (factor - 1)] + [1.0] * 99
    assert (
        decide_rule(ALARM + ", margin: 10%", build_run(before, "amount"), build_run(after, "amount")).reasons == reasons
    )


@pytest.mark.parametrize(("case_count", "state"), [(5, OPEN), (10, FAIL)])
def test_an_amount_that_rises_from_zero_blocks_in_every_format(case_count, state):
    sides = build_run([0.0] * case_count, "amount"), build_run([1.0] * case_count, "amount")
    report = oloproof.compare(*sides, policy=write_policy(ALARM + ", margin: 10%"))
    assert (report.decisions[0].state, json.loads(json.dumps(report.to_dict(), allow_nan=False))["gate"]["action"]) == (
        state,
        "BLOCK",
    )
    assert all("up from 0" in text for text in (report.to_text(), report.to_html(), report.to_junit()))


@pytest.mark.parametrize(("baseline_count", "reasons"), [(50, QUIET), (49, ("baseline_incomplete",))])
def test_the_baseline_needs_half_of_the_candidates_cases(baseline_count, reasons):
    assert decide_rule(ALARM, [1] * baseline_count, [1] * 100, block_on="[FAIL]").reasons == reasons


@pytest.mark.parametrize("require", ["all", "any"])
def test_a_batch_does_not_weaken_an_alarm(require):
    before, after = (build_run(values) for values in build_changes(6, 0))
    report = oloproof.compare(before, *[after] * 10, policy=write_policy(ALARM), require=require)
    assert ({decision.state for decision in report.decisions}, report.exit_code) == ({FAIL}, 1)


@pytest.mark.parametrize("rule", [ALARM, ALARM + ", margin: 0.2"])
def test_no_output_calls_worse_what_the_alarm_passes(rule):
    other_rules = [f"metric: other{number}, {ALARM}" for number in range(19)]
    others = [build_run([1] * 100).with_columns(criterion=pl.lit(f"other{number}")) for number in range(19)]
    fell_count = 25 if "margin" in rule else 9
    sides = [
        pl.concat(
            [
                build_sliced(values, 60),
                *(build_sliced([1] * 100, 60).with_columns(other["criterion"]) for other in others),
            ]
        )
        for values in build_changes(fell_count, 0, 100 - fell_count)
    ]
    family = f"[{{id: alarms, rules: [{', '.join(f'r{number}' for number in range(1, 21))}]}}]"
    report = oloproof.compare(*sides, policy=write_policy(rule, *other_rules, families=family))
    assert report.exit_code == 0
    assert not re.search(r"(?i)significantly worse|✗ worse", report.to_text() + report.to_markdown() + report.to_html())
    difference = report.to_dict()["comparisons"][0]["differences"][0]
    assert difference["confidence_level"] == report.decisions[0].level == 0.9975
    assert difference["upper"] >= -report.decisions[0].rule.limit


@pytest.mark.parametrize("rule", [ALARM, "min: 0.5, per: lang", "max_failures: 99, where: {lang: de}"])
@pytest.mark.parametrize(("removed_count", "is_removed"), [(5, False), (6, True), (10, True)])
def test_a_slice_that_loses_over_half_of_its_cases_blocks_each_rule_that_covers_it(rule, removed_count, is_removed):
    before = build_sliced([1] * 200, 10)
    decision = decide_rule(rule, before, before[removed_count:], max_suite_change=0.1, block_on="[FAIL]")
    assert ("slice_removed" in decision.reasons, decision.action == "BLOCK") == (is_removed, is_removed)


def test_a_removed_slice_can_be_accepted_and_does_not_block_a_rule_on_another():
    before = build_sliced([1] * 200, 10)
    assert decide_rule(ALARM, before, before[10:], max_suite_change=0.1, warn_on="[slice_removed]").action == "WARN"
    assert decide_rule(ALARM + ", where: {lang: en}", before, before[10:], max_suite_change=0.1).state == PASS


def test_the_limit_on_retired_cases_holds_for_each_criterion():
    before = pl.concat([build_run([1] * 30), build_run([1] * 280, start=30).with_columns(criterion=pl.lit("other"))])
    decision = decide_rule("max_failures: 0", before, before[29:], max_suite_change=0.1)
    assert (decision.state, decision.summary.missing, decision.summary.retired) == (OPEN, 29, 0)


def test_retired_cases_warn_and_are_named_and_added_ones_have_their_own_mean():
    before, after = build_run([1] * 100), build_run([1] * 92 + [0] * 30 + [1] * 10, start=8)
    report = oloproof.compare(before, after, policy=write_policy(ALARM, max_suite_change=0.1))
    difference = report.to_dict()["comparisons"][0]["differences"][0]
    assert (report.gate.action, report.decisions[0].reasons) == ("WARN", (*QUIET, "cases_removed"))
    assert [difference[key] for key in ("added", "added_mean", "retired", "missing")] == [40, 0.25, 8, 0]
    assert difference["retired_cases"] == [f"c{number}" for number in range(8)]
    for output in (report.to_text(), report.to_markdown(), report.to_html(), report.to_junit()):
        assert "c0, c1, c2" in output
        assert "25.0%" in output
    blocking = write_policy(ALARM, max_suite_change=0.1, block_on="[FAIL, cases_removed]")
    assert oloproof.compare(before, after, policy=blocking).exit_code == 3


@pytest.mark.parametrize(
    ("gaps", "owner"), [((15, 0), "the baseline"), ((0, 15), "the candidate"), ((9, 15), "both runs")]
)
def test_the_first_sentence_says_which_run_has_the_gaps(gaps, owner):
    sides = (build_run([None] * count + [1] * (100 - count)) for count in gaps)
    assert (
        f"{owner} left cases unscored" in oloproof.compare(*sides, policy=write_policy(ALARM)).to_text().splitlines()[0]
    )


@pytest.mark.parametrize(("trials", "missing_count"), [(np.arange(50) % 5, 200), (np.arange(50), 0)])
def test_numbered_trials_that_a_case_lacks_are_missing(trials, missing_count):
    assert (
        oloproof.import_scores(build_run([1] * 50, trial=trials)).runs[0].metrics[0].summary.missing_trials
        == missing_count
    )


@pytest.mark.parametrize(("written_count", "missing_count"), [(3, 0), (2, 1)])
def test_a_tests_own_repeat_count_holds_for_that_test_alone(written_count, missing_count):
    tests = [({"description": "a", "options": {"repeat": 3}}, index) for index in range(written_count)]
    tests += [({"description": name}, None) for name in "bcd"]
    rows = [
        {"promptIdx": 0, "testCase": test, "repeatIndex": index, "success": True, "score": 1} for test, index in tests
    ]
    write_file("run.jsonl", "\n".join(map(json.dumps, rows)))
    for _ in ("imported", "reused"):
        run = oloproof.import_scores("run.jsonl", from_tool="promptfoo").runs[0]
        assert {metric.summary.missing_trials for metric in run.metrics} == {missing_count}
    assert oloproof.cases("run", "run", criterion="success")["missing_trials"].sum() == 2 * missing_count


@pytest.mark.parametrize("reference", ["branch=main", "scores"])
def test_a_blocked_import_does_not_become_its_own_baseline(cli, reference):
    cli("scores import --tag branch=main", write_score_file("scores.csv", [1] * 100))
    for fell_count in (50, 51):
        write_score_file("scores.csv", [0] * fell_count + [1] * (100 - fell_count))
        outcome = cli(
            f"scores import scores.csv --tag branch=main --tag pr=1 --json --baseline {reference} --policy",
            write_policy(ALARM),
        )
        assert (outcome.code, outcome.difference["estimate"]) == (1, pytest.approx(-fell_count / 100))
        assert (outcome.json["runs"][1]["name"], outcome.json["runs"][1]["tags"]) == ("scores-blocked", {"pr": "1"})


@pytest.mark.parametrize("commands", [["main.csv --tag branch=main", "pr.csv"], ["pr.csv main.csv --tag branch=main"]])
def test_removing_an_import_keeps_another_with_the_same_scores(cli, commands):
    for name in ("main.csv", "pr.csv"):
        write_rows(name, [["case_id", "criterion", "passed"], ["a", "m", 1]])
    for command in commands:
        cli(f"scores import {command}")
    assert cli("runs remove pr").code == 0
    assert oloproof.query("SELECT name FROM imports")["name"].to_list() == ["main"]
    assert oloproof.compare("branch=main", "main").comparisons[0].differences[0].summary.observed == 1
    assert cli("runs remove main").code == 0
    assert (oloproof.runs(), list(Path(".oloproof/scores").glob("run_id=*"))) == ((), [])


def test_the_terminal_and_the_markdown_have_one_line_for_each_rule(cli, example):
    command = "compare --baseline before --candidate after --policy release.yaml"
    line = "  score-went-up  faithfulness  superiority  INSUFFICIENT_EVIDENCE  evaluator_not_validated"
    assert f"\nDecisions\n{line}\n" in cli(command).out
    heading, answer, _, rules, *_ = cli(command, "--summary", "markdown").out.split("\n\n")
    assert (heading, answer, len(rules.splitlines())) == ("### Is it real?", cli(command).out.splitlines()[0], 2)


@pytest.mark.parametrize(("name", "is_blocked"), [("rerun", False), ("higher-cost", True), ("refunds-break", True)])
def test_the_support_bot(cli, name, is_blocked):
    options = "--from promptfoo --slice category --slice lang"
    cli(f"scores import {options} --tag branch=main", get_shared_path("faults/support-bot/main.json.gz"))
    write_file("policy.yaml", cli("policy draft branch=main").out)
    candidate = get_shared_path(f"faults/support-bot/{name}.json.gz")
    outcome = cli(f"scores import {options} --baseline branch=main --policy policy.yaml", candidate)
    assert (outcome.code != 0, "refunds" in outcome.out.splitlines()[0]) == (is_blocked, name == "refunds-break")
