"""The importer of lm-evaluation-harness: one samples file, or the output directory of one run."""

from typing import Any, NamedTuple

import polars as pl

from oloproof import limits
from oloproof.importers.content.records import ContentByAttempt, ContentRequest, RecordSelector
from oloproof.importers.export_files import ExportFiles
from oloproof.importers.json_document import JsonDocument, is_json_matching
from oloproof.importers.lm_eval.content import extract_content
from oloproof.importers.lm_eval.groups import build_group_totals
from oloproof.importers.lm_eval.samples import find_id_column, read_samples
from oloproof.importers.lm_eval.task_config import METRIC_SCHEMA, describe_metrics
from oloproof.ingest.column_mapping import ColumnMapping
from oloproof.ingest.metadata_fields import MetadataFields
from oloproof.ingest.metric_column import MetricColumn
from oloproof.ingest.metric_names import check_metric_count, to_criterion_name, to_safe_name
from oloproof.ingest.record_batches import build_frame
from oloproof.io.source import get_lm_eval_task
from oloproof.model.columns import DIGEST_COLUMNS
from oloproof.safe_text import format_count

col = pl.col
_AGGREGATE_REASON = "the figure that lm-eval reports for it is not a mean of per-case numbers."
_SUMMARY_FIELDS = {
    "configs": dict[str, dict[str, Any]],
    "higher_is_better": dict[str, dict[str, Any]],
    "results": dict[str, dict[str, Any]],
    "group_subtasks": dict[str, list[str]],
}


class _TaskTables(NamedTuple):
    attempts: pl.DataFrame
    scores: pl.DataFrame
    row_count: int
    uses_doc_hash: bool


def _open_documents(files: ExportFiles) -> tuple[dict[str, JsonDocument], JsonDocument | None]:
    """Return the samples files by task, and the results file if there is one. A single file has the task `""`."""
    if not files.is_directory:
        return {"": files.open_document()}, None
    documents = {get_lm_eval_task(source.name): JsonDocument(source, files.options) for source in files.sources}
    return {task: document for task, document in documents.items() if task is not None}, documents.get(None)


def _read_task(
    task: str, document: JsonDocument, fields: MetadataFields, summary: dict[str, Any], first_row: int
) -> _TaskTables:
    """Read the samples file of `task`, numbering its rows from `first_row`.

    A document has one row for each filter. Together they are one attempt, which has the number of the first row.
    """
    samples, scores = read_samples(document, fields)
    id_column = find_id_column(samples)
    name = "doc-" + col("doc_hash").str.head(20) if id_column is None else id_column
    samples = samples.select(*fields.schema, *DIGEST_COLUMNS, row=col("attempt") + first_row, name=name)
    samples = samples.with_columns(attempt=col("row").min().over("name"))
    attempts = samples.filter(col("row") == col("attempt")).with_columns(
        task=pl.lit(to_safe_name(task, "task") or None, pl.String)
    )
    metric_filters = scores.select("tool_metric", "filter").unique(maintain_order=True)
    check_metric_count(metric_filters.height, document.name)
    metrics = build_frame(document.name, METRIC_SCHEMA, describe_metrics(task, metric_filters.rows(), summary))
    scores = (
        scores.select(pl.exclude("attempt"), row=col("attempt") + first_row)
        .join(samples.select("row", "attempt"), on="row", how="left", maintain_order="left")
        .join(metrics, on=["tool_metric", "filter"], how="left", maintain_order="left")
        .with_columns(is_aggregate=col("is_non_numeric") | col("has_other_aggregation"))
    )
    return _TaskTables(attempts, scores, samples.height, id_column is None)


def _can_slice_by_task(case_counts: list[int]) -> bool:
    """Return whether the row checks would accept the task as a slice, given the number of cases in each task."""
    # With one case in most tasks, as under --limit 1, they would reject it as an id.
    total = sum(case_counts)
    looks_like_id = total >= limits.SLICE_TELLING_CASES and 2 * case_counts.count(1) > total
    return len(case_counts) <= limits.SLICE_VALUES and not looks_like_id


def detect(head: bytes) -> bool:
    # A user's own table may have a `doc_id` too.
    has_samples = b'"doc_id"' in head and is_json_matching(head, rb'"(doc|resps|filtered_resps|filter)"\s*:')
    return has_samples or is_json_matching(head, rb'"(doc_hash|group_subtasks)"\s*:')


def scan(files: ExportFiles) -> list[ColumnMapping]:
    origin = files.sources[0].name
    if files.is_directory:
        origin = origin.rpartition("/")[0] or "."
    documents, summary_document = _open_documents(files)
    summary = summary_document.read_fields(_SUMMARY_FIELDS) if summary_document else {}
    fields = MetadataFields(origin, files.options)
    tasks: dict[str, _TaskTables] = {}
    row_count = 0
    for task, document in documents.items():
        tasks[task] = _read_task(task, document, fields, summary, row_count)
        row_count += tasks[task].row_count

    scores_by_task = {task: tables.scores for task, tables in tasks.items()}
    totals, notes = build_group_totals(origin, scores_by_task, summary)
    scores = pl.concat([*totals, *scores_by_task.values()])
    attempts = pl.concat(tables.attempts.with_columns(section=index) for index, tables in enumerate(tasks.values()))
    if hashed_task_count := sum(tables.uses_doc_hash for tables in tasks.values()):
        notes.insert(
            0,
            f"doc_id is a position, so the cases of {format_count(hashed_task_count, 'task')} are known by doc_hash, a "
            "digest of the whole document. Give documents a text `id` field to keep them paired when they are edited.",
        )
    has_task_slice = bool(totals) and _can_slice_by_task([tables.attempts.height for tables in tasks.values()])
    aggregate_metrics = scores["metric"].filter(scores["is_aggregate"]).unique(maintain_order=True)
    computed_metrics = scores.group_by("metric").agg(col("is_computed").all()).filter("is_computed")["metric"]
    mapping = ColumnMapping(
        origin,
        attempts.lazy(),
        scores.select("attempt", "row", "metric", "score", "rubric", "lower_is_better").lazy(),
        [MetricColumn(col("metric"), col("score"), rubric=col("rubric"), lower_is_better=col("lower_is_better"))],
        prefix=col("task"),
        section=col("section"),
        left_out=dict.fromkeys(aggregate_metrics, _AGGREGATE_REASON),
        slices={"task": col("task")} if has_task_slice else {},
        notes=notes,
        input_digest=col("input_digest"),
        reference_digest=col("reference_digest"),
        traits={name: frozenset({"computed"}) for name in computed_metrics},
    )
    return [fields.extend_mapping(mapping)]


def scan_content(files: ExportFiles, request: ContentRequest) -> ContentByAttempt:
    """Return the row of each attempt under the filter of the requested criterion, or else its first row."""
    row_by_attempt = {attempt: attempt for attempt in request.attempts}
    scores = request.mapping.results.filter(col("attempt").is_in(request.attempts))
    for attempt, row, metric in scores.select("attempt", "row", "metric").collect().iter_rows():
        if to_criterion_name(to_safe_name(metric)) == request.criterion:
            row_by_attempt[attempt] = row
    selector = RecordSelector(set(row_by_attempt.values()))
    documents, _ = _open_documents(files)
    for document in documents.values():
        document.read_records(selector)
    return {attempt: [extract_content(selector.records[row])] for attempt, row in row_by_attempt.items()}
