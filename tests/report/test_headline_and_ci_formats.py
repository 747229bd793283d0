"""The headline, and the formats that CI reads: a Markdown comment, JUnit XML and a failed assertion."""

import re
from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest
from junitparser import JUnitXml

import oloproof
from oloproof.report.renderers.markdown_truncation import MAX_COMMENT_BYTES
from tests.support import HEADER, build_score_rows, write_file, write_policy, write_rows, write_score_file

GOOD = [1] * 80 + [0] * 20
BROKEN = [0] * 30 + GOOD[30:]
ALARM = "kind: no_regression"
VALIDATION_REQUIRED = {"require_validated_evaluators": "true"}
VALIDATION_WARNS = VALIDATION_REQUIRED | {"warn_on": "[evaluator_not_validated]"}


def compare_with_good_run(*candidates, rules=(ALARM,), require="all", **policy_keys):
    files = (
        Path(write_score_file(f"{name}.csv", values)) for name, values in zip("abc", (GOOD, *candidates), strict=False)
    )
    return oloproof.compare(*files, policy=write_policy(*rules, **policy_keys) if rules else None, require=require)


@pytest.mark.parametrize(
    ("candidates", "options", "expected_start"),
    [
        ([GOOD], {}, "No drop detected by 1 rule: go ahead."),
        ([GOOD], {"rules": ["min: 0.5"]}, "Every rule is met: go ahead."),
        ([BROKEN], {}, "The candidate is worse on m (-30.0 points) by more than chance explains: fix"),
        ([BROKEN], VALIDATION_WARNS, "The candidate is worse on m"),
        ([BROKEN], {"rules": ["kind: superiority, min_support: 500", ALARM]}, "The candidate is worse on m"),
        ([BROKEN], {"rules": ["max_new_failures: 2"]}, "The candidate fails more cases on m"),
        ([BROKEN], {"rules": [f"{ALARM}, warn_only: true"]}, "Nothing blocks, so you can go ahead, but the candidate"),
        ([[None] * 30 + GOOD[30:]], VALIDATION_WARNS, "The eval did not run in full"),
        ([[None] * 100], {}, "The eval did not run in full"),
        ([GOOD], {"rules": ["min: 0.79"]}, "There is not enough evidence to decide on m"),
        ([GOOD], VALIDATION_REQUIRED, "The judging of m is not validated"),
        ([GOOD], VALIDATION_WARNS, "No drop detected, so you can go ahead, but the judging of m"),
        ([BROKEN], {"rules": ()}, "The candidate is significantly worse on m, and nothing was decided"),
        ([[1] * 100, BROKEN], {}, "1 of 2 candidates is blocked, and 'c' is worse on m"),
        ([[1] * 100, BROKEN], {"require": "any"}, "Of 2 candidates, nothing blocks 'b': go ahead."),
    ],
)
def test_the_headline_comes_first_and_each_rule_has_its_reason_codes(candidates, options, expected_start):
    report = compare_with_good_run(*candidates, **options)
    markdown = report.to_markdown().removeprefix("### Is it real?\n\n")
    outputs = [report.to_text(), markdown, report.to_html().split("<h1>")[1].replace("&#39;", "'")]
    assert [output[: len(expected_start)] for output in outputs] == [expected_start] * 3
    assert all(
        reason in output for decision in report.decisions for reason in decision.reasons for output in outputs[:2]
    )
    assert not any(reason in outputs[0].splitlines()[0] for reason in oloproof.Reason)


def test_a_passing_pull_request_is_short_and_names_its_judge_once():
    for name, values in (("a.csv", GOOD), ("b.csv", [*GOOD, 1, 1, 1])):
        write_rows(
            name,
            [HEADER, *(row for index in range(5) for row in build_score_rows(values, f"m{index}", judge="the-model"))],
        )
    rules = write_policy(
        *(f"metric: m{index}, {ALARM}" for index in range(5)), max_suite_change=0.1, **VALIDATION_WARNS
    )
    report = oloproof.compare(Path("a.csv"), Path("b.csv"), policy=rules)
    for output in (report.to_text(), report.to_markdown().split("<details>")[0]):
        assert (output.count("the-model"), output.count("The smallest drop")) == (1, 5)
        assert "Added, so not compared: 3 cases" in output
        assert not re.search("established|safe", output)
        assert len(output.splitlines()) <= 28


