"""Pairing two runs: a full join of their cases on `case_id`."""

from dataclasses import dataclass, replace

import polars as pl

from oloproof.analysis.case_scores import CaseScores
from oloproof.analysis.trials import SCORE_COLUMNS, ScoreColumns
from oloproof.model.criterion import Criterion

col = pl.col


@dataclass(frozen=True)
class PairedCases:
    """One row for each case of either run, whose scores `before` and `after` read.

    `cases` also has `case_id`, any `group` and slices, and the flags `in_baseline`, `in_candidate` and `is_regrouped`.
    """

    cases: pl.DataFrame
    before: ScoreColumns
    after: ScoreColumns


def pair_cases(baseline: CaseScores, candidate: CaseScores, criterion: Criterion) -> PairedCases:
    """Join the runs, and read both on the scale of `criterion`.

    A case keeps the baseline's group and slices, or the candidate's where the baseline has none. A missing amount is
    bounded by the largest in either run.
    """
    if criterion.is_amount:
        scales = baseline.columns.criterion, candidate.columns.criterion
        criterion = replace(criterion, high=max(scale.high if scale.is_amount else 0.0 for scale in scales))
    left, right = _add_prefix(baseline.cases, "before_"), _add_prefix(candidate.cases, "after_")
    attributes = [name for name in left.collect_schema() if name in right.collect_schema() and name != "case_id"]
    joined = left.with_columns(in_baseline=True).join(
        right.with_columns(in_candidate=True).rename({name: f"candidate_{name}" for name in attributes}),
        on="case_id",
        how="full",
        coalesce=True,
    )
    differences = [col(name) != col(f"candidate_{name}") for name in attributes]
    cases = joined.with_columns(
        col("in_baseline", "in_candidate").is_not_null(),
        *(pl.coalesce(col(name), col(f"candidate_{name}")) for name in attributes),
        is_regrouped=pl.any_horizontal(False, *differences),
    ).drop(f"candidate_{name}" for name in attributes)
    return PairedCases(
        cases.collect(engine=baseline.engine if baseline.engine == candidate.engine else "auto"),
        replace(baseline.columns, criterion=criterion, prefix="before_"),
        replace(candidate.columns, criterion=criterion, prefix="after_"),
    )


def _add_prefix(cases: pl.LazyFrame, prefix: str) -> pl.LazyFrame:
    return cases.rename({name: prefix + name for name in SCORE_COLUMNS}, strict=False)
