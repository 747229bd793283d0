"""Importing tables of results: formats, ids, metrics and errors."""

import gzip
import json
import shlex
import zipfile

import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter
from pyarrow import parquet

import oloproof
from oloproof.importers.table import formats
from oloproof.importers.table import table as table_module
from oloproof.store import runs
from tests.support import read_rows, read_stored_text, write_file, write_policy


def import_metrics(cli, content, flags=""):
    result = cli(f"scores import {write_file('t.csv', content)} --from table --json {flags}")
    assert result.code == 0, result.err
    return {name: (m["kind"], m["observed"], m["missing"], m["estimate"]) for name, m in result.metrics.items()}


CLEAN = {"ok": ("pass_fail", 2, 1, 0.5), "f1": ("score", 2, 1, 0.5)}
ROWS = [{"id": "a", "ok": True, "f1": 0.25}, {"id": "b", "ok": False, "f1": 0.75}, {"id": "c", "ok": None, "f1": None}]


@pytest.mark.parametrize(
    "content",
    [
        "id,ok,f1\na,true,0.25\nb,false,0.75\nc,,\n",
        "\ufeffResults;;\r\n;;\r\nID;OK;F1\r\na;yes;0,25\r\n b ;no;0,75\r\nc;ERROR;#N/A\r\n;;\r\nAverage;0,5;0,5\r\n",
        'Run 3\nnote,id,ok,f1\n"x,\ny,z,,,",a,pass,25%\nw,b,fail,75%\nv,c,timeout,failed\nMean,,0.5,0.5\n',
        gzip.compress(b"id\tok\tf1\na\tTrue\t0.25\nb\tFalse\t0.75\nc\tnan\tNaN\n", mtime=0),
        "id,ok,f1,error\na,true,0.25,\nb,false,0.75,\nc,false,0,CANARY crashed\n",
        ",id,ok,f1,f1_threshold,expected,answer,created\n0,a,true,0.25,.5,12,1,1700000000\n"
        "1,b,false,0.75,.5,0,1,1700000001\n2,c,,,.5,1,7,1700000002\n",
        "id,scores\na,\"{'ok': True, 'f1': 0.25}\"\nb,\"{'ok': False, 'f1': np.float64(0.75)}\"\nc,\"{'f1': nan}\"\n",
        "".join(json.dumps(row) + "\n" for row in ROWS),
        "".join(
            json.dumps({key: value for key, value in row.items() if value is not None}) + "\n" for row in ROWS[::-1]
        ),
        json.dumps(ROWS, indent=1),
        json.dumps({"name": "x", "results": ROWS}),
        json.dumps({"data": {"version": 1}, "results": ROWS, "items": [1, 2]}),
    ],
)
def test_reads_table_however_saved(cli, content):
    assert import_metrics(cli, content) == CLEAN


def test_reads_frames():
    frame = pl.DataFrame(ROWS)
    pandas = pytest.importorskip("pandas")
    for other in (frame.to_arrow(), pandas.DataFrame(ROWS).set_index("id")):
        report = oloproof.compare(frame, other, from_tool="table")
        assert [run.means for run in report.runs] == [{"ok": 0.5, "f1": 0.5}] * 2
    nested = frame.select("id", judge=pl.struct("f1"))
    assert oloproof.import_scores(nested, from_tool="table", metrics=["judge.f1"]).runs[0].means == {"f1": 0.5}


def test_reads_bytes_maps_and_far_dates(cli):
    columns = {
        "input": [{"image": {"bytes": b"\xff%d" % n, "path": None}, "*": "Why?"} for n in range(3)],
        "answer": pa.array([[(7, b"\xff")]] * 3, pa.map_(pa.int8(), pa.binary())),
        "created": pa.array([0, 2**62, None], pa.timestamp("ms")),
        "scores": pa.array([[("m", n / 2)] for n in range(3)], pa.map_(pa.string(), pa.float64())),
    }
    parquet.write_table(pa.table(columns), "t.parquet")
    metrics_by_name = cli("scores import t.parquet --from table --input input --json").metrics
    assert {name: (metric["observed"], metric["estimate"]) for name, metric in metrics_by_name.items()} == {
        "m": (3, 0.5)
    }
    assert cli("labels export t --criterion m --with t.parquet --out sheet.csv").code == 0
    assert ["Why?" in row["question"] for row in read_rows("sheet.csv")] == [True] * 3


