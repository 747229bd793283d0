"""The Inspect importer: grades, failures, judges and content, on small logs in both formats."""

import json
import zipfile
from pathlib import Path

import pytest

from tests.support import get_shared_path, read_stored_text, write_file


def build_log(scores, scorer=None, **config):
    """Return a log with a sample for each of `scores`, which is a value or a whole score with the key `value`."""
    scorer = {"name": "m"} | (scorer or {})
    scores = [score if isinstance(score, dict) and "value" in score else {"value": score} for score in scores]
    samples = [
        {"id": f"c{index}", "input": f"SECRET {index}", "scores": {scorer["name"]: score}}
        for index, score in enumerate(scores)
    ]
    return {"status": "success", "eval": {"model": "j", "config": config, "scorers": [scorer]}, "samples": samples}


def summarize_sample(sample):
    """Return `sample` as it appears in an archive's summaries, without score history or invalidation."""
    scores = {name: score | {"history": []} for name, score in sample.get("scores", {}).items()}
    return sample | {"scores": scores, "invalidation": None}


@pytest.fixture(params=["json", "eval"])
def import_logs(cli, request):
    def write_log(number, log):
        if request.param == "json":
            return write_file(f"{number}.json", json.dumps(log))
        with zipfile.ZipFile(f"{number}.eval", "w") as archive:
            for index, sample in enumerate(log["samples"]):
                archive.writestr(f"samples/{index}.json", json.dumps(sample))
            archive.writestr("summaries.json", json.dumps([summarize_sample(sample) for sample in log["samples"]]))
            archive.writestr("reductions.json", json.dumps(log.get("reductions", [])))
            archive.writestr("header.json", json.dumps(log | {"samples": None, "reductions": None}))
        return f"{number}.eval"

    return lambda *logs, flags="": cli(
        f"scores import --json --from inspect {flags}", *(write_log(number, log) for number, log in enumerate(logs))
    )


def get_estimate_and_missing(result, name="m"):
    return result.metrics[name]["estimate"], result.metrics[name]["missing"]


def test_shared_custom_grades_need_values(cli):
    path = get_shared_path("cases/own-grades/run.json")
    result = cli("scores import --json --from inspect", path)
    assert (result.code, result.error_code, "--value F=NUMBER --value P=NUMBER" in result.err) == (2, "no_scores", True)
    assert get_estimate_and_missing(
        cli("scores import --json --from inspect --value P=1 --value F=0", path), "match"
    ) == (0.8, 0)


def test_shared_scored_errors_count(cli):
    result = cli("scores import --json --from inspect", get_shared_path("cases/scored-errors/run.json"))
    assert get_estimate_and_missing(result, "match") == (0.8, 0)


def test_shared_crashed_epochs_are_missing(cli):
    files = [get_shared_path(f"cases/crashed-epochs/{side}.json") for side in ("before", "after")]
    difference = cli("scores import --json --from inspect", *files).difference
    assert [difference[key] for key in ("lower", "upper", "missing_trials")] == pytest.approx(
        [-0.036, 0.422, 200], abs=5e-4
    )


def test_epochs_that_crash_instead_of_failing_are_no_gain(import_logs):
    def build_epoch_log(last):
        outcomes = [{"scores": {"m": {"value": "C"}}}] * 3 + [last] * 2
        samples = [
            {"id": f"c{index}", "epoch": epoch, "input": "q"} | outcome
            for index in range(100)
            for epoch, outcome in enumerate(outcomes, 1)
        ]
        return build_log([], epochs=5) | {"samples": samples}

    difference = import_logs(
        build_epoch_log({"scores": {"m": {"value": "I"}}}), build_epoch_log({"error": "x"})
    ).difference
    assert [difference[key] for key in ("lower", "upper", "missing_trials")] == pytest.approx(
        [-0.036, 0.422, 200], abs=5e-4
    )


@pytest.mark.parametrize(("score_on_error", "expected"), [(True, (0.8, 1)), (False, (1, 2))])
def test_a_grade_given_on_error_counts_if_it_was_asked_for(import_logs, score_on_error, expected):
    log = build_log([*"CCCCI", None], score_on_error=score_on_error)
    for sample in log["samples"][4:]:
        sample["error"] = {"message": "SECRET"}
    assert get_estimate_and_missing(import_logs(log)) == expected


CUSTOM_CONVERSION = {"metrics": [{"name": "accuracy", "options": {"to_float": "to_float"}}]}


@pytest.mark.parametrize(
    ("grades", "scorer", "values", "mean"),
    [
        ("PPPPF", {}, "P=1 F=0", 0.8),
        ("PP", {}, "P=1 F=0", 1),
        ("ABCC", {}, "A=1 B=0.5 C=0", 0.375),
        ("CPII", CUSTOM_CONVERSION, "C=1 P=0 I=0", 0.25),
        (["SECRET", "secret", "secret", "secret"], {}, "SECRET=1 secret=0", 0.25),
    ],
)
def test_custom_grades_are_never_guessed(import_logs, grades, scorer, values, mean):
    result = import_logs(build_log(grades, scorer))
    assert (result.code, result.error_code) == (2, "no_scores")
    assert ("--value" in result.err, "secret" in result.err.lower()) == (True, False)
    flags = " ".join(f"--value {assignment}" for assignment in values.split())
    assert get_estimate_and_missing(import_logs(build_log(grades, scorer), flags=flags)) == (mean, 0)


def test_partial_credit_keeps_its_default_value(import_logs):
    assert get_estimate_and_missing(import_logs(build_log("PP", {"options": {"partial_credit": True}}))) == (0.5, 0)
    assert get_estimate_and_missing(import_logs(build_log("CPIX"), flags="--value P=1 --value F=0")) == (0.5, 1)


