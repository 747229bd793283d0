"""The sentence that opens every format: what happened, and what to do about it."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from oloproof.model.codes import ACTIONS, Reason, State
from oloproof.model.results import Decision, Gate
from oloproof.policy.policy_file import Policy
from oloproof.policy.rule_kinds import DID_NOT_RUN, STATE_BY_REASON
from oloproof.report.messages import alarm, names, project, stable_cases, suite_change
from oloproof.report.messages.decisions import find_slices_in_state, get_number_format, is_quiet_alarm
from oloproof.report.messages.judge import UNVALIDATED_REASONS
from oloproof.report.number_format import Escape
from oloproof.report.report_data import ReportData
from oloproof.report.sections import Section
from oloproof.safe_text import format_count


class _Cause(NamedTuple):
    """What to say about any of `reasons`. `problem` is a template for the fields of `_describe_worst_problem`."""

    reasons: tuple[Reason, ...]
    problem: str
    remedy: str


_FIX_CASES = "fix the cases that broke"
_SCORE_MISSING_CASES = "find out why and score them"
_CAUSES = (
    _Cause(
        (Reason.REGRESSION_DETECTED, Reason.SLICE_REGRESSION_DETECTED, Reason.DIFFERENCE_BELOW_ZERO),
        "{run} is worse on {measures} by more than chance explains",
        _FIX_CASES,
    ),
    _Cause((Reason.STABLE_CASES_BROKE,), "{breaks} on {plain_measures}", _FIX_CASES),
    _Cause((Reason.DRIFT_DETECTED,), "{drift} on {plain_measures}", "fix the cases that broke since"),
    _Cause(
        (Reason.UPPER_BOUND_BELOW_MARGIN,), "{run} is worse on {measures} by more than the policy allows", _FIX_CASES
    ),
    _Cause(
        (Reason.OBSERVED_FAILURES_EXCEED_LIMIT,),
        "{run} fails more cases on {measures} than the policy allows",
        "fix those cases",
    ),
    _Cause(
        (Reason.INTERVAL_OUTSIDE_MARGINS,),
        "{run} differs on {measures} by more than the policy allows",
        "find what changed",
    ),
    _Cause(
        (Reason.UPPER_BOUND_BELOW_MINIMUM, Reason.LOWER_BOUND_ABOVE_MAXIMUM),
        "{run} misses the policy's threshold on {measures}",
        "improve it before you release",
    ),
    _Cause(
        (Reason.LARGE_DROP_UNCONFIRMED,),
        "{run} may be worse on {measures}, with too little data to rule out chance",
        "check the cases that got worse",
    ),
    _Cause((Reason.UNGATED_REGRESSION,), "{run} is far worse on {collapsed}, which has no rule", _FIX_CASES),
    _Cause((Reason.NO_BASELINE,), "there is no baseline to compare with", "run `oloproof record` on main first"),
    _Cause(
        (Reason.DIRECTION_UNKNOWN,),
        "{run} moved on {measures}, and that may be for the worse",
        "say in the policy which way is better",
    ),
    _Cause(
        (Reason.EVALUATOR_CHANGED,),
        "the evaluator of {measures} changed, so {run} was not compared on it",
        "score the baseline with the same one",
    ),
    _Cause(
        (Reason.ORDER_NOT_BALANCED,),
        "the order of the answers could explain the result on {measures}",
        "judge each case in both orders",
    ),
    _Cause((Reason.SLICE_REMOVED,), "{run} lacks most of the cases where {removed_slices}", "restore them"),
    _Cause(
        (Reason.BASELINE_INCOMPLETE,),
        "the baseline has under half of the cases that {run} has on {measures}",
        "run the baseline again on the whole suite",
    ),
    _Cause(
        (Reason.SUITE_NOT_FINISHED,),
        "the rules on {measures} wait for the rest of the suite",
        "run the remaining cases",
    ),
    _Cause(
        (*DID_NOT_RUN, Reason.MISSING_COULD_CHANGE_OUTCOME),
        "the eval did not run in full, and {incomplete_run} left cases unscored on {measures}",
        _SCORE_MISSING_CASES,
    ),
    _Cause(
        (Reason.PEOPLE_DISAGREE,),
        "people's labels disagree with the judge on {measures}",
        "read the cases where they differ, or label more",
    ),
    _Cause(
        (Reason.JUDGE_FAVOURS_ONE_RUN,),
        "the judge favours one run on {measures}",
        "go by people's labels, and fix the judge",
    ),
    _Cause(
        (Reason.JUDGE_ERROR_COULD_CHANGE_OUTCOME,),
        "the judge passes {measures}, but by less than its own error",
        "let people's labels decide",
    ),
    _Cause((Reason.LABELS_INCONCLUSIVE,), "people's labels do not settle {measures}", "label more cases"),
    _Cause((Reason.POLICY_REQUIRES_REVIEW,), "the policy leaves {measures} to a person", "ask for that review"),
    _Cause(
        (Reason.STABLE_CASES_CHANGED,), "{breaks} on {plain_measures}, while others are fixed", "check the trade-off"
    ),
    _Cause(
        (Reason.WAIVER_EXPIRED,), "a waiver has expired", "fix the loss that it accepted and delete it, or renew it"
    ),
    _Cause((Reason.UNDECLARED_COLUMN,), "{run} has {undeclared}, which no rule looks at", "declare it or ignore it"),
    _Cause((Reason.CRITERION_ADDED,), "the baseline does not have {measures} yet", "record main once this is merged"),
    _Cause((Reason.CASES_REMOVED,), "{run} {suite_changes} of the baseline", "check that this is intended"),
    _Cause(UNVALIDATED_REASONS, "the judging of {measures} is not validated", "check it against people's labels"),
    _Cause(tuple(Reason), "there is not enough evidence to decide on {measures}", "see below what would settle it"),
)
"""In order of severity, the most severe first."""


def rank_severity(policy: Policy, decision: Decision) -> tuple[int, int]:
    """Return a key that sorts the most severe decision first: by its action, then by the index of its cause.

    Only the reasons to which `policy` gives the strictest action are considered as the cause.
    """
    reasons = decision.reasons
    if Reason.JUDGE_FAVOURS_ONE_RUN in reasons:
        # A drop that only a biased judge sees says nothing about the candidate.
        reasons = (Reason.JUDGE_FAVOURS_ONE_RUN,)
    elif Reason.PEOPLE_DISAGREE in reasons:
        reasons = (Reason.PEOPLE_DISAGREE,)
    action_rank = ACTIONS.index(decision.action)
    ranks = {reason: ACTIONS.index(policy.get_action(reason)) for reason in reasons}
    min_rank = min(max(ranks.values()), action_rank)
    decisive = {
        reason for reason, rank in ranks.items() if rank >= min_rank and STATE_BY_REASON[reason] is not State.PASS
    }
    cause_index = next((index for index, cause in enumerate(_CAUSES) if decisive & set(cause.reasons)), len(_CAUSES))
    return -action_rank, cause_index


def build_headline(report: ReportData, sections: Sequence[Section], escape: Escape) -> str:
    if report.gate is None:
        text = _describe_ungated_report(report, sections)
    elif report.is_batch:
        text = _describe_batch(report, report.gate, sections, escape)
    else:
        text = _describe_single_run(report, report.gate, sections, escape)
    return f"{text[0].upper()}{text[1:]}."


def _describe_single_run(report: ReportData, gate: Gate, sections: Sequence[Section], escape: Escape) -> str:
    decisions = report.decisions
    are_all_quiet_alarms = all(map(is_quiet_alarm, decisions))
    problem = _describe_worst_problem(report, sections, escape)
    if problem and gate.action == "BLOCK":
        return problem
    if problem:
        return f"{'no drop detected' if are_all_quiet_alarms else 'nothing blocks'}, so you can go ahead, but {problem}"
    if are_all_quiet_alarms:
        return f"no drop detected by {format_count(len(decisions), 'rule')}: go ahead"
    if any(decision.rule.kind.is_alarm for decision in decisions):
        return "no drop detected, and every other rule is met: go ahead"
    return "every rule is met: go ahead"


def _describe_batch(report: ReportData, gate: Gate, sections: Sequence[Section], escape: Escape) -> str:
    candidate_count = len(sections)
    if gate.action == "BLOCK":
        blocked_count = gate.actions.count("BLOCK")
        if blocked_count == candidate_count:
            subject = "every candidate is"
        else:
            subject = f"{blocked_count} of {candidate_count} candidates {'is' if blocked_count == 1 else 'are'}"
        return f"{subject} blocked, and {_describe_worst_problem(report, sections, escape)}"
    allowed = [section for section in sections if gate.actions[section.position] == gate.action]
    if gate.require == "all" or len(allowed) == candidate_count:
        text = f"nothing blocks any of the {candidate_count} candidates"
    else:
        allowed_names = names.join_names(f"'{section.name}'" for section in allowed)
        text = f"of {candidate_count} candidates, nothing blocks {allowed_names}"
    problem = _describe_worst_problem(report, allowed, escape)
    return f"{text}, but {problem}" if problem else f"{text}: go ahead"


def _describe_ungated_report(report: ReportData, sections: Sequence[Section]) -> str:
    conclusion = "nothing was decided: add --policy to gate on rules"
    if not report.comparisons:
        return f"the run was measured, and {conclusion}"
    names_by_trend: dict[str, list[str]] = {"worse": [], "lower": [], "higher": [], "better": []}
    for section in sections:
        for row in section.rows:
            if row.trend:
                names_by_trend[row.trend].append(f"{row.name} in '{section.name}'" if report.is_batch else row.name)
    changes = [f"{trend} on {names.join_names(row_names)}" for trend, row_names in names_by_trend.items() if row_names]
    if not changes:
        return f"no overall change stands out from chance, and {conclusion}"
    subject = "the candidates are" if report.is_batch else "the candidate is"
    return f"{subject} significantly {'; '.join(changes)}, and {conclusion}"


def _describe_worst_problem(report: ReportData, sections: Iterable[Section], escape: Escape) -> str:
    """Return `problem: remedy` for the most severe decisions of one of `sections`; empty if all rules pass."""
    problems = [
        ((*rank_severity(report.policy, decision), section.position), section, decision)
        for section in sections
        for decision in section.decisions
        if decision.state is not State.PASS or decision.action != "ALLOW"
    ]
    if not problems:
        return ""
    worst_rank, section, _ = min(problems, key=lambda problem: problem[0])
    decisions = [decision for rank, _, decision in problems if rank == worst_rank]
    _, cause_index, _ = worst_rank
    cause = _CAUSES[cause_index]

    measures = names.join_names(_format_measure(decision, escape) for decision in decisions)
    plain_measures = names.join_names(names.format_rule_measure(decision, escape) for decision in decisions[:1])
    if report.is_batch:
        run = f"'{section.name}'"
        plain_measures += f" in {run}"
        if "{run}" not in cause.problem:
            measures += f" in {run}"
    else:
        run = "the candidate" if report.comparisons or decisions[0].criterion.is_preference else "the run"
    incomplete_runs = {
        names.locate_missing_values(decision.summary, bool(report.comparisons)) for decision in decisions
    }
    incomplete_run = incomplete_runs.pop() if len(incomplete_runs) == 1 else "both runs"
    summaries = [decision.summary for decision in decisions]
    problem = cause.problem.format(
        run=run,
        measures=measures,
        plain_measures=plain_measures,
        breaks=_format_breaks(decisions[0], escape),
        drift=_format_drift(decisions[0], run),
        incomplete_run=incomplete_run,
        removed_slices=names.join_names(
            names.format_slice(removed.name, removed.value, escape)
            for decision in decisions
            for removed in decision.removed_slices
        ),
        suite_changes=suite_change.format_lost_cases(summaries),
        collapsed=project.format_collapsed(report, section.position, escape),
        undeclared=names.join_names(map(escape, report.policy.list_undeclared(report.runs[section.position].run))),
    )
    if all(decision.is_waived for decision in decisions):
        return f"{problem}, which a waiver accepts"
    if cause.reasons == (Reason.SLICE_REMOVED,) and not any(decision.removed_slices for decision in decisions):
        return (
            f"{run} lacks cases of {names.join_names(map(escape, summaries[0].waived.slices))}, which a waiver accepts"
        )
    if cause.remedy == _FIX_CASES and all(decision.criterion.is_amount for decision in decisions):
        return f"{problem}: bring it down, or allow for it in the policy"
    if cause.remedy == _SCORE_MISSING_CASES and all(map(suite_change.is_mostly_edited, summaries)):
        edits = suite_change.format_lost_cases(summaries)
        return f"{run} {edits} of the baseline, which cannot be compared: run the baseline on the edited cases"
    if cause.remedy == _SCORE_MISSING_CASES and incomplete_run == "the baseline":
        return f"{problem}: run the baseline again"
    return f"{problem}: {cause.remedy}"


def _format_breaks(decision: Decision, escape: Escape) -> str:
    history = decision.summary.history
    if history is None:
        return ""
    case_ids = names.join_names(map(escape, history.broken_ids[:3]))
    return stable_cases.format_breaks(history) + (f" ({case_ids})" if history.test.broken_count <= 3 else "")


def _format_drift(decision: Decision, run: str) -> str:
    history = decision.summary.history
    if history is None or history.drift is None:
        return ""
    size = stable_cases.format_drift_size(history.drift, decision.estimate.quantity)
    return f"{run} adds to a drift {size}" if history.drift.new_break_count else f"main has drifted {size}"


def _format_measure(decision: Decision, escape: Escape) -> str:
    """Return what `decision` measures, and if that got worse, by how much or in which slices."""
    is_worse = decision.evidence_state is State.FAIL or Reason.LARGE_DROP_UNCONFIRMED in decision.reasons
    if not is_worse or decision.rule.kind.counts or decision.state is State.MANUAL_REVIEW:
        return names.format_rule_measure(decision, escape)
    name = names.format_measure(decision.estimate, escape, decision.rule.trials)
    number_format = get_number_format(decision, escape)
    if failing_slices := find_slices_in_state(decision, State.FAIL):
        values = names.join_names(names.format_slice_value(estimate.slice[1], escape) for estimate in failing_slices)
        return f"{name} ({escape(failing_slices[0].slice[0])}: {values})"
    if causing_slices := alarm.find_causing_slices(decision):
        values = names.join_names(names.format_slice_value(estimate.slice[1], escape) for estimate in causing_slices)
        size = f" ({alarm.format_change(causing_slices[0], number_format)})" if len(causing_slices) == 1 else ""
        return f"{name} where {escape(causing_slices[0].slice[0])} is {values}{size}"
    return f"{name} ({alarm.format_change(decision.estimate, number_format)})"
