"""Copying labels to a run that holds the same answers, graded again."""

import polars as pl

from oloproof.errors import InputError
from oloproof.judges.criteria import require_judged
from oloproof.judges.label_repository import LabelRepository
from oloproof.model.criterion import Criterion
from oloproof.model.judge import LabelSample
from oloproof.model.run import RunImport
from oloproof.safe_text import format_count, quote_text
from oloproof.store import labels as label_store
from oloproof.store.directory import Store

col = pl.col
# A case's own rubric adds a suffix to its id, and editing that rubric does not change the answer.
_BASE_ID = col("case_id").str.replace(r"~[0-9]+$", "").alias("base_id")


def copy_labels(store: Store, source: RunImport, target: RunImport) -> tuple[tuple[LabelSample, ...], int]:
    """Store the labels of `source` for `target` too, keeping any label that `target` already has.

    Return a sample for each criterion, and the number of new labels.
    """
    if source.id == target.id:
        raise InputError(
            f"{source.origin} and {target.origin} are one run. Import the run that was graded again.",
            code="duplicate_run",
        )
    repository = LabelRepository(store)
    copies, samples = [], []
    for name, source_criterion in source.run.criteria.items():
        labels, target_criterion = repository.find_labels(source, name), target.run.criteria.get(name)
        if labels is None or target_criterion is None:
            continue
        _require_same_scale(source_criterion, require_judged(target_criterion), target)
        matched = _match_target_answers(labels, repository.load_trials(target, name))
        matched_count, label_count = matched["value"].count(), labels["value"].count()
        if 2 * matched_count < label_count:
            raise InputError(
                f"{target.origin} has the answers to only {matched_count:,} of {format_count(label_count, 'label')} "
                f"under {quote_text(name)}, so it is not the same answers graded again. Check both runs.",
                code="different_answers",
            )
        unlabelled_count = matched.height - matched_count
        samples.append(
            LabelSample(target.id, target_criterion, matched_count, unlabelled_count, matched["blind"].any())
        )
        existing = repository.stored_labels.get((target.id, name), labels.clear()).drop_nulls("value")
        new = matched.join(existing, on=["case_id", "trial", "labelled_by", "blind"], how="anti", nulls_equal=True)
        copies.append(new.with_columns(run_id=pl.lit(target.id), copied_from=pl.coalesce("copied_from", "run_id")))
    if not copies:
        message = (
            f"{source.origin} has no labels under a criterion that {target.origin} has too. "
            "Give the labelled run first."
        )
        if any(criterion.is_amount for criterion in source.run.criteria.values()):
            message += " A time, cost or count has no judge, so it takes none."
        raise InputError(message, code="no_labels")
    return tuple(samples), label_store.add_labels(store, pl.concat(copies))


def _require_same_scale(source: Criterion, target: Criterion, target_run: RunImport) -> None:
    if (source.kind, source.low, source.high) != (target.kind, target.low, target.high):
        raise InputError(
            f"{quote_text(source.name)} has another kind or scale in {target_run.origin}, so its labels do not fit. "
            "Grade it on the same scale, or label it again.",
            code="label_scale_mismatch",
        )


def _match_target_answers(labels: pl.DataFrame, target_trials: pl.DataFrame) -> pl.DataFrame:
    """Return the `labels` whose answers are in `target_trials`, with the case ids that they have there."""
    cases = target_trials.select("case_id").unique()
    target_ids = cases.select(_BASE_ID, target_id="case_id").filter(col("base_id").is_unique())
    has_same_id = col("case_id").is_in(cases["case_id"].implode())
    renamed = (
        labels.with_columns(_BASE_ID)
        .join(target_ids, on="base_id", how="left")
        .with_columns(case_id=pl.when(has_same_id).then("case_id").otherwise("target_id"))
        .select(labels.columns)
    )
    target_answers = pl.concat([target_trials.select("case_id", "trial").drop_nulls(), cases], how="diagonal")
    return renamed.join(target_answers, on=["case_id", "trial"], how="semi", nulls_equal=True)
