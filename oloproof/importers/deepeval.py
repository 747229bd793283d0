"""The importer of DeepEval's test run file. A metric gives its score and, if it has a threshold, `<metric>_passed`."""

import re
from functools import lru_cache
from typing import Any

import msgspec
import polars as pl

from oloproof.importers.content.fields import Record
from oloproof.importers.content.records import CaseContent, ContentByAttempt, ContentRequest, RecordSelector
from oloproof.importers.export_files import ExportFiles
from oloproof.importers.json_document import JsonDocument, is_json_matching
from oloproof.ingest.amounts import declare_amounts, sum_tokens
from oloproof.ingest.case_ids import IDENTITY_SCHEMA, compute_digest, derive_identity, digest_content
from oloproof.ingest.column_mapping import ColumnMapping
from oloproof.ingest.judge_versions import concat_parts, digest_parts
from oloproof.ingest.metadata_fields import MetadataFields
from oloproof.ingest.metric_column import HIGHER_IS_BETTER, MetricColumn
from oloproof.ingest.metric_names import to_criterion_name, to_safe_name
from oloproof.ingest.record_batches import RecordBatchBuilder, Row, build_frame, to_finite_float
from oloproof.model.criterion import Trait
from oloproof.safe_text import quote_text

col = pl.col
# DeepEval numbers an unnamed case, or under pytest names it after the test function and its parameters.
_GENERATED_NAME = re.compile(r"(?:conversational_)?test_case_\d+$|(?P<function>test\w{0,200})\[.*\]$", re.DOTALL)
_CASE_ARRAYS = ("testCases", "conversationalTestCases", "testRunData.testCases", "testRunData.conversationalTestCases")
_CASE_SCHEMA = {
    **IDENTITY_SCHEMA,
    "test_function": pl.String,
    "input_digest": pl.String,
    "reference_digest": pl.String,
    "latency": pl.Float64,
    "cost": pl.Float64,
    "tokens": pl.Float64,
}
_RESULT_SCHEMA = {"config": pl.UInt32, "rubric": pl.String, "score": pl.Float64, "success": pl.Boolean}
_CONFIG_SCHEMA = {
    "metric": pl.String,
    "verdict_name": pl.String,
    "judge": pl.String,
    "score_rubric": pl.String,
    "verdict_rubric": pl.String,
    "threshold": pl.Float64,
    "is_strict": pl.Boolean,
    "is_check": pl.Boolean,
}
_COMPUTED_METRICS = ("Exact Match", "Pattern Match", "Json Correctness", "Tool Correctness")
"""The built-in metrics that code computes, if they name no evaluation model."""
_NO_LABEL_REASON = "no case has an expected label, so it is neither passed nor failed."
_SPAN_METRIC_REASON = "it scores steps within a trace, not test cases."
_JUDGE_PATHS = [
    prefix + key
    for prefix in ("", "turns.*.")
    for key in ("metricsData", "success", "expectationsData", "classifications", "trace")
]


class _MetricResult(msgspec.Struct, rename="camel", gc=False):
    name: str
    score: float | None = None
    success: bool | None = None
    threshold: float | None = None
    strict_mode: bool | None = None
    error: str | None = None
    evaluation_model: str | None = None
    verbose_logs: str | None = None


class _Check(msgspec.Struct, rename="camel", gc=False):
    """The result of a case's expectations, or one label from a classifier."""

    name: str = ""
    success: bool | None = None
    error: str | None = None
    evaluation_model: str | None = None
    verdicts: list[dict[str, Any]] | None = None


class _Span(msgspec.Struct, rename="camel", gc=False):
    metrics_data: list[_MetricResult] | None = None


class _Trace(msgspec.Struct, rename="camel", gc=False):
    base_spans: list[_Span] | None = None
    agent_spans: list[_Span] | None = None
    llm_spans: list[_Span] | None = None
    retriever_spans: list[_Span] | None = None
    tool_spans: list[_Span] | None = None


