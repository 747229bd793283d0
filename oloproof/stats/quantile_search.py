"""Inverting a distribution function that is costly to evaluate."""

import math
from collections.abc import Callable
from itertools import count

_MAX_INTERPOLATIONS = 12


def find_quantile(
    compute_cdf: Callable[[float], float], left: float, right: float, tail: float, step_count: int
) -> tuple[float, float]:
    """Return the one of `step_count` equal steps from `left` to `right` in which the cdf reaches `tail`.

    The first iterations bisect. Later ones interpolate the cdf's logarithm, which is nearly straight by then.
    """
    step = (right - left) / step_count
    low, high, low_cdf, high_cdf = 0, step_count, 0.0, 0.0
    for iteration in count():
        if high - low == 1:
            break
        share = 0.5
        if low_cdf and high_cdf and iteration < _MAX_INTERPOLATIONS:
            share = math.log(tail / low_cdf) / math.log(high_cdf / low_cdf)
        middle = min(max(low + round(share * (high - low)), low + 1), high - 1)
        if (cdf := compute_cdf(left + middle * step)) < tail:
            low, low_cdf = middle, cdf
        else:
            high, high_cdf = middle, cdf
    return left + low * step, right if high == step_count else left + high * step
