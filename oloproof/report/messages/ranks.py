"""The sentences and the table of a ranking."""

from collections import Counter

from oloproof.model.ranked_run import RankedRun
from oloproof.report.messages import caveats, names
from oloproof.report.number_format import Escape, NumberFormat, format_percent
from oloproof.report.rank_data import RankData
from oloproof.safe_text import format_count


def format_rank_range(ranked: RankedRun) -> str:
    if ranked.best_rank == ranked.worst_rank:
        return str(ranked.best_rank)
    return f"{ranked.best_rank} to {ranked.worst_rank}"


def list_named_runs(ranks: RankData, escape: Escape) -> list[tuple[str, RankedRun]]:
    """Return each run with its display name, which includes its id if another run has the same name."""
    name_counts = Counter(ranked.run.name for ranked in ranks.runs)
    return [
        (escape(ranked.run.name) + (f" ({ranked.run.id})" if name_counts[ranked.run.name] > 1 else ""), ranked)
        for ranked in ranks.runs
    ]


def build_headline(ranks: RankData, escape: Escape) -> str:
    best = f"the {'best' if ranks.is_directed else 'highest'} on {escape(ranks.criterion.name)}"
    contenders = [
        f"{name} (with gaps)" if ranked.missing else name
        for name, ranked in list_named_runs(ranks, escape)
        if ranked.best_rank == 1
    ]
    run_count = len(ranks.runs)
    if len(contenders) == 1 and ranks.runs[0].worst_rank == 1:
        text = f"{contenders[0]} is {best}, ahead of every other run by more than chance explains"
    elif len(contenders) == 1:
        text = f"Only {contenders[0]} could be {best}, but its lead over every other run is not established"
    elif len(contenders) == run_count:
        text = f"These cases cannot tell which of the {run_count} runs is {best}"
    else:
        text = f"{len(contenders)} of the {run_count} runs could be {best}: {names.join_names(contenders)}"
    return f"{text}{caveats.format_guarantee_suffix(ranks.one_pair)}."


def build_table(ranks: RankData, escape: Escape) -> list[list[str]]:
    """Return the header and a row for each run. The columns on missing values appear only if a run has some."""
    number_format = NumberFormat.from_criterion(ranks.criterion, escape=escape)
    has_missing_values = any(ranked.missing for ranked in ranks.runs)
    rows = [["Rank", "Run", "Mean"]]
    if has_missing_values:
        rows[0] += ["Cases with gaps", "Mean at worst"]
    for name, ranked in list_named_runs(ranks, escape):
        cells = [format_rank_range(ranked), name, number_format.format_value(ranked.estimate)]
        if has_missing_values:
            cells += [f"{ranked.missing:,}", number_format.format_value(ranked.at_worst)]
        rows.append(cells)
    return rows


def list_notes(ranks: RankData, escape: Escape) -> list[str]:
    """Return the paragraphs that say how to read the table, and what to do next."""
    summary, has_assumption = ranks.one_pair.summary, bool(caveats.describe_assumption(ranks.one_pair))
    if ranks.is_directed:
        direction = f"{'Lower' if ranks.lower_is_better else 'Higher'} is better."
    else:
        direction = "Rank 1 is the highest. If lower is better, give --policy a rule with direction: max."
    notes = [
        f"{direction} Each range holds the ranks that the run could truly have, from "
        f"{names.format_sample_size(summary.cases, summary.groups)}. The ranges "
        f"{'aim for' if has_assumption else 'have'} {format_percent(ranks.level)} simultaneous confidence."
    ]
    if incomplete_count := sum(ranked.missing > 0 for ranked in ranks.runs):
        notes.append(
            f"{format_count(incomplete_count, 'run has', 'runs have')} gaps: cases or trials with no value. A gap "
            "could hold anything, so it widens the ranges, and counts at its worst in the order. "
            "Score those cases again."
        )
    elif any(ranked.best_rank < ranked.worst_rank for ranked in ranks.runs):
        notes.append(f"More {'groups' if summary.groups else 'cases'}, or fewer runs, would narrow the ranges.")
        if summary.groups and not has_assumption:
            notes.append(
                "They leave room for a group unlike these. With unseen_groups: like_these in the policy they "
                "would not, which makes them approximate."
            )
    if ranks.criterion.is_judged:
        notes.append(
            f"The ranks are the judge's ({escape(ranks.criterion.judge_description)}). The command "
            "'oloproof evaluators list' says whether it has been checked against people."
        )
    return [*notes, *caveats.list_assumptions([ranks.one_pair])]
