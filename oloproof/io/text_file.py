"""Validating a text input, and normalizing it to what Polars can scan: uncompressed UTF-8 with LF line ends."""

import codecs
import io
import mmap
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import IO, Any

import polars as pl

from oloproof import limits
from oloproof.files import translate_write_errors
from oloproof.io.error_collector import ErrorCollector
from oloproof.io.source import Source

MAX_MEMORY_BYTES = 4 << 20
"""Longer text is scanned from a file."""
_HEAD_BYTES = 2 * limits.LINE_BYTES
_MIN_BYTES_PER_ROW = 4
_NOT_UTF8 = (
    "is not UTF-8 text. Save it as 'CSV UTF-8', or name its encoding with --encoding (such as cp1252 or utf-16)."
)


class TextFile:
    """Valid UTF-8 text with LF line ends and no byte-order mark.

    Attributes:
        head: The first bytes of the text, enough to hold the header.
        line_count: The number of lines, including a last one without a line end.
        has_quotes: Whether the text contains a double quote.
    """

    def __init__(self, content: bytes | IO[bytes], head: bytes, line_count: int, has_quotes: bool) -> None:
        self._content = content
        self.head, self.line_count, self.has_quotes = head, line_count, has_quotes

    @property
    def is_scannable(self) -> bool:
        """False if Polars could mistake the text for a zlib stream, whose first byte is `x`."""
        return not self.head.startswith(b"x")

    def get_scan_source(self) -> bytes | IO[bytes]:
        """Return the first argument for a `pl.scan_*` function.

        A file is passed as its open handle and not as its path, so that Polars reads the file that was hashed even if
        the path has been replaced since, and never takes the path for a glob pattern.
        """
        if not isinstance(self._content, bytes):
            # Polars starts at the descriptor's offset, which a seek within Python's buffer would not move.
            self._content.seek(0, io.SEEK_END)
            self._content.seek(0)
        return self._content

    def scan_lines(self) -> pl.LazyFrame:
        """Return each line's number, from 1, as `line` and its content as `text`."""
        return pl.scan_lines(self.get_scan_source(), name="text").with_row_index("line", 1)

    def read_chunks(self, skipped_lines: int) -> Iterator[bytes]:
        """Yield the text after the first `skipped_lines` lines, which must be in `head`, with a final line end."""
        content = io.BytesIO(self._content) if isinstance(self._content, bytes) else self._content
        content.seek(len(self.head) - len(self.head.split(b"\n", skipped_lines)[skipped_lines]))
        is_line_open = False
        while chunk := content.read(MAX_MEMORY_BYTES):
            is_line_open = not chunk.endswith(b"\n")
            yield chunk
        if is_line_open:
            yield b"\n"

    def copy_lines(self, skipped_lines: int, last_line: bytes) -> bytes | mmap.mmap:
        """Return a buffer with the text of `read_chunks(skipped_lines)`, followed by `last_line`."""
        copy = _spool_chunks(chain(self.read_chunks(skipped_lines), [last_line]))
        if isinstance(copy, bytes):
            return copy
        with copy:
            return mmap.mmap(copy.fileno(), 0, access=mmap.ACCESS_READ)


def load_text(source: Source, encoding: str, errors: ErrorCollector) -> TextFile:
    """Validate the text of `source`, decoded as `encoding`. It is copied only if Polars cannot scan it as it is."""
    validator = _TextValidator(errors)
    if source.size > MAX_MEMORY_BYTES and _is_normalized(source, encoding):
        for _ in validator.validate_chunks(source.read_chunks(encoding)):
            pass
        file: Any = source.file
        return TextFile(file, validator.head, validator.line_count, validator.has_quotes)
    content = _spool_chunks(validator.validate_chunks(_normalize_chunks(source.read_chunks(encoding))))
    text = TextFile(content, validator.head, validator.line_count, validator.has_quotes)
    if not isinstance(content, bytes):
        weakref.finalize(text, content.close)
    return text


def _is_normalized(source: Source, encoding: str) -> bool:
    if encoding != "utf-8" or source.is_compressed or source.read_head(3) == codecs.BOM_UTF8:
        return False
    return not any(b"\r" in chunk for chunk in source.read_chunks(encoding))


