"""Inter-rater agreement: each person's labels against the mean of the others who labelled the same answers."""

import polars as pl

from oloproof.judges.agreement_counts import count_agreement
from oloproof.judges.label_repository import LabelRepository
from oloproof.judges.thresholds import check_thresholds
from oloproof.model.criterion import Criterion
from oloproof.model.judge import JudgeCheck, ValidationThresholds
from oloproof.store.labels import ANSWER

col = pl.col


def check_rater_agreement(
    repository: LabelRepository, criterion: Criterion, thresholds: ValidationThresholds
) -> JudgeCheck | None:
    """Measure the raters of `criterion` as a judge is measured. Return None if no answer has two raters.

    Where a rater has both a blind and a non-blind label on an answer, the blind one counts.
    """
    runs = repository.list_blind_labelled_runs(criterion)
    labels = pl.concat(repository.stored_labels[run.id, criterion.name] for run in runs).drop_nulls("value")
    if labels["labelled_by"].n_unique() < 2:
        return None
    answer_key, value = ("run_id", *ANSWER), col("value")
    rater_count = pl.len().over(answer_key)
    labels = labels.sort("blind").unique([*answer_key, "labelled_by"], keep="last").filter(rater_count > 1)
    if labels.is_empty():
        return None
    mean_of_others = ((value.sort().sum().over(answer_key) - value) / (rater_count - 1)).round(12)
    pairs = labels.select(
        "case_id",
        run=pl.concat_str("run_id", "labelled_by", ignore_nulls=True),
        judge=value,
        people=mean_of_others.clip(criterion.low, criterion.high),
    )
    counts = count_agreement(criterion, repository.join_groups(pairs, runs, criterion.name))
    return check_thresholds(counts, thresholds)
