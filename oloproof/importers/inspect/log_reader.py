"""Decoding of Inspect's `.json` and `.eval` logs into tables."""

import math
import re
import sys
from dataclasses import dataclass, field
from typing import Annotated, Any

import msgspec
import polars as pl

from oloproof import limits
from oloproof.importers.inspect import usage
from oloproof.importers.inspect.digests import digest_sample
from oloproof.importers.inspect.eval_file import EvalFile, is_archive
from oloproof.importers.inspect.scorers import list_scorer_paths
from oloproof.importers.json_document import JsonDocument
from oloproof.ingest.case_ids import IDENTITY_SCHEMA, contains_content, derive_identity
from oloproof.ingest.queries import has_matching_row
from oloproof.ingest.record_batches import FlatRecord, RecordBatchBuilder, RecordSink, Row, to_finite_float
from oloproof.ingest.trial_numbering import MAX_PLANNED_TRIALS

col = pl.col
_GRADER_FAILURE_REASONS = {"grader_failed", "scoring_failed", "timeout", "excluded"}
_NO_GRADE_EXPLANATION = "Grade not found in model output"
"""The start of the explanation when an older release records a model grader's failure as an I."""
_OTHER_ERROR = re.compile(r"await scorer\(|\A(\{'message': )?.?(CancelledError|Cancelled)")
"""Matches the error of a scorer, by its traceback, or of a sample that was cancelled."""
_ID_SCHEMA = {"id": pl.String, "is_integer_id": pl.Boolean}
_SAMPLE_SCHEMA = {
    **_ID_SCHEMA,
    **IDENTITY_SCHEMA,
    "epoch": pl.Int64,
    "failed": pl.Boolean,
    "is_invalidated": pl.Boolean,
    "is_crash": pl.Boolean,
    "has_choices": pl.Boolean,
    "input_digest": pl.String,
    "reference_digest": pl.String,
    "is_truncated": pl.Boolean,
    **usage.TIMING_SCHEMA,
}
_SCORE_SCHEMA = {"scorer": pl.String, "key": pl.String, "score": pl.Float64, "word": pl.String}
"""`score` is NaN if the grader failed. `word` is a value in text, and is empty for a list or a long text."""
_Epoch = Annotated[int, msgspec.Meta(ge=0, le=MAX_PLANNED_TRIALS)]
_HEADER_FIELDS = {
    "status": str,
    "invalidated": bool,
    "eval.model": str,
    "eval.metrics": Any,
    "eval.model_roles": dict[str, Any],
    "eval.scorers.*.name": str,
    "eval.scorers.*.options": dict[str, Any],
    "eval.scorers.*.score_name": str,
    "eval.scorers.*.metrics": Any,
    "eval.config.score_on_error": bool,
    "eval.dataset.samples": int,
    "eval.config.epochs": _Epoch,
    "eval.config.epochs_reducer": list[str],
    "results.total_samples": int,
    "results.completed_samples": int,
}


class _Score(msgspec.Struct, gc=False):
    value: Any = None
    sample_id: str | int | None = None
    reason: str | None = None
    explanation: str | None = None
    history: tuple[dict[str, Any], ...] | None = None


class _Sample(usage.SampleUsage, gc=False):
    id: str | int
    epoch: _Epoch = 1
    input: Any = None
    target: Any = None
    choices: list[str] | None = None
    scores: dict[str, _Score] | None = None
    invalidation: Any = None


@dataclass
class Log:
    """The planned sample ids, the samples and the reduced scores of one log."""

    planned: RecordBatchBuilder
    samples: RecordBatchBuilder
    reductions: RecordBatchBuilder
    header: dict[str, Any] = field(default_factory=dict)
    """The fields of the header, and the scorer and reducer of each reduction, by path."""

    @property
    def reducers(self) -> list[str]:
        return self.header.get("eval.config.epochs_reducer") or ["mean"]

    @property
    def epochs(self) -> int:
        return self.header.get("eval.config.epochs") or 1

    def has_positional_ids(self) -> bool:
        """Return whether the ids could be the positions, from 1, that Inspect assigns to samples without an id."""
        builders = (self.planned, self.samples, self.reductions)
        ids = pl.concat(builder.scan_attempts().select(*_ID_SCHEMA) for builder in builders).drop_nulls("id")
        if has_matching_row(ids, ~col("is_integer_id")):
            return False
        numbers = ids.select(col("id").cast(pl.Int64, strict=False)).collect().to_series()
        sample_count = min(max(self.header.get("eval.dataset.samples", 0), numbers.n_unique()), sys.maxsize)
        return bool(numbers.is_between(1, sample_count).fill_null(False).all())


