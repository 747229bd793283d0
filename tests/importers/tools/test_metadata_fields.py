"""Groups, slices and amounts are read in the same way from promptfoo, DeepEval and Braintrust, without content."""

import json

import pytest

from oloproof.errors import InputError
from oloproof.importers.registry import read_export
from oloproof.ingest.options import ImportOptions
from oloproof.io.source import open_source
from tests.support import FIXTURES, get_shared_path, read_stored_text, write_file, write_policy


def build_promptfoo_row(name, metadata=None, seconds=None, score=1, metric="m", **overrides):
    test = {"description": name, "vars": {"q": "CANARY"}, "metadata": metadata}
    outcome = {"failureReason": 2} if score is None else {"namedScores": {metric: score}, "gradingResult": {}}
    time = seconds * 1000 if isinstance(seconds, int) else seconds
    return {"promptIdx": 0, "testCase": test, "success": score == 1, "latencyMs": time, **outcome, **overrides}


def build_deepeval_row(name, metadata=None, seconds=None, score=1, metric="m", **overrides):
    results = [{"name": metric, "score": score}] if metric else []
    return {
        "name": name,
        "input": "CANARY",
        "metadata": metadata,
        "completionTime": seconds,
        "metricsData": results,
        **overrides,
    }


def build_braintrust_row(name, metadata=None, seconds=None, score=1, metric="m", **overrides):
    outcome = {"error": "CANARY"} if score is None else {"scores": {metric: score} if metric else {}}
    return {
        "origin": {"id": name},
        "metadata": metadata,
        "metrics": {"start": 0, "end": seconds},
        **outcome,
        **overrides,
    }


ROW_BUILDERS = {"promptfoo": build_promptfoo_row, "deepeval": build_deepeval_row, "braintrust": build_braintrust_row}
TOOL_NAMES = {builder: name for name, builder in ROW_BUILDERS.items()}


def write_export(build_row, rows):
    if build_row is build_braintrust_row:
        rows = [{"id": f"{index}", "root_span_id": f"{index}", **row} for index, row in enumerate(rows)]
    return write_file(
        "export.json",
        json.dumps({"testCases": rows}) if build_row is build_deepeval_row else "\n".join(map(json.dumps, rows)),
    )


def read_rows(build_row, *rows, **options):
    with open_source(write_export(build_row, rows)) as source:
        return read_export(ImportOptions.from_keywords(from_tool=TOOL_NAMES[build_row], **options), [source], False)[0]


def get_cells(export, criterion, column="amount"):
    return export.frame.filter(criterion=criterion).sort("case_id", "^trial$")[column].to_list()


every_tool = pytest.mark.parametrize("build_row", ROW_BUILDERS.values())


