"""A report as a comment for a pull request."""

from oloproof.report.messages.cases import WORSE_CASES_HEADING
from oloproof.report.messages.patterns import PATTERNS_HEADING
from oloproof.report.renderers.markdown_truncation import MarkdownBlock, fit_comment, format_table
from oloproof.report.report_data import ReportData
from oloproof.report.sections import Outcome
from oloproof.report.view_model import ReportView
from oloproof.safe_text import escape_markdown

_MAX_NAME_LENGTH = 128
_MAX_LISTED_RUNS = 10


def escape_name(name: str) -> str:
    """Escape and shorten `name`, so that the opening, which is never truncated, fits whatever the names are."""
    return escape_markdown(name if len(name) <= _MAX_NAME_LENGTH else f"{name[:_MAX_NAME_LENGTH]}…")


def render_report(report: ReportData) -> str:
    view = ReportView(report, escape_name)
    is_allowed = report.gate is not None and report.gate.action != "BLOCK"
    rules = [_format_outcome(outcome) for outcome in (*view.blocking, *view.warnings, *view.passing)]
    worst_cases = [f"- **{name}**: {sentence}" for name, sentence in view.worst_cases]
    blocks = [
        MarkdownBlock("", "rules", rules),
        MarkdownBlock(PATTERNS_HEADING, "patterns", [f"- {text}" for text in view.top_patterns]),
        MarkdownBlock(WORSE_CASES_HEADING, "lists of cases", worst_cases),
    ]
    if view.suggested_waivers:
        # An indented block shows its text as it is, and has no fence that an id could close.
        snippet = "\n".join(f"    {line}" for line in view.suggested_waivers)
        blocks.append(MarkdownBlock("", "suggested waivers", [f"{view.waiver_heading}\n\n{snippet}"]))
    blocks.append(MarkdownBlock("Waivers", "waivers", [f"- {escape_markdown(note)}" for note in view.waiver_notes]))
    if report.ranking:
        blocks.append(MarkdownBlock.from_table("Ranking", "ranked runs", view.ranking_table))
    blocks += [
        MarkdownBlock("", "tables of slices", _format_slice_tables(view)),
        MarkdownBlock("", "notes", _format_notes(view)),
        MarkdownBlock("Can you trust the judge?", "judges", _format_judges(view), is_collapsed=is_allowed),
        MarkdownBlock.from_table("Figures", "rows of figures", _build_figure_table(view), is_collapsed=is_allowed),
    ]
    opening = f"### {view.question}\n\n{view.headline}"
    if view.gate_line:
        opening += f"\n\n**{view.gate_line}**"
    return fit_comment(opening, blocks, _format_footer(view))


def _format_outcome(outcome: Outcome) -> str:
    verdict = outcome.verdict
    if outcome.needs_attention:
        verdict += ", which blocks" if outcome.is_blocking else ", not blocking"
    if outcome.decision:
        verdict += f" (`{outcome.decision.state}`: `{'`, `'.join(outcome.decision.reasons)}`)"
    return f"- **{outcome.subject}**{outcome.run_suffix}: {verdict}. {' '.join(outcome.explanation)}"


def _format_slice_tables(view: ReportView) -> list[str]:
    return [
        "\n".join([f"##### {table.heading}{section.run_suffix}", "", *format_table(table.rows), "", table.overflow, ""])
        for section in view.sections
        for table in section.tables
    ]


def _format_notes(view: ReportView) -> list[str]:
    notes = [
        view.winners_text,
        *(note.text for note in view.judge_notes),
        *view.section_notes,
        view.not_applied_text,
        *map(escape_markdown, view.report.list_notes()),
    ]
    return [f"{note}\n" for note in notes if note]


def _format_judges(view: ReportView) -> list[str]:
    return [
        f"- **{card.name}**: {' '.join([card.summary, *card.human_estimates])}"
        for card in view.judge_cards
        if card.status.check or card.human_estimates
    ]


def _build_figure_table(view: ReportView) -> list[list[str]]:
    value_headings = ["Before", "After", "Difference"] if view.is_comparison else ["Estimate"]
    table = [["Candidate", "Criterion", *value_headings, "Interval", "Cases"]]
    for section in view.sections:
        for row in section.rows:
            counts = ", ".join(row.counts)
            table.append([section.name, row.name, *row.paired_means, row.estimate_text, row.bounds_text, counts])
    return table if view.is_batch else [cells[1:] for cells in table]


def _format_footer(view: ReportView) -> str:
    runs = view.report.runs
    run_ids = ", ".join(f"`{run.id}`" for run in runs[:_MAX_LISTED_RUNS])
    if len(runs) > _MAX_LISTED_RUNS:
        run_ids += f" and {len(runs) - _MAX_LISTED_RUNS:,} more"
    sentences = [f"oloproof: {view.title}, with {view.confidence_text}.", *view.assumptions, f"Runs: {run_ids}."]
    return f"<sub>{' '.join(sentences)}</sub>"
