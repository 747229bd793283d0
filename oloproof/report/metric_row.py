"""The view model of one measure: its formatted figures, and which direction is better."""

from dataclasses import dataclass
from functools import cached_property

from oloproof.analysis import intervals
from oloproof.model.codes import State
from oloproof.model.estimate import Estimate, Interval
from oloproof.model.metric_spec import MetricSpec
from oloproof.model.results import Decision
from oloproof.report.messages import caveats, judge, names
from oloproof.report.messages.decisions import get_thresholds
from oloproof.report.number_format import Escape, NumberFormat


@dataclass(frozen=True)
class MetricRow:
    """One `estimate` of a run or a comparison, with the `decisions` that depend on it.

    Unless `is_directed`, neither direction is known to be better, and a change is called only higher or lower.
    """

    estimate: Estimate
    decisions: tuple[Decision, ...]
    lower_is_better: bool
    is_directed: bool
    escape: Escape

    @property
    def name(self) -> str:
        name = names.format_measure(self.estimate, self.escape)
        return f"{name}, from 50%" if self.estimate.spec.is_lead else name

    @property
    def is_plain_mean(self) -> bool:
        """Whether it is the criterion's mean, or the change in it, over all cases."""
        return self.estimate.spec == MetricSpec(self.estimate.criterion.name, self.estimate.spec.statistic)

    @property
    def number_format(self) -> NumberFormat:
        thresholds = [threshold for decision in self.decisions for threshold in get_thresholds(decision.rule)]
        return NumberFormat.from_criterion(self.estimate.quantity, self.estimate.is_change, thresholds, self.escape)

    @property
    def estimate_text(self) -> str:
        return self.number_format.format_estimate(self.estimate.interval)

    @property
    def bounds_text(self) -> str:
        bounds = self.number_format.format_bounds(self.estimate.interval)
        return bounds + caveats.format_guarantee_suffix(self.estimate)

    @property
    def paired_means(self) -> tuple[str, ...]:
        """The baseline's and the candidate's mean on the paired cases; empty unless this is a change."""
        change = self.estimate.summary.change
        if change is None:
            return ()
        number_format = NumberFormat.from_criterion(self.estimate.quantity, escape=self.escape)
        return number_format.format_value(change.before), number_format.format_value(change.after)

    @property
    def counts(self) -> list[str]:
        return names.list_counts(self.estimate)

    @property
    def human_estimate_text(self) -> str:
        return judge.describe_human_estimate(self.estimate) if self.is_plain_mean else ""

    @property
    def trend(self) -> str:
        return self.classify_trend(self.estimate.interval)

    def get_direction_word(self, is_increase: bool) -> str:
        """Return `better` or `worse`, or if the measure has no direction, `higher` or `lower`."""
        if not self.is_directed:
            return "higher" if is_increase else "lower"
        return "worse" if is_increase == self.lower_is_better else "better"

    def classify_trend(self, interval: Interval) -> str:
        """Return the direction word if `interval` is of a significant change, and otherwise an empty string."""
        if not self.estimate.is_change or interval.lower <= 0 <= interval.upper:
            return ""
        word = self.get_direction_word(interval.lower > 0)
        return "" if word == "worse" and self._has_only_passing_alarms else word

    @property
    def _has_only_passing_alarms(self) -> bool:
        """Whether this measure has alarms and all pass, so that any change for the worse is within their margins."""
        alarms = [decision for decision in self.decisions if decision.rule.kind.is_alarm]
        return bool(alarms) and all(decision.evidence_state is State.PASS for decision in alarms)

    @cached_property
    def worse_slices(self) -> list[Estimate]:
        """The slices that are significantly worse, worst first. With no direction, those that changed either way."""
        if not self.estimate.is_change or self.estimate.spec.where or self._has_only_passing_alarms:
            return []
        if self.is_directed:
            return intervals.find_worse_slices(self.estimate, self.lower_is_better)
        return [*intervals.find_worse_slices(self.estimate, False), *intervals.find_worse_slices(self.estimate, True)]
