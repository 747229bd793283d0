"""The status of each evaluator, and the estimates by human labels that stand beside its scores.

Nothing here is cached between commands, so new labels or a new policy take effect at once. Modules that use Polars are
imported only once there are labels to analyse, so that a cached comparison does not load it.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from oloproof.analysis.intervals import compute_interval, estimate_by_labels
from oloproof.analysis.run_analysis import RunAnalysis, SpecCompleter
from oloproof.judges.score_digest import compute_digest_prefix
from oloproof.judges.thresholds import check_thresholds, is_significantly_below
from oloproof.judges.validation_file import ValidationRecord
from oloproof.model.codes import ValidationState
from oloproof.model.criterion import Criterion
from oloproof.model.estimate import Estimate, Interval
from oloproof.model.judge import EvaluatorStatus, HumanCounts, JudgeCheck, ValidationThresholds
from oloproof.model.metric_spec import MetricSpec
from oloproof.model.preference import EVEN
from oloproof.model.run import Run, RunImport
from oloproof.model.summary import SampleSummary
from oloproof.store.directory import Store

if TYPE_CHECKING:
    from oloproof.judges.label_repository import LabelRepository

_TOTAL_NAMES = {"score", "success"}


class EvaluatorRegistry:
    """The evaluators of one command.

    `records` are those of the judges file, by evaluator id. `deterministic_names` are the criteria that the policy
    declares to be computed by code. A validation counts only if it covers the tool of each of `runs`.
    """

    def __init__(
        self,
        store: Store | None,
        records: dict[str, ValidationRecord],
        thresholds: ValidationThresholds,
        deterministic_names: Collection[str] = (),
        runs: Sequence[RunImport] = (),
    ) -> None:
        self.records = records
        self.thresholds = thresholds
        self._store = store
        self._deterministic_names = deterministic_names
        self._runs = runs
        self._tools = {run.tool for run in runs if run.tool}
        self._statuses: dict[Criterion, EvaluatorStatus] = {}

    @cached_property
    def repository(self) -> "LabelRepository":
        from oloproof.judges.label_repository import LabelRepository

        return LabelRepository(self._store)

    @cached_property
    def _store_has_labels(self) -> bool:
        return self._store is not None and bool(self._store.list_files("labels"))

    def get_status(self, criterion: Criterion) -> EvaluatorStatus:
        """Return whether the evaluator of `criterion` may decide rules, with the figures of its validation."""
        if criterion not in self._statuses:
            has_labels = self._store_has_labels and bool(self.repository.list_blind_labelled_runs(criterion))
            self._statuses[criterion] = replace(self._compute_status(criterion), has_labels=has_labels)
        return self._statuses[criterion]

    def check_labels(self, criterion: Criterion) -> JudgeCheck | None:
        """Return the judge of `criterion` measured on the store's blind labels, or else on those of its record."""
        status = self.get_status(criterion)
        answers = self.repository.find_scored_answers(criterion) if status.has_labels else None
        if answers is None:
            return status.check
        from oloproof.judges.agreement_counts import count_agreement

        return check_thresholds(count_agreement(criterion, answers.filter("drawn")), self.thresholds)

    def _compute_status(self, criterion: Criterion) -> EvaluatorStatus:
        is_computed_here = criterion.is_amount or "classes" in criterion.traits
        if is_computed_here or (criterion.name in self._deterministic_names and not criterion.is_judged):
            return EvaluatorStatus(criterion, ValidationState.DETERMINISTIC)
        record = self.records.get(criterion.evaluator_id)
        if record is None:
            return self._derive_status(criterion)
        check = check_thresholds(record.judge_counts, self.thresholds)
        if record.is_revoked:
            state = ValidationState.REVOKED
        elif not self._tools <= set(record.tools):
            state = ValidationState.OTHER_TOOL
        elif check.shortfalls:
            state = ValidationState.BELOW_POLICY_BAR
        elif self._store_has_labels and self._is_contradicted(record):
            state = ValidationState.CONTRADICTED
        else:
            state = ValidationState.VALIDATED
        return EvaluatorStatus(criterion, state, check, record.validated_by, record.validated_at, record.version_count)

    def _derive_status(self, total: Criterion) -> EvaluatorStatus:
        """Return the status of `total`, which has no record. A tool's total is as valid as all of its parts are."""
        runs = [imported.run for imported in self._runs if total.name in imported.run.criteria]
        if not runs or not all(_has_every_part(run, total.name) for run in runs):
            return EvaluatorStatus(total, ValidationState.NOT_VALIDATED)
        parts = [
            part for run in runs for part in run.criteria.values() if not part.is_amount and "total" not in part.traits
        ]
        judged = [status for status in map(self.get_status, parts) if status.state is not ValidationState.DETERMINISTIC]
        if not parts or any(status.state is not ValidationState.VALIDATED for status in judged):
            return EvaluatorStatus(total, ValidationState.NOT_VALIDATED)
        if not judged:
            return EvaluatorStatus(total, ValidationState.DETERMINISTIC)

        def get_slope(status: EvaluatorStatus) -> float:
            calibration = status.check.counts.calibration if status.check else None
            return calibration.slope if calibration else 0.0

        return replace(min(judged, key=get_slope), criterion=total)

    def _is_contradicted(self, record: ValidationRecord) -> bool:
        """Return whether the store's labels differ from those that `record` counted, and fail the judge.

        Unlabelled cases are ignored. A sample smaller than the record's must fail the judge significantly.
        """
        from oloproof.judges.agreement_counts import count_agreement, digest_labels

        answers = self.repository.find_scored_answers(record.criterion)
        if answers is None or not answers["people"].count() or digest_labels(answers) == record.label_digest:
            return False
        counts = count_agreement(record.criterion, answers.drop_nulls("people"))
        check = check_thresholds(counts, replace(self.thresholds, unseen_groups="like_these"))
        if counts.independent >= record.judge_counts.independent:
            return bool(check.shortfalls)
        return is_significantly_below(check)

    def add_human_estimate(
        self, analysis: RunAnalysis, estimate: Estimate, options: SpecCompleter | None = None
    ) -> Estimate:
        """Return `estimate` with the same quantity according to blind labels, if there are any.

        A change also gets the judge's error. `options` are those with which `analysis` measured `estimate`.
        """
        criterion, spec = estimate.criterion, estimate.spec
        if criterion.is_amount or spec.class_statistic:
            return estimate
        if spec.is_lead:
            rate = self.add_human_estimate(analysis, replace(estimate, spec=replace(spec, is_lead=False)), options)
            return _shift_labels(replace(rate, spec=spec), -EVEN)
        baseline = analysis.baseline.imported if analysis.baseline and spec.statistic != "mean" else None
        runs = [baseline, analysis.imported] if baseline and estimate.is_change else [analysis.imported]
        sources = self._collect_human_counts(runs, criterion, baseline)
        if not sources:
            if "total" not in criterion.traits:
                return estimate
            return replace(estimate, disputed_part=self._find_disputed_part(analysis, estimate, runs, baseline))
        counts, level = sources[0], self.thresholds.level
        estimate = replace(
            estimate, labels=_summarize_labels(sources, analysis, estimate, options), labelled=counts.labelled
        )
        if estimate.is_change or (spec.trials == "mean" and not spec.where and not spec.average_over):
            estimate = replace(estimate, people_summary=counts.corrected or counts.people)
            estimate = replace(estimate, people=estimate_by_labels(estimate, level, self.thresholds.unseen_groups))
        observed_error = counts.drop_missing().judge_error
        if counts.judge_error and observed_error:
            return replace(
                estimate,
                judge_error=compute_interval(counts.judge_error, level, estimate.method),
                judge_error_seen=compute_interval(observed_error, level, "like_these"),
            )
        return estimate

    def _find_disputed_part(
        self, analysis: RunAnalysis, total: Estimate, runs: Sequence[RunImport], baseline: RunImport | None
    ) -> str | None:
        """Return the name of a part of `total` on which the judge's figure is outside the interval of people's."""
        for part in (analysis.compared if baseline else analysis.criteria).values():
            if part.is_amount or "total" in part.traits or not self._collect_human_counts(runs, part, baseline):
                continue
            (judged,) = analysis.estimate_metrics([MetricSpec(part.name, total.spec.statistic)], total.level)
            judged = self.add_human_estimate(analysis, judged)
            people, value = judged.people, judged.summary.mean
            if judged.judge_favours_one_run or (
                people and value is not None and not people.lower <= value <= people.upper
            ):
                return part.name
        return None

    def _collect_human_counts(
        self, runs: Sequence[RunImport], criterion: Criterion, baseline: RunImport | None
    ) -> list[HumanCounts]:
        """Return the counts on `runs` from the store and from the judges file, the one with more labels first."""
        sources = []
        if self._store_has_labels:
            from oloproof.judges.human_estimates import count_human_labels

            sources.append(count_human_labels(self.repository, runs, criterion, baseline))
        sources.append(self._find_recorded_counts(runs, criterion))
        return sorted(filter(None, sources), key=lambda counts: -counts.labelled)

    def _find_recorded_counts(self, runs: Sequence[RunImport], criterion: Criterion) -> HumanCounts | None:
        """Return the judges file's counts on `runs`, or else on runs with equal scores."""
        record = self.records.get(criterion.evaluator_id)
        if record is None:
            return None

        def has_same_scores(counts: HumanCounts, index: int) -> bool:
            run = runs[index]
            if run.id == counts.runs[index]:
                return True
            if not counts.scores or not counts.scores[index].startswith(compute_digest_prefix(run, criterion.name)):
                return False
            return counts.scores[index] == self.repository.digest_scores(run, criterion.name)

        def count_equal_ids(counts: HumanCounts) -> int:
            return sum(run.id == run_id for run, run_id in zip(runs, counts.runs, strict=True))

        recorded = [counts for counts in record.human_counts if len(counts.runs) == len(runs)]
        recorded += [counts.swap_runs() for counts in recorded if counts.baseline]
        matches = [counts for counts in recorded if all(has_same_scores(counts, index) for index in range(len(runs)))]
        return max(matches, key=count_equal_ids, default=None)


