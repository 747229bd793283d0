"""Sentences on what the project file leaves open, and on rules that had nothing to compare with."""

from oloproof.model.codes import Reason
from oloproof.model.results import Decision
from oloproof.policy import ungated
from oloproof.policy.policy_file import Policy
from oloproof.report.messages import alarm, names
from oloproof.report.messages.decisions import get_number_format
from oloproof.report.number_format import Escape
from oloproof.report.report_data import ReportData
from oloproof.safe_text import escape_controls


def explain_decision(report: ReportData, decision: Decision, escape: Escape) -> list[str]:
    """Return the explanation of a decision whose cause is in the project file or the baseline; otherwise nothing."""
    name, policy = escape(decision.rule.metric), report.policy
    if Reason.NO_BASELINE in decision.reasons:
        return [f"No stored run has the tag {escape(policy.baseline.tag)}. Run `oloproof record FILE` on main."]
    if Reason.CRITERION_ADDED in decision.reasons:
        return [f"The baseline is older than {name}, which will be gated once main has recorded it."]
    comparison = report.find_comparison(decision.position)
    if Reason.EVALUATOR_CHANGED in decision.reasons and comparison:
        mismatch = comparison.mismatches[decision.rule.metric]
        return [_escape_sentence(mismatch[0].upper() + mismatch[1:], escape)]
    if Reason.DIRECTION_UNKNOWN in decision.reasons:
        return [_describe_move(decision, escape), _describe_direction_edit(decision, policy, escape)]
    if Reason.UNGATED_REGRESSION in decision.reasons:
        collapsed = format_collapsed(report, decision.position, escape)
        return [f"No rule looks at {collapsed}. Give it a rule, or if it does not matter, list it under `criteria`."]
    return []


def format_collapsed(report: ReportData, position: int, escape: Escape) -> str:
    """Return the names of the criteria without a rule that collapsed in the run at `position`."""
    comparison = report.find_comparison(position)
    changes = ungated.list_collapsed(report.policy, comparison.differences if comparison else ())
    return names.join_names(escape(change.criterion.name) for change in changes)


def _escape_sentence(sentence: str, escape: Escape) -> str:
    """Escape `sentence` word by word, since `escape` may shorten what it takes for one name."""
    return " ".join(map(escape, sentence.split(" ")))


def _describe_move(decision: Decision, escape: Escape) -> str:
    estimate = next(iter(alarm.find_causing_slices(decision)), decision.estimate)
    measure = names.format_measure(estimate, escape, decision.rule.trials)
    size = alarm.format_change(estimate, get_number_format(decision, escape))
    verb = "changed by" if estimate.is_change else "is"
    return f"{measure} {verb} {size}, and nothing says if higher or lower is better."


def _describe_direction_edit(decision: Decision, policy: Policy, escape: Escape) -> str:
    file_name = _escape_sentence(_get_file_name(policy), escape)
    if entry := policy.criteria.get(decision.rule.metric):
        return f"In {file_name}, line {entry.line}, write `better: higher` or `better: lower`."
    return f"In {file_name}, line {decision.rule.line}, add `direction: min` (higher) or `direction: max` (lower)."


def _get_file_name(policy: Policy) -> str:
    return escape_controls(policy.path or "the policy")
