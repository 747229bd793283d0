"""`export_labels`, `fill_labels`, `import_labels` and `copy_labels`."""

import os
import re
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

from oloproof.errors import InputError
from oloproof.files import PathLike, write_atomically
from oloproof.importers.inputs import Data, Input
from oloproof.ingest.options import ImportOptions, validate_name
from oloproof.io.error_collector import ErrorCollector
from oloproof.io.header import LABEL_SHEET
from oloproof.judges import label_copying, label_import, label_sheet, sheet_files, validation_file
from oloproof.judges.sheet_editor import SheetEditor
from oloproof.judges.sheet_filling import FillResult, LabelPrompt, LabelResponse, fill_sheet
from oloproof.model.store_paths import StorePaths
from oloproof.report.judge_data import PAGE_SUFFIXES
from oloproof.report.results import ExportedSheet, StoredLabels
from oloproof.safe_text import FORMULA_START
from oloproof.store import references
from oloproof.store.directory import Store


def export_labels(
    *runs: str,
    criterion: str,
    sample: int,
    out: PathLike,
    seed: int = 0,
    with_files: Sequence[PathLike] | PathLike = (),
    show: Sequence[str] = (),
    labellers: Sequence[str] = (),
    overlap: int = 0,
    store: PathLike | None = None,
    judges: PathLike | None = None,
) -> ExportedSheet:
    """Write a sheet of randomly drawn cases, for people to label under `criterion`.

    Args:
        runs: One stored run, or a baseline and a candidate, for which the same cases are drawn.
        sample: The number of cases. Groups are drawn whole, so the sheet may hold more.
        out: The path to write: a page if it ends in `.html`, a workbook for `.xlsx`, and otherwise CSV.
        seed: The seed of the draw.
        with_files: The exports that the runs came from. The sheet then shows each question, answer and reference.
        show: Further fields to show, each a key or a dotted path in the case's record.
        labellers: The people to split the cases among. Each gets a sheet, with their name after the stem of `out`.
        overlap: The number of cases that all of them label, which measures how well people agree.
        judges: The path of the judges file. A good judge that it validates helps to choose the cases of two runs.
    """
    imports = [references.resolve_reference(Store(store), reference) for reference in runs]
    export_files = [with_files] if isinstance(with_files, str | os.PathLike) else list(with_files)
    extra_fields = [show] if isinstance(show, str) else show
    names = [
        _validate_labeller("--labeller", name) for name in ([labellers] if isinstance(labellers, str) else labellers)
    ]
    paths = _list_sheet_paths(Path(out), names)
    records = validation_file.load_records(judges).items()
    correlations = {key: record.judge_counts.correlation for key, record in records if not record.is_revoked}
    whole_sheet, samples = label_sheet.draw_sheet(
        imports, criterion, sample, seed, correlations, export_files, extra_fields
    )
    sheets = label_sheet.split_sheet(whole_sheet, names, overlap)
    contents = {path: _encode_sheet(sheet, path) for path, sheet in zip(paths, sheets, strict=True)}
    for path, data in contents.items():
        sheet_files.require_replaceable(path, data)
    for path, data in contents.items():
        write_atomically(path, data)
    written_paths = tuple(map(str, paths)) if names else (str(out),)
    return ExportedSheet(
        written_paths, samples, bool(export_files), tuple(whole_sheet.choices), bool(names), StorePaths(store)
    )


def _validate_labeller(flag: str, name: str) -> str:
    labeller = validate_name(flag, name)
    if not labeller or re.match(FORMULA_START, labeller):
        raise InputError(
            f"{flag} is empty, or starts as a spreadsheet's formula does. Give the labeller's plain name.",
            code="invalid_argument",
        )
    return labeller


def _list_sheet_paths(output_path: Path, labellers: Sequence[str]) -> list[Path]:
    file_names = [re.sub(r"\W+", "-", name.lower()).strip("-")[:40] for name in labellers]
    if len(set(file_names)) < len(file_names):
        raise InputError("two --labeller names would give one file name. Make them differ.", code="invalid_argument")
    return [output_path.with_name(f"{output_path.stem}-{name}{output_path.suffix}") for name in file_names] or [
        output_path
    ]


def _encode_sheet(sheet: sheet_files.LabelSheet, path: Path) -> bytes:
    if path.suffix.lower() in PAGE_SUFFIXES:
        from oloproof.report.renderers.label_page import render_sheet  # Only HTML needs Jinja.

        return render_sheet(sheet, path.stem).encode()
    return sheet_files.encode_workbook(sheet) if path.suffix.lower() == ".xlsx" else sheet_files.encode_csv(sheet)


def fill_labels(
    sheet: PathLike, *, by: str, ask: Callable[[LabelPrompt], LabelResponse], store: PathLike | None = None
) -> FillResult:
    """Call `ask` for each unlabelled row of `sheet`, and save its label under the name `by` at once.

    `ask` returns True, False, a score, one of the prompt's `choices`, or one of "back", "skip" and "quit". Nothing
    enters the store.
    """
    labeller = _validate_labeller("--by", by)
    return fill_sheet(SheetEditor(sheet), labeller, ask, Store(store))


def import_labels(
    file: Data,
    *more_files: Data,
    by: str | None = None,
    run: str | None = None,
    random_sample: bool = False,
    encoding: str = "utf-8",
    store: PathLike | None = None,
) -> StoredLabels:
    """Store all the labels in `file` and `more_files`, each a path or a frame, or raise InputError and store none.

    Args:
        by: The labeller of the rows whose `labelled_by` is empty.
        run: The stored run of the rows that have no `run_id`.
        random_sample: Whether labels that were made elsewhere are a blind random sample.
        encoding: The text encoding of the files.
    """
    importer = label_import.LabelImporter(Store(store), run, random_sample)
    for data in (file, *more_files):
        with ExitStack() as stack:
            sheet = Input(data, ImportOptions.from_keywords(encoding=encoding), "labels", stack)
            errors = ErrorCollector(sheet.origin)
            rows = label_import.parse_rows(sheet.read_cells(LABEL_SHEET, errors), validate_name("--by", by), errors)
            sheet.require_unchanged()
        importer.add_sheet(rows, errors)
    samples, new_count = importer.store_labels()
    return StoredLabels(samples, new_count, StorePaths(store))


def copy_labels(source: str, target: str, *, store: PathLike | None = None) -> StoredLabels:
    """Copy the labels of the stored run `source` to `target`, which must hold the same answers, graded again."""
    run_store = Store(store)
    source_run, target_run = (
        references.resolve_reference(run_store, source),
        references.resolve_reference(run_store, target),
    )
    samples, new_count = label_copying.copy_labels(run_store, source_run, target_run)
    return StoredLabels(samples, new_count, StorePaths(store))
