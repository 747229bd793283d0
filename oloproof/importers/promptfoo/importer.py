"""The importer of promptfoo's JSON and JSON Lines output. Each system (a prompt and a provider) is one run."""

import re
from functools import partial
from typing import Annotated, Any, NamedTuple

import msgspec
import polars as pl

from oloproof.importers.content.fields import Record
from oloproof.importers.content.records import ContentByAttempt, ContentRequest, RecordSelector
from oloproof.importers.export_files import ExportFiles
from oloproof.importers.json_document import JsonDocument, is_json_matching
from oloproof.importers.promptfoo import select_best
from oloproof.importers.promptfoo.content import ContentFields, extract_content
from oloproof.importers.promptfoo.digests import add_digests
from oloproof.importers.promptfoo.judges import JudgeCollector, is_template
from oloproof.importers.promptfoo.names import build_system_names
from oloproof.importers.promptfoo.rows import (
    CHECKSUM_TABLE,
    SELECTION_TABLE,
    ResultBuilder,
    ResultInputs,
    digest_test_variables,
)
from oloproof.ingest.amounts import declare_amounts
from oloproof.ingest.column_mapping import ColumnMapping
from oloproof.ingest.export_attributes import redact_groups
from oloproof.ingest.metadata_fields import MetadataFields
from oloproof.ingest.metric_column import EVERY_ROW, HIGHER_IS_BETTER, NO_TEXT, MetricColumn
from oloproof.ingest.record_batches import RecordBatchBuilder, RecordSink
from oloproof.ingest.trial_numbering import MAX_PLANNED_TRIALS
from oloproof.io.error_collector import ErrorCollector
from oloproof.io.foreign_text import reject_foreign_text
from oloproof.model.criterion import Trait
from oloproof.safe_text import escape_controls, format_count

col = pl.col
_HEAD_BYTES = 16 << 10
_REPEAT_PATH = "runtimeOptions.repeat"
_CONCURRENCY_PATH = "runtimeOptions.maxConcurrency"
_DEFAULT_TEST_PATH = "config.defaultTest"
_PROVIDERS_PATH = "config.providers"
_CONFIG_FIELDS = {
    _REPEAT_PATH: Annotated[int, msgspec.Meta(ge=0, le=MAX_PLANNED_TRIALS)],
    _DEFAULT_TEST_PATH: dict[str, Any] | str,
    _PROVIDERS_PATH: Any,
    _CONCURRENCY_PATH: Any,
}
_STRIPPED_NOTE = "Grading results were stripped, so a judge's 0 may be a judge failure and is taken as missing."


class _SystemResults(NamedTuple):
    """The named scores of one system, and its metrics, which include the overall score and verdict."""

    scores: pl.LazyFrame
    metrics: list[MetricColumn]
    traits: dict[str, frozenset[Trait]]
    notes: list[str]


def detect(head: bytes) -> bool:
    return is_json_matching(head, rb'"(evalId|promptIdx|gradingResult)"\s*:')


def scan(files: ExportFiles) -> list[ColumnMapping]:
    document = files.open_document()
    if not document.has_prefix(rb"\{|\[\s*[{\]]"):
        reject_foreign_text(document.cursor.peek_bytes(_HEAD_BYTES), ErrorCollector(document.name))
    fields = MetadataFields(document.name, files.options)
    builder = ResultBuilder(document.name, fields)
    config = _read_results(document, builder)
    if not builder.record_count:
        document.raise_error("has no results. Check --from, and that the evaluation ran.", code="no_cases")
    systems = dict(sorted(builder.systems.items()))
    provider_prompts = [(system.provider, system.prompt) for system in systems.values()]
    system_names = build_system_names(provider_prompts, config.get(_PROVIDERS_PATH))
    if len(set(system_names)) < len(system_names):
        document.raise_error(
            "has columns with the same provider and prompt, and position is never used to tell them apart. "
            "Give each provider and prompt its own `label`.",
            code="name_collision",
        )

    attempts = builder.scan_attempts().drop("array_path").collect(engine="in-memory")
    shared_variables = _find_shared_variables(config, builder.constant_variables, attempts)
    if shared_variables and _needs_digests(attempts):
        attempts = _recompute_digests(files, attempts, shared_variables)
    suite_variables = _find_suite_texts(builder.constant_variables, attempts) | shared_variables
    attempts = _add_conversations(add_digests(attempts, builder.scan_table(CHECKSUM_TABLE), suite_variables))
    test_repeat_count, trial = col("test_repeat_count"), col("repeat_index") + 1
    last_trial = attempts.select(trial.filter(test_repeat_count.is_null()).max()).item()
    default_repeat_count = max(config.get(_REPEAT_PATH, 1), last_trial or 0)
    planned = test_repeat_count.fill_null(default_repeat_count)
    selections = builder.scan_table(SELECTION_TABLE).collect(engine="in-memory")
    baseline_index, is_serial = select_best.find_baseline_index(system_names), config.get(_CONCURRENCY_PATH) == 1
    if selections.height:
        attempts = select_best.add_preferences(attempts, selections, list(systems)[baseline_index], planned, is_serial)

    mappings = []
    for (index, system), name in zip(systems.items(), system_names, strict=True):
        is_in_system = col("system") == index
        results, metrics, traits, notes = _build_system_results(
            attempts.filter(is_in_system), builder.scan_results(), system.judges, shared_variables
        )
        mapping = ColumnMapping(
            document.name,
            attempts.lazy(),
            results,
            [*metrics, *declare_amounts(col("latency_ms") / 1000, col("cost"), col("tokens"))],
            digest=col("digest"),
            prefix=col("prefix"),
            remedy="Give each test a unique `description`, or an `id` in its `metadata`.",
            where=is_in_system,
            trial=trial,
            planned=planned,
            trial_numbering="per_case" if attempts["test_repeat_count"].count() else "shared",
            part=col("assertions_id"),
            error=col("has_provider_error"),
            is_crash=col("is_crash"),
            section=None,
            group=col("group"),
            notes=notes,
            system=name,
            input_digest=col("input_digest"),
            reference_digest=col("reference_digest"),
            traits=traits,
        )
        if selections.height:
            replacements = system.judges.resolve_indirect_parts(shared_variables)
            mapping = select_best.extend_mapping(mapping, system_names[baseline_index], replacements, is_serial)
        mappings.append(fields.extend_mapping(mapping))
    if selections.height:
        mappings.insert(0, mappings.pop(baseline_index))
    return mappings


