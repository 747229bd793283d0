"""The result of `compare_evaluators`."""

from dataclasses import dataclass

from oloproof.model.judge import JudgeDifference
from oloproof.report.messages import judge
from oloproof.report.messages.names import format_sample_size
from oloproof.report.number_format import NumberFormat
from oloproof.report.renderers import json_document
from oloproof.report.renderers.json_encoding import Document
from oloproof.report.renderers.terminal_layout import align_columns, wrap_sentences
from oloproof.safe_text import escape_controls

_POINTS = NumberFormat(decimals=1, is_percent=True, is_signed=True)


@dataclass(frozen=True)
class JudgeComparison:
    """Several `judges` on the same labels. Each after the first has its paired change in agreement from that one."""

    judges: tuple[JudgeDifference, ...]

    def to_dict(self) -> Document:
        """Return the document that `--json` prints."""
        return json_document.serialize_judge_comparison(self.judges)

    def to_text(self) -> str:
        """Return the text that the command prints."""
        first = self.judges[0]
        sides = list(first.check.winner_recalls)
        headings = [f"{side} wins" for side in sides] or ["catches", "passes"]
        rows: list[tuple[str, ...]] = [("evaluator", "agreement", "change", *headings, "thresholds")]
        for item in self.judges:
            shares = [item.check.winner_recalls.get(side) for side in sides] or item.check.get_recalls(item.criterion)
            recalls = map(judge.format_share, shares)
            change = _POINTS.format_interval(item.change) if item.change else ""
            outcome = "not met" if item.check.shortfalls else "met"
            rows.append((_format_name(item), judge.format_agreement(item.check), change, *recalls, outcome))
        cases = format_sample_size(first.check.labelled, first.check.groups, "labelled case")
        answers = [line for item in self.judges[1:] for line in wrap_sentences(_describe_change(item, first))]
        return "\n".join([*answers, "", f"On the same {cases}:", *align_columns(rows, "  ")])

    def __str__(self) -> str:
        return self.to_text()


def _format_name(item: JudgeDifference) -> str:
    return f"{escape_controls(item.criterion.name)} ({item.criterion.evaluator_id})"


def _describe_change(item: JudgeDifference, first: JudgeDifference) -> str:
    assert item.change is not None
    name, first_name, change = _format_name(item), _format_name(first), _POINTS.format_interval(item.change)
    if item.change.upper < 0 or item.change.lower > 0:
        verdict = "worse" if item.change.upper < 0 else "better"
        return f"{name} is {verdict} than {first_name}: its agreement with people differs by {change}."
    return f"These labels cannot tell {name} from {first_name}: its agreement with people differs by {change}."
