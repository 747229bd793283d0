"""The history as one HTML page, with charts for each criterion."""

from oloproof.report.history_data import EMPTY_MESSAGE, HISTORY_LEVEL, TABLE_HEADINGS, HistoryData
from oloproof.report.history_plots import plot_trends
from oloproof.report.number_format import format_percent
from oloproof.report.renderers.templating import render_template

_MAX_RELEASES = 120
"""More intervals than this cannot be told apart in one chart."""
_MAX_CRITERIA = 60


def render_history(history: HistoryData) -> str:
    criteria = list(history.by_criterion.items())
    sections = [
        {
            "name": name,
            "release_count": len(points),
            "points": points[-_MAX_RELEASES:],
            "charts": plot_trends(points[-_MAX_RELEASES:]),
        }
        for name, points in criteria[:_MAX_CRITERIA]
    ]
    return render_template(
        "history.html",
        sections=sections,
        drifts=history.drifts,
        grids=[grid for grid in history.load_grids() if len(grid.labels) > 1],
        unplotted_count=len(criteria) - len(sections),
        headings=TABLE_HEADINGS,
        level=format_percent(HISTORY_LEVEL),
        empty_message=EMPTY_MESSAGE,
    )
