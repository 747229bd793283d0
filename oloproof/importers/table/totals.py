"""Dropping the rows of a table that are not cases: blank rows, and totals such as `Average` or `Subtotal`."""

import polars as pl

from oloproof.importers.table.identity import CaseKey, mark_sentences
from oloproof.importers.table.table import Table
from oloproof.io import cell_parsing
from oloproof.io.lazy_cells import TABLE_LINE

col = pl.col
_FINAL_LABEL = cell_parsing.build_totals_pattern(is_table=True)
_STATISTIC_LABEL = r"(?i)^\s*(min(imum)?|max(imum)?|count|n|var(iance)?|std\.? ?dev|p\d\d|\d\d%)\W*$"
"""A label that is also a plausible id, so it counts only among other totals at the end of the table."""
_INNER_LABEL = r"^\s*((?i:sub[ -]?totals?|grand total)|Totals?|TOTALS?|Average|AVERAGE|Mean|MEAN|Overall|OVERALL)\W*$"
"""A label that counts on any row. In lower case, `total` or `mean` is more likely the id of a case."""
_COMPOUND_LABEL = r"^\s*(.{1,40} (Total|Subtotal|Average)|(Total|Subtotal|Average|Mean|Overall)[ :(].{1,40})\s*$"
"""A label such as `billing Total`, which a spreadsheet's subtotal command writes."""
_VERDICT_WORD = r"(?i)^\s*(true|false|pass(ed)?|fail(ed)?|yes|no)\s*$"
_MAX_LISTED_LINES = 10


def drop_non_case_rows(table: Table, key: CaseKey) -> list[str]:
    """Drop the blank rows and the totals rows of `table`. Return a note about the latter, if there are any."""
    inner_label = _INNER_LABEL if _has_prose_keys(table, key) else f"{_INNER_LABEL}|{_COMPOUND_LABEL}"
    any_label = "|".join(f"(?:{label})" for label in (_FINAL_LABEL, _STATISTIC_LABEL, inner_label))
    is_suspect = _has_no_key(key) | _matches_any(key.fields, any_label)
    suspects = table.rows.select(TABLE_LINE, is_suspect=is_suspect).collect()
    if not suspects["is_suspect"].any():
        return []

    rows = table.rows.filter(is_suspect).collect()
    last_case_line = suspects.select(col(TABLE_LINE).filter(~col("is_suspect")).max()).item() or 0
    totals_lines = _find_totals_lines(table, key, rows, inner_label, last_case_line)
    blank_lines = rows.filter(pl.all_horizontal(_is_blank(pl.exclude(TABLE_LINE))))[TABLE_LINE]
    dropped_lines = pl.concat([totals_lines, blank_lines]).unique()
    table.drop_lines(dropped_lines)
    if dropped_lines.len() == suspects.height:
        message = "has no rows of cases. Check that the evaluation ran, and export it again."
        table.errors.stop(0, message, code="file_empty")
    if totals_lines.is_empty():
        return []
    listed_lines = ", ".join(map(str, totals_lines.head(_MAX_LISTED_LINES)))
    if totals_lines.len() > _MAX_LISTED_LINES:
        listed_lines += f" and {totals_lines.len() - _MAX_LISTED_LINES:,} more"
    return [f"Left out as a summary of the other rows: {table.errors.unit} {listed_lines}."]


def _has_prose_keys(table: Table, key: CaseKey) -> bool:
    """Return whether cases are identified by free text, in which `Total revenue` is a question and not a label."""
    if not key.ids:
        return True
    ids = table.rows.select(col(key.ids[0])).head(table.head.height).collect().to_series()
    other_ids = ids.filter(~ids.str.contains(_COMPOUND_LABEL) & ~ids.str.contains(_FINAL_LABEL))
    return other_ids.is_empty() or mark_sentences(cell_parsing.normalize_label(other_ids)).any()


def _find_totals_lines(
    table: Table, key: CaseKey, rows: pl.DataFrame, inner_label: str, last_case_line: int
) -> pl.Series:
    """Return the lines of those of `rows` that are totals. Each of `rows` has a label as its key, or has no key."""
    # A row without a key may have its label in a column that the table did not keep.
    full_rows = pl.concat([table.head, table.tail, rows], how="diagonal")

    def has_label(pattern: str) -> pl.Expr:
        labelled_lines = full_rows.filter(pl.any_horizontal(pl.exclude(TABLE_LINE).str.contains(pattern)))[TABLE_LINE]
        is_labelled = col(TABLE_LINE).is_in(labelled_lines.implode())
        return pl.when(_has_no_key(key)).then(is_labelled).otherwise(_matches_any(key.fields, pattern))

    has_verdict = _matches_any(table.fields, _VERDICT_WORD)
    is_final = (col(TABLE_LINE) > last_case_line) & ~(has_verdict & _matches_any(key.fields, "^[a-z]+$"))
    is_final_total = is_final & has_label(_FINAL_LABEL)
    is_final_statistic = is_final & ~has_verdict & has_label(_STATISTIC_LABEL)
    has_final_block = (last_case_line > 0) & ((is_final_total | is_final_statistic).sum() > 1)
    is_inner_total = has_label(inner_label) & ~has_verdict
    return rows.filter(is_final_total | (is_final_statistic & has_final_block) | is_inner_total)[TABLE_LINE]


def _matches_any(fields: list[str], pattern: str) -> pl.Expr:
    return pl.any_horizontal(col(field).str.contains(pattern) for field in fields).fill_null(False)


def _has_no_key(key: CaseKey) -> pl.Expr:
    return pl.all_horizontal(_is_blank(col(field)) for field in key.fields)


def _is_blank(cell: pl.Expr) -> pl.Expr:
    return cell.str.strip_chars().fill_null("") == ""