def _flatten_planned_id(sample_id: str | int) -> tuple[Row]:
    return ((str(sample_id), type(sample_id) is int),)


def _flatten_reduced_score(score: _Score) -> tuple[Row, list[Row]]:
    """The scorer is left empty, because a reduction may name it after its samples."""
    sample_id = None if score.sample_id is None else str(score.sample_id)
    return (sample_id, type(score.sample_id) is int), _flatten_scores({"": score})


def _flatten_scores(scores: dict[str, _Score]) -> list[Row]:
    """Return rows of `_SCORE_SCHEMA`: one for each scorer, or for each key if its value is a dict."""
    rows: list[Row] = []
    for scorer, score in scores.items():
        value, explanation = score.value, score.explanation
        # A bare NaN may stand for a whole dict, so it names no criterion, and the case is missing under each.
        if value is None or value != value:
            continue
        has_no_grade = explanation and explanation.startswith(_NO_GRADE_EXPLANATION)
        if (score.reason in _GRADER_FAILURE_REASONS or has_no_grade) and not _is_regraded(score):
            keys = value if type(value) is dict else [None]
            rows += [(scorer, key, math.nan, None) for key in keys]
        elif type(value) is float:
            rows.append((scorer, None, value, None))
        elif type(value) is str and len(value) == 1 and value.isalpha():
            rows.append((scorer, None, None, value))
        elif type(value) is dict:
            rows += [(scorer, key, *_split_value(item)) for key, item in value.items()]
        else:
            rows.append((scorer, None, *_split_value(value)))
    return rows


def _is_regraded(score: _Score) -> bool:
    """Return whether an edit set the value of `score`, which leaves the reason of the original failure in place."""
    edits = (score.history or ())[1:]  # The first entry is the original score.
    return any(edit.get("value", "UNCHANGED") != "UNCHANGED" for edit in edits)


def _split_value(value: Any) -> tuple[float | None, str | None]:
    """Return `value` as the `score` and `word` of `_SCORE_SCHEMA`."""
    if type(value) is str:
        return None, value if len(value) <= limits.NAME_BYTES and value.isprintable() else ""
    if isinstance(value, list | dict):
        return None, ""
    return to_finite_float(value), None


def _flatten_sample(sample: _Sample) -> FlatRecord:
    question, sample_id = sample.input, str(sample.id)
    if type(question) is list:
        # Message ids are dropped, because they differ in each run.
        question = [[item.get("role"), item.get("content")] if isinstance(item, dict) else item for item in question]
    if sample.choices:
        question = [question, sorted(sample.choices)]
    # A text id has one input within a log, so the digest, which is the slowest step, is needed only without one.
    has_usable_id = type(sample.id) is str and sample_id.strip() and not contains_content(sample_id, question)
    name, digest = (sample_id, "") if has_usable_id else derive_identity(sample_id, question)
    is_invalidated = sample.invalidation is not None
    row = sample_id, type(sample.id) is int, name, digest, sample.epoch, bool(sample.error), is_invalidated
    timing, model_rows = usage.flatten_usage(sample)
    digests = digest_sample(sample.input, sample.choices, sample.target)
    is_crash = bool(sample.error) and not is_invalidated and _has_solver_error(sample)
    return (*row, is_crash, bool(sample.choices), *digests, *timing), _flatten_scores(sample.scores or {}), model_rows


def _has_solver_error(sample: _Sample) -> bool:
    """Return whether the `error` of `sample` came before scoring began, and is not a cancellation."""
    events = sample.events or []
    return usage.find_scoring_index(events) == len(events) and not _OTHER_ERROR.search(str(sample.error))


