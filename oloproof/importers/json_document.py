"""Decoding of a JSON file in batches, into only the typed fields that an importer needs. No error quotes content."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NoReturn

import msgspec

from oloproof.errors import InputError
from oloproof.ingest.options import ImportOptions
from oloproof.ingest.record_batches import RecordSink
from oloproof.io.json_stream import JsonCursor, Slice
from oloproof.io.source import Source

_JSON_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*[\[{]")
_WHITESPACE_SEPARATOR = re.compile(r"[ \t\r\n]*")
_COMMA_SEPARATOR = re.compile(r"[ \t\r\n]*(?:,[ \t\r\n]*(?=\S)|\Z)")
_PREFIX_BYTES = 1024

BatchDecoder = Callable[[Any], list[Any]]
"""Decodes one batch of records as the given type. It can be called again with another type."""


def is_json_matching(head: bytes, pattern: bytes) -> bool:
    """Return whether `head` starts like a JSON object or array, and contains a match of `pattern`."""
    return bool(_JSON_START.match(head) and re.search(pattern, head))


class JsonDocument:
    """The JSON text of `source`, which can be read once. For a member of an archive, `read_member` yields its bytes."""

    def __init__(
        self, source: Source, options: ImportOptions, read_member: Callable[[], Iterable[bytes]] | None = None
    ) -> None:
        self.source, self.name, self.options = source, source.name, options
        self._is_member = read_member is not None
        self._read_chunks = read_member or partial(source.read_chunks, options.encoding)
        self._cursor: JsonCursor | None = None

    def raise_error(self, message: str, offset: int | None = None, code: str = "invalid_json") -> NoReturn:
        """Raise InputError with `message` after the file's name and the line number of the byte at `offset`."""
        location = self.name
        if offset is not None and not self._is_member:
            location += f", line {self._find_line_number(offset)}"
        raise InputError(f"{location}: {message}", code=code) from None

    def _find_line_number(self, offset: int) -> int:
        """Count the lines up to `offset` by reading the file again, which only an error has to pay for."""
        line_number = 1
        for chunk in self._read_chunks():
            line_number += chunk.count(b"\n", 0, offset)
            offset -= len(chunk)
            if offset <= 0:
                break
        return line_number

    def raise_format_error(self, cause: object, offset: int | None = None) -> NoReturn:
        """Raise InputError for valid JSON that does not have the structure of the tool's export."""
        self.raise_error(
            f"is not what {self.options.from_tool} exports ({cause}). Check --from, and give the file that the tool "
            "wrote.",
            offset,
            code="wrong_format",
        )

    def _raise_syntax_error(self, offset: int) -> NoReturn:
        self.raise_error(
            f"is cut off or is not JSON, so it is not a whole export of {self.options.from_tool}. Export it again.",
            offset,
            code="invalid_json",
        )

    @property
    def cursor(self) -> JsonCursor:
        if self._cursor is None:
            self._cursor = JsonCursor(self._read_chunks())
            if not self._cursor.peek_token():
                self.raise_error("is empty. Export the results again.", code="file_empty")
        return self._cursor

    def has_prefix(self, pattern: bytes) -> bool:
        """Return whether the unread text starts with a match of `pattern`."""
        return bool(re.match(pattern, self.cursor.peek_bytes(_PREFIX_BYTES)))

    @contextmanager
    def _require_whole_text(self) -> Iterator[None]:
        """Raise a syntax error if the block meets invalid JSON, or leaves anything but whitespace unread."""
        cursor = self.cursor
        try:
            yield
        except EOFError:
            self._raise_syntax_error(cursor.offset)
        if cursor.peek_token():
            self._raise_syntax_error(cursor.offset)

    def iter_batches(self) -> Iterator[BatchDecoder]:
        """Yield a decoder for each batch of records, in a file with one record per line or one array of records."""
        with self._require_whole_text():
            is_array = self.cursor.peek_token() == b"["
            for json_slice in self.cursor.iter_array_slices() if is_array else self.cursor.iter_line_slices():
                yield partial(self.decode, json_slice, has_commas=is_array)

    def read_records(self, sink: RecordSink) -> None:
        """Add every record to `sink`, from a file with one record per line or one array of records."""
        for decode_batch in self.iter_batches():
            sink.add_records(decode_batch(sink.record_type))

    def read_fields(self, targets: dict[str, Any]) -> dict[str, Any]:
        """Read the top-level value, and return the values at the paths in `targets` that are present and not null.

        `targets` maps a dotted path, in which `*` is any array index, to a type or to a `RecordSink`, which receives
        the elements of the array at that path. The keys of the result have actual indices instead of `*`.
        """
        cursor = self.cursor
        values: dict[str, Any] = {}
        ancestors = {pattern[: dot.start()] for pattern in targets for dot in re.finditer(r"\.", pattern)}

        def visit_value(pattern: str, path: str) -> None:
            target, token = targets.get(pattern), cursor.peek_token()
            if isinstance(target, RecordSink) and token == b"[":
                for json_slice in cursor.iter_array_slices():
                    target.add_records(self.decode(json_slice, target.record_type, True), path)
            elif target is not None:
                value_type = list[Any] if isinstance(target, RecordSink) else target
                value = self.read_value(value_type | None)
                if value is not None:
                    values[path] = value
            elif pattern in ancestors and token in (b"{", b"["):
                visit_members(f"{pattern}.", f"{path}.")
            else:
                for _ in cursor.iter_value_parts():
                    pass

        def visit_members(pattern_prefix: str, path_prefix: str) -> None:
            is_array = cursor.consume_token(b"{", b"[") == b"["
            closing_token = b"]" if is_array else b"}"
            index = 0
            while cursor.peek_token() != closing_token:
                if index:
                    cursor.consume_token(b",")
                if is_array:
                    visit_value(f"{pattern_prefix}*", f"{path_prefix}{index}")
                else:
                    if cursor.peek_token() != b'"':
                        raise EOFError
                    key = self.read_value(str)
                    cursor.consume_token(b":")
                    visit_value(pattern_prefix + key, path_prefix + key)
                index += 1
            cursor.consume_token(closing_token)

        with self._require_whole_text():
            visit_members("", "")
        return values

    def read_value(self, value_type: Any) -> Any:
        """Consume the value at the cursor and decode it as `value_type`. Raises EOFError if it is truncated."""
        parts = list(self.cursor.iter_value_parts())
        offset = parts[0][0]
        return self.decode((offset, b"".join(text for _, text in parts)), value_type, True)[0]

    def decode(self, json_slice: Slice, value_type: Any, has_commas: bool) -> list[Any]:
        """Decode the values in `json_slice`, which are separated by commas if `has_commas` and else by whitespace."""
        offset, text = json_slice
        try:
            with suppress(msgspec.DecodeError):
                if has_commas:
                    return msgspec.json.decode(b"".join((b"[", text, b"]")), type=list[value_type])
                return msgspec.json.Decoder(value_type).decode_lines(text)
            separator = _COMMA_SEPARATOR if has_commas else _WHITESPACE_SEPARATOR
            return self._decode_with_stdlib(offset, text.decode(), value_type, separator)
        except UnicodeError:
            self.raise_error(
                "is not UTF-8 text. Give the file as the tool wrote it, or name its encoding with --encoding.",
                code="invalid_encoding",
            )
        except RecursionError:
            self.raise_error(
                "is nested more deeply than any export. Give the file that the tool wrote.", code="limit_exceeded"
            )

    def decode_texts(self, texts: list[bytes], value_type: Any) -> list[Any]:
        """Decode `texts`, each of which is a complete JSON value."""
        with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            return list(map(msgspec.json.Decoder(value_type).decode, texts))
        return [value for text in texts for value in self.decode((0, text), value_type, False)]

    def _decode_with_stdlib(self, offset: int, text: str, value_type: Any, separator: re.Pattern[str]) -> list[Any]:
        """Decode with the `json` module, which accepts the bare NaN that tools write and locates a real error."""
        decoder = json.JSONDecoder()
        values = []
        start = len(text) - len(text.lstrip())
        try:
            while start < len(text):
                value, end = decoder.raw_decode(text, start)
                separator_match = separator.match(text, end)
                if not separator_match:
                    raise json.JSONDecodeError("Expecting a separator", text, end)
                values.append(msgspec.convert(value, value_type))
                start = separator_match.end()
        except json.JSONDecodeError as error:
            self._raise_syntax_error(offset + len(text[: error.pos].encode()))
        except msgspec.ValidationError as error:
            self.raise_format_error(error, offset + len(text[:start].encode()))
        except ValueError:
            self.raise_error(
                "holds a number that is too long. Export it again.",
                offset + len(text[:start].encode()),
                code="limit_exceeded",
            )
        return values
