"""The rows of a JSON table: one object per line, an array of objects, or a document that holds such an array."""

import codecs
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import polars as pl

from oloproof import limits
from oloproof.importers.json_document import JsonDocument
from oloproof.importers.table import nested, row_paths
from oloproof.importers.table.hints import SoleReadingError
from oloproof.importers.table.presets import Preset, get_preset
from oloproof.ingest.options import AmbiguousInputError, ImportKeywords, ImportOptions
from oloproof.ingest.record_batches import RecordSink
from oloproof.io.json_stream import JsonCursor, Slice
from oloproof.io.lazy_cells import TABLE_LINE
from oloproof.io.source import Source
from oloproof.safe_text import quote_text

FAILED = "__failed"
"""The column that is true for the rows of a preset's `failures_key`."""
_Row = dict[str, Any]
_HEAD_CHUNKS = 3
_BATCH_ROWS = 1 << 14
_MAX_LISTED_PATHS = 6
_MIN_POLARS_BYTES = 8 << 20
_MAX_EXACT_INTEGER = 10**17


class AmbiguousRowsError(AmbiguousInputError):
    """A document whose rows are not where the preset expects them. `flags` gives their likely path."""


class _SoleRowsError(AmbiguousRowsError, SoleReadingError):
    """The same, where only one path leads to rows."""


def stream_batches(source: Source, options: ImportOptions, add_batch: Callable[[pl.DataFrame], None]) -> ImportKeywords:
    """Call `add_batch` with each batch of rows in `source`, as text. The columns may differ between batches.

    Return the keyword `rows` if the document turned out to be an object keyed by id.
    """
    is_json_lines = _is_json_lines(b"".join(islice(source.read_chunks(options.encoding), _HEAD_CHUNKS)))
    document = _TableDocument(source, options)
    sink = _RowSink(document, get_preset(options), add_batch)
    if options.rows:
        sink.add_nested_rows(_decode_document(document), options.rows)
    elif document.cursor.peek_token() == b"[":
        for decode_batch in document.iter_batches():
            sink.add_records(decode_batch(_Row))
    elif is_json_lines:
        for json_slice in _merge_slices(document.cursor.iter_line_slices()):
            batch = _parse_flat_lines(json_slice[1])
            if batch is None:
                sink.add_records(document.decode(json_slice, _Row, False))
            else:
                add_batch(batch)
    else:
        document.read_fields(dict.fromkeys(filter(None, (*sink.preset.row_keys, sink.preset.failures_key)), sink))
        if not sink.record_count:
            return _read_unknown_object(document, sink)
    return {}


def _decode_document(document: JsonDocument) -> Any:
    """Return the whole of `document`, which for JSON Lines is the list of its values."""
    text = b"".join(document.source.read_chunks(document.options.encoding)).removeprefix(codecs.BOM_UTF8)
    values = document.decode((0, text), Any, False)
    return values[0] if len(values) == 1 else values


def _read_unknown_object(document: JsonDocument, sink: "_RowSink") -> ImportKeywords:
    """Read an object without a list under the preset's keys: it is keyed by id, holds rows elsewhere, or is one row."""
    options, row_keys = document.options, sink.preset.row_keys
    root = _decode_document(document)
    paths = row_paths.find_row_paths(root)
    if paths == [row_paths.RowPath(row_paths.ROOT_PATH)]:
        sink.add_nested_rows(root, row_paths.ROOT_PATH)
        return {"rows": row_paths.ROOT_PATH}
    is_named_row = any(name in root for name in (*options.ids, *options.inputs))
    has_row_list = any(isinstance(root.get(key), list) for key in row_keys)
    if paths and not (options.metrics and is_named_row):
        raise _build_rows_error(document, paths)
    is_columnar = all(isinstance(value, list | dict) for value in root.values())
    if has_row_list or is_columnar or not (is_named_row or row_paths.has_case_key(root)):
        document.raise_error(
            f"has no rows in a list under {' or '.join(row_keys)}. Check --from, name their path with --rows, or save "
            'one object for each case, as pandas does with orient="records".',
            code="wrong_format",
        )
    sink.add_records([root])
    return {}


def _build_rows_error(document: JsonDocument, paths: list[row_paths.RowPath]) -> AmbiguousRowsError:
    quoted_paths = " or ".join(quote_text(path) for path, _ in paths[:_MAX_LISTED_PATHS])
    message = f"{document.name}: seems to hold its cases under {quoted_paths}. Name their path with --rows."
    if paths[0].may_be_columns:
        message += ' If the keys there name columns and not cases, save it with orient="records" instead.'
    is_sole = len(paths) == 1 and not paths[0].may_be_columns
    return (_SoleRowsError if is_sole else AmbiguousRowsError)(message, ["--rows", paths[0].path])


