"""The importer of Braintrust's experiment events, from a file or from the SDK. Each root span is an attempt."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

import msgspec
import polars as pl

from oloproof.errors import InputError
from oloproof.importers.braintrust.spans import Span, SpanWithMetadata
from oloproof.importers.braintrust.usage import USAGE_SCHEMA, aggregate_usage, flatten_usage
from oloproof.importers.content.fields import get_path_value
from oloproof.importers.content.records import CaseContent, ContentByAttempt, ContentRequest, RecordSelector
from oloproof.importers.export_files import ExportFiles
from oloproof.importers.json_document import is_json_matching
from oloproof.ingest.amounts import declare_amounts
from oloproof.ingest.case_ids import IDENTITY_SCHEMA, contains_content, derive_identity, digest_content
from oloproof.ingest.column_mapping import ColumnMapping
from oloproof.ingest.metadata_fields import MetadataFields
from oloproof.ingest.metric_column import MetricColumn
from oloproof.ingest.metric_names import is_name, to_safe_name
from oloproof.ingest.options import ImportOptions
from oloproof.ingest.queries import collect_distinct
from oloproof.ingest.record_batches import BATCH_RECORDS, FlatRecord, RecordBatchBuilder, Row, to_finite_float
from oloproof.safe_text import escape_controls

col = pl.col
_SPAN_SCHEMA = {"id": pl.String, "version": pl.String}
_ROOT_SCHEMA = {
    **IDENTITY_SCHEMA,
    "trace": pl.String,
    "created": pl.String,
    "failed": pl.Boolean,
    "input_digest": pl.String,
    "reference_digest": pl.String,
}
_SCORE_SCHEMA = {"trace": pl.String, "metric": pl.String, "score": pl.Float64, "span_failed": pl.Boolean}
_ROOT_TABLE, _SCORE_TABLE, _USAGE_TABLE = 1, 2, 3
_REASON_PATHS = ("metadata.rationale", "metadata.reason", "metadata.reasoning", "metadata.explanation", "error")
_JUDGE_PATHS = ("scores", "classifications", "comments", "audit_data", "metadata.scorer_errors")


class _SpanBuilder(RecordBatchBuilder):
    """Flattens spans into four tables: every span, the root spans, the scores and the usage."""

    def __init__(self, origin: str, options: ImportOptions) -> None:
        self.fields = MetadataFields(origin, options)
        schemas = _SPAN_SCHEMA, _ROOT_SCHEMA | self.fields.schema, _SCORE_SCHEMA, USAGE_SCHEMA
        super().__init__(origin, SpanWithMetadata if self.fields else Span, self._flatten_span, *schemas)
        self.renaming_scorers: set[str] = set()
        """The scorers that return their scores under other names than their own."""
        self.classifiers: set[str] = set()

    def _flatten_span(self, span: Span) -> FlatRecord:
        scores, attributes = span.scores or {}, span.span_attributes
        roots: list[Row] = []
        if not span.span_parents:
            roots.append(self._flatten_root(span))
            if isinstance(span.metadata, dict) and isinstance(errors := span.metadata.get("scorer_errors"), dict):
                # An error handler puts zeros on the root. A real score is on the scorer's own span.
                scores = scores | dict.fromkeys(errors)
        elif attributes and attributes.type == "score" and attributes.name and attributes.name not in scores:
            if span.error:
                scores = scores | {attributes.name: None}
            elif scores:
                self.renaming_scorers.add(attributes.name)
        score_rows: list[Row] = []
        for metric, score in scores.items():
            score_rows.append((span.root_span_id, metric, to_finite_float(score), bool(span.error)))
        return (span.id, str(span.version)), roots, score_rows, flatten_usage(span)

    def _flatten_root(self, root: Span) -> Row:
        if root.classifications:
            self.classifiers.update(root.classifications)
        row: Row = *_derive_root_identity(root), root.root_span_id, root.created, bool(root.error)
        row += digest_content(root.input), digest_content(root.expected)
        if isinstance(root, SpanWithMetadata):
            row += self.fields.extract_cells(metadata=root.metadata, tags=root.tags)
        return row


def _derive_root_identity(root: Span) -> tuple[str | None, str]:
    record_id = root.origin.get("id") if root.origin else None
    if not record_id or not isinstance(record_id, str):
        return derive_identity(None, root.input)
    if (" " in record_id or "?" in record_id) and (not is_name(record_id) or contains_content(record_id, root.input)):
        return derive_identity(None, record_id)
    # A dataset record keeps its id when it is edited, so its input is not part of its identity.
    return derive_identity(record_id, None)


def _find_stale_spans(spans: pl.LazyFrame) -> pl.Series:
    """Return the `attempt` of each span that has a newer version, since a later page can repeat a span."""
    repeated_ids = spans.group_by("id").len().filter(col("len") > 1).collect()
    if repeated_ids.is_empty():
        return pl.Series(dtype=pl.UInt32)
    copies = spans.join(repeated_ids.lazy(), on="id", how="semi").collect()
    # A version is a decimal number of any length.
    newest_first = copies.sort(col("version").str.len_bytes(), "version", "attempt", descending=[True, True, False])
    return newest_first.filter(~col("id").is_first_distinct())["attempt"]


def _build_mapping(origin: str, builder: _SpanBuilder) -> ColumnMapping:
    is_current = ~col("attempt").is_in(_find_stale_spans(builder.scan_attempts()).implode())
    roots = builder.scan_table(_ROOT_TABLE).filter(is_current)
    traces = roots.select("attempt", "trace", "failed").collect()
    if traces.is_empty():
        raise InputError(
            f"{origin}: has no cases. Check that the experiment ran, and export it with its root spans.",
            code="no_cases",
        )
    scores = builder.scan_table(_SCORE_TABLE).filter(is_current).drop("attempt")
    scores = scores.join(traces.lazy(), on="trace", maintain_order="left").drop("trace").collect().lazy()
    if builder.renaming_scorers:
        # A failure is recorded under the scorer's name, which is not a criterion if it never has a score.
        scored = collect_distinct(scores.filter(col("score").is_not_null(), ~col("failed")), "metric")["metric"]
        unscored = set(map(escape_controls, builder.renaming_scorers)) - set(scored)
        scores = scores.filter(~col("metric").is_in(list(unscored)))
    usage = aggregate_usage(builder.scan_table(_USAGE_TABLE).filter(is_current).collect())
    mapping = ColumnMapping(
        origin,
        roots.join(usage.lazy(), on="trace", how="left", maintain_order="left"),
        scores,
        [
            MetricColumn(col("metric"), pl.when(~col("span_failed")).then("score")),
            *declare_amounts(col("latency"), col("cost"), col("tokens")),
        ],
        digest=col("digest"),
        remedy="Run the experiment on a Braintrust dataset.",
        age=col("created"),  # The server lists the newest first, and a retry is recognized by being later.
        error=col("failed"),  # An error handler can put zeros on a case that failed.
        scale=(0.0, 1.0),
        left_out={
            f"{to_safe_name(name)}_classification": "it is a label, not a score."
            for name in sorted(builder.classifiers)
        },
        input_digest=col("input_digest"),
        reference_digest=col("reference_digest"),
    )
    return builder.fields.extend_mapping(mapping)


def detect(head: bytes) -> bool:
    return is_json_matching(head, rb'"(root_span_id|span_parents)"\s*:')


def scan(files: ExportFiles) -> list[ColumnMapping]:
    document = files.open_document()
    builder = _SpanBuilder(document.name, files.options)
    document.read_records(builder)
    return [_build_mapping(document.name, builder)]


def scan_events(origin: str, events: Iterable[Any], options: ImportOptions | None = None) -> ColumnMapping:
    """Return the mapping of the `events` that the SDK fetches. `options` names the group, slices and amounts."""
    builder = _SpanBuilder(origin, options or ImportOptions())
    remaining_events = iter(events)
    try:
        while batch := [
            msgspec.convert(event, builder.record_type) for event in islice(remaining_events, BATCH_RECORDS)
        ]:
            builder.add_records(batch)
    except msgspec.ValidationError as error:
        raise InputError(
            f"{origin}: an event is not as expected ({error}). Upgrade oloproof.", code="wrong_format"
        ) from None
    return _build_mapping(origin, builder)


class _RootSelector(RecordSelector):
    """Also keeps the reasons that scorers log on their own spans, by `root_span_id` and then by metric."""

    def __init__(self, indices: set[int]) -> None:
        super().__init__(indices)
        self.reasons: dict[str, dict[str, Any]] = {}

    def add_records(self, records: Sequence[Any], array_path: str = "") -> None:
        super().add_records(records, array_path)
        for span in records:
            if span.get("span_parents") and span.get("scores"):
                reason = next(filter(None, (get_path_value(span, path) for path in _REASON_PATHS)), None)
                self.reasons.setdefault(span["root_span_id"], {}).update(dict.fromkeys(span["scores"], reason))


def scan_content(files: ExportFiles, request: ContentRequest) -> ContentByAttempt:
    selector = _RootSelector(request.attempts)
    files.open_document().read_records(selector)
    contents = {}
    for attempt, root in selector.records.items():
        if isinstance(root.get("metadata"), dict):
            # The SDK adds this key to the user's own metadata, which `--show metadata` should still be able to show.
            root["metadata"].pop("scorer_errors", None)
        fields = root.get("input"), root.get("output"), root.get("expected")
        reasons = selector.reasons.get(root["root_span_id"], {})
        contents[attempt] = [CaseContent(root, *fields, _JUDGE_PATHS, root.get("error"), reasons)]
    return contents
