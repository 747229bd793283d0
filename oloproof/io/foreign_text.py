"""Recognizing text that is neither delimited rows nor JSON, so that the error names the real cause."""

import re

from oloproof.io.error_collector import ErrorCollector

_HEAD_BYTES = 1 << 16
_JSON_LINE = re.compile(rb'^(?![^\n]*\t)(?:\[\s*)?\{\s*"[^"\n]+"\s*:', re.MULTILINE)
_PROMPTFOO_HEADER = re.compile(rb'[^\n]*,"?\[[^\]\n]+\] |(?:\xef\xbb\xbf)?"?\[[^\]\n]+\] ')
_PROMPTFOO_RESULT = re.compile(rb'(^|,)"?\[(PASS|FAIL|ERROR)\]|,Named Scores,', re.MULTILINE)


def reject_foreign_text(head: bytes, errors: ErrorCollector) -> None:
    """Raise InputError if `head`, which does not start as JSON, is promptfoo's CSV or has JSON below other text."""
    head = head[:_HEAD_BYTES]
    if _PROMPTFOO_HEADER.match(head) and _PROMPTFOO_RESULT.search(head):
        errors.stop(
            0,
            "is promptfoo's CSV, which lacks the assertions behind each result. Export its JSON instead, with "
            "`promptfoo eval --output results.json`, and give that file.",
            code="wrong_format",
        )
    if json_match := _JSON_LINE.search(head):
        json_line = head.count(b"\n", 0, json_match.start()) + 1
        errors.stop(
            head.count(b"\n", 0, len(head) - len(head.lstrip())) + 1,
            f"is not JSON, but JSON starts on line {json_line}. Delete the text above that line, and write logs to "
            "another file.",
            code="invalid_json",
        )
