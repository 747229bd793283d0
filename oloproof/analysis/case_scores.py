"""Scanning a run one criterion at a time, with one row per case."""

from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from oloproof.analysis.confusion import resolve_predictions
from oloproof.analysis.edited_cases import DIGEST_COLUMNS, find_edited_ids, separate_edited
from oloproof.analysis.trials import ScoreColumns, reduce_orders, reduce_trials
from oloproof.engines import Engine, choose_engine
from oloproof.model.columns import DETAIL_COLUMNS, SLICE_PREFIX
from oloproof.model.criterion import Criterion
from oloproof.model.metric_spec import to_pass_rate
from oloproof.model.run import Run
from oloproof.store.runs import scan_run

col = pl.col
MAX_CACHED_ROWS = 1 << 21


@dataclass(frozen=True)
class CaseScores:
    """One run under one criterion. `cases` has `case_id`, the score `columns`, and any `group` and slices."""

    cases: pl.LazyFrame
    columns: ScoreColumns
    engine: Engine = "auto"
    """The engine that suits the size of `cases`."""


class RunScanner:
    """Gives the `CaseScores` of each criterion of `run`.

    Scanning Parquet once for each criterion would take time quadratic in their number, so as many criteria as fit in
    `MAX_CACHED_ROWS` are read together and kept until another is asked for. With a `baseline`, the cases that were
    edited since that run get ids of their own.
    """

    def __init__(self, run: Run, baseline: Run | None = None) -> None:
        self.run, self._baseline = run, baseline
        self.attributes = [name for name in run.columns if name == "group" or name.startswith(SLICE_PREFIX)]
        """The columns that describe a case: its group and its slices."""
        self._engine = choose_engine(run.cases * len(run.criteria))
        self._cached_rows: dict[str, pl.DataFrame] = {}
        self._cached_scores: dict[str, CaseScores] = {}

    @cached_property
    def edited_ids(self) -> pl.Series:
        return pl.Series(dtype=pl.String) if self._baseline is None else find_edited_ids(self._baseline, self.run)

    def scan_all_cases(self) -> pl.LazyFrame:
        """Return the `case_id` and `attributes` of each case that has a row under any criterion."""
        return self._scan_rows().select("case_id", *self.attributes).unique("case_id")

    def scan_criterion(self, name: str, at_most: float | None = None) -> CaseScores:
        """Return the cases of the criterion `name`. With `at_most`, a trial passes if its value is at or under that."""
        if at_most is None and name in self._cached_scores:
            return self._cached_scores[name]
        criterion = self.run.criteria[name]
        rows = self._read_details(self._select_rows(name), criterion)
        if at_most is not None:
            rows, criterion = rows.with_columns((col("value") <= at_most).cast(pl.Float64)), to_pass_rate(criterion)
        elif criterion.is_amount:
            criterion = replace(criterion, high=rows.select(col("value").max()).collect().item() or 0.0)
        scores = CaseScores(rows, ScoreColumns(criterion), self._engine)
        if "trial" in self.run.columns:
            scores = self._reduce_trials(scores, is_cached=name in self._cached_rows)
        if at_most is None:
            self._cached_scores[name] = scores
        return scores

    def _read_details(self, rows: pl.LazyFrame, criterion: Criterion) -> pl.LazyFrame:
        """Replace the detail columns of `rows` by what `criterion` needs of them."""
        columns = self.run.columns
        if "classes" in criterion.traits and "predicted" in columns:
            return resolve_predictions(rows.drop("longer", strict=False))
        if criterion.is_preference and "longer" in columns:
            is_longer = (col("longer") == "candidate").cast(pl.Float64)
            rows = rows.with_columns(
                is_longer=is_longer.mean().over("case_id").round() if "trial" in columns else is_longer
            )
        rows = rows.drop(name for name in DETAIL_COLUMNS if name in columns)
        return reduce_orders(rows) if "preference" in criterion.traits and "trial" in columns else rows

    def _scan_rows(self) -> pl.LazyFrame:
        rows = separate_edited(scan_run(self.run).drop(DIGEST_COLUMNS, strict=False), self.edited_ids)
        return rows.with_columns(col(self.attributes).cast(pl.String).cast(pl.Categorical))

    def _select_rows(self, name: str) -> pl.LazyFrame:
        names = list(self.run.criteria)
        names_per_scan = MAX_CACHED_ROWS // self.run.cases
        if not names_per_scan:
            return self._scan_rows().filter(col("criterion") == name).drop("criterion")
        if name not in self._cached_rows:
            start = names.index(name) // names_per_scan * names_per_scan
            rows = self._scan_rows()
            if names_per_scan < len(names):
                rows = rows.filter(col("criterion").is_in(names[start : start + names_per_scan]))
            self._cached_rows, self._cached_scores = {}, {}
            partitions = rows.collect(engine=self._engine).partition_by("criterion", as_dict=True, include_key=False)
            self._cached_rows = {str(key): partition for (key,), partition in partitions.items()}
        return self._cached_rows[name].lazy()

    def _reduce_trials(self, trials: CaseScores, is_cached: bool) -> CaseScores:
        cases = reduce_trials(trials.cases.drop("trial"), trials.columns.criterion)
        if is_cached:
            cases = cases.collect(engine=self._engine).lazy()
        trial_count = cases.select(col("planned").max()).collect().item()
        if self.run.trial_numbering == "shared" or (self.run.reading is None and self.run.trial_numbering is None):
            trial_count = max(trial_count, _count_trial_numbers(trials.cases))
        has_trial_counts = self.run.trial_numbering == "per_case"
        columns = replace(trials.columns, trial_count=trial_count, has_trial_counts=has_trial_counts)
        return CaseScores(cases, columns, self._engine)


def _count_trial_numbers(trials: pl.LazyFrame) -> int:
    """Return the number of distinct values of `trial`, or 0 if they are not a numbering that the cases share.

    Labels that are not whole numbers, or that most rows do not share, identify an attempt and do not number it.
    """
    labels = trials.group_by("trial").len().drop_nulls().collect()
    is_numbering = labels["trial"].str.contains(r"^[0-9]+$").all() and 2 * labels.height <= labels["len"].sum()
    return labels.height if is_numbering else 0
