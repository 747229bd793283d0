"""Selecting and weighting cases by their slices. The cases with no value form the slice whose value is empty."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np
import polars as pl

from oloproof.analysis.value_arrays import ALL_ROWS, RowSelection
from oloproof.errors import InputError, suggest_name
from oloproof.model.columns import SLICE_PREFIX, to_slice_column
from oloproof.model.metric_spec import MetricSpec
from oloproof.model.summary import SampleSummary
from oloproof.safe_text import quote_text
from oloproof.stats.frequency_tables import compute_mean

col = pl.col


def list_slice_columns(columns: Iterable[str]) -> list[str]:
    return [name for name in columns if name.startswith(SLICE_PREFIX)]


def select_slice(cases: pl.DataFrame, name: str) -> pl.Expr:
    """Return each case's value of the slice `name`. Raise InputError if `cases` has no such slice."""
    if to_slice_column(name) not in cases:
        known_names = [column.removeprefix(SLICE_PREFIX) for column in list_slice_columns(cases.columns)]
        message = f"no case has a slice named {quote_text(name)}. {suggest_name(name, known_names)}"
        raise InputError(message, code="unknown_slice")
    return col(to_slice_column(name)).fill_null("")


def filter_slices(cases: pl.DataFrame, where: Iterable[tuple[str, str]]) -> pl.DataFrame:
    """Return the cases that have each slice name and value in `where`. Raise InputError if there are none."""
    for name, value in where:
        slice_value = select_slice(cases, name)
        matching = cases.filter(slice_value == value)
        if matching.is_empty():
            known_values = cases.select(slice_value.unique().cast(pl.String).sort()).to_series()
            message = f"no case has {quote_text(value)} as its {quote_text(name)}. {suggest_name(value, known_values)}"
            raise InputError(message, code="unknown_slice")
        cases = matching
    return cases


def add_slice_weights(cases: pl.DataFrame, name: str) -> pl.DataFrame:
    """Add `slice`, each case's value of the slice `name`, and `weight`, which has the same total in every slice."""
    slice_value = select_slice(cases, name)
    weight = pl.len() / (slice_value.n_unique() * pl.len().over(slice_value))
    return cases.with_columns(slice=slice_value, weight=weight)


def compute_macro_mean(cases: pl.DataFrame, value: pl.Expr) -> float | None:
    """Return the mean of each slice's mean `value`. `cases` must come from `add_slice_weights`."""
    means = cases.select("slice", value=value).drop_nulls().group_by("slice").agg(col("value").sort().mean())
    return compute_mean(means["value"])


def summarize_with_slices(
    cases: pl.DataFrame, spec: MetricSpec, summarize_rows: Callable[[RowSelection], SampleSummary]
) -> SampleSummary:
    """Return the summary of all `cases`, with that of each slice unless `spec` averages over slices."""
    if spec.average_over:
        return summarize_rows(ALL_ROWS)
    slices = []
    for column in list_slice_columns(cases.columns):
        values, row_indices = cases[column].to_frame("value").with_row_index().group_by("value").agg("index")
        for value, indices in zip(values, row_indices, strict=True):
            summary = summarize_rows(indices.to_numpy().astype(np.intp))
            slices.append((column.removeprefix(SLICE_PREFIX), value or "", summary))
    return replace(summarize_rows(ALL_ROWS), slices=tuple(sorted(slices, key=lambda part: part[:2])))
