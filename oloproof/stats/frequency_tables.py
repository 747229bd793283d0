"""Reducing an array of any length to a frequency table of a few dozen rows that has the same mean."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from oloproof.model.frequency_table import FrequencyTable
from oloproof.model.summary import SPREAD_BINS

Floats = NDArray[np.float64]
Column = ArrayLike
"""An Arrow array with no nulls, as Polars or pyarrow holds it. NumPy reads its buffer without a copy."""

_MAX_EXACT_VALUES = 40
_MAX_EXACT_UNITS = 128
_BIN_EDGES = 0.1 * 1.15 ** np.arange(96)
_KNOT_OFFSETS = 0.15 * 1.25 ** np.arange(64)


def _sort_values(values: Column) -> Floats:
    """Return a sorted copy, so that the order of rows cannot change a sum."""
    return np.sort(np.asarray(values, np.float64))


def compute_mean(values: Column) -> float | None:
    """Return the mean of `values`, whatever their order, or None if there are none."""
    sorted_values = _sort_values(values)
    return float(sorted_values.mean()) if sorted_values.size else None


def compute_moments(table: FrequencyTable) -> tuple[float, float]:
    """Return the mean and the standard deviation of the values in `table`."""
    mean = float(np.average(table.values, weights=table.counts))
    return mean, float(np.sqrt(np.average((table.values - mean) ** 2, weights=table.counts)))


def build_table(values: Column) -> tuple[FrequencyTable, float | None]:
    """Return the frequency table of `values`, and their mean.

    Past 40 distinct values, each is split between its two neighbouring knots. That keeps the mean and adds a little
    variance, so it can only widen an interval. Negating `values` negates the result exactly.
    """
    sorted_values = _sort_values(values)
    if not sorted_values.size:
        return FrequencyTable(), None
    if _is_mostly_negative(sorted_values):
        table, mean = _build_sorted_table(-sorted_values[::-1])
        return -table, 0.0 - mean
    return _build_sorted_table(sorted_values)


def _is_mostly_negative(sorted_values: Floats) -> bool:
    """Return a property that holds for exactly one of `sorted_values` and its negation, unless they are equal."""
    balance = float(sorted_values[0] + sorted_values[-1])
    if balance == 0:
        sums = sorted_values + sorted_values[::-1]
        balance = float(sums[np.argmax(sums != 0)])
    return balance < 0


def _build_sorted_table(sorted_values: Floats) -> tuple[FrequencyTable, float]:
    minimum, maximum = float(sorted_values[0]), float(sorted_values[-1])
    mean = min(max(float(sorted_values.mean()), minimum), maximum)
    is_new_value = sorted_values[1:] != sorted_values[:-1]
    if np.count_nonzero(is_new_value) < _MAX_EXACT_VALUES:
        starts = np.concatenate(([0], np.flatnonzero(is_new_value) + 1))
        return _drop_empty_rows(sorted_values[starts], np.diff(starts, append=sorted_values.size)), mean

    offsets = float(sorted_values.std()) * _KNOT_OFFSETS
    unclipped_knots = np.concatenate(([minimum, mean, maximum], mean - offsets, mean + offsets))
    knots = np.array(sorted(set(unclipped_knots.clip(minimum, maximum).tolist())))
    starts = np.searchsorted(sorted_values, knots[:-1])
    counts = np.diff(starts, append=sorted_values.size)
    sums = np.add.reduceat(sorted_values, starts)
    upper_counts = np.clip((sums - counts * knots[:-1]) / np.diff(knots), 0, counts)
    return _drop_empty_rows(knots, np.append(counts - upper_counts, 0) + np.append(0, upper_counts)), mean


def _drop_empty_rows(values: Floats, counts: NDArray[np.number]) -> FrequencyTable:
    is_used = counts > 0
    return FrequencyTable(values[is_used] + 0.0, counts[is_used])


def sum_by_code(codes: Column, columns: Sequence[Column]) -> list[Floats]:
    """Return each column's total for each distinct code, rounded so that the order of rows has no effect."""
    indices = np.asarray(codes, np.intp)
    if indices.max(initial=0) > 8 * indices.size:  # As in a small slice of a large run.
        indices = np.unique(indices, return_inverse=True)[1]
    is_used = np.bincount(indices) > 0
    totals = (np.bincount(indices, np.asarray(column, np.float64))[is_used].astype(np.float64) for column in columns)
    return [total.round(11 - int(np.log10(np.fmax.reduce(abs(total), initial=1e-3)))) for total in totals]


def build_sized_table(unit_totals: Column, unit_sizes: Column) -> FrequencyTable:
    """Return the frequency table of units that differ in size.

    Past 128 units, the largest stay as they are. The others are binned by the residual of their total, given their
    size, and each bin has the mean total and size of its units. That loses under 1% of the variance.
    """
    totals, sizes = np.asarray(unit_totals, np.float64), np.asarray(unit_sizes, np.float64)
    counts = np.ones(totals.size)
    if totals.size > _MAX_EXACT_UNITS:
        total_size = _round_to_single(sizes.sum())
        residuals = totals - sizes * (_round_to_single(totals.sum() / total_size) if total_size else 0)
        edges = _round_to_single(np.sqrt((residuals**2).mean())) * _BIN_EDGES
        bins = np.searchsorted(edges, abs(residuals)) * np.sign(residuals).astype(int) + edges.size
        is_large = sizes > total_size / _MAX_EXACT_UNITS
        bins[is_large] = 2 * edges.size + 1 + np.arange(np.count_nonzero(is_large))
        counts = np.bincount(bins).astype(np.float64)
        is_used = counts > 0
        counts = counts[is_used]
        totals, sizes = (_round_to_single(np.bincount(bins, column)[is_used] / counts) for column in (totals, sizes))
    distinct, indices = np.unique(totals + 1j * sizes, return_inverse=True)
    return FrequencyTable(distinct.real + 0.0, np.bincount(indices, counts), distinct.imag)


def _round_to_single(values: Any) -> Any:
    """Round to single precision, which hides the order in which a sum was taken."""
    return np.asarray(values, np.float32).astype(np.float64)


def build_histogram(sorted_changes: Floats) -> FrequencyTable:
    """Return a histogram of `sorted_changes` for display, in which zero has a bin of its own."""
    largest_change = float(max(-sorted_changes[0], sorted_changes[-1])) if sorted_changes.size else 0.0
    edges = np.linspace(0, largest_change, SPREAD_BINS + 1)
    rise_counts = np.diff(np.searchsorted(sorted_changes, edges, side="right"))
    drop_counts = np.diff(np.searchsorted(sorted_changes, -edges[::-1], side="left"))
    unchanged_count = sorted_changes.size - rise_counts.sum() - drop_counts.sum()
    counts = np.concatenate((drop_counts, [unchanged_count], rise_counts))
    return _drop_empty_rows(np.concatenate((-edges[:0:-1], edges)), counts)
