"""Validation, its record, and its effect on the gate. Labels are simulated, except those of the public data."""

import functools
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import oloproof
from oloproof.judges import thresholds
from oloproof.judges.agreement_counts import count_agreement
from oloproof.model.criterion import Criterion, CriterionKind
from oloproof.policy.policy_file import Policy
from tests.judges.simulated_labels import JUDGES_FILE, capture_error, get_case_index, unwrap_output
from tests.support import (
    HEADER,
    assert_near,
    build_score_rows,
    fill_sheet,
    get_shared_path,
    write_file,
    write_policy,
    write_rows,
    write_score_file,
)

VERDICTS = [1, 1, 1, 0] * 25
NOT_VALIDATED = [("INSUFFICIENT_EVIDENCE", "evaluator_not_validated")]
PASSED = [("PASS", "observed_failures_within_limit")]


def import_full_labels(cli, run, values, column="passed", by="x"):
    rows = [(f"c{index}", "m", value) for index, value in enumerate(values, 1)]
    result = cli(f"labels import --run {run} --by {by}", write_rows("l.csv", [("case_id", "criterion", column), *rows]))
    assert result.code == 0, result.err


def run_gate(cli, *options, file="a.csv", **policy_keys):
    """A count of failures rests on the judge, whereas people's labels could settle a threshold."""
    rules = write_policy("max_failures: 50", require_validated_evaluators="true", **policy_keys)
    return cli("scores import --json --policy", rules, file, *options)


@pytest.fixture
def validated_judge(cli):
    write_score_file("a.csv", VERDICTS, judge="j", version="1")
    assert run_gate(cli, "--tool", "t").decisions == NOT_VALIDATED
    import_full_labels(cli, "a", VERDICTS)
    assert cli("evaluators validate m --by x").code == 0


def test_the_judges_file_alone_decides_in_a_fresh_store(cli, validated_judge):
    assert run_gate(cli, "--store", "fresh").decisions == PASSED
    assert "c1" not in JUDGES_FILE.read_text().replace("\n", " ").split()
    (evaluator,) = cli("evaluators list --json --store empty").json["evaluators"]
    assert (evaluator["status"], evaluator["labelled"]) == ("validated", 100)


def test_a_validation_covers_one_judge_version_and_tool(cli, validated_judge):
    assert run_gate(cli, file=write_score_file("b.csv", VERDICTS, judge="j", version="2")).decisions == NOT_VALIDATED
    assert run_gate(cli, "--tool", "other").decisions == NOT_VALIDATED
    assert run_gate(cli, "--tool", "t").decisions == PASSED
    assert cli("evaluators validate m --by x --json").error_code == "ambiguous_evaluator"


def test_the_current_policy_sets_the_thresholds(cli, validated_judge):
    result = run_gate(cli, minimum_evaluator_agreement=0.99)
    assert result.decisions == [("INSUFFICIENT_EVIDENCE", "evaluator_below_policy_bar")]
    write_file("release.yaml", Path("p.yaml").read_text())
    assert cli("evaluators validate m --by x").code == 2


def test_a_later_failure_revokes_whatever_the_thresholds(cli, validated_judge):
    import_full_labels(cli, "a", [1 - verdict for verdict in VERDICTS], by="y")
    result = cli("evaluators validate m --by x")
    assert (result.code, "revoked" in result.out) == (2, True)
    loose_thresholds = {
        "minimum_evaluator_agreement": 0,
        "maximum_evaluator_bias": 1,
        "minimum_evaluator_correlation": 0,
    }
    assert run_gate(cli, **loose_thresholds).decisions == NOT_VALIDATED


