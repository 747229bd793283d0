"""A table in any format as batches of text cells under its own column names, each row with its line number."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import polars as pl

from oloproof import limits
from oloproof.importers.table import column_names, headers, json_rows, nested
from oloproof.ingest.options import AmbiguousInputError, ImportKeywords, ImportOptions
from oloproof.io import csv_reader, excel, frames, parquet_reader, text_conversion
from oloproof.io.error_collector import ErrorCollector
from oloproof.io.foreign_text import reject_foreign_text
from oloproof.io.irregular_csv import CsvFormat
from oloproof.io.lazy_cells import TABLE_LINE
from oloproof.io.source import OLE_MAGIC, PARQUET_MAGIC, ZIP_MAGIC, Source
from oloproof.io.text_file import TextFile, load_text

BATCH_ROWS = 1 << 16
_JSON_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*(\{\s*[\"}]|\[\s*[{\]])")
_SELECTOR_NAME = re.compile(r" *(\^|\*$)")


def stream_batches(
    source: Source,
    options: ImportOptions,
    errors: ErrorCollector,
    is_nested_column_needed: Callable[[str], bool],
    add_batch: Callable[[pl.DataFrame], None],
) -> ImportKeywords:
    """Call `add_batch` with each batch of the table in `source`: `TABLE_LINE`, and a String column for each column.

    A nested Parquet column is decoded only if `is_nested_column_needed` is true for its name. Return the keyword
    `sheet` or `rows` if the table was chosen from several that the file could hold, and in a proposal, `group` if
    merged cells name the groups.
    """
    row_count = 0

    def add_named_batch(batch: pl.DataFrame) -> None:
        add_batch(_escape_selector_names(batch))

    def add_unnumbered_batch(batch: pl.DataFrame) -> None:
        nonlocal row_count
        add_named_batch(batch.with_row_index(TABLE_LINE, row_count + 1))
        row_count += batch.height

    magic = source.read_head()
    is_workbook = magic in (ZIP_MAGIC, OLE_MAGIC)
    head = b"" if is_workbook or magic == PARQUET_MAGIC else next(source.read_chunks(options.encoding), b"")
    if options.sheet and not is_workbook:
        errors.stop(0, "is not a workbook, so it has no sheets. Leave --sheet out.", code="conflicting_options")
    if _JSON_START.match(head):
        errors.unit = "row"
        return json_rows.stream_batches(source, options, add_unnumbered_batch)
    reject_foreign_text(head, errors)
    if options.rows:
        errors.stop(0, "is not JSON, so it has no nested rows. Leave --rows out.", code="conflicting_options")
    if is_workbook:
        errors.unit = "row"
        sheet = _read_workbook(source, options.sheet, errors)
        add_named_batch(sheet.rows)
        keywords: ImportKeywords = {"sheet": sheet.name} if sheet.has_siblings and not options.sheet else {}
        if options.is_proposal and (group := next(filter(column_names.is_group, sheet.merged_columns), None)):
            keywords["group"] = options.group or group
        return keywords
    if magic == PARQUET_MAGIC:
        errors.unit = "row"
        for batch in _read_parquet_batches(source, errors, is_nested_column_needed):
            add_unnumbered_batch(batch)
    else:
        rows = _scan_delimited(load_text(source, options.encoding, errors), errors)
        for batch in rows.collect_batches(chunk_size=BATCH_ROWS):
            add_batch(batch)
    return {}


def convert_python_frame(data: Any, origin: str) -> pl.DataFrame:
    """Return a frame or a list of dicts as text. A column may mix types, and a pandas index may be the id."""
    if frames.is_record_list(data):
        return _escape_selector_names(nested.build_text_frame(data))
    if hasattr(data, "iloc") and hasattr(data, "columns"):
        keeps_index = all(data.index.names) and not any(name in data for name in data.index.names)
        data = data.reset_index(drop=not keeps_index)
        for name in [name for name, dtype in data.dtypes.items() if str(dtype) == "object"]:
            data[name] = data[name].map(nested.format_cell, na_action="ignore")
    return _escape_selector_names(_convert_to_text(frames.convert_frame(data, origin)))


def _escape_selector_name(name: str) -> str:
    """Prefix a space to a column name such as `*` or `^x$`, which Polars would take for a selector."""
    return f" {name}" if _SELECTOR_NAME.match(name) else name


def _escape_selector_names(batch: pl.DataFrame) -> pl.DataFrame:
    return batch.rename(_escape_selector_name) if any(map(_SELECTOR_NAME.match, batch.columns)) else batch


def _convert_to_text(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.select(
        text_conversion.convert_to_text(pl.nth(index), dtype).alias(name)
        for index, (name, dtype) in enumerate(frame.schema.items())
        if dtype not in (pl.Object, pl.Binary)
    )


def _read_workbook(source: Source, sheet: str | None, errors: ErrorCollector) -> excel.Sheet:
    if not excel.is_workbook(source):
        message = "is an archive or an old kind of workbook. Save it as .xlsx or as 'CSV UTF-8'."
        errors.stop(0, message, code="wrong_format")
    try:
        return excel.read_sheet(source, sheet)
    except excel.AmbiguousSheetError as error:
        raise AmbiguousInputError(error.message, ["--sheet", "NAME"]) from None


def _read_parquet_batches(
    source: Source, errors: ErrorCollector, is_nested_column_needed: Callable[[str], bool]
) -> Iterator[pl.DataFrame]:
    import pyarrow as pa

    with parquet_reader.open_parquet(source, errors) as file:
        names = [
            field.name
            for field in file.schema_arrow
            if not pa.types.is_nested(field.type) or is_nested_column_needed(field.name)
        ]
        for batch in file.iter_batches(BATCH_ROWS, columns=names):
            yield _convert_to_text(parquet_reader.convert_batch(batch))


def _scan_delimited(text: TextFile, errors: ErrorCollector) -> pl.LazyFrame:
    line_index, separator, written_names = csv_reader.find_header(csv_reader.split_head(text), None, errors)
    header_line = line_index + 1
    if len(written_names) > limits.COLUMNS:
        message = f"has over the limit of {limits.COLUMNS:,} columns. Remove those that are not results."
        errors.stop(header_line, message, code="limit_exceeded")
    # A frame that pandas saved twice has both a blank header and `Unnamed: 0`, so a blank one gets a suffix.
    names = [name.strip() or f"Unnamed: {index}.0" for index, name in enumerate(written_names)]
    for name, count in Counter([*names, TABLE_LINE]).items():
        if count > 1:
            message = f"a column is repeated: {headers.format_names([name])}. Give each column its own name."
            errors.stop(header_line, message, code="duplicate_column")
    rows = csv_reader.scan_rows(text, CsvFormat(header_line, separator, len(names)), errors)
    renamed_columns = (pl.col(str(index)).alias(_escape_selector_name(name)) for index, name in enumerate(names))
    return rows.select(pl.col("line").alias(TABLE_LINE), *renamed_columns)
