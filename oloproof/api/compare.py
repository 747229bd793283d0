"""`import_scores`, `compare`, `gate` and `plan`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Unpack

from oloproof.analysis.baseline_matching import match_baselines
from oloproof.api.assess import assess_runs, save_report, write_report_files
from oloproof.api.baseline import check_identical_candidates, load_baseline, protect_baseline
from oloproof.api.content import ExportPaths, add_case_details, list_export_paths
from oloproof.api.hints import suggest_corrected_command
from oloproof.api.reading import choose_options
from oloproof.errors import InputError
from oloproof.files import PathLike
from oloproof.importers.detection import expand_log_directories
from oloproof.importers.inputs import (
    Data,
    name_imports,
    read_inputs,
    read_shards,
    require_distinct,
    resolve_inputs,
)
from oloproof.ingest.options import ImportKeywords
from oloproof.ingest.tags import validate_tags
from oloproof.model.results import Require
from oloproof.model.store_paths import StorePaths
from oloproof.policy.policy_file import PolicySource, load_policy
from oloproof.report.results import Plan, Report
from oloproof.store.directory import Store


def import_scores(
    *files: Data,
    policy: PolicySource | None = None,
    baseline: str | None = None,
    tags: Mapping[str, str] | None = None,
    names: Sequence[str] = (),
    tool: str | None = None,
    merge: bool = False,
    with_files: ExportPaths = (),
    require: Require = "all",
    html: PathLike | None = None,
    junit: PathLike | None = None,
    store: PathLike | None = None,
    judges: PathLike | None = None,
    **options: Unpack[ImportKeywords],
) -> Report:
    """Store each of `files` as a run, and compare the candidates among them with their baseline.

    Args:
        files: Paths or frames. Without `baseline`, the first is the baseline of the others.
        policy: The rules to decide, as a path or a dict.
        baseline: A stored run, against which every file is then a candidate.
        tags: Tags for the import of the last file.
        names: A run name for each file. The default is the file's stem.
        tool: The name of the tool that made the scores.
        merge: Whether `files` are the shards of one run.
        with_files: The exports of either run or both. The report then has the text of cases, which is never stored.
        require: Whether "all" candidates must pass, or "any" one.
        html: A path to write the HTML report to.
        junit: A path to write JUnit XML to.
        store: The store's directory.
        judges: The path of the judges file.
        options: How to read the files, such as `from_tool="table"`. See `ImportKeywords`.
    """
    if not files:
        raise InputError("there is nothing to import. Give at least one file or frame.", code="invalid_argument")
    require_distinct(files)
    loaded_policy, run_store, tags = load_policy(policy), Store(store), validate_tags(tags)
    paths = expand_log_directories(files)
    if len(paths) > len(files) > 1 and not merge:
        raise InputError(
            "a directory of several logs is one run's shards, which cannot be mixed with other files. Give one log "
            "for each run, or import each directory by itself.",
            code="ambiguous_input",
        )
    import_options = choose_options(loaded_policy, paths[0], options)
    flags: list[tuple[str, object]] = [
        *import_options.flags,
        ("--policy", policy),
        ("--baseline", baseline),
        ("--store", store),
        ("--judges", judges),
        ("--tool", tool),
        ("--merge", merge),
        ("--html", html),
        ("--junit", junit),
        ("--require", None if require == "all" else require),
        *(("--tag", f"{key}={value}") for key, value in tags.items()),
        *(("--with", path) for path in list_export_paths(with_files)),
        *(("--name", name) for name in names),
    ]
    with run_store.hold_lock(), suggest_corrected_command("scores import", files, flags):
        stored_baselines = [] if baseline is None else [load_baseline(run_store, baseline)]
        if merge or len(paths) > len(files):
            loaded = [read_shards(paths, import_options, run_store)]
        else:
            loaded = read_inputs(paths, import_options, run_store)
        imports = name_imports(loaded, names, tool, tags)
        analyses = match_baselines([*stored_baselines, *imports], run_store)
        notes = check_identical_candidates(analyses, require) if stored_baselines else ()
        report = assess_runs(Report, analyses, loaded_policy, run_store, StorePaths(store, judges), require)
        report = protect_baseline(replace(report, notes=(*notes, *report.notes)), run_store)
        report = add_case_details(report, analyses, with_files)
        write_report_files(report, html, junit)
        return save_report(report, analyses, run_store, is_import=True)


def compare(
    baseline: Data,
    *candidates: Data,
    policy: PolicySource | None = None,
    with_files: ExportPaths = (),
    require: Require = "all",
    html: PathLike | None = None,
    junit: PathLike | None = None,
    store: PathLike | None = None,
    judges: PathLike | None = None,
    **options: Unpack[ImportKeywords],
) -> Report:
    """Compare `candidates` with `baseline`. Each is a stored run, or a frame or path, which needs no store.

    The keywords are those of `import_scores`.
    """
    if not candidates:
        raise InputError("there is nothing to compare with. Give at least one candidate.", code="invalid_argument")
    return _gate_runs(
        [baseline, *candidates], policy, require, html, junit, StorePaths(store, judges), options, with_files
    )


def gate(
    run: Data,
    *,
    policy: PolicySource,
    html: PathLike | None = None,
    junit: PathLike | None = None,
    store: PathLike | None = None,
    judges: PathLike | None = None,
    **options: Unpack[ImportKeywords],
) -> Report:
    """Apply the run rules of `policy` to `run`: a stored run, a frame or a path.

    The keywords are those of `import_scores`.
    """
    return _gate_runs([run], policy, "all", html, junit, StorePaths(store, judges), options)


def plan(
    run: Data,
    *candidates: Data,
    policy: PolicySource,
    power: float = 0.8,
    store: PathLike | None = None,
    judges: PathLike | None = None,
    **options: Unpack[ImportKeywords],
) -> Plan:
    """Estimate how many cases or trials would let each undecided rule of `policy` pass with probability `power`.

    With `candidates`, `run` is their baseline. Nothing is stored.
    """
    loaded_policy = load_policy(policy)
    imports, run_store = resolve_inputs([run, *candidates], store, choose_options(loaded_policy, run, options))
    analyses = match_baselines(imports, run_store)
    return assess_runs(Plan, analyses, loaded_policy, run_store, StorePaths(store, judges), power=power)


def _gate_runs(
    runs: Sequence[Data],
    policy: PolicySource | None,
    require: Require,
    html_path: PathLike | None,
    junit_path: PathLike | None,
    paths: StorePaths,
    options: ImportKeywords,
    with_files: ExportPaths = (),
) -> Report:
    """Assess `runs`, of which the first is the baseline of any others, and record the outcome if they are stored."""
    loaded_policy = load_policy(policy)
    require_distinct(runs)
    imports, run_store = resolve_inputs(runs, paths.store, choose_options(loaded_policy, runs[-1], options))
    analyses = match_baselines(imports, run_store)
    report = assess_runs(Report, analyses, loaded_policy, run_store, paths, require)
    report = add_case_details(report, analyses, with_files)
    write_report_files(report, html_path, junit_path)
    return report if run_store is None else save_report(report, analyses, run_store, is_import=False)
