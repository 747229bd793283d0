"""The importer of AlpacaEval's `annotations.json`. Each model (`generator_2`) is a run, judged against a reference."""

import zlib
from typing import Annotated, Any

import msgspec
import polars as pl

from oloproof.importers.content.fields import Record
from oloproof.importers.content.records import CaseContent, ContentByAttempt, ContentRequest, RecordSelector
from oloproof.importers.export_files import ExportFiles
from oloproof.importers.json_document import JsonDocument, is_json_matching
from oloproof.ingest import preferences
from oloproof.ingest.case_ids import compute_digest
from oloproof.ingest.column_mapping import ColumnMapping
from oloproof.ingest.metadata_fields import MetadataFields
from oloproof.ingest.metric_column import HIGHER_IS_BETTER, MetricColumn
from oloproof.ingest.metric_names import to_safe_name
from oloproof.ingest.record_batches import RecordBatchBuilder, Row
from oloproof.model.columns import DIGEST_LENGTH
from oloproof.model.preference import EVEN
from oloproof.safe_text import quote_text

col = pl.col
_METRIC = "preference"
_REQUIRED_KEYS = (b"instruction", b"output_1", b"output_2", b"annotator", b"preference")
_LEGACY_DRAW, _NOT_ANNOTATED = 0, -1
"""The values of `preference` outside its scale, on which 1 is a win for `output_1` and 2 for `output_2`."""
_COMPLETION_KEYS = ("preference_raw_completion", "raw_completion")
"""The judge's reply, under the names of newer and older releases."""
_JUDGE_PATHS = ("preference", "glm_preference", "concise_explanation", "ordered_models", *_COMPLETION_KEYS)
_OUTCOME_KEYS = (*_JUDGE_PATHS, "annotator", "generator_1", "generator_2", "output_1", "output_2")
_SCHEMA = {
    "name": pl.String,
    "reference_checksum": pl.UInt32,
    "reference_model": pl.String,
    "model": pl.String,
    "annotator": pl.String,
    "dataset": pl.String,
    "preference": pl.Float64,
    "reference_length": pl.Int64,
    "length": pl.Int64,
}


class _Annotation(msgspec.Struct, gc=False):
    instruction: Annotated[str, msgspec.Meta(min_length=1)]
    output_1: str | None
    output_2: str | None
    preference: float | None
    input: Any = None
    generator_1: str | None = None
    generator_2: str | None = None
    annotator: str | None = None
    dataset: str | None = None


def detect(head: bytes) -> bool:
    return all(is_json_matching(head, rb'"%s"\s*:' % key) for key in _REQUIRED_KEYS)


def scan(files: ExportFiles) -> list[ColumnMapping]:
    document = files.open_document()
    builder = RecordBatchBuilder(document.name, _Annotation, _flatten_annotation, _SCHEMA)
    document.read_records(builder)
    if not builder.record_count:
        document.raise_error("has no annotations. Check --from, and that the evaluation ran.", code="no_cases")
    attempts = builder.scan_attempts().with_columns(col("preference").fill_nan(None)).collect(engine="in-memory")
    _require_valid_preferences(document, attempts)
    fields = MetadataFields(document.name, files.options)
    if fields:
        attempts = attempts.hstack(_read_metadata(files, fields))
    models = attempts["model"].unique(maintain_order=True)
    return [fields.extend_mapping(_build_mapping(document, attempts, model)) for model in models]


def scan_content(files: ExportFiles, request: ContentRequest) -> ContentByAttempt:
    selector = RecordSelector(request.attempts)
    files.open_document().read_records(selector)
    return {attempt: [_extract_content(record)] for attempt, record in selector.records.items()}


def _flatten_annotation(item: _Annotation) -> tuple[Row]:
    row = (
        compute_digest([item.instruction, item.input] if item.input else item.instruction),
        # Runs with different references then have no case in common.
        zlib.crc32(f"{item.generator_1}\n{item.output_1}".encode("utf-8", "replace")),
        item.generator_1,
        item.generator_2 or "model",
        item.annotator,
        item.dataset,
        item.preference,
        None if item.output_1 is None else len(item.output_1),
        None if item.output_2 is None else len(item.output_2),
    )
    return (row,)


def _require_valid_preferences(document: JsonDocument, attempts: pl.DataFrame) -> None:
    preference = col("preference")
    invalid = attempts.filter(~preference.is_between(1, 2), preference != _LEGACY_DRAW, preference != _NOT_ANNOTATED)
    if invalid.height:
        document.raise_error(
            f"annotation {invalid['attempt'][0] + 1:,} has the preference {invalid['preference'][0]:g}, which is not "
            "from 1 to 2. Give the file that AlpacaEval wrote.",
            code="score_out_of_range",
        )


def _read_metadata(files: ExportFiles, fields: MetadataFields) -> pl.DataFrame:
    """Return the columns of `fields`. This reads the file again, with every key of each annotation."""

    def flatten_record(record: Record) -> tuple[Row]:
        return (fields.extract_cells(_OUTCOME_KEYS, metadata=record),)

    document = files.open_document()
    builder = RecordBatchBuilder(document.name, Record, flatten_record, fields.schema)
    document.read_records(builder)
    return builder.scan_attempts().drop("attempt", "array_path").collect()


def _build_mapping(document: JsonDocument, attempts: pl.DataFrame, model: str) -> ColumnMapping:
    rows, system = attempts.filter(col("model") == model), to_safe_name(model, "model")
    if rows["reference_model"].n_unique() > 1:
        document.raise_error(
            f"judges {quote_text(system)} against several references (`generator_1`), and a win rate is against one. "
            "Give a file for each reference.",
            code="inconsistent_criterion",
        )
    preference = col("preference")
    value = pl.when(preference == _LEGACY_DRAW).then(EVEN).when(preference != _NOT_ANNOTATED).then(preference - 1)
    # A configuration with several annotators gives each case to one of them, so together they are one judge.
    judge = pl.lit(" + ".join(rows["annotator"].drop_nulls().unique().sort()) or None, pl.String)
    return ColumnMapping(
        document.name,
        rows.lazy(),
        pl.LazyFrame(),
        [MetricColumn(_METRIC, value, judge=judge, lower_is_better=HIGHER_IS_BETTER)],
        slices={"dataset": col("dataset")} if rows["dataset"].count() else {},
        details={"longer": preferences.name_longer_answer(col("reference_length"), col("length"))},
        system=system,
        reference_digest=col("reference_checksum").cast(pl.String).str.zfill(DIGEST_LENGTH),
        traits={_METRIC: frozenset(["preference", "fixed_reference"])},
    )


def _extract_content(record: Record) -> CaseContent:
    question = [record["instruction"], record["input"]] if record.get("input") else record["instruction"]
    completion = next(filter(None, map(record.get, _COMPLETION_KEYS)), None)
    return CaseContent(
        record | {"baseline_answer": record["output_1"]},
        question,
        record["output_2"],
        None,
        _JUDGE_PATHS,
        reasons={_METRIC: completion} if isinstance(completion, str) else {},
    )
