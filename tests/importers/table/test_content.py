"""`labels export --with` on tables."""

import re

import pytest

from tests.support import get_shared_path, read_rows, write_file

TOOLS = {
    "azure-ai-evaluation/after.json": ("azure", "outputs.helpfulness.helpfulness_reason"),
    "langsmith/after.csv": ("langsmith", "feedback.resolved"),
    "mlflow/after.csv": ("mlflow", "helpfulness/rationale"),
    "mlflow/after.parquet": ("mlflow", "resolved/value"),
    "phoenix-evals/after.csv": ("phoenix", "helpfulness_score.explanation"),
    "pydantic-evals/after.json": ("pydantic-evals", "scores"),
    "ragas/after.csv": ("ragas", "resolved"),
    "ragas-experiment/after.jsonl": ("table", "resolved"),
    "spreadsheet/after.xlsx": ("table", "Notes"),
}
CUSTOM_TABLE = (
    "id,Prompt,Model answer,answer,doc,tone,tone_why,length,judge\n"
    'a,Why?,"{""b"": 1}",Because,"{""page"": ""one"", ""tone"": 1}",0.5,SECRET,0.2,SECRET\n'
    'b,How?,[so],Thus,"{""page"": ""two"", ""tone"": 0}",1,SECRET,0.4,SECRET\n'
)


def export_sheet(cli, path, criterion, *flags):
    return cli("labels export latest --sample 24 --out sheet.csv --criterion", criterion, "--with", path, *flags)


@pytest.mark.parametrize("name", TOOLS)
def test_exports_question_and_answer_without_reason(cli, name):
    path, (tool, judge_field) = get_shared_path(f"tables/{name}"), TOOLS[name]
    assert cli("scores import", path, "--from", tool).code == 0
    assert "must not see" in export_sheet(cli, path, "helpfulness", "--show", judge_field).err
    result = export_sheet(cli, path, "helpfulness")
    assert result.code == 0, result.err
    rows = read_rows("sheet.csv")
    assert "explanation" not in str(rows)
    answered = [row for row in rows if "CANARY" in row["answer"]]
    assert len(answered) >= 22
    for row in answered:
        number = re.search(r"question (\d+)", row["question"])[1]
        assert re.search(rf"answer {number}\b", row["answer"])
        assert tool == "ragas" or tool == "langsmith" or row["case_id"] == f"sup-{number:0>3}"


def test_finds_usual_columns_and_keeps_answers_verbatim(cli):
    cli("scores import", write_file("t.csv", CUSTOM_TABLE), "--from", "table", "--metric", "tone")
    for field in ("tone", "tone_why", "length", "judge", "doc", "doc.tone"):
        assert "must not see" in export_sheet(cli, "t.csv", "tone", "--show", field).err
    assert export_sheet(cli, "t.csv", "tone", "--show", "doc.page").code == 0
    content_by_case = {
        row["case_id"]: (row["question"], row["answer"], row["doc.page"]) for row in read_rows("sheet.csv")
    }
    assert content_by_case == {"a": ("Why?", '{"b": 1}', "one"), "b": ("How?", "[so]", "two")}
