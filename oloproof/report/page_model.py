"""What the HTML report adds to the view model: which measures get plots, and the plots themselves."""

from dataclasses import dataclass
from pathlib import Path

from oloproof.model.codes import Reason, ValidationState
from oloproof.model.criterion import Criterion, CriterionKind
from oloproof.model.metric_spec import MetricSpec
from oloproof.model.store_paths import StorePaths
from oloproof.model.summary import ChangeSummary
from oloproof.report import commands, plots
from oloproof.report.messages.cases import list_worst_cases
from oloproof.report.messages.caveats import format_guarantee_suffix
from oloproof.report.metric_row import MetricRow
from oloproof.report.report_data import ReportData
from oloproof.report.sections import Outcome, Section
from oloproof.report.slices import count_slices
from oloproof.report.view_model import ReportView
from oloproof.safe_text import escape_controls

_MAX_METRIC_CARDS = 60
"""The number of measures, over all candidates, that get plots. The rest go in tables."""
_MAX_FOREST_PLOTS = 12
"""Slices that are significantly worse are listed with or without a plot."""
_MAX_ROWS_PLOTTED_TOGETHER = 4
"""In a batch, a candidate with more measures has only those with a rule, and the ranked one, on the common axes."""

_RowKey = tuple[int, MetricSpec]
"""The position of a section's run, and the measure of one of its rows."""


@dataclass(frozen=True)
class CriterionRow:
    """A row of the table at the top of the page. `row` is None if the criterion has no estimate."""

    name: str
    row: MetricRow | None
    case_counts: list[str]
    outcomes: list[Outcome]

    @property
    def caveat(self) -> str:
        return format_guarantee_suffix(self.row.estimate) if self.row else ""


@dataclass(frozen=True)
class MetricCard:
    title: str
    row: MetricRow
    plot: plots.IntervalPlot
    forest_plots: list[plots.ForestPlot]
    histogram_heading: str
    histogram: list[plots.HistogramBin]
    worst_cases: list[tuple[str, str, str]]


@dataclass(frozen=True)
class SectionDetails:
    """A card for each plotted measure of `section`, and a row of figures for each other measure."""

    section: Section
    cards: list[MetricCard]
    unplotted_rows: list[tuple[str, str, str, str]]


