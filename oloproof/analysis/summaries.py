"""The stages from one run, or from a baseline and a candidate, to the summary of a metric."""

from dataclasses import replace
from functools import cached_property

import polars as pl

from oloproof.analysis import growing_suites, samples, slices
from oloproof.analysis.case_scores import CaseScores, RunScanner
from oloproof.analysis.change_summary import summarize_change
from oloproof.analysis.confusion import count_classes
from oloproof.analysis.history_values import HistoryReader
from oloproof.analysis.pairing import PairedCases, pair_cases
from oloproof.analysis.preferences import summarize_preference
from oloproof.analysis.stable_cases import StableCases, add_returning_cases
from oloproof.analysis.suite_changes import FilteredCases, SuiteDifference, drop_suite_changes
from oloproof.analysis.trials import ScoreColumns
from oloproof.analysis.waived_cases import drop_waived_cases
from oloproof.model.criterion import Criterion
from oloproof.model.metric_spec import MetricSpec, to_pass_rate
from oloproof.model.summary import SampleSummary

col = pl.col


def summarize_run(scanner: RunScanner, spec: MetricSpec) -> SampleSummary:
    """Summarize `spec`, whose statistic is `mean`, on the run of `scanner`."""
    scores = scanner.scan_criterion(spec.criterion, spec.at_most)
    needs_ids = spec.waived_cases or spec.is_lead or "classes" in scores.columns.criterion.traits
    all_cases = (scores.cases if needs_ids else scores.cases.drop("case_id")).collect(engine=scores.engine)
    scores.columns.require_reducible(all_cases, spec.trials)
    cases, waived = drop_waived_cases(all_cases, spec)
    summary = _summarize_level(cases, scores.columns, spec)
    return replace(summary, excluded=scanner.run.cases - all_cases.height, waived=waived)


def _summarize_level(
    cases: pl.DataFrame, columns: ScoreColumns, spec: MetricSpec, largest_group_size: float = 0.0
) -> SampleSummary:
    if columns.criterion.is_preference:
        return summarize_preference(cases, columns, spec, largest_group_size)
    summary = samples.summarize_mean(cases, columns, spec, largest_group_size)
    return replace(summary, classes=count_classes(cases, [columns], spec))


def _drop_shared_skips(pair: PairedCases) -> PairedCases:
    """Return `pair` without the tests that both runs skip, which cannot have changed, unless that leaves none."""
    is_unscored = col("before_value").is_null() & col("after_value").is_null()
    cases = pair.cases.filter(~(col("in_baseline") & col("in_candidate") & is_unscored))
    return replace(pair, cases=cases) if cases.height else pair


