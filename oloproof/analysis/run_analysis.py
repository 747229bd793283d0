"""The estimates on one run and on its change from a baseline. Polars is loaded only for what the cache lacks."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

from oloproof import progress
from oloproof.analysis import compatibility
from oloproof.analysis.class_statistics import select_statistic
from oloproof.analysis.intervals import build_estimate
from oloproof.model.baseline import Baseline
from oloproof.model.case_history import MIN_HISTORY_RUNS
from oloproof.model.criterion import Criterion
from oloproof.model.estimate import Estimate
from oloproof.model.metric_spec import IntervalMethod, MetricSpec
from oloproof.model.run import RunImport
from oloproof.model.summary import SampleSummary
from oloproof.store import cache, runs
from oloproof.store.directory import Store

if TYPE_CHECKING:
    from oloproof.analysis.case_scores import RunScanner
    from oloproof.analysis.history_values import HistoryReader
    from oloproof.analysis.summaries import RunPair

SpecCompleter = Callable[[MetricSpec], MetricSpec]
"""Adds the policy's settings, such as `max_suite_change`, to a metric."""
_MIN_CONCURRENT_METRICS = 4


class RunAnalysis:
    """Estimates metrics of the run `imported`, which is a candidate if it has a `baseline`.

    It reads summaries from the cache of `store`, and keeps the ones that it computes for `save_cache`. If
    `history` is set, which needs a store, changes are also measured against those runs of main.
    """

    def __init__(self, imported: RunImport, store: Store | None, baseline: "RunAnalysis | None" = None) -> None:
        self.imported, self.baseline, self._store = imported, baseline, store
        self._cached: dict[MetricSpec, SampleSummary] = {}
        self._computed: dict[MetricSpec, SampleSummary] = {}
        self.history: Baseline | None = None
        self._scanner: RunScanner | None = None
        self._pair: RunPair | None = None
        if store is not None:
            self._cached = cache.load_summaries(store, [imported.id])
            if baseline is not None:
                self._cached |= cache.load_summaries(store, [baseline.imported.id, imported.id])

    @cached_property
    def _matched(self) -> compatibility.MatchedCriteria:
        if self.baseline is None:
            return compatibility.MatchedCriteria({}, {})
        analyses = self.baseline, self

        def is_blank(run_index: int, name: str) -> bool:
            return not analyses[run_index]._get_summary(MetricSpec(name)).observed

        return compatibility.match_criteria(self.baseline.imported, self.imported, is_blank)

    @property
    def compared(self) -> dict[str, Criterion]:
        """The criteria that both runs measured alike. Raises InputError if there are none."""
        return self._matched.shared

    @property
    def mismatches(self) -> dict[str, str]:
        """A sentence on each criterion that the two runs measured with another judge, scale, kind or unit."""
        return self._matched.mismatches

    @cached_property
    def criteria(self) -> dict[str, Criterion]:
        """The run's criteria. One that it left blank has the scale and judge that the baseline gives it."""
        return {**self.imported.run.criteria, **self.compared}

    @property
    def not_compared(self) -> tuple[str, ...]:
        """The names of the criteria that only one of the two runs has, or that they measured differently."""
        baseline_criteria = (self.baseline or self).imported.run.criteria
        return tuple(sorted((baseline_criteria.keys() ^ self.imported.run.criteria.keys()) | self.mismatches.keys()))

    def estimate_means(self, level: float, method: IntervalMethod = "worst") -> list[Estimate]:
        """Estimate the mean of each criterion, and record the means in `imported`."""
        estimates = self.estimate_metrics([MetricSpec(name) for name in self.imported.run.criteria], level, method)
        self.imported = replace(self.imported, means={mean.criterion.name: mean.summary.mean for mean in estimates})
        return estimates

    def estimate_changes(self, level: float, method: IntervalMethod, complete_spec: SpecCompleter) -> list[Estimate]:
        """Estimate the change in each criterion that both runs have. Raise InputError if they share no case."""
        specs = [MetricSpec(name, "change") for name in self.compared]
        estimates = self.estimate_metrics(specs, level, method, complete_spec)
        changes = (estimate.summary.change for estimate in estimates)
        if specs and self.baseline and not any(change.shared for change in changes if change):
            if self._get_scanner().edited_ids.len():
                raise compatibility.build_all_edited_error(self.baseline.imported, self.imported)
            raise compatibility.build_no_shared_case_error(self.baseline.imported, self.imported)
        return estimates

    def estimate_metrics(
        self,
        specs: Sequence[MetricSpec],
        level: float,
        method: IntervalMethod = "worst",
        complete_spec: SpecCompleter | None = None,
    ) -> list[Estimate]:
        """Estimate each of `specs`. `complete_spec` adds the policy's settings."""

        def prepare_estimate(spec: MetricSpec) -> Callable[[], Estimate]:
            criteria = self.criteria if spec.needs_baseline else self.imported.run.criteria
            summary = self._get_summary(self.add_history(complete_spec(spec) if complete_spec else spec))
            return partial(build_estimate, spec, criteria[spec.criterion], summary, level, method)

        tasks = map(prepare_estimate, specs)
        if len(specs) < _MIN_CONCURRENT_METRICS:
            return [task() for task in tasks]
        # NumPy releases the GIL, so metrics are resampled while later ones are summarized.
        with ThreadPoolExecutor(2) as pool:
            return list(map(progress.wait_for_result, [pool.submit(task) for task in tasks]))

    def add_history(self, spec: MetricSpec) -> MetricSpec:
        """Return `spec` with main's runs, if it is the change in a score or a verdict and there is a `history`."""
        if self.history is None or spec.statistic != "change" or not self.criteria[spec.criterion].has_history:
            return replace(spec, lower_is_better=False)
        criterion = self.criteria[spec.criterion]
        history = self.history.select_runs(criterion)
        # In a test suite, a failure on main is more often a bug that was fixed than a flaky test.
        if spec.counts_failures and "skips" in criterion.traits:
            history = replace(history, recent_count=min(history.recent_count, MIN_HISTORY_RUNS))
        return replace(spec, history=history)

    def open_history(self) -> "HistoryReader | None":
        from oloproof.analysis.history_values import HistoryReader

        if self.history is None or self._store is None:
            return None
        return HistoryReader(partial(runs.load_run, self._store), self.imported.run)

    def _get_summary(self, spec: MetricSpec) -> SampleSummary:
        if spec.class_statistic:
            return select_statistic(self._get_summary(replace(spec, class_statistic=None)), spec.class_statistic)
        if spec not in self._cached:
            self._cached[spec] = self._computed[spec] = self._compute_summary(spec)
        return self._cached[spec]

    def _compute_summary(self, spec: MetricSpec) -> SampleSummary:
        from oloproof.analysis.summaries import RunPair, summarize_run

        progress.set_stage(f"Measuring {self.imported.origin}")
        if self.baseline is None or not spec.needs_baseline:
            return summarize_run(self._get_scanner(), spec)
        self._pair = self._pair or RunPair(self.baseline._get_scanner(), self._get_scanner(), self.open_history())
        return self._pair.summarize_metric(spec, self.criteria[spec.criterion])

    def _get_scanner(self) -> "RunScanner":
        from oloproof.analysis.case_scores import RunScanner

        self._scanner = self._scanner or RunScanner(
            self.imported.run, self.baseline.imported.run if self.baseline else None
        )
        return self._scanner

    def release_rows(self) -> None:
        """Free the rows in memory, so that a batch holds those of one candidate at a time."""
        self._scanner = self._pair = None

    def save_cache(self) -> None:
        """Write the summaries that were computed to the store's cache."""
        if self._store is None:
            return
        of_run = {spec: summary for spec, summary in self._computed.items() if not spec.needs_baseline}
        of_pair = {spec: summary for spec, summary in self._computed.items() if spec.needs_baseline}
        if of_run:
            cache.save_summaries(self._store, [self.imported.id], of_run)
        if of_pair and self.baseline:
            cache.save_summaries(self._store, [self.baseline.imported.id, self.imported.id], of_pair)
