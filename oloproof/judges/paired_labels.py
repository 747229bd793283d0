"""The labels of a sample that was drawn for the change between two runs, and the change that they imply."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from oloproof.analysis import clusters
from oloproof.analysis.bounds import BoundedValue
from oloproof.analysis.value_arrays import ValueArrays
from oloproof.judges.answers import select_first_trials
from oloproof.judges.label_repository import LabelRepository
from oloproof.model.criterion import Criterion
from oloproof.model.run import RunImport
from oloproof.model.summary import SampleSummary
from oloproof.stats.label_correction import Weighting

col = pl.col


@dataclass(frozen=True)
class PairedDraw:
    """A draw of `size` cases at `rate` from the two runs `run_ids`, which are sorted. Labels store it as text."""

    run_ids: tuple[str, ...]
    seed: int
    size: int
    weighting: Weighting
    rate: float

    def encode(self) -> str:
        values = (
            *self.run_ids,
            self.seed,
            self.size,
            self.weighting.judge_weight,
            self.weighting.oversampling,
            self.rate,
        )
        return " ".join(map(str, values))

    @classmethod
    def decode(cls, text: str) -> "PairedDraw":
        *run_ids, seed, size, judge_weight, oversampling, rate = text.split()
        return cls(tuple(run_ids), int(seed), int(size), Weighting(float(judge_weight), int(oversampling)), float(rate))


def load_judge_changes(repository: LabelRepository, runs: Sequence[RunImport], criterion: Criterion) -> pl.DataFrame:
    """Return each shared case's `judge_0` and `judge_1`, and their `change` from -1 to 1, or 0 if one is null."""
    before, after = (
        select_first_trials(repository.load_trials(run, criterion.name)).select(
            "case_id", col("value").alias(f"judge_{index}")
        )
        for index, run in enumerate(runs)
    )
    change = ((col("judge_1") - col("judge_0")) / criterion.width).fill_null(0.0)
    return before.join(after, on="case_id").with_columns(change=change)


def find_paired_labels(
    repository: LabelRepository, runs: Sequence[RunImport], criterion: Criterion
) -> tuple[PairedDraw, pl.DataFrame] | None:
    """Return the largest draw on the two `runs`, and a row for every shared case; None if there is no such draw.

    The columns are those of `load_judge_changes`, `people_0`, `people_1`, `is_drawn`, `is_extra` and `is_identical`.
    Both of an identical case's labels are at the bottom of the scale, since only their difference matters.
    """
    labels = [repository.stored_labels.get((run.id, criterion.name)) for run in runs]
    if labels[0] is None or labels[1] is None:
        return None
    # A label that was copied to a regraded run was drawn by another judge's scores.
    own_labels = pl.concat([labels[0], labels[1]]).filter(col("copied_from").is_null())
    draws = [PairedDraw.decode(text) for text in own_labels["paired_draw"].drop_nulls().unique().sort()]
    draws = [draw for draw in draws if draw.run_ids == tuple(sorted(run.id for run in runs))]
    if not draws:
        return None
    draw = max(draws, key=lambda draw: draw.size)
    drawn = own_labels.filter(paired_draw=draw.encode()).group_by("case_id").agg(col("is_extra", "is_identical").any())
    rows = load_judge_changes(repository, runs, criterion).join(drawn, on="case_id", how="left")
    for index, run_labels in enumerate((labels[0], labels[1])):
        values = run_labels.filter("blind").group_by("case_id").agg(col("value").sort().mean())
        people = pl.when("is_identical").then(criterion.low).otherwise("value").alias(f"people_{index}")
        rows = rows.join(values, on="case_id", how="left").with_columns(people).drop("value")
    return draw, rows.with_columns(is_drawn=col("is_extra").is_not_null())


def summarize_corrected(rows: pl.DataFrame, draw: PairedDraw, criterion: Criterion) -> SampleSummary:
    """Summarize the corrected change of `rows`, in the units of `criterion`. A missing label is at its worst."""
    before, after = (BoundedValue.from_value(col(f"people_{index}"), criterion.low, criterion.high) for index in (0, 1))
    changes = rows.select("change", col("is_drawn").cast(pl.Float64), **vars((after - before) / criterion.width))
    judge_changes, is_drawn = changes["change"].to_numpy(), changes["is_drawn"].to_numpy()
    corrected = {
        name: criterion.width
        * draw.weighting.correct_changes(judge_changes, changes[name].to_numpy(), is_drawn, draw.rate)
        for name in ("value", "floor", "ceiling")
    }
    values = pl.DataFrame(corrected, nan_to_null=True).with_columns(unseen=changes["unseen"] * changes["is_drawn"])
    bound = criterion.width * draw.weighting.compute_bound(draw.rate)
    return clusters.summarize_bounded(
        ValueArrays.from_rows(values, BoundedValue(*map(col, values.columns))), -bound, bound
    )
