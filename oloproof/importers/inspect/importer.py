"""The importer of Inspect's logs. Each epoch is a trial, and each reducer other than the mean is a criterion."""

import re

import polars as pl

from oloproof.importers.content.records import ContentByAttempt, ContentRequest
from oloproof.importers.export_files import ExportFiles
from oloproof.importers.inspect.content import SampleSelector, extract_content
from oloproof.importers.inspect.grades import COUNT_REASON, ConvertedScores, convert_grades
from oloproof.importers.inspect.log_reader import Log, read_full_samples, read_log
from oloproof.importers.inspect.metadata import join_metadata
from oloproof.importers.inspect.reductions import mask_incomplete_reductions, scan_reduced_scores
from oloproof.importers.inspect.scorers import Scorer, parse_scorers
from oloproof.importers.inspect.usage import scan_samples_with_amounts
from oloproof.importers.json_document import JsonDocument, is_json_matching
from oloproof.ingest.amounts import declare_amounts
from oloproof.ingest.case_ids import IDENTITY_SCHEMA, compute_digest, derive_identity
from oloproof.ingest.column_mapping import ColumnMapping
from oloproof.ingest.criterion_selection import UNIT_SCALE
from oloproof.ingest.judge_versions import concat_parts
from oloproof.ingest.metadata_fields import MetadataFields
from oloproof.ingest.metric_column import HIGHER_IS_BETTER, NO_TEXT, MetricColumn
from oloproof.ingest.metric_names import is_name, to_criterion_name
from oloproof.ingest.queries import collect_distinct, map_distinct
from oloproof.ingest.record_batches import build_frame
from oloproof.model.columns import DIGEST_COLUMNS
from oloproof.model.criterion import Trait

col = pl.col
_PLACEHOLDER_COLUMNS = {
    "epoch": pl.lit(1, pl.Int64),
    "failed": pl.lit(False),
    "is_crash": pl.lit(False),
    **dict.fromkeys(DIGEST_COLUMNS, NO_TEXT),
    **dict.fromkeys(("latency", "cost", "tokens"), pl.lit(None, pl.Float64)),
}
"""The values of an attempt that is not a sample: a case that never ran, or the holder of a case's reduced scores."""
_ATTEMPT_COLUMNS = ("id", "attempt", *IDENTITY_SCHEMA, *_PLACEHOLDER_COLUMNS)
_UNFINISHED_NOTE = "The evaluation did not finish. Planned cases that never ran are missing."
_ONLY_REDUCED_NOTE = "The log has no samples, so each case has Inspect's one figure for its epochs, and no trials."
_REGRADED_REASON = "Inspect reduced its epochs with other numbers than --value gives."


def detect(head: bytes) -> bool:
    if head.startswith(b"PK\x03\x04"):
        return bool(re.search(rb"_journal/|samples/|header\.json", head))
    # A log is one object. An array or JSON Lines with the key `eval` is a table.
    if re.match(rb"(?:\xef\xbb\xbf)?\s*(\[|\{[^\n]*\}\s*\n\s*\{)", head):
        return False
    return is_json_matching(head, rb'"eval"\s*:\s*\{') and bool(re.search(rb'"(task|task_id|plan|samples)"\s*:', head))


def scan(files: ExportFiles) -> list[ColumnMapping]:
    document = files.open_document()
    log = read_log(document)
    notes = _check_completeness(document, log)
    has_samples = log.samples.record_count > 0
    has_reductions = log.reductions.record_count > 0 and (log.reducers != ["mean"] or not has_samples)
    attempts, scores = _build_tables(document.name, log, has_reductions)

    scorers = parse_scorers(log.header)
    fields = MetadataFields(document.name, files.options)
    attempts, cluster_notes = join_metadata(files, attempts, fields, scorers)
    converted = convert_grades(document.name, scores, scorers, dict(files.options.values))
    rows = converted.rows.with_columns(name=_build_criterion_name(log.reducers))
    rescaled_criteria = {to_criterion_name(name) for name in files.options.scales_by_name}
    rescaled_criteria |= {item.name for item in files.options.declarations if item.scale != UNIT_SCALE}
    names = collect_distinct(rows, "name", "metric", "reducer").sort("name")
    if has_reductions and has_samples:
        rescaled_names = [name for name in names["name"] if to_criterion_name(name) in rescaled_criteria]
        rows = mask_incomplete_reductions(rows, log.epochs, rescaled_names)
    mapping = ColumnMapping(
        document.name,
        attempts.lazy(),
        rows,
        [_declare_scores(scorers, converted), *declare_amounts(col("latency"), col("cost"), col("tokens"))],
        name=_redact_names(attempts["name"]),
        digest=col("digest"),
        remedy="Give each Sample an `id`.",
        trial=col("epoch"),
        planned=col("planned"),
        error=col("failed"),
        is_crash=col("is_crash"),
        section=col("is_reduced"),
        group=col("cluster"),
        left_out=_list_exclusions(names, converted, rescaled_criteria, has_samples),
        notes=notes + converted.notes + cluster_notes,
        input_digest=col("input_digest"),
        reference_digest=col("reference_digest"),
        traits=_find_traits(rows, scorers),
    )
    return [fields.extend_mapping(mapping)]


