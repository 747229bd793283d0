"""The version and the text encoding of every JSON document."""

import json
from typing import Any

from oloproof.safe_text import escape_json_controls

SCHEMA_VERSION = 1
Document = dict[str, Any]


def encode_document(document: object) -> str:
    """Return `document` as indented JSON that is safe to print on a terminal."""
    return escape_json_controls(json.dumps(document, indent=2, ensure_ascii=False, allow_nan=False))
