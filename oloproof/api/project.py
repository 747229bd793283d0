"""`record` and `check`, which take everything but the results from the project file."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace

from oloproof.analysis.baseline_matching import match_baselines
from oloproof.analysis.run_analysis import RunAnalysis
from oloproof.api.assess import assess_runs, save_report, write_report_files
from oloproof.api.baseline import check_identical_candidates, load_baseline
from oloproof.api.content import ExportPaths, add_case_details
from oloproof.api.hints import refer_to_project_file
from oloproof.errors import InputError, PolicyError
from oloproof.files import PathLike
from oloproof.importers.detection import expand_log_directories
from oloproof.importers.inputs import Data, read_shards, require_distinct
from oloproof.ingest.tags import validate_tags
from oloproof.model.run import RunImport
from oloproof.model.store_paths import StorePaths
from oloproof.policy.policy_file import Policy, PolicySource, load_policy
from oloproof.policy.project import PROJECT_FILE
from oloproof.report.results import Recording, Report
from oloproof.safe_text import escape_controls, quote_text
from oloproof.store import baselines, references
from oloproof.store.directory import Store

_MAX_LACKING_SHARE = 0.1


def record(
    *files: Data,
    tags: Mapping[str, str] | None = None,
    force: bool = False,
    config: PolicySource = PROJECT_FILE,
    store: PathLike | None = None,
) -> Recording:
    """Add the run in `files`, which are its shards if there are several, to the baseline. No rule is decided.

    Args:
        tags: Further tags for the import, such as the commit.
        force: Record it even if it lacks over a tenth of the baseline's scores, or has an older commit's tag.
        config: The project file, as a path or a dict.
        store: The store's directory.
    """
    policy, run_store = _load_project(config), Store(store)
    key, _, value = policy.baseline.tag.partition("=")
    tags = {key: value} | validate_tags(tags)
    tag = f"{key}={tags[key]}"
    with run_store.hold_lock():
        imports = _read_run(files, policy, run_store)
        imports = [replace(imported, tags=tags) for imported in imports]
        recorded_files = baselines.list_tagged_files(run_store, tag)
        is_repeat = _is_repeat(imports, recorded_files)
        if not force and not is_repeat:
            _require_newest_commit(imports[0], recorded_files)
            _require_complete(imports, _find_baseline(run_store, tag))
        if len(imports) == 1 and not references.RESERVED_NAME.fullmatch(tags[key]):
            imports = [replace(imports[0], name=tags[key])]
        analyses = [RunAnalysis(imported, run_store) for imported in imports]
        recording = assess_runs(Recording, analyses, replace(policy, rules=()), run_store, StorePaths(store))
        for imported in recording.runs:
            _require_scores(imported)
        if not is_repeat:
            save_report(recording, analyses, run_store, is_import=True)
        elif not all(imported.reused for imported in imports):
            save_report(recording, analyses, run_store, is_import=False)  # It repairs a damaged run.
        return replace(recording, tag=tag, is_repeat=is_repeat)


def check(
    *files: Data,
    baseline: str | None = None,
    with_files: ExportPaths = (),
    html: PathLike | None = None,
    junit: PathLike | None = None,
    config: PolicySource = PROJECT_FILE,
    store: PathLike | None = None,
    judges: PathLike | None = None,
) -> Report:
    """Gate the run in `files`, which are its shards if there are several, against the baseline, which stays as it is.

    Args:
        baseline: A stored run to use in place of the project file's baseline.
        with_files: The exports of either run or both. The report then has the text of cases, which is never stored.
        html: A path to write the HTML report to.
        junit: A path to write JUnit XML to.
        config: The project file, as a path or a dict.
        store: The store's directory.
        judges: The path of the judges file.
    """
    policy, run_store = _load_project(config), Store(store)
    with run_store.hold_lock():
        if baseline is None:
            baseline_runs = _find_baseline(run_store, policy.baseline.tag)
        else:
            baseline_runs = load_baseline(run_store, baseline, skips_checks=True)
        imports = [replace(imported, is_check=True) for imported in _read_run(files, policy, run_store)]
        if baseline_runs:
            analyses = match_baselines([baseline_runs, imports], run_store)
        else:
            analyses = [RunAnalysis(imported, run_store) for imported in imports]
        notes = check_identical_candidates(analyses, "all")
        paths = StorePaths(store, judges)
        report = assess_runs(Report, analyses, policy, run_store, paths, lacks_baseline=not baseline_runs)
        if not baseline_runs and any(decision.is_measured for decision in report.decisions):
            notes += (
                "No run is recorded, so a case that this file lacks is not noticed. `oloproof record` stores one.",
            )
        report = replace(report, notes=(*notes, *report.notes))
        report = add_case_details(report, analyses, with_files)
        write_report_files(report, html, junit)
        return save_report(report, analyses, run_store, is_import=True)


def _load_project(config: PolicySource) -> Policy:
    if not isinstance(config, Mapping) and not os.path.lexists(config):
        raise PolicyError(
            f"there is no project file {escape_controls(config)}. Write it with `oloproof setup FILE`, or name "
            "another with --config.",
            code="no_project_file",
        )
    policy = load_policy(config)
    if policy.source is None or not policy.source.declarations:
        message = (
            "a project file needs 'source' and 'criteria', so that nothing is guessed. `oloproof setup` writes them."
        )
        policy.reject_rule(None, message, code="missing_policy_key")
    return policy


def _read_run(files: Sequence[Data], policy: Policy, store: Store) -> list[RunImport]:
    """Return the run in `files`, or one for each system in them, read as the project file `policy` says."""
    if not files:
        raise InputError("there is nothing to read. Give at least one file or frame.", code="invalid_argument")
    assert policy.source is not None
    require_distinct(files)
    with refer_to_project_file(policy.path or "the project file"):
        imports = read_shards(expand_log_directories(files), policy.source, store)
    return [
        replace(imported, name=f"{imported.name}-results")
        if references.RESERVED_NAME.fullmatch(imported.name)
        else imported
        for imported in imports
    ]


def _is_repeat(imports: Sequence[RunImport], files: Sequence[Sequence[RunImport]]) -> bool:
    """Return whether `imports` are among `files` already, as when an old job is run again.

    With no tag but the baseline's own, only the newest counts, since an older one may be what main has gone back to.
    """
    compared_files = files if len(imports[0].tags) > 1 else files[-1:]
    return baselines.identify_file(imports) in map(baselines.identify_file, compared_files)


def _require_newest_commit(imported: RunImport, files: Sequence[Sequence[RunImport]]) -> None:
    """Raise InputError if `imported` has the tag `commit` of one of `files`, and another commit has followed it."""
    commit, commits = imported.tags.get("commit"), [file[0].tags.get("commit") for file in files]
    if commit is not None and commit in commits and commits[-1] not in (commit, None):
        raise InputError(
            f"the commit {quote_text(commit)} is older than the baseline's, so {imported.origin} was not recorded. "
            "Run the eval on main's newest commit. If main was reset to this one, add --force.",
            code="outdated_commit",
        )


def _find_baseline(store: Store, tag: str) -> list[RunImport]:
    """Return the runs of the newest import that has `tag`; none if there is no such import."""
    try:
        return load_baseline(store, tag, skips_checks=True)
    except InputError as error:
        if error.code != "unknown_tag":
            raise
        return []


def _require_complete(imports: Sequence[RunImport], baseline_runs: Sequence[RunImport]) -> None:
    """Raise InputError if `imports` lack over a tenth of the scores of `baseline_runs`, on the declared criteria."""
    if not baseline_runs:
        return
    from oloproof.analysis.coverage import count_lacking_scores

    runs_by_system = dict(zip(imports[0].run.systems or [""], imports, strict=True))
    for system, baseline in zip(baseline_runs[0].run.systems or [""], baseline_runs, strict=True):
        imported = runs_by_system.get(system)
        if imported is None:
            cause = f"{imports[0].origin} does not evaluate the same systems as the baseline"
        else:
            names = [name for name, criterion in imported.run.criteria.items() if not criterion.is_amount]
            lacking_count, total_count = count_lacking_scores(
                baseline.run, imported.run, names or imported.run.criteria
            )
            if lacking_count <= _MAX_LACKING_SHARE * total_count:
                continue
            cause = f"{imported.origin} lacks {lacking_count:,} of the {total_count:,} scores of the baseline"
        raise InputError(
            f"{cause} {quote_text(baseline.name)}, so it was not recorded. If the eval did not finish, run it again. "
            "If the suite was cut on purpose, add --force.",
            code="incomplete_run",
        )


def _require_scores(imported: RunImport) -> None:
    if not any(metric.summary.observed for metric in imported.metrics):
        raise InputError(
            f"{imported.origin} has no value under any declared criterion, so it was not recorded. Run the eval again.",
            code="no_scores",
        )
