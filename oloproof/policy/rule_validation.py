"""Checking a policy against the runs. A rule that does not fit them is refused, so that it cannot pass by accident."""

from collections.abc import Iterable
from dataclasses import replace

from oloproof.analysis.run_analysis import RunAnalysis
from oloproof.errors import suggest_name
from oloproof.ingest.options import ImportOptions
from oloproof.model.criterion import Criterion, CriterionKind
from oloproof.model.preference import EVEN
from oloproof.model.rule import Rule
from oloproof.policy.directions import infer_better
from oloproof.policy.policy_file import Policy
from oloproof.safe_text import quote_text

DEFAULT_MAX_MISSING_FRACTION = 0.1


def require_unjudged(policy: Policy, criteria: Iterable[Criterion]) -> None:
    """Raise PolicyError if the policy's `deterministic` names one of `criteria` that has a judge."""
    for criterion in criteria:
        if criterion.name in policy.deterministic and criterion.is_judged:
            policy.reject_rule(
                None,
                f"'deterministic' names {quote_text(criterion.name)}, which is judged by "
                f"{quote_text(criterion.judge_description)}. Remove it from that list, and validate the judge.",
                code="judged_criterion",
            )


def validate_rule(policy: Policy, rule: Rule, analysis: RunAnalysis) -> Rule:
    """Return `rule` with its criterion's direction and defaults. Raise PolicyError if it does not fit."""
    criterion = _find_criterion(policy, rule, analysis)
    if criterion.is_amount:
        _validate_amount_rule(policy, rule)
    else:
        _validate_score_rule(policy, rule, criterion)
    if rule.class_statistic and "classes" not in criterion.traits:
        message = (
            f"'statistic' is for the accuracy that --expected and --predicted give, not {quote_text(rule.metric)}."
        )
        policy.reject_rule(rule, message, code="rule_kind_mismatch")
    if criterion.is_preference:
        rule = replace(rule, is_lead=rule.compares and (criterion.is_measured_from_even or not analysis.baseline))
        _validate_preference_rule(policy, rule)
    _validate_direction(policy, rule, criterion, analysis.imported.origin)
    if rule.max_missing_fraction is None and (criterion.is_amount or rule.kind.is_alarm):
        rule = replace(rule, max_missing_fraction=DEFAULT_MAX_MISSING_FRACTION)
    better = policy.get_better(criterion, rule)
    if better == "unknown":
        return replace(rule, is_undirected=True)
    return replace(rule, direction="max" if better == "lower" else "min")


def _validate_direction(policy: Policy, rule: Rule, criterion: Criterion, origin: str) -> None:
    """Raise PolicyError if `rule`, the policy's `criteria` and the export `origin` disagree on which way is better."""
    name, better = quote_text(criterion.name), policy.get_stated_better(criterion)
    entry = policy.criteria.get(criterion.name)
    is_declared = entry is not None and entry.better == better
    # A score file cannot state an amount's direction, so the policy may.
    if entry and criterion.direction and not criterion.is_amount and better != infer_better(criterion):
        message = f"in {origin}, {infer_better(criterion)} is better for {name}. Correct 'better' on line {entry.line}."
        policy.reject_rule(rule, message, code="wrong_direction")
    if better == "unknown":
        return
    if rule.kind.counts and better == "lower" and not is_declared:
        message = f"{rule.kind.key} counts low values, and lower is better for {name}. Use max."
        policy.reject_rule(rule, message, code="wrong_direction")
    right_key, wrong_key = ("max", "min") if better == "lower" else ("min", "max")
    if wrong_key in (rule.direction, rule.kind.key):
        policy.reject_rule(
            rule,
            f"it points the wrong way: in {'the policy' if is_declared else origin}, {better} is better for {name}. "
            f"Leave 'direction' out, and give a threshold as '{right_key}'.",
            code="wrong_direction",
        )


def require_stated_scale(policy: Policy, rule: Rule, analysis: RunAnalysis) -> None:
    """Raise PolicyError if `rule` makes a claim on a table's column of ones, which could be the worst of 1 to 5."""
    criterion, reading = analysis.criteria[rule.metric], analysis.imported.run.reading
    is_claim = not rule.kind.is_alarm and criterion.kind is CriterionKind.SCORE and "column" in criterion.traits
    if not is_claim or reading is None or rule.metric in policy.criteria or (criterion.low, criterion.high) != (0, 1):
        return
    options = ImportOptions.from_stored(reading.options)
    if options.declarations or options.values or rule.metric in options.scales_by_name:
        return
    runs = [run.imported for run in (analysis.baseline, analysis) if run]
    if all(run.means.get(rule.metric) == 1 for run in runs):
        policy.reject_rule(
            rule,
            f"every value of {quote_text(rule.metric)} is 1, which is the best on a scale of 0 to 1 and the worst on "
            f"one of 1 to 5. Import it with its scale, such as --scale {rule.metric}=0:1.",
            code="missing_scale",
        )


