"""A metric that is computed from a table's fields, and is not one of them as it stands."""

from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from oloproof.model.criterion import Trait


class DerivedMetric(NamedTuple):
    """The metric `name`, of which higher is better. Whatever marks `field` as errored or unscored applies to it."""

    name: str
    field: str
    values: pl.Series
    is_verdict: bool
    traits: frozenset[Trait]
    details: Mapping[str, pl.Series]
    """As in `ColumnMapping.details`."""
    note: str
