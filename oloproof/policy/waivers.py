"""Applying a policy's waivers to decisions, and finding out which were used."""

from collections.abc import Sequence
from dataclasses import replace

from oloproof.model.codes import Reason
from oloproof.model.results import Decision
from oloproof.model.run import RunImport
from oloproof.model.waiver import Waiver, WaiverUse
from oloproof.policy.guards import append_reason
from oloproof.policy.policy_file import Policy
from oloproof.policy.rule_kinds import DID_NOT_RUN

MAX_WAIVED_SHARE = 0.1
MAX_SUGGESTED_CASES = 10
UNWAIVABLE_REASONS = (*DID_NOT_RUN, Reason.MISSING_COULD_CHANGE_OUTCOME, Reason.BASELINE_INCOMPLETE, Reason.NO_BASELINE)
"""The eval did not run, so there is no known loss to accept."""


def apply_waivers(policy: Policy, decision: Decision) -> Decision:
    """Return `decision` with a warning in place of a block, if a waiver covers its rule or all of its cases."""
    waived = decision.summary.waived
    if waived.slices and Reason.SLICE_REMOVED not in decision.reasons:
        decision = append_reason(decision, Reason.SLICE_REMOVED, "WARN")
    is_covered = decision.rule.id in policy.list_waived("rule") and not did_not_run(policy, decision)
    if decision.action == "BLOCK" and (is_covered or waived.is_total):
        return replace(decision, action="WARN", is_waived=True)
    return decision


def did_not_run(policy: Policy, decision: Decision) -> bool:
    """Return whether `decision` blocks for a reason that no waiver accepts."""
    return any(reason in UNWAIVABLE_REASONS and policy.get_action(reason) == "BLOCK" for reason in decision.reasons)


def list_waiver_uses(policy: Policy, runs: Sequence[RunImport], decisions: Sequence[Decision]) -> tuple[WaiverUse, ...]:
    """Return the waivers that were used, have expired or match nothing in `runs`.

    Raise PolicyError if waivers cover over a tenth of the cases.
    """
    if not policy.waivers:
        return ()
    from oloproof.analysis.waived_cases import find_case_ids, has_slice

    matched_ids = find_case_ids([imported.run for imported in runs], policy.list_waived("case"))
    case_count = max(imported.cases for imported in runs)
    if len(matched_ids) > MAX_WAIVED_SHARE * case_count + 1e-9:
        policy.reject_line(
            policy.waivers[0].line,
            f"waivers cover {len(matched_ids):,} of the {case_count:,} cases, which is over a tenth. Fix some of those "
            "cases, or waive their rule.",
            code="too_many_waivers",
        )
    used_targets = {
        "case": matched_ids,
        "rule": {decision.rule.id for decision in decisions if decision.is_waived},
        "slice": {target for decision in decisions for target in decision.summary.waived.slices},
    }

    def is_matched(waiver: Waiver) -> bool:
        if waiver.kind == "slice":
            return any(has_slice(imported.run, waiver.target) for imported in runs)
        return waiver.kind == "rule" and any(rule.id == waiver.target for rule in policy.rules)

    uses = []
    for waiver in policy.waivers:
        if waiver.is_expired:
            uses.append(WaiverUse(waiver, "expired"))
        elif waiver.target in used_targets[waiver.kind]:
            uses.append(WaiverUse(waiver, "used"))
        elif not is_matched(waiver):
            uses.append(WaiverUse(waiver, "unmatched"))
    return tuple(uses)