class _Case(msgspec.Struct, rename="camel", gc=False):
    name: str | None = None
    input: Any = None
    context: Any = None
    expected_output: Any = None
    expected_outcome: Any = None
    expected_tools: Any = None
    scenario: str | None = None
    turns: list[dict[str, Any]] | None = None
    metrics_data: list[_MetricResult] | None = None
    expectations_data: _Check | None = None
    classifications: list[_Check] | None = None
    trace: _Trace | None = None
    completion_time: Any = None
    token_cost: Any = None
    input_token_count: Any = None
    output_token_count: Any = None


class _CaseWithMetadata(_Case, gc=False):
    metadata: Any = None
    additional_metadata: Any = None
    """The name of `metadata` in older releases."""
    tags: Any = None


class _CaseBuilder(RecordBatchBuilder):
    """Flattens test cases. A result refers to its metric's configuration by index, and has its own rubric."""

    def __init__(self, origin: str, fields: MetadataFields) -> None:
        case_type = _CaseWithMetadata if fields else _Case
        super().__init__(origin, case_type, self._flatten_case, _CASE_SCHEMA | fields.schema, _RESULT_SCHEMA)
        self._fields = fields
        self.configs: dict[Row, int] = {}
        """The index of each distinct (name, judge, threshold, is strict, is a check)."""
        self.has_rubrics = False
        self.skip_reasons: dict[str, str] = {}
        """For each name that occurs without a per-case result, the reason to report if it never has one."""

    def _flatten_case(self, case: _Case) -> tuple[Row, list[Row]]:
        question = case.input or case.scenario
        if not question:
            user_turns = (turn for turn in case.turns or () if turn.get("role") != "assistant")
            question = [turn.get("input") or turn.get("content") for turn in user_turns]
        generated_name = _GENERATED_NAME.match(case.name or "")
        name, digest = derive_identity(
            None if generated_name else case.name, [question, case.context] if case.context else question
        )
        results: list[Row] = []
        configs = self.configs
        for result in case.metrics_data or ():
            rubric = None
            if result.verbose_logs and (rubric := _extract_geval_rubric(result.verbose_logs)):
                self.has_rubrics = True
            config = result.name, result.evaluation_model, result.threshold, result.strict_mode, False
            score = None if result.error else result.score
            results.append((configs.setdefault(config, len(configs)), rubric, score, result.success))
        if case.expectations_data or case.classifications:
            results += self._flatten_checks(case)
        if case.trace:
            self._record_span_metrics(case.trace)
        row: Row = (
            name,
            digest,
            generated_name["function"] if generated_name else None,
            digest if question else None,
            _digest_reference(case),
            to_finite_float(case.completion_time),
            to_finite_float(case.token_cost),
            sum_tokens(case.input_token_count, case.output_token_count),
        )
        if isinstance(case, _CaseWithMetadata):
            row += self._fields.extract_cells(metadata=case.metadata or case.additional_metadata, tags=case.tags)
        return row, results

    def _flatten_checks(self, case: _Case) -> list[Row]:
        # A classifier has an entry for each label, and only the first has its judge and its error.
        checks = {f"{to_safe_name(check.name)}_classification": check for check in reversed(case.classifications or ())}
        self.skip_reasons |= dict.fromkeys(checks, _NO_LABEL_REASON)
        checks = {name: check for name, check in checks.items() if check.success is not None}
        if case.expectations_data:
            checks["expectations"] = case.expectations_data
        rows: list[Row] = []
        for name, check in checks.items():
            rubric = None
            if check.verdicts:
                conditions = (f"{verdict.get('kind')} {verdict.get('condition')}" for verdict in check.verdicts)
                rubric = _digest_rubric(tuple(sorted(conditions)))
                self.has_rubrics = True
            config = name, check.evaluation_model, None, None, True
            score = None if check.error is not None or check.success is None else float(check.success)
            rows.append((self.configs.setdefault(config, len(self.configs)), rubric, score, check.success))
        return rows

    def _record_span_metrics(self, trace: _Trace) -> None:
        for spans in msgspec.structs.astuple(trace):
            for span in spans or ():
                for result in span.metrics_data or ():
                    self.skip_reasons[to_safe_name(result.name)] = _SPAN_METRIC_REASON


