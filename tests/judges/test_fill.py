"""Labelling a sheet in the terminal. All labels here are simulated."""

import csv
import os
import select
import subprocess
import time
from pathlib import Path

import pytest

import oloproof
from tests.judges.simulated_labels import capture_error
from tests.support import COMMAND, read_rows, run_process, write_file, write_rows, write_score_file


def export_sheet(*runs, size=4, scale=None, **content):
    """Write `sheet.csv`, and return its rows. Each of `content` is a column, given as a template for the row."""
    runs = runs or ("a",)
    oloproof.import_scores(
        *(write_score_file(f"{run}.csv", [1] * (40 + index), scale=scale) for index, run in enumerate(runs))
    )
    oloproof.export_labels(*runs, criterion="m", sample=size, out="sheet.csv")
    return save_rows(
        [row | {name: text.format(**row) for name, text in content.items()} for row in read_rows("sheet.csv")]
    )


def save_rows(rows):
    write_rows("sheet.csv", [list(rows[0]), *(row.values() for row in rows)])
    return rows


def read_column(column="passed"):
    return [row[column] for row in read_rows("sheet.csv")]


def fill_with_responses(*responses, by="ann", **options):
    """Fill `sheet.csv` with `responses`, then quit. Return the result and the prompts."""
    remaining_responses, prompts = iter(responses), []

    def provide_label(prompt):
        prompts.append(prompt)
        return next(remaining_responses, "quit")

    return oloproof.fill_labels("sheet.csv", by=by, ask=provide_label, **options), prompts


def run_in_terminal(*keys):
    """Run `labels fill` in a terminal of 24 lines, type each of `keys`, and return the exit code and the screen."""
    termios = pytest.importorskip("termios")
    controller, terminal = os.openpty()
    environment = os.environ | {"LINES": "24", "COLUMNS": "80", "TERM": "xterm"}
    command = [*COMMAND, "labels", "fill", "sheet.csv", "--by", "ann"]
    child = subprocess.Popen(command, stdin=terminal, stdout=terminal, stderr=terminal, env=environment)
    screen, deadline = bytearray(), time.monotonic() + 60

    def wait_until(condition):
        while (readable := select.select([controller], [], [], 0.01)[0]) or not condition():
            assert time.monotonic() < deadline, screen
            screen.extend(os.read(controller, 1 << 16) if readable else b"")

    def is_ready_for_input():
        return b"then Enter" in screen or not termios.tcgetattr(terminal)[3] & termios.ICANON

    try:
        for index, key in enumerate(keys):
            wait_until(lambda index=index: screen.count(b"q quit > ") > index and is_ready_for_input())
            os.write(controller, key.encode())
        wait_until(lambda: child.poll() is not None)
        assert termios.tcgetattr(terminal)[3] & termios.ECHO
    finally:
        child.kill()
        os.close(controller)
        os.close(terminal)
    return child.returncode, screen.decode()


def test_keys_ctrl_c_and_resuming(cli):
    export_sheet(answer="\x1b]0;title\x07[bold]said\u202e {case_id}", reference="'=1+1")
    code, screen = run_in_terminal("p", "x", "\x1b[B", "b", "F", "s", "p", "\x03")
    assert (code, read_column(), read_column("labelled_by")) == (130, ["fail", "", "pass", ""], ["ann", "", "ann", ""])
    assert r"\x1b]0;title\x07[bold]said\u202e" in screen
    assert "  =1+1" in screen
    assert "Your label: pass" in screen
    assert "Next: oloproof labels fill sheet.csv --by ann" in screen
    code, screen = run_in_terminal("p", "f")
    assert (code, read_column()) == (0, ["fail", "pass", "pass", "fail"])
    assert "2 of 4 labelled" in screen
    assert screen.endswith("Next: oloproof labels import sheet.csv\r\n")
    assert "Stored 4 new labels" in cli("labels import sheet.csv").out


@pytest.mark.parametrize(
    ("scale", "keys", "labels"),
    [
        ((1, 10), ["0", "3", "\x04"], ["10", "3"]),
        ((0, 4), ["5", "0", "4", "q"], ["0", "4"]),
        ((0, 1), ["2\n", "nan\n", "0,25\n", "1\n", "\x04"], ["0.25", "1"]),
        ((0, 5000), ["1,000\n", "1000\n", "0\n", "q\n"], ["1000", "0"]),
    ],
)
def test_each_scale_takes_its_own_keys(scale, keys, labels):
    export_sheet(scale=scale)
    assert run_in_terminal(*keys)[0] == 0
    assert read_column("score") == [*labels, "", ""]


def test_long_text_fits_the_screen_until_all_is_asked_for():
    export_sheet(question="Why?", answer="word " * 30_000 + "THE END")
    first, rest = run_in_terminal("m", "q")[1].split("q quit > ", 1)
    assert len(first.splitlines()) <= 24
    assert "more lines" in first
    assert "END" in rest


