"""A report or a plan as terminal text."""

from oloproof.report.messages import caveats, decisions, names, plan
from oloproof.report.messages.cases import WORSE_CASES_HEADING
from oloproof.report.messages.patterns import PATTERNS_HEADING
from oloproof.report.number_format import NumberFormat, format_percent
from oloproof.report.renderers.terminal_layout import align_columns, wrap_sentences
from oloproof.report.report_data import ReportData
from oloproof.report.sections import Outcome, Section
from oloproof.report.view_model import ReportView
from oloproof.safe_text import escape_controls, format_count

_INDENT = "  "

_Block = list[str]
"""Consecutive lines. A blank line separates one block from the next."""


def render_report(report: ReportData, with_notes: bool) -> str:
    view = ReportView(report, escape_controls)
    blocks = _format_opening(view)
    blocks += [_format_outcome(outcome, " (not blocking)") for outcome in view.warnings]
    for note in view.judge_notes:
        blocks.append([*wrap_sentences(note.text), *(f"{_INDENT}Next: {command}" for command in note.commands)])
    blocks.append(_format_passing_rules(view))
    overview = [f"Showing {view.title}, with {view.confidence_text}."]
    if view.is_batch:
        blocks.append(overview)
        if report.ranking:
            blocks.append(align_columns(view.ranking_table))
        for section in view.sections:
            blocks += _format_section(section, [f"Candidate {section.name}"])
    else:
        blocks += _format_section(view.sections[0], overview)
    blocks += _format_assumptions(view)
    if with_notes:
        blocks.append(_format_notes(view))
    return _join_blocks(blocks)


def render_recording(report: ReportData, tag: str, is_repeat: bool) -> str:
    view, blocks = ReportView(report, escape_controls), []
    for run in report.runs:
        cases = format_count(run.cases, "case")
        verb = "Already recorded" if is_repeat else "Recorded"
        lines = [f"{verb} {run.origin} as the baseline {escape_controls(tag)}: {cases}, {run.id}."]
        for mean in run.metrics:
            value = NumberFormat.from_criterion(mean.criterion).format_value(mean.summary.mean)
            missing = f", {names.format_missing_count(mean.summary)}" if mean.summary.unseen else ""
            lines.append(f"{_INDENT}{escape_controls(mean.criterion.name)}: {value}{missing}")
        blocks.append(lines)
    return _join_blocks([*blocks, _format_notes(view)])


def _format_assumptions(view: ReportView) -> list[_Block]:
    return [wrap_sentences(assumption) for assumption in view.assumptions]


def _format_notes(view: ReportView) -> _Block:
    return [f"Note: {note}" for note in view.report.list_notes()]


def render_failure(report: ReportData) -> str:
    """Return the message of a failed test: the headline, the blocking rules and the cases that got worse."""
    view = ReportView(report, escape_controls)
    return _join_blocks([*_format_opening(view), *_format_assumptions(view), _format_notes(view)])


def render_plan(report: ReportData) -> str:
    view = ReportView(report, escape_controls)
    default_level = report.comparisons[0].confidence_level if report.comparisons else report.confidence_level
    blocks = [[f"Planning for {view.title}, with {view.confidence_text}."]]
    for section in view.sections:
        for decision in section.decisions:
            verdict = decisions.format_verdict(decision)
            if decision.level != default_level:
                verdict += f" (at {format_percent(decision.level)} for its family)"
            paragraphs = (
                decisions.describe_evidence(decision, escape_controls),
                caveats.describe_like_these_outcome(decision),
                plan.describe_plan(decision),
                plan.describe_sensitivity(decision),
                plan.describe_label_counts(decision),
            )
            lines = [line for paragraph in paragraphs for line in wrap_sentences(paragraph, indent=_INDENT)]
            blocks.append([f"Rule {escape_controls(decision.rule.id)}{section.run_suffix}: {verdict}.", *lines])
    if view.not_applied_text:
        blocks[-1].append(view.not_applied_text)
    return _join_blocks([*blocks, *_format_assumptions(view)])


def _join_blocks(blocks: list[_Block]) -> str:
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _format_opening(view: ReportView) -> list[_Block]:
    # The headline is not wrapped, so that a script can take the first line as the whole answer.
    blocks = [list(filter(None, (view.headline, view.gate_line, view.winners_text)))]
    if view.top_patterns:
        # A quotation is not wrapped, so that it can be searched for.
        blocks.append([PATTERNS_HEADING, *(_INDENT + text for text in view.top_patterns)])
    blocks += [_format_outcome(outcome) for outcome in view.blocking]
    if view.worst_cases:
        lines = [WORSE_CASES_HEADING]
        for name, sentence in view.worst_cases:
            lines += wrap_sentences(f"{name}:", sentence, indent=_INDENT)
        blocks.append(lines)
    if view.suggested_waivers:
        blocks.append([view.waiver_heading, *view.suggested_waivers])
    return [*blocks, view.waiver_notes]


def _format_outcome(outcome: Outcome, verdict_suffix: str = "") -> _Block:
    lines = [f"Rule {outcome.subject}{outcome.run_suffix}: {outcome.verdict}{verdict_suffix}."]
    for paragraph in outcome.explanation:
        lines += wrap_sentences(paragraph, indent=_INDENT)
    return [*lines, *(f"{_INDENT}Next: {command}" for command in outcome.commands)]


def _format_passing_rules(view: ReportView) -> _Block:
    lines = []
    if view.report.gate:
        for outcome in view.passing:
            lines.append(f"Rule {outcome.subject}{outcome.run_suffix}: {outcome.verdict}. {outcome.explanation[0]}")
    if view.not_applied_text:
        lines.append(view.not_applied_text)
    return lines


def _format_section(section: Section, heading: _Block) -> list[_Block]:
    lines = list(heading)
    for row in section.rows:
        fields = [f"{row.name}: {row.estimate_text} {row.bounds_text}"]
        if row.paired_means and row.estimate.quantity.is_amount:
            fields.append(" → ".join(row.paired_means))
        lines.append(" · ".join([*fields, *row.counts]))
        lines += wrap_sentences(row.human_estimate_text, indent=_INDENT)
    blocks = [[*lines, *section.notes]]
    for table in section.tables:
        overflow = wrap_sentences(table.overflow, indent=_INDENT)
        blocks.append([table.heading, *align_columns(table.rows, _INDENT), *overflow])
    return [*blocks, _format_decisions(section)]


def _format_decisions(section: Section) -> _Block:
    """Return the `Decisions` block: each rule's id, metric, kind, state and reason codes."""
    lines = []
    for decision in section.decisions:
        rule = decision.rule
        cells = (rule.id, rule.metric, rule.kind.name, decision.state, ", ".join(decision.reasons))
        lines.append(_INDENT + "  ".join(map(escape_controls, cells)))
    return ["Decisions", *lines] if lines else []
