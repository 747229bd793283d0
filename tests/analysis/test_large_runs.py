"""A run of many parts, scanned one criterion at a time, gives the same results and errors as a small one."""

import os
import random
import subprocess
import sys

import polars as pl
import pytest

import oloproof
from oloproof.analysis import case_scores
from oloproof.store import parts
from tests.support import ROOT


def treat_runs_as_large(monkeypatch, max_cached_rows=0):
    monkeypatch.setattr(parts, "PART_ROWS", 64)
    monkeypatch.setattr(case_scores, "MAX_CACHED_ROWS", max_cached_rows)


def build_run(seed, cases):
    """Return shuffled trials with missing values. A row with no verdict leaves its case's group and slice empty."""
    rng = random.Random(seed)
    rows = [
        (f"c{case}", name, trial, passed, *((None, None) if passed is None else (f"g{case // 3}", f"t{case % 2}")))
        for case in cases
        for name in "ab"
        for trial in range(2)
        if name == "a" or case % 7
        for passed in [rng.choice([True, True, False, None])]
    ]
    rng.shuffle(rows)
    return pl.DataFrame(rows, ["case_id", "criterion", "trial", "passed", "group", "slice_topic"], orient="row")


@pytest.mark.parametrize("max_cached_rows", [0, 60])
def test_answers_and_stored_rows_are_the_same(monkeypatch, tmp_path, max_cached_rows):
    def import_runs(store):
        report = oloproof.import_scores(build_run(1, range(60)), build_run(2, range(4, 63)), store=store)
        paths = sorted((tmp_path / store).glob("scores/*/*.parquet"))
        summaries = [estimate.summary for estimate in (*report.comparisons[0].differences, *report.runs[1].metrics)]
        return [run.cases for run in report.runs], summaries, pl.concat(map(pl.read_parquet, paths)).rows()

    expected = import_runs("small")
    treat_runs_as_large(monkeypatch, max_cached_rows)
    assert import_runs("large") == expected
    assert expected[0] == [60, 59]


@pytest.mark.parametrize("sizes", [(3, 5), (5, 3), (5, 5)])
def test_a_criterion_that_the_baseline_lacks(monkeypatch, sizes):
    before, after = build_run(1, range(sizes[0])).filter(criterion="a"), build_run(2, range(1, sizes[1] + 1))

    def summarize_runs():
        report = oloproof.compare(before, after, policy={"rules": [{"id": "r", "metric": "b", "min": 0.5}]})
        return report.comparisons[0].differences[0].summary, report.decisions[0].summary

    expected = summarize_runs()
    treat_runs_as_large(monkeypatch)
    assert summarize_runs() == expected
    assert expected[1].missing > 0


@pytest.mark.parametrize(
    ("row", "named_value"),
    [
        (("c5", "a", 1, True, "g1", "t1"), "c5"),
        (("c5", "a", 2, True, "other", "t1"), "c5"),
        (("new", "A", 0, True, "g1", "t1"), "A"),
    ],
    ids=["a repeated trial", "a case in two groups", "a criterion in two spellings"],
)
def test_an_error_that_spans_parts_is_found(monkeypatch, row, named_value):
    treat_runs_as_large(monkeypatch)
    rows = build_run(1, range(60))
    with pytest.raises(oloproof.InputError, match=f"row {rows.height + 1}: .*'{named_value}'"):
        oloproof.import_scores(rows.vstack(pl.DataFrame([row], rows.schema, orient="row")))


def test_polars_reads_the_documented_memory_budget():
    """The variable is not part of Polars' stable API. Only a variable that Polars reads can be rejected as invalid."""
    variable = "POLARS_OOC_MEMORY_BUDGET_MB"
    assert f"{variable}=" in (ROOT / "docs/performance.md").read_text()
    script = "import polars as pl; pl.LazyFrame({'a': [1]}).group_by('a').len().collect(engine='streaming')"
    errors = [
        subprocess.run([sys.executable, "-c", script], env=os.environ | {variable: value}, capture_output=True).stderr
        for value in ("400", "invalid")
    ]
    assert [variable.encode() in error for error in errors] == [False, True]
