from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from oloproof.analysis.baseline_matching import match_baselines
from oloproof.analysis.run_analysis import RunAnalysis
from oloproof.api.assess import assess_runs
from oloproof.model.criterion import Criterion, CriterionKind
from oloproof.model.frequency_table import FrequencyTable
from oloproof.model.run import Run, RunImport
from oloproof.model.store_paths import StorePaths
from oloproof.model.summary import ChangeSummary
from oloproof.policy import policy_file
from oloproof.report.results import Report
from tests.support import (
    HEADER,
    build_score_rows,
    build_summary,
    get_shared_path,
    write_file,
    write_policy,
    write_rows,
    write_score_file,
)

PASS, FAIL, OPEN, REVIEW = "PASS", "FAIL", "INSUFFICIENT_EVIDENCE", "MANUAL_REVIEW"
CODES = {PASS: 0, FAIL: 1, OPEN: 3, REVIEW: 4}


def build_verdicts(count, missing=0):
    return [1] * count + [0] * (100 - count - missing) + [None] * missing


@pytest.mark.parametrize(
    ("rule", "after", "expected"),
    [
        ("min: 0.5", build_verdicts(70), (PASS, "lower_bound_meets_minimum")),
        ("min: 0.9, kind: interval_threshold", build_verdicts(70), (FAIL, "upper_bound_below_minimum")),
        ("min: 7e-1", build_verdicts(70), (OPEN, "interval_overlaps_threshold")),
        ("max: 0.9", build_verdicts(70), (PASS, "upper_bound_meets_maximum")),
        ("max: 0.5", build_verdicts(70), (FAIL, "lower_bound_above_maximum")),
        ("max: 0.7", build_verdicts(70), (OPEN, "interval_overlaps_threshold")),
        ("max_failures: 3", build_verdicts(97, 1), (PASS, "observed_failures_within_limit")),
        ("max_failures: 2, kind: observed_count", build_verdicts(97), (FAIL, "observed_failures_exceed_limit")),
        ("max_failures: 2", build_verdicts(97, 1), (OPEN, "missing_could_change_outcome")),
        ("kind: superiority", build_verdicts(62), (PASS, "difference_above_zero")),
        ("kind: superiority", build_verdicts(38), (FAIL, "difference_below_zero")),
        ("kind: superiority", build_verdicts(52), (OPEN, "interval_overlaps_zero")),
        ("kind: superiority, direction: max", build_verdicts(38), (PASS, "difference_above_zero")),
        ("kind: superiority, direction: max", build_verdicts(62), (FAIL, "difference_below_zero")),
        ("kind: non_inferiority, margin: 0.05", build_verdicts(50), (PASS, "lower_bound_above_margin")),
        ("kind: non_inferiority, margin: 0.05", build_verdicts(30), (FAIL, "upper_bound_below_margin")),
        ("kind: non_inferiority, margin: 0.05", build_verdicts(47), (OPEN, "interval_overlaps_margin")),
        ("kind: non_inferiority, margin: 0.05, direction: max", build_verdicts(70), (FAIL, "upper_bound_below_margin")),
        ("kind: equivalence, margin: 0.05", build_verdicts(50), (PASS, "interval_within_margins")),
        ("kind: equivalence, margin: 0.05", build_verdicts(70), (FAIL, "interval_outside_margins")),
        ("kind: equivalence, margin: 0.05", build_verdicts(53), (OPEN, "interval_overlaps_margins")),
        ("kind: superiority, max_missing_fraction: 0.01", build_verdicts(80, 1), (PASS, "difference_above_zero")),
        (
            "kind: superiority, max_missing_fraction: 0.01, min_support: 99",
            build_verdicts(80, 2),
            (OPEN, "missingness_exceeds_policy", "insufficient_support"),
        ),
        ("max_failures: 500", build_verdicts(0, 100), (OPEN, "no_observed_cases")),
        (
            "min: 0.5, min_support: 500, requires_manual_review: yes",
            build_verdicts(80),
            (REVIEW, "policy_requires_review"),
        ),
    ],
)
def test_each_rule_and_reason(cli, rule, after, expected):
    result = cli(
        "scores import --json --policy",
        write_policy(rule),
        write_score_file("a.csv", build_verdicts(50)),
        write_score_file("b.csv", after),
    )
    assert (result.decisions, result.code) == ([expected], CODES[expected[0]])


