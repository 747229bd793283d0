"""Repairs to a row of promptfoo's output from the results of its assertions, where some releases are incomplete."""

import math
from collections import defaultdict
from typing import Any

from oloproof.importers.promptfoo import failures
from oloproof.importers.promptfoo.failures import Assertion, GradingMetadata, GradingResult
from oloproof.importers.promptfoo.judges import is_model_graded
from oloproof.ingest.record_batches import to_finite_float

_COMPARISON_TYPES = ("select-best", "max-score")
"""These are graded after all other assertions, once every system has answered."""


def restore_assertions(result: GradingResult, assertions: list[Assertion]) -> None:
    """Give each component of `result` that lacks its `assertion` the one at its index in `assertions`.

    A judge's 0 without its assertion is marked as a grader error, since promptfoo omits it only when the judge failed.
    """
    ordered_assertions = sorted(assertions, key=lambda assertion: assertion.type in _COMPARISON_TYPES)
    for component, assertion in zip(failures.iter_top_level_components(result), ordered_assertions, strict=False):
        if assertion.members:
            restore_assertions(component, assertion.members)
        elif component and not component.get("assertion"):
            component["assertion"] = assertion
            if is_model_graded(assertion) and not component.get("score") and not failures.has_known_reasons(assertion):
                component["metadata"] = GradingMetadata(grader_error=True)


def correct_named_scores(named_scores: dict[str, Any], overall: GradingResult) -> dict[str, Any]:
    """Return `named_scores` with the weighted mean of a metric's components wherever it has their sum, or no value.

    Older releases add up the assertions that share a metric, and leave out the metric of a comparison.
    """
    components_by_metric: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for component in filter(None, overall.get("componentResults") or ()):
        metadata = component.get("metadata")
        assertion = component.get("assertion") or (metadata.assertion_set if metadata else None)
        score = to_finite_float(component.get("score"))
        if assertion and assertion.metric and "{{" not in assertion.metric and score is not None:
            weight = to_finite_float(assertion.weight)
            components_by_metric[assertion.metric].append((score, 1.0 if weight is None else weight))
    corrected = dict(named_scores)
    for metric, components in components_by_metric.items():
        total, total_weight = map(sum, zip(*components, strict=True))
        stated_score = to_finite_float(named_scores.get(metric))
        if metric not in named_scores or (stated_score is not None and math.isclose(stated_score, total)):
            weighted_total = sum(score * weight for score, weight in components)
            is_weighted = len(components) > 1 and total_weight > 0
            corrected[metric] = weighted_total / total_weight if is_weighted else total / len(components)
    return corrected
