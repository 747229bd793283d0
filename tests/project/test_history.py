"""Stable cases and drift, through `record` and `check`."""

import itertools
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl
import pytest

import oloproof
from oloproof.store.directory import Store
from tests.project.harness_formats import write_junit
from tests.support import get_shared_path, write_file

STABLE = [f"safety-{n:02}" for n in range(60)]
FLAKY = [f"chat-{n}" for n in range(4)]
FAILING = [f"hard-{n}" for n in range(6)]
COMMITS = itertools.count()


def build_run(number, broken=(), fixed=(), shape="verdicts", version="1", unscored=()):
    """Each flaky case passes in the runs with an even `number`."""
    passes = {case: case not in broken for case in STABLE} | dict.fromkeys(FLAKY, number % 2 == 0)
    passes |= {case: case in fixed for case in FAILING}
    rows = pl.DataFrame({"case_id": list(passes), "criterion": "correct", "passed": list(passes.values())})
    rows = rows.with_columns(passed=pl.when(~pl.col("case_id").is_in(list(unscored))).then("passed"))
    rows = rows.with_columns(judge=pl.lit("j"), judge_version=pl.lit(version))
    if shape == "scores":
        score = 1.5 + 3 * pl.col("passed") + (pl.int_range(pl.len()) * 7 + number) % 3 / 10
        return rows.select(pl.exclude("passed"), score=score, score_min=1, score_max=5)
    if shape == "trials":
        return rows.join(pl.DataFrame({"trial": [1, 2]}), how="cross")
    return rows.with_columns(group=pl.int_range(pl.len()) % 35) if shape == "groups" else rows


def record_runs(runs):
    for run in runs:
        if not Path("oloproof.yaml").exists():
            oloproof.setup(run)
            write_file("oloproof.yaml", Path("oloproof.yaml").read_text() + "require_validated_evaluators: false\n")
        oloproof.record(run, tags={"commit": f"c{next(COMMITS)}"}, force=True)


def get_outcome(report):
    return report.gate.action, *report.decisions[0].reasons


def get_difference(report):
    return report.to_dict()["comparisons"][0]["differences"][0]


@pytest.mark.parametrize("shape", ["verdicts", "scores", "trials", "groups"])
def test_three_stable_cases_block_and_flaky_ones_do_not(shape):
    record_runs(build_run(number, shape=shape) for number in range(1, 11))
    assert get_outcome(oloproof.check(build_run(1, shape=shape))) == ("ALLOW", "no_regression_detected")
    report = oloproof.check(build_run(0, broken=STABLE[50:53], shape=shape))
    assert (report.exit_code, *get_outcome(report)) == (1, "BLOCK", "stable_cases_broke")
    assert all(case in report.to_text().splitlines()[0] for case in STABLE[50:53])


@pytest.mark.parametrize("shape", ["verdicts", "scores", "trials", "groups"])
def test_stable_cases_that_crash_block_as_if_they_failed(shape):
    record_runs(build_run(number, shape=shape) for number in range(1, 11))
    report = oloproof.check(build_run(0, unscored=STABLE[50:53], shape=shape))
    assert get_outcome(report) == ("BLOCK", "missing_could_hide_regression")
    assert all(case in report.to_text() for case in STABLE[50:53])
    assert oloproof.check(build_run(0, unscored=[STABLE[0], *FAILING[:2]], shape=shape)).exit_code == 0


def test_as_many_crashes_as_main_has_raise_no_alarm():
    record_runs(build_run(1, unscored=STABLE[2 * number : 2 * number + 2]) for number in range(10))
    assert oloproof.check(build_run(1, unscored=STABLE[50:52])).exit_code == 0


def test_cases_that_only_the_newest_run_lacks_are_judged_by_the_older_ones():
    short_run = build_run(10).filter(~pl.col("case_id").is_in([*STABLE[50:53], *FAILING[:3]]))
    record_runs([*map(build_run, range(1, 10)), short_run])
    assert get_outcome(oloproof.check(build_run(0))) == ("ALLOW", "no_regression_detected")
    report = oloproof.check(build_run(0, broken=STABLE[50:53]))
    assert get_outcome(report) == ("BLOCK", "stable_cases_broke")
    cases = oloproof.cases("branch=main", report.runs[1].id).head(3)
    assert cases.select("case_id", "status").rows() == [(case, "broken") for case in STABLE[50:53]]


