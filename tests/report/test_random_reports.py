"""Any rule on any shape of data gives every output or a PolicyError, never a crash. `make soak` tries many more."""

import json
import random

import polars as pl
import pytest

import oloproof
from tests.support import SOAK

RULES = [
    {"kind": "superiority"},
    {"kind": "non_inferiority", "margin": 0.1},
    {"kind": "equivalence", "margin": 0.2},
    {"kind": "no_regression"},
    {"kind": "no_regression", "margin": 0.05},
    {"min": 0.5},
    {"max": 0.5},
    {"max_failures": 2},
    {"max_new_failures": 2},
]
AMOUNT_RULES = [{"kind": kind, "margin": "10%"} for kind in ("non_inferiority", "equivalence", "no_regression")]
AMOUNT_RULES += [{"kind": "superiority"}, {"max": 0.5, "quantile": 0.9}]
SCOPES = [{}, {}, {"where": {"topic": "t0"}}, {"per": "topic"}, {"average_over": "topic"}, {"trials": "pass^2"}]
POLICY_KEYS = [{}, {"unseen_groups": "like_these"}, {"max_suite_change": 0.3}, {"require_validated_evaluators": False}]
POLICY_KEYS += [{"growing": True}]


def generate_run(rng, kind, case_count, group_size):
    """Return a random score frame. `kind` is the name of its value column, and a `group_size` of 0 means no groups."""
    trial_count, missing_rate = rng.choice([1, 1, 3]), rng.choice([0, 0, 0.1, 1])
    pass_rate = rng.choice([0, 1, rng.random()])

    def generate_value():
        if rng.random() < missing_rate:
            return None
        return float(rng.random() < pass_rate) * (1 if kind == "passed" else rng.random())

    rows = [
        {
            "case_id": f"c{index}",
            "criterion": "m",
            "trial": str(trial),
            "slice_topic": f"t{index % 3}" if index % 7 < 6 else None,
            "group": f"g{index // group_size}" if group_size else None,
            kind: generate_value(),
        }
        for index in range(case_count)
        if index == 0 or rng.random() > 0.05
        for trial in range(trial_count)
    ]
    extra_columns = {"score": {"score_min": 0, "score_max": 1}, "amount": {"unit": pl.lit("s")}}.get(kind, {})
    return pl.DataFrame(rows, infer_schema_length=None).with_columns(**extra_columns)


@pytest.mark.parametrize("seed", range(SOAK or 30))
def test_every_output_of_a_random_gate(seed):
    rng = random.Random(seed)
    kind = rng.choice(["passed", "score", "amount"])
    shape = rng.choice([1, 4, 30, 60]), rng.choice([0, 0, 3, 100])
    runs = [generate_run(rng, kind, *shape) for _ in range(rng.choice([2, 2, 3]))]
    rules = [
        {"id": f"r{index}", "metric": "m"}
        | rng.choice(AMOUNT_RULES if kind == "amount" else RULES)
        | rng.choice(SCOPES)
        for index in range(2)
    ]
    policy = {"rules": rules} | rng.choice(POLICY_KEYS) | rng.choice(POLICY_KEYS)
    try:
        report = oloproof.import_scores(*runs, policy=policy)
    except oloproof.PolicyError:
        report = oloproof.import_scores(*runs)
    else:
        assert "<testcase" in report.to_junit()
        assert oloproof.plan(*runs, policy=policy).to_text()
    assert all((report.to_text(), report.to_markdown(), report.to_html(), report.to_frame().height))
    assert json.loads(json.dumps(report.to_dict(), allow_nan=False))["schema"] == 1
    assert oloproof.cases(*runs[:2]).height
