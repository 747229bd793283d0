"""Sentences that say how many more cases or trials would decide a rule."""

import math

from oloproof.model.codes import PlanStatus, State
from oloproof.model.results import Decision, SampleSizeEstimate
from oloproof.model.summary import SampleSummary
from oloproof.policy import stopping
from oloproof.policy.label_planning import ASSUMED_AGREEMENT
from oloproof.report.messages import names
from oloproof.report.number_format import NumberFormat
from oloproof.safe_text import format_count


def describe_plan(decision: Decision) -> str:
    """Return what it would take to decide the rule of `decision`; empty if it has no sample size estimate."""
    plan, summary = decision.sample_size, decision.summary
    if plan is None:
        return ""
    if decision.estimate.method == "growing" and decision.evidence_state is State.INSUFFICIENT_EVIDENCE:
        return _describe_remaining_cases(plan, summary)
    if plan.status is PlanStatus.MORE_CASES:
        sentences = _describe_sample_size(plan, summary), _compare_cases_with_trials(plan), _describe_early_stop(plan)
        return " ".join(filter(None, sentences))
    if plan.status is PlanStatus.MISSING_CASES:
        remedy = _format_rescoring_remedy(decision)
        return f"{remedy}: they alone keep the rule undecided, and more cases like these would not settle it."
    if plan.status is PlanStatus.ENOUGH_CASES:
        if decision.evidence_state is not State.PASS:
            return ""
        return "There are enough cases: on its scores alone the rule would pass."
    if plan.status is PlanStatus.WRONG_SIDE:
        return (
            "No number of cases like these would pass it: the estimate is on the wrong side of the threshold, or on it."
        )
    return "No realistic number of cases would settle it: the estimate is almost on the threshold."


def describe_label_counts(decision: Decision) -> str:
    """Return how many labels would validate the judge of `decision`, and how many would settle its rule."""
    plan, sentences = decision.sample_size, []
    if plan and plan.labels_to_validate:
        assumption = "as it has so far" if decision.estimate.labelled else f"{ASSUMED_AGREEMENT:.0%} of the time"
        cases = format_count(plan.labels_to_validate, "case")
        sentences.append(f"Labels on about {cases} would validate the judge, if it agrees with people {assumption}.")
    if plan and plan.labels_to_settle:
        limit = ", which is more than the suite has" if plan.labels_to_settle > decision.summary.cases else ""
        cases = format_count(plan.labels_to_settle, "case")
        sentences.append(f"Labels on about {cases} would settle the rule without the judge{limit}.")
    return " ".join(sentences)


def describe_sensitivity(decision: Decision) -> str:
    """Return the smallest effect that the present cases can detect; empty if that was not estimated."""
    if decision.sample_size is None or decision.sample_size.smallest_detectable is None:
        return ""
    number_format = NumberFormat.from_criterion(decision.estimate.quantity, is_change=True)
    size = number_format.format_value(decision.sample_size.smallest_detectable).removeprefix("+")
    effect = "change" if decision.rule.kind.key is None else "distance from the rule's threshold"
    sample = names.format_sample_size(decision.summary.cases, decision.summary.groups)
    scope = " in the slice that needs most" if decision.slices else ""
    return f"The smallest {effect} that these {sample} can detect{scope} is about {size}."


def _describe_sample_size(plan: SampleSizeEstimate, summary: SampleSummary) -> str:
    case_count, group_count = plan.cases_needed or 0, plan.groups_needed
    if group_count:
        increase, units = format_count(group_count - (summary.groups or 0), "more group"), "groups"
    else:
        increase, units = f"{case_count - summary.cases:,} more", "cases"
    return (
        f"About {names.format_sample_size(case_count, group_count)} in all ({increase}) would settle it with "
        f"{plan.power:.0%} probability, if new {units} behave like these."
    )


def _compare_cases_with_trials(plan: SampleSizeEstimate) -> str:
    if plan.runs_by_cases is None:
        return ""
    if plan.runs_by_trials is None:
        return "More cases are the cheaper way: no number of trials of these cases would settle it."
    return (
        f"So would {plan.trials_needed} trials of each case. More {plan.cheaper} are the cheaper way: the new cases "
        f"take {format_count(plan.runs_by_cases, 'trial')} to run, and the added trials {plan.runs_by_trials:,}."
    )


def _describe_early_stop(plan: SampleSizeEstimate) -> str:
    if plan.stopping_point is None:
        return ""
    cases = format_count(plan.stopping_point, "case")
    return f"With growing: true, which lets you stop as soon as the answer is known, expect to stop at about {cases}."


def _describe_remaining_cases(plan: SampleSizeEstimate, summary: SampleSummary) -> str:
    """Return how many more cases a growing suite is expected to need."""
    is_early = stopping.is_early(summary)
    rescore = f"re-score the {names.format_missing_count(summary)}"
    if is_early and (plan.stopping_point or math.inf) > summary.cases + summary.not_run:
        first_step = f"{rescore}, " if summary.unseen else ""
        return f"It is too early to say how many cases it will take: {first_step}run the next batch and look again."
    if plan.stopping_point is None:
        cause = rescore if summary.unseen else "the estimate is almost on the threshold"
        return f"No number of cases like these would settle it: {cause}."
    remaining_count = plan.stopping_point - summary.cases
    sentence = (
        f"About {format_count(remaining_count, 'more case')} ({plan.stopping_point:,} in all) would settle it, "
        "if they behave like these."
    )
    if is_early:
        return f"{sentence} That is a rough guess this early, so run the next batch and look again."
    if remaining_count > summary.not_run > 0:
        return f"{sentence} The suite has only {summary.not_run:,} left."
    return sentence


def _format_rescoring_remedy(decision: Decision) -> str:
    missing = names.format_missing_count(decision.summary)
    run = names.locate_missing_values(decision.summary, decision.rule.compares)
    if run == "the baseline":
        return f"Run the baseline again, to score its {missing}"
    return f"Re-score the {missing} in {run}" if decision.rule.compares else f"Re-score the {missing}"
