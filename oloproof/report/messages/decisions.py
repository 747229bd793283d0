"""Sentences that explain the decision on one rule."""

from collections.abc import Callable, Sequence

from oloproof.model.codes import Reason, State
from oloproof.model.estimate import Estimate
from oloproof.model.results import Decision
from oloproof.model.rule import Rule
from oloproof.policy import stable_alarm
from oloproof.policy.rule_kinds import SIDE_WARNINGS
from oloproof.report.messages import alarm, caveats, judge, names, preferences, stable_cases, suite_change
from oloproof.report.number_format import Escape, NumberFormat, format_percent
from oloproof.safe_text import escape_controls, format_count, quote_text

_MAX_LISTED_SLICES = 20
_VERDICTS = {
    State.PASS: "established",
    State.FAIL: "failed",
    State.INSUFFICIENT_EVIDENCE: "not established",
    State.MANUAL_REVIEW: "for a person to decide",
}
_INTERVAL_CONCLUSIONS = {
    State.PASS: "all of which meets the rule",
    State.FAIL: "none of which meets the rule",
    State.INSUFFICIENT_EVIDENCE: "so the rule may or may not be met",
}


def get_thresholds(rule: Rule) -> tuple[float, ...]:
    """Return the values with which the interval of `rule` is compared. A rule that counts failures has none."""
    if rule.kind.counts:
        return ()
    return tuple(threshold for threshold in rule.region if threshold is not None)


def get_number_format(decision: Decision, escape: Escape = escape_controls) -> NumberFormat:
    rule = decision.rule
    return NumberFormat.from_criterion(decision.estimate.quantity, rule.compares, get_thresholds(rule), escape)


def is_quiet_alarm(decision: Decision) -> bool:
    """Return whether an alarm detected nothing, and at most warns about its judge or about retired cases."""
    harmless_reasons = {
        Reason.NO_REGRESSION_DETECTED,
        *SIDE_WARNINGS,
        *judge.UNVALIDATED_REASONS,
    }
    return (
        decision.rule.kind.is_alarm
        and decision.evidence_state is State.PASS
        and set(decision.reasons) <= harmless_reasons
        and decision.action != "BLOCK"
    )


def find_slices_in_state(decision: Decision, state: State) -> list[Estimate]:
    """Return the slices of a `per` rule that have `state`, worst first."""
    sign = -1 if decision.rule.lower_is_better and decision.rule.quantile is None else 1
    estimates = (estimate for estimate, slice_state in decision.slices if slice_state is state)
    return sorted(estimates, key=lambda estimate: sign * (estimate.interval.estimate or 0))


def format_verdict(decision: Decision) -> str:
    """Return the state of `decision` in a few words. A passing alarm establishes nothing, so it has its own."""
    if not decision.is_measured:
        return "not compared"
    if Reason.DIRECTION_UNKNOWN in decision.reasons:
        return "moved, for better or worse"
    if not decision.rule.kind.is_alarm or decision.state is State.MANUAL_REVIEW or decision.decided_by == "labels":
        return _VERDICTS[decision.state]
    regression = alarm.get_regression_word(decision)
    if decision.evidence_state is State.FAIL:
        return f"failed, {regression} detected"
    if Reason.LARGE_DROP_UNCONFIRMED in decision.reasons:
        return f"possible {regression}"
    if decision.evidence_state is State.PASS and decision.action != "BLOCK":
        if Reason.STABLE_CASES_CHANGED in decision.reasons:
            return "stable cases changed both ways"
        if Reason.DRIFT_DETECTED in decision.reasons:
            return f"no {regression} detected, but main has drifted"
    return f"no {regression} detected" if is_quiet_alarm(decision) else "cannot tell"


def describe_evidence(decision: Decision, escape: Escape) -> str:
    """Return what the rule requires, and what the scores show."""
    rule, summary = decision.rule, decision.summary
    name = names.format_subject(decision.estimate, escape) + names.format_scope(decision.estimate, escape)
    requirement = f"The rule asks for {_format_requirement(decision, escape)}"
    if Reason.SUITE_NOT_FINISHED in decision.reasons or (summary.not_run and not summary.observed):
        return f"{requirement} on {name}, and waits for the {format_count(summary.not_run, 'case')} not run yet."
    if not summary.observed:
        scored = "scored in both runs" if rule.compares and not rule.is_lead else "scored"
        return f"No case was {scored} under {name}: all {summary.missing:,} are missing."
    if decision.decided_by == "labels" or Reason.LABELS_INCONCLUSIVE in decision.reasons:
        return f"{requirement} on {name}. {_describe_label_evidence(decision)}"
    if rule.kind.is_alarm and all(state is State.PASS for _, state in decision.slices):
        return alarm.describe_outcome(decision, get_number_format(decision), escape)
    if rule.per:
        if rule.quantile is None:
            name = names.format_measure(decision.estimate, escape, rule.trials)
        return f"{requirement} on {name}, in every slice by {escape(rule.per)}. {_describe_slices(decision, escape)}"
    if rule.kind.counts:
        return f"{requirement}, and {name} has {_format_failure_count(rule, decision.estimate)}."
    return f"{requirement}, and {_describe_interval(decision, escape)} {_describe_cap(decision, escape)}".rstrip()