@every_tool
def test_fields_are_keys_or_paths(build_row):
    rows = [
        build_row(f"c{index}", {"doc": index // 2, "of": {"Topic": "ab"[index % 2]}, "steps": index})
        for index in range(3)
    ]
    export = read_rows(build_row, *rows, build_row("c3"), group="doc", slices=["metadata.of.Topic"], amounts=["steps"])
    assert get_cells(export, "m", "group") == ["0", "0", "1", None]
    assert get_cells(export, "steps", "slice_topic") == ["a", "b", "a", None]
    assert get_cells(export, "steps") == [0, 1, 2, None]


@pytest.mark.parametrize("build_row", [build_deepeval_row, build_braintrust_row])
def test_tags_are_fields(build_row):
    rows = build_row("a", tags=["topic:law", "hard"]), build_row("b", tags=["topic=tax"])
    export = read_rows(build_row, *rows, slices=["topic", "hard"])
    assert (get_cells(export, "m", "slice_topic"), get_cells(export, "m", "slice_hard")) == (
        ["law", "tax"],
        ["true", None],
    )
    export = read_rows(build_row, build_row("a", tags=["y", "x"]), build_row("b", tags=["x", "y"]), slices=["tags"])
    assert get_cells(export, "m", "slice_tags") == ["x+y", "x+y"]


@every_tool
def test_latency_is_kept_after_an_error_and_has_no_judge(build_row):
    rows = (
        build_row("a", None, 2),
        build_row("b", None, 3, score=None),
        build_row("c", None, -1),
        build_row("d", None, "CANARY"),
    )
    export = read_rows(build_row, *rows, build_row("e", None, {"a": 1}), judge="judge-1", judge_version="2")
    assert get_cells(export, "latency") == [2, 3, None, None, None]
    columns = export.frame.filter(criterion="latency").select("unit", "judge", "judge_version", "score", "score_max")
    assert columns.unique().rows() == [("s", None, None, None, None)]
    assert not {"cost", "tokens"} & set(export.frame["criterion"])


@every_tool
def test_an_amount_is_renamed_if_a_metric_has_its_name(build_row):
    export = read_rows(build_row, build_row("a", None, 2, metric="Latency"))
    assert (get_cells(export, "latency", "score"), get_cells(export, "latency_amount")) == ([1], [2])


@pytest.mark.parametrize("build_row", [build_deepeval_row, build_braintrust_row])
def test_only_an_amount_that_the_user_named_is_imported_without_scores(build_row):
    row = build_row("a", {"steps": 4}, 2, metric=None)
    with pytest.raises(InputError) as raised:
        read_rows(build_row, row)
    assert raised.value.code == "no_scores"
    assert get_cells(read_rows(build_row, row, amounts=["steps"]), "steps") == [4]


@every_tool
def test_amounts_follow_trials_and_retries(build_row):
    trials = read_rows(
        build_row, build_row("a", None, 1), build_row("b", None, 2), build_row("a", None, 3), build_row("b")
    )
    assert get_cells(trials, "latency") == [1, 3, 2, None]
    retried = read_rows(
        build_row, build_row("a", None, 1, score=0), build_row("b", None, 2), build_row("c", None, 3), build_row("a")
    )
    assert get_cells(retried, "latency") == [1, 2, 3]


def test_a_case_graded_in_two_calls_is_not_two_trials():
    rows = [build_deepeval_row(name, None, 1) for name in "abc"]
    export = read_rows(build_deepeval_row, *rows, build_deepeval_row("a", None, 1, metric="n"))
    assert get_cells(export, "latency") == [1, 1, 1]


@every_tool
def test_a_case_has_one_group_and_one_slice(build_row):
    pairs = [("a", "y"), ("a", "x"), ("b", "z"), ("b", "y"), ("c", None), ("c", "w")]
    export = read_rows(build_row, *(build_row(name, {"k": value}) for name, value in pairs), group="k", slices=["k"])
    assert get_cells(export, "m", "group") == [*"xxxxww"]
    assert get_cells(export, "m", "slice_k") == [*"xxyyww"]
    assert sum("2 cases had more than one" in note for note in export.notes) == 2


@every_tool
@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        ({"slices": ["topik"]}, "unknown_field", "'topik'.*--slice.*'topic'"),
        ({"slices": ["asked"]}, "slice_holds_content", "'asked'"),
        ({"slices": ["topic", "metadata.topic"]}, "name_collision", "'topic'"),
        ({"amounts": ["asked"]}, "invalid_amount", "--amount 'asked' is not a number"),
        ({"amounts": ["debt"]}, "invalid_amount", "--amount 'debt' is negative"),
        ({"group": " "}, "invalid_argument", "--group"),
    ],
)
def test_bad_fields_are_refused_unquoted(build_row, options, code, message):
    metadata = {"topic": "law", "asked": "Who is CANARY?", "CANARY is here": 1, "debt": -1}
    with pytest.raises(InputError, match=message) as raised:
        read_rows(build_row, build_row("a", metadata), **options)
    assert raised.value.code == code
    assert "CANARY" not in str(raised.value)


def test_promptfoo_unknown_amounts_are_missing():
    usage = {"tokenUsage": {"prompt": 5, "completion": 2}}
    export = read_rows(
        build_promptfoo_row,
        build_promptfoo_row("a", None, 1, cost=0.5, response=usage),
        build_promptfoo_row("b", None, 1, cost=0, response={"cached": True, "cost": 0, "tokenUsage": {"total": 0}}),
        build_promptfoo_row("c", None, 0, score=None, cost=0),
        build_promptfoo_row("d", None, 2, cost=0, response={"cost": 0, "tokenUsage": "CANARY"}),
        build_promptfoo_row("e", None, 60, score=None, error="Evaluation exceeded max duration of 60000ms"),
    )
    assert get_cells(export, "latency") == [1, None, None, 2, None]
    assert get_cells(export, "cost") == [0.5, None, None, 0, None]
    assert get_cells(export, "tokens") == [7, None, None, None, None]
    assert set(get_cells(export, "cost", "unit")) == {"USD"}


