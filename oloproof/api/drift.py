"""The verdict on main's own drift, and its cases against its runs, for `history`."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

from oloproof.analysis.run_analysis import RunAnalysis
from oloproof.api.baseline import attach_history
from oloproof.errors import InputError, ReadOnlyError
from oloproof.model.baseline import Baseline
from oloproof.model.metric_spec import MetricSpec
from oloproof.model.run import RunImport
from oloproof.policy import stable_alarm
from oloproof.policy.policy_file import Policy
from oloproof.report.history_data import CaseGrid, DriftVerdict
from oloproof.store import baselines, records, runs
from oloproof.store.directory import Store


def list_main_imports(store: Store, policy: Policy) -> list[tuple[RunImport, ...]]:
    """Return main's imports, the oldest first, for each system that its newest file evaluates."""
    files = baselines.list_tagged_files(store, policy.baseline.tag)
    if not files:
        return []
    systems = [imported.name if len(files[-1]) > 1 else None for imported in files[-1]]
    return [baselines.select_system(files, system) for system in systems]


def judge_drift(store: Store, policy: Policy, imports: tuple[RunImport, ...], name: str | None) -> list[DriftVerdict]:
    """Test the newest of `imports` for drift on each score and verdict, or only on the criterion `name`."""
    if len(imports) < 2 or (len(imports) <= policy.baseline.history and not policy.baseline.reference):
        return []
    previous, newest = (records.open_import(store, imported) for imported in imports[-2:])
    analysis, verdicts = RunAnalysis(newest, store, RunAnalysis(previous, store)), []
    attach_history(analysis, policy, store)
    assert analysis.history is not None
    analysis.history = replace(analysis.history, imports=imports[:-1], is_candidate_on_main=True)
    try:
        criteria = analysis.compared
    except InputError:  # The last merge changed every evaluator, so no history is left.
        return []
    for criterion in criteria.values():
        if name in (None, criterion.name) and not criterion.is_amount:
            complete_spec = partial(policy.complete_change, criteria)
            (change,) = analysis.estimate_metrics(
                [MetricSpec(criterion.name, "change")], policy.level, "alarm", complete_spec
            )
            if change.summary.history and (drift := change.summary.history.drift):
                verdicts.append(DriftVerdict(newest, criterion, drift, stable_alarm.find_drift(change) is not None))
    with suppress(ReadOnlyError):
        analysis.save_cache()
    return verdicts


def build_case_grids(store: Store, policy: Policy, name: str | None) -> list[CaseGrid]:
    """Return main's cases against its runs, for each score and verdict, or only for the criterion `name`."""
    from oloproof.analysis.history_values import HistoryReader, list_unsteady_cases

    grids = []
    for imports in list_main_imports(store, policy):
        newest = records.open_import(store, imports[-1])
        reader = HistoryReader(partial(runs.load_run, store), newest.run)
        for criterion in newest.run.criteria.values():
            if name in (None, criterion.name) and not criterion.is_amount:
                history = Baseline(imports, len(imports)).select_runs(criterion)
                rows, unsteady_count = list_unsteady_cases(reader, newest.run, history.run_ids, criterion)
                lower_is_better = policy.is_lower_better(criterion)
                grids.append(CaseGrid(newest, criterion, history.labels, rows, unsteady_count, lower_is_better))
    return grids
