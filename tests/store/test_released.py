"""What releases 0.1.0 and 0.2.0 wrote still opens, and its ids still hold. All labels here are simulated.

Those releases themselves wrote everything under `fixtures/format-1` and `fixtures/format-2`. Never regenerate it.
"""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest
import yaml

import oloproof
from tests.support import FIXTURES, read_rows

BEFORE, AFTER = "run_374073f722bacf7e", "run_39368dd9d893b1ac"
SCORE, VERDICT = "ev_791bfd29b4b9", "ev_b686c320b060"
CHECKSUMS = ["sha256:2299059f5199f0528eb8b63c", "sha256:ca2a79454c33a68e36824071"]
COMPARE = "compare --baseline before --candidate after --policy release.yaml --json"


@pytest.fixture
def released(cli):
    """The example, with the store, judges file and sheets that the release made of it."""
    cli("init .")
    shutil.copytree(FIXTURES / "format-1/example", ".", dirs_exist_ok=True)


def assert_contains(document, pinned):
    """Later releases may add fields, and NumPy may move an end within the resampling error."""
    if isinstance(pinned, dict):
        for key, value in pinned.items():
            if key == "corrected":  # The method has changed, and must still agree with the released one.
                assert not value or document[key]["lower"] < value["estimate"] < document[key]["upper"]
            elif document.get("decided_by") != "labels" or key not in ("estimate", "lower", "upper"):
                assert_contains(document[key], value)
    elif isinstance(pinned, list):
        for pair in zip(document, pinned, strict=True):
            assert_contains(*pair)
    else:
        assert document == (pytest.approx(pinned, abs=5e-4) if isinstance(pinned, float) else pinned)


def test_run_ids_and_evaluator_ids(cli):
    cli("init .")
    report = cli("scores import before.csv after.csv --json").json
    assert [run["id"] for run in report["runs"]] == [BEFORE, AFTER]
    assert [evaluator["id"] for evaluator in report["evaluators"]] == [SCORE, VERDICT]
    assert oloproof.import_scores("before.csv", encoding="cp1252").runs[0].id == "run_62e647b9c7845762"
    assert oloproof.import_scores(pl.read_csv("before.csv")).runs[0].id == "run_a3300394aad16201"


@pytest.mark.parametrize("cached", [True, False])
def test_the_store_gives_the_released_answer(cli, released, cached):
    if not cached:
        shutil.rmtree("store/cache")
    assert_contains(cli(COMPARE, "--store", "store").json, json.loads(Path("answer.json").read_text()))


def test_the_store_is_whole_beside_new_runs(cli, released):
    def count_view_rows():
        return {view: len(cli("query --store store --format json", f"FROM {view}").json) for view in views}

    views = {"runs": 4, "scores": 624, "criteria": 10, "comparisons": 5, "decisions": 2, "labels": 169}
    assert count_view_rows() == views
    assert cli("compare --store store --baseline prompt-1 --candidate prompt-2 --json").difference["paired"] == 3
    assert cli("scores import --store store", FIXTURES / "format-1/before.csv").code == 0
    assert count_view_rows() == views | {"runs": 5, "scores": 704, "criteria": 12}


def test_the_judges_file_decides_alone(cli, released):
    cli("scores import before.csv after.csv")
    pinned = json.loads(Path("answer.json").read_text())
    assert_contains(cli(COMPARE).json, {key: pinned[key] for key in ("comparisons", "evaluators", "decisions")})


def test_an_entry_keeps_its_checksum_when_another_is_written(cli, released):
    def find_checksums():
        return [checksum in Path("oloproof-judges.yaml").read_text() for checksum in CHECKSUMS]

    assert find_checksums() == [True, True]
    assert cli("evaluators validate --store store --by someone", VERDICT).code == 0
    assert find_checksums() == [True, False]
    assert [evaluator["status"] for evaluator in cli("evaluators list --json").json["evaluators"]] == ["validated"] * 2


