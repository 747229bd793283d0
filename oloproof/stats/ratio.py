"""The interval on the relative change in an amount: a Dirichlet bootstrap with one unseen case at a cap.

With candidate amounts c, baseline amounts b and Dirichlet weights w, the upper bound is the 1 - alpha/2 quantile of
(sum(w * c) + w0 * cap) / sum(w * b) - 1. The lower bound swaps the runs. Coverage holds if no case can exceed the cap.
"""

import math
from dataclasses import replace
from functools import lru_cache

from oloproof.model.estimate import Interval
from oloproof.model.frequency_table import FrequencyTable
from oloproof.model.summary import SampleSummary
from oloproof.stats.dirichlet_bootstrap import compute_lower_bound
from oloproof.stats.frequency_tables import Floats


@lru_cache(maxsize=4096)
def compute_interval(units: SampleSummary, level: float) -> Interval:
    """Return the two-sided interval at `level`. The tables of `units` hold changes, with baseline amounts as sizes."""
    if not units.cap:  # Every amount is 0 in both runs.
        return Interval(units.mean, 0.0, 0.0)
    tail, unseen_total = (1 - level) / 2, units.cap * units.largest
    low, high = units.known + units.floors, units.known + units.ceilings
    candidate_over_baseline = FrequencyTable(_get_candidate_totals(low), low.counts, low.sizes)
    baseline_over_candidate = FrequencyTable(high.sizes, high.counts, _get_candidate_totals(high))
    lowest_ratio = compute_lower_bound(candidate_over_baseline, 0.0, tail, unseen_total)
    lowest_inverse = compute_lower_bound(baseline_over_candidate, 0.0, tail, unseen_total)
    return Interval.from_bounds(units.mean, lowest_ratio - 1, 1 / lowest_inverse - 1 if lowest_inverse else math.inf)


def _get_candidate_totals(changes: FrequencyTable) -> Floats:
    return (changes.values + changes.sizes).clip(0)


def scale_cap(summary: SampleSummary, factor: float) -> SampleSummary:
    """Return `summary` with its cap multiplied by `factor`, which is at least 1.

    A missing amount counts at the cap. The tables do not say how much of a unit is missing, so the whole total of a
    unit with a missing amount is scaled, which can only widen the interval.
    """
    floors, ceilings = summary.floors, summary.ceilings
    scaled_changes = _get_candidate_totals(ceilings) * factor - ceilings.sizes
    return replace(
        summary,
        cap=summary.cap * factor,
        floors=FrequencyTable(floors.values - floors.sizes * (factor - 1), floors.counts, floors.sizes * factor),
        ceilings=FrequencyTable(scaled_changes, ceilings.counts, ceilings.sizes),
        units=None if summary.units is None else scale_cap(summary.units, factor),
        slices=tuple((name, value, scale_cap(part, factor)) for name, value, part in summary.slices),
    )
