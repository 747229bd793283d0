"""The scorers in the header of an Inspect log: the judge, its configuration, and how its scores are aggregated."""

from collections import Counter
from typing import Any, NamedTuple

from oloproof.ingest.judge_versions import digest_parts
from oloproof.safe_text import escape_controls

_GENERATION_SETTINGS = {
    *("system_message", "max_tokens", "temperature", "top_p", "top_k", "stop_seqs", "best_of", "num_choices", "seed"),
    *("frequency_penalty", "presence_penalty", "logit_bias", "logprobs", "top_logprobs", "prompt_logprobs"),
    *("parallel_tool_calls", "internal_tools", "max_tool_output", "response_schema", "modalities", "extra_body"),
    *("verbosity", "effort", "fallback_models", "fail_on_refusal"),
    *("reasoning_effort", "reasoning_mode", "reasoning_tokens", "reasoning_summary", "reasoning_history"),
}
"""The fields of a model's `GenerateConfig` that can change its answers. No other is part of a judge's version."""
_CONNECTION_OPTIONS = {
    *("api_key", "base_url", "model_args", "extra_headers", "batch", "cache", "cache_prompt", "verbose"),
    *("max_connections", "adaptive_connections", "max_retries", "max_transient_retries"),
    *("attempt_timeout", "stream_idle_timeout"),
}
"""A scorer names its own options, so all count but these. Its `timeout` decides whether slow code passes."""
TEXT_MATCHERS = {"includes", "match", "pattern", "answer", "choice", "exact", "f1"}
"""The built-in scorers that compare texts, and call no model."""
_MODEL_GRADED_DEFAULTS = {"include_history": False, "partial_credit": False, "reducer": "majority"}
_DEFAULT_OPTIONS: dict[str, dict[str, Any]] = {
    "model_graded_qa": _MODEL_GRADED_DEFAULTS,
    "model_graded_fact": _MODEL_GRADED_DEFAULTS,
    "includes": {"ignore_case": True},
    "match": {"location": "end", "ignore_case": True, "numeric": False},
    "pattern": {"ignore_case": True, "match_all": False},
}


class Scorer(NamedTuple):
    judge: str | None = None
    rubric: str | None = None
    declared_keys: frozenset[str] = frozenset()
    """The keys of a dict value for which the scorer declares metrics."""
    gives_partial_credit: bool = False
    has_custom_conversion: bool = False
    """Whether a metric converts grades to numbers with its own function, of which the log has only the name."""
    cluster_key: str | None = None
    """The metadata key by which a metric such as `stderr` clusters the samples."""
    is_text_matcher: bool = False


def list_scorer_paths(header: dict[str, Any]) -> list[str]:
    """Return the path in `header` of each scorer that has a name, such as `eval.scorers.0`."""
    name_paths = (path for path in header if path.startswith("eval.scorers.") and path.endswith(".name"))
    return [path.removesuffix(".name") for path in name_paths]


def parse_scorers(header: dict[str, Any]) -> dict[str, Scorer]:
    """Return the scorers by their key in a sample's `scores`, where a repeated name has a number appended."""
    scorers = {}
    name_counts = Counter[str]()
    for path in list_scorer_paths(header):
        name = header[f"{path}.name"].rpartition("/")[2]
        key = header.get(f"{path}.score_name") or f"{name}{name_counts[name] or ''}"
        scorers[escape_controls(key)] = _parse_scorer(header, path, name)
        name_counts[name] += 1
    return scorers


def _parse_scorer(header: dict[str, Any], path: str, name: str) -> Scorer:
    options = dict(header.get(f"{path}.options", {}))
    model = options.pop("model", None)
    if name.startswith("model_graded"):
        role = options.pop("model_role", None) or "grader"
        if isinstance(role, dict):
            role = role.get("name")
        model = model or header.get("eval.model_roles", {}).get(str(role)) or header.get("eval.model")
    models = [_normalize_option(item) for item in (model if isinstance(model, list) else [model])]
    model_names = [item.get("model") if isinstance(item, dict) else item for item in models]

    metrics = _list_objects(header.get("eval.metrics") or header.get(f"{path}.metrics"))
    # An entry without a name maps each key of a dict value to that key's metrics.
    metrics_by_key: dict[str, Any] = {}
    for metric in metrics:
        if not isinstance(metric.get("name"), str):
            metrics_by_key |= metric
    metrics += [metric for key_metrics in metrics_by_key.values() for metric in _list_objects(key_metrics)]
    metric_options = [item for metric in metrics for item in _list_objects(metric.get("options"))]
    return Scorer(
        judge=escape_controls(" + ".join(item for item in model_names if isinstance(item, str))) or None,
        rubric=_digest_options(options, _DEFAULT_OPTIONS.get(name, {}), models),
        declared_keys=frozenset(metrics_by_key),
        gives_partial_credit=options.get("partial_credit") is True,
        has_custom_conversion=any(item.get("to_float") or item.get("value_to_float") for item in metric_options),
        cluster_key=next((item["cluster"] for item in metric_options if isinstance(item.get("cluster"), str)), None),
        is_text_matcher=header[f"{path}.name"].removeprefix("inspect_ai/") in TEXT_MATCHERS and not model,
    )


def _list_objects(value: Any) -> list[dict[str, Any]]:
    """Return the JSON objects in `value`, which is a list or a single value."""
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict)]


def _normalize_option(option: Any) -> Any:
    """Return `option` with each model in it reduced to its name and the settings that can change its answers."""
    if isinstance(option, list):
        return [_normalize_option(item) if isinstance(item, dict) else item for item in option]
    if not (isinstance(option, dict) and "model" in option and "config" in option):
        return option
    config = {
        key: value
        for settings in _list_objects(option["config"])
        for key, value in settings.items()
        if value is not None and key in _GENERATION_SETTINGS
    }
    return {"model": option["model"], "config": config} if config else option["model"]


def _digest_options(options: dict[str, Any], defaults: dict[str, Any], models: list[Any]) -> str | None:
    """Return the judge version for the `options` that differ from `defaults`, and the settings of `models`."""
    changed = {key: _normalize_option(value) for key, value in options.items() if value != defaults.get(key)}
    if model_configs := [model["config"] for model in models if isinstance(model, dict) and "config" in model]:
        changed["model"] = model_configs
    rubric, prompt, threshold = (changed.pop(key, None) for key in ("instructions", "template", "threshold"))
    settings = {key: value for key, value in changed.items() if key not in _CONNECTION_OPTIONS}
    return digest_parts(rubric=rubric, prompt=prompt, threshold=threshold, settings=settings or None)
