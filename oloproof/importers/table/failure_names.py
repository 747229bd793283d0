"""The names of the columns that say whether a case ran and was scored."""

import re

from oloproof.importers.table import headers

JUDGE_WORD = "judge|grader|grading|scorer|scoring|evaluator"
CRASH_FLAG = re.compile(r"(is_|has_)?(errored|crashed|timed_out|timeout)|(is|has|api|run|request)_error|run_failed")
"""True if the evaluated system crashed."""
UNSCORED_FLAG = re.compile(r"(is_|was_)?(skip|skipped|unscored|ungraded|not_run)")
SCORED_FLAG = re.compile(r"(is_|was_)?(scored|graded|evaluated)")
JUDGE_ERROR = re.compile(
    rf"(llm_)?({JUDGE_WORD}|eval|evaluation)_(failed|failure|error(ed|_message)?|exception|timeout|timed_out|skipped)"
)
"""True, or a message, if the judge failed."""
STATUS = re.compile(
    rf"((run|job|task|case|test|sample|execution|request|response|api|http|eval|{JUDGE_WORD})_)?(status(_code)?|state)"
)
METRIC_ERROR_SUFFIXES = ("_error", "_error_message", "_skipped")
"""After the name of a metric, these name a column that is true, or has a message, if only that metric failed."""


def is_outcome_field(field: str) -> bool:
    """Return whether `field` may say that a case or one of its metrics has no score."""
    name = headers.normalize_name(field)
    patterns = (CRASH_FLAG, UNSCORED_FLAG, SCORED_FLAG, JUDGE_ERROR, STATUS)
    return name.endswith((*METRIC_ERROR_SUFFIXES, "_status")) or any(pattern.fullmatch(name) for pattern in patterns)
