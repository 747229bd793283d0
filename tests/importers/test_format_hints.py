"""Without --from, a tool's export is detected, and any other table is refused with the command that reads it."""

import shlex
import shutil

import polars as pl
import pytest
import xlsxwriter

import oloproof
from tests.support import FIXTURES, get_shared_path, write_file

FILES = {
    "azure-ai-evaluation": ["json"],
    "langsmith": ["csv"],
    "mlflow": ["csv", "parquet"],
    "phoenix-evals": ["csv", "jsonl"],
    "pydantic-evals": ["json"],
    "ragas": ["csv"],
    "ragas-experiment": ["csv", "jsonl"],
    "spreadsheet": ["xlsx"],
}
TABLE = "id,question,tone\na,Which criterion is it?,0.5\nb,And why?,1\n"


def parse_suggested_command(rejected):
    assert rejected.code == 2
    program, *arguments = shlex.split(rejected.err.splitlines()[-1])
    assert program == "oloproof", rejected.err
    return arguments


@pytest.mark.parametrize(
    ("directory", "suffix"), [(directory, suffix) for directory in FILES for suffix in FILES[directory]]
)
def test_reads_each_tool_table(cli, directory, suffix):
    files = [get_shared_path(f"tables/{directory}/{side}.{suffix}") for side in ("before", "after")]
    result = first_result = cli("scores import", *files)
    if directory in ("ragas-experiment", "spreadsheet"):
        result = cli(*parse_suggested_command(first_result))
    assert result.code == 0, result.err
    assert "helpfulness" in result.out
    assert "CANARY" not in first_result.err + result.out + result.err


@pytest.mark.parametrize("path", sorted((FIXTURES / "exports").iterdir()), ids=lambda path: path.name)
def test_detects_each_export(cli, path):
    detected = cli("scores import --json", shutil.copy(path, "results"))
    assert detected.metrics == cli("scores import --json results --from", path.stem).metrics


def test_suggested_command_keeps_files_and_flags(cli):
    flags, files = (
        ["--tag", "note=a b", "--store", "my $store"],
        [write_file("it's.csv", TABLE), write_file("-b.csv", TABLE + "\n")],
    )
    arguments = parse_suggested_command(cli("scores import", *flags, "--", *files))
    assert arguments == ["scores", "import", *flags, "--from", "table", "--", *files]
    assert cli(*arguments).code == 0


def test_reads_table_if_options_need_one(cli):
    path = write_file("t.csv", TABLE.replace("0.5", "4"))
    assert cli("scores import --scale tone=1:5 --input question --json", path).metrics["tone"]["estimate"] == 2.5


def test_suggests_sheet_for_workbook_with_two_tables(cli):
    with xlsxwriter.Workbook("b.xlsx") as book:
        for name in ("Old", "New"):
            pl.read_csv(TABLE.encode()).write_excel(book, name)
    *arguments, name = parse_suggested_command(cli(*parse_suggested_command(cli("scores import b.xlsx"))))
    assert (arguments[-1], name) == ("--sheet", "NAME")
    assert cli(*arguments, "New").code == 0


def test_reports_flags_in_python_error():
    with pytest.raises(oloproof.InputError, match="Import it with --from table") as raised:
        oloproof.import_scores(write_file("t.csv", TABLE))
    assert raised.value.code == "foreign_format"


@pytest.mark.parametrize(
    "text",
    [
        "case_id,Criterion,passed,answer\nc1,m,true,x\n",
        '{"case_id": "c1", "criterion": "m", "passed": true, "answer": "x"}\n',
    ],
)
def test_treats_score_file_with_extra_column_as_score_file(cli, text):
    rejected = cli("scores import --json", write_file("s", text))
    assert rejected.error_code == "unknown_column"
    assert "'answer' is not allowed" in rejected.err
    assert "--from" not in rejected.err