def scan_content(files: ExportFiles, request: ContentRequest) -> ContentByAttempt:
    baseline_attempts: dict[int, int] = {}
    if "baseline_attempt" in request.mapping.attempts.collect_schema():
        pairs = request.mapping.attempts.select("attempt", "baseline_attempt").drop_nulls()
        baseline_attempts = dict(pairs.filter(col("attempt").is_in(list(request.attempts))).collect().iter_rows())
    record_type = Record if request.needs_records else ContentFields
    selector = RecordSelector(request.attempts.union(baseline_attempts.values()), record_type)
    _read_results(files.open_document(), selector)
    rows = selector.records
    for attempt, baseline_attempt in baseline_attempts.items():
        rows[attempt]["baseline_answer"] = extract_content(rows[baseline_attempt]).answer
    return {attempt: [extract_content(row)] for attempt, row in rows.items() if attempt in request.attempts}


def _read_results(document: JsonDocument, sink: RecordSink) -> dict[str, Any]:
    """Add the rows of `document` to `sink`, and return its `_CONFIG_FIELDS`, of which JSON Lines has none."""
    if document.has_prefix(rb'\{(\s*\n|\s*"(evalId|results|config|runtimeOptions)")'):
        return document.read_fields({"results.results": sink} | _CONFIG_FIELDS)
    document.read_records(sink)
    return {}


def _find_shared_variables(
    config: dict[str, Any], constant_variables: dict[str, Any], attempts: pl.DataFrame
) -> dict[str, Any]:
    """Return the variables that belong to no particular test.

    The config's `defaultTest` is preferred to `constant_variables`, because it stays the same when tests are added.
    """
    default_test = config.get(_DEFAULT_TEST_PATH, {} if _PROVIDERS_PATH in config else None)
    default_variables = default_test.get("vars", {}) if isinstance(default_test, dict) else None
    if isinstance(default_variables, dict):
        return default_variables
    # With only one distinct input, every variable is constant.
    return constant_variables if constant_variables and attempts["digest"].n_unique() > 1 else {}


def _find_suite_texts(constant_variables: dict[str, Any], attempts: pl.DataFrame) -> dict[str, Any]:
    """Return the `constant_variables` that are prose or a file, such as a system prompt that each test repeats.

    A constant word, such as a language, stays part of each question, because the next test may have another.
    """
    if not constant_variables or attempts["digest"].n_unique() == 1:
        return {}
    return {name: value for name, value in constant_variables.items() if re.search(r"^file://|\s", str(value))}


def _needs_digests(attempts: pl.DataFrame) -> bool:
    """Return whether any case id will include a digest, because a test has no name or shares it with another input."""
    return attempts["name"].has_nulls() or attempts.n_unique(["name", "digest"]) > attempts["name"].n_unique()


def _recompute_digests(files: ExportFiles, attempts: pl.DataFrame, shared_variables: dict[str, Any]) -> pl.DataFrame:
    """Return `attempts` with digests that exclude `shared_variables`.

    This reads the file again, because the config follows the rows and their variables are not kept.
    """
    document = files.open_document()
    flatten = partial(digest_test_variables, shared_variables)
    digests = RecordBatchBuilder(document.name, ResultInputs, flatten, {"digest": pl.String})
    _read_results(document, digests)
    return attempts.with_columns(digests.scan_attempts().select("digest").collect())


