"""DuckDB over the store's files, through the views in `sql/views.sql`."""

import glob
import re
import tempfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb

from oloproof import bundled, progress
from oloproof.errors import InputError, StoreError, suggest_name
from oloproof.safe_text import escape_controls, quote_text
from oloproof.store import records, removals, runs
from oloproof.store.directory import LABELS_REPAIR_ADVICE, Store

if TYPE_CHECKING:
    import polars as pl

_OFFLINE_CONFIG = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
}
_SIDE_EFFECT_FUNCTION = re.compile(
    r'"?((en|dis)able_(logg|profil)ing|truncate_duckdb_logs|(force_)?checkpoint|\w+_(external_resource\w*|grammar_extension)'
    r"|query|json_execute_serialized_sql|write_log)\b"
)
"""DuckDB's functions that change something, or that run text which could."""
_PORTABLE_TYPE = re.compile(
    r"varchar|boolean|u?(tiny|small|big)int|u?integer|hugeint|float|double|decimal|date|timestamp"
)


def connect_store(store: Store) -> duckdb.DuckDBPyConnection:
    """Return an in-memory connection that has the views over `store`."""
    temporary_directory = str(Path(tempfile.gettempdir(), "oloproof-sql"))
    connection = duckdb.connect(config={**_OFFLINE_CONFIG, "temp_directory": temporary_directory})
    connection.execute("SET enable_progress_bar = false")
    connection.execute("SET VARIABLE store = ?", [glob.escape(str(store.root.resolve()))])
    try:
        connection.execute((bundled.get_bundled_directory("sql") / "views.sql").read_text(encoding="utf-8"))
    except duckdb.Error as error:
        require_intact(store)
        message = f"{escape_controls(store.root)}: cannot be queried: {escape_controls(error)}"
        raise StoreError(message, code="store_unreadable") from None
    return connection


def require_intact(store: Store, opened_paths: Iterable[str] | None = None) -> None:
    """Verify the checksums of the files that a query opened, or of all files. DuckDB would not notice a changed bit."""
    paths = None if opened_paths is None else [path.replace("\\", "/") for path in opened_paths]

    def is_opened(directory: str) -> bool:
        return paths is None or any(f"/{directory}/" in path for path in paths)

    removals.read_removals(store)
    tables = (("records", ".json", records.REPAIR_ADVICE), ("labels", ".parquet", LABELS_REPAIR_ADVICE))
    for directory, suffix, repair_advice in tables:
        if is_opened(directory):
            for _ in store.read_checksummed(directory, suffix, repair_advice):
                pass
    if is_opened("scores") or is_opened("trials"):
        run_ids = {imported.id for imported in records.iter_imports(store)}
        opened_ids = run_ids if paths is None else set(re.findall(r"run_id=(run_[0-9a-f]+)/", "\n".join(paths)))
        for run_id in sorted(run_ids):
            if run_id in opened_ids or not (store.root / runs.get_part_path(run_id, 0)).exists():
                runs.load_run(store, run_id)


def run_select(store: Store, sql: str, params: dict[str, object]) -> "pl.DataFrame":
    """Run the one SELECT statement `sql` with the named `params`, and verify the files that it read."""
    with store.hold_lock(), connect_store(store) as connection, ThreadPoolExecutor(1) as executor:
        connection.execute("CALL enable_logging('FileSystem'); SET lock_configuration = true")

        def verify_opened_files() -> None:
            log_query = "SELECT DISTINCT path FROM duckdb_logs_parsed('FileSystem') WHERE op = 'OPEN'"
            paths = [path for (path,) in connection.execute(log_query).fetchall()]
            if re.search("(?i)scores|trials|cases", sql):  # If all of their files are lost, none is opened.
                paths.append("/scores/")
            require_intact(store, paths)

        # The query has a thread of its own, since Python sees Ctrl-C only between calls into a library.
        future = executor.submit(_execute_select, connection, sql, params)
        try:
            result = progress.wait_for_result(future)
        except KeyboardInterrupt:
            while not wait([future], 0.05).done:
                connection.interrupt()
            raise
        except duckdb.Error as error:
            verify_opened_files()
            message = "\n".join(map(escape_controls, str(error).splitlines()[:8]))
            raise InputError(f"the query failed: {message}", code="query_failed") from None
        verify_opened_files()
        return result


def _is_read_only(connection: duckdb.DuckDBPyConnection, statement: duckdb.Statement) -> bool:
    """Return whether `statement` only reads, by DuckDB's own parser and tokenizer.

    A PIVOT counts as several statements, but unlike any other such statement it can be nested in a SELECT.
    """
    text = statement.query.encode()
    offsets = [offset for offset, _ in duckdb.tokenize(statement.query)]
    tokens = [text[start:end].decode(errors="replace").lower() for start, end in pairwise([*offsets, len(text)])]
    if any(_SIDE_EFFECT_FUNCTION.match(token) and following.startswith("(") for token, following in pairwise(tokens)):
        return False
    if statement.type != duckdb.StatementType.SELECT:
        subquery = "".join(token for token in tokens if not token.startswith(";"))
        try:
            connection.extract_statements(f"FROM ({subquery}\n)")
        except duckdb.ParserException:
            return False
    return statement.type in (duckdb.StatementType.SELECT, duckdb.StatementType.MULTI)


def _execute_select(connection: duckdb.DuckDBPyConnection, sql: str, params: dict[str, object]) -> "pl.DataFrame":
    # EXPLAIN ANALYZE runs what it explains, so that must be a SELECT too.
    statements = connection.extract_statements(re.sub(r"(?i)^\s*explain(\s+analy[sz]e)?\s", "", sql))
    if len(statements) != 1 or not _is_read_only(connection, statements[0]):
        message = "a query is one SELECT statement, and cannot change anything. Write results with --out."
        raise InputError(message, code="query_not_select")
    parameter_names = statements[0].named_parameters
    for name in params:
        if name not in parameter_names:
            message = f"the query has no parameter {quote_text(name)}. {suggest_name(name, sorted(parameter_names))}"
            raise InputError(message, code="invalid_argument")
    relation = connection.sql(sql, params={name: params.get(name) for name in parameter_names} or None)
    columns = []
    for position, (name, column_type) in enumerate(zip(relation.columns, relation.types, strict=True), 1):
        cast = "" if _is_portable(column_type) else "::VARCHAR"
        columns.append('#{}{} AS "{}"'.format(position, cast, name.replace('"', '""')))
    result: pl.DataFrame = relation.project(", ".join(columns)).pl()
    return result


def _is_portable(column_type: Any) -> bool:
    """Return whether every output format can hold this DuckDB type. Any other type is given as DuckDB's text for it."""
    if column_type.id in ("list", "struct"):
        return all(_is_portable(child) for _, child in column_type.children)
    return bool(_PORTABLE_TYPE.fullmatch(column_type.id))
