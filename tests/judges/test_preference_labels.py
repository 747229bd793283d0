"""Simulated labels of a pairwise preference: blind sheets, their import, and the validation of the judge."""

import json
import re
from io import BytesIO, TextIOWrapper
from pathlib import Path

import polars as pl
import pytest

import oloproof
from oloproof.cli.label_prompts import read_piped_response
from oloproof.errors import InputError
from tests.support import get_shared_path, write_policy, write_rows

CASE_COUNT = 120
SIDES = ("baseline", "candidate")
VALUES = {"candidate": 1.0, "baseline": 0.0, "tie": 0.5}
PEOPLE = [("candidate", "baseline", "candidate", "candidate", "baseline", "tie")[i % 6] for i in range(CASE_COUNT)]
LONGER = [SIDES[(winner == "candidate") == (index % 7 > 0)] for index, winner in enumerate(PEOPLE)]
"""People pick the longer answer in six of seven cases."""


def build_answer(index, side):
    return f"{'xy'[side == 'candidate']}{index}" + " more" * (LONGER[index] == side)


def import_judgments(judge=lambda index, order: PEOPLE[index], columns=("old", "new"), **options):
    rows = (
        [f"c{index}", f"Question {index}?", *(build_answer(index, side) for side in SIDES), order, judge(index, order)]
        for index in range(CASE_COUNT)
        for order in SIDES
    )
    write_rows("run.csv", [["id", "question", *columns, "shown_first", "winner"], *rows])
    if columns == ("old", "new"):
        options |= {"preference": "winner", "shown_first": "shown_first", "lengths": columns}
    return oloproof.import_scores("run.csv", from_tool="table", **options)


def export_sheet(out="sheet.csv", with_files="run.csv", **options):
    return oloproof.export_labels("run", criterion="winner", sample=40, out=out, with_files=with_files, **options)


def import_all_labels(winners=PEOPLE):
    rows = ([f"c{index}", winner] for index, winner in enumerate(winners))
    oloproof.import_labels(write_rows("labels.csv", [["id", "winner"], *rows]), run="run", by="simulated")


def choose_label(case_id, answer_a):
    index = int(case_id[1:])
    return "tie" if PEOPLE[index] == "tie" else "BA"[answer_a == build_answer(index, PEOPLE[index])]


def fill_rows(rows):
    return rows.with_columns(winner=pl.Series([choose_label(*row) for row in rows["case_id", "answer_a"].rows()]))


def assert_stored_labels():
    labels = dict(oloproof.query("SELECT case_id, value FROM labels WHERE value IS NOT NULL").rows())
    assert len(labels) == 40
    assert labels == {case_id: VALUES[PEOPLE[int(case_id[1:])]] for case_id in labels}


@pytest.mark.parametrize("columns", [("old", "new"), ("baseline_output", "candidate_output"), SIDES])
def test_split_and_sorted_sheets_map_back(columns):
    import_judgments(columns=columns)
    paths = export_sheet(labellers=["ann", "bob"], overlap=6, seed=3).sheet_paths
    sheets = [pl.read_csv(path) for path in paths]
    assert [sheet.height for sheet in sheets] == [23, 23]
    assert not re.search("candidate|baseline|first", Path(paths[0]).read_text())
    assert set(sheets[0]["answer_a"].str.head(1)) == {"x", "y"}
    oloproof.import_labels(*(fill_rows(sheet).sort("answer_b") for sheet in sheets))
    assert_stored_labels()


def test_workbook_and_page_share_the_order():
    import_judgments()
    export_sheet("sheet.xlsx")
    export_sheet("sheet.html")
    rows, page = pl.read_excel("sheet.xlsx", drop_empty_cols=False), Path("sheet.html").read_text()
    data = json.loads(re.search(r'id="data">(.*?)</script>', page)[1])
    assert data["texts"] == [list(row) for row in rows["question", "answer_a", "answer_b"].rows()]
    assert data["choices"] == ["A", "B", "tie"]
    assert not re.search("candidate|baseline", json.dumps(data))
    fill_rows(rows).write_excel("filled.xlsx")
    oloproof.import_labels("filled.xlsx", by="simulated")
    assert_stored_labels()


def test_terminal_labels_map_back(monkeypatch, capsys):
    import_judgments()
    export_sheet()
    first, *others = fill_rows(pl.read_csv("sheet.csv"))["winner"]
    monkeypatch.setattr("sys.stdin", TextIOWrapper(BytesIO("\n".join(["t", "u", first, *others]).encode())))
    oloproof.fill_labels("sheet.csv", by="simulated", ask=read_piped_response)
    assert re.search(r"[xy](\d+)[ a-z]+\| [xy]\1", capsys.readouterr().err)
    oloproof.import_labels("sheet.csv")
    assert_stored_labels()


