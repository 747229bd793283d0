"""The text of sampled cases, from the export files that the user names with --with. No error quotes that text."""

from collections.abc import Sequence
from contextlib import ExitStack

import polars as pl

from oloproof.errors import InputError
from oloproof.files import PathLike
from oloproof.importers.content.fields import MAIN_FIELDS, get_path_value
from oloproof.importers.content.records import CaseContent, ContentByAttempt, ContentRequest
from oloproof.importers.content.text_format import format_value, join_texts
from oloproof.importers.export_files import ExportFiles
from oloproof.importers.inputs import Input
from oloproof.importers.registry import IMPORTERS, scan_mappings
from oloproof.importers.table.content import read_records as read_table_records
from oloproof.ingest.column_mapping import ColumnMapping
from oloproof.ingest.options import ImportOptions
from oloproof.io import cell_parsing
from oloproof.io.export_directory import DIRECTORY_TOOLS
from oloproof.model.run import ExportSource, RunImport
from oloproof.safe_text import quote_text

col = pl.col
Texts = dict[str, list[str]]
"""For each of `MAIN_FIELDS` and each path to show, one text for each case, in the requested order."""
_TOOL_ID_PATHS = {
    "inspect": "id",
    "promptfoo": "testCase.description",
    "deepeval": "name",
    "lm-eval": "doc_id",
    "braintrust": "origin.id",
}


def read_content(
    samples: Sequence[tuple[RunImport, pl.DataFrame]], criterion: str, files: Sequence[PathLike], show: Sequence[str]
) -> Texts:
    """Return the text of each `case_id` and `trial` in `samples` under `criterion`, one run after another.

    `files` must be exactly the exports that the runs came from. `show` has the paths of additional fields.
    """
    texts: Texts = {name: [] for name in (*MAIN_FIELDS, *show)}
    with ExitStack() as stack:
        inputs = _match_inputs([run for run, _ in samples], files, stack)
        for run, cases in samples:
            contents_by_case = _read_case_contents(run, inputs, criterion, cases, show)
            if not any(contents_by_case):
                export_input = inputs[run.run.sources[0].fingerprint]
                raise InputError(
                    f"{export_input.origin}: holds the scores of the drawn cases, but not their questions and answers. "
                    "Export the whole results and import them, name a table's columns with --show, or leave --with "
                    "out.",
                    code="content_unavailable",
                )
            for path in show:
                _reject_judge_field(path, [content for contents in contents_by_case for content in contents])
            for contents in contents_by_case:
                rows = [_format_cells(content, show) for content in contents]
                for index, column in enumerate(texts.values()):
                    column.append(join_texts([row[index] for row in rows]))
    for path in show:
        if not any(texts[path]):
            raise InputError(
                f"--show {quote_text(path)}: no drawn case has anything there. Give a key of the case's record in the "
                "export, or a dotted path such as metadata.topic.",
                code="unknown_field",
            )
    return texts


def read_case_records(
    samples: Sequence[tuple[RunImport, pl.DataFrame]], criterion: str, files: Sequence[PathLike], show: Sequence[str]
) -> list[list[CaseContent]]:
    """Return the unformatted records of each case that `read_content` would read with the same arguments."""
    with ExitStack() as stack:
        inputs = _match_inputs([run for run, _ in samples], files, stack)
        records = [case for run, cases in samples for case in _read_case_contents(run, inputs, criterion, cases, show)]
    for path in show:
        _reject_judge_field(path, [content for contents in records for content in contents])
    return records


def find_tool_ids(run: RunImport, case_ids: Sequence[str], files: Sequence[PathLike]) -> dict[str, list[str]]:
    """Return the tool's own ids for each of `case_ids`, as its filter takes them, from the export of `run` in `files`.

    A case has none if the tool has no id for it, and several if the tool ran it under several. An id may be content,
    so it is only for printing.
    """
    cases = pl.DataFrame({"case_id": case_ids}, {"case_id": pl.String}).with_columns(trial=pl.lit(None, pl.String))
    with ExitStack() as stack:
        inputs = _match_inputs([run], files, stack)
        id_path = _TOOL_ID_PATHS.get(run.run.sources[0].options["from_tool"])
        if id_path is None:
            return {case_id: [] for case_id in case_ids}
        contents_by_case = _read_case_contents(run, inputs, None, cases, ())
    tool_ids = {}
    for case_id, contents in zip(case_ids, contents_by_case, strict=True):
        values = (get_path_value(content.record, id_path) for content in contents)
        tool_ids[case_id] = list(dict.fromkeys(str(value) for value in values if value is not None))
    return tool_ids


def _format_cells(content: CaseContent, show: Sequence[str]) -> list[str]:
    shown_values = (get_path_value(content.record, path) for path in show)
    return [format_value(value) for value in (content.question, content.answer, content.reference, *shown_values)]


