"""A classifier's statistics, from the counts in the summary of its accuracy. Nothing here reads a run."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from oloproof.errors import InputError, suggest_name
from oloproof.model.classes import CRASHED, MISSING, OTHER, ClassCounts, ClassStatistic
from oloproof.model.estimate import Interval
from oloproof.model.summary import SampleSummary
from oloproof.safe_text import quote_text
from oloproof.stats import class_metrics
from oloproof.stats.class_metrics import Cells


def select_statistic(accuracy: SampleSummary, statistic: ClassStatistic) -> SampleSummary:
    """Return the summary of `statistic` on the cases of `accuracy`. Raise InputError if it cannot be estimated."""
    counts = accuracy.classes
    if counts is None:
        message = "'statistic' is for a classifier's accuracy. Read every run with --expected and --predicted."
        raise InputError(message, code="rule_kind_mismatch")
    if statistic.class_name is not None and counts.find_class(statistic.class_name) is None:
        suggestion = suggest_name(statistic.class_name, counts.classes)
        raise InputError(
            f"no case has the class {quote_text(statistic.class_name)}. {suggestion}", code="unknown_class"
        )
    scored = replace(counts, cells=tuple(cell for cell in counts.cells if MISSING not in cell[:3]))
    before, after = (compute_estimate(scored, statistic, column) for column in (1, 2))
    summary = replace(
        accuracy,
        class_statistic=statistic,
        mean=after - before if counts.is_change and after is not None and before is not None else after,
        change=accuracy.change and replace(accuracy.change, before=before, after=after, history=None),
        slices=(),
        large_groups=(),
        paired=None,
    )
    return replace(summary, paired=replace(summary, classes=scored))


@lru_cache(maxsize=8)
def _to_array(counts: ClassCounts) -> Cells:
    return np.array(counts.cells, np.int64).reshape(-1, 4)


def _select_cells(counts: ClassCounts, statistic: ClassStatistic) -> tuple[Cells, int | None]:
    """Return the cells with each crash as a wrong prediction, and the index of the class of `statistic`, if any."""
    index = None if statistic.class_name is None else counts.find_class(statistic.class_name)
    cells = _to_array(counts)
    wrong = class_metrics.predict_wrongly(cells[:, :1], OTHER if index is None else index)
    return np.where(cells == CRASHED, wrong, cells), index


def compute_estimate(counts: ClassCounts, statistic: ClassStatistic, column: int) -> float | None:
    """Return `statistic` for the baseline (`column` 1) or the candidate (2); None if there is no case."""
    if not counts.cells or not counts.classes:
        return None
    cells, index = _select_cells(counts, statistic)
    indices = list(range(len(counts.classes))) if index is None else [index]
    return class_metrics.compute_estimate(statistic.name, cells, column, indices)


def fill_with_worst(change: SampleSummary) -> SampleSummary:
    """Return the change in a statistic as it would be if every missing prediction turned out at its worst."""
    counts, statistic = change.classes, change.class_statistic
    assert counts is not None
    assert statistic is not None
    cells, index = _select_cells(counts, statistic)
    cells = class_metrics.fill_with_worst(cells, OTHER if index is None else index)
    filled = replace(counts, cells=tuple(map(tuple, cells.tolist())))
    return select_statistic(replace(change, classes=filled), statistic)


@lru_cache(maxsize=256)
def compute_interval(counts: ClassCounts, statistic: ClassStatistic, estimate: float | None, level: float) -> Interval:
    """Return the interval at `level` on `statistic`, or on its change, with each missing prediction at its worst."""
    if estimate is None:
        return Interval(None, -1.0 if counts.is_change else 0.0, 1.0)
    (cells, index), class_count, tail = _select_cells(counts, statistic), len(counts.classes), (1 - level) / 2
    if index is not None:
        cells, class_count = class_metrics.to_binary_cells(cells, index), 1
        if not counts.is_change:
            return Interval.from_bounds(estimate, *class_metrics.compute_exact_bounds(statistic.name, cells, tail))
    lower = class_metrics.compute_lower_bound(statistic.name, cells, class_count, (counts.is_change, True), tail)
    swapped = cells[:, [0, 2, 1, 3]]
    upper = 0.0 - class_metrics.compute_lower_bound(
        statistic.name, swapped, class_count, (True, counts.is_change), tail
    )
    return Interval.from_bounds(estimate, max(lower, -1.0 if counts.is_change else 0.0), min(upper, 1.0))
