"""The importer of AlpacaEval's annotations."""

import gzip
import json
from pathlib import Path

import pytest

import oloproof
from tests.importers.tools.exports import get_version, list_values, read_exports
from tests.support import get_shared_path, read_rows, read_stored_text, write_file

GOOD = [2 if index % 10 else 1 for index in range(60)]


def build_annotations(preferences, **overrides):
    return [
        {"instruction": f"CANARY {index}?", "output_1": f"CANARY réference {index}", "generator_1": "reference"}
        | {"dataset": ["koala", "vicuna"][index % 2], "output_2": f"CANARY own {index}", "generator_2": "own"}
        | {"annotator": "judge-1", "preference": preference, "preference_raw_completion": "CANARY reason", **overrides}
        for index, preference in enumerate(preferences)
    ]


def write_annotations(annotations, name="annotations.json"):
    return write_file(name, json.dumps(annotations, indent=2))


def test_draws_and_missing_annotations():
    path = write_annotations(build_annotations([1, 2, 1.25, 1.5, 0, None, -1, float("nan")]))
    (export,) = read_exports("alpaca-eval", path)
    assert list_values(export, "preference") == [0, 1, 0.25, 0.5, 0.5, None, None, None]
    assert get_version(export, "preference")[0] == "judge-1"
    assert set(export.frame["slice_dataset"]) == {"koala", "vicuna"}


@pytest.mark.parametrize(
    ("annotations", "code"),
    [
        ([], "no_cases"),
        (build_annotations([1, 0.5]), "score_out_of_range"),
        (build_annotations(["CANARY"]), "wrong_format"),
        (build_annotations([1], instruction=""), "wrong_format"),
        (build_annotations([1]) + build_annotations([1], generator_1="other"), "inconsistent_criterion"),
    ],
)
def test_bad_input_is_refused(cli, annotations, code):
    result = cli("scores import --json --from alpaca-eval", write_annotations(annotations))
    assert (result.error_code, "CANARY" in result.out + result.err) == (code, False)


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"generator_1": "other"}, "no_shared_case"),
        ({"output_1": "other"}, "no_shared_case"),
        ({"annotator": "other"}, "criterion_mismatch"),
    ],
)
def test_another_reference_or_judge_is_not_compared(cli, change, code):
    files = write_annotations(build_annotations(GOOD)), write_annotations(build_annotations(GOOD, **change), "b.json")
    assert cli("scores import --json", *files).error_code == code


def test_each_model_is_a_run(cli):
    path = write_annotations(build_annotations([2, 2]) + build_annotations([1, 2], generator_2="other"))
    result = cli("scores import --json", path)
    assert ([run["name"] for run in result.json["runs"]], result.difference["estimate"]) == (["own", "other"], -0.5)


def test_a_project_blocks_each_harmful_change():
    path = write_annotations(build_annotations(GOOD))
    oloproof.setup(path)
    oloproof.record(path)
    assert oloproof.check(write_annotations(build_annotations(GOOD, generator_2="next")[::-1], "b.json")).exit_code == 0
    changes = {
        "collapsed": [1] * 60,
        "still over one half": [1] * 15 + GOOD[15:],
        "unjudged": [None] * 30 + GOOD[30:],
        "cut off": GOOD[:30],
    }
    for name, preferences in changes.items():
        report = oloproof.check(write_annotations(build_annotations(preferences), "b.json"))
        assert (report.exit_code in (1, 3), "go ahead" in report.to_markdown()) == (True, False), name


def test_text_is_shown_only_with_the_export(cli):
    path = write_annotations(build_annotations(GOOD))
    result = cli("scores import --html r.html", path)
    assert "canary" not in (result.out + result.err + read_stored_text() + Path("r.html").read_text()).lower()
    command = "labels export latest --criterion preference --sample 5 --with"
    assert cli(command, path, "--out", "sheet.csv").code == 0
    sheet = Path("sheet.csv").read_text()
    assert ("CANARY own" in sheet, "CANARY reason" in sheet) == (True, False)
    assert cli(command, path, "--out", "other.csv", "--show", "preference_raw_completion").code == 2


def test_a_resaved_file_gives_the_same_run(cli):
    annotations = build_annotations(GOOD)
    text = json.dumps(annotations, indent=2, ensure_ascii=False, sort_keys=True)
    variants = {
        "windows.json": "\ufeff" + text.replace("\n", "\r\n"),
        "lines.jsonl": "".join(json.dumps(item) + "\n" for item in annotations),
        "packed.json.gz": gzip.compress(text.encode()),
    }
    for name, content in variants.items():
        result = cli("scores import --json", write_annotations(annotations), write_file(name, content))
        assert [result.difference[key] for key in ("paired", "rose", "fell")] == [60, 0, 0], name


@pytest.mark.parametrize(("style", "rates"), [("verbose", (0.643, 0.556)), ("concise", (0.229, 0.427))])
def test_the_published_win_rates(cli, style, rates):
    annotations = [
        {"instruction": row["id"], "dataset": row["dataset"], "annotator": "weighted_alpaca_eval_gpt4_turbo"}
        | {"output_1": "x" * int(row["baseline_length"]), "output_2": "y" * int(row["candidate_length"])}
        | {"generator_1": "gpt4_1106_preview", "generator_2": row["model"], "preference": 1 + float(row["win"])}
        for row in read_rows(get_shared_path("public-data/alpaca-eval/results.csv"))
        if row["model"] == f"gpt4_1106_preview_{style}"
    ]
    metric = cli("scores import --json", write_annotations(annotations)).metrics["preference"]
    assert (metric["estimate"], metric["length_balanced"]) == pytest.approx(rates, abs=0.0005)
