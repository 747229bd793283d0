"""The JSON keys that only a preference or a classifier has."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from oloproof.analysis import intervals
from oloproof.model.classes import MISSING, OTHER, ClassCounts, ClassStatistic
from oloproof.model.estimate import Estimate

if TYPE_CHECKING:
    from oloproof.report.renderers import json_types


def serialize_preference(estimate: Estimate) -> json_types.PreferenceJson:
    judgments = estimate.summary.preference
    if judgments is None:
        return {}
    return {
        "wins": judgments.wins,
        "ties": judgments.ties,
        "losses": judgments.losses,
        "shown_first_rate": judgments.shown_first_rate,
        "shown_second_rate": judgments.shown_second_rate,
        "first_position_rate": judgments.first_position_rate,
        "order_consistency": judgments.order_consistency,
        "favours_position": judgments.favours_position,
        "length_balanced": judgments.length_balanced,
        "favours_length": judgments.favours_length,
    }


def serialize_classes(
    accuracy: Estimate, serialize_estimate: Callable[[Estimate], json_types.EstimateJson]
) -> json_types.ClassifierJson:
    """Return each statistic of a classifier, or its change, and for one run the confusion matrix."""
    counts = accuracy.summary.classes
    if counts is None:
        return {}

    def serialize_statistic(statistic: ClassStatistic) -> json_types.EstimateJson:
        return serialize_estimate(intervals.estimate_class_statistic(accuracy, statistic))

    case_counts = counts.count_labels()
    classes: list[json_types.ClassJson] = [
        {
            "class": label,
            "cases": case_counts[index],
            "precision": serialize_statistic(ClassStatistic("precision", label)),
            "recall": serialize_statistic(ClassStatistic("recall", label)),
            "f1": serialize_statistic(ClassStatistic("f1", label)),
        }
        for index, label in enumerate(counts.classes)
    ]
    document: json_types.ClassifierJson = {
        "macro_f1": serialize_statistic(ClassStatistic("macro_f1")),
        "classes": classes,
    }
    return document if counts.is_change else {**document, "confusion": _serialize_confusion(counts)}


def _serialize_confusion(counts: ClassCounts) -> list[json_types.ConfusionCellJson]:
    names = dict(enumerate(counts.classes)) | {OTHER: "(other)", MISSING: None}
    matrix = counts.count_confusion(2, range(len(counts.classes)))
    return [
        {"expected": names[label], "predicted": names[prediction], "cases": count}
        for (label, prediction), count in matrix.items()
    ]
