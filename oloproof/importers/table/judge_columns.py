"""The judge and version that the columns of a user's table, such as `judge_model` or `rubric`, give its scores."""

import re
from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

import polars as pl

from oloproof.importers.table import case_digests, cells, headers, roles, thresholds
from oloproof.importers.table.table import HEAD_ROWS, Table

_Kind = Literal["judge", "rubric", "prompt", "threshold", "maximum", "settings"]
_JUDGE = "(llm_)?(judge|grader|grading|evaluator|scorer|scoring)"
_NAMES: dict[_Kind, str] = {
    "judge": rf"{_JUDGE}(_(model|llm))?(_(name|id))?|(eval|evaluation)_model|(judged|graded)_by",
    "rubric": rf"(({_JUDGE}|eval|evaluation)_)?(rubrics?(_text)?|criteria|guidelines?)",
    "prompt": rf"({_JUDGE}|eval|evaluation)(_system)?_(prompt|template|instructions?)",
    "threshold": rf"(({_JUDGE}|pass|passing|score)_)?(threshold|thresh|cutoff)|pass(ing)?_mark|passing_(score|grade)",
    "maximum": r"max(imum)?_(score|points|rating)|(score|scale)_max|out_of|points_possible",
    "settings": rf"({_JUDGE}(_(model|prompt))?|rubric|metric|eval)_(version|hash|revision)|rubric_(id|name)"
    rf"|{_JUDGE}_temperature|min_score|(score|scale)_min",
}
_PATTERNS = {kind: re.compile(rf"((?P<metric>\w+?)_)??({name})") for kind, name in _NAMES.items()}
_VERSION_PARTS = {"rubric": "rubric", "prompt": "rubric", "threshold": "threshold"}
_MAX_JUDGES = 10
_JUDGE_LABEL = r"^\S{1,80}( \S{1,20}){0,3}$"


class JudgeColumn(NamedTuple):
    """A `field` that describes the judge of the fields whose normalized names start with `prefix`."""

    field: str
    kind: _Kind
    prefix: str
    labels: pl.Series
    """Its distinct values."""


def is_judge_field(field: str) -> bool:
    name = headers.normalize_name(field)
    return any(pattern.fullmatch(name) for pattern in _PATTERNS.values())


def find_judge_columns(table: Table, reserved_fields: Collection[str]) -> list[JudgeColumn]:
    """Return the fields that describe a judge, less `reserved_fields` and those that are ignored or are criteria."""
    options = table.options
    if not table.preset.is_generic:
        return []
    declared_names = {declaration.name for declaration in options.declarations}
    columns = []
    for field in filter(is_judge_field, table.fields):
        is_named = roles.is_ignored(field, (*options.ignore, *options.metrics, *options.verdicts, *options.amounts))
        if is_named or field in reserved_fields or headers.derive_criterion_name(field) in declared_names:
            continue
        if column := _classify_field(table, field):
            columns.append(column)
    return columns


def _classify_field(table: Table, field: str) -> JudgeColumn | None:
    """Return `field` as a JudgeColumn, or None if its prefix names no other field or its values contradict its name."""
    name = headers.normalize_name(field)
    other_names = [f"{headers.normalize_name(other)}_" for other in table.fields if not is_judge_field(other)]
    for kind, pattern in _PATTERNS.items():
        name_match = pattern.fullmatch(name)
        prefix = f"{name_match['metric']}_" if name_match and name_match["metric"] else ""
        if name_match and any(other.startswith(prefix) for other in other_names):
            labels = cells.parse_labels(table.read_field(field)).drop_nulls().unique(maintain_order=True)
            if labels.len() and _fits_kind(table, field, kind, labels):
                return JudgeColumn(field, kind, prefix, labels)
    return None


def _fits_kind(table: Table, field: str, kind: _Kind, labels: pl.Series) -> bool:
    """Return whether `labels` are configuration, and not a score or a text that depends on the answer."""
    parsed = table.parse_metric(field, labels.head(HEAD_ROWS))
    match kind:
        case "judge":
            return parsed.is_text and labels.len() <= _MAX_JUDGES and labels.str.contains(_JUDGE_LABEL).all()
        case "rubric":
            return parsed.is_text and not any(other.startswith(f"{field}.") for other in table.fields)
        case "prompt":
            return labels.len() == 1
        case "threshold" | "maximum":
            return parsed.number_count > parsed.word_count
        case "settings":
            return True


def _select_columns(table: Table, columns: Sequence[JudgeColumn], metric_field: str) -> list[JudgeColumn]:
    """Return those of `columns` that apply to `metric_field`.

    `x_threshold` does not change the score `x`. Unless there is a verdict `x_passed`, it may decide any other field.
    """
    name = f"{headers.normalize_name(metric_field)}_"
    selected = []
    for column in columns:
        is_selected = name.startswith(column.prefix)
        if column.kind == "threshold" and column.prefix:
            has_verdict = thresholds.find_threshold_fields(table, column.field.removesuffix("_threshold")) is not None
            is_selected = not has_verdict and name not in (column.prefix, f"{column.prefix}score_")
        if is_selected:
            selected.append(column)
    return selected


def read_judge(table: Table, columns: Sequence[JudgeColumn], metric_field: str) -> tuple[str | None, pl.Series | None]:
    """Return the name of the judge of `metric_field`, and each row's parts of its version. Either may be None."""
    selected = _select_columns(table, columns, metric_field)
    judge = next((column for column in selected if column.kind == "judge" and column.labels.len() == 1), None)
    parts = [
        f"{_VERSION_PARTS.get(column.kind, 'settings')}-" + case_digests.compute_checksums(table, [column.field])
        for column in selected
        if column is not judge
    ]
    versions = None
    if parts:
        versions = pl.select(pl.concat_str(parts, separator="+", ignore_nulls=True).replace("", None)).to_series()
    return (judge.labels[0] if judge else None), versions


def find_maximum(table: Table, columns: Sequence[JudgeColumn], metric_field: str) -> float | None:
    """Return the highest possible value of `metric_field`, if a constant column such as `max_score` states it."""
    for column in _select_columns(table, columns, metric_field):
        if column.kind == "maximum" and column.labels.len() == 1:
            return float(table.parse_metric(column.field, column.labels).values[0])
    return None
