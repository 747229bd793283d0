"""Turning paths, frames and run references into runs. Polars is loaded only if an input has to be parsed."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from oloproof import progress
from oloproof.errors import ForeignFileError, InputError
from oloproof.files import PathLike
from oloproof.ingest.declarations import conform_import
from oloproof.ingest.options import ImportOptions, validate_name
from oloproof.io import export_directory, header, source
from oloproof.io.error_collector import ErrorCollector
from oloproof.io.parquet_dataset import ParquetDataset, is_dataset_directory
from oloproof.model.criterion import CriterionKind, Trait
from oloproof.model.run import ExportSource, Run, RunImport
from oloproof.safe_text import escape_controls, quote_text
from oloproof.store import references, runs
from oloproof.store.directory import Store
from oloproof.store.schemas.import_options import encode_options, get_run_id_inputs

if TYPE_CHECKING:
    import polars as pl

    from oloproof.ingest.column_mapping import Export
    from oloproof.io.lazy_cells import LazyCells

Data = Any
"""The path of a file or of a directory of parts, or a Polars, Arrow or pandas frame."""
_MAX_CONCURRENT_FILE_BYTES = 200 << 20
"""Polars maps the whole of a file that it scans, so larger files are read one at a time."""


def read_inputs(files: Sequence[Data], options: ImportOptions, store: Store | None) -> list[list[RunImport]]:
    """Return the runs of each of `files`, with exactly the criteria that `options` declare."""
    return [[conform_import(imported, options) for imported in file] for file in _load_files(files, options, store)]


def read_shards(files: Sequence[Data], options: ImportOptions, store: Store | None) -> list[RunImport]:
    """Return the one run that `files` make together, or one for each system that they evaluate."""
    loaded = _load_files(files, options, store)
    if len(loaded) > 1:
        from oloproof.ingest.shards import merge_files

        loaded = [merge_files(loaded)]
    return [conform_import(imported, options) for imported in loaded[0]]


def _load_files(files: Sequence[Data], options: ImportOptions, store: Store | None) -> list[list[RunImport]]:
    """Return the runs of each of `files`: from `store` if it has them, and otherwise parsed and validated."""
    with ExitStack() as stack:
        frame_names = _list_frame_names(len(files))
        inputs = [Input(data, options, name, stack) for data, name in zip(files, frame_names, strict=True)]
        # Polars parallelizes each query. A second thread uses the time between queries; more would only add memory.
        has_large_file = any(file.size > _MAX_CONCURRENT_FILE_BYTES for item in inputs for file in item.sources)
        pool = ThreadPoolExecutor(1 if has_large_file else 2)
        stack.callback(pool.shutdown, wait=False, cancel_futures=True)
        futures = [pool.submit(item.load_runs, store) for item in inputs]
        return [progress.wait_for_result(future) for future in futures]


def _list_frame_names(input_count: int) -> list[str]:
    """Return, for each position, the name that a run gets if its input is a frame and so has no file name."""
    if input_count <= 1:
        return ["run"] if input_count else []
    if input_count == 2:
        return ["baseline", "candidate"]
    return ["baseline", *(f"candidate-{number}" for number in range(1, input_count))]


def resolve_inputs(
    sides: Sequence[Data], root: PathLike | None, options: ImportOptions
) -> tuple[list[list[RunImport]], Store | None]:
    """Return the runs of each of `sides`, and the store at `root` if every run is in it.

    A string is a reference to a stored run or a path. If it is both, the run wins when all sides are strings, and the
    file wins otherwise.
    """
    if not any(isinstance(side, str) for side in sides):
        return read_inputs(sides, options, None), None
    store = Store(root)
    prefers_stored = all(isinstance(side, str) for side in sides)
    stored_runs = [_find_stored_run(store, side, prefers_stored) if isinstance(side, str) else None for side in sides]
    unstored_sides = [side for side, run in zip(sides, stored_runs, strict=True) if run is None]
    parsed_runs = iter(read_inputs(unstored_sides, options, None))
    imports = [next(parsed_runs) if run is None else [run] for run in stored_runs]
    return imports, None if unstored_sides else store


def _find_stored_run(store: Store, reference: str, prefers_stored: bool) -> RunImport | None:
    """Return the run that `reference` names, or None if it is to be read as a path."""
    is_file = os.path.isfile(reference)  # noqa: PTH113
    if is_file and not prefers_stored:
        return None
    try:
        stored = references.resolve_reference(store, reference)
    except InputError:
        if is_file or os.path.isdir(reference):  # noqa: PTH112
            return None
        raise
    if stored.run.from_parts and stored.name == reference and is_dataset_directory(reference):
        _require_unchanged_directory(stored)
    return stored


def _require_unchanged_directory(stored: RunImport) -> None:
    """Raise InputError if the directory that `stored` is named for was rewritten, so that a stale run is not gated."""
    with suppress(InputError), ExitStack() as stack:
        if Input(stored.name, ImportOptions(), "", stack).compute_run_id() == stored.id:
            return
    raise InputError(
        f"{quote_text(stored.name)} is both a stored run and a directory that has changed since. For the directory, "
        f"give {quote_text(stored.name + '/')} or import it again; for the stored run, give {stored.id}.",
        code="ambiguous_input",
    )


def require_distinct(files: Sequence[Data]) -> None:
    """Raise InputError if two of `files` are one path, as when a pattern for the candidates matches the baseline."""
    seen_paths: set[Path | str] = set()
    for path in files:
        if not isinstance(path, str | os.PathLike):
            continue
        try:
            resolved_path = "-" if path == "-" else Path(path).resolve(strict=True)
        except (OSError, ValueError):
            continue
        if resolved_path in seen_paths:
            raise InputError(
                f"{escape_controls(path)}: is given twice, so it would be compared with itself. Give each file once; "
                "if a pattern matches the baseline too, narrow it.",
                code="duplicate_input",
            )
        seen_paths.add(resolved_path)


def name_imports(
    files: Sequence[Sequence[RunImport]], names: Sequence[str], tool: str | None, tags: Mapping[str, str]
) -> list[list[RunImport]]:
    """Return the runs of `files` with the user's `names`, one for each run, and `tool`. The last file gets `tags`."""
    run_count = sum(map(len, files))
    names = [names] if isinstance(names, str) else names
    if names and len(names) != run_count:
        raise InputError(
            f"--name was given {len(names)} times for {run_count} runs. Give one for each, in order.",
            code="invalid_argument",
        )
    remaining_names = iter(names)
    *earlier_files, last_file = (
        [_rename_import(imported, next(remaining_names, None), tool) for imported in file] for file in files
    )
    return [*earlier_files, [replace(imported, tags=tags) for imported in last_file]]


