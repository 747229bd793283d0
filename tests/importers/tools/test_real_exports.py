"""Exports that the real tools wrote give the counts and means that those tools report."""

import json

import pytest

from oloproof.ingest.metric_names import to_criterion_name
from tests.support import get_shared_path, read_stored_text

SCALES = ["--scale=length_chars=0:100", "--scale=wait_seconds=0:60", "--scale=penalty=0:10"]
# Where the tool counts rows, or counts text or a failed judge or script as 0, these are the per-case
# (count, mean) values.
PER_CASE_OVERRIDES = {
    ("trials-before.jsonl", "exact"): (5, 13 / 15),
    ("trials-after.jsonl", "exact"): (5, 14 / 15),
    ("repeats-before.json", "exact_match"): (4, 0.75),
    ("repeats-after.json", "exact_match"): (4, 0.875),
    ("stripped-before.json", "qualité"): (10, 0.628),
    ("asserts-before.json", "crashy"): (0, None),
    ("textscore-before.eval", "words"): (6, 3.25 / 6),
}


def average_promptfoo_repeats(path, name):
    rows = json.loads(path.with_suffix(".json").read_text())["results"]["results"]
    cases = {}
    for row in rows:
        if name in row["namedScores"]:
            cases.setdefault(row["testCase"]["description"], []).append(row["namedScores"][name])
    return len(cases), sum(sum(scores) / len(scores) for scores in cases.values()) / len(cases)


@pytest.mark.parametrize("tool", ["deepeval", "promptfoo", "inspect", "lm-eval", "braintrust"])
def test_every_file_gives_its_expected_counts_and_means(cli, tool):
    directory, checked_count = get_shared_path(f"exports/{tool}"), 0
    for file, reported_run in json.loads((directory / "expected.json").read_text()).items():
        result = cli("scores import --json --from", tool, directory / file, *SCALES)
        assert "canary" not in (result.out + result.err).lower()
        if "support_ppl" in file:
            assert (result.code, result.error_code, "not a mean of per-case numbers" in result.err) == (
                2,
                "no_scores",
                True,
            )
            continue
        for run, column in zip(result.json["runs"], reported_run.get("columns", [reported_run]), strict=True):
            metrics = {metric["criterion"]: metric for metric in run["metrics"]}
            for tool_name, reported in column["criteria"].items():
                name = to_criterion_name(tool_name.removesuffix(",none"))
                reported = reported.get("without_grader_errors", reported)
                expected = PER_CASE_OVERRIDES.get((file, name), (reported["scored"], reported["mean"]))
                if reported.get("is_mean_of_cases") is False:
                    assert name not in metrics
                    continue
                if file.startswith("repeat-"):
                    expected = average_promptfoo_repeats(directory / file, tool_name)
                if file.startswith("same-metric"):
                    name, expected = f"{name}_mock_judge_2", (expected[0] / 2, expected[1])
                assert (metrics[name]["observed"], metrics[name]["estimate"]) == pytest.approx(expected), (file, name)
                checked_count += 1
    assert checked_count >= 10
    assert "canary" not in read_stored_text()


@pytest.mark.parametrize(
    ("tool", "pattern"),
    [
        ("deepeval", "unnamed-{}.json"),
        ("promptfoo", "nodesc-{}.json"),
        ("inspect", "noid-{}.eval"),
        ("braintrust", "inline-{}.jsonl"),
        ("lm-eval", "{}/samples_support_moved_*"),
    ],
)
def test_shuffled_files_pair_by_question(cli, tool, pattern):
    """Each side has one question of its own, which position would pair with another."""
    files = [next(get_shared_path(f"exports/{tool}").glob(pattern.format(side))) for side in ("before", "after")]
    difference = cli("scores import --json --from", tool, *files).difference
    assert difference["paired"] + difference["missing"] == 13
    assert difference["paired"] >= 9


def test_an_aborted_run_keeps_its_planned_cases(cli):
    path = get_shared_path("exports/inspect/aborted-before.eval")
    metric = cli("scores import --json --from inspect", path).metrics["includes"]
    assert (metric["observed"], metric["missing"]) == (4, 8)


def test_another_judge_is_refused(cli):
    files = (get_shared_path(f"exports/deepeval/{name}.json") for name in ("before", "other-judge-after"))
    result = cli("scores import --json --from deepeval", *files)
    assert (result.code, result.error_code) == (2, "criterion_mismatch")
    assert "judge" in result.err
