"""An invalid score file gives an error with a code, a line and a cause, exits 2, and stores nothing."""

import gzip
import io
import re
import sys
import zipfile
from pathlib import Path

import polars as pl
import pytest

from oloproof import limits
from oloproof.io import irregular_csv, source, text_file
from tests.support import COMMAND, run_process, write_file, write_score_file

SCORES = "case_id,criterion,score_min,score_max,score\nc1,m,0,1,0.5\n"
VERDICTS = "case_id,criterion,passed\nc1,m,true\n"
LINE = '{"case_id": "c1", "criterion": "m", "passed": true}\n'
MANY_LINES = "".join(LINE.replace("c1", f"c{n}") for n in range(500))


def build_workbook():
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("xl/workbook.xml", "")
    return buffer.getvalue()


def build_parquet(**columns):
    buffer = io.BytesIO()
    pl.DataFrame({"case_id": ["a"], "criterion": ["m"], "passed": [True]} | columns).write_parquet(buffer)
    return buffer.getvalue()


REFUSALS = {
    "other column": (
        "case_id,criterion,passed,answer\nc1,m,true,SECRET\n",
        1,
        "unknown_column",
        "'answer' is not allowed",
    ),
    "misspelt column": ("case_id,criterion,passed,juge\nc1,m,true,x\n", 1, "unknown_column", "Did you mean 'judge'"),
    "late key": (
        MANY_LINES + LINE.replace("}", ', "answer": "SECRET"}'),
        501,
        "unknown_column",
        "'answer' is not allowed",
    ),
    "late null key": (LINE + LINE.replace("}", ', "answer": null}'), 2, "unknown_column", "'answer' is not allowed"),
    "second row": (
        VERDICTS + "c2,m,true\nc1,m,false\n",
        4,
        "duplicate_row",
        "first is line 2. Keep one row per case: number repeats",
    ),
    "ids equal as text": (
        LINE.replace('"c1"', "1") + LINE.replace("c1", "1"),
        2,
        "duplicate_row",
        "a second row for the case '1'",
    ),
    "two spellings": (
        VERDICTS + "c2,M,false\nc3,m,true\n",
        3,
        "misspelled_criterion",
        "'M' looks like another spelling of 'm'",
    ),
    "off the scale": (SCORES + "c2,m,0,1,1.5\n", 3, "score_out_of_range", "1.5 is off the scale 0 to 1"),
    "infinite": (SCORES + "c2,m,0,1,inf\n", 3, "invalid_number", "infinite"),
    "overflowing": (SCORES + "c2,m,0,1,1e999\n", 3, "invalid_number", "infinite"),
    "bare infinity": (
        '{"case_id":"a","criterion":"m","score":Infinity,"score_min":0,"score_max":1}',
        1,
        "invalid_number",
        "infinite",
    ),
    "no scale": ("case_id,criterion,score\nc1,m,0.5\n", 2, "missing_scale", "no scale"),
    "infinite scale": (SCORES + "c2,n,0,inf,1\n", 3, "invalid_scale", "scale is infinite"),
    "empty scale": (SCORES + "c2,n,1,1,1\n", 3, "invalid_scale", "score_min (1) is not below score_max (1)"),
    "both": (
        "case_id,criterion,score,passed,score_min,score_max\nc1,m,1,true,0,1\n",
        2,
        "conflicting_values",
        "both a score and a verdict",
    ),
    "empty id": (VERDICTS + " ,m,true\n", 3, "missing_case_id", "case_id is empty"),
    "empty criterion": (VERDICTS + "c2,,true\n", 3, "missing_criterion", "criterion is empty"),
    "text as score": (SCORES + "c2,m,0,1,SECRET\n", 3, "invalid_number", "not a number"),
    "percent": (SCORES + "c2,m,0,1,85%\n", 3, "invalid_number", "percent sign"),
    "text as verdict": (VERDICTS + "c2,m,SECRET\n", 3, "invalid_verdict", "not a verdict"),
    "kind changes": (
        "case_id,criterion,score,passed,score_min,score_max\na,m,1,,0,1\nb,m,,true,,\n",
        3,
        "inconsistent_criterion",
        "kind of 'm'",
    ),
    "scale changes": (SCORES + "c2,m,0,5,3\n", 3, "inconsistent_criterion", "from 0 to 1 (line 2) to 0 to 5"),
    "judge changes": (
        "case_id,criterion,passed,judge\na,m,true,x\nb,m,true,\n",
        3,
        "inconsistent_criterion",
        "judge of 'm' changes",
    ),
    "repeated column": (
        "case_id,criterion,passed,Passed\nc1,m,true,false\n",
        1,
        "duplicate_column",
        "'passed' is repeated",
    ),
    "repeated key": (
        LINE + '{"case_id":"b","criterion":"m","passed":true,"passed":false}\n',
        2,
        "duplicate_column",
        "'passed' is repeated",
    ),
    "nested value": (LINE.replace("true", '{"a": "SECRET"}'), 1, "invalid_column_type", "plain value"),
    "too few cells": (VERDICTS + "c2,m\nc3,m,true\n", 3, "wrong_cell_count", "too few"),
    "short beside long": (VERDICTS + "c2,m\nc3,m,true,\n", 4, "wrong_cell_count", "too many"),
    "decimal comma": (SCORES + "c2,m,0,1,0,42\n", 3, "wrong_cell_count", "decimal comma"),
    "unclear comma": (
        "case_id;criterion;score_min;score_max;score\na;m;0;5000;1,234\n",
        2,
        "ambiguous_number",
        "1.234 or 1234",
    ),
    "unclear scale": (
        "case_id;criterion;score_min;score_max;score\na;m;0;1,000;1\n",
        2,
        "ambiguous_number",
        "thousands or decimals",
    ),
    "cut-off row": (SCORES + "c2,m,0", 3, "wrong_cell_count", "cut off"),
    "cut-off quote": (SCORES + 'c2,m,0,1,"0.4', 3, "unclosed_quote", "never closed"),
    "two stray quotes": (VERDICTS + '"c2,m,true\n"c3,m,false\n', 3, "unclosed_quote", "never closed"),
    "cut-off object": (LINE + LINE[:30], 2, "invalid_json", "cut off"),
    "after a quoted break": (VERDICTS + '"a\nb",m,true\n\nc3,m,?\n', 6, "invalid_verdict", "not a verdict"),
    "pandas index": (",case_id,criterion,passed\n0,c1,m,true\n", 2, "unknown_column", "pandas index"),
    "named pandas index": ("Unnamed: 0,case_id,criterion,passed\n0,c1,m,true\n", 1, "unknown_column", "pandas index"),
    "unnamed column": ("case_id,criterion,passed,\nc1,m,true,SECRET\n", 2, "unknown_column", "no name"),
    "totals": (SCORES + "Total,,,,0.5\n", 3, "totals_row", "totals row"),
    "well-formed totals": (SCORES + "Average,m,0,1,0.5\n", 3, "totals_row", "totals row"),
    "spreadsheet error": (SCORES + "c2,m,0,1,#DIV/0!\n", 3, "spreadsheet_error", "#DIV/0!"),
    "wide": ("case_id,accuracy,fluency\nc1,1,0.5\n", 0, "foreign_format", "one column per metric"),
    "joined files": (VERDICTS + VERDICTS.replace("c1", "c2"), 3, "repeated_header", "repeats the header"),
    "sorted header": ("a1,m,true\n" + VERDICTS, 1, "data_above_header", "above the header"),
    "no header": ("c1,m,SECRET\n", 1, "missing_header", "no header"),
    "no value column": ("case_id,criterion\nc1,m\n", 1, "missing_column", "no score or passed column"),
    "JSON array": (f"[{LINE}]", 1, "wrong_format", "not JSON Lines"),
    "not UTF-8": (VERDICTS.encode() + b"caf\xe9,m,true\n", 3, "invalid_encoding", "not UTF-8"),
    "header only": ("case_id,criterion,passed\n", 0, "file_empty", "no rows"),
    "empty": ("", 0, "file_empty", "no rows"),
    "workbook": (build_workbook(), 0, "foreign_format", "workbook"),
    "cut-off gzip": (gzip.compress(MANY_LINES.encode())[:-20], 0, "file_damaged", "cut off"),
    "cut-off zstd": (source.import_zstd().compress(MANY_LINES.encode())[:-5], 0, "file_damaged", "cut off"),
    "cut-off Parquet": (build_parquet()[:-20], 0, "file_damaged", "cut off"),
    "other Parquet column": (build_parquet(answer=["SECRET"]), 0, "unknown_column", "'answer' is not allowed"),
    "long id": (VERDICTS + "SECRET" * 200 + ",m,true\n", 3, "limit_exceeded", "limit of 1,024 bytes"),
    "long name": (VERDICTS + "c2," + "SECRET" * 50 + ",true\n", 3, "limit_exceeded", "limit of 256 bytes"),
    "long line": (VERDICTS + "x" * (limits.LINE_BYTES + 1), 3, "limit_exceeded", "limit of 1,048,576 bytes"),
    "many criteria": (
        VERDICTS + "".join(f"c,m{n},true\n" for n in range(2100)),
        2002,
        "limit_exceeded",
        "limit of 2,000 criteria",
    ),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_reports_code_line_and_cause(cli, name):
    content, line, code, cause = REFUSALS[name]
    result = cli("scores import --json", write_file("scores.txt", content))
    location = f"scores.txt, line {line}: " if line else "scores.txt: "
    assert (result.code, result.error_code) == (2, code), result.err
    assert any(location in message and cause in message for message in result.err.splitlines()), result.err
    assert result.err == f"error: {result.json['error']['message']}\n"
    assert "SECRET" not in result.err
    assert not Path(".oloproof").exists()


def test_lists_first_errors_and_counts_the_rest(cli):
    content = SCORES + "".join(f"d{index},m,0,1,7\n" for index in range(40))
    messages = cli("scores import", write_file("a.csv", content)).err.splitlines()
    assert [f"line {line}:" in message for line, message in enumerate(messages[:5], 3)] == [True] * 5
    assert messages[5:] == ["a.csv: 40 errors in all; these are the first 5."]


def test_reports_ragged_row_once(cli):
    result = cli("scores import", write_file("a.csv", VERDICTS + "c2,m\nc3,m,true\n"))
    assert len(result.err.splitlines()) == 1


def test_uses_code_of_error_on_lowest_line(cli):
    result = cli("scores import --json", write_file("a.csv", VERDICTS + "c1,m,false\nc2,m,maybe\n"))
    assert (result.error_code, "line 4: 'passed'" in result.err) == ("duplicate_row", True)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"judge": "other"}, "the judge of 'm' is none in a.csv but 'other' in b.csv"),
        ({"scale": (0, 1)}, "the kind of 'm'"),
        ({"criterion": "n"}, "share no criterion"),
        ({"values": {"q1": 1}}, "share no case: the first has ids such as 'c1', 'c2', the second 'q1'"),
    ],
)
def test_rejects_incomparable_files(cli, options, cause):
    result = cli(
        "scores import", write_score_file("a.csv", [1, 0]), write_score_file("b.csv", **{"values": [1, 0]} | options)
    )
    assert (result.code, cause in result.err) == (2, True), result.err
    assert not Path(".oloproof").exists()


