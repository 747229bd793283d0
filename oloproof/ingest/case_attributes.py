"""Validating the attributes of a case, which are its group, slices and digests, across all rows of a run."""

from collections.abc import Iterable, Mapping, Sequence

import polars as pl

from oloproof import limits
from oloproof.io.error_collector import MAX_SHOWN_ERRORS, ErrorCollector
from oloproof.io.header import TOO_MANY_SLICES
from oloproof.model.columns import DIGEST_COLUMNS, SLICE_PREFIX
from oloproof.safe_text import quote_text

col = pl.col
_SLICE_REMEDY = "Give each case one of a few categories, or remove the column. Related cases go under 'group'."


def select_attribute_names(names: Iterable[str]) -> list[str]:
    return [name for name in names if name in ("group", *DIGEST_COLUMNS) or name.startswith(SLICE_PREFIX)]


def validate_slices(rows: pl.LazyFrame, first_lines: Mapping[str, int], errors: ErrorCollector) -> None:
    """Check that each slice column in `first_lines` holds categories. No message shows a value: it may be content."""
    slice_names = sorted((name for name in first_lines if name.startswith(SLICE_PREFIX)), key=first_lines.__getitem__)
    if len(slice_names) > limits.SLICES:
        errors.stop(first_lines[slice_names[limits.SLICES]], TOO_MANY_SLICES, code="limit_exceeded")
    for name in slice_names:
        _validate_slice(rows.filter(col(name).is_not_null()), name, errors)


def _validate_slice(rows: pl.LazyFrame, name: str, errors: ErrorCollector) -> None:
    """Check the slice `name` over the `rows` that fill it. Counting empty cells would let sparse content pass."""
    case_hash = col("case_id").hash()
    values = (
        rows.group_by(name)
        .agg(col("line").min(), has_one_case=case_hash.min() == case_hash.max())
        .drop(name)
        .sort("line")
        .head(limits.SLICE_VALUES + 1)
        .collect()
    )
    if values.height > limits.SLICE_VALUES:
        errors.stop(
            values["line"][-1],
            f"{quote_text(name)} is past the limit of {limits.SLICE_VALUES:,} values, so it may hold ids or "
            f"content. {_SLICE_REMEDY}",
            code="slice_holds_content",
        )
    singleton_count = int(values["has_one_case"].sum())
    if 2 * singleton_count <= limits.SLICE_TELLING_CASES:
        return
    case_count = rows.select(col("case_id").n_unique()).collect().item()
    if limits.SLICE_TELLING_CASES <= case_count < 2 * singleton_count:
        errors.add(
            values["line"][0],
            f"{quote_text(name)} looks like an id or content, not a category: {singleton_count:,} of the "
            f"{case_count:,} cases that have a value share it with no other. {_SLICE_REMEDY}",
            code="slice_holds_content",
        )


def _get_declared_value(name: str) -> pl.Expr:
    """Return what a row declares for the attribute `name`: its cell, "" for none, or null if it declares nothing.

    A row with no value may leave the cell empty, as tools do when a case errors. In other rows empty means none,
    except that any row may leave a digest to the case's other rows.
    """
    if name in DIGEST_COLUMNS:
        return col(name)
    return pl.coalesce(name, pl.when(col("value").is_not_null()).then(pl.lit("")))


def fill_attributes(rows: pl.LazyFrame, names: Sequence[str], errors: ErrorCollector) -> pl.LazyFrame:
    """Return `rows` with the attributes `names` filled in from the other rows of each case.

    A case whose rows declare different values is added to `errors`.
    """
    declared_rows = rows.select("line", "case_id", *(_get_declared_value(name) for name in names))
    has_conflict = pl.any_horizontal(col(name).min() != col(name).max() for name in names).fill_null(False)
    has_omission = pl.any_horizontal((col(name).null_count() > 0) & (col(name).max() != "") for name in names)
    cases = (
        declared_rows.group_by("case_id")
        .agg(col("line").min(), col(names).max(), has_conflict=has_conflict, has_omission=has_omission)
        .filter(col("has_conflict") | col("has_omission"))
        .collect()
    )
    conflicting_ids = cases.filter("has_conflict").sort("line")["case_id"]
    if conflicting_ids.len():
        is_shown = col("case_id").is_in(conflicting_ids.head(MAX_SHOWN_ERRORS).implode())
        for case_rows in declared_rows.filter(is_shown).collect().partition_by("case_id"):
            _report_conflict(case_rows, names, errors)
        errors.add_unlisted(conflicting_ids.len())
    attributes = cases.select("case_id", col(names).replace("", None))
    return rows.update(attributes.lazy(), on="case_id", maintain_order="left")


def _report_conflict(case_rows: pl.DataFrame, names: Sequence[str], errors: ErrorCollector) -> None:
    """Add an error for the first of the attributes `names` that has two declared values in `case_rows`."""
    for name in names:
        first_rows = case_rows.drop_nulls(name).unique(name, keep="first", maintain_order=True).head(2)
        if first_rows.height > 1:
            first_line, line = first_rows["line"]
            conflict = "is in two groups" if name == "group" else f"has two values of {quote_text(name)}"
            hint = ", and an empty cell beside a value counts as one" if "" in first_rows[name] else ""
            errors.add(
                line,
                f"the case {quote_text(case_rows['case_id'][0])} {conflict}: this row differs from "
                f"{errors.format_location(first_line)}{hint}. Write the same on all of a case's rows; if these are "
                "two cases, give them two ids.",
                code="inconsistent_case",
            )
            return
