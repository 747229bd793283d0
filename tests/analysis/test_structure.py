"""Groups, slices and amounts, from score files to decisions."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import oloproof
from oloproof.analysis import intervals
from oloproof.analysis.intervals import find_worse_slices
from tests.support import assert_near, load_public_scores, write_policy, write_score_file

PASS, FAIL, OPEN = "PASS", "FAIL", "INSUFFICIENT_EVIDENCE"


def load_mmlu_pro(**columns):
    return [
        load_public_scores(f"mmlu-pro/{name}", {"correct": {"passed": None}}, **columns)
        for name in ("mixtral-8x7b-v0.1", "mathstral-7b")
    ]


def load_wmt_news(**columns):
    cells = {"penalty": {"score": None, "score_min": 0, "score_max": 50}}
    return [
        load_public_scores(f"wmt-news/{name}", cells, trial="rater", **columns)
        for name in ("gpt4-5shot", "nllb_greedy")
    ]


@pytest.mark.parametrize(
    ("frames", "group", "unseen", "rule", "exact"),
    [
        (load_mmlu_pro, None, "worst", "", (0.0212, 0.0115, 0.0309)),
        (load_mmlu_pro, "source", "worst", "", (0.0212, -0.2277, 0.2600)),
        (load_mmlu_pro, "source", "like_these", "", (0.0212, -0.0089, 0.0519)),
        (load_mmlu_pro, None, "worst", ", average_over: subject", (0.0041, -0.0065, 0.0147)),
        (load_wmt_news, None, "worst", "", (4.186, 3.391, 4.967)),
        (load_wmt_news, "document", "worst", "", (4.186, -0.948, 8.562)),
        (load_wmt_news, "document", "like_these", "", (4.186, 3.107, 5.263)),
    ],
)
def test_the_exact_values(frames, group, unseen, rule, exact):
    sides = frames(**({"group": group} if group else {}), **({"slice_subject": "subject"} if rule else {}))
    rules = write_policy(f"metric: {sides[0]['criterion'][0]}, kind: superiority{rule}", unseen_groups=unseen)
    decision = oloproof.compare(*sides, policy=rules).decisions[0].interval
    assert decision.estimate == pytest.approx(exact[0], rel=0.005, abs=5e-5)
    assert_near(decision, *exact[1:])


def test_the_slices_of_mmlu_pro():
    report = oloproof.compare(*load_mmlu_pro(slice_subject="subject"))
    slices = {entry["value"]: entry for entry in report.to_dict()["comparisons"][0]["differences"][0]["slices"]}
    assert [slices[name]["estimate"] for name in ("history", "math")] == pytest.approx([-0.1102, 0.1636], abs=5e-5)
    assert_near(slices["history"], -0.1945, -0.0256)
    assert_near(slices["math"], 0.1212, 0.2060)
    worse = find_worse_slices(report.comparisons[0].differences[0], lower_is_better=False)
    assert sorted(entry.slice[1] for entry in worse) == ["health", "history", "other", "psychology"]


def test_the_amounts_of_bc_bench():
    cells = {"seconds": {"amount": None, "unit": "s"}, "tokens": {"amount": None, "unit": "tokens"}}
    report = oloproof.compare(
        *(load_public_scores(f"bc-bench/copilot-opus-{v}", cells, trial="trial") for v in ("4-5", "4-6")),
        policy=write_policy("metric: seconds, kind: no_regression"),
    )
    seconds, tokens = report.to_dict()["comparisons"][0]["differences"]
    assert (seconds["estimate"], tokens["estimate"]) == pytest.approx((0.906, -0.186), abs=5e-4)
    assert (tokens["missing_trials"], report.runs[0].means["seconds"]) == (6, pytest.approx(164.7, abs=0.05))
    assert_near(report.decisions[0].interval, 0.722, 1.128)
    assert seconds["lower"] < 0.722 < 1.128 < seconds["upper"]


def build_run(values, kind="passed", **columns):
    cases = {"case_id": [f"c{n}" for n in range(len(values))], "criterion": "m"}
    return pl.DataFrame(cases | {kind: pl.Series(values, dtype=pl.Float64)} | columns)


def decide_rule(rule, *sides, **keys):
    report = (
        oloproof.compare(*sides, policy=write_policy(rule, **keys))
        if sides[1:]
        else oloproof.gate(*sides, policy=write_policy(rule, **keys))
    )
    return report.decisions[0]


def test_a_case_with_no_group_is_its_own_and_the_baselines_groups_count():
    before = build_run([0] * 60, group=["a"] * 30 + [None] * 30)
    after = build_run([1] * 60, group=[f"g{n}" for n in range(40)] + ["b"] * 10 + [None] * 10)
    summary = decide_rule("kind: superiority", before, after).summary
    assert (summary.groups, summary.change.regrouped) == (22, 30)


def test_the_answer_says_when_only_unseen_groups_hold_a_rule_open():
    group = np.arange(200) // 20
    sides = build_run([0, 0, 1, 1] * 50, group=group), build_run([0, 1, 1, 1] * 50, group=group)
    decision = decide_rule("kind: superiority", *sides)
    assert (decision.state, decision.if_like_these, decision.sample_size.groups_needed * 20) == (
        OPEN,
        PASS,
        decision.sample_size.cases_needed,
    )
    assert decide_rule("kind: superiority", *sides, unseen_groups="like_these").state == PASS
    planned = np.arange(decision.sample_size.cases_needed) // 20
    assert (
        decide_rule(
            "kind: superiority",
            *(build_run(side * (planned.size // 4), group=planned) for side in ([0, 0, 1, 1], [0, 1, 1, 1])),
        ).state
        == PASS
    )


TOPICS = {"slice_topic": ["big"] * 300 + ["small"] * 50 + [None] * 50}


@pytest.mark.parametrize(
    ("rule", "state"),
    [
        ("kind: superiority", PASS),
        ("kind: superiority, where: {topic: big}", PASS),
        ("kind: superiority, where: {topic: small}", FAIL),
        ("kind: superiority, where: {topic: ''}", OPEN),
        ("kind: non_inferiority, margin: 0.1, per: topic", FAIL),
        ("kind: non_inferiority, margin: 0.5, per: topic", OPEN),
        ("kind: non_inferiority, margin: 0.7, per: topic", PASS),
        ("kind: non_inferiority, margin: 0.7, per: topic, min_support: 51", OPEN),
        ("kind: superiority, average_over: topic", OPEN),
        ("max_failures: 25, where: {topic: ''}", PASS),
        ("max_failures: 25, per: topic", FAIL),
    ],
)
def test_rules_on_slices(rule, state):
    before, after = build_run([0, 1] * 200, **TOPICS), build_run([1] * 300 + [0] * 50 + [0, 1] * 25, **TOPICS)
    decision = decide_rule(rule, before, after)
    assert decision.state == state
    if "0.1, per" in rule:
        assert [(entry.slice[1], state) for entry, state in decision.slices] == [
            ("", PASS),
            ("big", PASS),
            ("small", FAIL),
        ]


def test_a_slice_that_did_not_run_blocks():
    after = build_run([1] * 300 + [None] * 50 + [1] * 50, **TOPICS)
    decision = decide_rule("min: 0.5, per: topic", after, warn_on=f"[{OPEN}]")
    assert (decision.action, "no_observed_cases" in decision.reasons) == ("BLOCK", True)


def test_cases_of_one_slice_with_the_worst_first_by_direction():
    scale = {"score_min": 0, "score_max": 9, "slice_topic": list("aaab")}
    sides = build_run([5, 5, 5, 5], "score", **scale), build_run([4, 7, 5, 0], "score", **scale)
    assert oloproof.cases(*sides, where={"topic": "a"})["change"].to_list() == [-1, 0, 2]
    assert oloproof.cases(*sides, policy=write_policy("kind: superiority, direction: max"))["change"][0] == 2
    assert oloproof.cases(*(side.rename({"score": "amount"}) for side in sides))["change"].to_list() == [2, 0, -1, -5]
    with pytest.raises(oloproof.InputError, match="no case has 'c' as its 'topic'"):
        oloproof.cases(*sides, where={"topic": "c"})


COSTS = np.random.default_rng(35).lognormal(0, 0.5, (2, 2000))


@pytest.mark.parametrize(
    ("rule", "factor", "expected"),
    [
        ("kind: non_inferiority, margin: 10%", 1.05, (PASS, "lower_bound_above_margin")),
        ("kind: non_inferiority, margin: 10 %", 1.2, (FAIL, "upper_bound_below_margin")),
        ("kind: non_inferiority, margin: 10%", 1.1, (OPEN, "interval_overlaps_margin")),
        ("kind: superiority", 0.8, (PASS, "difference_above_zero")),
        ("kind: equivalence, margin: 10%", 0.8, (FAIL, "interval_outside_margins")),
        ("max: 5, quantile: 0.95", 1, (PASS, "upper_bound_meets_maximum")),
        ("max: 1.5, quantile: 0.95", 1, (FAIL, "lower_bound_above_maximum")),
    ],
)
def test_rules_on_amounts_need_no_judge(rule, factor, expected):
    sides = build_run(COSTS[0], "amount"), build_run(factor * COSTS[0] * COSTS[1] ** 0.2, "amount")
    decision = decide_rule(rule, *sides, require_validated_evaluators="true")
    assert (decision.state, *decision.reasons) == expected


def test_a_quantile_is_of_trials_and_not_of_their_means():
    rows = pl.concat(build_run([cost] * 100, "amount", trial=str(index)) for index, cost in enumerate([1, 1, 1, 5]))
    assert decide_rule("max: 3, quantile: 0.95", rows).interval.estimate == 0.75


def test_a_tenth_of_an_amount_may_be_missing():
    sides = build_run([1] * 100, "amount"), build_run([None] * 11 + [0.5] * 89, "amount")
    assert decide_rule("kind: superiority", *sides).reasons == ("missingness_exceeds_policy",)


@pytest.mark.parametrize(
    ("kind", "rule", "code", "hint"),
    [
        (
            "passed",
            "min: 0.5, where: {topc: a}",
            "unknown_slice",
            "no case has a slice named 'topc'. Did you mean 'topic'",
        ),
        (
            "passed",
            "min: 0.5, where: {topic: bigg}",
            "unknown_slice",
            "no case has 'bigg' as its 'topic'. Did you mean 'big'",
        ),
        ("passed", "min: 0.5, per: area", "unknown_slice", "no case has a slice named 'area'"),
        ("passed", "min: 0.5, average_over: area", "unknown_slice", "no case has a slice named 'area'"),
        ("passed", "min: 0.5, where: topic", "invalid_policy_value", "'where' must be a slice's name and value"),
        ("passed", "max_failures: 1, average_over: topic", "conflicting_policy_keys", "cannot go with 'max_failures'"),
        ("passed", "kind: non_inferiority, margin: 5%", "rule_kind_mismatch", "write `margin: 0.05`"),
        ("passed", "max: 0.5, quantile: 0.9", "rule_kind_mismatch", "'quantile' is for a time, cost or count"),
        ("amount", "kind: non_inferiority, margin: 0.1", "rule_kind_mismatch", "Write `margin: 10%`"),
        ("amount", "kind: non_inferiority, margin: x%", "invalid_policy_value", "'margin' must be"),
        ("amount", "max: 2", "rule_kind_mismatch", "Add `quantile: 0.95`"),
        ("amount", "max: 2, quantile: 95", "invalid_policy_value", "such as 0.95"),
        ("amount", "min: 2", "rule_kind_mismatch", "neither passes nor fails"),
        ("amount", "kind: superiority, direction: min", "wrong_direction", "points the wrong way"),
    ],
)
def test_a_rule_that_does_not_fit_is_refused_with_its_line(kind, rule, code, hint):
    with pytest.raises(oloproof.PolicyError, match="line 3") as refusal:
        decide_rule(rule, *[build_run([1] * 400, kind, **TOPICS)] * 2)
    assert (refusal.value.code, hint in refusal.value.message) == (code, True)


def test_a_summary_comes_back_whole_from_the_cache():
    rows = [build_run(costs, "amount", group=np.arange(2000) % 7, slice_topic=["a", "b"] * 1000) for costs in COSTS]
    first = oloproof.import_scores(*rows).to_dict()["comparisons"]
    assert oloproof.compare("baseline", "candidate").to_dict()["comparisons"] == first


@pytest.mark.parametrize("method", ["worst", "like_these"])
@pytest.mark.parametrize("seed", range(4))
def test_screening_slices_hides_none_that_changed_significantly(seed, method):
    rng = np.random.default_rng(seed)
    topic = rng.integers(0, 12, 6000)
    before = rng.lognormal(0, 0.3, topic.size) if seed == 3 else rng.beta(2, 2, topic.size)
    moved = (topic - 5.5) * (0.1 if seed == 3 else 0.05) + rng.normal(0, 0.3, topic.size)
    after = before * np.exp(moved) if seed == 3 else (before + moved).clip(0, 1)
    after[rng.random(topic.size) < 0.004 * (seed == 1)] = np.nan
    columns = {"case_id": range(topic.size), "criterion": "m", "slice_topic": topic}
    columns |= {"group": (rng.random(topic.size) ** 1.2 * 2000).astype(int)} if seed else {}
    runs = [
        {"amount": side} if seed == 3 else {"score": side, "score_min": 0, "score_max": 1} for side in (before, after)
    ]
    (change,) = oloproof.compare(*(pl.DataFrame(columns | run) for run in runs)).comparisons[0].differences
    change = replace(change, method=method)
    every = intervals.estimate_slices(change)
    rose, fell = ({entry.slice for entry in find_worse_slices(change, way)} for way in (True, False))
    assert rose == {entry.slice for entry in every if entry.interval.lower > 0}
    assert fell == {entry.slice for entry in every if entry.interval.upper < 0}
    assert 0 < len(rose | fell) < len(every)


def test_equal_changes_are_listed_by_id_whatever_their_last_bits():
    sides = [
        write_score_file(name, values, scale=(0, 1)) for name, values in (("a.csv", [0.3, 0.8]), ("b.csv", [0.1, 0.6]))
    ]
    cases = oloproof.cases(*sides)
    assert cases["change"][1] < cases["change"][0]
    assert cases["case_id"].is_sorted()
