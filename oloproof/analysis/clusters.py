"""From arrays of cases to a summary. The independent unit is a case's group, or the case itself if it has none."""

from dataclasses import replace

import numpy as np

from oloproof.analysis.value_arrays import ALL_ROWS, RowSelection, ValueArrays
from oloproof.model.frequency_table import FrequencyTable
from oloproof.model.summary import SampleSummary
from oloproof.stats.frequency_tables import Floats, build_sized_table, build_table, compute_mean, sum_by_code


def summarize_bounded(arrays: ValueArrays, low: float, high: float) -> SampleSummary:
    """Summarize values on the range from `low` to `high`, by case, and also by group if there are any."""
    value, *bounds = arrays.values
    if arrays.unseen is None:
        known, mean = build_table(value)
        summary = SampleSummary(low, high, value.size, 0, mean, known)
    else:
        is_incomplete = arrays.unseen > 0
        observed_count, missing_count, unseen_count = _count_cases(arrays)
        known, mean = build_table(value[~is_incomplete])
        if np.count_nonzero(is_incomplete) > missing_count:  # Some cases have only some of their trials.
            mean = build_table(value[arrays.is_observed])[1]
        floors, ceilings = (build_table(bound[is_incomplete])[0] for bound in bounds)
        summary = SampleSummary(low, high, observed_count, missing_count, mean, known, floors, ceilings, unseen_count)
    return _add_units(summary, arrays) if arrays.is_grouped else summary


def summarize_amounts(arrays: ValueArrays, cap: float = 0.0) -> SampleSummary:
    """Summarize an amount, or if `arrays` has baselines, its relative change with an unseen case at `cap`."""
    observed_count, missing_count, unseen_count = _count_cases(arrays)
    observed_rows = arrays.is_observed if missing_count else ALL_ROWS
    mean = compute_mean(arrays.values[0][observed_rows])
    if mean and arrays.baselines:
        baseline_mean = compute_mean(arrays.baselines[0][observed_rows])
        mean = mean / baseline_mean if baseline_mean else None
    low = -1.0 if arrays.baselines else 0.0
    counts = SampleSummary(
        low, 1.0, observed_count, missing_count, mean, FrequencyTable(), unseen=unseen_count, is_amount=True, cap=cap
    )
    summary = _add_units(counts, arrays)
    by_case = _add_units(counts, replace(arrays, unit_codes=None)).units if arrays.is_grouped else summary.units
    assert by_case
    return replace(summary, known=by_case.known, floors=by_case.floors, ceilings=by_case.ceilings)


def _count_cases(arrays: ValueArrays) -> tuple[int, int, float]:
    """Return the number of observed cases, the number of missing ones, and the sum of all cases' unseen shares."""
    observed_count = int(np.count_nonzero(arrays.is_observed))
    shares = np.zeros(0) if arrays.unseen is None else arrays.unseen[arrays.unseen > 0]
    unseen_count = round(shares.size * (compute_mean(shares) or 0.0), 6)
    return observed_count, arrays.values[0].size - observed_count, unseen_count


def _add_units(summary: SampleSummary, arrays: ValueArrays) -> SampleSummary:
    """Return `summary` with its `units`. A unit's size is its number of cases, or the total of their baselines."""
    unit_codes = arrays.unit_codes if arrays.is_grouped else None

    def sum_units(columns: list[Floats]) -> list[Floats]:
        return columns if unit_codes is None else sum_by_code(unit_codes, columns)

    totals, (case_counts,) = sum_units(arrays.values), sum_units([np.broadcast_to(1.0, summary.cases)])
    sizes = sum_units(arrays.baselines) if arrays.baselines else [case_counts] * len(totals)
    has_equal_sizes = not arrays.baselines and case_counts.min() == case_counts.max()

    def build_unit_table(index: int, rows: RowSelection) -> FrequencyTable:
        if has_equal_sizes:
            return build_table(totals[index][rows] / sizes[index][rows])[0]
        return build_sized_table(totals[index][rows], sizes[index][rows])

    is_incomplete = np.zeros(0, bool) if arrays.unseen is None else sum_units([arrays.unseen])[0] > 0
    missing_count = int(np.count_nonzero(is_incomplete))
    units = replace(
        summary,
        observed=case_counts.size - missing_count,
        missing=missing_count,
        known=build_unit_table(0, ~is_incomplete if missing_count else ALL_ROWS),
        floors=build_unit_table(1, is_incomplete) if missing_count else FrequencyTable(),
        ceilings=build_unit_table(2, is_incomplete) if missing_count else FrequencyTable(),
    )
    if unit_codes is None:
        return replace(summary, units=units)
    largest_size = max(float(case_counts.max()), arrays.largest_group_size)
    return replace(summary, units=replace(units, largest=largest_size), groups=case_counts.size)
