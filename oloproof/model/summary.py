"""The summary of a sample: all that an interval or a rule needs. Its size does not grow with the number of cases."""

from dataclasses import dataclass, field, replace

from oloproof.model.case_history import CaseHistory
from oloproof.model.classes import ClassCounts, ClassStatistic
from oloproof.model.frequency_table import FrequencyTable
from oloproof.model.preference import PreferenceSummary

SPREAD_BINS = 5
"""The number of bins on each side of zero in `ChangeSummary.spread`."""


@dataclass(frozen=True)
class TrialSummary:
    """One run's trials. `expected` is the number for each case, and `noise` the mean variance within a case."""

    expected: int
    missing: int
    flaky: int = 0
    noise: float | None = None


@dataclass(frozen=True)
class CaseChange:
    case_id: str
    before: float
    after: float


@dataclass(frozen=True)
class ChangeSummary:
    """How the paired cases changed. `before` and `after` are their means in the baseline and the candidate."""

    before: float | None
    after: float | None
    rose: int
    fell: int
    spread: FrequencyTable
    """A histogram of the changes, in which each bin's value is its edge farthest from zero."""
    shared: int
    """The number of cases that have a row in both runs, scored or not."""
    regrouped: int = 0
    """The number of cases whose group or slice differs between the runs."""
    drops: tuple[CaseChange, ...] = ()
    """The few cases that fell most, with ties in order of id."""
    rises: tuple[CaseChange, ...] = ()
    history: CaseHistory | None = None


@dataclass(frozen=True)
class RemovedSlice:
    """A slice of which the candidate lacks over half of the baseline's cases."""

    name: str
    value: str
    removed_count: int
    baseline_count: int


@dataclass(frozen=True)
class SuiteChange:
    """The cases of one criterion that only one run has. Each run's count is of its rows that a metric covers."""

    baseline_count: int
    candidate_count: int
    suite_count: int
    """The number of cases that either run has under any criterion."""
    added_mean: float | None = None
    """The candidate's mean on the added cases."""
    retired_ids: tuple[str, ...] = ()
    """The first of the retired cases, in order of id."""
    removed_slices: tuple[RemovedSlice, ...] = ()
    edited_count: int = 0
    """The number of cases whose question or reference changed under one id. Each is both retired and added."""
    edited_ids: tuple[str, ...] = ()
    """The first of those, in order of id."""
    added_ids: tuple[str, ...] = ()

    @property
    def is_baseline_incomplete(self) -> bool:
        """Whether the baseline has under half of the candidate's cases, and lacks over a tenth of the suite."""
        lacking_count = self.candidate_count - self.baseline_count
        return lacking_count > self.baseline_count and 10 * lacking_count > self.suite_count


@dataclass(frozen=True)
class WaivedCases:
    """The `count` of cases that waivers took out of a metric, and the waived `slices` that had lost some."""

    count: int = 0
    slices: tuple[str, ...] = ()
    is_total: bool = False
    """Whether waivers cover all of the metric's cases, which then stay in it."""


