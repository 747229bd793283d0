"""Each tool's repeats become trials, retries do not, and a crashed trial stays missing."""

import hashlib
import json

import pytest

from oloproof import recipe
from oloproof.errors import InputError
from tests.support import build_inspect_archive, write_file


def get_values_by_case(export, criterion="m"):
    """Return the values of `criterion` by case id, in trial order."""
    values = {}
    for row in sorted(export.frame.to_dicts(), key=lambda row: int(row.get("trial", 1))):
        if row["criterion"] == criterion:
            values.setdefault(row["case_id"], []).append(row["passed"] if row["score"] is None else row["score"])
    return values


def read_content(tool_name, content):
    text = "\n".join(map(json.dumps, content)) if isinstance(content, list) else json.dumps(content)
    return recipe.from_file(tool_name, write_file("export", text), [])


def import_deepeval(attempts):
    def build_metrics(score):
        outcome = {"error": "x", "success": False} if score is None else {"score": score, "success": score == 1}
        return [{"name": "m", "threshold": 1, **outcome}]

    return read_content(
        "deepeval",
        {"testCases": [{"name": case, "input": "q", "metricsData": build_metrics(score)} for case, score in attempts]},
    )


def build_promptfoo_row(case, score, **overrides):
    test = {"description": case, "vars": {"q": "q"}, "assert": [{"type": "equals", "metric": "m"}]}
    outcome = {"failureReason": 2} if score is None else {"namedScores": {"m": score}, "gradingResult": {}}
    return {"promptIdx": 0, "testCase": test, "score": score or 0, "success": score == 1, **outcome, **overrides}


def import_promptfoo(attempts):
    return read_content("promptfoo", [build_promptfoo_row(case, score) for case, score in attempts])


def import_braintrust(attempts):
    spans = [
        {
            "id": f"{index}",
            "root_span_id": f"{index}",
            "created": f"{index:04}",
            "origin": {"id": case},
            "scores": {"m": score},
        }
        for index, (case, score) in enumerate(attempts)
    ]
    return read_content("braintrust", spans[::-1])


def import_feedback(attempts):
    collector = recipe.Collector("experiment", [case for case, _ in attempts])
    recipe.add_feedback(collector, [(index, "m", False, score, True) for index, (_, score) in enumerate(attempts)])
    return collector.export({}, None)


every_unindexed_tool = pytest.mark.parametrize(
    "import_attempts", [import_deepeval, import_promptfoo, import_braintrust, import_feedback]
)


@every_unindexed_tool
def test_repeats_are_trials_in_order(import_attempts):
    export = import_attempts([("a", 1), ("b", 0), ("a", 0), ("b", None)])
    assert get_values_by_case(export) == {"a": [1, 0], "b": [0, None]}
    assert "trial" not in import_attempts([("a", 1), ("b", 0)]).frame


@pytest.mark.parametrize(
    ("import_attempts", "criterion"),
    [(import_deepeval, "m_passed"), (import_promptfoo, "success"), (import_feedback, "m")],
)
def test_a_verdict_stays_a_verdict(import_attempts, criterion):
    rows = import_attempts([("a", 1), ("a", 0)]).frame.filter(criterion=criterion).sort("trial")
    assert rows.select("trial", "passed", "score").rows() == [("1", True, None), ("2", False, None)]


@every_unindexed_tool
@pytest.mark.parametrize(("first", "retry", "expected"), [(0, 1, 0), (None, 1, None), (1, None, None)])
def test_the_first_counts_and_a_retry_hides_no_crash(import_attempts, first, retry, expected):
    export = import_attempts([("a", first), ("b", 1), ("c", 1), ("a", retry)])
    assert get_values_by_case(export) == {"a": [expected], "b": [1], "c": [1]}
    assert ("trial" in export.frame, "retries" in export.notes[-1]) == (False, True)


@every_unindexed_tool
@pytest.mark.parametrize(("repeated_count", "first", "trials"), [(16, 0, 2), (2, 1, 2), (2, 0, 1)])
def test_trials_that_most_cases_lost_are_not_taken_for_retries(import_attempts, repeated_count, first, trials):
    """A second row is a trial if too many cases have one, or if it follows a pass."""
    attempts = [(f"c{index}", first) for index in range(40)] + [(f"c{index}", 1) for index in range(repeated_count)]
    assert len(get_values_by_case(import_attempts(attempts))["c0"]) == trials


