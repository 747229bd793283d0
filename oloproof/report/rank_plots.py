"""The geometry of a ranking's plots. Every position is a percentage of the plot, from its bottom left corner."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from oloproof.model.criterion import Criterion
from oloproof.report.messages.ranks import format_rank_range, list_named_runs
from oloproof.report.number_format import NumberFormat
from oloproof.report.plots import ForestPlot, IntervalBar, IntervalPlot, compute_ticks, scale_position
from oloproof.report.rank_data import RankData
from oloproof.safe_text import escape_controls


@dataclass(frozen=True)
class ScatterPoint:
    """One run. `number` is its position in the ranked list, from 1."""

    x: float
    y: float
    number: int
    name: str
    amount_text: str
    has_missing_values: bool


@dataclass(frozen=True)
class ScatterPlot:
    """The ranked criterion against one amount. A tick is a position and a label."""

    amount_name: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    points: list[ScatterPoint]


class _Axis:
    """A linear axis with round ticks that span `values` of `criterion`."""

    def __init__(self, values: Sequence[float], criterion: Criterion) -> None:
        tick_values = compute_ticks(values)
        self._low, self._high = tick_values[0], tick_values[-1]
        number_format = NumberFormat.from_criterion(criterion)
        self.ticks = [(self.scale_value(value), number_format.format_threshold(value)) for value in tick_values]

    def scale_value(self, value: float) -> float:
        return round(100 * (value - self._low) / (self._high - self._low), 2)


def plot_rank_ranges(ranks: RankData) -> ForestPlot:
    run_count, format_value = len(ranks.runs), NumberFormat.from_criterion(ranks.criterion).format_value
    bars = (
        IntervalBar(
            label=f"{number}. {name}",
            text=f"rank {format_rank_range(ranked)} · {format_value(ranked.estimate)}",
            left=scale_position(ranked.best_rank, 1, run_count),
            right=scale_position(ranked.worst_rank, 1, run_count),
            dot=scale_position(number, 1, run_count),
            note=f"{ranked.missing:,} with gaps, {format_value(ranked.at_worst)} at worst" if ranked.missing else "",
        )
        for number, (name, ranked) in enumerate(list_named_runs(ranks, escape_controls), 1)
    )
    return ForestPlot(
        heading="The ranks that each run could have",
        plot=IntervalPlot(tuple(bars), (), ("rank 1", f"rank {run_count}")),
        footnote="A dot is the run's place in this list, and its mean is on the right.",
    )


def list_shared_amounts(ranks: RankData) -> list[Criterion]:
    """Return the amounts that at least two runs have, the most common first."""
    run_counts = Counter(amount for ranked in ranks.runs for amount in ranked.amounts)
    return [amount for amount, run_count in run_counts.most_common() if run_count > 1]


def plot_against_amount(ranks: RankData, amount: Criterion) -> ScatterPlot:
    runs = [ranked for ranked in ranks.runs if amount in ranked.amounts]
    x_axis = _Axis([ranked.amounts[amount] for ranked in runs], amount)
    y_axis = _Axis([ranked.at_worst for ranked in runs], ranks.criterion)
    points = [
        ScatterPoint(
            x=x_axis.scale_value(ranked.amounts[amount]),
            y=y_axis.scale_value(ranked.at_worst),
            number=number,
            name=name,
            amount_text=NumberFormat.from_criterion(amount).format_value(ranked.amounts[amount]),
            has_missing_values=ranked.missing > 0,
        )
        for number, (name, ranked) in enumerate(list_named_runs(ranks, escape_controls), 1)
        if amount in ranked.amounts
    ]
    return ScatterPlot(amount.name, x_axis.ticks, y_axis.ticks, points)
