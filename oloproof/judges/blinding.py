"""Detecting labels that were changed towards the judge after its disagreements were shown."""

from datetime import datetime

import polars as pl

from oloproof.judges.answers import join_judge_values
from oloproof.judges.label_repository import LabelRepository
from oloproof.model.run import RunImport
from oloproof.store.labels import ANSWER

col = pl.col
_TOLERANCE = 1e-9


def mark_unblinded_labels(
    labels: pl.DataFrame, repository: LabelRepository, run: RunImport, criterion_name: str, shown_at: datetime | None
) -> pl.DataFrame:
    """Return `labels` with `blind` false for each new label that is closer to the judge than the earlier ones were.

    This applies to answers that had a blind label at `shown_at`, the last time that disagreements were shown. It
    applies to every labeller, since anyone may have seen them. A label that moves away from the judge stays blind.
    """
    if shown_at is None:
        return labels
    earlier_labels = repository.find_labels(run, criterion_name)
    if earlier_labels is None:
        return labels
    earlier_labels = earlier_labels.filter("blind").drop_nulls("value")
    shown = earlier_labels.group_by(ANSWER).agg(col("labelled_at").min(), shown_value=col("value").mean())
    shown = join_judge_values(shown.filter(col("labelled_at") <= shown_at), repository.load_trials(run, criterion_name))
    unchanged = earlier_labels.select(*ANSWER, "labelled_by", "value", unchanged=True).unique()
    rows = labels.join(shown.select(*ANSWER, "shown_value", "judge"), on=ANSWER, how="left", nulls_equal=True)
    rows = rows.join(unchanged, on=[*ANSWER, "labelled_by", "value"], how="left", nulls_equal=True)
    is_closer = (col("value") - col("judge")).abs() < (col("shown_value") - col("judge")).abs() - _TOLERANCE
    is_unblinded = (is_closer & col("unchanged").is_null()).fill_null(False)
    return rows.with_columns(col("blind") & ~is_unblinded).select(labels.columns)
