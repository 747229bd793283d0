"""Estimates from blind labels: of a run, of the change between two runs, and of their slices."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import polars as pl

from oloproof.analysis import clusters, slices
from oloproof.analysis.bounds import BoundedValue
from oloproof.analysis.value_arrays import ValueArrays
from oloproof.judges.answers import has_trials
from oloproof.judges.case_attributes import join_attributes, number_groups
from oloproof.judges.label_repository import LabelRepository
from oloproof.judges.paired_labels import find_paired_labels, summarize_corrected
from oloproof.model.columns import SLICE_PREFIX
from oloproof.model.criterion import Criterion
from oloproof.model.judge import HumanCounts, LabelCells
from oloproof.model.metric_spec import MetricSpec
from oloproof.model.run import RunImport
from oloproof.model.summary import SampleSummary

col = pl.col


def count_human_labels(
    repository: LabelRepository, runs: Sequence[RunImport], criterion: Criterion, baseline: RunImport | None = None
) -> HumanCounts | None:
    """Summarize the blind labels of one run, or their change from the first of two `runs` to the second.

    Return None if no case has a label in every run. The groups and slices of `baseline` take precedence over those of
    `runs`.
    """
    rows = _join_labelled_cases(repository, runs, criterion.name)
    paired = find_paired_labels(repository, runs, criterion) if len(runs) == 2 else None
    if paired is None or (rows is not None and rows.height >= paired[0].size):
        return None if rows is None else _count_uniform_sample(repository, rows, runs, criterion, baseline)
    draw, cases = paired
    uniform_rows = cases.filter("is_drawn", ~col("is_extra")).select("case_id", col("^(judge|people)_[01]$"))
    counts = _count_uniform_sample(repository, uniform_rows, runs, criterion, baseline)
    if counts is None:
        return None
    label_count = cases.filter("is_drawn", ~col("is_identical")).drop_nulls(["people_0", "people_1"]).height
    corrected = summarize_corrected(cases, draw, criterion) if draw.weighting.judge_weight else None
    return replace(counts, corrected=corrected, label_count=label_count)


def _count_uniform_sample(
    repository: LabelRepository,
    rows: pl.DataFrame,
    runs: Sequence[RunImport],
    criterion: Criterion,
    baseline: RunImport | None,
) -> HumanCounts | None:
    """Summarize `rows`, which have `people_N` and `judge_N` for run N. Return None if none has all its labels."""
    attribute_runs = {run.id: run for run in (baseline, *runs) if run}.values()
    attribute_frames = [repository.load_attributes(run, criterion.name) for run in attribute_runs]
    rows = number_groups(join_attributes(rows, attribute_frames))
    is_change = len(runs) == 2
    low, high = _get_value_range(criterion, is_change)
    human_value = BoundedValue.from_value(col("people_0"), criterion.low, criterion.high)
    if is_change:
        human_value = BoundedValue.from_value(col("people_1"), criterion.low, criterion.high) - human_value

    def summarize_rows(selected_rows: pl.DataFrame) -> HumanCounts:
        summary = clusters.summarize_bounded(ValueArrays.from_rows(selected_rows, human_value), low, high)
        if not is_change:
            return HumanCounts(None, runs[0].id, summary)
        error_before = BoundedValue.from_value(col("judge_0") - col("people_0"), low, high)
        error_after = BoundedValue.from_value(col("judge_1") - col("people_1"), low, high)
        errors = ValueArrays.from_rows(selected_rows, error_after - error_before)
        return HumanCounts(runs[0].id, runs[1].id, summary, clusters.summarize_bounded(errors, 2 * low, 2 * high))

    counts = summarize_rows(rows)
    if not counts.people.observed:
        return None
    labelled_rows = rows.filter(human_value.value.is_not_null())
    if counts.people.groups and (counts.judge_error or counts.people).missing:
        # One missing value makes its whole group missing, so dropping missing units afterwards would also lose that
        # group's other labels.
        complete_counts = summarize_rows(labelled_rows)
        if is_change:
            scored_rows = labelled_rows.drop_nulls(["judge_0", "judge_1"])
            complete_counts = replace(complete_counts, judge_error=summarize_rows(scored_rows).judge_error)
        counts = replace(counts, gapless=complete_counts)
    return replace(counts, cells=_count_cells(labelled_rows, human_value.value))


def _join_labelled_cases(
    repository: LabelRepository, runs: Sequence[RunImport], criterion_name: str
) -> pl.DataFrame | None:
    """Return the cases drawn in all `runs`, with `people_N` and `judge_N` for run N; None if a run has no labels."""
    rows = None
    for index, run in enumerate(runs):
        answers = repository.find_answers(run, criterion_name, is_uniform=True)
        if answers is None:
            return None
        cases = _average_trials(answers.filter("drawn"))
        cases = cases.select("case_id", col("judge", "people").name.suffix(f"_{index}"))
        rows = cases if rows is None else rows.join(cases, on="case_id")
    return rows


def _average_trials(answers: pl.DataFrame) -> pl.DataFrame:
    """Return one row per case, with `judge` and `people` averaged over its labelled trials, if it has any."""
    if not has_trials(answers):
        return answers
    is_labelled = col("people").is_not_null()
    answers = answers.filter(is_labelled | ~is_labelled.any().over("case_id"))
    return answers.group_by("case_id").agg(col("judge", "people").sort().mean())


def _get_value_range(criterion: Criterion, is_change: bool) -> tuple[float, float]:
    return (-criterion.width, criterion.width) if is_change else (criterion.low, criterion.high)


def _count_cells(labelled_rows: pl.DataFrame, value: pl.Expr) -> LabelCells | None:
    """Count the rows in each combination of slices, group and `value`. Return None if there are no slices."""
    slice_columns = sorted(name for name in labelled_rows.columns if name.startswith(SLICE_PREFIX))
    if not slice_columns:
        return None
    group = col("group").fill_null(0) if "group" in labelled_rows else pl.lit(0)
    rows = labelled_rows.select(col(slice_columns).fill_null(""), group=group, value=value)
    cells = rows.group_by(pl.all()).len().sort(pl.all())
    return LabelCells(
        names=tuple(name.removeprefix(SLICE_PREFIX) for name in slice_columns),
        slices=tuple(tuple(cells[name]) for name in slice_columns),
        groups=tuple(cells["group"]),
        values=tuple(cells["value"]),
        counts=tuple(cells["len"]),
    )


def _expand_cells(cells: LabelCells) -> pl.DataFrame:
    """Return one row per labelled case, with its slice columns, `group` and `value`."""
    slice_columns = {SLICE_PREFIX + name: values for name, values in zip(cells.names, cells.slices, strict=True)}
    rows = pl.DataFrame(slice_columns | {"group": cells.groups, "value": cells.values, "count": cells.counts})
    row_indices = pl.int_range(pl.len()).repeat_by(col("count").cast(int)).explode()
    return rows.select(pl.exclude("count").gather(row_indices))


def summarize_cells(
    cells: LabelCells, criterion: Criterion, measure: MetricSpec, averaged_slices: Collection[str]
) -> SampleSummary | None:
    """Summarize the labels in `cells` that fall within `measure.where`, or return None if there are none.

    `averaged_slices` are all the values of `measure.average_over` in the run, labelled or not.
    """
    required_names = {name for name, _ in measure.where}
    if measure.average_over:
        required_names.add(measure.average_over)
    if not required_names <= set(cells.names):
        return None
    rows = _expand_cells(cells)
    for name, value in measure.where:
        rows = rows.filter(col(SLICE_PREFIX + name) == value)
    if rows.is_empty():
        return None
    is_change = measure.statistic == "change"
    low, high = _get_value_range(criterion, is_change)
    bounded = BoundedValue.from_value(col("value"), low, high)
    if measure.average_over:
        # A slice with no labels is added as a missing value, since the others alone would give a different average.
        column_name = SLICE_PREFIX + measure.average_over
        unlabelled = pl.Series(column_name, sorted(set(averaged_slices) - set(rows[column_name])), pl.String)
        rows = pl.concat([rows, unlabelled.to_frame()], how="diagonal")
        rows = slices.add_slice_weights(rows, measure.average_over)
        origin = 0.0 if is_change else low
        bounded = bounded.apply_weight(col("weight"), origin)
        max_weight = rows.select(pl.max("weight")).item()
        low, high = origin + max_weight * (low - origin), origin + max_weight * (high - origin)
    rows = number_groups(rows.with_columns(col("group").replace(0, None)))
    values = ValueArrays.from_rows(rows, bounded)
    summary = slices.summarize_with_slices(
        rows, measure, lambda selection: clusters.summarize_bounded(values[selection], low, high)
    )
    if measure.average_over:
        return replace(summary, mean=slices.compute_macro_mean(rows, col("value")))
    return summary