def _rename_import(imported: RunImport, name: str | None, tool: str | None) -> RunImport:
    name = validate_name("--name", name) or imported.name
    if references.RESERVED_NAME.fullmatch(name):
        raise InputError(
            f"{imported.origin}: a run cannot be called {quote_text(name)}, which already means another run. "
            "Give each file a name with --name.",
            code="reserved_name",
        )
    return replace(imported, name=name, tool=validate_name("--tool", tool) or imported.tool)


class Input:
    """One path or frame, open until `stack` closes. It holds one run, or for an export, one for each of its systems.

    Attributes:
        origin: What messages call the input.
        sources: The open files. A frame and a directory of parts have none.
        options: The reading options. A tool's export that came without a format gets its own once it is recognised.
        exports: The exports that were parsed, if the options are a proposal.
    """

    def __init__(self, data: Data, options: ImportOptions, frame_name: str, stack: ExitStack) -> None:
        self.options = options
        self.sources: list[source.Source] = []
        self.exports: list[Export] = []
        self.is_directory = False
        self._content_digest: str | None = None
        self._frame: pl.DataFrame | None = None
        self._dataset: ParquetDataset | None = None
        if not isinstance(data, str | os.PathLike):
            self.origin, self._run_name = f"the {frame_name} frame", frame_name
            self._frame = self._convert_frame(data)
            return
        if data == "-":
            self.origin, self._run_name = "standard input", "stdin"
        else:
            self.origin, self._run_name = escape_controls(os.fspath(data)), source.derive_run_name(Path(data))
            self.is_directory = os.path.isdir(data)  # noqa: PTH112
        if self.is_directory and not options.from_tool:
            self.options = replace(options, from_tool=export_directory.detect_directory_tool(Path(data)))
        if not self.is_directory:
            self.sources = [stack.enter_context(source.open_source(data))]
        elif self.options.from_tool in export_directory.DIRECTORY_TOOLS:
            self.sources = export_directory.open_directory(Path(data), self.options.from_tool, stack)
        else:
            self._dataset = self._open_dataset(Path(data))

    def _convert_frame(self, data: Data) -> "pl.DataFrame":
        if self.options.is_table:
            from oloproof.importers.table.formats import convert_python_frame

            return convert_python_frame(data, self.origin)
        if self.options.from_tool:
            raise InputError("a tool's export is read from its path, not from a frame.", code="invalid_argument")
        from oloproof.io.frames import convert_frame

        return convert_frame(data, self.origin)

    def _open_dataset(self, directory: Path) -> ParquetDataset:
        if self.options.from_tool:
            raise InputError(
                f"{self.origin}: is a directory, and --from {self.options.from_tool} reads a file. Give the file, or "
                "for Parquet parts with the columns of a score file, leave --from out.",
                code="wrong_format",
            )
        return ParquetDataset(directory)

    @property
    def _lm_eval_tasks(self) -> list[str | None] | None:
        return [source.get_lm_eval_task(file.name) for file in self.sources] if self.is_directory else None

    def _get_digest(self) -> str:
        """Return the SHA-256 of the content, which is computed on first use."""
        if self._content_digest is None:
            if self._dataset is not None:
                self._content_digest = self._dataset.compute_digest()
            elif self._frame is not None:
                from oloproof.io.frames import compute_frame_digest

                self._content_digest = compute_frame_digest(self._frame)
            else:
                self._content_digest = "".join(file.compute_digest() for file in self.sources)
        return self._content_digest

    @property
    def fingerprint(self) -> str:
        """Identifies an export by its bytes, whatever its path and its reading options."""
        return runs.compute_run_id(self._get_digest(), self._lm_eval_tasks).removeprefix("run_")

    def compute_run_id(self, system_index: int = 0) -> str:
        """Return the id of the run, or for an export with several systems, of the one at `system_index`."""
        digest, option_values = self._get_digest(), get_run_id_inputs(self.options.to_stored())
        if self._dataset is not None:
            return runs.compute_run_id(digest, "parts")
        if self._frame is not None:
            table_options = option_values if self.options.is_table else []
            return runs.compute_run_id(digest, "frame", self._frame.columns, *table_options)
        if self.options.from_tool:
            return runs.compute_run_id(digest, *option_values, self._lm_eval_tasks, system_index)
        return runs.compute_run_id(digest, *option_values)

    def load_runs(self, store: Store | None) -> list[RunImport]:
        """Return the input's runs: from `store` if it holds them all intact, and otherwise parsed and validated."""
        try:
            return self._find_or_parse_runs(store)
        except ForeignFileError as error:
            # A damaged score file can look like a plain table, so that is read only on request.
            detected_format = error.flags[1]
            if self.options.from_tool or self.options.declarations or detected_format == "table":
                raise
            self.options = replace(self.options, from_tool=detected_format)
            return self._find_or_parse_runs(store)
        finally:
            # A file that is still being written looks cut off, so this error replaces any other.
            self.require_unchanged()

    def _find_or_parse_runs(self, store: Store | None) -> list[RunImport]:
        if store is not None and store.is_locked and (stored_runs := self._find_stored_runs(store)):
            return self._build_imports(stored_runs, reused=True)
        parsed_runs = self._read_export() if self.options.from_tool else [self._read_score_file()]
        return self._build_imports(parsed_runs, reused=False)

    def _find_stored_runs(self, store: Store) -> list[Run]:
        """Return the run of every system in the input, or none if `store` lacks any of them."""
        stored_runs: list[Run] = []
        while not stored_runs or len(stored_runs) < len(stored_runs[0].systems):
            run = runs.find_run(store, self.compute_run_id(len(stored_runs)))
            if run is None:
                return []
            stored_runs.append(run)
        return stored_runs

    def _build_imports(self, input_runs: Sequence[Run], reused: bool) -> list[RunImport]:
        tool, systems = self.options.from_tool, input_runs[0].systems
        if not systems:
            return [RunImport(input_runs[0], self._run_name, tool, self.origin, reused)]
        return [
            RunImport(run, system, tool, f"{self.origin} ({system})", reused)
            for run, system in zip(input_runs, systems, strict=True)
        ]

    def scan_cells(self, layout: header.Layout, errors: ErrorCollector) -> "LazyCells":
        """Validate the input's columns against `layout`, and return its cells."""
        from oloproof.importers import score_file
        from oloproof.io import frames, parquet_reader

        if self._dataset is not None:
            return parquet_reader.scan_dataset_cells(self._dataset, layout, errors)
        if self._frame is not None:
            return frames.scan_cells(self._frame, layout, errors)
        return score_file.scan_cells(self.sources[0], layout, self.options.encoding, errors)

    def read_cells(self, layout: header.Layout, errors: ErrorCollector) -> list["pl.DataFrame"]:
        """Execute `scan_cells`, and return the rows as one frame, or no frame if there are no rows."""
        lazy_cells = self.scan_cells(layout, errors)
        with lazy_cells.translate_decode_errors(errors):
            rows = lazy_cells.rows.collect()
        return [rows] if rows.height or errors.count else []

    def _read_score_file(self) -> Run:
        from oloproof.ingest.pipeline import read_run

        run_id, errors = self.compute_run_id(), ErrorCollector(self.origin)
        cells = self.scan_cells(header.SCORE_FILE, errors)
        # Parts have no order, so none of their rows is the last.
        run = read_run(run_id, cells, errors, may_end_in_totals=self._dataset is None)
        return run if self._dataset is None else replace(run, notes=self._dataset.notes, from_parts=True)

    def _read_export(self) -> list[Run]:
        from oloproof.importers import registry, table

        options = self.options
        if self._frame is None:
            exports = registry.read_export(options, self.sources, self.is_directory)
        else:
            mappings = table.read_table(self._frame, options, self.origin)
            exports = [mapping.export_with_options(options) for mapping in mappings]
        if options.is_proposal:
            self.exports = exports
        systems = tuple(export.system for export in exports) if len(exports) > 1 else ()
        return [self._build_export_run(export, index, systems) for index, export in enumerate(exports)]

    def _build_export_run(self, export: "Export", system_index: int, systems: tuple[str, ...]) -> Run:
        from oloproof.ingest.pipeline import read_run
        from oloproof.io import frames

        errors = ErrorCollector(self.origin)
        cells = frames.scan_cells(export.rows, header.EXPORT_ROWS, errors)
        run = read_run(self.compute_run_id(system_index), cells, errors, may_end_in_totals=False)
        traits = frozenset[Trait](["column"] if self.options.is_table else [])
        criteria = {
            name: replace(
                criterion, direction=export.directions.get(name), traits=traits.union(export.traits.get(name, ()))
            )
            for name, criterion in run.criteria.items()
        }
        declared_scores = {item.name for item in self.options.declarations if item.kind is CriterionKind.SCORE}
        for name in criteria.keys() - declared_scores:
            if "preference" in criteria[name].traits:
                criteria[name] = replace(criteria[name], kind=CriterionKind.PREFERENCE)
        stored_options = encode_options(self.options.to_stored())
        return replace(
            run,
            criteria=criteria,
            notes=export.notes,
            undeclared=export.undeclared,
            systems=systems,
            reading=ExportSource(self.fingerprint, stored_options, system_index, export.other_ids),
            trial_numbering=export.trial_numbering if "trial" in run.columns else None,
        )

    def require_unchanged(self) -> None:
        """Raise InputError if a file of the input has changed since it was opened."""
        if self._dataset is not None:
            self._dataset.require_unchanged()
        for file in self.sources:
            file.require_unchanged()
