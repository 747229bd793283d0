"""Detecting the format of a score file or a label sheet from its first bytes, and passing it to that reader."""

import re

from oloproof import limits
from oloproof.errors import ForeignFileError, InputError
from oloproof.io import csv_reader, excel, frames, header, json_lines, parquet_reader
from oloproof.io.error_collector import ErrorCollector
from oloproof.io.export_directory import is_junit_report
from oloproof.io.foreign_text import reject_foreign_text
from oloproof.io.lazy_cells import TABLE_LINE, LazyCells
from oloproof.io.source import OLE_MAGIC, PARQUET_MAGIC, ZIP_MAGIC, Source
from oloproof.io.text_file import load_text

_HEAD_BYTES = 4096
_BLANK_TEXT = re.compile(rb"(?:\xef\xbb\xbf)?\s*\Z")
_JSON_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*(\{\s*[\"}']|\[\s*[{\]])")


def scan_cells(source: Source, layout: header.Layout, encoding: str, errors: ErrorCollector) -> LazyCells:
    """Validate the header of `source` against `layout`, and return its cells.

    If a score file is expected and `source` is a table or an export, raise ForeignFileError with its flags.
    """
    if layout is not header.SCORE_FILE:
        return _scan_by_format(source, layout, encoding, errors)
    try:
        cells = _scan_by_format(source, layout, encoding, errors)
        # JSON Lines has no header, so a table shows itself only by having no valid line.
        if errors.count and not _has_column(source, encoding, "criterion"):
            with cells.translate_decode_errors(errors):
                if cells.rows.head(1).collect().is_empty():
                    errors.raise_any()
    except ForeignFileError:
        raise
    except InputError as error:
        _raise_if_table(source, encoding, error)
        raise
    return cells


def _scan_by_format(source: Source, layout: header.Layout, encoding: str, errors: ErrorCollector) -> LazyCells:
    magic = source.read_head()
    if magic == PARQUET_MAGIC:
        return parquet_reader.scan_file_cells(source, layout, errors)
    if layout is header.LABEL_SHEET and excel.is_workbook(source):
        rows = excel.read_sheet(source, None).rows
        cells = frames.scan_cells(rows.drop(TABLE_LINE), layout, errors)
        return LazyCells(cells.rows.with_columns(line=rows[TABLE_LINE]))
    if magic == ZIP_MAGIC:
        _raise_if_export(source, source.read_head(_HEAD_BYTES))
    if magic in (ZIP_MAGIC, OLE_MAGIC):
        message = "is a workbook or a ZIP archive. Save the sheet as 'CSV UTF-8', and give that file."
        errors.stop(0, message, code="wrong_format")

    head = next(source.read_chunks(encoding), b"")
    if _BLANK_TEXT.match(head):
        errors.stop(0, "is empty: it has no rows. Export it again.", code="file_empty")
    json_start = _JSON_START.match(head)
    if json_start is None:
        if layout is header.SCORE_FILE:
            if is_junit_report(head[: limits.LINE_BYTES]):
                raise _build_export_error(source, ["--from", "junit"])
            reject_foreign_text(head, errors)
        return csv_reader.scan_cells(load_text(source, encoding, errors), layout, errors)
    if b'"case_id"' not in head[:_HEAD_BYTES]:
        _raise_if_export(source, head[: limits.LINE_BYTES])
    if json_start[1].startswith(b"[") or b"\n" in json_start[1]:
        message = "is one JSON document, not JSON Lines. Write one object per line, as `jq -c '.[]'` does."
        errors.stop(1, message, code="wrong_format")
    return json_lines.scan_cells(load_text(source, encoding, errors), layout, errors)


def _raise_if_export(source: Source, head: bytes) -> None:
    """Raise ForeignFileError if `head`, the start of `source`, is that of a tool's export."""
    from oloproof.importers.registry import detect_tool  # A valid score file does not need the importers.

    if tool := detect_tool(head):
        raise _build_export_error(source, ["--from", tool])


def _raise_if_table(source: Source, encoding: str, error: InputError) -> None:
    """Raise ForeignFileError if `source`, which failed with `error` as a score file, can be read as a table."""
    from oloproof.importers import table  # A valid score file does not need the importers.

    is_workbook = excel.is_workbook(source)
    if not is_workbook and _has_column(source, encoding, "criterion"):
        return
    flags = table.suggest_flags(source, encoding)
    if flags is None:
        if is_workbook and re.search(rb"xl/|\[Content_Types]", source.read_head(_HEAD_BYTES)):
            raise ForeignFileError(f"{source.name}: is a workbook, not a score file.", ["--from", "table"]) from None
        return
    if flags[1] != "table":
        raise _build_export_error(source, flags) from None
    if _has_column(source, encoding, "case.?id") and _has_column(source, encoding, "score|passed"):
        raise ForeignFileError(f"{error}\nOr is it a table with one column per metric?", flags) from None
    cause = f"{source.name}: is not a score file, but looks like a table with one column per metric."
    raise ForeignFileError(cause, flags) from None


def _build_export_error(source: Source, flags: list[str]) -> ForeignFileError:
    return ForeignFileError(f"{source.name}: looks like an export of {flags[1]}, not a score file.", flags)


def _has_column(source: Source, encoding: str, name_pattern: str) -> bool:
    """Return whether a column name or a JSON key near the start of `source` matches `name_pattern`."""
    try:
        if source.read_head() == PARQUET_MAGIC:
            with parquet_reader.open_parquet(source, ErrorCollector(source.name)) as file:
                head = ",".join(file.schema_arrow.names).encode()
        else:
            head = next(source.read_chunks(encoding), b"")[: limits.LINE_BYTES]
    except InputError:
        return False
    delimited_name = rf"""(?im)(^|[,;\t|{{]|\xbf)[ "']*({name_pattern})[ "']*([,;\t|:\r]|$)"""
    return re.search(delimited_name.encode(), head) is not None