def test_the_sheets_import_and_are_drawn_alike(cli, released):
    cli("scores import before.csv after.csv")
    assert "Stored 120 new labels" in cli("labels import verdict-sheet.csv").out
    assert "1 drawn case with no label" in cli("labels import score-sheet.csv").out
    assert "Stored 0 new labels" in cli("labels import verdict-sheet.csv --store store").out
    cli("labels export after --criterion faithfulness --sample 50 --seed 3 --out again.csv")
    drawn = [[row["case_id"] for row in read_rows(name)][:49] for name in ("again.csv", "score-sheet.csv")]
    assert drawn[0] == drawn[1]


def test_format_1_opens_whole(cli):
    shutil.copytree(FIXTURES / "format-1", ".", dirs_exist_ok=True)
    views = {"runs": 2, "scores": 160, "criteria": 4, "comparisons": 2, "decisions": 2, "labels": 80}
    assert {view: len(cli("query --store store --format json", f"FROM {view}").json) for view in views} == views
    expected = [("PASS", "difference_above_zero"), ("INSUFFICIENT_EVIDENCE", "evaluator_not_validated")]
    stored = cli("compare --store store --baseline before --candidate after --policy release.yaml --json")
    fresh = cli("scores import before.csv after.csv --policy release.yaml --json")
    assert stored.decisions == fresh.decisions == expected
    assert stored.difference["people"] == fresh.difference["people"] is not None
    assert "Read 40 labels" in cli("labels import sheet.csv").out
    assert cli("scores import before.csv --store store --json").json["runs"][0]["reused"]


@pytest.fixture
def format_2():
    shutil.copytree(FIXTURES / "format-2", ".", dirs_exist_ok=True)


@pytest.mark.usefixtures("format_2")
@pytest.mark.parametrize("store", ["store", "empty-store"])
def test_format_2_gives_the_released_answer(cli, store):
    """Only the bounds of an amount's change differ, since it has an unseen case."""
    expected = json.loads(Path("answer.json").read_text())
    amount = expected["comparisons"][0]["differences"][-1]
    for figures in (amount, *amount["slices"]):
        del figures["lower"], figures["upper"]
    cli("scores import before.csv after.csv --store empty-store")
    actual = cli("compare --baseline before --candidate after --policy release.yaml --json --store", store).json
    assert_contains(
        actual, expected if store == "store" else {key: expected[key] for key in ("comparisons", "decisions")}
    )


@pytest.mark.usefixtures("format_2")
def test_format_2_opens_whole(cli):
    expected = {"runs": 4, "imports": 4, "scores": 516, "trials": 1020, "cases": 176, "criteria": 11, "labels": 160}
    expected |= {"comparisons": 3, "decisions": 6}
    assert {view: oloproof.query(f"FROM {view}", store="store").height for view in expected} == expected
    tags = {run.name: run.tags for run in oloproof.runs(store="store")}
    assert (tags["before"], "removed" in tags) == ({"branch": "main", "commit": "1a2b3c"}, False)
    assert "Stored 0 new labels" in cli("labels import sheet.csv --by simulated --store store").out
    assert oloproof.compare("table", "table", store="store").comparisons[0].differences[0].summary.missing_trials == 0


@pytest.mark.usefixtures("format_2")
def test_format_2_keeps_its_run_ids_and_its_judges_file(cli):
    table_options = "--from table --trial rater --slice topic --scale rating=1:5 --amount seconds --judge rater-model"
    assert cli("scores import before.csv --store store --json").json["runs"][0]["reused"]
    released_ids = {run.id for run in oloproof.runs(store="store")}
    # An export is read again, since the readers have changed, and the run that the release stored stays.
    for arguments in (
        [f"scores import table.csv {table_options}"],
        ["scores import --from promptfoo", FIXTURES / "exports/promptfoo.json"],
    ):
        assert not any(run["reused"] for run in cli(*arguments, "--store", "store", "--json").json["runs"])
    assert released_ids < {run.id for run in oloproof.runs(store="store")}
    released_entry = yaml.safe_load(Path("oloproof-judges.yaml").read_text())["evaluators"][0]
    assert cli("evaluators validate helpful --by simulated --store store --judges new.yaml").code == 0
    new_entry = yaml.safe_load(Path("new.yaml").read_text())["evaluators"][0]
    assert {**new_entry, "at": None, "checksum": None} == {**released_entry, "at": None, "checksum": None}