def test_rejects_unreadable_path(cli):
    result = cli("scores import absent.csv")
    assert (result.code, "absent.csv: cannot be read" in result.err) == (2, True)


@pytest.mark.skipif(sys.platform != "linux", reason="the caps are set with Linux's ulimit")
@pytest.mark.parametrize(
    ("filler", "cause"),
    [(b"c,m,true" + b" " * 55 + b"\n", "expands to over"), (b"\n", "blank lines"), (b"x", "longer than the limit")],
)
def test_rejects_archive_bomb_within_resource_limits(filler, cause):
    compress = source.import_zstd().compress
    write_file("bomb.csv.zst", compress(VERDICTS.encode()) + compress(filler * ((64 << 20) // len(filler))) * 1000)
    script = 'ulimit -d 2000000 -t 30; exec "$@" scores import bomb.csv.zst'
    result = run_process(script, "-", *COMMAND, command=["bash", "-c"])
    assert (result.code, cause in result.err) == (2, True), result.err


def test_stops_counting_after_many_errors(cli):
    result = cli("scores import", write_file("a.jsonl", LINE.replace("}", ', "answer": "SECRET"}') * 100_000))
    error_count = int(re.search(r"at least ([\d,]+) errors", result.err)[1].replace(",", ""))
    assert (result.code, error_count < 50_000, "line 1: the column 'answer'" in result.err) == (2, True, True)


def test_reports_lines_across_parts_and_blank_rows(cli, monkeypatch):
    monkeypatch.setattr("oloproof.store.parts.PART_ROWS", 2)
    result = cli("scores import", write_file("a.csv", VERDICTS + "c2,m,true\nc3,m,true\n\nc4,m,true\nc4,m,true\n"))
    assert "line 7: a second row for the case 'c4' under 'm'; the first is line 6" in result.err


@pytest.mark.parametrize(
    ("bad_rows", "code"),
    [('"c,m,true\n', "unclosed_quote"), ("c,m\n", "wrong_cell_count"), ("c,m\n" * 2000, "wrong_cell_count")],
    ids=["unclosed quote", "one ragged row", "many ragged rows"],
)
def test_locates_malformed_row_in_file_of_many_batches(cli, monkeypatch, bad_rows, code):
    monkeypatch.setattr(irregular_csv, "BATCH_BYTES", 1 << 14)
    monkeypatch.setattr(text_file, "MAX_MEMORY_BYTES", 1 << 14)
    rows = [f"d{index},m,true\n" for index in range(10_000)]
    content = VERDICTS + '"two\nlines",m,true\n' + "".join(rows[:5000]) + bad_rows + "".join(rows[5000:])
    result = cli("scores import --json", write_file("a.csv", content))
    assert (result.error_code, result.err.startswith("error: a.csv, line 5005: ")) == (code, True), result.err
