"""The fixed values that scripts rely on: actions, states, reason codes and statuses."""

from enum import StrEnum, auto
from typing import Literal

Action = Literal["ALLOW", "WARN", "BLOCK"]
ACTIONS: tuple[Action, ...] = ("ALLOW", "WARN", "BLOCK")
"""In order of severity, the mildest first."""


class State(StrEnum):
    PASS = "PASS"
    FAIL = "FAIL"
    INSUFFICIENT_EVIDENCE = "INSUFFICIENT_EVIDENCE"
    MANUAL_REVIEW = "MANUAL_REVIEW"


class Reason(StrEnum):
    LOWER_BOUND_MEETS_MINIMUM = auto()
    UPPER_BOUND_BELOW_MINIMUM = auto()
    UPPER_BOUND_MEETS_MAXIMUM = auto()
    LOWER_BOUND_ABOVE_MAXIMUM = auto()
    INTERVAL_OVERLAPS_THRESHOLD = auto()
    OBSERVED_FAILURES_WITHIN_LIMIT = auto()
    OBSERVED_FAILURES_EXCEED_LIMIT = auto()
    MISSING_COULD_CHANGE_OUTCOME = auto()
    DIFFERENCE_ABOVE_ZERO = auto()
    DIFFERENCE_BELOW_ZERO = auto()
    INTERVAL_OVERLAPS_ZERO = auto()
    LOWER_BOUND_ABOVE_MARGIN = auto()
    UPPER_BOUND_BELOW_MARGIN = auto()
    INTERVAL_OVERLAPS_MARGIN = auto()
    INTERVAL_WITHIN_MARGINS = auto()
    INTERVAL_OUTSIDE_MARGINS = auto()
    INTERVAL_OVERLAPS_MARGINS = auto()
    NO_REGRESSION_DETECTED = auto()
    REGRESSION_DETECTED = auto()
    SLICE_REGRESSION_DETECTED = auto()
    STABLE_CASES_BROKE = auto()
    STABLE_CASES_CHANGED = auto()
    DRIFT_DETECTED = auto()
    LARGE_DROP_UNCONFIRMED = auto()
    BASELINE_INCOMPLETE = auto()
    SLICE_REMOVED = auto()
    CASES_REMOVED = auto()
    DIRECTION_UNKNOWN = auto()
    EVALUATOR_CHANGED = auto()
    CRITERION_ADDED = auto()
    NO_BASELINE = auto()
    UNDECLARED_COLUMN = auto()
    WAIVER_EXPIRED = auto()
    UNGATED_REGRESSION = auto()
    MISSING_COULD_HIDE_REGRESSION = auto()
    MISSINGNESS_EXCEEDS_POLICY = auto()
    SUITE_NOT_FINISHED = auto()
    INSUFFICIENT_SUPPORT = auto()
    NO_OBSERVED_CASES = auto()
    EVALUATOR_NOT_VALIDATED = auto()
    EVALUATOR_BELOW_POLICY_BAR = auto()
    FAMILY_CORRECTION_WITHHELD = auto()
    POLICY_REQUIRES_REVIEW = auto()
    JUDGE_FAVOURS_ONE_RUN = auto()
    PEOPLE_DISAGREE = auto()
    JUDGE_ERROR_COULD_CHANGE_OUTCOME = auto()
    LABELS_INCONCLUSIVE = auto()
    ORDER_NOT_BALANCED = auto()


UNMEASURED_REASONS = (Reason.EVALUATOR_CHANGED, Reason.CRITERION_ADDED, Reason.NO_BASELINE)
"""A decision with one of these has no baseline to compare with, and so no estimate."""


class ValidationState(StrEnum):
    """Whether an evaluator may decide a rule, and if not, why."""

    VALIDATED = auto()
    DETERMINISTIC = auto()
    NOT_VALIDATED = auto()
    REVOKED = auto()
    OTHER_TOOL = auto()
    CONTRADICTED = auto()
    BELOW_POLICY_BAR = auto()


class PlanStatus(StrEnum):
    """What keeps an undecided rule from passing."""

    MORE_CASES = auto()
    ENOUGH_CASES = auto()
    WRONG_SIDE = auto()
    MISSING_CASES = auto()
    TOO_CLOSE = auto()