def test_answers_from_standard_input():
    export_sheet()
    result = run_process("labels", "fill", "sheet.csv", "--by", "ann", input=b"pass\r\n\nf\n")
    assert (result.code, read_column()) == (0, ["pass", "", "fail", ""])
    result = run_process("labels", "fill", "sheet.csv", "--by", "ann", input=b"f\nperhaps\np\n")
    assert (result.code, read_column()) == (2, ["pass", "fail", "fail", ""])


def test_two_runs_are_not_told_apart():
    rows = export_sheet("a", "b", size=20, answer="{run_id}")
    prompts = fill_with_responses(*[True, False] * 20)[1]
    assert [prompt.case_id for prompt in prompts] == [row["case_id"] for row in rows]
    assert 4 <= sum(prompt.content["answer"] == rows[0]["run_id"] for prompt in prompts[::2]) <= 16
    passed = {(row["case_id"], row["run_id"]) for row in read_rows("sheet.csv") if row["passed"] == "pass"}
    assert passed == {(prompt.case_id, prompt.content["answer"]) for prompt in prompts[::2]}
    save_rows([row | {"answer": "text"} for row in rows])
    stderr = run_process("labels", "fill", "sheet.csv", "--by", "ann", input=b"p\nf\n").err
    assert [row for row in rows if row["run_id"].removeprefix("run_") in stderr] == []
    save_rows([row | {"answer": ""} for row in rows])
    assert capture_error(fill_with_responses).code == "sheet_without_content"


def test_a_spreadsheet_s_file_keeps_its_form(cli):
    rows = export_sheet(answer='é; "two"\nlines\r', notes=" 007 ")
    with Path("sheet.csv").open("w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file, delimiter=";").writerows([list(rows[0]), *(row.values() for row in rows), [""] * 8])
    Path("sheet.csv").chmod(0o600)
    before = Path("sheet.csv").read_bytes()
    fill_with_responses("skip", False)
    old, new = before.split(b'"\r\n'), Path("sheet.csv").read_bytes()
    assert new.startswith(old[0][: old[0].index(rows[0]["draw"].encode())])
    assert new.endswith(before[before.index(rows[2]["draw"].encode()) :])
    rows[1] |= {"passed": "fail", "labelled_by": "ann"}
    with Path("sheet.csv").open(newline="", encoding="utf-8-sig") as file:
        assert list(csv.DictReader(file, delimiter=";"))[:4] == rows
    assert Path("sheet.csv").stat().st_mode & 0o777 == 0o600
    assert "Stored 1 new label" in cli("labels import sheet.csv").out


def test_other_people_s_rows_are_out_of_reach():
    rows = export_sheet()
    edits = [{"passed": "fail", "labelled_by": "bo"}, {"passed": "fail"}, {"labelled_by": "bo"}, {}]
    save_rows([row | edit for row, edit in zip(rows, edits, strict=True)])
    result, prompts = fill_with_responses("back", "back", True)
    assert {prompt.case_id for prompt in prompts} == {rows[3]["case_id"]}
    assert (read_column(), result.remaining, result.anonymous) == (["fail", "fail", "", "pass"], 0, 1)


def test_changes_made_meanwhile_are_kept():
    rows = export_sheet(notes="")

    def provide_label(prompt):
        if prompt.case_id == rows[0]["case_id"]:
            save_rows([rows[3], rows[1] | {"notes": "kept"}, rows[0] | {"passed": "fail", "labelled_by": "bo"}])
        return True

    assert oloproof.fill_labels("sheet.csv", by="ann", ask=provide_label).conflicts == 1
    assert (read_column(), read_column("notes")) == (["pass", "pass", "fail"], ["", "kept", ""])


def test_only_a_score_needs_the_store():
    export_sheet(scale=(1, 5))
    assert capture_error(fill_with_responses, 3, store="elsewhere").code == "sheet_scale_unknown"
    for invalid_label in (6, True, "pass", None):
        error = capture_error(fill_with_responses, invalid_label)
        assert (error.code, "from 1 to 5" in str(error)) == ("invalid_label", True)
    export_sheet()
    assert fill_with_responses(True, store="elsewhere")[0].labelled == 1


@pytest.mark.parametrize(
    ("text", "by", "code", "location"),
    [
        ("", "ann", "missing_header", "sheet.csv"),
        ("case_id,criterion,passed,labelled_by\n", "ann", "file_empty", "sheet.csv"),
        ("case_id,criterion,passed\nc1,m,\n", "ann", "missing_column", "line 1"),
        ("case_id,criterion,passed,labelled_by\nc1,m,,\nc2,m\n", "ann", "wrong_cell_count", "line 3"),
        ('case_id,criterion,passed,labelled_by\nc1,m,,"\n', "ann", "unclosed_quote", "line 2"),
        (b"case_id,criterion,passed,labelled_by\n\xe9,m,,\n", "ann", "invalid_encoding", "line 2"),
        ("case_id,criterion,passed,labelled_by\nc1,m,,\n", "=1+1", "invalid_argument", "--by"),
    ],
)
def test_an_invalid_sheet_or_name_is_refused(text, by, code, location):
    before = Path(write_file("sheet.csv", text)).read_bytes()
    error = capture_error(fill_with_responses, True, by=by)
    assert (error.code, location in str(error)) == (code, True)
    assert Path("sheet.csv").read_bytes() == before
