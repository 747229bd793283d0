"""The range of ranks that each run could have, from every pair's interval at a level divided among the pairs.

Every run is measured on the cases of all runs, so leaving a case out cannot improve a run's rank.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import polars as pl

from oloproof import progress
from oloproof.analysis import compatibility, intervals, samples
from oloproof.analysis.case_scores import CaseScores, RunScanner
from oloproof.analysis.estimators import AmountRatio, BoundedMean, choose_cap
from oloproof.analysis.pairing import pair_cases
from oloproof.analysis.trials import SCORE_COLUMNS, ScoreColumns
from oloproof.analysis.value_arrays import ValueArrays, assign_unit_codes, to_arrays
from oloproof.errors import InputError
from oloproof.model.criterion import Criterion
from oloproof.model.estimate import Estimate, Interval
from oloproof.model.metric_spec import IntervalMethod, MetricSpec
from oloproof.model.ranked_run import RankedRun
from oloproof.model.run import Run, RunImport
from oloproof.safe_text import quote_text
from oloproof.stats import saddlepoint
from oloproof.stats.frequency_tables import compute_mean, sum_by_code

col = pl.col


@dataclass(frozen=True)
class AlignedScores:
    """One run's scores, with a row in `cases` for every case of any run. All runs have the same order and groups."""

    cases: pl.DataFrame
    columns: ScoreColumns

    def choose_cap(self, stated_cap: float | None) -> float:
        return choose_cap(self.cases.select(self.columns.value.max()).item() or 0.0, stated_cap)


@dataclass(frozen=True)
class AlignedRun:
    imported: RunImport
    scores: AlignedScores
    amount_means: dict[Criterion, float]
    """The mean of each of the run's amounts, other than the ranked criterion."""


def align_runs(imports: Sequence[RunImport], name: str) -> tuple[Criterion, list[AlignedRun]]:
    """Return the criterion `name` as all `imports` have it, and each run. A case keeps its first stated group."""
    runs = [_load_run(imported, name, imports[0].run) for imported in imports]
    criterion = _find_common_criterion(runs, name)
    all_cases = (
        pl.concat((run.scores.cases.select(col("^(case_id|group)$")) for run in runs), how="diagonal")
        .group_by("case_id")
        .agg(col("^group$").drop_nulls().first(), run_count=pl.len())
    )
    aligned = []
    for index, run in enumerate(runs):
        scores = run.scores.cases.drop("group", strict=False).with_columns(has_row=True)
        cases = all_cases.join(scores, on="case_id", how="left", maintain_order="left")
        if not (cases["has_row"] & (cases["run_count"] > 1)).any():
            raise compatibility.build_no_shared_case_error(run.imported, imports[index - 1])
        columns, scale = replace(run.scores.columns, criterion=criterion), run.scores.columns.criterion
        if criterion.is_amount:
            columns = columns.with_high(scale.high if scale.is_amount else 0.0)
        aligned.append(replace(run, scores=AlignedScores(cases.drop("has_row", "run_count"), columns)))
    return criterion, aligned


def _load_run(imported: RunImport, name: str, first_run: Run) -> AlignedRun:
    """Read the criterion `name`. A case that was edited since `first_run` is another case."""
    progress.set_stage(f"Measuring {imported.origin}")
    scanner, amount_means = RunScanner(imported.run, first_run), {}
    for amount in imported.run.criteria.values():
        if amount.is_amount and amount.name != name:
            values = scanner.scan_criterion(amount.name).cases.select(col("value").drop_nulls()).collect()
            if (mean := compute_mean(values.to_series())) is not None:
                amount_means[amount] = mean
    scores = scanner.scan_criterion(name)
    cases = scores.cases.select(col(f"^(case_id|group|{'|'.join(SCORE_COLUMNS)})$")).collect()
    if "order" in cases and cases["order"].count():
        raise InputError(
            f"{imported.origin} has each case of {quote_text(name)} in one order only, which could decide its rank. "
            "Judge each case in both orders, or use `compare`, which balances them.",
            code="order_not_balanced",
        )
    return AlignedRun(imported, AlignedScores(cases, scores.columns), amount_means)


def _find_common_criterion(runs: Sequence[AlignedRun], name: str) -> Criterion:
    """Check each run against the one that states most about the criterion `name`, since a blank one fits any judge."""

    def is_blank(run: AlignedRun) -> bool:
        return not run.scores.cases["value"].count()

    def keep_criterion(imported: RunImport) -> RunImport:
        return replace(imported, run=replace(imported.run, criteria={name: imported.run.criteria[name]}))

    def compare_with_reference(run: AlignedRun) -> Criterion:
        return compatibility.match_criteria(
            keep_criterion(reference.imported),
            keep_criterion(run.imported),
            lambda run_index, _: is_blank((reference, run)[run_index]),
        ).shared[name]

    reference = min(runs, key=lambda run: (is_blank(run), not run.scores.columns.criterion.direction))
    directions = [compare_with_reference(run).direction for run in runs]
    return replace(reference.imported.run.criteria[name], direction=next(filter(None, directions), None))


def estimate_pair_change(
    first: AlignedScores, second: AlignedScores, level: float, method: IntervalMethod, stated_cap: float | None = None
) -> Estimate:
    """Estimate `second` minus `first` as `compare` does."""
    criterion = first.columns.criterion
    baseline, candidate = (CaseScores(run.cases.lazy(), run.columns) for run in (first, second))
    pair = pair_cases(baseline, candidate, criterion)
    spec = MetricSpec(criterion.name, "change", cap=stated_cap)
    summary = samples.summarize_difference(pair.cases, pair.before, pair.after, spec)
    return intervals.build_estimate(spec, pair.after.criterion, summary, level, method)


