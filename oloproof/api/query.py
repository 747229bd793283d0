"""`connect` and `query`, which run SQL over the store."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import duckdb

from oloproof.bundled import list_named_queries
from oloproof.errors import InputError, suggest_name
from oloproof.files import PathLike, read_text
from oloproof.safe_text import quote_text
from oloproof.store import sql_views
from oloproof.store.directory import Store

if TYPE_CHECKING:  # `connect` needs no Polars.
    import polars as pl

_MAX_QUERY_BYTES = 1 << 20


def connect(*, store: PathLike | None = None) -> duckdb.DuckDBPyConnection:
    """Verify every file of the store, and return an in-memory DuckDB connection with its views."""
    run_store = Store(store)
    sql_views.require_intact(run_store)
    return sql_views.connect_store(run_store)


def query(
    sql: PathLike, *, params: Mapping[str, object] | None = None, store: PathLike | None = None
) -> "pl.DataFrame":
    """Run one SELECT over the store's views.

    Args:
        sql: The statement, `@NAME` for a named query, or `@FILE` or a `Path` for a file.
        params: The value of each `$parameter`. One that is not given is NULL.
    """
    run_store = Store(store)
    rows = sql_views.run_select(run_store, _load_statement(sql), dict(params or {}))
    if sql == "@disagreements":
        from oloproof.store.labels import mark_shown

        mark_shown(run_store, rows["criterion"].unique())
    return rows


def _load_statement(sql: PathLike) -> str:
    if not isinstance(sql, str):
        return read_text(sql, _MAX_QUERY_BYTES)
    if not sql.startswith("@"):
        return sql
    name, paths_by_name = sql.removeprefix("@"), list_named_queries()
    looks_like_path = any(character in name for character in "./\\")
    if name not in paths_by_name and not looks_like_path:
        raise InputError(
            f"there is no named query {quote_text(name)}. {suggest_name(name, paths_by_name)}", code="unknown_query"
        )
    return read_text(paths_by_name.get(name, name), _MAX_QUERY_BYTES)
