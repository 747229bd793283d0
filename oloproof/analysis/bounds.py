"""Worst-value bounds: a missing value takes each end of its scale in turn, and an observed one is kept."""

from dataclasses import dataclass

import polars as pl


@dataclass(frozen=True)
class BoundedValue:
    """Expressions for each row's observed `value`, its least and greatest possible value, and its `unseen` share."""

    value: pl.Expr
    floor: pl.Expr
    ceiling: pl.Expr
    unseen: pl.Expr

    @classmethod
    def from_value(cls, value: pl.Expr, low: float, high: float, unseen: pl.Expr | None = None) -> "BoundedValue":
        """Bound `value` on the scale from `low` to `high`. By default a row is wholly unseen if `value` is null."""
        share = value.is_null().cast(pl.Float64) if unseen is None else unseen
        floor, ceiling = (value.fill_null(end) * (1 - share) + end * share for end in (low, high))
        return cls(value, floor, ceiling, share)

    def __sub__(self, other: "BoundedValue") -> "BoundedValue":
        unseen = pl.max_horizontal(self.unseen, other.unseen)
        return BoundedValue(self.value - other.value, self.floor - other.ceiling, self.ceiling - other.floor, unseen)

    def __truediv__(self, divisor: float) -> "BoundedValue":
        return BoundedValue(self.value / divisor, self.floor / divisor, self.ceiling / divisor, self.unseen)

    def apply_weight(self, weight: pl.Expr, origin: float) -> "BoundedValue":
        """Multiply each row's distance from `origin` by its `weight`."""
        value, floor, ceiling = (origin + weight * (end - origin) for end in (self.value, self.floor, self.ceiling))
        return BoundedValue(value, floor, ceiling, self.unseen)
