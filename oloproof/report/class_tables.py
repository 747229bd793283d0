"""A classifier's tables: precision, recall and F1 by class, and the confusion matrix."""

from collections import Counter
from dataclasses import replace

from oloproof.analysis import intervals
from oloproof.model.classes import MISSING, OTHER, PER_CLASS_STATISTICS, ClassCounts, ClassStatistic
from oloproof.report.messages.names import STATISTIC_NAMES
from oloproof.report.metric_row import MetricRow
from oloproof.report.slices import SliceTable

_MAX_SHOWN_CLASSES = 10


def build_class_tables(row: MetricRow) -> list[SliceTable]:
    """Return the tables of `row`, or none unless it is a classifier's accuracy over all cases."""
    counts = row.estimate.summary.classes
    if counts is None or not row.is_plain_mean or not counts.classes:
        return []
    shown = _choose_classes(counts)
    hidden_count = len(counts.classes) - len(shown)
    overflow = f"These classes have the most errors. --json has the other {hidden_count:,}." if hidden_count else ""
    return [_build_statistics(row, counts, shown, overflow), _build_matrix(row, counts, shown)]


def _choose_classes(counts: ClassCounts) -> list[int]:
    """Return the indices of the classes with the most errors, or in a change the most new errors, in order."""
    errors: Counter[int] = Counter()
    for label, before, after, count in counts.cells:
        errors[label] += count * ((after != label) - (counts.is_change and before != label))
    return sorted(sorted(range(len(counts.classes)), key=lambda index: -errors[index])[:_MAX_SHOWN_CLASSES])


def _build_statistics(row: MetricRow, counts: ClassCounts, shown: list[int], overflow: str) -> SliceTable:
    number_format = replace(row.number_format, thresholds=(0.0,) if counts.is_change else ())
    has_intervals = not row.estimate.summary.groups

    def format_statistic(statistic: ClassStatistic) -> str:
        interval = intervals.estimate_class_statistic(row.estimate, statistic).interval
        return number_format.format_interval(interval) if has_intervals else number_format.format_estimate(interval)

    case_counts = counts.count_labels()
    rows = [("class", "cases", *(STATISTIC_NAMES[name] for name in PER_CLASS_STATISTICS))]
    for index in shown:
        label = counts.classes[index]
        cells = (format_statistic(ClassStatistic(name, label)) for name in PER_CLASS_STATISTICS)
        rows.append((row.escape(label), f"{case_counts[index]:,}", *cells))
    subject = "Change by class" if counts.is_change else "By class"
    return SliceTable("", f"{subject}, with macro-F1 {format_statistic(ClassStatistic('macro_f1'))}", rows, overflow)


def _build_matrix(row: MetricRow, counts: ClassCounts, shown: list[int]) -> SliceTable:
    matrices = [counts.count_confusion(column, shown) for column in ((1, 2) if counts.is_change else (2,))]
    names = {index: row.escape(counts.classes[index]) for index in shown} | {OTHER: "(other)", MISSING: "(missing)"}
    used = {prediction for matrix in matrices for label, prediction in matrix if label in shown}
    columns = [*shown, *(code for code in (OTHER, MISSING) if code in used)]
    rows = [("expected", *(names[code] for code in columns))]
    for label in shown:
        cells = (" → ".join(dict.fromkeys(f"{matrix[label, code]:,}" for matrix in matrices)) for code in columns)
        rows.append((names[label], *cells))
    heading = "Confusion matrix, with a column for each prediction" + (", baseline → candidate" * counts.is_change)
    return SliceTable(
        "", heading, rows, "One trial of each case is counted." if row.estimate.summary.has_trials else ""
    )
