"""Inspect's reduced scores, which combine the epochs of a sample by a reducer such as `max` or `pass_at_2`."""

import re

import polars as pl

from oloproof.importers.inspect.log_reader import Log
from oloproof.ingest.queries import collect_distinct
from oloproof.ingest.record_batches import build_frame

col = pl.col
_REDUCTION_SCHEMA = {"array_path": pl.String, "scorer": pl.String, "reducer": pl.String}
_UNLIMITED_FAILURES = 1 << 31


def scan_reduced_scores(origin: str, log: Log) -> pl.LazyFrame:
    """Return the reduced scores by `id` and `reducer`, except means that the log's own samples already give."""
    reductions = []
    for path, scorer in log.header.items():
        reduction_path = path.removesuffix(".scorer")
        if reduction_path != path:
            reducer = log.header.get(f"{reduction_path}.reducer", "mean")
            if reducer != "mean" or not log.samples.record_count:
                reductions.append((f"{reduction_path}.samples", scorer, reducer))
    return (
        log.reductions.scan_results()
        .drop("scorer")
        .join(log.reductions.scan_attempts().drop_nulls("id"), on="attempt", maintain_order="left")
        .join(build_frame(origin, _REDUCTION_SCHEMA, reductions).lazy(), on="array_path", maintain_order="left")
        .select("id", "scorer", "key", "word", "reducer", "score")
    )


def mask_incomplete_reductions(rows: pl.LazyFrame, epochs: int, rescaled_names: list[str]) -> pl.LazyFrame:
    """Set a reduced score to null if an unscored epoch, which Inspect skips, could have changed it.

    `rows` has the scores of all `epochs`, with a null `reducer`, and the reduced scores. `rescaled_names` are the
    metrics with a scale from --scale, on which 1 need not be the maximum.
    """
    is_epoch = col("reducer").is_null()
    epoch_counts = (
        rows.filter(is_epoch, ~col("failed"))
        .group_by("id", "metric")
        .agg(scored_count=col("score").count(), passed_count=(col("score") == 1).sum().cast(pl.Int64))
    )
    reducers = collect_distinct(rows, "reducer")["reducer"].drop_nulls()
    allowed_failures = col("reducer").replace_strict(
        {reducer: _count_allowed_failures(reducer) for reducer in reducers}, default=0, return_dtype=pl.Int64
    )
    is_certain_maximum = (
        (col("score") == 1) & (epochs - col("passed_count") <= allowed_failures) & ~col("name").is_in(rescaled_names)
    )
    score = pl.when(is_epoch | (col("scored_count") >= epochs) | is_certain_maximum).then("score")
    return rows.join(epoch_counts, on=["id", "metric"], how="left", maintain_order="left").with_columns(score=score)


def _count_allowed_failures(reducer: str) -> int:
    """Return how many epochs can fail while `reducer` still gives 1."""
    if match := re.fullmatch(r"pass_at_(\d{1,9})", reducer):
        return int(match[1]) - 1
    return _UNLIMITED_FAILURES if reducer == "max" else 0
