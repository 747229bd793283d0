"""How the paired cases changed, and which changed most."""

import numpy as np
import polars as pl

from oloproof.analysis import slices
from oloproof.analysis.orders import balance_orders
from oloproof.analysis.pairing import PairedCases
from oloproof.analysis.value_arrays import to_arrays
from oloproof.model.metric_spec import MetricSpec
from oloproof.model.summary import CaseChange, ChangeSummary
from oloproof.stats.frequency_tables import build_histogram, compute_mean

col = pl.col
NAMED_CASES = 5
_CHANGE = col("after") - col("before")
_NEGATIVE_SIZE = -_CHANGE.abs()


def summarize_change(pair: PairedCases, spec: MetricSpec, shared_count: int) -> ChangeSummary:
    """Describe the change in the cases of `pair` that `spec` covers. `shared_count` cases have a row in both runs."""
    cases = slices.filter_slices(pair.cases, spec.where)
    values = {"before": pair.before.bound_value(spec.trials).value, "after": pair.after.bound_value(spec.trials).value}
    cases = cases.with_columns(**values)
    before, after = (cases[name].to_numpy() for name in values)
    changes = after - before
    is_paired = ~np.isnan(changes)
    if spec.average_over:
        weighted = slices.add_slice_weights(cases.filter(is_paired), spec.average_over)
        before_mean, after_mean = (slices.compute_macro_mean(weighted, col(name)) for name in values)
    else:
        if "after_order" in cases and not spec.is_lead:
            balanced = (balance_orders(cases, run, run.bound_value("mean")) for run in (pair.before, pair.after))
            before, after = to_arrays(cases, [run.value.value for run in balanced])
        before_mean, after_mean = compute_mean(before[is_paired]), compute_mean(after[is_paired])
    del before, after
    sorted_changes = changes[is_paired]
    sorted_changes.sort()
    rose_count, fell_count = int(np.count_nonzero(changes > 0)), int(np.count_nonzero(changes < 0))
    drops = rises = tuple[CaseChange, ...]()
    if fell_count:
        drops = _list_largest_changes(cases, _CHANGE.le(sorted_changes[min(fell_count, NAMED_CASES) - 1]))
    if rose_count:
        rises = _list_largest_changes(cases, _CHANGE.ge(sorted_changes[-min(rose_count, NAMED_CASES)]))
    return ChangeSummary(
        before=before_mean,
        after=after_mean,
        rose=rose_count,
        fell=fell_count,
        spread=build_histogram(sorted_changes),
        shared=shared_count,
        regrouped=int(cases["is_regrouped"].sum()),
        drops=drops,
        rises=rises,
    )


def _list_largest_changes(cases: pl.DataFrame, is_eligible: pl.Expr) -> tuple[CaseChange, ...]:
    """Return the `NAMED_CASES` eligible cases that changed most, with ties in order of id."""
    eligible = cases["case_id", "before", "after"].lazy().filter(is_eligible)
    largest = eligible.sort(_NEGATIVE_SIZE, "case_id").head(NAMED_CASES).collect(engine="in-memory")
    return tuple(CaseChange(*row) for row in largest.iter_rows())
