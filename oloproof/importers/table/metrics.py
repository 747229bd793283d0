"""The metrics and error flags of a table, as a `ColumnMapping` takes them, with notes on what was read."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import polars as pl

from oloproof.errors import InputError
from oloproof.importers.table import amount_names, headers, judge_columns, thresholds
from oloproof.importers.table.derived import DerivedMetric
from oloproof.importers.table.failures import Failures, find_failures
from oloproof.importers.table.measures import Measure, read_measure
from oloproof.importers.table.schema import ColumnSchema, Role, TableSchema, build_schema
from oloproof.importers.table.table import Table
from oloproof.ingest.column_mapping import Scale
from oloproof.ingest.judge_versions import concat_parts
from oloproof.ingest.metric_column import HIGHER_IS_BETTER, NO_TEXT, MetricColumn
from oloproof.ingest.options import ImportKeywords
from oloproof.model.criterion import Trait
from oloproof.safe_text import quote_text

_MAX_LISTED_MEASURES = 20
_CATEGORY_NAMES = ("category", "topic", "group", "split")


class MappedMetrics(NamedTuple):
    """The fields of a `ColumnMapping` that follow from a table's metric and error columns."""

    metrics: list[MetricColumn]
    error: pl.Expr | bool
    scales: dict[str, Scale]
    traits: dict[str, frozenset[Trait]]
    undeclared: tuple[str, ...]
    pinned: ImportKeywords
    notes: list[str]


class AttemptColumns:
    """The frame of attempts under construction. Its columns get generated names, which no field name can clash with."""

    def __init__(self, frame: pl.DataFrame) -> None:
        self.frame = frame

    def add_column(self, values: pl.Series) -> pl.Expr:
        """Append `values`, and return the expression that selects them."""
        name = f"column_{self.frame.width}"
        self.frame = self.frame.hstack([values.alias(name)])
        return pl.col(name)


def map_metrics(
    table: Table,
    reserved_fields: Collection[str],
    key_fields: Sequence[str],
    attempts: AttemptColumns,
    judges: Sequence[judge_columns.JudgeColumn],
    derived: Sequence[DerivedMetric],
) -> MappedMetrics:
    """Add the metric and error columns of `table` to `attempts`. `reserved_fields` have another role."""
    failures = find_failures(table, reserved_fields)
    schema = build_schema(table, reserved_fields, failures, judges)
    is_guessed = table.preset.is_generic and not table.options.declarations
    if failures.fields and not (derived or _has_scores(schema)) and is_guessed:
        failures = find_failures(table, reserved_fields, is_status_verdict=True)
        schema = build_schema(table, reserved_fields, failures, judges)
    measures = [read_measure(table, column) for column in schema.criteria]
    if not (derived or _has_scores(schema)):
        expected = (
            "the project file declares" if table.options.declarations else f"--from {table.options.from_tool} reads"
        )
        raise InputError(
            f"{table.origin}: has no column of scores or verdicts that {expected}. "
            "Name one, or a dotted path into one, with --metric; for grades in words, add --value. For a classifier, "
            "give --expected and --predicted; for which of two answers is better, give --preference. "
            f"Its columns: {headers.format_names(list(table.columns))}.",
            code="no_scores",
        )

    crash_flags = [attempts.add_column(mask) for mask in failures.crashes.values()]
    metrics = [
        _declare_score(table, measure, attempts, judges) if measure.unit is None else _declare_amount(measure, attempts)
        for measure in measures
    ]
    metrics += [_declare_derived(table, metric, schema, failures, attempts, judges) for metric in derived]
    traits = {column.name: traits for column in schema.criteria if (traits := _list_traits(table, column))}
    notes = [*_build_notes(table, schema, measures, key_fields, failures), *_describe_judge_columns(judges)]
    return MappedMetrics(
        metrics,
        error=pl.any_horizontal(crash_flags) if crash_flags else False,
        scales={column.name: column.scale for column in schema.criteria if column.scale},
        traits=traits | {metric.name: metric.traits for metric in derived},
        undeclared=schema.undeclared,
        pinned={},
        notes=[*(metric.note for metric in derived), *notes],
    )


