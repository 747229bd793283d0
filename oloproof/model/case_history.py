"""What main's earlier runs say about the cases of a candidate."""

from dataclasses import dataclass
from typing import Literal

MIN_HISTORY_RUNS = 3
"""With fewer runs, a flaky case cannot be told from a stable one."""

Status = Literal["broken", "fixed", "flaky", "added", "retired", "edited"]


@dataclass(frozen=True)
class HistorySpec:
    """The runs of main that scored one criterion alike, the oldest first. The last is the baseline itself."""

    run_ids: tuple[str, ...]
    labels: tuple[str, ...]
    """How a message refers to each of `run_ids`, such as by its commit."""
    recent_count: int
    """The number of the last `run_ids` over which a case must have passed to be stable."""
    reference_ids: tuple[str, ...] = ()
    """The runs that drift is measured from; none if it is not measured."""
    earlier_ids: tuple[str, ...] = ()
    """If there are few `reference_ids`, main's runs before them, which show which of their cases were stable."""

    @property
    def older_ids(self) -> tuple[str, ...]:
        """The recent runs before the baseline."""
        return self.run_ids[-self.recent_count : -1]


@dataclass(frozen=True)
class CaseStatus:
    """A changed case, its values in the baseline and the candidate, and its `passes` in the `runs` that scored it."""

    case_id: str
    status: Status
    before: float | None
    after: float | None
    passes: int | None
    """None for a graded score."""
    runs: int


@dataclass(frozen=True)
class StableTest:
    """The candidate against `run_count` runs. A broken case is well below all of them, and a fixed one well above."""

    run_count: int
    p_value: float
    broken_count: int
    fixed_count: int
    before: float | None
    """The mean of those runs, on the cases that the candidate scored too. `after` is the candidate's."""
    after: float | None


@dataclass(frozen=True)
class Drift:
    """The candidate against the reference runs."""

    test: StableTest
    breaks: tuple[tuple[str, str | None], ...]
    """The first of the broken cases, each with the label of the run that broke it, or None if the candidate did."""
    new_break_count: int
    """The number of broken cases that have passed in every recent run too."""
    tested_run_count: int
    """The number of reference runs and earlier ones."""


@dataclass(frozen=True)
class CaseHistory:
    """One metric's cases, classified by the recent runs."""

    test: StableTest
    is_verdict: bool
    flaky_failure_count: int
    """The number of cases that got worse without being broken."""
    worse: tuple[CaseStatus, ...]
    """The first of the cases that got worse: the broken ones, then the others from the most reliable on."""
    better: tuple[CaseStatus, ...]
    has_incident: bool = False
    """Whether a broken case also failed in an incident on main, which is not counted among its runs."""
    untested_run_count: int = 0
    """The number of recent runs that `test` leaves out for having another number of trials."""
    drift: Drift | None = None
    worst_test: StableTest | None = None
    """`test` with every unscored case at its worst, on main too. None if the candidate scored all stable cases."""
    unscored_ids: tuple[str, ...] = ()
    """The first of the cases that are broken only in `worst_test`."""

    @property
    def broken_ids(self) -> list[str]:
        return [case.case_id for case in self.worse if case.status == "broken"]