def _describe_label_evidence(decision: Decision) -> str:
    estimate = decision.estimate
    if estimate.people is None:
        return "Only people's labels may decide it, and there is no random sample of them for it."
    is_decided = decision.decided_by == "labels"
    figures = get_number_format(decision).format_interval(estimate.interval if is_decided else estimate.people)
    conclusion = "which decides it, whatever the judge says" if is_decided else "which does not settle it"
    if not is_decided and estimate.people_summary and (missing_count := estimate.people_summary.missing):
        conclusion += f", with {format_count(missing_count, 'unlabelled drawn case')} at the worst"
    quantity = "the change" if decision.rule.compares else "it"
    return f"By people's labels on {format_count(estimate.labelled, 'case')}, {quantity} is {figures}, {conclusion}."


def _format_requirement(decision: Decision, escape: Escape) -> str:
    rule = decision.rule
    if rule.kind.counts:
        return f"at most {format_count(rule.limit, rule.kind.goal)}"
    if rule.quantile is not None:
        units = "trials" if decision.summary.has_trials else "cases"
        return f"{format_percent(rule.quantile)} of {units}{names.format_quantile_limit(decision.estimate, escape)}"
    better, worse = ("drop", "rise") if rule.lower_is_better else ("rise", "drop")
    limit = get_number_format(decision).format_threshold(rule.limit)
    return rule.kind.goal.format(better=better, worse=worse, limit=limit) + " from a win rate of 50%" * rule.is_lead


def _describe_interval(decision: Decision, escape: Escape) -> str:
    """Return the estimate and confidence interval of `decision`, starting in lower case."""
    rule, interval, number_format = decision.rule, decision.interval, get_number_format(decision)
    subject = names.format_subject(decision.estimate, escape)
    if rule.trials != "mean":
        quantifier = "all" if "^" in rule.trials else "one"
        trial_count = rule.trials.removeprefix("pass^").removeprefix("pass@")
        subject = f"the share of cases that pass {subject} in {quantifier} of {trial_count} trials"
    subject += names.format_scope(decision.estimate, escape)
    if rule.quantile is not None:
        subject = f"for {subject} that share"
    verb, quantity = ("changed by", "change") if rule.compares else ("is", "value")
    if rule.is_lead:
        subject, verb, quantity = f"the win rate on {subject}", "differs from 50% by", "difference"
    result = "has no estimate" if interval.estimate is None else f"{verb} {number_format.format_estimate(interval)}"
    bounds = number_format.format_range(interval) + caveats.format_guarantee_suffix(decision.estimate)
    conclusion = _INTERVAL_CONCLUSIONS[decision.evidence_state]
    owner = "The judge's long-run" if decision.criterion.is_judged else "The long-run"
    return f"{subject} {result}. {owner} {quantity} could be anywhere from {bounds}, {conclusion}."


def _describe_cap(decision: Decision, escape: Escape) -> str:
    if decision.holds_up_to_cap is None:
        return ""
    cap = NumberFormat.from_criterion(decision.criterion, escape=escape).format_value(decision.holds_up_to_cap)
    return f"That holds if no case can exceed about {cap}."


def _format_failure_count(rule: Rule, estimate: Estimate) -> str:
    min_count, max_count = rule.count_failures(estimate)
    text = format_count(min_count, rule.kind.goal)
    if max_count > min_count:
        text += f" and {format_count(max_count - min_count, 'missing case')} that may be failures"
    return text


def _join_slices(estimates: Sequence[Estimate], format_detail: Callable[[Estimate], str], escape: Escape) -> str:
    """Return the values of the first slices in `estimates`, each with its `format_detail` in parentheses."""
    items = [
        f"{names.format_slice_value(estimate.slice[1], escape)} ({format_detail(estimate)})"
        for estimate in estimates[:_MAX_LISTED_SLICES]
    ]
    if len(estimates) > _MAX_LISTED_SLICES:
        items.append(f"and {len(estimates) - _MAX_LISTED_SLICES:,} more that --json lists")
    return ", ".join(items)


