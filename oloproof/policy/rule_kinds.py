"""The table of rule kinds, and the state that each reason code has."""

from dataclasses import replace

from oloproof.model.codes import Reason, State
from oloproof.model.rule import RuleKind

REASON_STATES = (State.PASS, State.FAIL, State.INSUFFICIENT_EVIDENCE)
"""The state of each of a kind's `reasons`, in order."""


_COUNT_REASONS = (
    Reason.OBSERVED_FAILURES_WITHIN_LIMIT,
    Reason.OBSERVED_FAILURES_EXCEED_LIMIT,
    Reason.MISSING_COULD_CHANGE_OUTCOME,
)
_ALARM = RuleKind(
    "no_regression",
    key=None,
    compares=True,
    region=lambda margin: (0.0 - margin, None),
    boundary_state=State.PASS,
    reasons=(Reason.NO_REGRESSION_DETECTED, Reason.REGRESSION_DETECTED, Reason.MISSING_COULD_HIDE_REGRESSION),
    goal="no {worse} beyond chance",
    is_alarm=True,
)
RULE_KINDS = (
    RuleKind(
        "interval_threshold",
        key="min",
        compares=False,
        region=lambda minimum: (minimum, None),
        boundary_state=State.PASS,
        reasons=(
            Reason.LOWER_BOUND_MEETS_MINIMUM,
            Reason.UPPER_BOUND_BELOW_MINIMUM,
            Reason.INTERVAL_OVERLAPS_THRESHOLD,
        ),
        goal="at least {limit}",
    ),
    RuleKind(
        "interval_threshold",
        key="max",
        compares=False,
        region=lambda maximum: (None, maximum),
        boundary_state=State.PASS,
        reasons=(
            Reason.UPPER_BOUND_MEETS_MAXIMUM,
            Reason.LOWER_BOUND_ABOVE_MAXIMUM,
            Reason.INTERVAL_OVERLAPS_THRESHOLD,
        ),
        goal="at most {limit}",
    ),
    RuleKind(
        "observed_count",
        key="max_failures",
        compares=False,
        region=lambda maximum: (None, maximum),
        boundary_state=State.PASS,
        reasons=_COUNT_REASONS,
        goal="failure",
        counts=True,
    ),
    RuleKind(
        "new_failures",
        key="max_new_failures",
        compares=True,
        region=lambda maximum: (None, maximum),
        boundary_state=State.PASS,
        reasons=_COUNT_REASONS,
        goal="new failure",
        counts=True,
    ),
    _ALARM,
    replace(_ALARM, key="margin", goal="no significant {worse} of more than {limit}"),
    RuleKind(
        "superiority",
        key=None,
        compares=True,
        region=lambda _: (0.0, None),
        boundary_state=State.INSUFFICIENT_EVIDENCE,
        reasons=(Reason.DIFFERENCE_ABOVE_ZERO, Reason.DIFFERENCE_BELOW_ZERO, Reason.INTERVAL_OVERLAPS_ZERO),
        goal="a real {better}",
    ),
    RuleKind(
        "non_inferiority",
        key="margin",
        compares=True,
        region=lambda margin: (0.0 - margin, None),
        boundary_state=State.PASS,
        reasons=(Reason.LOWER_BOUND_ABOVE_MARGIN, Reason.UPPER_BOUND_BELOW_MARGIN, Reason.INTERVAL_OVERLAPS_MARGIN),
        goal="no {worse} of more than {limit}",
    ),
    RuleKind(
        "equivalence",
        key="margin",
        compares=True,
        region=lambda margin: (-margin, margin),
        boundary_state=State.FAIL,
        reasons=(Reason.INTERVAL_WITHIN_MARGINS, Reason.INTERVAL_OUTSIDE_MARGINS, Reason.INTERVAL_OVERLAPS_MARGINS),
        goal="a change within {limit} either way",
    ),
)
_REVIEW_REASONS = (Reason.POLICY_REQUIRES_REVIEW, Reason.JUDGE_FAVOURS_ONE_RUN, Reason.PEOPLE_DISAGREE)
STATE_BY_REASON = (
    dict.fromkeys(Reason, State.INSUFFICIENT_EVIDENCE)
    | dict.fromkeys(_REVIEW_REASONS, State.MANUAL_REVIEW)
    | dict.fromkeys((Reason.SLICE_REGRESSION_DETECTED, Reason.STABLE_CASES_BROKE, Reason.DRIFT_DETECTED), State.FAIL)
    | {reason: state for kind in RULE_KINDS for reason, state in zip(kind.reasons, REASON_STATES, strict=True)}
)
DID_NOT_RUN = (
    Reason.NO_OBSERVED_CASES,
    Reason.MISSINGNESS_EXCEEDS_POLICY,
    Reason.MISSING_COULD_HIDE_REGRESSION,
    Reason.SUITE_NOT_FINISHED,
)
SIDE_WARNINGS = (Reason.CASES_REMOVED, Reason.UNDECLARED_COLUMN, Reason.WAIVER_EXPIRED)
"""These say nothing about the rule that carries them."""
WARNING_REASONS = (*SIDE_WARNINGS, Reason.CRITERION_ADDED, Reason.STABLE_CASES_CHANGED)
"""These warn unless the policy names them in `block_on`."""
ALWAYS_BLOCKING = (
    *DID_NOT_RUN,
    Reason.LARGE_DROP_UNCONFIRMED,
    Reason.BASELINE_INCOMPLETE,
    Reason.SLICE_REMOVED,
    Reason.DIRECTION_UNKNOWN,
    Reason.EVALUATOR_CHANGED,
    Reason.NO_BASELINE,
    Reason.UNGATED_REGRESSION,
    Reason.ORDER_NOT_BALANCED,
)
"""The gate could not see what these are about, so they block unless the policy names them in `warn_on`."""
