"""The paths that `--rows` takes: following one into a JSON document, and finding those that lead to rows.

A path is keys joined by dots. `[]` stands for each element of a list, `*` for each member of an object, and `.` alone
for the whole document.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from oloproof.importers.table import headers, roles

ROOT_PATH = "."
WILDCARD_FIELD = "key"
"""The field that holds the key that `*` matched."""
Row = dict[str, Any]
_PATH_SEGMENT = re.compile(r"\[\]|[^.\[\]]+")
_PLAIN_KEY = re.compile(r"[A-Za-z_][\w-]{0,39}", re.ASCII)
"""A key can be content, so only one of this form is put in a suggested path."""
_DETAIL_KEY = re.compile(
    r"(?i).*(context|message|chunk|retriev|tool|span|step|check|assertion|metric|criteri|summar|aggregate|config).*"
    r"|docs|documents|sources|hits"
)
"""The key of a list or an object that describes one case or the whole run, and so holds no cases."""
_SCORE_TEXT = re.compile(r"(?i)[-+]?[\d.,]*\d ?%?|true|false|pass(ed)?|fail(ed)?|yes|no")
_MAX_DEPTH = 6
_SAMPLE_SIZE = 200


class RowPath(NamedTuple):
    """A `path` that leads to rows. If `may_be_columns`, it is an object whose keys could name columns instead."""

    path: str
    may_be_columns: bool = False


def iter_rows(document: Any, path: str, named_fields: Sequence[str]) -> Iterator[Any]:
    """Yield each element at `path` in `document`. One that is an object gains the fields of its parents.

    Those are the fields that describe a case or a run, and `named_fields`. A parent's totals are not passed on.
    """
    segments = _PATH_SEGMENT.findall(path.removesuffix("[]"))
    for container, parent_fields in _follow_segments(document, segments, "", {}, named_fields):
        for row in _list_elements(container):
            yield _add_parent_fields(row, parent_fields) if parent_fields and isinstance(row, dict) else row


def _follow_segments(
    value: Any, segments: list[str], parent: str, fields: dict[tuple[str, str], Any], named_fields: Sequence[str]
) -> Iterator[tuple[Any, dict[tuple[str, str], Any]]]:
    """Yield each value that `segments` lead to, with `fields` and those of its parents, by (parent's key, name)."""
    if not segments:
        yield value, fields
        return
    segment, *rest = segments
    if segment == "[]":
        # JSON Lines with one line is a single object.
        for element in value if isinstance(value, list) else [value]:
            yield from _follow_segments(element, rest, parent or "parent", fields, named_fields)
    elif isinstance(value, dict) and segment == "*":
        for key, member in value.items():
            key_field = {(parent or "parent", WILDCARD_FIELD): key}
            yield from _follow_segments(member, rest, parent or "parent", fields | key_field, named_fields)
    elif isinstance(value, dict) and segment in value:
        own_fields = {
            (parent, name): member
            for name, member in _flatten_object({key: value[key] for key in value if key != segment})
            if {name, f"{parent}.{name}"}.intersection(named_fields) or (parent and _is_descriptive(name))
        }
        yield from _follow_segments(value[segment], rest, segment, fields | own_fields, named_fields)


def _flatten_object(value: Row, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, member in value.items():
        if isinstance(member, dict) and prefix.count(".") < _MAX_DEPTH:
            yield from _flatten_object(member, f"{prefix}{key}.")
        else:
            yield prefix + key, member


def _is_descriptive(field: str) -> bool:
    checks = (roles.is_run, roles.is_id, roles.is_trial, roles.is_question, roles.is_reference, roles.is_category)
    return any(check(field) for check in checks) and not _DETAIL_KEY.fullmatch(field.removeprefix("config."))


def _list_elements(container: Any) -> list[Any]:
    """Return the elements of a list, or the members of an object as rows with their key as `id`."""
    if not isinstance(container, dict):
        return container if isinstance(container, list) else []
    rows = ((key, member if isinstance(member, dict) else {"score": member}) for key, member in container.items())
    return [{"row_key" if "id" in row else "id": key} | row for key, row in rows]


def _add_parent_fields(row: Row, parent_fields: dict[tuple[str, str], Any]) -> Row:
    """Return `row` with `parent_fields`. One whose name is taken is prefixed with its parent's key, as in `runs.id`."""
    merged = dict(row)
    for (parent, name), value in reversed(parent_fields.items()):
        merged[f"{parent}.{name}" if name in merged else name] = value
    return merged


def find_row_paths(value: Any, path: str = "") -> list[RowPath]:
    """Return the paths within `value`, which is at `path`, that seem to hold a row for each case, outermost first."""
    row_paths = list(_search_values([value], path, has_parent_id=False, depth=0))
    return [row_path._replace(path=row_path.path or ROOT_PATH) for row_path in row_paths]


def _search_values(values: list[Any], path: str, has_parent_id: bool, depth: int) -> Iterator[RowPath]:
    """Yield the paths of rows in `values`, which are a sample of all the values at `path`."""
    if depth > _MAX_DEPTH:
        return
    lists = (value[:_SAMPLE_SIZE] for value in values if isinstance(value, list))
    if rows := [element for elements in lists for element in elements if isinstance(element, dict)][:_SAMPLE_SIZE]:
        has_id = any(map(has_case_key, rows))
        holds_cases = (has_id or has_parent_id) and any(map(_has_score, rows))
        inner_paths = list(_search_members(rows, f"{path}[]", has_id and not holds_cases, depth))
        if holds_cases and not (inner_paths and _are_runs(rows)):
            yield RowPath(path)
        else:
            yield from inner_paths
    elif objects := [value for value in values if isinstance(value, dict)]:
        yield from _search_objects(objects, path, has_parent_id, depth)


def _search_objects(objects: list[Row], path: str, has_parent_id: bool, depth: int) -> Iterator[RowPath]:
    keys, members = list(objects[0]), list(objects[0].values())
    has_prose_keys = sum(not key.isascii() or " " in key or "?" in key for key in keys) * 2 > len(keys)
    if has_prose_keys and all(isinstance(member, int | float | None) for member in members):
        yield RowPath(path)
    elif len(members) > 1 and all(isinstance(member, list) for member in members) and _share_keys(members):
        yield from _search_values(members, _join_path(path, "*"), has_parent_id=True, depth=depth + 1)
    elif (has_prose_keys or len(members) > 1) and all(isinstance(member, dict) for member in members):
        inner_keys = {key for member in members for key in member}
        if not _share_keys(members):
            yield from _search_members(objects, path, has_parent_id, depth)
        elif inner_paths := list(_search_values(members, _join_path(path, "*"), False, depth + 1)):
            yield from inner_paths
        # pandas saves a frame by default as one object for each column, keyed by the row number.
        elif any(map(_has_score, members)) and not all(map(str.isdigit, inner_keys)):
            yield RowPath(path, may_be_columns=not has_prose_keys and len(inner_keys) >= len(keys))
    else:
        yield from _search_members(objects, path, has_parent_id, depth)


def _search_members(objects: list[Row], path: str, has_parent_id: bool, depth: int) -> Iterator[RowPath]:
    for key in dict.fromkeys(key for parent in objects for key in parent):
        members = [parent[key] for parent in objects if isinstance(parent.get(key), list | dict)]
        is_score_object = key == "scores" and any(map(has_case_key, objects))
        if members and _PLAIN_KEY.fullmatch(key) and not _DETAIL_KEY.fullmatch(key) and not is_score_object:
            yield from _search_values(members, _join_path(path, key), has_parent_id, depth + 1)


def _join_path(path: str, key: str) -> str:
    return f"{path}.{key}" if path else key


def _share_keys(members: list[Any]) -> bool:
    """Return whether most of `members`, each an object or a list of objects, have a key of the first."""
    samples = [member[0] if isinstance(member, list) and member else member for member in members[:_SAMPLE_SIZE]]
    key_sets = [set(sample) if isinstance(sample, dict) else set() for sample in samples]
    return sum(bool(keys & key_sets[0]) for keys in key_sets) * 2 > len(key_sets)


def has_case_key(row: Row) -> bool:
    """Return whether `row` has a field that is named like an id or a question."""
    return any(roles.is_id(key) or roles.is_question(key) or headers.get_leaf_name(key) == "prompt" for key in row)


def _has_score(row: Row) -> bool:
    return any(
        isinstance(value, int | float) or (isinstance(value, str) and _SCORE_TEXT.fullmatch(value))
        for name, value in _flatten_object(row)
        if not roles.is_id(name)
    )


def _are_runs(rows: list[Row]) -> bool:
    """Return whether each of `rows` names a different system."""
    systems = {str([value for name, value in _flatten_object(row) if roles.is_run(name)]) for row in rows}
    return len(systems) == len(rows) and "[]" not in systems
