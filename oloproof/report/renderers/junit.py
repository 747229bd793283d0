"""The decisions as JUnit XML: a suite for each candidate, and a test for each rule."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from oloproof.report.report_data import ReportData
from oloproof.report.sections import Outcome, Section
from oloproof.report.view_model import ReportView
from oloproof.safe_text import escape_controls

# XML forbids these two characters, besides those that `escape_controls` escapes.
_XML_ESCAPES = {0xFFFE: "\\ufffe", 0xFFFF: "\\uffff"}
_TAGS_BY_COUNT_ATTRIBUTE = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def render_report(report: ReportData) -> str:
    """Return XML in which a test fails if its rule makes the gate block, and is skipped if it is otherwise unmet."""
    view = ReportView(report, escape_controls)
    root = Element("testsuites", name="oloproof")
    if report.gate:
        for section in view.sections:
            _add_suite(root, view, section)
    for element in (root, *root):
        for attribute, tag in _TAGS_BY_COUNT_ATTRIBUTE.items():
            element.set(attribute, str(len(element.findall(f".//{tag}"))))
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, "unicode")}\n'.translate(_XML_ESCAPES)


def _add_suite(root: Element, view: ReportView, section: Section) -> None:
    suite, class_name = SubElement(root, "testsuite", name=section.name), f"oloproof.{section.name}"
    for outcome in section.outcomes:
        if outcome.decision is None:  # No rule applies to this run.
            continue
        _add_result(SubElement(suite, "testcase", classname=class_name, name=outcome.subject), outcome)
    for rule in view.report.not_applied:
        test_case = SubElement(suite, "testcase", classname=class_name, name=escape_controls(rule.id))
        SubElement(test_case, "skipped", message="Not applied, because it compares two runs.")
    notes = [*section.notes, *view.waiver_notes, *view.assumptions, *view.report.list_notes()]
    if view.suggested_waivers:
        notes += [view.waiver_heading, *view.suggested_waivers]
    SubElement(suite, "system-out").text = "\n".join([view.headline, view.gate_line, *notes])


def _add_result(test_case: Element, outcome: Outcome) -> None:
    decision = outcome.decision
    assert decision is not None
    message = f"{outcome.verdict}. {outcome.explanation[0]}"
    lines = (
        *outcome.explanation,
        outcome.judge_note,
        outcome.worst_cases,
        *(f"Next: {command}" for command in outcome.commands),
        f"{decision.action} {decision.state}: {', '.join(decision.reasons)}",
    )
    details = "\n".join(filter(None, lines))
    if outcome.is_blocking:
        SubElement(test_case, "failure", message=message, type=str(decision.state)).text = details
        return
    if outcome.needs_attention:
        SubElement(test_case, "skipped", message=f"Warning: {message}")
    SubElement(test_case, "system-out").text = details
