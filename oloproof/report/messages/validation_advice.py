"""Sentences that say why a judge is not validated, and what to do next."""

import math

from oloproof.judges.thresholds import compute_min_group_count
from oloproof.model.judge import JudgeCheck, LabelSample, ValidationThresholds
from oloproof.report import commands
from oloproof.report.judge_data import ValidationData
from oloproof.report.messages.judge import format_agreement, format_coefficient
from oloproof.report.messages.names import format_sample_size

_SHORTFALL_CAUSES = {
    "agreement_below_minimum": "The lower bound of agreement is below the minimum.",
    "bias_exceeds_maximum": "The bias could be larger than the maximum.",
    "correlation_below_minimum": "The correlation is below the minimum: it does not rank cases as people do.",
    "recall_below_minimum": "It misses too many bad answers, or fails too many good ones.",
    "correlation_within_chance": "The correlation could be chance.",
}
_GROUP_COUNT_FACTOR = 4
"""A suggested sample has this many times the minimum number of groups, so that a good judge may make a few errors."""


def describe_undersized_sheet(sample: LabelSample) -> str:
    """Return a warning if `sample` has too few groups for the default thresholds; otherwise an empty string."""
    thresholds = ValidationThresholds()
    warning = _describe_too_few_groups(sample.groups, thresholds)
    if not warning:
        return ""
    if sample.all_groups and sample.all_groups < compute_min_group_count(thresholds):
        remedy = f"There are only {sample.all_groups} to draw, so score more, or see `unseen_groups` in the policy."
    else:
        remedy = f"Export again with --sample {_suggest_sample_size(sample.unlabelled, sample.groups, thresholds)}."
    return f"{warning} {remedy}"


def describe_shortfalls(check: JudgeCheck) -> list[str]:
    """Return a paragraph for each threshold that `check` misses, and one if it has too few groups."""
    paragraphs = []
    for reason, can_be_settled in check.shortfalls.items():
        cause = _SHORTFALL_CAUSES[reason]
        if reason == "correlation_below_minimum" and check.counts.correlation is None:
            cause = "There is no correlation to measure: the judge, or people, gave every case the same value."
        if reason == "recall_below_minimum" and check.counts.winners:
            cause = "A recall is below the minimum: it too seldom picks the answer that people picked."
        outlook = "More labels could settle it." if can_be_settled else "More labels are unlikely to change that."
        paragraphs.append(f"{cause} {outlook}")
    if warning := _describe_too_few_groups(check.groups, check.thresholds):
        paragraphs.append(warning)
    return paragraphs


def describe_rater_agreement(raters: JudgeCheck | None) -> str:
    """Return how well people agree with each other, and whether a threshold demands more than that of the judge."""
    if raters is None:
        return ""
    correlation = raters.counts.correlation
    text = (
        f"People agree with each other {format_agreement(raters)}, with a correlation of "
        f"{format_coefficient(correlation)}, on {format_sample_size(raters.labelled, raters.groups)} that several "
        "labelled."
    )
    unmet_measures = []
    if (raters.agreement.estimate or 0) < raters.thresholds.agreement:
        unmet_measures.append("agreement")
    if correlation is not None and correlation < raters.thresholds.correlation:
        unmet_measures.append("correlation")
    if unmet_measures:
        text += (
            f" The threshold for {' and '.join(unmet_measures)} is above what people reach: agree on clearer "
            "guidelines, or lower it in the policy."
        )
    return text


def suggest_next_step(validation: ValidationData) -> str:
    """Return the command or the action that should follow `validation`."""
    check = validation.check
    if validation.validated:
        return commands.format_gate(
            validation.suggested_runs, validation.policy_path or "release.yaml", validation.paths
        )
    if check.unlabelled:
        return "label the rows that are still empty, and import the sheet again."
    if not all(check.shortfalls.values()):
        return "improve the judge, grade the same answers again, and carry the labels with `oloproof labels copy`."
    if validation.is_fully_drawn:
        return "every scored case has a label, so score and label new cases, or improve the judge."
    run_ids = [run_id for run_id in validation.suggested_runs if run_id in validation.runs]
    sample_size = _suggest_sample_size(check.labelled, check.groups, check.thresholds)
    return commands.format_export_labels(run_ids, validation.criterion, validation.paths, sample_size)


def _suggest_sample_size(case_count: int, group_count: int | None, thresholds: ValidationThresholds) -> int:
    """Return a sample size, in cases, to follow a sample that was too small."""
    sample_size = max(commands.DEFAULT_SAMPLE_SIZE, 2 * case_count)
    if not group_count:
        return sample_size
    target_group_count = _GROUP_COUNT_FACTOR * compute_min_group_count(thresholds)
    return max(sample_size, math.ceil(target_group_count * case_count / group_count))


def _describe_too_few_groups(group_count: int | None, thresholds: ValidationThresholds) -> str:
    min_group_count = compute_min_group_count(thresholds)
    if not group_count or group_count >= min_group_count:
        return ""
    target = "the default thresholds" if thresholds == ValidationThresholds() else "the thresholds"
    return (
        "That is too few groups to validate: each counts once, and even a judge that is always right needs "
        f"{min_group_count:,} or more to reach {target}."
    )
