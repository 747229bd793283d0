"""People's change over all cases, from labels on some and a judge's change on all: prediction-powered inference.

Changes are on a scale of -1 to 1. With f the judge's change on a case and d people's, a case is drawn with probability
p = min(1, k (1 + s |f|)), and has the value z = w f + drawn (d - w f) / p. Whatever the judge's errors, z has the
mean of d. For fixed w, s and k the values are independent and bounded, so the ordinary interval keeps its guarantee.
"""

from dataclasses import dataclass

import numpy as np

from oloproof.stats.frequency_tables import Floats

_OVERSAMPLING = 1
"""Where a judge sees a change, its errors have about twice the standard deviation, so that is worth twice the rate."""
_WEIGHTS_BY_CORRELATION = ((0.85, 0.8), (0.55, 0.5))
"""The least correlation with people, in an earlier validation, that earns each weight. A weaker judge adds noise."""


@dataclass(frozen=True)
class Weighting:
    """The `judge_weight` w and the `oversampling` s. With both at 0, the draw is uniform and labels stand alone."""

    judge_weight: float = 0.0
    oversampling: int = 0

    @classmethod
    def from_correlation(cls, correlation: float | None) -> "Weighting":
        weight = next((weight for least, weight in _WEIGHTS_BY_CORRELATION if (correlation or 0) >= least), 0.0)
        return cls(weight, _OVERSAMPLING if weight else 0)

    def compute_priorities(self, judge_changes: Floats) -> Floats:
        """Return the factor by which each case is likelier to be drawn than one on which the judge sees no change."""
        return np.asarray(1 + self.oversampling * np.abs(judge_changes), np.float64)

    def correct_changes(self, judge_changes: Floats, human_changes: Floats, is_drawn: Floats, rate: float) -> Floats:
        """Return z for each case, where `rate` is k. `human_changes` counts only where `is_drawn` is 1."""
        predictions = self.judge_weight * judge_changes
        probabilities = np.minimum(1, rate * self.compute_priorities(judge_changes))
        return predictions + np.where(is_drawn > 0, (human_changes - predictions) / probabilities, 0.0)

    def compute_bound(self, rate: float) -> float:
        """Return the largest possible |z|. z is monotonic in f on each side of 0 while p < 1, and is d where p is 1."""
        judge_changes, ones = np.array([-1.0, 0.0]), np.ones(2)
        return max(1.0, float(self.correct_changes(judge_changes, ones, ones, rate).max()))
