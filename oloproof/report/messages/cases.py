"""The cases that changed between two runs."""

from oloproof.model.estimate import Estimate
from oloproof.model.summary import CaseChange
from oloproof.report.messages import stable_cases
from oloproof.report.number_format import Escape, format_case_value
from oloproof.safe_text import format_count

WORSE_CASES_HEADING = "Cases that got worse"


def list_worst_cases(change: Estimate, lower_is_better: bool, escape: Escape) -> list[tuple[str, str, str]]:
    """Return the id, and the values before and after, of the few cases of `change` that got worst."""
    summary = change.summary.change
    if summary is None:
        return []
    worst_cases = summary.rises if lower_is_better else summary.drops
    if summary.history:
        paired = [case for case in summary.history.worse if case.before is not None][: len(worst_cases)]
        worst_cases = tuple(CaseChange(case.case_id, case.before or 0.0, case.after or 0.0) for case in paired)
    return [
        (
            escape(case.case_id),
            format_case_value(change.quantity, case.before, escape),
            format_case_value(change.quantity, case.after, escape),
        )
        for case in worst_cases
    ]


def describe_worst_cases(change: Estimate, lower_is_better: bool, escape: Escape) -> str:
    """Return how many cases rose and fell, and which got worst; empty if none got worse."""
    summary, worst_cases = change.summary.change, list_worst_cases(change, lower_is_better, escape)
    history = change.summary.history
    if history and (history.test.broken_count or history.is_verdict) and history.test.run_count > 1:
        return stable_cases.describe_cases(history, escape)
    if summary is None or not worst_cases:
        return ""
    if change.spec.is_lead:
        case_ids = ", ".join(case_id for case_id, _, _ in worst_cases)
        return f"The candidate lost {format_count(summary.fell, 'case')}, such as {case_ids}."
    examples = ", ".join(f"{case_id} ({before} to {after})" for case_id, before, after in worst_cases)
    direction = "rises" if lower_is_better else "drops"
    return f"{format_count(summary.rose, 'case')} rose and {summary.fell:,} fell. Largest {direction}: {examples}."