def test_an_old_commit_does_not_become_the_baseline():
    record_runs([build_run(1, broken=STABLE[:20])])
    for commit, run in (("old", build_run(0, broken=STABLE[:20])), ("new", build_run(0)), ("new", build_run(1))):
        oloproof.record(run, tags={"commit": commit})
    with pytest.raises(oloproof.InputError) as refusal:
        oloproof.record(build_run(1, broken=STABLE[:20]), tags={"commit": "old"})
    assert (refusal.value.code, oloproof.check(build_run(1, broken=STABLE[:20])).exit_code) == ("outdated_commit", 1)


def test_a_record_follows_one_from_a_clock_that_is_ahead(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Store, "get_next_timestamp", lambda *_: datetime.now(UTC) + timedelta(hours=1))
        record_runs([build_run(1, broken=STABLE[:20])])
    record_runs([build_run(1)])
    assert oloproof.check(build_run(1, broken=STABLE[:20])).exit_code == 1


def test_a_test_that_was_fixed_on_main_may_not_fail_again():
    oloproof.setup(write_junit("main", [1] * 40))
    for commit, verdict in enumerate([0, 1, 1, 1]):
        oloproof.record(write_junit("main", [verdict] + [1] * 39), tags={"commit": str(commit)})
    report = oloproof.check(write_junit("change", [0] + [1] * 39))
    assert (report.exit_code, "test_0" in report.to_text()) == (1, True)


def test_each_project_file_of_a_repository_has_its_own_baseline(tmp_path, monkeypatch):
    for name in (".git", "evals/big", "evals/small"):
        (tmp_path / name).mkdir(parents=True)
    tags = []
    for name in ("big", "small"):
        monkeypatch.chdir(tmp_path / "evals" / name)
        tags.append(oloproof.setup(build_run(0)).policy.baseline.tag)
    assert tags == ["branch=main", "project=evals-small-oloproof"]


def test_broken_cases_come_before_flaky_ones_in_every_list():
    record_runs(map(build_run, range(1, 11)))
    report = oloproof.check(build_run(1, broken=STABLE[50:53], fixed=[]), junit="r.xml", html="r.html")
    difference = get_difference(report)
    assert [difference[key] for key in ("history_runs", "broken", "fixed", "flaky_failures")] == [10, 3, 0, 4]
    statuses = [(case["status"], case["passes"], case["runs"]) for case in difference["cases"]]
    assert statuses == [("broken", 10, 10)] * 3 + [("flaky", 5, 10)] * 4
    sentence = (
        "3 cases passed in all of the last 10 runs and now fail: safety-50, safety-51, safety-52. "
        "4 other failures are known flaky."
    )
    with pytest.raises(AssertionError) as failure:
        report.assert_passed()
    for output in (report.to_text(), report.to_junit(), report.to_html(), str(failure.value)):
        assert sentence in " ".join(output.split())
    rows = oloproof.cases("main", report.runs[1].id, changed=True)
    assert rows.select("status", "on_main").rows() == [("broken", "10 of 10")] * 3 + [("flaky", "5 of 10")] * 4
    assert oloproof.query("@flaky")["case_id"].to_list() == FLAKY


def test_a_trade_off_only_warns_and_lists_both_sides():
    record_runs(map(build_run, range(10)))
    report = oloproof.check(build_run(1, broken=STABLE[:3], fixed=FAILING[:3]))
    assert get_outcome(report) == ("WARN", "no_regression_detected", "stable_cases_changed")
    assert ("safety-02" in report.to_text(), "hard-2" in report.to_text()) == (True, True)


@pytest.mark.parametrize("shape", ["verdicts", "scores"])
@pytest.mark.parametrize("position", [8, 9])
def test_what_main_broke_blames_nobody_in_whichever_order_two_merges_land(shape, position):
    record_runs(build_run(1, STABLE[:4] if number == position else (), shape=shape) for number in range(10))
    assert oloproof.check(build_run(1, STABLE[:4], shape=shape)).exit_code == 0


