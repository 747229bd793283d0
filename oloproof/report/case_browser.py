"""The view model of the case browser: the data that `templates/cases.js` displays."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from oloproof.model.case_content import CASE_STATUSES, MAX_PAGE_CASES, CaseDetails, TrialText
from oloproof.model.columns import SLICE_PREFIX
from oloproof.model.criterion import Criterion
from oloproof.report.number_format import NumberFormat, format_case_value
from oloproof.report.report_data import ReportData
from oloproof.safe_text import escape_controls, format_count

MAX_TEXT_LENGTH = 20_000
MAX_PAGE_TEXT_LENGTH = 30_000_000
"""The characters of cases' text in one page, over all its candidates."""

_ValueFormat = Callable[[float], str]


@dataclass(frozen=True)
class CaseBrowser:
    """The `data` of the script, and `notes` on what it lacks."""

    data: dict[str, Any]
    notes: list[str]


def build_case_browser(report: ReportData) -> CaseBrowser:
    runs, notes = [], []
    for details in report.case_details:
        builder = _RunBuilder(report, details)
        runs.append(builder.build_run(MAX_PAGE_TEXT_LENGTH // len(report.case_details)))
        prefix = f"{escape_controls(builder.run.name)}: " if report.is_batch else ""
        notes += [prefix + note for note in builder.list_notes(len(runs[-1]["cases"]))]
    return CaseBrowser({"statuses": CASE_STATUSES, "runs": runs}, notes)


def _create_value_format(criterion: Criterion) -> _ValueFormat:
    if criterion.is_amount:
        return cache(NumberFormat.from_criterion(criterion).format_value)
    return cache(partial(format_case_value, criterion))


class _RunBuilder:
    """Converts the `details` of one candidate, and counts the text that it keeps and truncates."""

    def __init__(self, report: ReportData, details: CaseDetails) -> None:
        comparison = report.find_comparison(details.position)
        self.run = report.runs[details.position]
        self._baseline = comparison.baseline if comparison else None
        self._details = details
        self._criteria = dict(self.run.run.criteria)
        if comparison:
            self._criteria = {change.criterion.name: change.criterion for change in comparison.differences}
        self._formats = {name: _create_value_format(criterion) for name, criterion in self._criteria.items()}
        self._text_length = self._truncated_count = 0

    def build_run(self, max_text_length: int) -> dict[str, Any]:
        """Return the run with its cases in order, up to the one at which their text passes `max_text_length`."""
        details, rows = self._details, self._details.rows
        slice_columns = [name for name in rows.columns if name.startswith(SLICE_PREFIX)]
        scores: dict[str, dict[str, Any]] = {}
        fields = rows.select(
            "case_id", "criterion", "before", "after", "status", "on_main", "before_quality", "after_quality"
        )
        for case_id, name, before, after, status, on_main, before_quality, quality in fields.iter_rows():
            change = None if before_quality is None or quality is None else quality - before_quality
            before_text, after_text = self._format_value(name, before), self._format_value(name, after)
            scores.setdefault(case_id, {})[name] = before_text, after_text, status, on_main, quality, change
        cases = []
        attributes = (
            rows.select("case_id", "case_status", *slice_columns).group_by("case_id", maintain_order=True).max()
        )
        for case_id, status, *slice_values in attributes.iter_rows():
            if self._text_length > max_text_length:
                break
            before, after = details.baseline_texts.get(case_id, ()), details.candidate_texts.get(case_id, ())
            if (
                before
                and after
                and (before[0].question, before[0].reference) == (after[0].question, after[0].reference)
            ):
                before = [trial._replace(question="", reference="") for trial in before]
            cases.append(
                {
                    "id": case_id,
                    "status": status,
                    "slices": slice_values,
                    "scores": scores[case_id],
                    "before": self._convert_trials(before),
                    "after": self._convert_trials(after),
                }
            )
        return {
            "name": self.run.name,
            "baseline": self._baseline.name if self._baseline else None,
            "criteria": [{"name": name, "isAmount": item.is_amount} for name, item in self._criteria.items()],
            "slices": [name.removeprefix(SLICE_PREFIX) for name in slice_columns],
            "patterns": [pattern.case_ids for pattern in details.patterns],
            "cases": cases,
        }

    def list_notes(self, listed_count: int) -> list[str]:
        """Return what is left out of a run of which `build_run` gave `listed_count` cases."""
        details, notes = self._details, []
        if listed_count < details.case_count:
            notes.append(
                f"The last {details.case_count - listed_count:,} of {details.case_count:,} cases are left out, since a "
                f"page holds {MAX_PAGE_CASES:,} cases and {MAX_PAGE_TEXT_LENGTH:,} characters. "
                "oloproof cases --with lists them all."
            )
        if self._truncated_count:
            notes.append(f"Cut at {MAX_TEXT_LENGTH:,} characters: {format_count(self._truncated_count, 'text')}.")
        if self._baseline and not details.baseline_texts:
            notes.append("To see the baseline's answers too, add --with for its export.")
        if not details.candidate_texts:
            notes.append("To see the candidate's answers too, add --with for its export.")
        return notes

    def _format_value(self, criterion_name: str, value: float | None) -> str | None:
        return None if value is None else self._formats[criterion_name](value)

    def _convert_trials(self, trials: Sequence[TrialText]) -> list[dict[str, Any]]:
        return [
            {
                "trial": trial.trial,
                "question": self._truncate_text(trial.question),
                "answer": self._truncate_text(trial.answer),
                "baselineAnswer": self._truncate_text(trial.baseline_answer),
                "reference": self._truncate_text(trial.reference),
                "error": self._truncate_text(trial.error),
                "reasons": {name: self._truncate_text(text) for name, text in trial.reasons.items()},
                "values": {
                    name: self._format_value(name, value)
                    for name, value in trial.values.items()
                    if name in self._formats
                },
            }
            for trial in trials
        ]

    def _truncate_text(self, text: str) -> str:
        if len(text) > MAX_TEXT_LENGTH:
            self._truncated_count += 1
            text = f"{text[:MAX_TEXT_LENGTH]}\n[{len(text) - MAX_TEXT_LENGTH:,} more characters]"
        self._text_length += len(text)
        return text
