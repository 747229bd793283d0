"""The table that `oloproof cases` prints: one row for each case and criterion of a comparison."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import polars as pl

from oloproof.analysis import slices
from oloproof.analysis.case_scores import RunScanner
from oloproof.analysis.edited_cases import EDITED_SUFFIX
from oloproof.analysis.history_values import HistoryReader
from oloproof.analysis.pairing import PairedCases, pair_cases
from oloproof.analysis.run_analysis import RunAnalysis
from oloproof.analysis.stable_cases import StableCases
from oloproof.analysis.trials import ScoreColumns
from oloproof.errors import InputError, suggest_name
from oloproof.model.criterion import Criterion
from oloproof.model.metric_spec import MetricSpec
from oloproof.safe_text import quote_text

col = pl.col


def list_cases(
    analysis: RunAnalysis,
    is_lower_better: Callable[[Criterion], bool],
    criterion_name: str | None,
    where: Mapping[str, str],
    changed_only: bool,
    limit: int | None,
) -> pl.DataFrame:
    """Return up to `limit` cases of the comparison `analysis`: broken ones first, then by loss, and missing ones last.

    A loss is relative to the criterion's scale, or for an amount to the baseline's mean. Amounts come after scores,
    since every case's amount differs a little.
    """
    assert analysis.baseline is not None
    runs, compared = (analysis.baseline.imported.run, analysis.imported.run), analysis.compared
    if limit is not None and limit < 0:
        raise InputError(f"--limit must be at least 0, got {limit}.", code="invalid_argument")
    if criterion_name is not None and criterion_name not in compared:
        message = f"the runs do not compare {quote_text(criterion_name)}. {suggest_name(criterion_name, compared)}"
        raise InputError(message, code="unknown_criterion")
    baseline, candidate = RunScanner(runs[0]), RunScanner(runs[1], runs[0])
    pairs = [
        pair_cases(baseline.scan_criterion(name), candidate.scan_criterion(name), criterion)
        for name, criterion in compared.items()
        if criterion_name in (None, name)
    ]
    has_trials = any(run.trial_count > 1 for pair in pairs for run in (pair.before, pair.after))
    tables, errors, reader = [], [], analysis.open_history()
    for pair in pairs:
        criterion = compared[pair.after.criterion.name]
        scale = (pair.cases.select(pair.before.value.mean()).item() or 1.0) if criterion.is_amount else criterion.width
        try:
            covered = replace(pair, cases=slices.filter_slices(pair.cases, where.items()))
        except InputError as error:  # Another criterion may have cases in that slice.
            errors.append(error)
            continue
        # It is rounded so that equal changes are ordered by id, and not by their last bits.
        gain = (col("change") / (-scale if is_lower_better(criterion) else scale)).round_sig_figs(10)
        spec = analysis.add_history(MetricSpec(criterion.name, "change", lower_is_better=is_lower_better(criterion)))
        covered = _add_statuses(covered, replace(spec, lower_is_better=is_lower_better(criterion)), reader)
        rows = _select_columns(covered, has_trials, candidate.edited_ids)
        tables.append(rows.with_columns(gain=gain, is_amount=criterion.is_amount))
    if not tables:
        raise errors[0]
    table = pl.concat(tables)
    if changed_only:
        is_changed = col("change").ne_missing(0)
        table = table.filter(is_changed | (col("missing_trials") > 0) if has_trials else is_changed)
    table = table.sort(
        col("status").ne_missing("broken"),
        "is_amount",
        "gain",
        -col("surprise"),
        "case_id",
        "criterion",
        nulls_last=True,
    )
    return (table if limit is None else table.head(limit)).drop("gain", "is_amount", "surprise").collect()


def _add_statuses(pair: PairedCases, spec: MetricSpec, reader: HistoryReader | None) -> PairedCases:
    """Add each case's `status`, its passes `on_main` as text, and its `surprise`. An amount has none of them."""
    statuses = pair.cases.select(
        pl.repeat(None, pl.len(), dtype=pl.String).alias(name) for name in ("status", "on_main")
    )
    statuses = statuses.with_columns(surprise=pl.lit(None, pl.Float64))
    if not pair.after.criterion.is_amount:
        on_main = pl.when(col("runs") > 0).then(pl.format("{} of {}", "passes", "runs"))
        statuses = StableCases(pair, spec, reader).list_statuses().select("status", "surprise", on_main=on_main)
    is_added = ~col("in_baseline") & col("status").ne_missing("broken")
    status = pl.when(is_added).then(pl.lit("added")).when(~col("in_candidate")).then(pl.lit("retired"))
    return replace(pair, cases=pair.cases.hstack(statuses).with_columns(status=status.otherwise("status")))


def _select_columns(pair: PairedCases, has_trials: bool, edited_ids: pl.Series) -> pl.LazyFrame:
    before, after = pair.before, pair.after
    missing_run: pl.Expr = (
        pl.when(before.value.is_null() & after.value.is_null())
        .then(pl.lit("both"))
        .when(before.value.is_null())
        .then(pl.lit("baseline"))
        .when(after.value.is_null())
        .then(pl.lit("candidate"))
    )
    cases, status = pair.cases.lazy(), col("status")
    if edited_ids.len():
        status = pl.when(col("case_id").is_in(edited_ids.implode())).then(pl.lit("edited")).otherwise(status)
        cases = cases.filter(~col("case_id").str.ends_with(EDITED_SUFFIX))
    columns = {
        "criterion": pl.lit(after.criterion.name),
        "before": before.value,
        "after": after.value,
        "change": after.value - before.value,
        "missing": missing_run,
        "status": status,
        "on_main": col("on_main"),
        "surprise": pl.when(before.value.is_not_null()).then("surprise"),
    }
    if has_trials:
        is_graded = after.criterion.is_amount or pair.cases.select((before.is_graded | after.is_graded).any()).item()
        columns["trials"] = pl.format("{} → {}", _format_trials(before, is_graded), _format_trials(after, is_graded))
        columns["missing_trials"] = before.count_missing_trials("mean") + after.count_missing_trials("mean")
        columns["flaky"] = before.is_flaky | after.is_flaky
    columns |= {name: col(name).cast(pl.String) for name in sorted(slices.list_slice_columns(pair.cases.columns))}
    return cases.select("case_id", **columns)


def _format_trials(run: ScoreColumns, is_graded: bool) -> pl.Expr:
    """Return text such as `4 of 5`, the passes among the scored trials, or `mean of 5` if `is_graded`."""
    return pl.format(
        "{} of {}", pl.lit("mean") if is_graded else run.count_trials("passes"), run.count_trials("scored")
    )
