"""Deciding every rule on one run: estimate its metric, evaluate it, correct within families, and apply the guards."""

import math
from dataclasses import replace
from functools import partial

from oloproof.analysis.intervals import estimate_at_level
from oloproof.analysis.run_analysis import RunAnalysis
from oloproof.errors import InputError, suggest_name
from oloproof.judges.evaluator_registry import EvaluatorRegistry
from oloproof.model.codes import Reason, State
from oloproof.model.estimate import Estimate, Interval
from oloproof.model.metric_spec import IntervalMethod, MetricSpec
from oloproof.model.results import Decision
from oloproof.model.rule import Rule
from oloproof.policy import alarm, evaluation, stable_alarm, waivers
from oloproof.policy.families import apply_holm
from oloproof.policy.guards import add_warning, apply_guards, shows_move
from oloproof.policy.policy_file import Policy
from oloproof.policy.rule_validation import require_stated_scale, validate_rule
from oloproof.safe_text import quote_text
from oloproof.stats.ratio import scale_cap

_MAX_CAP_FACTOR = 1e6
_CAP_BISECTIONS = 14


def decide_rules(
    policy: Policy, analysis: RunAnalysis, position: int, evaluators: EvaluatorRegistry, batch_level: float
) -> list[Decision]:
    """Return the decision on each rule that applies to the run of `analysis`, which is at `position` in the report.

    `batch_level` is the policy's level, divided among the candidates of a batch. An alarm keeps the policy's own level,
    since a stricter one would let a batch pass a candidate that is blocked alone.
    """
    unmeasured = _decide_unmeasured_rules(policy, analysis, position)
    rules = [validate_rule(policy, rule, analysis) for rule in policy.rules if rule.id not in unmeasured]
    rules = [rule for rule in rules if analysis.baseline or rule.is_lead or not rule.compares]
    for rule in rules:
        require_stated_scale(policy, rule, analysis)
    if policy.rules and not rules and not unmeasured:
        policy.reject_rule(
            None,
            "no rule applies: they all compare two runs, and only one was given. "
            "Give a baseline and a candidate, or add a rule with min, max or max_failures.",
            code="no_applicable_rule",
        )
    levels = {rule.id: policy.level if rule.kind.is_alarm else batch_level for rule in rules}
    decisions_by_level: dict[float, dict[str, Decision]] = {}
    for level in set(levels.values()):
        decisions = {
            rule.id: _decide_in_each_direction(policy, rule, analysis, position, evaluators, level) for rule in rules
        }
        for family in policy.families:
            members = [decisions[rule_id] for rule_id in family if rule_id in decisions]
            tested = [member for member in members if not member.rule.kind.counts]
            decisions |= {decision.rule.id: decision for decision in apply_holm(tested, level)}
        decisions_by_level[level] = decisions
    detailed = (_add_details(policy, decisions_by_level[levels[rule.id]][rule.id], analysis) for rule in rules)
    final = unmeasured | {decision.rule.id: apply_guards(policy, decision, evaluators) for decision in detailed}
    ordered = [waivers.apply_waivers(policy, final[rule.id]) for rule in policy.rules if rule.id in final]
    if policy.list_undeclared(analysis.imported.run):
        ordered = [add_warning(policy, decision, Reason.UNDECLARED_COLUMN) for decision in ordered]
    if any(waiver.is_expired for waiver in policy.waivers):  # Once merged, the loss is in the baseline too.
        ordered = [add_warning(policy, decision, Reason.WAIVER_EXPIRED) for decision in ordered]
    return ordered


def decide_without_baseline(
    policy: Policy, analysis: RunAnalysis, position: int, evaluators: EvaluatorRegistry, level: float
) -> list[Decision]:
    """Return `no_baseline` for every rule, except on a preference, whose judgments include the baseline's answers.

    Even a run rule needs the baseline, to know which cases are missing.
    """
    rules = [validate_rule(policy, rule, analysis) for rule in policy.rules]
    own_rules = tuple(rule for rule in rules if analysis.criteria[rule.metric].is_measured_from_even)
    decisions = (
        _build_unmeasured(policy, rule, analysis, position, Reason.NO_BASELINE)
        for rule in rules
        if rule not in own_rules
    )
    own_decisions = decide_rules(replace(policy, rules=own_rules), analysis, position, evaluators, level)
    return [*own_decisions, *(replace(decision, action="BLOCK") for decision in decisions)]


