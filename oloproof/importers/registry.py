"""The importers of tools' exports, by the name that --from takes."""

import gc
from typing import Protocol

from oloproof.garbage_collection import pause_garbage_collection
from oloproof.importers import alpaca_eval, deepeval, table
from oloproof.importers.braintrust import importer as braintrust
from oloproof.importers.content.records import ContentByAttempt, ContentRequest
from oloproof.importers.export_files import ExportFiles
from oloproof.importers.harnesses import harbor, helm, junit, swebench, tau_bench
from oloproof.importers.inspect import importer as inspect
from oloproof.importers.lm_eval import importer as lm_eval
from oloproof.importers.promptfoo import importer as promptfoo
from oloproof.ingest.column_mapping import ColumnMapping, Export
from oloproof.ingest.options import ImportOptions
from oloproof.io.source import Source

_FULL_COLLECTION_BYTES = 4 << 20


class Importer(Protocol):
    """A module that reads one format. To add a format, write these three functions and add it to `IMPORTERS`."""

    def detect(self, head: bytes) -> bool:
        """Return whether a file that starts with `head` looks like this format."""

    def scan(self, files: ExportFiles) -> list[ColumnMapping]:
        """Decode the ids and scores in `files`, and return one mapping for each system that they evaluate."""

    def scan_content(self, files: ExportFiles, request: ContentRequest) -> ContentByAttempt:
        """Read `files` again for the question, answer and reference of the attempts in `request`."""


IMPORTERS: dict[str, Importer] = {
    "deepeval": deepeval,
    "promptfoo": promptfoo,
    "lm-eval": lm_eval,
    "braintrust": braintrust,
    "inspect": inspect,
    "junit": junit,
    "tau-bench": tau_bench,
    "harbor": harbor,
    "swebench": swebench,
    "helm": helm,
    "alpaca-eval": alpaca_eval,
}
"""In order of detection. `model.columns.TOOLS` repeats the names for `--help`, which must not load Polars."""


def detect_tool(head: bytes) -> str | None:
    """Return the name of the tool that wrote a file that starts with `head` (JSON, XML or a ZIP archive), or None."""
    return next((name for name, importer in IMPORTERS.items() if importer.detect(head)), None)


def scan_mappings(files: ExportFiles) -> list[ColumnMapping]:
    """Return one mapping for each system in `files`, which are a table or the export of the tool in their options."""
    if files.options.is_table:
        source = files.sources[0]
        return table.read_table(source, files.options, source.name)
    return IMPORTERS[files.options.from_tool or ""].scan(files)


def read_export(options: ImportOptions, sources: list[Source], is_directory: bool) -> list[Export]:
    """Return the score rows of each system in `sources`: one file, or the files of a directory if `is_directory`."""
    # Decoding allocates millions of objects and few cycles, which the garbage collector would traverse repeatedly.
    with pause_garbage_collection():
        files = ExportFiles(sources, options, is_directory)
        exports = [mapping.export_with_options(options) for mapping in scan_mappings(files)]
    if sum(source.size for source in sources) > _FULL_COLLECTION_BYTES:
        gc.collect()  # A builder that flattens with its own method is a cycle, which keeps its tables alive.
    return exports
