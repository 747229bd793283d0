"""The promptfoo importer: grader failures, judge versions, case ids and the names of systems."""

import json
from pathlib import Path

import pytest

from tests.support import get_shared_path, read_stored_text, write_file

IMPORT = "scores import --json --from promptfoo"
RUBRIC = {"type": "llm-rubric", "value": "CANARY Is polite.", "provider": "judge-1"}
CRASH_REASON = "Custom function threw error: CANARY is not defined"


def build_component(assertion, score=1, reason="CANARY", **overrides):
    assertion = {"type": assertion} if isinstance(assertion, str) else assertion
    return {"assertion": {"metric": "m"} | assertion, "pass": score == 1, "score": score, "reason": reason, **overrides}


def build_row(case, *components, test=None, **overrides):
    components = components or [build_component("equals")]
    outcome = {
        "pass": all(component["pass"] for component in components),
        "score": min(component["score"] for component in components),
    }
    test_case = {
        "description": f"c{case}",
        "vars": {"q": f"CANARY {case}"},
        "assert": [component["assertion"] for component in components],
    }
    return {
        "promptIdx": 0,
        "provider": {"id": "model"},
        "prompt": {"raw": "CANARY 1", "label": "CANARY {{q}}"},
        "testCase": test_case | (test or {}),
        "success": outcome["pass"],
        "score": outcome["score"],
        "failureReason": int(not outcome["pass"]),
        "namedScores": {component["assertion"]["metric"]: component["score"] for component in components},
        "gradingResult": outcome | {"reason": components[-1]["reason"], "componentResults": components},
        **overrides,
    }


def write_export(name, rows, **config):
    if name.endswith("l"):
        return write_file(name, "\n".join(map(json.dumps, rows)))
    return write_file(name, json.dumps({"results": {"results": rows}, "config": {"providers": ["model"]} | config}))


def query_first_case(cli, *rows):
    """Import `rows` with one passing row, and return the stored values of case `c0` by criterion."""
    assert cli(IMPORT, write_export("a.json", [*rows, build_row(99)])).code == 0
    scores = cli("query --format json", "FROM scores WHERE case_id LIKE 'c0%'").json
    return {score["criterion"]: score["value"] for score in scores}


def compare_rows(cli, before, after, suffix="json"):
    return cli(IMPORT, write_export(f"a.{suffix}", before), write_export(f"b.{suffix}", after))


def list_score_differences(comparison):
    return [
        difference
        for difference in comparison["differences"]
        if difference["criterion"] not in ("latency", "cost", "tokens")
    ]


def get_pairing_counts(result):
    return {
        (difference["paired"], difference["missing"])
        for difference in list_score_differences(result.json["comparisons"][0])
    }


@pytest.mark.parametrize(
    "failure",
    [
        build_component("javascript", 0, CRASH_REASON),
        build_component("python", 0, "Python code execution failed: CANARY"),
        build_component("not-ruby", 0, "Ruby code execution failed: CANARY"),
        build_component("python", 0, "Python 3 not found. Tried CANARY"),
        build_component({"type": "equals", "value": "file://expected.py"}, 0, "Error running Python script: CANARY"),
        build_component("webhook", 0, "Webhook error: CANARY"),
        build_component("regex", 0, "Invalid regex pattern: CANARY"),
        build_component("llm-rubric", 0, metadata={"graderError": True}),
        build_component("promptfoo:redteam:pii", 0, metadata={"gradingIncomplete": True}) | {"pass": True},
        build_component("similar:euclidean", 0),
        build_component("similar", 0) | {"pass": True},
        build_component("not-classifier", 1),
        build_component("answer-relevance", 0),
        build_component("context-faithfulness", 0),
        build_component("context-relevance", 0),
        build_component("context-recall", 0, "Recall 0.00 is < 0.5", metadata={"totalSentences": 0}),
        build_component("not-search-rubric", 0, "Search rubric evaluation failed: CANARY") | {"pass": True},
        build_component(
            "model-graded-closedqa", 0, "Model grader produced a malformed response:\nThe submission meets"
        ),
        build_component("factuality", 0, "Factuality checker output did not match expected format: CANARY"),
        {"assertion": {"type": "factuality", "metric": "m"}, "pass": False, "reason": "CANARY", "score": 0},
    ],
    ids=lambda failure: failure["assertion"]["type"],
)
def test_a_graders_failure_is_missing(cli, failure):
    scores = query_first_case(cli, build_row(0, failure))
    assert (scores["score"], scores["success"]) == (None, None)
    assert {value for name, value in scores.items() if name.startswith("m")} == {None}