FAILS, UNDECIDED, REVIEWED = "min: 0.9", "min: 0.5", "min: 0.1, requires_manual_review: true"


@pytest.mark.parametrize(
    ("rules", "keys", "action", "code"),
    [
        ((UNDECIDED, REVIEWED, FAILS), {}, "BLOCK", 1),
        ((UNDECIDED, REVIEWED), {}, "BLOCK", 4),
        ((UNDECIDED, FAILS), {"warn_on": "[FAIL]"}, "BLOCK", 3),
        ((UNDECIDED,), {"warn_on": f"[{OPEN}]"}, "WARN", 0),
        ((UNDECIDED,), {"block_on": "[FAIL]"}, "ALLOW", 0),
        ((FAILS,), {"block_on": "[FAIL]", "warn_on": "[FAIL]"}, "BLOCK", 1),
        (("min: 0.1",), {"require_validated_evaluators": "true"}, "BLOCK", 3),
        (("min: 0.1",), {"require_validated_evaluators": "true", "deterministic": "[m]"}, "ALLOW", 0),
    ],
)
def test_the_gate(cli, rules, keys, action, code):
    cli("scores import", write_score_file("a.csv", build_verdicts(50)))
    result = cli("gate a --policy", write_policy(*rules, **keys))
    assert (f"Gate: {action} (exit {code})" in result.out, result.code) == (True, code)


def test_with_one_run_comparison_rules_are_listed_as_not_applied(cli):
    result = cli(
        "scores import --json --policy",
        write_policy("min: 0.1", "kind: superiority"),
        write_score_file("a.csv", build_verdicts(50)),
    )
    assert (result.code, result.json["not_applied"]) == (0, ["r2"])


RULE = "rules:\n  - {id: a, metric: m, min: 0.5}\n"
LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))


@pytest.mark.parametrize(
    ("text", "error_code", "hint"),
    [
        (RULE.replace("min: 0.5", "kind: superiority"), "no_applicable_rule", "no rule applies"),
        (
            RULE.replace("metric: m", "metric: mm"),
            "unknown_criterion",
            "line 2: rule 'a': unknown metric 'mm'. Did you mean 'm'?",
        ),
        (RULE.replace("min: 0.5", "kind: non_inferiority, margin: 5"), "limit_off_scale", "write `margin: 0.05`"),
        (RULE.replace("0.5", "90"), "limit_off_scale", "write `min: 0.9`"),
        (RULE.replace("0.5", ".inf"), "invalid_policy_value", "'min' must be a number"),
        (RULE.replace("0.5", "true"), "invalid_policy_value", "'min' must be a number"),
        (RULE.replace("0.5", "50%"), "invalid_policy_value", "no unit"),
        (RULE.replace("0.5", ""), "invalid_policy_value", "'min' must be a number"),
        (RULE.replace("min", "minn"), "unknown_policy_key", "line 2: unknown key 'minn'. Did you mean 'min'?"),
        (RULE.replace("0.5", "0.5, max: 0.9"), "conflicting_policy_keys", "not both"),
        (RULE.replace("min: 0.5", "kind: equivalence"), "missing_policy_key", "needs 'margin'"),
        (RULE.replace("min: 0.5", "kind: superiority, margin: 0.1"), "conflicting_policy_keys", "takes no 'margin'"),
        (RULE.replace(", min: 0.5", ""), "missing_policy_key", "nothing to check"),
        (RULE.replace("min: 0.5", "max_failures: 1.5"), "invalid_policy_value", "whole number"),
        (RULE + RULE, "invalid_yaml", "line 3: the key 'rules' is repeated from line 1"),
        (RULE + RULE[7:], "duplicate_id", "line 3: the rule id 'a' is repeated"),
        (RULE + "---\n" + RULE, "invalid_yaml", "second document"),
        (RULE + "deterministic: [m]\n", "judged_criterion", "judged by 'j'"),
        (RULE + "confidence_level: 95\n", "invalid_policy_value", "from 0.5 to 0.99999"),
        (RULE + "version: 2\n", "invalid_policy_value", "'version' must be 1"),
        (RULE + "block_on:\n", "invalid_policy_value", "'block_on' must be a list"),
        (RULE + "block_on: [fail]\n", "invalid_policy_value", "'block_on' must be a list"),
        (RULE + "families: [{id: f, rules: [b]}]\n", "unknown_rule", "no rule 'b'"),
        (RULE.replace("  -", "\t-"), "invalid_yaml", "spaces, not tabs"),
        ("rules: []\n", "no_applicable_rule", "no rules"),
        ("", "invalid_policy_value", "expected keys and values"),
        (LAUGHS, "invalid_yaml", "aliases expand past the limit"),
        ("[" * 50, "invalid_yaml", "nesting is over the limit"),
        ("[" * 100_000, "invalid_yaml", "nesting"),
        ("#" * 300_000, "limit_exceeded", "over the limit of 262,144 bytes"),
    ],
    ids=lambda value: value[:40],
)
def test_a_policy_that_could_pass_by_accident_is_refused(cli, text, error_code, hint):
    result = cli(
        "scores import --json --policy",
        write_file("p.yaml", text),
        write_score_file("a.csv", build_verdicts(50), judge="j"),
    )
    assert (result.code, result.error_code, "p.yaml" in result.err, hint in result.err) == (
        2,
        error_code,
        True,
        True,
    ), result.err
    assert not Path(".oloproof").exists()


