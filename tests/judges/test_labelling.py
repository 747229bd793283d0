"""Sheets as pages and workbooks, splitting a draw among people, and the page of disagreements."""

import json
import os
import shutil
import subprocess
import zipfile
from pathlib import Path

import polars as pl
import pytest

import oloproof
from tests.support import fill_sheet, read_rows, read_stored_text, write_file, write_rows, write_score_file

HOSTILE = '</script><img src=x onerror="document.title=1"> =1+1 "CANARY" {{ 7*7 }}'
CASE_COUNT = 40


def write_export(name="secret-run.json"):
    """A right answer ends in `right`. The judge is wrong about the first case."""
    rows = []
    for index in range(CASE_COUNT):
        is_right = index % 3 > 0
        passed = is_right or index == 0
        assertion = {"type": "llm-rubric", "value": "Is right", "provider": "judge", "metric": "helpful"}
        test = {"description": f"=case<{index}>", "vars": {"q": f"{HOSTILE} {index}?", "reference": HOSTILE}}
        component = {"assertion": assertion, "pass": passed, "score": int(passed), "reason": f"REASON {HOSTILE}"}
        rows.append(
            {"promptIdx": 0, "testIdx": index, "provider": {"id": "model"}, "prompt": {"label": "p"}}
            | {"testCase": test | {"assert": [assertion]}, "success": passed, "score": int(passed)}
            | {"response": {"output": f"{HOSTILE} {'right' if is_right else 'wrong'}"}}
            | {"namedScores": {"helpful": int(passed)}, "gradingResult": {"componentResults": [component]}}
        )
    return write_file(name, json.dumps({"evalId": "e", "results": {"version": 3, "results": rows}}))


@pytest.fixture
def export(cli):
    cli("scores import", write_export())
    return "labels export secret-run --criterion helpful --with secret-run.json"


@pytest.fixture(scope="module")
def browser():
    browser_path = os.environ.get("OLOPROOF_BROWSER") or shutil.which("chromium") or shutil.which("google-chrome")
    if not browser_path:
        pytest.skip("there is no Chromium on PATH or in OLOPROOF_BROWSER")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=browser_path)


def open_page(browser, path):
    """Return the page at `path`, at a phone's width, and a list of its errors and further requests."""
    page, problems, url = browser.new_page(viewport={"width": 360, "height": 700}), [], Path(path).resolve().as_uri()
    page.on("request", lambda request: request.url == url or problems.append(request.url))
    for kind in ("console", "pageerror"):
        page.on(kind, lambda message: problems.append(str(message)))
    page.goto(url)
    return page, problems


def save_labels(page):
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(download.value.suggested_filename)
    return download.value.suggested_filename


def test_a_full_round_in_the_browser(cli, export, browser):
    next_command = cli(export, "--out", "sheet.html").out.splitlines()[-1].removeprefix("Next: oloproof ")
    source = Path("sheet.html").read_text()
    assert [word for word in ("secret-run", "REASON", "<img", "gradingResult") if word in source] == []
    page, problems = open_page(browser, "sheet.html")
    assert HOSTILE in page.inner_text("#case")
    page.keyboard.press("f")
    page.click("#undo")
    assert "Answer 1 of 40. 0 labelled" in page.inner_text("#status")
    page.fill("#note", f"={HOSTILE}")
    page.keyboard.press("Enter")
    page.keyboard.press("ArrowRight")
    for number in range(CASE_COUNT):
        if number == 20:
            page.reload()
        label = "pass" if "right" in page.inner_text("#case") else "fail"
        if number % 10:
            page.keyboard.press(label[0])
        else:
            page.dblclick(f"[value={label}]")
            page.keyboard.press("Space")
    assert (page.is_visible("#done"), page.evaluate("document.documentElement.scrollWidth") <= 360) == (True, True)
    assert read_rows(save_labels(page))[0]["note"] == f"'={HOSTILE}"
    assert "Stored 40 new labels" in cli(next_command).out
    result = cli("evaluators validate helpful --by x --with secret-run.json --html d.html --json")
    assert (result.code, result.json["disagreeing"]) == (0, 1)
    disagreements, more_problems = open_page(browser, "d.html")
    assert [disagreements.inner_text("body").count(text) for text in (HOSTILE, "REASON")] == [5, 1]
    assert (problems, more_problems, "<script" in Path("d.html").read_text()) == ([], [], False)
    assert "canary" not in read_stored_text() + (result.out + Path("oloproof-judges.yaml").read_text()).lower()


