"""The history: one immutable JSON file for each command. A run is in the store once a record imports it."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from oloproof.errors import StoreError
from oloproof.model.criterion import Criterion, CriterionKind
from oloproof.model.run import Run, RunImport
from oloproof.store import removals, runs
from oloproof.store.directory import FORMAT, Store, build_damaged_error
from oloproof.store.schemas.records import (
    METHOD_VERSION,
    Record,
    Removal,
    StoredDecision,
    StoredDifference,
    StoredImport,
    StoredMean,
)

if TYPE_CHECKING:  # These load NumPy, which listing runs does not need.
    from oloproof.model.estimate import Estimate, Interval
    from oloproof.model.results import Comparison, Decision, Gate

REPAIR_ADVICE = "Restore it from a copy, or delete it and repeat the command that it recorded."


RemovalIndex = set[tuple[str, datetime, int | None]]
"""The run id, the record's time and the import's number of each removal."""


class _CurrentRecord(NamedTuple):
    """A record without what was removed. `imports` maps each import's number in the record, from 1, to the import."""

    record: Record
    imports: dict[int, StoredImport]


def append_record(
    store: Store,
    imports: Sequence[RunImport],
    comparisons: "Sequence[Comparison]",
    decisions: "Sequence[Decision]",
    gate: "Gate | None",
) -> None:
    """Record one command. A stored baseline among `imports` is not imported again, so it keeps its time and tags."""
    baseline_ids = {comparison.position: comparison.baseline.id for comparison in comparisons}
    record = Record(
        at=store.get_next_timestamp("records"),
        imports=[_to_stored_import(imported) for imported in imports if imported.imported_at is None],
        comparisons=[
            _to_stored_difference(comparison, difference)
            for comparison in comparisons
            for difference in comparison.differences
        ],
        decisions=[
            _to_stored_decision(decision, baseline_ids.get(decision.position), gate) for decision in decisions if gate
        ],
        format=FORMAT,
    )
    with store.hold_lock():
        require_imported(store, record.run_ids - {row.run_id for row in record.imports})
        store.write_timestamped("records", record.at, ".json", msgspec.json.encode(record) + b"\n")


def _to_stored_import(imported: RunImport) -> StoredImport:
    return StoredImport(
        run_id=imported.id,
        name=imported.name,
        tool=imported.tool,
        cases=imported.cases,
        tags=dict(imported.tags),
        columns=imported.run.columns,
        criteria=[_to_stored_mean(mean) for mean in imported.metrics],
        is_check=imported.is_check,
    )


def _to_stored_mean(mean: "Estimate") -> StoredMean:
    criterion, summary = mean.criterion, mean.summary
    return StoredMean(
        criterion=criterion.name,
        lower=mean.interval.lower,
        upper=mean.interval.upper,
        confidence_level=mean.level,
        missing=summary.missing,
        groups=summary.groups,
        missing_trials=summary.missing_trials,
        unseen_groups=mean.method,
        method_version=METHOD_VERSION,
        kind=criterion.kind.value,
        score_min=None if criterion.is_amount else criterion.low,
        score_max=None if criterion.is_amount else criterion.high,
        judge=criterion.judge,
        judge_version=criterion.judge_version,
        direction=criterion.direction,
        unit=criterion.unit,
        evaluator_id=criterion.evaluator_id,
        mean=summary.mean,
        observed=summary.observed,
        trials=summary.trials[0].expected,
        flaky=summary.trials[0].flaky,
    )


def _to_stored_difference(comparison: "Comparison", difference: "Estimate") -> StoredDifference:
    summary = difference.summary
    return StoredDifference(
        baseline=comparison.baseline.id,
        candidate=comparison.candidate.id,
        criterion=difference.criterion.name,
        lower=difference.interval.lower,
        upper=difference.interval.upper,
        confidence_level=difference.level,
        missing=summary.missing,
        groups=summary.groups,
        missing_trials=summary.missing_trials,
        estimate=difference.interval.estimate,
        paired=summary.observed,
        excluded=summary.excluded,
    )


def _to_stored_decision(decision: "Decision", baseline_id: str | None, gate: "Gate") -> StoredDecision:
    return StoredDecision(
        run_id=decision.run,
        baseline=baseline_id,
        rule=decision.rule.id,
        metric=decision.rule.metric,
        kind=decision.rule.kind.name,
        state=decision.state.value,
        reasons=tuple(reason.value for reason in decision.reasons),
        gate=gate.actions[decision.position],
    )


