"""Nested values within cells, written as JSON or as Python literals. They are parsed and never evaluated."""

import ast
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import polars as pl

from oloproof import limits
from oloproof.importers.table.headers import match_pattern
from oloproof.ingest import case_ids

_MAX_PATH_DEPTH = 6
_MAX_DIGEST_DEPTH = 24


def parse_cell(cell: str) -> Any:
    """Return the object or list that `cell` holds, or else `cell` itself."""
    if cell.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(cell)
        if len(cell) <= limits.LINE_BYTES:
            with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
                return _convert_literal(ast.parse(cell, mode="eval").body)
    return cell


def _convert_literal(node: ast.expr | None) -> Any:
    """Return the value of `node`, with NumPy scalars unwrapped, or None for a non-literal such as a bare `nan`."""
    match node:
        case ast.Constant(value=str() | int() | float() as value):
            return value
        case ast.Dict(keys=keys, values=values):
            return {
                str(_convert_literal(key)): _convert_literal(value) for key, value in zip(keys, values, strict=True)
            }
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_convert_literal(item) for item in items]
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
            return -number
        case ast.Call(func=ast.Attribute(value=ast.Name(id="np")), args=[argument, *_]):
            return _convert_literal(argument)
        case ast.Attribute(value=ast.Name(id="np"), attr="True_" | "False_" as attribute):
            return attribute == "True_"
        case ast.Call() | ast.Set():
            # It is kept as text, since it may be all that distinguishes two inputs.
            return ast.dump(node)
    return None


def format_cell(value: Any) -> str | None:
    """Return `value` as the cell that a CSV file would have for it."""
    if value is None or (isinstance(value, float) and value != value):
        return None
    if isinstance(value, dict | list | tuple):
        return json.dumps(value, default=str)
    return str(value).lower() if isinstance(value, bool) else str(value).encode(errors="replace").decode()


def build_text_frame(rows: Sequence[Mapping[Any, Any]]) -> pl.DataFrame:
    """Return `rows` as a String column for each key that any of them has."""
    keys = dict.fromkeys(key for row in rows for key in row)
    return pl.DataFrame(
        [pl.Series(format_cell(key), [format_cell(row.get(key)) for row in rows], pl.String) for key in keys]
    )


def select_inner_patterns(patterns: Sequence[str], column: str) -> list[str]:
    """Return those of `patterns` that are dotted paths into the values of `column`."""
    return [
        pattern
        for pattern in patterns
        if any(char == "." and match_pattern(pattern[:index], column) for index, char in enumerate(pattern))
    ]


def extract_fields(cells: pl.Series, patterns: Sequence[str]) -> dict[str, pl.Series]:
    """Return a column for each dotted path into `cells` that matches one of `patterns`."""
    values_by_path: dict[str, dict[str, str | None]] = {}
    for cell in cells.drop_nulls().unique(maintain_order=True):
        for path, value in _walk_paths(cells.name, parse_cell(cell.strip()), _MAX_PATH_DEPTH):
            if len(values_by_path) <= limits.COLUMNS and any(match_pattern(pattern, path) for pattern in patterns):
                values_by_path.setdefault(format_cell(path) or "", {})[cell] = format_cell(value)
    return {
        path: cells.replace_strict(values_by_cell, default=None, return_dtype=pl.String)
        for path, values_by_cell in values_by_path.items()
    }


def _walk_paths(path: str, value: Any, max_depth: int) -> Iterator[tuple[str, Any]]:
    if max_depth and isinstance(value, dict):
        for key, member in value.items():
            yield f"{path}.{key}", member
            yield from _walk_paths(f"{path}.{key}", member, max_depth - 1)


def compute_digests(cells: pl.Series) -> pl.Series:
    """Return the digest of each of `cells`, which is the same in every format that the table can be saved in."""
    distinct_cells = cells.drop_nulls().unique()
    digests = [case_ids.compute_digest(canonicalize_value(parse_cell(cell))) for cell in distinct_cells]
    return cells.replace_strict(
        distinct_cells, pl.Series(digests, dtype=pl.String), default=None, return_dtype=pl.String
    )


def canonicalize_value(value: Any, max_depth: int = _MAX_DIGEST_DEPTH) -> Any:
    """Remove from `value` what depends on the format: null members, `.0` on whole numbers, and CR in line ends."""
    if isinstance(value, dict) and max_depth:
        return {key: canonicalize_value(member, max_depth - 1) for key, member in value.items() if member is not None}
    if isinstance(value, list) and max_depth:
        return [canonicalize_value(element, max_depth - 1) for element in value]
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value.replace("\r\n", "\n").replace("\r", "\n") if isinstance(value, str) else value