def test_promptfoo_gives_its_index_and_its_planned_count():
    rows = [build_promptfoo_row("a", 0, repeatIndex=1), build_promptfoo_row("a", 1, repeatIndex=0)]
    rows += [build_promptfoo_row("b", 1, repeatIndex=1)]
    assert get_values_by_case(read_content("promptfoo", rows)) == {"a": [1, 0], "b": [None, 1]}
    document = {"results": {"results": [build_promptfoo_row("a", 1)]}, "runtimeOptions": {"repeat": 3}}
    assert get_values_by_case(read_content("promptfoo", document)) == {"a": [1, None, None]}


def test_a_second_promptfoo_test_of_one_input_is_no_retry():
    other = build_promptfoo_row("a", 0)
    other["testCase"]["assert"] = [{"type": "contains", "metric": "m"}]
    export = read_content("promptfoo", [build_promptfoo_row(case, 1) for case in "abc"] + [other])
    assert (get_values_by_case(export)["a"], get_values_by_case(export, "success")["a"]) == ([0.5], [False])


def build_inspect_log(grades, **config):
    """Return a log with an epoch for each letter in `grades`, by case. The letter `x` is an epoch that crashed."""
    samples = [
        {"id": case, "epoch": epoch, "input": "q"}
        | ({"error": "x"} if grade == "x" else {"scores": {"m": {"value": grade}}})
        for case, case_grades in grades.items()
        for epoch, grade in enumerate(case_grades, 1)
    ]
    return {
        "status": "success",
        "eval": {"dataset": {"sample_ids": list(grades)}, "config": config},
        "samples": samples,
    }


def test_every_planned_epoch_has_a_row():
    log = build_inspect_log({"a": "CI", "b": "xC", "c": ""}, epochs=3)
    for export in (
        read_content("inspect", log),
        recipe.from_file("inspect", write_file("a.eval", build_inspect_archive(log)), []),
    ):
        assert get_values_by_case(export) == {"a": [1, 0, None], "b": [None, 1, None], "c": [None] * 3}


def build_reduction(reducer, **values):
    return {
        "samples": [{"sample_id": case, "value": value} for case, value in values.items()],
        "scorer": "m",
        "reducer": reducer,
    }


def test_a_reduced_score_is_missing_if_a_crashed_epoch_could_change_it():
    log = build_inspect_log({"a": "CI", "b": "Cx", "c": "Ix"}, epochs=2, epochs_reducer=["max", "median"])
    reductions = [build_reduction("max", a=1, b=1, c=0), build_reduction("median", a=0.5, b=1, c=0)]
    export = read_content("inspect", log | {"reductions": reductions})
    assert get_values_by_case(export, "m_max") == {"a": [1], "b": [1], "c": [None]}
    assert get_values_by_case(export, "m_median") == {"a": [0.5], "b": [None], "c": [None]}
    assert get_values_by_case(export) == {"a": [1, 0], "b": [1, None], "c": [0, None]}


def test_reductions_alone_are_read_only_if_every_epoch_finished():
    log = build_inspect_log({"a": "", "b": ""}, epochs=2) | {"reductions": [build_reduction(None, a=1, b=0.5)]}
    export = read_content("inspect", log | {"results": {"total_samples": 4, "completed_samples": 4}})
    assert get_values_by_case(export) == {"a": [1], "b": [0.5]}
    with pytest.raises(InputError) as raised:
        read_content("inspect", log | {"results": {"total_samples": 4, "completed_samples": 3}})
    assert raised.value.code == "incomplete_export"


@pytest.mark.parametrize("question", ["é\x7f\n", {"b": [1e-05, 1e16, None], "a": float("nan")}, [True, 2**70]])
def test_an_unnamed_case_keeps_the_id_that_stored_runs_have(question):
    canonical = json.dumps(question, sort_keys=True, separators=(",", ":")).encode()
    export = read_content("deepeval", {"testCases": [{"input": question, "metricsData": [{"name": "m", "score": 1}]}]})
    assert list(get_values_by_case(export)) == ["input-" + hashlib.sha256(canonical).hexdigest()[:20]]