def _describe_slices(decision: Decision, escape: Escape) -> str:
    rule, number_format = decision.rule, get_number_format(decision)

    def format_result(estimate: Estimate) -> str:
        if rule.kind.counts:
            return _format_failure_count(rule, estimate)
        return number_format.format_interval(estimate.interval)

    passing_count = len(find_slices_in_state(decision, State.PASS))
    sentences = [
        f"It is {'quiet' if rule.kind.is_alarm else 'met'} in {passing_count:,} of {len(decision.slices):,}"
        f"{caveats.format_guarantee_suffix(decision.estimate)}."
    ]
    if failing := find_slices_in_state(decision, State.FAIL):
        sentences.append(f"It fails in {_join_slices(failing, format_result, escape)}.")
    if undecided := find_slices_in_state(decision, State.INSUFFICIENT_EVIDENCE):
        sentences.append(f"It may or may not be met in {_join_slices(undecided, format_result, escape)}.")
    return " ".join(sentences)


def describe_guards(decision: Decision, escape: Escape) -> list[str]:
    """Return a sentence for each reason of `decision` that is about neither its interval nor an unvalidated judge."""
    sentences = (_describe_guard(reason, decision, escape) for reason in decision.reasons)
    return list(filter(None, sentences))


def _describe_guard(reason: Reason, decision: Decision, escape: Escape) -> str:
    match reason:
        case Reason.BASELINE_INCOMPLETE:
            return suite_change.describe_incomplete_baseline(decision.summary)
        case Reason.SLICE_REMOVED:
            return suite_change.describe_removed_slices(decision, escape)
        case Reason.STABLE_CASES_CHANGED:
            return "More stable cases broke than chance explains, but others were fixed, so it may be a trade-off."
        case Reason.DRIFT_DETECTED if drift := stable_alarm.find_drift(decision.estimate):
            return stable_cases.describe_drift(drift, decision.estimate.quantity, escape)
        case Reason.ORDER_NOT_BALANCED:
            return preferences.ORDER_NOT_BALANCED
        case Reason.POLICY_REQUIRES_REVIEW:
            return "The policy sends this rule to a person whatever the scores say."
        case Reason.JUDGE_FAVOURS_ONE_RUN:
            return judge.describe_human_estimate(decision.estimate)
        case Reason.PEOPLE_DISAGREE:
            return _describe_label_failure(decision)
        case Reason.MISSINGNESS_EXCEEDS_POLICY:
            return _describe_missing_fraction(decision)
        case Reason.INSUFFICIENT_SUPPORT:
            return _describe_support(decision, escape)
        case Reason.FAMILY_CORRECTION_WITHHELD:
            return f"Alone it would be decided, but its family holds it to {format_percent(decision.level)} confidence."
    return ""


def _describe_missing_fraction(decision: Decision) -> str:
    summary = decision.summary
    missing = names.format_missing_count(summary)
    if decision.rule.compares and not decision.rule.is_lead:
        missing += f" in {names.locate_missing_values(summary, is_comparison=True)}"
    return (
        f"With {missing}, {summary.unseen / summary.cases:.0%} of the suite is unscored, "
        f"and the policy allows {(decision.rule.max_missing_fraction or 0) * 100:g}%."
    )


def _describe_support(decision: Decision, escape: Escape) -> str:
    min_support = decision.rule.min_support or 0
    requirement = f"The policy asks for {min_support} scored cases"
    small_slices = [estimate for estimate, _ in decision.slices if estimate.summary.observed < min_support]
    if not small_slices:
        return f"{requirement}, not {decision.summary.observed}."
    sizes = _join_slices(small_slices, lambda estimate: str(estimate.summary.observed), escape)
    return f"{requirement} in each slice, and there are fewer in {sizes}."


def _describe_label_failure(decision: Decision) -> str:
    labels = decision.estimate.labels
    if part := decision.estimate.disputed_part:
        return f"People's labels contradict the judge on {quote_text(part)}, which is part of this total. Gate on that."
    if labels is None:
        return ""
    if decision.evidence_state is State.FAIL or (
        decision.estimate.people and not decision.rule.per and not decision.rule.kind.counts
    ):
        return f"That is the judge's view. {judge.describe_human_estimate(decision.estimate)}"
    start = f"The judge's scores pass, but people's labels on {format_count(labels.observed, 'case')}"
    if decision.rule.per:
        return f"{start} fail a slice."
    if decision.rule.kind.counts:
        return f"{start} fail it, with {format_count(labels.known.count_value(0), 'failure')}."
    return f"{start} fail it, with {get_number_format(decision).format_value(labels.mean)}."