def _create_sample_builder(origin: str) -> RecordBatchBuilder:
    return RecordBatchBuilder(origin, _Sample, _flatten_sample, _SAMPLE_SCHEMA, _SCORE_SCHEMA, usage.MODEL_SCHEMA)


def _list_header_targets(log: Log) -> dict[str, Any]:
    return _HEADER_FIELDS | {"eval.dataset.sample_ids": log.planned}


def _list_reduction_targets(log: Log, prefix: str) -> dict[str, Any]:
    return {f"{prefix}*.scorer": str, f"{prefix}*.reducer": str, f"{prefix}*.samples": log.reductions}


def read_log(document: JsonDocument) -> Log:
    """Read a log in either format."""
    log = Log(
        RecordBatchBuilder(document.name, str | int, _flatten_planned_id, _ID_SCHEMA),
        _create_sample_builder(document.name),
        RecordBatchBuilder(document.name, _Score, _flatten_reduced_score, _ID_SCHEMA, _SCORE_SCHEMA),
    )
    if is_archive(document):
        _read_archive(document, log)
    else:
        targets = _list_header_targets(log) | _list_reduction_targets(log, "reductions.") | {"samples": log.samples}
        log.header = document.read_fields(targets)
    if not log.planned.record_count and not any(path.startswith("eval.") for path in log.header):
        document.raise_format_error("it has no `eval`")
    return log


def read_full_samples(document: JsonDocument, sink: RecordSink) -> None:
    """Add every sample of a log in either format to `sink`, never from the summaries."""
    if is_archive(document):
        EvalFile(document).read_samples(sink)
    else:
        document.read_fields({"samples": sink})


def _read_archive(document: JsonDocument, log: Log) -> None:
    """Fill `log` from an `.eval` file: from its summaries if they suffice, and otherwise from its full samples."""
    archive = EvalFile(document)
    header = archive.open_member("header.json") or archive.open_member("_journal/start.json")
    if header is None:
        document.raise_error(
            "is a ZIP archive but not an Inspect log. Give the .eval file that Inspect wrote.", code="wrong_format"
        )
    log.header = header.read_fields(_list_header_targets(log))
    if not _read_summaries(archive, log, counts_crashes=document.options.errors == "fail"):
        log.samples = _create_sample_builder(document.name)
        archive.read_samples(log.samples)
    reductions = archive.open_member("reductions.json")
    if reductions and (not log.samples.record_count or log.reducers != ["mean"]):
        log.header |= reductions.read_fields(_list_reduction_targets(log, ""))


def _read_summaries(archive: EvalFile, log: Log, counts_crashes: bool) -> bool:
    """Read the summaries into `log.samples`, and return whether they hold everything that the importer needs.

    Summaries shorten inputs, which identify cases with positional ids and show edits, and older ones lack choices. They
    also lack invalidations, the edits that may have corrected a grader's failure, and the events that separate the
    solver's usage and errors from the scorers'.
    """

    is_incomplete = col("is_truncated")
    if counts_crashes:
        is_incomplete |= col("failed")
    if any(log.header[f"{path}.name"].rpartition("/")[2] == "choice" for path in list_scorer_paths(log.header)):
        is_incomplete |= ~col("has_choices")

    def needs_samples() -> bool:
        return archive.has_samples and (
            usage.needs_events(log.samples, log.header) or has_matching_row(log.samples.scan_attempts(), is_incomplete)
        )

    summaries = archive.open_member("summaries.json")
    if summaries is None or log.header.get("invalidated"):
        return False
    if log.planned.record_count and log.has_positional_ids():
        return False
    for index, decode_batch in enumerate(summaries.iter_batches()):
        log.samples.add_records(decode_batch(_Sample))
        # The first batch nearly always shows whether reading the rest would be wasted.
        if index == 0 and needs_samples():
            return False
    has_grader_failure = has_matching_row(log.samples.scan_results(), col("score").is_nan())
    return not (has_grader_failure or needs_samples() or log.has_positional_ids())
