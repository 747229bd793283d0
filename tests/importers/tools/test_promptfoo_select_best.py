"""promptfoo's `select-best` as a preference. The rows have the form that promptfoo 0.126 writes."""

import json
from pathlib import Path

import pytest

from oloproof.importers.content.records import ContentRequest
from oloproof.importers.export_files import ExportFiles
from oloproof.importers.promptfoo import importer
from oloproof.ingest.options import ImportOptions
from oloproof.io.source import open_source
from tests.importers.tools.exports import get_version, list_values, read_exports
from tests.support import read_stored_text, write_file, write_policy

SELECT_BEST = {"type": "select-best", "value": "CANARY is clearest", "provider": "judge-1"}
COLUMNS = ("baseline", "new")
PROVIDER_ERROR = {"failureReason": 2, "error": "crashed", "gradingResult": None, "success": False, "response": None}


def build_rows(case, winner, columns=COLUMNS, failing=None, repeat=0):
    """Return one row for each of `columns`. With `failing`, there are two more assertions, and those fail one."""
    rows = []
    for index, name in enumerate(columns):
        is_selected, components = name == winner, []
        if failing is not None:
            passes = name not in failing
            components = [
                {"pass": passes, "score": int(passes), "assertion": {"type": "equals", "metric": "ok", "weight": 3}},
                {"pass": True, "score": 1, "assertion": {"type": "contains"}},
            ]
        reason = "Output selected as the best: CANARY" if is_selected else "Output not selected: CANARY"
        reason = reason if winner else "Invalid select-best verdict: NaN"
        success = is_selected and all(component["pass"] for component in components)
        score = (1 if success else 0.25) if is_selected and components else 0
        components.append({"pass": is_selected, "score": int(is_selected), "reason": reason, "assertion": SELECT_BEST})
        test = {"description": f"c{case}", "vars": {"q": f"CANARY {case}"}}
        rows.append(
            {"testIdx": 10 * case + repeat, "promptIdx": index, "repeatIndex": repeat, "provider": {"id": name}}
            | {"testCase": test | {"assert": [component["assertion"] for component in components]}}
            | {"response": {"output": f"CANARY {name}"}, "success": success, "score": score}
            | {"failureReason": int(not success), "namedScores": {}}
            | {"gradingResult": {"pass": success, "score": score, "reason": reason, "componentResults": components}}
        )
    return rows


def write_export(tests, name="a.json", **options):
    rows = [row for rows in tests for row in reversed(rows)]
    return write_file(name, json.dumps({"results": {"results": rows}, "runtimeOptions": options}))


def write_both_orders(choose_winner, **options):
    return [
        write_export(
            [build_rows(case, choose_winner(columns), columns) for case in range(40)], f"{columns[0]}.json", **options
        )
        for columns in (COLUMNS, COLUMNS[::-1])
    ]


def test_only_a_verdict_on_both_answers_counts():
    tests = [build_rows(case, winner) for case, winner in enumerate(["new", "baseline", None, "new", "baseline"])]
    tests[3][0] |= PROVIDER_ERROR
    tests[4][1] |= PROVIDER_ERROR
    baseline, candidate = read_exports("promptfoo", write_export(tests))
    assert list_values(candidate, "select_best") == [1, 0, None, None, None]
    assert list_values(baseline, "select_best") == [0.5, 0.5, 0.5, None, 0.5]
    assert set(candidate.frame["criterion"]) == {"select_best"}
    assert get_version(candidate, "select_best")[0] == "judge-1"


def test_a_judge_that_throws_is_no_crash_of_the_system():
    thrown = [row | PROVIDER_ERROR | {"error": "Error grading select-best: Check"} for row in build_rows(0, None)]
    export = read_exports("promptfoo", write_export([thrown, build_rows(1, "new")]), errors="fail")[1]
    assert list_values(export, "select_best") == [None, 1]


def test_a_third_columns_win_is_missing():
    columns = (*COLUMNS, "third")
    exports = read_exports("promptfoo", write_export([build_rows(*item, columns) for item in enumerate(columns)]))
    assert [list_values(export, "select_best") for export in exports[1:]] == [[0, 1, None], [0, None, 1]]


