"""The `no_regression` rule: a test of the criterion and of each slice, with guards for what the test cannot see."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

from oloproof.analysis import intervals
from oloproof.model.codes import Reason
from oloproof.model.estimate import Estimate, Interval
from oloproof.model.frequency_table import FrequencyTable
from oloproof.model.metric_spec import IntervalMethod
from oloproof.model.preference import EVEN
from oloproof.model.rule import Rule
from oloproof.model.summary import SampleSummary
from oloproof.policy import class_alarm, stable_alarm
from oloproof.stats import sign_test
from oloproof.stats.frequency_tables import compute_moments
from oloproof.stats.power import to_equal_units

MIN_WORSE_CASES = 3
LARGE_DROP = 0.2
"""As a share of the scale's width, past the margin."""
LARGE_SLICE_DROP = 0.5
COLLAPSE_SHARE = 0.9
"""As a share of the distance from the baseline to the worst end of the scale."""
LARGE_AMOUNT_RISE = 0.5
"""As a share of the baseline's total, past the margin."""
_TOLERANCE = 1e-9


@dataclass(frozen=True)
class AlarmResult:
    """The reason for an alarm's state, and the slices that have that reason, worst first."""

    reason: Reason
    slices: tuple[Estimate, ...] = ()


def evaluate_alarm(rule: Rule, change: Estimate) -> AlarmResult:
    """Decide the alarm `rule` on `change`, at the level of `change`."""
    return _evaluate_alarm(rule, change, change.summary.slices)


@lru_cache(maxsize=256)
def _evaluate_alarm(rule: Rule, change: Estimate, slices: tuple[tuple[str, str, SampleSummary], ...]) -> AlarmResult:
    """Memoize `evaluate_alarm`. `slices` are those of `change`, and are passed because its hash leaves them out."""
    levels = {name: get_slice_level(rule, change, name) for name in {name for name, _, _ in slices}}
    flagged: dict[Reason, list[Estimate]] = {}
    for name, value, summary in slices:
        reason = _evaluate_scope(rule, change, summary, levels[name], is_slice=True)
        if reason is not Reason.NO_REGRESSION_DETECTED:
            flagged.setdefault(reason, []).append(intervals.estimate_slice(change, name, value, summary, levels[name]))

    def list_slices(reason: Reason) -> tuple[Estimate, ...]:
        return tuple(sorted(flagged.get(reason, ()), key=lambda part: -_get_loss(rule, part.summary)))

    overall = _evaluate_scope(rule, change, change.summary, change.level, is_slice=False)
    failed_slices = list_slices(Reason.REGRESSION_DETECTED)
    if overall is Reason.REGRESSION_DETECTED or any(part.slice[0] == rule.per for part in failed_slices):
        return AlarmResult(Reason.REGRESSION_DETECTED, failed_slices)
    if failed_slices:
        return AlarmResult(Reason.SLICE_REGRESSION_DETECTED, failed_slices)
    if history_reasons := stable_alarm.list_failures(rule, change):
        return AlarmResult(history_reasons[0], list_slices(Reason.LARGE_DROP_UNCONFIRMED))
    for reason in (Reason.LARGE_DROP_UNCONFIRMED, Reason.MISSING_COULD_HIDE_REGRESSION):
        if overall is reason or reason in flagged:
            return AlarmResult(reason, list_slices(reason))
    if stable_alarm.can_hide_breaks(rule, change):
        return AlarmResult(Reason.MISSING_COULD_HIDE_REGRESSION)
    return AlarmResult(Reason.NO_REGRESSION_DETECTED)


def get_slice_level(rule: Rule, change: Estimate, name: str) -> float:
    """Return the level of a slice of `name`. It is divided among all slices, or for `rule.per`, among that name's."""
    return intervals.get_slice_level(replace(change, pools_slices=name != rule.per), name)


def evaluate_slice(rule: Rule, part: Estimate) -> Reason:
    """Return the reason that one slice has by itself, at the level of `part`."""
    return _evaluate_scope(rule, part, part.summary, part.level, is_slice=True)


