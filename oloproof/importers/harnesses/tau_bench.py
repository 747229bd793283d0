"""The importer of tau-bench's list of episodes, and of tau2-bench's results file."""

import re
from dataclasses import replace
from functools import cache
from typing import Any

import msgspec
import polars as pl

from oloproof.importers.content.fields import get_path_value
from oloproof.importers.content.records import CaseContent, ContentByAttempt, ContentRequest, RecordSelector
from oloproof.importers.export_files import ExportFiles
from oloproof.importers.harnesses import mapping as harness_mapping
from oloproof.importers.json_document import JsonDocument, is_json_matching
from oloproof.ingest.amounts import declare_amounts
from oloproof.ingest.case_ids import digest_content
from oloproof.ingest.column_mapping import ColumnMapping
from oloproof.ingest.metric_column import MetricColumn
from oloproof.ingest.record_batches import FlatRecord, RecordBatchBuilder, build_frame
from oloproof.ingest.trial_numbering import MAX_PLANNED_TRIALS

col = pl.col
_SCHEMA = {
    "task": pl.String,
    "trial": pl.Int64,
    "reward": pl.Float64,
    "is_crash": pl.Boolean,
    "input_digest": pl.String,
    "latency": pl.Float64,
    "cost": pl.Float64,
    "is_judged": pl.Boolean,
}
_SUCCESS_TOLERANCE = 1e-6
"""Both benchmarks count a reward within this distance of 1 as a success."""
_CRASH_REASONS = ("infrastructure_error", "unexpected_error")
_ARRAY_START = rb"(?:\xef\xbb\xbf)?\s*\["
_BARE_EPISODE = _ARRAY_START + rb'\s*\{(?:\s*"(?:task_id|trial|reward)"\s*:\s*[\d.]+\s*[,}]){3}(?<=})'
_JUDGE_PATHS = ("reward", "reward_info", "info.reward_info")


class _Task(msgspec.Struct, gc=False):
    instruction: str | None = None


class _EpisodeInfo(msgspec.Struct, gc=False):
    task: _Task | None = None
    error: str | None = None


class _Episode(msgspec.Struct, gc=False):
    task_id: int | str
    reward: float | None
    trial: harness_mapping.TrialIndex = 0
    info: _EpisodeInfo | None = None


class _RewardInfo(msgspec.Struct, gc=False):
    reward: float | None = None
    reward_basis: list[str] | None = None


class _Simulation(msgspec.Struct, gc=False):
    task_id: int | str
    trial: harness_mapping.TrialIndex | None = None
    reward_info: _RewardInfo | None = None
    termination_reason: str | None = None
    duration: float | None = None
    agent_cost: float | None = None


class _PlannedTask(msgspec.Struct):
    id: int | str
    user_scenario: Any = None


def _flatten_simulation(simulation: _Simulation) -> FlatRecord:
    info, reason = simulation.reward_info or _RewardInfo(), simulation.termination_reason
    # After `user_error` the reward is a filler for a fault of the simulated user, not of the agent.
    reward = None if reason == "user_error" else info.reward
    is_crash = reason in _CRASH_REASONS or (info.reward is None and reason != "user_error")
    row = str(simulation.task_id), (simulation.trial or 0) + 1, reward, is_crash, None
    return ((*row, simulation.duration, simulation.agent_cost, "NL_ASSERTION" in (info.reward_basis or ())),)


def _read_episodes(document: JsonDocument) -> pl.DataFrame:
    digest_instruction = cache(digest_content)

    def flatten_episode(episode: _Episode) -> FlatRecord:
        info = episode.info or _EpisodeInfo()
        digest = digest_instruction(info.task.instruction) if info.task else None
        is_crash = info.error is not None or episode.reward is None
        return ((str(episode.task_id), episode.trial + 1, episode.reward, is_crash, digest, None, None, False),)

    builder = RecordBatchBuilder(document.name, _Episode, flatten_episode, _SCHEMA)
    document.read_records(builder)
    return builder.scan_attempts().with_columns(planned=1).collect()


