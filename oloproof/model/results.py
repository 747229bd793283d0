"""The results of comparing runs and deciding rules. A `position` is an index into the runs of a report."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from oloproof.model.codes import UNMEASURED_REASONS, Action, PlanStatus, Reason, State
from oloproof.model.criterion import Criterion
from oloproof.model.estimate import Estimate, Interval
from oloproof.model.rule import Rule
from oloproof.model.run import RunImport
from oloproof.model.summary import RemovedSlice, SampleSummary

Require = Literal["all", "any"]


@dataclass(frozen=True)
class Comparison:
    """Candidate minus baseline, on each criterion that both have. `position` is the candidate's."""

    baseline: RunImport = field(repr=False)
    candidate: RunImport = field(repr=False)
    position: int
    confidence_level: float
    differences: tuple[Estimate, ...]
    not_compared: tuple[str, ...]
    mismatches: Mapping[str, str] = field(default_factory=dict)
    """For each criterion that is not compared because its evaluator changed, a sentence on what changed."""


@dataclass(frozen=True)
class SampleSizeEstimate:
    """The number of cases, groups or trials with which an undecided rule would pass with probability `power`."""

    status: PlanStatus
    power: float
    cases_needed: int | None = None
    smallest_detectable: float | None = None
    stopping_point: int | None = None
    """The expected total number of cases at which a growing suite would decide the rule."""
    groups_needed: int | None = None
    trials_needed: int | None = None
    runs_by_cases: int | None = None
    """The number of further trials to run if cases are added to reach `cases_needed`."""
    runs_by_trials: int | None = None
    """The number of further trials to run if each case is repeated to reach `trials_needed`."""
    labels_to_validate: int | None = None
    """The number of labelled cases with which the rule's judge would be validated."""
    labels_to_settle: int | None = None
    """The number of labelled cases with which people's labels alone would pass the rule."""

    @property
    def cheaper(self) -> Literal["cases", "trials"] | None:
        """Which addition takes fewer trials to run; None if the cases have no trials."""
        if self.runs_by_cases is None:
            return None
        return "trials" if self.runs_by_trials is not None and self.runs_by_trials < self.runs_by_cases else "cases"


@dataclass(frozen=True)
class Decision:
    """The outcome of one rule on the run whose id is `run`."""

    rule: Rule
    run: str
    position: int
    estimate: Estimate
    state: State
    reasons: tuple[Reason, ...]
    evidence_state: State
    """The state that the scores alone give, before any guard such as an unvalidated judge."""
    action: Action = "ALLOW"
    slices: tuple[tuple[Estimate, State], ...] = ()
    """For a rule with `per`, each slice's estimate and state."""
    if_like_these: State | None = None
    """If only the allowance for an unseen group leaves the rule undecided, its state without that allowance."""
    smallest_detectable: float | None = None
    """For an alarm, the smallest drop that this suite would catch; None if its test could never fail."""
    sample_size: SampleSizeEstimate | None = None
    alarm_slices: tuple[Estimate, ...] = ()
    """For an alarm that does not pass, the slices that cause its state, worst first."""
    causing_case_ids: tuple[str, ...] = ()
    """For an alarm that does not pass, a few broken cases without which it would."""
    holds_up_to_cap: float | None = None
    """For a claim on an amount that passes, the largest cap at which it still would."""
    decided_by: Literal["judge", "labels"] = "judge"
    """If `labels`, the interval of `estimate` is that of people's labels."""
    is_waived: bool = False
    """Whether it would block but for a waiver."""

    @property
    def is_measured(self) -> bool:
        """If false, there was nothing to compare with, and `estimate` only names the criterion."""
        return not any(reason in UNMEASURED_REASONS for reason in self.reasons)

    @property
    def criterion(self) -> Criterion:
        return self.estimate.criterion

    @property
    def summary(self) -> SampleSummary:
        return self.estimate.summary

    @property
    def removed_slices(self) -> tuple[RemovedSlice, ...]:
        return self.summary.suite_change.removed_slices if self.summary.suite_change else ()

    @property
    def interval(self) -> Interval:
        return self.estimate.interval

    @property
    def level(self) -> float:
        return self.estimate.level


@dataclass(frozen=True)
class Gate:
    """The combined outcome of all decisions."""

    action: Action
    exit_code: int
    require: Require
    actions: tuple[Action | None, ...]
    """Each run's own outcome, by position. A baseline has None."""
    winners: tuple[int, ...]
    """The positions of the runs that pass every rule."""
