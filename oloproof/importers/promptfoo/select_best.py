"""promptfoo's `select-best` assertion, read as each column's preference against the baseline's column.

promptfoo grades it after every other assertion, and overwrites the `success` and `score` of each row that loses.
"""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from oloproof.importers.promptfoo import failures
from oloproof.importers.promptfoo.failures import Assertion, GradingResult
from oloproof.importers.promptfoo.judges import JudgeCollector, TestCase, is_template
from oloproof.ingest import preferences
from oloproof.ingest.column_mapping import ColumnMapping
from oloproof.ingest.metric_column import HIGHER_IS_BETTER, MetricColumn
from oloproof.ingest.record_batches import Row, to_finite_float
from oloproof.model.criterion import Trait
from oloproof.model.preference import EVEN
from oloproof.safe_text import escape_controls, format_count, quote_text

col = pl.col
ASSERTION_TYPE = "select-best"
SELECTION_SCHEMA = {
    "test_index": pl.Int64,
    "selection_metric": pl.String,
    "selection_judge": pl.String,
    "selection_rubric": pl.String,
    "is_selected": pl.Boolean,
    "answer_length": pl.Int64,
    "has_other_assertions": pl.Boolean,
}
_DEFAULT_METRIC = "select_best"
_BASELINE_NAME = "baseline"
_CASE_KEY = ("name", "digest", "prefix", "assertions_id")
_MISSING_CAUSES = {
    "has_other_winner": "that a third column won. Compare two columns at a time.",
    "is_reordered_win": (
        "won out of column order, since promptfoo shows an answer that failed another assertion first. Give "
        "select-best an eval of its own."
    ),
}
_UNKNOWN_ORDER_NOTE = (
    "promptfoo shows its judge the answers as they finish and does not record that order, so every case counts as "
    "baseline first. For both orders, label one column `baseline`, run `promptfoo eval -j 1 -o FILE.json` twice with "
    "the columns swapped, and give both files to `oloproof check`."
)


def detach_assertion(test: TestCase) -> Assertion | None:
    """Remove the first `select-best` from `test` and return it. promptfoo grades no other."""
    for index, assertion in enumerate(test.assertions or ()):
        if assertion.type == ASSERTION_TYPE and test.assertions:
            return test.assertions.pop(index)
    return None


def detach_verdict(overall: GradingResult, test: TestCase) -> bool | None:
    """Return whether the row was selected, or None without a verdict, and remove that from its `overall` result."""
    components = overall.get("componentResults") or []
    component = next(filter(_is_selection, reversed(components)), None)
    if component is None:
        # A row with no output has no result of its own, so the comparison's takes its place.
        return _read_verdict(overall) if not components and _is_selection(overall) else None
    components.remove(component)
    if not component.get("pass"):
        _restore_outcome(overall, test)
    return _read_verdict(component)


def _is_selection(component: GradingResult | None) -> bool:
    assertion = component.get("assertion") if component else None
    return assertion is not None and assertion.type == ASSERTION_TYPE


def _read_verdict(component: GradingResult) -> bool | None:
    is_graded = str(component.get("reason")).startswith(("Output selected", "Output not selected"))
    return bool(component.get("pass")) if is_graded else None


def _restore_outcome(overall: GradingResult, test: TestCase) -> None:
    """Set the `pass` and `score` of `overall` from its components, or to None if the user's own function does that."""
    total = total_weight = 0.0
    has_passed = True
    for component in failures.iter_top_level_components(overall):
        metadata = component.get("metadata")
        assertion = component.get("assertion") or (metadata.assertion_set if metadata else None) or Assertion()
        if assertion.type == "max-score":
            if component.get("pass"):
                continue
            return  # It overwrites the outcome in the same way.
        weight = to_finite_float(assertion.weight)
        weight = 1.0 if weight is None else weight
        total += weight * (to_finite_float(component.get("score")) or 0.0)
        total_weight += weight
        has_passed &= bool(component.get("pass"))
    score, threshold = total / total_weight if total_weight else 0.0, to_finite_float(test.threshold)
    overall["pass"], overall["score"] = has_passed if threshold is None else score >= threshold, score
    if test.scoring_function:
        overall["pass"] = overall["score"] = None


def describe_assertion(assertion: Assertion, test: TestCase, judges: JudgeCollector) -> Row:
    """Return the metric, judge and rubric of the `select-best` of `test`."""
    metric = assertion.metric if assertion.metric and not is_template(assertion.metric) else _DEFAULT_METRIC
    judge, rubric = judges.identify_judge(assertion, test.options or {})
    return escape_controls(metric), escape_controls(judge), rubric


def find_baseline_index(system_names: Sequence[str]) -> int:
    """Return the index of the column that is labelled as the baseline, or else of the first."""
    return next((index for index, name in enumerate(system_names) if name.lower() == _BASELINE_NAME), 0)


def add_preferences(
    attempts: pl.DataFrame, selections: pl.DataFrame, baseline_system: int, planned: pl.Expr, is_serial: bool
) -> pl.DataFrame:
    """Return `attempts` with their `selections`, `preference`, `trial_name`, `longer` and `baseline_attempt`.

    The judge sees the answers in the order of the columns only if the evaluation `is_serial`, and even then it sees
    those that failed another assertion first. A case with fewer rows than `planned` has no preference.
    """
    attempts = attempts.join(selections, on="attempt", how="left", maintain_order="left")
    is_baseline, test_key = col("system") == baseline_system, ["test_index", "digest"]
    baselines = attempts.filter(is_baseline).unique(test_key, keep="none")
    baselines = baselines.select(
        *test_key,
        baseline_attempt="attempt",
        is_baseline_selected="is_selected",
        baseline_length="answer_length",
        baseline_success="success",
    )
    attempts = attempts.join(baselines, on=test_key, how="left", maintain_order="left").with_columns(
        repeat=pl.coalesce(col("repeat_index") + 1, col("attempt").cum_count().over("system", *_CASE_KEY)),
        is_complete=pl.len().over("system", *_CASE_KEY) >= planned,
    )
    is_selected, is_baseline_selected = col("is_selected"), col("is_baseline_selected")
    is_first = col("system") < baseline_system
    success, baseline_success = col("success").fill_null(False), col("baseline_success").fill_null(False)
    is_reordered = pl.when(is_first).then(success > baseline_success).otherwise(success < baseline_success)
    is_reordered_win = is_reordered & is_selected & is_serial
    # If a third column won, either of these two may be the better one. A tie would hide a loss.
    is_known = (is_selected != is_baseline_selected) & col("is_complete") & ~is_reordered_win
    outcome = pl.when(is_known).then(is_selected.cast(pl.Float64))
    is_candidate_first = pl.when(is_baseline).then(is_first.any()).otherwise(is_first) & is_serial
    return attempts.with_columns(
        preference=pl.when(~is_baseline).then(outcome).when(col("system").n_unique() > 1).then(EVEN),
        has_other_winner=~is_baseline & ~is_selected & ~is_baseline_selected,
        is_reordered_win=is_reordered_win,
        trial_name=preferences.name_trial(is_candidate_first, col("repeat")),
        longer=pl.when(~is_baseline).then(preferences.name_longer_answer(col("baseline_length"), col("answer_length"))),
    )


def extend_mapping(
    mapping: ColumnMapping, baseline_name: str, rubric_replacements: dict[str, str], is_serial: bool
) -> ColumnMapping:
    """Return `mapping`, whose attempts are from `add_preferences`, with a preference for each `select-best` metric."""
    rows = mapping.attempts.filter(mapping.where).select("selection_metric", *_MISSING_CAUSES).collect()
    rubric = col("selection_rubric")
    if rubric_replacements:
        rubric = rubric.str.replace_many(rubric_replacements)
    metrics = [
        MetricColumn(
            f"{name}_{_DEFAULT_METRIC}" if name in mapping.traits else name,
            col("preference"),
            judge=col("selection_judge"),
            where=col("selection_metric") == name,
            rubric=rubric,
            lower_is_better=HIGHER_IS_BETTER,
        )
        for name in rows["selection_metric"].drop_nulls().unique(maintain_order=True)
    ]
    notes = [
        f"select-best is read as a preference against {quote_text(baseline_name)}, which ties with itself. It is no "
        "part of score or success."
    ]
    for column, cause in _MISSING_CAUSES.items():
        if missing_count := int(rows[column].sum()):
            notes.append(f"Taken as missing: {format_count(missing_count, 'comparison')} {cause}")
    if not is_serial:
        notes.append(_UNKNOWN_ORDER_NOTE)
    traits: set[Trait] = {"preference"}
    if mapping.system == baseline_name and mapping.attempts.select(col("system").n_unique() > 1).collect().item():
        traits.add("self_comparison")
    return replace(
        mapping,
        metrics=[*metrics, *mapping.metrics],
        trial=col("repeat"),
        planned=1,  # A filled-in trial would have no order, and then none of the run's orders would count.
        details={name: col(name) for name in ("trial_name", "longer")},
        traits=mapping.traits | {str(metric.name): frozenset(traits) for metric in metrics},
        notes=[*mapping.notes, *notes],
    )