@pytest.mark.parametrize("save", ["write_csv", "write_ndjson", "write_json", "write_parquet", None])
def test_treats_header_as_literal_name(save):
    table = pl.DataFrame({"id": ["a", "b"], "*": ["x", "y"], "^m$": [0.25, 0.75], "m2": [1, 1]})
    if save:
        getattr(table, save)("t")
    assert oloproof.import_scores("t" if save else table, from_tool="table").runs[0].means == {"m": 0.5, "m2": 1}


def test_reads_scale_in_full_width_brackets(cli):
    assert import_metrics(cli, "id,Tone\uff081-5\uff09\na,1\nb,4\n") == {"tone": ("score", 2, 0, 2.5)}


def test_infers_kind_independently_of_values(cli):
    assert import_metrics(cli, "id,m\na,0\nb,1\n")["m"][0] == "score"
    assert import_metrics(cli, "id,m\na,0\nb,1\n", "--verdict m")["m"][0] == "pass_fail"
    assert import_metrics(cli, "id,m\na,yes\nb,no\n", "--value partly=0.5")["m"][0] == "score"
    write_file("a.csv", "id,m,n\na,yes,1\nb,no,0\n")
    write_file("b.csv", "id,m,n\na,,0.5\nb,ERROR,0\n")
    result = cli("scores import a.csv b.csv --from table --json")
    assert (result.difference["criterion"], result.difference["missing"]) == ("m", 2)


def test_never_evaluates_literal(cli, tmp_path):
    cell = "{'m': 0.5, 'n': __import__('os').mkdir('ran')}"
    assert import_metrics(cli, f'id,scores\na,"{cell}"\nb,"{"[" * 5000}"\n') == {"m": ("score", 1, 1, 0.5)}
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("content", "flags", "added"),
    [
        ("id,tone\na,4\nb,2\n", "", "--scale tone=LOW:HIGH"),
        (",question,m\n0,CANARY is it?,1\n1,CANARY why?,0\n", "", "--input question"),
        ("ticket id,m\nT1,1\nT2,0\n", "", "--id 'ticket id'"),
        ("q,m\nCANARY is it?,1\nCANARY why?,0\n", "--id q", "--input q"),
        ("id,rater,m\na,x,1\na,y,0\nb,x,1\nb,y,1\n", "", "--trial rater"),
    ],
)
def test_suggests_full_command_when_ambiguous(cli, content, flags, added):
    result = cli(f"scores import {write_file('t.csv', content)} --from table --tag a=b {flags}")
    command = result.err.strip().splitlines()[-1].strip()
    assert (result.code, command) == (2, f"oloproof scores import t.csv --from table --tag a=b {added}")
    assert "CANARY" not in result.err
    assert cli("", *shlex.split(command.replace("LOW:HIGH", "1:5"))[1:]).code == 0


@pytest.mark.parametrize(
    ("content", "flags", "code", "cause"),
    [
        ("index,m\n0,1\n1,0\n", "--id index", "positional_id", "numbers the rows"),
        ("id,m\na,1\n,0\nb,1\n", "", "missing_case_id", "line 3: has nothing under 'id'"),
        ("id,m\na,1\nb,CANARY\nc,0\n", "", "invalid_number", "line 3: 'm' holds something that is not a number"),
        ("id,Tone (1-5)\na,1\nb,7\n", "", "score_out_of_range", "line 3: 'Tone (1-5)' is off its scale"),
        ("id,m\na,1\nb,0.5\n", "--verdict m", "invalid_verdict", "line 3: 'm' is neither a pass nor a fail"),
        ("CANARY one,1\nCANARY two,0\n", "", "missing_header", "has no header"),
        ("id,m\na,1\n", "--metric n", "unknown_field", "has no column 'n'"),
        ("id,m\n", "", "file_empty", "has no rows"),
        ("", "", "missing_header", "has no header"),
        ('{"rows": [{"id": "CANARY", "m": 1}', "", "invalid_json", "cut off"),
    ],
)
def test_rejects_invalid_table(cli, content, flags, code, cause):
    result = cli(f"scores import {write_file('t.csv', content)} --from table --json {flags}")
    assert (result.code, result.error_code) == (2, code)
    assert cause in result.err
    assert "CANARY" not in result.err


