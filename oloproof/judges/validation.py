"""Listing and resolving evaluators, and recording the outcome of a validation."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from itertools import combinations

import polars as pl

from oloproof.errors import InputError, suggest_name
from oloproof.judges.agreement_counts import count_agreement, digest_labels
from oloproof.judges.criteria import require_judged
from oloproof.judges.evaluator_registry import EvaluatorRegistry
from oloproof.judges.human_estimates import count_human_labels
from oloproof.judges.label_repository import LabelRepository
from oloproof.judges.thresholds import check_thresholds
from oloproof.judges.validation_file import ValidationRecord
from oloproof.model.criterion import Criterion
from oloproof.model.judge import EvaluatorStatus, HumanCounts, JudgeCheck, JudgeCounts, ValidationThresholds
from oloproof.model.run import RunImport
from oloproof.safe_text import format_count, quote_text
from oloproof.store import records
from oloproof.store.directory import Store

_MAX_RECORDED_CELLS = 1000
"""Counts with more combinations of slices, group and label are recorded without them, to keep the judges file small."""
_MAX_LISTED_EVALUATORS = 5


def group_imports_by_evaluator(store: Store) -> dict[Criterion, list[RunImport]]:
    """Return the imports in `store` that use each evaluator, newest first."""
    imports_by_evaluator: dict[Criterion, list[RunImport]] = {}
    for run in records.iter_imports(store):
        for criterion in run.run.criteria.values():
            imports_by_evaluator.setdefault(criterion, []).append(run)
    return imports_by_evaluator


def resolve_evaluator(reference: str, imports_by_evaluator: dict[Criterion, list[RunImport]]) -> Criterion:
    """Return the one judged evaluator whose id, id prefix or criterion name is `reference`."""
    criteria = list(imports_by_evaluator)
    matches = [criterion for criterion in criteria if reference in (criterion.evaluator_id, criterion.name)]
    if reference and not matches:
        prefixes = (reference, "ev_" + reference)
        matches = [criterion for criterion in criteria if criterion.evaluator_id.startswith(prefixes)]
    if not matches:
        judged_names = dict.fromkeys(criterion.name for criterion in criteria if not criterion.is_amount)
        raise InputError(
            f"the store has no evaluator {quote_text(reference)}. {suggest_name(reference, judged_names)} "
            "`oloproof evaluators list` shows them.",
            code="unknown_evaluator",
        )
    judged_matches = [criterion for criterion in matches if not criterion.is_amount]
    if len(judged_matches) > 1:
        choices = ", ".join(
            f"{criterion.evaluator_id} (run {quote_text(imports_by_evaluator[criterion][0].name)})"
            for criterion in judged_matches[:_MAX_LISTED_EVALUATORS]
        )
        raise InputError(
            f"{quote_text(reference)} could be any of the evaluators {choices}. Give one id.",
            code="ambiguous_evaluator",
        )
    return require_judged((judged_matches or matches)[0])


def check_drawn_answers(criterion: Criterion, answers: pl.DataFrame, thresholds: ValidationThresholds) -> JudgeCheck:
    """Compare the judge's agreement on the `drawn` rows of `answers` with `thresholds`."""
    return check_thresholds(count_agreement(criterion, answers.filter("drawn")), thresholds)


def list_statuses(store: Store, registry: EvaluatorRegistry) -> tuple[EvaluatorStatus, ...]:
    """Return the status of each evaluator in `store` or in the judges file, in order of criterion name.

    Each `check` is computed from the store's labels if there are any, and otherwise from the judges file.
    """
    criteria = {record.criterion for record in registry.records.values()}
    criteria.update(criterion for criterion in group_imports_by_evaluator(store) if not criterion.is_amount)
    ordered = sorted(criteria, key=lambda criterion: (criterion.name, criterion.evaluator_id))
    return tuple(
        replace(registry.get_status(criterion), check=registry.check_labels(criterion)) for criterion in ordered
    )


