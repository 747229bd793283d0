"""From trials to cases. A case is one observation, however many trials it has."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import polars as pl

from oloproof.analysis.bounds import BoundedValue
from oloproof.errors import InputError
from oloproof.model.criterion import Criterion, CriterionKind
from oloproof.model.preference import BASELINE_FIRST, CANDIDATE_FIRST
from oloproof.safe_text import quote_text

col = pl.col
_PREFERENCE_COLUMNS = ("first_value", "second_value", "order", "is_longer")
SCORE_COLUMNS = ("value", "scored", "passes", "fails", "noise", "planned", *_PREFERENCE_COLUMNS, "predicted")
"""The columns of a case that differ between runs. A plain score without trials has only `value`."""


def reduce_trials(trials: pl.LazyFrame, criterion: Criterion) -> pl.LazyFrame:
    """Return one row per `case_id` of `trials`, with `SCORE_COLUMNS` and the case's other columns.

    `value` is the mean of the scored trials and `noise` their variance. The others count the trials that are scored, at
    the top of the scale, at its bottom, and in all. `predicted` becomes a list.
    """
    value = col("value")
    # Values are summed as integers, so that neither the order nor the number of equal trials changes a mean's last bit.
    resolution = 10.0 ** (13 - math.ceil(math.log10(max(abs(criterion.low), abs(criterion.high), 1e-200))))
    outcomes = {name: outcome.cast(pl.Int32) for name, outcome in _classify_trial(value, criterion).items()}
    cases = (
        trials.with_columns(scaled=(value * resolution).round().cast(pl.Int64), **outcomes)
        .group_by("case_id")
        .agg(
            pl.exclude("value", "scaled", "predicted", *outcomes).first(),
            col("^predicted$"),
            col("scaled", *outcomes).sum(),
            minimum=value.min(),
            maximum=value.max(),
            noise=value.var(),
            planned=pl.len().cast(pl.Int32),
        )
    )
    mean = (
        pl.when(col("minimum") == col("maximum"))
        .then("minimum")
        .when(col("scored") > 0)
        .then(col("scaled") / (col("scored") * resolution))
    )
    return cases.with_columns(value=mean).drop("scaled", "minimum", "maximum")


def reduce_orders(judgments: pl.LazyFrame) -> pl.LazyFrame:
    """Return one trial for each case of a preference and each order that it was judged in, if trials name an order.

    Repeats in one order are averaged, and are missing if any is, or names no order. `first_value` and `second_value`
    are the case's values with the candidate shown first and second. If no case has both, `order` is 1 or 0 for its one.
    """
    value, is_first = col("value"), col("trial").str.starts_with(CANDIDATE_FIRST)
    has_order = is_first | col("trial").str.starts_with(BASELINE_FIRST)
    if not judgments.select(has_order.any()).collect().item():
        return judgments
    orders = judgments.with_columns(trial=is_first, value=pl.when(has_order).then(value)).group_by("case_id", "trial")
    trials = orders.agg(pl.exclude("value").first(), value=pl.when(~value.has_nulls()).then(value.sort().mean()))
    return trials.with_columns(
        first_value=pl.when("trial").then(value).max().over("case_id"),
        second_value=pl.when(~col("trial")).then(value).max().over("case_id"),
        order=pl.when(col("case_id").n_unique() == pl.len()).then(col("trial").cast(pl.Float64)),
        trial=pl.when("trial").then(pl.lit(CANDIDATE_FIRST)).otherwise(pl.lit(BASELINE_FIRST)),
    )


def _classify_trial(value: pl.Expr, criterion: Criterion) -> dict[str, pl.Expr]:
    return {"scored": value.is_not_null(), "passes": value == criterion.high, "fails": value == criterion.low}


@dataclass(frozen=True)
class ScoreColumns:
    """Expressions over one run's `SCORE_COLUMNS`, in a frame that has one row per case and names them with `prefix`.

    A case for which the run has no row counts as unscored. `reducer` is always `mean`, `pass^K` or `pass@K`.
    """

    criterion: Criterion
    """For an amount, `criterion.high` is the bound on a missing value."""
    trial_count: int = 1
    """The largest number of trials that a case should have."""
    has_trial_counts: bool = False
    """If true, each case should have as many trials as its `planned` column says, and otherwise `trial_count`."""
    prefix: str = ""

    @property
    def value(self) -> pl.Expr:
        return col(f"{self.prefix}value")

    @property
    def noise(self) -> pl.Expr:
        return col(f"{self.prefix}noise")

    @property
    def is_flaky(self) -> pl.Expr:
        """Whether a case has both a trial that passes and one that fails."""
        return (self.count_trials("passes") > 0) & (self.count_trials("fails") > 0) & (not self.criterion.is_amount)

    @property
    def is_graded(self) -> pl.Expr:
        """Whether a case has a trial that is neither a pass nor a fail."""
        return self.count_trials("passes") + self.count_trials("fails") < self.count_trials("scored")

    def with_high(self, high: float) -> "ScoreColumns":
        return replace(self, criterion=replace(self.criterion, high=high))

    def count_trials(self, outcome: str) -> pl.Expr:
        """Return the number of each case's trials whose `outcome` is `scored`, `passes` or `fails`."""
        if self.trial_count > 1:
            return col(self.prefix + outcome).cast(pl.Int32).fill_null(0)
        return _classify_trial(self.value, self.criterion)[outcome].cast(pl.Int32).fill_null(0)

    def get_max_expected(self, reducer: str) -> int:
        """Return the largest number of trials that any case needs for its value under `reducer` to be known."""
        return max(self.trial_count, _parse_k(reducer) or 1)

    def count_expected_trials(self, reducer: str) -> pl.Expr:
        """Return the number of trials that each case needs for its value under `reducer` to be known."""
        if not self.has_trial_counts:
            return pl.lit(self.get_max_expected(reducer))
        return col(f"{self.prefix}planned").fill_null(self.trial_count).clip(lower_bound=_parse_k(reducer) or 1)

    def count_missing_trials(self, reducer: str) -> pl.Expr:
        return self.count_expected_trials(reducer) - self.count_trials("scored")

    def bound_value(self, reducer: str) -> BoundedValue:
        """Return each case's value under `reducer`, bounded by taking its missing trials at their worst and best."""
        scale = Criterion("", self.criterion.kind, self.criterion.low, self.criterion.high)
        return replace(self, criterion=scale)._build_bounds(reducer)

    @lru_cache(maxsize=64)  # noqa: B019
    def _build_bounds(self, reducer: str) -> BoundedValue:
        """Building the expressions takes longer than running them on a small suite, and criteria share scales."""
        max_expected, expected = self.get_max_expected(reducer), self.count_expected_trials(reducer)
        missing = self.count_missing_trials(reducer)
        unseen = missing / expected if max_expected > 1 else self.value.is_null().cast(pl.Float64)
        if reducer == "mean":
            return BoundedValue.from_value(self.value, self.criterion.low, self.criterion.high, unseen)
        # pass^K is the probability that K trials all pass, and pass@K the complement of the probability that all fail.
        needs_all = "^" in reducer
        k = expected if _parse_k(reducer) is None else pl.lit(_parse_k(reducer))
        matching, scored = self.count_trials("passes" if needs_all else "fails"), self.count_trials("scored")
        observed = pl.when(scored > 0).then(
            _compute_all_match_probability(matching, scored, pl.min_horizontal(k, scored), max_expected)
        )
        least = _compute_all_match_probability(matching, expected, k, max_expected)
        greatest = _compute_all_match_probability(matching + missing, expected, k, max_expected)
        if needs_all:
            return BoundedValue(observed, least, greatest, unseen)
        return BoundedValue(1 - observed, 1 - greatest, 1 - least, unseen)

    def require_reducible(self, cases: pl.DataFrame, reducer: str) -> None:
        """Raise InputError if `reducer` needs verdicts and `cases` has a score between the ends of the scale."""
        if reducer == "mean" or self.criterion.kind is CriterionKind.PASS_FAIL:
            return
        if cases.select(self.is_graded.any()).item():
            is_count = "all" in reducer
            raise InputError(
                f"{'counting failures' if is_count else f'`trials: {reducer}`'} needs verdicts, and "
                f"{quote_text(self.criterion.name)} has scores in between pass and fail. "
                f"Use {'min or max' if is_count else 'the mean'}, or export a verdict.",
                code="verdicts_required",
            )


def _parse_k(reducer: str) -> int | None:
    """Return the K of `pass^K` or `pass@K`, or None for `mean` and where K is `all`."""
    suffix = reducer[len("pass^") :]
    return int(suffix) if suffix.isdigit() else None


def _compute_all_match_probability(matching: pl.Expr, total: pl.Expr, k: pl.Expr, max_total: int) -> pl.Expr:
    """Return C(matching, k) / C(total, k), the probability that `k` of `total` trials are all among the `matching`."""
    log_factorials = pl.lit(pl.Series(np.append(0, np.log(np.arange(1, max_total + 1)).cumsum())))

    def count_log_permutations(trial_count: pl.Expr) -> pl.Expr:
        return log_factorials.gather(trial_count) - log_factorials.gather((trial_count - k).clip(0))

    probability = (count_log_permutations(matching) - count_log_permutations(total)).exp().round_sig_figs(12)
    return pl.when(matching >= k).then(probability).otherwise(0.0)
