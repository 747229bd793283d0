"""Flattening of the rows of promptfoo's output. A row is one test under one system (a prompt and a provider)."""

import re
from typing import Annotated, Any, NamedTuple

import msgspec
import polars as pl

from oloproof.importers.promptfoo import components, failures, select_best
from oloproof.importers.promptfoo.digests import CHECKSUM_SCHEMA, list_variable_checksums
from oloproof.importers.promptfoo.judges import JudgeCollector, TestCase, is_template
from oloproof.importers.promptfoo.names import Prompt, Provider
from oloproof.importers.promptfoo.usage import USAGE_SCHEMA, Response, flatten_usage
from oloproof.ingest.case_ids import IDENTITY_SCHEMA, compute_digest, derive_identity
from oloproof.ingest.metadata_fields import MetadataFields, to_label
from oloproof.ingest.record_batches import FlatRecord, JsonNonObject, RecordBatchBuilder, Row, to_finite_float
from oloproof.ingest.trial_numbering import MAX_PLANNED_TRIALS

_NO_FAILURE, _PROVIDER_ERROR = 0, 2
"""Values of `failureReason`."""
_GENERATED_DESCRIPTION = re.compile(r"Row #\d+$")
_ROW_SCHEMA = {
    **IDENTITY_SCHEMA,
    "system": pl.Int64,
    "repeat_index": pl.Int64,
    "test_repeat_count": pl.Int64,
    "assertions_id": pl.Int64,
    "score_rubric": pl.String,
    "success_rubric": pl.String,
    "score": pl.Float64,
    "success": pl.Boolean,
    "has_provider_error": pl.Boolean,
    "is_crash": pl.Boolean,
    "is_unchecked": pl.Boolean,
    "is_stripped": pl.Boolean,
    "has_script_crash": pl.Boolean,
    "has_ungraded_template": pl.Boolean,
    "conversation": pl.String,
    **USAGE_SCHEMA,
}
CHECKSUM_TABLE, SELECTION_TABLE = 2, 3
_SCORE_SCHEMA = {"metric": pl.String, "score": pl.Float64, "is_declared": pl.Boolean, "rubric": pl.String}


class ResultInputs(msgspec.Struct, rename="camel", gc=False):
    test_case: TestCase
    vars: dict[str, Any] | None = None


class _Result(ResultInputs, kw_only=True, gc=False):
    prompt_idx: Annotated[int, msgspec.Meta(ge=0, lt=1 << 31)]
    test_idx: Annotated[int, msgspec.Meta(ge=0, lt=1 << 31)] | None = None
    repeat_index: Annotated[int, msgspec.Meta(ge=0, lt=MAX_PLANNED_TRIALS)] | None = None
    success: bool | None = None
    score: float | None = None
    error: Any = None
    failure_reason: int | None = None
    named_scores: dict[str, Any] | None = None
    grading_result: failures.GradingResult | None = None
    provider: Provider | None = None
    prompt: Prompt | None = None
    response: Response | JsonNonObject = None
    latency_ms: Any = None
    cost: Any = None


class _ResultWithMetadata(_Result, kw_only=True, gc=False):
    metadata: Any = None
    """The test's metadata, with the provider's additions."""


class System(NamedTuple):
    provider: Provider
    prompt: Prompt
    judges: JudgeCollector


