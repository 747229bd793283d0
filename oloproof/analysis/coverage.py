"""How many of a baseline's scores another run lacks."""

from collections.abc import Collection

import polars as pl

from oloproof.model.run import Run
from oloproof.store.runs import scan_run

col = pl.col


def count_lacking_scores(baseline: Run, run: Run, names: Collection[str]) -> tuple[int, int]:
    """Return how many scored cases of `baseline` have no value in `run`, and their total, over the criteria `names`."""
    key = ["case_id", "criterion"]
    before, after = (
        scan_run(side).drop_nulls("value").select(col(key).cast(pl.String)).filter(col("criterion").is_in(list(names)))
        for side in (baseline, run)
    )
    if "trial" in baseline.columns:
        before = before.unique()
    lacking, total = pl.collect_all([before.join(after, on=key, how="anti").select(pl.len()), before.select(pl.len())])
    return lacking.item(), total.item()
