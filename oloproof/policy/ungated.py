"""The criteria that a policy overlooks. It must not say "go ahead" above the collapse of one."""

from collections.abc import Sequence

from oloproof.model.codes import Reason
from oloproof.model.estimate import Estimate
from oloproof.model.results import Decision
from oloproof.policy.alarm import LARGE_DROP
from oloproof.policy.directions import may_default_to_higher
from oloproof.policy.guards import add_warning
from oloproof.policy.policy_file import Policy


def list_collapsed(policy: Policy, changes: Sequence[Estimate]) -> list[Estimate]:
    """Return the `changes` in scores that `policy` never mentions, and whose whole interval is a large loss."""
    collapsed = []
    for change in changes:
        criterion, interval = change.criterion, change.interval
        if criterion.is_amount or policy.mentions(criterion.name):
            continue
        is_rise_bad = criterion.direction == "max" or not may_default_to_higher(criterion)
        if (interval.lower if is_rise_bad else -interval.upper) >= LARGE_DROP * criterion.width:
            collapsed.append(change)
    return collapsed


def guard_collapsed(policy: Policy, changes: Sequence[Estimate], decisions: list[Decision]) -> list[Decision]:
    """Add `ungated_regression` to `decisions` if any of `changes` collapsed, unless one of them blocks already."""
    if any(decision.action == "BLOCK" for decision in decisions) or not list_collapsed(policy, changes):
        return decisions
    return [add_warning(policy, decision, Reason.UNGATED_REGRESSION) for decision in decisions]
