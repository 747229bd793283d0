"""Interpreting the cells of a table that hold no score: labels, error flags and error messages."""

import polars as pl

from oloproof.io import cell_parsing

_ERROR_WORDS = (
    r"(?i)error|exception|traceback|fail(ed|ure)|time[d ]*out|rate.?limit|exceeded|unable|could ?n.?t|cannot|refused"
    r"|unavailable|overloaded|invalid|connection|too many"
    r"|^\s*(unknown|unscored|ungraded|pending|tbd|not.?(applicable|run|scored|graded|checked))\s*$"
)
_THREE_WORDS = r"\S\s+\S+\s+\S"
_NESTED_VALUE = r"^\s*[{\[][\"'{]"
_NO_ERROR_VALUES = ["false", "no", "n", "0", "0.0", "ok", "success", "completed", "[]", "{}", "-"]


def parse_labels(cells: pl.Series) -> pl.Series:
    """Return `cells` as ids or categories. A whole number is one label whether it was saved as `7` or as `7.0`."""
    labels = cell_parsing.normalize_label(cells)
    return labels.str.replace(r"^(-?\d+)\.0$", "$1") if labels.str.ends_with(".0").any() else labels


def parse_error_flags(cells: pl.Series) -> pl.Series:
    """Return whether each of `cells`, from a column of errors, reports one."""
    text = cell_parsing.strip_cell("cell").str.to_lowercase()
    return cells.to_frame("cell").select((~text.is_in(_NO_ERROR_VALUES)).fill_null(False)).to_series()


def are_error_messages(texts: pl.Series) -> bool:
    """Return whether most `texts` contain a word that is typical of an error message."""
    plain_texts = texts.filter(~texts.str.contains(_NESTED_VALUE))
    return plain_texts.str.contains(_ERROR_WORDS).sum() * 2 > texts.len()


def mark_error_messages(cells: pl.Series) -> pl.Series:
    return cells.str.contains(_ERROR_WORDS)


def clear_messages(cells: pl.Series, parsed: cell_parsing.MetricCells) -> pl.Series:
    """Return `cells` with null for each unparsed cell that holds a message in place of a score.

    Text that may be a grade is kept: one or two words, a number with a comment, or a comment among verdicts.
    """
    is_message = mark_error_messages(cells)
    if not parsed.is_words:
        is_message |= cells.str.contains(_THREE_WORDS) & ~cells.str.contains(r"^\s*[0-9]")
    return cells.set(parsed.is_unparsed & is_message, None)
