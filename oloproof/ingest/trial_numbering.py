"""Numbering of the trials of an export, by the tool's index or else by order, and detection of retries."""

import polars as pl

from oloproof import limits
from oloproof.errors import InputError
from oloproof.ingest.export_rows import has_duplicate_keys
from oloproof.safe_text import format_count

col = pl.col
MAX_PLANNED_TRIALS = 10_000
_CASE_KEY = ["criterion", "case"]
_TRIAL_KEY = ["criterion", "case", "trial"]
_TEST_KEY = ["criterion", "case", "part"]


def number_trials(rows: pl.DataFrame, attempts: pl.DataFrame, criteria: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """Return the `rows` that are not retries, with their `case`, `trial` (from 1) and `planned` count, and notes.

    `rows` has `criterion`, `attempt` and `value`. If any of their attempts lacks the tool's trial index, all are
    numbered in order of `age` and `attempt`.
    """
    unindexed_attempts = attempts["attempt"].filter(attempts["trial"].is_null())
    if not rows["attempt"].is_in(unindexed_attempts.implode()).any():
        return rows.join(attempts.select("attempt", "case", "trial", "planned"), on="attempt"), []
    # The join keeps the oldest attempt first, so a running count is the trial number.
    oldest_first = attempts.select("attempt", "case", "part", "planned", "age").sort("age", "attempt").drop("age")
    rows = oldest_first.join(rows, on="attempt", maintain_order="left")
    return _drop_retries(rows.with_columns(trial=col("attempt").cum_count().over(_TEST_KEY)), criteria)


def _drop_retries(rows: pl.DataFrame, criteria: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """Drop the rows past the usual trial count of their criterion, unless they are evidently trials.

    A case with more rows than the others was retried, or else the others lost trials. Only scores can show which,
    and amounts follow the scores.
    """
    rows = rows.join(_find_usual_trial_counts(rows), on="criterion")
    is_extra = col("trial") > col("usual_count")
    score_criteria = criteria.filter(col("unit").is_null())["criterion"]
    extra_rows = rows.filter(is_extra, col("criterion").is_in(score_criteria.implode()))
    usual_rows = rows.filter(~is_extra)
    retried_count = extra_rows["case"].n_unique()
    if not retried_count:
        return usual_rows, []
    if retried_count > 1 and _has_passing_case(usual_rows.join(extra_rows, on=_TEST_KEY, how="semi"), criteria):
        return rows, []
    crashes = extra_rows.filter(col("value").is_null()).select(*_TEST_KEY, trial="usual_count", has_crash=True).unique()
    usual_rows = usual_rows.join(crashes, on=[*_TEST_KEY, "trial"], how="left")
    note = (
        f"{format_count(retried_count, 'case')} ran more often than the others. The extra runs are taken as retries: "
        "the first result counts, unless a retry has no score, which makes it missing."
    )
    return usual_rows.with_columns(value=pl.when(col("has_crash").is_null()).then("value")), [note]


def _find_usual_trial_counts(rows: pl.DataFrame) -> pl.DataFrame:
    """Return the `usual_count` of each criterion, which is at least its planned count.

    Mistaking lost trials for retries would hide them, so it is the highest count that more than one case and more
    than a tenth of the cases reach.
    """
    # Each test has one row for each trial up to its count, so the rows of a trial count the tests that reach it.
    reach = rows.lazy().group_by("criterion", "trial").agg(col("planned").max(), test_count=pl.len()).collect()
    total = col("test_count").max()
    max_outliers = pl.min_horizontal((total // 10).clip(1), (total - 1) // 2)
    highest_reached = col("trial").filter(col("test_count") > max_outliers).max()
    usual_count = pl.max_horizontal(highest_reached, col("planned").max()).cast(rows.schema["trial"])
    return reach.group_by("criterion").agg(usual_count=usual_count)


def _has_passing_case(rows: pl.DataFrame, criteria: pl.DataFrame) -> bool:
    """Return whether a case in `rows` gave no reason for a retry: it passed every verdict, or has only top scores."""
    is_decisive = col("is_verdict") | ~col("is_verdict").any()
    passed = (col("value").is_not_null() & ((col("value") == col("high")) | ~is_decisive)).all()
    rows = rows.join(criteria.select("criterion", "is_verdict", "high"), on="criterion")
    return bool(rows.group_by("case").agg(passed=passed)["passed"].any())


def complete_trials(rows: pl.DataFrame, criteria: pl.DataFrame, details: list[str], origin: str) -> pl.DataFrame:
    """Return one `value` for each criterion, case and trial in `rows`, and a null for each absent planned trial.

    `rows` is from `number_trials`. The result is sorted, and its `attempt` is the first attempt of the case. It has
    no `trial` column if no case has more than one trial. The columns `details` are kept.
    """
    plans = rows.lazy().filter(col("planned") > 1).group_by(_CASE_KEY).agg(col("planned").max()).collect()
    if plans["planned"].cast(pl.Int64).sum() > limits.ROWS:
        raise InputError(
            f"{origin}: plans over the limit of {limits.ROWS:,} rows. Export fewer cases or metrics.",
            code="limit_exceeded",
        )
    trials = rows.select(*_CASE_KEY, col("trial").cast(pl.Int64), "value", *details).sort(_TRIAL_KEY)
    if has_duplicate_keys(trials, _TRIAL_KEY):
        # Tests that share a case id are parts of one trial, which passes only if they all do.
        trials = trials.join(criteria.select("criterion", "is_verdict"), on="criterion", maintain_order="left")
        value = pl.when(col("is_verdict").first()).then(col("value").min()).otherwise(col("value").sort().mean())
        trials = trials.group_by(_TRIAL_KEY, maintain_order=True).agg(
            col(details).min(), value=pl.when(~col("value").has_nulls()).then(value)
        )
    if plans.height:
        planned = plans.lazy().select(*_CASE_KEY, trial=pl.int_ranges(1, col("planned") + 1)).explode("trial")
        absent = planned.join(trials.lazy(), on=_TRIAL_KEY, how="anti").collect()
        if absent.height:
            trials = pl.concat([trials, absent], how="diagonal").sort(_TRIAL_KEY)
    if not has_duplicate_keys(trials, _CASE_KEY):
        trials = trials.drop("trial")
    return trials.rename({"case": "attempt"})