class ResultBuilder(RecordBatchBuilder):
    """Flattens rows into attempts, named scores, checksums and selections, and collects what they have in common."""

    def __init__(self, origin: str, fields: MetadataFields) -> None:
        result_type = _ResultWithMetadata if fields else _Result
        schemas = _ROW_SCHEMA | fields.schema, _SCORE_SCHEMA, CHECKSUM_SCHEMA, select_best.SELECTION_SCHEMA
        super().__init__(origin, result_type, self._flatten_result, *schemas)
        self._fields = fields
        self.systems: dict[int, System] = {}
        """By `promptIdx`."""
        self.constant_variables: dict[str, Any] = {}
        """The variables that have the same value in every row."""

    def _flatten_result(self, result: _Result) -> FlatRecord:
        test, grading = result.test_case, result.grading_result
        variables = test.vars or result.vars
        if not self.systems:
            self.constant_variables = variables or {}
        elif self.constant_variables:
            self.constant_variables = {
                name: value
                for name, value in (variables or {}).items()
                if self.constant_variables.get(name, msgspec.UNSET) == value
            }
        if result.prompt_idx not in self.systems:
            provider, prompt = result.provider or Provider(), result.prompt or Prompt()
            self.systems[result.prompt_idx] = System(provider, prompt, JudgeCollector())
        judges = self.systems[result.prompt_idx].judges
        if grading and any(item and not item.get("assertion") for item in grading.get("componentResults") or ()):
            components.restore_assertions(grading, test.assertions or [])
        selection_rows = _detach_selection(result, judges)
        plan = judges.get_plan(test)

        has_provider_error = result.failure_reason == _PROVIDER_ERROR
        # A model that gives no output also fails without a grading result, but has no failure reason.
        is_stripped = not (grading or has_provider_error or result.success or result.failure_reason == _NO_FAILURE)
        ungraded, named_scores = [], result.named_scores or {}
        if grading:
            if plan.has_shared_metric or not plan.declared_metrics.keys() <= named_scores.keys():
                named_scores = components.correct_named_scores(named_scores, grading)
            ungraded = failures.find_ungraded_assertions(grading, grading)
            if judges.rubric_files:
                judges.record_rubric_files(grading)
        elif is_stripped:
            error = str(result.error)
            ungraded = [assertion for assertion in plan.assertions if failures.is_crash_reason(assertion, error)]

        score, success = result.score, result.success
        is_unchecked = not selection_rows and _is_unchecked(result)
        if is_unchecked:
            score = success = None
        elif ungraded or (grading and failures.has_scoring_error(grading)):
            # Without a threshold, one failed assertion fails the test whatever the other graders would have said.
            fails_regardless = (
                grading and not success and test.threshold is None and failures.has_graded_failure(grading)
            )
            score, success = None, False if fails_regardless else None
        ungraded_metrics: list[str | None] = []
        has_script_crash = has_ungraded_template = False
        for assertion in ungraded:
            ungraded_metrics.append(assertion.metric)
            has_script_crash |= failures.get_base_type(assertion) in failures.SCRIPT_TYPES
            has_ungraded_template |= is_template(assertion.metric)

        score_rows: list[Row] = []
        for metric, value in (plan.declared_metrics | named_scores).items():
            metric_score = None if metric in ungraded_metrics else to_finite_float(value)
            rubric = plan.metric_rubrics.get(metric, plan.template_rubric)
            score_rows.append((metric, metric_score, metric in plan.declared_metrics, rubric))
        row: Row = (
            *derive_identity(_get_test_name(test), variables),
            result.prompt_idx,
            result.repeat_index,
            _get_repeat_count(test),
            plan.assertions_id,
            plan.score_rubric,
            plan.success_rubric,
            score,
            success,
            has_provider_error,
            has_provider_error and failures.is_system_crash(result.error, getattr(result.response, "error", None)),
            is_unchecked,
            is_stripped,
            has_script_crash,
            has_ungraded_template,
            to_label(test.metadata.get("conversationId")) if test.metadata else None,
            *flatten_usage(result.response, result.latency_ms, result.cost, result.error),
        )
        if isinstance(result, _ResultWithMetadata):
            metadata = (result.metadata if isinstance(result.metadata, dict) else {}) | (test.metadata or {})
            provider_keys = metadata.keys() - (test.metadata or {}).keys()
            row += self._fields.extract_cells(provider_keys, metadata=metadata, vars=variables)
        checksums = list_variable_checksums(variables or {}, judges.output_variables) + plan.checksums
        return row, score_rows, checksums, selection_rows


def _detach_selection(result: _Result, judges: JudgeCollector) -> list[Row]:
    """Undo the effects of a `select-best` on `result`, and return its row of `SELECTION_SCHEMA` if it has one."""
    test, grading = result.test_case, result.grading_result
    assertion = select_best.detach_assertion(test)
    if assertion is None:
        return []
    is_selected = None
    if grading and result.failure_reason != _PROVIDER_ERROR:
        is_selected = select_best.detach_verdict(grading, test)
        result.success = None if grading.get("pass") is None else bool(grading["pass"])
        result.score = to_finite_float(grading.get("score"))
    elif not result.success:  # Nothing shows whether it failed or only lost.
        result.success = result.score = None
    output = getattr(result.response, "output", None)
    answer_length = len(output) if isinstance(output, str) else None
    description = select_best.describe_assertion(assertion, test, judges)
    return [(result.test_idx, *description, is_selected, answer_length, bool(test.assertions))]


def _is_unchecked(result: _Result) -> bool:
    """Return whether `result` succeeded only because its test has no assertions."""
    if result.test_case.assertions or not result.success:
        return False
    if result.grading_result is None:
        return result.test_case.assertions is not None
    return not result.grading_result.get("componentResults")


def _get_repeat_count(test: TestCase) -> int | None:
    """Return the test's own `options.repeat`, which overrides `--repeat`."""
    count = test.options.get("repeat") if test.options else None
    return count if type(count) is int and 1 <= count <= MAX_PLANNED_TRIALS else None


def _get_test_name(test: TestCase) -> str | None:
    """Return the id in the metadata of `test`, or else its description, unless promptfoo generated that."""
    metadata_id = (test.metadata.get("case_id") or test.metadata.get("id")) if test.metadata else None
    name = str(metadata_id if metadata_id and isinstance(metadata_id, str | int) else test.description or "")
    return None if _GENERATED_DESCRIPTION.match(name) else name


def digest_test_variables(shared_variables: dict[str, Any], result: ResultInputs) -> tuple[Row]:
    """Return a row with the digest of the variables that are not in `shared_variables`, or of all if none is left."""
    variables = result.test_case.vars or result.vars
    test_variables = {
        name: value for name, value in (variables or {}).items() if shared_variables.get(name, msgspec.UNSET) != value
    }
    return ((compute_digest(test_variables or variables),),)
