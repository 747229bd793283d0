"""A report as one self-contained HTML page, which has a script only if it has the text of cases."""

import msgspec
from markupsafe import Markup

from oloproof.garbage_collection import pause_garbage_collection
from oloproof.report.case_browser import build_case_browser
from oloproof.report.messages import judge
from oloproof.report.messages.cases import WORSE_CASES_HEADING
from oloproof.report.messages.patterns import PATTERNS_HEADING
from oloproof.report.page_model import ReportPage
from oloproof.report.renderers.templating import render_scripted_page, render_template
from oloproof.report.report_data import ReportData
from oloproof.safe_text import escape_json_controls


def render_report(report: ReportData) -> str:
    context = {
        "page": ReportPage(report),
        "report": report,
        "judge_messages": judge,
        "worse_cases_heading": WORSE_CASES_HEADING,
        "patterns_heading": PATTERNS_HEADING,
    }
    if not report.case_details:
        return render_template("report.html", **context)
    with pause_garbage_collection():
        browser = build_case_browser(report)
    # Without `<`, no text can end the element that holds the data.
    data = escape_json_controls(msgspec.json.encode(browser.data).decode()).replace("<", "\\u003c")
    return render_scripted_page("report.html", "cases.js", case_notes=browser.notes, case_data=Markup(data), **context)
