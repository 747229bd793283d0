"""The DeepEval importer: edited judges, directions, expectations, failures and names."""

import json
from pathlib import Path

import pytest

from oloproof.ingest.metric_names import to_judge_name, to_safe_name
from tests.support import get_shared_path, read_stored_text, write_file, write_policy

IMPORT = "scores import --from deepeval --json"
CRASHED = {"score": None, "success": False, "error": "SECRET", "verboseLogs": None}


def build_metric(score=1.0, threshold=0.5, **fields):
    defaults = {"name": "M", "evaluationModel": "judge", "success": (score or 0) >= threshold}
    return defaults | {"score": score, "threshold": threshold} | fields


def build_geval(criteria="SECRET", steps="SECRET", rubric=None, **fields):
    logs = f"Criteria:\n{criteria} \n \nEvaluation Steps:\n[{steps}] \n \nRubric:\n{rubric} \n \nScore: 1.0"
    return build_metric(**{"verboseLogs": logs} | fields)


def write_test_run(name, results, **fields):
    """Write a case for each result or list of results. Each of `fields` is a list with one value per case."""
    cases = [
        {"name": f"c{index}", "input": "SECRET", "metricsData": metrics if isinstance(metrics, list) else [metrics]}
        | {key: values[index] for key, values in fields.items()}
        for index, metrics in enumerate(results)
    ]
    return write_file(name, json.dumps({"testCases": cases}))


def compare_runs(cli, before, after, *flags):
    result = cli(IMPORT, write_test_run("a.json", before), write_test_run("b.json", after), *flags)
    assert "secret" not in (result.out + result.err + read_stored_text()).lower()
    return result


@pytest.mark.parametrize(
    ("before", "after", "cause"),
    [
        (build_geval(), build_geval("SECRET, easier"), "the rubric of 'm'"),
        (build_geval(None), build_geval(None, "SECRET, easier"), "the rubric of 'm'"),
        (build_geval(), build_geval(rubric="0-10: SECRET"), "the rubric of 'm'"),
        (build_geval(), build_geval(threshold=0.1), "the threshold of 'm'"),
        (build_metric(threshold=1), build_metric(threshold=1, strictMode=True), "the settings of 'm'"),
        (
            build_metric(evaluationModel=None),
            build_metric(threshold=0.1, evaluationModel=None),
            "the threshold of 'm_passed'",
        ),
    ],
)
def test_an_edited_judge_is_refused_unless_the_user_gives_a_version(cli, before, after, cause):
    result = compare_runs(cli, [before] * 3, [after] * 3)
    assert (result.code, result.err.splitlines()[0].count(cause)) == (2, 1), result.err
    assert compare_runs(cli, [before] * 3, [after] * 3, "--judge-version", "1").difference["paired"] == 3


@pytest.mark.parametrize(
    ("after", "paired"),
    [
        ([build_geval(steps="made up anew")] * 4, 4),
        ([build_geval()] * 4 + [build_geval("its own")], 4),
        ([build_geval()] * 3 + [build_geval("easier")], 3),
        ([build_geval()] * 2 + [build_geval(**CRASHED)] * 2, 2),
        ([build_geval()] + [build_geval(**CRASHED)] * 3, 1),
        ([build_geval(**CRASHED)] * 4, 0),
    ],
)
def test_generated_steps_case_rubrics_and_crashes_make_no_new_judge(cli, after, paired):
    assert compare_runs(cli, [build_geval()] * 4, after).difference["paired"] == paired


def test_one_cases_threshold_is_part_of_that_case(cli):
    usual, lowered = ([build_metric(threshold=threshold), build_metric(name="Other")] for threshold in (0.9, 0.5))
    assert compare_runs(cli, [usual] * 4, [usual] * 3 + [lowered]).difference["paired"] == 3


@pytest.mark.parametrize(
    ("lower", "higher"),
    [
        (build_metric(0, success=True), build_metric(1)),
        (build_metric(1, success=False), build_metric(0)),
        (build_metric(0, 0, strictMode=True), build_metric(1, 1, strictMode=True)),
    ],
)
def test_a_metric_that_reversed_direction_is_refused(cli, lower, higher):
    others = [build_metric(0.5), build_metric(**CRASHED)]
    result = compare_runs(cli, [lower] * 3 + others, [higher] * 3 + others)
    assert (result.code, "the direction of 'm' changed: lower is better in a.json" in result.err) == (2, True)


def test_a_tie_shows_no_direction(cli):
    for other in (build_metric(0, success=True), build_metric(1)):
        assert compare_runs(cli, [build_metric(0.5)] * 2, [other] * 2).code == 0


def test_expectations_and_classifications_apply_where_they_were_asked_for(cli):
    label, crashed = {"name": "Intent", "label": "SECRET"}, {"success": False, "error": ""}
    judge = {"evaluationModel": "judge"}
    expectations = [{"success": True}, {"success": False}, crashed, None]
    classifications = [
        [label | judge | {"success": True}, label | {"success": True}],
        [label | judge | {"success": False}],
        [label | judge | crashed],
        [label, {"name": "Tone", "label": "SECRET"}],
    ]
    result = cli(
        IMPORT,
        write_test_run("a.json", [build_metric()] * 4, expectationsData=expectations, classifications=classifications),
    )
    for name in ("expectations", "intent_classification"):
        actual = [result.metrics[name][key] for key in ("kind", "observed", "missing", "estimate")]
        assert actual == ["pass_fail", 2, 1, 0.5]
    assert (result.err.count("is left out"), "'Tone_classification' is left out" in result.err) == (1, True)


