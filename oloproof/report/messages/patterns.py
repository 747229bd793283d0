"""What the failures of a comparison share."""

from oloproof.model.case_content import FailurePattern
from oloproof.report.number_format import Escape

PATTERNS_HEADING = "What the failures share"
_MAX_QUOTE_LENGTH = 120


def describe_pattern(pattern: FailurePattern, escape: Escape) -> str:
    """Return a sentence or two on `pattern`, with its value on one line, shortened, and passed through `escape`."""
    value = " ".join(pattern.value.split())
    value = escape(value if len(value) <= _MAX_QUOTE_LENGTH else f"{value[:_MAX_QUOTE_LENGTH]}…")
    count, others = len(pattern.case_ids), f"{pattern.other_matches:,} of {pattern.other_count:,}"
    if pattern.criterion is None:
        predicate = f'give the same {pattern.kind}: "{value}"' if pattern.value else "give an empty answer"
        return (
            f"{count:,} new failures {predicate} ({count:,} of the {pattern.failure_count:,} that got worse on "
            f"any criterion, against {others} other cases)."
        )
    if pattern.slice_name is None:
        predicate = f'have "{value}" in the question'
    else:
        predicate = f"are in the slice {escape(pattern.slice_name)}={value}"
    return (
        f"{count:,} of the {pattern.failure_count:,} cases that broke on {escape(pattern.criterion)} {predicate}, "
        f"against {others} that did not break."
    )
