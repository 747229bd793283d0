"""A score file gives the same result however a spreadsheet or an editor has saved it."""

import gzip
import io
import json
import os
import unicodedata

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import oloproof
from oloproof.ingest import score_rows
from oloproof.io import irregular_csv, source, text_file
from oloproof.store import parts
from tests.support import COMMAND, HEADER, run_process, write_file

ROWS = [
    ["007", "clarté", "0.5", "", "0", "1", "judge a", "1.0"],
    ["7", "clarté", "0.125", "", "0", "1", "judge a", "1.0"],
    ["café", "clarté", "", "", "0", "1", "judge a", "1.0"],
    ["007", "ok", "", "true", "", "", "", ""],
    ["7", "ok", "", "false", "", "", "", ""],
    ["x^1", "ok", "", "", "", "", "", ""],
]


def format_csv(rows=ROWS, header=HEADER, separator=",", end="\n"):
    return "".join(separator.join(row) + end for row in [header, *rows])


def map_cells(convert):
    return [[convert(column, cell) for column, cell in zip(HEADER, row, strict=True)] for row in ROWS]


def respell_verdicts(yes, no):
    return format_csv(map_cells(lambda _, cell: {"true": yes, "false": no}.get(cell, cell)))


def fill_blank_cells(word):
    return format_csv(map_cells(lambda column, cell: cell or word))


def format_json_lines(keep=lambda cell: True, order=1):
    typed = {"0.5": 0.5, "0.125": 0.125, "0": 0, "1": 1, "7": 7, "true": True, "false": False, "": None}
    objects = ({k: typed.get(v, v) for k, v in list(zip(HEADER, row, strict=True))[::order] if keep(v)} for row in ROWS)
    return "".join(json.dumps(row_object) + "\n" for row_object in objects)


def build_parquet():
    buffer = io.BytesIO()
    pl.read_csv(CLEAN.encode(), schema_overrides={"judge_version": pl.String}).write_parquet(buffer)
    return buffer.getvalue()


CLEAN = format_csv()
VARIANTS = {
    "bom.csv": "\ufeff" + CLEAN,
    "crlf.csv": format_csv(end="\r\n"),
    "cr.csv": format_csv(end="\r"),
    "cr-cr-lf.csv": format_csv(end="\r\r\n"),
    "mixed-ends.csv": CLEAN.replace("\n", "\r\n", 2).replace("true,,,,\n", "true,,,,\r"),
    "no-final-newline.csv": CLEAN.rstrip("\n"),
    "blank-rows.csv": "\n" + CLEAN.replace("\n", "\n\n  \n,,,,,,,\n,,\n \t, \n", 3),
    "semicolons.csv": format_csv(separator=";"),
    "tabs.tsv": format_csv(separator="\t"),
    "sep-line.csv": "sep=;\n" + format_csv(separator=";"),
    "decimal-commas.csv": format_csv(map_cells(lambda c, v: v.replace(".", ",") if c == "score" else v), separator=";"),
    "quoted-commas.csv": format_csv(map_cells(lambda c, v: f'"{v.replace(".", ",")}"' if c == "score" else v)),
    "all-quoted.csv": format_csv(map_cells(lambda _, cell: f'"{cell}"'), [f'"{name}"' for name in HEADER]),
    "spaced-quotes.csv": format_csv(map_cells(lambda _, cell: f'"{cell}"'), separator=", "),
    "title-like-zlib.csv": "x^2 results\n" + CLEAN,
    "empty-last-column.csv": format_csv(end=",\n"),
    "empty-first-column.csv": "".join("," + line for line in CLEAN.splitlines(keepends=True)),
    "titles.csv": "Results, by criterion\nexported 2027-01-04,,,,,,,\n\n" + CLEAN,
    "header-spelling.csv": format_csv(
        header=[" Case ID", "CRITERION", "Score", "passed ", "Score-Min", "scoreMax", *HEADER[6:]]
    ),
    "column-order.csv": format_csv([row[::-1] for row in ROWS], HEADER[::-1]),
    "row-order.csv": format_csv(ROWS[::-1]),
    "spaces.csv": format_csv(map_cells(lambda _, cell: f" {cell}\u00a0")),
    "decomposed.csv": unicodedata.normalize("NFD", CLEAN),
    **{
        f"verdict-{yes}.csv": respell_verdicts(yes, no)
        for yes, no in [("PASS", "Fail"), ("yes", "NO"), "10", ("1.0", "0.0")]
    },
    **{f"blank-{n}.csv": fill_blank_cells(word) for n, word in enumerate(["NaN", "null", "None", "N/A", "NA"])},
    "plain.jsonl": format_json_lines(),
    "omitted.ndjson": format_json_lines(keep=bool),
    "key-order.jsonl": format_json_lines(order=-1).splitlines(True)[0]
    + "".join(format_json_lines().splitlines(True)[1:]),
    "strings.jsonl": "".join(json.dumps(dict(zip(HEADER, row, strict=True))) + "\n" for row in ROWS),
    "nan.jsonl": format_json_lines().replace("null", "NaN"),
    "bare-version.jsonl": format_json_lines().replace('"1.0"', "1.0"),
    "windows.jsonl": "\ufeff" + format_json_lines().replace("\n", " \r\n\r\n"),
    "two-key-spellings.jsonl": format_json_lines().replace("case_id", "caseId", 2),
    "key-spelling.jsonl": format_json_lines().replace("case_id", "Case ID"),
    "packed.csv.gz": gzip.compress(CLEAN.encode()),
    "packed.jsonl.zst": source.import_zstd().compress(format_json_lines().encode()),
    "typed.parquet": build_parquet(),
    "CAPITALS.CSV": CLEAN,
    "r[1] *结果.csv": CLEAN,
}


