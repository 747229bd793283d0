"""The names of a table's columns: matching, normalizing and showing them, and the role that each suggests."""

import re
from collections.abc import Sequence
from functools import lru_cache

from oloproof.importers.table import amount_names
from oloproof.ingest.metric_names import to_criterion_name, to_safe_name
from oloproof.safe_text import quote_text

_NUMBER = r"(-?\d+(?:\.\d+)?)"
_SCALE_SUFFIX = re.compile(rf"\s*[(\[\uff08]\s*{_NUMBER}\s*(?:-|\u2013|to|\.\.)\s*{_NUMBER}\s*[)\]\uff09]")
_ROW_NUMBER_NAME = re.compile(
    r"|unnamed_\d+|index|idx|level_0|index_level_\d|row(_?(n[or]|num|number|index|idx))?|line_number"
)
_CONTENT_NAME = re.compile(
    r"(.*_)?(questions?|query|prompt|inputs?|request|answers?|responses?|outputs?|completion|prediction|pred|text"
    r"|contexts?|reason|reasoning|rationale|explanation|notes?|comments?|messages?|reference|rubric|description)"
)
_RELATION_WORD = re.compile(r"(^|_)(is|has|valid|correct|contains|cites|match(es)?|follows|with(out)?|to|in|vs)_")
"""Marks a metric about content, as in `matches_reference` or Ragas's `llm_context_precision_with_reference`."""
_NON_METRIC_NAME = re.compile(
    r"(.*_)?(id|uuid|threshold|cutoff|timestamp|date|at|seed|temperature|version|weight|year|exception|truth)"
    r"|(expected|gold|golden|reference|target|timestamp|threshold)(_(?!.*(match|score|recall|accuracy|_ok$|found|hit)).*)?|label"
    r"|(request|start|end|created?|finish|updated?)_time(_.*)?|created|ts|no|nr|number|top_[pk]|max_tokens|timeout"
    r"|errors?|trial|epoch|repeat|repetition|attempt|run|step|fold|split|model|group|category|topic|slice_.*"
    r"|build|job|issue|got"
    r"|score_(min|max)|(min|max)_score|cached|thresh|pass(ing)?_mark|passing_(score|grade)"
    r"|(y_)?(true|pred|predicted|actual)(_(label|class|value))?|ref|gt|solution|answer_key|correct_(answer|option|choice)"
)
_SETTING_NAME = re.compile(
    r"((model|prompt|dataset|schema|run|experiment|judge|grader|llm|sampling|random|pass|score|case|sample)_)?"
    r"(id|version|seed|temperature|top_[pk]|threshold|thresh|cutoff|weight)"
    r"|(frequency|presence|repetition)_penalty|pass(ing)?_mark|passing_(score|grade)|score_(min|max)|(min|max)_score"
    r"|trial|epoch|repeat|repetition|attempt|run|step|fold|split"
    r"|pr|pull_request|(pr|pull_request|build|job|run|issue)_(number|no|num|id)|shard|worker|pid|commit"
)
_UNIT_SUFFIX = re.compile(r"\s*\((s|secs?|seconds|ms|usd|tokens)\)$", re.IGNORECASE)
TRIAL_NAMES = ("trial", "epoch", "repeat", "repetition")
QUESTION_NAMES = (
    "question",
    "user_question",
    "user_input",
    "query",
    "user_query",
    "input",
    "inputs",
    "problem",
    "prompt",
)
"""The names of a question column, ordered by how likely its text is to stay the same between runs."""
_MAX_NAME_WORDS = 4
_MAX_LISTED_NAMES = 12


@lru_cache(maxsize=4096)
def normalize_name(name: str) -> str:
    """Return `name` in snake case: `Case ID`, `case-id` and `caseId` all give `case_id`."""
    if not re.search(r"[^\W_]", name):
        return ""
    return to_criterion_name(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name))


def get_leaf_name(field: str) -> str:
    """Return the last component of the dotted path `field`, normalized."""
    return normalize_name(field.rpartition(".")[2])


