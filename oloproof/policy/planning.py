"""The number of cases or trials that would let an undecided rule pass."""

import math
from collections.abc import Sequence
from dataclasses import replace

from oloproof.errors import InputError
from oloproof.model.codes import PlanStatus, Reason, State
from oloproof.model.results import Decision, SampleSizeEstimate
from oloproof.model.summary import SampleSummary
from oloproof.policy import stopping
from oloproof.stats import power as power_analysis

_DEFAULT_POWER = 0.8
_UNPLANNED_REASONS = {
    Reason.SUITE_NOT_FINISHED,
    Reason.DIRECTION_UNKNOWN,
    Reason.LABELS_INCONCLUSIVE,
    Reason.ORDER_NOT_BALANCED,
    Reason.JUDGE_ERROR_COULD_CHANGE_OUTCOME,
}
_MAX_UNREQUESTED_PLANS = 4
"""The number of undecided rules that get a sample size in a gate, where no plan was asked for."""
_MAX_PLANNED_SLICES = 3
"""The number of a rule's undecided slices that are planned: those with the widest intervals."""


def add_sample_sizes(
    decisions: Sequence[Decision], ranking: Sequence[int], power: float | None
) -> tuple[Decision, ...]:
    """Set `sample_size` on every undecided rule, or if `power` is None, on the first few in the order of `ranking`."""
    if power is not None and not 0.5 <= power <= 0.99:
        raise InputError(f"--power must be from 0.5 to 0.99, such as 0.8, got {power:g}.", code="invalid_argument")
    indices = [index for index, decision in enumerate(decisions) if decision.state not in (State.PASS, State.FAIL)]
    if ranking:
        indices.sort(key=lambda index: ranking.index(decisions[index].position))
    planned = list(decisions)
    for index in indices if power else indices[:_MAX_UNREQUESTED_PLANS]:
        sample_size = _plan_rule(decisions[index], power or _DEFAULT_POWER, includes_stop=power is not None)
        planned[index] = replace(decisions[index], sample_size=sample_size)
    return tuple(planned)


def _plan_rule(decision: Decision, power: float, includes_stop: bool) -> SampleSizeEstimate | None:
    """Plan one rule. Under `per`, the suite must grow by the factor that its most demanding slice needs."""
    if not decision.is_measured or decision.rule.class_statistic or _UNPLANNED_REASONS.intersection(decision.reasons):
        return None
    if decision.rule.kind.is_alarm:
        has_gaps = {Reason.MISSINGNESS_EXCEEDS_POLICY, Reason.MISSING_COULD_HIDE_REGRESSION} & set(decision.reasons)
        return SampleSizeEstimate(PlanStatus.MISSING_CASES, power) if has_gaps else None
    estimates = [part for part, state in decision.slices if state is not State.PASS] or [decision.estimate]
    estimates.sort(key=lambda estimate: estimate.interval.lower - estimate.interval.upper)
    plans = [
        _plan_estimate(replace(decision, estimate=estimate), decision.summary, power, includes_stop)
        for estimate in estimates[:_MAX_PLANNED_SLICES]
    ]
    latest_stop = max((plan.stopping_point for plan in plans), key=lambda case_count: case_count or math.inf)
    return replace(max(plans, key=lambda plan: plan.cases_needed or math.inf), stopping_point=latest_stop)


def _plan_estimate(decision: Decision, suite: SampleSummary, power: float, includes_stop: bool) -> SampleSizeEstimate:
    """Plan on the independent units of `decision.estimate`, and scale the result to the cases of the whole `suite`."""
    rule, estimate = decision.rule, decision.estimate
    units = power_analysis.to_equal_units(estimate.summary, estimate.method == "like_these")
    plan = _find_sample_size(decision, estimate.summary if rule.kind.counts else units, power)
    if plan.cases_needed and not rule.kind.counts:
        growth = plan.cases_needed / units.cases
        groups_needed = None if suite.groups is None else round(growth * suite.groups)
        plan = replace(plan, cases_needed=round(growth * suite.cases), groups_needed=groups_needed)
    if decision.evidence_state is State.INSUFFICIENT_EVIDENCE and (includes_stop or estimate.method == "growing"):
        stopping_growth = stopping.find_growth_factor(rule, estimate)
        if stopping_growth is not None:
            plan = replace(plan, stopping_point=math.ceil(stopping_growth * suite.cases))
    return plan if decision.slices else _add_trial_plan(plan, decision, units)


def _find_sample_size(decision: Decision, units: SampleSummary, power: float) -> SampleSizeEstimate:
    """Return how many of `units` the rule needs, or why no number would do."""
    rule, level = decision.rule, decision.level
    if units.mean is None or Reason.MISSINGNESS_EXCEEDS_POLICY in decision.reasons:
        return SampleSizeEstimate(PlanStatus.MISSING_CASES, power)
    if rule.kind.counts and decision.evidence_state is not State.PASS:
        status = PlanStatus.WRONG_SIDE if decision.evidence_state is State.FAIL else PlanStatus.MISSING_CASES
        return SampleSizeEstimate(status, power)
    detectable = (
        None if rule.kind.counts else power_analysis.compute_detectable_effect(units, rule.region, level, power)
    )

    def build_plan(status: PlanStatus, unit_count: int | None = None) -> SampleSizeEstimate:
        return SampleSizeEstimate(status, power, unit_count, detectable)

    supported_count = math.ceil((rule.min_support or 0) * units.cases / decision.summary.observed)
    if decision.evidence_state is State.PASS:
        if supported_count > units.cases:
            return build_plan(PlanStatus.MORE_CASES, supported_count)
        return build_plan(PlanStatus.ENOUGH_CASES, units.cases)
    lower, upper = rule.region
    if (lower is not None and units.mean <= lower) or (upper is not None and units.mean >= upper):
        return build_plan(PlanStatus.WRONG_SIDE)
    if power_analysis.compute_headroom(units, rule.region) <= 0:
        return build_plan(PlanStatus.MISSING_CASES if units.unseen else PlanStatus.TOO_CLOSE)
    unit_count = power_analysis.find_case_count(units, rule.region, level, power)
    if unit_count is None:
        return build_plan(PlanStatus.TOO_CLOSE)
    return build_plan(PlanStatus.MORE_CASES, max(unit_count, supported_count, units.cases + 1))


def _add_trial_plan(plan: SampleSizeEstimate, decision: Decision, units: SampleSummary) -> SampleSizeEstimate:
    """Add the alternative of repeating the same cases more often, and the number of trials that each way takes."""
    summary, rule = decision.summary, decision.rule
    if plan.status is not PlanStatus.MORE_CASES or not summary.has_trials or rule.trials != "mean" or summary.is_amount:
        return plan
    trial_counts = [run.expected for run in summary.trials]
    plan = replace(plan, runs_by_cases=((plan.cases_needed or 0) - summary.cases) * sum(trial_counts))
    if Reason.INSUFFICIENT_SUPPORT in decision.reasons:
        return plan
    trials_needed = power_analysis.find_trial_count(units, rule.region, decision.level, plan.power)
    if trials_needed is None:
        return plan
    runs_by_trials = summary.cases * sum(max(trials_needed - count, 0) for count in trial_counts)
    return replace(plan, trials_needed=trials_needed, runs_by_trials=runs_by_trials)
