"""Tables that users write themselves: nested scores, status words, judge columns, answers, counts and durations."""

import json
from datetime import timedelta
from pathlib import Path

import pytest
import xlsxwriter

import oloproof
from oloproof.errors import InputError
from oloproof.importers.detection import detect_format
from oloproof.ingest.options import AmbiguousInputError
from oloproof.io.excel import read_sheet
from oloproof.io.source import open_source
from oloproof.model.criterion import CriterionKind, Declaration
from tests.importers.table.test_schema import get_property, get_values, list_criteria, read_export, select_rows

OK_DECLARATION = Declaration("ok", CriterionKind.PASS_FAIL)


def test_reads_nested_scores_but_not_nested_content():
    objects = {
        "evaluation": {"correct": True, "tone": {"score": 0.5}, "response": {"urgent": True}},
        "output": {"urgent": True},
        "metadata": {"priority": 3},
    }
    export = read_export({name: [json.dumps(value)] for name, value in objects.items()})
    assert [get_values(export, name) for name in sorted(list_criteria(export))] == [[1], [0.5]]


@pytest.mark.parametrize("key", ["error", "status"])
def test_reads_score_beside_nested_failure_as_missing(key):
    cells = [json.dumps({"m": 1, key: "ok"}), json.dumps({"m": 0, key: "timeout"})]
    export = read_export({"evaluation": cells})
    assert [get_values(export, name) for name in list_criteria(export)] == [[1, None]]


@pytest.mark.parametrize("word", ["mismatch", "WRONG", "degraded"])
def test_reads_unknown_status_as_missing(word):
    export = read_export({"status": ["ok", word]}, declarations=[OK_DECLARATION])
    assert get_values(export, "ok") == [1, None]


def test_does_not_read_geographic_state_as_status():
    assert get_values(read_export({"state": ["CA", "NY"]}, declarations=[OK_DECLARATION]), "ok") == [1, 1]


def test_rejects_header_scale_that_contradicts_declaration():
    with pytest.raises(InputError, match="scale 1 to 10"):
        read_export({"Accuracy (1-10)": [4]}, declarations=[Declaration("accuracy", CriterionKind.SCORE, (1, 5))])


@pytest.mark.parametrize(
    ("name", "original", "resaved", "edited"),
    [
        ("rubric", "Cites a source", "Cites  a source ", "Anything goes"),
        ("m_rubric", "Cites a source", "Cites a source", "Anything goes"),
        ("threshold", "0.8", "0.80", "0.2"),
        ("judge_version", "v1", "v1", "v2"),
        ("judge_model", "small", "small", "large"),
        ("max_score", "5", "5.0", "10"),
    ],
)
def test_identifies_judge_by_its_columns(name, original, resaved, edited):
    def get_judge(cell):
        export = read_export({"m": [1, 0, 1], name: [cell] * 3})
        assert list_criteria(export) == {"m"}
        return get_property(export, "m", "judge"), get_property(export, "m", "judge_version")

    assert get_judge(original) == get_judge(resaved) != get_judge(edited)


def test_proposes_scale_from_max_score():
    export = read_export({"m": [4, 5], "max_score": [10, 10]}, is_proposal=True)
    assert float(get_property(export, "m", "score_max")) == 10


@pytest.mark.parametrize(
    ("name", "original", "edited"), [("target", "Paris", "Rome"), ("label", "spam", "ham"), ("gold", "yes", "no")]
)
def test_digests_answer_key(name, original, edited):
    digests = [get_property(read_export({name: [cell]}), "ok", "reference_digest") for cell in (original, edited)]
    assert digests[0] != digests[1]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["safe", "UNSAFE"], [1, 0]),
        (["CORRECT", "PARTIALLY_CORRECT", "INCORRECT"], [1, 0.5, 0]),
        (["relevant", "not relevant"], [1, 0]),
    ],
)
def test_reads_common_verdict_words(cells, values):
    assert get_values(read_export({"m": cells}), "m") == values


