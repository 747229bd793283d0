"""A group is the independent unit of labels too. All labels are simulated."""

import hashlib
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import stats

import oloproof
from oloproof.analysis import sampling_order
from oloproof.stats.agreement import compute_grouped_p_value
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
from tests.support import assert_near, read_rows, write_file, write_policy, write_rows


def write_run(name, values, size=10, **columns):
    """Write verdicts in groups of `size`, or none if that is 0. Each of `columns` is a function of the case index."""
    columns = ({"group": lambda index: f"talk-{index // size}"} if size else {}) | columns
    rows = (
        [f"c{index + 1}", "m", bool(value), "j", *(get_cell(index) for get_cell in columns.values())]
        for index, value in enumerate(values)
    )
    return write_rows(name, [["case_id", "criterion", "passed", "judge", *columns], *rows])


def repeat_per_group(values, size=10):
    return np.repeat(values, size).tolist()


def compute_expected_draw(groups, size):
    """Return the case ids that a sheet of `size` should have, given each case's group. It is an independent oracle."""
    units = {}
    for index, group in enumerate(groups):
        units.setdefault(group or f"c{index + 1}", []).append(f"c{index + 1}")
    case_ids = []
    for unit in sorted(units, key=lambda unit: hashlib.md5(f"0:{unit}".encode()).digest()):
        if len(case_ids) < size:
            case_ids += sorted(units[unit])
    return case_ids


@pytest.mark.parametrize("size", [1, 25, 60, 500])
def test_a_sheet_draws_whole_groups_by_the_baseline_and_is_found_again(cli, size):
    baseline_group, candidate_group = (
        (lambda index: f"a{index // 7}" if index < 70 else ""),
        (lambda index: f"b{index // 4}" if index < 100 else ""),
    )
    cli(
        "scores import",
        write_run("a.csv", [1] * 120, group=baseline_group),
        write_run("b.csv", [0] * 120, group=candidate_group),
    )
    for runs, (get_primary_group, get_fallback_group) in {
        "a b": (baseline_group, candidate_group),
        "b a": (candidate_group, baseline_group),
    }.items():
        expected = compute_expected_draw(
            [get_primary_group(index) or get_fallback_group(index) for index in range(120)], size
        )
        assert label_sample(cli, runs, size, lambda row: 1).count(f"Read {len(expected)} label") == 2
        assert [row["case_id"] for row in read_rows("s.csv")[::2]] == expected


def test_the_whole_order_starts_with_every_sample():
    cases = pl.DataFrame({"case_id": ["x", "b", "a", "c"], "group": [None, "x", "x", "y"]})
    full_order = sampling_order.draw_cases(cases, 3)
    assert full_order.height == 4
    for size in range(5):
        prefix = sampling_order.draw_cases(cases.reverse(), 3, size)
        assert prefix.equals(full_order.head(prefix.height))
        assert size <= prefix.height <= size + 1


def test_ten_turns_do_not_validate_as_ten_cases_do(cli):
    truth = [1, 0] * 300
    cli("scores import", write_run("a.csv", truth), write_run("few.csv", truth[:50]))
    assert "only 5 to draw" in unwrap_output(cli("labels export few --criterion m --out few-sheet.csv"))
    output = unwrap_output(cli("labels export a --criterion m --sample 95 --out s.csv"))
    assert all(item in output for item in ("100 cases in 10 groups drawn", "needs 11 or more", "--sample 440"))
    for name in "xy":
        label_sample(cli, "a", 100, lambda row: truth[get_case_index(row)], "--by", name)
    validation = cli("evaluators validate m --by x --json").json
    assert validation["reasons"] == ["agreement_below_minimum"]
    for item in (validation, validation["raters"]):
        assert_near(item["agreement"], 0.025**0.1, 1)
    assert "too few groups" in unwrap_output(cli("evaluators validate m --by x"))

    assert cli("evaluators validate m --by x --policy", write_policy("min: 0.1", unseen_groups="like_these")).code == 0
    gate = "gate a --json --policy " + write_policy("max_failures: 300", **VALIDATION_REQUIRED)
    assert cli(gate).decisions == [(UNDECIDED, "evaluator_below_policy_bar")]
    label_sample(cli, "a", 110, lambda row: truth[get_case_index(row)])
    assert (cli("evaluators validate m --by x").code, cli(gate).code) == (0, 0)


