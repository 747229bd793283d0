"""Finding the header row of delimited text or of a worksheet, below any title rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from oloproof import limits
from oloproof.io.header import Layout, normalize_column_name

SEPARATORS = ",;\t|"
SAMPLE_ROWS = 2 * limits.TITLE_ROWS
"""The number of leading rows from which the shape of a table is inferred."""
_SAMPLE_CHARS = 1 << 16
_CONCLUSIVE_NAME_COUNT = 3
_ID_NAME = re.compile(r"[\W_]*(case[\W_]*)?id[\W_]*", re.IGNORECASE)
_TEXT_VALUE = re.compile(r"[-+]?[\d.,]*\d%?|true|false", re.IGNORECASE)
_SHEET_VALUE = re.compile(r"[-\d.]+|true|false")


class Header(NamedTuple):
    """The header of delimited text. `line_index`, from 0, is the line on which it ends."""

    line_index: int
    separator: str
    names: list[str]


def detect_header(lines: Sequence[str], layout: Layout | None) -> Header | None:
    """Return the header among the first `lines` of delimited text, or None if they have none.

    With a `layout`, the header is the row with the most known column names. A table has no layout, so its header is
    inferred from how many cells each row fills.
    """
    if layout is None:
        return _detect_by_shape("\n".join(lines)[:_SAMPLE_CHARS])
    return _detect_by_names(lines[: limits.TITLE_ROWS + 1], layout)


def split_line(line: str, separator: str) -> list[str]:
    """Return the cells of one `line`, or no cells if it cannot be parsed."""
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return []


def _detect_by_names(lines: Sequence[str], layout: Layout) -> Header | None:
    best_header, best_count = None, 0
    for line_index, line in enumerate(lines):
        for separator in SEPARATORS:
            names = split_line(line, separator)
            known_count = len(set(map(normalize_column_name, names[: limits.COLUMNS])) & set(layout.known))
            if known_count > best_count:
                best_header, best_count = Header(line_index, separator, names), known_count
        if best_count >= _CONCLUSIVE_NAME_COUNT:
            break
    return best_header


def _detect_by_shape(text: str) -> Header | None:
    """Return the first row that names an id column, or that fills most columns and holds no number or boolean."""
    rows = max((_split_rows(text, separator) for separator in SEPARATORS), key=_find_modal_width)
    _, width = _find_modal_width(rows)
    max_filled_count = max((_count_filled(row.names) for row in rows if len(row.names) == width), default=0)
    for row in rows[: limits.TITLE_ROWS]:
        filled_count = _count_filled(row.names)
        if filled_count < 2:
            continue
        if any(map(_ID_NAME.fullmatch, row.names)):
            return row
        if filled_count >= min(max_filled_count - 1, 0.7 * max_filled_count):
            if not any(_TEXT_VALUE.fullmatch(cell.strip()) for cell in row.names):
                return row
            if filled_count >= max_filled_count:
                break
    return None


def _split_rows(text: str, separator: str) -> list[Header]:
    """Return each of the first rows of `text` as a candidate header."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    return [Header(reader.line_num - 1, separator, cells) for cells in islice(reader, SAMPLE_ROWS)]


def _find_modal_width(rows: Sequence[Header]) -> tuple[int, int]:
    """Return how many `rows` have the most frequent number of cells above one, and that number."""
    widths = Counter(len(row.names) for row in rows if len(row.names) > 1)
    return max(((row_count, width) for width, row_count in widths.items()), default=(0, 0))


def _count_filled(cells: Sequence[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def detect_sheet_header(rows: Sequence[Sequence[str]]) -> int | None:
    """Return the index of the header among the first `rows` of a worksheet, each given as its non-blank cells.

    A title fills few columns. So the header is the first row that fills over half of them, unless a row that is at
    least as wide names an id column, or a wider row of words follows a blank row.
    """
    max_width = max(map(len, rows), default=0)
    candidates = [index for index, row in enumerate(rows[: limits.TITLE_ROWS + 1]) if len(row) > max(max_width / 2, 1)]
    if not candidates:
        return None
    first_index = candidates[0]
    first_width = len(rows[first_index])
    for index in candidates:
        if has_id_column(rows[index]) and len(rows[index]) >= first_width:
            return index
    for index in candidates[1:]:
        if not rows[index - 1]:
            is_header = len(rows[index]) > first_width and not any(map(_SHEET_VALUE.fullmatch, rows[index]))
            return index if is_header else first_index
    return first_index


def has_id_column(names: Sequence[str]) -> bool:
    return any(normalize_column_name(name) in ("case_id", "id") for name in names)