def _has_scores(schema: TableSchema) -> bool:
    return any(column.role is not Role.AMOUNT or _is_user_named(column) for column in schema.criteria)


def _is_user_named(column: ColumnSchema) -> bool:
    return column.is_declared or column.profile.flag == "--amount"


def _declare_amount(measure: Measure, attempts: AttemptColumns) -> MetricColumn:
    column = measure.column
    return MetricColumn(
        column.name,
        attempts.add_column(measure.values),
        unit=measure.unit,
        is_user_named=_is_user_named(column),
        has_known_direction=amount_names.is_lower_better(column.profile.leaf_name, measure.unit or ""),
    )


def _declare_score(
    table: Table, measure: Measure, attempts: AttemptColumns, judge_fields: Sequence[judge_columns.JudgeColumn]
) -> MetricColumn:
    """Return a score or a verdict with its judge and direction. A verdict is null if the score behind it is."""
    column, values = measure.column, measure.values
    rubrics = table.read_detail(column.field, "rubric")
    related = thresholds.find_threshold_fields(table, column.field)
    if related and column.field in related.verdicts:
        if related.scores:
            values = values.set(thresholds.mark_unscored(table, related), None)
        if related.threshold:
            rubrics = thresholds.digest_thresholds(table, related.threshold)
    judge, rubric = _read_judge(table, column.field, rubrics, attempts, judge_fields)
    return MetricColumn(
        column.name,
        attempts.add_column(values),
        column.role is Role.VERDICT,
        judge=judge,
        rubric=rubric,
        lower_is_better=_find_direction(table, column, related, attempts),
    )


def _declare_derived(
    table: Table,
    metric: DerivedMetric,
    schema: TableSchema,
    failures: Failures,
    attempts: AttemptColumns,
    judge_fields: Sequence[judge_columns.JudgeColumn],
) -> MetricColumn:
    for column in schema.criteria:
        if column.name == metric.name:
            raise InputError(
                f"{table.origin}: {headers.format_names([column.field])} has the name of the criterion that "
                f"{headers.format_names([metric.field])} gives. Rename that column.",
                code="duplicate_column",
            )
    is_filler = failures.mark_filler(metric.field)
    values = attempts.add_column(metric.values if is_filler is None else metric.values.set(is_filler, None))
    declared = MetricColumn(metric.name, values, metric.is_verdict, lower_is_better=HIGHER_IS_BETTER)
    if "computed" in metric.traits:
        return declared
    judge, rubric = _read_judge(table, metric.field, None, attempts, judge_fields)
    return declared._replace(judge=judge, rubric=rubric)


def _read_judge(
    table: Table,
    field: str,
    rubrics: pl.Series | None,
    attempts: AttemptColumns,
    judge_fields: Sequence[judge_columns.JudgeColumn],
) -> tuple[pl.Expr, pl.Expr]:
    """Return the judge of the metric in `field`, and its rubric: `rubrics` and what `judge_fields` add."""
    judges = table.read_detail(field, "judge")
    judge_name, versions = judge_columns.read_judge(table, judge_fields, field)
    rubric = NO_TEXT if rubrics is None else attempts.add_column(rubrics)
    if versions is not None:
        rubric = concat_parts(rubric, attempts.add_column(versions))
    return pl.lit(judge_name, pl.String) if judges is None else attempts.add_column(judges), rubric