def test_a_judge_just_under_the_threshold_is_seldom_validated():
    generator, validated, validated_ignoring_groups = np.random.default_rng(14), 0, 0
    for attempt in range(120):
        sizes = generator.integers(5, 16, 30) if attempt % 2 else np.full(30, 10)
        group = np.repeat(np.arange(30), sizes)
        people = generator.random(group.size) < 0.5
        judge = people ^ (generator.random(30) > 0.699)[group]
        store_option = {"store": f"store-{attempt}"}
        rows = pl.DataFrame(
            {"case_id": [f"c{index}" for index in range(group.size)], "criterion": "m", "passed": judge}
        )
        rows.with_columns(group=pl.Series(group).cast(str)).write_csv("a.csv")
        oloproof.import_scores("a.csv", **store_option)
        oloproof.import_labels(rows.with_columns(passed=people), run="a", **store_option)
        validated += oloproof.validate("m", by="x", judges=f"{attempt}.yaml", **store_option).validated
        validated_ignoring_groups += stats.beta.ppf(0.025, (judge == people).sum(), (judge != people).sum() + 1) >= 0.7
    assert validated <= 0.025 * 120 < validated_ignoring_groups / 4


def test_the_p_value_of_a_correlation_is_that_of_its_groups():
    def compute_p_value(judge, people):
        case = np.arange(len(judge))
        return compute_grouped_p_value(
            np.array(judge, float), np.array(people, float), np.ones(case.size), case, case // 10
        )

    exact = 2 * stats.fisher_exact([[8, 1], [1, 4]], alternative="greater").pvalue
    judge, people = [1] * 9 + [0] * 5, [1] * 8 + [0, 1] + [0] * 4
    assert compute_p_value(repeat_per_group(judge), repeat_per_group(people)) == pytest.approx(exact, rel=0.15)
    assert compute_p_value([1, 0] * 30, [1, 0] * 30) == pytest.approx(2 / 2**6, rel=0.15)


def test_one_failed_group_does_not_show_that_a_judge_can_tell(cli):
    truth = repeat_per_group([1] * 19 + [0])
    cli("scores import", write_run("a.csv", truth))
    label_sample(cli, "a", 200, lambda row: truth[get_case_index(row)])
    assert cli("evaluators validate m --by x --json").json["reasons"] == ["correlation_within_chance"]


@pytest.mark.parametrize(("inflated_groups", "is_biased"), [(2, False), (9, True)])
@pytest.mark.parametrize("has_missing_labels", [False, True])
def test_judge_bias_is_tested_by_group_and_no_missing_label_hides_it(
    cli, inflated_groups, is_biased, has_missing_labels
):
    truth = repeat_per_group([0] * 40 + [1] * 40, 20)
    files = (
        write_run("a.csv", truth, 20),
        write_run("b.csv", [1] * 20 * inflated_groups + truth[20 * inflated_groups :], 20),
    )
    cli("scores import", *files)
    label_sample(
        cli,
        "a b",
        1600,
        lambda row: "" if has_missing_labels and get_case_index(row) % 20 == 0 else truth[get_case_index(row)],
    )
    assert cli("evaluators validate m --by x").code == 0
    assert "talk-" not in JUDGES_FILE.read_text()
    command = "scores import --json --policy " + write_policy(
        "kind: non_inferiority, margin: 0.01", **VALIDATION_REQUIRED
    )
    for pair in (files, files[::-1]):
        same_store, fresh_store = cli(command, *pair), cli(command, *pair, "--store", "fresh")
        assert (same_store.decisions[0][:2] == (REVIEW, "judge_favours_one_run")) is is_biased
        assert (same_store.decisions, same_store.difference) == (fresh_store.decisions, fresh_store.difference)


@pytest.mark.parametrize(("groups", "status"), [(2, "validated"), (8, "contradicted")])
def test_a_few_groups_do_not_contradict_a_record(cli, groups, status):
    truth = [1, 0] * 2000
    cli("scores import", write_run("a.csv", truth[:200]))
    label_sample(cli, "a", 200, lambda row: truth[get_case_index(row)])
    assert cli("evaluators validate m --by x").code == 0
    shutil.rmtree(".oloproof")
    cli("scores import", write_run("b.csv", truth, 100))
    label_sample(cli, "b", 100 * groups, lambda row: 1 - truth[get_case_index(row)])
    assert [evaluator.state for evaluator in oloproof.evaluators()] == [status]
    result = cli("evaluators validate m --by x --json")
    assert (result.error_code, "20 groups" in result.err) == ("smaller_sample", True)


def test_the_corrected_rate_counts_groups(cli):
    truth = repeat_per_group([1] * 7 + [0] * 3)
    cli("scores import", write_run("a.csv", [1] * 100))
    label_sample(cli, "a", 100, lambda row: truth[get_case_index(row)])
    assert_near(cli("scores import a.csv --json").metrics["m"]["corrected"], 0.3476, 0.9333)
    like_these = cli("scores import a.csv --json --policy", write_policy("min: 0.1", unseen_groups="like_these"))
    assert 0.2 < like_these.metrics["m"]["corrected"]["lower"] < 0.45


