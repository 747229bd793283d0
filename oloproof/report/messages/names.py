"""Short phrases that name measures, slices and counts."""

from collections.abc import Iterable, Sequence

from oloproof.model.estimate import Estimate
from oloproof.model.results import Decision
from oloproof.model.summary import SampleSummary
from oloproof.report.number_format import Escape, NumberFormat
from oloproof.safe_text import format_count

_MAX_JOINED_NAMES = 3
_MAX_LISTED_ITEMS = 10
_COUNT_REDUCER_NAMES = {"pass^all": "passing in every trial", "pass@all": "passing in at least one trial"}
STATISTIC_NAMES = {"precision": "precision", "recall": "recall", "f1": "F1", "macro_f1": "macro-F1"}


def join_names(names: Iterable[str]) -> str:
    """Return the distinct `names` as `a`, `a and b`, or `a, b, c and 4 more`."""
    items = list(dict.fromkeys(names))
    if len(items) > _MAX_JOINED_NAMES:
        items = [*items[:_MAX_JOINED_NAMES], f"{len(items) - _MAX_JOINED_NAMES:,} more"]
    if len(items) <= 1:
        return "".join(items)
    return f"{', '.join(items[:-1])} and {items[-1]}"


def join_items(items: Sequence[str], total_count: int) -> str:
    """Join the first of `items`, and say how many of `total_count` are left out."""
    text = ", ".join(items[:_MAX_LISTED_ITEMS])
    return f"{text} and {total_count - _MAX_LISTED_ITEMS:,} more" if total_count > _MAX_LISTED_ITEMS else text


def format_slice_value(value: str, escape: Escape) -> str:
    return escape(value) or "(empty)"


def format_slice(name: str, value: str, escape: Escape) -> str:
    return f"{escape(name)} is {format_slice_value(value, escape)}"


def format_scope(estimate: Estimate, escape: Escape) -> str:
    """Return the `where` and `average_over` of `estimate` as a suffix for a name; empty if it has neither."""
    measure, scope = estimate.spec, ""
    if measure.where:
        scope += " where " + " and ".join(format_slice(name, value, escape) for name, value in measure.where)
    if measure.average_over:
        scope += f" averaged over {escape(measure.average_over)}"
    return scope


def format_quantile_limit(estimate: Estimate, escape: Escape) -> str:
    """Return text such as " at or under 2 s" to follow a criterion's name, or "" if `estimate` has no such limit."""
    limit = estimate.spec.at_most
    if limit is None:
        return ""
    return f" at or under {NumberFormat.from_criterion(estimate.criterion, escape=escape).format_threshold(limit)}"


def format_subject(estimate: Estimate, escape: Escape) -> str:
    """Return the name of the criterion of `estimate`, or of the statistic that it measures in its place."""
    statistic = estimate.spec.class_statistic
    if statistic is None:
        return escape(estimate.criterion.name)
    name = STATISTIC_NAMES[statistic.name]
    return name if statistic.class_name is None else f"{name} of {escape(statistic.class_name)}"


def format_measure(estimate: Estimate, escape: Escape, trials: str | None = None) -> str:
    """Return the criterion's name, with whatever distinguishes `estimate` from its plain mean.

    `trials` replaces the measure's own reduction of trials, such as `pass^3`.
    """
    trials = trials or estimate.spec.trials
    name = format_subject(estimate, escape)
    if trials in _COUNT_REDUCER_NAMES:
        name += f" ({_COUNT_REDUCER_NAMES[trials]})" if estimate.summary.has_trials else ""
    elif trials != "mean":
        name += f" ({trials})"
    return name + format_quantile_limit(estimate, escape) + format_scope(estimate, escape)


def format_rule_measure(decision: Decision, escape: Escape) -> str:
    """Return what the rule of `decision` measures, in the policy's terms."""
    rule = decision.rule
    name = format_measure(decision.estimate, escape, rule.trials)
    return f"{name} per {escape(rule.per)}" if rule.per else name


def format_sample_size(case_count: int, group_count: int | None, noun: str = "case") -> str:
    """Return `100 cases`, or `100 cases in 10 groups`."""
    cases = format_count(case_count, noun)
    return f"{cases} in {format_count(group_count, 'group')}" if group_count else cases


def list_counts(estimate: Estimate) -> list[str]:
    """Return the counts that follow an interval, such as `150 paired`. An arrow leads from baseline to candidate."""
    summary, counts = estimate.summary, []
    if summary.groups:
        counts.append(format_sample_size(summary.cases, summary.groups))
    counts.append(f"{summary.observed} {'paired' if estimate.spec.statistic == 'change' else 'observed'}")
    counts += [f"{summary.missing} missing", f"{summary.excluded} excluded"]
    if summary.added:
        counts.append(f"{summary.added} added")
    if summary.retired:
        counts.append(f"{summary.retired} retired")
    if summary.waived.count:
        counts.append(f"{summary.waived.count} waived")
    if summary.has_trials:
        trials_per_case = " → ".join(dict.fromkeys(str(trials.expected) for trials in summary.trials))
        counts += [f"{trials_per_case} trials each", f"{format_count(summary.missing_trials, 'trial')} missing"]
        if not estimate.criterion.is_amount:
            counts.append(" → ".join(str(trials.flaky) for trials in summary.trials) + " flaky")
    return counts


def format_missing_count(summary: SampleSummary) -> str:
    """Return `3 missing cases`, or where cases have trials, `3 missing trials`."""
    if summary.has_trials or not summary.missing:
        return format_count(summary.missing_trials, "missing trial")
    return format_count(summary.missing, "missing case")


def locate_missing_values(summary: SampleSummary, is_comparison: bool) -> str:
    """Return which run lacks the missing values: `the baseline`, `the candidate`, `both runs` or `the run`."""
    if len(summary.trials) < 2:
        return "the candidate" if is_comparison else "the run"
    in_baseline, in_candidate = (trials.missing > 0 for trials in summary.trials)
    if in_baseline and in_candidate:
        return "both runs"
    return "the baseline" if in_baseline else "the candidate"
