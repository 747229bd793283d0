"""The rows of a table whose scores are only filler, because the system crashed or the case was not scored."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import reduce
from operator import or_

import polars as pl

from oloproof.importers.table import cells, column_names, failure_names, headers
from oloproof.importers.table.json_rows import FAILED
from oloproof.importers.table.table import Table
from oloproof.io.cell_parsing import parse_metric_cells

_CRASH_STATUS = r"(?i)error|exception|crash|time[d _-]*out|rate.?limit|abort|killed|^\s*[45]\d\d(\.0)?\s*$"
_NO_CRASH_STATUS = r"(?i)^\s*no.?error"
_FAILED_STATUS = r"(?i)fail(ed|ure)"
_UNSCORED_STATUS = r"(?i)skip|cancel|pending|queued|running|in.?progress|un(scored|graded)|not.?(run|scored|graded)"
_RUN_STATUS = r"(?i)success|succeeded|fail(ed|ure)|^\s*(ok|invalid)\s*$"
_SUCCESS_STATUS = (
    r"(?i)^\s*(ok(ay)?|success(ful)?|succeeded|completed?|done|finished|passed|scored|graded|evaluated|stop|end_turn"
    r"|no.?errors?|none|null|nan|n/a|-|[23]\d\d(\.0| ok)?|)\s*$"
)
_PASSED_STATUS = r"(?i)^\s*(pass(ed)?|correct|true|yes|1)\s*$"
_CRASH_MESSAGE = (
    r"(?i)error|exception|traceback|crash|time[d _-]*out|deadline|rate.?limit|quota|too many|abort|kill|connect|network"
    r"|unavailable|overloaded|unauthori[sz]ed|gateway|memory|\b(oom|api|http|[45]\d\d)\b|context.(length|window)"
    r"|(request|call|run) failed|^\s*(true|yes|y|1|1\.0)\s*$"
)
_ASSERTION_MESSAGE = r"(?i)^\W*(assert|expected\b|mismatch|wrong|incorrect)"
_JUDGE_MENTION = f"(?i){failure_names.JUDGE_WORD}"


@dataclass
class Failures:
    """Boolean masks over the rows of a table, each under the name of the field that gives it.

    Attributes:
        crashes: The rows in which the evaluated system failed.
        unscored: The rows that were skipped, or in which the judge failed.
        by_metric: The rows in which one metric failed, under the normalized name of that metric's field.
        fields: The fields that have no other role than to give these masks.
    """

    crashes: dict[str, pl.Series] = field(default_factory=dict)
    unscored: dict[str, pl.Series] = field(default_factory=dict)
    by_metric: dict[str, list[pl.Series]] = field(default_factory=dict)
    fields: list[str] = field(default_factory=list)

    def mark_filler(self, metric_field: str) -> pl.Series | None:
        """Return whether each row's cell under `metric_field` is filler, or None if no cell is."""
        own_masks = self.by_metric.get(_get_metric_stem(metric_field), [])
        masks = [mask for mask in (*self.crashes.values(), *self.unscored.values(), *own_masks) if mask.any()]
        return reduce(or_, masks) if masks else None


