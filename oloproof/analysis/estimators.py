"""One `Estimator` for each kind of metric: how its sample is summarized, and which intervals bound it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from oloproof.analysis import class_statistics, clusters
from oloproof.analysis.value_arrays import ValueArrays
from oloproof.model.estimate import Interval
from oloproof.model.metric_spec import IntervalMethod
from oloproof.model.summary import SampleSummary
from oloproof.stats import confidence_sequence, dirichlet_bootstrap, half_sample, ratio, sign_test
from oloproof.stats.frequency_tables import compute_mean


class Component(NamedTuple):
    """One of the intervals whose union is the interval of a fixed suite."""

    is_by_unit: bool
    """Whether its observations are the independent units, and not the single cases."""
    has_unseen_unit: bool
    """Whether it allows for an unseen observation. If not, it is the half-sample interval."""

    def select_sample(self, summary: SampleSummary) -> SampleSummary:
        return (summary.units or summary) if self.is_by_unit else replace(summary, units=None, slices=())


HALF_SAMPLE = Component(is_by_unit=True, has_unseen_unit=False)


class Estimator(ABC):
    """How one kind of metric is summarized and bounded."""

    @abstractmethod
    def summarize_sample(self, arrays: ValueArrays) -> SampleSummary:
        """Return the summary of the cases in `arrays`."""

    @abstractmethod
    def compute_worst_case_interval(self, sample: SampleSummary, level: float) -> Interval:
        """Return the interval at `level` that allows for one unseen unit at its worst."""

    @abstractmethod
    def get_unseen_total(self, sample: SampleSummary, sign: int) -> float:
        """Return the least total that the unseen unit can have, after the values are multiplied by `sign`."""

    def list_components(self, method: IntervalMethod, is_grouped: bool) -> list[Component]:
        """Return the intervals whose union `method` gives on a fixed suite."""
        if is_grouped and method == "like_these":
            return [HALF_SAMPLE, Component(is_by_unit=False, has_unseen_unit=True)]
        return [Component(is_by_unit=True, has_unseen_unit=True)]

    def compute_interval(self, summary: SampleSummary, level: float, method: IntervalMethod) -> Interval:
        """Return the interval on which a claim can rest. `method` is not `alarm`."""
        intervals = []
        for component in self.list_components(method, summary.groups is not None):
            compute = self.compute_worst_case_interval if component.has_unseen_unit else half_sample.compute_interval
            intervals.append(compute(component.select_sample(summary), level))
        lower, upper = min(part.lower for part in intervals), max(part.upper for part in intervals)
        return Interval(summary.mean, lower, upper)

    def compute_alarm_interval(self, summary: SampleSummary, level: float) -> Interval:
        """Return the interval that only rules out chance."""
        return half_sample.compute_interval(summary.units or summary, level)


@dataclass(frozen=True)
class BoundedMean(Estimator):
    """The mean of values on the range from `low` to `high`: scores, verdicts, or the changes in either."""

    low: float
    high: float

    def summarize_sample(self, arrays: ValueArrays) -> SampleSummary:
        return clusters.summarize_bounded(arrays, self.low, self.high)

    def compute_worst_case_interval(self, sample: SampleSummary, level: float) -> Interval:
        return dirichlet_bootstrap.compute_interval(sample, level)

    def get_unseen_total(self, sample: SampleSummary, sign: int) -> float:
        return sample.unseen_size * (self.low if sign > 0 else -self.high)

    def compute_interval(self, summary: SampleSummary, level: float, method: IntervalMethod) -> Interval:
        if method == "growing":
            return confidence_sequence.compute_interval(summary, level)
        return super().compute_interval(summary, level, method)

    def compute_alarm_interval(self, summary: SampleSummary, level: float) -> Interval:
        if len({run.expected for run in summary.trials}) > 1:  # Such runs are not exchangeable.
            return self.compute_interval(summary, level, "like_these")
        return sign_test.apply_sign_test(
            super().compute_alarm_interval(summary, level), summary.units or summary, level
        )


class WinRate(BoundedMean):
    """The mean of pairwise judgments, in which the cases of each of two strata, such as orders, weigh the same."""

    def summarize_sample(self, arrays: ValueArrays) -> SampleSummary:
        strata = np.full(arrays.values[0].size, np.nan) if arrays.strata is None else arrays.strata
        counts = [int(np.count_nonzero(strata == stratum)) for stratum in (0, 1)]
        if not all(counts):
            return replace(super().summarize_sample(arrays), is_one_order=any(counts))
        weights = np.select([strata == 0, strata == 1], [sum(counts) / (2 * count) for count in counts], 1.0)
        centre, half_width = (self.low + self.high) / 2, float(weights.max()) * (self.high - self.low) / 2
        weighted = replace(arrays, values=[centre + weights * (values - centre) for values in arrays.values])
        summary = clusters.summarize_bounded(weighted, centre - half_width, centre + half_width)
        means = (compute_mean(arrays.values[0][arrays.is_observed & (strata == stratum)]) for stratum in (0, 1))
        mean = compute_mean(np.array([mean for mean in means if mean is not None]))
        return replace(summary, mean=mean, units=summary.units and replace(summary.units, mean=mean))


class ClassRate(BoundedMean):
    """A classifier's precision, recall, F1 or macro-F1, or the change in one. It has no interval over groups."""

    def compute_interval(self, summary: SampleSummary, level: float, method: IntervalMethod) -> Interval:
        assert summary.classes is not None
        assert summary.class_statistic is not None
        if summary.groups:
            return Interval(summary.mean, self.low, self.high)
        return class_statistics.compute_interval(summary.classes, summary.class_statistic, summary.mean, level)

    def compute_alarm_interval(self, summary: SampleSummary, level: float) -> Interval:
        return self.compute_interval(summary, level, "worst")


@dataclass(frozen=True)
class AmountRatio(Estimator):
    """The relative change in the total of an amount, where an unseen case can have up to `cap`."""

    cap: float = 0.0

    def summarize_sample(self, arrays: ValueArrays) -> SampleSummary:
        return clusters.summarize_amounts(arrays, self.cap)

    def compute_worst_case_interval(self, sample: SampleSummary, level: float) -> Interval:
        return ratio.compute_interval(sample, level)

    def get_unseen_total(self, sample: SampleSummary, sign: int) -> float:
        return -self.cap * sample.largest


class AmountMean(AmountRatio):
    """The mean of an amount in one run. No rule makes a claim on it, so it has only the half-sample interval."""

    def list_components(self, method: IntervalMethod, is_grouped: bool) -> list[Component]:
        return [HALF_SAMPLE]


def get_estimator(summary: SampleSummary) -> Estimator:
    """Return the estimator that bounds `summary`. Once it is weighted, a win rate is a bounded mean."""
    if summary.class_statistic:
        return ClassRate(summary.low, summary.high)
    if not summary.is_amount:
        return BoundedMean(summary.low, summary.high)
    return AmountRatio(summary.cap) if summary.low < 0 else AmountMean()


def choose_cap(largest_case: float, stated_cap: float | None) -> float:
    """Return the amount of an unseen case: `stated_cap`, or twice `largest_case`, and never less than that case."""
    return 2 * largest_case if stated_cap is None else max(stated_cap, largest_case)
