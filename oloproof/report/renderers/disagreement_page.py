"""A validation as a page that shows each disagreement with its text."""

from oloproof.report.judge_data import ValidationData
from oloproof.report.messages import judge, validation_advice
from oloproof.report.number_format import format_case_value
from oloproof.report.renderers.templating import render_template


def render_validation(validation: ValidationData) -> str:
    return render_template(
        "disagreements.html",
        validation=validation,
        judge_messages=judge,
        shortfalls=validation_advice.describe_shortfalls(validation.check),
        format_value=lambda value: format_case_value(validation.criterion, value),
    )
