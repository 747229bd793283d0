"""The input of an importer."""

from typing import NamedTuple

from oloproof.importers.json_document import JsonDocument
from oloproof.ingest.options import ImportOptions
from oloproof.io.source import Source


class ExportFiles(NamedTuple):
    """The open files of one export. There is exactly one unless `is_directory`."""

    sources: list[Source]
    options: ImportOptions
    is_directory: bool = False

    def open_document(self) -> JsonDocument:
        """Return the first file as a JSON document, positioned at its start."""
        return JsonDocument(self.sources[0], self.options)
