"""CSV in which lines and rows do not correspond: line breaks in cells, blank lines, stray quotes or ragged rows.

Arrow's parser is used for it, because Polars neither reports a row of the wrong length nor gives its line.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, NoReturn

import polars as pl

from oloproof.io import header
from oloproof.io.error_collector import ErrorCollector
from oloproof.io.lazy_cells import scan_batches
from oloproof.io.text_file import TextFile
from oloproof.safe_text import format_count

BATCH_BYTES = 4 << 20
"""The size of Arrow's blocks. A longer row is reported as an unclosed quote."""
_MAX_RAGGED_ROWS = 1000
_SENTINEL = "\0"
"""A last row that no input can hold. If it does not arrive as a row of its own, an unclosed quote has consumed it."""


class CsvFormat(NamedTuple):
    """How the rows of a CSV file are delimited, and what its columns may hold.

    Attributes:
        header_lines: The number of lines before the first row.
        short_columns: The indexes of columns that hold ids or values, in which a whole row is a sign of stray quotes.
        empty_columns: The indexes of columns that have no name, and so must be empty.
    """

    header_lines: int
    separator: str
    column_count: int
    short_columns: Sequence[int] = ()
    empty_columns: Sequence[int] = ()

    @property
    def cell_schema(self) -> dict[str, type[pl.DataType]]:
        return {str(index): pl.String for index in range(self.column_count)}


def scan_irregular_rows(text: TextFile, csv_format: CsvFormat, errors: ErrorCollector) -> pl.LazyFrame:
    """Return the rows of `text` as `csv_reader.scan_rows` specifies, with an exact line for each row and error."""
    return scan_batches(
        lambda: _RowReader(text, csv_format, errors).read_batches(), {**csv_format.cell_schema, "line": pl.UInt32}
    )