def _decide_unmeasured_rules(policy: Policy, analysis: RunAnalysis, position: int) -> dict[str, Decision]:
    """Decide the rules on a criterion whose evaluator changed, or that is declared and newer than the baseline."""
    if analysis.baseline is None:
        return {}
    added_names = (policy.criteria.keys() & analysis.criteria.keys()) - analysis.baseline.imported.run.criteria.keys()
    # If no rule had a baseline, a warning would pass a run that was compared with nothing.
    if not any(rule.compares and rule.metric in analysis.compared and not rule.warn_only for rule in policy.rules):
        added_names = set()
    decisions = {}
    for rule in policy.rules:
        if rule.metric in analysis.criteria and analysis.criteria[rule.metric].is_measured_from_even:
            continue
        if rule.metric in analysis.mismatches:
            decisions[rule.id] = _build_unmeasured(policy, rule, analysis, position, Reason.EVALUATOR_CHANGED)
        elif rule.compares and rule.metric in added_names and analysis.imported.means[rule.metric] is not None:
            decisions[rule.id] = _build_unmeasured(policy, rule, analysis, position, Reason.CRITERION_ADDED)
    return decisions


def _build_unmeasured(policy: Policy, rule: Rule, analysis: RunAnalysis, position: int, reason: Reason) -> Decision:
    (mean,) = analysis.estimate_metrics([MetricSpec(rule.metric)], policy.level)
    estimate, state = replace(mean, interval=Interval(None, -math.inf, math.inf)), State.INSUFFICIENT_EVIDENCE
    action = "WARN" if rule.warn_only else policy.get_action(reason)
    return Decision(rule, analysis.imported.id, position, estimate, state, (reason,), state, action)


def _decide_in_each_direction(
    policy: Policy, rule: Rule, analysis: RunAnalysis, position: int, evaluators: EvaluatorRegistry, level: float
) -> Decision:
    """Decide `rule`. If it has no direction, decide it both ways and return the less favourable decision."""
    rules = [replace(rule, direction="min"), replace(rule, direction="max")] if rule.is_undirected else [rule]
    decisions = [_decide_rule(policy, directed, analysis, position, evaluators, level) for directed in rules]
    return min(
        decisions, key=lambda item: (item.state is not State.FAIL, not shows_move(item), item.state is State.PASS)
    )


def _decide_rule(
    policy: Policy, rule: Rule, analysis: RunAnalysis, position: int, evaluators: EvaluatorRegistry, level: float
) -> Decision:
    """Decide `rule` on its estimate at `level` alone, before families and guards."""
    spec, complete_spec = rule.build_spec(analysis.baseline is not None), partial(policy.complete_spec, rule=rule)
    try:
        (estimate,) = analysis.estimate_metrics([spec], level, _choose_method(policy, rule), complete_spec)
    except InputError as error:
        policy.reject_rule(rule, str(error), code=error.code)
    if rule.class_statistic and estimate.summary.groups:
        message = (
            "'statistic' has no interval with known coverage on cases in groups. Use `where: {class: ...}` instead."
        )
        policy.reject_rule(rule, message, code="rule_kind_mismatch")
    slice_names = dict.fromkeys(name for name, _, _ in estimate.summary.slices)
    if rule.per and rule.per not in slice_names:
        message = f"no case has a slice named {quote_text(rule.per)}. {suggest_name(rule.per, slice_names)}"
        policy.reject_rule(rule, message, code="unknown_slice")
    estimate = evaluators.add_human_estimate(analysis, estimate, complete_spec)
    state = evaluation.evaluate_rule(rule, estimate)
    reasons = (evaluation.get_reason(rule, estimate, state),)
    return Decision(rule, analysis.imported.id, position, estimate, state, reasons, evidence_state=state)