def scan_content(files: ExportFiles, request: ContentRequest) -> ContentByAttempt:
    """Return the sample of each attempt, or the samples of all epochs for a reduced score."""
    attempts = request.mapping.attempts.filter(col("attempt").is_in(request.attempts)).collect()
    selector = SampleSelector(attempts["id"])
    read_full_samples(files.open_document(), selector)
    contents = {}
    for attempt, sample_id, attempt_epoch, is_reduced in attempts["attempt", "id", "epoch", "is_reduced"].iter_rows():
        samples = selector.samples[sample_id]
        epochs = [epoch for epoch in sorted(samples) if is_reduced or epoch == attempt_epoch]
        contents[attempt] = [extract_content(samples[epoch]) for epoch in epochs]
    return contents


def _check_completeness(document: JsonDocument, log: Log) -> list[str]:
    """Return notes on what `log` lacks. Raise if it has only reduced scores, and those could hide crashed epochs."""
    notes = []
    if log.header.get("status") != "success":
        notes.append(_UNFINISHED_NOTE)
    if log.epochs > 1 and log.reductions.record_count and not log.samples.record_count:
        if log.header.get("results.completed_samples", -1) != log.header.get("results.total_samples"):
            document.raise_error(
                "has no samples, and not all of its epochs are known to have finished, so its figures could hide "
                "crashes. Run Inspect again without --no-log-samples.",
                code="incomplete_export",
            )
        notes.append(_ONLY_REDUCED_NOTE)
    return notes


