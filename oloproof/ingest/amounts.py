"""The latencies, costs and counts of an export. They do not affect how its scores are read."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import polars as pl

from oloproof import limits
from oloproof.ingest.metric_column import MetricColumn
from oloproof.ingest.metric_names import to_criterion_name, to_safe_name
from oloproof.ingest.record_batches import to_finite_float

col = pl.col


class AmountValues(NamedTuple):
    """An amount and its `rows`, which have `attempt` and `value`."""

    metric: MetricColumn
    rows: pl.LazyFrame


def declare_amounts(latency: pl.Expr, cost: pl.Expr, tokens: pl.Expr, currency: str = "USD") -> list[MetricColumn]:
    """Return the amounts that a tool records, under names that are the same for every tool. `latency` is in seconds."""
    return [
        MetricColumn("latency", latency, unit="s"),
        MetricColumn("cost", cost, unit=currency),
        MetricColumn("tokens", tokens, unit="tokens"),
    ]


def sum_tokens(prompt_tokens: Any, completion_tokens: Any) -> float | None:
    """Add two token counts, one of which may be None. Return None if both are, or if either is invalid."""
    if prompt_tokens is None and completion_tokens is None:
        return None
    prompt = to_finite_float(0 if prompt_tokens is None else prompt_tokens)
    completion = to_finite_float(0 if completion_tokens is None else completion_tokens)
    if prompt is None or completion is None or min(prompt, completion) < 0:
        return None
    return prompt + completion


def build_amount_columns(amounts: Sequence[MetricColumn]) -> list[pl.Expr]:
    """Return a column `amount_<index>` for each of `amounts`. A negative, huge or non-numeric value becomes null."""
    columns = []
    for index, amount in enumerate(amounts):
        value = amount.value.cast(pl.Float64, strict=False)
        columns.append(
            pl.when(amount.where, value.is_between(0, limits.SCALE_END)).then(value).alias(f"amount_{index}")
        )
    return columns


def select_amount_values(
    amounts: Sequence[MetricColumn], attempts: pl.DataFrame, reserved_names: set[str]
) -> dict[str, AmountValues]:
    """Return the values of each amount that the user named or that has a value.

    The keys are criterion names. Like a score, an amount applies to each section in which it occurs. A name gets the
    suffix `_amount` if it is in `reserved_names`, or if it is the tool's and the user named an amount like it.
    """
    selected: dict[str, AmountValues] = {}
    for index, amount in sorted(enumerate(amounts), key=lambda pair: not pair[1].is_user_named):
        column = attempts[f"amount_{index}"]
        rows = attempts.lazy()
        if column.count():
            sections = attempts["section"].filter(column.is_not_null()).unique()
            rows = rows.filter(col("section").is_in(sections.implode()))
        elif not amount.is_user_named:
            continue
        name = to_criterion_name(to_safe_name(str(amount.name)))
        while name in reserved_names or name in selected:
            name += "_amount"
        selected[name] = AmountValues(amount, rows.select("attempt", value=column.name))
    return selected
