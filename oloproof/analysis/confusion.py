"""Counting a classifier's cases by their label and predictions."""

from collections import Counter
from collections.abc import Sequence

import polars as pl

from oloproof.analysis import slices
from oloproof.analysis.trials import ScoreColumns
from oloproof.model.classes import CLASS_SLICE, CRASHED, MISSING, OTHER, ClassCounts, digest_prediction, to_class_key
from oloproof.model.columns import to_slice_column
from oloproof.model.metric_spec import MetricSpec

col = pl.col
_LABEL = col(to_slice_column(CLASS_SLICE)).cast(pl.String)
_CRASH = ""


def resolve_predictions(trials: pl.LazyFrame) -> pl.LazyFrame:
    """Make `predicted` agree with `value`: null if that is missing, and `_CRASH` if a crash was counted as wrong."""
    is_crash = (col("value") == 0) & (col("predicted") == _LABEL).fill_null(True)
    predicted = pl.when(is_crash).then(pl.lit(_CRASH)).when(col("value").is_not_null()).then("predicted")
    return trials.with_columns(predicted=predicted)


def count_classes(cases: pl.DataFrame, runs: Sequence[ScoreColumns], spec: MetricSpec) -> ClassCounts | None:
    """Count the `cases` that `spec` covers; None unless each of `runs` is a classifier's.

    A case is one observation, so where it has several trials, the cases take them in rotation.
    """
    names = [f"{run.prefix}predicted" for run in runs]
    if spec.trials != "mean" or not all(name in cases for name in names):
        return None
    cases, predictions = slices.filter_slices(cases, spec.where), []
    for name, run in zip(names, runs, strict=True):
        trial_index = (col("case_id").rank("ordinal") - 1) % run.trial_count
        predictions.append(col(name).list.get(trial_index, null_on_oob=True) if cases[name].dtype == pl.List else name)
    rows = cases.select(_LABEL, *predictions).group_by(pl.all()).len().rows()

    spellings = sorted({row[0] for row in rows} - {None}, reverse=True)
    classes = sorted({to_class_key(label): label for label in spellings}.values())
    indices = {
        key: index for index, label in enumerate(classes) for key in (to_class_key(label), digest_prediction(label))
    }
    indices[_CRASH] = CRASHED
    counts: Counter[tuple[int, ...]] = Counter()
    for *labels, count in rows:
        counts[tuple(MISSING if text is None else indices.get(to_class_key(text), OTHER) for text in labels)] += count
    cells = ((key[0], key[1] if len(runs) > 1 else OTHER, key[-1], count) for key, count in counts.items())
    return ClassCounts(tuple(classes), tuple(sorted(cells)), is_change=len(runs) > 1)