def _digest_reference(case: _Case) -> str | None:
    reference = case.expected_output or case.expected_outcome
    if isinstance(case.expected_tools, list) and case.expected_tools:
        # Each release logs other optional fields of a tool call.
        calls = (call for call in case.expected_tools if isinstance(call, dict))
        reference = [reference, [[call.get("name"), call.get("inputParameters")] for call in calls]]
    return digest_content(reference)


@lru_cache(256)
def _digest_rubric(texts: tuple[str, ...]) -> str | None:
    return digest_parts(rubric=compute_digest(texts))


def _extract_geval_rubric(verbose_logs: str) -> str | None:
    """Return the digest of the GEval instructions in `verbose_logs`, or None for another kind of metric.

    The evaluation steps count only if there are no criteria, because GEval otherwise generates them in each run.
    """
    if not verbose_logs.startswith("Criteria:\n"):
        return None
    criteria, steps_heading, rest = verbose_logs.removeprefix("Criteria:\n").partition(" \n \nEvaluation Steps:\n")
    if not steps_heading:
        return None
    steps, _, rubric = rest.partition(" \n \nScore: ")[0].partition(" \n \nRubric:\n")
    return _digest_rubric((steps if criteria in ("None", "") else criteria, rubric or "None"))


def _build_config_row(config: Row) -> Row:
    """Convert a key of `_CaseBuilder.configs` to a row of `_CONFIG_SCHEMA`."""
    name, judge, threshold, is_strict, is_check = config
    name = to_safe_name(name)
    # With the name in the digest, one metric's usual threshold cannot hide an edit to a case's threshold in another.
    named_threshold = None if threshold is None else [to_criterion_name(name), threshold]
    settings = "strict" if is_strict else None
    score_rubric = digest_parts(threshold=named_threshold if judge else None, settings=settings)
    verdict_rubric = digest_parts(threshold=named_threshold, settings=settings)
    verdict_name = None if threshold is None else f"{name}_passed"
    return name, verdict_name, judge, score_rubric, verdict_rubric, threshold, is_strict, is_check


def _declare_metrics() -> list[MetricColumn]:
    metric, judge, score, threshold = col("metric"), col("judge"), col("score"), col("threshold")
    # A metric that raised has `success: false`, which is not a failed case, and has not logged its rubric.
    when_scored = pl.when(score.is_finite())
    success = when_scored.then("success")
    score_rubric, verdict_rubric = when_scored.then("score_rubric"), when_scored.then("verdict_rubric")
    # A score equal to the threshold shows no direction, except that strict mode sets the threshold to the best score.
    lower_is_better = (
        pl.when(score != threshold)
        .then((score < threshold) == success)
        .when(col("is_strict") & success & threshold.is_in([0.0, 1.0]))
        .then(threshold == 0)
    )
    verdict_name = col("verdict_name")
    return [
        MetricColumn(metric, score, False, judge, ~col("is_check"), score_rubric, lower_is_better),
        MetricColumn(verdict_name, success, True, judge, verdict_name.is_not_null(), verdict_rubric, HIGHER_IS_BETTER),
        MetricColumn(metric, success, True, judge, col("is_check"), verdict_rubric, HIGHER_IS_BETTER, is_sparse=True),
        # The user supplies the cost, in no stated currency. `runDuration` and `evaluationCost` measure the judges.
        *declare_amounts(col("latency"), col("cost"), col("tokens"), currency=""),
    ]


def _find_traits(configs: pl.DataFrame) -> dict[str, frozenset[Trait]]:
    has_no_judge = col("judge").is_null().all().over("metric")
    computed = configs.filter(col("metric").is_in(_COMPUTED_METRICS), has_no_judge)
    return {name: frozenset({"computed"}) for name in (*computed["metric"], *computed["verdict_name"].drop_nulls())}


