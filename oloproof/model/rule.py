"""A rule of a policy, and the description of its kind. The table of kinds is in `policy/rule_kinds.py`."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

from oloproof.model.classes import ClassStatistic
from oloproof.model.codes import Reason, State
from oloproof.model.criterion import Direction
from oloproof.model.estimate import Estimate
from oloproof.model.metric_spec import MetricSpec, Statistic

Region = tuple[float | None, float | None]
"""The lower and upper threshold between which a rule passes. None is no threshold on that side."""


@dataclass(frozen=True)
class RuleKind:
    """One kind of rule, such as `non_inferiority`."""

    name: str
    key: str | None = field(repr=False)
    """The policy key that gives the rule's limit, if it has one."""
    compares: bool = field(repr=False)
    """Whether the rule needs a baseline."""
    region: Callable[[float], Region] = field(repr=False)
    """Maps the rule's limit to the region in which it passes, given that higher is better."""
    boundary_state: State = field(repr=False)
    """The state if a bound is exactly on a threshold."""
    reasons: tuple[Reason, Reason, Reason] = field(repr=False)
    """The reason codes of PASS, FAIL and INSUFFICIENT_EVIDENCE."""
    goal: str = field(repr=False)
    """A template of the phrase that says what the rule asks for."""
    is_alarm: bool = field(default=False, repr=False)
    """Whether only a significant drop fails the rule."""
    counts: bool = field(default=False, repr=False)
    """Whether the rule counts failures, whose least and greatest possible number replace the interval."""

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Rule:
    """One rule of a policy. The fields from `direction` on are the policy keys of the same names."""

    id: str
    metric: str
    kind: RuleKind
    line: int = field(default=0, repr=False)
    limit: float = 0.0
    """The threshold, margin or count that the rule's kind takes."""
    is_relative: bool = False
    """Whether the margin was written as a percentage."""
    direction: Direction | None = None
    trials: str = "mean"
    where: tuple[tuple[str, str], ...] = ()
    per: str | None = None
    average_over: str | None = None
    quantile: float | None = None
    cap: float | None = None
    max_missing_fraction: float | None = None
    min_support: int | None = None
    requires_manual_review: bool = False
    warn_only: bool = False
    decide_by: Literal["judge", "labels"] = "judge"
    is_undirected: bool = False
    """Whether nothing says which direction is better, so that the rule must be met in both."""
    class_statistic: ClassStatistic | None = None
    """The keys `statistic` and `class`."""
    is_lead: bool = False
    """Whether it compares a preference with one half, and so needs no baseline."""

    @property
    def compares(self) -> bool:
        return self.kind.compares

    @property
    def can_use_labels(self) -> bool:
        """Whether the rule is on the plain mean of a whole criterion, which is what a sample of labels estimates."""
        is_narrowed = bool(self.where or self.per or self.average_over or self.quantile or self.class_statistic)
        return self.trials == "mean" and not self.kind.counts and not is_narrowed

    @property
    def lower_is_better(self) -> bool:
        return "max" in (self.direction, self.kind.key)

    @property
    def region(self) -> Region:
        """The region in which the rule passes, in the metric's units and with its direction applied."""
        if self.quantile is not None:
            return self.quantile, None
        lower, upper = self.kind.region(self.limit)
        if self.compares and self.lower_is_better and not self.kind.counts:
            return None if upper is None else 0.0 - upper, None if lower is None else 0.0 - lower
        return lower, upper

    def count_failures(self, estimate: Estimate) -> tuple[int, int]:
        """Return how many cases of `estimate` certainly fail, or newly fail, and how many may."""
        summary = -estimate.summary if self.lower_is_better else estimate.summary
        worst_value = -1 if self.compares or self.lower_is_better else 0
        certain_count = (summary.known + summary.ceilings).count_value(worst_value)
        return certain_count, (summary.known + summary.floors).count_value(worst_value)

    def build_spec(self, has_baseline: bool) -> MetricSpec:
        """Return the metric that decides the rule.

        Where failures are counted, one failed trial fails its case, but under `pass@K` only all of them do.
        """
        trials = self.trials
        if self.kind.counts:
            trials = "pass@all" if ("@" in trials) != self.lower_is_better else "pass^all"
        statistic: Statistic = "after" if has_baseline else "mean"
        if self.compares and not self.is_lead:
            statistic = "change"
        at_most = None if self.quantile is None else self.limit
        spec = MetricSpec(self.metric, statistic, trials, self.where, self.average_over, at_most)
        return replace(spec, is_lead=self.is_lead, class_statistic=self.class_statistic)