class RunPair:
    """Summarizes metrics of a baseline and a candidate, and keeps what all of their criteria have in common."""

    def __init__(self, baseline: RunScanner, candidate: RunScanner, history: HistoryReader | None) -> None:
        self._baseline, self._candidate, self._history = baseline, candidate, history
        self._difference: SuiteDifference | None = None

    def summarize_metric(self, spec: MetricSpec, criterion: Criterion) -> SampleSummary:
        """Summarize `spec`, whose statistic is `change` or `after`. Both runs are read on the scale of `criterion`."""
        pair = self._pair_criterion(spec, criterion)
        is_change = spec.statistic == "change"
        for run in (pair.before, pair.after) if is_change else (pair.after,):
            run.require_reducible(pair.cases, spec.trials)
        difference = self._difference = self._difference or self._compare_suites(pair.cases)
        shared_count = int((pair.cases["in_baseline"] & pair.cases["in_candidate"]).sum())
        excluded_count = difference.case_count - pair.cases.height

        cases, reached = pair.cases, None
        if spec.growing and difference.absent_ids.len() and self._pending_ids.len():
            reached = growing_suites.drop_pending_cases(cases, spec, self._pending_ids)
            # Until the suite is finished, a retired case cannot be told from one that was skipped for its score.
            cases, spec = reached.cases, replace(spec, max_suite_change=0)
        kept_cases, waived = drop_waived_cases(cases, spec, difference.absent_ids)
        if kept_cases.height < cases.height:
            cases, difference = kept_cases, difference.drop_cases(cases.join(kept_cases, on="case_id", how="anti"))
        filtered = FilteredCases(cases, cases.clear())
        if difference.added_ids.len() or difference.absent_ids.len():
            filtered = drop_suite_changes(difference.mark_cases(cases), spec, difference, self._baseline.run)
        pair = replace(pair, cases=filtered.cases)
        if is_change and "skips" in criterion.traits:
            pair = _drop_shared_skips(pair)
            excluded_count += filtered.cases.height - pair.cases.height

        largest_group_size = reached.largest_group_size if reached else 0.0
        if is_change:
            change = summarize_change(pair, spec, shared_count)
            if spec.history:
                known = add_returning_cases(pair, filtered.added, spec, self._history) if self._history else pair
                covered = replace(known, cases=slices.filter_slices(known.cases, spec.where))
                stable_cases = StableCases(covered, spec, self._history)
                change = replace(change, history=stable_cases.summarize_history())
                if spec.counts_failures:
                    pair = stable_cases.replace_baseline(covered)
            summary = samples.summarize_difference(pair.cases, pair.before, pair.after, spec, largest_group_size)
            summary = replace(
                summary, change=change, classes=count_classes(pair.cases, [pair.before, pair.after], spec)
            )
        else:
            summary = _summarize_level(pair.cases, pair.after, spec, largest_group_size)
        summary = replace(
            summary,
            excluded=excluded_count,
            added=filtered.added.height,
            retired=filtered.retired_count,
            suite_change=filtered.change,
            waived=waived,
        )
        return summary if reached is None else self._add_progress(summary, reached)

    def _pair_criterion(self, spec: MetricSpec, criterion: Criterion) -> PairedCases:
        scale = criterion if spec.at_most is None else to_pass_rate(criterion)
        candidate = self._candidate.scan_criterion(spec.criterion, spec.at_most)
        if spec.criterion in self._baseline.run.criteria:
            return pair_cases(self._baseline.scan_criterion(spec.criterion, spec.at_most), candidate, scale)
        # Under a criterion that the baseline lacks, the cases that only the baseline has are still missing.
        absent = self._baseline.scan_all_cases().join(self._candidate.scan_all_cases(), on="case_id", how="anti")
        unscored = absent.with_columns(value=pl.lit(None, pl.Float64))
        return pair_cases(CaseScores(unscored, ScoreColumns(replace(scale, high=0.0))), candidate, scale)

    def _compare_suites(self, cases: pl.DataFrame) -> SuiteDifference:
        """Find the cases that only one run has. The paired `cases` of one criterion suffice if they hold all cases."""
        case_counts = self._baseline.run.cases, self._candidate.run.cases
        if cases.select(col("in_baseline", "in_candidate").sum()).row(0) == case_counts:
            added, absent = (cases["case_id", name].filter(~col(name)) for name in ("in_baseline", "in_candidate"))
        else:
            before, after = (run.scan_all_cases().select("case_id") for run in (self._baseline, self._candidate))
            added, absent = pl.collect_all(
                [after.join(before, on="case_id", how="anti"), before.join(after, on="case_id", how="anti")]
            )
        # Concatenation copies the ids. A filtered String column keeps the buffers of all rows alive.
        added_ids, absent_ids = added["case_id"] + "", absent["case_id"] + ""
        return SuiteDifference(
            added_ids, absent_ids, self._baseline.run.cases + added.height, self._candidate.edited_ids
        )

    @cached_property
    def _pending_ids(self) -> pl.Series:
        assert self._difference
        return growing_suites.find_pending_ids(self._baseline.scan_all_cases().collect(), self._difference.absent_ids)

    def _add_progress(self, summary: SampleSummary, reached: growing_suites.ReachedCases) -> SampleSummary:
        """Add how far a growing suite has been run. No slice counts as removed until it is finished."""
        case_count, change = self._baseline.run.cases, summary.suite_change
        return replace(
            summary,
            not_run=reached.not_run_count,
            reached=(case_count - self._pending_ids.len(), case_count),
            unreached=reached.unreached_slice_names,
            suite_change=None if change is None else replace(change, removed_slices=()),
        )
