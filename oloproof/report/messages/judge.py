"""Sentences and tables about judges and their agreement with human labels."""

from collections.abc import Sequence

from oloproof.model.codes import Reason, ValidationState
from oloproof.model.criterion import Criterion, CriterionKind
from oloproof.model.estimate import Estimate, Interval
from oloproof.model.judge import ConfusionMatrix, EvaluatorStatus, JudgeCheck
from oloproof.model.preference import EVEN
from oloproof.model.results import Decision
from oloproof.policy.label_evidence import map_threshold
from oloproof.report.messages import names
from oloproof.report.number_format import Escape, NumberFormat
from oloproof.safe_text import format_count

UNVALIDATED_REASONS = (Reason.EVALUATOR_NOT_VALIDATED, Reason.EVALUATOR_BELOW_POLICY_BAR)
_STATE_DESCRIPTIONS = {
    ValidationState.VALIDATED: "validated",
    ValidationState.DETERMINISTIC: "computed by code, so it needs no validation",
    ValidationState.NOT_VALIDATED: "not validated against people's labels",
    ValidationState.REVOKED: "not validated: its latest validation failed",
    ValidationState.OTHER_TOOL: "not validated for this tool: the labelled runs stated another --tool, or none",
    ValidationState.CONTRADICTED: (
        "contradicted by labels that its validation did not count, and must be validated again"
    ),
    ValidationState.BELOW_POLICY_BAR: "validated, but below this policy's thresholds",
}


def has_unvalidated_judge(decision: Decision) -> bool:
    return any(reason in UNVALIDATED_REASONS for reason in decision.reasons)


def describe_unvalidated_judge(statuses: Sequence[EvaluatorStatus], escape: Escape) -> str:
    """Return why one judge cannot decide rules. `statuses` are those of its criteria, and all have the same state."""
    criterion, state = statuses[0].criterion, statuses[0].state
    if not criterion.is_judged:
        subject = "The evaluator"
    elif len({status.criterion.judge_description for status in statuses}) == 1:
        subject = f"The judge ({escape(criterion.judge_description)})"
    else:
        subject = f"The judge ({escape(criterion.judge or 'several versions')})"
    criterion_names = names.join_names(escape(status.criterion.name) for status in statuses)
    text = f"{subject} of {criterion_names} is {_STATE_DESCRIPTIONS[state]}"
    if state is ValidationState.BELOW_POLICY_BAR:
        return f"{text}. More labels may lift it."
    text += ", so its scores cannot pass a rule."
    if len(statuses) == 1 and criterion.kind is CriterionKind.SCORE:
        text += (
            f" A score is validated by people's numbers from {criterion.low:g} to {criterion.high:g}, "
            "or by pass or fail if it is only ever at those ends."
        )
    if not criterion.is_judged:
        text += " If code computes it, list it under deterministic in the policy."
    return text


def describe_status(status: EvaluatorStatus, escape: Escape) -> str:
    """Return the evaluator's state, to follow its name, with its agreement if it has a validation."""
    state = _STATE_DESCRIPTIONS[status.state]
    if status.check is None:
        return f"{state}."
    if status.by:
        state += f" (checked by {escape(status.by)} on {escape((status.at or '')[:10])})"
    agreement, cases = format_agreement(status.check), format_count(status.check.labelled, "case")
    warning = describe_overfitting_risk(status.versions)
    return f"{state}. Its agreement with people is {agreement} on {cases}. {warning}".rstrip()


def describe_overfitting_risk(version_count: int) -> str:
    if version_count < 2:
        return ""
    return (
        f"These labels have measured {version_count} versions of the judge, so a rubric tuned to them may look too "
        "good."
    )


def describe_human_estimate(estimate: Estimate) -> str:
    """Return the quantity of `estimate` according to human labels; empty if there are none."""
    human_interval, judge_error = estimate.people, estimate.judge_error
    if human_interval is None:
        return ""
    format_interval = NumberFormat.from_criterion(estimate.criterion, estimate.is_change).format_interval
    if judge_error is None:
        quantity = "pass rate" if estimate.criterion.kind is CriterionKind.PASS_FAIL else "mean"
        if estimate.criterion.is_preference:
            quantity = "lead over 50%" if estimate.spec.is_lead else "win rate"
        cases = format_count(estimate.labelled, "case")
        return f"By people's labels on {cases}, the {quantity} is {format_interval(human_interval)}."
    conclusion = "which could be chance"
    if estimate.judge_favours_one_run:
        if judge_error.lower <= 0 <= judge_error.upper:
            judge_error = estimate.judge_error_seen or judge_error
        conclusion = f"so it rates the {'candidate' if judge_error.lower > 0 else 'baseline'} more generously"
    cases = format_count(estimate.labelled, "case")
    return (
        f"By people's labels on {cases}, the change is {format_interval(human_interval)}. "
        f"The judge's answer differs from theirs by {format_interval(judge_error)}, {conclusion}."
    )


