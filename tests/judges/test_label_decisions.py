"""A judge's measured error, rules that people's labels decide, and judges side by side."""

import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import oloproof
from oloproof.analysis.intervals import compute_interval
from oloproof.analysis.sampling_order import compute_positions
from oloproof.judges.paired_labels import PairedDraw, summarize_corrected
from oloproof.model.criterion import Criterion, CriterionKind
from oloproof.stats.label_correction import Weighting
from tests.judges.simulated_labels import (
    REVIEW,
    UNDECIDED,
    VALIDATION_REQUIRED,
    get_case_index,
    label_sample,
    unwrap_output,
)
from tests.support import (
    assert_near,
    fill_sheet,
    get_shared_path,
    read_rows,
    write_file,
    write_policy,
    write_score_file,
)

MARGIN = "kind: non_inferiority, margin: 0.05"
JUDGE_ERROR = (UNDECIDED, "judge_error_could_change_outcome")


def write_judged(name, verdicts, version="1"):
    return write_score_file(f"{name}.csv", list(map(int, verdicts)), judge="j", version=version)


def validate_judge(cli, caught_count, *flags, version="1"):
    """People fail 100 of 400 answers. The judge fails `caught_count` of those, and no other."""
    cli("scores import", write_judged(f"v{version}", np.arange(400) >= caught_count, version))
    label_sample(cli, f"v{version}", 400, lambda row: int(get_case_index(row) >= 100))
    return cli("evaluators validate m --by x", *flags)


def run_gate(cli, rule, *flags, **keys):
    return cli("scores import a.csv b.csv --policy", write_policy(rule, **VALIDATION_REQUIRED, **keys), *flags)


def test_a_judge_that_catches_too_few_failures_is_refused(cli):
    result = validate_judge(cli, 40, "--json")
    assert (result.code, result.json["reasons"]) == (2, ["recall_below_minimum"])
    assert (result.json["sensitivity"]["estimate"], result.json["specificity"]["estimate"]) == (0.4, 1)
    assert cli("evaluators validate m --by x").out.startswith("It catches 40 of 100 bad answers")


def test_the_lenient_judge_is_refused_with_its_count(cli):
    shutil.copytree(get_shared_path("faults/gate/lenient-judge"), ".", dirs_exist_ok=True)
    *_, result = (cli(line.removeprefix("oloproof ")) for line in Path("commands.txt").read_text().splitlines())
    assert (result.code, "It catches 4 of 12 bad answers" in result.out) == (2, True)


@pytest.mark.parametrize(
    ("rule", "is_allowed"),
    [(MARGIN, False), ("kind: non_inferiority, margin: 0.12", True), ("min: 0.94", False), ("min: 0.85", True)],
)
def test_a_pass_must_survive_the_judges_error_in_a_fresh_store(cli, rule, is_allowed):
    """People would see a drop of 8 points, from 100%, of which the judge sees 40%."""
    lenient = {"minimum_evaluator_recall": 0.3}
    assert validate_judge(cli, 40, "--policy", write_policy("min: 0.5", **lenient)).code == 0
    write_judged("a", np.ones(2000)), write_judged("b", np.arange(2000) >= 64)
    result = run_gate(cli, rule, "--json", "--store", "fresh", **lenient)
    assert (result.code == 0, result.decisions[0][:2] == JUDGE_ERROR) == (is_allowed, not is_allowed)
    assert "true change" not in run_gate(cli, rule, **lenient).out


def test_chatgpt_on_llmbar_does_not_pass_where_people_see_a_tie(cli):
    judged = pl.read_csv(get_shared_path("public-data/llmbar/chatgpt.csv")).filter(shown_first="candidate")
    rows = judged.join(pl.read_csv(get_shared_path("public-data/llmbar/labels.csv")), on="id").drop_nulls("winner")
    natural = rows.filter(subset="Natural")
    cli("scores import", write_judged("v", natural["winner"] == "candidate"))
    label_sample(cli, "v", 100, lambda row: int(natural["winner_right"][get_case_index(row)] == "candidate"))
    validation = cli("evaluators validate m --by x --json")
    assert (validation.code, validation.json["bias"]["estimate"]) == (0, pytest.approx(0.15))
    others = rows.filter(pl.col("subset").is_in(["FairEval", "LLMEval^2", "MT-Bench"]))
    assert (others["winner_right"] == "candidate").mean() == pytest.approx(0.499, abs=0.002)
    policy = write_policy("min: 0.55", **VALIDATION_REQUIRED)
    result = cli("scores import --json --policy", policy, write_judged("w", others["winner"] == "candidate"))
    assert result.decisions[0][:2] == JUDGE_ERROR


def import_nq301(cli):
    """Import both runs, and return people's label for each run id and case."""
    labels = {}
    for name in ("zeroshot", "fewshot"):
        path = get_shared_path(f"public-data/nq301/instructgpt-{name}.csv")
        run_id = cli("scores import --json --name", name, path).json["runs"][0]["id"]
        rows = pl.read_csv(path.with_suffix(".labels.csv")).filter(criterion="correct_davinci")
        labels |= {(run_id, case_id): passed for case_id, _, passed in rows.iter_rows()}
    return labels


