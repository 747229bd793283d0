"""From pairwise judgments to a win rate in which both orders count alike, and what the judge seems to favour."""

from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from oloproof.analysis import samples, slices
from oloproof.analysis.change_summary import summarize_change
from oloproof.analysis.estimators import WinRate
from oloproof.analysis.pairing import PairedCases
from oloproof.analysis.trials import ScoreColumns
from oloproof.analysis.value_arrays import ValueArrays, to_arrays
from oloproof.model.metric_spec import MetricSpec
from oloproof.model.preference import EVEN, PreferenceSummary
from oloproof.model.summary import SampleSummary
from oloproof.stats.frequency_tables import Floats, compute_mean

col = pl.col
_BIAS_LEVEL = 0.95


def summarize_preference(
    cases: pl.DataFrame, columns: ScoreColumns, spec: MetricSpec, largest_group_size: float = 0.0
) -> SampleSummary:
    """Summarize the win rate on the `cases` that `spec` covers, or if it `is_lead`, that rate less one half."""
    if spec.is_lead:
        even = ScoreColumns(columns.criterion, prefix="even_")
        cases = cases.with_columns(even_value=EVEN, is_regrouped=False)
        summary = samples.summarize_difference(cases, even, columns, spec, largest_group_size)
        summary = replace(summary, change=summarize_change(PairedCases(cases, even, columns), spec, cases.height))
    else:
        summary = samples.summarize_mean(cases, columns, spec, largest_group_size)
    judged = slices.filter_slices(cases, spec.where).filter(columns.value.is_not_null())
    return replace(summary, preference=_describe_judgments(judged, columns))


def _describe_judgments(cases: pl.DataFrame, columns: ScoreColumns) -> PreferenceSummary:
    def read_column(name: str) -> Floats:
        name = columns.prefix + name
        return to_arrays(cases, [col(name)])[0] if name in cases else np.full(cases.height, np.nan)

    values, first, second, is_longer = map(read_column, ("value", "first_value", "second_value", "is_longer"))
    orders, estimator = read_column("order"), WinRate(0.0, 1.0)
    units = ValueArrays.from_rows(cases, columns.bound_value("mean")).drop_bounds()

    def is_significant(advantages: Floats, strata: Floats) -> bool:
        """Return whether the win rate of the side that has `advantages` is not even, beyond chance."""
        arrays = replace(units, values=[advantages], strata=strata)[~np.isnan(advantages)]
        if not arrays.values[0].size:
            return False
        summary = estimator.summarize_sample(arrays)
        interval = estimator.compute_interval(summary, _BIAS_LEVEL, "like_these")
        return not summary.is_one_order and not interval.lower <= EVEN <= interval.upper

    def compute_rate(is_selected: NDArray[np.bool_]) -> float | None:
        arrays = replace(units, strata=orders)[is_selected]
        return estimator.summarize_sample(arrays).mean if is_selected.any() else None

    has_both = ~np.isnan(first + second)
    first_advantages = (first + 1 - second) / 2 if has_both.any() else np.fmax(first, 1 - second)
    length_advantages = np.where(np.isnan(is_longer), np.nan, np.where(is_longer == 1, values, 1 - values))
    return PreferenceSummary(
        wins=int(np.count_nonzero(values > EVEN)),
        ties=int(np.count_nonzero(values == EVEN)),
        losses=int(np.count_nonzero(values < EVEN)),
        shown_first_rate=compute_mean(first[~np.isnan(first)]),
        shown_second_rate=compute_mean(second[~np.isnan(second)]),
        order_consistency=compute_mean(1.0 * (np.sign(first - EVEN) == np.sign(second - EVEN))[has_both]),
        favours_position=is_significant(first_advantages, orders),
        longer_rate=compute_rate(is_longer == 1),
        not_longer_rate=compute_rate(is_longer == 0),
        favours_length=is_significant(length_advantages, is_longer),
    )