def _shift_labels(estimate: Estimate, offset: float) -> Estimate:
    """Return `estimate` with `offset` added to every figure that comes from people's labels."""
    people, summary, labels = estimate.people, estimate.people_summary, estimate.labels
    if people is not None:
        point = None if people.estimate is None else people.estimate + offset
        people = Interval(point, people.lower + offset, people.upper + offset)
    summary, labels = (part and part.shift_values(offset) for part in (summary, labels))
    return replace(estimate, people=people, people_summary=summary, labels=labels)


def _has_every_part(run: Run, name: str) -> bool:
    """Return whether the criterion `name` is a tool's total of the other criteria, none of which was left out."""
    ignored_names = set(run.reading.options.get("ignore", ())) if run.reading else set()
    return "total" in run.criteria[name].traits and not run.undeclared and ignored_names <= _TOTAL_NAMES


def _summarize_labels(
    sources: Sequence[HumanCounts], analysis: RunAnalysis, estimate: Estimate, options: SpecCompleter | None
) -> SampleSummary | None:
    """Summarize the existing labels on the cases of `estimate`, and on each of their slices.

    The slices come from the first of `sources` that has labels in them.
    """
    measure = estimate.spec
    sliced_summary = None
    if cell_tables := [counts.cells for counts in sources if counts.cells]:
        from oloproof.judges.human_estimates import summarize_cells

        averaged_slices = []
        if measure.average_over:
            unweighted_measure = replace(measure, average_over=None)
            (unweighted,) = analysis.estimate_metrics([unweighted_measure], estimate.level, complete_spec=options)
            averaged_slices = [value for name, value, _ in unweighted.summary.slices if name == measure.average_over]
        summaries = (summarize_cells(cells, estimate.criterion, measure, averaged_slices) for cells in cell_tables)
        sliced_summary = next(filter(None, summaries), None)
    if measure.where or measure.average_over:
        return sliced_summary
    summary = sources[0].drop_missing().people
    return replace(summary, slices=sliced_summary.slices) if sliced_summary else summary