def test_yaml_scalars_stay_text_and_anchors_work():
    text = "\ufeffrules:\r\n  - &a {id: 010, metric: no, min: 1e-2}\r\n  - {<<: *a, id: b}\r\n"
    rules = policy_file.load_policy(write_file("p.yaml", text)).rules
    assert [(rule.id, rule.metric, rule.limit) for rule in rules] == [("010", "no", 0.01), ("b", "no", 0.01)]


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("other_gain", "decided"), [(0, False), (30, True)])
def test_holm_withholds_passes_and_failures_alike(cli, sign, other_gain, decided):
    """The first change is enough at 95% but not at 97.5%, a level that a decided neighbour lifts."""
    for name, gains in (("a.csv", (0, 0)), ("b.csv", (8 * sign, other_gain))):
        values = build_verdicts(50 + gains[0])
        values[0 if sign > 0 else -1] = int(sign < 0) if name == "b.csv" else int(sign > 0)
        write_rows(name, [HEADER, *build_score_rows(values), *build_score_rows(build_verdicts(50 + gains[1]), "n")])
    rules = "kind: superiority", "metric: n, kind: superiority"
    alone = cli("scores import a.csv b.csv --json --policy", write_policy(*rules)).decisions[0]
    family = write_policy(*rules, families="[{id: f, rules: [r1, r2], correction: holm}]")
    assert alone[0] == (PASS if sign > 0 else FAIL)
    gated = cli("scores import a.csv b.csv --json --policy", family).decisions[0]
    assert gated == (alone if decided else (OPEN, "family_correction_withheld"))


def test_a_batch_is_ranked_and_gated(cli):
    files = [
        write_score_file(f"{name}.csv", build_verdicts(count))
        for name, count in {"base": 50, "a": 52, "b": 75, "c": 30}.items()
    ]
    every = cli("scores import --json --policy", write_policy("kind: superiority"), *files)
    ids = {run["id"]: run["name"] for run in every.json["runs"]}
    assert [ids[run] for run in every.json["ranking"]["runs"]] == ["b", "a", "base", "c"]
    assert every.json["comparisons"][0]["confidence_level"] == pytest.approx(1 - 0.05 / 3)
    assert ([state for state, _ in every.decisions], every.code) == ([OPEN, PASS, FAIL], 1)
    one = cli("compare --baseline base --candidate a --candidate b --candidate c --policy p.yaml --require any")
    assert (one.code, "Passing every rule: b." in one.out, "98.3333%" in one.out) == (0, True, True)
    assert cli("compare --baseline base --candidate a --candidate c --policy p.yaml --require any").code == 1