@lru_cache(maxsize=4096)
def match_pattern(pattern: str, field: str) -> str | None:
    """Return the metric name that `pattern` extracts from `field`, or None if it does not match.

    The name is the text of each `*`, joined by dots, or only the last if that starts with the first.
    """
    field_match = re.fullmatch("(.+)".join(map(re.escape, pattern.split("*"))), field, re.DOTALL)
    if not field_match:
        return None
    parts = field_match.groups() or (field,)
    return parts[-1] if parts[-1].startswith(parts[0]) else ".".join(parts)


def matches_name(name: str, field: str) -> bool:
    """Return whether `name`, which may be a pattern or differ in case and spacing, refers to `field`."""
    return bool(match_pattern(name, field)) or normalize_name(name) == normalize_name(field)


def is_row_number(field: str) -> bool:
    return bool(_ROW_NUMBER_NAME.fullmatch(get_leaf_name(field)) or re.fullmatch(r"Unnamed: [\d.]+", field))


def is_content(field: str) -> bool:
    return bool(_CONTENT_NAME.fullmatch(get_leaf_name(field)))


def is_plain_content(name: str) -> bool:
    """Return whether `name` is that of content, such as `answer`, and not of a metric about it."""
    return is_content(name) and not _RELATION_WORD.search(get_leaf_name(name))


def is_non_metric(name: str) -> bool:
    """Return whether `name` suggests something other than a score, such as a reference, an id or a timestamp."""
    is_listed = bool(_NON_METRIC_NAME.fullmatch(get_leaf_name(name)))
    return is_listed or is_row_number(name) or is_plain_content(name) or is_setting(name)


def is_setting(name: str) -> bool:
    """Return whether `name` is exactly that of a run's setting, as `temperature` is and `correct_version` is not."""
    return bool(_SETTING_NAME.fullmatch(get_leaf_name(_SCALE_SUFFIX.sub("", name))))


def is_amount(name: str) -> bool:
    """Return whether `name` is that of a duration, a cost or a count of tokens, and of nothing else."""
    return amount_names.find_resource(get_leaf_name(name)) is not None


def parse_scale(name: str) -> tuple[float, float] | None:
    """Return the scale in a `name` such as `Tone (1-5)`, or None if it has none."""
    scale_match = _SCALE_SUFFIX.search(name)
    if scale_match is None:
        return None
    low, high = float(scale_match[1]), float(scale_match[2])
    return (low, high) if low < high else None


def derive_criterion_name(name: str) -> str:
    """Return the criterion of the metric `name`, without its scale, a unit in parentheses or a final question mark."""
    without_scale = _SCALE_SUFFIX.sub("", name)
    bare_name = _UNIT_SUFFIX.sub("", without_scale).rstrip("? ")
    return to_criterion_name(to_safe_name(re.sub(r"\(.*=.*\)$", _replace_equals_signs, bare_name)))


def _replace_equals_signs(arguments: re.Match[str]) -> str:
    """Keep a Ragas name such as `factual_correctness(mode=f1)` from being taken for content, for its `=`."""
    return arguments[0] if " " in arguments[0] else arguments[0].replace("=", "_")


def is_safe_to_show(field: str) -> bool:
    """Return whether `field` has the form of a name. A JSON key or a header can be content too."""
    if not field or len(field.split()) > _MAX_NAME_WORDS:
        return False
    return not re.fullmatch("metric_[0-9a-f]{8}", derive_criterion_name(field))


def format_names(fields: Sequence[str]) -> str:
    """Return `fields` quoted for a message. Those that are not safe to show, or are too many, are only counted."""
    items = [quote_text(field) for field in fields if is_safe_to_show(field)][:_MAX_LISTED_NAMES]
    omitted_count = len(fields) - len(items)
    if omitted_count:
        items.append(f"{omitted_count:,} more" if items else f"{omitted_count:,} with no short name")
    return ", ".join(items)