def _compute_pair_interval(
    first: AlignedScores, second: AlignedScores, level: float, method: IntervalMethod, stated_cap: float | None
) -> Interval:
    """Return the interval of `estimate_pair_change`. Scores are aligned already, so they need no join."""
    criterion = first.columns.criterion
    if criterion.is_amount:
        return estimate_pair_change(first, second, level, method, stated_cap).interval
    after = replace(second.columns, prefix="after_")
    cases = first.cases.hstack([column.alias(after.prefix + column.name) for column in second.cases])
    changes = ValueArrays.from_rows(cases, after.bound_value("mean") - first.columns.bound_value("mean"))
    summary = BoundedMean(-criterion.width, criterion.width).summarize_sample(changes)
    return intervals.compute_interval(summary, level, method)


class PairScreen:
    """Tells cheaply which of two `runs` is significantly higher at `level`, wherever that is not close."""

    def __init__(
        self, runs: Sequence[AlignedScores], level: float, method: IntervalMethod, stated_cap: float | None = None
    ) -> None:
        cases, criterion = runs[0].cases, runs[0].columns.criterion
        self._tail, self._widths = (1 - level) / 2, [run.columns.criterion.width for run in runs]
        self._caps = [run.choose_cap(stated_cap) for run in runs] if criterion.is_amount else self._widths
        bounds = [run.columns.bound_value("mean") for run in runs]
        by_case = [to_arrays(run.cases, [value.floor, value.unseen]) for run, value in zip(runs, bounds, strict=True)]
        by_unit, largest_size = by_case, 1.0
        is_grouped = "group" in cases and cases["group"].count() > 0
        if is_grouped:
            codes, _ = assign_unit_codes(cases["group"])
            by_unit, largest_size = [sum_by_code(codes, arrays) for arrays in by_case], float(np.bincount(codes).max())
        estimator = AmountRatio() if criterion.is_amount else BoundedMean(-criterion.width, criterion.width)
        self._components = []
        for component in estimator.list_components(method, is_grouped):
            arrays, unit_size = (by_unit, largest_size) if component.is_by_unit else (by_case, 1.0)
            self._components.append((arrays, unit_size if component.has_unseen_unit else None))

    def is_above(self, higher: int, lower: int) -> bool | None:
        """Return whether the run at index `higher` is significantly above that at `lower`, or None if it is close."""
        cap, is_close = max(self._caps[higher], self._caps[lower]), False
        width = max(self._widths[higher], self._widths[lower], cap)
        for arrays, unseen_size in self._components:
            (higher_floors, _), (lower_floors, lower_unseen) = arrays[higher], arrays[lower]
            totals = higher_floors - (lower_floors + width * lower_unseen)
            is_above = saddlepoint.is_above_zero(
                totals, None if unseen_size is None else -cap * unseen_size, self._tail
            )
            if is_above is False:
                return False
            is_close |= is_above is None
        return None if is_close else True


def find_significant_pairs(
    runs: Sequence[AlignedScores], level: float, method: IntervalMethod, stated_cap: float | None = None
) -> list[tuple[int, int]]:
    """Return each pair of indices whose first run is significantly above its second, simultaneously at `level`."""
    progress.set_stage("Ranking")
    pair_level = intervals.divide_level(level, len(runs) * (len(runs) - 1) // 2)
    screen, pairs = PairScreen(runs, pair_level, method, stated_cap), []
    for first, second in combinations(range(len(runs)), 2):
        is_higher, is_lower = screen.is_above(second, first), screen.is_above(first, second)
        if is_higher is None or is_lower is None:
            interval = _compute_pair_interval(runs[first], runs[second], pair_level, method, stated_cap)
            is_higher, is_lower = interval.lower > 0, interval.upper < 0
        if is_higher:
            pairs.append((second, first))
        if is_lower:
            pairs.append((first, second))
    return pairs


def rank_runs(
    runs: Sequence[AlignedRun], lower_is_better: bool, level: float, method: IntervalMethod, stated_cap: float | None
) -> tuple[RankedRun, ...]:
    """Return each run with its range of ranks, ordered by its mean with every missing value at its worst."""
    pairs = np.array(find_significant_pairs([run.scores for run in runs], level, method, stated_cap), int).reshape(
        -1, 2
    )
    above_counts, below_counts = (np.bincount(column, minlength=len(runs)).tolist() for column in pairs.T)
    win_counts, loss_counts = (below_counts, above_counts) if lower_is_better else (above_counts, below_counts)
    high = max(run.scores.columns.criterion.high for run in runs)
    ranked = []
    for run, win_count, loss_count in zip(runs, win_counts, loss_counts, strict=True):
        bounded = run.scores.columns.with_high(high).bound_value("mean")
        values, worst_values, is_incomplete = run.scores.cases.select(
            value=bounded.value,
            worst=bounded.ceiling if lower_is_better else bounded.floor,
            is_incomplete=bounded.unseen > 0,
        )
        ranked.append(
            RankedRun(
                run=run.imported,
                estimate=compute_mean(values.drop_nulls()),
                at_worst=compute_mean(worst_values) or 0.0,
                missing=int(is_incomplete.sum()),
                best_rank=1 + loss_count,
                worst_rank=len(runs) - win_count,
                amounts=run.amount_means,
            )
        )
    sign = 1 if lower_is_better else -1
    return tuple(sorted(ranked, key=lambda entry: (sign * entry.at_worst, entry.missing, entry.run.name)))