@pytest.mark.parametrize(("criterion_count", "candidate_count", "padding"), [(57, 5, ""), (10, 300, "<é>" * 25)])
def test_markdown_fits_in_a_comment(criterion_count, candidate_count, padding):
    names = [f"m{index}{padding}" for index in range(criterion_count)]
    cases = pl.DataFrame({"case_id": [f"c{index}{padding}" for index in range(6)]})
    rows = cases.join(pl.DataFrame({"criterion": names}), how="cross")
    rules = [{"id": name + padding, "metric": name, "kind": "non_inferiority", "margin": 0.1} for name in names]
    report = oloproof.compare(*(rows.with_columns(passed=passed) for passed in (True, False)), policy={"rules": rules})
    # Copies of one candidate are as long as real ones, and need no analysis.
    positions = range(1, candidate_count + 1)
    markdown = replace(
        report,
        runs=(report.runs[0], *(replace(report.runs[1], name=f"run{position}{padding}") for position in positions)),
        comparisons=tuple(replace(report.comparisons[0], position=position) for position in positions),
        decisions=tuple(
            replace(decision, position=position) for position in positions for decision in report.decisions
        ),
        gate=replace(report.gate, actions=(None, *["BLOCK"] * candidate_count)),
    ).to_markdown()
    assert MAX_COMMENT_BYTES * 0.8 < len(markdown.encode()) <= MAX_COMMENT_BYTES
    assert markdown.startswith("### Is it real?\n\nEvery candidate is blocked")
    assert (
        markdown.index("which blocks") < markdown.index("Cases that got worse") < markdown.index("Cut to fit a comment")
    )
    assert f"of {criterion_count * candidate_count:,} rows of figures" in markdown
    assert markdown.count("<details>") == markdown.count("</details>") > 0


@pytest.mark.parametrize(("require", "outcome"), [("all", "Failure"), ("any", "Skipped")])
def test_junit_fails_exactly_where_the_gate_blocks(require, outcome):
    rules = (ALARM, "min: 0.999, warn_only: true")
    report = compare_with_good_run([1] * 100, BROKEN, rules=rules, require=require)
    suites = JUnitXml.fromfile(write_file("j.xml", report.to_junit()))
    outcomes = {
        (suite.name, case.name): [type(result).__name__ for result in case.result] for suite in suites for case in suite
    }
    assert outcomes == {("b", "r1"): [], ("b", "r2"): ["Skipped"], ("c", "r1"): [outcome], ("c", "r2"): ["Skipped"]}
    assert (suites.tests, suites.failures) == (4, report.exit_code)
    assert "regression_detected" in report.to_junit()


def test_junit_is_valid_whatever_the_text_and_replaces_only_an_earlier_report(cli):
    text = ']]><a b="&">\x1b\uffff'
    files = [write_score_file(name, {text: value}) for name, value in (("a.csv", 1), ("b.csv", 0))]
    command = "scores import --policy", write_policy("max_new_failures: 0"), *files, "--name", "a", "--name", text
    assert cli(*command, "--junit", "j.xml").code == 1
    assert cli("compare --baseline a --candidate latest --policy p.yaml --junit j.xml").code == 1
    ((case,),) = JUnitXml.fromfile("j.xml")
    assert ']]><a b="&">\\x1b\\uffff' in case.result[0].text
    foreign_xml = '<?xml version="1.0"?><testsuites name="pytest" />'
    result = cli(*command, "--json", "--junit", write_file("foreign.xml", foreign_xml))
    assert (result.code, result.error_code, Path("foreign.xml").read_text()) == (2, "output_exists", foreign_xml)
    assert cli("scores import a.csv --junit j.xml --json").error_code == "missing_option"


def test_assert_passed():
    compare_with_good_run(GOOD, **VALIDATION_WARNS).assert_passed()
    with pytest.raises(AssertionError, match=r"(?s)^The candidate is worse.*c1 \(pass to fail\)") as raised:
        compare_with_good_run(BROKEN).assert_passed()
    assert raised.traceback[-1].ishidden(raised)
    with pytest.raises(AssertionError, match="Nothing was decided"):
        compare_with_good_run(GOOD, rules=()).assert_passed()