def count_judge_versions(repository: LabelRepository, criterion: Criterion) -> int:
    """Return how many evaluators have been measured by the labels of `criterion`, or by copies of those labels."""
    origins_by_run = {
        run_id: set(labels["copied_from"].fill_null(run_id).unique())
        for (run_id, name), labels in repository.stored_labels.items()
        if name == criterion.name and run_id in repository.labelled_runs
    }
    origins = {origin for run in repository.list_blind_labelled_runs(criterion) for origin in origins_by_run[run.id]}
    evaluators = {
        repository.labelled_runs[run_id].run.criteria[criterion.name]
        for run_id, run_origins in origins_by_run.items()
        if run_origins & origins
    }
    return len(evaluators)


def require_no_smaller_sample(counts: JudgeCounts, previous: ValidationRecord) -> None:
    """Raise InputError if `counts` covers fewer cases, or fewer groups, than the `previous` record."""
    previous_counts = previous.judge_counts
    previous_size, size, unit = previous_counts.agreement.observed, counts.agreement.observed, "case"
    if size >= previous_size and previous_counts.agreement.groups:
        previous_size, size, unit = previous_counts.independent, counts.independent, "group"
    if size < previous_size:
        raise InputError(
            f"the record of {quote_text(previous.criterion.name)} rests on {format_count(previous_size, unit)}, and "
            f"this store has labels for only {size:,}, so the record is kept. Import the earlier sheets too, or give "
            "--replace to discard what they showed.",
            code="smaller_sample",
        )


def build_record(
    repository: LabelRepository,
    criterion: Criterion,
    answers: pl.DataFrame,
    check: JudgeCheck,
    *,
    imports: Sequence[RunImport],
    validated_by: str,
    previous: ValidationRecord | None,
    allow_smaller_sample: bool,
) -> ValidationRecord:
    """Return the record of `check`, which was computed from `answers`. `imports` are all that use the evaluator.

    The counts of the `previous` record are kept for runs that have no labels in the store, and unless
    `allow_smaller_sample` is set, for runs that have fewer labels there.
    """
    runs = repository.list_blind_labelled_runs(criterion)
    counts_by_runs = {counts.runs: counts for counts in previous.human_counts} if previous else {}
    for counts in _iter_human_counts(repository, criterion, runs):
        previous_counts = counts_by_runs.get(counts.runs)
        if allow_smaller_sample or not previous_counts or previous_counts.labelled <= counts.labelled:
            counts_by_runs[counts.runs] = counts
    run_ids = tuple(run.id for run in runs)
    return ValidationRecord(
        criterion=criterion,
        is_revoked=bool(check.shortfalls),
        validated_by=validated_by,
        validated_at=datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        run_ids=run_ids,
        tools=tuple(sorted({run.tool for run in imports if run.tool and run.id in run_ids})),
        version_count=max(count_judge_versions(repository, criterion), previous.version_count if previous else 1),
        label_digest=digest_labels(answers),
        judge_counts=check.counts,
        human_counts=tuple(counts_by_runs.values()),
    )


def _iter_human_counts(
    repository: LabelRepository, criterion: Criterion, runs: Sequence[RunImport]
) -> Iterator[HumanCounts]:
    """Yield the counts to record on each of `runs` and on each pair of them.

    A pair whose groups or slices differ is counted in both orders, since the baseline's take precedence.
    """
    attributes = {run.id: repository.load_attributes(run, criterion.name).sort("case_id") for run in runs}
    pairs = list(combinations(runs, 2))
    reversed_pairs = [(last, first) for first, last in pairs if not attributes[first.id].equals(attributes[last.id])]
    for selected_runs in (*combinations(runs, 1), *pairs, *reversed_pairs):
        counts = count_human_labels(repository, selected_runs, criterion)
        if counts is None:
            continue
        if counts.cells and len(counts.cells.values) > _MAX_RECORDED_CELLS:
            counts = replace(counts, cells=None)
        yield replace(counts, scores=tuple(repository.digest_scores(run, criterion.name) for run in selected_runs))


def suggest_runs_to_compare(imports: Sequence[RunImport], labelled_ids: Sequence[str]) -> tuple[str, ...]:
    """Return the ids of up to two of `imports` (given newest first), oldest first, preferring `labelled_ids`."""
    newest_first = list(dict.fromkeys(run.id for run in imports))
    selected_ids = sorted(newest_first, key=lambda run_id: run_id not in labelled_ids)[:2]
    return tuple(run_id for run_id in reversed(newest_first) if run_id in selected_ids)
