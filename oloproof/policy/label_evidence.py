"""What people's labels say of a rule, and whether a pass survives the judge's measured error."""

from dataclasses import replace

from oloproof.analysis.intervals import estimate_at_level, estimate_by_labels
from oloproof.model.codes import Reason, State
from oloproof.model.criterion import Criterion, CriterionKind
from oloproof.model.judge import Calibration
from oloproof.model.metric_spec import IntervalMethod
from oloproof.model.preference import EVEN
from oloproof.model.results import Decision
from oloproof.model.rule import Region, Rule
from oloproof.policy import alarm, evaluation
from oloproof.policy.rule_kinds import REASON_STATES

_OVERALL_ALARM_REASONS = {Reason.NO_REGRESSION_DETECTED, Reason.REGRESSION_DETECTED}


def decide_by_labels(decision: Decision, method: IntervalMethod) -> Decision:
    """Return `decision` as people's labels decide it, if their interval settles its rule, and otherwise unchanged."""
    rule, estimate = decision.rule, decision.estimate
    if not _has_usable_labels(decision):
        return decision
    by_labels = replace(estimate, interval=estimate_by_labels(estimate, decision.level, method))
    state = evaluation.compare_with_region(rule, by_labels)
    if state is State.INSUFFICIENT_EVIDENCE or (state is State.PASS and not _is_covered_by_labels(decision)):
        return decision
    reasons = (rule.kind.reasons[REASON_STATES.index(state)],)
    decision = replace(decision, estimate=by_labels, state=state, evidence_state=state, reasons=reasons)
    return replace(decision, decided_by="labels", alarm_slices=(), if_like_these=None)


def _has_usable_labels(decision: Decision) -> bool:
    rule = decision.rule
    is_usable = rule.can_use_labels and not rule.is_undirected and not decision.summary.not_run
    return is_usable and decision.estimate.people_summary is not None


def _is_covered_by_labels(decision: Decision) -> bool:
    """Return whether a sample of the cases that both runs have speaks for all that the rule looks at.

    It does not for cases that one run lacks, nor for what an alarm saw in one slice or in a few stable cases.
    """
    summary = decision.summary
    if summary.suite_change and (summary.missing or summary.suite_change.edited_count):
        return False
    return not decision.rule.kind.is_alarm or (
        not decision.alarm_slices and set(decision.reasons) <= _OVERALL_ALARM_REASONS
    )


def is_disputed(decision: Decision, level: float) -> bool:
    """Return whether labels that did not decide the rule fail it where the judge passes it, or the reverse."""
    if decision.decided_by == "labels":
        return False
    estimate = decision.estimate
    people = estimate.people.estimate if estimate.people and _has_usable_labels(decision) else None
    if decision.evidence_state is State.PASS:
        # An alarm only rules out chance, so a mere estimate cannot raise it.
        is_outside = people is not None and not decision.rule.kind.is_alarm and not _is_inside(decision.rule, people)
        return is_outside or estimate.disputed_part is not None or _is_failed_by_labels(decision, level)
    is_failed = decision.evidence_state is State.FAIL
    return is_failed and people is not None and _is_inside(decision.rule, people) and _is_covered_by_labels(decision)


def can_gaps_hide_failure(decision: Decision) -> bool:
    """Return whether the judge passes a claim that people's estimate misses with unlabelled cases at their worst."""
    rule, summary = decision.rule, decision.estimate.people_summary
    is_judges_pass = decision.decided_by == "judge" and decision.evidence_state is State.PASS
    if not (is_judges_pass and summary and summary.missing and _has_usable_labels(decision)) or rule.kind.is_alarm:
        return False
    means = (alarm.fill_with_worst(summary, is_upper).mean for is_upper in (False, True))
    return any(mean is not None and not _is_inside(rule, mean) for mean in means)


def _is_inside(rule: Rule, value: float) -> bool:
    lower, upper = rule.region
    return (lower is None or value >= lower) and (upper is None or value <= upper)


def _is_failed_by_labels(decision: Decision, level: float) -> bool:
    """Return whether people's labels fail the rule at `level`.

    Labels are of single trials, so they show only the mean, which is also an upper bound on `pass^K`.
    """
    rule, estimate = decision.rule, decision.estimate
    if estimate.labels is None or (rule.per and all(name != rule.per for name, _, _ in estimate.labels.slices)):
        return False
    is_minimum = not (rule.compares or rule.lower_is_better) and estimate.criterion.kind is CriterionKind.PASS_FAIL
    if rule.trials != "mean" and not ("^" in rule.trials and is_minimum):
        return False
    by_labels = estimate_at_level(replace(estimate, summary=estimate.labels, method="like_these"), level)
    return evaluation.evaluate_rule(rule, by_labels) is State.FAIL


def is_robust_to_judge_error(decision: Decision, calibration: Calibration | None) -> bool:
    """Return whether the rule of `decision` still passes once the judge's scores are mapped back to people's.

    With no `calibration` it does not. Alarms, counts, and superiority over a run do not depend on the judge's scale.
    """
    rule = decision.rule
    if rule.kind.is_alarm or rule.kind.counts or (rule.kind.key is None and not rule.is_lead):
        return True
    if calibration is None:
        return False

    def map_region(limit: float) -> Region:
        lower, upper = (
            None if threshold is None else map_threshold(threshold, rule, decision.estimate.quantity, calibration)
            for threshold in rule.kind.region(limit)
        )
        return lower, upper

    corrected_rule = replace(rule, kind=replace(rule.kind, region=map_region))
    return evaluation.evaluate_rule(corrected_rule, decision.estimate) is State.PASS


def map_threshold(threshold: float, rule: Rule, scale: Criterion, calibration: Calibration) -> float:
    """Return the value that a judge with `calibration` shows where people's value is exactly `threshold` of `rule`."""
    if rule.is_lead:
        return calibration.intercept + calibration.slope * (threshold + EVEN) - EVEN
    if rule.compares:
        return calibration.slope * threshold
    return scale.low + calibration.intercept * scale.width + calibration.slope * (threshold - scale.low)
