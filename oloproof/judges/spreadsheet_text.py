"""Keeping text unchanged through a spreadsheet, which converts cells that look like formulas, numbers or dates."""

import polars as pl

from oloproof.safe_text import FORMULA_START, HIDDEN, escape_controls

_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_NUMBER_DATE_OR_BOOLEAN = rf"(?i)^(true|false|([0-9\s.,:/%$€£¥()+\-etz]|[ap]m|({_MONTH})[a-z]*)+)$"
_HAS_DIGIT_OR_IS_BOOLEAN = r"(?i)[0-9]|^(true|false)$"
_SHORT_INTEGER = r"^(0|[1-9][0-9]{0,10})$"
"""An integer that a spreadsheet converts, but writes back unchanged."""
_CONTROL_ESCAPES = {character: escape_controls(character) for character in HIDDEN if character not in "\n\t"}


def _is_converted(text: pl.Expr) -> pl.Expr:
    looks_like_value = text.str.contains(_NUMBER_DATE_OR_BOOLEAN) & text.str.contains(_HAS_DIGIT_OR_IS_BOOLEAN)
    return looks_like_value | text.str.contains(FORMULA_START + "|^'")


def can_be_reformatted(text: pl.Expr) -> pl.Expr:
    """Return whether `text` may come back changed: escaped, or converted to a formula, number, date or Boolean."""
    return _is_converted(text) | text.str.contains_any(HIDDEN)


def escape_cell_controls(text: pl.Expr) -> pl.Expr:
    return text.str.replace_many(_CONTROL_ESCAPES)


def escape_cell(text: pl.Expr) -> pl.Expr:
    """Escape the control characters of `text`, and prefix an apostrophe wherever a spreadsheet would change it."""
    text = escape_cell_controls(text)
    needs_apostrophe = _is_converted(text) & ~text.str.contains(_SHORT_INTEGER)
    return pl.when(needs_apostrophe).then("'" + text).otherwise(text)


def strip_apostrophe(cell: str) -> str:
    """Return `cell` without the apostrophe that `escape_cell` added, if it has one."""
    if cell.startswith("'") and pl.select(can_be_reformatted(pl.lit(cell[1:]))).item():
        return cell[1:]
    return cell