def test_one_bad_file_refuses_the_batch(cli):
    result = cli(
        "scores import",
        write_score_file("a.csv", [1]),
        write_score_file("b.csv", [0]),
        write_file("c.csv", "case_id\n"),
    )
    assert (result.code, result.err.startswith("error: c.csv"), Path(".oloproof").exists()) == (2, True, False)


def test_twenty_equal_candidates_rarely_give_a_winner(monkeypatch):
    rng, rules = np.random.default_rng(10), policy_file.load_policy(write_policy("kind: superiority"))
    imports = [RunImport(Run(str(n), 200, {"m": Criterion("m", CriterionKind.PASS_FAIL)}), "run") for n in range(21)]

    def simulate_summary(analysis, spec):
        if spec.statistic == "mean":
            return build_summary([1], 0, 1)
        summary = build_summary(runs[int(analysis.imported.id)] - runs[0], -1, 1)
        return replace(summary, change=ChangeSummary(0, 0, 0, 0, FrequencyTable(), 200))

    monkeypatch.setattr(RunAnalysis, "_get_summary", simulate_summary)
    wins = []
    for _ in range(300):
        runs = (rng.random((21, 200)) < rng.beta(2, 1, 200)).astype(float)
        wins.append(
            bool(
                assess_runs(
                    Report, match_baselines([imports[:1], imports[1:]], None), rules, None, StorePaths(), "any"
                ).gate.winners
            )
        )
    assert np.mean(wins) <= 0.05


def test_cruxeval_ranks_as_published(cli):
    published = {
        "gpt-4o-2024-08-06": 87.00,
        "gpt-4o-2024-05-13": 86.12,
        "claude-3-5-sonnet-20241022": 83.88,
        "claude-3-5-sonnet-20240620": 80.75,
    }
    report = cli(
        "scores import --json", *(get_shared_path(f"public-data/cruxeval/{name}.csv") for name in sorted(published))
    ).json
    names = {run["id"]: run["name"] for run in report["runs"]}
    assert [names[run] for run in report["ranking"]["runs"]] == list(published)
    rows = cli(
        "query --format json", "SELECT name, 100 * avg(value) AS mean FROM scores JOIN runs USING (run_id) GROUP BY 1"
    )
    assert {row["name"]: row["mean"] for row in rows.json} == pytest.approx(published, abs=0.00501)


@pytest.mark.parametrize(
    ("rule", "after", "outlook", "says"),
    [
        ("kind: superiority", build_verdicts(52), "more_cases", "would settle it with 80% probability"),
        ("kind: superiority", build_verdicts(49), "wrong_side", "wrong side"),
        ("kind: superiority", [None] * 5 + build_verdicts(53)[5:], "missing_cases", "Re-score the 5 missing cases"),
        ("kind: superiority, min_support: 400", build_verdicts(80), "more_cases", "About 400 cases"),
        ("max_failures: 2", build_verdicts(97, 1), "missing_cases", "Re-score"),
        ("min: 0.5", build_verdicts(55), "more_cases", "The smallest distance"),
        ("kind: superiority", build_verdicts(80), "decided", "established"),
    ],
)
def test_plan(cli, rule, after, outlook, says):
    cli("scores import", write_score_file("a.csv", build_verdicts(50)), write_score_file("b.csv", after))
    command = "plan --baseline a --candidate b --policy " + write_policy(rule)
    (rules,) = cli(command, "--json").json["rules"]
    assert (rules["outlook"], rules["cases_needed"] is not None) == (outlook, outlook == "more_cases")
    assert says in " ".join(cli(command).out.split())


def test_more_power_needs_more_cases(cli):
    cli("scores import", write_score_file("a.csv", build_verdicts(55)))
    needs = [cli("plan a --json --policy", write_policy("min: 0.5"), "--power", power) for power in (0.8, 0.95, 80)]
    assert needs[0].json["rules"][0]["cases_needed"] < needs[1].json["rules"][0]["cases_needed"]
    assert needs[2].code == 2
