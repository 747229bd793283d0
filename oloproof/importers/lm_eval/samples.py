"""Decoding of one lm-eval samples file, which has a row for each document and filter."""

from typing import Any

import msgspec
import polars as pl

from oloproof.errors import InputError
from oloproof.importers.json_document import BatchDecoder, JsonDocument
from oloproof.ingest.case_ids import compute_digest, digest_content, is_sentence
from oloproof.ingest.metadata_fields import MetadataFields
from oloproof.ingest.metric_names import check_metric_count
from oloproof.ingest.record_batches import RecordBatchBuilder, Row, to_finite_float
from oloproof.model.columns import DIGEST_COLUMNS

col = pl.col


class _DocumentIds(msgspec.Struct, gc=False):
    """The fields of a document that may be its id, the most likely first."""

    id: Any = None
    task_id: Any = None
    question_id: Any = None
    uid: Any = None
    uuid: Any = None


class _Document(_DocumentIds, gc=False):
    """Adds the fields that usually hold the question. The prompt that the harness renders from them is the system's."""

    question: Any = None
    query: Any = None
    input: Any = None
    problem: Any = None
    prompt: Any = None
    context: Any = None
    passage: Any = None
    choices: Any = None
    options: Any = None


class _Sample(msgspec.Struct, gc=False):
    doc_hash: str
    metrics: list[str]
    filter: str = "none"
    doc: _Document | None = None
    target: Any = None


class _SampleDocument(msgspec.Struct, gc=False):
    doc: Any = None


class _LegacySample(msgspec.Struct, gc=False):
    doc_id: Any = None
    metrics: Any = None


_ID_COUNT = len(_DocumentIds.__struct_fields__)
_SAMPLE_SCHEMA = dict.fromkeys(("doc_hash", *_DocumentIds.__struct_fields__, *DIGEST_COLUMNS), pl.String)
_SCORE_SCHEMA = {"tool_metric": pl.String, "filter": pl.String, "score": pl.Float64, "is_non_numeric": pl.Boolean}


def read_samples(document: JsonDocument, fields: MetadataFields) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the rows of `document`, with the columns of `fields`, and their scores. `attempt` is the row index.

    Scores are top-level keys next to the content, and only each row's `metrics` names them. So the record type is
    extended whenever a new name occurs.
    """
    if document.has_prefix(rb'\{\s*"results"\s*:'):
        document.raise_error(
            "is lm-eval's summary, with no per-case scores. Give its folder, or a samples_*.jsonl file.",
            code="wrong_format",
        )
    attribute_by_key = {name: name for name in _Sample.__struct_fields__}

    def flatten_sample(sample: _Sample) -> tuple[Row, list[Row]]:
        doc = sample.doc or _Document()
        doc_values = msgspec.structs.astuple(doc)
        ids = [value if type(value) is str else None for value in doc_values[:_ID_COUNT]]
        has_question = doc.question or doc.query or doc.input or doc.problem or doc.prompt
        input_digest = compute_digest(doc_values[_ID_COUNT:] if has_question else sample.doc_hash)
        # Newer releases log a target as text.
        reference_digest = None if sample.target is None else digest_content(str(sample.target).strip())
        scores: list[Row] = []
        for metric in sample.metrics:
            value = getattr(sample, attribute_by_key[metric])
            scores.append((metric, sample.filter, to_finite_float(value), type(value) in (list, dict, str)))
        return (sample.doc_hash, *ids, input_digest, reference_digest), scores

    def flatten_metadata(sample: _SampleDocument) -> tuple[Row]:
        return (fields.extract_cells(doc=sample.doc),)

    samples = RecordBatchBuilder(document.name, _Sample, flatten_sample, _SAMPLE_SCHEMA, _SCORE_SCHEMA)
    metadata = RecordBatchBuilder(document.name, _SampleDocument, flatten_metadata, fields.schema)
    for decode_batch in document.iter_batches():
        batch = _decode_samples(document, decode_batch, samples.record_type)
        new_metrics = {metric for sample in batch for metric in sample.metrics} - attribute_by_key.keys()
        if new_metrics:
            samples.record_type = _extend_sample_type(document, attribute_by_key, new_metrics)
            batch = decode_batch(samples.record_type)
        samples.add_records(batch)
        if fields:
            metadata.add_records(decode_batch(metadata.record_type))
    rows = samples.scan_attempts().drop("array_path")
    if fields:
        rows = rows.join(metadata.scan_attempts().drop("array_path"), on="attempt", maintain_order="left")
    return rows.collect(engine="in-memory"), samples.scan_results().collect(engine="in-memory")


def _decode_samples(document: JsonDocument, decode_batch: BatchDecoder, sample_type: Any) -> list[Any]:
    try:
        return decode_batch(sample_type)
    except InputError:
        if all(row.doc_id is not None and row.metrics is None for row in decode_batch(_LegacySample)):
            document.raise_error(
                "was written by lm-eval before 0.4.7, whose rows do not say which fields are scores or which filter "
                "gave them. Upgrade lm-eval and run it again with --log_samples.",
                code="unsupported_tool_version",
            )
        raise


def _extend_sample_type(document: JsonDocument, attribute_by_key: dict[str, str], new_metrics: set[str]) -> Any:
    """Add `new_metrics` to `attribute_by_key`, and return a subclass of `_Sample` with an attribute for each key."""
    for metric in new_metrics:
        if not metric.isprintable() or '"' in metric or "\\" in metric:
            document.raise_error(
                "has a metric whose name holds quotes or control characters. Rename it.", code="invalid_metric_name"
            )
        attribute_by_key[metric] = f"metric{len(attribute_by_key)}"
    check_metric_count(len(attribute_by_key), document.name)
    renames = {attribute: key for key, attribute in attribute_by_key.items() if key not in _Sample.__struct_fields__}
    attributes = [(attribute, Any, None) for attribute in renames]
    return msgspec.defstruct("ScoredSample", attributes, bases=(_Sample,), rename=renames, gc=False)


def find_id_column(samples: pl.DataFrame) -> pl.Expr | None:
    """Return the id of each row's document, or None if the documents have no usable id field.

    A field is usable if every document has a distinct value that is neither a number nor a sentence. If a document
    has several rows, the last one decides.
    """
    documents = samples.filter(col("doc_hash").is_last_distinct())
    for field in _DocumentIds.__struct_fields__:
        if documents[field].has_nulls():
            continue
        value = col(field)
        is_id = value.str.contains(r"\S") & ~value.str.contains(r"^\d+$|[\n\uFF1F\uFF01\u3002]") & ~is_sentence(value)
        if documents.select(is_id.all()).item() and documents[field].n_unique() == documents.height:
            return value if documents.height == samples.height else value.last().over("doc_hash")
    return None