def test_letters_that_were_given_other_values_are_not_compared(import_logs):
    assert import_logs(build_log("CI"), build_log("CC"), flags="--value A=1 --value C=0.5").code == 2
    assert import_logs(build_log("PF"), build_log("FF"), flags="--value P=1 --value F=0").difference["fell"] == 1


def test_a_reducer_of_custom_grades_is_left_out(import_logs):
    reduced = {"scorer": "m", "reducer": "max", "samples": [{"sample_id": "c0", "value": 0.5}]}
    log = build_log("PF", epochs_reducer=["max"]) | {"reductions": [reduced]}
    assert import_logs(log).code == 2
    assert list(import_logs(log, flags="--value P=1 --value F=0").metrics) == ["m"]


@pytest.mark.parametrize(
    ("score", "expected"),
    [
        ({"value": float("nan"), "reason": "excluded"}, (1, 1)),
        ({"value": 0, "reason": "grader_failed"}, (1, 1)),
        ({"value": 0.5, "reason": "scoring_failed"}, (1, 1)),
        ({"value": "I", "reason": "timeout"}, (1, 1)),
        ({"value": "I", "explanation": "Grade not found in model output: SECRET"}, (1, 1)),
        ({"value": "I", "reason": "grader_failed", "history": [{"value": "I"}, {"value": "UNCHANGED"}]}, (1, 1)),
        ({"value": "I", "reason": "grader_failed", "history": [{"value": 0}, {"value": "I"}]}, (0.5, 0)),
        ({"value": "I", "reason": "refusal"}, (0.5, 0)),
        ({"value": "I", "reason": "zeroed"}, (0.5, 0)),
    ],
)
def test_a_graders_failure_is_not_the_models(import_logs, score, expected):
    assert get_estimate_and_missing(import_logs(build_log(["C", score]))) == expected


def test_an_invalidated_sample_is_missing(import_logs):
    log = build_log("CI", score_on_error=True) | {"invalidated": True}
    log["samples"][1]["invalidation"] = {"reason": "SECRET"}
    assert get_estimate_and_missing(import_logs(log)) == (1, 1)


def build_graded_log(options):
    return build_log("CCI", {"name": "model_graded_qa", "options": {"instructions": "SECRET"} | options})


@pytest.mark.parametrize(
    ("edit", "changed"),
    [
        ({"instructions": "SECRET, gently"}, "rubric"),
        ({"template": "SECRET"}, "prompt"),
        ({"grade_pattern": "SECRET"}, "settings"),
        ({"partial_credit": True}, "settings"),
        ({"model": {"model": "j", "config": {"temperature": 1}}}, "settings"),
    ],
)
def test_an_edited_judge_is_another_judge(import_logs, edit, changed):
    result = import_logs(build_graded_log({}), build_graded_log(edit))
    assert (result.code, f"the {changed} of" in result.err, "SECRET" in result.err) == (2, True, False)
    assert (
        import_logs(build_graded_log({}), build_graded_log(edit), flags="--judge-version 1").difference["paired"] == 3
    )


def test_a_first_option_makes_another_judge(import_logs):
    assert import_logs(build_log("CI"), build_log("CI", {"options": {"ignore_case": False}})).code == 2


def test_options_that_cannot_change_a_score_make_no_new_judge(import_logs):
    model = {"model": "j", "config": {"max_connections": 9}, "base_url": "SECRET", "model_args": {"key": "SECRET"}}
    same = build_graded_log({"model": model, "partial_credit": False, "template": None, "model_role": "other"})
    assert import_logs(build_graded_log({}), same).difference["paired"] == 3


def test_ifevals_counts_are_not_scores(import_logs):
    log = build_log(
        [{"prompt_level_strict": bool(index), "inst_level_strict": index, "num_instructions": 1} for index in (0, 1)]
    )
    result = import_logs(log)
    assert (list(result.metrics), result.err.count("is a count")) == (["m_prompt_level_strict"], 2)
    assert import_logs(log, flags="--scale m_inst_level_strict=0:3").metrics["m_inst_level_strict"]["scale"] == [0, 3]


def test_no_content_reaches_the_output_or_the_store(import_logs):
    values = [{"tone": 1, "Is it SECRET?": 0, f"SECRET{index}": 1, "answer": f"SECRET{index}"} for index in range(4)]
    values[0]["rare"] = 1
    log = build_log(values, {"metrics": {"rare": [], "*": []}, "options": {"rubric": "SECRET"}}, epochs=2)
    log["samples"][0]["id"] = "The answer is SECRET."
    log["samples"][1] |= {"id": "SECRET one", "input": "SECRET one"}
    log["samples"] += [sample | {"epoch": 2} for sample in log["samples"]]
    log["eval"]["dataset"] = {"sample_ids": ["What is SECRET?", "SECRET two"]}
    result = import_logs(log, flags="--html r.html")
    assert sorted(name[:6] for name in result.metrics) == ["m_key_", "m_rare", "m_tone"]
    assert (get_estimate_and_missing(result, "m_tone"), "4 keys" in result.err) == ((1, 2), True)
    assert "secret" not in (result.out + result.err + read_stored_text() + Path("r.html").read_text()).lower()


def test_keys_that_differ_for_each_case_are_not_too_many_criteria(import_logs):
    result = import_logs(build_log([{f"SECRET{index}": 1} for index in range(3000)]))
    assert (result.code, result.error_code) == (2, "no_scores")
    assert ("may be content" in result.err, "SECRET" in result.err) == (True, False)