TOPICS = ["null", "", "réfunds: 'x'", "other", "other", "other", "other", "other"]


@pytest.mark.parametrize("size", [0, 2])
def test_people_disagree_on_a_slice(cli, size):
    """People fail most of what the judge passes under the first topic, and agree on all else."""
    slices = {
        "slice_topic": lambda index: TOPICS[index // 200],
        "slice_side": lambda index: "b" if index // 20 % 2 else "a",
    }
    judge = [int(index % 10 > 0) for index in range(1600)]
    cli("scores import", write_run("a.csv", judge, size, **slices))
    label_sample(
        cli,
        "a",
        1200,
        lambda row: judge[get_case_index(row)] and int(get_case_index(row) >= 200 or get_case_index(row) % 4 == 1),
    )
    keys = VALIDATION_REQUIRED | {"minimum_evaluator_recall": 0.5}
    assert cli("evaluators validate m --by x --policy", write_policy("min: 0.7", **keys)).code == 0
    disagree, agree = (REVIEW, "people_disagree"), ("PASS", "lower_bound_meets_minimum")
    expected = {
        "min: 0.7": agree,
        "min: 0.7, where: {topic: 'null'}": disagree,
        "min: 0.7, where: {topic: 'null', side: a}": disagree,
        "min: 0.7, where: {topic: other}": agree,
        "min: 0.7, per: topic": disagree,
        "min: 0.7, per: side": agree,
        "min: 0.82, average_over: topic": disagree,
        "min: 0.7, average_over: topic": agree,
    }
    command = "scores import a.csv --json --policy " + write_policy(*expected, **keys)
    assert cli(command).decisions == cli(command, "--store", "fresh").decisions == list(expected.values())
    assert "people's labels" in unwrap_output(cli("gate a --policy p.yaml"))


def test_people_disagree_on_the_change_in_a_slice(cli):
    topic = {"slice_topic": lambda index: "y" if index >= 100 else "x"}
    judge = [int(index % 5 > 0) for index in range(600)]
    files = write_run("a.csv", judge, 0, **topic), write_run("b.csv", [*judge[:-1], 0], 0)
    _, after = (item["id"] for item in cli("scores import --json", *files).json["runs"])
    label_sample(
        cli,
        "a b",
        600,
        lambda row: judge[get_case_index(row)] and int(row["run_id"] != after or get_case_index(row) >= 50),
    )
    cli("evaluators validate m --by x")
    rules = (f"kind: non_inferiority, margin: 0.1, where: {{topic: {item}}}" for item in "xy")
    command = "scores import --json --policy " + write_policy(*rules)
    for options in ([], ["--store", "fresh"]):
        assert [item[0] for item in cli(command, *files, *options).decisions] == [REVIEW, "PASS"]
        assert [item[0] for item in cli(command, *files[::-1], *options).decisions] == ["PASS", "PASS"]


def test_a_slice_with_no_labels_raises_no_alarm(cli):
    judge = [1, 0] * 150 + [1] * 100
    cli("scores import", write_run("a.csv", judge, 0, slice_topic=lambda index: "y" if index >= 300 else "x"))
    label_sample(cli, "a", 400, lambda row: judge[get_case_index(row)] if get_case_index(row) < 300 else "")
    rules = "min: 0.6, average_over: topic", "min: 0.6, where: {topic: y}", "min: 0.4, per: topic"
    assert [decision[0] for decision in cli("gate a --json --policy", write_policy(*rules)).decisions] == ["PASS"] * 3


def test_an_amount_takes_no_labels(cli):
    for name, cost in (("a.csv", 1), ("b.csv", 2)):
        rows = "".join(f"c{index},cost,{cost * index},usd\n" for index in range(1, 21))
        cli("scores import", write_file(name, "case_id,criterion,amount,unit\n" + rows))
    write_file("l.csv", "case_id,criterion,score\nc1,cost,1\n")
    for command in (
        "labels export a --criterion cost --out s.csv",
        "labels import l.csv --run a",
        "labels copy a b",
        "evaluators validate cost --by x",
    ):
        result = cli(command)
        assert (result.code, " time, cost or count" in result.err) == (2, True), result.err
    assert capture_error(oloproof.import_labels, "l.csv", run="a").code == "amount_not_judged"
    assert (oloproof.evaluators(), Path("s.csv").exists()) == ((), False)


def test_people_who_do_not_correlate_at_all_are_below_the_threshold(cli):
    cli("scores import", write_run("a.csv", [1, 0] * 20, 0))
    label_sample(cli, "a", 40, lambda row: get_case_index(row) % 2, "--by", "x")
    label_sample(cli, "a", 40, lambda row: get_case_index(row) // 2 % 2, "--by", "y")
    assert "The threshold for agreement and correlation is above" in unwrap_output(cli("evaluators validate m --by x"))