@pytest.mark.parametrize(
    ("damage", "code"),
    [
        (lambda text: text.replace("observed: 100", "observed: 900"), "file_damaged"),
        (lambda text: text.replace("judge: j", "judge: k"), "file_damaged"),
        (lambda text: text[: len(text) // 2], "invalid_yaml"),
        (lambda text: "", "file_damaged"),
        (lambda text: "<<<<<<< HEAD\n" + text, "merge_conflict"),
        (lambda text: text.replace("format: 2", "format: 3"), "newer_format"),
    ],
)
def test_a_damaged_record_is_an_error(cli, validated_judge, damage, code):
    JUDGES_FILE.write_text(damage(JUDGES_FILE.read_text()))
    result = run_gate(cli)
    assert (result.code, result.error_code, JUDGES_FILE.name in result.err) == (2, code, True)


def test_a_record_survives_windows_line_ends(cli, validated_judge):
    JUDGES_FILE.write_bytes(JUDGES_FILE.read_bytes().replace(b"\n", b"\r\n"))
    assert run_gate(cli).decisions == PASSED


def test_a_judge_that_passes_everything_is_refused(cli):
    cli("scores import", write_score_file("a.csv", [1] * 100))
    import_full_labels(cli, "a", [1] * 90 + [0] * 10)
    result, text = cli("evaluators validate m --by x --json"), cli("evaluators validate m --by x").out
    assert (result.code, result.json["agreement"]["estimate"], result.json["kappa"]) == (2, 0.9, 0)
    assert result.json["reasons"] == ["correlation_below_minimum", "recall_below_minimum"]
    assert "catches 0 of 10" in text
    assert "unlikely to change" in " ".join(text.split())
    assert not JUDGES_FILE.exists()


def test_labelling_half_a_sheet_cannot_inflate_agreement(cli):
    cli("scores import", write_score_file("a.csv", VERDICTS))
    cli("labels export a --criterion m --sample 100 --out s.csv")
    lines = Path(fill_sheet("s.csv", lambda row: VERDICTS[get_case_index(row)])).read_text().splitlines(True)
    cli("labels import", write_file("half.csv", "".join(lines[:51])))
    result = cli("evaluators validate m --by x --json").json
    assert (result["validated"], result["labelled"], result["unlabelled"]) == (False, 50, 50)
    assert result["agreement"]["lower"] < 0.5
    cli("labels import", write_file("rest.csv", "".join(lines[:1] + lines[51:])))
    assert cli("evaluators validate m --by x --json").json["labelled"] == 100


def test_a_case_counts_once_however_many_people_and_runs(cli, validated_judge):
    first = cli("evaluators validate m --by x --json").json
    cli("scores import", write_score_file("b.csv", VERDICTS[::-1], judge="j", version="1"))
    import_full_labels(cli, "a", VERDICTS, by="y")
    import_full_labels(cli, "b", VERDICTS[::-1])
    second = cli("evaluators validate m --by x --json").json
    assert (second["labelled"], second["agreement"]) == (100, first["agreement"])


def test_a_score_is_validated_by_numbers_and_never_by_its_verdict(cli):
    rng = np.random.default_rng(11)
    people = rng.integers(2, 6, 100)
    judge = np.clip(people + rng.normal(0, 0.3, 100), 1, 5).round(2).tolist()
    write_rows("a.csv", [HEADER, *build_score_rows(judge, "s", (1, 5), "j"), *build_score_rows(VERDICTS, judge="j")])
    command = "scores import a.csv --policy " + write_policy("metric: s, min: 3", require_validated_evaluators="true")
    cli(command)
    import_full_labels(cli, "a", VERDICTS)
    assert cli("evaluators validate m --by x").code == 0
    assert "people's numbers from 1 to 5" in unwrap_output(cli(command))
    write_file("l.csv", "case_id,criterion,passed\nc1,s,pass")
    assert capture_error(oloproof.import_labels, "l.csv", run="a").code == "label_kind_mismatch"
    cli("labels export a --criterion s --sample 60 --out s.csv")
    cli("labels import", fill_sheet("s.csv", lambda row: people[get_case_index(row)]))
    assert cli("evaluators validate s --by x").code == 0
    assert cli(command, "--json", "--store", "fresh").decisions == [("PASS", "lower_bound_meets_minimum")]


@pytest.mark.parametrize("label_count", [60, 300])
def test_a_judge_just_below_the_threshold_is_rarely_validated(label_count):
    @functools.cache
    def is_validated(error_count):
        people = np.arange(label_count) % 2
        judge = people ^ (np.arange(label_count) < error_count)
        answers = pl.DataFrame(
            {"run": "r", "case_id": range(label_count), "judge": judge * 1.0, "people": people * 1.0}
        )
        return not thresholds.check_thresholds(
            count_agreement(Criterion("m", CriterionKind.PASS_FAIL), answers), Policy().thresholds
        ).shortfalls

    outcomes = [
        is_validated(error_count) for error_count in np.random.default_rng(12).binomial(label_count, 1 - 0.699, 40_000)
    ]
    assert 0 < np.mean(outcomes) <= 0.025


def test_new_labels_are_never_served_stale(cli):
    command = "scores import --json", write_score_file("a.csv", VERDICTS), write_score_file("b.csv", [1] * 100)
    assert (cli(*command).difference["people"], cli(*command).metrics["m"]["corrected"]) == (None, None)
    for run in "ab":
        import_full_labels(cli, run, VERDICTS)
    result = cli(*command)
    assert (result.difference["people"]["estimate"], result.difference["judge_error"]["estimate"]) == (0, 0.25)
    assert [run["metrics"][0]["corrected"]["estimate"] for run in result.json["runs"]] == [0.75, 0.75]


def test_nq301_where_the_judge_and_people_point_opposite_ways(cli, monkeypatch):
    names = ["instructgpt-zeroshot", "instructgpt-fewshot"]
    files = [get_shared_path(f"public-data/nq301/{name}.csv") for name in names]
    rules = (f"metric: correct_{judge}, kind: superiority" for judge in ("davinci", "gpt4"))
    command = "scores import --json --policy " + write_policy(*rules, require_validated_evaluators="true")
    cli(command, *files)
    for name, file in zip(names, files, strict=True):
        assert cli("labels import --run", name, file.with_suffix(".labels.csv")).code == 0
    assert [cli(f"evaluators validate correct_{judge} --by x").code for judge in ("davinci", "gpt4")] == [0, 0]
    result = cli(command, *files)
    assert result.decisions == [
        ("MANUAL_REVIEW", "judge_favours_one_run", "people_disagree", "difference_below_zero"),
        ("INSUFFICIENT_EVIDENCE", "interval_overlaps_zero"),
    ]
    assert_near(result.difference["people"], -0.0037, 0.0907)
    assert_near(result.difference["judge_error"], -0.2008, -0.0729)

    Path("fresh").mkdir()
    for name in ("p.yaml", JUDGES_FILE):
        shutil.copy(name, "fresh")
    monkeypatch.chdir("fresh")
    assert cli(command, *files).json["comparisons"] == result.json["comparisons"]
    assert cli(command, *files).decisions == result.decisions
    assert cli(command, *files[::-1]).decisions == [decision[:3] for decision in result.decisions]


def test_hanna_agreement_without_correlation_is_refused(cli):
    cli("scores import", get_shared_path("public-data/hanna/gpt.csv"))
    cli("labels import --run gpt", get_shared_path("public-data/hanna/gpt.labels.csv"))
    result = cli("evaluators validate empathy --by x --json")
    assert (result.json["agreement"]["estimate"], result.json["correlation"]) == pytest.approx((0.82, 0.23), abs=0.005)
    assert (result.code, result.json["reasons"]) == (2, ["correlation_below_minimum"])


@pytest.mark.parametrize(
    ("sample", "expected_step"), [(4, "Next: oloproof labels export"), (8, "every scored case has a label")]
)
def test_a_larger_sample_is_offered_only_if_there_is_one(cli, sample, expected_step):
    cli("scores import", write_score_file("a.csv", [1, 0] * 4))
    cli("labels export a --criterion m --out s.csv --sample", sample)
    cli("labels import", fill_sheet("s.csv", lambda row: int(row["case_id"][1:]) % 2))
    result = cli("evaluators validate m --by x")
    assert (result.code, expected_step in result.out) == (2, True)