class ReportPage(ReportView):
    """The view model of `report` for HTML. The template engine escapes markup, so only controls are escaped here."""

    def __init__(self, report: ReportData) -> None:
        super().__init__(report, escape_controls)
        rows = [(section.position, row) for section in self.sections for row in section.all_rows]
        rows.sort(key=lambda item: not item[1].decisions)
        plotted_rows = rows[:_MAX_METRIC_CARDS]
        slicings = [
            (position, row, slice_name)
            for position, row in plotted_rows
            for slice_name, slice_count in count_slices(row).items()
            if slice_count > 1
        ]
        slicings.sort(key=lambda item: not item[1].worse_slices)
        self._plotted_slice_names: dict[_RowKey, list[str]] = {
            (position, row.estimate.spec): [] for position, row in plotted_rows
        }
        for position, row, slice_name in slicings[:_MAX_FOREST_PLOTS]:
            self._plotted_slice_names[position, row.estimate.spec].append(slice_name)
        self.unplotted_slicing_count = max(0, len(slicings) - _MAX_FOREST_PLOTS)
        self.has_groups = any(row.estimate.summary.groups for _, row in rows)

    @property
    def section_details(self) -> list[SectionDetails]:
        return [self._build_details(section) for section in self.sections]

    def _build_details(self, section: Section) -> SectionDetails:
        cards, unplotted_rows = [], []
        for row in section.all_rows:
            title = f"{row.name} in {section.name}" if self.is_comparison and not row.estimate.is_change else row.name
            slice_names = self._plotted_slice_names.get((section.position, row.estimate.spec))
            if slice_names is None:
                unplotted_rows.append((title, row.estimate_text, row.bounds_text, ", ".join(row.counts)))
            else:
                cards.append(_build_card(title, row, slice_names))
        return SectionDetails(section, cards, unplotted_rows)

    @property
    def batch_plots(self) -> dict[str, plots.IntervalPlot]:
        """For a ranked batch, a plot of all candidates by the name of each main measure."""
        if not self.report.ranking:
            return {}
        rows_by_name: dict[str, list[tuple[str, MetricRow]]] = {}
        for section in self.sections:
            for row in section.rows:
                is_ranked = row.estimate.criterion.name == self.report.ranked_by
                if row.decisions or is_ranked or len(section.rows) <= _MAX_ROWS_PLOTTED_TOGETHER:
                    rows_by_name.setdefault(row.name, []).append((section.name, row))
        return {name: plots.plot_rows(rows) for name, rows in rows_by_name.items()}

    def list_criterion_rows(self, section: Section) -> list[CriterionRow]:
        """Return a row for each criterion that `section` measures or has a rule on."""
        rows = {row.estimate.criterion.name: row for row in section.rows if row.is_plain_mean}
        outcomes: dict[str, list[Outcome]] = {name: [] for name in rows}
        for outcome in section.outcomes:
            if outcome.decision:
                outcomes.setdefault(outcome.decision.rule.metric, []).append(outcome)
        return [
            CriterionRow(self.escape(name), rows.get(name), _format_case_counts(rows.get(name)), rule_outcomes)
            for name, rule_outcomes in outcomes.items()
        ]

    @property
    def judge_verdict(self) -> str:
        """The short answer to "Can you trust the judge?"."""
        report = self.report
        biased_names = dict.fromkeys(
            escape_controls(difference.criterion.name)
            for comparison in report.comparisons
            for difference in comparison.differences
            if difference.judge_favours_one_run
        )
        if biased_names:
            return f"Not on this comparison: on {', '.join(biased_names)}, the judge favours one run."
        if any(Reason.PEOPLE_DISAGREE in decision.reasons for decision in report.decisions):
            return "Not here: people's labels disagree with it on a rule."
        trusted_states = (ValidationState.VALIDATED, ValidationState.DETERMINISTIC)
        trusted_count = sum(status.state in trusted_states for status in report.judges)
        if trusted_count == len(report.judges):
            return "Yes."
        return "Only in part." if trusted_count else "Not yet."

    @property
    def criteria_with_judge_note(self) -> set[Criterion]:
        """The criteria whose evaluator is already described in `judge_notes`."""
        outcomes = (outcome for section in self.sections for outcome in section.outcomes)
        return {outcome.decision.criterion for outcome in outcomes if outcome.decision and outcome.judge_note}

    @property
    def reproduction_command(self) -> str:
        """The command that repeats this report, without this machine's paths; empty if no one command does."""
        report = self.report
        if not report.is_stored or not (report.gate or self.is_comparison) or (self.is_batch and not report.ranking):
            return ""
        policy_name = Path(report.policy.path).name if report.policy.path else None
        command = commands.format_gate([run.id for run in report.runs], policy_name, StorePaths())
        if self.is_batch and report.gate and report.gate.require == "any":
            command += " --require any"
        return command


def _format_case_counts(row: MetricRow | None) -> list[str]:
    """Return how many cases broke and were fixed, or without a history got worse and better, and are missing."""
    if row is None or row.estimate.summary.change is None:
        return []
    summary, change = row.estimate.summary, row.estimate.summary.change
    counts: dict[str, int]
    if row.estimate.criterion.is_amount:
        counts = {}  # Nearly every case's amount differs a little.
    elif summary.history and row.is_directed:
        counts = {"broken": summary.history.test.broken_count, "fixed": summary.history.test.fixed_count}
    else:
        counts = {row.get_direction_word(False): change.fell, row.get_direction_word(True): change.rose}
    counts["missing"] = summary.missing
    return [f"{count:,} {word}" for word, count in counts.items() if count]


def _build_card(title: str, row: MetricRow, slice_names: list[str]) -> MetricCard:
    estimate, change = row.estimate, row.estimate.summary.change
    if estimate.is_change:
        bar_label = "Change"
    elif estimate.spec.class_statistic:
        bar_label = "Rate"
    elif estimate.criterion.is_preference:
        bar_label = "Win rate"
    elif estimate.quantity.kind is not CriterionKind.PASS_FAIL:
        bar_label = "Mean"
    else:
        bar_label = "Share" if estimate.criterion.is_amount else "Pass rate"
    return MetricCard(
        title=title,
        row=row,
        plot=plots.plot_rows([(bar_label, row)]),
        forest_plots=[plots.plot_slices(row, slice_name) for slice_name in slice_names],
        histogram_heading=_format_histogram_heading(row, change) if change else "",
        histogram=plots.build_histogram(row, change.spread) if change else [],
        worst_cases=list_worst_cases(estimate, row.lower_is_better, row.escape),
    )


def _format_histogram_heading(row: MetricRow, change: ChangeSummary) -> str:
    rises, drops = f"{change.rose} rose", f"{change.fell} fell"
    if row.is_directed:
        rises += f" ({row.get_direction_word(is_increase=True)})"
        drops += f" ({row.get_direction_word(is_increase=False)})"
    return f"Change per case: {rises}, {drops}"
