"""The content fields that every format has, and lookup by path in a raw record."""

from typing import Any

Record = dict[str, Any]
MAIN_FIELDS = ("question", "answer", "reference")
REFERENCE_NAMES = ("reference", "expected", "expected_output", "expected_answer", "ground_truth", "gold", "ideal")


def get_path_value(value: Any, path: str) -> Any:
    """Return the part of `value` at the key or dotted `path`, or None.

    In a list, a number is an index from 0, and `*` collects the rest of the path from every element.
    """
    while not (isinstance(value, dict) and path in value):
        key, dot, path = path.partition(".")
        if isinstance(value, list) and key == "*":
            matches = (get_path_value(item, path) for item in value)
            return [match for match in matches if match is not None] or None
        if isinstance(value, list):
            value = {str(index): item for index, item in enumerate(value)}
        value = value.get(key) if isinstance(value, dict) else None
        if not dot or value is None:
            return value
    return value[path]


def to_list(value: Any) -> list[Any]:
    """Return `value` if it is a list, and otherwise an empty list."""
    return value if isinstance(value, list) else []
