"""Labels cannot be lost or overridden. Labels are simulated, except those of the public data."""

import csv
import shutil
import subprocess
from collections import defaultdict

import numpy as np
import polars as pl
import pytest
from scipy import stats

import oloproof
from tests.judges.simulated_labels import (
    JUDGES_FILE,
    REVIEW,
    UNDECIDED,
    VALIDATION_REQUIRED,
    capture_error,
    get_case_index,
    label_sample,
    unwrap_output,
)
from tests.oracle import compute_exact_interval
from tests.support import (
    HEADER,
    assert_near,
    build_score_rows,
    get_shared_path,
    write_file,
    write_policy,
    write_rows,
    write_score_file,
    write_trial_file,
)


def convert_to_parquet(name):
    """Write the CSV file `name` as Parquet with its rows reversed, and return the new path."""
    pl.read_csv(name, infer_schema=False).reverse().write_parquet(f"{name}.parquet")
    return f"{name}.parquet"


@pytest.fixture
def biased_judge_command(cli):
    """Set up a judge that passes 90 of the candidate's answers that people fail, and return the gate command."""
    truth = [1, 0] * 250
    inflated = [1 if index < 180 else value for index, value in enumerate(truth)]
    files = write_score_file("a.csv", truth, judge="j"), write_score_file("b.csv", inflated, judge="j")
    cli("scores import", *files)
    label_sample(cli, "a b", 100, lambda row: truth[get_case_index(row)])
    assert cli("evaluators validate m --by x").code == 0
    command = "scores import --json --policy " + write_policy("kind: superiority", **VALIDATION_REQUIRED)
    assert cli(command, *files).decisions == [(REVIEW, "judge_favours_one_run")]
    return command


def test_blank_rows_never_silence_an_alarm(cli, biased_judge_command):
    labelled = set(oloproof.query("SELECT case_id FROM labels")["case_id"])
    label_sample(cli, "a b", 300, lambda row: 1 - get_case_index(row) % 2 if row["case_id"] in labelled else "")
    result = cli(biased_judge_command, "a.csv", "b.csv")
    assert result.decisions == [(REVIEW, "judge_favours_one_run")]
    assert result.difference["judge_error"]["lower"] < 0


@pytest.mark.parametrize("deleted", ["nothing", "the store", "the judges file"])
def test_human_estimates_follow_the_scores_and_not_the_bytes(cli, biased_judge_command, deleted):
    people = cli(biased_judge_command, "a.csv", "b.csv").difference["people"]
    if deleted == "the store":
        shutil.rmtree(".oloproof")
    elif deleted == "the judges file":
        JUDGES_FILE.unlink()
    for files in (["a.csv", convert_to_parquet("b.csv")], [convert_to_parquet("a.csv"), convert_to_parquet("b.csv")]):
        result = cli(biased_judge_command, *files)
        assert (result.decisions, result.difference["people"]) == ([(REVIEW, "judge_favours_one_run")], people)
    assert (
        cli(biased_judge_command, "a.csv", write_score_file("c.csv", [1] * 500, judge="j")).difference["people"] is None
    )


@pytest.mark.parametrize(
    ("rule", "outcome"),
    [
        ("min: 0.85", ([("FAIL", "upper_bound_below_minimum")], 1)),
        ("max_failures: 45", ([(REVIEW, "people_disagree")], 4)),
    ],
)
def test_a_floor_that_people_fail_does_not_pass(cli, rule, outcome):
    judge = [int(index % 10 > 0) for index in range(400)]
    command = "scores import --json --policy " + write_policy(
        rule, minimum_evaluator_agreement=0.5, minimum_evaluator_recall=0.3, **VALIDATION_REQUIRED
    )
    cli(command, write_score_file("a.csv", judge, judge="j"))
    label_sample(cli, "a", 300, lambda row: int(get_case_index(row) % 10 > 2))
    assert cli("evaluators validate m --by x --policy p.yaml").code == 0
    for options in (["a.csv"], [convert_to_parquet("a.csv"), "--store", "fresh"]):
        result = cli(command, *options)
        assert (result.decisions, result.code) == outcome
    assert "people's labels on 300 cases" in unwrap_output(cli("gate a --policy p.yaml"))
    assert cli("gate a --policy", write_policy("min: 0.6", **VALIDATION_REQUIRED)).code == 0


@pytest.fixture
def copy_judge(cli):
    """Import the run `a`, and return a function that gives a sheet's row the same verdict as the judge."""
    cli("scores import", write_score_file("a.csv", [1, 1, 1, 0] * 125, judge="j"))
    return lambda row: int(get_case_index(row) % 4 < 3)