def _to_run_import(record: Record, number: int, row: StoredImport) -> RunImport:
    criteria = {
        mean.criterion: Criterion(
            mean.criterion,
            CriterionKind(mean.kind),
            mean.score_min or 0.0,
            1.0 if mean.score_max is None else mean.score_max,
            mean.judge,
            mean.judge_version,
            mean.direction,
            mean.unit,
        )
        for mean in row.criteria
    }
    return RunImport(
        run=Run(row.run_id, row.cases, criteria),
        name=row.name,
        tool=row.tool,
        origin=f"run '{row.name}'",
        imported_at=record.at,
        tags=row.tags,
        means={mean.criterion: mean.mean for mean in row.criteria},
        gate=next((decision.gate for decision in record.decisions if decision.run_id == row.run_id), None),
        is_check=row.is_check,
        number=number,
    )


def index_removals(all_removals: Iterable[Removal]) -> RemovalIndex:
    return {(item.run_id, timestamp, item.import_number) for item in all_removals for timestamp in item.records}


def drop_removed(record: Record, removed: RemovalIndex) -> dict[int, StoredImport]:
    """Return the imports of `record` that are not `removed`, by their position from 1."""
    return {
        number: row
        for number, row in enumerate(record.imports, 1)
        if (row.run_id, record.at, None) not in removed and (row.run_id, record.at, number) not in removed
    }


def _iter_records(store: Store) -> Iterator[_CurrentRecord]:
    """Yield each record, the newest first, without the imports and decisions that were removed."""
    decoder = msgspec.json.Decoder(Record)
    removed = index_removals(removals.read_removals(store))
    for _, data in store.read_checksummed("records", ".json", REPAIR_ADVICE, newest_first=True):
        try:
            record = decoder.decode(data)
        except msgspec.DecodeError:
            raise build_damaged_error(store.root / "records", REPAIR_ADVICE) from None
        imports = drop_removed(record, removed)
        record.imports = list(imports.values())
        record.decisions = [row for row in record.decisions if (row.run_id, record.at, None) not in removed]
        yield _CurrentRecord(record, imports)


def iter_imports(store: Store) -> Iterator[RunImport]:
    """Yield every import, the newest first. Within one command, the last file is the newest."""
    for record, imports in _iter_records(store):
        for number, row in reversed(imports.items()):
            yield _to_run_import(record, number, row)


def list_newest_imports(store: Store) -> tuple[RunImport, ...]:
    """Return the newest import of each run, with the latest gate on that run, the newest first."""
    newest: dict[str, RunImport] = {}
    gates: dict[str, str | None] = {}
    for record, imports in _iter_records(store):
        for number, row in reversed(imports.items()):
            if row.run_id not in newest:
                newest[row.run_id] = _to_run_import(record, number, row)
        for decision in record.decisions:
            gates.setdefault(decision.run_id, decision.gate)
    return tuple(replace(imported, gate=gates.get(run_id)) for run_id, imported in newest.items())


def list_imports_with_intervals(
    store: Store, level: float
) -> "tuple[list[RunImport], dict[tuple[str, str], Interval]]":
    """Return every import, the oldest first, and each recorded default interval at `level`, by run id and criterion."""
    from oloproof.model.estimate import Interval

    all_imports, intervals = [], {}
    for record, imports in _iter_records(store):
        for number, row in reversed(imports.items()):
            all_imports.append(_to_run_import(record, number, row))
            for mean in row.criteria:
                if mean.confidence_level == level and mean.lower is not None and _is_default_interval(mean, row):
                    upper = math.inf if mean.upper is None else mean.upper
                    intervals[row.run_id, mean.criterion] = Interval(mean.mean, mean.lower, upper)
    return all_imports[::-1], intervals


def _is_default_interval(mean: StoredMean, row: StoredImport) -> bool:
    """Return whether the interval recorded in `mean` is the one that this release computes with no policy."""
    if mean.groups and mean.unseen_groups != "worst":
        return False
    return mean.method_version == METHOD_VERSION or not {"group", "trial"} & set(row.columns)


def collect_record_times(store: Store) -> dict[str, list[datetime]]:
    """Return the times of the records that name each run, by its id."""
    times: dict[str, list[datetime]] = {}
    for record, _ in _iter_records(store):
        for run_id in record.run_ids:
            times.setdefault(run_id, []).append(record.at)
    return times


def require_imported(store: Store, run_ids: Iterable[str]) -> None:
    """Raise InputError unless each of `run_ids` still has an import. Only as many records are read as that takes."""
    unconfirmed_ids, imports = set(run_ids), iter_imports(store)
    while unconfirmed_ids:
        imported = next(imports, None)
        if imported is None:
            raise removals.build_removed_error(min(unconfirmed_ids))
        unconfirmed_ids.discard(imported.id)


def open_import(store: Store, imported: RunImport) -> RunImport:
    """Return `imported` with its run's files, after checking them."""
    try:
        return replace(imported, run=runs.load_run(store, imported.id))
    except StoreError:
        require_imported(store, [imported.id])
        raise