def _reject_duplicate_metrics(document: JsonDocument, results: pl.LazyFrame) -> None:
    is_repeat = ~pl.struct("attempt", "evaluator").is_first_distinct()
    duplicates = results.filter(is_repeat & col("score").is_finite()).select("metric").head(1).collect()
    if duplicates.height:
        document.raise_error(
            f"one case has the metric {quote_text(duplicates.item())} twice from one judge. Give each its own name.",
            code="duplicate_metric",
        )


def detect(head: bytes) -> bool:
    return is_json_matching(head, rb'"(testCases|conversationalTestCases|metricsScores)"\s*:')


def scan(files: ExportFiles) -> list[ColumnMapping]:
    document = files.open_document()
    fields = MetadataFields(document.name, files.options)
    cases = _CaseBuilder(document.name, fields)
    document.read_fields(dict.fromkeys(_CASE_ARRAYS, cases))
    if not cases.record_count:
        document.raise_error(
            "has no testCases. Check --from, and give the test run file that DeepEval wrote.", code="no_cases"
        )
    configs = build_frame(document.name, _CONFIG_SCHEMA, map(_build_config_row, cases.configs))
    configs = configs.with_row_index("config").with_columns(
        evaluator=pl.struct("metric", "judge", "is_check").rank("dense")
    )
    results = cases.scan_results().join(configs.lazy(), on="config", how="left", maintain_order="left")
    _reject_duplicate_metrics(document, results)
    if cases.has_rubrics:
        results = results.with_columns(
            score_rubric=concat_parts(col("rubric"), col("score_rubric")),
            verdict_rubric=concat_parts(col("rubric"), col("verdict_rubric")),
        )
    metric_names = set(configs["metric"])
    mapping = ColumnMapping(
        document.name,
        cases.scan_attempts(),
        results,
        _declare_metrics(),
        digest=col("digest"),
        prefix=col("test_function"),  # Two tests may ask the same question and check different things.
        remedy="Give each test case a `name`.",
        section=col("array_path").str.ends_with("conversationalTestCases"),
        left_out={name: reason for name, reason in cases.skip_reasons.items() if name not in metric_names},
        input_digest=col("input_digest"),
        reference_digest=col("reference_digest"),
        traits=_find_traits(configs),
    )
    return [fields.extend_mapping(mapping)]


def scan_content(files: ExportFiles, request: ContentRequest) -> ContentByAttempt:
    selector = RecordSelector(request.attempts)
    files.open_document().read_fields(dict.fromkeys(_CASE_ARRAYS, selector))
    return {attempt: [_extract_content(case)] for attempt, case in selector.records.items()}


def _extract_content(case: Record) -> CaseContent:
    reasons = _collect_reasons(case)
    if not case.get("turns"):
        answer, reference = case.get("actualOutput"), case.get("expectedOutput")
        return CaseContent(case, case.get("input"), answer, reference, _JUDGE_PATHS, reasons=reasons)
    messages = []
    for turn in case["turns"]:
        if "role" in turn:
            messages.append({"role": str(turn["role"]), "content": turn.get("content")})
        else:
            # In older releases a turn is a whole test case, with scores of its own.
            messages.append({"role": "user", "content": turn.get("input")})
            messages.append({"role": "assistant", "content": turn.get("actualOutput")})
    first_question = next((message["content"] for message in messages if message["role"] == "user"), None)
    question = case.get("scenario") or first_question
    return CaseContent(case, question, messages, case.get("expectedOutcome"), _JUDGE_PATHS, reasons=reasons)


def _collect_reasons(case: Record) -> dict[str, Any]:
    """Return the reason, or else the error, of each result of `case`, also under the names that its judge gives it."""
    reasons: dict[str, Any] = {}
    for result in case.get("metricsData") or ():
        name, judge = result["name"], result.get("evaluationModel")
        names = (name, f"{name} {judge}", f"{name}_passed {judge}")
        reasons |= dict.fromkeys(names, result.get("reason") or result.get("error"))
    for check in reversed(case.get("classifications") or ()):
        reasons[f"{check.get('name')}_classification"] = check.get("reason") or check.get("error")
    if check := case.get("expectationsData"):
        reasons["expectations"] = check.get("reason") or check.get("error")
    return reasons
