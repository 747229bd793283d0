"""Refusing a workbook that would take too much memory, before it is parsed."""

import zipfile

import polars as pl

from oloproof import limits
from oloproof.errors import InputError
from oloproof.io.excel_styles import parse_column_letters
from oloproof.io.source import Source

_CELL_TAG = r"<(?:\w+:)?c(?:\s[^>]*[^/>])?>"
_ROW_TAG = r"""<(?:\w+:)?row\s(?:[^>]*\s)?r\s*=\s*["'](\d+)["'](?:[^>]*[^/>])?>"""
_CELL_REFERENCE = r"""\sr\s*=\s*["'](?<column>[A-Za-z]+)(?<row>\d+)"""
_SHARED_STRING = r"(?s)<(?:\w+:)?si(?:\s*/>|\b.*?</(?:\w+:)?si>)"
_SHARED_STRING_INDEX = r"""\st\s*=\s*["']s["'][^>]*>\s*<(?:\w+:)?v>(\d+)"""
_SHARED_STRING_COUNT = r"""uniqueCount\s*=\s*["']\+?(\d+)"""


def require_within_limits(source: Source) -> None:
    """Raise InputError if the workbook `source` would exceed a limit once parsed, or BadZipFile if it is damaged.

    A small file can be huge in memory: a sheet becomes a full grid, and a shared string is copied to each of its cells.
    """
    with zipfile.ZipFile(source.file) as archive:
        members = archive.infolist()
        unpacked_bytes = sum(member.file_size for member in members)
        _require_size_limit(max(unpacked_bytes, source.size), source)
        documents = {
            member.filename.lower(): pl.Series([archive.read(member).decode(errors="replace")])
            for member in members
            if "/media/" not in member.filename
        }
    shared_strings = documents.get("xl/sharedstrings.xml", pl.Series([""]))
    string_lengths = _extract_matches(shared_strings, _SHARED_STRING).str.len_bytes().cast(pl.Int64)
    # The library allocates memory for as many strings as the file declares.
    declared_count = shared_strings.str.extract(_SHARED_STRING_COUNT).cast(pl.Float64, strict=False)
    if (declared_count > max(limits.WORKBOOK_CELLS, len(string_lengths))).any():
        raise zipfile.BadZipFile
    for xml in documents.values():
        if not xml.str.contains("sheetData", literal=True).item():
            continue
        row_count, column_count = _measure_sheet(xml)
        if row_count * column_count > limits.WORKBOOK_CELLS or column_count > limits.COLUMNS:
            raise InputError(
                f"{source.name}: a sheet reaches row {row_count:,} and column {column_count:,}, over the limit of "
                f"{limits.WORKBOOK_CELLS:,} cells or {limits.COLUMNS:,} columns. "
                "Delete any stray cell far from the table, or save the sheet as CSV.",
                code="limit_exceeded",
            )
        string_cells = _extract_matches(xml, _SHARED_STRING_INDEX)
        indexes = string_cells.str.extract(_SHARED_STRING_INDEX).cast(pl.Int64, strict=False)
        unpacked_bytes += int(string_lengths.gather(indexes.filter(indexes < len(string_lengths))).sum())
        _require_size_limit(unpacked_bytes, source)


def _require_size_limit(byte_count: int, source: Source) -> None:
    if byte_count > limits.WORKBOOK_BYTES:
        raise InputError(
            f"{source.name}: unpacks to over the limit of {limits.WORKBOOK_BYTES >> 20} MiB. Save the sheet as CSV.",
            code="limit_exceeded",
        )


def _extract_matches(xml: pl.Series, pattern: str) -> pl.Series:
    """Return every match of `pattern` in the one document that `xml` holds."""
    matches: pl.Series = xml.str.extract_all(pattern)[0]
    return matches


def _measure_sheet(xml: pl.Series) -> tuple[int, int]:
    """Return the last row and the last column that hold a value. A cell without a reference follows the one before."""
    references = _extract_matches(xml, _CELL_TAG).str.extract_groups(_CELL_REFERENCE).struct.unnest()
    row_labels = pl.concat([references["row"], _extract_matches(xml, _ROW_TAG).str.extract(_ROW_TAG)])
    row_count = max(row_labels.str.head(12).cast(pl.Int64, strict=False).drop_nulls().top_k(1), default=0)
    column_labels = references["column"].drop_nulls().unique().str.to_uppercase().str.head(6)
    last_label = max(column_labels, key=lambda label: (len(label), label), default="")
    column_count = parse_column_letters(last_label)
    if references["column"].has_nulls():
        cell_counts = xml.str.split("row>")[0].str.count_matches(r"<(?:\w+:)?c[\s/>]")
        return max(row_count, len(cell_counts)), max(column_count, cell_counts.sort()[-1])
    return row_count, column_count
