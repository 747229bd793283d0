"""Sentences about what main's history says of the cases."""

from collections.abc import Sequence

from oloproof.model.case_history import MIN_HISTORY_RUNS, CaseHistory, Drift
from oloproof.model.criterion import Criterion
from oloproof.model.estimate import Estimate
from oloproof.report.messages import names
from oloproof.report.number_format import Escape, NumberFormat
from oloproof.safe_text import format_count


def format_breaks(history: CaseHistory) -> str:
    """Return a clause such as `3 cases passed in all of the last 10 runs and now fail`."""
    test = history.test
    cases = format_count(test.broken_count, "case")
    counts = sorted({case.runs for case in history.worse if case.status == "broken"}) or [test.run_count]
    run_count = counts[0] if len(counts) == 1 else f"{counts[0]} to {counts[-1]}"
    runs = f"all of the last {run_count} runs" if counts != [1] else "main's only run"
    if history.has_incident:
        runs = f"{run_count} of main's last runs, all but an incident that is over,"
    elif counts[0] < test.run_count:
        runs += f" that scored {'it' if test.broken_count == 1 else 'them'}"
    if not history.is_verdict:
        return f"{cases} now {'scores' if test.broken_count == 1 else 'score'} far worse than in {runs.rstrip(',')}"
    return f"{cases} passed in {runs} and now {'fails' if test.broken_count == 1 else 'fail'}"


def describe_cases(history: CaseHistory, escape: Escape) -> str:
    """Return the broken cases, the number of flaky ones and the fixed cases; empty if no case got worse."""
    test, sentences = history.test, []
    if test.broken_count:
        sentences.append(f"{format_breaks(history)}: {_join_ids(history.broken_ids, test.broken_count, escape)}.")
    if count := history.flaky_failure_count:
        other, verb = "other " if test.broken_count else "", "is" if count == 1 else "are"
        if history.is_verdict:
            sentences.append(f"{format_count(count, f'{other}failure')} {verb} known flaky.")
        else:
            sentences.append(
                f"{format_count(count, f'{other}case')} {verb} a little worse, or no worse than before on main."
            )
    if test.fixed_count and test.broken_count:
        fixed_ids = [case.case_id for case in history.better if case.status == "fixed"]
        sentences.append(
            f"It fixes {format_count(test.fixed_count, 'case')}: {_join_ids(fixed_ids, test.fixed_count, escape)}."
        )
    return " ".join(sentences)


def _join_ids(case_ids: Sequence[str], total_count: int, escape: Escape) -> str:
    return names.join_items([escape(case_id) for case_id in case_ids], total_count)


def format_drift_size(drift: Drift, criterion: Criterion) -> str:
    before, after = (
        NumberFormat.from_criterion(criterion).format_value(mean) for mean in (drift.test.before, drift.test.after)
    )
    return f"from {before} in {format_count(drift.test.run_count, 'reference run')} to {after}"


def describe_drift(drift: Drift, criterion: Criterion, escape: Escape, candidate_label: str = "this change") -> str:
    """Return the size of `drift`, and the merge at which each case broke. The candidate is called `candidate_label`."""
    breaks = [f"{escape(case_id)} ({escape(label or candidate_label)})" for case_id, label in drift.breaks]
    return (
        f"It has gone {format_drift_size(drift, criterion)}, and {format_count(drift.test.broken_count, 'case')} that "
        f"those runs never failed broke since: {names.join_items(breaks, drift.test.broken_count)}."
    )


def describe_history_length(changes: Sequence[Estimate], escape: Escape) -> list[str]:
    """Return a note on how many runs of main `changes` were measured against, if they have a history."""
    names_by_count: dict[int, list[str]] = {}
    for change in changes:
        if history := change.summary.history:
            names_by_count.setdefault(history.test.run_count, []).append(escape(change.criterion.name))
    if not names_by_count:
        return []
    lengths = [
        format_count(count, "run") + (f" for {names.join_names(criterion_names)}" if len(names_by_count) > 1 else "")
        for count, criterion_names in sorted(names_by_count.items(), reverse=True)
    ]
    note = f"History on main: {'; '.join(lengths)}."
    if any(change.summary.history and change.summary.history.untested_run_count for change in changes):
        note += " Runs with another number of trials are not counted."
    if min(names_by_count) < MIN_HISTORY_RUNS:
        note += f" A few broken cases can be told from flaky ones once there are {MIN_HISTORY_RUNS}, and best with 10."
    return [note]