@pytest.mark.parametrize("name", ["verdict", "quality_level", "status"])
def test_rejects_unknown_grades_with_working_hint(name):
    columns = {name: ["Gold", "tin foil"] * 2}
    with pytest.raises(AmbiguousInputError) as error:
        read_export(columns, is_proposal=True)
    assert list(error.value.flags) == ["--value", "gold=NUMBER", "--value", "tin foil=NUMBER"]
    assert get_values(read_export(columns, values={"gold": 1, "tin foil": 0}), name) == [1, 0, 1, 0]
    assert read_export(columns, ignore=[name]).frame.height == 4


def test_proposes_empty_column_only_if_named_like_metric():
    assert list_criteria(read_export({"reviewer": [None], "accuracy": [None]}, is_proposal=True)) == {"accuracy"}
    assert read_export({"reviewer": [0.5]}, declarations=[OK_DECLARATION]).undeclared == ("reviewer",)


def test_reads_failure_with_reason_as_failure():
    errors = ["expected 500 got 5", "AssertionError: no tool call", "Request timed out", "judge gave no reply", None]
    export = read_export({"passed": [False] * 4 + [True], "error": errors})
    assert get_values(export, "passed") == [0, 0, None, None, 1]


def test_proposes_counts_as_amounts_and_omits_identifiers():
    export = read_export({"retries": [0, 0], "attempts": [1, 1], "pr": [0, 0], "build": [1041] * 2}, is_proposal=True)
    assert list_criteria(export) == {"retries", "attempts"}
    assert select_rows(export, "attempts")["amount"].to_list() == [1, 1]


@pytest.mark.parametrize(
    "columns",
    [
        {"gold": ["yes", "no"], "prediction": ["no", "no"]},
        {"expected": [True, False], "answer": [True, True]},
        {"got": [7, 14], "output": [0, 1]},
    ],
)
def test_omits_answers_and_answer_keys(columns):
    assert list_criteria(read_export(columns, is_proposal=True)) == set()


def test_marks_scale_of_all_ones_as_assumed():
    traits = read_export({"rating": [1, 1], "m": [0, 1]}, is_proposal=True).traits
    assert [name for name in traits if "assumed_scale" in traits[name]] == ["rating"]


def test_accepts_slice_value_with_final_period():
    export = read_export({"topic": ["billing", "Misc."]}, slices=["topic"])
    assert export.frame["slice_topic"].to_list() == ["billing", "Misc"]


@pytest.mark.parametrize(
    ("text", "criterion"),
    [
        ("id,result\na,correct\nb,partial\n", "result"),
        ("id,status,latency_ms\na,success,100\nb,failure,90\n", "status"),
        ('{"id": "a", "eval": {"faith": 0.9}}\n{"id": "b", "eval": {"faith": 0.1}}\n', "faith"),
        ('[{"id": "a", "result": {"correct": true}}, {"id": "b", "result": {"correct": false}}]', "correct"),
        ('{"doc_id": "a", "correct": true}\n{"doc_id": "b", "correct": false}\n', "correct"),
    ],
)
def test_sets_up_table_without_format(tmp_path, monkeypatch, text, criterion):
    monkeypatch.chdir(tmp_path)
    Path("results").write_text(text)
    assert detect_format("results") == "table"
    oloproof.setup("results")
    assert f"{criterion}: {{kind:" in Path("oloproof.yaml").read_text()


def test_proposes_workbook_durations_and_merged_groups(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with xlsxwriter.Workbook("results.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, ["id", "ok", "wait", "total", "pause", "conversation"])
        for row in (1, 2):
            sheet.write_row(row, 0, [f"c{row}", True])
            sheet.write(row, 2, timedelta(seconds=65), workbook.add_format({"num_format": "mm:ss"}))
            sheet.write(row, 3, timedelta(seconds=3700), workbook.add_format({"num_format": "h:mm:ss"}))
            sheet.write(row, 4, 0.5, workbook.add_format({"num_format": '0.0" s"'}))
        sheet.merge_range(1, 5, 2, 5, "chat1")
    oloproof.setup("results.xlsx")
    project_text = Path("oloproof.yaml").read_text()
    assert (project_text.count("unit: s"), "group: conversation" in project_text) == (3, True)
    with open_source(Path("results.xlsx")) as source:
        assert read_sheet(source, None).rows.select("wait", "total", "pause").row(0) == ("65 s", "3700 s", "0.5 s")
