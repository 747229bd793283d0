"""The state and reason that an estimate gives a rule, before families and guards."""

from oloproof.analysis import intervals
from oloproof.model.codes import Reason, State
from oloproof.model.estimate import Estimate
from oloproof.model.rule import Rule
from oloproof.policy import alarm
from oloproof.policy.rule_kinds import REASON_STATES, STATE_BY_REASON

_UNDECIDED = State.INSUFFICIENT_EVIDENCE


def evaluate_rule(rule: Rule, estimate: Estimate) -> State:
    """Return the state of `rule` on `estimate` alone."""
    state = _evaluate_current_cases(rule, estimate)
    return _UNDECIDED if needs_pending_cases(rule, estimate, state) else state


def get_reason(rule: Rule, estimate: Estimate, state: State) -> Reason:
    """Return the reason code for `state`, which `evaluate_rule` gave for `rule` and `estimate`."""
    if rule.kind.is_alarm and not needs_pending_cases(rule, estimate):
        return alarm.evaluate_alarm(rule, estimate).reason
    return rule.kind.reasons[REASON_STATES.index(state)]


def is_anytime_valid(rule: Rule, estimate: Estimate) -> bool:
    """Return whether `rule` can be decided on part of a growing suite, by an interval that holds at every look."""
    is_plain_mean = not (rule.average_over or rule.class_statistic or estimate.summary.is_amount)
    return is_plain_mean and not (rule.kind.counts or rule.kind.is_alarm)


def needs_pending_cases(rule: Rule, estimate: Estimate, state: State | None = None) -> bool:
    """Return whether `rule` must wait for cases of a growing suite. `state` is its state on the cases run so far.

    A count of failures that is already past its limit is final.
    """
    summary = estimate.summary
    if not summary.not_run:
        return False
    if is_anytime_valid(rule, estimate):
        return rule.per in summary.unreached and (state or _evaluate_current_cases(rule, estimate)) is State.PASS
    return not rule.kind.counts or (state or _evaluate_current_cases(rule, estimate)) is not State.FAIL


def evaluate_slices(rule: Rule, estimate: Estimate) -> list[tuple[Estimate, State]]:
    """Return each slice of `rule.per` with its state, and its estimate at the level that decided it.

    All slices must pass, so each may do so at the rule's level. Any one may fail the rule, so failing needs the level
    divided among them. An alarm claims nothing by passing, so it uses only the divided level.
    """
    simultaneous = intervals.estimate_slices(estimate, rule.per)
    if rule.kind.is_alarm:
        return [(part, STATE_BY_REASON[alarm.evaluate_slice(rule, part)]) for part in simultaneous]
    states = []
    individual = intervals.estimate_slices(estimate, rule.per, simultaneous=False)
    for part, strict_part in zip(individual, simultaneous, strict=True):
        if compare_with_region(rule, strict_part) is State.FAIL:
            states.append((strict_part, State.FAIL))
        else:
            states.append((part, State.PASS if compare_with_region(rule, part) is State.PASS else _UNDECIDED))
    return states


def _evaluate_current_cases(rule: Rule, estimate: Estimate) -> State:
    if rule.kind.is_alarm:
        return STATE_BY_REASON[alarm.evaluate_alarm(rule, estimate).reason]
    if not rule.per:
        return compare_with_region(rule, estimate)
    states = {state for _, state in evaluate_slices(rule, estimate)}
    return next(state for state in (State.FAIL, _UNDECIDED, State.PASS) if state in states)


def compare_with_region(rule: Rule, estimate: Estimate) -> State:
    """Return PASS if the whole interval, or range of counts, is inside the rule's region, and FAIL if none of it is."""
    lower_threshold, upper_threshold = rule.region
    lower, upper = (
        rule.count_failures(estimate) if rule.kind.counts else (estimate.interval.lower, estimate.interval.upper)
    )

    def compute_clearance(low: float, high: float) -> float:
        """Return how far `low` is above the lower threshold or `high` below the upper, whichever is less."""
        clearances = []
        if lower_threshold is not None:
            clearances.append(low - lower_threshold)
        if upper_threshold is not None:
            clearances.append(upper_threshold - high)
        return min(clearances)

    worst_clearance, best_clearance = compute_clearance(lower, upper), compute_clearance(upper, lower)
    if worst_clearance > 0 or (worst_clearance == 0 and rule.kind.boundary_state is State.PASS):
        return State.PASS
    if best_clearance < 0 or (best_clearance == 0 and rule.kind.boundary_state is State.FAIL):
        return State.FAIL
    return _UNDECIDED
