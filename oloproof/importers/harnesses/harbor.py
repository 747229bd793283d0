"""The importer of a Harbor job, and of the results of its predecessor, Terminal-Bench 1."""

import codecs
import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import msgspec
import polars as pl

from oloproof.errors import InputError
from oloproof.importers.content.fields import get_path_value
from oloproof.importers.content.records import CaseContent, ContentByAttempt, ContentRequest, RecordSelector
from oloproof.importers.export_files import ExportFiles
from oloproof.importers.harnesses import mapping as harness_mapping
from oloproof.importers.json_document import JsonDocument, is_json_matching
from oloproof.ingest.amounts import declare_amounts, sum_tokens
from oloproof.ingest.case_ids import compute_digest, digest_content
from oloproof.ingest.column_mapping import ColumnMapping
from oloproof.ingest.metric_column import MetricColumn
from oloproof.ingest.queries import map_distinct
from oloproof.ingest.record_batches import FlatRecord, RecordBatchBuilder, RecordSink
from oloproof.io.export_directory import is_terminal_bench_run

col = pl.col
_TRIAL_SCHEMA = {
    "name": pl.String,
    "dataset": pl.String,
    "system": pl.String,
    "has_error": pl.Boolean,
    "is_crash": pl.Boolean,
    "input_digest": pl.String,
    "started_at": pl.String,
    "finished_at": pl.String,
    "cost": pl.Float64,
    "tokens": pl.Float64,
}
_REWARD_SCHEMA = {"metric": pl.String, "value": pl.Float64}
_GRADED_EXCEPTIONS = (None, "AgentTimeoutError", "NonZeroAgentExitCodeError")
"""After these the verifier still grades the agent's work. They apply where a result has no `reward_valid`."""
_VERIFIER_EXCEPTION = re.compile("Verifier|RewardFile|AddTestsDir")
_JUDGE_PATHS = ("verifier_result", "step_results", "is_resolved", "parser_results")


class _Named(msgspec.Struct, gc=False):
    name: str = ""


class _AgentInfo(_Named, gc=False):
    model_info: _Named | None = None


class _Usage(msgspec.Struct, gc=False):
    n_input_tokens: float | None = None
    n_output_tokens: float | None = None
    cost_usd: float | None = None


class _VerifierResult(msgspec.Struct, gc=False):
    rewards: dict[str, float | None] | None = None


class _ExceptionInfo(msgspec.Struct, gc=False):
    exception_type: str = ""


class _Timing(msgspec.Struct, gc=False):
    started_at: str | None = None
    finished_at: str | None = None


class _HarborTrial(msgspec.Struct, gc=False):
    task_name: str
    source: str | None = None
    task_checksum: str | None = None
    agent_info: _AgentInfo | None = None
    agent_result: _Usage | None = None
    agent_execution: _Timing | None = None
    verifier_result: _VerifierResult | None = None
    exception_info: _ExceptionInfo | None = None
    reward_valid: bool | None = None


class _TerminalBenchTrial(msgspec.Struct, gc=False):
    task_id: str
    is_resolved: bool | None
    instruction: str | None = None
    total_input_tokens: float | None = None
    total_output_tokens: float | None = None
    agent_started_at: str | None = None
    agent_ended_at: str | None = None


def _flatten_harbor_trial(trial: _HarborTrial, digest_task: Callable[[str | None], str | None]) -> FlatRecord:
    rewards = (trial.verifier_result and trial.verifier_result.rewards) or {}
    exception = trial.exception_info.exception_type if trial.exception_info else None
    is_graded = exception in _GRADED_EXCEPTIONS if trial.reward_valid is None else trial.reward_valid
    has_error = not (rewards and is_graded)
    is_crash = has_error and exception is not None and not _VERIFIER_EXCEPTION.search(exception)
    agent, usage, timing = trial.agent_info or _AgentInfo(), trial.agent_result or _Usage(), trial.agent_execution
    system = f"{agent.name} {agent.model_info.name}" if agent.model_info else agent.name
    times = (timing.started_at, timing.finished_at) if timing else (None, None)
    row = trial.task_name, trial.source, system, has_error, is_crash, digest_task(trial.task_checksum), *times
    return (*row, usage.cost_usd, sum_tokens(usage.n_input_tokens, usage.n_output_tokens)), list(rewards.items())


def _flatten_terminal_bench_trial(
    trial: _TerminalBenchTrial, digest_task: Callable[[str | None], str | None]
) -> FlatRecord:
    is_crash = trial.is_resolved is None
    # A trial that crashed has a placeholder as its instruction.
    digest = None if is_crash else digest_task(trial.instruction)
    row = trial.task_id, None, "", is_crash, is_crash, digest, trial.agent_started_at, trial.agent_ended_at
    tokens = sum_tokens(trial.total_input_tokens, trial.total_output_tokens)
    return (*row, None, tokens), [("resolved", float(bool(trial.is_resolved)))]


def _is_terminal_bench(files: ExportFiles) -> bool:
    head = next(files.sources[0].read_chunks(files.options.encoding), b"")
    return b'"is_resolved"' in head and b'"task_name"' not in head