def open_exports(runs: Sequence[RunImport], files: Sequence[PathLike], stack: ExitStack) -> dict[str, Input]:
    """Open `files` on `stack`, and return them by fingerprint. Each must be an export that one of `runs` came from."""
    sources = [source for run in runs for source in run.run.sources]
    if not sources:
        raise _build_no_export_error(runs[-1])
    tools = {source.options["from_tool"] for source in sources}
    # The tool matters here only for opening a directory.
    options = ImportOptions(min(tools.intersection(DIRECTORY_TOOLS) or tools))
    inputs = [Input(file, options, "", stack) for file in files]
    for export_input in inputs:
        if all(source.fingerprint != export_input.fingerprint for source in sources):
            raise InputError(
                f"{export_input.origin}: is not the export that {' or '.join(run.origin for run in runs)} came from: "
                f"it is another file, or has changed since. Give the {' or '.join(sorted(tools))} export just as it "
                "was imported, or import this one and use its run.",
                code="export_mismatch",
            )
    return {export_input.fingerprint: export_input for export_input in inputs}


def locate_attempts(
    source: ExportSource, export_input: Input, criterion: str | None
) -> tuple[ExportFiles, ColumnMapping, pl.DataFrame]:
    """Return the files and mapping of an export, and the `attempt` of each `case_id` and `trial` under `criterion`.

    With no `criterion`, the attempts behind all of a case's scores.
    """
    options = ImportOptions.from_stored(source.options)
    files = ExportFiles(export_input.sources, options, export_input.is_directory)
    mapping = scan_mappings(files)[source.system]
    scores = mapping.locate_scores(options)
    scores = scores.with_columns(map(cell_parsing.normalize_text, scores["case_id", "criterion"]))
    if criterion is not None:
        scores = scores.filter(criterion=criterion)
    return files, mapping, scores.select("case_id", "attempt", "trial").unique()


def _build_no_export_error(run: RunImport) -> InputError:
    return InputError(
        f"{run.origin} came from a score file, which holds no questions or answers, or was imported by an "
        "earlier release. Import your tool's own export and use that run, or leave --with out.",
        code="content_unavailable",
    )


def _match_inputs(runs: Sequence[RunImport], files: Sequence[PathLike], stack: ExitStack) -> dict[str, Input]:
    """Return what `open_exports` does, after checking that `files` has every export of each of `runs`."""
    for run in runs:
        if not run.run.sources:
            raise _build_no_export_error(run)
    inputs = open_exports(runs, files, stack)
    for run in runs:
        if any(source.fingerprint not in inputs for source in run.run.sources):
            raise InputError(
                f"no --with file is the export that {run.origin} came from. Give --with for each run's file.",
                code="export_mismatch",
            )
    return inputs


def _read_case_contents(
    run: RunImport, inputs: dict[str, Input], criterion: str | None, cases: pl.DataFrame, show: Sequence[str]
) -> list[list[CaseContent]]:
    """Return the records behind the score of each of `cases`: usually one, and none for a case that never ran."""
    contents_by_case: dict[str, list[CaseContent]] = {}
    for source in run.run.sources:
        export_input = inputs[source.fingerprint]
        files, mapping, scores = locate_attempts(source, export_input, criterion)
        matches = cases.join(scores.rename({"trial": "score_trial"}), on="case_id")
        for case_id in matches["case_id"]:
            contents_by_case.setdefault(case_id, [])
        matches = matches.filter((col("trial") == col("score_trial")).fill_null(True))
        request = ContentRequest(mapping, set(matches["attempt"]), criterion or "")
        contents = _read_attempts(run, files, request, show) if request.attempts else {}
        export_input.require_unchanged()
        for case_id, attempt in matches.sort("attempt").select("case_id", "attempt").iter_rows():
            contents_by_case[case_id] += contents.get(attempt, ())
    if not contents_by_case.keys() >= set(cases["case_id"]):
        raise InputError(
            f"{export_input.origin}: gives other case ids than when {run.origin} was imported, by another release. "
            "Import it again, and draw from that run.",
            code="export_mismatch",
        )
    return [contents_by_case[case_id] for case_id in cases["case_id"]]


def _read_attempts(
    run: RunImport, files: ExportFiles, request: ContentRequest, show: Sequence[str]
) -> ContentByAttempt:
    if not files.options.is_table:
        return IMPORTERS[files.options.from_tool or ""].scan_content(files, request)
    score_names = [name for name, item in run.run.criteria.items() if not item.is_amount]
    records = read_table_records(files.sources[0], files.options, request.attempts, show, score_names)
    # A table's records never contain a judge's fields.
    return {
        attempt: [CaseContent(row, row.get("question"), row.get("answer"), row.get("reference")) for row in rows]
        for attempt, rows in records.items()
    }


def _reject_judge_field(path: str, contents: list[CaseContent]) -> None:
    """Raise if `path` is a judge's field, is inside one, or contains one in any of `contents`."""
    keys = path.split(".")
    for judge_path in sorted({judge_path for content in contents for judge_path in content.judge_paths}):
        judge_keys = judge_path.split(".")
        if not all(
            key == judge_key or "*" in (key, judge_key) for key, judge_key in zip(keys, judge_keys, strict=False)
        ):
            continue
        is_ancestor = len(keys) < len(judge_keys)
        if is_ancestor and all(get_path_value(content.record, judge_path) is None for content in contents):
            continue
        remedy = "Leave it out, or name one field inside it." if is_ancestor else "Leave it out."
        raise InputError(
            f"--show {quote_text(path)}: can hold the judge's verdict, score or reason, which people must not see "
            f"while they label. {remedy}",
            code="judge_field_shown",
        )
