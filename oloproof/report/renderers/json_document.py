"""Results as the JSON documents of docs/json.md, unrounded. `json_types` has the types of a report's keys."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from oloproof.analysis import intervals
from oloproof.model.case_content import CaseDetails
from oloproof.model.case_history import MIN_HISTORY_RUNS, CaseStatus, Status
from oloproof.model.criterion import Criterion
from oloproof.model.estimate import Estimate, Interval
from oloproof.model.judge import ConfusionMatrix, EvaluatorStatus, JudgeCheck, JudgeDifference
from oloproof.model.results import Comparison, Decision
from oloproof.model.run import RunImport
from oloproof.model.waiver import WaiverUse
from oloproof.policy import stable_alarm
from oloproof.report.judge_data import ValidationData
from oloproof.report.messages.caveats import is_guaranteed
from oloproof.report.renderers.json_encoding import SCHEMA_VERSION, Document
from oloproof.report.renderers.json_metric_kinds import serialize_classes, serialize_preference
from oloproof.report.report_data import ReportData

if TYPE_CHECKING:
    from oloproof.report.renderers import json_types


def serialize_report(report: ReportData) -> json_types.ReportJson:
    gate, runs = report.gate, report.runs
    ranking: json_types.RankingJson = {
        "criterion": report.ranked_by,
        "runs": [runs[position].id for position in report.ranking],
    }
    return {
        "schema": SCHEMA_VERSION,
        "runs": [_serialize_run(run, report.policy.list_undeclared(run.run)) for run in runs],
        "comparisons": [_serialize_comparison(report, comparison) for comparison in report.comparisons],
        "ranking": ranking if report.ranking else None,
        "evaluators": [_serialize_evaluator(status) for status in report.judges],
        "decisions": serialize_decisions(report),
        "not_applied": [rule.id for rule in report.not_applied],
        "gate": {"action": gate.action, "exit_code": gate.exit_code} if gate else None,
        "next_size": report.next_size,
        "winners": [runs[position].id for position in gate.winners] if gate else [],
        "notes": list(report.notes),
        "waivers": [_serialize_waiver(use) for use in report.waivers],
    }


def serialize_report_rows(report: ReportData) -> list[Document]:
    """Return a flat row, with no slices, for each difference, or if there is no comparison, for each metric."""
    if not report.comparisons:
        return [
            {"run": run.id, "name": run.name, **_serialize_metric(metric)}
            for run in report.runs
            for metric in run.metrics
        ]
    return [
        {
            "baseline": comparison.baseline.id,
            "candidate": comparison.candidate.id,
            "name": comparison.candidate.name,
            **_serialize_difference(difference),
        }
        for comparison in report.comparisons
        for difference in comparison.differences
    ]


def serialize_decisions(report: ReportData) -> list[json_types.DecisionJson]:
    return [_serialize_decision(decision) for decision in report.decisions]


def serialize_plan(report: ReportData) -> Document:
    return {"schema": SCHEMA_VERSION, "rules": [_serialize_rule_plan(decision) for decision in report.decisions]}


def serialize_validation(validation: ValidationData) -> Document:
    shortfalls = validation.check.shortfalls
    return {
        "schema": SCHEMA_VERSION,
        **_serialize_criterion(validation.criterion),
        "validated": validation.validated,
        "reasons": list(shortfalls),
        "more_labels_could_settle": all(shortfalls.values()) if shortfalls else None,
        "revoked": validation.revoked,
        "runs": list(validation.runs),
        **_serialize_check(validation.check),
        **_serialize_recalls(validation.check, validation.criterion),
        "raters": _serialize_check(validation.raters) | {"confusion": None} if validation.raters else None,
        "versions": validation.versions,
        "disagreeing": validation.disagreeing,
        "disagreements": list(validation.disagreements),
    }


def serialize_judge_comparison(judges: Sequence[JudgeDifference]) -> Document:
    evaluators = [
        {
            **_serialize_criterion(item.criterion),
            **_serialize_check(item.check),
            **_serialize_recalls(item.check, item.criterion),
            "reasons": list(item.check.shortfalls),
            "change": _serialize_interval(item.change) if item.change else None,
        }
        for item in judges
    ]
    return {"schema": SCHEMA_VERSION, "evaluators": evaluators}


def _serialize_recalls(check: JudgeCheck, criterion: Criterion) -> Document:
    recalls = zip(("sensitivity", "specificity"), check.get_recalls(criterion), strict=True)
    winner_recalls = ((f"recall_{side}", recall) for side, recall in check.winner_recalls.items())
    return {name: _serialize_interval(recall) if recall else None for name, recall in (*recalls, *winner_recalls)}


def serialize_evaluators(statuses: Sequence[EvaluatorStatus]) -> Document:
    return {"schema": SCHEMA_VERSION, "evaluators": [_serialize_evaluator(status) for status in statuses]}


def _serialize_run(run: RunImport, undeclared_names: Sequence[str]) -> json_types.RunJson:
    return {
        "id": run.id,
        "name": run.name,
        "tool": run.tool,
        "tags": dict(run.tags),
        "cases": run.cases,
        "reused": run.reused,
        "metrics": [
            {
                **_serialize_metric(metric),
                "slices": _serialize_slices(metric),
                **serialize_classes(metric, _serialize_estimate),
            }
            for metric in run.metrics
        ],
        "notes": list(run.notes),
        "undeclared": list(undeclared_names),
    }


def _serialize_patterns(details: CaseDetails) -> list[json_types.PatternJson]:
    return [
        {
            "kind": pattern.kind,
            "value": pattern.value,
            "slice": pattern.slice_name,
            "criterion": pattern.criterion,
            "cases": list(pattern.case_ids),
            "failures": pattern.failure_count,
            "other_matches": pattern.other_matches,
            "others": pattern.other_count,
            "p_value": pattern.p_value,
        }
        for pattern in details.patterns
    ]


def _serialize_comparison(report: ReportData, comparison: Comparison) -> json_types.ComparisonJson:
    differences: list[json_types.DifferenceJson] = []
    for difference in comparison.differences:
        suite_change = difference.summary.suite_change
        differences.append(
            {
                **_serialize_difference(difference),
                "retired_cases": list(suite_change.retired_ids) if suite_change else [],
                "edited_cases": list(suite_change.edited_ids) if suite_change else [],
                "cases": _serialize_changed_cases(difference),
                "drift": _serialize_drift(difference),
                "slices": _serialize_slices(difference),
                **serialize_classes(difference, _serialize_estimate),
            }
        )
    document: json_types.ComparisonJson = {
        "baseline": comparison.baseline.id,
        "candidate": comparison.candidate.id,
        "confidence_level": comparison.confidence_level,
        "differences": differences,
        "not_compared": list(comparison.not_compared),
    }
    for details in report.case_details:
        if details.position == comparison.position:
            document["patterns"] = _serialize_patterns(details)
    return document


def _serialize_changed_cases(difference: Estimate) -> list[json_types.ChangedCaseJson]:
    """Return the first cases of each status, the broken ones first; none unless the comparison has a history."""
    history, suite_change = difference.summary.history, difference.summary.suite_change
    if history is None:
        return []
    cases = [*history.worse, *history.better]
    if suite_change:
        ids_by_status: dict[Status, tuple[str, ...]] = {
            "added": suite_change.added_ids,
            "retired": suite_change.retired_ids,
            "edited": suite_change.edited_ids,
        }
        cases += [
            CaseStatus(case_id, status, None, None, None, 0) for status, ids in ids_by_status.items() for case_id in ids
        ]
    return [
        {
            "case_id": case.case_id,
            "status": case.status,
            "before": case.before,
            "after": case.after,
            "passes": case.passes,
            "runs": case.runs,
        }
        for case in cases
    ]


def _serialize_drift(difference: Estimate) -> json_types.DriftJson | None:
    drift = difference.summary.history.drift if difference.summary.history else None
    if drift is None:
        return None
    is_detected = stable_alarm.find_drift(difference) is not None
    return {
        "detected": is_detected,
        "reference_runs": drift.test.run_count,
        "before": drift.test.before,
        "after": drift.test.after,
        "p_value": drift.test.p_value,
        "broken": drift.test.broken_count,
        "fixed": drift.test.fixed_count,
        "cases": [{"case_id": case_id, "broke_at": label} for case_id, label in drift.breaks if is_detected],
    }


def _serialize_waiver(use: WaiverUse) -> json_types.WaiverJson:
    waiver = use.waiver
    target: json_types.WaiverTargetJson = {}
    target[waiver.kind] = waiver.target
    return {
        **target,
        "until": waiver.until.isoformat(),
        "reason": waiver.reason,
        "line": waiver.line,
        "status": use.status,
    }


def _serialize_interval(interval: Interval) -> json_types.IntervalJson:
    """Return the estimate and the bounds of `interval`, with null for an infinite one."""
    values = (interval.estimate, interval.lower, interval.upper)
    estimate, lower, upper = (None if value in (math.inf, -math.inf) else value for value in values)
    return {"estimate": estimate, "lower": lower, "upper": upper}


def _serialize_estimate(estimate: Estimate) -> json_types.EstimateJson:
    return {**_serialize_interval(estimate.interval), "guaranteed": is_guaranteed(estimate)}


def _serialize_criterion(criterion: Criterion) -> json_types.CriterionJson:
    return {
        "criterion": criterion.name,
        "kind": str(criterion.kind),
        "scale": None if criterion.is_amount else [criterion.low, criterion.high],
        "unit": criterion.unit,
        "direction": criterion.direction,
        "evaluator": criterion.evaluator_id,
        "judge": criterion.judge,
        "judge_version": criterion.judge_version,
    }


def _serialize_slices(estimate: Estimate) -> list[json_types.SliceJson]:
    return [_serialize_slice(slice_estimate) for slice_estimate in intervals.estimate_slices(estimate)]


def _serialize_slice(estimate: Estimate) -> json_types.SliceJson:
    summary, (name, value) = estimate.summary, estimate.slice
    case_count: json_types.SliceCountJson = (
        {"paired": summary.observed} if estimate.is_change else {"observed": summary.observed}
    )
    return {
        "by": name,
        "value": value,
        **_serialize_estimate(estimate),
        "confidence_level": estimate.level,
        **case_count,
        "missing": summary.missing,
        "missing_trials": summary.missing_trials,
        "groups": summary.groups,
    }


def _serialize_metric(metric: Estimate) -> json_types.MetricRowJson:
    summary = metric.summary
    return {
        **_serialize_criterion(metric.criterion),
        **_serialize_estimate(metric),
        "observed": summary.observed,
        "missing": summary.missing,
        "excluded": summary.excluded,
        "trials": summary.trials[0].expected,
        "missing_trials": summary.missing_trials,
        "flaky": summary.trials[0].flaky,
        "groups": summary.groups,
        "corrected": _serialize_interval(metric.people) if metric.people else None,
        **serialize_preference(metric),
    }


def _serialize_difference(difference: Estimate) -> json_types.DifferenceRowJson:
    summary, change, history = difference.summary, difference.summary.change, difference.summary.history
    human_change: json_types.HumanChangeJson | None = None
    if difference.people:
        human_change = {**_serialize_interval(difference.people), "paired": difference.labelled}
    return {
        "criterion": difference.criterion.name,
        "kind": str(difference.criterion.kind),
        "unit": difference.criterion.unit,
        "before": change.before if change else None,
        "after": change.after if change else None,
        **_serialize_estimate(difference),
        "confidence_level": difference.level,
        "paired": summary.observed,
        "missing": summary.missing,
        "excluded": summary.excluded,
        "missing_trials": summary.missing_trials,
        "groups": summary.groups,
        "regrouped": change.regrouped if change else None,
        "added": summary.added,
        "added_mean": summary.suite_change.added_mean if summary.suite_change else None,
        "retired": summary.retired,
        "edited": summary.suite_change.edited_count if summary.suite_change else 0,
        "not_run": summary.not_run,
        "rose": change.rose if change else None,
        "fell": change.fell if change else None,
        "waived": summary.waived.count,
        "history_runs": history.test.run_count if history else None,
        "broken": history.test.broken_count if history else None,
        "fixed": history.test.fixed_count if history else None,
        "flaky_failures": history.flaky_failure_count if history else None,
        "stable_p_value": history.test.p_value if history and history.test.run_count >= MIN_HISTORY_RUNS else None,
        "people": human_change,
        "judge_error": _serialize_interval(difference.judge_error) if difference.judge_error else None,
    }


def _serialize_decision(decision: Decision) -> json_types.DecisionJson:
    rule, statistic = decision.rule, decision.rule.class_statistic
    statistic_keys: json_types.RuleStatisticJson = (
        {"statistic": statistic.name, "class": statistic.class_name} if statistic else {}
    )
    return {
        "rule": rule.id,
        "metric": rule.metric,
        "kind": rule.kind.name,
        "trials": rule.trials,
        "where": dict(rule.where) or None,
        "per": rule.per,
        "average_over": rule.average_over,
        "quantile": rule.quantile,
        **statistic_keys,
        "run": decision.run,
        "state": str(decision.state),
        "reasons": [str(reason) for reason in decision.reasons],
        "action": decision.action,
        "waived": decision.is_waived,
        "decided_by": decision.decided_by,
        "confidence_level": decision.level,
        **_serialize_estimate(decision.estimate),
        "slices": [{**_serialize_slice(estimate), "state": str(state)} for estimate, state in decision.slices],
        "alarm_slices": [_serialize_slice(estimate) for estimate in decision.alarm_slices],
        "removed_slices": [
            {"by": part.name, "value": part.value, "removed": part.removed_count, "cases": part.baseline_count}
            for part in decision.removed_slices
        ],
        "smallest_detectable": decision.smallest_detectable,
        "holds_up_to_cap": decision.holds_up_to_cap,
        "if_like_these": str(decision.if_like_these) if decision.if_like_these else None,
    }


def _serialize_rule_plan(decision: Decision) -> Document:
    plan = decision.sample_size
    return {
        **_serialize_decision(decision),
        "cases": decision.summary.cases,
        "cases_needed": plan.cases_needed if plan else None,
        "stopping_point": plan.stopping_point if plan else None,
        "groups_needed": plan.groups_needed if plan else None,
        "trials_needed": plan.trials_needed if plan else None,
        "cheaper": plan.cheaper if plan else None,
        "labels_to_validate": plan.labels_to_validate if plan else None,
        "labels_to_settle": plan.labels_to_settle if plan else None,
        "outlook": str(plan.status) if plan else "decided",
        "power": plan.power if plan else None,
        "smallest_detectable": plan.smallest_detectable if plan else None,
    }


def _serialize_check(check: JudgeCheck) -> Document:
    return {
        "labelled": check.labelled,
        "unlabelled": check.unlabelled,
        "groups": check.groups,
        "agreement": _serialize_interval(check.agreement),
        "bias": _serialize_interval(check.bias),
        "correlation": check.counts.correlation,
        "kappa": check.counts.kappa,
        "confusion": _serialize_confusion(check.counts.confusion) if check.counts.confusion else None,
    }


def _serialize_confusion(confusion: ConfusionMatrix) -> Document:
    return {
        "both_pass": confusion.both_pass,
        "only_judge_passes": confusion.only_judge_passes,
        "only_people_pass": confusion.only_people_pass,
        "both_fail": confusion.both_fail,
    }


def _serialize_evaluator(status: EvaluatorStatus) -> json_types.EvaluatorJson:
    return {
        "id": status.criterion.evaluator_id,
        **_serialize_criterion(status.criterion),
        "status": str(status.state),
        "labelled": status.check.labelled if status.check else 0,
        "versions": status.versions,
        "agreement": _serialize_interval(status.check.agreement) if status.check else None,
    }