def _build_tables(origin: str, log: Log, has_reductions: bool) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the attempts and their scores. With `has_reductions`, each case has one more, for reduced scores."""
    has_positional_ids = log.has_positional_ids()
    samples = _collect_samples(log, has_positional_ids)
    unrun_cases = _list_unrun_cases(origin, log, samples, has_positional_ids)
    attempts = pl.concat([samples, unrun_cases])
    scores = log.samples.scan_results().join(
        samples.lazy().select("attempt", "id", "failed"), on="attempt", maintain_order="left"
    )
    scores = scores.with_columns(reducer=NO_TEXT)
    attempts = attempts.with_columns(planned=log.epochs, is_reduced=False)
    if has_reductions:
        reduced_attempts = attempts.filter(col("id").is_last_distinct()).with_columns(
            **{name: value for name, value in _PLACEHOLDER_COLUMNS.items() if name not in DIGEST_COLUMNS},
            attempt=col("attempt") + log.samples.record_count + unrun_cases.height,
            planned=1,
            is_reduced=True,
        )
        reduced_scores = scan_reduced_scores(origin, log).join(
            reduced_attempts.lazy().select("id", "attempt", "failed"), on="id", maintain_order="left"
        )
        attempts = pl.concat([attempts, reduced_attempts])
        scores = pl.concat([scores, reduced_scores], how="diagonal")
    return attempts, scores.with_columns(col("score").fill_nan(None)).collect()


def _collect_samples(log: Log, has_positional_ids: bool) -> pl.DataFrame:
    """Return one attempt for each id and epoch. An epoch that is logged again replaces the earlier one."""
    failed = col("is_invalidated")
    # With score_on_error, the user has asked for the grade of a sample that crashed.
    if not log.header.get("eval.config.score_on_error"):
        failed |= col("failed")
    samples = scan_samples_with_amounts(log.samples, log.header).with_columns(failed=failed)
    if has_positional_ids:
        samples = samples.with_columns(name=NO_TEXT)
    rows = samples.select(_ATTEMPT_COLUMNS).collect(engine="in-memory")
    if rows["id"].n_unique() == rows.height:
        return rows
    # All epochs of a case take the identity of its last sample.
    rows = rows.with_columns(col(*IDENTITY_SCHEMA).last().over("id"))
    return rows.filter(pl.struct("id", "epoch").is_last_distinct())


def _list_unrun_cases(origin: str, log: Log, samples: pl.DataFrame, has_positional_ids: bool) -> pl.DataFrame:
    """Return an unscored first epoch for each planned or reduced case that is not in `samples`."""
    listed_ids = pl.concat(builder.scan_attempts().select("id") for builder in (log.planned, log.reductions))
    unrun = listed_ids.drop_nulls().join(samples.lazy().select("id"), on="id", how="anti", maintain_order="left")
    ids = collect_distinct(unrun, "id")["id"]
    names: list[str | None] = ids.to_list()
    if has_positional_ids:
        # Such a case has no input to identify it. It counts as missing, under an id that pairs with no score.
        names = [f"never-ran-{sample_id}" if samples.height else None for sample_id in ids]
    elif samples["name"].has_nulls():
        # Some ids in this log quote their inputs, so these may too.
        names = [_digest_id(sample_id) if " " in sample_id else sample_id for sample_id in ids]
    identities = build_frame(origin, IDENTITY_SCHEMA, (derive_identity(name, None) for name in names))
    attempt = pl.int_range(pl.len(), dtype=pl.UInt32) + log.samples.record_count
    return identities.with_columns(ids, attempt=attempt, **_PLACEHOLDER_COLUMNS).select(_ATTEMPT_COLUMNS)


def _digest_id(sample_id: str) -> str:
    return f"id-{compute_digest(sample_id)}"


def _redact_names(names: pl.Series) -> pl.Expr:
    """Return the column `name` with each of `names` that reads as a sentence replaced by its digest."""
    candidates = names.filter(names.str.contains(r"[^!-~]|\?"))
    return map_distinct("name", candidates, lambda name: name if is_name(name) else _digest_id(name))


def _build_criterion_name(reducers: list[str]) -> pl.Expr:
    """Return the `metric` with its `reducer` as a suffix. The epochs' scores get `_mean` if it is one of several."""
    if reducers == ["mean"]:
        return col("metric")
    epoch_suffix = "_mean" if "mean" in reducers else ""
    return col("metric") + ("_" + col("reducer")).fill_null(epoch_suffix)


def _list_exclusions(
    names: pl.DataFrame, converted: ConvertedScores, rescaled_criteria: set[str], has_samples: bool
) -> dict[str, str]:
    """Return the reason for each criterion that is left out. `names` has each `name`, `metric` and `reducer`."""
    left_out = {name: reason for name, reason in converted.left_out.items() if name.endswith(".*")}
    for name, metric, reducer in names.iter_rows():
        reason = converted.left_out.get(metric)
        if reason is None and reducer and has_samples and metric in converted.regraded_metrics:
            reason = _REGRADED_REASON
        is_rescaled_count = reason == COUNT_REASON and to_criterion_name(name) in rescaled_criteria
        if reason and not is_rescaled_count:
            left_out[name] = reason
    return left_out


def _declare_scores(scorers: dict[str, Scorer], converted: ConvertedScores) -> MetricColumn:
    judges = {name: scorer.judge for name, scorer in scorers.items() if scorer.judge}
    rubrics = {name: scorer.rubric for name, scorer in scorers.items() if scorer.rubric}
    judge = col("scorer").replace_strict(judges, default=None, return_dtype=pl.String)
    rubric = col("scorer").replace_strict(rubrics, default=None, return_dtype=pl.String)
    if converted.rubrics:
        rubric = concat_parts(rubric, col("metric").replace_strict(converted.rubrics, default=None))
    is_graded = col("metric").is_in(converted.letter_metrics) | col("scorer").is_in(_list_text_matchers(scorers))
    direction = pl.when(is_graded).then(HIGHER_IS_BETTER)
    return MetricColumn(col("name"), col("score"), judge=judge, rubric=rubric, lower_is_better=direction)


def _list_text_matchers(scorers: dict[str, Scorer]) -> list[str]:
    return [name for name, scorer in scorers.items() if scorer.is_text_matcher]


def _find_traits(rows: pl.LazyFrame, scorers: dict[str, Scorer]) -> dict[str, frozenset[Trait]]:
    computed_names = collect_distinct(rows.filter(col("scorer").is_in(_list_text_matchers(scorers))), "name")["name"]
    return {name: frozenset({"computed"}) for name in computed_names}