def test_a_smaller_sample_replaces_a_record_only_when_told_to(cli, copy_judge):
    label_sample(cli, "a", 400, copy_judge)
    cli("evaluators validate m --by x")
    record = JUDGES_FILE.read_text()
    shutil.rmtree(".oloproof")
    cli("scores import a.csv")
    label_sample(cli, "a", 12, copy_judge)
    result = cli("evaluators validate m --by x --json")
    assert (result.code, result.error_code, JUDGES_FILE.read_text()) == (2, "smaller_sample", record)
    assert cli("gate a --policy", write_policy("min: 0.5", **VALIDATION_REQUIRED)).code == 0
    assert cli("evaluators validate m --by x --replace --json").json["labelled"] == 12
    assert "observed: 400" not in JUDGES_FILE.read_text()


@pytest.mark.parametrize(("recorded_count", "new_count", "use_fresh_store"), [(60, 500, False), (400, 40, True)])
def test_newer_labels_that_contradict_the_judge_withhold_the_gate(
    cli, copy_judge, recorded_count, new_count, use_fresh_store
):
    label_sample(cli, "a", recorded_count, copy_judge)
    cli("evaluators validate m --by x")
    if use_fresh_store:
        shutil.rmtree(".oloproof")
        cli("scores import a.csv")
    labelled_ids = set(oloproof.query("SELECT case_id FROM labels")["case_id"])
    label_sample(
        cli, "a", new_count, lambda row: copy_judge(row) if row["case_id"] in labelled_ids else 1 - copy_judge(row)
    )
    gate = "gate a --policy " + write_policy("max_failures: 5000", **VALIDATION_REQUIRED)
    result = cli(gate, "--json")
    assert (result.decisions, result.json["evaluators"][0]["status"]) == (
        [(UNDECIDED, "evaluator_not_validated")],
        "contradicted",
    )
    assert "Next: oloproof evaluators validate" in cli(gate).out


def test_newer_labels_that_agree_withhold_nothing(cli, copy_judge):
    label_sample(cli, "a", 60, copy_judge)
    cli("evaluators validate m --by x")
    label_sample(cli, "a", 200, lambda row: copy_judge(row) if get_case_index(row) % 3 else "")
    assert cli("gate a --policy", write_policy("min: 0.5", **VALIDATION_REQUIRED)).code == 0


@pytest.mark.parametrize("shown_by", ["evaluators validate m --by x", "query @disagreements", None])
@pytest.mark.parametrize("method", ["the same sheet", "another name", "the run saved again"])
def test_labels_that_move_to_the_judge_after_the_disagreements_were_shown_are_not_blind(
    cli, copy_judge, shown_by, method
):
    label_sample(cli, "a", 100, lambda row: copy_judge(row) ^ (get_case_index(row) % 3 == 0), "--by", "x")
    if shown_by:
        cli(shown_by)
    if method == "the run saved again":
        cli("scores import --name a", convert_to_parquet("a.csv"))
    output = label_sample(cli, "a", 100, copy_judge, "--by", "y" if method == "another name" else "x")
    result = cli("evaluators validate m --by x --json")
    unblinded_count = oloproof.query("SELECT count(*) FROM labels WHERE NOT blind").item()
    if shown_by:
        assert (result.code, result.json["agreement"]["estimate"]) == (2, pytest.approx(1 - unblinded_count / 100))
        assert (unblinded_count > 20, "not counted as blind" in " ".join(output.split())) == (True, True)
    else:
        assert (result.code, unblinded_count) == (0, 0)


@pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
@pytest.mark.parametrize("on_main", [[], ["m2"], ["m0", "m1"], ["m1", "m2", "m3"]])
def test_branches_that_validate_different_judges_merge(cli, on_main):
    def run_git(*arguments):
        return subprocess.run(
            ["git", "-c", "user.name=t", "-c", "user.email=t@example.invalid", *arguments], capture_output=True
        )

    def commit_validations(*criteria, by):
        assert [cli(f"evaluators validate {name} --by {by}").code for name in criteria] == [0] * len(criteria)
        run_git("add", ".")
        run_git("commit", "-m", by)

    rows = [row for index in range(4) for row in build_score_rows([1, 0] * 20, f"m{index}", judge="j")]
    cli("scores import", write_rows("a.csv", [HEADER, *rows]))
    cli("labels import --run a a.csv")
    run_git("init", "-b", "main")
    commit_validations(*on_main, by="first")
    for branch in ("m0", "m1"):
        run_git("checkout", "-b", branch, "main")
        commit_validations(branch, by="second")
    run_git("merge", "m0", "--no-edit")
    lines = JUDGES_FILE.read_text().splitlines(True)
    conflict_count = sum(line.startswith("<<<<<<<") for line in lines)
    assert conflict_count <= (0 if "m1" in on_main else 1)
    if conflict_count:
        assert cli("evaluators list --json").error_code == "merge_conflict"
        JUDGES_FILE.write_text(
            "".join(line for line in lines if not line.startswith(("<<<<<<<", "=======", ">>>>>>>")))
        )
    validators = {status.criterion.name: status.by for status in oloproof.evaluators() if status.by}
    assert validators == dict.fromkeys(on_main, "first") | {"m0": "second", "m1": "second"}


