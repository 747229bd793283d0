"""Adding the text of cases to a report, from the exports that `--with` names."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

from oloproof.analysis.run_analysis import RunAnalysis
from oloproof.files import PathLike
from oloproof.garbage_collection import pause_garbage_collection
from oloproof.model.case_content import MAX_PAGE_CASES
from oloproof.report.results import Report

ExportPaths = Sequence[PathLike] | PathLike


def list_export_paths(with_files: ExportPaths) -> list[PathLike]:
    return [with_files] if isinstance(with_files, str | os.PathLike) else list(with_files)


def add_case_details(report: Report, analyses: Sequence[RunAnalysis], with_files: ExportPaths) -> Report:
    """Return `report` with the cases of each candidate in `analyses`, or unchanged if there are no `with_files`."""
    paths = list_export_paths(with_files)
    if not paths:
        return report
    from oloproof.analysis.case_details import build_case_details  # A cached comparison does not load Polars.
    from oloproof.importers.case_texts import TextReader

    positions = [comparison.position for comparison in report.comparisons] or [0]
    max_cases = MAX_PAGE_CASES // len(positions)
    with ExitStack() as stack, pause_garbage_collection():
        reader = TextReader(report.runs, paths, stack)
        details = tuple(
            build_case_details(analyses[position], position, report.policy.is_lower_better, reader, max_cases)
            for position in positions
        )
    notes = [
        f"--with lacks {count:,} of the {len(run.run.sources):,} shards of {run.origin}, so their cases have no text."
        for run in report.runs
        if 0 < (count := reader.count_absent_exports(run)) < len(run.run.sources)
    ]
    return replace(report, case_details=details, notes=(*report.notes, *notes))
