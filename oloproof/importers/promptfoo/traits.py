"""What a promptfoo suite's assertions show about each metric: whether code computes it, and its direction."""

import re
from collections.abc import Iterable

import polars as pl

from oloproof.importers.promptfoo.failures import SCRIPT_TYPES, Assertion, get_base_type
from oloproof.model.criterion import Trait
from oloproof.safe_text import escape_controls

col = pl.col
_COMPUTED_TYPE = re.compile(
    r"equals|i?contains(-\w+)?|starts-with|regex|is-[\w-]+|levenshtein|rouge-\w+|[bg]leu|meteor|latency|cost"
    r"|word-count|finish-reason|tool-call-f1|trace-[\w-]+|assert-set"
)
_EXTERNAL_CODE = re.compile(r"file://|package:|\b(await|fetch|import|require)\b|__import__")
_FREE_SCORE_TYPES = (*SCRIPT_TYPES, "webhook", "llm-rubric")
"""These return any number that the user likes. Every other type scores from 0 to 1, and passes at the high end."""


class AssertionSummary:
    """Collects facts about the assertions of one system. The metric None stands for the overall result."""

    def __init__(self) -> None:
        self._is_computed: dict[str | None, bool] = {}
        self._has_free_score: dict[str | None, bool] = {}
        self._has_unnamed_assertion = False

    def add_assertions(self, assertions: Iterable[Assertion], set_metrics: tuple[str, ...] = ()) -> None:
        """Record `assertions`, which are the members of sets named `set_metrics`, if any."""
        for assertion in assertions:
            metrics = (*set_metrics, escape_controls(assertion.metric)) if assertion.metric else set_metrics
            self._has_unnamed_assertion |= not (metrics or assertion.members)
            has_free_score = get_base_type(assertion) in _FREE_SCORE_TYPES and assertion.threshold is None
            for metric in (*metrics, None):
                self._is_computed[metric] = self._is_computed.get(metric, True) and _is_computed(assertion)
                self._has_free_score[metric] = self._has_free_score.get(metric, False) or has_free_score
            self.add_assertions(assertion.members or (), metrics)

    def get_traits(self, metric: str | None) -> frozenset[Trait]:
        traits: set[Trait] = set()
        if self._is_computed.get(metric):
            traits.add("computed")
        if metric is None and self._is_computed and not self._has_unnamed_assertion:
            traits.add("total")
        return frozenset(traits)

    def list_higher_is_better(self, scores: pl.LazyFrame) -> list[str]:
        """Return the metrics for which higher is better, given each `score` and the `success` of its row.

        A free score qualifies if it stays within 0 to 1, and the rows that succeed have it in the upper half.
        """
        score = col("score")
        agrees_with_verdict = (score.filter("success").min() >= 0.5).fill_null(score.min() == 0) & (score.max() <= 1)
        metrics = scores.group_by("metric").agg(agrees_with_verdict).collect()
        return [
            metric for metric, agrees in metrics.iter_rows() if agrees or not self._has_free_score.get(metric, True)
        ]


def _is_computed(assertion: Assertion) -> bool:
    """Return whether `assertion` is built in or is inline code. A script in a file could call a model."""
    base_type = get_base_type(assertion)
    if base_type in SCRIPT_TYPES:
        return isinstance(assertion.value, str) and not _EXTERNAL_CODE.search(assertion.value)
    return bool(_COMPUTED_TYPE.fullmatch(base_type))
