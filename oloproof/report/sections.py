"""The view model of one candidate: a row for each measure, and an outcome for each rule."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from oloproof.model.case_history import MIN_HISTORY_RUNS
from oloproof.model.codes import Reason, State
from oloproof.model.estimate import Estimate
from oloproof.model.metric_spec import MetricSpec
from oloproof.model.results import Comparison, Decision
from oloproof.policy import stopping
from oloproof.report import next_steps
from oloproof.report.class_tables import build_class_tables
from oloproof.report.messages import (
    alarm,
    cases,
    caveats,
    judge,
    plan,
    preferences,
    project,
    stable_cases,
    suite_change,
)
from oloproof.report.messages import decisions as decision_messages
from oloproof.report.metric_row import MetricRow
from oloproof.report.number_format import Escape
from oloproof.report.report_data import ReportData
from oloproof.report.slices import SliceTable, build_slice_tables
from oloproof.safe_text import format_count

_NOTABLE_WARNINGS = {Reason.STABLE_CASES_CHANGED, Reason.DRIFT_DETECTED}


@dataclass(frozen=True)
class Outcome:
    """The outcome of one rule on one candidate, or if there are no rules, of one criterion.

    `judge_note` and `worst_cases` are separate from `explanation` because several rules may share them.
    """

    subject: str
    """The rule's id, or the criterion's name."""
    verdict: str
    explanation: tuple[str, ...]
    decision: Decision | None = None
    commands: tuple[str, ...] = ()
    run_suffix: str = ""
    """In a batch, ` on NAME`, to follow `subject`."""
    is_blocking: bool = False
    needs_attention: bool = False
    judge_note: str = ""
    worst_cases: str = ""


@dataclass(frozen=True)
class Section:
    """One candidate, or the only run."""

    position: int
    name: str
    run_suffix: str
    rows: tuple[MetricRow, ...]
    """The changes from the baseline, or the means of the only run."""
    run_rule_rows: tuple[MetricRow, ...]
    """In a comparison, the candidate's own value of each measure that a run rule uses."""
    outcomes: tuple[Outcome, ...]
    notes: tuple[str, ...]

    @property
    def all_rows(self) -> tuple[MetricRow, ...]:
        return self.rows + self.run_rule_rows

    @property
    def decisions(self) -> list[Decision]:
        return [outcome.decision for outcome in self.outcomes if outcome.decision]

    @property
    def slice_tables(self) -> list[SliceTable]:
        """The tables of significantly changed slices, those of scores before those of amounts."""
        rows = sorted(self.rows, key=lambda row: row.estimate.criterion.is_amount)
        return [table for row in rows for table in build_slice_tables(row)]

    @cached_property
    def tables(self) -> list[SliceTable]:
        """`slice_tables`, then a classifier's tables."""
        return [*self.slice_tables, *(table for row in self.rows for table in build_class_tables(row))]


def build_section(report: ReportData, position: int, name: str, escape: Escape) -> Section:
    """Return the section of the run at `position` in `report`. `name` is its display name, already escaped."""
    decisions = [decision for decision in report.decisions if decision.position == position]
    comparison = report.find_comparison(position)
    default_estimates = {
        estimate.spec: estimate
        for estimate in (comparison.differences if comparison else report.runs[position].metrics)
    }
    rule_estimates = {
        decision.estimate.spec: decision.estimate
        for decision in decisions
        if decision.is_measured and decision.decided_by == "judge" and not decision.rule.kind.counts
    }

    def get_sort_key(estimate: Estimate) -> tuple[bool, str, bool, str]:
        criterion, measure = estimate.criterion, estimate.spec
        return criterion.is_amount, criterion.name, measure not in default_estimates, measure.trials

    estimates = sorted((rule_estimates | default_estimates).values(), key=get_sort_key)
    all_rows = [_build_row(report, estimate, decisions, escape) for estimate in estimates]
    is_comparison = bool(report.comparisons)
    rows = tuple(row for row in all_rows if row.estimate.is_change == is_comparison)
    run_suffix = f" on {name}" if report.is_batch else ""
    outcomes = []
    for decision in decisions:
        overall_change = default_estimates.get(MetricSpec(decision.rule.metric, "change"))
        outcomes.append(_build_rule_outcome(report, decision, overall_change, run_suffix, escape))
    if not decisions:
        outcomes = [_build_criterion_outcome(row, is_comparison, run_suffix) for row in all_rows]
    win_rates = [text for rate in report.runs[position].metrics for text in preferences.describe_win_rate(rate, escape)]
    return Section(
        position=position,
        name=name,
        run_suffix=run_suffix,
        rows=rows,
        run_rule_rows=tuple(row for row in all_rows if row.estimate.is_change != is_comparison),
        outcomes=tuple(outcomes),
        notes=(*win_rates, *_build_notes(rows, decisions, comparison, escape)),
    )


def _build_row(report: ReportData, estimate: Estimate, decisions: Sequence[Decision], escape: Escape) -> MetricRow:
    row_decisions = tuple(
        decision for decision in decisions if decision.is_measured and decision.estimate.spec == estimate.spec
    )
    # A quantile rule measures the fraction within its limit, of which more is always better.
    lower_is_better = report.policy.is_lower_better(estimate.criterion) and estimate.spec.at_most is None
    return MetricRow(estimate, row_decisions, lower_is_better, report.policy.is_directed(estimate.criterion), escape)


