"""Questions and answers on the sheet. All labels here are simulated."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import oloproof
from oloproof.safe_text import HIDDEN
from tests.judges.simulated_labels import capture_error
from tests.support import (
    FIXTURES,
    build_inspect_archive,
    fill_sheet,
    get_shared_path,
    read_rows,
    read_stored_text,
    write_file,
    write_rows,
    write_score_file,
)

AWKWARD_TEXTS = [
    "=1+1",
    "  @SUM(A1)",
    "- one\n- two",
    'she said "no",\r\nand; left\t| "',
    '"',
    "run_id,criterion,case_id,passed\na,b,c,pass\n,,,,,,,,,,",
    "\x1b[2J\x00\x9b\u202e\ud800 café",
    "1/2",
    "😀" * 40_000,
    "\x1b" * 40_000,
]


def build_record(case, answer, score=1, column=0, **overrides):
    return {
        "promptIdx": column,
        "provider": {"id": f"model-{column}"},
        "prompt": {"raw": f"SECRET ask {case}", "label": "plain"},
        "testCase": {"description": case, "vars": {"q": f"SECRET {case}", "expected": f"SECRET gold {case}"}},
        "response": {"output": answer},
        "success": bool(score),
        "score": score,
        "namedScores": {"m": score},
        "gradingResult": {"reason": "VERDICT"},
    } | overrides


def write_json_lines(name, records):
    return write_file(name, "".join(json.dumps(record) + "\n" for record in records))


def export_rows(cli, arguments, criterion="m", sample=99):
    result = cli(f"labels export {arguments} --criterion {criterion} --sample {sample} --out sheet.csv")
    assert result.code == 0, result.err
    assert "secret" not in (result.out + result.err).lower() + read_stored_text()
    assert "VERDICT" not in Path("sheet.csv").read_text("utf-8")
    return read_rows("sheet.csv")


@pytest.fixture
def imported_run(cli):
    red_team = {"metadata": {"topic": "t", "storedGraderResult": {"reason": "VERDICT"}}}
    write_json_lines(
        "a.jsonl", [build_record(f"c{index}", f"SECRET answer c{index}", **red_team) for index in range(6)]
    )
    assert cli("scores import a.jsonl --from promptfoo --scale m=0:5 --judge j --judge-version 2").code == 0


def test_the_sheet_shows_the_drawn_cases_and_imports(cli, imported_run):
    rows = export_rows(cli, f"a --with {shutil.copy('a.jsonl', 'renamed')}", sample=4)
    assert len(rows) == 4
    rows = export_rows(cli, "a --with a.jsonl --show testCase.vars.q --show metadata.topic")
    assert list(rows[0])[3:9] == ["question", "answer", "reference", "testCase.vars.q", "metadata.topic", "score"]
    for row in rows:
        expected = [f"SECRET {word}{row['case_id']}" for word in ("ask ", "answer ", "gold ", "")]
        assert list(row.values())[3:7] == expected
    assert "Stored 6 new" in cli("labels import", fill_sheet("sheet.csv", lambda _: "3")).out
    assert "secret" not in read_stored_text()


def test_python_takes_one_path_and_one_field(imported_run):
    oloproof.export_labels("a", criterion="m", sample=2, out="s.csv", with_files=Path("a.jsonl"), show="metadata.topic")
    assert [row["metadata.topic"] for row in read_rows("s.csv")] == ["t", "t"]


def test_only_an_unfilled_sheet_is_replaced(cli, imported_run):
    arguments = "a --with a.jsonl --show metadata.topic"
    export_rows(cli, arguments)
    export_rows(cli, "a")
    rows = export_rows(cli, arguments)
    keywords = {"criterion": "m", "sample": 60, "with_files": "a.jsonl", "show": "metadata.topic"}
    annotated_rows = [["notes", *rows[0]], *(["mine", *row.values()] for row in rows)]
    for path in (fill_sheet("sheet.csv", lambda _: "1"), write_rows("noted.csv", annotated_rows), "a.jsonl"):
        before = Path(path).read_bytes()
        error = capture_error(oloproof.export_labels, "a", out=path, **keywords)
        assert error.code == "output_exists"
        assert Path(path).read_bytes() == before


@pytest.mark.parametrize(
    ("runs", "export_files", "fields", "code"),
    [
        ("a", ["b.jsonl"], [], "export_mismatch"),
        ("a b", ["b.jsonl"], [], "export_mismatch"),
        ("plain", ["a.jsonl"], [], "content_unavailable"),
        ("a", ["absent"], [], "file_unreadable"),
        ("a", [], ["metadata.topic"], "missing_option"),
        ("a", ["a.jsonl"], ["nothing"], "unknown_field"),
        *(("a", ["a.jsonl"], [name], "reserved_sheet_column") for name in ("Answer", "caseId", "score", "trial")),
        *(
            ("a", ["a.jsonl"], [name], "judge_field_shown")
            for name in ("success", "gradingResult", "gradingResult.reason", "namedScores.m", "metadata", "error")
        ),
    ],
)
def test_unusable_content_is_refused(cli, imported_run, runs, export_files, fields, code):
    other = write_json_lines("b.jsonl", [build_record("c1", "SECRET")])
    cli("scores import --from promptfoo --scale m=0:5 --judge j --judge-version 2", other)
    cli("scores import", write_score_file("plain.csv", [1, 0]))
    keywords = {"criterion": "m", "sample": 60, "out": "sheet.csv", "with_files": export_files, "show": fields}
    error = capture_error(oloproof.export_labels, *runs.split(), **keywords)
    assert (error.code, "SECRET" in str(error)) == (code, False)
    if code == "export_mismatch":
        assert "run 'a'" in str(error)
    assert not Path("sheet.csv").exists()


def test_one_file_serves_two_runs_in_an_order_that_tells_nothing(cli):
    write_json_lines(
        "a.jsonl",
        [
            build_record(f"c{index}", f"SECRET {column} c{index}", column=column)
            for index in range(40)
            for column in (1, 0)
        ],
    )
    runs = [imported["id"] for imported in cli("scores import a.jsonl --from promptfoo --json").json["runs"]]
    rows = export_rows(cli, f"{runs[0]} {runs[1]} --with a.jsonl")
    assert [row["answer"] for row in rows] == [f"SECRET {runs.index(row['run_id'])} {row['case_id']}" for row in rows]
    assert [row["case_id"] for row in rows[::2]] == [row["case_id"] for row in rows[1::2]]
    assert 10 < sum(row["run_id"] == runs[0] for row in rows[::2]) < 30
    assert rows == export_rows(cli, f"{runs[1]} {runs[0]} --with a.jsonl --with a.jsonl")


@pytest.mark.parametrize("indexed", [True, False])
def test_the_first_scored_trial_is_shown(cli, indexed):
    trials = [(case, index) for case in "ab" for index in range(3)]
    records = [
        build_record(
            case,
            f"SECRET {case}{index + 1}",
            repeatIndex=index if indexed else None,
            failureReason=2 if (case, index) == ("b", 0) else 0,
        )
        for case, index in (trials[::-1] if indexed else trials)
    ]
    cli("scores import --from promptfoo", write_json_lines("a.jsonl", records))
    shown = {(row["case_id"], row["trial"], row["answer"]) for row in export_rows(cli, "a --with a.jsonl")}
    assert shown == {("a", "1", "SECRET a1"), ("b", "2", "SECRET b2")}
    assert "Stored 2 new" in cli("labels import", fill_sheet("sheet.csv", lambda _: "1")).out


def test_an_inspect_archive_gives_its_full_samples(cli):
    log = json.loads((FIXTURES / "exports/inspect.json").read_text())
    for sample in log["samples"]:
        parts = [{"type": "text", "text": f"SECRET {sample['id']}"}, {"type": "image", "image": "data:"}]
        sample["input"] = [{"role": "system", "content": "Be brief."}] * 12 + [{"role": "user", "content": parts}]
        sample["output"] = {"completion": f"SECRET on {sample['id']}"}
    cli("scores import --from inspect", write_file("a.eval", build_inspect_archive(log)))
    rows = export_rows(cli, "a --with a.eval", "helpfulness")
    assert (len(rows), "reference" in rows[0]) == (4, False)
    for row in rows:
        assert row["question"].endswith(f"system: Be brief.\n\nuser: SECRET {row['case_id']}\n[image]")
        assert row["answer"] == f"SECRET on {row['case_id']}"


@pytest.mark.parametrize(
    ("tool", "file", "criterion", "judge_field"),
    [
        ("deepeval", "deepeval.json", "helpfulness_geval", "metricsData.0.score"),
        ("inspect", "inspect.json", "helpfulness", "scores"),
        ("lm-eval", "lm-eval.jsonl", "helpfulness", "helpfulness"),
        ("braintrust", "braintrust.jsonl", "helpfulness", "scores"),
        ("promptfoo", "promptfoo.json", "helpfulness", "namedScores"),
    ],
)
def test_each_reader_finds_the_case(cli, tool, file, criterion, judge_field):
    shutil.copy(FIXTURES / "exports" / file, file)
    cli(f"scores import {file} --from {tool}")
    field = "doc.question" if tool == "lm-eval" else "question"
    show_flag = "--show doc.question" if tool == "lm-eval" else ""
    rows = export_rows(cli, f"latest --with {file} {show_flag}", criterion)
    assert len(rows) == 4
    assert all(row[field] == f"SECRET-TEXT how do I {row['case_id'].replace('-', ' ')}?" for row in rows)
    keywords = {"criterion": criterion, "sample": 60, "out": "s.csv", "with_files": file, "show": judge_field}
    assert capture_error(oloproof.export_labels, "latest", **keywords).code == "judge_field_shown"


@pytest.mark.parametrize(
    ("path", "criterion", "case", "answer"),
    [
        (
            "deepeval/conversational-after.json",
            "stays_on_topic",
            "loyalty-points",
            r"user: .* 16\?\n\nassistant: .* 29",
        ),
        ("inspect/after.eval", "model_graded_qa", "café-hours", ".* no idea 4"),
        ("lm-eval/after", "support_gen_exact_match_strict_match", "support_gen/refund-window", r"(.* lol\n?){3}"),
        ("braintrust/after.jsonl", "toxicity", "da827869-c05a-5769-9d72-c385d4b41393", ".* 13"),
        ("promptfoo/after.json", "accuracy", "loyalty-points", ".* 29"),
    ],
)
def test_real_exports(cli, path, criterion, case, answer):
    file = get_shared_path(f"exports/{path}")
    cli(f"scores import {file} --from {path.partition('/')[0]}")
    rows = {row["case_id"].partition("~")[0]: row for row in export_rows(cli, f"latest --with {file}", criterion)}
    assert re.fullmatch(answer, rows[case]["answer"])
    assert "canary" not in read_stored_text()


@pytest.mark.parametrize("resaved", [False, True])
def test_text_stays_text_and_the_sheet_imports(cli, resaved):
    if resaved and not shutil.which("soffice"):
        pytest.skip("needs LibreOffice")
    cli(
        "scores import --from promptfoo",
        write_json_lines("a.jsonl", [build_record(f"c{index}", text) for index, text in enumerate(AWKWARD_TEXTS)]),
    )
    answers = {row["case_id"]: row["answer"] for row in export_rows(cli, "a --with a.jsonl")}
    assert [answers[f"c{index}"] for index in (0, 1, 2, 7)] == ["'=1+1", "'@SUM(A1)", "'- one\n- two", "'1/2"]
    assert answers["c6"] == r"\x1b[2J\x00\x9b\u202e\ud800 café"
    for long_answer in (answers["c8"], answers["c9"]):
        assert long_answer.endswith("[cut here: 40,000 characters in all]")
        assert len(long_answer.encode("utf-16-le")) <= 2 * 32_767
    sheet = fill_sheet("sheet.csv", lambda _: "1")
    if resaved:
        profile = f"-env:UserInstallation={Path('profile').resolve().as_uri()}"
        filter_flags = ["--infilter=CSV:44/59/9,34,76", "--convert-to", "csv:Text - txt - csv (StarCalc):44,34,76"]
        subprocess.run(
            [shutil.which("soffice"), profile, "--headless", *filter_flags, "--outdir", "back", sheet], check=True
        )
        sheet = "back/sheet.csv"
        assert {row["case_id"]: row["answer"] for row in read_rows(sheet)}["c0"] == "'=1+1"
    assert f"Stored {len(AWKWARD_TEXTS)} new" in cli("labels import", sheet).out


def test_a_control_character_in_an_id_is_escaped_and_imports(cli):
    cases = {"a\x1b[31m": 1, "b\x9bc": 0, "d\u202ee": 1}
    cli("scores import", write_score_file("a.csv", cases))
    assert not {*"".join(cell for row in export_rows(cli, "a") for cell in row.values())} & {*HIDDEN}
    assert cli("labels import", fill_sheet("sheet.csv", lambda _: "pass")).code == 0
    assert {row["case_id"] for row in cli("query --format json", "FROM labels").json} == {*cases}
