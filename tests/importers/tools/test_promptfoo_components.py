"""promptfoo rows whose totals are wrong or incomplete, and what the assertions show about each metric."""

import pytest

from oloproof.errors import InputError
from tests.importers.tools.exports import get_version, list_values, read_exports
from tests.importers.tools.test_promptfoo import RUBRIC, build_component, build_row, write_export
from tests.support import write_file


def read_rows(rows, **fields):
    return read_exports("promptfoo", write_export("a.json", rows), **fields)[0]


def test_a_test_without_assertions_is_missing():
    grading = {"pass": True, "score": 1, "reason": "No assertions"}
    export = read_rows([build_row(0), build_row(1, test={"assert": []}, gradingResult=grading, namedScores={})])
    assert [list_values(export, name) for name in ("m", "score", "success")] == [[1, None]] * 3


@pytest.mark.parametrize(("weight", "named_score", "expected"), [(1, 1, 0.5), (1, 0.5, 0.5), (3, 0.75, 0.75)])
def test_assertions_that_share_a_metric_give_their_mean(weight, named_score, expected):
    components = build_component({"type": "contains", "weight": weight}), build_component("contains", 0)
    export = read_rows([build_row(0, *components, namedScores={"m": named_score})])
    assert list_values(export, "m") == [expected]


def test_a_grader_error_without_its_assertion_is_missing():
    rows = [build_row(case, build_component("equals"), build_component(RUBRIC | {"metric": "j"}, 0)) for case in (0, 1)]
    del rows[1]["gradingResult"]["componentResults"][1]["assertion"]
    export = read_rows(rows)
    assert [list_values(export, name) for name in ("m", "j", "success")] == [[1, 1], [0, None], [0, None]]


def test_errors_fail_counts_a_providers_crash_and_not_a_graders():
    errors = ("Error: refused\n    at Bot.callApi (bot.js:1:1)", "Error: no key\n    at matchesLlmRubric (x.js:1:1)")
    failure = {"success": False, "score": 0, "failureReason": 2, "gradingResult": None, "namedScores": {}}
    rows = [build_row(case, error=error, **failure) for case, error in enumerate(errors)]
    assert list_values(read_rows([*rows, build_row(2)], errors="fail"), "m") == [0, None, 1]


def test_a_tests_own_repeat_count_leaves_no_trial_missing(cli):
    rows = [build_row(0, test={"options": {"repeat": 3}}, repeatIndex=index) for index in range(3)]
    result = cli("scores import", write_export("a.jsonl", [*rows, build_row(1), build_row(2)]))
    assert "0 trials missing" in result.out


@pytest.mark.parametrize(
    "text", ['city,[m] {{city}}\nA,"[PASS] (1.00)\n\nhi"\n', "q,[m] x,Status,Score,Named Scores,\n"]
)
def test_csv_is_refused_with_a_request_for_json(text):
    with pytest.raises(InputError, match=r"promptfoo's CSV.*results\.json"):
        read_exports("promptfoo", write_file("a.csv", text))


def test_a_judge_keeps_its_version_in_another_checkout():
    def read_version(checkout):
        rubric = {"type": "llm-rubric", "value": f"file://{checkout}/rubric.txt", "provider": f"file://{checkout}/j.js"}
        return get_version(read_rows([build_row(case, build_component(rubric)) for case in (0, 1)]), "m")

    assert read_version("/home/a/project") == read_version("/ci/job-7")


@pytest.mark.parametrize(
    ("assertion", "score", "metric_traits", "direction"),
    [
        ({"type": "not-contains"}, 1, {"computed"}, "min"),
        ({"type": "javascript", "value": "output.length < 9"}, 1, {"computed"}, "min"),
        ({"type": "python", "value": "file://toxicity.py"}, 0.02, set(), None),
        (RUBRIC, 0.9, set(), "min"),
    ],
)
def test_traits_and_direction_follow_the_assertion(assertion, score, metric_traits, direction):
    export = read_rows([build_row(0, build_component(assertion, score, **{"pass": True}))])
    assert (export.traits["m"], export.directions.get("m")) == (metric_traits, direction)
    assert export.traits["success"] == metric_traits | {"total"}


def test_success_is_no_total_if_an_assertion_has_no_metric():
    row = build_row(1, test={"assert": [{"type": "equals", "metric": "m"}, {"type": "is-json"}]})
    assert "total" not in read_rows([build_row(0), row]).traits["success"]


def test_only_shared_category_labels_are_suggested_as_slices():
    rows = []
    for case in range(12):
        parity = ("even", "odd")[case % 2]
        metadata = {"team": parity, "category": parity, "ticket": f"t{case}", "suite": "all", "expected": parity}
        metadata["note"] = f"CANARY is this {parity}?"
        test = {"metadata": metadata, "vars": {"q": f"CANARY {case}", "city": parity, "lang": parity}}
        rows += [build_row(case, test=test, metadata={"route": parity}, repeatIndex=index) for index in range(3)]
    assert read_rows(rows, is_proposal=True).suggested_slices == ("category", "lang", "team")
    assert read_rows(rows).suggested_slices == ()


def test_each_family_of_prompts_has_its_own_baseline(cli):
    rows = [
        build_row(
            f"{label[0]}{case}", build_component("equals", int(case < passes)), promptIdx=index, prompt={"label": label}
        )
        for index, (label, passes) in enumerate({"rate-v1": 6, "rate-v2": 9, "pitch-v1": 5, "pitch-v2": 7}.items())
        for case in range(10)
    ]
    result = cli("scores import", write_export("a.json", rows))
    assert (result.code, "+30.0 points" in result.out, "+20.0 points" in result.out) == (0, True, True)
