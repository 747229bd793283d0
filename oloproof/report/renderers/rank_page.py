"""A ranking as one HTML page: each run's range of ranks, and the criterion against each amount."""

from oloproof.report import rank_plots
from oloproof.report.messages.ranks import build_headline, list_notes
from oloproof.report.rank_data import RankData
from oloproof.report.renderers.templating import render_template
from oloproof.safe_text import escape_controls

_MAX_SCATTER_PLOTS = 4


def render_ranks(ranks: RankData) -> str:
    amounts = rank_plots.list_shared_amounts(ranks)
    scatter_plots = [rank_plots.plot_against_amount(ranks, amount) for amount in amounts[:_MAX_SCATTER_PLOTS]]
    return render_template(
        "ranks.html",
        ranks=ranks,
        headline=build_headline(ranks, escape_controls),
        notes=list_notes(ranks, escape_controls),
        rank_ranges=rank_plots.plot_rank_ranges(ranks),
        scatter_plots=scatter_plots,
        unplotted_count=len(amounts) - len(scatter_plots),
    )
