"""Aligned columns and wrapped paragraphs for a terminal."""

import textwrap
from collections.abc import Sequence

_LINE_WIDTH = 100


def align_columns(rows: Sequence[Sequence[str]], indent: str = "") -> list[str]:
    """Return a line for each of `rows`, with its cells left-aligned in columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [indent + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def wrap_sentences(*sentences: str, indent: str = "") -> list[str]:
    """Return the non-empty `sentences` as the lines of one paragraph. No id or flag is broken across lines."""
    return textwrap.wrap(
        " ".join(filter(None, sentences)),
        _LINE_WIDTH,
        initial_indent=indent,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )
