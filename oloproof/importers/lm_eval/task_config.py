"""What lm-eval's results file says about each metric of a task: its scoring code and options, and its direction."""

import json
import re
from typing import Any

import polars as pl

from oloproof.importers.content.fields import to_list
from oloproof.importers.lm_eval.groups import format_metric_name
from oloproof.ingest.judge_versions import digest_parts
from oloproof.ingest.record_batches import Row
from oloproof.safe_text import escape_controls

METRIC_SCHEMA = {
    "tool_metric": pl.String,
    "filter": pl.String,
    "metric": pl.String,
    "rubric": pl.String,
    "lower_is_better": pl.Boolean,
    "has_other_aggregation": pl.Boolean,
    "is_computed": pl.Boolean,
}
_MEAN_AGGREGATIONS = (None, "mean", "nanmean")
_NON_MEAN_METRICS = ("perplexity", "bypass")
_COMPUTED_METRICS = ("acc", "acc_norm", "acc_bytes", "acc_mutual_info", "exact_match")
_CHECKOUT_DETAIL = re.compile(r" at 0x[0-9a-fA-F]+|(?<=<class ')[^']*[/\\]")
"""The memory address of a function, or the directory in the module name of a task's own class."""
_NON_SCORING_KEYS = ("metric", "aggregation", "higher_is_better")


def describe_metrics(task: str, metric_filters: list[Row], summary: dict[str, Any]) -> list[Row]:
    """Return a row of `METRIC_SCHEMA` for each (metric, filter) in `metric_filters`, from the `summary` of the run."""
    config = summary.get("configs", {}).get(task, {})
    directions = summary.get("higher_is_better", {}).get(task, {})
    entries = _index_entries(config.get("metric_list"), "metric")
    filters = _index_entries(config.get("filter_list"), "name")
    scoring_code = config.get("process_results")
    # An entry that is a function is logged as its source code, and names its metrics only when it runs.
    metrics = {metric for metric, _ in metric_filters}
    functions = [[name, _get_metric_options(entry)] for name, entry in entries.items() if name not in metrics]
    rows: list[Row] = []
    for metric, filter_name in metric_filters:
        entry = entries.get(metric, {})
        options: Any = None
        if not scoring_code:  # A task that scores with its own code is passed no options.
            options = _get_metric_options(entry) if entry else functions
        settings = [_serialize_setting(options), _serialize_setting(filters.get(filter_name, {}).get("filter"))]
        rubric = digest_parts(rubric=_serialize_setting(scoring_code), settings=settings if any(settings) else None)
        higher_is_better = directions.get(metric, entry.get("higher_is_better"))
        lower_is_better = not higher_is_better if isinstance(higher_is_better, bool) else None
        has_other_aggregation = metric in _NON_MEAN_METRICS or entry.get("aggregation") not in _MEAN_AGGREGATIONS
        # A task's own code could call a model, and only the results file shows that it has none.
        is_computed = bool(entry) and not scoring_code and metric in _COMPUTED_METRICS
        name = format_metric_name(task, metric, filter_name)
        rows.append((metric, filter_name, name, rubric, lower_is_better, has_other_aggregation, is_computed))
    return rows


def _index_entries(entries: Any, name_key: str) -> dict[str, Any]:
    """Return the objects in the list `entries` by their value of `name_key`."""
    return {escape_controls(entry.get(name_key)): entry for entry in to_list(entries) if isinstance(entry, dict)}


def _serialize_setting(setting: Any) -> str | None:
    """Return `setting` as JSON without any `_CHECKOUT_DETAIL`, which differs between runs."""
    return _CHECKOUT_DETAIL.sub("", json.dumps(setting, sort_keys=True)) if setting else None


def _get_metric_options(entry: dict[str, Any]) -> dict[str, Any]:
    """Return the options that an `entry` of `metric_list` passes to its metric, without known defaults."""
    options = {key: value for key, value in entry.items() if key not in _NON_SCORING_KEYS}
    if entry.get("metric") == "exact_match":  # All of its options are off by default.
        return {key: value for key, value in options.items() if value}
    return options