def _read_simulations(document: JsonDocument) -> pl.DataFrame:
    """Return the simulations, followed by an unscored row for each planned task that has none."""
    builder = RecordBatchBuilder(document.name, _Simulation, _flatten_simulation, _SCHEMA)
    header = document.read_fields({"simulations": builder, "tasks": list[_PlannedTask], "info.num_trials": int})
    harness_mapping.require_cases(document.name, builder.record_count)
    task_rows = ((str(task.id), digest_content(task.user_scenario)) for task in header.get("tasks", ()))
    tasks = build_frame(document.name, {"task": pl.String, "input_digest": pl.String}, task_rows)
    tasks = tasks.unique("task", keep="first", maintain_order=True)
    simulations = builder.scan_attempts().drop("input_digest", "attempt").collect()
    simulations = simulations.join(tasks, on="task", how="left", maintain_order="left")
    unstarted = tasks.filter(~col("task").is_in(simulations["task"].implode()))
    rows = pl.concat([simulations, unstarted], how="diagonal").with_row_index("attempt")
    planned = max(1, min(header.get("info.num_trials", 1), MAX_PLANNED_TRIALS))
    return rows.with_columns(col("trial").fill_null(1), col("is_crash").fill_null(False), planned=planned)


def detect(head: bytes) -> bool:
    if re.match(_ARRAY_START, head):
        # A user's own table may have these three columns beside other scores, which this importer would drop.
        has_trajectories = all(key in head for key in (b'"task_id"', b'"reward"', b'"traj"'))
        return has_trajectories or re.match(_BARE_EPISODE, head) is not None
    has_simulations = b'"reward_info"' in head and is_json_matching(head, rb'"simulations"\s*:\s*\[')
    return has_simulations or (b'"num_trials"' in head and is_json_matching(head, rb'"user_info"\s*:'))


def scan(files: ExportFiles) -> list[ColumnMapping]:
    harness_mapping.reject_field_options(files)
    document = files.open_document()
    attempts = _read_episodes(document) if document.has_prefix(_ARRAY_START) else _read_simulations(document)
    harness_mapping.require_cases(document.name, attempts.height)
    is_success = pl.when(col("reward").is_finite()).then((col("reward") - 1).abs() <= _SUCCESS_TOLERANCE)
    mapping = ColumnMapping(
        document.name,
        attempts.lazy(),
        pl.LazyFrame(),
        [
            MetricColumn("reward", is_success, is_verdict=True),
            *declare_amounts(col("latency"), col("cost"), pl.lit(None)),
        ],
        name=col("task").str.replace(r"^(\d+)$", "task-${1}"),
        trial=col("trial"),
        planned=col("planned"),
        error=col("is_crash"),
        notes=harness_mapping.describe_crashes(files, attempts),
        input_digest=col("input_digest"),
    )
    if not attempts["is_judged"].any():
        mapping = replace(mapping, traits={"reward": frozenset({"computed"})})
    return [mapping]


def scan_content(files: ExportFiles, request: ContentRequest) -> ContentByAttempt:
    """Return the simulated user's instruction as the question, and the conversation as the answer."""
    document, selector = files.open_document(), RecordSelector(request.attempts)
    scenarios = {}
    if document.has_prefix(_ARRAY_START):
        document.read_records(selector)
    else:
        header = document.read_fields({"simulations": selector, "tasks": list[_PlannedTask]})
        scenarios = {str(task.id): task.user_scenario for task in header.get("tasks", ())}
    contents = {}
    for attempt, record in selector.records.items():
        question = scenarios.get(str(record["task_id"])) or get_path_value(record, "info.task.instruction")
        conversation = record.get("traj") or record.get("messages")
        error = get_path_value(record, "info.error")
        contents[attempt] = [CaseContent(record, question, conversation, None, _JUDGE_PATHS, error)]
    return contents
