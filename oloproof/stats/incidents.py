"""Finding the failures on main that had one cause, such as an outage or a reverted merge, and so show no flakiness."""

import math

import numpy as np
from numpy.typing import NDArray

from oloproof.stats.permutation import Matrix

Mask = NDArray[np.bool_]

_INCIDENT_TAIL = 0.05
"""Divided by the number of runs and by the square of an incident's length."""
_RECOVERY_RUNS = 2
"""One run without the failures may only be that of a merge which raced the one that caused them."""


def find_incidents(runs: Matrix, candidate: Matrix, units: NDArray[np.intp], min_range: float) -> Mask:
    """Return the cells of `runs` in which more cases failed together than chance explains, and then recovered.

    A case fails where it is in the lower half of its range, if that is at least `min_range`. Cases with one value in
    `units` count once. Failures in the two newest runs count only if they hit most cases and `candidate` passes
    most of those, since otherwise the candidate would be blamed for what main broke.
    """
    run_count, is_incident = runs.shape[1], np.zeros(runs.shape, np.bool_)
    if run_count < 2:
        return is_incident
    lowest, highest = runs.min(axis=1), runs.max(axis=1)
    rows = np.flatnonzero(highest - lowest >= min_range)  # NaN leaves out the cases that some run did not score.
    midpoints = (lowest[rows] + highest[rows]) / 2
    is_failing = runs[rows] < midpoints[:, None]
    lengths, starts = is_failing.sum(axis=1), is_failing.argmax(axis=1)
    is_contiguous = run_count - is_failing[:, ::-1].argmax(axis=1) - starts == lengths
    for window in np.flatnonzero(np.bincount((lengths * run_count + starts)[is_contiguous]) > 1):
        length, start = divmod(int(window), run_count)
        is_member = is_contiguous & (lengths == length) & (starts == start)
        members = rows[is_member]
        is_outage = 2 * np.count_nonzero(candidate[members] >= midpoints[is_member]) > members.size > len(runs) / 2
        if start + length > run_count - _RECOVERY_RUNS and not is_outage:
            continue
        member_count, peer_count = (_count_distinct(units[part]) for part in (members, rows[lengths == length]))
        tail = _bound_binomial_tail(member_count, peer_count, 1 / math.comb(run_count, length))
        if member_count > 1 and tail <= _INCIDENT_TAIL / (run_count * length**2):
            is_incident[members, start : start + length] = True
    return is_incident


def _count_distinct(codes: NDArray[np.intp]) -> int:
    return int(np.count_nonzero(np.bincount(codes)))


def _bound_binomial_tail(success_count: int, trial_count: int, rate: float) -> float:
    """Return an upper bound on the probability of at least `success_count` successes, from a geometric series."""
    failure_count = trial_count - success_count
    ratio = failure_count * rate / ((success_count + 1) * (1 - rate))
    if ratio >= 1:
        return 1.0
    log_ways = math.lgamma(trial_count + 1) - math.lgamma(success_count + 1) - math.lgamma(failure_count + 1)
    return math.exp(log_ways + success_count * math.log(rate) + failure_count * math.log1p(-rate)) / (1 - ratio)
