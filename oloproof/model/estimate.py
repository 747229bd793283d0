"""An estimate and its confidence interval."""

from dataclasses import dataclass, field

from oloproof.model.criterion import Criterion
from oloproof.model.metric_spec import IntervalMethod, MetricSpec
from oloproof.model.summary import SampleSummary


@dataclass(frozen=True)
class Interval:
    """A point estimate, which is None if no case is observed, and the bounds of its confidence interval."""

    estimate: float | None
    lower: float
    upper: float

    @classmethod
    def from_bounds(cls, estimate: float | None, lower: float, upper: float) -> "Interval":
        """Return the interval from `lower` to `upper`, widened if necessary to contain `estimate`."""
        if estimate is None:
            return cls(None, lower, upper)
        return cls(estimate, min(lower, estimate), max(upper, estimate))


@dataclass(frozen=True)
class Estimate:
    """The metric `spec`, with the `summary` of its sample and the `interval` that `method` gives at `level`."""

    spec: MetricSpec
    criterion: Criterion
    summary: SampleSummary = field(repr=False)
    interval: Interval
    level: float
    method: IntervalMethod = "worst"
    people: Interval | None = None
    """The same metric by people's blind labels."""
    people_summary: SampleSummary | None = field(default=None, repr=False)
    """The summary behind `people`, in which a drawn case with no label is missing."""
    labelled: int = 0
    """The number of cases that people labelled."""
    labels: SampleSummary | None = field(default=None, repr=False)
    """The summary of a uniform sample of those labels, without the drawn cases that have none."""
    judge_error: Interval | None = None
    """The change by the judge minus the change by people's labels."""
    judge_error_seen: Interval | None = None
    """`judge_error` without the drawn cases that have no label."""
    disputed_part: str | None = None
    """For a tool's total with no labels, a criterion within it on which people's labels contradict the judge."""
    pools_slices: bool = False
    """If true, the level is divided among all slices, as an alarm's is, and not among the slices of each name."""

    @property
    def quantity(self) -> Criterion:
        """The criterion with the kind and scale of this metric's values."""
        return self.spec.get_quantity(self.criterion)

    @property
    def slice(self) -> tuple[str, str]:
        """For the estimate on a slice, that slice's name and value."""
        return self.spec.where[-1]

    @property
    def is_change(self) -> bool:
        return self.spec.statistic == "change" or self.spec.is_lead

    @property
    def judge_favours_one_run(self) -> bool:
        error = self.judge_error_seen
        return error is not None and (error.lower > 0 or error.upper < 0)
