"""Choosing the commands to suggest for a rule that does not pass."""

from oloproof.model.codes import PlanStatus, Reason, State, ValidationState
from oloproof.model.judge import EvaluatorStatus
from oloproof.model.results import Decision
from oloproof.policy import stopping
from oloproof.policy.rule_kinds import SIDE_WARNINGS
from oloproof.report import commands
from oloproof.report.messages.alarm import find_causing_slices
from oloproof.report.messages.decisions import find_slices_in_state
from oloproof.report.messages.judge import UNVALIDATED_REASONS
from oloproof.report.report_data import ReportData

_NEEDS_LABELS = {Reason.JUDGE_ERROR_COULD_CHANGE_OUTCOME, Reason.LABELS_INCONCLUSIVE}
_STATES_NEEDING_VALIDATION = (ValidationState.NOT_VALIDATED, ValidationState.OTHER_TOOL, ValidationState.CONTRADICTED)


def suggest_judge_commands(report: ReportData, status: EvaluatorStatus, decision: Decision) -> list[str]:
    """Return the command that validates the judge of `decision`, or that draws the labels for that."""
    if not report.is_stored:
        return []
    if status.has_labels and status.state in _STATES_NEEDING_VALIDATION:
        return [commands.format_validate(status.criterion, report.paths, report.policy.path)]
    label_count = status.check.labelled if status.check else 0
    sample_size = max(commands.DEFAULT_SAMPLE_SIZE, 2 * label_count)
    return [commands.format_export_labels(_get_run_ids(report, decision), status.criterion, report.paths, sample_size)]


def suggest_rule_commands(report: ReportData, decision: Decision) -> list[str]:
    """Return the commands that extend the sample, or that list the changed cases and plan a larger suite.

    Return none if the rule passes, or is held back only by its judge or by retired cases.
    """
    if not report.is_stored or decision.state is State.PASS or not decision.is_measured:
        return []
    if set(decision.reasons) <= {*UNVALIDATED_REASONS, *SIDE_WARNINGS}:
        return []
    if _NEEDS_LABELS.intersection(decision.reasons):
        labelled_count, people = decision.estimate.labelled, decision.estimate.people_summary
        if people and people.missing:
            return []  # The sheet that was drawn has to be finished.
        if labelled_count >= decision.summary.cases:
            return []
        sample_size = min(max(commands.DEFAULT_SAMPLE_SIZE, 2 * labelled_count), decision.summary.cases)
        run_ids = _get_run_ids(report, decision) if decision.rule.compares else [decision.run]
        return [commands.format_export_labels(run_ids, decision.criterion, report.paths, sample_size)]
    if decision.decided_by == "labels" or Reason.PEOPLE_DISAGREE in decision.reasons:
        return [commands.format_disagreements_query(report.paths)]
    comparison = report.find_comparison(decision.position)
    next_size = stopping.get_next_sample_size(decision)
    if comparison and next_size:
        return [commands.format_sample(comparison.baseline.id, next_size, report.paths)]
    run_ids, suggestions = _get_run_ids(report, decision), []
    if len(run_ids) > 1:
        suggestions.append(_format_cases_command(report, decision, run_ids))
    is_undecided = decision.state is State.INSUFFICIENT_EVIDENCE and decision.evidence_state is not State.FAIL
    can_use_more_cases = decision.sample_size is None or decision.sample_size.status is PlanStatus.MORE_CASES
    rule = decision.rule
    is_plannable = not (rule.kind.is_alarm or rule.is_undirected or rule.class_statistic)
    if is_undecided and can_use_more_cases and is_plannable and Reason.ORDER_NOT_BALANCED not in decision.reasons:
        planned_ids = [run.id for run in report.runs] if report.ranking else run_ids
        suggestions.append(commands.format_plan(planned_ids, report.policy.path, report.paths))
    return suggestions


def _get_run_ids(report: ReportData, decision: Decision) -> list[str]:
    """Return the id of the run of `decision`, after that of its baseline if that has the criterion too."""
    comparison = report.find_comparison(decision.position)
    if comparison and decision.rule.metric not in comparison.not_compared and not decision.rule.is_lead:
        return [comparison.baseline.id, decision.run]
    return [decision.run]


def _format_cases_command(report: ReportData, decision: Decision, run_ids: list[str]) -> str:
    """Return the command that lists the changed cases of the worst slice, or else of the rule's whole scope."""
    estimates = [
        *find_slices_in_state(decision, State.FAIL),
        *find_slices_in_state(decision, State.INSUFFICIENT_EVIDENCE),
        *find_causing_slices(decision),
        decision.estimate,
    ]
    is_direction_from_policy = decision.rule.lower_is_better != (decision.criterion.direction == "max")
    policy_path = report.policy.path if is_direction_from_policy or report.policy.uses_history else None
    return commands.format_cases(run_ids, decision.criterion, estimates[0].spec.where, policy_path, report.paths)
