"""From a summary to an estimate with its interval, for a whole metric and for each of its slices."""

import math
from dataclasses import replace

from oloproof.analysis.class_statistics import select_statistic
from oloproof.analysis.estimators import HALF_SAMPLE, get_estimator
from oloproof.model.classes import ClassStatistic
from oloproof.model.criterion import Criterion
from oloproof.model.estimate import Estimate, Interval
from oloproof.model.metric_spec import IntervalMethod, MetricSpec
from oloproof.model.preference import EVEN
from oloproof.model.summary import SampleSummary
from oloproof.stats import saddlepoint
from oloproof.stats.frequency_tables import compute_moments


def divide_level(level: float, interval_count: int) -> float:
    """Return the level at which each of `interval_count` intervals must be to hold simultaneously at `level`."""
    return level if interval_count <= 1 else round(1 - (1 - level) / interval_count, 14)


def compute_interval(summary: SampleSummary, level: float, method: IntervalMethod = "worst") -> Interval:
    """Return the interval that `method` gives on `summary` at `level`. An alarm's is on the paired cases alone."""
    if method == "alarm":
        return compute_alarm_interval(summary.paired or summary.drop_missing(), level)
    return get_estimator(summary).compute_interval(summary, level, method)


def compute_alarm_interval(summary: SampleSummary, level: float) -> Interval:
    """Return the interval on `summary` at `level` that only rules out chance."""
    return get_estimator(summary).compute_alarm_interval(summary, level)


def build_estimate(
    spec: MetricSpec, criterion: Criterion, summary: SampleSummary, level: float, method: IntervalMethod
) -> Estimate:
    interval = compute_interval(summary, level, method)
    if spec.average_over and not summary.is_amount:
        # Weighting widens the range of the values, but their average stays on the scale.
        scale = spec.get_quantity(criterion)
        low, high = (-scale.width, scale.width) if spec.statistic == "change" else (scale.low, scale.high)
        interval = Interval(interval.estimate, max(interval.lower, low), min(interval.upper, high))
    elif "preference" in criterion.traits:  # So does balancing the orders.
        low, high = (-EVEN, EVEN) if spec.is_lead else (-1.0 if spec.statistic == "change" else 0.0, 1.0)
        interval = Interval(interval.estimate, max(interval.lower, low), min(interval.upper, high))
    return Estimate(spec, criterion, summary, interval, level, method)


def estimate_class_statistic(accuracy: Estimate, statistic: ClassStatistic) -> Estimate:
    """Return the estimate of `statistic` on the cases of a classifier's `accuracy`, at its level."""
    spec, summary = replace(accuracy.spec, class_statistic=statistic), select_statistic(accuracy.summary, statistic)
    return build_estimate(spec, accuracy.criterion, summary, accuracy.level, "worst")


def estimate_at_level(estimate: Estimate, level: float) -> Estimate:
    """Return `estimate` with its interval computed again, from its summary and method, at `level`."""
    interval = build_estimate(estimate.spec, estimate.criterion, estimate.summary, level, estimate.method).interval
    return replace(estimate, interval=interval, level=level)


def estimate_by_labels(estimate: Estimate, level: float, method: IntervalMethod) -> Interval:
    """Return the interval on `estimate.people_summary` at `level`, within the range that the metric can have."""
    assert estimate.people_summary is not None
    interval, scale = compute_interval(estimate.people_summary, level, method), estimate.criterion
    low, high = (-scale.width, scale.width) if estimate.is_change else (scale.low, scale.high)
    point = None if interval.estimate is None else min(max(interval.estimate, low), high)
    return Interval.from_bounds(point, max(interval.lower, low), min(interval.upper, high))


def get_slice_level(whole: Estimate, name: str) -> float:
    """Return the level that makes the intervals of the slices of `name`, or of all names if pooled, simultaneous."""
    slice_count = sum(whole.pools_slices or other == name for other, _, _ in whole.summary.slices)
    return divide_level(whole.level, slice_count)


def estimate_slice(whole: Estimate, name: str, value: str, summary: SampleSummary, level: float) -> Estimate:
    """Return the estimate at `level` on the slice `name` = `value` of `whole`, whose `summary` is given."""
    spec = replace(whole.spec, where=(*whole.spec.where, (name, value)))
    return build_estimate(spec, whole.criterion, summary, level, whole.method)


def estimate_slices(whole: Estimate, by: str | None = None, simultaneous: bool = True) -> list[Estimate]:
    """Return the estimate on each slice of the name `by`, or of any name. If `simultaneous`, the level is divided."""
    slices = [part for part in whole.summary.slices if by in (None, part[0])]
    levels = {name: get_slice_level(whole, name) if simultaneous else whole.level for name in {n for n, _, _ in slices}}
    return [estimate_slice(whole, name, value, summary, levels[name]) for name, value, summary in slices]


def find_worse_slices(change: Estimate, lower_is_better: bool) -> list[Estimate]:
    """Return the slices of `change` that are significantly worse, by simultaneous intervals, the worst first."""
    sign = 1 if lower_is_better else -1
    levels = {name: get_slice_level(change, name) for name in {name for name, _, _ in change.summary.slices}}
    screened = [
        estimate_slice(change, name, value, summary, levels[name])
        for name, value, summary in change.summary.slices
        if can_be_significant(summary, sign, levels[name], change.method)
    ]
    worse = [part for part in screened if min(sign * part.interval.lower, sign * part.interval.upper) > 0]
    return sorted(worse, key=lambda part: -math.inf if part.summary.mean is None else -sign * part.summary.mean)


def can_be_significant(change: SampleSummary, sign: int, level: float, method: IntervalMethod) -> bool:
    """Return False if a cheap screen shows that the interval of `method` is not wholly of this `sign`."""
    if change.mean is None:  # No case is paired, or an amount rose from 0.
        return change.observed > 0
    if sign * change.mean <= 0 or _is_within_standard_error(change, level):
        return False
    if method == "growing":
        return True
    estimator = get_estimator(change)
    components = [HALF_SAMPLE] if method == "alarm" else estimator.list_components(method, change.groups is not None)
    for component in components:
        sample = component.select_sample(change)
        table = sample.known + sample.floors if sign > 0 else -(sample.known + sample.ceilings)
        unseen_total = estimator.get_unseen_total(sample, sign) if component.has_unseen_unit else None
        if saddlepoint.is_above_zero(table.values, unseen_total, (1 - level) / 2, table.counts) is False:
            return False
    return True


def _is_within_standard_error(change: SampleSummary, level: float) -> bool:
    """Return whether independent, fully scored cases have a mean too near zero to be significant at a usual `level`."""
    if change.units or change.unseen or level < 0.8 or change.mean is None:
        return False
    return bool(abs(change.mean) < compute_moments(change.known)[1] / change.cases**0.5)
