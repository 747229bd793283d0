"""Bounded values as NumPy arrays. They are evaluated once, since a call of Polars costs more than a small slice."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from oloproof.stats.frequency_tables import Floats

if TYPE_CHECKING:  # A comparison that is cached needs the estimators, and so this module, but not Polars.
    import polars as pl

    from oloproof.analysis.bounds import BoundedValue

RowSelection = NDArray[np.bool_] | NDArray[np.intp] | slice
"""A mask, indices or a slice, as NumPy takes them."""
ALL_ROWS = slice(None)


def to_arrays(cases: "pl.DataFrame", expressions: "Sequence[pl.Expr]") -> list[Floats]:
    """Evaluate each of `expressions` on `cases`. A null becomes NaN."""
    columns = cases.select(expression.cast(float).alias(str(index)) for index, expression in enumerate(expressions))
    return [column.to_numpy() for column in columns]


def assign_unit_codes(groups: "pl.Series") -> tuple[NDArray[np.uint32], int]:
    """Return each case's unit as a number from 0, and the number of groups. A case with no group has a later number."""
    ranks = groups.to_physical().rank("dense")
    group_count = ranks.n_unique() - ranks.has_nulls()
    codes = np.array((ranks - 1).fill_null(0), np.uint32)
    codes[groups.is_null().to_numpy()] = group_count + np.arange(groups.null_count())
    return codes, group_count


@dataclass(frozen=True)
class ValueArrays:
    """One element per case in each array."""

    values: list[Floats]
    """The observed value, which is NaN if there is none, and then the floor and ceiling if anything is missing."""
    baselines: list[Floats] = field(default_factory=list)
    """If `values` are changes in an amount, the baseline's amount for each: its ceiling goes with their floor."""
    unseen: Floats | None = None
    """The share of each case that is missing; None if nothing is."""
    unit_codes: NDArray[np.uint32] | None = None
    """Each case's independent unit; None if no case has a group."""
    group_count: int = 0
    """The `unit_codes` below this are groups, and the others single cases."""
    largest_group_size: float = 0.0
    """In a growing suite, the size of the largest group, which may not have been run."""
    strata: Floats | None = None
    """For a preference, which of two halves that must weigh the same each case is in: 0, 1, or NaN for neither."""

    @classmethod
    def from_rows(
        cls, cases: "pl.DataFrame", value: "BoundedValue", baseline: "BoundedValue | None" = None
    ) -> "ValueArrays":
        """Evaluate `value`, and `baseline` for the change in an amount. The groups are the column `group`, if any."""
        unseen_shares, *values = to_arrays(cases, [value.unseen, value.value])
        unseen = unseen_shares if (unseen_shares > 0).any() else None
        if unseen is not None:
            values += to_arrays(cases, [value.floor, value.ceiling])
        baselines = []
        if baseline is not None:
            baselines = to_arrays(cases, [baseline.value, baseline.ceiling, baseline.floor][: len(values)])
        if "group" not in cases or not cases["group"].count():
            return cls(values, baselines, unseen)
        return cls(values, baselines, unseen, *assign_unit_codes(cases["group"]))

    def __getitem__(self, rows: RowSelection) -> "ValueArrays":
        source = self if self.unseen is not None and self.unseen[rows].any() else self.drop_bounds()
        return replace(
            source,
            values=[array[rows] for array in source.values],
            baselines=[array[rows] for array in source.baselines],
            unseen=None if source.unseen is None else source.unseen[rows],
            unit_codes=None if source.unit_codes is None else source.unit_codes[rows],
            strata=None if source.strata is None else source.strata[rows],
        )

    @property
    def is_observed(self) -> NDArray[np.bool_]:
        return np.asarray(~np.isnan(self.values[0]))

    @property
    def is_grouped(self) -> bool:
        return self.unit_codes is not None and bool((self.unit_codes < self.group_count).any())

    def find_large_groups(self) -> list[NDArray[np.intp]]:
        """Return the row indices of each group that holds at least a fifth of the cases."""
        if self.unit_codes is None:
            return []
        sizes = np.bincount(self.unit_codes)[: self.group_count]
        return [np.flatnonzero(self.unit_codes == code) for code in np.flatnonzero(5 * sizes >= self.unit_codes.size)]

    def drop_bounds(self) -> "ValueArrays":
        """Return the observed values as if nothing were missing. Only observed rows may then be selected."""
        return replace(self, values=self.values[:1], baselines=self.baselines[:1], unseen=None)
