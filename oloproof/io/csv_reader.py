"""Comma-, semicolon-, tab- and bar-separated text as a LazyFrame of text cells, each row with its line number."""

import re

import polars as pl

from oloproof import limits
from oloproof.io import header
from oloproof.io.error_collector import ErrorCollector
from oloproof.io.header_detection import SAMPLE_ROWS, Header, detect_header, split_line
from oloproof.io.irregular_csv import CsvFormat, scan_irregular_rows
from oloproof.io.lazy_cells import LazyCells
from oloproof.io.text_file import TextFile

_VALUE_CELL = re.compile(r"\s*([-+]?[\d.,]+|true|false|pass|fail|yes|no|)\s*", re.IGNORECASE)


def scan_cells(text: TextFile, layout: header.Layout, errors: ErrorCollector) -> LazyCells:
    """Validate the header of `text` against `layout`, and return the rows below it under canonical column names."""
    lines = split_head(text, limits.TITLE_ROWS + 1)
    line_index, separator, written_names = find_header(lines, layout, errors)
    names = header.match_columns(written_names, layout, line_index + 1, errors)
    _require_no_data_rows([split_line(line, separator) for line in lines[:line_index]], names, errors)
    named_columns = {index: name for index, name in enumerate(names) if name}
    unnamed_columns = [] if layout.ignores_others else [index for index, name in enumerate(names) if not name]
    csv_format = CsvFormat(line_index + 1, separator, len(names), list(named_columns), unnamed_columns)
    rows = scan_rows(text, csv_format, errors)
    renamed_columns = (pl.col(str(index)).alias(name) for index, name in named_columns.items())
    return LazyCells(rows.select("line", *renamed_columns), text.line_count)


def split_head(text: TextFile, max_line_count: int = 100 * SAMPLE_ROWS) -> list[str]:
    """Return the first lines of `text`, at most `max_line_count`."""
    lines = text.head.split(b"\n", max_line_count)[:max_line_count]
    return [line.decode(errors="ignore") for line in lines]


def find_header(lines: list[str], layout: header.Layout | None, errors: ErrorCollector) -> Header:
    """Return the header among the first `lines` of a file, or raise InputError. For a table, `layout` is None."""
    detected_header = detect_header(lines, layout)
    if detected_header is None:
        example = "id,correct" if layout is None else "case_id,criterion,passed"
        errors.stop(
            1,
            f"has no header in its first {limits.TITLE_ROWS} lines. Start with a line that names the columns, "
            f"such as {example}, separated by commas, semicolons or tabs.",
            code="missing_header",
        )
    return detected_header


def scan_rows(text: TextFile, csv_format: CsvFormat, errors: ErrorCollector) -> pl.LazyFrame:
    """Return the rows below the header: `line`, then a String column for each cell, named by its index.

    An empty cell is null. A malformed row is left out, and is added to `errors` when the result is executed.
    """
    if text.line_count <= csv_format.header_lines:
        return pl.LazyFrame(schema={"line": pl.UInt32, **csv_format.cell_schema})
    if not _is_regular(text, csv_format):
        return scan_irregular_rows(text, csv_format, errors)
    rows = pl.scan_csv(
        text.get_scan_source(),
        has_header=False,
        skip_lines=csv_format.header_lines,
        separator=csv_format.separator,
        quote_char='"' if text.has_quotes else None,
        schema=csv_format.cell_schema,
        null_values="" if text.has_quotes else None,
        glob=False,
    )
    return rows.with_row_index("line", csv_format.header_lines + 1)


def _is_regular(text: TextFile, csv_format: CsvFormat) -> bool:
    """Return whether each line below the header is one well-formed row.

    Polars pads a short row silently and reports no line numbers, so it may parse only such text.
    """
    if not text.is_scannable:
        return False
    if not text.has_quotes and not csv_format.empty_columns:
        return _has_equal_separator_counts(text, csv_format)
    separator = pl.escape_regex(csv_format.separator)
    any_cell = rf'(?:[^"{separator}]*|"(?:[^"]|"")*")' if text.has_quotes else f"[^{separator}]*"
    cell_patterns = [any_cell] * csv_format.column_count
    for index in csv_format.empty_columns:
        cell_patterns[index] = '(?:"")?'
    is_row = pl.col("text").str.contains(f"^{separator.join(cell_patterns)}$")
    is_regular: bool = text.scan_lines().slice(csv_format.header_lines).select(is_row.all()).collect().item()
    return is_regular


def _has_equal_separator_counts(text: TextFile, csv_format: CsvFormat) -> bool:
    """Return whether each line below the header has one separator fewer than there are columns."""
    row_delimiters = (csv_format.separator * (csv_format.column_count - 1) + "\n").encode()
    other_bytes = bytes(set(range(256)) - set(row_delimiters))
    remainder = b""
    for chunk in text.read_chunks(csv_format.header_lines):
        delimiters = remainder + chunk.translate(None, other_bytes)
        expected = row_delimiters * (len(delimiters) // len(row_delimiters))
        if not delimiters.startswith(expected):
            return False
        remainder = delimiters[len(expected) :]
    return not remainder


def _require_no_data_rows(title_rows: list[list[str]], names: list[str], errors: ErrorCollector) -> None:
    """Raise InputError if one of `title_rows`, which precede the header and are dropped, is a row of data."""
    for line, row in enumerate(title_rows, 1):
        if len(row) != len(names):
            continue
        cells_by_name = dict(zip(names, row, strict=True))
        values = [cells_by_name.get(name, "") for name in ("score", "passed", "amount")]
        has_keys = cells_by_name["case_id"].strip() and cells_by_name.get("criterion", "").strip()
        if has_keys and any(values) and all(map(_VALUE_CELL.fullmatch, values)):
            errors.stop(
                line, "is a row of data above the header. Move the header to the top.", code="data_above_header"
            )
