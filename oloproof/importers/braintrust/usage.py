"""The latency, cost and tokens of each Braintrust case, from the spans of its task and never those of its scorers."""

from collections.abc import Sequence

import polars as pl

from oloproof.importers.braintrust.spans import Span, SpanMetrics
from oloproof.ingest.amounts import sum_tokens
from oloproof.ingest.record_batches import Row, to_finite_float

col = pl.col
USAGE_SCHEMA = {
    "trace": pl.String,
    "role": pl.String,
    "start": pl.Float64,
    "end": pl.Float64,
    "tokens": pl.Float64,
    "cost": pl.Float64,
    "is_cached": pl.Boolean,
}
_GRADER_TYPES = ("score", "classifier")


def flatten_usage(span: Span) -> Sequence[Row]:
    """Return one row of `USAGE_SCHEMA`, or no rows if `span` has no metrics or belongs to a grader."""
    attributes, metrics = span.span_attributes, span.metrics
    if attributes and (attributes.type in _GRADER_TYPES or attributes.purpose == "scorer"):
        return ()
    if not isinstance(metrics, SpanMetrics):
        return ()
    name, span_type = (attributes.name, attributes.type) if attributes else (None, None)
    role = None
    if not span.span_parents:
        # The root that `Eval` creates lasts until the scorers end, so it does not measure the task.
        role = None if name == "eval" else "root"
    elif name == span_type == "task":
        role = "task"
    elif span_type == "llm":
        role = "llm"
    tokens = to_finite_float(metrics.tokens) or sum_tokens(metrics.prompt_tokens, metrics.completion_tokens)
    cost, is_cached = to_finite_float(metrics.estimated_cost), bool(metrics.cached)
    if is_cached:
        tokens, cost = tokens or None, cost or None
    start, end = to_finite_float(metrics.start), to_finite_float(metrics.end)
    return [(span.root_span_id, role, start, end, tokens, cost, is_cached)]


def aggregate_usage(usage: pl.DataFrame) -> pl.DataFrame:
    """Return the `latency`, `cost` and `tokens` of each `trace`, from rows of `USAGE_SCHEMA`.

    The frame is eager so that floating-point sums follow the row order, and are the same in every run.
    """
    role, duration = col("role"), col("end") - col("start")
    if usage["trace"].n_unique() == usage.height:
        latency = pl.when(role.is_in(["task", "root"]), ~col("is_cached")).then(duration)
        return usage.select("trace", "tokens", "cost", latency=latency)
    task_end = pl.when(role == "task", duration > 0).then("end").max().over("trace")
    # Older SDKs do not mark a scorer's model calls, which start after the task has ended.
    usage = usage.remove(col("start") >= task_end)
    # A parent span may repeat the totals of its model calls, so it counts only if no call reports tokens.
    is_call = (role == "llm").fill_null(False)
    is_counted = is_call | ~(is_call & col("tokens").is_not_null()).any().over("trace")
    usage = usage.with_columns(
        pl.when(is_counted).then(col("tokens", "cost")).name.keep(),
        task_duration=pl.when(role == "task").then(duration),
        root_duration=pl.when(role == "root").then(duration),
        is_unpriced=is_call & col("tokens").is_not_null() & col("cost").is_null(),
    )
    totals = usage.group_by("trace").agg(
        col("task_duration", "root_duration", "is_cached", "is_unpriced").max(),
        col("tokens", "cost").sum(),
        col("tokens", "cost").min().name.prefix("min_"),
    )
    return totals.select(
        "trace",
        tokens=pl.when(col("min_tokens") >= 0).then("tokens"),
        cost=pl.when(col("min_cost") >= 0, ~col("is_unpriced")).then("cost"),
        latency=pl.when(~col("is_cached")).then(pl.coalesce("task_duration", "root_duration")),
    )