def test_it_works_from_the_first_run_and_says_how_much_history_it_has():
    for count in (1, 2, 3):
        record_runs([build_run(1)])
        report = oloproof.check(build_run(1, broken=STABLE[:4]))
        assert (report.exit_code, get_difference(report)["history_runs"]) == (int(count == 3), count)
        assert f"History on main: {count} run" in report.to_markdown()


def test_gaps_an_outage_and_added_cases_leave_the_rest_of_the_history():
    runs = [build_run(1).filter(pl.col("case_id") != STABLE[0])] * 4 + [build_run(1)] * 4
    record_runs([*runs, build_run(1, unscored=[*STABLE, *FLAKY]), build_run(1, unscored=STABLE[:1])])
    report = oloproof.check(build_run(1, broken=STABLE[:3]))
    assert (*get_outcome(report), get_difference(report)["broken"]) == ("BLOCK", "stable_cases_broke", 3)
    assert [case["runs"] for case in get_difference(report)["cases"][:3]] == [4, 9, 9]


def test_history_stops_where_the_judge_changed():
    record_runs([build_run(1, version="2"), *[build_run(1)] * 4, *[build_run(1, version="2")] * 2])
    report = oloproof.check(build_run(1, broken=STABLE[:3], version="2"))
    assert (report.exit_code, get_difference(report)["history_runs"]) == (0, 2)


def test_a_repeat_of_record_counts_once_and_does_not_become_the_newest():
    record_runs([build_run(0)])
    for commit, number in (("a", 1), ("b", 0), ("b", 0), ("a", 1)):
        oloproof.record(build_run(number), tags={"commit": commit})
    difference = get_difference(oloproof.check(build_run(0)))
    assert (difference["history_runs"], difference["estimate"]) == (3, 0)


def test_max_new_failures_counts_only_cases_that_always_passed():
    record_runs(map(build_run, range(3)))
    text = Path("oloproof.yaml").read_text().replace("kind: no_regression", "max_new_failures: 0")
    write_file("oloproof.yaml", text)
    runs = build_run(1), build_run(1, broken=STABLE[:1]), build_run(1, unscored=STABLE[:1])
    assert [oloproof.check(run).exit_code for run in runs] == [0, 1, 3]


def test_a_margin_also_holds_for_stable_cases():
    record_runs([build_run(1)] * 5)
    write_file(
        "oloproof.yaml", Path("oloproof.yaml").read_text().replace("no_regression", "no_regression, margin: 0.06")
    )
    assert [oloproof.check(build_run(1, broken=STABLE[:count])).exit_code for count in (4, 5)] == [0, 1]


def test_drift_blocks_the_merge_that_adds_to_it_and_warns_any_other(cli):
    record_runs([build_run(1)] * 10)
    outcomes = []
    for count in (1, 2, 3):
        report = oloproof.check(build_run(1, broken=STABLE[:count]))
        outcomes.append(get_outcome(report))
        oloproof.record(build_run(1, broken=STABLE[:count]), tags={"commit": f"merge-{count}"})
    assert outcomes == [("ALLOW", "no_regression_detected")] * 2 + [("BLOCK", "drift_detected")]
    drift = get_difference(report)["drift"]
    assert [tuple(case.values()) for case in drift["cases"]] == [
        ("safety-02", None),
        ("safety-01", "commit=merge-2"),
        ("safety-00", "commit=merge-1"),
    ]
    assert (drift["before"], drift["after"]) == pytest.approx((60 / 70, 57 / 70))
    harmless = oloproof.check(build_run(0, broken=STABLE[:3]))
    assert get_outcome(harmless)[0] == "ALLOW"  # Four cases that always failed now pass.
    assert get_outcome(oloproof.check(build_run(1, STABLE[:3]))) == ("WARN", "no_regression_detected", "drift_detected")
    assert cli("history --html h.html").out.startswith("Drift detected on correct.")
    assert cli("history --format json").json[-1]["drift_detected"] is True
    assert Path("h.html").read_text().count("✗</td>") == 6


