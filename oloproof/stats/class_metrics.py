"""Precision, recall and F1 of one class, and macro-F1, with their confidence bounds.

A bound resamples the cells of (label, prediction, prediction) with Dirichlet weights, and gives each class one extra
case in whichever of its cells is worst in that resample. The extra cases share one weight, since one wrong prediction
lowers two classes. For one class in one run this is the Clopper-Pearson bound.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from oloproof.model.classes import MISSING, OTHER, StatisticName
from oloproof.stats.dirichlet_bootstrap import SEED
from oloproof.stats.frequency_tables import Floats

Cells = NDArray[np.int64]
"""One row for each cell: the label, two predictions and the count."""
_RESAMPLES = 1 << 14
_MIN_RESAMPLES, _MAX_RESAMPLES = 1 << 12, 1 << 18
_MAX_WEIGHTS = 1 << 22
"""The number of weights that are held at once."""


def compute_statistic(
    name: StatisticName, true_positives: Floats, false_positives: Floats, false_negatives: Floats, empty: float
) -> Floats:
    """Return the statistic `name` of one class from its counts, or `empty` where no case counts toward it."""
    errors = {"precision": false_positives, "recall": false_negatives}.get(name)
    total = true_positives + ((false_positives + false_negatives) / 2 if errors is None else errors)
    return np.divide(true_positives, total, out=np.full_like(total, empty), where=total > 0)


def compute_estimate(name: StatisticName, cells: Cells, column: int, class_indices: Sequence[int]) -> float:
    """Return the mean statistic over `class_indices`, for the predictions in `column`, none of which is missing."""
    labels, predictions, counts = cells[:, 0], cells[:, column], cells[:, 3]

    def count_by_class(classes: Cells, is_counted: NDArray[np.bool_]) -> Floats:
        is_counted = is_counted & (classes >= 0)
        totals = np.bincount(classes[is_counted], counts[is_counted], max(class_indices) + 1)
        return np.asarray(totals[list(class_indices)], np.float64)

    is_correct = labels == predictions
    totals = (
        count_by_class(labels, is_correct),
        count_by_class(predictions, ~is_correct),
        count_by_class(labels, ~is_correct),
    )
    return float(compute_statistic(name, *totals, empty=0.0).mean())


def to_binary_cells(cells: Cells, class_index: int) -> Cells:
    """Return `cells` with the class at `class_index` as 0, and every other class as 1."""
    codes = cells[:, :3]
    return _merge_cells(np.where(codes == MISSING, MISSING, codes != class_index), cells[:, 3])


def _merge_cells(codes: Cells, counts: Cells) -> Cells:
    distinct, inverse = np.unique(codes, axis=0, return_inverse=True)
    return np.column_stack((distinct, np.bincount(inverse.ravel(), counts).astype(np.int64)))


def compute_exact_bounds(name: StatisticName, cells: Cells, tail: float) -> tuple[float, float]:
    """Return the Clopper-Pearson bounds on the statistic of class 0 in the last predictions of the binary `cells`."""
    from scipy.special import betaincinv

    labels, predictions, counts = cells[:, 0], cells[:, 2], cells[:, 3]
    can_be_true_positive = (labels != 1) & (predictions != 1)
    can_be_false_negative, can_be_false_positive = (
        (labels != 1) & (predictions != 0),
        (labels != 0) & (predictions != 1),
    )
    can_err = {"precision": can_be_false_positive, "recall": can_be_false_negative}.get(
        name, can_be_false_negative | can_be_false_positive
    )
    is_known = (labels != MISSING) & (predictions != MISSING)

    def compute_lower(successes: int, failures: int) -> float:
        return float(betaincinv(successes, failures + 1, tail)) if successes else 0.0

    lower = compute_lower(int(counts[can_be_true_positive & is_known].sum()), int(counts[can_err].sum()))
    upper = 1 - compute_lower(int(counts[can_err & is_known].sum()), int(counts[can_be_true_positive].sum()))
    if name == "f1":  # Those are bounds on the Jaccard index.
        return 2 * lower / (1 + lower), 2 * upper / (1 + upper)
    return lower, upper


def compute_lower_bound(
    name: StatisticName, cells: Cells, class_count: int, runs: tuple[bool, bool], tail: float
) -> float:
    """Return the lower bound on the statistic of the second predictions of `cells` minus that of the first.

    The statistic is the mean over the first `class_count` classes. `runs` says for each of the two whether it counts,
    and one that does not is 0. A missing prediction is right in the first, and wrong in the second.
    """
    is_labelled = cells[:, 0] != MISSING
    unlabelled_count, cells = int(cells[~is_labelled, 3].sum()), cells[is_labelled]
    labels, first, second = cells[:, :3].T
    first = np.where(first == MISSING, labels, first)
    cells = _merge_cells(np.column_stack((labels, first, second)), cells[:, 3])
    resample_count = max(_MIN_RESAMPLES, min(_RESAMPLES, _MAX_WEIGHTS // (len(cells) + 1)))
    resample_count = min(_MAX_RESAMPLES, max(resample_count, round(50 / tail)))
    batch_size = max(1, _MAX_WEIGHTS // (len(cells) + 1))
    shapes = (*cells[:, 3].tolist(), 1 + unlabelled_count)
    batches = (
        _draw_weights(shapes, min(batch_size, resample_count - start), start)
        for start in range(0, resample_count, batch_size)
    )
    changes = [_resample_change(name, cells, class_count, weights, runs) for weights in batches]
    return float(np.quantile(np.concatenate(changes), tail))


@lru_cache(maxsize=2)
def _draw_weights(shapes: tuple[int, ...], resample_count: int, stream: int) -> Floats:
    """Return a row of Gamma weights for each of `shapes`. The three statistics of a class share them."""
    generator = np.random.Generator(np.random.SFC64([SEED, stream]))
    return generator.standard_gamma(np.array(shapes, float)[:, None], (len(shapes), resample_count))


def _resample_change(
    name: StatisticName, cells: Cells, class_count: int, weights: Floats, runs: tuple[bool, bool]
) -> Floats:
    """Return the change in each resample. `weights` has a row for each of `cells`, then one for the extra cases."""
    labels, first, second = cells[:, :3].T
    weights, extra = weights[:-1], weights[-1]
    is_missing = second == MISSING
    missing_weight = weights[is_missing].sum(axis=0)
    total, harm, steepest_slope = np.zeros((3, weights.shape[1]))
    for index in range(class_count):
        has_label = labels == index
        before, after = (_sum_outcomes(weights, has_label, predictions == index) for predictions in (first, second))
        change = _compute_worst_change(name, before, after, extra, runs)
        total += change
        if runs[1] and is_missing.any():
            true_positives, false_positives, false_negatives = after
            worst_after = (
                true_positives,
                false_positives + weights[is_missing & ~has_label].sum(axis=0),
                false_negatives,
            )
            harm += change - _compute_worst_change(name, before, worst_after, extra, runs)
            slope = compute_statistic(name, *after, empty=0.0) / np.maximum(
                2 * true_positives + false_positives + false_negatives, 1e-12
            )
            steepest_slope = np.maximum(steepest_slope, slope)
    if class_count > 1:  # A missing prediction can be a false positive of any class, but not of all at once.
        harm = np.minimum(harm, missing_weight * steepest_slope)
    return np.asarray((total - harm) / class_count)


_Counts = tuple[Floats, Floats, Floats]
"""One class's true positives, false positives and false negatives."""


