"""What a rule or a report asks to be measured."""

from dataclasses import dataclass, replace
from typing import Literal

from oloproof.model.case_history import HistorySpec
from oloproof.model.classes import ClassStatistic
from oloproof.model.criterion import Criterion, CriterionKind

IntervalMethod = Literal["worst", "like_these", "alarm", "growing"]
"""`worst` and `like_these` are the values of the policy's `unseen_groups`. `alarm` allows for nothing unseen, and
`growing` is anytime-valid."""
Statistic = Literal["mean", "change", "after"]
"""`mean` is of one run. `change` is candidate minus baseline. `after` is the candidate's mean, with the cases that only
the baseline has as missing."""


@dataclass(frozen=True)
class MetricSpec:
    """One statistic of one criterion, with every setting that affects its summary. It is the key of the cache."""

    criterion: str
    statistic: Statistic = "mean"
    trials: str = "mean"
    """How a case's trials become its value: `mean`, `pass^K` or `pass@K`, where K is a number or `all`."""
    where: tuple[tuple[str, str], ...] = ()
    """The name and value of each slice that a case must be in."""
    average_over: str | None = None
    """The name of the slices that each get the same weight."""
    at_most: float | None = None
    """For an amount, a limit: the share of trials at or under it is measured, and not their mean."""
    max_suite_change: float = 0.0
    growing: bool = False
    excludes_added: bool = False
    """If true, cases that only the candidate has are left out of a change, however many there are."""
    cap: float | None = None
    """The largest amount that a case can have, if the policy states one."""
    waived_cases: tuple[str, ...] = ()
    """The ids of the cases to leave out."""
    waived_slices: tuple[str, ...] = ()
    """The slices, each as NAME=VALUE, whose cases the candidate may lack."""
    history: HistorySpec | None = None
    lower_is_better: bool = False
    """Which cases count as broken, if there is a `history`."""
    is_lead: bool = False
    """For a preference, whether its win rate is measured from one half, as a change is from zero."""
    class_statistic: ClassStatistic | None = None
    """For a classifier's accuracy, what to measure in its place."""

    @property
    def needs_baseline(self) -> bool:
        return self.statistic != "mean"

    @property
    def counts_failures(self) -> bool:
        return self.trials.endswith("all")

    def get_quantity(self, criterion: Criterion) -> Criterion:
        """Return `criterion` with the kind and scale that a case's value has once its trials are reduced."""
        if self.trials == "mean" and self.at_most is None:
            return criterion
        return to_pass_rate(criterion)


def to_pass_rate(criterion: Criterion) -> Criterion:
    """Return `criterion` as a verdict, on the scale from 0 to 1."""
    return replace(criterion, kind=CriterionKind.PASS_FAIL, low=0.0, high=1.0, unit=None)
