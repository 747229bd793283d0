"""Normalization of a tool's metric and judge names, and replacement of those that may be content by digests."""

import re
import unicodedata
from collections.abc import Sequence

from oloproof import limits
from oloproof.errors import InputError
from oloproof.ingest.case_ids import compute_digest
from oloproof.safe_text import format_count, quote_text

_MAX_NAME_CHARS = 100
_MAX_NAME_WORDS = 6
_CONTENT_MARKER = re.compile(r'[?!"{}=\n？！。]|[.,;] |\.$|://[^/]*@')  # noqa: RUF001
_METRIC_TYPE_SUFFIX = re.compile(r" \[(?:Conversational |Arena )?\w{1,12}\]$")
"""A suffix such as " [GEval]", which does not count toward the length of a name."""
_URL_USERINFO = re.compile(r"(?<=://)[^/]*@")
_URL_QUERY = re.compile(r"[?#].*", re.DOTALL)


def to_criterion_name(name: str) -> str:
    """Return `name` in lower case, with each run of punctuation and spaces replaced by one underscore."""
    lowered = unicodedata.normalize("NFC", name.lower())
    replaced = "".join(char if unicodedata.category(char)[0] in "LMN" else "_" for char in lowered)
    return re.sub("_+", "_", replaced).strip("_") or "metric"


def is_name(text: str) -> bool:
    """Return whether `text` has the form of a name: a few words, with no punctuation of a sentence or a URL query."""
    text = _METRIC_TYPE_SUFFIX.sub("", text)
    # A model id or the name of a test function can be long, but is one word.
    max_length = limits.NAME_BYTES if text.isascii() and " " not in text else _MAX_NAME_CHARS
    return len(text) <= max_length and len(text.split()) <= _MAX_NAME_WORDS and not _CONTENT_MARKER.search(text)


def to_safe_name(text: str, prefix: str = "metric") -> str:
    """Return `text` if it has the form of a name. Otherwise it may be content, so return `prefix` and its digest."""
    return text if is_name(text) else f"{prefix}-{compute_digest(text)[:8]}"


def to_judge_name(text: str) -> str:
    """Return the safe name of one judge, or of several joined by ` + `. A URL loses its credentials and its query."""
    names = []
    for judge in text.split(" + "):
        if "://" in judge:
            judge = _URL_QUERY.sub("", _URL_USERINFO.sub("", judge))
        names.append(to_safe_name(judge, "judge"))
    return " + ".join(dict.fromkeys(names))


def describe_digested_names(criterion_names: Sequence[str]) -> list[str]:
    """Return a note if `to_safe_name` replaced any of `criterion_names` by a digest, and otherwise no notes."""
    matches = (re.match("(metric_[0-9a-f]{8})(_|$)", name) for name in criterion_names)
    digested_names = {match[1] for match in matches if match}
    if not digested_names:
        return []
    return [
        f"{format_count(len(digested_names), 'metric')} had a name that reads like content, so a digest is used, "
        f"as in {quote_text(min(digested_names))}. Give each metric a short name in the tool."
    ]


def check_metric_count(metric_count: int, origin: str) -> None:
    """Raise if `metric_count` is over twice the limit of criteria. The margin is for metrics that are left out."""
    if metric_count > 2 * limits.CRITERIA:
        raise InputError(
            f"{origin}: is past the limit of {limits.CRITERIA:,} criteria. Export fewer metrics.",
            code="limit_exceeded",
        )
