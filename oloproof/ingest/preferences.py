"""The parts of a `ColumnMapping` that describe a pairwise judgment, for every importer that reads one."""

import polars as pl

from oloproof.model.preference import BASELINE_FIRST, CANDIDATE_FIRST


def number_trial(is_candidate_first: pl.Expr, repeat: pl.Expr) -> pl.Expr:
    """Return the trial index of a judgment, which is distinct for each order and each `repeat`."""
    return 2 * repeat.cast(pl.Int64) + is_candidate_first.cast(pl.Int64)


def name_trial(is_candidate_first: pl.Expr, repeat: pl.Expr) -> pl.Expr:
    """Return the detail `trial_name`: the order, followed by `repeat` unless that is 1."""
    order = pl.when(is_candidate_first).then(pl.lit(CANDIDATE_FIRST)).otherwise(pl.lit(BASELINE_FIRST))
    return pl.when(repeat == 1).then(order).otherwise(pl.concat_str(order, repeat, separator="-"))


def name_longer_answer(baseline_length: pl.Expr, candidate_length: pl.Expr) -> pl.Expr:
    """Return the detail `longer`, which is null if either length is."""
    names = {1: "candidate", 0: "neither", -1: "baseline"}
    difference = candidate_length.cast(pl.Float64) - baseline_length.cast(pl.Float64)
    return difference.fill_nan(None).sign().cast(pl.Int8).replace_strict(names, default=None, return_dtype=pl.String)
