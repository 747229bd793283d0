"""The result type of every reader: the cells of a score file or a label sheet, not yet executed."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

import polars as pl
from polars.io.plugins import register_io_source

from oloproof.io.error_collector import ErrorCollector

TABLE_LINE = "__line"
"""The name of the line number column in a table, whose own columns may include `line`."""


@dataclass(frozen=True)
class LazyCells:
    """The cells of one input. Execute `rows` only once, since decoding may add errors to the reader's collector.

    Attributes:
        rows: The column `line`, then the input's columns under their canonical names. Every cell is a String,
            except that `score` and `amount` may be Float64.
        max_row_count: An upper bound on the number of rows, or None if the rows are computed from data in memory.
        decode_error: The message to report if Polars fails while it executes `rows`, where the format allows that.
    """

    rows: pl.LazyFrame
    max_row_count: int | None = None
    decode_error: str | None = None

    @contextmanager
    def translate_decode_errors(self, errors: ErrorCollector) -> Iterator[None]:
        """Report a PolarsError that is raised in the block as `decode_error`."""
        try:
            yield
        except pl.exceptions.PolarsError:
            if self.decode_error is None:
                raise
            errors.stop(0, self.decode_error, code="file_damaged")


def scan_batches(
    read_batches: Callable[[], Iterator[pl.DataFrame]], schema: Mapping[str, pl.DataType | type[pl.DataType]]
) -> pl.LazyFrame:
    """Return a LazyFrame over the frames that `read_batches()` yields, each of which must have `schema`."""

    def apply_pushdowns(
        columns: list[str] | None, predicate: pl.Expr | None, row_limit: int | None, _batch_size: int | None
    ) -> Iterator[pl.DataFrame]:
        for batch in read_batches():
            rows = batch
            if row_limit is not None:
                rows = rows.head(row_limit)
                row_limit -= rows.height
            if predicate is not None:
                rows = rows.filter(predicate)
            yield rows if columns is None else rows[columns]
            if row_limit == 0:
                return

    return register_io_source(apply_pushdowns, schema=pl.Schema(schema))
