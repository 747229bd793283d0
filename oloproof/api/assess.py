"""The steps that every comparing command shares: estimate, add human labels, decide, write reports and store."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

from oloproof import progress
from oloproof.analysis import baseline_matching, compatibility
from oloproof.analysis.intervals import divide_level, estimate_at_level
from oloproof.analysis.run_analysis import RunAnalysis
from oloproof.api.baseline import attach_history
from oloproof.errors import InputError, ReadOnlyError
from oloproof.files import PathLike
from oloproof.ingest.declarations import require_declared_form
from oloproof.judges import validation_file
from oloproof.judges.evaluator_registry import EvaluatorRegistry
from oloproof.model.criterion import Criterion
from oloproof.model.estimate import Estimate
from oloproof.model.results import Comparison, Decision, Require
from oloproof.model.run import RunImport
from oloproof.model.store_paths import StorePaths
from oloproof.policy import gate, label_planning, planning, rule_validation, ungated, waivers
from oloproof.policy.decisions import decide_rules, decide_without_baseline
from oloproof.policy.policy_file import Policy
from oloproof.report.output_files import write_output
from oloproof.report.results import Report
from oloproof.store import records, runs
from oloproof.store.directory import Store

_ReportType = TypeVar("_ReportType", bound=Report)


def assess_runs(
    report_class: type[_ReportType],
    analyses: Sequence[RunAnalysis],
    policy: Policy,
    store: Store | None,
    paths: StorePaths,
    require: Require = "all",
    power: float | None = None,
    lacks_baseline: bool = False,
) -> _ReportType:
    """Estimate every run and change in `analyses`, and decide the rules of `policy`. Nothing is written.

    Each baseline must come before its candidates. If no run has a baseline, the rules apply to all of them. With
    `power`, every undecided rule gets a sample size estimate at that power. If it `lacks_baseline`, only the
    rules on a preference are decided.
    """
    if require == "any":
        baseline_matching.require_other_candidates(analyses)
    candidates = [analysis for analysis in analyses if analysis.baseline] or analyses
    level = divide_level(policy.thresholds.level, len(candidates))
    registry = EvaluatorRegistry(
        store,
        validation_file.load_records(paths.judges),
        policy.thresholds,
        policy.deterministic,
        [analysis.imported for analysis in analyses],
    )
    measured_runs: dict[RunAnalysis, RunImport] = {}
    comparisons: list[Comparison] = []
    decisions: list[Decision] = []
    candidate_criteria: list[Criterion] = []
    for position, analysis in enumerate(analyses):
        means = analysis.estimate_means(level, policy.method)
        metrics = tuple(registry.add_human_estimate(analysis, mean) for mean in means)
        measured_runs[analysis] = replace(analysis.imported, metrics=metrics)
        if analysis not in candidates:
            continue
        if not policy.rules:
            compatibility.require_no_mismatch(analysis.mismatches)
        require_declared_form(analysis.imported, policy.declarations)
        if policy.uses_history:
            attach_history(analysis, policy, store)
        complete_change = partial(policy.complete_change, analysis.criteria)
        changes = analysis.estimate_changes(level, policy.method, complete_change) if analysis.baseline else []
        rule_validation.require_unjudged(policy, analysis.criteria.values())
        candidate_criteria += (analysis.compared | analysis.criteria).values()
        if lacks_baseline:
            run_decisions = decide_without_baseline(policy, analysis, position, registry, level)
        else:
            run_decisions = decide_rules(policy, analysis, position, registry, level)
        if len(candidates) > 1:
            run_decisions = [item for item in run_decisions if not _is_self_comparison(analysis, item)]
        decisions += ungated.guard_collapsed(policy, changes, run_decisions)
        if analysis.baseline:
            differences = tuple(
                registry.add_human_estimate(analysis, _match_alarm_level(change, run_decisions)) for change in changes
            )
            baseline, candidate = measured_runs[analysis.baseline], measured_runs[analysis]
            comparisons.append(
                Comparison(
                    baseline, candidate, position, level, differences, analysis.not_compared, analysis.mismatches
                )
            )
        analysis.release_rows()
    ranked_by, ranking = gate.rank_candidates(policy, comparisons)
    planned = planning.add_sample_sizes(decisions, ranking, power)
    judged_criteria = [criterion for criterion in dict.fromkeys(candidate_criteria) if not criterion.is_amount]
    return report_class(
        runs=tuple(measured_runs.values()),
        comparisons=tuple(comparisons),
        judges=tuple(map(registry.get_status, judged_criteria)),
        decisions=planned if power is None else label_planning.add_label_counts(planned, registry, power),
        gate=gate.compute_gate(decisions, require),
        policy=policy,
        ranked_by=ranked_by,
        ranking=ranking,
        paths=paths,
        is_stored=store is not None,
        notes=baseline_matching.describe_unmatched_runs(analyses),
        waivers=waivers.list_waiver_uses(policy, list(measured_runs.values()), decisions) if decisions else (),
    )


def _is_self_comparison(analysis: RunAnalysis, decision: Decision) -> bool:
    criterion = analysis.imported.run.criteria.get(decision.rule.metric)
    return criterion is not None and "self_comparison" in criterion.traits


def _match_alarm_level(change: Estimate, decisions: Sequence[Decision]) -> Estimate:
    """Return `change` at the level of its alarm, so that no output calls it worse while the alarm passes."""
    alarm_levels = [
        decision.level
        for decision in decisions
        if decision.rule.kind.is_alarm and decision.estimate.spec == change.spec
    ]
    if not alarm_levels:
        return change
    return replace(estimate_at_level(change, max(change.level, *alarm_levels)), pools_slices=True)


def write_report_files(report: Report, html_path: PathLike | None, junit_path: PathLike | None) -> None:
    """Write `report` to each path that is not None. This precedes `save_report`, so a bad path stores nothing."""
    if junit_path is not None:
        if report.gate is None:
            raise InputError(
                "--junit writes one test for each rule, and there are no rules. Add --policy.", code="missing_option"
            )
        write_output("--junit", junit_path, report.to_junit().encode())
    if html_path is not None:
        write_output("--html", html_path, report.to_html().encode())


def save_report(report: Report, analyses: Sequence[RunAnalysis], store: Store, is_import: bool) -> Report:
    """Store the new runs and cached estimates, and last the record, which commits them.

    A read-only `store` is an error if `is_import`, except for a check. Otherwise the report gets a note about it.
    """
    progress.set_stage("Storing")
    try:
        new_runs = {run.id: run.run for run in report.runs if not run.reused}
        for run in new_runs.values():
            runs.save_run(store, run)
        for analysis in analyses:
            analysis.save_cache()
        imports = report.runs if is_import else ()
        records.append_record(store, imports, report.comparisons, report.decisions, report.gate)
    except ReadOnlyError:
        if is_import and not report.runs[-1].is_check:
            raise
        return replace(
            report,
            is_stored=not is_import,
            notes=(*report.notes, "The store is read-only, so this answer is not on its record."),
        )
    return report