def _sum_outcomes(weights: Floats, has_label: NDArray[np.bool_], is_predicted: NDArray[np.bool_]) -> _Counts:
    true_positives, false_positives, false_negatives = (
        has_label & is_predicted,
        ~has_label & is_predicted,
        has_label & ~is_predicted,
    )
    return (
        weights[true_positives].sum(axis=0),
        weights[false_positives].sum(axis=0),
        weights[false_negatives].sum(axis=0),
    )


def _compute_worst_change(
    name: StatisticName, before: _Counts, after: _Counts, extra: Floats, runs: tuple[bool, bool]
) -> Floats:
    """Return the least change that one more case of weight `extra` can leave.

    Whatever its label, that case is worst if it is right before and wrong after.
    """

    def evaluate(counts: _Counts, outcome: int | None, run: int) -> Floats:
        if not runs[run]:
            return np.zeros_like(extra)
        true_positives, false_positives, false_negatives = (
            count + extra if index == outcome else count for index, count in enumerate(counts)
        )
        return compute_statistic(name, true_positives, false_positives, false_negatives, empty=1.0 - run)

    with_label = evaluate(after, 2, 1) - evaluate(before, 0, 0)
    without_label = evaluate(after, 1, 1) - evaluate(before, None, 0)
    return np.asarray(np.minimum(with_label, without_label))


def predict_wrongly(labels: Cells, wrong_class: int) -> Cells:
    """Return for each of `labels` the prediction that is worst for `wrong_class`: a miss, or a false positive."""
    return np.where(labels == wrong_class, OTHER, wrong_class)


def fill_with_worst(cells: Cells, wrong_class: int) -> Cells:
    """Return the labelled `cells` with each missing prediction right in the first run, and wrong in the second."""
    labels, first, second, counts = cells[cells[:, 0] != MISSING].T
    wrong = predict_wrongly(labels, wrong_class)
    return np.column_stack(
        (labels, np.where(first == MISSING, labels, first), np.where(second == MISSING, wrong, second), counts)
    )
