"""In a growing suite, the baseline's cases after the candidate's last, in the order of `sample`, are not run yet."""

from dataclasses import dataclass

import polars as pl

from oloproof.analysis import sampling_order, slices
from oloproof.model.columns import SLICE_PREFIX, to_slice_column
from oloproof.model.metric_spec import MetricSpec

col = pl.col


@dataclass(frozen=True)
class ReachedCases:
    """The `cases` that count in a metric so far."""

    cases: pl.DataFrame
    not_run_count: int
    """The number of the metric's cases that are not run yet."""
    unreached_slice_names: tuple[str, ...]
    """Each slice name that has a value with no case run yet."""
    largest_group_size: float
    """The size of the largest group, run or not."""


def find_pending_ids(baseline_cases: pl.DataFrame, absent_ids: pl.Series) -> pl.Series:
    """Return the ids of the `baseline_cases` after the last group that the candidate ran. It lacks `absent_ids`."""
    ordered = baseline_cases.select("case_id", position=sampling_order.compute_positions(baseline_cases))
    last_position = col("position").filter(~col("case_id").is_in(absent_ids.implode())).max()
    return ordered.filter(col("position") > last_position)["case_id"]


def drop_pending_cases(cases: pl.DataFrame, spec: MetricSpec, pending_ids: pl.Series) -> ReachedCases:
    """Leave out the `cases` in `pending_ids`. If `spec` covers no other case, they all stay, and count as missing."""
    reached = cases.filter(~col("case_id").is_in(pending_ids.implode()))
    conditions = [
        slices.select_slice(cases, name) == value for name, value in spec.where if to_slice_column(name) in cases
    ]
    covered_count, reached_count = (frame.filter(True, *conditions).height for frame in (cases, reached))
    unreached_names = tuple(
        column.removeprefix(SLICE_PREFIX)
        for column in slices.list_slice_columns(cases.columns)
        if reached[column].n_unique() < cases[column].n_unique()
    )
    largest_group_size = 0
    if "group" in cases:
        largest_group_size = cases.drop_nulls("group").group_by("group").len().select(pl.max("len")).item() or 1
    counted = reached if reached_count else cases
    return ReachedCases(counted, covered_count - reached_count, unreached_names, float(largest_group_size))
