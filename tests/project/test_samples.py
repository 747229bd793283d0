"""Files that the tools wrote, and public results, go through the three commands with no flag."""

import json
from pathlib import Path

import polars as pl
import pytest

import oloproof
from tests.support import ROOT, get_shared_path, read_stored_text

SHARED = ROOT.parent / "shared"
EXPORTS = sorted(
    str(path.relative_to(SHARED))
    for pattern in ("exports/*/*.*", "exports/lm-eval/*/samples_*", "exports/lm-eval/[ab]*")
    for path in SHARED.glob(pattern)
    if path.name != "expected.json" and "support_ppl" not in path.name
)
TABLES = sorted(str(path.relative_to(SHARED)) for path in SHARED.glob("tables/*/before.*"))
PUBLIC_DATA = [
    *("alpaca-eval/results", "bc-bench/copilot-opus-4-5", "cruxeval/gpt-4o-2024-05-13", "hanna/gpt"),
    *("mmlu-pro/mathstral-7b", "nq301/fid", "tau-bench/gpt-4o-retail", "wildbench/gemma-2b-it", "wmt-news/hw-tsc"),
]


def run_three_commands(baseline, candidate):
    oloproof.setup(baseline)
    oloproof.record(baseline)
    report = oloproof.check(candidate)
    assert "canary" not in (read_stored_text() + Path("oloproof.yaml").read_text() + report.to_html()).lower()
    return report


def get_figures(run):
    return {mean.criterion.name: (mean.summary.observed, mean.summary.mean) for mean in run.metrics}


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_has_the_figures_of_a_plain_import(name):
    """Other tests hold a plain import to the figures that each tool reports."""
    path = get_shared_path(name)
    report, imported = run_three_commands(path, path), oloproof.import_scores(path)
    for run, plain_run in zip(report.runs, imported.runs, strict=False):
        figures, ignored_names = get_figures(run), report.policy.source.ignore
        expected = {name: value for name, value in get_figures(plain_run).items() if name not in ignored_names}
        assert {name: figures[name] for name in expected} == expected
    assert [run.run.undeclared for run in report.runs if run.run.undeclared] == []


@pytest.mark.parametrize("name", TABLES)
def test_a_table_has_its_expected_figures(name):
    baseline = get_shared_path(name)
    candidate = baseline.with_stem("after")
    expected = json.loads((baseline.parent / "expected.json").read_text())["files"]
    for run, path in zip(run_three_commands(baseline, candidate).runs, (baseline, candidate), strict=True):
        figures = get_figures(run).values()
        assert len(figures) == len(expected[path.name])
        for metric in expected[path.name].values():
            means = [metric["mean"], *([metric["mean"] / 1000] if metric.get("unit") == "ms" else [])]
            assert any((metric["observed"], pytest.approx(mean)) in list(figures) for mean in means), metric


@pytest.mark.parametrize("name", PUBLIC_DATA)
def test_public_results_have_the_means_of_their_columns(name):
    path = get_shared_path(f"public-data/{name}.csv")
    rows, report = pl.read_csv(path, infer_schema_length=None), run_three_commands(path, path)
    if "model" in rows:
        rows = rows.filter(model=report.runs[-1].name)
    if "criterion" in rows:
        value = pl.coalesce(pl.col("^(score|passed)$").cast(pl.Float64))
        expected = dict(rows.group_by("criterion").agg(value.mean()).iter_rows())
    else:
        names = [name for name in ("win", "resolved", "seconds", "correct", "penalty") if name in rows]
        expected = rows.select(pl.col(names).cast(pl.Float64).mean()).row(0, named=True)
    figures = get_figures(report.runs[-1])
    assert ({name: figures[name][1] for name in expected}, report.exit_code) == (pytest.approx(expected), 0)


@pytest.mark.parametrize(
    ("name", "exit_codes", "phrase"),
    [
        ("rerun", [0], "go ahead"),
        ("higher-cost", [1], "cost"),
        ("refunds-break", [1], "refunds"),
        ("judge-outage", [3], "33 missing"),
        ("rubric-edit", [3], "evaluator of helpful changed"),
        ("edited-question", [0], "(refunds-00)"),
    ],
)
def test_the_support_bot(name, exit_codes, phrase):
    baseline, candidate = (get_shared_path(f"faults/support-bot/{stem}.json.gz") for stem in ("main", name))
    report = run_three_commands(baseline, candidate)
    assert (report.exit_code in exit_codes, phrase in report.to_text()) == (True, True)
    assert (report.policy.source.slices, len(report.policy.text.splitlines()) < 30) == (("category", "lang"), True)
