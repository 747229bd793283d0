"""The choice between Polars' two engines."""

from typing import Literal

Engine = Literal["auto", "in-memory"]
_MAX_SMALL_ROWS = 1 << 16


def choose_engine(row_count: int) -> Engine:
    """Return the engine for `row_count` rows. Starting the streaming engine takes longer than a small query does."""
    return "in-memory" if row_count <= _MAX_SMALL_ROWS else "auto"