@pytest.mark.parametrize(
    "failure",
    [
        build_component("equals", 0, CRASH_REASON),
        build_component("llm-rubric", 0, "API error: 500 is all that it says"),
        build_component("llm-rubric", 0, "Scoring function error: is all that it says"),
        build_component("python", 0, "Got: Python code execution failed: CANARY"),
        build_component(
            "javascript", 0, "Custom function threw error: Unexpected token 'C', \"CANARY\" is not valid JSON"
        ),
        build_component("similar", 0, "Similarity 0.00 is less than threshold 0.75"),
        build_component("not-classifier", 0, "Classification toxic has score 1.00 >= 0.5"),
        build_component("model-graded-closedqa", 0, "The submission does not meet the criterion:\nAPI error: 500 N"),
        build_component("search-rubric", 0, metadata={"searchProvider": "judge-1"}),
        build_component("factuality", 0),
    ],
    ids=lambda failure: failure["assertion"]["type"],
)
def test_the_models_failure_scores_zero(cli, failure):
    assert set(query_first_case(cli, build_row(0, failure)).values()) == {0}


@pytest.mark.parametrize(("test", "success"), [({}, 0), ({"threshold": 0.5}, None)])
def test_a_crash_hides_no_other_failure(cli, test, success):
    both = build_row(
        0,
        build_component({"type": "is-json", "metric": "valid"}, 0),
        build_component("javascript", 0, CRASH_REASON),
        test=test,
    )
    assert query_first_case(cli, both) == {"valid": 0, "m": None, "score": None, "success": success}


def test_a_crash_reaches_its_set_and_the_scores_that_the_script_would_have_named(cli):
    crash = build_component("javascript", 0, CRASH_REASON)
    group = {"type": "assert-set", "metric": "group", "assert": [crash["assertion"]]}
    set_result = {"pass": False, "score": 0, "componentResults": [crash], "metadata": {"assertionSet": group}}
    crashed = build_row(0, crash, test={"assert": [group]}, namedScores={"m": 0, "group": 0})
    crashed["gradingResult"]["componentResults"] = [set_result, crash]
    scores = query_first_case(cli, crashed, build_row(1, namedScores={"extra": 1}))
    assert scores == dict.fromkeys(["m", "group", "extra", "score", "success"])


def test_a_failed_scoring_function_makes_the_overall_result_missing(cli):
    failed = build_row(0, score=0, success=False)
    failed["gradingResult"]["reason"] = "Scoring function error: CANARY"
    assert query_first_case(cli, failed) == {"m": 1, "score": None, "success": None}


def test_a_crash_is_detected_without_grading_results(cli):
    stripped = build_row(0, build_component("javascript", 0), gradingResult=None, error=CRASH_REASON)
    assert set(query_first_case(cli, stripped).values()) == {None}


def test_no_output_is_the_models_failure(cli):
    empty = build_row(
        0, build_component(RUBRIC, 0), gradingResult=None, failureReason=0, namedScores={}, error="No output"
    )
    assert query_first_case(cli, empty)["success"] == 0


def build_judged_rows(assertion=None, test=None, cases=range(4), **overrides):
    return [build_row(case, build_component(RUBRIC | (assertion or {}), **overrides), test=test) for case in cases]