def test_a_pinned_reference_replaces_the_oldest_runs(cli):
    record_runs([build_run(1)])
    text = Path("oloproof.yaml").read_text().replace("history: 10", "reference: release=1.4")
    write_file("oloproof.yaml", text)
    with pytest.raises(oloproof.PolicyError) as failure:
        oloproof.check(build_run(1))
    assert failure.value.code == "unknown_tag"
    oloproof.record(build_run(1), tags={"release": "1.4"})
    record_runs([build_run(1, STABLE[:9])])
    assert get_outcome(oloproof.check(build_run(1, STABLE[:10]))) == ("BLOCK", "drift_detected")


def test_the_exact_p_values_of_bc_bench():
    def load_trials(name):
        rows = pl.read_csv(get_shared_path(f"public-data/bc-bench/copilot-opus-{name}.csv")).sort("trial")
        return [trial.select("id", "resolved") for trial in rows.partition_by("trial")]

    record_runs(load_trials("4-6"))
    p_values = [get_difference(oloproof.check(trial))["stable_p_value"] for trial in load_trials("4-5")]
    assert p_values == pytest.approx([0.000329, 0.009034, 0.047927, 0.001368, 0.007396], abs=5e-7)


def test_successive_drops_are_blocked_by_the_third():
    paths = [get_shared_path(f"faults/gate/successive-drops/v{number}.csv") for number in range(4)]
    exit_codes = []
    for baseline, candidate in itertools.pairwise(paths):
        record_runs([baseline])
        exit_codes.append(oloproof.check(candidate).exit_code)
    assert exit_codes[-1] == 1


@pytest.mark.parametrize("shape", ["verdicts", "scores", "groups"])
@pytest.mark.parametrize(
    ("incident_runs", "incident_cases"), [([4], STABLE), ([10], STABLE), ([4], STABLE[50:53]), ([5, 6], STABLE[50:53])]
)
def test_an_incident_on_main_does_not_make_its_cases_flaky(shape, incident_runs, incident_cases):
    record_runs(build_run(n, incident_cases if n in incident_runs else (), shape=shape) for n in range(1, 11))
    assert oloproof.check(build_run(1, shape=shape)).exit_code == 0
    report = oloproof.check(build_run(2, broken=STABLE[50:53], shape=shape))
    assert get_outcome(report) == ("BLOCK", "stable_cases_broke")
    assert f"{10 - len(incident_runs)} of main's last runs, all but an incident" in report.to_text().splitlines()[0]


def test_one_pinned_run_is_enough_to_detect_drift():
    record_runs(map(build_run, range(1, 11)))
    accepted = STABLE[:5]
    oloproof.record(build_run(11, accepted), tags={"release": "1.4"}, force=True)
    project = Path("oloproof.yaml")
    project.write_text(re.sub(r"(?m)^baseline:.*(\n  .*)*", "baseline: {reference: release=1.4}", project.read_text()))
    assert get_outcome(oloproof.check(build_run(12, accepted))) == ("ALLOW", "no_regression_detected")
    record_runs(build_run(12 + count, STABLE[: 6 + count]) for count in range(3))
    report = oloproof.check(build_run(16, STABLE[:9]))
    assert "drift_detected" in report.decisions[0].reasons
    assert (report.gate.action, report.decisions[0].summary.history.drift.test.broken_count) == ("BLOCK", 4)


def test_a_new_case_is_given_only_the_runs_that_scored_it():
    record_runs(build_run(number, unscored=STABLE[:1] if number < 10 else ()) for number in range(1, 11))
    text = oloproof.check(build_run(0, broken=STABLE[:1])).to_text()
    assert "1 case passed in main's only run that scored it" in text
    assert "trade-off" not in text


def test_flaky_cases_are_known_after_the_number_of_trials_changes():
    record_runs(map(build_run, range(1, 11)))
    difference = get_difference(oloproof.check(build_run(1, shape="trials")))
    assert (difference["broken"], difference["flaky_failures"]) == (0, 4)


def test_the_flaky_query_keeps_the_systems_of_a_file_apart():
    rows = [f"{case},{model},{model == 'big'}" for case in STABLE for model in ("big", "small")]
    path = write_file("models.csv", "\n".join(["id,model,correct", *rows]))
    oloproof.setup(path, runs="model")
    for commit in range(3):
        oloproof.record(path, tags={"commit": str(commit)})
    assert oloproof.query("@flaky").is_empty()
