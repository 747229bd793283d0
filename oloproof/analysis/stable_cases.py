"""Classifying a candidate's cases by main's earlier runs, and testing the stable ones for breaks and for drift."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from oloproof.analysis.history_values import HistoryReader
from oloproof.analysis.pairing import PairedCases
from oloproof.analysis.value_arrays import assign_unit_codes, to_arrays
from oloproof.model.case_history import MIN_HISTORY_RUNS, CaseHistory, CaseStatus, Drift, HistorySpec, StableTest
from oloproof.model.criterion import CriterionKind
from oloproof.model.metric_spec import MetricSpec
from oloproof.stats import permutation
from oloproof.stats.frequency_tables import compute_mean
from oloproof.stats.incidents import Mask, find_incidents
from oloproof.stats.permutation import Matrix

col = pl.col

BREAK_SIZE = 0.2 - 1e-9
"""A case is broken if it is this share of the scale below its lowest value on main. A verdict falls by all of it."""
MAX_LISTED_CASES = 100
_MAX_UNSCORED_IDS = 5
_STATUS = (
    pl.when("is_broken")
    .then(pl.lit("broken"))
    .when("is_fixed")
    .then(pl.lit("fixed"))
    .when("is_changed")
    .then(pl.lit("flaky"))
)


class StableCases:
    """The cases of `pair` beside the runs of `spec.history`.

    Its arrays have a row for each case, and hold qualities: values mapped so that 1 is the best and 0 the worst.
    """

    def __init__(self, pair: PairedCases, spec: MetricSpec, reader: HistoryReader | None) -> None:
        self._pair, self._spec, self._reader = pair, spec, reader
        self._history = spec.history or HistorySpec(("",), ("",), 1)
        self._scale = spec.get_quantity(pair.after.criterion)
        values = to_arrays(pair.cases, [run.bound_value(spec.trials).value for run in (pair.before, pair.after)])
        self._newest, self._candidate = map(self._to_quality, values)
        older_ids = self._history.older_ids
        self._recent = np.column_stack([self._read_runs(older_ids), self._newest])
        self._is_unscored = np.isnan(self._recent)
        self._has_incident = self._clear_incidents(self._recent, self._candidate)
        self._is_comparable = np.append(self._match_trial_counts(older_ids), True)
        self._is_broken, self._is_fixed = _classify_cases(self._recent, self._candidate)

    def _to_quality(self, values: Matrix) -> Matrix:
        shares = (values - self._scale.low) / self._scale.width
        return 1 - shares if self._spec.lower_is_better else shares

    def _to_value(self, quality: float) -> float:
        return self._scale.low + self._scale.width * (1 - quality if self._spec.lower_is_better else quality)

    def _read_runs(self, run_ids: tuple[str, ...], rows: Mask | None = None) -> Matrix:
        case_ids = self._pair.cases["case_id"] if rows is None else self._pair.cases["case_id"].filter(rows)
        if self._reader is None or not run_ids:
            return np.empty((case_ids.len(), 0))
        return self._to_quality(self._reader.read_values(case_ids, run_ids, self._spec.criterion, self._spec.trials))

    def _match_trial_counts(self, run_ids: tuple[str, ...]) -> Mask:
        """Return which of `run_ids` have the candidate's number of trials. Others' values vary by another amount."""
        if self._reader is None:
            return np.empty(0, np.bool_)
        counts = [self._reader.get_trial_count(run_id, self._spec.criterion) for run_id in run_ids]
        return np.array([count == self._pair.after.trial_count for count in counts], np.bool_)

    @cached_property
    def _units(self) -> NDArray[np.intp]:
        """The index of each case's group. A case without a group has an index of its own."""
        if "group" not in self._pair.cases:
            return np.arange(self._pair.cases.height)
        return assign_unit_codes(self._pair.cases["group"].cast(pl.String))[0].astype(np.intp)

    def _clear_incidents(self, runs: Matrix, candidate: Matrix) -> Mask:
        """Set the failures of each incident in `runs` to NaN, and return which cases had one."""
        is_incident = find_incidents(runs, candidate, self._units, BREAK_SIZE)
        runs[is_incident] = np.nan
        return np.asarray(is_incident.any(axis=1))

    @cached_property
    def _is_binary(self) -> bool:
        return not any(((values > 0) & (values < 1)).any() for values in (self._candidate, self._recent))

    @property
    def _is_verdict(self) -> bool:
        return self._scale.kind is CriterionKind.PASS_FAIL or self._is_binary

    def summarize_history(self) -> CaseHistory:
        before, after = (run.bound_value(self._spec.trials).value for run in (self._pair.before, self._pair.after))
        statuses = self.list_statuses().hstack(self._pair.cases.select("case_id", before=before, after=after))
        order = col("status") == "flaky", col("surprise"), col("case_id")
        is_worse, is_better = self._candidate < self._newest, self._candidate > self._newest

        def list_first(rows: Mask, is_loss: bool) -> tuple[CaseStatus, ...]:
            if not rows.any():
                return ()
            ordered = statuses[np.flatnonzero(rows)].sort(order, descending=[False, is_loss, False])
            listed = ordered.head(MAX_LISTED_CASES)["case_id", "status", "before", "after", "passes", "runs"]
            return tuple(CaseStatus(*row) for row in listed.iter_rows())

        worst_test, unscored_ids = self._test_unscored()
        return CaseHistory(
            test=self._test_recent(self._recent, self._candidate),
            is_verdict=self._is_verdict,
            flaky_failure_count=int(np.count_nonzero(is_worse & ~self._is_broken)),
            worse=list_first(is_worse | self._is_broken, is_loss=True),
            better=list_first(is_better | self._is_fixed, is_loss=False),
            has_incident=bool((self._has_incident & self._is_broken).any()),
            untested_run_count=int(np.count_nonzero(~self._is_comparable)),
            drift=self._measure_drift() if self._history.reference_ids else None,
            worst_test=worst_test,
            unscored_ids=unscored_ids,
        )

    def _test_unscored(self) -> tuple[StableTest | None, tuple[str, ...]]:
        """Return the test with every unscored case at its worst, and the cases that only it finds broken.

        Main's gaps are filled alike, from each case's first score on, so that its usual crashes raise no alarm.
        """
        is_unscored = np.isnan(self._candidate)
        if not is_unscored.any():
            return None, ()
        is_gap = self._is_unscored & np.logical_or.accumulate(~self._is_unscored, axis=1)
        runs, candidate = np.where(is_gap, 0.0, self._recent), np.nan_to_num(self._candidate)
        self._clear_incidents(runs, candidate)
        case_ids = self._pair.cases["case_id"].filter(_classify_cases(runs, candidate)[0] & is_unscored)
        if case_ids.is_empty():
            return None, ()
        test = replace(self._test_recent(runs, candidate), fixed_count=int(np.count_nonzero(self._is_fixed)))
        return test, tuple(case_ids.sort().head(_MAX_UNSCORED_IDS))

    def list_statuses(self) -> pl.DataFrame:
        """Return each case's `status`, null if it did not change, and its `passes` in the `runs` that scored it.

        `surprise` is how far the candidate is below the case's mean on main.
        """
        run_counts = np.count_nonzero(~np.isnan(self._recent), axis=1)
        means = np.nansum(self._recent, axis=1) / np.maximum(run_counts, 1)
        cases = pl.DataFrame(
            {
                "is_broken": self._is_broken,
                "is_fixed": self._is_fixed,
                "is_changed": np.abs(self._candidate - self._newest) > 0,
                "passes": np.count_nonzero(self._recent == 1, axis=1),
                "runs": run_counts,
                "surprise": (means - self._candidate).round(10),
            }
        )
        return cases.select(
            "runs",
            col("surprise").fill_nan(None),
            status=_STATUS,
            passes=pl.when(self._is_verdict).then("passes"),
        )

    def replace_baseline(self, pair: PairedCases) -> PairedCases:
        """Return `pair` with each case's worst recent value as its baseline, if there are enough runs to know it."""
        if _count_runs(self._recent) < MIN_HISTORY_RUNS:
            return pair
        worst = pl.Series(np.fmin.reduce(self._recent, axis=1), nan_to_null=True)
        criterion = pair.before.criterion
        values = criterion.low + criterion.width * (1 - worst if self._spec.lower_is_better else worst)
        before = replace(pair.before, trial_count=1, has_trial_counts=False)
        return replace(pair, cases=pair.cases.with_columns(before_value=values), before=before)

    def _test_recent(self, runs: Matrix, candidate: Matrix) -> StableTest:
        return self._test_runs(runs, candidate, self._is_comparable, sets_aside_newest=True, min_runs=MIN_HISTORY_RUNS)

    def _test_runs(
        self, runs: Matrix, candidate: Matrix, is_comparable: Mask, sets_aside_newest: bool, min_runs: int = 1
    ) -> StableTest:
        """Classify the cases of `candidate` by all of `runs`, and test them against those that are comparable."""
        is_broken, is_fixed = _classify_cases(runs, candidate)
        runs = runs if is_comparable.all() else runs[:, is_comparable]
        is_tested = ~np.isnan(candidate) & ~np.isnan(runs).all(axis=1)
        runs, candidate, run_count = runs[is_tested], candidate[is_tested], _count_runs(runs)
        before, after = (compute_mean(values) for values in (np.nanmean(runs, axis=1), candidate))
        p_value = 1.0
        if run_count >= min_runs:
            is_binary = self._is_binary and not ((runs > 0) & (runs < 1)).any()
            if "group" in self._pair.cases:
                runs, candidate, is_binary = *self._average_groups(runs, candidate, is_tested), False
            if sets_aside_newest:
                runs, candidate = permutation.set_aside_newest(runs, candidate)
            p_value = permutation.compute_p_value(runs, candidate, is_binary)
        return StableTest(
            run_count=run_count,
            p_value=p_value,
            broken_count=int(np.count_nonzero(is_broken)),
            fixed_count=int(np.count_nonzero(is_fixed)),
            before=None if before is None else self._to_value(before),
            after=None if after is None else self._to_value(after),
        )

    def _average_groups(self, runs: Matrix, candidate: Matrix, rows: Mask) -> tuple[Matrix, Matrix]:
        """Return the mean of each group of `rows`, which is NaN for a run that lacks any of its cases."""
        _, codes = np.unique(self._units[rows], return_inverse=True)
        means = np.column_stack([np.bincount(codes, values) / np.bincount(codes) for values in (*runs.T, candidate)])
        means = means.round(12)  # Equal values must stay equal whatever the order of their sum.
        return means[:, :-1], means[:, -1]

    def _measure_drift(self) -> Drift | None:
        earlier_ids, reference_ids = self._history.earlier_ids, self._history.reference_ids
        reference = self._read_runs(earlier_ids + reference_ids)
        is_comparable = self._match_trial_counts(earlier_ids + reference_ids)
        is_pinned = np.arange(is_comparable.size) >= len(earlier_ids)
        if not _count_runs(reference[:, is_comparable & is_pinned]):
            return None
        self._clear_incidents(reference, self._candidate)
        test = self._test_runs(reference, self._candidate, is_comparable, sets_aside_newest=bool(earlier_ids))
        if earlier_ids:
            pinned = self._test_runs(reference, self._candidate, is_comparable & is_pinned, sets_aside_newest=False)
            test = replace(pinned, p_value=test.p_value)
        is_broken, _ = _classify_cases(reference, self._candidate)
        lowest = np.fmin.reduce(reference[is_broken], axis=1)
        is_new = self._is_broken[is_broken]
        breaks: tuple[tuple[str, str | None], ...] = ()
        if test.p_value < 0.05 and is_broken.any():  # No drift is reported above that, so older runs stay unread.
            timeline = np.column_stack(
                [self._read_runs(self._history.run_ids[:-1], is_broken), self._newest[is_broken]]
            )
            breaks = self._find_breaks(timeline, lowest, is_broken)
        return Drift(test, breaks, int(np.count_nonzero(is_new)), int(np.count_nonzero(is_comparable)))

    def _find_breaks(self, timeline: Matrix, lowest: Matrix, rows: Mask) -> tuple[tuple[str, str | None], ...]:
        """Return the id of each of `rows`, the newest break first, with the first run of its unbroken failures."""
        indices = np.arange(timeline.shape[1])
        is_failing = timeline <= lowest[:, None] - BREAK_SIZE
        last_pass = np.where(~is_failing & ~np.isnan(timeline), indices, -1).max(axis=1, keepdims=True)
        first_failure = np.where(is_failing & (indices > last_pass), indices, indices.size).min(axis=1)
        cases = self._pair.cases.filter(rows).select("case_id", index=first_failure)
        ordered = cases.sort(-col("index"), "case_id").head(MAX_LISTED_CASES)
        labels = [*self._history.labels, None]
        return tuple((case_id, labels[index]) for case_id, index in ordered.iter_rows())


def add_returning_cases(pair: PairedCases, added: pl.DataFrame, spec: MetricSpec, reader: HistoryReader) -> PairedCases:
    """Return `pair` with those of the `added` cases that an older run of main scored, and only its newest lacks."""
    if spec.history is None or added.is_empty():
        return pair
    values = reader.read_values(added["case_id"], spec.history.older_ids, spec.criterion, spec.trials)
    return replace(pair, cases=pl.concat([pair.cases, added.filter(np.asarray(~np.isnan(values).all(axis=1)))]))


def _classify_cases(runs: Matrix, candidate: Matrix) -> tuple[Mask, Mask]:
    """Return whether each case of `candidate` is broken, and whether it is fixed, relative to all of `runs`."""
    lowest, highest = np.fmin.reduce(runs, axis=1), np.fmax.reduce(runs, axis=1)
    return candidate <= lowest - BREAK_SIZE, candidate >= highest + BREAK_SIZE


def _count_runs(runs: Matrix) -> int:
    return int(np.count_nonzero(~np.isnan(runs).all(axis=0)))
