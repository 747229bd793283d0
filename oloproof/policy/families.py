"""Holm's step-down correction, by which the rules of a family share one error rate."""

from dataclasses import replace

from oloproof.analysis.intervals import divide_level, estimate_at_level
from oloproof.model.codes import Reason, State
from oloproof.model.results import Decision
from oloproof.policy import evaluation

_UNDECIDED = State.INSUFFICIENT_EVIDENCE


def apply_holm(family: list[Decision], level: float) -> list[Decision]:
    """Decide `family` again, with `level` divided among the rules that remain. Each decided rule frees its share.

    An alarm that passes has shown nothing, so it frees no share, and its state is not withheld.
    """
    final: list[Decision] = []
    while family:
        retested = [_evaluate_at_level(decision, divide_level(level, len(family))) for decision in family]
        decided = [decision for decision in retested if _should_free_share(decision)]
        if not decided:
            return final + [_withhold_state(decision) for decision in retested]
        final += decided
        family = [decision for decision in retested if not _should_free_share(decision)]
    return final


def _evaluate_at_level(decision: Decision, level: float) -> Decision:
    """Set the estimate and `evidence_state` at `level`. Only an alarm takes that as its `state` too."""
    rule, estimate = decision.rule, estimate_at_level(decision.estimate, level)
    state = evaluation.evaluate_rule(rule, estimate)
    if rule.kind.is_alarm:
        decision = replace(decision, state=state, reasons=(evaluation.get_reason(rule, estimate, state),))
    return replace(decision, estimate=estimate, evidence_state=state)


def _should_free_share(decision: Decision) -> bool:
    if decision.rule.kind.is_alarm:
        return decision.state is State.FAIL
    return decision.state is not _UNDECIDED and decision.evidence_state is decision.state


def _withhold_state(decision: Decision) -> Decision:
    """Make a rule undecided if it is decided by itself, but not at its family's level."""
    if decision.state in (_UNDECIDED, decision.evidence_state):
        return decision
    return replace(decision, state=_UNDECIDED, reasons=(Reason.FAMILY_CORRECTION_WITHHELD,))
