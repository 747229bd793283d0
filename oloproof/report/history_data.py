"""The points of a history, with no rendering. `history` adds the `to_*` methods."""

from collections.abc import Callable
from dataclasses import dataclass, field

from oloproof.model.baseline import get_merge_label
from oloproof.model.case_history import MIN_HISTORY_RUNS, Drift
from oloproof.model.criterion import Criterion
from oloproof.model.estimate import Interval
from oloproof.model.run import RunImport
from oloproof.report.messages import stable_cases
from oloproof.report.number_format import NumberFormat, format_percent
from oloproof.report.run_list import format_import_time
from oloproof.safe_text import escape_controls

HISTORY_LEVEL = 0.95
TABLE_HEADINGS = (
    "imported (UTC)",
    "name",
    "cases",
    "estimate",
    f"{format_percent(HISTORY_LEVEL)} confidence interval",
    "tags",
)
EMPTY_MESSAGE = "No release matches. Add one with `oloproof scores import FILE --tag KEY=VALUE`."


@dataclass(frozen=True)
class HistoryPoint:
    """The mean of one criterion in one release."""

    release: RunImport
    criterion: Criterion
    interval: Interval
    judge_changed: bool
    """Whether the criterion's previous point has another judge, scale or unit."""

    @property
    def estimate_text(self) -> str:
        return NumberFormat.from_criterion(self.criterion).format_estimate(self.interval)

    @property
    def bounds_text(self) -> str:
        return NumberFormat.from_criterion(self.criterion).format_bounds(self.interval)

    @property
    def cells(self) -> tuple[str, ...]:
        """The text under each of `TABLE_HEADINGS`."""
        run = self.release
        name, case_count = escape_controls(run.name), f"{run.cases:,}"
        return format_import_time(run), name, case_count, self.estimate_text, self.bounds_text, run.tagged

    @property
    def change_warning(self) -> str:
        """The sentence that goes before this point if `judge_changed`."""
        change = "The unit changed here" if self.criterion.is_amount else "The judge or scale changed here"
        if self.criterion.judge_description:
            change += f" (now {escape_controls(self.criterion.judge_description)})"
        return f"{change}. Do not compare across this line."


@dataclass(frozen=True)
class DriftVerdict:
    """Whether `release`, which is main's newest, has drifted on `criterion` from the reference runs."""

    release: RunImport
    criterion: Criterion
    drift: Drift
    is_detected: bool

    @property
    def text(self) -> str:
        name = escape_controls(self.criterion.name)
        if self.release.run.systems:
            name += f" of {escape_controls(self.release.name)}"
        if not self.is_detected and self.drift.tested_run_count < MIN_HISTORY_RUNS:
            size = stable_cases.format_drift_size(self.drift, self.criterion)
            return f"Too few runs to tell drift from chance on {name}: {size}. Record more runs with the reference tag."
        if not self.is_detected:
            return f"No drift detected on {name}: {stable_cases.format_drift_size(self.drift, self.criterion)}."
        sentence = stable_cases.describe_drift(
            self.drift, self.criterion, escape_controls, get_merge_label(self.release)
        )
        return f"Drift detected on {name}. {sentence}"


@dataclass(frozen=True)
class CaseGrid:
    """The values of the first of main's `unsteady_count` cases that ever changed, in each run of `labels`."""

    release: RunImport
    criterion: Criterion
    labels: tuple[str, ...]
    rows: dict[str, list[float | None]]
    unsteady_count: int
    lower_is_better: bool

    def get_loss(self, value: float) -> float:
        """Return how far `value` is from the best end of the scale, from 0 to 1."""
        best = self.criterion.low if self.lower_is_better else self.criterion.high
        return round(abs(best - value) / self.criterion.width, 2)


@dataclass(frozen=True)
class HistoryData:
    """`points` are in order of import, with intervals at `HISTORY_LEVEL`."""

    points: tuple[HistoryPoint, ...]
    drifts: tuple[DriftVerdict, ...]
    """One for each criterion that has enough runs of main to tell."""
    load_grids: Callable[[], list[CaseGrid]] = field(repr=False, compare=False)
    """Only the page needs the grids, and reading them loads Polars."""

    @property
    def by_criterion(self) -> dict[str, list[HistoryPoint]]:
        points_by_name: dict[str, list[HistoryPoint]] = {}
        for point in self.points:
            points_by_name.setdefault(point.criterion.name, []).append(point)
        return points_by_name