def test_copied_labels_validate_the_next_rubric_and_count_its_versions(cli, copy_judge):
    label_sample(cli, "a", 100, copy_judge)
    for version, (source, target) in enumerate(["ab", "bc"], 2):
        verdicts = {
            f"c{index + 1}" + ("~7" if index % 9 == version else ""): int(index % 4 < 3) for index in range(500)
        }
        cli("scores import", write_score_file(f"{target}.csv", verdicts, judge="j", version=version))
        output = cli("labels copy", source, target).out
        assert "Stored 100 new labels" in output
        result = cli(output.split("Next: oloproof ")[1], "--json")
        assert (result.code, result.json["labelled"], result.json["versions"]) == (0, 100, version)
    assert "versions: 3" in JUDGES_FILE.read_text()
    assert "Stored 0 new labels" in cli("labels copy a c").out
    cli("scores import", write_score_file("d.csv", [1]))
    cli("scores import", write_score_file("e.csv", [1] * 500, scale=(0, 5)))
    codes = {"ad": "different_answers", "ae": "label_scale_mismatch", "da": "no_labels", "aa": "duplicate_run"}
    for (source, target), code in codes.items():
        assert capture_error(oloproof.copy_labels, source, target).code == code


def test_the_judge_is_measured_on_the_trial_that_was_drawn(cli):
    cli(
        "scores import",
        write_trial_file("a.csv", [[None, index % 2, 1 - index % 2, 1] for index in range(60)], judge="j"),
    )
    label_sample(cli, "a", 60, lambda row: get_case_index(row) % 2)
    assert oloproof.query("SELECT DISTINCT trial FROM labels").item() == "2"
    assert cli("evaluators validate m --by x --json").json["agreement"]["estimate"] == 1
    assert oloproof.query("@disagreements").is_empty()
    write_file("l.csv", "case_id,trial,criterion,passed\nc1,9,m,1")
    assert capture_error(oloproof.import_labels, "l.csv", run="a").code == "unknown_trial"


def test_a_threshold_can_be_above_what_people_reach(cli, copy_judge):
    label_sample(cli, "a", 100, copy_judge, "--by", "x")
    assert cli("evaluators validate m --by x --json").json["raters"] is None
    label_sample(cli, "a", 50, lambda row: copy_judge(row) ^ get_case_index(row) % 2, "--by", "y")
    expected_agreement = oloproof.query(
        "SELECT avg((right(case_id, 1)::INT % 2)) FROM labels WHERE labelled_by = 'y'"
    ).item()
    raters = cli("evaluators validate m --by x --json").json["raters"]
    assert (raters["labelled"], raters["agreement"]["estimate"]) == (50, pytest.approx(expected_agreement))
    assert "is above what people reach" in unwrap_output(cli("evaluators validate m --by x"))


def test_the_three_raters_of_wmt_news_match_the_oracle(cli):
    with get_shared_path("public-data/wmt-news/gpt4-5shot.csv").open() as file:
        rows, by_case = list(csv.DictReader(file)), defaultdict(list)
    for row in rows:
        by_case[row["id"]].append(float(row["penalty"]))
    cli(
        "scores import",
        write_score_file("a.csv", {case: case_ratings[0] for case, case_ratings in by_case.items()}, scale=(0, 50)),
    )
    labels = [(row["id"], "m", row["penalty"], row["rater"]) for row in rows]
    cli("labels import --run a", write_rows("l.csv", [("case_id", "criterion", "score", "labelled_by"), *labels]))
    raters = cli("evaluators validate m --by x --json").json["raters"]

    ratings = np.array(list(by_case.values()))
    other_means = np.stack([np.delete(ratings, rater, axis=1).mean(axis=1) for rater in range(3)], axis=1).round(9)
    agreement = (1 - abs(ratings - other_means) / 50).mean(axis=1)
    assert (raters["labelled"], raters["agreement"]["estimate"]) == (377, pytest.approx(agreement.mean()))
    assert_near(raters["agreement"], *compute_exact_interval(agreement, 0, 1))
    assert raters["correlation"] == pytest.approx(stats.spearmanr(ratings.ravel(), other_means.ravel()).statistic)