def _get_agreement_format(check: JudgeCheck) -> NumberFormat:
    return NumberFormat(decimals=1, is_percent=True, thresholds=(check.thresholds.agreement,))


def format_agreement(check: JudgeCheck) -> str:
    return _get_agreement_format(check).format_interval(check.agreement)


def format_coefficient(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.2f}"


def build_measure_table(check: JudgeCheck) -> list[tuple[str, str, str]]:
    """Return the name, value and threshold of each measure of `check`."""
    thresholds = check.thresholds
    min_agreement = _get_agreement_format(check).format_threshold(thresholds.agreement)
    bias = NumberFormat(is_signed=True, thresholds=(-thresholds.bias, thresholds.bias)).format_interval(check.bias)
    correlation = format_coefficient(check.counts.correlation)
    rows = [
        ("agreement", format_agreement(check), f"lower bound at least {min_agreement}"),
        ("bias", bias, f"within {thresholds.bias:g} of the scale either way"),
        ("correlation", correlation, f"at least {thresholds.correlation:g}, and more than chance"),
    ]
    if check.counts.kappa is not None:
        rows.append(("kappa", format_coefficient(check.counts.kappa), ""))
    for side, recall in check.winner_recalls.items():
        rows.append((f"recall, {side} wins", format_share(recall), f"at least {thresholds.recall:.0%}"))
    return rows


def build_confusion_table(confusion: ConfusionMatrix) -> list[tuple[str, str, str]]:
    return [
        ("", "people pass", "people fail"),
        ("judge passes", f"{confusion.both_pass:.10g}", f"{confusion.only_judge_passes:.10g}"),
        ("judge fails", f"{confusion.only_people_pass:.10g}", f"{confusion.both_fail:.10g}"),
    ]


def format_share(share: Interval | None) -> str:
    return NumberFormat(decimals=1, is_percent=True).format_interval(share) if share else "-"


def describe_recall(check: JudgeCheck, criterion: Criterion) -> str:
    """Return how many bad answers the judge catches, and how many good ones it passes; empty for a graded score.

    For a preference, return what its recall means.
    """
    if criterion.is_preference:
        text = "Recall is how often the judge picks the answer that people picked, with a tie as half."
        if "shorter" not in check.counts.winners:
            text += " Whether it just picks the longer answer was not checked: import the run with --lengths."
        return text
    table = check.counts.confusion
    if table is None:
        return ""
    low_counts = table.both_fail, table.both_fail + table.only_judge_passes
    high_counts = table.both_pass, table.both_pass + table.only_people_pass
    bad, good = (high_counts, low_counts) if criterion.direction == "max" else (low_counts, high_counts)
    sensitivity, specificity = map(format_share, check.get_recalls(criterion))
    return (
        f"It catches {bad[0]:,.10g} of {bad[1]:,.10g} bad answers, or {sensitivity}, and passes {good[0]:,.10g} of "
        f"{good[1]:,.10g} good ones, or {specificity}."
    ).replace(", or -", "")


def describe_judge_error(decision: Decision, status: EvaluatorStatus) -> str:
    """Return why the judge's measured error keeps `decision` from passing."""
    calibration = status.check.counts.calibration if status.check else None
    if calibration is None:
        return (
            "The judges file does not record how this judge's scores map to people's. Run `oloproof evaluators "
            f"validate {status.criterion.evaluator_id} --by YOUR_NAME` in a store that has its labels: nothing needs "
            "labelling again."
        )
    rule, scale = decision.rule, decision.estimate.quantity
    number_format = NumberFormat.from_criterion(scale, rule.compares)
    threshold = -rule.limit if rule.is_lead else rule.limit
    values = threshold, map_threshold(threshold, rule, scale, calibration)
    if rule.is_lead:
        number_format, values = NumberFormat.from_criterion(scale), (values[0] + EVEN, values[1] + EVEN)
    limit, mapped = (number_format.format_value(value).removeprefix("+") for value in values)
    return (
        f"But by its validation, this judge shows about {mapped} where people would see {limit}, and its scores do not "
        "clear that. Label these runs so that people's labels decide, or improve the judge."
    )
