"""Behaviour that every importer shares, on the small exports in `fixtures/exports`."""

import json
from pathlib import Path

import pytest

from oloproof.importers.registry import IMPORTERS, detect_tool
from oloproof.model.columns import TOOLS
from tests.support import FIXTURES, build_inspect_archive, read_stored_text, write_file

FILES = ["deepeval.json", "promptfoo.json", "promptfoo.jsonl", "inspect.json", "lm-eval.jsonl", "braintrust.jsonl"]
EXPECTED_VALUES = {"reset-login": 1, "change-plan": 0.5, "close-account": 0, "export-data": None}


def load_fixture(name):
    text = (FIXTURES / "exports" / name).read_text()
    return [json.loads(line) for line in text.splitlines()] if name.endswith("l") else json.loads(text)


def write_export(name, content):
    return write_file(name, "\n".join(map(json.dumps, content)) if isinstance(content, list) else json.dumps(content))


def query_helpfulness(cli):
    rows = cli("query --format json", "FROM scores WHERE criterion IN ('helpfulness', 'helpfulness_geval')").json
    return {row["case_id"]: row["value"] for row in rows}


def test_the_names_in_help_match_the_registry():
    assert set(TOOLS) == set(IMPORTERS)


@pytest.mark.parametrize("name", FILES)
def test_the_tool_is_detected_only_in_json(name):
    content = (FIXTURES / "exports" / name).read_bytes()
    assert detect_tool(content) == name.partition(".")[0]
    assert detect_tool(b"question,answer\n" + content) is None


@pytest.mark.parametrize("name", [*FILES, "inspect.eval"])
def test_only_ids_and_scores_are_imported(cli, name):
    tool = name.partition(".")[0]
    path = (
        write_file(name, build_inspect_archive(load_fixture("inspect.json")))
        if name.endswith(".eval")
        else FIXTURES / "exports" / name
    )
    result = cli("scores import --json --html r.html --judge judge-1 --from", tool, path)
    assert query_helpfulness(cli) == EXPECTED_VALUES
    assert {metric["judge"] for metric in result.metrics.values()} == {"judge-1"}
    assert "secret" not in (result.out + result.err + read_stored_text() + Path("r.html").read_text()).lower()
    assert cli("scores import --json --judge judge-1 --from", tool, path).json["runs"][0]["reused"]


@pytest.mark.parametrize("name", FILES)
def test_a_truncated_or_foreign_file_is_refused(cli, name):
    tool, content = name.partition(".")[0], (FIXTURES / "exports" / name).read_bytes()
    truncated = cli("scores import --json --from", tool, write_file(name, content[: len(content) // 2 + 7]))
    assert (truncated.code, truncated.error_code, "SECRET" in truncated.out + truncated.err) == (
        2,
        "invalid_json",
        False,
    )
    other = FIXTURES / "exports" / ("inspect.json" if tool == "deepeval" else "deepeval.json")
    assert cli("scores import --from", tool, other).code == 2


def test_the_scale_comes_from_the_flag_and_never_from_the_data(cli):
    path = FIXTURES / "exports/deepeval.json"
    plain = cli("scores import --json --from deepeval", path)
    assert ("words" in plain.metrics, "--scale words=LOW:HIGH" in plain.err) == (False, True)
    scaled = cli("scores import --json --from deepeval --scale Words=0:500", path)
    assert scaled.metrics["words"]["scale"] == [0, 500]
    assert scaled.json["runs"][0]["id"] != plain.json["runs"][0]["id"]
    assert plain.metrics["helpfulness_geval_passed"]["kind"] == "pass_fail"


@pytest.mark.parametrize("name", ["test_case_{n}", "test_asks[{input}]", "{input}", "Asks: {input}", None])
def test_deepeval_never_pairs_by_position_or_keeps_a_question(cli, name):
    for file, order in (("a.json", 1), ("b.json", -1)):
        run = load_fixture("deepeval.json")
        cases = enumerate(run["testCases"][::order])
        write_export(
            file,
            {"testCases": [case | {"name": None if name is None else name.format(n=n, **case)} for n, case in cases]},
        )
    result = cli("scores import a.json b.json --from deepeval --json")
    assert [result.difference[key] for key in ("paired", "rose", "fell")] == [3, 0, 0]
    assert ("digest" in result.err, "secret" in read_stored_text()) == (True, False)


def test_numbered_inspect_samples_pair_by_their_whole_input(cli):
    for file, order in (("a.eval", 1), ("b.eval", -1)):
        log = load_fixture("inspect.json")
        log["eval"]["dataset"]["sample_ids"] = [1, 2, 3, 4]
        log["samples"] = [sample | {"id": n} for n, sample in enumerate(log["samples"][::order], 1)]
        write_file(file, build_inspect_archive(log))
    difference = cli("scores import a.eval b.eval --from inspect --json").difference
    assert [difference[key] for key in ("paired", "rose", "fell")] == [3, 0, 0]


def test_a_case_without_a_name_or_input_is_rejected(cli):
    rows = [row | {"testCase": {}} for row in load_fixture("promptfoo.jsonl")]
    result = cli("scores import --json --from promptfoo", write_export("a.jsonl", rows))
    assert (result.code, result.error_code, "unique `description`" in result.err) == (2, "missing_case_id", True)


def test_repeats_are_averaged_and_planned_cases_are_missing(cli):
    log = load_fixture("inspect.json")
    second_epoch = log["samples"][0] | {"epoch": 2, "scores": {"helpfulness": {"value": "I"}}}
    cli(
        "scores import --from inspect",
        write_export("a.json", log | {"samples": [*log["samples"][:2], second_epoch], "status": "error"}),
    )
    assert query_helpfulness(cli) == EXPECTED_VALUES | {"reset-login": 0.5, "close-account": None}


def test_names_that_collide_are_refused(cli):
    run = load_fixture("deepeval.json")
    run["testCases"][0]["metricsData"].append({"name": "helpfulness (geval)", "score": 1})
    result = cli("scores import --json --from deepeval", write_export("a.json", run))
    assert (result.code, result.error_code, "'helpfulness_geval'" in result.err) == (2, "name_collision", True)


def test_each_promptfoo_column_is_a_run(cli):
    rows = load_fixture("promptfoo.jsonl")
    write_export("a.jsonl", [row | {"promptIdx": 1, "provider": {"id": "model-2"}} for row in rows] + rows)
    for reused in (False, True):
        runs = cli("scores import a.jsonl --from promptfoo --json").json["runs"]
        assert [(run["name"], run["reused"]) for run in runs] == [("model-1", reused), ("model-2", reused)]


def test_an_lm_eval_directory_holds_one_run(cli):
    Path("out/model").mkdir(parents=True)
    for task in ("one", "two"):
        write_export(f"out/model/samples_{task}_2027-01-04T10-00-00.1.jsonl", load_fixture("lm-eval.jsonl"))
    median = {"two": {"metric_list": [{"metric": "helpfulness", "aggregation": "median"}]}}
    write_export("out/model/results_2027-01-04T10-00-00.1.json", {"configs": median})
    assert list(cli("scores import out --from lm-eval --json").metrics) == ["one_helpfulness"]
    write_export("out/model/samples_one_2027-01-05T10-00-00.1.jsonl", load_fixture("lm-eval.jsonl"))
    assert "several runs" in cli("scores import out --from lm-eval").err
