"""The geometry of the history's charts. Every position is a percentage of the chart, from its top left corner."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from oloproof.report.history_data import HistoryPoint
from oloproof.report.number_format import NumberFormat
from oloproof.report.plots import compute_ticks


@dataclass(frozen=True)
class TrendMarker:
    """One point's vertical interval at `x`, in a column that starts at `left`. `y` is None if it has no estimate."""

    point: HistoryPoint
    left: float
    x: float
    y: float | None
    top: float
    bottom: float
    is_unbounded: bool


@dataclass(frozen=True)
class TrendChart:
    markers: list[TrendMarker]
    ticks: list[tuple[float, str]]
    """The position and label of each horizontal grid line."""


def plot_trends(points: Sequence[HistoryPoint]) -> list[TrendChart]:
    """Return a chart for each stretch of consecutive `points` that share a kind, scale and unit."""

    def get_scale(point: HistoryPoint) -> tuple[object, ...]:
        return point.criterion.kind, point.criterion.low, point.criterion.high, point.criterion.unit

    return [_plot_trend(list(stretch)) for _, stretch in groupby(points, get_scale)]


def _plot_trend(points: Sequence[HistoryPoint]) -> TrendChart:
    ticks = compute_ticks(
        [
            value
            for point in points
            for value in (point.interval.estimate, point.interval.lower, point.interval.upper)
            if value is not None and math.isfinite(value)
        ]
    )
    low, high, column_width = ticks[0], ticks[-1], 100 / len(points)

    def scale_value(value: float) -> float:
        return round(100 * (high - min(value, high)) / (high - low), 2)

    markers = [
        TrendMarker(
            point=point,
            left=round(index * column_width, 2),
            x=round((index + 0.5) * column_width, 2),
            y=None if point.interval.estimate is None else scale_value(point.interval.estimate),
            top=scale_value(point.interval.upper),
            bottom=scale_value(point.interval.lower),
            is_unbounded=math.isinf(point.interval.upper),
        )
        for index, point in enumerate(points)
    ]
    number_format = NumberFormat.from_criterion(points[0].criterion)
    return TrendChart(markers, [(scale_value(tick), number_format.format_threshold(tick)) for tick in ticks])
