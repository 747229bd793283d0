"""Recognising an input's format, and finding the exports in a tool's log directory."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Unpack

from oloproof import limits
from oloproof.errors import ForeignFileError, InputError
from oloproof.files import translate_read_errors
from oloproof.importers.inputs import Data, Input
from oloproof.ingest.options import ImportKeywords, ImportOptions
from oloproof.io import header, source
from oloproof.io.error_collector import ErrorCollector
from oloproof.io.export_directory import detect_directory_tool
from oloproof.io.parquet_dataset import is_dataset_directory

_LOG_SUFFIXES = (".eval", ".json", ".jsonl")


def detect_format(data: Data, encoding: str = "utf-8") -> str | None:
    """Return the `--from` that reads `data`, or None for a score file, and for a pipe, which can be read only once."""
    is_path = isinstance(data, str | os.PathLike)
    if is_path and not (os.path.isfile(data) or os.path.isdir(data)):  # noqa: PTH112, PTH113
        return None
    with ExitStack() as stack:
        try:
            item = Input(data, ImportOptions.from_keywords(encoding=encoding), "run", stack)
            if item.options.from_tool:
                return item.options.from_tool
            item.scan_cells(header.SCORE_FILE, ErrorCollector(item.origin))
        except ForeignFileError as error:
            return error.flags[1]
        except InputError as error:
            # No line names a column of a score file, so the table reader reports the cause.
            if error.code == "missing_header":
                return "table"
            if is_path or error.code not in ("wrong_format", "missing_column", "unknown_column"):
                raise
            return "table"
    return None


def resolve_options(data: Data, **keywords: Unpack[ImportKeywords]) -> ImportOptions:
    """Return the options `keywords`. If some need a format and none is given, it is detected from `data`."""
    needs_format = any(value for name, value in keywords.items() if name not in ("encoding", "ignore"))
    if needs_format and not keywords.get("from_tool"):
        keywords["from_tool"] = detect_format(data, keywords.get("encoding", "utf-8"))
    return ImportOptions.from_keywords(**keywords)


def expand_log_directories(files: Sequence[Data]) -> list[Data]:
    """Replace each of `files` that is a directory of a tool's exports, such as Inspect's `logs`, by those exports."""
    expanded: list[Data] = []
    for data in files:
        is_directory = isinstance(data, str | os.PathLike) and os.path.isdir(data)  # noqa: PTH112
        expanded += (_list_exports(Path(data)) if is_directory else []) or [data]
    return expanded


def _list_exports(directory: Path) -> list[Path]:
    """Return the exports directly in `directory`; none if the directory as a whole is one input."""
    # A JUnit report beside another tool's exports is that run's by-product, so the exports win.
    if is_dataset_directory(str(directory)) or detect_directory_tool(directory) in ("lm-eval", "harbor"):
        return []
    from oloproof.importers.registry import detect_tool

    with translate_read_errors(directory):
        paths = sorted(path for path in directory.iterdir() if path.suffix in _LOG_SUFFIXES and path.is_file())
    exports = []
    for path in paths:
        with source.open_source(path) as file:
            if path.suffix == ".eval" or detect_tool(file.read_head(limits.LINE_BYTES)):
                exports.append(path)
    return exports
