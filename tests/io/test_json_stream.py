"""An export gives the same rows for any piece size and any JSON layout."""

import gzip
import json
import random
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from oloproof.errors import InputError
from oloproof.importers.registry import read_export
from oloproof.ingest.options import ImportOptions
from oloproof.io import json_stream, source
from tests.support import FIXTURES, build_inspect_archive, write_file

TRICKY_STRINGS = ['a"}],[{', "\\", '\\\\"', "é,", "NaN", '\n{"testCases": [', ""]


def read_rows(tool, path):
    with source.open_source(path) as export_source:
        return [
            (sorted(export.frame.rows(), key=str), export.notes)
            for export in read_export(ImportOptions(from_tool=tool), [export_source], False)
        ]


def generate_value(rng, depth=0):
    kind = rng.randrange(3 if depth < 3 else 1)
    if kind == 0:
        return rng.choice([*TRICKY_STRINGS, 1, -0.5, None, True, float("inf")])
    items = [generate_value(rng, depth + 1) for _ in range(rng.randrange(4))]
    return items if kind == 1 else dict(zip(TRICKY_STRINGS, items, strict=False))


@pytest.mark.parametrize("size", [1, 2, 7, 64])
def test_slices_contain_whole_elements(size, monkeypatch):
    monkeypatch.setattr(json_stream, "PIECE_BYTES", size)
    rng = random.Random(size)
    for _ in range(60):
        items = [generate_value(rng) for _ in range(rng.randrange(8))]
        cursor = json_stream.JsonCursor([json.dumps(items, indent=rng.choice([None, 1]), ensure_ascii=False).encode()])
        assert [item for _, text in cursor.iter_array_slices() for item in json.loads(b"[" + text + b"]")] == items
        assert cursor.peek_token() == b""


@pytest.mark.parametrize("size", [0, 1, 63, 64, 65, 128, 1001])
def test_prefix_parity_carries_across_64_bit_words(size):
    bits = np.random.default_rng(size).random(size) < 0.1
    assert json_stream._compute_prefix_parity(bits).tolist() == (bits.cumsum() % 2 == 1).tolist()


@pytest.mark.parametrize("size", [1, 13, 300])
@pytest.mark.parametrize("name", [*sorted(path.name for path in (FIXTURES / "exports").iterdir()), "inspect.eval"])
def test_tiny_pieces_change_nothing(name, size, monkeypatch):
    tool, path = name.partition(".")[0], FIXTURES / "exports" / name
    if name.endswith(".eval"):
        path = write_file(name, build_inspect_archive(json.loads(path.with_suffix(".json").read_text())))
    expected = read_rows(tool, path)
    monkeypatch.setattr(json_stream, "PIECE_BYTES", size)
    assert read_rows(tool, path) == expected


@pytest.mark.parametrize("indent", [None, 2])
def test_layout_order_compression_and_bare_nan_change_nothing(indent):
    path = FIXTURES / "exports/inspect.json"
    log = json.loads(path.read_text())
    reordered = {
        "stats": [float("-inf"), {"samples": TRICKY_STRINGS}],
        **dict(reversed(log.items())),
        "last": float("nan"),
    }
    assert read_rows(
        "inspect", write_file("a.gz", gzip.compress(json.dumps(reordered, indent=indent).encode()))
    ) == read_rows("inspect", path)


def test_rows_may_be_one_array():
    path = FIXTURES / "exports/braintrust.jsonl"
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    assert read_rows("braintrust", write_file("a.json", json.dumps(rows, indent=1))) == read_rows("braintrust", path)


@pytest.mark.parametrize("size", [5, 1 << 20])
@pytest.mark.parametrize(
    ("third_line", "end", "line", "code"),
    [
        ('{"name": SECRET}', "]}", 3, "invalid_json"),
        ('{"name": ["SECRET"]}', "]}", 3, "wrong_format"),
        ('{"name": "SECRET', "", 3, "invalid_json"),
        ("{}", "]}\nSECRET", 4, "invalid_json"),
        ("{},", "]}", 3, "invalid_json"),
    ],
)
def test_an_error_names_its_line_and_quotes_nothing(third_line, end, line, code, size, monkeypatch):
    monkeypatch.setattr(json_stream, "PIECE_BYTES", size)
    with pytest.raises(InputError, match=f"line {line}:") as raised:
        read_rows("deepeval", write_file("a.json", '{"testCases": [\n{"name": "é"},\n' + third_line + end))
    assert raised.value.code == code
    assert "SECRET" not in str(raised.value)


def test_neither_cases_nor_skipped_values_are_loaded_whole(monkeypatch):
    monkeypatch.setattr(source, "CHUNK_BYTES", 1 << 16)
    monkeypatch.setattr(json_stream, "PIECE_BYTES", 1 << 16)
    cases = [
        {"name": f"c{index}", "input": "x" * 4000, "metricsData": [{"name": "m", "score": 1}]} for index in range(1000)
    ]
    write_file("a.json", json.dumps({"config": {"tests": cases}, "testCases": cases}))
    tracemalloc.start()
    try:
        assert len(read_rows("deepeval", "a.json")[0][0]) == 1000
        assert tracemalloc.get_traced_memory()[1] < Path("a.json").stat().st_size / 4
    finally:
        tracemalloc.stop()
