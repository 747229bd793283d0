"""Setting judges side by side on the labels that they share."""

from collections.abc import Sequence

import polars as pl

from oloproof.analysis.bounds import BoundedValue
from oloproof.analysis.clusters import summarize_bounded
from oloproof.analysis.intervals import compute_interval, divide_level
from oloproof.analysis.value_arrays import ValueArrays
from oloproof.errors import InputError
from oloproof.judges.agreement_counts import count_agreement
from oloproof.judges.case_attributes import number_groups
from oloproof.judges.label_repository import LabelRepository
from oloproof.judges.thresholds import check_thresholds
from oloproof.model.criterion import Criterion
from oloproof.model.judge import JudgeDifference, ValidationThresholds
from oloproof.model.summary import SampleSummary
from oloproof.safe_text import quote_text

col = pl.col

_ANSWER_KEY = ["origin", "case_id", "trial"]


def compare_judges(
    repository: LabelRepository, criteria: Sequence[Criterion], thresholds: ValidationThresholds
) -> tuple[JudgeDifference, ...]:
    """Measure each of `criteria` on the answers that all of them scored and that people labelled.

    The intervals on the changes from the first judge are simultaneous.
    """
    frames = [_load_answers(repository, criterion) for criterion in criteria]
    shared_keys = frames[0].select(_ANSWER_KEY)
    for frame in frames[1:]:
        shared_keys = shared_keys.join(frame, on=_ANSWER_KEY, how="semi", nulls_equal=True)
    if shared_keys.is_empty():
        raise InputError(
            "these judges have no labelled answer in common. Have each grade the same answers, and carry the labels "
            "over with `oloproof labels copy`.",
            code="no_blind_labels",
        )
    frames = [shared_keys.join(frame, on=_ANSWER_KEY, nulls_equal=True, maintain_order="left") for frame in frames]
    level, differences = divide_level(thresholds.level, len(criteria) - 1), []
    for index, (criterion, frame) in enumerate(zip(criteria, frames, strict=True)):
        change = (
            compute_interval(_summarize_change(frames[0], frame), level, thresholds.unseen_groups) if index else None
        )
        differences.append(
            JudgeDifference(criterion, check_thresholds(count_agreement(criterion, frame), thresholds), change)
        )
    return tuple(differences)


def _load_answers(repository: LabelRepository, criterion: Criterion) -> pl.DataFrame:
    """Return the labelled answers of `criterion`, with their `agreement` and the `origin` run that people saw."""
    answers = repository.find_scored_answers(criterion)
    if answers is None:
        raise InputError(
            f"{quote_text(criterion.name)} ({criterion.evaluator_id}) has no blind labels. Import some, or carry "
            "another run's over with `oloproof labels copy`.",
            code="no_blind_labels",
        )
    origins = {
        run_id: repository.stored_labels[run_id, criterion.name]["copied_from"].min() or run_id
        for run_id in answers["run"].unique()
    }
    answers = answers.drop_nulls("people").with_columns(
        origin=col("run").replace(origins), agreement=1 - (col("judge") - col("people")).abs() / criterion.width
    )
    return answers.sort("run").unique(_ANSWER_KEY, keep="first")


def _summarize_change(first: pl.DataFrame, other: pl.DataFrame) -> SampleSummary:
    """Summarize the change in agreement between two aligned frames. A case counts once, however many runs have it."""
    rows = first.with_columns(change=other["agreement"] - first["agreement"])
    cases = rows.group_by("case_id").agg(col("change").sort().mean(), col("^group$").first())
    values = ValueArrays.from_rows(number_groups(cases), BoundedValue.from_value(col("change"), -1.0, 1.0))
    return summarize_bounded(values, -1.0, 1.0)
