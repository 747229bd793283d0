"""The latency, cost and tokens of an Inspect sample before it was scored.

Inspect's totals include the scorers' time and the graders' model calls. Only a sample's events separate them.
"""

from typing import Any

import msgspec
import polars as pl

from oloproof.importers.inspect.scorers import TEXT_MATCHERS, list_scorer_paths
from oloproof.ingest.record_batches import RecordBatchBuilder, Row, to_finite_float

col = pl.col
TIMING_SCHEMA = {
    "total_time": pl.Float64,
    "solver_time": pl.Float64,
    "turn_count": pl.Float64,
    "is_cached": pl.Boolean,
    "failed_before_reply": pl.Boolean,
}
MODEL_SCHEMA = {"model": pl.String, "tokens": pl.Float64, "cost": pl.Float64, "excludes_graders": pl.Boolean}
_MODEL_TABLE = 2


class _ModelUsage(msgspec.Struct, gc=False):
    total_tokens: float | None = None
    total_cost: float | None = None


class _ModelOutput(msgspec.Struct, gc=False):
    usage: _ModelUsage | None = None


class _Event(msgspec.Struct, gc=False):
    event: Any = None
    type: Any = None
    working_start: Any = None
    model: Any = None
    cache: Any = None
    output: _ModelOutput | str | list[Any] | None = None


class SampleUsage(msgspec.Struct, gc=False, kw_only=True):
    error: Any = None
    total_time: float | None = None
    working_time: float | None = None
    turn_count: float | None = None
    model_usage: dict[str, _ModelUsage] | None = None
    role_usage: dict[str, _ModelUsage] | None = None
    events: list[_Event] | None = None


def find_scoring_index(events: list[_Event]) -> int:
    """Return the index of the event at which scoring began, or the number of `events` if it never did."""
    return next((index for index, event in enumerate(events) if event.type in ("scorers", "scorer")), len(events))


def flatten_usage(sample: SampleUsage) -> tuple[Row, list[Row]]:
    """Return a row of `TIMING_SCHEMA`, and a row of `MODEL_SCHEMA` for each model, less the graders' known share."""
    # Working time excludes waits for a connection or a rate limit, which come from running many samples at once.
    total_time = to_finite_float(sample.total_time if sample.working_time is None else sample.working_time)
    solver_time = total_time
    model_usage, events = sample.model_usage or {}, sample.events
    grader_calls: list[tuple[str, _ModelUsage]] = []
    if events:
        scoring_index = find_scoring_index(events)
        scoring_events = events[scoring_index:]
        scoring_start = to_finite_float(scoring_events[0].working_start) if scoring_events else None
        if total_time is not None and scoring_start is not None:
            solver_time = min(max(scoring_start, 0), total_time)
        is_cached = any(event.cache == "read" for event in events[:scoring_index])
        for event in scoring_events:
            if event.cache != "read" and isinstance(event.output, _ModelOutput) and event.output.usage:
                grader_calls.append((event.model, event.output.usage))
    else:
        # A reply from the cache counts as a turn and records no usage.
        is_cached = bool(sample.turn_count and not model_usage)
        if len(model_usage) == 1 and sample.role_usage and "grader" in sample.role_usage:
            grader_calls.append((next(iter(model_usage)), sample.role_usage["grader"]))
    model_rows: list[Row] = []
    for model, totals in model_usage.items():
        tokens, cost = totals.total_tokens, totals.total_cost
        if deductions := [call for grader_model, call in grader_calls if grader_model == model]:
            if tokens:
                tokens = max(tokens - sum(call.total_tokens or 0 for call in deductions), 0)
            if cost:
                cost = max(round(cost - sum(call.total_cost or 0 for call in deductions), 12), 0)
            if not tokens:
                continue
        model_rows.append((model, tokens, cost, bool(events)))
    failed_before_reply = bool(sample.error and not model_usage)
    return (total_time, solver_time, sample.turn_count, is_cached, failed_before_reply), model_rows


def _has_only_text_matchers(header: dict[str, Any]) -> bool:
    """Return whether every scorer is a built-in text comparison, which takes no time and calls no model."""
    names = {header[f"{path}.name"].removeprefix("inspect_ai/") for path in list_scorer_paths(header)}
    return bool(names) and names <= TEXT_MATCHERS


def needs_events(summaries: RecordBatchBuilder, header: dict[str, Any]) -> bool:
    """Return whether the usage in `summaries` could hide a scorer's share, another model's share or a cached reply."""
    has_reply = ~col("failed_before_reply")
    sample_counts = summaries.scan_attempts().select(
        timed_count=col("total_time").count(),
        replied_count=has_reply.sum(),
        has_several_turns=(has_reply & (col("turn_count") > 1).fill_null(True)).any(),
    )
    model_counts = summaries.scan_table(_MODEL_TABLE).select(
        usage_count=pl.len(), has_other_model=(col("model") != header.get("eval.model", "")).any()
    )
    timed_count, replied_count, has_several_turns = sample_counts.collect().row(0)
    usage_count, has_other_model = model_counts.collect().row(0)
    if not usage_count and not timed_count:
        return False
    return bool(
        has_several_turns or has_other_model or usage_count != replied_count or not _has_only_text_matchers(header)
    )


def scan_samples_with_amounts(samples: RecordBatchBuilder, header: dict[str, Any]) -> pl.LazyFrame:
    """Return the attempts of `samples` with `latency`, `cost` and `tokens`, which are null after a cached reply."""
    is_solver = col("excludes_graders") | (col("model") == header.get("eval.model", ""))
    sums = [pl.when(~col(name).has_nulls()).then(col(name).sum()).alias(name) for name in ("cost", "tokens")]
    totals = samples.scan_table(_MODEL_TABLE).filter(is_solver).group_by("attempt").agg(sums)
    return (
        samples.scan_attempts()
        .join(totals, on="attempt", how="left", maintain_order="left")
        .with_columns(latency="total_time" if _has_only_text_matchers(header) else "solver_time")
        .with_columns(pl.when(~col("is_cached")).then(col("latency", "cost", "tokens")))
    )
