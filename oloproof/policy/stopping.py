"""When a growing suite can be expected to decide a rule, if new cases behave like the observed ones."""

import math
from collections.abc import Sequence
from dataclasses import replace

from oloproof.analysis.intervals import estimate_at_level
from oloproof.model.codes import State
from oloproof.model.estimate import Estimate
from oloproof.model.frequency_table import FrequencyTable
from oloproof.model.results import Decision
from oloproof.model.rule import Rule
from oloproof.model.summary import SampleSummary
from oloproof.policy import evaluation

_MAX_GROWTH = 1e6
_BISECTIONS = 11
_MIN_STEP, _MAX_STEP = 1.1, 2
"""The least and greatest factor by which a suite grows between two looks."""


def _scale_counts(summary: SampleSummary, factor: float) -> SampleSummary:
    tables = (summary.known, summary.floors, summary.ceilings)
    known, floors, ceilings = (FrequencyTable(table.values, table.counts * factor, table.sizes) for table in tables)
    units = None if summary.units is None else _scale_counts(summary.units, factor)
    return replace(summary, known=known, floors=floors, ceilings=ceilings, units=units, slices=())


def find_growth_factor(rule: Rule, estimate: Estimate) -> float | None:
    """Return the factor by which the suite must grow for the anytime-valid interval to pass or fail `rule`, if any."""

    def is_decided(log_factor: float) -> bool:
        larger = replace(estimate, summary=_scale_counts(estimate.summary, math.exp(log_factor)), method="growing")
        state = evaluation.evaluate_rule(replace(rule, per=None), estimate_at_level(larger, estimate.level))
        return state in (State.PASS, State.FAIL)

    too_small, enough = 0.0, math.log(_MAX_GROWTH)
    if not evaluation.is_anytime_valid(rule, estimate) or not is_decided(enough):
        return None
    for _ in range(_BISECTIONS):
        middle = (too_small + enough) / 2
        too_small, enough = (too_small, middle) if is_decided(middle) else (middle, enough)
    return math.exp(enough)


def get_next_sample_size(decision: Decision) -> int | None:
    """Return the `--size` to give `sample` for this rule, or None if it is decided or the suite is finished.

    Early estimates are imprecise, so the size at most doubles.
    """
    summary = decision.summary
    if not summary.not_run or decision.evidence_state is not State.INSUFFICIENT_EVIDENCE:
        return None
    step: float = _MAX_STEP
    if decision.sample_size and decision.sample_size.stopping_point:
        step = min(max(decision.sample_size.stopping_point / summary.cases, _MIN_STEP), _MAX_STEP)
    reached_count, suite_count = summary.reached
    return min(suite_count, math.ceil(max(reached_count, 1) * step))


def is_early(summary: SampleSummary) -> bool:
    """Return whether a growing suite will still be unfinished after the largest possible next step."""
    reached_count, suite_count = summary.reached
    return reached_count * _MAX_STEP < suite_count


def is_settled(decisions: Sequence[Decision]) -> bool:
    """Return whether no rule that blocks is waiting for more cases."""
    return get_next_suite_size(decisions) is None


def get_next_suite_size(decisions: Sequence[Decision]) -> int | None:
    """Return the largest next size that a blocking rule asks for, among the candidates that have not failed."""
    blocking = [decision for decision in decisions if decision.action == "BLOCK"]
    failed_positions = {decision.position for decision in blocking if decision.evidence_state is State.FAIL}
    sizes = (get_next_sample_size(decision) for decision in blocking if decision.position not in failed_positions)
    return max((size for size in sizes if size), default=None)
