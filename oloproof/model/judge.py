"""The comparison of a judge with people's labels."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from oloproof.model.codes import ValidationState
from oloproof.model.criterion import Criterion
from oloproof.model.estimate import Interval
from oloproof.model.metric_spec import IntervalMethod
from oloproof.model.summary import SampleSummary

MIN_SLOPE = 1e-6


@dataclass(frozen=True)
class ValidationThresholds:
    """The least `agreement`, `correlation` and `recall`, and the greatest `bias`, that validate a judge at `level`."""

    level: float = 0.95
    agreement: float = 0.70
    bias: float = 0.35
    correlation: float = 0.4
    unseen_groups: IntervalMethod = "worst"
    recall: float = 0.6


@dataclass(frozen=True)
class ConfusionMatrix:
    """The number of answers for each combination of the judge's verdict and people's."""

    both_pass: float
    only_judge_passes: float
    only_people_pass: float
    both_fail: float


@dataclass(frozen=True)
class Calibration:
    """The line judge = `intercept` + `slope` * people, with both on a scale of 0 to 1, and a slope in (0, 1]."""

    intercept: float
    slope: float


@dataclass(frozen=True)
class JudgeCounts:
    """A judge measured against people's blind labels. Agreement and bias are shares of the scale's width."""

    agreement: SampleSummary
    bias: SampleSummary
    correlation: float | None
    chance: float
    """The two-sided p-value of the correlation."""
    kappa: float | None = None
    confusion: ConfusionMatrix | None = None
    """For a verdict, and for a score that the judge only ever puts at the ends of its scale."""
    fit: Calibration | None = None
    """For any other score. An entry of the judges file that 0.2.0 or earlier wrote has none."""
    winners: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """For a preference, how often the judge picks people's winner and how often not, with a tie as half of each, where
    that winner is the `candidate`, the `baseline`, or if lengths are known, the `shorter` answer."""

    @property
    def calibration(self) -> Calibration | None:
        """For verdicts, the intercept is the false-pass rate, and the slope is sensitivity + specificity - 1."""
        if self.confusion is None:
            return self.fit
        table = self.confusion
        false_pass_rate = table.only_judge_passes / (table.only_judge_passes + table.both_fail or 1)
        true_pass_rate = table.both_pass / (table.both_pass + table.only_people_pass or 1)
        return Calibration(false_pass_rate, max(true_pass_rate - false_pass_rate, MIN_SLOPE))

    @property
    def independent(self) -> int:
        """The number of independent units: the drawn groups, or without groups, the labelled cases."""
        return self.agreement.groups or self.agreement.observed


@dataclass(frozen=True)
class LabelCells:
    """A table, stored by column, that counts the labelled cases for each combination of slices, group and value.

    `slices` has one column for each of the slice `names`. Groups are numbered from 1, and 0 is no group.
    """

    names: tuple[str, ...]
    slices: tuple[tuple[str, ...], ...]
    groups: tuple[int, ...]
    values: tuple[float, ...]
    counts: tuple[float, ...]


@dataclass(frozen=True)
class HumanCounts:
    """The summary of people's blind labels on the run `candidate`, or on its change from the run `baseline`."""

    baseline: str | None
    candidate: str
    people: SampleSummary
    judge_error: SampleSummary | None = None
    """For a change, the judge's change minus people's."""
    scores: tuple[str, ...] = ()
    """A digest of each run's scores, which identifies the run whatever format it was imported from."""
    gapless: "HumanCounts | None" = None
    """If a group has unlabelled cases, the same counts on the labelled cases alone."""
    cells: LabelCells | None = None
    """People's values by slice, if the cases have slices."""
    corrected: SampleSummary | None = None
    """If the judge helped to draw the cases, a value for every case whose mean estimates people's change. The other
    fields are then of the cases that a uniform draw would have had."""
    label_count: int | None = None
    """The number of labelled cases, if that is not the number that `people` observed."""

    @property
    def labelled(self) -> int:
        return self.people.observed if self.label_count is None else self.label_count

    @property
    def runs(self) -> tuple[str, ...]:
        return (self.baseline, self.candidate) if self.baseline else (self.candidate,)

    def drop_missing(self) -> "HumanCounts":
        """Return the counts on the labelled cases alone. Alarms use them, so that no missing label silences one."""
        if self.gapless is not None:
            return self.gapless
        judge_error = None if self.judge_error is None else self.judge_error.drop_missing()
        return replace(self, people=self.people.drop_missing(), judge_error=judge_error)

    def swap_runs(self) -> "HumanCounts":
        """Return the counts of the reverse comparison."""
        cells = self.cells
        return HumanCounts(
            baseline=self.candidate,
            candidate=self.runs[0],
            people=-self.people,
            judge_error=None if self.judge_error is None else -self.judge_error,
            scores=self.scores[::-1],
            gapless=None if self.gapless is None else self.gapless.swap_runs(),
            cells=None if cells is None else replace(cells, values=tuple(0.0 - value for value in cells.values)),
            corrected=None if self.corrected is None else -self.corrected,
            label_count=self.label_count,
        )


@dataclass(frozen=True)
class JudgeCheck:
    """A judge's `counts`, tested against `thresholds`."""

    thresholds: ValidationThresholds
    counts: JudgeCounts
    agreement: Interval
    bias: Interval
    shortfalls: Mapping[str, bool]
    """The reason code of each threshold that is not met, mapped to whether more labels could settle it."""
    low_recall: Interval | None = None
    """The share of the answers that people put at the bottom of the scale which the judge puts there too."""
    high_recall: Interval | None = None
    winner_recalls: Mapping[str, Interval | None] = field(default_factory=dict)
    """For each key of `counts.winners`, the share of those cases in which the judge picks people's winner."""

    def get_recalls(self, criterion: Criterion) -> tuple[Interval | None, Interval | None]:
        """Return the sensitivity, the share of people's failures that the judge catches, and the specificity."""
        recalls = self.low_recall, self.high_recall
        return (recalls[1], recalls[0]) if criterion.direction == "max" else recalls

    @property
    def labelled(self) -> int:
        return self.counts.agreement.observed

    @property
    def unlabelled(self) -> int:
        return self.counts.agreement.missing

    @property
    def groups(self) -> int | None:
        return self.counts.agreement.groups


@dataclass(frozen=True)
class EvaluatorStatus:
    """The validation state of the evaluator of `criterion`. `by` and `at` say who validated it, and when."""

    criterion: Criterion
    state: ValidationState
    check: JudgeCheck | None = None
    by: str | None = None
    at: str | None = None
    versions: int = 1
    """The number of versions of the judge that its labels have measured."""
    has_labels: bool = False


@dataclass(frozen=True)
class LabelSample:
    """The cases of one run and criterion that a sheet draws or labels. Only `blind` labels measure a judge."""

    run: str
    criterion: Criterion
    labels: int
    unlabelled: int
    blind: bool = True
    swayed: int = 0
    """The number of labels that moved towards the judge's value after the disagreements were shown."""
    groups: int | None = None
    """The number of groups that the sheet draws, out of `all_groups`."""
    all_groups: int | None = None
    identical: int = 0
    """The number of drawn cases that need no label, because both runs gave the same answer."""


@dataclass(frozen=True)
class JudgeDifference:
    """One judge on the labels that several share, and unless it is the first, its `change` in agreement from that."""

    criterion: Criterion
    check: JudgeCheck
    change: Interval | None
