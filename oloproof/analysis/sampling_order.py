"""The pseudorandom order in which cases are drawn, with each group's cases together.

It is the order of MD5(seed:group), or MD5(seed:case_id) for a case with no group, and within a group that of the ids.
So it is independent of the scores, is the same on every machine, and does not change when a sample grows.
"""

from functools import cache
from typing import TYPE_CHECKING

import polars as pl

from oloproof.errors import InputError
from oloproof.model.run import Run
from oloproof.store.runs import scan_run

if TYPE_CHECKING:
    import duckdb

_DEFAULT_SEED = 0
_POSITION = "unhex(md5($seed || ':' || coalesce(\"group\", case_id)))"


def draw_cases(cases: pl.DataFrame, seed: int, size: int | None = None) -> pl.DataFrame:
    """Return `case_id` and `group` of the first `size` cases, and of the rest of the last one's group.

    `cases` has one row per `case_id`, and may have a `group`. With no `size`, all cases are returned.
    """
    cases = _select_keys(cases)
    query = f'FROM cases ORDER BY {_POSITION}, "group" NULLS FIRST, case_id LIMIT $size'
    drawn = _run_query(query, cases, seed=str(seed), size=cases.height if size is None else size)
    last_group = drawn["group"].last()
    if last_group is None:
        return drawn
    is_in_last_group = pl.col("group").eq_missing(pl.lit(last_group))
    return pl.concat([drawn.filter(~is_in_last_group), cases.filter(is_in_last_group).sort("case_id")])


def order_run_cases(run: Run, size: int | None = None) -> pl.DataFrame:
    """Return the first `size` cases of `run` in the order of `sample`, which is that of a sheet with no `--seed`."""
    if size is not None and size < 1:
        raise InputError(f"--size must be at least 1, got {size}.", code="invalid_argument")
    cases = scan_run(run).select(pl.col("^(case_id|group)$")).unique("case_id").collect()
    return draw_cases(cases, _DEFAULT_SEED, None if size is None else min(size, run.cases))


def compute_positions(cases: pl.DataFrame, seed: int = _DEFAULT_SEED) -> pl.Series:
    """Return a number for each of `cases` that sorts as `order_run_cases` does. The cases of a group share one."""
    digests = _run_query(f"SELECT {_POSITION} FROM cases", _select_keys(cases), seed=str(seed)).to_series()
    return digests.bin.reinterpret(dtype=pl.UInt128, endianness="big")


def _select_keys(cases: pl.DataFrame) -> pl.DataFrame:
    return cases.select("case_id", group=(pl.col("group") if "group" in cases else pl.lit(None)).cast(pl.String))


@cache
def _open_database() -> "duckdb.DuckDBPyConnection":
    """Return an empty database in memory. Opening one takes ten times as long as a small query."""
    import duckdb

    return duckdb.connect()


def _run_query(query: str, cases: pl.DataFrame, **parameters: object) -> pl.DataFrame:
    """Run `query` on the table `cases` in DuckDB, which has MD5 where Polars does not."""
    with _open_database().cursor() as connection:
        connection.register("cases", cases.to_arrow())
        return pl.DataFrame(connection.sql(query, params=parameters))
