"""Sentences that explain the outcome of an alarm, which is a rule of the kind `no_regression`."""

from oloproof.model.case_history import MIN_HISTORY_RUNS
from oloproof.model.codes import Reason, State
from oloproof.model.estimate import Estimate
from oloproof.model.results import Decision
from oloproof.policy.alarm import count_changed_cases, is_unseen_drop
from oloproof.policy.stable_alarm import can_hide_breaks
from oloproof.report.messages import names
from oloproof.report.number_format import Escape, NumberFormat
from oloproof.safe_text import format_count

_MAX_LISTED_SLICES = 5


def get_regression_word(decision: Decision) -> str:
    """Return what a change for the worse is called under the rule of `decision`."""
    if decision.rule.is_undirected:
        return "move"
    return "rise" if decision.rule.lower_is_better else "drop"


def is_failed_by_history(decision: Decision) -> bool:
    """Return whether only main's history fails the alarm of `decision`, and not the comparison with its newest run."""
    reasons = set(decision.reasons)
    is_plain_failure = bool(reasons & {Reason.REGRESSION_DETECTED, Reason.SLICE_REGRESSION_DETECTED})
    return decision.rule.kind.is_alarm and decision.evidence_state is State.FAIL and not is_plain_failure


def find_causing_slices(decision: Decision) -> list[Estimate]:
    """Return the slices of one name in which the regression lies, worst first; none if it is spread over the suite."""
    if not decision.alarm_slices or is_failed_by_history(decision):
        return []
    slice_name = decision.alarm_slices[0].slice[0]
    flagged_slices = [estimate for estimate in decision.alarm_slices if estimate.slice[0] == slice_name]
    flagged_count = sum(estimate.summary.observed for estimate in flagged_slices)
    other_count = decision.summary.observed - flagged_count
    if not other_count:
        return []
    flagged_worse = sum(_count_net_worse(decision, estimate) for estimate in flagged_slices)
    other_worse = _count_net_worse(decision, decision.estimate) - flagged_worse
    is_concentrated = 2 * other_worse / other_count < flagged_worse / max(flagged_count, 1)
    is_only_cause = not {Reason.REGRESSION_DETECTED, Reason.LARGE_DROP_UNCONFIRMED} & set(decision.reasons)
    return flagged_slices if is_concentrated or is_only_cause else []


def _count_net_worse(decision: Decision, change: Estimate) -> int:
    worse_count, better_count = count_changed_cases(decision.rule, change.summary)
    return worse_count - better_count


def format_change(change: Estimate, number_format: NumberFormat) -> str:
    """Return the point estimate of `change`. An amount that rose from 0 has none."""
    is_from_zero = change.interval.estimate is None and change.summary.is_amount and change.summary.observed
    return "up from 0" if is_from_zero else number_format.format_estimate(change.interval)


def describe_outcome(decision: Decision, number_format: NumberFormat, escape: Escape) -> str:
    """Return what the alarm detected, or if it passes, the smallest regression that it could have detected."""
    if decision.evidence_state is State.PASS:
        return _describe_sensitivity(decision, number_format)
    rule, summary = decision.rule, decision.summary
    name = names.format_measure(decision.estimate, escape, rule.trials)
    size = format_change(decision.estimate, number_format)
    change = f"On the cases that both runs scored, the change in {name} is {size}"
    if rule.is_lead:
        change = f"The win rate on {name} differs from 50% by {size}"
    slice_changes = _format_slice_changes(decision, number_format, escape)
    significance = "more than chance explains"
    if rule.limit:
        significance = f"significantly past the margin of {number_format.format_threshold(rule.limit)}"

    if is_failed_by_history(decision) and summary.history:
        if Reason.STABLE_CASES_BROKE not in decision.reasons:
            return f"{change}, and it breaks a stable case while {name} is drifting."
        return f"{change}. More stable cases broke than chance explains."
    if Reason.SLICE_REGRESSION_DETECTED in decision.reasons:
        return f"{change} overall, but {slice_changes}, which is {significance}."
    if decision.evidence_state is State.FAIL:
        if decision.interval.estimate is not None:
            change += f" {number_format.format_bounds(decision.interval)}"
        return f"{change}, which is {significance}." + (f" It is {slice_changes}." if slice_changes else "")
    if Reason.LARGE_DROP_UNCONFIRMED in decision.reasons:
        if not slice_changes and is_unseen_drop(rule, decision.estimate):
            return f"{change}. {_describe_sensitivity(decision, number_format)}"
        regression = get_regression_word(decision)
        if slice_changes:
            change += f" overall, and {slice_changes}"
        elif summary.large_groups:
            regression += ", overall or in one large group,"
        units = "groups" if summary.groups else "cases"
        return f"{change}. Too few {units} changed to rule out chance, but the {regression} is too large to pass."
    missing = f"{names.format_missing_count(summary)} in {names.locate_missing_values(summary, is_comparison=True)}"
    where = f" where {names.format_slice(*decision.alarm_slices[0].slice, escape)}" if slice_changes else ""
    sentence = f"{change}, but the {missing} could hide something worse{where}."
    if summary.history and (case_ids := summary.history.unscored_ids) and can_hide_breaks(rule, decision.estimate):
        return f"{sentence} Cases that are stable on main have no score, such as {', '.join(map(escape, case_ids))}."
    return sentence


def _format_slice_changes(decision: Decision, number_format: NumberFormat, escape: Escape) -> str:
    phrases = [
        f"{format_change(estimate, number_format)} on the {format_count(estimate.summary.cases, 'case')} where "
        + names.format_slice(*estimate.slice, escape)
        for estimate in decision.alarm_slices[:_MAX_LISTED_SLICES]
    ]
    if unlisted_count := len(decision.alarm_slices) - len(phrases):
        phrases.append(f"and in {format_count(unlisted_count, 'more slice')}")
    return ", ".join(phrases)


def _describe_sensitivity(decision: Decision, number_format: NumberFormat) -> str:
    regression = get_regression_word(decision)
    if decision.smallest_detectable is not None:
        size = number_format.format_value(decision.smallest_detectable).removeprefix("+")
        scope = " overall" if decision.rule.per else ""
        history = decision.summary.history
        if history and history.test.run_count >= MIN_HISTORY_RUNS:
            scope += " outside its stable cases"
        return f"The smallest {regression} that this suite would catch{scope} is about {size}."
    worse_count, better_count = count_changed_cases(decision.rule, decision.summary)
    margin_condition = " and the change is past the margin" if decision.rule.limit else ""
    return (
        f"{format_count(worse_count, 'case')} got worse and {better_count:,} got better. This suite is too small to "
        f"tell a {regression} from chance, so it blocks when more get worse than better{margin_condition}."
    )
