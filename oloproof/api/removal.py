"""`remove_runs`."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from datetime import UTC, datetime

from oloproof.errors import InputError
from oloproof.files import PathLike
from oloproof.model.run import RunImport
from oloproof.report.run_list import RemovalResult
from oloproof.safe_text import format_count
from oloproof.store import records, removals
from oloproof.store.directory import Store
from oloproof.store.references import find_imports
from oloproof.store.schemas.records import Removal

_SECONDS_PER_DAY = 86_400


def remove_runs(
    *runs: str, older_than: float | None = None, with_labels: bool = False, store: PathLike | None = None
) -> RemovalResult:
    """Remove the imports that `runs` refer to, or the runs that were last imported over `older_than` days ago.

    A run id refers to all imports of that run. A run's files are deleted once it has no import left. Without
    `with_labels`, a run that has labels is an error if it is in `runs`, and is kept if it is only old.
    """
    if bool(runs) == (older_than is not None):
        raise InputError("give either the runs to remove, or --older-than DAYS.", code="conflicting_options")
    if older_than is not None and not older_than >= 0:
        raise InputError(f"--older-than is a number of days, 0 or more, got {older_than}.", code="invalid_argument")
    run_store = Store(store)
    with run_store.hold_lock(exclusive=True):
        stored_runs = {run.id: run for run in records.list_newest_imports(run_store)}
        # This finishes any earlier removal that was interrupted.
        removals.delete_removed_files(run_store, stored_runs)
        if older_than is None:
            selected_runs, selected_imports = _resolve_references(run_store, runs)
        else:
            selected_runs, selected_imports = _select_old_runs(stored_runs.values(), older_than), []
        label_counts = _count_labels(run_store, selected_runs)
        kept_runs = tuple(run for run in selected_runs if run.id in label_counts and not with_labels)
        if runs and kept_runs:
            raise InputError(
                f"{kept_runs[0].origin} has {format_count(label_counts[kept_runs[0].id], 'label')} by people, its own "
                "or those of a run with the same scores, so nothing was removed. To remove it all the same, add "
                "--with-labels.",
                code="run_has_labels",
            )
        removed_runs = {run.id: run for run in selected_runs if with_labels or run.id not in label_counts}
        if removed_runs or selected_imports:
            run_removals = _build_run_removals(run_store, removed_runs, label_counts)
            removals.add_removals(run_store, [*run_removals, *_build_import_removals(run_store, selected_imports)])
            removals.delete_removed_files(run_store, stored_runs.keys() - removed_runs.keys())
    return RemovalResult(
        runs=tuple(removed_runs.values()),
        kept=kept_runs,
        labelled=tuple(run_id for run_id in removed_runs if run_id in label_counts),
        imports=tuple(selected_imports),
    )


def _select_old_runs(runs: Iterable[RunImport], days: float) -> list[RunImport]:
    now, max_age_seconds = datetime.now(UTC), days * _SECONDS_PER_DAY
    return [run for run in runs if run.imported_at and (now - run.imported_at).total_seconds() > max_age_seconds]


def _resolve_references(store: Store, references: Sequence[str]) -> tuple[list[RunImport], list[RunImport]]:
    """Return the runs that `references` leave with no import, and the imports to remove from the other runs.

    A name or tag refers to its newest import, and to any repeat of it: the same scores, name and tags.
    """
    all_imports = list(records.iter_imports(store))
    selected: dict[tuple[datetime | None, int], RunImport] = {}
    for reference in references:
        for target in find_imports(store, reference):
            is_run_id = reference != target.name and target.id.startswith(reference)
            for run in all_imports:
                if run.id == target.id and (is_run_id or (run.name, run.tags) == (target.name, target.tags)):
                    selected[run.imported_at, run.number] = run
    remaining_ids = {run.id for run in all_imports if (run.imported_at, run.number) not in selected}
    whole_runs: dict[str, RunImport] = {}
    for run in selected.values():
        if run.id not in remaining_ids:
            whole_runs.setdefault(run.id, run)
    return list(whole_runs.values()), [run for run in selected.values() if run.id in remaining_ids]


def _build_run_removals(store: Store, run_ids: Iterable[str], labelled_ids: Collection[str]) -> list[Removal]:
    """Return the removals of `run_ids` from all records, and for those in `labelled_ids`, from all label files."""
    label_files = [name for name in store.list_files("labels") if name.endswith(".parquet")]
    record_times = records.collect_record_times(store)
    return [Removal(run_id, record_times[run_id], label_files if run_id in labelled_ids else []) for run_id in run_ids]


def _build_import_removals(store: Store, imports: Sequence[RunImport]) -> list[Removal]:
    """Return the removals of `imports`. A record that has no other import of the run loses its decisions on it too."""
    import_counts = Counter((run.id, run.imported_at) for run in records.iter_imports(store))
    return [
        Removal(run.id, [run.imported_at], [], run.number if import_counts[run.id, run.imported_at] > 1 else None)
        for run in imports
        if run.imported_at
    ]


def _count_labels(store: Store, runs: Sequence[RunImport]) -> dict[str, int]:
    """Return the number of labels that apply to each of `runs` that has any, by run id."""
    if not store.list_files("labels"):
        return {}
    from oloproof.judges.label_repository import LabelRepository  # It loads Polars.

    repository, label_counts = LabelRepository(store), {}
    for run in runs:
        frames = (repository.find_labels(run, name) for name in run.run.criteria)
        if label_count := sum(labels["value"].count() for labels in frames if labels is not None):
            label_counts[run.id] = label_count
    return label_counts
