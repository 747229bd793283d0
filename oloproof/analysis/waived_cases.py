"""Taking out of a metric the cases that waivers cover."""

from collections.abc import Collection, Sequence

import polars as pl

from oloproof.analysis import slices
from oloproof.model.columns import to_slice_column
from oloproof.model.metric_spec import MetricSpec
from oloproof.model.run import Run
from oloproof.model.summary import WaivedCases
from oloproof.store.runs import scan_run

col = pl.col


def drop_waived_cases(
    cases: pl.DataFrame, spec: MetricSpec, absent_ids: pl.Series | None = None
) -> tuple[pl.DataFrame, WaivedCases]:
    """Return `cases` without the waived ones, nor those of `absent_ids` that are in a waived slice."""
    if not spec.waived_cases and not spec.waived_slices:
        return cases, WaivedCases()
    is_absent = pl.lit(False) if absent_ids is None else col("case_id").is_in(absent_ids.implode())
    removals = {target: is_absent & _match_slice(target, cases.columns) for target in spec.waived_slices}
    is_waived = pl.any_horizontal(col("case_id").is_in(list(spec.waived_cases)), *removals.values())
    covered = slices.filter_slices(cases, spec.where)
    waived_count = covered.select(is_waived.sum()).item()
    used_slices = tuple(target for target, is_removed in removals.items() if covered.select(is_removed.any()).item())
    if waived_count == covered.height:
        return cases, WaivedCases(0, used_slices, is_total=True)
    return cases.filter(~is_waived), WaivedCases(waived_count, used_slices)


def _match_slice(target: str, columns: Collection[str]) -> pl.Expr:
    name, _, value = target.partition("=")
    column = to_slice_column(name)
    return col(column).cast(pl.String).fill_null("") == value if column in columns else pl.lit(False)


def find_case_ids(runs: Sequence[Run], case_ids: Sequence[str]) -> set[str]:
    """Return those of `case_ids` that any of `runs` has."""
    ids = pl.concat(scan_run(run).select("case_id").filter(col("case_id").is_in(list(case_ids))) for run in runs)
    return set(ids.unique().collect().to_series())


def has_slice(run: Run, target: str) -> bool:
    """Return whether any case of `run` is in the slice `target`, which is written NAME=VALUE."""
    return bool(scan_run(run).select(_match_slice(target, run.columns).any()).collect().item())