class _TableDocument(JsonDocument):
    """A document in which a key such as `data` need not hold the rows, so a value there that is no array is skipped."""

    def read_value(self, value_type: Any) -> Any:
        if value_type is str:
            return super().read_value(value_type)
        for _ in self.cursor.iter_value_parts():
            pass
        return None


class _RowSink(RecordSink):
    """Passes on the rows of the first of a preset's `row_keys` that a document has, and those of `failures_key`."""

    def __init__(self, document: JsonDocument, preset: Preset, add_batch: Callable[[pl.DataFrame], None]) -> None:
        super().__init__(Any)
        self.preset = preset
        self._document, self._add_batch = document, add_batch
        self._rows_path: str | None = None

    def add_records(self, records: Sequence[Any], array_path: str = "") -> None:
        is_failure = bool(array_path) and array_path == self.preset.failures_key
        if not is_failure:
            if self._rows_path is None:
                self._rows_path = array_path
                self._require_cases(records, array_path)
            if array_path != self._rows_path:
                return
        self._add_rows(records, array_path, is_failure)

    def add_nested_rows(self, root: Any, path: str) -> None:
        """Pass on the rows at `path` in `root`, which is the whole document."""
        rows = row_paths.iter_rows(root, path, self._document.options.fields)
        while batch := list(islice(rows, _BATCH_ROWS)):
            self._add_rows(batch, quote_text(path), is_failure=False)
        if not self.record_count:
            paths = " or ".join(quote_text(path) for path, _ in row_paths.find_row_paths(root)[:_MAX_LISTED_PATHS])
            remedy = f"Its cases seem to be under {paths}." if paths else "Give a path such as 'runs[].samples'."
            message = f"has no rows under {quote_text(path)}, which --rows names. {remedy}"
            self._document.raise_error(message, code="unknown_field")

    def _require_cases(self, records: Sequence[Any], array_path: str) -> None:
        """Raise AmbiguousRowsError if `records` are not cases but hold them, and no option says how to read them."""
        options = self._document.options
        if options.from_tool == "table" and not (options.ids or options.inputs or options.metrics or options.verdicts):
            paths = row_paths.find_row_paths(list(records), array_path)
            if paths and paths[0].path != (array_path or row_paths.ROOT_PATH):
                raise _build_rows_error(self._document, paths)

    def _add_rows(self, records: Sequence[Any], array_path: str, is_failure: bool) -> None:
        if not all(isinstance(record, dict) for record in records):
            message = f"has an element of {array_path} that is not an object. Save one object for each case."
            self._document.raise_error(message, code="wrong_format")
        if len({key for record in records for key in record}) > limits.COLUMNS:
            message = f"has over the limit of {limits.COLUMNS:,} columns. Write one object for each case."
            self._document.raise_error(message, code="limit_exceeded")
        rows = [record | {FAILED: True} for record in records] if is_failure else records
        self.record_count += len(rows)
        self._add_batch(nested.build_text_frame(rows).drop(TABLE_LINE, strict=False))


def _is_json_lines(head: bytes) -> bool:
    """Return whether `head` starts with an object that something else follows."""
    cursor = JsonCursor([head])
    with suppress(EOFError):
        if cursor.peek_token() == b"{":
            for _ in cursor.iter_value_parts():
                pass
            return bool(cursor.peek_token())
    return False


def _merge_slices(slices: Iterator[Slice]) -> Iterator[Slice]:
    """Concatenate consecutive `slices` up to `_MIN_POLARS_BYTES`, which amortizes the cost of a call to Polars."""
    texts: list[bytes] = []
    start = 0
    for offset, text in slices:
        if not texts:
            start = offset
        texts.append(text)
        if offset + len(text) - start >= _MIN_POLARS_BYTES:
            yield start, b"".join(texts)
            texts = []
    yield start, b"".join(texts)


def _parse_flat_lines(text: bytes) -> pl.DataFrame | None:
    """Parse `text` with Polars if every line has exactly the keys of the first and nothing nested, else return None."""
    with suppress(ValueError, RecursionError, pl.exceptions.PolarsError):
        first_row = json.loads(text[: text.find(b"\n")])
        if not isinstance(first_row, dict) or TABLE_LINE in first_row or b"[" in text:
            return None
        # Polars reformats numbers, which would round a very long id.
        if any(isinstance(value, int) and abs(value) > _MAX_EXACT_INTEGER for value in first_row.values()):
            return None
        row_count = text.count(b"{")
        if text.count(b'":') != row_count * len(first_row):
            return None
        if all(text.count(f'"{key}":'.encode()) == row_count for key in first_row):
            batch = pl.read_ndjson(text, schema=dict.fromkeys(first_row, pl.String))
            return batch if batch.height == row_count else None
    return None
