"""The `no_regression` rule on a classifier's precision, recall, F1 or macro-F1."""

from oloproof.analysis import class_statistics, intervals
from oloproof.model.codes import Reason
from oloproof.model.rule import Rule
from oloproof.model.summary import SampleSummary


def evaluate_statistic(rule: Rule, change: SampleSummary, level: float, large_drop: float) -> Reason:
    """Decide `rule` on `change` at `level`. A loss of `large_drop` or more does not pass, significant or not."""

    def evaluate_scored(summary: SampleSummary) -> Reason:
        if intervals.compute_interval(summary, level, "alarm").upper < -rule.limit:
            return Reason.REGRESSION_DETECTED
        return Reason.LARGE_DROP_UNCONFIRMED if -(summary.mean or 0.0) >= large_drop else Reason.NO_REGRESSION_DETECTED

    reason = evaluate_scored(change)
    if reason is Reason.NO_REGRESSION_DETECTED and change.unseen:
        is_safe = evaluate_scored(class_statistics.fill_with_worst(change)) is reason
        return reason if is_safe else Reason.MISSING_COULD_HIDE_REGRESSION
    return reason
