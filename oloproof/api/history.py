"""`history`, which follows each criterion over the releases."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import groupby
from pathlib import Path

from oloproof.analysis.run_analysis import RunAnalysis
from oloproof.api import drift
from oloproof.errors import InputError, ReadOnlyError, suggest_name
from oloproof.files import PathLike
from oloproof.ingest.tags import validate_tags
from oloproof.model.criterion import Criterion
from oloproof.model.estimate import Interval
from oloproof.model.run import RunImport
from oloproof.policy.policy_file import load_policy
from oloproof.policy.project import PROJECT_FILE
from oloproof.report.history import History
from oloproof.report.history_data import HISTORY_LEVEL, HistoryPoint
from oloproof.report.output_files import write_output
from oloproof.safe_text import quote_text
from oloproof.store import cache, records, references
from oloproof.store.directory import Store


def history(
    *,
    criterion: str | None = None,
    tags: Mapping[str, str] | None = None,
    html: PathLike | None = None,
    config: PathLike | None = None,
    store: PathLike | None = None,
) -> History:
    """Return a point for each release and criterion, oldest first, and whether main has drifted.

    Args:
        criterion: Keep only this criterion.
        tags: Keep only the releases that have all these tags.
        html: A path to write a page with charts to.
        config: The project file, which says what main is. The default is oloproof.yaml, if it exists.
    """
    run_store, required_tags = Store(store), validate_tags(tags)
    policy = load_policy(config or (PROJECT_FILE if Path(PROJECT_FILE).is_file() else None))
    points: list[HistoryPoint] = []
    previous_criteria: dict[str, Criterion] = {}
    with run_store.hold_lock():
        imports, intervals = records.list_imports_with_intervals(run_store, HISTORY_LEVEL)
        _validate_filters(imports, criterion, required_tags)
        for release in _iter_releases(imported for imported in imports if not imported.is_check):
            if not required_tags.items() <= release.tags.items():
                continue
            for name, current_criterion in release.run.criteria.items():
                if criterion not in (None, name):
                    continue
                if (release.id, name) not in intervals:
                    intervals |= _estimate_intervals(run_store, release)
                judge_changed = previous_criteria.get(name, current_criterion) != current_criterion
                points.append(HistoryPoint(release, current_criterion, intervals[release.id, name], judge_changed))
                previous_criteria[name] = current_criterion
        verdicts = [
            verdict
            for main_imports in drift.list_main_imports(run_store, policy)
            for verdict in drift.judge_drift(run_store, policy, main_imports, criterion)
        ]
    result = History(tuple(points), tuple(verdicts), partial(drift.build_case_grids, run_store, policy, criterion))
    if html is not None:
        write_output("--html", html, result.to_html().encode())
    return result


def _validate_filters(imports: Sequence[RunImport], criterion_name: str | None, tags: Mapping[str, str]) -> None:
    """Raise InputError if none of `imports` has one of `tags`, or if none has the criterion."""
    for key, value in tags.items():
        if not any(run.tags.get(key) == value for run in imports):
            raise references.build_unknown_tag_error(f"{key}={value}", imports)
    known_names = dict.fromkeys(name for run in imports for name in run.run.criteria)
    if criterion_name is not None and criterion_name not in known_names:
        raise InputError(
            f"no stored run has the criterion {quote_text(criterion_name)}. "
            f"{suggest_name(criterion_name, known_names)}",
            code="unknown_criterion",
        )


def _iter_releases(imports: Iterable[RunImport]) -> Iterator[RunImport]:
    """Yield each run's first import, and each later one whose tags did not already refer to that run."""
    seen_ids: set[str] = set()
    ids_by_tags: dict[frozenset[tuple[str, str]], set[str]] = {}
    for (_, tags), simultaneous_imports in groupby(imports, lambda run: (run.imported_at, frozenset(run.tags.items()))):
        repeated_ids = ids_by_tags.get(tags, set()) if tags else seen_ids
        ids_by_tags[tags] = set()
        for run in simultaneous_imports:
            if run.id not in repeated_ids:
                yield run
            seen_ids.add(run.id)
            ids_by_tags[tags].add(run.id)


def _estimate_intervals(store: Store, release: RunImport) -> dict[tuple[str, str], Interval]:
    """Return the intervals, by run id and criterion name, of a release whose records have none at `HISTORY_LEVEL`."""
    intervals = cache.find_intervals(store, release.id, HISTORY_LEVEL)
    if not intervals:
        analysis = RunAnalysis(records.open_import(store, release), store)
        intervals = {mean.criterion.name: mean.interval for mean in analysis.estimate_means(HISTORY_LEVEL)}
        with suppress(ReadOnlyError):
            analysis.save_cache()
            cache.save_intervals(store, release.id, HISTORY_LEVEL, intervals)
    return {(release.id, name): interval for name, interval in intervals.items()}