def decide_nq301(cli, labels, sample_size, seed=0):
    sheet = f"s{sample_size}.csv"
    cli(f"labels export zeroshot fewshot --criterion correct_davinci --sample {sample_size} --seed {seed} --out", sheet)
    cli("labels import", fill_sheet(sheet, lambda row: int(labels[row["run_id"], row["case_id"]])))
    policy = write_policy("metric: correct_davinci, kind: non_inferiority, margin: 0.03", **VALIDATION_REQUIRED)
    return cli("compare --baseline zeroshot --candidate fewshot --policy", policy, "--json")


@pytest.mark.parametrize("seed", range(3))
def test_sixty_labels_on_nq301_never_blame_the_candidate(cli, seed):
    result = decide_nq301(cli, import_nq301(cli), 60, seed)
    assert result.decisions[0][0] == REVIEW or result.code == 0


def test_all_labels_on_nq301_pass_the_rule_that_the_judge_fails(cli):
    result = decide_nq301(cli, import_nq301(cli), 301)
    assert (result.code, result.json["decisions"][0]["decided_by"]) == (0, "labels")


def test_the_exact_corrected_change_on_nq301():
    def load_values(name, suffix):
        rows = pl.read_csv(get_shared_path(f"public-data/nq301/instructgpt-{name}{suffix}.csv"))
        return rows.filter(criterion="correct_davinci").sort("case_id").select("case_id", pl.col("passed") * 1.0)

    before, after, people_0, people_1 = (
        load_values(name, suffix) for suffix in ("", ".labels") for name in ("zeroshot", "fewshot")
    )
    change = (after["passed"] - before["passed"]).fill_null(0)
    is_drawn = compute_positions(before, 0).cast(pl.Float64) / 2.0**128 < 0.25 * (1 + 2 * change.abs())
    rows = pl.DataFrame({"change": change, "is_drawn": is_drawn})
    rows = rows.with_columns(people_0=people_0["passed"], people_1=people_1["passed"])
    draw = PairedDraw((), 0, 107, Weighting(0.5, 2), 0.25)
    summary = summarize_corrected(rows, draw, Criterion("m", CriterionKind.PASS_FAIL))
    interval = compute_interval(summary, 0.95, "worst")
    assert (is_drawn.sum(), summary.high, round(interval.estimate, 4)) == (107, 4, 0.0526)
    assert_near(vars(interval), -0.0320, 0.1448)


def test_decide_by_labels_never_takes_the_judges_word(cli):
    validate_judge(cli, 100)
    write_judged("a", np.arange(300) >= 30), write_judged("b", np.arange(300) >= 10)
    rule = f"{MARGIN}, decide_by: labels"
    assert run_gate(cli, rule, "--json").decisions == [(UNDECIDED, "labels_inconclusive")]
    run_ids = {run.name: run.id for run in oloproof.runs()}
    label_sample(cli, "a b", 150, lambda row: int(get_case_index(row) >= (30 if row["run_id"] == run_ids["a"] else 10)))
    result = run_gate(cli, rule, "--json")
    assert (result.code, result.json["decisions"][0]["decided_by"]) == (0, "labels")
    assert "By people's labels on 150 cases" in unwrap_output(run_gate(cli, rule))


def test_an_unlabelled_drawn_case_counts_at_its_worst(cli):
    validate_judge(cli, 100)
    write_judged("a", np.arange(300) >= 30), write_judged("b", np.arange(300) >= 10)
    cli("scores import a.csv b.csv")
    label_sample(cli, "a b", 150, lambda row: "" if get_case_index(row) % 4 == 0 else 1)
    assert run_gate(cli, f"{MARGIN}, decide_by: labels", "--json").decisions == [(UNDECIDED, "labels_inconclusive")]


def test_identical_answers_need_no_label(cli):
    for name in "ab":
        answers = [f"{n} {name if n % 4 == 0 else ''}" for n in range(200)]
        rows = [{"id": n, "answer": answer, "correct": answer != "4 b"} for n, answer in enumerate(answers)]
        cli("scores import --from table", write_file(f"{name}.jsonl", "\n".join(map(json.dumps, rows))))
    cli("labels export a b --criterion correct --sample 50 --with a.jsonl --with b.jsonl --out s.csv")
    assert {int(row["case_id"]) for row in read_rows("s.csv")} == set(range(0, 200, 4))
    cli("labels import", fill_sheet("s.csv", lambda row: "pass"))
    people = cli("compare --baseline a --candidate b --json").difference["people"]
    assert (people["estimate"], people["lower"] > -0.02) == (0, True)