class _RowReader:
    """One pass over the text. Arrow numbers records, so lines are counted from the line breaks within each record."""

    def __init__(self, text: TextFile, csv_format: CsvFormat, errors: ErrorCollector) -> None:
        self._text, self._format, self._errors = text, csv_format, errors
        self._skipped_rows: deque[Any] = deque()
        self._ragged_count = 0
        self._next_record = 1
        self._next_line = csv_format.header_lines + 1

    def read_batches(self) -> Iterator[pl.DataFrame]:
        import pyarrow as pa
        from pyarrow import csv as arrow_csv

        names = list(self._format.cell_schema)
        buffer = self._text.copy_lines(self._format.header_lines, f"{_SENTINEL}\n".encode())
        try:
            for batch in arrow_csv.open_csv(
                pa.py_buffer(buffer),
                arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=BATCH_BYTES),
                arrow_csv.ParseOptions(
                    delimiter=self._format.separator,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=self._skip_row,
                ),
                arrow_csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
                ),
            ):
                yield self._check_batch(pl.DataFrame(batch))
        except pa.ArrowInvalid:
            self._report_abort()
        # The last block may have held only skipped rows.
        yield self._check_batch(pl.DataFrame(schema=self._format.cell_schema))

    def _is_blank(self, skipped_row: Any) -> bool:
        return not skipped_row.text.strip(' \t"' + self._format.separator)

    def _skip_row(self, row: Any) -> str:
        """Arrow's callback for a `row` with the wrong number of cells."""
        self._skipped_rows.append(row)
        if not self._is_blank(row):
            self._ragged_count += 1
        return "skip" if self._ragged_count <= _MAX_RAGGED_ROWS else "error"

    def _report_abort(self) -> NoReturn:
        """Raise InputError after Arrow has given up: on too many ragged rows, or on a row longer than a block."""
        self._check_batch(pl.DataFrame(schema=self._format.cell_schema))
        if self._ragged_count > _MAX_RAGGED_ROWS:
            for row in self._skipped_rows:
                if not self._is_blank(row):
                    # The rows before it in its block were not delivered, so each is taken to be one line.
                    line = self._next_line + row.number - self._next_record
                    self._errors.stop(line, self._describe_ragged_row(row, line), code="wrong_cell_count")
            self._errors.stop(self._next_line, "has too many malformed rows to read on.", code="wrong_cell_count")
        self._report_unclosed_quote(self._next_line)

    def _report_unclosed_quote(self, line: int) -> NoReturn:
        self._errors.stop(
            line,
            'a quote is opened and never closed, or the file is cut off. Close it; write a " in a cell as "".',
            code="unclosed_quote",
        )

    def _check_batch(self, batch: pl.DataFrame) -> pl.DataFrame:
        """Return `batch` with its `line` column, and report the errors in it and in the rows that it skipped."""
        rows, skipped_rows = self._number_lines(batch)
        for line, row in skipped_rows:
            if row.text == _SENTINEL or self._is_blank(row):
                continue
            if _SENTINEL in row.text:
                self._report_unclosed_quote(line)
            self._errors.add(line, self._describe_ragged_row(row, line), code="wrong_cell_count")
        if rows.height and _SENTINEL in (batch[-1, -1] or ""):
            self._report_unclosed_quote(rows["line"][-1])
        self._require_no_merged_rows(rows)
        self._require_empty_columns(rows)
        return rows.with_columns(map(_strip_spaced_quotes, batch)) if self._text.has_quotes else rows

    def _number_lines(self, batch: pl.DataFrame) -> tuple[pl.DataFrame, list[tuple[int, Any]]]:
        """Return `batch` with each row's first `line`, and (line, row) for each malformed row that Arrow left out."""
        skipped_rows: list[Any] = []
        record_count = batch.height
        while self._skipped_rows and self._skipped_rows[0].number <= self._next_record + record_count:
            skipped_rows.append(self._skipped_rows.popleft())
            record_count += 1
        skipped_indexes = pl.Series([row.number - self._next_record for row in skipped_rows], dtype=pl.UInt32)
        indexes = pl.int_range(record_count, dtype=pl.UInt32, eager=True)
        kept_indexes = indexes.filter(~indexes.is_in(skipped_indexes.implode()))

        line_counts = pl.ones(record_count, pl.UInt32, eager=True)
        if self._text.has_quotes:
            line_breaks = batch.select(pl.sum_horizontal(pl.all().str.count_matches("\n", literal=True))).to_series()
            line_counts.scatter(kept_indexes, line_breaks + 1)
            line_counts.scatter(skipped_indexes, [row.text.count("\n") + 1 for row in skipped_rows])
        lines = line_counts.cum_sum() - line_counts + self._next_line
        self._next_record += record_count
        self._next_line += int(line_counts.sum())
        numbered_skips = list(zip(lines.gather(skipped_indexes), skipped_rows, strict=True))
        return batch.with_columns(line=lines.gather(kept_indexes)), numbered_skips

    def _describe_ragged_row(self, row: Any, line: int) -> str:
        counts = f"has {format_count(row.actual_columns, 'cell')} where the header has {row.expected_columns}"
        if row.actual_columns > row.expected_columns:
            is_comma = self._format.separator == ","
            hint = " An unquoted decimal comma does this: write 0.42, not 0,42." if is_comma else ""
            return f"{counts}: too many.{hint} Put quotes around a cell that holds the separator."
        if line == self._text.line_count:
            return f"{counts}: too few, so the file may be cut off. Export it again, or complete the row."
        return f"{counts}: too few. Give every row one cell per column, empty where there is no value."

    def _require_no_merged_rows(self, rows: pl.DataFrame) -> None:
        """Two stray quotes can merge whole rows into one cell and still leave the right number of cells."""
        if not self._text.has_quotes or not self._format.short_columns:
            return
        cell = pl.col([str(index) for index in self._format.short_columns])
        separator_count = cell.str.count_matches(self._format.separator, literal=True)
        holds_row = cell.str.contains("\n", literal=True) & (separator_count >= self._format.column_count - 1)
        merged_rows = rows.filter(pl.any_horizontal(holds_row))
        if merged_rows.height:
            self._report_unclosed_quote(merged_rows["line"][0])

    def _require_empty_columns(self, rows: pl.DataFrame) -> None:
        for index in self._format.empty_columns:
            filled_rows = rows.filter(_strip_spaced_quotes(rows[str(index)]).str.strip_chars() != "")
            if filled_rows.height:
                cause = header.PANDAS_INDEX if index == 0 else "holds a value. Name the column, or delete it."
                message = f"column {index + 1} has no name and {cause}"
                self._errors.stop(filled_rows["line"][0], message, code="unknown_column")


def _strip_spaced_quotes(cells: pl.Series) -> pl.Series:
    """Unquote `cells` whose opening quote follows a space, as in `a, "b"`, which Arrow reads as literal text."""
    return cells.str.replace(r'^ +"([^"]*)" *$', "$1") if cells.str.starts_with(" ").any() else cells