def _normalize_chunks(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Yield `chunks` without a byte-order mark, and with CRLF and CR replaced by LF."""
    follows_cr = False
    for chunk in chain([next(chunks, b"").removeprefix(codecs.BOM_UTF8)], chunks):
        text = chunk.removeprefix(b"\n") if follows_cr else chunk
        follows_cr = chunk.endswith(b"\r")
        yield text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


def _spool_chunks(chunks: Iterator[bytes]) -> bytes | IO[bytes]:
    """Concatenate `chunks`: in memory up to `MAX_MEMORY_BYTES`, and otherwise in a nameless temporary file."""
    buffered = b""
    for chunk in chunks:
        buffered += chunk
        if len(buffered) > MAX_MEMORY_BYTES:
            break
    else:
        return buffered
    with translate_write_errors(tempfile.gettempdir()):
        file = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            file.writelines(chain([buffered], chunks))
            file.flush()
        except BaseException:
            file.close()
            raise
    return file


class _TextValidator:
    """Checks the encoding and the limits of text that arrives in chunks, and records the attributes of `TextFile`."""

    def __init__(self, errors: ErrorCollector) -> None:
        self._errors = errors
        self._decoder = codecs.getincrementaldecoder("utf-8")()
        self._line_end_count = 0
        self._open_line_bytes = 0
        self.head = b""
        self.has_quotes = False

    @property
    def line_count(self) -> int:
        return self._line_end_count + (1 if self._open_line_bytes else 0)

    def validate_chunks(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """Yield each of `chunks`, which have LF line ends, once it has passed every check."""
        for chunk in chunks:
            self._require_utf8(chunk, is_final=False)
            self._require_no_nul(chunk)
            self._require_short_lines(chunk)
            self._count_lines(chunk)
            self.head += chunk[: _HEAD_BYTES - len(self.head)]
            self.has_quotes = self.has_quotes or b'"' in chunk
            yield chunk
        self._require_utf8(b"", is_final=True)

    def _get_line_number(self, chunk: bytes, offset: int) -> int:
        return self._line_end_count + chunk.count(b"\n", 0, max(offset, 0)) + 1

    def _require_utf8(self, chunk: bytes, is_final: bool) -> None:
        pending_bytes, _ = self._decoder.getstate()
        if not pending_bytes and chunk.isascii():
            return
        try:
            self._decoder.decode(chunk, is_final)
        except UnicodeDecodeError as error:
            line = self._get_line_number(chunk, error.start - len(pending_bytes))
            self._errors.stop(line, _NOT_UTF8, code="invalid_encoding")

    def _require_no_nul(self, chunk: bytes) -> None:
        if b"\0" in chunk:
            line = self._get_line_number(chunk, chunk.index(b"\0"))
            self._errors.stop(line, f"holds a NUL byte, so it is damaged or it {_NOT_UTF8}", code="invalid_encoding")

    def _require_short_lines(self, chunk: bytes) -> None:
        line_start = -self._open_line_bytes
        while len(chunk) - line_start > limits.LINE_BYTES:
            line_end = chunk.rfind(b"\n", max(line_start, 0), line_start + limits.LINE_BYTES + 1)
            if line_end < 0:
                self._errors.stop(
                    self._get_line_number(chunk, line_start),
                    f"is longer than the limit of {limits.LINE_BYTES:,} bytes. Write one row per line, "
                    "with ids and scores only.",
                    code="limit_exceeded",
                )
            line_start = line_end + 1
        last_line_end = chunk.rfind(b"\n")
        self._open_line_bytes = len(chunk) - (line_start if last_line_end < 0 else last_line_end + 1)

    def _count_lines(self, chunk: bytes) -> None:
        line_end_count = chunk.count(b"\n")
        if line_end_count > limits.BLANK_LINES and len(chunk) < line_end_count * _MIN_BYTES_PER_ROW:
            self._errors.stop(
                self._line_end_count + 1,
                f"is followed by over {limits.BLANK_LINES:,} blank lines. Remove them.",
                code="limit_exceeded",
            )
        self._line_end_count += line_end_count
        if self._line_end_count >= limits.ROWS:
            self._errors.stop(
                0, f"has over the limit of {limits.ROWS:,} lines. Split it by criterion.", code="limit_exceeded"
            )