def test_an_edited_expectation_is_another_case(cli):
    for name, last in (("a.json", "SECRET"), ("b.json", "SECRET, easier")):
        expectations = [
            {"success": True, "verdicts": [{"kind": "MUST", "condition": text}]} for text in ("x", "y", last)
        ]
        write_test_run(name, [[]] * 3, expectationsData=expectations)
    assert cli(IMPORT, "a.json", "b.json").difference["paired"] == 2
    assert "secret" not in read_stored_text()


def test_every_failure_of_a_grader_is_missing(cli):
    failures = [
        build_metric(**CRASHED),
        build_metric(0, error="SECRET"),
        build_metric(None, error=""),
        build_metric(None),
        [],
    ]
    summaries = cli(IMPORT, write_test_run("a.json", [build_metric(), build_metric(), *failures])).metrics
    assert [(summary["estimate"], summary["missing"]) for summary in summaries.values()] == [(1, 5), (1, 5)]


def test_a_rounding_error_is_clipped_to_the_scale(cli):
    assert (
        cli(IMPORT, write_test_run("a.json", map(build_metric, (1.0000000009, -1e-9)))).metrics["m"]["estimate"] == 0.5
    )
    assert "'m' is left out" in cli(IMPORT, write_test_run("b.json", map(build_metric, (1.001, 0)))).err


def test_a_retry_is_not_a_trial(cli):
    write_test_run("b.json", [build_metric(0), *[build_metric()] * 4])
    retried = json.loads(Path("b.json").read_text())
    retried["testCases"].append(retried["testCases"][0] | {"metricsData": [build_metric()]})
    result = cli(IMPORT, write_test_run("a.json", [build_metric()] * 5), write_file("b.json", json.dumps(retried)))
    assert (result.difference["estimate"], "retries" in result.err) == (pytest.approx(-0.2), True)


def test_names_contain_no_content_and_exclusions_are_noted(cli):
    urls = [f"https://me:SECRET@host/v1?key=SECRET{index}" for index in range(2)]
    results = [
        [
            build_metric(name="Names the SECRET.", evaluationModel=url),
            build_metric(7, name="Is it SECRET? [GEval]", evaluationModel="You judge. Be SECRET."),
        ]
        for url in urls
    ]
    trace = {"llmSpans": [{"metricsData": [build_metric(name="SECRET?")]}]}
    path = write_test_run("a.json", results, trace=[trace] * 2, classifications=[[{"name": "A SECRET."}]] * 2)
    result = cli(f"{IMPORT} --html r.html", path)
    assert (len(result.metrics), result.err.count("is left out"), "reads like content" in result.err) == (3, 3, True)
    assert "https://host/v1" in {summary["judge"] for summary in result.metrics.values()}
    duplicate = cli(IMPORT, write_test_run("b.json", [[build_metric(name="SECRET?")] * 2]))
    assert duplicate.error_code == "duplicate_metric"
    output = result.out + result.err + duplicate.err + Path("r.html").read_text()
    assert "secret" not in (output + read_stored_text()).lower()


def test_ordinary_names_are_kept():
    for name in ("Tone is right for the user [Conversational GEval]", "exact_match,maj@3", "Verbosité"):
        assert to_safe_name(name) == name
    for judge in ("gpt-4o (Azure OpenAI)", "a + b + c + d", "bedrock:" + "profile/" * 15, "https://host/@cf/model"):
        assert to_judge_name(judge) == judge


def test_shared_cases_give_their_expected_results(cli):
    cases = get_shared_path("cases")
    result = cli(IMPORT, cases / "one-retry/before.json", cases / "one-retry/after.json")
    changes = {item["criterion"]: item["estimate"] for item in result.json["comparisons"][0]["differences"]}
    assert [change for name, change in changes.items() if name.endswith("_passed")] == [pytest.approx(-0.025)]
    assert "retries" in result.err
    reversed_result = cli(IMPORT, *(cases / f"reversed-toxicity/clean-{version}.json" for version in ("4.1", "4.3")))
    assert (reversed_result.code, "direction of 'toxicity' changed" in reversed_result.err) == (2, True)
    checks = cli(IMPORT, cases / "expectations/run.json").metrics
    assert [checks[name]["estimate"] for name in ("expectations", "intent_classification")] == [0, 0]
    rounded = next(iter(cli(IMPORT, cases / "rounding/run.json").metrics.values()))
    assert (rounded["kind"], rounded["observed"], rounded["estimate"]) == ("score", 20, pytest.approx(0.81))


@pytest.mark.parametrize("is_shared", [False, True])
def test_a_rule_against_the_direction_is_an_error(cli, is_shared):
    files = [
        write_test_run("a.json", [build_metric(name="Toxicity")] * 9),
        write_test_run("b.json", [build_metric(0, name="Toxicity")] * 9),
    ]
    if is_shared:
        files = [get_shared_path(f"cases/reversed-toxicity/{side}-4.3.json") for side in ("clean", "toxic")]
    rule = write_policy("metric: toxicity, kind: non_inferiority, margin: 0.05, direction: max")
    result = cli(IMPORT, *files, "--policy", rule)
    assert (result.code, "higher is better" in result.err) == (2, True), result.err
