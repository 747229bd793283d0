"""The declaration of one metric of an export, as expressions over the importer's tables."""

from typing import NamedTuple

import polars as pl

from oloproof.ingest.record_batches import MAX_MAGNITUDE

NO_TEXT = pl.lit(None, pl.String)
EVERY_ROW = pl.lit(True)
HIGHER_IS_BETTER = pl.lit(False)
"""A value of `MetricColumn.lower_is_better`."""
_UNKNOWN_DIRECTION = pl.lit(None, pl.Boolean)


class MetricColumn(NamedTuple):
    """A metric's name, value and judge. Its kind follows from the field that it is read from, never from its values.

    If `name` is a string, the expressions are evaluated over the attempts, as in a wide table. If it is an
    expression, they are evaluated over the results, and declare one metric for each distinct name.
    """

    name: str | pl.Expr
    value: pl.Expr
    is_verdict: bool = False
    judge: pl.Expr = NO_TEXT
    where: pl.Expr = EVERY_ROW
    rubric: pl.Expr = NO_TEXT
    """The digests of the judge's configuration, from `judge_versions.digest_parts`."""
    lower_is_better: pl.Expr = _UNKNOWN_DIRECTION
    """Null in a row that does not show the direction."""
    is_sparse: bool = False
    """Whether the metric is optional for each case, so that a case without a row does not count as missing."""
    unit: str | None = None
    """Set for an amount, and empty if unknown. An amount has only a string `name`, a `value` and a `where`."""
    is_user_named: bool = False
    """Whether the user named this amount. An amount that only the tool declares is imported only along with scores."""
    has_known_direction: bool = True
    """For an amount, whether lower is known to be better, as for a time or a cost."""

    def select_values(self, attempts: pl.LazyFrame, results: pl.LazyFrame) -> pl.LazyFrame:
        """Return the metric's values in long format. A value that is not finite becomes null."""
        if isinstance(self.name, str):
            rows, name = attempts, pl.lit(self.name)
        else:
            rows, name = results, self.name
        value = self.value.cast(pl.Float64)
        return rows.filter(self.where).select(
            pl.col("attempt").cast(pl.UInt32),
            metric=name.cast(pl.String),
            judge=self.judge.cast(pl.String),
            is_verdict=self.is_verdict,
            is_sparse=self.is_sparse,
            rubric=self.rubric.cast(pl.String),
            lower_is_better=self.lower_is_better,
            value=pl.when(value.abs() < MAX_MAGNITUDE).then(value),
        )
