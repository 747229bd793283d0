"""Groups, slices and amounts: what is read from each format, and what is refused."""

import io
import json
from pathlib import Path

import polars as pl
import pytest

import oloproof
from oloproof.errors import InputError
from oloproof.ingest.pipeline import read_run
from oloproof.io import header
from oloproof.io.error_collector import ErrorCollector
from oloproof.io.frames import scan_cells
from oloproof.model.criterion import Criterion, CriterionKind
from oloproof.store import parts, runs
from tests.support import write_file

TEXT = """case_id,group,Slice Thème,slice_1,criterion,passed,amount,unit,judge
a,7,refunds,true,ok,true,,,
a,7,refunds,true,latency,,1250.5,ms,ignored
b,,,,latency,,,ms,
b,7,NA,,ok,false,,,
c,, other ,false,latency,,0,ms,
"""
FRAME = pl.read_csv(io.StringIO(TEXT))
FILE_WRITERS = {
    "csv": lambda: write_file("f.csv", TEXT),
    "jsonl": lambda: write_file("f.jsonl", FRAME.write_ndjson()),
    "sparse jsonl": lambda: write_file(
        "f.jsonl",
        "".join(json.dumps({k: v for k, v in row.items() if v is not None}) + "\n" for row in FRAME.to_dicts()),
    ),
    "parquet": lambda: FRAME.write_parquet("f.parquet") or "f.parquet",
}


def read_frames(*frames):
    errors = ErrorCollector("frame")
    cells = scan_cells(pl.concat(frames, how="diagonal"), header.SCORE_FILE, errors)
    return read_run("run", cells, errors, may_end_in_totals=False)


@pytest.mark.parametrize("file_format", FILE_WRITERS)
def test_reads_same_cases_from_every_format(cli, file_format):
    oloproof.import_scores(FILE_WRITERS[file_format]())
    sql = (
        "SELECT case_id, \"group\", slices['thème'], slices['1'], value FROM cases JOIN scores USING (run_id, case_id)"
    )
    result = cli("query --format json", sql + " WHERE criterion = 'latency' ORDER BY 1").json
    assert [tuple(row.values()) for row in result] == [
        ("a", "7", "refunds", "true", 1250.5),
        ("b", "7", "NA", None, None),
        ("c", None, "other", "false", 0),
    ]


@pytest.mark.parametrize("part_rows", [1, 100])
def test_fills_group_and_slices_of_row_without_value(monkeypatch, part_rows):
    monkeypatch.setattr(parts, "PART_ROWS", part_rows)
    run = read_frames(FRAME)
    assert run.columns == ("group", "slice_1", "slice_thème")
    assert run.criteria["latency"] == Criterion("latency", CriterionKind.AMOUNT, unit="ms")
    assert run.criteria["latency"].direction == "max"
    rows = runs.scan_run(run).filter(case_id="b").select(run.columns).collect()
    assert rows.rows() == [("7", None, "NA")] * 2


def test_keeps_names_of_slices_that_start_in_different_parts(monkeypatch):
    monkeypatch.setattr(parts, "PART_ROWS", 1)
    rows = [{"case_id": name, "criterion": "m", "passed": True, f"slice_{name}": name} for name in "za"]
    run = read_frames(*(pl.DataFrame([row]) for row in rows))
    assert run.columns == ("slice_z", "slice_a")
    assert runs.scan_run(run).select("slice_z", "slice_a").collect().rows() == [("z", None), (None, "a")]


def test_reads_blank_row_with_unit_as_amount():
    run = read_frames(pl.DataFrame({"case_id": "a", "criterion": "cost", "amount": None, "unit": "USD", "group": " "}))
    assert (run.criteria["cost"].kind, run.columns) == (CriterionKind.AMOUNT, ())


def build_sliced_csv(values):
    return "case_id,criterion,passed,slice_t\n" + "".join(
        f"c{index},m,1,{value}\n" for index, value in enumerate(values)
    )