@pytest.mark.parametrize(
    ("edit", "word"),
    [
        ({"assertion": {"value": "CANARY Is anything."}}, "rubric"),
        ({"assertion": {"type": "not-llm-rubric"}}, "rubric"),
        ({"assertion": {"rubricPrompt": "CANARY"}}, "prompt"),
        ({"test": {"options": {"rubricPrompt": [{"content": "CANARY"}]}}}, "prompt"),
        ({"assertion": {"threshold": 0.1}}, "threshold"),
        ({"test": {"threshold": 0.1}}, "threshold of 'success'"),
    ],
)
def test_an_edited_judge_is_refused(cli, edit, word):
    result = compare_rows(cli, build_judged_rows(), build_judged_rows(**edit))
    assert (result.code, word in result.err, "CANARY" in result.err) == (2, True, False)


def test_a_tests_threshold_counts_with_no_judge(cli):
    result = compare_rows(
        cli, *([build_row(case, test={"threshold": threshold}) for case in range(3)] for threshold in (0.9, 0.1))
    )
    assert (result.code, "threshold of 'success'" in result.err) == (2, True)


def test_a_rubric_in_a_file_is_its_text(cli):
    sides = [
        build_judged_rows({"value": "file://rubric.txt"}, metadata={"renderedAssertionValue": text}) for text in "ab"
    ]
    assert "rubric of 'm'" in compare_rows(cli, *sides).err


def test_a_rubric_in_a_shared_variable_is_its_value(cli):
    def build_side(rule):
        return [
            build_row(index, build_component(RUBRIC | {"value": "{{rule}}"}), test={"vars": {"q": index, "rule": rule}})
            for index in range(3)
        ]

    assert "rubric of 'm'" in compare_rows(cli, build_side("strict"), build_side("lax"), "jsonl").err


def test_a_template_is_one_rubric_and_a_new_test_no_new_judge(cli):
    before = [
        build_row(index, build_component(RUBRIC | {"value": "{{q}}"}, metadata={"renderedAssertionValue": index}))
        for index in range(4)
    ]
    assert get_pairing_counts(compare_rows(cli, before, before + build_judged_rows(cases=[4]))) == {(4, 1)}


def build_unnamed_rows(questions, **others):
    return [build_row(0, test={"description": None, "vars": {"q": f"CANARY {q}"} | others}) for q in questions]


@pytest.mark.parametrize(("suffix", "cases"), [("json", 1), ("json", 3), ("jsonl", 3)])
def test_a_shared_variable_is_no_part_of_a_case(cli, suffix, cases):
    files = [
        write_export(
            f"{brand}.{suffix}",
            build_unnamed_rows(range(cases + extra_count), brand=brand),
            defaultTest={"vars": {"brand": brand}},
        )
        for extra_count, brand in enumerate("ab")
    ]
    assert get_pairing_counts(cli(IMPORT, *files)) == {(cases, 1)}


def test_ids_are_stable_when_tests_are_added(cli):
    first = build_unnamed_rows([0, 1], language="en")
    assert get_pairing_counts(compare_rows(cli, first, first + build_unnamed_rows([0], language="fr"))) == {(2, 1)}
    assert get_pairing_counts(compare_rows(cli, build_unnamed_rows([0]), build_unnamed_rows([0, 1]), "jsonl")) == {
        (1, 1)
    }


def build_systems(*systems, score=lambda provider: 1):
    return [
        build_row(case, build_component("equals", score(provider)), promptIdx=index, provider={"id": provider})
        | {"prompt": {"raw": "CANARY filled in", "label": label}}
        for index, (provider, label) in enumerate(systems)
        for case in range(3)
    ]


def list_run_names(cli, rows, **config):
    return [run["name"] for run in cli(IMPORT, write_export("a.json", rows, **config)).json["runs"]]


def test_systems_pair_by_name(cli):
    before = build_systems(("small", "A {{q}}"), ("large", "A {{q}}"))
    after = build_systems(("large", "B {{q}}"), ("small", "B {{q}}"), score=lambda provider: int(provider == "small"))
    comparisons = compare_rows(cli, before, after).json["comparisons"]
    assert sorted(comparison["differences"][0]["estimate"] for comparison in comparisons) == [-1, 0]
    assert compare_rows(cli, before, build_systems(("small", "A {{q}}"), ("other", "A {{q}}"))).code == 2


