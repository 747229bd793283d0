"""Reading the values of a criterion as its schema says. A cell that does not fit is an error that names its line."""

from typing import NamedTuple

import polars as pl

from oloproof.importers.table import amount_names, headers
from oloproof.importers.table.profiles import mark_off_scale
from oloproof.importers.table.schema import ColumnSchema, Role
from oloproof.importers.table.table import Table
from oloproof.ingest.criterion_selection import UNIT_SCALE
from oloproof.io.cell_parsing import SECONDS_PER_UNIT, UNIT_SPELLINGS, MetricCells


class Measure(NamedTuple):
    """The `values` of a criterion's `column`, one for each row. Only an amount has a `unit`, empty if it is unknown."""

    column: ColumnSchema
    values: pl.Series
    unit: str | None = None


def read_measure(table: Table, column: ColumnSchema) -> Measure:
    """Return the values of the criterion `column`. Raise InputError if a cell does not fit its kind, scale or unit."""
    cells = _parse_cells(table, column)
    if column.role is Role.AMOUNT:
        cause = "holds something that is not a number. Write a plain number, or leave the cell empty."
    else:
        cause = (
            "holds something that is not a number or a verdict. Leave the cell empty if it has no score, give its "
            "value with --value WORD=NUMBER, or leave the column out with --ignore."
        )
    _reject_rows(table, column, cells.is_unparsed, cause, code="invalid_number")
    if cells.has_ambiguous_commas:
        cause = "has commas that could mark thousands or decimals. Save it with plain numbers."
        table.errors.stop(0, f"{headers.format_names([column.field])} {cause}", code="ambiguous_number")
    if column.role is Role.AMOUNT:
        return _read_amount(table, column, cells)
    return Measure(column, _read_scores(table, column, cells))


def _parse_cells(table: Table, column: ColumnSchema) -> MetricCells:
    """Return the cells of `column` without filler. An amount keeps what a failed case used, if that is above 0."""
    profile = column.profile
    if profile.is_filler is None and not (column.is_declared and profile.cells.is_unparsed.any()):
        return profile.cells
    cells = profile.read_scored_cells()
    if column.role is Role.AMOUNT and profile.is_filler is not None:
        all_cells = table.read_field(column.field)
        is_used = (table.parse_metric(column.field, all_cells).values > 0).fill_null(False)
        cells = all_cells.zip_with(is_used, cells)
    return table.parse_metric(column.field, cells, is_requested=column.is_declared or profile.is_user_score)


def _reject_rows(table: Table, column: ColumnSchema, is_invalid: pl.Series, cause: str, *, code: str) -> None:
    if is_invalid.any():
        message = f"{headers.format_names([column.field])} {cause}"
        table.errors.stop(table.find_first_line(is_invalid), message, code=code)


def _read_scores(table: Table, column: ColumnSchema, cells: MetricCells) -> pl.Series:
    low, high = scale = column.scale or UNIT_SCALE
    values = cells.convert_to_scale(low, high)
    remedy = "its entry under criteria in the project file" if column.is_declared else "give the right --scale"
    if column.role is Role.VERDICT:
        cause = f"is neither a pass nor a fail. Correct the cell, or {remedy}."
        _reject_rows(table, column, ~values.is_in([0.0, 1.0]), cause, code="invalid_verdict")
    else:
        cause = f"is off its scale, {low:g} to {high:g}. Correct the cell, or {remedy}."
        _reject_rows(table, column, mark_off_scale(values, scale), cause, code="score_out_of_range")
    return values


def _read_amount(table: Table, column: ColumnSchema, cells: MetricCells) -> Measure:
    """Return an amount in its declared unit, or else in that of its header or its cells. Durations are converted."""
    profile = column.profile
    if column.is_declared or profile.flag == "--amount":
        is_invalid = cells.values.is_not_null() if cells.is_words else cells.values < 0
        cause = "must hold a time, a cost or a count, of 0 or more."
        _reject_rows(table, column, is_invalid, cause, code="invalid_number")

    cell_units = [] if cells.units is None else cells.units.drop_nulls().unique(maintain_order=True).to_list()
    header_unit = profile.latency_unit or amount_names.parse_unit(profile.leaf_name, profile.name)
    unit = column.unit or _choose_unit(column, header_unit, cell_units)
    if unit == "tokens" and _has_ambiguous_points(table.read_field(column.field), cells.values):
        cause = "has points that could mark thousands or decimals. Save it with plain numbers."
        table.errors.stop(0, f"{headers.format_names([column.field])} {cause}", code="ambiguous_number")
    target_unit = UNIT_SPELLINGS.get(unit.lower(), unit)
    factors = {source_unit: _find_factor(source_unit, target_unit) for source_unit in cell_units}
    if header_unit:
        bare_factor = _find_factor(header_unit, target_unit)
    elif column.unit or not cell_units:
        bare_factor = 1.0
    else:
        bare_factor = factors[cell_units[0]] if len(cell_units) == 1 else float("nan")

    if cells.units is None:
        values = cells.values * bare_factor
    else:
        values = cells.values * cells.units.replace_strict(factors, default=bare_factor, return_dtype=pl.Float64)
    values = values.set(cells.values.eq_missing(0), 0.0)
    cause = f"has a value that is not known to be in {unit}. Write one currency, or a unit of time, in each cell."
    _reject_rows(table, column, values.is_nan(), cause, code="inconsistent_criterion")
    return Measure(column, values, unit)


def _has_ambiguous_points(cells: pl.Series, counts: pl.Series) -> bool:
    """Return whether `counts` are all below 1,000, and each of their `cells` with a point is written like `1.200`."""
    if (counts >= 1000).any():
        return False
    cells_with_point = cells.filter(cells.str.contains(".", literal=True)).str.strip_chars()
    return cells_with_point.len() > 0 and cells_with_point.str.contains(r"^[1-9][0-9]{0,2}\.[0-9]{3}$").all()


def _choose_unit(column: ColumnSchema, header_unit: str, cell_units: list[str]) -> str:
    """Return the unit of an amount that declares none. Unless the header has one, that of a duration is seconds."""
    profile = column.profile
    if profile.latency_unit or (not header_unit and cell_units and cell_units[0] in SECONDS_PER_UNIT):
        return "s"
    if header_unit or cell_units:
        return header_unit or cell_units[0]
    return amount_names.UNKNOWN_TIME_UNIT if amount_names.find_resource(profile.leaf_name) == "time" else ""


def _find_factor(source_unit: str, target_unit: str) -> float:
    """Return the factor that converts `source_unit` to `target_unit`, or NaN if there is none."""
    if source_unit in SECONDS_PER_UNIT and target_unit in SECONDS_PER_UNIT:
        return SECONDS_PER_UNIT[source_unit] / SECONDS_PER_UNIT[target_unit]
    return 1.0 if source_unit == target_unit else float("nan")