def test_a_single_column_has_no_preference():
    (export,) = read_exports("promptfoo", write_export([build_rows(0, "new", ["new"], failing=[])]))
    assert list_values(export, "select_best") == [None]


@pytest.mark.parametrize("winner", ["new", "baseline", None])
def test_score_and_success_are_those_of_the_other_assertions(winner):
    tests = [build_rows(case, winner, failing=failing) for case, failing in enumerate([[], ["new"], ["new"]])]
    tests[2][1]["testCase"]["threshold"] = 0.2
    tests[2][1]["gradingResult"]["pass"] = winner == "new"
    export = read_exports("promptfoo", write_export(tests))[1]
    assert [list_values(export, name) for name in ("score", "success")] == [[1, 0.25, 0.25], [1, 0, 1]]


def test_a_win_out_of_column_order_is_missing():
    outcomes = [("new", ["new"]), ("baseline", ["new"]), ("new", ["baseline"])]
    tests = [build_rows(case, winner, failing=failing) for case, (winner, failing) in enumerate(outcomes)]
    export = read_exports("promptfoo", write_export(tests, maxConcurrency=1))[1]
    assert list_values(export, "select_best") == [None, 0, 1]


def test_repeats_keep_their_order_and_a_lost_one_is_missing(cli):
    tests = [build_rows(case, "new", repeat=repeat) for case in range(40) for repeat in range(2)][:-1]
    policy = write_policy("metric: select_best, kind: superiority")
    result = cli("scores import --json --policy", policy, write_export(tests, repeat=2))
    assert (result.decisions, result.difference["missing"]) == ([("INSUFFICIENT_EVIDENCE", "order_not_balanced")], 1)


@pytest.mark.parametrize(
    ("choose_winner", "exit_code", "win_rate"),
    [(lambda _: "new", 0, 1), (lambda _: "baseline", 3, 0), (lambda columns: columns[1], 0, 0.5)],
    ids=["better", "worse", "position"],
)
def test_a_project_gates_on_both_orders(cli, choose_winner, exit_code, win_rate):
    files = write_both_orders(choose_winner, maxConcurrency=1)
    assert cli("setup", files[0]).code == 0
    results = [cli("check --json", *reversed(files))]
    assert cli("record", *files).code == 0
    results.append(cli("check --json", *files))
    for result in results:
        assert (result.code, result.json["runs"][-1]["metrics"][0]["estimate"]) == (exit_code, win_rate)
    assert cli("check", files[0]).code != 0
    assert "canary" not in read_stored_text()


def test_a_rule_on_the_preference_skips_the_baselines_column(cli):
    files = write_both_orders(lambda _: "new", maxConcurrency=1)
    assert cli("setup", files[0]).code == 0
    write_file("oloproof.yaml", Path("oloproof.yaml").read_text().replace("no_regression", "superiority"))
    for command in ("check", "record", "check --html r.html --junit r.xml", "check --json"):
        assert cli(command, *files).code == 0
    assert cli("check", *write_both_orders(lambda _: "baseline", maxConcurrency=1)).code == 3


def test_concurrent_evals_do_not_make_both_orders(cli):
    files = write_both_orders(lambda _: "new", maxConcurrency=4)
    assert cli("setup", files[0]).code == 0
    assert cli("check --json", *files).error_code == "inconsistent_shards"


def test_content_has_both_answers():
    with open_source(write_export([build_rows(0, "new")])) as source:
        files = ExportFiles([source], ImportOptions("promptfoo"))
        contents = importer.scan_content(files, ContentRequest(importer.scan(files)[1], {0}, "select_best"))
    assert [(item.answer, item.record["baseline_answer"]) for (item,) in contents.values()] == [
        ("CANARY new", "CANARY baseline")
    ]


def test_a_resaved_export_gives_the_same_rows():
    path = write_export([build_rows(case, winner) for case, winner in enumerate(COLUMNS)])
    rows = json.loads(Path(path).read_text())["results"]["results"]
    lines = write_file("a.jsonl", "\ufeff" + "".join(json.dumps(row, sort_keys=True) + "\r\n" for row in rows))
    assert read_exports("promptfoo", lines)[1].frame.equals(read_exports("promptfoo", path)[1].frame)
