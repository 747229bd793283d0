"""Polars, Arrow and pandas frames, and lists of dicts, as cells, each row with its number."""

import hashlib
from collections.abc import Mapping
from typing import Any

import polars as pl

from oloproof import limits
from oloproof.errors import InputError
from oloproof.io import header, text_conversion
from oloproof.io.error_collector import ErrorCollector
from oloproof.io.lazy_cells import LazyCells
from oloproof.safe_text import quote_text

READ_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)


def is_record_list(data: Any) -> bool:
    return isinstance(data, list | tuple) and all(isinstance(record, Mapping) for record in data)


def convert_frame(data: Any, origin: str) -> pl.DataFrame:
    """Return `data`, a Polars, Arrow or pandas frame or a list of dicts, as a DataFrame. Errors call it `origin`."""
    if isinstance(data, pl.LazyFrame):
        return data.collect()
    if isinstance(data, pl.DataFrame):
        return data
    is_pandas_series = hasattr(data, "iloc") and not hasattr(data, "columns")
    has_records = is_record_list(data)
    if is_pandas_series or not (has_records or hasattr(data, "__arrow_c_stream__")):
        raise InputError(
            f"{origin}: is a {type(data).__name__}. Give a path, a list of dicts, or a Polars, Arrow or pandas frame.",
            code="invalid_argument",
        )
    try:
        if has_records:
            keys = dict.fromkeys(key for record in data for key in record)
            return pl.DataFrame([_build_column(str(key), [record.get(key) for record in data]) for key in keys])
        return pl.from_pandas(data) if hasattr(data, "iloc") else pl.DataFrame(data)
    except (ValueError, TypeError, *READ_ERRORS):
        raise InputError(
            f"{origin}: has a repeated column, or one of mixed types. Give each column one name and one type.",
            code="invalid_column_type",
        ) from None


def _build_column(name: str, values: list[Any]) -> pl.Series:
    """Return `values` as text, so that mixed types are neither coerced nor dropped. NaN is null."""
    if any(isinstance(value, dict | list | tuple | bytes) for value in values):
        raise TypeError
    return pl.Series(name, [None if value is None or value != value else str(value) for value in values], pl.String)


class _HashWriter:
    """A writable file that only hashes what it is given."""

    def __init__(self) -> None:
        self.digest = hashlib.sha256()

    def write(self, data: bytes) -> int:
        self.digest.update(data)
        return len(data)


def compute_frame_digest(frame: pl.DataFrame) -> str:
    """Return the SHA-256, in hexadecimal, of the scalar columns of `frame` written as CSV."""
    writer: Any = _HashWriter()
    frame.select(name for name, dtype in frame.schema.items() if _is_scalar(dtype)).write_csv(writer)
    return str(writer.digest.hexdigest())


def _is_scalar(dtype: pl.DataType) -> bool:
    return not (dtype.is_nested() or dtype in (pl.Object, pl.Binary, pl.Duration))


def scan_cells(frame: pl.DataFrame | pl.LazyFrame, layout: header.Layout, errors: ErrorCollector) -> LazyCells:
    """Validate the columns of `frame` against `layout`, and return its rows under canonical column names."""
    errors.unit = "row"
    columns = build_cell_expressions(frame.collect_schema(), layout, errors)
    if isinstance(frame, pl.DataFrame):
        require_row_limit(frame.height, errors)
    return LazyCells(frame.lazy().select(columns).with_row_index("line", 1))


def build_cell_expressions(schema: pl.Schema, layout: header.Layout, errors: ErrorCollector) -> list[pl.Expr]:
    """Return an expression for each column of `schema` that `layout` reads, typed as `LazyCells.rows` requires."""
    expressions = []
    names = header.match_columns(schema.names(), layout, 0, errors)
    for index, (name, (written_name, dtype)) in enumerate(zip(names, schema.items(), strict=True)):
        if not name:
            if not layout.ignores_others:
                errors.stop(0, f"column {index + 1} has no name and {header.PANDAS_INDEX}", code="unknown_column")
            continue
        if not _is_scalar(dtype):
            message = f"the column {quote_text(written_name)} holds {dtype.base_type()} values. Give text or numbers."
            errors.stop(0, message, code="invalid_column_type")
        if name in ("score", "amount") and dtype == pl.Float64:
            expressions.append(pl.nth(index).fill_nan(None).alias(name))
        else:
            expressions.append(text_conversion.convert_to_text(pl.nth(index), dtype).alias(name))
    return expressions


def require_row_limit(row_count: int, errors: ErrorCollector) -> None:
    if row_count > limits.ROWS:
        errors.stop(0, f"has over the limit of {limits.ROWS:,} rows. Split it by criterion.", code="limit_exceeded")
