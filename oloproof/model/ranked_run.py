"""One run's position in a ranking."""

from collections.abc import Mapping
from dataclasses import dataclass

from oloproof.model.criterion import Criterion
from oloproof.model.run import RunImport


@dataclass(frozen=True)
class RankedRun:
    """A run with the range of ranks that it could have, from `best_rank` to `worst_rank`."""

    run: RunImport
    estimate: float | None
    """The mean of the cases that the run scored."""
    at_worst: float
    """The mean over the cases of all ranked runs, with each missing value at its worst. It orders the ranking."""
    missing: int
    """The number of cases that lack a value or a trial."""
    best_rank: int
    worst_rank: int
    amounts: Mapping[Criterion, float]
    """The mean of each of the run's amounts, other than the ranked criterion."""
