"""Selecting the slices to show. An interval is costly, so only the slices that are shown get one."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, replace

from oloproof.analysis import intervals
from oloproof.model.estimate import Estimate
from oloproof.model.summary import SampleSummary
from oloproof.report.messages import caveats, names
from oloproof.report.metric_row import MetricRow
from oloproof.safe_text import format_count

_MAX_TABLE_ROWS = 10
"""The number of significantly changed slices that get figures. Further ones are only named."""
_MAX_SHOWN_SLICES = 60

_SliceSummary = tuple[str, str, SampleSummary]
"""A slice's name, value and summary."""


@dataclass(frozen=True)
class SliceTable:
    """The slices of one name that changed significantly in the direction `trend`."""

    trend: str
    heading: str
    rows: list[tuple[str, ...]]
    """The header, then a row for each of the worst slices."""
    overflow: str
    """A sentence that names the remaining slices, or an empty string."""


def count_slices(row: MetricRow) -> Counter[str]:
    """Return the number of slices of `row` under each slice name."""
    return Counter(name for name, _, _ in row.estimate.summary.slices)


def build_slice_tables(row: MetricRow) -> list[SliceTable]:
    """Return a table of `row.worse_slices` for each slice name and direction."""
    estimates_by_table: dict[tuple[str, str], list[Estimate]] = defaultdict(list)
    for estimate in row.worse_slices:
        estimates_by_table[estimate.slice[0], row.classify_trend(estimate.interval)].append(estimate)
    return [_build_table(row, name, trend, estimates) for (name, trend), estimates in estimates_by_table.items()]


def _build_table(row: MetricRow, slice_name: str, trend: str, estimates: list[Estimate]) -> SliceTable:
    number_format = row.number_format
    interval_heading = "interval" + caveats.format_guarantee_suffix(row.estimate)
    rows: list[tuple[str, ...]] = [(row.escape(slice_name), "change", interval_heading, "size")]
    rows += [
        (
            names.format_slice_value(estimate.slice[1], row.escape),
            number_format.format_estimate(estimate.interval),
            number_format.format_bounds(estimate.interval),
            names.format_sample_size(estimate.summary.cases, estimate.summary.groups),
        )
        for estimate in estimates[:_MAX_TABLE_ROWS]
    ]
    remaining = [
        names.format_slice_value(estimate.slice[1], row.escape)
        for estimate in estimates[_MAX_TABLE_ROWS:_MAX_SHOWN_SLICES]
    ]
    if len(estimates) > _MAX_SHOWN_SLICES:
        remaining.append(f"and {len(estimates) - _MAX_SHOWN_SLICES:,} more that --json lists")
    total = format_count(count_slices(row)[slice_name], "slice")
    heading = f"Significantly {trend} on {row.name}: {len(estimates):,} of {total} by {row.escape(slice_name)}"
    return SliceTable(trend, heading, rows, f"Also {trend}: {', '.join(remaining)}." if remaining else "")


def estimate_worst_slices(row: MetricRow, slice_name: str) -> list[Estimate]:
    """Return simultaneous intervals for the worst slices under `slice_name`, worst first.

    If there are too many to show, those that are significantly worse are the last to be left out.
    """

    def get_quality(part: _SliceSummary) -> float:
        mean = part[2].mean
        if mean is None:
            return -math.inf
        return -mean if row.lower_is_better else mean

    significant_slices = {estimate.slice for estimate in row.worse_slices}
    parts = [part for part in row.estimate.summary.slices if part[0] == slice_name]
    parts.sort(key=lambda part: (part[:2] not in significant_slices, get_quality(part)))
    summary = replace(row.estimate.summary, slices=tuple(sorted(parts[:_MAX_SHOWN_SLICES], key=get_quality)))
    level = intervals.get_slice_level(row.estimate, slice_name)
    return intervals.estimate_slices(replace(row.estimate, summary=summary, level=level), simultaneous=False)
