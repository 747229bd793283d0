"""How many labels would validate a rule's judge, and how many would settle the rule without the judge."""

from collections.abc import Sequence
from dataclasses import replace

from oloproof.judges.evaluator_registry import EvaluatorRegistry
from oloproof.model.codes import PlanStatus, State, ValidationState
from oloproof.model.frequency_table import FrequencyTable
from oloproof.model.results import Decision, SampleSizeEstimate
from oloproof.model.rule import Region
from oloproof.model.summary import SampleSummary
from oloproof.stats import power as power_analysis

ASSUMED_AGREEMENT = 0.85
"""That of a judge with no labels yet."""
_ASSUMED_SUMMARY = SampleSummary(
    0, 1, 100, 0, ASSUMED_AGREEMENT, FrequencyTable([0, 1], [100 * (1 - ASSUMED_AGREEMENT), 100 * ASSUMED_AGREEMENT])
)


def add_label_counts(
    decisions: Sequence[Decision], evaluators: EvaluatorRegistry, power: float
) -> tuple[Decision, ...]:
    """Add both numbers of labels to the plan of each undecided rule that a judge scores."""
    planned = []
    for decision in decisions:
        state = evaluators.get_status(decision.criterion).state
        if (
            decision.is_measured
            and decision.state not in (State.PASS, State.FAIL)
            and state is not ValidationState.DETERMINISTIC
        ):
            plan = replace(
                decision.sample_size or SampleSizeEstimate(PlanStatus.ENOUGH_CASES, power),
                labels_to_validate=None
                if state is ValidationState.VALIDATED
                else _plan_validation(decision, evaluators, power),
                labels_to_settle=_plan_rule(decision, power),
            )
            decision = replace(decision, sample_size=plan)
        planned.append(decision)
    return tuple(planned)


def _plan_validation(decision: Decision, evaluators: EvaluatorRegistry, power: float) -> int | None:
    """Plan for the threshold on agreement, from the labels so far. None if no number of labels would validate it."""
    check = evaluators.check_labels(decision.criterion)
    if check and not all(check.shortfalls.values()):
        return None
    summary = check.counts.agreement.drop_missing() if check and check.labelled else _ASSUMED_SUMMARY
    return _count_labels(summary, (evaluators.thresholds.agreement, None), evaluators.thresholds.level, power)


def _plan_rule(decision: Decision, power: float) -> int | None:
    """Plan a uniform sample, whose labels are taken to be like those so far, or with none, like the judge's scores."""
    if not decision.rule.can_use_labels or decision.rule.kind.is_alarm:
        return None
    summary = decision.estimate.labels or decision.summary.drop_missing()
    return _count_labels(summary, decision.rule.region, decision.level, power)


def _count_labels(summary: SampleSummary, region: Region, level: float, power: float) -> int | None:
    units = power_analysis.to_equal_units(summary, like_these=False)
    if units.mean is None or power_analysis.compute_headroom(units, region) <= 0:
        return None
    unit_count = power_analysis.find_case_count(units, region, level, power)
    return None if unit_count is None else round(unit_count * summary.cases / units.cases)
