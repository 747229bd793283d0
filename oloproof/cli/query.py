"""`query`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Context, Option

import oloproof
from oloproof.bundled import list_named_queries
from oloproof.cli import options, output
from oloproof.errors import InputError
from oloproof.safe_text import quote_text

_OutputFormat = options.TableFormat | Literal["parquet"]
_FORMATS_BY_SUFFIX: dict[str, _OutputFormat] = {".csv": "csv", ".json": "json", ".parquet": "parquet"}


def describe_named_queries() -> str:
    """Return the help's list of named queries, each described by the comment on its first line."""
    lines = ["\b", "Named queries, with their optional parameters:"]  # \b keeps Typer from rewrapping the lines.
    for name, path in list_named_queries().items():
        lines.append(f"  @{name}: {path.read_text(encoding='utf-8').splitlines()[0].removeprefix('-- ')}")
    return "\n".join(lines)


def run_query(
    context: Context,
    sql: Annotated[str, Argument(metavar="SQL|@FILE|@NAME")],
    parameters: Annotated[list[str] | None, Option("--param", metavar="NAME=VALUE", help="The value of $NAME.")] = None,
    requested_format: Annotated[
        options.TableFormat | None, Option("--format", help="Default: table, or by the ending of --out.")
    ] = None,
    output_path: Annotated[
        str | None, Option("--out", metavar="FILE", help="Write a .csv, .json or .parquet file.")
    ] = None,
    store: options.Store = None,
) -> None:
    """Run SQL over the store.

    The views are runs, imports, scores, trials, cases, criteria, comparisons, decisions and labels.
    In cases, a case's group is "group", and its slice_topic is slices['topic'].
    """
    from oloproof.store.directory import Store

    store = options.resolve_store(context, store)
    values_by_name = options.parse_pairs("--param", parameters)
    output_format = _choose_format(requested_format, output_path)
    if output_path and Store(store).contains_path(Path(output_path)):
        raise InputError(
            f"--out {quote_text(output_path)} is inside the store, which a query cannot change. Write it elsewhere.",
            code="invalid_argument",
        )
    with output.display_progress():
        rows = oloproof.query(sql, params=values_by_name, store=store)
    output.write_frame(rows, output_format, output_path)


def _choose_format(requested_format: options.TableFormat | None, output_path: str | None) -> _OutputFormat:
    """Return Parquet if `output_path` ends in it, or else `requested_format`, or else the format of the suffix."""
    suffix_format = _FORMATS_BY_SUFFIX.get(Path(output_path).suffix.lower()) if output_path else "table"
    output_format = "parquet" if suffix_format == "parquet" else requested_format or suffix_format
    if output_format is None:
        raise InputError(
            f"--out must end in .csv, .json or .parquet, unless --format is given, got {quote_text(output_path)}.",
            code="invalid_argument",
        )
    return output_format