def _choose_method(policy: Policy, rule: Rule) -> IntervalMethod:
    if rule.kind.is_alarm:
        return "alarm"
    # An average over slices has no anytime-valid interval.
    return policy.unseen_groups if rule.average_over else policy.method


def _add_details(policy: Policy, decision: Decision, analysis: RunAnalysis) -> Decision:
    """Fill in the fields of `decision` that explain its state and do not change it."""
    rule, estimate = decision.rule, decision.estimate
    if evaluation.needs_pending_cases(rule, estimate):
        return replace(decision, reasons=(Reason.SUITE_NOT_FINISHED,))
    if rule.kind.is_alarm:
        decision = replace(
            decision,
            smallest_detectable=alarm.estimate_detectable_drop(rule, estimate),
            alarm_slices=_list_alarm_slices(policy, decision, analysis),
            reasons=tuple(dict.fromkeys([*decision.reasons, *stable_alarm.list_failures(rule, estimate)])),
            causing_case_ids=_list_causing_cases(policy, decision, analysis),
        )
    elif estimate.summary.cap and decision.evidence_state is State.PASS:
        decision = replace(decision, holds_up_to_cap=_find_largest_cap(rule, estimate))
    if rule.per:
        decision = replace(decision, slices=tuple(evaluation.evaluate_slices(rule, estimate)))
    is_undecided = decision.evidence_state is State.INSUFFICIENT_EVIDENCE
    if is_undecided and estimate.summary.groups and estimate.method == "worst":
        state = evaluation.evaluate_rule(
            rule, estimate_at_level(replace(estimate, method="like_these"), estimate.level)
        )
        if state is not State.INSUFFICIENT_EVIDENCE:
            decision = replace(decision, if_like_these=state)
    return decision


def _list_alarm_slices(policy: Policy, decision: Decision, analysis: RunAnalysis) -> tuple[Estimate, ...]:
    """Return the slices that cause an alarm's state. The first, which is the worst, has its largest changes too."""
    slices = alarm.evaluate_alarm(decision.rule, decision.estimate).slices
    if not slices:
        return ()
    worst, *others = slices
    complete_spec = partial(policy.complete_spec, rule=decision.rule)
    (measured,) = analysis.estimate_metrics([worst.spec], worst.level, worst.method, complete_spec)
    return replace(worst, summary=replace(worst.summary, change=measured.summary.change)), *others


def _list_causing_cases(policy: Policy, decision: Decision, analysis: RunAnalysis) -> tuple[str, ...]:
    """Return the few broken cases without which an alarm would pass, or none if there are no such."""
    rule, history = decision.rule, decision.summary.history
    if (
        decision.state is State.PASS
        or history is None
        or not 0 < history.test.broken_count <= waivers.MAX_SUGGESTED_CASES
    ):
        return ()

    def complete_spec(spec: MetricSpec) -> MetricSpec:
        spec = policy.complete_spec(spec, rule)
        return replace(spec, waived_cases=(*spec.waived_cases, *history.broken_ids))

    (change,) = analysis.estimate_metrics([rule.build_spec(True)], decision.estimate.level, "alarm", complete_spec)
    is_cleared = alarm.evaluate_alarm(rule, change).reason is Reason.NO_REGRESSION_DETECTED
    return tuple(history.broken_ids) if is_cleared or change.summary.waived.is_total else ()


def _find_largest_cap(rule: Rule, change: Estimate) -> float:
    """Return the largest cap at which `rule`, which passes on the change in an amount, would still pass."""
    passing, failing = 0.0, math.log(_MAX_CAP_FACTOR)
    for _ in range(_CAP_BISECTIONS):
        middle = (passing + failing) / 2
        scaled = estimate_at_level(replace(change, summary=scale_cap(change.summary, math.exp(middle))), change.level)
        if evaluation.evaluate_rule(rule, scaled) is State.PASS:
            passing = middle
        else:
            failing = middle
    return change.summary.cap * math.exp(passing)
