"""Distinct values with their counts."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike


class FrequencyTable:
    """Parallel arrays of `values` and `counts`. A count is fractional where values were split between two bins.

    If the sampling units differ in size, each value is a unit's total and `sizes` has its size. Otherwise `sizes` is
    empty.
    """

    def __init__(self, values: ArrayLike = (), counts: ArrayLike = (), sizes: ArrayLike = ()) -> None:
        self.values = np.asarray(values, np.float64)
        self.counts = np.asarray(counts, np.float64)
        self.sizes = np.asarray(sizes, np.float64)

    def __add__(self, other: "FrequencyTable") -> "FrequencyTable":
        """Return the rows of both tables."""
        return FrequencyTable(
            np.append(self.values, other.values),
            np.append(self.counts, other.counts),
            np.append(self.sizes, other.sizes),
        )

    def __neg__(self) -> "FrequencyTable":
        return FrequencyTable(0.0 - self.values[::-1], self.counts[::-1], self.sizes[::-1])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FrequencyTable) and self.to_dict() == other.to_dict()

    def __hash__(self) -> int:
        return hash(self.counts.tobytes())

    def __repr__(self) -> str:
        return f"FrequencyTable(**{self.to_dict()})"

    def shift_values(self, offset: float) -> "FrequencyTable":
        """Return the table with `offset` added to the value of each case in each unit."""
        return FrequencyTable(self.values + offset * (self.sizes if self.sizes.size else 1.0), self.counts, self.sizes)

    def count_value(self, value: float) -> int:
        """Return the number of units that have exactly `value`."""
        return round(float(self.counts[self.values == value].sum()))

    def to_dict(self) -> dict[str, list[float]]:
        arrays = {"values": self.values.tolist(), "counts": self.counts.tolist()}
        if self.sizes.size:
            arrays["sizes"] = self.sizes.tolist()
        return arrays

    @classmethod
    def decode(cls, _: type, arrays: Any) -> "FrequencyTable":
        """Invert `to_dict`. The signature is that of msgspec's `dec_hook`."""
        return cls(**arrays)
