"""lm-eval's groups of tasks, such as MMLU. A group's total is one more criterion over the cases of its tasks."""

import math
from typing import Any

import polars as pl

from oloproof.ingest.judge_versions import digest_parts
from oloproof.ingest.metric_names import check_metric_count, to_criterion_name, to_safe_name
from oloproof.ingest.record_batches import to_finite_float
from oloproof.safe_text import format_count, quote_text

col = pl.col


def format_metric_name(task: str, metric: str, filter_name: str) -> str:
    """Return the name for `metric` of a task or a group under one filter. The filter `none` is omitted."""
    suffix = "" if filter_name == "none" else to_safe_name(filter_name, "filter")
    return f"{to_safe_name(task, 'task')} {to_safe_name(metric, 'metric')} {suffix}".strip()


def build_group_totals(
    origin: str, scores_by_task: dict[str, pl.DataFrame], summary: dict[str, Any]
) -> tuple[list[pl.DataFrame], list[str]]:
    """Return the score rows of each group's tasks again, under the group's metric names, and notes.

    `summary` has the fields of the results file. A group is left out if one of its tasks is not in `scores_by_task`.
    """
    subtasks = summary.get("group_subtasks", {})
    check_metric_count(len(subtasks), origin)
    totals: list[pl.DataFrame] = []
    notes = []
    for group, members in subtasks.items():
        if not members or group in scores_by_task:
            continue
        tasks = _list_leaf_tasks(group, subtasks)
        absent_tasks = [task for task in tasks if task not in scores_by_task]
        if absent_tasks:
            notes.append(
                f"The total of {quote_text(to_safe_name(group, 'task'))} is left out: the folder has no samples file "
                f"for {format_count(len(absent_tasks), 'task')} of it, such as "
                f"{quote_text(to_safe_name(absent_tasks[0], 'task'))}."
            )
        if absent_tasks or not tasks:
            continue
        rows = pl.concat(scores_by_task[task].with_columns(task=index) for index, task in enumerate(tasks))
        for name, scores, reported_total in _select_totals(group, rows, len(tasks), summary):
            # A total has one version, because rubrics that differ between its cases would become part of their ids.
            rubric = digest_parts(settings=scores["rubric"].drop_nulls().unique().sort().to_list() or None)
            totals.append(scores.drop("task").with_columns(metric=pl.lit(name), rubric=pl.lit(rubric, pl.String)))
            check_metric_count(len(totals), origin)
            if reported_total is None or scores["is_aggregate"].any():
                continue
            if explanation := _explain_difference(scores, reported_total):
                notes.append(
                    f"lm-eval's own figure for {quote_text(to_criterion_name(name))} is {reported_total:.4g}. "
                    f"{explanation}"
                )
    return totals, notes


def _list_leaf_tasks(group: str, subtasks: dict[str, list[str]]) -> list[str]:
    """Return the distinct tasks under `group` at any depth, in breadth-first order."""
    queue, visited = [group], {group}
    for name in queue:
        children = [child for child in dict.fromkeys(subtasks.get(name, ())) if child not in visited]
        visited.update(children)
        queue += children
    return [name for name in queue if not subtasks.get(name)]


def _select_totals(
    group: str, rows: pl.DataFrame, task_count: int, summary: dict[str, Any]
) -> list[tuple[str, pl.DataFrame, float | None]]:
    """Return the name, rows and reported value of each total that lm-eval reports for `group`.

    If it reports none, return a total for each metric and filter that all `task_count` tasks have.
    """
    group_results = summary.get("results", {}).get(group, {})
    reported, shared = [], []
    for (metric, filter_name), scores in rows.partition_by("tool_metric", "filter", as_dict=True).items():
        result_key = f"{metric},{filter_name}"
        total = format_metric_name(group, metric, filter_name), scores, to_finite_float(group_results.get(result_key))
        if result_key in group_results:
            reported.append(total)
        elif scores["task"].n_unique() == task_count:
            shared.append(total)
    return reported or shared


def _explain_difference(scores: pl.DataFrame, reported_total: float) -> str | None:
    """Return why `reported_total` is not the mean over the cases in `scores`, or None if it is.

    The results file does not record `weight_by_size`, so the weighting is inferred from the value.
    """

    def has_reported_mean(rows: pl.DataFrame) -> bool:
        mean = rows.select(col("score").mean()).item()
        return mean is not None and math.isclose(mean, reported_total, abs_tol=1e-6)

    if has_reported_mean(scores.group_by("attempt").agg(col("score").mean())):
        return None
    if has_reported_mean(scores):
        return "It counts every copy of a repeated document, and here the copies are one case."
    if has_reported_mean(scores.group_by("task").agg(col("score").mean())):
        return "It weighs each task the same, and here each case does. `average_over: task` in a rule gives lm-eval's."
    return "That is not the mean of the samples in this folder. Check that they are whole and from one run."
