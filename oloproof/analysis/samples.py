"""From a frame of cases to the summary of one metric: bound the values, choose the estimator, and summarize."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from oloproof.analysis import slices
from oloproof.analysis.estimators import AmountMean, AmountRatio, BoundedMean, Estimator, WinRate, choose_cap
from oloproof.analysis.orders import balance_orders
from oloproof.analysis.trials import ScoreColumns
from oloproof.analysis.value_arrays import ALL_ROWS, RowSelection, ValueArrays, to_arrays
from oloproof.model.metric_spec import MetricSpec
from oloproof.model.summary import SampleSummary, TrialSummary
from oloproof.stats.frequency_tables import compute_mean

col = pl.col


def summarize_mean(
    cases: pl.DataFrame, columns: ScoreColumns, spec: MetricSpec, largest_group_size: float = 0.0
) -> SampleSummary:
    """Summarize the values that `columns` reads from the `cases` that `spec` covers, with each slice."""
    cases, largest_weight = _select_cases(cases, spec)
    scale, value = spec.get_quantity(columns.criterion), columns.bound_value(spec.trials)
    weighted_value, high = value, scale.high
    if spec.average_over:
        weighted_value, high = value.apply_weight(col("weight"), scale.low), scale.low + largest_weight * scale.width
    estimator = AmountMean() if scale.is_amount else BoundedMean(scale.low, high)
    arrays = replace(ValueArrays.from_rows(cases, weighted_value), largest_group_size=largest_group_size)
    if f"{columns.prefix}order" in cases and not spec.average_over:
        estimator, arrays = WinRate(scale.low, high), _add_orders(arrays, cases, columns)
    sample = _Sample(cases, spec, estimator, [columns], value.value)
    return slices.summarize_with_slices(cases, spec, lambda rows: sample.summarize_rows(arrays, rows))


def summarize_difference(
    cases: pl.DataFrame, before: ScoreColumns, after: ScoreColumns, spec: MetricSpec, largest_group_size: float = 0.0
) -> SampleSummary:
    """Summarize `after` minus `before` on the paired `cases` that `spec` covers, with each slice."""
    scale, cap = spec.get_quantity(after.criterion), 0.0
    if scale.is_amount:
        cap = choose_cap(cases.select(pl.max_horizontal(0.0, before.value.max(), after.value.max())).item(), spec.cap)
        before, after = (run.with_high(max(cap, scale.high)) for run in (before, after))
    cases, largest_weight = _select_cases(cases, spec)
    baseline, candidate = before.bound_value(spec.trials), after.bound_value(spec.trials)
    order_weight, is_one_order = 1.0, False
    if not spec.is_lead:  # `WinRate` balances a lead, and does so within each slice too.
        first, second = balance_orders(cases, before, baseline), balance_orders(cases, after, candidate)
        baseline, candidate = first.value, second.value
        order_weight = (first.largest_weight + second.largest_weight) / 2
        is_one_order = first.is_one_order or second.is_one_order
    weighted_change = change = candidate - baseline
    if spec.average_over:
        weighted_change = change.apply_weight(col("weight"), 0.0)
        baseline = baseline.apply_weight(col("weight"), scale.low)
    width = largest_weight * order_weight * scale.width
    estimator = AmountRatio(largest_weight * cap) if scale.is_amount else BoundedMean(-width, width)
    arrays = ValueArrays.from_rows(cases, weighted_change, baseline if scale.is_amount else None)
    arrays = replace(arrays, largest_group_size=largest_group_size)
    baseline_values, candidate_values = to_arrays(cases, [baseline.value, candidate.value])
    if spec.is_lead:
        estimator, arrays = WinRate(-width / 2, width / 2), _add_orders(arrays, cases, after)
    sample = _Sample(cases, spec, estimator, [after] if spec.is_lead else [before, after], change.value)

    def summarize_rows(rows: RowSelection) -> SampleSummary:
        summary = sample.summarize_rows(arrays, rows)
        if not summary.observed:
            return summary
        changes, scores = arrays.values[0][rows], candidate_values[rows]
        paired_rows = rows
        if summary.unseen:
            paired_rows = ~np.isnan(changes) if isinstance(rows, slice) else rows[~np.isnan(changes)]
            summary = replace(summary, paired=sample.summarize_rows(arrays.drop_bounds(), paired_rows))
        if rows is ALL_ROWS and not scale.is_amount:
            baseline_arrays = replace(arrays.drop_bounds(), values=[baseline_values])[paired_rows]
            summary = replace(summary, baseline=BoundedMean(scale.low, scale.high).summarize_sample(baseline_arrays))
        return replace(
            summary,
            is_cap_stated=cap == spec.cap,
            is_one_order=summary.is_one_order or is_one_order,
            fell_count=int(np.count_nonzero(changes < 0)),
            rose_count=int(np.count_nonzero(changes > 0)),
            candidate_mean=compute_mean(scores[~np.isnan(scores)]),
        )

    # A closure that called itself would be a reference cycle, which keeps `cases` in memory.
    summary = slices.summarize_with_slices(cases, spec, summarize_rows)
    if summary.observed and not scale.is_amount and not spec.average_over:
        large_groups = map(summarize_rows, arrays.find_large_groups())
        return replace(summary, large_groups=tuple(sorted(large_groups, key=repr)))  # Group codes vary between runs.
    return summary


def _add_orders(arrays: ValueArrays, cases: pl.DataFrame, run: ScoreColumns) -> ValueArrays:
    name = f"{run.prefix}order"
    return replace(arrays, strata=to_arrays(cases, [col(name)])[0]) if name in cases else arrays


def _select_cases(cases: pl.DataFrame, spec: MetricSpec) -> tuple[pl.DataFrame, float]:
    """Return the cases that `spec` covers, with a `weight` if it averages over slices, and the largest weight."""
    cases = slices.filter_slices(cases, spec.where)
    if not spec.average_over:
        return cases, 1.0
    cases = slices.add_slice_weights(cases, spec.average_over)
    return cases, cases.select(pl.max("weight")).item()


class _Sample:
    """Summarizes any selection of `cases` with `estimator`, and counts the trials of each of `runs` in it."""

    def __init__(
        self,
        cases: pl.DataFrame,
        spec: MetricSpec,
        estimator: Estimator,
        runs: Sequence[ScoreColumns],
        unweighted_value: pl.Expr,
    ) -> None:
        self._cases, self._spec, self._estimator, self._unweighted_value = cases, spec, estimator, unweighted_value
        self._trial_counters = [_build_trial_counter(cases, run, spec.trials) for run in runs]

    def summarize_rows(self, arrays: ValueArrays, rows: RowSelection) -> SampleSummary:
        summary = self._estimator.summarize_sample(arrays[rows])
        if self._spec.average_over and not summary.is_amount:
            cases = self._cases if isinstance(rows, slice) else self._cases.filter(rows)
            mean = slices.compute_macro_mean(cases, self._unweighted_value)
            summary = replace(summary, mean=mean, units=replace(summary.units, mean=mean) if summary.units else None)
        return replace(summary, trials=tuple(count_trials(rows) for count_trials in self._trial_counters))


def _build_trial_counter(
    cases: pl.DataFrame, run: ScoreColumns, reducer: str
) -> Callable[[RowSelection], TrialSummary]:
    """Return a function that summarizes the trials of `run` in any selection of `cases`."""
    if run.trial_count == 1:
        is_scored, expected = ~np.isnan(cases[f"{run.prefix}value"].to_numpy()), run.get_max_expected(reducer)
        return lambda rows: TrialSummary(1, is_scored[rows].size * expected - int(np.count_nonzero(is_scored[rows])))
    missing_counts, is_flaky, variances = to_arrays(cases, [run.count_missing_trials(reducer), run.is_flaky, run.noise])

    def count_trials(rows: RowSelection) -> TrialSummary:
        known_variances = variances[rows][~np.isnan(variances[rows])]
        # It is rounded so that the order of rows has no effect.
        noise = float(f"{known_variances.mean():.6g}") if known_variances.size else None
        return TrialSummary(run.trial_count, int(missing_counts[rows].sum()), int(is_flaky[rows].sum()), noise)

    return count_trials
