"""Inspect's `.eval` format: a ZIP archive with a header, summaries and one JSON member for each sample."""

import io
import struct
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from oloproof.files import translate_read_errors
from oloproof.importers.json_document import JsonDocument
from oloproof.ingest.record_batches import RecordSink
from oloproof.io.json_stream import PIECE_BYTES

if sys.version_info >= (3, 14):
    import zipfile

    from compression import zstd
else:
    from backports import zstd
    from backports.zstd import zipfile

_SUPPORTED_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_ZSTANDARD)
_DIRECTORY_ENTRY_SIGNATURE = b"PK\x01\x02"
_LOCAL_HEADER = struct.Struct("<26xHH")
"""The fixed part of the header before a member's data, which ends with the lengths of its name and extra field."""
# `zipfile` raises RuntimeError for an encrypted member or an unknown feature, and ValueError for an invalid name.
_DAMAGE_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    zstd.ZstdError,
    struct.error,
    EOFError,
    RuntimeError,
    ValueError,
    OverflowError,
)


def is_archive(document: JsonDocument) -> bool:
    return document.source.read_head(2) == b"PK"


class EvalFile:
    """The archive in the file of `document`. Every member that is read counts toward the file's expansion limit."""

    def __init__(self, document: JsonDocument) -> None:
        self._document = document
        self._expanded_bytes = 0
        self._sample_members: list[zipfile.ZipInfo] = []
        with self._translate_errors():
            self._archive = zipfile.ZipFile(document.source.file)
            for member in self._archive.infolist():
                # A damaged length or name in the central directory could hide a sample, and `zipfile` would not notice.
                if _DIRECTORY_ENTRY_SIGNATURE in member.comment or _DIRECTORY_ENTRY_SIGNATURE in member.extra:
                    raise zipfile.BadZipFile
                if member.filename.startswith("samples/") and member.filename.endswith(".json"):
                    self._sample_members.append(member)
                else:
                    self._check_member(member)
                    self._archive.open(member).close()  # Compares the name with that in the member's own header.

    @property
    def has_samples(self) -> bool:
        return bool(self._sample_members)

    def open_member(self, name: str) -> JsonDocument | None:
        """Return the last member called `name`, which replaces any earlier one, or None if there is none."""
        try:
            member = self._archive.getinfo(name)
        except KeyError:
            return None
        return JsonDocument(self._document.source, self._document.options, partial(self._iter_document_chunks, member))

    def read_samples(self, sink: RecordSink) -> None:
        """Add every full sample to `sink`, in the order of writing."""
        decoder = JsonDocument(self._document.source, self._document.options, read_member=list)
        for texts in self._iter_sample_batches():
            sink.add_records(decoder.decode_texts(texts, sink.record_type))

    def _iter_sample_batches(self) -> Iterator[list[bytes]]:
        texts: list[bytes] = []
        batch_bytes = 0
        with self._translate_errors():
            for member in self._sample_members:
                texts.append(b"".join(self._iter_chunks(member)))
                batch_bytes += member.file_size
                if batch_bytes > PIECE_BYTES:
                    yield texts
                    texts, batch_bytes = [], 0
        yield texts

    def _iter_document_chunks(self, member: zipfile.ZipInfo) -> Iterator[bytes]:
        with self._translate_errors():
            yield from self._iter_chunks(member)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            with translate_read_errors(self._document.name):
                yield
        except _DAMAGE_ERRORS:
            self._document.raise_error(
                "is an archive that is cut off or damaged. Copy the log again.", code="file_damaged"
            )

    def _check_member(self, member: zipfile.ZipInfo) -> None:
        is_within_file = 0 <= member.header_offset < self._document.source.size - member.compress_size
        if member.compress_type not in _SUPPORTED_METHODS or not is_within_file:
            raise zipfile.BadZipFile

    def _iter_chunks(self, member: zipfile.ZipInfo) -> Iterator[bytes]:
        """Yield the bytes of `member`, checked against its size and CRC."""
        source = self._document.source
        self._expanded_bytes += max(member.file_size, member.compress_size)
        source.require_expansion(self._expanded_bytes, source.size)
        self._check_member(member)
        if member.compress_type == zipfile.ZIP_ZSTANDARD:
            yield from self._iter_zstandard_chunks(member)
        else:
            with self._archive.open(member) as stream:
                yield from iter(partial(stream.read, PIECE_BYTES), b"")

    def _iter_zstandard_chunks(self, member: zipfile.ZipInfo) -> Iterator[bytes]:
        """Inspect writes a large member as several frames, and `zipfile` decompresses only the first of them."""
        file = self._document.source.file
        file.seek(member.header_offset)
        name_length, extra_length = _LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))
        file.seek(name_length + extra_length, io.SEEK_CUR)
        size, checksum = 0, 0
        with zstd.ZstdFile(io.BytesIO(file.read(member.compress_size))) as stream:
            while size <= member.file_size and (chunk := stream.read(PIECE_BYTES)):
                size, checksum = size + len(chunk), zlib.crc32(chunk, checksum)
                yield chunk
        if (size, checksum) != (member.file_size, member.CRC):
            raise zipfile.BadZipFile
