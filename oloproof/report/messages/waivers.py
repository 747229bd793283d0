"""The waivers that a command used, and those that would accept what blocks it."""

from datetime import UTC, datetime, timedelta

from oloproof.model.codes import Reason, State
from oloproof.model.results import Decision
from oloproof.model.waiver import WaiverUse
from oloproof.policy.policy_file import Policy
from oloproof.policy.rule_kinds import STATE_BY_REASON
from oloproof.policy.waivers import MAX_SUGGESTED_CASES, MAX_WAIVED_SHARE, did_not_run
from oloproof.safe_text import escape_controls, quote_text
from oloproof.strict_yaml import quote_yaml

_SUGGESTED_DAYS = {"case": 30, "slice": 30, "rule": 7}
"""A rule's waiver accepts every later loss too, and is needed only until main is recorded."""
_REASON_PLACEHOLDER = "WHY_THIS_IS_ACCEPTED"
_ACCEPTABLE_REASONS = {
    *(reason for reason, state in STATE_BY_REASON.items() if state is State.FAIL),
    *(Reason.LARGE_DROP_UNCONFIRMED, Reason.EVALUATOR_CHANGED, Reason.SLICE_REMOVED),
}


def describe_use(use: WaiverUse, policy: Policy) -> str:
    waiver = use.waiver
    target = f"{waiver.kind} {quote_text(waiver.target)}"
    if use.status == "used":
        return f"Waived until {waiver.until}: the {target} ({escape_controls(waiver.reason[:200])})."
    location = f"{escape_controls(policy.path or 'the policy')}, line {waiver.line}"
    if use.status == "expired":
        return f"{location}: the waiver of the {target} expired after {waiver.until}. Renew it or delete it."
    return f"{location}: the waiver of the {target} matches nothing. Correct it or delete it."


def suggest_waivers(policy: Policy, blocking: list[Decision], case_count: int) -> list[str]:
    """Return the YAML lines of the waivers under which none of `blocking` would block; none if there are no such."""
    removed_slices = {f"{part.name}={part.value}": None for decision in blocking for part in decision.removed_slices}
    targets = [("slice", target) for target in removed_slices]
    others = [decision for decision in blocking if not decision.removed_slices]
    if any(did_not_run(policy, decision) or not _ACCEPTABLE_REASONS & set(decision.reasons) for decision in others):
        return []
    ids_by_rule = {decision.rule.id: _list_causing_cases(decision) for decision in others}
    case_ids = dict.fromkeys(case_id for ids in ids_by_rule.values() for case_id in ids)
    max_case_count = min(MAX_SUGGESTED_CASES, MAX_WAIVED_SHARE * case_count - len(policy.list_waived("case")))
    if len(case_ids) > max_case_count:
        case_ids, ids_by_rule = {}, {rule_id: [] for rule_id in ids_by_rule}
    targets += [("case", case_id) for case_id in case_ids]
    targets += [("rule", rule_id) for rule_id, ids in ids_by_rule.items() if not ids]
    until = {kind: datetime.now(UTC).date() + timedelta(days) for kind, days in _SUGGESTED_DAYS.items()}
    lines = [
        f"  - {{{kind}: {quote_yaml(target)}, until: {until[kind]}, reason: {_REASON_PLACEHOLDER}}}"
        for kind, target in targets
    ]
    return lines if policy.waivers or not lines else ["waivers:", *lines]


def _list_causing_cases(decision: Decision) -> list[str]:
    """Return the ids of the cases without which `decision` would pass, if they are all known; otherwise none."""
    summary = decision.summary
    if decision.causing_case_ids:
        return list(decision.causing_case_ids)
    if not (decision.rule.kind.counts and summary.change):
        return []
    case_ids = [
        case.case_id for case in (summary.change.rises if decision.rule.lower_is_better else summary.change.drops)
    ]
    if summary.history:
        case_ids = summary.history.broken_ids
    return case_ids if len(case_ids) == decision.rule.count_failures(decision.estimate)[1] else []