def _find_direction(
    table: Table, column: ColumnSchema, related: thresholds.ThresholdFields | None, attempts: AttemptColumns
) -> pl.Expr:
    """Return whether lower is better for `column`, which is null in a row that does not show it."""
    if (directions := table.read_detail(column.field, "direction")) is not None:
        meanings = {"minimize": True, "maximize": False}
        return attempts.add_column(directions.replace_strict(meanings, default=None, return_dtype=pl.Boolean))
    if re.search(table.preset.severities, column.field):
        return pl.lit(True)
    is_tool_verdict = column.role is Role.VERDICT and re.search(table.preset.verdicts, column.field)
    if is_tool_verdict or (column.profile.cells.is_words and column.profile.cells.has_pass_words):
        return pl.lit(False)
    if related and related.threshold and column.field in related.scores:
        return attempts.add_column(
            thresholds.infer_direction(table, column.field, related.verdicts[0], related.threshold)
        )
    return pl.lit(None, pl.Boolean)


def _list_traits(table: Table, column: ColumnSchema) -> frozenset[Trait]:
    traits: set[Trait] = set()
    if column.is_scale_assumed:
        traits.add("assumed_scale")
    if column.profile.has_only_kind("code"):
        traits.add("computed")
    related = thresholds.find_threshold_fields(table, column.field)
    is_tool_evaluator = related is not None and re.search(table.preset.verdicts, related.verdicts[0])
    if related and is_tool_evaluator and column.field in (*related.scores[1:], *related.verdicts[1:]):
        traits.add("total")
    return frozenset(traits)


def _build_notes(
    table: Table, schema: TableSchema, measures: Sequence[Measure], key_fields: Sequence[str], failures: Failures
) -> list[str]:
    """Return the notes that say what was read and what was left out. They are stored with the run."""
    descriptions = [_describe_measure(measure) for measure in measures[:_MAX_LISTED_MEASURES]]
    if len(measures) > _MAX_LISTED_MEASURES:
        descriptions.append("and more")
    criteria = ", ".join(descriptions) or "no other criterion"
    summary = f"Read {criteria}, with cases known by {headers.format_names(key_fields)}."
    if failures.fields:
        summary += f" Errors and skips are read from {headers.format_names(failures.fields)}."
    notes = [summary]
    if skipped_fields := schema.list_fields(Role.SKIPPED):
        remedy = "declared under criteria" if table.options.declarations else "named with --metric or --amount"
        notes.append(f"Left out, unless {remedy}: {headers.format_names(skipped_fields)}.")
    if schema.ignored:
        notes.append(f"Ignored: {headers.format_names(schema.ignored)}.")
    if text_fields := _list_notable_text_fields(table, schema):
        notes.append(
            f"Left out as text: {headers.format_names(text_fields)}. --slice reads a category, and --value a grade."
        )
    return notes


def _describe_judge_columns(judges: Sequence[judge_columns.JudgeColumn]) -> list[str]:
    if not judges:
        return []
    return [f"The judge and its version are read from {headers.format_names([column.field for column in judges])}."]


def _describe_measure(measure: Measure) -> str:
    column = measure.column
    if column.role is Role.AMOUNT:
        kind = "a time, cost or count"
    elif column.role is Role.VERDICT:
        kind = "pass or fail"
    else:
        low, high = column.scale or (0, 1)
        kind = f"{low:g} to {high:g}"
    description = f"{quote_text(column.name)} ({kind})"
    if column.field != column.name and headers.is_safe_to_show(column.field):
        return f"{quote_text(column.field)} as {description}"
    return description


def _list_notable_text_fields(table: Table, schema: TableSchema) -> list[str]:
    """Return the text fields that could be a category or a grade: not content, metadata, or the parent of a field."""
    parents = {field[:index] for field in table.fields for index, char in enumerate(field) if char == "."}
    return [
        field
        for field in dict.fromkeys([*table.text_fields, *schema.list_fields(Role.TEXT)])
        if field not in parents
        and not any(headers.matches_name(ignored, field) for ignored in table.options.ignore)
        and not headers.is_content(field)
        and not re.search(table.preset.ignored, field)
        and (not headers.is_non_metric(field) or headers.get_leaf_name(field) in _CATEGORY_NAMES)
    ]
