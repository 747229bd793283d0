"""The conditions that keep a rule's evidence from deciding it, and the action that its reasons give the gate."""

from dataclasses import replace

from oloproof.judges.evaluator_registry import EvaluatorRegistry
from oloproof.model.codes import ACTIONS, Action, Reason, State, ValidationState
from oloproof.model.results import Decision
from oloproof.policy import label_evidence, stable_alarm
from oloproof.policy.policy_file import Policy
from oloproof.policy.rule_kinds import DID_NOT_RUN, STATE_BY_REASON


def apply_guards(policy: Policy, decision: Decision, evaluators: EvaluatorRegistry) -> Decision:
    """Return `decision` with its final state, reasons and action.

    The first guard that applies gives the state. It hides neither a failure nor any reason with a more severe action.
    """
    if decision.rule.is_undirected and shows_move(decision):
        state = State.INSUFFICIENT_EVIDENCE
        decision = replace(decision, state=state, evidence_state=state, reasons=(Reason.DIRECTION_UNKNOWN,))
    decision = label_evidence.decide_by_labels(decision, policy.method)
    guards = _list_guards(policy, decision, evaluators)
    reasons = [*guards, *decision.reasons]
    if Reason.LABELS_INCONCLUSIVE in guards:  # The judge's word counts for nothing, not even as a failure.
        decision, reasons = replace(decision, evidence_state=State.INSUFFICIENT_EVIDENCE, alarm_slices=()), guards
    max_severity = ACTIONS.index("WARN" if decision.rule.warn_only else "BLOCK")
    severities = {reason: min(ACTIONS.index(policy.get_action(reason)), max_severity) for reason in reasons}
    state = STATE_BY_REASON[reasons[0]]
    state_reasons = [reason for reason in guards if STATE_BY_REASON[reason] is state] or reasons
    state_severity = max(severities[reason] for reason in state_reasons)
    listed_reasons = tuple(
        reason
        for reason in reasons
        if reason in state_reasons
        or STATE_BY_REASON[reason] is State.FAIL
        or reason in (Reason.LARGE_DROP_UNCONFIRMED, Reason.DIRECTION_UNKNOWN)
        or severities[reason] > state_severity
    )
    decision = replace(decision, state=state, reasons=listed_reasons, action=ACTIONS[max(severities.values())])
    if decision.rule.kind.is_alarm:
        decision = _add_history_warnings(policy, decision)
    return add_warning(policy, decision, Reason.CASES_REMOVED) if decision.summary.retired else decision


def _add_history_warnings(policy: Policy, decision: Decision) -> Decision:
    """Add a trade-off among the stable cases, and a drift that this candidate does not add to, which never blocks."""
    rule, change = decision.rule, decision.estimate
    if stable_alarm.evaluate_stable_cases(rule, change) is Reason.STABLE_CASES_CHANGED:
        decision = add_warning(policy, decision, Reason.STABLE_CASES_CHANGED)
    drift = stable_alarm.find_drift(change, rule.limit)
    if drift and not drift.new_break_count:
        return append_reason(decision, Reason.DRIFT_DETECTED, "WARN")
    return decision


def _list_guards(policy: Policy, decision: Decision, evaluators: EvaluatorRegistry) -> list[Reason]:
    """Return the reason of each guard that applies, those for manual review first."""
    rule, summary = decision.rule, decision.summary
    validation = ValidationState.DETERMINISTIC
    calibration = None
    needs_labels = rule.decide_by == "labels" and decision.decided_by != "labels"
    if policy.require_validated_evaluators and rule.decide_by == decision.decided_by == "judge":
        status = evaluators.get_status(decision.criterion)
        validation, calibration = status.state, status.check.counts.calibration if status.check else None
    is_disputed = not needs_labels and label_evidence.is_disputed(decision, policy.level)
    is_judges_pass = validation is ValidationState.VALIDATED and decision.evidence_state is State.PASS
    is_judged = validation is not ValidationState.DETERMINISTIC
    is_below_threshold = validation is ValidationState.BELOW_POLICY_BAR
    is_validated = is_below_threshold or validation is ValidationState.VALIDATED
    observed_counts = [summary.observed, *(part.summary.observed for part, _ in decision.slices)]
    max_missing_fraction = 1 if rule.max_missing_fraction is None else rule.max_missing_fraction
    is_baseline_incomplete = summary.suite_change is not None and summary.suite_change.is_baseline_incomplete
    is_one_order = summary.is_one_order or any(part.summary.is_one_order for part, _ in decision.slices)
    conditions = {
        Reason.POLICY_REQUIRES_REVIEW: rule.requires_manual_review,
        Reason.JUDGE_FAVOURS_ONE_RUN: is_judged and decision.estimate.judge_favours_one_run,
        Reason.PEOPLE_DISAGREE: is_disputed,
        Reason.ORDER_NOT_BALANCED: is_one_order
        and decision.decided_by == "judge"
        and decision.evidence_state is State.PASS,
        Reason.LABELS_INCONCLUSIVE: needs_labels
        or (not is_disputed and label_evidence.can_gaps_hide_failure(decision)),
        Reason.EVALUATOR_NOT_VALIDATED: is_judged and not is_validated,
        Reason.EVALUATOR_BELOW_POLICY_BAR: is_below_threshold,
        Reason.JUDGE_ERROR_COULD_CHANGE_OUTCOME: is_judges_pass
        and not label_evidence.is_robust_to_judge_error(decision, calibration),
        Reason.BASELINE_INCOMPLETE: is_baseline_incomplete and policy.should_exclude_added(rule) and not rule.is_lead,
        Reason.SLICE_REMOVED: bool(decision.removed_slices),
        Reason.NO_OBSERVED_CASES: min(observed_counts) == 0,
        Reason.MISSINGNESS_EXCEEDS_POLICY: summary.unseen / summary.cases > max_missing_fraction,
        Reason.INSUFFICIENT_SUPPORT: min(observed_counts) < (rule.min_support or 0),
    }
    return [reason for reason, applies in conditions.items() if applies]


def add_warning(policy: Policy, decision: Decision, reason: Reason) -> Decision:
    """Add `reason`, which warns and leaves the state as it is, unless the policy blocks on it."""
    action = "WARN" if decision.rule.warn_only else policy.get_action(reason)
    if action == "BLOCK" and decision.state is State.PASS:
        return replace(decision, state=State.INSUFFICIENT_EVIDENCE, reasons=(reason,), action=action)
    return append_reason(decision, reason, action)


def append_reason(decision: Decision, reason: Reason, action: Action) -> Decision:
    """Return `decision` with `reason` added, and with `action` if that is stricter than its own."""
    action = max(action, decision.action, key=ACTIONS.index)
    return replace(decision, reasons=(*decision.reasons, reason), action=action)


def shows_move(decision: Decision) -> bool:
    """Return whether the evidence keeps `decision` from passing in a way that depends on the rule's direction."""
    if decision.state is State.PASS or decision.rule.kind.name == "equivalence":
        return False
    return not {*DID_NOT_RUN, Reason.MISSING_COULD_CHANGE_OUTCOME} & set(decision.reasons)