def _evaluate_scope(rule: Rule, change: Estimate, summary: SampleSummary, level: float, is_slice: bool) -> Reason:
    """Decide on `summary`, which is that of `change` or of one of its slices."""
    if summary.class_statistic:
        return class_alarm.evaluate_statistic(rule, summary, level, _get_large_drop(rule, change, is_slice))
    if _is_significant(rule, summary, level):
        return Reason.REGRESSION_DETECTED
    if _is_large_drop(rule, change, summary, is_slice):
        return Reason.LARGE_DROP_UNCONFIRMED
    has_broken_group = any(_is_large_drop(rule, change, group, is_slice=True) for group in summary.large_groups)
    if has_broken_group or (not is_slice and is_unseen_drop(rule, change)):
        return Reason.LARGE_DROP_UNCONFIRMED
    if summary.unseen and _can_hide_drop(rule, change, summary, level, is_slice):
        return Reason.MISSING_COULD_HIDE_REGRESSION
    return Reason.NO_REGRESSION_DETECTED


def _get_sign(rule: Rule) -> int:
    """Return the sign of a change for the worse."""
    return 1 if rule.lower_is_better else -1


def _get_loss(rule: Rule, summary: SampleSummary) -> float:
    """Return the mean change, positive if it is for the worse. An amount that rose from 0 has an infinite change."""
    if summary.mean is None:
        return math.inf if summary.is_amount and summary.observed else 0.0
    return _get_sign(rule) * summary.mean


def count_changed_cases(rule: Rule, summary: SampleSummary) -> tuple[int, int]:
    """Return how many paired cases got worse, and how many got better."""
    if rule.lower_is_better:
        return summary.rose_count, summary.fell_count
    return summary.fell_count, summary.rose_count


def _is_past_margin(rule: Rule, interval: Interval) -> bool:
    return interval.lower > rule.limit if rule.lower_is_better else interval.upper < -rule.limit


def _is_significant(rule: Rule, summary: SampleSummary, level: float) -> bool:
    """Return whether the alarm's interval, or the ordinary one, is wholly past the margin."""
    # If k cases got worse, neither interval excludes zero unless 2 ** -k is within the tail.
    if 0.5 ** count_changed_cases(rule, summary)[0] > (1 - level) / 2:
        return False
    tests: list[tuple[SampleSummary, IntervalMethod]] = [(summary.paired or summary, "alarm"), (summary, "worst")]
    return any(
        intervals.can_be_significant(tested, _get_sign(rule), level, method)
        and _is_past_margin(rule, intervals.compute_interval(tested, level, method))
        for tested, method in tests
    )


def _get_large_drop(rule: Rule, change: Estimate, is_slice: bool) -> float:
    """Return the smallest loss that counts as large."""
    if change.quantity.is_amount:
        return math.inf if is_slice and not rule.per else rule.limit + LARGE_AMOUNT_RISE - _TOLERANCE
    return rule.limit + ((LARGE_SLICE_DROP if is_slice else LARGE_DROP) - _TOLERANCE) * change.quantity.width


def _is_large_drop(rule: Rule, change: Estimate, summary: SampleSummary, is_slice: bool) -> bool:
    """Return whether the loss is large, or has taken nearly all that the cases could lose."""
    loss, scale = _get_loss(rule, summary), change.quantity
    if scale.is_amount:
        return (not is_slice or rule.per is not None) and loss >= _get_large_drop(rule, change, is_slice)
    if count_changed_cases(rule, summary)[0] < MIN_WORSE_CASES:
        return False
    worst_value = scale.high if rule.lower_is_better else scale.low
    remaining = abs((summary.candidate_mean or 0.0) - worst_value)
    has_collapsed = loss > rule.limit and loss >= COLLAPSE_SHARE * (loss + remaining)
    return has_collapsed or loss >= _get_large_drop(rule, change, is_slice)


def is_unseen_drop(rule: Rule, change: Estimate) -> bool:
    """Return whether the cases moved for the worse in a suite on which the test could never fail."""
    worse_count, better_count = count_changed_cases(rule, change.summary)
    loss = _get_loss(rule, change.summary)
    is_worse = worse_count > better_count and (not rule.limit or loss > rule.limit)
    return (is_worse or loss >= _get_large_drop(rule, change, is_slice=False)) and is_blind(rule, change)


