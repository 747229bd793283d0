"""The metrics that occur in an export, each under each of its judges, and the criteria that they become."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from oloproof.errors import InputError
from oloproof.ingest.metric_names import check_metric_count, to_criterion_name, to_judge_name, to_safe_name
from oloproof.ingest.queries import map_distinct
from oloproof.model.criterion import ROUNDING
from oloproof.safe_text import quote_text

col = pl.col
VARIANT_KEY = {"metric": pl.String, "judge": pl.String, "is_verdict": pl.Boolean}


class MetricVariant(NamedTuple):
    """The summary of one metric's values under one judge. `metric` and `judge` are safe names."""

    metric: str
    judge: str | None
    is_verdict: bool
    is_sparse: bool
    minimum: float | None
    maximum: float | None
    shows_lower_is_better: bool
    shows_higher_is_better: bool
    has_rubric: bool
    has_failure_without_rubric: bool
    sections: list[int]
    raw_keys: list[dict[str, object]]
    """The values of `VARIANT_KEY` as the export spells them."""

    @property
    def has_scores(self) -> bool:
        return self.minimum is not None

    def is_off_scale(self, low: float, high: float) -> bool:
        """Return whether a value lies outside `low` to `high` by more than a rounding error."""
        if self.minimum is None or self.maximum is None:
            return False
        return max(low - self.minimum, self.maximum - high) > ROUNDING * (high - low)


def aggregate_values(values: pl.LazyFrame) -> pl.LazyFrame:
    """Aggregate the rows of `MetricColumn.select_values` by `VARIANT_KEY` and `section`, in order of occurrence."""
    value = col("value")
    return values.group_by(*VARIANT_KEY, "section", maintain_order=True).agg(
        col("is_sparse").first(),
        minimum=value.min(),
        maximum=value.max(),
        shows_lower_is_better=col("lower_is_better").any(),
        shows_higher_is_better=(~col("lower_is_better")).any(),
        has_rubric=col("rubric").is_not_null().any(),
        has_failure_without_rubric=(value.is_null() & col("rubric").is_null()).any(),
    )


def list_variants(aggregates: pl.DataFrame, origin: str) -> list[MetricVariant]:
    """Merge the rows of `aggregate_values` that have the same safe names."""
    check_metric_count(aggregates.n_unique(list(VARIANT_KEY)), origin)
    renamed = aggregates.with_columns(
        map_distinct("metric", aggregates["metric"], to_safe_name),
        map_distinct("judge", aggregates["judge"], to_judge_name),
        raw_keys=pl.struct(*VARIANT_KEY),
    )
    variants = renamed.group_by(*VARIANT_KEY, maintain_order=True).agg(
        col("is_sparse").first(),
        col("minimum").min(),
        col("maximum").max(),
        col("shows_lower_is_better", "shows_higher_is_better", "has_rubric", "has_failure_without_rubric").any(),
        "raw_keys",
        sections="section",
    )
    return [MetricVariant(**row) for row in variants.iter_rows(named=True)]


def group_by_criterion(variants: Sequence[MetricVariant], origin: str) -> dict[str, list[MetricVariant]]:
    """Return the variants of each criterion by its name. The first variant determines its judge and kind.

    A metric with two judges becomes two criteria. Raises InputError if two metrics would get the same name.
    """
    variants_by_metric: dict[tuple[str, bool], list[MetricVariant]] = defaultdict(list)
    for variant in variants:
        variants_by_metric[variant.metric, variant.is_verdict].append(variant)
    criteria: dict[str, list[MetricVariant]] = {}
    for (metric, _), siblings in variants_by_metric.items():
        # A failed result often does not name its judge, so it counts as missing under each judge of the metric.
        primaries = [variant for variant in siblings if variant.judge is not None or variant.has_scores] or siblings
        failures = [variant for variant in siblings if variant.judge is None and variant not in primaries]
        for variant in primaries:
            name = to_criterion_name(f"{metric} {variant.judge or ''}" if len(primaries) > 1 else metric)
            if name in criteria:
                raise InputError(
                    f"{origin}: the metrics {quote_text(criteria[name][0].metric)} and {quote_text(metric)} would "
                    f"both be called {quote_text(name)}. Rename one of them in the tool.",
                    code="name_collision",
                )
            criteria[name] = [variant, *failures]
    return criteria
