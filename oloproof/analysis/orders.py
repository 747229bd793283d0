"""Balancing the two orders in a change between runs of pairwise judgments, where each case has only one."""

from typing import NamedTuple

import polars as pl

from oloproof.analysis.bounds import BoundedValue
from oloproof.analysis.trials import ScoreColumns
from oloproof.model.preference import EVEN


class BalancedValue(NamedTuple):
    value: BoundedValue
    largest_weight: float = 1.0
    is_one_order: bool = False


def balance_orders(cases: pl.DataFrame, run: ScoreColumns, value: BoundedValue) -> BalancedValue:
    """Weight the `value` of `run` so that its `cases` of each order have the same total. Others stay as they are."""
    name = f"{run.prefix}order"
    counts = dict(cases[name].drop_nulls().value_counts().rows()) if name in cases else {}
    if len(counts) < 2:
        return BalancedValue(value, is_one_order=bool(counts))
    weights = {order: sum(counts.values()) / (2 * count) for order, count in counts.items()}
    weight = pl.col(name).replace_strict(weights, default=1.0, return_dtype=pl.Float64)
    return BalancedValue(value.apply_weight(weight, EVEN), max(weights.values()))
