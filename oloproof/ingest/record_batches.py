"""Conversion of decoded records to tables, one batch at a time. Only the flattened fields of a record are kept."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from itertools import chain
from operator import iadd
from typing import Any

import numpy as np
import polars as pl

from oloproof.errors import InputError
from oloproof.ingest.temporary_table import TemporaryTable

BATCH_RECORDS = 2000
MAX_MAGNITUDE = 1e300
"""A number of this magnitude or more is treated like infinity, because a sum of such numbers could overflow."""

Row = tuple[Any, ...]
FlatRecord = tuple[Row, *tuple[Sequence[Row], ...]]
"""One row of the attempts table, followed by a list of rows for each child table."""
Schema = dict[str, Any]
"""Column names and Polars types, in the order of a row's cells."""
JsonNonObject = list[Any] | str | float | bool | None
"""Any JSON value except an object. In a union with a struct, it lets an optional field have an unexpected type."""


def to_finite_float(value: Any) -> float | None:
    """Convert a JSON value to a float. Return None if it is not a finite number."""
    if value is None:
        return None
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if -MAX_MAGNITUDE < number < MAX_MAGNITUDE else None


def build_frame(origin: str, schema: Schema, rows: Iterable[Row]) -> pl.DataFrame:
    """Build a frame from `rows`. `origin` names the input in the error for text that is not valid Unicode."""
    return _build_frame_from_cells(origin, schema, reduce(iadd, rows, []))


def _build_frame_from_cells(origin: str, schema: Schema, cells: list[Any]) -> pl.DataFrame:
    """Build a frame from `cells` in row-major order, in which each column is one strided slice."""
    width = len(schema)
    try:
        return pl.DataFrame(
            [pl.Series(name, cells[index::width], dtype) for index, (name, dtype) in enumerate(schema.items())]
        )
    except (UnicodeError, TypeError):
        raise InputError(
            f"{origin}: the name of a case, metric, judge, group or slice is not valid text. Rename it.",
            code="invalid_encoding",
        ) from None


class RecordSink(ABC):
    """Receives the records of an export in file order, decoded as `record_type`."""

    def __init__(self, record_type: Any) -> None:
        self.record_type = record_type
        self.record_count = 0

    @abstractmethod
    def add_records(self, records: Sequence[Any], array_path: str = "") -> None:
        """Consume `records`, which come from the JSON array at `array_path`, and add them to `record_count`."""


class RecordBatchBuilder(RecordSink):
    """Builds one table for each of `schemas` from the rows that `flatten` returns for each record.

    The first table has one row for each record. Every table gains the column `attempt`, the index of the record.
    The first also gains `array_path`.
    """

    def __init__(self, origin: str, record_type: Any, flatten: Callable[[Any], FlatRecord], *schemas: Schema) -> None:
        super().__init__(record_type)
        self._origin, self._flatten, self._schemas = origin, flatten, schemas
        self._tables = [TemporaryTable() for _ in schemas]
        self._flushed_count = 0
        self._array_path = ""
        self._pending_cells: list[list[Any]] = [[] for _ in schemas]
        self._pending_row_counts: list[list[int]] = [[] for _ in schemas[1:]]
        """For each child table, the number of rows of each pending record."""

    def add_records(self, records: Sequence[Any], array_path: str = "") -> None:
        pending_count = self.record_count - self._flushed_count
        if pending_count >= BATCH_RECORDS or (pending_count and array_path != self._array_path):
            self._flush_batch()
        self._array_path = array_path
        if not records:
            return
        # This runs for every record, and `reduce(iadd, ...)` extends a list without a loop in Python.
        attempt_rows, *child_tables = zip(*map(self._flatten, records), strict=True)
        reduce(iadd, attempt_rows, self._pending_cells[0])
        for index, row_lists in enumerate(child_tables):
            reduce(iadd, chain.from_iterable(row_lists), self._pending_cells[index + 1])
            self._pending_row_counts[index].extend(map(len, row_lists))
        self.record_count += len(records)

    def _flush_batch(self) -> None:
        attempts = np.arange(self._flushed_count, self.record_count, dtype=np.uint32)
        array_paths = pl.Series("array_path", [self._array_path]).new_from_index(0, attempts.size)
        key_columns = [[pl.Series("attempt", attempts), array_paths]]
        for row_counts in self._pending_row_counts:
            key_columns.append([pl.Series("attempt", attempts.repeat(np.array(row_counts, np.intp)))])
            row_counts.clear()
        for table, schema, cells, keys in zip(
            self._tables, self._schemas, self._pending_cells, key_columns, strict=True
        ):
            table.append_batch(_build_frame_from_cells(self._origin, schema, cells).hstack(keys))
            cells.clear()
        self._flushed_count = self.record_count

    def scan_table(self, index: int) -> pl.LazyFrame:
        """Return the rows added so far to the table of `schemas[index]`."""
        if self.record_count > self._flushed_count or not self.record_count:
            self._flush_batch()
        return self._tables[index].scan_rows()

    def scan_attempts(self) -> pl.LazyFrame:
        return self.scan_table(0)

    def scan_results(self) -> pl.LazyFrame:
        return self.scan_table(1)