def find_failures(table: Table, reserved_fields: Collection[str], is_status_verdict: bool = False) -> Failures:
    """Return the failures in `table`. A field that is reserved, ignored or named by another option shows none.

    With `is_status_verdict`, a status column is a criterion even if it has only the words `success` and `failure`.
    """
    options, failures = table.options, Failures()
    if table.has_failed_rows:
        failures.crashes[FAILED] = cells.parse_error_flags(table.read_field(FAILED))
    if options.error:
        error_fields = [table.require_field("--error", options.error)]
        _add_errors(failures, table.read_field(error_fields[0]))
    else:
        error_fields = list(filter(None, map(table.find_field, table.preset.errors)))

    metric_stems = {_get_metric_stem(name) for name in table.fields if name not in reserved_fields}
    declared_names = {declaration.name for declaration in options.declarations}
    for name in table.fields:
        is_named = any(headers.matches_name(option, name) for option in (*options.fields, *options.ignore))
        is_candidate = name in error_fields or failure_names.is_outcome_field(name)
        if not is_candidate or is_named or name in reserved_fields or name in failures.fields:
            continue
        column, is_declared = table.read_field(name), headers.derive_criterion_name(name) in declared_names
        if name not in error_fields and failure_names.STATUS.fullmatch(headers.normalize_name(name)):
            if is_declared or is_status_verdict:
                _add_status(failures, column, is_criterion=True)
            elif headers.normalize_name(name) != "state" or _has_status_words(column):
                _add_status(failures, column, _is_status_criterion(table, column))
        elif is_declared or _has_fractions(column):
            continue
        elif name in error_fields or failure_names.JUDGE_ERROR.fullmatch(headers.normalize_name(name)):
            is_reason = name in error_fields and table.preset.is_generic and headers.normalize_name(name) != "exception"
            _add_errors(failures, _clear_failure_reasons(table, column) if is_reason else column)
        elif table.preset.is_generic and "." in name and headers.get_leaf_name(name) in table.preset.errors:
            is_failed = cells.parse_error_flags(_clear_failure_reasons(table, column))
            _add_sibling_failures(failures, table, name, is_failed)
        elif table.preset.is_generic and name.endswith(".status") and not _holds_scores(table, column):
            _add_sibling_failures(failures, table, name, _mark_unsuccessful(column))
        elif not (name.lower().endswith("status") and _holds_scores(table, column)):
            _add_flag(failures, column)
            _add_metric_failures(failures, column, metric_stems)
    return failures


def _get_metric_stem(metric_field: str) -> str:
    """Return what the name of a metric's field shares with those of its verdict and its error."""
    return re.sub("(_(value|score|result|passed))+$", "", headers.normalize_name(metric_field))


def _has_fractions(column: pl.Series) -> bool:
    return (column.cast(pl.Float64, strict=False).fill_nan(None) % 1 > 0).any()


def _holds_scores(table: Table, statuses: pl.Series) -> bool:
    """Return whether `statuses` has a verdict or a number from 0 to 1, beyond the words that also describe a run."""
    parsed = parse_metric_cells(statuses.filter(~_match_cells(statuses, _RUN_STATUS)), dict(table.options.values))
    return parsed.word_count > 0 or parsed.values.is_between(0, 1).any()


def _has_status_words(statuses: pl.Series) -> bool:
    is_status = _match_cells(statuses, f"{_CRASH_STATUS}|{_UNSCORED_STATUS}|{_RUN_STATUS}|{_SUCCESS_STATUS}")
    return is_status.any() or parse_metric_cells(statuses, {}).values.is_between(0, 1).any()


def _is_status_criterion(table: Table, statuses: pl.Series) -> bool:
    """Return whether the undeclared column `statuses` holds verdicts or grades, and not the state of each run."""
    if table.options.declarations and not table.options.metrics:
        # The project file took it for a state, so only a passing verdict shows that it has become a criterion.
        return _match_cells(statuses, _PASSED_STATUS).any()
    return _holds_scores(table, statuses) or (statuses.count() > 0 and not _has_status_words(statuses))


def _mark_unsuccessful(statuses: pl.Series) -> pl.Series:
    """Return whether each of `statuses` is filled, and is not a known word for success."""
    return (~statuses.str.contains(_SUCCESS_STATUS)).fill_null(False)


def _clear_failure_reasons(table: Table, messages: pl.Series) -> pl.Series:
    """Return `messages` with null for each that explains a failing verdict, such as `expected 4 got 5`."""
    is_crash = _match_cells(messages, _CRASH_MESSAGE) & ~_match_cells(messages, _ASSERTION_MESSAGE)
    is_reason = messages.is_not_null() & ~is_crash & ~_match_cells(messages, _JUDGE_MENTION)
    if not is_reason.any():
        return messages
    for name in table.fields:
        if column_names.is_verdict(name) or headers.normalize_name(name) == "status":
            is_fail = table.parse_metric(name, table.read_field(name)).values.eq_missing(0)
            messages = messages.set(is_reason & is_fail, None)
    return messages


