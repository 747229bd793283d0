"""The rows of an export: one for each attempt and each criterion that applies to it.

`criterion` is a row index into the criteria table until `to_score_rows` replaces it by the name.
"""

import polars as pl

from oloproof import limits
from oloproof.errors import InputError
from oloproof.ingest.export_attributes import ATTRIBUTE_COLUMNS
from oloproof.model.columns import DETAIL_COLUMNS

col = pl.col
ROW_KEY = ["criterion", "attempt"]


def has_duplicate_keys(sorted_rows: pl.DataFrame, key: list[str]) -> bool:
    """Return whether two of `sorted_rows`, which are sorted by `key`, have the same key."""
    repeats_previous = pl.all_horizontal(col(name) == col(name).shift() for name in key)
    return bool(sorted_rows.select(repeats_previous.any()).item())


def average_duplicates(values: pl.DataFrame) -> pl.DataFrame:
    """Return one mean `value` for each `ROW_KEY`, since a tool can log a metric several times in one attempt."""
    # Sorting makes the floating-point sum independent of the row order.
    return values.group_by(ROW_KEY, maintain_order=True).agg(col("value").sort().mean())


def add_missing_rows(
    values: pl.DataFrame, attempts: pl.DataFrame, criterion_sections: pl.DataFrame, origin: str
) -> pl.DataFrame:
    """Add a null `value` for each attempt that lacks a criterion of its `section`, keeping the order by `ROW_KEY`.

    `criterion_sections` has the distinct pairs of `criterion` and `section`. A criterion that is not in it applies
    only where it has a row in `values`.
    """
    section_sizes = attempts["section"].value_counts()
    expected_count = criterion_sections.join(section_sizes, on="section")["count"].cast(pl.Int64).sum()
    if expected_count > limits.ROWS:
        raise InputError(
            f"{origin}: makes over the limit of {limits.ROWS:,} rows. Export fewer cases or metrics.",
            code="limit_exceeded",
        )
    if expected_count == values["criterion"].is_in(criterion_sections["criterion"].implode()).sum():
        return values
    expected = attempts.lazy().join(criterion_sections.lazy(), on="section").select(ROW_KEY)
    missing = expected.join(values.lazy(), on=ROW_KEY, how="anti")
    return pl.concat([values, missing.collect()], how="diagonal").sort(ROW_KEY)


def fill_crashes(values: pl.DataFrame, attempts: pl.DataFrame, worst_values: list[float | None]) -> pl.DataFrame:
    """Give each attempt with `is_crash` the `value` that `worst_values` has at the index of each `criterion`."""
    is_crash = col("attempt").is_in(attempts["attempt"].filter(attempts["is_crash"]).implode())
    worst_value = pl.lit(pl.Series(worst_values, dtype=pl.Float64)).gather(col("criterion"))
    return values.with_columns(value=pl.when(is_crash).then(worst_value).otherwise("value"))


def to_score_rows(rows: pl.LazyFrame, attempts: pl.DataFrame, criteria: pl.DataFrame) -> pl.LazyFrame:
    """Join `rows` with their cases and criteria, and return the columns of a score file in the same row order."""
    is_verdict, is_amount, value = col("is_verdict"), col("unit").is_not_null(), col("value")
    # The row checks parse a scale from text, which is cheaper to format for each criterion than for each row.
    criteria = criteria.with_columns(
        score_min=pl.when(~is_verdict).then(col("low").cast(pl.String)),
        score_max=pl.when(~is_verdict).then(col("high").cast(pl.String)),
    )
    amount_columns = []
    if criteria["unit"].count():
        amount_columns = [pl.when(is_amount).then(value).alias("amount"), pl.when(col("unit") != "").then("unit")]
    cases = attempts.select("attempt", "case_id", ATTRIBUTE_COLUMNS)
    return (
        rows.join(cases.lazy(), on="attempt", how="left", maintain_order="left")
        .join(criteria.lazy(), on="criterion", how="left", maintain_order="left")
        .select(
            "case_id",
            col("name").alias("criterion"),
            pl.when(~is_verdict, ~is_amount).then(value.clip("low", "high")).alias("score"),
            pl.when(is_verdict).then(value.cast(pl.Boolean)).alias("passed"),
            "score_min",
            "score_max",
            "judge",
            "judge_version",
            col("^trial$").cast(pl.String),
            col(f"^({'|'.join(DETAIL_COLUMNS)})$"),
            ATTRIBUTE_COLUMNS,
            *amount_columns,
        )
    )
