"""The facts of a ranking, with no rendering. `ranks` adds the `to_*` methods."""

from dataclasses import dataclass, field

from oloproof.model.criterion import Criterion
from oloproof.model.estimate import Estimate
from oloproof.model.ranked_run import RankedRun


@dataclass(frozen=True)
class RankData:
    """Runs with simultaneous confidence intervals, at `level`, for their ranks on `criterion`."""

    runs: tuple[RankedRun, ...]
    """The best first, or unless `is_directed`, the highest."""
    criterion: Criterion
    lower_is_better: bool
    is_directed: bool
    level: float
    one_pair: Estimate = field(repr=False)
    """The change between the first two runs. All pairs have the same cases, groups and assumptions."""
