"""Which run is compared with which."""

from collections.abc import Sequence

from oloproof.analysis.run_analysis import RunAnalysis
from oloproof.errors import InputError
from oloproof.model.run import RunImport
from oloproof.safe_text import quote_text
from oloproof.store.directory import Store
from oloproof.store.runs import scan_run


def match_baselines(files: Sequence[Sequence[RunImport]], store: Store | None) -> list[RunAnalysis]:
    """Return an analysis of each run of `files`, in order, with its baseline.

    The baseline is the first run. If the first of several files holds several runs, it is the one with the same name.
    The runs of a single file may form families that share no case, and then each family's first run is its baseline.
    """
    if len(files) == 1 and (analyses := _match_families(files[0], store)):
        return analyses
    if len(files) == 1 or len(files[0]) == 1:
        first, *candidates = (run for file in files for run in file)
        baseline = RunAnalysis(first, store)
        return [baseline, *(RunAnalysis(candidate, store, baseline) for candidate in candidates)]
    baseline_file, *candidate_files = files
    names = baseline_file[0].run.systems
    baselines = {name: RunAnalysis(run, store) for name, run in zip(names, baseline_file, strict=True)}
    analyses = list(baselines.values())
    for file in candidate_files:
        names = file[0].run.systems
        for name, baseline in baselines.items():
            if name not in names:
                raise InputError(
                    f"{baseline.imported.origin} has no namesake among the runs of the file of {file[0].origin}, so "
                    f"nothing shows that {quote_text(name)} still works. Run the same providers and prompts in both, "
                    "and give each prompt a label, so that it keeps its name when it is edited.",
                    code="unmatched_baseline",
                )
        analyses += [RunAnalysis(run, store, baselines.get(name)) for name, run in zip(names, file, strict=True)]
    return analyses


def _match_families(runs: Sequence[RunImport], store: Store | None) -> list[RunAnalysis]:
    """Give each of `runs` the first baseline that shares a case with it. Return none if any run is left uncompared."""
    analyses: list[RunAnalysis] = []
    for run in runs:
        baselines = (item for item in analyses if item.baseline is None and _has_common_case(item.imported, run))
        analyses.append(RunAnalysis(run, store, next(baselines, None)))
    used_baselines = {analysis.baseline for analysis in analyses}
    return analyses if all(analysis.baseline or analysis in used_baselines for analysis in analyses) else []


def _has_common_case(first: RunImport, second: RunImport) -> bool:
    common_rows = scan_run(first.run).select("case_id").join(scan_run(second.run), on="case_id", how="semi")
    return not common_rows.head(1).collect().is_empty()


def describe_unmatched_runs(analyses: Sequence[RunAnalysis]) -> tuple[str, ...]:
    """Return a note on each run that is in no comparison, if any other run is in one."""
    compared = {run for analysis in analyses if analysis.baseline for run in (analysis, analysis.baseline)}
    return tuple(
        f"{analysis.imported.origin} has no namesake in the baseline, so it is stored but not gated."
        for analysis in analyses
        if compared and analysis not in compared
    )


def require_other_candidates(analyses: Sequence[RunAnalysis]) -> None:
    """Raise InputError if a stored baseline is also a candidate, which under `--require any` would always win."""
    for analysis in analyses:
        if analysis.baseline and analysis.imported.imported_at and analysis.imported == analysis.baseline.imported:
            raise InputError(
                f"{analysis.imported.origin} is the baseline and a candidate, so it would win its own batch. "
                "Leave it out of the candidates.",
                code="candidate_is_baseline",
            )
