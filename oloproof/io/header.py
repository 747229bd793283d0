"""Matching the column names of a file to the canonical ones, and explaining a mismatch."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from oloproof import limits
from oloproof.errors import suggest_name
from oloproof.io.error_collector import MAX_SHOWN_ERRORS, ErrorCollector
from oloproof.model import columns
from oloproof.safe_text import quote_text

PANDAS_INDEX = "looks like a pandas index. Save the file with index=False, or delete that column."
TOO_MANY_SLICES = f"has over the limit of {limits.SLICES} slice columns. Keep those that you compare or gate by."
_SLICE_NAME = re.compile(r'[\s\ufeff"]*(?:(?i:slice)[\s_-]+|[Ss]lice(?=[A-Z]))([^\s_-].*)', re.DOTALL)
_PANDAS_INDEX_NAMES = ("unnamed:_0", "index", "level_0", "index_level_0")
_NAMES_BY_LETTERS = {name.replace("_", ""): name for name in columns.SCORE_FILE_COLUMNS + columns.LABEL_SHEET_COLUMNS}


@dataclass(frozen=True)
class Layout:
    """The `known` columns of one kind of file. Any other column is an error, unless it `ignores_others`."""

    known: tuple[str, ...]
    ignores_others: bool

    def allows_column(self, name: str) -> bool:
        """Return whether the canonical `name` is read. A layout with a `group` column also allows slice columns."""
        if name.startswith(columns.SLICE_PREFIX):
            return "group" in self.known and len(name.encode(errors="replace")) <= limits.LABEL_BYTES
        return name in self.known


SCORE_FILE = Layout(columns.SCORE_FILE_COLUMNS, ignores_others=False)
EXPORT_ROWS = Layout(columns.SCORE_FILE_COLUMNS + columns.DETAIL_COLUMNS, ignores_others=False)
LABEL_SHEET = Layout(columns.LABEL_SHEET_COLUMNS, ignores_others=True)


def normalize_column_name(name: str) -> str:
    """Return the canonical form of `name`: `Case ID`, `case-id` and `caseId` all give `case_id`."""
    if slice_match := _SLICE_NAME.fullmatch(name):
        return columns.to_slice_column(slice_match[1].removesuffix('"'))
    snake_case = re.sub(r"[\s_\-\ufeff]+", "_", name).strip('_"').lower()
    return _NAMES_BY_LETTERS.get(snake_case.replace("_", ""), snake_case)


def describe_unknown_column(name: str) -> str:
    """Return the error message for a column or key, written as `name`, that a score file may not have."""
    canonical_name = normalize_column_name(name)
    if canonical_name in _PANDAS_INDEX_NAMES:
        return f"the column {quote_text(name)} {PANDAS_INDEX}"
    if canonical_name.partition("_")[0] in ("slice", "slices"):
        return (
            f"the column {quote_text(name, 40)} does not name a slice. Call it slice_NAME, such as slice_topic, "
            f"in at most {limits.LABEL_BYTES} bytes."
        )
    return (
        f"the column {quote_text(name, 40)} is not allowed: a score file holds only ids and scores. "
        f"Remove or rename it. {suggest_name(canonical_name, columns.SCORE_FILE_COLUMNS)}"
    )


def match_columns(names: Sequence[str], layout: Layout, line: int, errors: ErrorCollector) -> list[str]:
    """Return the canonical name of each of `names`, or "" for a column that is not read.

    Raise InputError, located at `line`, if the names do not fit `layout`.
    """
    if len(names) > limits.COLUMNS:
        message = f"has over the limit of {limits.COLUMNS:,} columns. Write one row per criterion."
        errors.stop(line, message, code="limit_exceeded")
    canonical_names = [normalize_column_name(name) for name in names]
    # A file of preferences needs no criterion, and may call its case_id `id`.
    has_winner = "winner" in canonical_names and layout.allows_column("winner")
    if has_winner and "case_id" not in canonical_names:
        canonical_names = ["case_id" if name == "id" else name for name in canonical_names]
    unknown_names = [
        name
        for name, canonical_name in zip(names, canonical_names, strict=True)
        if canonical_name and not layout.allows_column(canonical_name)
    ]
    if unknown_names and not has_winner and {"criterion", "score", "passed"}.isdisjoint(canonical_names):
        examples = ", ".join(quote_text(name, 40) for name in unknown_names[:MAX_SHOWN_ERRORS])
        errors.stop(
            line,
            f"has no criterion column, and seems to hold one column per metric ({examples}). Write one row per case "
            "and criterion instead, with the columns case_id, criterion, and score or passed.",
            code="wrong_format",
        )
    if not layout.ignores_others:
        for name in unknown_names:
            errors.add(line, describe_unknown_column(name), code="unknown_column")
    allowed_names = dict.fromkeys(filter(layout.allows_column, canonical_names))
    if len(allowed_names.keys() - layout.known) > limits.SLICES:
        errors.add(line, TOO_MANY_SLICES, code="limit_exceeded")
    for name in allowed_names:
        if canonical_names.count(name) > 1:
            errors.add(line, f"the column {quote_text(name)} is repeated. Keep one of them.", code="duplicate_column")
    for name in ("case_id",) if has_winner else ("case_id", "criterion"):
        if name not in allowed_names:
            errors.add(line, f"has no {name} column. Add it.", code="missing_column")
    if {"score", "passed", "amount", "winner"}.isdisjoint(allowed_names):
        errors.add(line, "has no score or passed column. Add it.", code="missing_column")
    errors.raise_any()
    return [name if name in allowed_names else "" for name in canonical_names]