@pytest.mark.parametrize(
    ("scale", "keys", "value"), [((1, 5), ["4"], 4), ((1, 10), ["0"], 10), ((0, 1), [*"0.25", "Enter"], 0.25)]
)
def test_a_score_is_labelled_by_key_and_an_unfinished_page_is_saved(cli, browser, scale, keys, value):
    cli("scores import", write_score_file("r.csv", [sum(scale) / 2] * 3, scale=scale))
    cli("labels export r --criterion m --out s.html --labeller first")
    page, problems = open_page(browser, "s-first.html")
    for key in keys:
        page.keyboard.press(key)
    assert "2 drawn cases with no label" in cli("labels import", save_labels(page)).out
    assert (oloproof.query("SELECT value, labelled_by FROM labels").rows(), problems) == ([(value, "first")], [])


def test_two_pages_of_one_draw_keep_their_labels_apart(cli, export, browser):
    for name in ("first.html", "second.html"):
        cli(export, "--out", name)
    page, _ = open_page(browser, "first.html")
    page.keyboard.press("p")
    page.goto(Path("second.html").resolve().as_uri())
    assert "0 labelled" in page.inner_text("#status")


def test_labellers_share_only_the_overlap_and_their_sheets_import_together(cli, export):
    cli(export, *["--out", "s.csv", "--labeller", "A", "--labeller", "B", "--labeller", "C", "--overlap", "4"])
    paths = [f"s-{name}.csv" for name in "abc"]
    case_ids = [{row["case_id"] for row in read_rows(path)} for path in paths]
    assert ([len(ids) for ids in case_ids], len(set.intersection(*case_ids))) == ([16] * 3, 4)
    for path in paths[:2]:
        fill_sheet(path, lambda row: "pass" if row["answer"].endswith("right") else "fail")
    assert (cli("labels import --json", *paths).code, Path(".oloproof/labels").exists()) == (2, False)
    assert "12 drawn cases with no label" in cli("labels import", *paths[:2]).out
    cli("labels import", fill_sheet(paths[2], lambda row: "pass" if row["answer"].endswith("right") else "fail"))
    validation = cli("evaluators validate helpful --by x --json").json
    assert (validation["labelled"], validation["unlabelled"], validation["raters"]["labelled"]) == (40, 0, 4)


@pytest.mark.parametrize("is_resaved", [False, True])
def test_a_workbook_has_a_drop_down_and_imports_again(cli, export, is_resaved):
    assert [cli(export, "--out", "s.xlsx").code for _ in range(2)] == [0, 0]
    worksheet = zipfile.ZipFile("s.xlsx").read("xl/worksheets/sheet1.xml").decode()
    assert ('<formula1>"pass,fail"</formula1>' in worksheet, "<f>" in worksheet) == (True, False)
    if is_resaved:
        if not shutil.which("soffice"):
            pytest.skip("LibreOffice is not installed")
        subprocess.run(["soffice", "--headless", "--convert-to", "xlsx", "--outdir", "saved", "s.xlsx"], check=True)
    rows = pl.read_excel("saved/s.xlsx" if is_resaved else "s.xlsx", drop_empty_cols=False)
    label = pl.when(pl.col("answer").str.ends_with("right")).then(pl.lit("pass")).otherwise(pl.lit("fail"))
    rows.with_columns(score=label).write_excel("s.xlsx")
    assert "Stored 40 new labels" in cli("labels import s.xlsx").out
    assert cli(export, "--out", "s.xlsx").code == 2


def test_pass_or_fail_labels_only_a_score_that_is_at_its_ends(cli):
    write_rows("l.csv", [("case_id", "criterion", "passed"), ("c1", "m", "pass"), ("c2", "m", "fail")])
    cli(
        "scores import",
        write_score_file("ends.csv", [1, 5], scale=(1, 5)),
        write_score_file("mid.csv", [1, 3], scale=(1, 5)),
    )
    assert [cli(f"labels import l.csv --run {run}").code for run in ("mid", "ends")] == [2, 0]
    assert oloproof.query("SELECT value FROM labels ORDER BY case_id")["value"].to_list() == [5, 1]


def test_a_label_that_follows_the_page_of_disagreements_is_not_blind(cli, export):
    cli(export, "--out", "s.csv")
    cli("labels import", fill_sheet("s.csv", lambda row: "pass" if row["answer"].endswith("right") else "fail"))
    cli("evaluators validate helpful --by x --with secret-run.json --html d.html")
    result = cli(
        "labels import", fill_sheet("s.csv", lambda row: "pass" if row["case_id"].endswith("<0>") else row["score"])
    )
    assert "1 label moved towards the judge" in result.out
