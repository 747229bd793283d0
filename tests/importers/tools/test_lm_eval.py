"""The lm-eval importer: old releases, directions, scoring settings and content."""

import json
from pathlib import Path

import pytest

from tests.support import read_stored_text, write_file


def build_rows(*scores, **overrides):
    return [
        {"doc_id": index, "doc": {"q": "SECRET"}, "doc_hash": f"{index}", "filter": "none", "metrics": list(values)}
        | values
        | overrides
        for index, values in enumerate(scores)
    ]


def to_json_lines(rows):
    return "\n".join(map(json.dumps, rows))


def write_run_directory(name, rows=None, task="t", higher=None, **config):
    Path(name).mkdir()
    write_file(
        f"{name}/samples_{task}_2027-01-04T10-00-00.1.jsonl",
        to_json_lines(rows or build_rows(*[{"exact_match": 1}] * 3)),
    )
    summary = {"configs": {task: config}, "higher_is_better": {task: higher or {}}}
    write_file(f"{name}/results_2027-01-04T10-00-00.1.json", json.dumps(summary))
    return name


@pytest.mark.parametrize(
    ("serialize", "extra_fields"), [(to_json_lines, {"doc_hash": "a"}), (lambda rows: json.dumps(rows, indent=2), {})]
)
def test_an_old_file_is_refused_with_its_cause(cli, serialize, extra_fields):
    rows = [{"doc_id": 0, "doc": {"q": "SECRET"}, "acc": 1} | extra_fields]
    result = cli("scores import --json --from lm-eval", write_file("a.jsonl", serialize(rows)))
    assert (result.code, result.error_code, "0.4.7" in result.err) == (2, "unsupported_tool_version", True)
    assert cli("scores import --json --from lm-eval", write_file("b.jsonl", '{"a": 1}')).error_code == "wrong_format"


def test_a_direction_that_reversed_is_refused(cli):
    files = [write_run_directory(f"{higher}", higher={"exact_match": higher}) for higher in (True, False)]
    result = cli("scores import --from lm-eval", *files)
    assert (result.code, "higher is better in" in result.err) == (2, True)


def build_metric_config(**options):
    return {"metric_list": [{"metric": "exact_match"} | options]}


def build_filter_config(address, pattern="a"):
    return {"filter_list": [{"name": "none", "filter": [{"fn": f"<function f at {address}>", "pattern": pattern}]}]}


@pytest.mark.parametrize(
    ("before", "after", "code"),
    [
        (build_metric_config(), build_metric_config(ignore_case=True), 2),
        (build_metric_config(regexes_to_ignore=["a"]), build_metric_config(regexes_to_ignore=["SECRET"]), 2),
        (build_metric_config(metric="def f(): 1"), build_metric_config(metric="def f(): SECRET"), 2),
        ({"process_results": "def f(): 1"}, {"process_results": "def f(): SECRET"}, 2),
        (build_filter_config("0x1f"), build_filter_config("0x1f", "SECRET"), 2),
        (build_filter_config("0x1f"), build_filter_config("0x2e"), 0),
        (
            build_metric_config(),
            build_metric_config(aggregation="mean", ignore_case=False) | {"doc_to_text": "SECRET"},
            0,
        ),
    ],
)
def test_only_an_edit_that_can_change_a_score_makes_another_version(cli, before, after, code):
    result = cli("scores import --from lm-eval", write_run_directory("a", **before), write_run_directory("b", **after))
    assert (result.code, "secret" in (result.out + result.err + read_stored_text()).lower()) == (code, False)


def test_lists_are_left_out_and_failures_are_missing(cli):
    values = [True, float("nan"), None]
    rows = build_rows(*({"prompt_level": value, "inst_level": [True]} for value in values), {"inst_level": [False]})
    result = cli("scores import --json --from lm-eval", write_file("a.jsonl", to_json_lines(rows)))
    assert {name: (metric["estimate"], metric["missing"]) for name, metric in result.metrics.items()} == {
        "prompt_level": (1, 3)
    }
    assert "'inst_level' is left out" in result.err


@pytest.mark.parametrize("id_template", ["What is SECRET {}", "SECRET{}\uff1f"])
def test_no_content_reaches_the_output_or_the_store(cli, id_template):
    rows = build_rows(*[{"Is it SECRET?": 1, "Was it SECRET?": ["SECRET"]}] * 2, filter="key=SECRET")
    rows = [row | {"doc": {"id": id_template.format(index)}} for index, row in enumerate(rows)]
    result = cli("scores import --json --from lm-eval", write_run_directory("a", rows, task="Say SECRET!"))
    assert [metric["observed"] for metric in result.metrics.values()] == [2]
    assert "secret" not in (result.out + result.err + read_stored_text()).lower()
