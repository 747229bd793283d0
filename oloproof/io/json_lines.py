"""JSON Lines as a LazyFrame of text cells, each row with its line number.

Polars silently drops unknown keys, keeps the first of repeated keys, and rewrites some numbers. So every line is
matched against a pattern before Polars parses it.
"""

import json
import re
from collections.abc import Iterable, Sequence

import polars as pl

from oloproof import limits
from oloproof.io import header
from oloproof.io.error_collector import MAX_COUNTED_ERRORS, MAX_SHOWN_ERRORS, ErrorCollector
from oloproof.io.lazy_cells import LazyCells
from oloproof.io.text_file import TextFile
from oloproof.model.columns import SLICE_PREFIX
from oloproof.safe_text import quote_text

_SAMPLE_LINES = 200
_MAX_KEY_SPELLINGS = 1000
_NUMERIC_COLUMNS = ("score", "passed", "score_min", "score_max", "amount")
_SPACE = r"[ \t]*"
_STRING = r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*"'
_NUMBER = r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?"
_KEY_PREFIX = rf"[{{,]{_SPACE}{_STRING}{_SPACE}:"
"""A key with the punctuation around it. A quote within a JSON string is escaped, so this matches only at a key."""
_DECODE_ERROR = "holds a number or an escape that cannot be read. Export it again as plain JSON."
_TEXT = pl.col("text")


def scan_cells(text: TextFile, layout: header.Layout, errors: ErrorCollector) -> LazyCells:
    """Return the rows of `text` under the canonical column names of `layout`. Invalid lines are added to `errors`."""
    lines = text.scan_lines()
    keys = _KeyRegistry(layout, errors)
    sample = [line.decode(errors="ignore") for line in text.head.split(b"\n", _SAMPLE_LINES)[:_SAMPLE_LINES]]
    key_orders = dict.fromkeys(keys.register_keys(line_text, line) for line, line_text in enumerate(sample, 1))
    sampled_columns = _merge_orders(key_orders)
    all_columns = _merge_orders([*key_orders, layout.known])
    # The first pattern usually fits, and saves decoding columns that the file does not have.
    for columns in filter(None, (sampled_columns, all_columns)):
        is_regular = _TEXT.str.contains(keys.build_ordered_pattern(columns))
        if lines.filter(~is_regular).head(1).collect().is_empty():
            rows = pl.scan_ndjson(text.get_scan_source(), schema=keys.build_schema(columns)).with_row_index("line", 1)
            return LazyCells(rows.rename(keys.get_renames(columns)), text.line_count, _DECODE_ERROR)
    return LazyCells(_scan_irregular_lines(lines, is_regular, keys, errors), text.line_count, _DECODE_ERROR)


def _scan_irregular_lines(
    lines: pl.LazyFrame, is_regular: pl.Expr, keys: "_KeyRegistry", errors: ErrorCollector
) -> pl.LazyFrame:
    """Return the rows of `lines`, after repairing those for which `is_regular` is false. The rest go to `errors`."""
    lines = lines.filter(_TEXT.str.strip_chars() != "")
    while True:
        irregular_lines = lines.filter(~is_regular).with_columns(repaired=keys.repair_line(_TEXT))
        invalid_lines = irregular_lines.filter(~keys.is_valid_line(pl.col("repaired")))
        invalid = invalid_lines.select("line", "text").head(MAX_COUNTED_ERRORS + 1).collect()
        # A line may be invalid only because it is the first to use a slice, or to spell a key in some way.
        if not keys.register_new_spellings(invalid):
            break
    for line, line_text in invalid.head(MAX_SHOWN_ERRORS).iter_rows():
        _report_invalid_line(line, line_text.strip(), keys.layout, errors)
    errors.add_unlisted(invalid.height)

    columns = keys.columns
    valid_lines = lines.filter(~pl.col("line").is_in(invalid["line"].implode()))
    repaired = pl.coalesce(keys.repair_line(pl.when(~is_regular).then(_TEXT)), _TEXT)
    objects = valid_lines.select("line", text=repaired.str.json_decode(pl.Struct(keys.build_schema(columns))))
    return objects.unnest("text").rename(keys.get_renames(columns))


def _merge_orders(orders: Iterable[Sequence[str]]) -> list[str]:
    """Return the columns of all `orders`. One that the earlier orders lack goes right after its predecessor."""
    merged: list[str] = []
    for order in orders:
        for index, column in enumerate(order):
            if column not in merged:
                merged.insert(merged.index(order[index - 1]) + 1 if index else 0, column)
    return merged


