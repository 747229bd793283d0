"""From decisions to the gate's action and exit code, and the order of the candidates of a batch."""

import math
from collections.abc import Sequence

from oloproof.errors import InputError
from oloproof.model.codes import ACTIONS, Action, State
from oloproof.model.results import Comparison, Decision, Gate, Require
from oloproof.policy.policy_file import Policy
from oloproof.safe_text import quote_text

_EXIT_CODES = {State.FAIL: 1, State.MANUAL_REVIEW: 4, State.INSUFFICIENT_EVIDENCE: 3}
"""In order of precedence."""


def compute_gate(decisions: Sequence[Decision], require: Require) -> Gate | None:
    """Combine `decisions`, where `all` or `any` of the runs must pass. Return None if there are no decisions."""
    if require not in ("all", "any"):
        raise InputError(f"require must be 'all' or 'any', got {quote_text(require)}.", code="invalid_argument")
    if not decisions:
        return None
    actions: dict[int, Action] = {}
    for decision in decisions:
        actions[decision.position] = max(actions.get(decision.position, "ALLOW"), decision.action, key=ACTIONS.index)
    action = (min if require == "any" else max)(actions.values(), key=ACTIONS.index)
    blocking_states = {decision.state for decision in decisions if decision.action == action == "BLOCK"}
    unmet_positions = {decision.position for decision in decisions if decision.state is not State.PASS}
    return Gate(
        action=action,
        exit_code=next((code for state, code in _EXIT_CODES.items() if state in blocking_states), 0),
        require=require,
        actions=tuple(actions.get(position) for position in range(max(actions) + 1)),
        winners=tuple(position for position in actions if position not in unmet_positions),
    )


def rank_candidates(policy: Policy, comparisons: Sequence[Comparison]) -> tuple[str | None, tuple[int, ...]]:
    """Return the criterion that ranks a batch with one baseline, and the runs' positions, the best first.

    It is the metric of the first rule, or else the first score. Any other set of comparisons has no ranking.
    """
    positions = [comparison.position for comparison in comparisons]
    if len(positions) < 2 or positions != list(range(1, len(positions) + 1)):
        return None, ()
    criteria = {difference.criterion.name: difference.criterion for difference in comparisons[0].differences}
    first_score = min(criteria, key=lambda name: criteria[name].is_amount)
    name = next((rule.metric for rule in policy.rules if rule.metric in criteria), first_score)
    sign = 1 if policy.is_lower_better(criteria[name]) else -1
    losses = [0.0]
    for comparison in comparisons:
        changes = {difference.criterion.name: difference.interval.estimate for difference in comparison.differences}
        change = changes.get(name)
        losses.append(math.inf if change is None else sign * change)
    return name, tuple(sorted(range(len(losses)), key=losses.__getitem__))
