"""Safeguards for importing candidates against a stored baseline."""

from collections.abc import Sequence
from dataclasses import replace

from oloproof.analysis.run_analysis import RunAnalysis
from oloproof.errors import InputError
from oloproof.model.baseline import Baseline
from oloproof.model.results import Require
from oloproof.model.run import RunImport
from oloproof.policy.policy_file import Policy
from oloproof.report.results import Report
from oloproof.safe_text import quote_text
from oloproof.store import baselines, records, references
from oloproof.store.directory import Store


def load_baseline(store: Store, reference: str, skips_checks: bool = False) -> list[RunImport]:
    """Return the runs that `reference` refers to. A tag gives all runs of its file, to be matched by name."""
    imports = [records.open_import(store, run) for run in references.find_imports(store, reference, skips_checks)]
    if references.has_tag(imports[0], reference) and len(imports) < len(imports[0].run.systems):
        raise InputError(
            f"some runs of the file tagged {quote_text(reference)} were removed, so it is not a whole baseline. "
            "Import that file again with its tag.",
            code="baseline_partly_removed",
        )
    return imports


def attach_history(analysis: RunAnalysis, policy: Policy, store: Store | None) -> None:
    """Give `analysis` main's runs up to its baseline, or that run alone if it is not one of main's."""
    if analysis.baseline is None or store is None:
        return
    baseline, settings = analysis.baseline.imported, policy.baseline
    system = baseline.name if baseline.run.systems else None
    imports = baselines.select_system(baselines.list_tagged_files(store, settings.tag), system)
    end = max((index for index, imported in enumerate(imports) if imported.id == baseline.id), default=None)
    if end is None:
        analysis.history = Baseline((baseline,), settings.history)
        return
    reference = None
    if settings.reference:
        reference = baselines.select_system(
            baselines.list_tagged_files(store, settings.reference, settings.history), system
        )
        if not reference:
            message = f"no stored run has the reference {quote_text(settings.reference)}. Record one with that --tag."
            policy.reject_line(settings.line, message, code="unknown_tag")
    analysis.history = Baseline(imports[: end + 1], settings.history, reference)


def check_identical_candidates(analyses: Sequence[RunAnalysis], require: Require) -> tuple[str, ...]:
    """Return a note on each candidate that is the same run as its baseline, as in an unchanged deterministic eval.

    Raise InputError where that would win a batch, or let a blocked command pass by being run twice.
    """
    pairs = [(analysis.baseline.imported, analysis.imported) for analysis in analyses if analysis.baseline]
    notes = []
    for baseline, candidate in pairs:
        if baseline.id != candidate.id:
            continue
        cause = f"{candidate.origin} is the very file that the baseline {quote_text(baseline.name)} was imported from"
        if require == "any" and len(pairs) > 1:
            raise InputError(
                f"{cause}, so it would win its own batch. Leave it out of the candidates.", code="candidate_is_baseline"
            )
        if baseline.gate == "BLOCK" and (baseline.name, baseline.tags) == (candidate.name, candidate.tags):
            raise InputError(
                f"{cause}, and that import was blocked. Give --baseline an earlier run.", code="candidate_is_baseline"
            )
        notes.append(f"{cause}, so nothing can differ. Check that the eval ran again.")
    return tuple(notes)


def protect_baseline(report: Report, store: Store) -> Report:
    """Return `report` with its blocked imports stripped of any tag or name that refers to their baseline.

    Otherwise a retry would be compared with the blocked run, and pass.
    """
    if report.gate is None:
        return report
    comparisons = report.comparisons
    blocked = [comparison for comparison in comparisons if report.gate.actions[comparison.position] == "BLOCK"]
    if not blocked:
        return report
    withheld_tags = {}
    if report.exit_code != 0 or any(comparison.candidate.tags for comparison in blocked):
        baseline_ids = {comparison.baseline.id for comparison in comparisons}
        withheld_tags = {
            key: value
            for key, value in report.runs[-1].tags.items()
            if _resolve_tag(store, f"{key}={value}") & baseline_ids
        }
    notes = [
        f"This import is blocked, so the tag {quote_text(f'{key}={value}')} stays with its baseline."
        for key, value in withheld_tags.items()
    ]
    stored_baseline_names = {comparison.baseline.name for comparison in comparisons if comparison.baseline.imported_at}
    runs = []
    for position, run in enumerate(report.runs):
        if run.imported_at is None:
            run = replace(run, tags={key: value for key, value in run.tags.items() if key not in withheld_tags})
        if run.name in stored_baseline_names and report.find_comparison(position):
            notes.append(f"This import is blocked, so the name {quote_text(run.name)} stays with its baseline.")
            run = replace(run, name=f"{run.name}-blocked")
        runs.append(run)
    return replace(report, runs=tuple(runs), notes=(*report.notes, *dict.fromkeys(notes)))


def _resolve_tag(store: Store, tag: str) -> set[str]:
    """Return the ids of the runs that `tag` refers to, which are none if no import has it."""
    try:
        return {run.id for run in references.find_imports(store, tag)}
    except InputError:
        return set()
