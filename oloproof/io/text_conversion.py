"""Converting a column of any type to text. Polars panics on nested bytes, and on a date beyond its calendar."""

import hashlib
from typing import Any

import polars as pl

_MAX_DAYS_FROM_EPOCH = 90_000_000
_UNITS_PER_DAY = {"ms": 86_400_000, "us": 86_400_000_000}


def convert_to_text(column: pl.Expr, dtype: Any) -> pl.Expr:
    """Return `column`, of type `dtype`, as String. A nested value becomes JSON, a duration seconds, and NaN null."""
    serializable = _make_serializable(column, dtype)
    if not dtype.is_nested():
        return (serializable.fill_nan(None) if dtype.is_float() else serializable).cast(pl.String)
    wrapped = pl.struct(v=serializable).struct.json_encode()
    return wrapped.str.strip_prefix('{"v":').str.strip_suffix("}").replace("null", None)


def _make_serializable(value: pl.Expr, dtype: Any) -> pl.Expr:
    """Return `value` with each part that Polars cannot write as text replaced by one that it can."""
    if isinstance(dtype, pl.Struct) and dtype.fields:
        # Fields are addressed by index, because Polars would take a name such as `*` for a pattern.
        dtypes_by_index = {str(index): field.dtype for index, field in enumerate(dtype.fields)}
        struct = value.struct.rename_fields([*dtypes_by_index]).struct
        fields = (_make_serializable(struct.field(key), inner).alias(key) for key, inner in dtypes_by_index.items())
        return pl.when(value.is_not_null()).then(pl.struct(fields).struct.rename_fields([*dtype.to_schema()]))
    if isinstance(dtype, pl.List | pl.Array):
        return value.cast(pl.List(dtype.inner)).list.eval(_make_serializable(pl.element(), dtype.inner))
    if isinstance(dtype, pl.Map):
        entry = pl.element().struct
        converted_entry = pl.struct(
            key=convert_to_text(entry.field("key"), dtype.key),
            value=_make_serializable(entry.field("value"), dtype.value),
        )
        return value.map.entries().list.eval(converted_entry).list.to_map()
    if dtype == pl.Binary:
        # The bytes are hashed and not dropped, since an image may be all that distinguishes two inputs.
        return value.map_elements(lambda data: hashlib.sha256(data).hexdigest(), pl.String)
    if dtype == pl.Duration:
        return value.dt.total_microseconds() / 1e6
    if dtype == pl.Date or (dtype == pl.Datetime and dtype.time_unit in _UNITS_PER_DAY):
        ticks = value.to_physical()
        max_ticks = _MAX_DAYS_FROM_EPOCH * (1 if dtype == pl.Date else _UNITS_PER_DAY[dtype.time_unit])
        in_calendar = pl.when(ticks.is_between(-max_ticks, max_ticks)).then(value)
        return pl.coalesce(in_calendar.cast(pl.String), ticks.cast(pl.String))
    return value
