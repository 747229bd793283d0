"""The inputs whose JSON reports are recorded in `fixtures/recorded-reports.json.gz`.

After a change that is meant to alter answers, record them again with `python -m tests.recorded_reports`.
"""

import gzip
import json
import os
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import oloproof

ROOT = Path(__file__).resolve().parent.parent
RECORDING = ROOT / "fixtures/recorded-reports.json.gz"
RANDOM_COMPARISON_COUNT = 300
SCORE_RULES = [
    {"kind": "no_regression"},
    {"kind": "no_regression", "margin": 0.05},
    {"kind": "superiority"},
    {"kind": "non_inferiority", "margin": 0.2},
    {"kind": "equivalence", "margin": 0.3},
    {"min": 0.4},
]
RULES = {
    "score": SCORE_RULES,
    "verdict": [*SCORE_RULES, {"max_failures": 5}, {"max_new_failures": 2}, {"min": 0.2, "trials": "pass^2"}],
    "cost": [
        {"kind": "no_regression", "margin": "10%"},
        {"kind": "superiority", "cap": 9},
        {"max": 3, "quantile": 0.8},
    ],
}


def build_random_run(rng, case_count, trial_count, criteria, attributes):
    """Return a shuffled score file with gaps, which lacks some of the cases."""
    index = np.repeat(np.arange(case_count), trial_count)
    cells = {"case_id": [f"case-{number}" for number in index]} | {
        name: attribute_values[index] for name, attribute_values in attributes.items()
    }
    if trial_count > 1:
        cells["trial"] = np.tile(np.arange(trial_count), case_count)
    quality = (np.sin(index) / 4 + rng.uniform(0.4, 0.7) + rng.normal(0, 0.15, index.size)).clip(0, 1).round(2)
    quality[rng.random(index.size) < rng.choice([0, 0, 0.03])] = np.nan
    values = {
        "score": {"score": quality, "score_min": 0, "score_max": 1},
        "verdict": {"passed": np.floor(quality + 0.6).clip(0, 1)},
        "cost": {"amount": (4 * quality).round(2), "unit": "USD"},
    }
    rows = pl.concat([pl.DataFrame(cells | {"criterion": name} | values[name]) for name in criteria], how="diagonal")
    is_kept = np.tile((rng.random(case_count) >= rng.choice([0, 0, 0.04, 0.2]))[index] | (index < 3), len(criteria))
    return rows.filter(is_kept)[rng.permutation(int(is_kept.sum()))]


def compare_random_runs(seed):
    rng = np.random.default_rng(seed)
    case_count = int(rng.choice([6, 25, 80, 300]))
    criteria = [str(name) for name in rng.choice(list(RULES), rng.integers(1, 3), replace=False)]
    attributes = {}
    if rng.random() < 0.35:
        attributes["group"] = (rng.random(case_count) ** 2 * case_count / 2).astype(int)
    if rng.random() < 0.4:
        attributes["slice_topic"] = np.arange(case_count) % 3
    rules = []
    for name in criteria:
        rule = {"id": name, "metric": name, **RULES[name][rng.integers(len(RULES[name]))]}
        if "slice_topic" in attributes:
            scopes = [{}, {"per": "topic"}, {"where": {"topic": "1"}}, {"average_over": "topic"}]
            rule |= scopes[rng.integers(4 if "kind" in rule else 3)]
        rules.append(rule)
    policy = {
        "require_validated_evaluators": False,
        "max_suite_change": float(rng.choice([0, 0.1])),
        "growing": bool(rng.random() < 0.1),
        "unseen_groups": str(rng.choice(["worst", "worst", "like_these"])),
        "rules": rules,
    }
    trial_counts = rng.choice([1, 1, 3]) + (rng.random(rng.choice([2, 2, 2, 3])) < 0.1)
    runs = [build_random_run(rng, case_count, int(count), criteria, attributes) for count in trial_counts]
    return oloproof.compare(*runs, policy=policy)


def list_report_builders():
    """Return a function that gives each recorded report, by its name."""
    builders = {}
    for path in sorted((ROOT / "fixtures/exports").iterdir()):
        builders[path.name] = partial(oloproof.import_scores, path, from_tool=path.stem)
    for name in ("fixtures/format-1", "fixtures/format-2", "examples/agent", "examples/second-opinion"):
        before, after, policy = (ROOT / name / file for file in ("before.csv", "after.csv", "release.yaml"))
        builders[name] = partial(oloproof.import_scores, before, after, policy=policy)
    batch = sorted((ROOT / "examples/batch").glob("*.csv"))
    builders["examples/batch"] = partial(oloproof.import_scores, *batch, policy=ROOT / "examples/batch/release.yaml")
    return builders | {f"seed {seed}": partial(compare_random_runs, seed) for seed in range(RANDOM_COMPARISON_COUNT)}


def record_reports():
    documents = {}
    for name, build_report in list_report_builders().items():
        with tempfile.TemporaryDirectory() as directory:
            os.chdir(directory)
            documents[name] = build_report().to_dict()
    RECORDING.write_bytes(gzip.compress(json.dumps(documents).encode(), mtime=0))


if __name__ == "__main__":
    record_reports()
