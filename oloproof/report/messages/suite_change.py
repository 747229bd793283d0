"""Sentences about the cases and slices that only one of two runs has."""

from collections.abc import Sequence

from oloproof.model.estimate import Estimate
from oloproof.model.results import Decision
from oloproof.model.summary import SampleSummary
from oloproof.report.messages import names
from oloproof.report.number_format import Escape, NumberFormat
from oloproof.safe_text import format_count


def describe_suite_changes(changes: Sequence[Estimate], escape: Escape) -> list[str]:
    """Return one note on the added cases of `changes`, with their means, and one for each set of retired cases."""
    notes = []
    if with_added_cases := [change for change in changes if change.summary.added > _count_edited(change.summary)]:
        added_count = max(change.summary.added for change in with_added_cases)
        means = names.join_items(
            [_format_added_mean(change, escape) for change in with_added_cases], len(with_added_cases)
        )
        notes.append(
            f"Added, so not compared: {format_count(added_count, 'case')}. On these the candidate has {means}."
        )
    retired_notes = (_describe_retired_cases(change.summary, escape) for change in changes)
    edited_notes = (_describe_edited_cases(change.summary, escape) for change in changes)
    return [*notes, *dict.fromkeys(filter(None, (*retired_notes, *edited_notes)))]


def _count_edited(summary: SampleSummary) -> int:
    return summary.suite_change.edited_count if summary.suite_change else 0


def is_mostly_edited(summary: SampleSummary) -> bool:
    """Return whether edited cases, which are missing from each run in turn, are most of the missing cases."""
    return not summary.retired and 4 * _count_edited(summary) > summary.missing


def format_lost_cases(summaries: Sequence[SampleSummary]) -> str:
    """Return what the candidate did to the baseline's cases, such as `lacks 2 cases and edits 1 case`."""
    retired_count = max(summary.retired - _count_edited(summary) for summary in summaries)
    edited_count = max(map(_count_edited, summaries))
    counts = {"lacks": retired_count, "edits": edited_count}
    return " and ".join(f"{verb} {format_count(count, 'case')}" for verb, count in counts.items() if count > 0)


def _describe_edited_cases(summary: SampleSummary, escape: Escape) -> str:
    change = summary.suite_change
    if change is None or not change.edited_count:
        return ""
    case_ids = names.join_items([escape(case_id) for case_id in change.edited_ids], change.edited_count)
    cases = format_count(change.edited_count, "case")
    return f"Edited, so not compared: {cases} with another question or reference ({case_ids})."


def _format_added_mean(change: Estimate, escape: Escape) -> str:
    suite_change = change.summary.suite_change
    number_format = NumberFormat.from_criterion(change.quantity, escape=escape)
    mean = number_format.format_value(suite_change.added_mean if suite_change else None)
    return f"{names.format_measure(change, escape)} {mean}"


def _describe_retired_cases(summary: SampleSummary, escape: Escape) -> str:
    retired_count = summary.retired - _count_edited(summary)
    if retired_count <= 0 or summary.suite_change is None:
        return ""
    case_ids = names.join_items([escape(case_id) for case_id in summary.suite_change.retired_ids], retired_count)
    return f"Retired, so not compared: {format_count(retired_count, 'case')} that only the baseline has ({case_ids})."


def describe_removed_slices(decision: Decision, escape: Escape) -> str:
    if not decision.removed_slices:
        waived_slices = names.join_names(map(escape, decision.summary.waived.slices))
        return f"A waiver accepts that the candidate lacks cases of {waived_slices}."
    losses = [
        f"{removed.removed_count:,} of the {format_count(removed.baseline_count, 'case')} where "
        + names.format_slice(removed.name, removed.value, escape)
        for removed in decision.removed_slices
    ]
    return (
        f"The candidate lacks {names.join_items(losses, len(losses))}. "
        "Restore them, or if the removal is intended, waive the slice."
    )


def describe_incomplete_baseline(summary: SampleSummary) -> str:
    change = summary.suite_change
    if change is None:
        return ""
    return (
        f"The baseline has {format_count(change.baseline_count, 'case')} and the candidate {change.candidate_count:,}, "
        "so most of the candidate was compared with nothing. Run the baseline again on the whole suite."
    )