GROUPS = "case_id,criterion,passed,group\na,m,1,SECRET\n"
AMOUNTS = "case_id,criterion,passed,amount,unit\na,t,,1,ms\n"
NINE_SLICES = [f"slice_{index}" for index in range(9)]
REFUSALS = {
    "two groups": (
        GROUPS + "a,n,,SECRET2\n",
        3,
        "inconsistent_case",
        "'a' is in two groups: this row differs from line 2",
    ),
    "group and none": (GROUPS + "a,n,1,\n", 3, "inconsistent_case", "an empty cell beside a value counts as one"),
    "two values": (build_sliced_csv(["SECRET"]) + "c0,n,1,x\n", 3, "inconsistent_case", "two values of 'slice_t'"),
    "long group": (GROUPS + "b,m,1," + "SECRET" * 200, 3, "limit_exceeded", "group is over the limit of 1,024 bytes"),
    "long value": (build_sliced_csv(["SECRET" * 22]), 2, "limit_exceeded", "over the limit of 128 bytes"),
    "many values": (
        build_sliced_csv(f"SECRET{index // 2}" for index in range(2002)),
        2002,
        "slice_holds_content",
        "limit of 1,000 values",
    ),
    "ids": (
        build_sliced_csv(f"SECRET{min(index, 11)}" for index in range(20)),
        2,
        "slice_holds_content",
        "11 of the 20 cases",
    ),
    "sparse content": (
        build_sliced_csv([""] * 50 + [f"SECRET{index}" for index in range(20)]),
        52,
        "slice_holds_content",
        "looks like an id or content",
    ),
    "nine slices": (
        "case_id,criterion,passed," + ",".join(NINE_SLICES),
        1,
        "limit_exceeded",
        "limit of 8 slice columns",
    ),
    "nine keys": (
        "".join(json.dumps({"case_id": key, "criterion": "m", key: "x"}) + "\n" for key in NINE_SLICES),
        9,
        "limit_exceeded",
        "limit of 8 slice columns",
    ),
    "repeated slice": ("case_id,criterion,passed,slice_t,Slice T\n", 1, "duplicate_column", "'slice_t' is repeated"),
    "repeated key": (
        '{"case_id":"a","criterion":"m","slice_t":"x","slice_T":"y"}',
        1,
        "duplicate_column",
        "'slice_t' is repeated",
    ),
    "nameless slice": ("case_id,criterion,passed,slice\n", 1, "unknown_column", "Call it slice_NAME"),
    "negative": (AMOUNTS + "b,t,,-1,ms\n", 3, "invalid_amount", "-1 is negative"),
    "infinite": (AMOUNTS + "b,t,,inf,ms\n", 3, "invalid_number", "amount is infinite"),
    "words": (AMOUNTS + "b,t,,SECRET,ms\n", 3, "invalid_number", "'amount' is not a number"),
    "comma": (AMOUNTS + 'b,t,,"1,250",ms\n', 3, "ambiguous_number", "could be 1.25 or 1250"),
    "both in a row": (AMOUNTS + "b,u,true,1,\n", 3, "conflicting_values", "an amount beside a score or a verdict"),
    "unit of a verdict": (AMOUNTS + "b,u,true,,ms\n", 3, "conflicting_values", "a unit beside a score or a verdict"),
    "both in a criterion": (AMOUNTS + "b,t,true,,\n", 3, "inconsistent_criterion", "the kind of 't' changes"),
    "two units": (AMOUNTS + "b,t,,1,s\n", 3, "inconsistent_criterion", "from 'ms' (line 2) to 's'. Convert"),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_reports_code_and_line_without_quoting_values(cli, name):
    text, line, code, cause = REFUSALS[name]
    result = cli("scores import --json", write_file("f.txt", text))
    assert (result.code, result.error_code) == (2, code)
    assert f"f.txt, line {line}: " in result.err
    assert cause in result.err
    assert "SECRET" not in result.err
    assert not Path(".oloproof").exists()


def test_distinguishes_rows_whose_cells_are_swapped():
    rows = {"case_id": ["a", "b"], "trial": ["b", "a"], "criterion": "m", "passed": True}
    assert read_frames(pl.DataFrame(rows)).cases == 2
    with pytest.raises(InputError) as raised:
        read_frames(pl.DataFrame(rows | {"judge": ["x", None], "judge_version": [None, "x"]}))
    assert raised.value.code == "inconsistent_criterion"


def test_rejects_id_slice_only_past_thresholds():
    def build_frame(values):
        return pl.read_csv(io.StringIO(build_sliced_csv(values)))

    assert read_frames(build_frame(range(19))).cases == 19
    assert read_frames(build_frame(min(index, 10) for index in range(20))).cases == 20
    with pytest.raises(InputError, match="20 of the 20 cases") as raised:
        read_frames(build_frame(range(20)), build_frame(range(20)).with_columns(criterion=pl.lit("n")))
    assert raised.value.code == "slice_holds_content"