def test_suggests_stable_id_column(cli):
    write_file("a.csv", "id,example_id,m\nr1,a,1\nr2,b,0\n")
    write_file("b.csv", "id,example_id,m\nr3,b,1\nr4,a,0\n")
    result = cli("scores import a.csv b.csv --from table")
    assert result.code == 2
    assert "another column: --id 'example_id'" in result.err


def test_reads_builtin_metrics_of_presets(cli):
    judge_outputs = {"coherence": 4.0, "gpt_coherence": 4.0, "coherence_result": "pass", "coherence_threshold": 3}
    judge_outputs |= {"coherence_prompt_tokens": 300}
    row = {"inputs.query": "CANARY?", "line_number": 0} | {
        f"outputs.coherence.{k}": v for k, v in judge_outputs.items()
    }
    result = cli(
        f"scores import {write_file('a.json', json.dumps({'rows': [row]}))} --from azure --scale coherence=1:5 --json"
    )
    assert {name: m["kind"] for name, m in result.metrics.items()} == {
        "coherence": "score",
        "coherence_result": "pass_fail",
    }
    write_file(
        "r.csv", "user_input,reference,factual_correctness(mode=f1),context_precision_with_reference\nWhy?,1,0.5,1\n"
    )
    metrics_by_name = cli("scores import r.csv --from ragas --json").metrics
    assert set(metrics_by_name) == {"factual_correctness_mode_f1", "context_precision_with_reference"}


def write_numbered_table(name, ids, questions):
    lines = (f"{case_id},CANARY is it {n}?,{n % 2}\n" for case_id, n in zip(ids, questions, strict=True))
    return write_file(name, "id,question,m\n" + "".join(lines))


@pytest.mark.parametrize(
    ("ids", "questions"),
    [(range(1, 9), range(8, 0, -1)), (range(8, 0, -1), range(8, 0, -1)), (range(7), range(2, 9)), (range(2, 9),) * 2],
)
def test_replaces_row_number_id_by_question(cli, ids, questions):
    files = write_numbered_table("a.csv", range(1, 9), range(1, 9)), write_numbered_table("b.csv", ids, questions)
    result = cli("scores import --from table --json", *files)
    assert (result.difference["paired"], result.difference["estimate"]) == (len(ids), 0)
    assert "input-" in read_stored_text()
    assert "CANARY" not in result.out + result.err + read_stored_text()


def test_keeps_numeric_ids_that_are_requested_or_not_positional(cli):
    files = (
        write_numbered_table("a.csv", range(1, 9), range(8)),
        write_numbered_table("b.csv", range(1, 9), range(10, 18)),
    )
    assert cli("scores import --from table --id id --json", *files).error_code == "no_shared_case"
    assert cli("scores import --from table --id id --ignore question --json", *files).difference["paired"] == 8
    assert "--id 'id'" in cli("scores import --from table", *files).err
    assert "known by 'id'" in cli("scores import --from table", write_numbered_table("c.csv", (70, 71), (1, 2))).err
    assert (
        "known by 'id'" in cli("scores import --from table", write_file("d.csv", "id,prompt,m\n1,v1,1\n2,v1,0\n")).err
    )
    result = cli("scores import --from table a.csv", write_numbered_table("e.csv", (7, 8), (6, 7)))
    assert (result.code, "--input 'question'" in result.err) == (2, True)
    result = cli("scores import --from table", write_numbered_table("f.csv", (1, 2, 3), (1, 2, 2)))
    assert (result.code, result.err.split()[-2:]) == (2, ["--id", "id"])