def is_blind(rule: Rule, change: Estimate) -> bool:
    """Return whether the test would pass even if every paired case took the worst possible value."""
    paired = change.summary.paired or change.summary
    if change.summary.baseline is None:  # An amount has no worst value, so only the number of units limits the test.
        return 0.5 ** (paired.units or paired).observed > (1 - change.level) / 2
    worst_value = change.quantity.high if rule.lower_is_better else change.quantity.low
    collapse = _simulate_collapse(worst_value, change.summary.baseline, paired)
    return not _is_past_margin(rule, intervals.compute_alarm_interval(collapse, change.level))


def estimate_detectable_drop(rule: Rule, change: Estimate) -> float | None:
    """Return the smallest drop that the test or the large-drop guard would catch; None if the test is blind."""
    if rule.class_statistic:
        return rule.limit + LARGE_DROP
    paired = change.summary.paired or change.summary.drop_missing()
    if paired.mean is None or is_blind(rule, change):  # An amount that rose from 0 has no mean either.
        return None
    break_size = None if paired.is_amount else change.quantity.width * (EVEN if rule.is_lead else 1)
    tested = sign_test.compute_detectable_drop(to_equal_units(paired, like_these=True), break_size, change.level)
    if tested is None:
        return None
    if change.quantity.is_amount:
        return rule.limit + min(tested, LARGE_AMOUNT_RISE)
    guarded = max(LARGE_DROP, MIN_WORSE_CASES / change.summary.observed) * change.quantity.width
    return rule.limit + min(tested, guarded)


def _simulate_collapse(value: float, baseline: SampleSummary, change: SampleSummary) -> SampleSummary:
    """Return `change` as it would be if the candidate had `value` on every case of `baseline`."""
    table = baseline.known
    totals = value * (table.sizes if table.sizes.size else 1.0) - table.values
    units = _simulate_collapse(value, baseline.units, change.units) if baseline.units and change.units else None
    return replace(change, mean=None, known=FrequencyTable(totals, table.counts, table.sizes), units=units, slices=())


def fill_with_worst(summary: SampleSummary, lower_is_better: bool) -> SampleSummary:
    """Return the change that `summary` would show if every unscored value turned out at its worst."""
    known = summary.known + (summary.ceilings if lower_is_better else summary.floors)
    units = None if summary.units is None else fill_with_worst(summary.units, lower_is_better)
    mean = None if summary.is_amount or known.sizes.size else compute_moments(known)[0]
    return replace(summary.drop_missing(), mean=mean, known=known, units=units, paired=None, slices=())


def _can_hide_drop(rule: Rule, change: Estimate, summary: SampleSummary, level: float, is_slice: bool) -> bool:
    """Return whether the alarm would not pass if every unscored value turned out at its worst."""
    worst = fill_with_worst(summary, rule.lower_is_better)
    worse_count = float(worst.known.counts[_get_sign(rule) * worst.known.values > 0].sum())
    if summary.is_amount:
        if _has_unpaired_rise(rule, change, summary):
            return True
    else:
        loss = _get_loss(rule, worst)
        if not summary.observed:
            return loss > rule.limit
        if worse_count >= MIN_WORSE_CASES and loss >= _get_large_drop(rule, change, is_slice):
            return True
    if 0.5 ** (worse_count + 1) > (1 - level) / 2:
        return False
    return _is_past_margin(rule, intervals.compute_alarm_interval(replace(worst, mean=None), level))


def _has_unpaired_rise(rule: Rule, change: Estimate, summary: SampleSummary) -> bool:
    """Return whether the candidate stopped recording an amount, or is far dearer where the baseline has no amount."""
    if not summary.observed:
        baseline_trials, candidate_trials = summary.trials
        return candidate_trials.missing > baseline_trials.missing
    if summary.change is None or summary.change.before is None or summary.candidate_mean is None:
        return False
    return summary.candidate_mean > summary.change.before * (1 + _get_large_drop(rule, change, is_slice=False))
