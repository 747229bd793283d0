"""The types of the JSON document of a report, and the source of docs/schemas/report.schema.json.

Serializers import this module only under `TYPE_CHECKING`. Each class docstring is a description in the schema.
"""

from typing import NotRequired, TypedDict

from oloproof.model.case_history import Status


class IntervalJson(TypedDict):
    """An estimate and its confidence interval. Pass rates are fractions. An unknown or infinite value is null."""

    estimate: float | None
    lower: float | None
    upper: float | None


class EstimateJson(IntervalJson):
    """An interval, and whether its confidence level is proved."""

    guaranteed: bool


class HumanChangeJson(IntervalJson):
    """The change according to people's labels on `paired` cases."""

    paired: int


class CriterionJson(TypedDict):
    criterion: str
    kind: str
    scale: list[float] | None
    unit: str | None
    direction: str | None
    evaluator: str
    judge: str | None
    judge_version: str | None


class SliceCountJson(TypedDict, total=False):
    paired: int
    observed: int


class SliceJson(EstimateJson, SliceCountJson):
    """The cases whose slice `by` has `value`. A change has `paired`, and one run has `observed`."""

    by: str
    value: str
    confidence_level: float
    missing: int
    missing_trials: int
    groups: int | None


class DecidedSliceJson(SliceJson):
    """A slice, with the state of a rule on it."""

    state: str


class PreferenceJson(TypedDict, total=False):
    wins: int
    ties: int
    losses: int
    shown_first_rate: float | None
    shown_second_rate: float | None
    first_position_rate: float | None
    order_consistency: float | None
    favours_position: bool | None
    length_balanced: float | None
    favours_length: bool | None


# `class` is a Python keyword, so it needs the functional syntax.
_ClassNameJson = TypedDict("_ClassNameJson", {"class": str})
RuleStatisticJson = TypedDict("RuleStatisticJson", {"statistic": str, "class": str | None}, total=False)


class ClassJson(_ClassNameJson):
    """The statistics of one class of a classifier, or their change."""

    cases: int
    precision: EstimateJson
    recall: EstimateJson
    f1: EstimateJson


class ConfusionCellJson(TypedDict):
    """One cell of a confusion matrix. A missing class is null."""

    expected: str | None
    predicted: str | None
    cases: int


class ClassifierJson(TypedDict, total=False):
    macro_f1: EstimateJson
    classes: list[ClassJson]
    confusion: list[ConfusionCellJson]


class MetricRowJson(CriterionJson, EstimateJson, PreferenceJson):
    observed: int
    missing: int
    excluded: int
    trials: int
    missing_trials: int
    flaky: int
    groups: int | None
    corrected: IntervalJson | None


class MetricJson(MetricRowJson, ClassifierJson):
    """The mean of one criterion in one run. Only a preference has `wins`, and only a classifier has `classes`."""

    slices: list[SliceJson]


class RunJson(TypedDict):
    """One run, with a metric for each criterion."""

    id: str
    name: str
    tool: str | None
    tags: dict[str, str]
    cases: int
    reused: bool
    metrics: list[MetricJson]
    notes: list[str]
    undeclared: list[str]


class ChangedCaseJson(TypedDict):
    """A changed case, with its `passes` in the `runs` of the baseline's history that scored it."""

    case_id: str
    status: Status
    before: float | None
    after: float | None
    passes: int | None
    runs: int


class DriftCaseJson(TypedDict):
    """A case that broke, and the run in which it did."""

    case_id: str
    broke_at: str | None


class DriftJson(TypedDict):
    """The comparison with the reference runs."""

    detected: bool
    reference_runs: int
    before: float | None
    after: float | None
    p_value: float
    broken: int
    fixed: int
    cases: list[DriftCaseJson]


class DifferenceRowJson(EstimateJson):
    criterion: str
    kind: str
    unit: str | None
    before: float | None
    after: float | None
    confidence_level: float
    paired: int
    missing: int
    excluded: int
    missing_trials: int
    groups: int | None
    regrouped: int | None
    added: int
    added_mean: float | None
    retired: int
    edited: int
    not_run: int
    rose: int | None
    fell: int | None
    waived: int
    history_runs: int | None
    broken: int | None
    fixed: int | None
    flaky_failures: int | None
    stable_p_value: float | None
    people: HumanChangeJson | None
    judge_error: IntervalJson | None


class DifferenceJson(DifferenceRowJson, ClassifierJson):
    """The change in one criterion from the baseline to the candidate. For a time, cost or count it is relative."""

    retired_cases: list[str]
    edited_cases: list[str]
    cases: list[ChangedCaseJson]
    drift: DriftJson | None
    slices: list[SliceJson]


class PatternJson(TypedDict):
    """What the cases that got worse have in common."""

    kind: str
    value: str
    slice: str | None
    criterion: str | None
    cases: list[str]
    failures: int
    other_matches: int
    others: int
    p_value: float


class ComparisonJson(TypedDict):
    """One candidate against its baseline. It has `patterns` only where the text of the cases was read."""

    baseline: str
    candidate: str
    confidence_level: float
    differences: list[DifferenceJson]
    not_compared: list[str]
    patterns: NotRequired[list[PatternJson]]


class RankingJson(TypedDict):
    """The ids of the runs, the best on `criterion` first."""

    criterion: str | None
    runs: list[str]


class EvaluatorJson(CriterionJson):
    """The judge of a criterion, and its agreement with people's labels."""

    id: str
    status: str
    labelled: int
    versions: int
    agreement: IntervalJson | None


class RemovedSliceJson(TypedDict):
    """A slice of which the candidate lacks `removed` of the baseline's `cases`."""

    by: str
    value: str
    removed: int
    cases: int


class DecisionJson(EstimateJson, RuleStatisticJson):
    """The outcome of one rule for one run."""

    rule: str
    metric: str
    kind: str
    trials: str
    where: dict[str, str] | None
    per: str | None
    average_over: str | None
    quantile: float | None
    run: str
    state: str
    reasons: list[str]
    action: str
    waived: bool
    decided_by: str
    confidence_level: float
    slices: list[DecidedSliceJson]
    alarm_slices: list[SliceJson]
    removed_slices: list[RemovedSliceJson]
    smallest_detectable: float | None
    holds_up_to_cap: float | None
    if_like_these: str | None


class GateJson(TypedDict):
    """The outcome of all rules, and the exit code of the command."""

    action: str
    exit_code: int


class WaiverTargetJson(TypedDict, total=False):
    case: str
    rule: str
    slice: str


class WaiverJson(WaiverTargetJson):
    """A waiver of the project file. It has one of `case`, `rule` and `slice`."""

    until: str
    reason: str
    line: int
    status: str


class ReportJson(TypedDict):
    """The result of a command that ran to its end. `gate` is null if there were no rules."""

    schema: int
    runs: list[RunJson]
    comparisons: list[ComparisonJson]
    ranking: RankingJson | None
    evaluators: list[EvaluatorJson]
    decisions: list[DecisionJson]
    not_applied: list[str]
    gate: GateJson | None
    next_size: int | None
    winners: list[str]
    notes: list[str]
    waivers: list[WaiverJson]


class ErrorJson(TypedDict):
    """The stable `code` of an error, and its `message` for people."""

    code: str
    message: str


class FailureJson(TypedDict):
    """The result of a command that stopped with an error."""

    error: ErrorJson
