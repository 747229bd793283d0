"""A score and the verdict that a threshold derives from it, as in Azure's `x_score`, `x_threshold` and `x_result`."""

from typing import NamedTuple

import polars as pl

from oloproof.importers.table.table import Table
from oloproof.ingest.judge_versions import digest_parts

_VERDICT_SUFFIXES = ("_result", "_passed", "_pass")


class ThresholdFields(NamedTuple):
    """The fields of one evaluator. The first of `scores` and of `verdicts` is the main one, which the others repeat."""

    scores: list[str]
    verdicts: list[str]
    threshold: str | None


def find_threshold_fields(table: Table, field: str) -> ThresholdFields | None:
    """Return the fields of the evaluator that has `field` as its score or its verdict, or None if it has no verdict."""
    for suffix in ("", "_score", *_VERDICT_SUFFIXES):
        stem = field.removesuffix(suffix)
        verdicts = [stem + suffix for suffix in _VERDICT_SUFFIXES if stem + suffix in table.fields]
        if verdicts:
            scores = [name for name in (stem, f"{stem}_score") if name in table.fields]
            threshold = f"{stem}_threshold"
            return ThresholdFields(scores, verdicts, threshold if threshold in table.fields else None)
    return None


def _read_numbers(table: Table, field: str) -> pl.Series:
    return table.parse_metric(field, table.read_field(field), is_requested=True).values


def mark_unscored(table: Table, fields: ThresholdFields) -> pl.Series:
    """Return whether each row lacks the score that its verdict derives from, as when the judge failed."""
    scores = pl.DataFrame([_read_numbers(table, name).alias(name) for name in fields.scores])
    return scores.select(pl.all_horizontal(pl.all().is_null())).to_series()


def digest_thresholds(table: Table, threshold_field: str) -> pl.Series:
    """Return each row's threshold as part of a judge version."""
    thresholds = _read_numbers(table, threshold_field)
    digests = {value: digest_parts(threshold=value) for value in thresholds.drop_nulls().unique()}
    return thresholds.replace_strict(digests, default=None, return_dtype=pl.String)


def infer_direction(table: Table, score_field: str, verdict_field: str, threshold_field: str) -> pl.Series:
    """Return whether each row shows that a lower score is better: it passes below its threshold, or fails above it."""
    margins = _read_numbers(table, score_field) - _read_numbers(table, threshold_field)
    is_lower_better = (margins < 0) == (_read_numbers(table, verdict_field) == 1)
    return is_lower_better.set(margins.eq_missing(0), None)
