"""Sheets and label imports. All labels here are simulated."""

import re
from pathlib import Path

import pytest

import oloproof
from tests.judges.simulated_labels import capture_error
from tests.support import fill_sheet, read_rows, write_file, write_rows, write_score_file

REFORMATTABLE_IDS = [
    "007",
    "7",
    "1e5",
    "=1+1",
    "-5",
    "@home",
    "2024-01-02",
    "TRUE",
    "'q",
    "a;=b",
    "café",
    "12345678901234567",
]
REFORMATTED_IDS = {
    "007": "7",
    "1e5": "1.00E+05",
    "=1+1": "2",
    "2024-01-02": "01/02/24",
    "12345678901234567": "1.23E+16",
}


def export_rows(cli, *runs, sample=10, out="sheet.csv"):
    result = cli(f"labels export {' '.join(runs)} --criterion m --sample {sample} --out {out}")
    assert result.code == 0, result.err
    return read_rows(out)


def query_labels(cli):
    return {row["case_id"]: row["value"] for row in cli("query --format json", "FROM labels").json}


@pytest.fixture
def imported_run(cli):
    cli("scores import", write_score_file("a.csv", [1, 0] * 20))


def test_the_draw_is_blind_repeatable_and_extendable(cli, imported_run):
    cli("scores import", write_score_file("b.csv", {f"c{index}": 0 for index in range(40, 0, -1)}))
    drawn_ids = [row["case_id"] for row in export_rows(cli, "a")]
    assert drawn_ids == [row["case_id"] for row in export_rows(cli, "b", sample=25)][:10]
    assert drawn_ids != sorted(drawn_ids)
    two_run_rows = export_rows(cli, "a", "b")
    assert [row["case_id"] for row in two_run_rows[::2]] == [row["case_id"] for row in two_run_rows[1::2]] == drawn_ids
    assert {row["passed"] for row in two_run_rows} == {""}
    assert drawn_ids != [row["case_id"] for row in export_rows(cli, "a --seed 1")]


def test_export_never_overwrites_labels(cli, imported_run):
    export_rows(cli, "a")
    before = Path(fill_sheet("sheet.csv", lambda row: "pass")).read_bytes()
    for out in ("sheet.csv", "a.csv"):
        assert cli("labels export a --criterion m --sample 20 --out", out).code == 2
    assert Path("sheet.csv").read_bytes() == before


@pytest.mark.parametrize("keeps_apostrophes", [True, False])
def test_a_spreadsheet_round_trip(cli, keeps_apostrophes):
    truth = {case: index % 2 for index, case in enumerate(REFORMATTABLE_IDS)}
    cli("scores import", write_score_file("a.csv", truth))
    rows = export_rows(cli, "a", sample=99)
    assert not any(re.match(r"[=+\-@]", cell) for row in rows for cell in row.values())
    for row in rows:
        case = row["case_id"].removeprefix("'")
        row |= {"passed": "PASS" if truth[case] else "Fail", "notes": "SECRET, with\na break"}
        row["case_id"] = row["case_id"] if keeps_apostrophes else REFORMATTED_IDS.get(case, case)
    rows.sort(key=lambda row: row["case_id"])
    write_rows("back.csv", [list(rows[0]), *(row.values() for row in rows)])
    write_file("back.csv", b"\xef\xbb\xbf" + Path("back.csv").read_bytes().replace(b"\n", b"\r\n"))
    cli("scores import a.csv --store elsewhere")
    assert cli("labels import back.csv --store elsewhere").code == cli("labels import back.csv").code == 0
    assert query_labels(cli) == truth
    assert "SECRET" not in cli("query", "FROM read_parquet('.oloproof/labels/*.parquet')").out


@pytest.mark.parametrize(
    ("column", "value", "code"),
    [
        ("passed", "maybe", "invalid_verdict"),
        ("case_id", "c999", "sheet_edited"),
        ("draw", "", "sheet_edited"),
        ("run_id", "run_0000", "unknown_run"),
        ("criterion", "n", "unknown_criterion"),
    ],
)
def test_a_bad_sheet_is_refused_whole(cli, imported_run, column, value, code):
    rows = [row | {"passed": "pass"} for row in export_rows(cli, "a")]
    rows[3][column] = value
    result = cli("labels import", write_rows("sheet.csv", [list(rows[0]), *(row.values() for row in rows)]))
    assert (result.code, "sheet.csv, line 5" in result.err) == (2, True), result.err
    assert capture_error(oloproof.import_labels, "sheet.csv").code == code
    assert query_labels(cli) == {}


@pytest.mark.parametrize(
    ("labels", "code", "message_pattern"),
    [
        ("case_id,criterion,passed\nc1,m,pass\nc1,m,fail\n", "conflicting_labels", "line 3: .*'c1'.* line 2"),
        ("case_id,criterion,passed\nc99,m,pass\n", "unknown_case", "line 2: .*'c99'"),
        ("case_id,criterion,score\nc1,m,1\n", "label_kind_mismatch", "line 2: "),
        ("case_id,criterion,passed\nc1,m,\n", "no_labels", "l.csv: "),
        ("case_id,criterion,passed\n,,\n", "no_labels", "l.csv: "),
    ],
)
def test_bad_labels_made_elsewhere(cli, imported_run, labels, code, message_pattern):
    result = cli("labels import --run a", write_file("l.csv", labels))
    assert (result.code, bool(re.search(message_pattern, result.err))) == (2, True), result.err
    assert capture_error(oloproof.import_labels, "l.csv", run="a").code == code


def test_importing_twice_counts_once_and_a_correction_wins(cli, imported_run):
    export_rows(cli, "a")
    for verdict, new_count, value in (("pass", 10, 1), ("pass", 0, 1), ("fail", 10, 0), ("pass", 10, 1)):
        fill_sheet("sheet.csv", lambda _, label=verdict: label)
        assert f"Stored {new_count} new labels" in cli("labels import sheet.csv --by x").out
        assert list(query_labels(cli).values()) == [value] * 10


def test_chosen_labels_measure_a_judge_only_when_vouched_for(cli, imported_run):
    write_file("l.csv", "case_id,criterion,passed\nc1,m,pass\nc2,m,fail\n")
    assert capture_error(oloproof.import_labels, "l.csv").code == "missing_option"
    assert "do not measure a judge" in cli("labels import l.csv --run a").out
    assert cli("evaluators validate m --by x --json").error_code == "no_blind_labels"
    cli("labels import l.csv --run a --random-sample")
    assert cli("evaluators validate m --by x --json").json["labelled"] == 2


def test_a_criterion_with_a_control_character_comes_back_from_its_sheet(cli):
    cli("scores import", write_score_file("a.csv", [1, 0], criterion="m\x1b"))
    cli("labels export a --out s.csv --criterion", "m\x1b")
    assert "Stored 2 new labels" in cli("labels import", fill_sheet("s.csv", lambda _: "pass")).out
