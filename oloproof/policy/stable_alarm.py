"""The part of `no_regression` that uses main's history: breaks among the stable cases, and drift."""

from oloproof.model.case_history import Drift, StableTest
from oloproof.model.codes import Reason
from oloproof.model.estimate import Estimate
from oloproof.model.rule import Rule

_DRIFT_TAIL_DIVISOR = 16
"""Drift is tested at every merge against the same runs, so it gets a small share of the error rate."""


def evaluate_stable_cases(rule: Rule, change: Estimate) -> Reason | None:
    """Return `stable_cases_broke`, or `stable_cases_changed` for a trade-off, or None if chance explains the breaks."""
    history = change.summary.history
    if history is None or not _is_significant(history.test, (1 - change.level) / 2, rule.limit):
        return None
    if _is_net_loss(history.test):
        return Reason.STABLE_CASES_BROKE
    return Reason.STABLE_CASES_CHANGED if history.test.fixed_count else None


def find_drift(change: Estimate, margin: float = 0.0) -> Drift | None:
    """Return the drift of `change` from the reference runs, if it is significant and its size is past `margin`."""
    drift = change.summary.history.drift if change.summary.history else None
    if drift is None or not _is_significant(drift.test, (1 - change.level) / _DRIFT_TAIL_DIVISOR, margin):
        return None
    return drift if _is_net_loss(drift.test) else None


def list_failures(rule: Rule, change: Estimate) -> list[Reason]:
    """Return why main's history fails the alarm `rule`. Drift fails only a candidate that adds to it."""
    reasons = []
    if evaluate_stable_cases(rule, change) is Reason.STABLE_CASES_BROKE:
        reasons.append(Reason.STABLE_CASES_BROKE)
    drift = find_drift(change, rule.limit)
    if drift and drift.new_break_count:
        reasons.append(Reason.DRIFT_DETECTED)
    return reasons


def can_hide_breaks(rule: Rule, change: Estimate) -> bool:
    """Return whether `stable_cases_broke` would apply if every unscored case turned out at its worst."""
    test = change.summary.history.worst_test if change.summary.history else None
    return test is not None and _is_significant(test, (1 - change.level) / 2, rule.limit) and _is_net_loss(test)


def _is_significant(test: StableTest, tail: float, margin: float) -> bool:
    if not test.broken_count or test.p_value > tail + 1e-12:
        return False
    return not margin or abs((test.after or 0.0) - (test.before or 0.0)) > margin


def _is_net_loss(test: StableTest) -> bool:
    """Return whether far more cases broke than were fixed. A harmless edit of a prompt flips a few each way."""
    return test.broken_count >= 2 * test.fixed_count + 2