def _read_trials(files: ExportFiles, sink: RecordSink) -> None:
    """Add each trial in `files` to `sink`. Raise InputError if there are fewer than the job planned."""
    origin, encoding = harness_mapping.get_origin(files), files.options.encoding
    is_terminal_bench = _is_terminal_bench(files)
    planned_counts = []
    trials = []
    for source in files.sources:
        document = JsonDocument(source, files.options)
        if is_terminal_bench:
            previous_count = sink.record_count
            document.read_fields({"results": sink})
            harness_mapping.require_cases(source.name, sink.record_count - previous_count)
            continue
        text = b"".join(source.read_chunks(encoding)).removeprefix(codecs.BOM_UTF8).strip()
        if b'"n_total_trials"' in text:
            # Some releases repeat the trials in the job's own result.
            targets = {} if len(files.sources) > 1 else {"trial_results": sink}
            planned_counts.append(document.read_fields({"n_total_trials": int, **targets}).get("n_total_trials", 0))
        elif text:
            trials += document.decode((0, text), sink.record_type, True)
        else:
            document.raise_error("is empty, so its trial did not finish. Resume the job.", code="file_empty")
    sink.add_records(trials)
    if len(planned_counts) > 1:
        raise InputError(f"{origin}: holds several Harbor jobs. Give one job's directory.", code="ambiguous_input")
    if planned_counts and not sink.record_count:
        raise InputError(f"{origin}: is a job's summary, with no trials. Give the job's directory.", code="no_cases")
    harness_mapping.require_planned_count(origin, sink.record_count, sum(planned_counts), "trials")
    harness_mapping.require_cases(origin, sink.record_count)


def _parse_timestamp(column: str) -> pl.Expr:
    """Return the ISO 8601 `column` without its UTC offset, which is the same at both ends of a trial."""
    text = col(column).str.replace(r"(Z|[+-]\d\d:?\d\d)$", "").str.replace(" ", "T")
    return text.str.to_datetime("%Y-%m-%dT%H:%M:%S%.f", time_unit="us", strict=False)


def detect(head: bytes) -> bool:
    if is_terminal_bench_run(head):
        return is_json_matching(head, rb'"results"\s*:\s*\[')
    is_trial = b'"task_name"' in head and is_json_matching(head, rb'"(trial_uri|verifier_result)"\s*:')
    return is_trial or is_json_matching(head, rb'"n_total_trials"\s*:')


def scan(files: ExportFiles) -> list[ColumnMapping]:
    harness_mapping.reject_field_options(files)
    origin, is_terminal_bench = harness_mapping.get_origin(files), _is_terminal_bench(files)
    digest_task = cache(digest_content)
    builder = RecordBatchBuilder(
        origin,
        _TerminalBenchTrial if is_terminal_bench else _HarborTrial,
        lambda trial: (_flatten_terminal_bench_trial if is_terminal_bench else _flatten_harbor_trial)(
            trial, digest_task
        ),
        _TRIAL_SCHEMA,
        _REWARD_SCHEMA,
    )
    _read_trials(files, builder)
    # Trials have no index, and a retry replaces its trial, so every task is expected to have the greatest count.
    trials = builder.scan_attempts().with_columns(trial=col("attempt").cum_count().over("system", "dataset", "name"))
    trials = trials.with_columns(planned=col("trial").max().over("system"))
    attempts = trials.collect()
    seconds = (_parse_timestamp("finished_at") - _parse_timestamp("started_at")).dt.total_microseconds() / 1e6
    mapping = ColumnMapping(
        origin,
        attempts.lazy(),
        builder.scan_results(),
        [
            MetricColumn(col("metric"), col("value"), is_verdict=is_terminal_bench),
            *declare_amounts(seconds, col("cost"), col("tokens")),
        ],
        digest=_digest_datasets(attempts),
        trial=col("trial"),
        planned=col("planned"),
        trial_numbering="per_case",
        error=col("has_error"),
        is_crash=col("is_crash"),
        input_digest=col("input_digest"),
        traits={"resolved": frozenset({"computed"})} if is_terminal_bench else {},
    )
    return [
        replace(
            mapping,
            where=col("system") == system,
            system=system,
            notes=harness_mapping.describe_crashes(files, attempts.filter(system=system)),
        )
        for system in attempts["system"].unique().sort()
    ]


def _digest_datasets(attempts: pl.DataFrame) -> pl.Expr:
    """Return a digest of each trial's dataset, which separates tasks that share a name."""
    return map_distinct("dataset", attempts["dataset"].drop_nulls().unique(), compute_digest)


def scan_content(files: ExportFiles, request: ContentRequest) -> ContentByAttempt:
    """Return each trial's instruction or task name, and its exception or failure mode."""
    selector = RecordSelector(request.attempts)
    _read_trials(files, selector)
    contents = {}
    for attempt, trial in selector.records.items():
        error = get_path_value(trial, "exception_info.exception_message")
        error = error or get_path_value(trial, "exception_info.exception_type")
        if trial.get("failure_mode") not in (None, "unset", "none"):
            error = trial["failure_mode"]
        question, reasons = (
            trial.get("instruction") or trial.get("task_name"),
            {"resolved": trial.get("parser_results")},
        )
        contents[attempt] = [CaseContent(trial, question, None, None, _JUDGE_PATHS, error, reasons)]
    return contents
