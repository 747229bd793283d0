"""Fisher's exact test, without `scipy.stats`, which takes longer to import than most commands take to run."""

import math


def compute_enrichment_p_value(matches: int, size: int, other_matches: int, other_size: int) -> float:
    """Return the one-sided p-value of `matches` in `size` items, beside `other_matches` in `other_size` others.

    It is the upper tail of the hypergeometric distribution, and assumes that the items are exchangeable.
    """
    total = matches + other_matches
    log_denominator = _log_binomial(size + other_size, total)
    log_terms = (
        _log_binomial(size, count) + _log_binomial(other_size, total - count)
        for count in range(matches, min(size, total) + 1)
    )
    return min(1.0, math.fsum(math.exp(term - log_denominator) for term in log_terms))


def _log_binomial(size: int, count: int) -> float:
    return math.lgamma(size + 1) - math.lgamma(count + 1) - math.lgamma(size - count + 1)
