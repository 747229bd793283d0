"""The blind random sample: which cases are drawn, and the token that lets an import repeat the draw."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from oloproof.analysis import sampling_order
from oloproof.judges.answers import select_first_trials
from oloproof.judges.label_repository import LabelRepository
from oloproof.model.run import RunImport
from oloproof.stats.label_correction import Weighting

DRAW_CELL_PATTERN = (
    r"^(?<token>d(?<seed>[0-9]{1,18})-(?<size>[0-9]{1,9})-(?<other_run>[0-9a-f]{16}|one)"
    r"(?:-w(?<judge_weight>[0-9])(?<oversampling>[0-9]))?-[0-9a-f]{6})"
    r"-(?<position>[0-9]{1,9})(?:-(?<skips>s[0-9]{1,9}-[0-9]{1,9}-[0-9a-f]{4}))?$"
)
"""A sheet's `draw` cell: a token and a position, which identify the case even if a spreadsheet reformats its id.

`skips` counts the identical cases that were left off the sheet just before and after this one.
"""
SINGLE_RUN = "one"
"""The `other_run` part of a token if only one run was sampled."""
MAX_SAMPLE_SIZE = 10**9 - 1
MAX_SEED = 10**18 - 1


@dataclass(frozen=True)
class Draw:
    """The parameters of one run's rows on a sheet. `other_run_id` is the run that was sampled together with it."""

    run_id: str
    other_run_id: str | None
    criterion_name: str
    seed: int
    size: int
    uses_other_groups: bool = False
    """Whether the other run is the baseline and has groups, which then take precedence over this run's."""
    weighting: Weighting | None = None
    """None for a uniform draw with every case on the sheet."""
    is_shuffled: bool = False
    """Whether the sheet shows the two answers of a preference as A and B."""

    @property
    def token(self) -> str:
        """The seed, size and other run, with a checksum of all parameters. Exported sheets depend on this format."""
        parameters: list[object] = [self.run_id, self.other_run_id, self.criterion_name, self.seed, self.size]
        if self.uses_other_groups:
            parameters.append(True)
        if self.is_shuffled:
            parameters.append("shuffled")
        weighting = ""
        if self.weighting:
            weighting = f"-w{round(10 * self.weighting.judge_weight)}{self.weighting.oversampling}"
            parameters.append(weighting)
        checksum = hashlib.sha256("\n".join(map(str, parameters)).encode()).hexdigest()[:6]
        other_run = self.other_run_id.removeprefix("run_") if self.other_run_id else SINGLE_RUN
        return f"d{self.seed}-{self.size}-{other_run}{weighting}-{checksum}"


def load_population(repository: LabelRepository, runs: Sequence[RunImport], criterion_name: str) -> pl.DataFrame:
    """Return the `case_id` of each case that all `runs` have, with its `group` in the first run that gives it one."""
    cases = select_first_trials(repository.load_trials(runs[0], criterion_name)).select("case_id")
    for run in runs[1:]:
        cases = cases.join(repository.load_trials(run, criterion_name), on="case_id", how="semi")
    return repository.join_groups(cases, runs, criterion_name)


def draw_sample(population: pl.DataFrame, seed: int, size: int) -> pl.DataFrame:
    """Return `position` (from 1), `case_id` and `group` of `size` cases, and of the rest of the last group."""
    return sampling_order.draw_cases(population, seed, size).with_row_index("position", 1)


def draw_paired_sample(
    population: pl.DataFrame, judge_changes: pl.DataFrame, seed: int, size: int, weighting: Weighting
) -> tuple[pl.DataFrame, float]:
    """Return the columns of `draw_sample` with `is_extra`, and the rate k that the `size` cases were drawn at.

    `judge_changes` has each case's `change`. The order is that of a uniform number divided by the case's priority, and
    k is the first such key that is not drawn, so a case is drawn exactly if its number is below k times its priority.
    """
    if not weighting.oversampling:
        return draw_sample(population, seed, size).with_columns(is_extra=False), 1.0
    cases = population.join(judge_changes, on="case_id").with_columns(group=pl.lit(None, pl.String))
    numbers = sampling_order.compute_positions(cases, seed).cast(pl.Float64) / 2.0**128
    keys = numbers / pl.Series(weighting.compute_priorities(cases["change"].to_numpy()))
    ordered = cases.with_columns(number=numbers, key=keys).sort("key", "case_id")
    rate = ordered["key"][size] if size < ordered.height else 1.0
    drawn = ordered.head(size).select("case_id", "group", is_extra=pl.col("number") >= rate)
    return drawn.with_row_index("position", 1), rate


def format_skips(token: str, position: int, before_count: int, after_count: int) -> str:
    """Return the `skips` part of a cell, with a checksum, so that no edit can turn an unlabelled case into a tie."""
    counts = f"s{before_count}-{after_count}"
    return f"{counts}-{hashlib.sha256(f'{token}-{position}-{counts}'.encode()).hexdigest()[:4]}"


def parse_skips(token: str, position: int, skips: str) -> list[int] | None:
    """Return the positions of the identical cases that `skips` stands for, or None if it was changed."""
    before_count, after_count = map(int, skips.removeprefix("s").split("-")[:2])
    if skips != format_skips(token, position, before_count, after_count):
        return None
    return [*range(position - before_count, position), *range(position + 1, position + 1 + after_count)]
