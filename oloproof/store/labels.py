"""People's labels: one immutable Parquet file for each imported sheet, and a marker for each time they were shown."""

import io
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime

import msgspec
import polars as pl

from oloproof.errors import ReadOnlyError
from oloproof.store import records, removals
from oloproof.store.directory import FORMAT, LABELS_REPAIR_ADVICE, Store

SCHEMA = pl.Schema(
    {
        "run_id": pl.String(),
        "criterion": pl.String(),
        "case_id": pl.String(),
        "trial": pl.String(),
        "labelled_by": pl.String(),
        "blind": pl.Boolean(),
        "value": pl.Float64(),
        "copied_from": pl.String(),
        "labelled_at": pl.Datetime("us"),
        "paired_draw": pl.String(),
        "is_extra": pl.Boolean(),
        "is_identical": pl.Boolean(),
    }
)
"""A row with no value is a case that was drawn and not labelled. `copied_from` is the run that people first saw.

`paired_draw` is null unless the sample is not uniform, because it was drawn for the change between two runs. Then a
case `is_extra` if only oversampling drew it, and `is_identical` if both runs answered alike, so that it needs no label.
"""
ANSWER = ("case_id", "trial")
"""The columns that identify one answer within a run and criterion."""
_LABEL_KEY = ("run_id", "criterion", *ANSWER, "labelled_by", "blind", "paired_draw", "is_extra", "is_identical")


def load_labels(store: Store) -> pl.DataFrame:
    """Return each person's newest label of each answer, with the time of their first. A blank replaces no label."""
    label_removals = [removal for removal in removals.read_removals(store) if removal.sheets]
    sheets = []
    for name, data in store.read_checksummed("labels", ".parquet", LABELS_REPAIR_ADVICE):
        sheet = _apply_schema(pl.read_parquet(data))
        removed_ids = [removal.run_id for removal in label_removals if name in removal.sheets]
        sheets.append(sheet.filter(~pl.col("run_id").is_in(removed_ids)) if removed_ids else sheet)
    if len(sheets) < 2:
        return sheets[0] if sheets else SCHEMA.to_frame()
    first_time = pl.when(pl.col("value").is_not_null()).then("labelled_at").min().alias("labelled_at")
    return pl.concat(sheets).group_by(_LABEL_KEY).agg(pl.col("value", "copied_from").drop_nulls().last(), first_time)


def add_labels(store: Store, labels: pl.DataFrame) -> int:
    """Store the rows of `labels` that change anything, and return how many of those have a value."""
    stored, labels = load_labels(store), _apply_schema(labels)
    is_blank = pl.col("value").is_null()
    new_labels = pl.concat(
        [
            labels.filter(~is_blank).join(stored, on=[*_LABEL_KEY, "value"], how="anti", nulls_equal=True),
            labels.filter(is_blank).join(stored, on=_LABEL_KEY, how="anti", nulls_equal=True),
        ]
    )
    if new_labels.height:
        now, buffer = store.get_next_timestamp("labels"), io.BytesIO()
        new_labels.with_columns(pl.col("labelled_at").fill_null(now.replace(tzinfo=None))).write_parquet(
            buffer, compression_level=1, metadata={"oloproof_format": str(FORMAT)}
        )
        with store.hold_lock():
            records.require_imported(store, new_labels["run_id"].unique())
            store.write_timestamped("labels", now, ".parquet", buffer.getvalue())
    return new_labels["value"].count()


def mark_shown(store: Store, criteria: Iterable[str]) -> None:
    """Record that someone has now seen where the judge and people disagree under each of `criteria`."""
    now = store.get_next_timestamp("labels")
    if shown_times := dict.fromkeys(criteria, now.replace(tzinfo=None)):
        with suppress(ReadOnlyError):
            store.write_timestamped("labels", now, ".shown", msgspec.json.encode(shown_times))


def load_shown_times(store: Store) -> dict[str, datetime]:
    """Return the latest time at which each criterion's disagreements were shown."""
    shown_times: dict[str, datetime] = {}
    for _, data in store.read_checksummed("labels", ".shown", "Restore it from a copy, or delete it."):
        shown_times |= msgspec.json.decode(data, type=dict[str, datetime])
    return shown_times


def _apply_schema(labels: pl.DataFrame) -> pl.DataFrame:
    """Return `labels` with the columns of `SCHEMA`, in order. Format 1 lacks some, which are then null."""
    return pl.concat([SCHEMA.to_frame(), labels], how="diagonal").select(SCHEMA.names())