def assert_matches_clean_file(cli, name, *options):
    result = cli("scores import --json", write_file("clean.csv", CLEAN), name, *options)
    assert result.code == 0, result.err
    clean, other = result.json["runs"]
    assert (other["cases"], other["metrics"]) == (4, clean["metrics"])
    counts = [(d["estimate"], d["paired"], d["missing"]) for d in result.json["comparisons"][0]["differences"]]
    assert counts == [(0, 2, 1), (0, 2, 1)]


@pytest.mark.parametrize("name", VARIANTS)
def test_reads_variant_like_clean_file(cli, name):
    assert_matches_clean_file(cli, write_file(name, VARIANTS[name]))


@pytest.mark.parametrize(
    "name", ["crlf.csv", "cr.csv", "all-quoted.csv", "row-order.csv", "plain.jsonl", "nan.jsonl", "packed.csv.gz"]
)
@pytest.mark.parametrize("chunk_bytes", [97, 131, 200])
def test_ignores_chunk_and_part_boundaries(cli, monkeypatch, name, chunk_bytes):
    monkeypatch.setattr(source, "CHUNK_BYTES", chunk_bytes)
    monkeypatch.setattr(text_file, "MAX_MEMORY_BYTES", chunk_bytes)
    monkeypatch.setattr(score_rows, "MAX_MEMORY_ROWS", 1)
    monkeypatch.setattr(parts, "PART_ROWS", 1)
    assert_matches_clean_file(cli, write_file(name, VARIANTS[name]))


def test_counts_quoted_line_breaks_across_batch_boundaries(cli, monkeypatch):
    content = "case_id,criterion,passed\n" + "".join(f'"a\nb\n{n}",m,true\n' for n in range(40)) + "c,m,maybe\n"
    for chunk_bytes in range(40, 60):
        monkeypatch.setattr(source, "CHUNK_BYTES", chunk_bytes)
        monkeypatch.setattr(irregular_csv, "BATCH_BYTES", chunk_bytes)
        assert cli("scores import", write_file("a.csv", content)).err.startswith("error: a.csv, line 122: 'passed'")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_rejects_other_encoding_until_named(cli, encoding):
    rejected = cli("scores import --json", write_file("a.csv", CLEAN.encode(encoding)))
    assert (rejected.code, rejected.error_code) == (2, "invalid_encoding")
    assert "not UTF-8" in rejected.err
    assert "--encoding" in rejected.err
    accepted = cli("scores import a.csv --json --encoding", encoding)
    assert accepted.metrics == cli("scores import --json", write_file("b.csv", CLEAN)).metrics


def test_drops_title_rows(cli):
    cli("scores import", write_file("a.csv", "SECRET title\n" + CLEAN))
    assert "SECRET" not in cli("query", "FROM scores JOIN records ON true").out


def test_reads_stdin_and_process_substitution(cli):
    expected = cli("scores import --json", write_file("a.csv", CLEAN)).json["runs"][0]
    piped = run_process("scores", "import", "-", "--json", "--store", "one", input=CLEAN.encode())
    substituted = run_process(
        '"$@" scores import <(cat a.csv) --json --store two', "-", *COMMAND, command=["bash", "-c"]
    )
    for result in (piped, substituted):
        assert (result.json["runs"][0]["id"], result.json["runs"][0]["metrics"]) == (
            expected["id"],
            expected["metrics"],
        )


@pytest.mark.parametrize("setting", [{"LC_ALL": "C", "PYTHONUTF8": "0"}, {"PYTHONIOENCODING": "cp1252"}])
def test_ignores_locale(cli, setting):
    expected = cli("scores import", write_file("a.csv", CLEAN.replace("ok", "合格")))
    assert run_process("scores", "import", "a.csv", env=os.environ | setting).out == expected.out


def test_keeps_criteria_that_differ_in_case_if_they_share_a_case(cli):
    result = cli("scores import --json", write_file("a.csv", "case_id,criterion,passed\na,F1,true\na,f1,false\n"))
    assert {name: metric["estimate"] for name, metric in result.metrics.items()} == {"F1": 1, "f1": 0}


def test_reads_parquet_with_binary_metadata_silently():
    table = pa.table({"case_id": ["a"], "criterion": pa.array(["m"]).dictionary_encode(), "passed": [True]})
    schema = pa.schema(field.with_metadata({b"note": b"\xff"}) for field in table.schema)
    pq.write_table(table.cast(schema), "a.parquet")
    result = run_process("scores", "import", "a.parquet", "--json")
    assert (result.metrics["m"]["estimate"], result.err.count("\n")) == (1, 1)


def test_reads_slice_and_key_spelling_that_first_occur_late():
    rows = [{"case_id": f"c{index}", "criterion": "m", "passed": True} for index in range(300)]
    rows.append({"Criterion": "m", "case_id": "late", "Slice Topic": 1.50, "passed": False})
    (run,) = oloproof.import_scores(write_file("a.jsonl", "".join(json.dumps(row) + "\n" for row in rows))).runs
    assert (run.cases, run.run.columns) == (301, ("slice_topic",))