@pytest.mark.parametrize(
    ("header", "flags", "message"),
    [
        ("id,m", "--from table --metric m", "CANARY gave no reply"),
        ("id,m", "--from table", "CANARY hit a rate limit"),
        ("example_id,feedback.m", "--from langsmith", "CANARY gave no reply"),
    ],
)
def test_reads_messages_in_metric_as_missing(cli, header, flags, message):
    result = cli(f"scores import {flags} --json", write_file("t.csv", f"{header}\na,{message}\nb,{message}\nc,0.5\n"))
    assert (result.metrics["m"]["observed"], result.metrics["m"]["missing"]) == (1, 2)
    assert "CANARY" not in result.out + result.err + read_stored_text()


def test_suggests_score_file_for_long_table(cli):
    result = cli("scores import --from table", write_file("t.csv", "id,metric,score\na,x,1\na,y,0\nb,x,1\nb,y,1\n"))
    assert (result.code, "--trial" in result.err) == (2, False)
    assert "one row per metric" in result.err
    assert "case_id, criterion and score" in result.err


def test_notes_only_omitted_fields(cli):
    case = {"name": "a", "inputs": "Why?", "scores": {"m": {"value": 1}}, "labels": {"mood": {"value": "calm"}}}
    result = cli("scores import --from pydantic-evals", write_file("p.json", json.dumps({"cases": [case]})))
    assert "Left out as text: 'labels.mood.value'." in result.err
    write_file("x.csv", "id,topic,m_execution_details,m_score\na,law,{'status': 'COMPLETED'},{'score': 1}\n")
    assert "Left out as text: 'topic'." in cli("scores import x.csv --from phoenix").err


def test_names_unreadable_error_cell(cli):
    with xlsxwriter.Workbook("old.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["id", "a"])
        sheet.write(0, 1, "m")
        sheet.write_formula(1, 1, "=A1:A2", None, "#REF!")
    with zipfile.ZipFile("old.xlsx") as old, zipfile.ZipFile("new.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"#REF!", b"#SPILL!"))
    assert "has a cell with the error #SPILL!" in cli("scores import new.xlsx --from table").err


@pytest.mark.parametrize("column", ["error", "error_message", "exception"])
def test_blocks_candidate_that_only_errored(column):
    before = pl.DataFrame({"id": [f"c{n}" for n in range(60)], "safe": True})
    after = before.with_columns(pl.lit("CANARY broke").alias(column))
    policy = write_policy("metric: safe, kind: non_inferiority, margin: 0.2")
    assert oloproof.compare(before, before, policy=policy, from_tool="table").exit_code == 0
    assert oloproof.compare(before, after, policy=policy, from_tool="table").exit_code == 3


def test_requires_scale_when_baseline_exceeds_one(cli):
    files = write_file("a.csv", "id,judge\na,4\nb,5\n"), write_file("b.csv", "id,judge\na,1\nb,1\n")
    assert "--scale judge=LOW:HIGH" in cli("scores import --from table", *files).err
    assert cli("scores import --from table --scale judge=1:5 --json", *files).difference["estimate"] == -3.5


def test_gives_same_cases_from_compressed_batches(monkeypatch):
    rows = "".join(f"{index},{'Why is it so? ' * 10}{index},{index % 2}\n" for index in range(50))
    path = write_file("t.csv", f"id,question,m\n{rows},,\nAverage,,0.5\n")

    def import_rows(store):
        return runs.scan_run(oloproof.import_scores(path, from_tool="table", store=store).runs[0].run).collect()

    expected = import_rows("one")
    monkeypatch.setattr(formats, "BATCH_ROWS", 3)
    monkeypatch.setattr(table_module, "MAX_UNCOMPRESSED_BYTES", 0)
    assert expected.height == 50
    assert import_rows("two").equals(expected)
