"""Case ids that pair cases by name or input, never by position, and that contain no content."""

import hashlib
import json
from collections.abc import Iterator
from typing import Any

import polars as pl

from oloproof import limits
from oloproof.errors import InputError
from oloproof.safe_text import format_count

col = pl.col
IDENTITY_SCHEMA = {"name": pl.String, "digest": pl.String}
"""The columns for the result of `derive_identity`."""
# json.dumps(sort_keys=True, separators=(",", ":"), default=str) builds this encoder on each call, at twice the cost.
_encode_canonical_json = json.encoder.c_make_encoder(  # type: ignore[attr-defined]
    None, str, json.encoder.encode_basestring_ascii, None, ":", ",", True, False, True
)


def compute_digest(value: Any) -> str:
    """Return the first 20 hex digits of the SHA-256 of `value` as canonical JSON. Stored case ids depend on it."""
    if type(value) is str:
        text = json.encoder.encode_basestring_ascii(value)
    else:
        text = "".join(_encode_canonical_json(value, 0))
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def digest_content(content: Any) -> str | None:
    """Return the `input_digest` or `reference_digest` for `content`, or None if it is absent or empty."""
    return compute_digest(content) if content or isinstance(content, int | float) else None


_NULL_DIGEST = compute_digest(None)
_EMPTY_INPUT_DIGESTS = [_NULL_DIGEST, compute_digest(""), compute_digest({}), compute_digest([])]


def _iter_strings(value: Any) -> Iterator[str]:
    stack = [value]
    while stack:
        item = stack.pop()
        if isinstance(item, str):
            yield item
        elif isinstance(item, dict):
            stack.extend(item.values())
        elif isinstance(item, list):
            stack.extend(item)


def _is_prose(text: str) -> bool:
    return " " in text or "?" in text or not text.isascii()


def is_sentence(name: pl.Expr) -> pl.Expr:
    """Return whether `name` has a space or a question mark, or is too long for an id (over 24 if it is not ASCII)."""
    byte_count, char_count = name.str.len_bytes(), name.str.len_chars()
    is_long_non_ascii = (byte_count > char_count) & (char_count > 24)
    return name.str.contains("[ ?]") | is_long_non_ascii | (char_count > limits.NAME_BYTES)


def contains_content(name: str, case_input: Any) -> bool:
    """Return whether `name` quotes all or much of a string in `case_input`, or is too long to be a name."""
    if not _is_prose(name):
        return len(name) > limits.ID_BYTES
    folded_name = name.casefold().strip(" .…")
    for text in _iter_strings(case_input):
        text = text.casefold().strip(" .…")
        if text == folded_name or (len(text) >= 8 and _is_prose(text) and text in folded_name):
            return True
        if folded_name in text and len(folded_name) >= min(24, len(text) / 2):
            return True
    return len(name) > limits.ID_BYTES // 4 or "\n" in name


def derive_identity(name: str | None, case_input: Any) -> tuple[str | None, str]:
    """Return `name`, or None if it is blank or contains content, and the digest of `case_input`.

    Pass None as `name` if the tool's name for the case is positional.
    """
    if not name or not name.strip() or contains_content(name, case_input):
        name = None
    return name, _NULL_DIGEST if case_input is None else compute_digest(case_input)


def resolve_case_ids(attempts: pl.DataFrame, origin: str, remedy: str) -> tuple[pl.Expr, list[str]]:
    """Return an expression for the case id over the `name` and `digest` of `attempts`, and notes.

    Attempts with the same name and input are repeats of one case. One name with several inputs is several cases.
    `remedy` tells the user how to name cases in their tool.
    """
    name, digest = col("name"), col("digest")
    case_id, notes = name, []
    if attempts["name"].has_nulls():
        digests = attempts["digest"].filter(attempts["name"].is_null())
        if digests.is_in(_EMPTY_INPUT_DIGESTS).any():
            raise InputError(
                f"{origin}: some cases have no name and no input to identify them, and position is never used. "
                f"{remedy}",
                code="missing_case_id",
            )
        case_id = name.fill_null("input-" + digest)
        notes.append(
            f"{format_count(digests.n_unique(), 'case')} had no id, a positional one, or "
            f"one that holds the question, so a digest of the input is used. {remedy}"
        )
    names = attempts["name"].drop_nulls()
    if names.n_unique() < names.len():
        by_name = attempts.select(name, digest).drop_nulls().unique()
        ambiguous_names = by_name.filter(name.is_duplicated())["name"].unique()
        if ambiguous_names.len():
            is_ambiguous = name.is_in(ambiguous_names.implode())
            case_id = pl.when(is_ambiguous).then(name + "#" + digest.str.head(8)).otherwise(case_id)
            notes.append(
                f"{format_count(ambiguous_names.len(), 'name')} stood for several inputs, which a digest of the "
                "input tells apart."
            )
    return case_id, notes
