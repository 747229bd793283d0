"""Measuring a judge against blind labels.

A case counts once, however many runs or people labelled it. Where cases have groups, the group is the independent unit.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from oloproof.analysis.bounds import BoundedValue
from oloproof.analysis.clusters import summarize_bounded
from oloproof.analysis.value_arrays import ValueArrays
from oloproof.judges.answers import digest_rows
from oloproof.judges.case_attributes import UNIT_ID, count_groups, number_groups
from oloproof.judges.criteria import is_at_ends
from oloproof.model.criterion import Criterion, CriterionKind
from oloproof.model.judge import JudgeCounts
from oloproof.model.preference import EVEN
from oloproof.model.summary import SampleSummary
from oloproof.stats import agreement

col = pl.col
_MIN_DISAGREEMENT = 0.25
"""The fraction of the scale by which the judge and the label must differ to count as a disagreement."""


def count_agreement(criterion: Criterion, answers: pl.DataFrame) -> JudgeCounts:
    """Return the agreement, bias and correlation of the judge of `criterion` with the labels.

    `answers` has the columns `run`, `case_id`, `judge`, `people` and optionally `group`. A null in `people` is taken
    as the end of the scale that is farthest from the judge's value.
    """
    low, high, width = criterion.low, criterion.high, criterion.width
    judge, people = col("judge"), col("people")
    farthest_value = pl.when(judge - low > high - judge).then(low).otherwise(high)
    # An answer that the judge did not score has nothing to agree with; the gate bounds it instead.
    answers = answers.drop_nulls("judge").with_columns(worst_label=people.fill_null(farthest_value))
    has_repeated_cases = answers["case_id"].hash().n_unique() < answers.height
    is_grouped = count_groups(answers) is not None
    if has_repeated_cases or is_grouped:
        answers = answers.sort("case_id", "run", "judge", "people").with_columns(case=col("case_id").rle_id())
    else:
        answers = answers.sort("judge", "worst_label").with_row_index("case")

    def summarize_cases(bounded: BoundedValue, minimum: float) -> SampleSummary:
        group_columns = ["group"] if is_grouped else []
        rows = answers.select("case", *group_columns, **vars(bounded))
        if has_repeated_cases:
            complete_mean = pl.when(col("value").null_count() == 0).then(col("value").mean())
            bound_means = col("floor", "ceiling", "unseen").mean()
            rows = rows.group_by("case").agg(complete_mean, bound_means, col(group_columns).first())
        values = ValueArrays.from_rows(number_groups(rows), BoundedValue(*map(col, vars(bounded))))
        return summarize_bounded(values, minimum, 1.0)

    def measure_agreement(label: pl.Expr) -> pl.Expr:
        return 1 - (judge - label).abs() / width

    labels = BoundedValue.from_value(people, low, high)
    bounded_agreement = BoundedValue(
        measure_agreement(people),
        measure_agreement(col("worst_label")),
        measure_agreement(people.fill_null(judge)),
        labels.unseen,
    )
    agreement_summary = summarize_cases(bounded_agreement, minimum=0.0)
    bias_summary = summarize_cases((BoundedValue.from_value(judge, low, high) - labels) / width, minimum=-1.0)

    case_indices, judge_values, label_values = (answers[name].to_numpy() for name in ("case", "judge", "worst_label"))
    weights = 1 / np.bincount(case_indices)[case_indices]
    judge_shares, label_shares = (judge_values - low) / width, (label_values - low) / width
    is_labelled = answers["people"].is_not_null().to_numpy().astype(float)
    confusion = agreement.count_confusion(judge_shares, label_shares, is_labelled)
    if criterion.kind is not CriterionKind.PASS_FAIL:
        correlation, p_value = agreement.measure_score_association(judge_values, label_values, weights, case_indices)
        counts = JudgeCounts(agreement_summary, bias_summary, correlation, p_value)
        if is_at_ends(answers["judge"], criterion):
            counts = replace(counts, confusion=confusion)
        elif answers.height:
            counts = replace(counts, fit=agreement.fit_calibration(judge_shares, label_shares, weights))
        if criterion.is_preference:
            counts = replace(counts, winners=_count_winners(answers))
    else:
        weighted_confusion = agreement.count_confusion(judge_values, label_values, weights)
        phi, kappa, p_value = agreement.measure_verdict_association(weighted_confusion)
        counts = JudgeCounts(agreement_summary, bias_summary, phi, p_value, kappa, confusion)
    if not is_grouped:
        return counts
    cases = number_groups(answers.unique("case", keep="first", maintain_order=True))
    unit_ids = cases.select(UNIT_ID).to_series().to_numpy()
    grouped_p_value = agreement.compute_grouped_p_value(judge_values, label_values, weights, case_indices, unit_ids)
    return replace(counts, chance=max(p_value, grouped_p_value))


def _count_winners(answers: pl.DataFrame) -> dict[str, tuple[float, float]]:
    """Return `JudgeCounts.winners` for the `answers` of a preference. A case that people tie has no winner."""
    is_win, is_loss = col("people") > EVEN, col("people") < EVEN
    selections = {"candidate": is_win, "baseline": is_loss}
    if "longer" in answers and answers["longer"].count():
        selections["shorter"] = (is_win & (col("longer") == "baseline")) | (is_loss & (col("longer") == "candidate"))
    credit = pl.when(is_win).then("judge").otherwise(1 - col("judge"))
    return {
        name: answers.filter(is_selected).select(hits=credit.sum().round(6), misses=(1 - credit).sum().round(6)).row(0)
        for name, is_selected in selections.items()
    }


def digest_labels(answers: pl.DataFrame) -> str:
    """Return a digest of the labels in `answers`, to detect later whether any was added or changed."""
    return "l" + digest_rows(answers.drop_nulls("people").select("run", "case_id", "trial", value="people"))


def find_disagreements(criterion: Criterion, answers: pl.DataFrame) -> pl.DataFrame:
    """Return the `run`, `case_id`, `trial`, `judge` and `people` of each disagreement, the largest first."""
    distance = (col("judge") - col("people")).abs()
    disagreements = answers.filter(distance >= _MIN_DISAGREEMENT * criterion.width)
    return disagreements.sort(-distance, "case_id", "run").select("run", "case_id", "trial", "judge", "people")
