"""Small queries over LazyFrames that the importers and the column mapping share."""

from collections.abc import Callable, Iterable
from typing import Any

import polars as pl


def has_matching_row(rows: pl.LazyFrame, predicate: pl.Expr) -> bool:
    return bool(rows.select(predicate.any()).collect().item())


def collect_distinct(rows: pl.LazyFrame, *columns: Any) -> pl.DataFrame:
    """Return the distinct rows of `columns`, in order of first occurrence."""
    return rows.select(*columns).unique(maintain_order=True).collect()


def map_distinct(column: str, texts: Iterable[str | None], convert: Callable[[str], str]) -> pl.Expr:
    """Return `column` with each of `texts` replaced by `convert(text)`, which is called once for each distinct text."""
    converted = {text: convert(text) for text in set(texts) if text}
    replacements = {text: new_text for text, new_text in converted.items() if new_text != text}
    return pl.col(column).replace(replacements) if replacements else pl.col(column)