@dataclass(frozen=True)
class SampleSummary:
    """The distribution of one value per case, on the range from `low` to `high`.

    A fully scored case is in `known`. Any other has its least possible value in `floors` and its greatest in
    `ceilings`. A case is `observed` if it has any value and `missing` if not, and `mean` is over the observed ones.
    """

    low: float
    high: float
    observed: int
    missing: int
    mean: float | None
    known: FrequencyTable
    floors: FrequencyTable = FrequencyTable()  # noqa: RUF009
    ceilings: FrequencyTable = FrequencyTable()  # noqa: RUF009
    unseen: float = 0.0
    """The number of unscored cases, in which a case that lacks some of its trials counts in part."""
    excluded: int = 0
    """The number of cases in the suite that have no row under this criterion."""
    trials: tuple[TrialSummary, ...] = ()
    """One for each run that is measured, the baseline first."""
    change: ChangeSummary | None = None
    is_amount: bool = False
    """An amount has no upper bound, and its change is relative to the baseline's total."""
    groups: int | None = None
    units: "SampleSummary | None" = None
    """For groups and amounts, the same sample with one value per independent unit. Intervals are computed on it."""
    largest: float = 1.0
    """The number of cases in the largest group, whether or not that group has been run."""
    slices: "tuple[tuple[str, str, SampleSummary], ...]" = field(default=(), hash=False)
    """The name, value and summary of each slice."""
    added: int = 0
    """The number of cases left out because only the candidate has them."""
    retired: int = 0
    """The number of cases left out because only the baseline has them."""
    not_run: int = 0
    """In a growing suite, the number of cases after the candidate's last."""
    reached: tuple[int, int] = (0, 0)
    """In a growing suite, the candidate's position in the order of the baseline's cases, and the number of those."""
    unreached: tuple[str, ...] = ()
    """In a growing suite, each slice name that has a value with no case run yet."""
    suite_change: SuiteChange | None = None
    cap: float = 0.0
    """For the change in an amount, the amount of the unseen case."""
    is_cap_stated: bool = False
    """Whether `cap` comes from the policy, and no case exceeds it."""
    fell_count: int = 0
    """For a change, the number of paired cases that fell."""
    rose_count: int = 0
    candidate_mean: float | None = None
    """For a change, the candidate's mean on the cases that it scored, paired or not."""
    large_groups: "tuple[SampleSummary, ...]" = field(default=(), hash=False)
    """For a change, the summary of each group that holds at least a fifth of the cases."""
    baseline: "SampleSummary | None" = None
    """For a change that is not of an amount, the summary of the baseline's values on the paired cases."""
    paired: "SampleSummary | None" = None
    """For a change with missing values, the summary of the paired cases as if they had all of their trials."""
    waived: WaivedCases = WaivedCases()
    preference: PreferenceSummary | None = None
    is_one_order: bool = False
    """For a preference, whether every case was judged in one and the same order."""
    classes: ClassCounts | None = field(default=None, hash=False)
    """For a classifier's accuracy, its cases by label and prediction."""
    class_statistic: ClassStatistic | None = None
    """If set, `mean` is this statistic of `classes`, and the frequency tables are still those of the accuracy."""

    @property
    def history(self) -> CaseHistory | None:
        return self.change.history if self.change else None

    @property
    def cases(self) -> int:
        return self.observed + self.missing

    @property
    def missing_trials(self) -> int:
        return sum(run.missing for run in self.trials)

    @property
    def has_trials(self) -> bool:
        return any(run.expected > 1 for run in self.trials)

    @property
    def unseen_size(self) -> float:
        """The size of the unseen unit: the largest group's if the frequency tables have sizes, and otherwise 1."""
        return self.largest if self.known.sizes.size or self.floors.sizes.size else 1.0

    def drop_missing(self) -> "SampleSummary":
        """Return the summary of the fully scored cases alone. Alarms use it, so that no missing value silences one."""
        return replace(
            self,
            missing=0,
            unseen=0.0,
            floors=FrequencyTable(),
            ceilings=FrequencyTable(),
            units=None if self.units is None else self.units.drop_missing(),
            slices=tuple((name, value, summary.drop_missing()) for name, value, summary in self.slices),
        )

    def shift_values(self, offset: float) -> "SampleSummary":
        """Return the summary of the same cases with `offset` added to each value."""
        known, floors, ceilings = (table.shift_values(offset) for table in (self.known, self.floors, self.ceilings))
        return replace(
            self,
            low=self.low + offset,
            high=self.high + offset,
            mean=None if self.mean is None else self.mean + offset,
            known=known,
            floors=floors,
            ceilings=ceilings,
            units=None if self.units is None else self.units.shift_values(offset),
            slices=tuple((name, value, summary.shift_values(offset)) for name, value, summary in self.slices),
        )

    def __neg__(self) -> "SampleSummary":
        return replace(
            self,
            mean=None if self.mean is None else 0.0 - self.mean,
            known=-self.known,
            floors=-self.ceilings,
            ceilings=-self.floors,
            units=None if self.units is None else -self.units,
            slices=tuple((name, value, -summary) for name, value, summary in self.slices),
        )
