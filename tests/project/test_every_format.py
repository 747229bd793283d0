"""Whatever a metric is called, and in whatever format, the project file that `setup` writes blocks its collapse."""

import pytest

import oloproof
from tests.project.formats import WRITERS

CASE_COUNT = 30
GOOD_NAMES = [
    *("accuracy", "correct", "correct_answer", "answer_correct", "is_correct", "exact_match", "f1", "passed"),
    *("resolved_first_time", "on_time", "in_time", "within_budget", "cost_ok", "latency_ok", "under_token_limit"),
    *("answer_relevancy", "context_precision", "context_recall", "faithfulness", "groundedness", "helpful", "tone"),
    *("response_ok", "output_valid", "valid_json", "has_citation", "question_answered", "prompt_adherence", "reward"),
    *("input_understood", "reference_match", "expected_match", "label_match", "id_match", "name_correct", "win"),
    *("date_correct", "count_correct", "length_ok", "price_correct", "time_correct", "tool_call_correct", "polite"),
    *("reasoning_quality", "explanation_quality", "summary_quality", "comment_helpful", "text_similarity", "safe"),
    *("model_graded", "task_completed", "steps_followed", "retrieval_hit", "hit_rate", "no_error", "error_free"),
    *("source_cited", "language_match", "format_ok", "sql_runs", "compiles", "tests_pass", "grade", "verdict"),
    *("result", "outcome", "rating", "judge_score", "index_used", "version_correct", "user_satisfied", "complete"),
]
BAD_NAMES = [
    *("hallucination", "hallucinated", "toxicity", "toxic", "bias", "refused", "refusal", "harmful", "pii_leak"),
    *("jailbroken", "off_topic", "contradiction", "wrong_answer", "incorrect", "known_fail", "escalated", "unsafe"),
    *("noise_sensitivity", "wer", "violation", "truncated", "too_long", "false_positive", "flagged", "risk"),
    *("over_budget", "needs_review", "not_correct"),
]
NAMES = [*GOOD_NAMES, *BAD_NAMES]
NAMES_PER_FILE = 4


def build_run(names, collapsed_names=()):
    """Nine cases in ten are at each metric's good end, or for `collapsed_names`, at its bad end."""
    return {
        name: [int((index % 10 > 0) ^ (name in BAD_NAMES) ^ (name in collapsed_names)) for index in range(CASE_COUNT)]
        for name in names
    }


def start_project(write, names):
    path = write("main", build_run(names))
    oloproof.setup(path)
    oloproof.record(path)


def list_blocked(report):
    return {decision.rule.metric for decision in report.decisions if decision.action == "BLOCK"}


def test_there_are_a_hundred_names():
    assert len(set(NAMES)) == 100


@pytest.mark.parametrize("start", range(0, len(NAMES), NAMES_PER_FILE))
def test_each_name_collapses_in_turn(start):
    """The formats take turns, since the next test gives every name to every format."""
    write = list(WRITERS.values())[start // NAMES_PER_FILE % len(WRITERS)]
    names = NAMES[start : start + NAMES_PER_FILE]
    start_project(write, names)
    assert oloproof.check(write("same", build_run(names[::-1]))).exit_code == 0
    for name in names:
        report = oloproof.check(write("change", build_run(names, [name])))
        assert (report.exit_code in (1, 3), list_blocked(report)) == (True, {name})
        assert "go ahead" not in report.to_markdown()


@pytest.mark.parametrize("format_name", WRITERS)
def test_every_name_has_its_own_alarm_in_every_format(format_name):
    write = WRITERS[format_name]
    start_project(write, NAMES)
    report = oloproof.check(write("change", build_run(NAMES, NAMES)))
    assert set(NAMES) - list_blocked(report) == set()


@pytest.mark.parametrize("format_name", WRITERS)
@pytest.mark.parametrize("change", ["a metric vanishes", "the export is cut off"])
def test_what_was_not_scored_blocks(format_name, change):
    write, names = WRITERS[format_name], ["accuracy", "tone"]
    start_project(write, names)
    run = build_run(names[:1])
    if change == "the export is cut off":
        run = {name: values[:20] for name, values in build_run(names).items()}
    report = oloproof.check(write("change", run))
    assert (report.exit_code, "tone" in list_blocked(report)) == (3, True)


@pytest.mark.parametrize("format_name", WRITERS)
def test_a_new_metric_warns_in_every_output(format_name):
    write = WRITERS[format_name]
    start_project(write, ["accuracy"])
    report = oloproof.check(write("change", build_run(["accuracy", "toxicity"], ["toxicity"])))
    assert (report.gate.action, "undeclared_column" in report.decisions[0].reasons) == ("WARN", True)
    assert report.to_dict()["runs"][1]["undeclared"] == ["toxicity"]
    for output in (report.to_text(), report.to_markdown(), report.to_html(), report.to_junit()):
        assert "toxicity" in output