def _build_criterion_outcome(row: MetricRow, is_comparison: bool, run_suffix: str) -> Outcome:
    interval, figures = row.estimate.interval, f"{row.estimate_text} {row.bounds_text}"
    if not is_comparison:
        return Outcome(row.name, "no rule to meet", (f"It is {figures}.",))
    if interval.lower > 0:
        verdict = "a rise is established"
    elif interval.upper < 0:
        verdict = "a drop is established"
    else:
        verdict = "a change is not established"
    if row.is_directed and row.trend:
        verdict += f", which is {row.trend}"
    return Outcome(row.name, verdict, (f"The change is {figures}.",), run_suffix=run_suffix)


def _build_rule_outcome(
    report: ReportData, decision: Decision, overall_change: Estimate | None, run_suffix: str, escape: Escape
) -> Outcome:
    project_sentences = project.explain_decision(report, decision, escape)
    explanation = [
        *(project_sentences or [decision_messages.describe_evidence(decision, escape)]),
        *decision_messages.describe_guards(decision, escape),
        caveats.describe_like_these_outcome(decision),
    ]
    if Reason.JUDGE_ERROR_COULD_CHANGE_OUTCOME in decision.reasons:
        explanation.append(judge.describe_judge_error(decision, report.get_judge_status(decision.criterion)))
    if decision.state is not State.MANUAL_REVIEW:
        explanation.append(plan.describe_plan(decision))
    is_unmet = decision.state is not State.PASS or bool(_NOTABLE_WARNINGS.intersection(decision.reasons))
    needs_attention = is_unmet and not decision_messages.is_quiet_alarm(decision)
    worst_cases = judge_note = ""
    if (
        needs_attention
        and not project_sentences
        and decision.decided_by == decision.rule.decide_by == "judge"
        and (change := _select_relevant_change(decision, overall_change))
    ):
        worst_cases = cases.describe_worst_cases(change, decision.rule.lower_is_better, escape)
    if judge.has_unvalidated_judge(decision):
        judge_note = judge.describe_unvalidated_judge([report.get_judge_status(decision.criterion)], escape)
    return Outcome(
        subject=escape(decision.rule.id),
        verdict=decision_messages.format_verdict(decision),
        explanation=tuple(filter(None, explanation)),
        decision=decision,
        commands=tuple(next_steps.suggest_rule_commands(report, decision)),
        run_suffix=run_suffix,
        is_blocking=decision.action == "BLOCK" and report.exit_code != 0,
        needs_attention=needs_attention,
        judge_note=judge_note,
        worst_cases=worst_cases,
    )


def _select_relevant_change(decision: Decision, overall_change: Estimate | None) -> Estimate | None:
    """Return the change whose worst cases explain `decision`, if there is one."""
    rule = decision.rule
    if causing_slices := alarm.find_causing_slices(decision):
        return causing_slices[0]
    if rule.compares and not rule.per:
        return decision.estimate
    # The worst cases of the whole suite say nothing about one slice.
    return None if rule.per or rule.where else overall_change


def _build_notes(
    rows: Sequence[MetricRow], decisions: Sequence[Decision], comparison: Comparison | None, escape: Escape
) -> list[str]:
    notes = []
    mismatches = comparison.mismatches if comparison else {}
    if not_compared := [name for name in (comparison.not_compared if comparison else ()) if name not in mismatches]:
        notes.append(f"Not compared, because only one run has them: {', '.join(map(escape, not_compared))}")
    if mismatches:
        notes.append(f"Not compared, because the evaluator changed: {', '.join(map(escape, mismatches))}")
    plain_changes = [row.estimate for row in rows if row.is_plain_mean and row.estimate.is_change]
    if decisions:
        notes += preferences.describe_ungated_changes(plain_changes, escape)
    notes += suite_change.describe_suite_changes(plain_changes, escape)
    notes += stable_cases.describe_history_length(plain_changes, escape)
    for row in rows:
        history = row.estimate.summary.history
        is_quiet = all(map(decision_messages.is_quiet_alarm, row.decisions)) and row.is_directed
        if history and is_quiet and history.test.broken_count and history.test.run_count >= MIN_HISTORY_RUNS:
            notes.append(f"Within chance on {row.name}: {stable_cases.describe_cases(history, escape)}")
    summaries = [row.estimate.summary for row in rows]
    if unfinished := next((summary for summary in summaries if summary.not_run), None):
        run_count, suite_size = unfinished.reached
        progress = f"{run_count:,} of {format_count(suite_size, 'case')}"
        if stopping.is_settled(decisions):
            notes.append(f"That took {progress}, which saves running {suite_size - run_count:,}.")
        else:
            notes.append(f"So far {progress} have been run.")
    if regrouped_count := max((summary.change.regrouped for summary in summaries if summary.change), default=0):
        notes.append(
            f"The runs differ on the group or slice of {format_count(regrouped_count, 'case')}. The baseline's counts."
        )
    return notes
