"""An anytime-valid interval, which holds however often it is computed as cases arrive.

It mixes bets against each value m that the mean could have. If the mean were m, each bet's wealth would be a
non-negative martingale, so by Ville's inequality the mixture ever reaches 2 / alpha with probability at most alpha / 2
(Waudby-Smith and Ramdas, arXiv:2010.09686). The bets are constant, so the wealth depends only on the frequency table.
"""

from functools import lru_cache

import numpy as np

from oloproof.model.estimate import Interval
from oloproof.model.frequency_table import FrequencyTable
from oloproof.model.summary import SampleSummary

_BETS = 0.9 * 0.6 ** np.arange(14)
_MIXTURE_WEIGHTS = 0.75 ** np.arange(14) / (0.75 ** np.arange(14)).sum()
_BISECTIONS = 30


@lru_cache(maxsize=4096)
def compute_interval(summary: SampleSummary, level: float) -> Interval:
    """Return the interval at `level`. With groups, each bet is on one group, scaled by its size over the largest."""
    units, tail = summary.units or summary, (1 - level) / 2
    mean_size = summary.cases / units.cases
    lower = compute_lower_bound(units.known + units.floors, units.low, tail, mean_size, units.largest)
    upper = 0.0 - compute_lower_bound(-(units.known + units.ceilings), -units.high, tail, mean_size, units.largest)
    return Interval.from_bounds(summary.mean, lower, upper)


def compute_lower_bound(
    table: FrequencyTable, worst: float, tail: float, unit_size: float = 1.0, largest_size: float = 1.0
) -> float:
    """Return the largest mean at which the wealth reaches 1 / `tail`. `unit_size` is used if `table` has no sizes."""
    sizes = table.sizes if table.sizes.size else np.full(table.values.size, unit_size)
    distances = np.maximum((table.values / sizes if table.sizes.size else table.values) - worst, 0)
    stakes = _BETS[:, None] * sizes / largest_size
    left, right = 0.0, float(distances.max(initial=0))
    if not right:
        return worst
    for _ in range(_BISECTIONS):
        middle = (left + right) / 2
        log_wealth = (table.counts * np.log1p(stakes * (distances / middle - 1))).sum(axis=1)
        is_rejected = np.logaddexp.reduce(log_wealth + np.log(_MIXTURE_WEIGHTS)) >= -np.log(tail)
        left, right = (middle, right) if is_rejected else (left, middle)
    return worst + left
