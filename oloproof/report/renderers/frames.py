"""A frame of any length as a terminal table, CSV, JSON or Parquet."""

import io
from typing import Literal

import polars as pl
import polars.selectors as cs

from oloproof.safe_text import FORMULA_START, HIDDEN, escape_controls, escape_json_controls

FrameFormat = Literal["table", "csv", "json", "parquet"]
_MAX_COLUMN_WIDTH = 60


def render_frame(frame: pl.DataFrame, output_format: FrameFormat, for_terminal: bool) -> bytes:
    """Return `frame` in `output_format`. Control characters are escaped in a table, and in CSV `for_terminal`."""
    if output_format == "parquet":
        buffer = io.BytesIO()
        frame.write_parquet(buffer)
        return buffer.getvalue()
    if output_format == "json":
        return _render_json(frame)
    frame = frame.select(_flatten_column(column) for column in frame)
    if for_terminal or output_format == "table":
        frame = frame.with_columns(cs.string().str.replace_many(HIDDEN, list(map(escape_controls, HIDDEN))))
    return _render_csv(frame, for_terminal) if output_format == "csv" else _render_table(frame)


def _render_json(frame: pl.DataFrame) -> bytes:
    # Polars would write decimals as strings.
    numbers = [
        column.cast(pl.Float64 if column.dtype.scale else pl.Int128)
        for column in frame
        if isinstance(column.dtype, pl.Decimal)
    ]
    return (escape_json_controls(frame.with_columns(numbers).write_json()) + "\n").encode()


def _flatten_column(column: pl.Series) -> pl.Series:
    """Return `column` in a type that CSV can hold: a list of text joined by commas, and other nested values as JSON."""
    if column.dtype == pl.List(pl.String):
        return column.list.join(", ")
    if column.dtype.is_nested():
        # Only a struct can be encoded as JSON, so the value is wrapped in one, which is then stripped.
        wrapped = column.to_frame("value").select(pl.struct("value").struct.json_encode()).to_series()
        return wrapped.str.strip_prefix('{"value":').str.strip_suffix("}").alias(column.name)
    if column.dtype in (pl.Categorical, pl.Enum, pl.Null):
        return column.cast(pl.String)
    return column


def _render_csv(frame: pl.DataFrame, for_terminal: bool) -> bytes:
    """Return CSV in which text that a spreadsheet would run as a formula, headings too, has an apostrophe prefix."""

    def escape_formula(cell: pl.Expr) -> pl.Expr:
        return pl.when(cell.str.contains(FORMULA_START)).then("'" + cell).otherwise(cell)

    buffer = io.BytesIO()
    headings = [escape_controls(name) if for_terminal else name for name in frame.columns]
    for rows in (pl.DataFrame([headings], orient="row"), frame):
        # Columns are selected by index, since a user's column name could be read as a pattern.
        escaped_columns = [
            escape_formula(pl.nth(index)).alias(name)
            for index, (name, dtype) in enumerate(rows.schema.items())
            if dtype == pl.String
        ]
        rows.with_columns(escaped_columns).write_csv(buffer, include_header=False)
    return buffer.getvalue()


def _render_table(frame: pl.DataFrame) -> bytes:
    padded_columns = []
    for index, column in enumerate(frame):
        values = column.round_sig_figs(6) if column.dtype.is_float() else column
        heading = pl.Series([escape_controls(column.name)])
        cells = pl.concat([heading, values.cast(pl.String).fill_null("")]).alias(str(index))
        width = min(int(cells.str.len_chars().max()), _MAX_COLUMN_WIDTH)  # type: ignore[arg-type]
        padded_columns.append(cells.str.pad_start(width) if column.dtype.is_numeric() else cells.str.pad_end(width))
    lines = pl.DataFrame(padded_columns).lazy().select(pl.concat_str(pl.all(), separator="  ").str.strip_chars_end())
    buffer = io.BytesIO()
    lines.sink_csv(buffer, include_header=False, quote_style="never")
    return buffer.getvalue()
