"""Validating the tags of an import."""

import re
from collections.abc import Mapping

from oloproof import limits
from oloproof.errors import InputError
from oloproof.safe_text import escape_controls, quote_text

_MAX_TAGS = 32
_TAG_KEY = re.compile(r"\w[\w./-]{0,63}")


def validate_tags(tags: Mapping[str, str] | None) -> dict[str, str]:
    """Return `tags` as strings. An invalid tag is refused, not repaired, since a search must match it exactly."""
    text_tags = {str(key): "" if value is None else str(value) for key, value in (tags or {}).items()}
    if len(text_tags) > _MAX_TAGS:
        raise InputError(
            f"--tag is given {len(text_tags)} times, over the limit of {_MAX_TAGS}. Give fewer.", code="limit_exceeded"
        )
    for key, value in text_tags.items():
        _validate_tag(key, value)
    return text_tags


def _validate_tag(key: str, value: str) -> None:
    argument = f"--tag {quote_text(key)}"
    if not _TAG_KEY.fullmatch(key):
        raise InputError(
            f"{argument}: a key is up to 64 letters, digits and _ . / -, as in branch=main. Rename it.",
            code="invalid_argument",
        )
    if not value.strip():
        raise InputError(
            f"{argument} has no value. If it comes from a variable, check that the variable is set.",
            code="invalid_argument",
        )
    if value != escape_controls(value).strip():
        raise InputError(
            f"{argument}: its value has a control character, or a space at one end. Remove it.", code="invalid_argument"
        )
    if len(value.encode()) > limits.NAME_BYTES:
        raise InputError(
            f"{argument}: its value is over the limit of {limits.NAME_BYTES} bytes. Shorten it.", code="limit_exceeded"
        )
