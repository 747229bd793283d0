"""Formatting of any JSON value as text for a person to read."""

import json
from typing import Any

from oloproof.importers.content.fields import to_list

_MAX_DEPTH = 20
_MEDIA_TYPES = ("image", "image_url", "input_image", "audio", "input_audio", "video", "document", "file")


def format_value(value: Any, depth: int = 0) -> str:
    """Return a string as it is, a conversation as one paragraph per turn, and a list or object as one line per item."""
    if value is None or isinstance(value, str):
        return value or ""
    if not isinstance(value, dict | list):
        return json.dumps(value)
    if depth > _MAX_DEPTH:
        return "[...]"
    if isinstance(value, list):
        texts = [text for item in value if (text := format_value(item, depth + 1))]
        has_paragraphs = any(map(_is_message, value)) or any("\n" in text for text in texts)
        return ("\n\n" if has_paragraphs else "\n").join(texts)
    if _is_message(value):
        parts = [value.get("content"), *({"tool call": call} for call in to_list(value.get("tool_calls")))]
        return f"{value['role']}: {format_value(parts, depth + 1)}"
    if value.get("type") == "text" and "text" in value:
        return format_value(value["text"], depth + 1)
    if value.get("type") in _MEDIA_TYPES and value.keys() & {value["type"], "image_url", "source"}:
        return f"[{value['type']}]"
    items = ((key, format_value(item, depth + 1)) for key, item in value.items())
    return "\n".join(f"{key}: " + text.replace("\n", "\n  ") for key, text in items if text)


def _is_message(value: Any) -> bool:
    if not isinstance(value, dict) or not isinstance(value.get("role"), str):
        return False
    return "content" in value or "tool_calls" in value


def join_texts(texts: list[str]) -> str:
    """Return one cell for the `texts` of the records behind one score. They are numbered unless they are all equal."""
    if len(set(texts)) <= 1:
        return texts[0] if texts else ""
    return "\n\n".join(f"[{number} of {len(texts)}]\n{text}" for number, text in enumerate(texts, 1))