def test_a_turn_in_two_conversations_is_two_cases():
    pairs = [("hello", "x"), ("hello", "y"), ("other", "x"), ("scene", "__scenario_0__")]
    export = read_rows(
        build_promptfoo_row, *(build_promptfoo_row(name, {"conversationId": chat}) for name, chat in pairs)
    )
    assert get_cells(export, "m", "case_id") == ["other", "scene", "x/hello", "y/hello"]
    assert get_cells(export, "m", "group") == ["x", None, "x", "y"]


def test_deepeval_states_cost_and_tokens():
    export = read_rows(
        build_deepeval_row, build_deepeval_row("a", tokenCost=0.5, inputTokenCount=5, outputTokenCount=2, runDuration=9)
    )
    rows = export.frame.drop_nulls("amount").select("criterion", "amount", "unit").rows()
    assert rows == [("cost", 0.5, None), ("tokens", 7, "tokens")]


def test_braintrust_leaves_out_what_scorers_used():
    def build_span(trace, kind, start, end, purpose=None, **usage):
        attributes = {"name": kind, "type": kind, "purpose": purpose}
        return {
            "root_span_id": trace,
            "span_parents": [trace],
            "span_attributes": attributes,
            "metrics": {"start": start, "end": end, **usage},
        }

    export = read_rows(
        build_braintrust_row,
        *(build_braintrust_row(name, None, 9, span_attributes={"name": "eval"}) for name in "ab"),
        build_span("0", "task", 0, 3, tokens=12),
        build_span("0", "llm", 0, 1, prompt_tokens=5, completion_tokens=2, estimated_cost=0.25),
        build_span("0", "llm", 1, 2, tokens=5, estimated_cost=0.5),
        build_span("0", "llm", 2, 4, "scorer", tokens=100),
        build_span("0", "llm", 4, 5, tokens=100),
        build_span("1", "task", 0, 1),
        build_span("1", "llm", 0, 1, tokens=4, cached=1),
    )
    assert [get_cells(export, name) for name in ("latency", "tokens", "cost")] == [[3, None], [12, 4], [0.75, None]]


@every_tool
def test_fields_reach_the_store_without_content(cli, build_row):
    rows = [
        build_row(f"c{index}", {"doc": f"CANARY text {index // 2}", "topic": "ab"[index % 2], "steps": index}, 1)
        for index in range(6)
    ]
    command = f"scores import {write_export(build_row, rows)} --json --from {TOOL_NAMES[build_row]}"
    plain, result = cli(command), cli(f"{command} --group doc --slice topic --amount steps")
    assert plain.json["runs"][0]["id"] != result.json["runs"][0]["id"]
    assert "CANARY" not in result.out + result.err
    assert "canary" not in read_stored_text()
    metrics = result.metrics
    assert (metrics["m"]["groups"], len(metrics["m"]["slices"]), metrics["steps"]["estimate"]) == (3, 2, 2.5)


def test_conversations_are_groups(cli):
    result = cli(f"scores import {get_shared_path('cases/conversations/run.json')} --json --from promptfoo")
    ok = result.metrics["ok"]
    assert (round(ok["lower"], 3), round(ok["upper"], 3), ok["groups"]) == (0.348, 0.933, 10)


def test_a_tools_cost_is_better_lower(cli):
    rows = [json.loads(line) for line in (FIXTURES / "exports/promptfoo.jsonl").read_text().splitlines()]
    for name, cost in (("a.jsonl", 1), ("b.jsonl", 2)):
        cases = (
            rows[0] | {"cost": cost, "testCase": rows[0]["testCase"] | {"description": f"c{index}"}}
            for index in range(20)
        )
        write_file(name, "\n".join(map(json.dumps, cases)))
    rules = write_policy("metric: cost, kind: no_regression, margin: 10%")
    assert cli("scores import a.jsonl b.jsonl --from promptfoo --json --policy", rules).code == 1
