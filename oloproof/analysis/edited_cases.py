"""Cases whose question or reference changed under one id. They are different cases, and must not be paired."""

import polars as pl

from oloproof.model.columns import TABLES
from oloproof.model.run import Run
from oloproof.store.runs import scan_run

col = pl.col

DIGEST_COLUMNS = ("input_digest", "reference_digest")
EDITED_SUFFIX = "\0"
"""Follows the id of the candidate's version of an edited case. No stored id has this character."""


def find_edited_ids(baseline: Run, candidate: Run) -> pl.Series:
    """Return the ids of the cases for which both runs have a digest of the same field, and the two differ."""
    names = [name for name in DIGEST_COLUMNS if name in baseline.columns and name in candidate.columns]
    if not names or _have_other_readers(baseline, candidate):
        return pl.Series("case_id", [], pl.String)
    before, after = (scan_run(run).group_by("case_id").agg(col(names).max()) for run in (baseline, candidate))
    is_edited = pl.any_horizontal(col(name) != col(f"{name}_right") for name in names)
    return before.join(after, on="case_id").filter(is_edited).select("case_id").collect().to_series()


def _have_other_readers(baseline: Run, candidate: Run) -> bool:
    """Return whether the runs are known to come from different readers, each of which has its own kind of digest."""
    tools = [run.reading.options["from_tool"] for run in (baseline, candidate) if run.reading]
    return len({"table" if tool in TABLES else tool for tool in tools}) > 1


def separate_edited(cases: pl.LazyFrame, edited_ids: pl.Series) -> pl.LazyFrame:
    """Return the candidate's `cases` with `EDITED_SUFFIX` after each of `edited_ids`, so that no join pairs them."""
    if edited_ids.is_empty():
        return cases
    case_id = col("case_id")
    return cases.with_columns(
        pl.when(case_id.is_in(edited_ids.implode())).then(case_id + EDITED_SUFFIX).otherwise(case_id)
    )