def _add_conversations(attempts: pl.DataFrame) -> pl.DataFrame:
    """Add each row's conversation as `group`, and also as `prefix` if the same turn occurs in several conversations."""
    # promptfoo generates an id for each scenario, to separate histories whether or not the prompt uses them.
    is_user_defined = ~col("conversation").str.contains(r"^(__scenario_\d+__|\s*)$")
    attempts = attempts.with_columns(group=pl.when(is_user_defined).then("conversation"), prefix=NO_TEXT)
    if not attempts["group"].count():
        return attempts
    group = col("group")
    is_shared_turn = (group.min() != group.max()).over("name", "digest")
    attempts = attempts.with_columns(redact_groups(attempts["group"]))
    return attempts.with_columns(prefix=pl.when(is_shared_turn).then(group))


def _get_judge_names(judges: JudgeCollector, undeclared_metrics: pl.Series) -> dict[str | None, str]:
    """Return the judges of each judged metric, joined by ` + `. The key None is the overall result."""
    judge_names = {
        escape_controls(metric) if metric else metric: escape_controls(" + ".join(sorted(names)))
        for metric, names in judges.judges_by_metric.items()
    }
    if any(map(is_template, judge_names)):
        # Any undeclared metric may be the rendered name of a template.
        judge_names |= dict.fromkeys(undeclared_metrics, judge_names[None])
    return judge_names


def _build_system_results(
    attempts: pl.DataFrame, all_scores: pl.LazyFrame, judges: JudgeCollector, shared_variables: dict[str, Any]
) -> _SystemResults:
    """Return the results of one system's `attempts`."""
    metric = col("metric")
    flags = attempts.lazy().select("attempt", "success", "is_stripped", "has_ungraded_template")
    scores = all_scores.join(flags, on="attempt", maintain_order="left")
    metric_names = scores.group_by(metric, maintain_order=True).agg(col("is_declared").any()).collect()
    undeclared_metrics = metric_names.filter(~col("is_declared"))["metric"]
    judge_names = _get_judge_names(judges, undeclared_metrics)
    metric_judges = {name: judge for name, judge in judge_names.items() if name}

    # With grading results stripped, a failed judge cannot be told from a score of 0.
    is_suspect_score = (col("is_stripped") & metric.is_in(list(metric_judges)) & (col("score") == 0)).fill_null(False)
    is_suspect_attempt = pl.lit(False)
    if attempts["is_stripped"].any():
        if len(judge_names) == 1:  # Only the overall result shows the judge's score.
            is_suspect_attempt = col("is_stripped")
        else:
            suspect_attempts = scores.filter(is_suspect_score).select("attempt").collect().to_series()
            is_suspect_attempt = col("attempt").is_in(suspect_attempts.implode())
    is_ungraded = is_suspect_score | (col("has_ungraded_template") & metric.is_in(undeclared_metrics.implode()))
    scores = scores.with_columns(score=pl.when(~is_ungraded).then("score"))
    results = scores.select("attempt", metric, "rubric", "score")
    unchecked_attempts = attempts.filter("is_unchecked").select("attempt")
    if unchecked_attempts.height:
        unchecked_scores = unchecked_attempts.join(metric_names.select(metric), how="cross")
        results = pl.concat([results, unchecked_scores.lazy()], how="diagonal")
    if undeclared_metrics.len():
        # After a provider error or a script crash, nothing shows which undeclared metrics the row would have had.
        failed_attempts = attempts.filter(col("has_provider_error") | col("has_script_crash")).select("attempt")
        missing_scores = failed_attempts.lazy().join(undeclared_metrics.to_frame().lazy(), how="cross")
        results = pl.concat([results, missing_scores], how="diagonal")

    replacements = judges.resolve_indirect_parts(shared_variables)

    def resolve_rubric(column: str) -> pl.Expr:
        return col(column).str.replace_many(replacements) if replacements else col(column)

    judge = metric.replace_strict(metric_judges, default=None, return_dtype=pl.String)
    direction = pl.when(metric.is_in(judges.summary.list_higher_is_better(scores))).then(HIGHER_IS_BETTER)
    metrics = [
        MetricColumn(metric, col("score"), judge=judge, rubric=resolve_rubric("rubric"), lower_is_better=direction)
    ]
    traits = {name: judges.summary.get_traits(name) for name in metric_names["metric"]}
    reserved_names = {name.lower() for name in metric_names["metric"]}
    has_outcome = col("has_other_assertions").fill_null(True) if "has_other_assertions" in attempts else EVERY_ROW
    for column in ("score", "success"):
        name = f"overall_{column}" if column in reserved_names else column
        traits[name] = judges.summary.get_traits(None)
        metrics.append(
            MetricColumn(
                name,
                pl.when(~is_suspect_attempt).then(column),
                is_verdict=column == "success",
                judge=pl.lit(judge_names.get(None), pl.String),
                where=has_outcome,
                rubric=resolve_rubric(f"{column}_rubric"),
                lower_is_better=HIGHER_IS_BETTER,
            )
        )
    notes = [_STRIPPED_NOTE] if attempts.select(is_suspect_attempt.any()).item() else []
    if unchecked_attempts.height:
        notes.append(f"Taken as missing: {format_count(unchecked_attempts.height, 'result')} with no assertions.")
    return _SystemResults(results, metrics, traits, notes)
