"""Reading the members of an `.eval` archive: every compression method, damage and the expansion limit."""

import importlib
import io
import json
import random
import sys
import zlib

import pytest

from oloproof.errors import InputError
from oloproof.importers.inspect.eval_file import EvalFile
from oloproof.importers.json_document import JsonDocument
from oloproof.ingest.options import ImportOptions
from oloproof.io.source import open_source
from tests.support import write_file

zipfile = importlib.import_module("zipfile" if sys.version_info >= (3, 14) else "backports.zstd.zipfile")
zstd = importlib.import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
METHODS = [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_ZSTANDARD]


class ValueCollector:
    record_type = str

    def __init__(self):
        self.values = []

    def add_records(self, records):
        self.values += records


def build_archive(texts, method, comment=b""):
    """Return an archive with each of `texts` as a sample that is one JSON string."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        archive.comment = comment
        for index, text in enumerate(texts):
            archive.writestr(f"samples/é{index}.json", json.dumps(text))
    return buffer.getvalue()


def read_samples(content):
    collector = ValueCollector()
    with open_source(write_file("log.eval", content)) as source:
        EvalFile(JsonDocument(source, ImportOptions(from_tool="inspect"))).read_samples(collector)
    return collector.values


@pytest.mark.parametrize("is_zip64", [False, True])
@pytest.mark.parametrize("method", METHODS)
def test_members_are_read_whole_and_in_order(method, is_zip64, monkeypatch):
    if is_zip64:
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 100)
    texts = [random.Random(0).randbytes(200_000).hex(), "0" * (1 << 20), "", *map(str, range(2000))]
    assert read_samples(build_archive(texts, method, b"a comment")) == texts


def test_a_member_may_have_several_zstandard_frames():
    parts = [b'"' + b"0" * 70_000, b'end"']
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("samples/0.json", b"".join(map(zstd.compress, parts)))
        # `zipfile` writes only one frame, so the stored frames are relabelled in the central directory.
        (member,) = archive.infolist()
        member.compress_type = zipfile.ZIP_ZSTANDARD
        member.file_size, member.CRC = sum(map(len, parts)), zlib.crc32(b"".join(parts))
    assert read_samples(buffer.getvalue()) == ["0" * 70_000 + "end"]


@pytest.mark.parametrize("method", METHODS)
def test_damage_at_any_byte_is_rejected_or_leaves_the_content_intact(method):
    texts = ["first " * 9, "second"]
    content, intact_count, error_codes = build_archive(texts, method), 0, set()
    for index in range(len(content)):
        with pytest.raises(InputError) as truncation:
            read_samples(content[:index])
        assert truncation.value.code == "file_damaged"
        for mask in (1, 0xFF):
            try:
                samples = read_samples(content[:index] + bytes([content[index] ^ mask]) + content[index + 1 :])
            except InputError as error:
                error_codes.add(error.code)
            else:
                assert samples == texts, index
                intact_count += 1
    assert 0 < intact_count < len(content) * 1.5
    assert error_codes <= {"file_damaged", "limit_exceeded"}


def test_a_member_past_the_expansion_limit_is_not_decompressed():
    with pytest.raises(InputError) as raised:
        read_samples(build_archive(["0" * (65 << 20)], zipfile.ZIP_ZSTANDARD))
    assert raised.value.code == "limit_exceeded"
