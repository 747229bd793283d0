"""The group and the slices of each labelled case."""

from collections.abc import Sequence

import polars as pl

from oloproof.model.columns import SLICE_PREFIX
from oloproof.model.run import Run
from oloproof.store import runs

col = pl.col

UNIT_ID = pl.coalesce("group", "key")
"""After `number_groups`, a case's independent unit: its group, or the case itself if it has no group."""


def load_attributes(run: Run, criterion_name: str) -> pl.DataFrame:
    """Return `case_id`, `group` and the slice columns of each case under one criterion.

    If `run` has neither groups nor slices, the frame has no rows and only `case_id`.
    """
    column_names = [name for name in run.columns if name == "group" or name.startswith(SLICE_PREFIX)]
    if not column_names:
        return pl.DataFrame(schema={"case_id": pl.String})
    rows = runs.scan_run(run).filter(criterion=criterion_name).select("case_id", col(column_names).cast(pl.String))
    if "trial" in run.columns:
        rows = rows.unique("case_id")
    return rows.collect()


def join_attributes(rows: pl.DataFrame, attribute_frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Add each case's group and slices to `rows`, taking the first non-null value in `attribute_frames`."""
    for attributes in attribute_frames:
        if attributes.width == 1:
            continue
        common_names = [name for name in attributes.columns if name != "case_id" and name in rows]
        rows = rows.join(attributes, on="case_id", how="left", maintain_order="left")
        rows = rows.with_columns(pl.coalesce(name, f"{name}_right") for name in common_names)
        rows = rows.drop(f"{name}_right" for name in common_names)
    return rows


def number_groups(rows: pl.DataFrame) -> pl.DataFrame:
    """Replace each group's name by a number from 1, and add a unique negative `key` to each row."""
    if "group" not in rows:
        return rows
    return rows.with_columns(col("group").rank("dense").cast(pl.Int64), key=-1 - pl.int_range(pl.len()))


def count_groups(rows: pl.DataFrame) -> int | None:
    """Return the number of groups, counting each ungrouped row as one, or None if no row has a group."""
    if "group" not in rows or not rows["group"].count():
        return None
    return rows["group"].drop_nulls().n_unique() + rows["group"].null_count()
