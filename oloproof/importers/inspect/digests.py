"""The digests of an Inspect sample's question and answer key, equal in a `.json` log and in an archive's summaries."""

from string import ascii_uppercase
from typing import Any

from oloproof.ingest.case_ids import digest_content

_TRUNCATION_MARKERS = ("...", "(content truncated)")
_MIN_TRUNCATED_CHARS = 900
"""Summaries cut a text at 1,024 characters or more, depending on the release, and some end at a word boundary."""


def digest_sample(sample_input: Any, choices: list[str] | None, target: Any) -> tuple[str | None, str | None, bool]:
    """Return the digests of the question and of the answer key, and whether a summary may have shortened either.

    A target that is the letter of a choice stands for the text of that choice, so that shuffling edits nothing.
    """
    # This fast path covers most samples.
    if type(sample_input) is type(target) is str and not choices and len(sample_input + target) <= _MIN_TRUNCATED_CHARS:
        return digest_content(sample_input), digest_content(target), False
    texts = _list_input_texts(sample_input)
    targets = [text for text in (target if type(target) is list else [target]) if text and type(text) is str]
    is_truncated = any(
        len(text) > _MIN_TRUNCATED_CHARS and text.endswith(_TRUNCATION_MARKERS) for text in texts + targets
    )
    if choices:
        choice_by_letter = dict(zip(ascii_uppercase, choices, strict=False))
        targets = [choice_by_letter.get(text, text) for text in targets]
        texts += sorted(choices)
    return digest_content("\n".join(texts)), digest_content("\n".join(sorted(targets))), is_truncated


def _list_input_texts(sample_input: Any) -> list[str]:
    """Return the texts of a string or of chat messages. A medium is only its type, as in a summary.

    A system message configures the evaluated system, and is not part of the question.
    """
    if type(sample_input) is not list:
        return [str(sample_input or "")]
    texts = []
    for message in sample_input:
        if not isinstance(message, dict) or message.get("role") == "system":
            continue
        content = message.get("content")
        for part in content if isinstance(content, list) else [content]:
            text = part.get("text", f"({str(part.get('type')).capitalize()})") if isinstance(part, dict) else part
            texts.append(str(text))
    return texts
