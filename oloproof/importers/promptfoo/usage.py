"""The latency, cost and tokens of one promptfoo result. promptfoo often writes 0 for unknown, which becomes null."""

from typing import Any

import msgspec
import polars as pl

from oloproof.importers.promptfoo.failures import NOT_STARTED_ERROR
from oloproof.ingest.amounts import sum_tokens
from oloproof.ingest.record_batches import JsonNonObject, Row, to_finite_float

USAGE_SCHEMA = {"latency_ms": pl.Float64, "cost": pl.Float64, "tokens": pl.Float64}


class _TokenUsage(msgspec.Struct, gc=False):
    total: Any = None
    prompt: Any = None
    completion: Any = None


class Response(msgspec.Struct, rename="camel", gc=False):
    cached: Any = None
    cost: Any = None
    error: Any = None
    output: Any = None
    token_usage: _TokenUsage | JsonNonObject = None


def flatten_usage(response: Response | JsonNonObject, latency_ms: Any, cost: Any, error: Any) -> Row:
    """Return a row of `USAGE_SCHEMA` from these fields of a result, which exclude the grader's tokens and cost."""
    latency_ms, cost = to_finite_float(latency_ms), to_finite_float(cost) or None
    if not isinstance(response, Response):
        # A provider that raised was not timed, and a test that never started has the whole evaluation's duration.
        is_timed = latency_ms and not str(error).startswith(NOT_STARTED_ERROR)
        return latency_ms if is_timed else None, cost, None
    usage, tokens = response.token_usage, None
    if isinstance(usage, _TokenUsage):
        tokens = to_finite_float(usage.total) or sum_tokens(usage.prompt, usage.completion) or None
    if response.cached:
        return None, cost, tokens
    return latency_ms, cost or to_finite_float(response.cost), tokens