def _add_sibling_failures(failures: Failures, table: Table, path: str, is_failed: pl.Series) -> None:
    """Record a nested field such as `evaluation.error` as the failure of the other fields of `evaluation`."""
    prefix = path.rpartition(".")[0] + "."
    for name in table.fields:
        if name.startswith(prefix):
            failures.by_metric.setdefault(_get_metric_stem(name), []).append(is_failed)
    failures.fields.append(path)


def _match_cells(column: pl.Series, pattern: str) -> pl.Series:
    return column.str.contains(pattern).fill_null(False)


def _split_by_cause(failures: Failures, column: pl.Series, is_failed: pl.Series) -> None:
    """Record the rows of `is_failed` as crashes, but as unscored if `column` or its cell names a judge."""
    name = headers.normalize_name(column.name)
    if failure_names.JUDGE_ERROR.fullmatch(name) or re.search(_JUDGE_MENTION, name):
        failures.unscored[column.name] = is_failed
        return
    names_judge = _match_cells(column, _JUDGE_MENTION)
    failures.crashes[column.name] = is_failed & ~names_judge
    failures.unscored[column.name] = is_failed & names_judge


def _add_errors(failures: Failures, column: pl.Series) -> None:
    _split_by_cause(failures, column, cells.parse_error_flags(column))
    failures.fields.append(column.name)


def _add_status(failures: Failures, column: pl.Series, is_criterion: bool) -> None:
    """Record a column such as `status`. If it `is_criterion` too, `failed` is a verdict and no crash.

    Otherwise, a row with an unknown word is unscored.
    """
    is_failed = _match_cells(column, _CRASH_STATUS) & ~_match_cells(column, _NO_CRASH_STATUS)
    if not is_criterion:
        is_failed |= _match_cells(column, _FAILED_STATUS)
        failures.fields.append(column.name)
    _split_by_cause(failures, column, is_failed)
    is_unscored = _match_cells(column, _UNSCORED_STATUS) if is_criterion else _mark_unsuccessful(column) & ~is_failed
    failures.unscored[column.name] |= is_unscored


def _add_flag(failures: Failures, column: pl.Series) -> None:
    """Record a boolean column such as `timed_out`, `skipped` or `scored`."""
    name, parsed = headers.normalize_name(column.name), parse_metric_cells(column, {})
    if parsed.is_unparsed.any() or not parsed.values.is_in([0.0, 1.0]).all():
        if name.endswith("_error") and failure_names.CRASH_FLAG.fullmatch(name):
            _add_errors(failures, column)
        return
    if failure_names.CRASH_FLAG.fullmatch(name):
        failures.crashes[column.name] = parsed.values.eq_missing(1)
    elif failure_names.UNSCORED_FLAG.fullmatch(name):
        failures.unscored[column.name] = parsed.values.eq_missing(1)
    elif failure_names.SCORED_FLAG.fullmatch(name):
        failures.unscored[column.name] = parsed.values.eq_missing(0)
    else:
        return
    failures.fields.append(column.name)


def _add_metric_failures(failures: Failures, column: pl.Series, metric_stems: Collection[str]) -> None:
    """Record a column such as `tone_error` or `tone_status`, if the table has a metric `tone`."""
    name = headers.normalize_name(column.name)
    suffix = next(filter(name.endswith, (*failure_names.METRIC_ERROR_SUFFIXES, "_status")), "")
    stem = _get_metric_stem(name.removesuffix(suffix))
    if not suffix or stem not in metric_stems or headers.is_plain_content(stem):
        return
    if suffix == "_status":
        is_failed = _mark_unsuccessful(column)
    elif parse_metric_cells(column, {}).values.is_in([0.0, 1.0]).all():
        is_failed = cells.parse_error_flags(column)
    else:
        return
    failures.by_metric.setdefault(stem, []).append(is_failed)
    failures.fields.append(column.name)
