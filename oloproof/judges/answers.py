"""Frames of answers. An answer is one trial of one case, identified by `case_id` and `trial`."""

import hashlib

import polars as pl

from oloproof.analysis.trials import reduce_orders
from oloproof.model.run import Run
from oloproof.store import runs
from oloproof.store.labels import ANSWER

col = pl.col


def load_trials(run: Run, criterion_name: str) -> pl.DataFrame:
    """Return `case_id`, `trial` and `value` of every row of `run` under one criterion. `trial` may be all null.

    A preference has one row per case, with the mean of its orders, which is null if any of them is.
    """
    trial = col("trial") if "trial" in run.columns else pl.lit(None, pl.String).alias("trial")
    rows = runs.scan_run(run).filter(criterion=criterion_name).select("case_id", trial, "value")
    if not run.criteria[criterion_name].is_preference or "trial" not in run.columns:
        return rows.collect()
    complete_mean = pl.when(~col("value").has_nulls()).then(col("value").sort().mean())
    cases = reduce_orders(rows).group_by("case_id").agg(value=complete_mean)
    return cases.select("case_id", pl.lit(None, pl.String).alias("trial"), "value").collect()


def load_longer_sides(run: Run, criterion_name: str) -> pl.DataFrame:
    """Return each `case_id` of a preference with `longer`, which is null if unknown or if its judgments differ."""
    longer = col("longer").cast(pl.String) if "longer" in run.columns else pl.lit(None, pl.String).alias("longer")
    rows = runs.scan_run(run).filter(criterion=criterion_name).select("case_id", longer)
    sides = col("longer").drop_nulls()
    return rows.group_by("case_id").agg(longer=pl.when(sides.n_unique() == 1).then(sides.first())).collect()


def has_trials(rows: pl.DataFrame) -> bool:
    return rows["trial"].count() > 0


def select_first_trials(trials: pl.DataFrame) -> pl.DataFrame:
    """Return the row to label for each case: its first scored trial, a choice that is independent of the score."""
    if not has_trials(trials):
        return trials
    return trials.sort(col("value").is_null(), "trial", nulls_last=True).unique("case_id", keep="first")


def digest_rows(rows: pl.DataFrame) -> str:
    """Return a digest of the text columns and `value` of `rows`, independent of row order and platform.

    The judges file stores these digests, so the algorithm is part of its format.
    """
    sorted_rows = rows.sort(pl.all())
    texts = sorted_rows.select(pl.exclude("value").cast(pl.String).fill_null("").str.join("\0")).row(0)
    values = (sorted_rows["value"].fill_null(float("inf")).round_sig_figs(12) + 0.0).to_numpy().astype("<f8")
    return hashlib.sha256("\1".join(texts).encode() + values.tobytes()).hexdigest()[:16]


def join_judge_values(labels: pl.DataFrame, trials: pl.DataFrame) -> pl.DataFrame:
    """Add `judge` to `labels`: the value of the labelled trial, or the case's mean if the label names no trial."""
    if not has_trials(trials):
        return labels.join(trials.select("case_id", judge="value"), on="case_id")
    case_means = trials.group_by("case_id").agg(col("value").sort().mean())
    values = pl.concat([trials.drop_nulls("trial"), case_means], how="diagonal")
    return labels.join(values.rename({"value": "judge"}), on=ANSWER, nulls_equal=True)


def build_answers(labels: pl.DataFrame, trials: pl.DataFrame) -> pl.DataFrame:
    """Return one row for each answer (one trial of one case) in `labels`, and one for every other case in `trials`.

    An unlabelled case is represented by its first scored trial. The columns are `case_id`, `trial`, `judge` (the
    judge's value), `people` (the mean of the labels) and `drawn` (whether the answer was sampled for labelling).
    """
    human_values = labels.select(*ANSWER, people="value")
    if human_values["case_id"].hash().n_unique() < human_values.height:
        human_values = human_values.sort("people").group_by(ANSWER).agg(col("people").mean())
    drawn = join_judge_values(human_values, trials).with_columns(drawn=True)
    if drawn.height == trials.height and not has_trials(trials):
        return drawn
    not_drawn = select_first_trials(trials).join(drawn, on="case_id", how="anti").rename({"value": "judge"})
    return pl.concat([drawn, not_drawn.with_columns(drawn=False)], how="diagonal")