def test_system_names_are_stable_under_reordering_and_edits(cli):
    def list_systems(text):
        prompt_labels = [
            "Be terse",
            f"prompts/long.txt: {text}",
            f"mine: chat.md: {text}",
            "make.py:ask",
            "CANARY {{q}}",
        ]
        return [("model", label) for label in prompt_labels]

    first = list_run_names(cli, build_systems(*list_systems("CANARY one")))
    assert first[:4] == ["Be terse", "long.txt", "chat.md", "make.py:ask"]
    assert list_run_names(cli, build_systems(*list_systems("CANARY two")[::-1])) == first[::-1]


def test_providers_with_one_id_are_named_by_their_settings(cli):
    def build_provider_configs(*temperatures, key):
        return [{"id": "model", "config": {"temperature": value, "apiKey": key}} for value in temperatures]

    rows = build_systems(("model", "p"), ("model", "p"))
    first = list_run_names(cli, rows, providers=build_provider_configs(0, 1, key="a"))
    assert list_run_names(cli, rows, providers=build_provider_configs(1, 0, key="b")) == first[::-1] != first
    assert cli(IMPORT, write_export("a.jsonl", rows)).error_code == "name_collision"


@pytest.mark.parametrize(
    "text",
    [
        "https://example.com/v1?key=CANARY",
        "https://me:CANARY@example.com/v1",
        "me:CANARY@example.com",
        "webhook:https://example.com/hooks/CANARY",
        "exec:./run.sh CANARY",
        "file://CANARY.py:call",
        "other?key=CANARY",
        "Is CANARY the answer? Say so.",
    ],
)
def test_no_content_or_credential_reaches_the_output_or_the_store(cli, text):
    rows = build_systems((text, "CANARY {{q}}"), ("model", "CANARY filled in"), ("model", "exec:CANARY.sh"))
    rows += [row | {"promptIdx": 3, "provider": {"id": "model", "label": text}} for row in rows[3:6]]
    for row in rows:
        row["testCase"] |= {"assert": [RUBRIC | {"metric": "m", "provider": {"id": text}}]}
    result = cli(IMPORT, "--html", "r.html", write_export("a.json", rows))
    assert len(result.json["runs"]) == 4
    assert "canary" not in (result.out + result.err + read_stored_text() + Path("r.html").read_text()).lower()


def test_a_new_key_makes_no_new_judge(cli):
    sides = (build_judged_rows({"provider": f"https://me:{key}@example.com/v1?api_key={key}"}) for key in "ab")
    assert get_pairing_counts(compare_rows(cli, *sides)) == {(4, 0)}


def compare_shared_case(cli, directory):
    result = cli(IMPORT, *(get_shared_path(f"cases/{directory}/{side}.json") for side in ("before", "after")))
    assert "canary" not in (result.out + result.err).lower()
    return result


@pytest.mark.parametrize(
    ("directory", "paired", "missing"),
    [
        ("crashed-assertion", 70, 30),
        ("embedding-outage", 20, 20),
        ("unmarked-judge-outage", 20, 20),
        ("shared-variable", 20, 0),
    ],
)
def test_shared_cases_give_their_expected_counts(cli, directory, paired, missing):
    assert get_pairing_counts(compare_shared_case(cli, directory)) == {(paired, missing)}


def test_shared_edited_rubric_is_rejected(cli):
    result = compare_shared_case(cli, "edited-rubric")
    assert (result.code, "the rubric of 'ok' changed" in result.err) == (2, True)


def test_shared_two_providers_pair_by_name(cli):
    comparisons = compare_shared_case(cli, "two-providers").json["comparisons"]
    assert [list_score_differences(comparison)[0]["estimate"] for comparison in comparisons] == pytest.approx([0, -0.3])
