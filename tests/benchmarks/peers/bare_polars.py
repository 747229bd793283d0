"""The floor: scan two score files, join them and average. No checks, hash, store or intervals."""

import sys

import polars as pl


def scan_scores(path):
    types = {"case_id": pl.String, "score": pl.Float64, "passed": pl.Boolean}
    rows = (pl.scan_csv if path.endswith(".csv") else pl.scan_ndjson)(path, schema_overrides=types)
    return rows.select("case_id", "criterion", value=pl.coalesce("score", pl.col("passed").cast(pl.Float64)))


paired = scan_scores(sys.argv[1]).join(scan_scores(sys.argv[2]), on=["case_id", "criterion"], how="full", coalesce=True)
print(paired.group_by("criterion").agg((pl.col("value_right") - pl.col("value")).mean()).collect())