@pytest.mark.parametrize(
    ("with_files", "label", "dropped"), [("run.csv", "candidate", []), ("run.csv", "A", ["draw"]), ((), "A", [])]
)
def test_ambiguous_label_is_refused(with_files, label, dropped):
    import_judgments()
    export_sheet(with_files=with_files)
    with pytest.raises(InputError) as error:
        oloproof.import_labels(pl.read_csv("sheet.csv").drop(dropped).with_columns(winner=pl.lit(label)), by="ann")
    assert error.value.code == "invalid_label"


def test_sheet_without_texts_takes_named_sides():
    import_judgments()
    export_sheet(with_files=())
    oloproof.fill_labels("sheet.csv", by="simulated", ask=lambda prompt: PEOPLE[int(prompt.case_id[1:])])
    oloproof.import_labels("sheet.csv")
    assert_stored_labels()


@pytest.mark.parametrize("field", ["shown_first", "old", "baseline_answer"])
def test_revealing_field_is_refused(field):
    import_judgments()
    with pytest.raises(InputError) as error:
        export_sheet(show=[field])
    assert error.value.code == "judge_field_shown"


@pytest.mark.parametrize(
    ("judge", "reason"),
    [
        (lambda index, order: "tie", "correlation_below_minimum"),
        (lambda index, order: order, "correlation_below_minimum"),
        (lambda index, order: "candidate", "correlation_below_minimum"),
        (lambda index, order: LONGER[index], "recall_below_minimum"),
    ],
)
def test_degenerate_judge_is_not_validated(judge, reason):
    import_judgments(judge)
    import_all_labels()
    assert reason in oloproof.validate("winner", by="ann").check.shortfalls


def test_validation_is_recorded_and_page_shows_both_answers():
    import_judgments(lambda index, order: order if index == 0 else PEOPLE[index])
    import_all_labels()
    validation = oloproof.validate("winner", by="ann", with_files=["run.csv"], html="page.html")
    assert validation.validated
    assert [(row["judge"], row["answer"], row["baseline_answer"]) for row in validation.shown_disagreements] == [
        (0.5, "y0", "x0 more")
    ]
    (status,) = oloproof.evaluators(store="empty")
    assert status.check.counts.winners == validation.check.counts.winners
    assert status.check.counts.calibration.slope == pytest.approx(0.99, abs=0.01)


@pytest.mark.parametrize("rule", ["metric: winner, kind: superiority", "metric: winner, min: 0.5"])
@pytest.mark.parametrize(("winner", "state"), [("candidate", "PASS"), ("baseline", "FAIL")])
def test_labels_decide_rules(rule, winner, state):
    import_judgments()
    import_all_labels([winner] * CASE_COUNT)
    (decision,) = import_judgments(policy=write_policy(rule)).decisions
    assert (decision.state, decision.decided_by) == (state, "labels")


def test_judge_error_withholds_a_pass():
    import_judgments(lambda index, order: "candidate" if index % 12 == 1 else PEOPLE[index])
    import_all_labels()
    assert oloproof.validate("winner", by="ann").validated
    policy = write_policy("metric: winner, kind: superiority", require_validated_evaluators="true")
    report = import_judgments(lambda index, order: SIDES[index % 8 < 5], policy=policy)
    assert "judge_error_could_change_outcome" in report.decisions[0].reasons


def test_people_dispute_a_pass():
    import_judgments(lambda index, order: "candidate")
    import_all_labels(SIDES * (CASE_COUNT // 2))
    report = import_judgments(lambda index, order: "candidate", policy=write_policy("metric: winner, min: 0.52"))
    assert "people_disagree" in report.decisions[0].reasons


def test_case_browser_has_both_answers(cli):
    import_judgments(columns=("baseline_answer", "candidate_answer"))
    cli("scores", "import", "run.csv", "--from", "table", "--with", "run.csv", "--html", "a.html")
    assert re.search(r'"baselineAnswer": ?"x1 more"', Path("a.html").read_text())


@pytest.mark.parametrize("options", [{}, {"expected": "label", "predicted": "pred"}])
def test_classifier_shows_prediction_and_label(options):
    rows = ([f"c{index}", ("cat", "dog")[index % 2], "cat"] for index in range(12))
    oloproof.import_scores(write_rows("run.csv", [["id", "label", "pred"], *rows]), from_tool="table", **options)
    oloproof.export_labels("run", criterion="accuracy", sample=12, out="sheet.csv", with_files="run.csv")
    assert set(pl.read_csv("sheet.csv")["answer", "reference"].rows()) == {("cat", "cat"), ("cat", "dog")}


@pytest.mark.parametrize(("judge", "is_validated"), [("gpt-4", True), ("chatgpt", False)])
def test_llmbar_validation(judge, is_validated):
    oloproof.import_scores(get_shared_path(f"public-data/llmbar/{judge}.csv"), from_tool="table")
    oloproof.import_labels(get_shared_path("public-data/llmbar/labels.csv"), run=judge, by="llmbar")
    validation = oloproof.validate("winner", by="ann")
    assert validation.validated == is_validated
