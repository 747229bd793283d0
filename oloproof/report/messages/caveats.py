"""Which confidence intervals have no coverage guarantee, and what each assumes instead."""

from collections.abc import Iterable

from oloproof.model.codes import State
from oloproof.model.estimate import Estimate
from oloproof.model.results import Decision
from oloproof.safe_text import format_count

_AMOUNT_ASSUMPTION = (
    "(approximate): the interval of a time, cost or count can miss a rare value far above those seen. For an exact "
    "one, give its rule a cap that no case exceeds, such as a timeout, or a quantile."
)
_LIKE_THESE_ASSUMPTION = (
    "(approximate): under unseen_groups: like_these, an interval over groups can miss a rare kind of group that the "
    "suite lacks."
)


def describe_assumption(estimate: Estimate) -> str:
    """Return what the interval of `estimate` assumes about unseen cases; empty if it assumes the worst."""
    if estimate.summary.is_amount and not estimate.summary.is_cap_stated:
        return _AMOUNT_ASSUMPTION
    if estimate.summary.groups and estimate.method == "like_these":
        return _LIKE_THESE_ASSUMPTION
    return ""


def list_assumptions(estimates: Iterable[Estimate]) -> list[str]:
    return sorted(set(map(describe_assumption, estimates)) - {""})


def format_guarantee_suffix(estimate: Estimate) -> str:
    """Return the text that follows the interval of `estimate` wherever it is written."""
    return " (approximate)" if describe_assumption(estimate) else ""


def is_guaranteed(estimate: Estimate) -> bool:
    """Return whether the coverage of the interval is proved. For groups of unequal size it is only simulated."""
    summary = estimate.summary
    if estimate.method == "alarm" or describe_assumption(estimate):
        return False
    if summary.class_statistic:  # Only the Clopper-Pearson interval is proved. The others are simulated.
        return not (estimate.is_change or summary.groups) and summary.class_statistic.class_name is not None
    if summary.is_amount:
        return summary.groups is None
    if summary.units is None or estimate.method == "growing":
        return True
    has_unequal_groups = (summary.units.known + summary.units.floors).sizes.size > 0
    return not has_unequal_groups


def describe_like_these_outcome(decision: Decision) -> str:
    """Return how `unseen_groups: like_these` would decide a rule that is undecided without it; otherwise empty."""
    if decision.if_like_these is None:
        return ""
    outcome = "meet" if decision.if_like_these is State.PASS else "fail"
    groups = format_count(decision.summary.groups or 0, "group")
    return (
        f"With unseen_groups: like_these in the policy, the scores would {outcome} this rule. It is undecided only "
        f"because the default leaves room for a group unlike these {groups}. That key makes it approximate: a rare "
        "kind of group that the suite lacks could break unnoticed."
    )
