"""The fields of a Braintrust span that are decoded."""

from typing import Any, TypedDict

import msgspec

from oloproof.ingest.record_batches import JsonNonObject


class SpanAttributes(msgspec.Struct, gc=False):
    name: str | None = None
    type: str | None = None
    purpose: Any = None


class SpanMetrics(msgspec.Struct, gc=False):
    start: Any = None
    end: Any = None
    tokens: Any = None
    prompt_tokens: Any = None
    completion_tokens: Any = None
    estimated_cost: Any = None
    cached: Any = None


class _SdkMetadata(TypedDict, total=False):
    scorer_errors: Any


class Span(msgspec.Struct, gc=False):
    id: str
    root_span_id: str
    version: str | int = msgspec.field(name="_xact_id", default=0)
    created: str | None = None
    span_parents: list[str] | None = None
    origin: dict[str, Any] | None = None
    input: Any = None
    expected: Any = None
    scores: dict[str, Any] | None = None
    error: Any = None
    span_attributes: SpanAttributes | None = None
    metadata: _SdkMetadata | None = None
    classifications: dict[str, Any] | None = None
    metrics: SpanMetrics | JsonNonObject = None


class SpanWithMetadata(Span, gc=False):
    metadata: Any = None
    tags: Any = None
