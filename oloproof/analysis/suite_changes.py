"""Cases that only one run has: added or retired if the policy allows so many, and otherwise missing."""

from dataclasses import dataclass, replace

import polars as pl

from oloproof.analysis import slices
from oloproof.analysis.edited_cases import EDITED_SUFFIX
from oloproof.model.columns import SLICE_PREFIX
from oloproof.model.metric_spec import MetricSpec
from oloproof.model.run import Run
from oloproof.model.summary import RemovedSlice, SuiteChange
from oloproof.stats.frequency_tables import compute_mean

col = pl.col
MAX_RETIRED_IDS = 100
IS_ADDED, IS_ABSENT = col("is_added"), col("is_absent")


@dataclass(frozen=True)
class SuiteDifference:
    """The ids of the cases that only the candidate has, and that only the baseline has, under any criterion."""

    added_ids: pl.Series
    absent_ids: pl.Series
    case_count: int
    """The number of cases that either run has."""
    edited_ids: pl.Series
    """The ids among `absent_ids` that the candidate has with another question or reference."""

    def drop_cases(self, cases: pl.DataFrame) -> "SuiteDifference":
        """Return the difference that is left once `cases` count for nothing."""
        added_ids, absent_ids = (
            ids.filter(~ids.is_in(cases["case_id"].implode())) for ids in (self.added_ids, self.absent_ids)
        )
        return replace(self, added_ids=added_ids, absent_ids=absent_ids)

    def mark_cases(self, cases: pl.DataFrame) -> pl.DataFrame:
        """Add the columns `is_added` and `is_absent` to the paired `cases`."""
        return cases.with_columns(
            is_added=col("case_id").is_in(self.added_ids.implode()),
            is_absent=col("case_id").is_in(self.absent_ids.implode()),
        )


@dataclass(frozen=True)
class FilteredCases:
    """The `cases` that count in a metric, and what was left out of them."""

    cases: pl.DataFrame
    added: pl.DataFrame
    retired_count: int = 0
    change: SuiteChange | None = None


def drop_suite_changes(
    cases: pl.DataFrame, spec: MetricSpec, difference: SuiteDifference, baseline: Run
) -> FilteredCases:
    """Leave out the added and retired `cases`, if `spec.max_suite_change` allows them in the suite and the criterion.

    `cases` come from `difference.mark_cases`. A metric of the candidate alone keeps the added ones, which it scored.
    """
    added_count, absent_count = cases.select(IS_ADDED.sum(), IS_ABSENT.sum()).row(0)
    is_allowed = _is_within_limit(spec, added_count, absent_count, cases.height) and _is_within_limit(
        spec, difference.added_ids.len(), difference.absent_ids.len(), difference.case_count
    )
    excludes_added = spec.statistic == "change" and (is_allowed or spec.excludes_added)
    is_left_out = (IS_ADDED & excludes_added) | (IS_ABSENT & is_allowed)
    covered = slices.filter_slices(cases, spec.where)
    if covered.select(is_left_out.all()).item():  # The metric was not measured at all, so its cases stay missing.
        is_left_out = pl.lit(False)
    added, retired = cases.filter(is_left_out & IS_ADDED), cases.filter(is_left_out & IS_ABSENT)
    edited_ids = cases["case_id"].filter(cases["case_id"].is_in(difference.edited_ids.implode()))
    retired_ids = retired["case_id"].filter(~retired["case_id"].is_in(edited_ids.implode()))
    change = SuiteChange(
        baseline_count=covered.select((~IS_ADDED).sum()).item(),
        candidate_count=covered.select((~IS_ABSENT).sum()).item(),
        suite_count=difference.case_count,
        added_mean=compute_mean(added["after_value"].drop_nulls()),
        retired_ids=tuple(retired_ids.sort().head(MAX_RETIRED_IDS)),
        added_ids=tuple(
            added["case_id"].filter(~added["case_id"].str.ends_with(EDITED_SUFFIX)).sort().head(MAX_RETIRED_IDS)
        ),
        edited_count=edited_ids.len(),
        edited_ids=tuple(edited_ids.sort().head(MAX_RETIRED_IDS)),
        removed_slices=_find_removed_slices(cases.filter(~IS_ADDED), spec, baseline),
    )
    return FilteredCases(cases.filter(~is_left_out), added, retired.height, change)


def _is_within_limit(spec: MetricSpec, added_count: int, absent_count: int, case_count: int) -> bool:
    """Return whether `spec.max_suite_change` allows these changes. Under `excludes_added`, only absent cases count."""
    if spec.excludes_added:
        return absent_count <= spec.max_suite_change * (case_count - added_count) + 1e-9
    return added_count + absent_count <= spec.max_suite_change * case_count + 1e-9


def _find_removed_slices(baseline_cases: pl.DataFrame, spec: MetricSpec, baseline: Run) -> tuple[RemovedSlice, ...]:
    """Return the slices of `baseline` that lost over half of their cases, if `spec` covers any of those cases."""
    conditions = [slices.select_slice(baseline_cases, name) == value for name, value in spec.where]
    removed = []
    for column in sorted(slices.list_slice_columns(baseline.columns)):
        counts = baseline_cases.group_by(value=col(column).cast(pl.String).fill_null("")).agg(
            removed=IS_ABSENT.sum(), total=pl.len(), is_covered=pl.all_horizontal(IS_ABSENT, *conditions).any()
        )
        lost = counts.filter("is_covered", 2 * col("removed") > col("total")).drop("is_covered").sort("value")
        removed += [RemovedSlice(column.removeprefix(SLICE_PREFIX), *row) for row in lost.iter_rows()]
    return tuple(removed)
