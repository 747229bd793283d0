"""The geometry of interval plots and histograms. Every position is a percentage of the plot's width."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from oloproof.model.codes import State
from oloproof.model.criterion import CriterionKind
from oloproof.model.estimate import Estimate, Interval
from oloproof.model.frequency_table import FrequencyTable
from oloproof.model.summary import SPREAD_BINS
from oloproof.report import slices
from oloproof.report.messages import caveats, names
from oloproof.report.messages.decisions import get_thresholds
from oloproof.report.metric_row import MetricRow
from oloproof.report.number_format import NumberFormat, format_percent

_MARGIN_PERCENT = 2


@dataclass(frozen=True)
class IntervalBar:
    """One interval, from `left` to `right`, with a `dot` at its estimate. `trend` selects its colour."""

    label: str
    text: str
    left: float
    right: float
    dot: float | None
    trend: str = ""
    is_unbounded: bool = False
    is_human_estimate: bool = False
    note: str = ""


@dataclass(frozen=True)
class ReferenceLine:
    """A vertical line at zero change, or at the threshold of the rules `rule_ids`."""

    position: float
    label: str
    rule_ids: str
    is_zero: bool


@dataclass(frozen=True)
class IntervalPlot:
    bars: tuple[IntervalBar, ...]
    lines: tuple[ReferenceLine, ...]
    axis_labels: tuple[str, str]


@dataclass(frozen=True)
class ForestPlot:
    heading: str
    plot: IntervalPlot
    footnote: str


@dataclass(frozen=True)
class HistogramBin:
    label: str
    count: int
    width: float
    trend: str


def scale_position(value: float, low: float, high: float) -> float:
    """Return the position of `value` on an axis from `low` to `high`. A value above `high` is placed at the end."""
    return round(_MARGIN_PERCENT + (100 - 2 * _MARGIN_PERCENT) * (min(value, high) - low) / (high - low), 2)


def compute_ticks(values: Sequence[float]) -> list[float]:
    """Return about five evenly spaced round numbers that span `values`."""
    low, high = min(values), max(values)
    min_step = (high - low or abs(high) or 1) / 4
    magnitude = 10.0 ** math.floor(math.log10(min_step))
    step = next(magnitude * factor for factor in (1, 2, 5, 10) if magnitude * factor >= min_step)
    first_index = math.floor(low / step)
    last_index = max(math.ceil(high / step), first_index + 1)
    return [step * index for index in range(first_index, last_index + 1)]


def plot_rows(labelled_rows: Sequence[tuple[str, MetricRow]]) -> IntervalPlot:
    """Plot rows of one measure on one axis. A single change gets a second bar for its estimate by human labels."""
    first_row = labelled_rows[0][1]
    estimate = first_row.estimate
    intervals = [(label, row.estimate.interval) for label, row in labelled_rows]
    if len(labelled_rows) == 1 and estimate.is_change and estimate.people and first_row.is_plain_mean:
        intervals.append(("By people's labels", estimate.people))
    plot = _plot_intervals(first_row, intervals)
    suffix = caveats.format_guarantee_suffix(estimate)
    bars = (
        replace(bar, text=bar.text + suffix, is_human_estimate=index == len(labelled_rows))
        for index, bar in enumerate(plot.bars)
    )
    return replace(plot, bars=tuple(bars))


def plot_slices(row: MetricRow, slice_name: str) -> ForestPlot:
    """Plot the worst slices of `row` under `slice_name`."""
    estimates = slices.estimate_worst_slices(row, slice_name)
    intervals = [(names.format_slice_value(estimate.slice[1], row.escape), estimate.interval) for estimate in estimates]
    plot = _plot_intervals(row, intervals, slice_name)
    notes = _build_slice_notes(row, slice_name, estimates)
    bars = tuple(replace(bar, note=note) for bar, note in zip(plot.bars, notes, strict=True))
    footnote = (
        "Beside each name is its number of cases. The intervals are widened for "
        f"{format_percent(row.estimate.level)} simultaneous confidence."
    )
    if any(decision.rule.per == slice_name for decision in row.decisions):
        footnote += " A slice meets a rule on its own, narrower interval, so one that meets it may cross the line here."
    slice_count = slices.count_slices(row)[slice_name]
    if slice_count > len(estimates):
        footnote += f" These are {len(estimates)} of {slice_count:,} slices, and --json lists them all."
    order = "worst" if row.is_directed else "lowest"
    heading = f"By {row.escape(slice_name)}, {order} first{caveats.format_guarantee_suffix(row.estimate)}"
    return ForestPlot(heading, replace(plot, bars=bars), footnote)


def _build_slice_notes(row: MetricRow, slice_name: str, estimates: Sequence[Estimate]) -> list[str]:
    """Return for each of `estimates` its number of cases, and the `per` rules that it does not pass."""
    notes = {estimate.slice: f"{estimate.summary.cases:,}" for estimate in estimates}
    for decision in row.decisions:
        if decision.rule.per != slice_name:
            continue
        for estimate, state in decision.slices:
            if state is not State.PASS and estimate.slice in notes:
                outcome = "fails" if state is State.FAIL else "undecided on"
                notes[estimate.slice] += f" · {outcome} {row.escape(decision.rule.id)}"
    return list(notes.values())


def _plot_intervals(row: MetricRow, intervals: Sequence[tuple[str, Interval]], per: str | None = None) -> IntervalPlot:
    """Plot labelled `intervals` on the scale of `row`, with the thresholds of its rules whose `per` key is `per`."""
    number_format, is_change = row.number_format, row.estimate.is_change
    rule_ids_by_value: dict[float, list[str]] = {0.0: []} if is_change else {}
    for decision in row.decisions:
        if decision.rule.per == per:
            for threshold in get_thresholds(decision.rule):
                rule_ids_by_value.setdefault(threshold + 0.0, []).append(decision.rule.id)
    values = list(rule_ids_by_value)
    for _, interval in intervals:
        values += filter(math.isfinite, (interval.lower, interval.estimate or interval.lower, interval.upper))
    low, high = _choose_axis_range(row.estimate, values)
    bars = (
        IntervalBar(
            label=label,
            text=number_format.format_interval(interval),
            left=scale_position(interval.lower, low, high),
            right=scale_position(interval.upper, low, high),
            dot=None if interval.estimate is None else scale_position(interval.estimate, low, high),
            trend=row.classify_trend(interval),
            is_unbounded=interval.upper > high,
        )
        for label, interval in intervals
    )
    lines = (
        ReferenceLine(
            position=scale_position(value, low, high),
            label=number_format.format_threshold(value),
            rule_ids=", ".join(rule_ids),
            is_zero=is_change and value == 0,
        )
        for value, rule_ids in sorted(rule_ids_by_value.items())
    )
    return IntervalPlot(tuple(bars), tuple(lines), (number_format.format_value(low), number_format.format_value(high)))


def _choose_axis_range(estimate: Estimate, values: Sequence[float]) -> tuple[float, float]:
    """Return a padded range around `values`, within what the quantity of `estimate` can be."""
    quantity = estimate.quantity
    padding = (max(values) - min(values)) / 10 or max(quantity.width, *values) / 10
    low, high = min(values) - padding, max(values) + padding
    if quantity.is_amount:
        return max(low, -1.0 if estimate.is_change else 0.0), high
    if estimate.is_change:
        return low, high
    return max(low, quantity.low), min(high, quantity.high)


def build_histogram(row: MetricRow, changes: FrequencyTable) -> list[HistogramBin]:
    """Return the bins of per-case `changes`, whose values are the bins' outer edges. An amount's are in its unit."""
    quantity = row.estimate.quantity
    number_format = NumberFormat.from_criterion(quantity, is_change=not quantity.is_amount, escape=row.escape)
    number_format = replace(number_format, is_signed=True)
    bin_width = float(abs(changes.values).max(initial=0)) / SPREAD_BINS
    bins = []
    for outer_edge, count in zip(changes.values.tolist(), changes.counts.tolist(), strict=True):
        if outer_edge == 0:
            label = "no change"
        elif quantity.kind is CriterionKind.PASS_FAIL and not row.estimate.summary.has_trials:
            label = "pass to fail" if outer_edge < 0 else "fail to pass"
        else:
            inner_edge = math.copysign(bin_width, outer_edge) * (round(abs(outer_edge) / bin_width) - 1)
            label = " to ".join(map(number_format.format_value, sorted((outer_edge, inner_edge))))
        trend = "same" if outer_edge == 0 else row.get_direction_word(outer_edge > 0)
        bins.append(HistogramBin(label, round(count), round(100 * count / float(changes.counts.max()), 1), trend))
    return bins