def test_plan_gives_both_numbers_of_labels(cli):
    cli("scores import", write_judged("a", np.arange(500) >= 60), write_judged("b", np.arange(500) >= 30))
    result = cli("plan --baseline a --candidate b --policy", write_policy(MARGIN, **VALIDATION_REQUIRED))
    text = unwrap_output(result)
    assert ("would validate the judge" in text, "would settle the rule without the judge" in text) == (True, True)


def test_judges_are_compared_on_the_same_labels(cli):
    validate_judge(cli, 95)
    for version, caught_count in (("2", 50), ("3", 94)):
        cli("scores import", write_judged(f"v{version}", np.arange(400) >= caught_count, version))
        cli(f"labels copy v1 v{version}")
    ids = {run.name: run.run.criteria["m"].evaluator_id for run in oloproof.runs()}
    command = ("evaluators compare", ids["v1"], ids["v2"], ids["v3"])
    changes = [item["change"] for item in cli(*command, "--json").json["evaluators"]]
    assert [change and change["estimate"] for change in changes] == pytest.approx([None, -0.1125, -0.0025])
    text = unwrap_output(cli(*command))
    assert (f"({ids['v2']}) is worse than" in text, f"cannot tell m ({ids['v3']})" in text) == (True, True)


@pytest.fixture
def unseen_drop(cli):
    """Return people's label of a row. They see 30% of 600 cases break, and the validated judge sees none."""
    validate_judge(cli, 100)
    cli("scores import", write_judged("a", np.arange(600) >= 10), write_judged("b", np.arange(600) >= 9))
    candidate_id = next(run.id for run in oloproof.runs() if run.name == "b")
    return lambda row: int(row["run_id"] != candidate_id or get_case_index(row) % 10 > 2)


def test_a_draw_on_two_runs_also_measures_the_candidates_level(cli, unseen_drop):
    label_sample(cli, "a b", 100, unseen_drop)
    assert run_gate(cli, "min: 0.9", "--json").decisions == [("FAIL", "upper_bound_below_minimum")]


def test_a_larger_sheet_that_is_barely_started_keeps_the_earlier_labels(cli, unseen_drop):
    label_sample(cli, "a b", 100, unseen_drop)
    label_sample(cli, "a b", 600, lambda row: 1 if get_case_index(row) == 15 else "")
    result = run_gate(cli, MARGIN, "--json")
    assert (result.code != 0, result.difference["people"]["paired"] > 90) == (True, True)


def test_leaving_the_broken_cases_unlabelled_does_not_pass(cli, unseen_drop):
    label_sample(cli, "a b", 200, lambda row: 1 if get_case_index(row) % 10 > 2 else "")
    assert run_gate(cli, MARGIN, "--json").decisions == [(UNDECIDED, "labels_inconclusive")]
    assert "unlabelled drawn cases at the worst" in unwrap_output(run_gate(cli, MARGIN))


def test_peoples_estimate_holds_back_a_claim_and_not_an_alarm(cli, unseen_drop):
    label_sample(cli, "a b", 12, unseen_drop)
    assert run_gate(cli, MARGIN, "--json").decisions[0][:2] == (REVIEW, "people_disagree")
    assert run_gate(cli, "kind: no_regression").code == 0
    assert run_gate(cli, "kind: no_regression, decide_by: labels").code == 2


def test_a_total_is_valid_by_its_parts_until_labels_contradict_one(cli):
    def import_export(name, verdicts):
        assertion = {"type": "llm-rubric", "value": "Is right", "provider": "j", "metric": "m"}
        rows = [
            {"promptIdx": 0, "testIdx": index, "provider": {"id": "model"}, "prompt": {"label": "p"}}
            | {"testCase": {"description": f"c{index + 1}", "assert": [assertion]}, "success": bool(passed)}
            | {"score": passed, "namedScores": {"m": passed}, "response": {"output": name}}
            | {"gradingResult": {"componentResults": [{"assertion": assertion, "pass": bool(passed), "score": passed}]}}
            for index, passed in enumerate(verdicts)
        ]
        export = write_file(f"{name}.json", json.dumps({"evalId": name, "results": {"version": 3, "results": rows}}))
        return cli("scores import --json", export).json["runs"][0]["id"]

    verdicts = [index % 2 for index in range(400)]
    import_export("v", verdicts[:300])
    label_sample(cli, "v", 300, lambda row: verdicts[get_case_index(row)])
    assert cli("evaluators validate m --by x").code == 0
    _, candidate_id = import_export("a", verdicts), import_export("b", [1, *verdicts[1:]])
    command = "compare --baseline a --candidate b --json --policy"
    policy = write_policy(f"metric: success, {MARGIN}", **VALIDATION_REQUIRED)
    assert cli(command, policy).code == 0

    def get_label(row):
        return verdicts[get_case_index(row)] * (row["run_id"] != candidate_id or get_case_index(row) % 10 != 1)

    label_sample(cli, "a b", 400, get_label)
    assert cli(command, policy).decisions == [(REVIEW, "people_disagree")]