def _find_criterion(policy: Policy, rule: Rule, analysis: RunAnalysis) -> Criterion:
    if rule.metric in analysis.criteria and analysis.criteria[rule.metric].is_measured_from_even:
        return analysis.criteria[rule.metric]
    criteria = analysis.compared if rule.compares and analysis.baseline else analysis.criteria
    name = quote_text(rule.metric)
    if rule.metric not in criteria and analysis.baseline and rule.metric in analysis.not_compared:
        lacking_run = analysis.baseline if rule.metric in analysis.criteria else analysis
        policy.reject_rule(
            rule,
            f"the metric {name} is not compared: it is missing from {quote_text(lacking_run.imported.name)}. "
            f"Score it in both runs, or name another. {suggest_name(rule.metric, criteria)}",
            code="criterion_not_compared",
        )
    if rule.metric not in criteria:
        message = f"unknown metric {name}. {suggest_name(rule.metric, criteria)}"
        policy.reject_rule(rule, message, code="unknown_criterion")
    return criteria[rule.metric]


def _validate_amount_rule(policy: Policy, rule: Rule) -> None:
    key, name = rule.kind.key, quote_text(rule.metric)
    if rule.decide_by == "labels":
        policy.reject_rule(
            rule,
            f"{name} is a time, cost or count, which takes no labels. Remove 'decide_by'.",
            code="amount_not_judged",
        )
    if rule.kind.counts or rule.trials != "mean" or key == "min":
        message = (
            f"{name} is a time, cost or count, which neither passes nor fails. Use max with quantile, or a margin."
        )
        policy.reject_rule(rule, message, code="rule_kind_mismatch")
    if key == "max" and (rule.quantile is None or rule.limit < 0):
        policy.reject_rule(
            rule,
            f"{name} is a time, cost or count, so 'max' must be 0 or more, and needs the share of cases that must keep "
            "to it. Add `quantile: 0.95`.",
            code="rule_kind_mismatch",
        )
    if rule.limit and key == "margin" and not rule.is_relative:
        percentage = rule.limit * 100 if rule.limit < 1 else rule.limit
        message = (
            f"{name} is a time, cost or count, so its margin is a share of the baseline's. "
            f"Write `margin: {percentage:g}%`."
        )
        policy.reject_rule(rule, message, code="rule_kind_mismatch")


def _validate_preference_rule(policy: Policy, rule: Rule) -> None:
    name = quote_text(rule.metric)
    if rule.kind.counts or rule.trials != "mean" or rule.average_over:
        message = (
            f"{name} is a preference, which takes no count of failures, 'trials' or 'average_over'. Use min, or a kind "
            "such as superiority."
        )
        policy.reject_rule(rule, message, code="rule_kind_mismatch")
    if rule.is_lead and rule.limit >= EVEN:
        message = (
            f"{name} is measured from {EVEN}, so a margin of {rule.limit:g} would pass anything. Give a smaller one."
        )
        policy.reject_rule(rule, message, code="limit_off_scale")


def _validate_score_rule(policy: Policy, rule: Rule, criterion: Criterion) -> None:
    name, key, limit = quote_text(criterion.name), rule.kind.key, rule.limit
    if rule.is_relative:
        remedy = _suggest_fraction("margin", limit * 100, criterion) or "Give the margin in the metric's units."
        message = f"a margin in percent is for a time, cost or count, and {name} is not one. {remedy}"
        policy.reject_rule(rule, message, code="rule_kind_mismatch")
    for amount_key, value in (("cap", rule.cap), ("quantile", rule.quantile)):
        if value is not None:
            message = f"'{amount_key}' is for a time, cost or count, and {name} is not one. Remove it."
            policy.reject_rule(rule, message, code="rule_kind_mismatch")
    quantity = rule.build_spec(has_baseline=False).get_quantity(criterion)
    scale = f"the scale of {name}, which runs from {quantity.low:g} to {quantity.high:g}"
    if key == "margin" and limit >= quantity.width:
        remedy = _suggest_fraction(key, limit, quantity) or "Give a smaller one, in the metric's units."
        policy.reject_rule(rule, f"a margin of {limit:g} is as wide as {scale}. {remedy}", code="limit_off_scale")
    if key in ("min", "max") and not quantity.low <= limit <= quantity.high:
        remedy = _suggest_fraction(key, limit, quantity) or "Give it in the metric's units."
        policy.reject_rule(rule, f"the threshold {limit:g} is off {scale}. {remedy}", code="limit_off_scale")


def _suggest_fraction(key: str, percentage: float, criterion: Criterion) -> str:
    """Return a sentence that gives `percentage` as a fraction, or an empty string if the scale is not 0 to 1."""
    if (criterion.low, criterion.high) != (0, 1) or not 0 < percentage <= 100:
        return ""
    return f"For {percentage:g} {'points' if key == 'margin' else 'percent'}, write `{key}: {percentage / 100:g}`."