class _KeyRegistry:
    """The keys that a file may use, and the patterns and expressions that follow from them.

    Each column has one standard key: its canonical name, or for a slice, the first spelling seen.
    """

    def __init__(self, layout: header.Layout, errors: ErrorCollector) -> None:
        self.layout, self._errors = layout, errors
        self._quoted_keys = {column: f'"{column}"' for column in layout.known}
        self._columns_by_prefix: dict[str, str | None] = {}

    @property
    def columns(self) -> list[str]:
        return list(self._quoted_keys)

    def register_keys(self, line_text: str, line: int) -> tuple[str, ...]:
        """Register each allowed key in `line_text`, and return their columns in order."""
        columns = (self._register_prefix(prefix, line) for prefix in re.findall(_KEY_PREFIX, line_text))
        return tuple(filter(None, columns))

    def register_new_spellings(self, lines: pl.DataFrame) -> bool:
        """Register the keys in `lines`, and return whether an allowed one had not been seen in that spelling."""
        prefixes = lines.select("line", _TEXT.str.extract_all(_KEY_PREFIX)).explode("text").drop_nulls()
        new_prefixes = prefixes.filter(_TEXT.is_first_distinct(), ~_TEXT.is_in(list(self._columns_by_prefix)))
        columns = [self._register_prefix(prefix, line) for line, prefix in new_prefixes.iter_rows()]
        return any(columns)

    def _register_prefix(self, prefix: str, line: int) -> str | None:
        """Return the column of `prefix`, a match of `_KEY_PREFIX`, or None if its key is not allowed."""
        if prefix not in self._columns_by_prefix and len(self._columns_by_prefix) < _MAX_KEY_SPELLINGS:
            quoted_key = prefix[1:-1].strip()
            column = self._columns_by_prefix[prefix] = self._match_column(quoted_key)
            if column is not None:
                self._quoted_keys.setdefault(column, quoted_key)
            if len(self._quoted_keys) > len(self.layout.known) + limits.SLICES:
                self._errors.stop(line, header.TOO_MANY_SLICES, code="limit_exceeded")
        return self._columns_by_prefix.get(prefix)

    def _match_column(self, quoted_key: str) -> str | None:
        key = json.loads(quoted_key)
        column = header.normalize_column_name(key)
        if column.startswith(SLICE_PREFIX):
            has_surrogate = re.search(r"[\ud800-\udfff]", key)
            return column if self.layout.allows_column(column) and not has_surrogate else None
        return column if column in self.layout.known and re.fullmatch(r'"[\w -]{1,40}"', quoted_key) else None

    def get_renames(self, columns: Iterable[str]) -> dict[str, str]:
        """Return each of `columns` by its standard key."""
        return {json.loads(self._quoted_keys[column]): column for column in columns}

    def build_schema(self, columns: Iterable[str]) -> dict[str, type[pl.DataType]]:
        return dict.fromkeys(self.get_renames(columns), pl.String)

    def _build_key_pattern(self, column: str) -> str:
        return rf"{pl.escape_regex(self._quoted_keys[column])}{_SPACE}:"

    def _build_member_pattern(self, column: str) -> str:
        """Return a pattern for the standard key of `column` with a value that Polars reads as it is written."""
        unquoted = r"-?(?:0|[1-9][0-9]{0,17})"
        if column in _NUMERIC_COLUMNS:
            unquoted += r"(?:\.[0-9]+)?(?:[eE]-[0-9]{1,2})?|true|false"
        elif column.startswith(SLICE_PREFIX):
            unquoted += "|true|false"
        return rf"{_SPACE}{self._build_key_pattern(column)}{_SPACE}(?:{_STRING}|null|{unquoted}){_SPACE}"

    def build_ordered_pattern(self, columns: Sequence[str]) -> str:
        """Return a pattern for an object whose keys follow the order of `columns`, which excludes repeated keys."""
        first_member, *other_members = map(self._build_member_pattern, columns)
        optional_members = "".join(f"(?:,{member})?" for member in other_members)
        return rf"^\{{{first_member}{optional_members}\}}$"

    def is_valid_line(self, text: pl.Expr) -> pl.Expr:
        """Return whether `text` is an object of distinct standard keys, in any order, with plain values."""
        member = "|".join(map(self._build_member_pattern, self.columns))
        key_counts = [text.str.count_matches(self._build_key_pattern(column)) for column in self.columns]
        return text.str.contains(rf"^\{{(?:{member})(?:,(?:{member}))*\}}$") & (pl.max_horizontal(key_counts) <= 1)

    def repair_line(self, text: pl.Expr) -> pl.Expr:
        """Return `text` with standard keys, with numbers quoted, and with null for a NaN that stands for no text."""
        respellings = {
            prefix: f"{prefix[0]}{self._quoted_keys[column]}:"
            for prefix, column in self._columns_by_prefix.items()
            if column is not None and self._quoted_keys[column] not in prefix
        }
        text = text.str.strip_chars()
        if respellings:
            text = text.str.replace_many(respellings)
        text_keys = "|".join(self._build_key_pattern(name) for name in self.columns if name not in _NUMERIC_COLUMNS)
        text = text.str.replace_all(rf"({text_keys}){_SPACE}NaN", "${1}null")
        return text.str.replace_all(rf"({_KEY_PREFIX}){_SPACE}(NaN|-?Infinity|{_NUMBER})", '${1}"${2}"')


def _report_invalid_line(line: int, text: str, layout: header.Layout, errors: ErrorCollector) -> None:
    """Add the error that explains why `text`, the content of `line`, is invalid."""
    try:
        members = json.loads(text, object_pairs_hook=tuple)
    except (ValueError, RecursionError):
        cause = "is not valid JSON" if text.endswith("}") else "is not a whole JSON object, so it may be cut off"
        errors.add(line, f"{cause}. Write one complete object on each line.", code="invalid_json")
        return
    if not isinstance(members, tuple) or not members:
        message = "is not a JSON object with ids and scores. Write one such object on each line."
        errors.add(line, message, code="wrong_format")
        return
    seen_columns = set()
    for key, value in members:
        column = header.normalize_column_name(key)
        if not layout.allows_column(column):
            errors.add(line, header.describe_unknown_column(key), code="unknown_column")
            return
        if column in seen_columns:
            errors.add(line, f"the key {quote_text(column)} is repeated. Keep one of them.", code="duplicate_column")
            return
        allows_boolean = column.startswith((*_NUMERIC_COLUMNS, SLICE_PREFIX))
        if isinstance(value, list | tuple) or (isinstance(value, bool) and not allows_boolean):
            message = f"the value of {quote_text(column)} is not one number or one piece of text. Write a plain value."
            errors.add(line, message, code="invalid_column_type")
            return
        seen_columns.add(column)
    message = f"has a key that is spelled unusually. Write the keys as {', '.join(layout.known)}."
    errors.add(line, message, code="unknown_column")
