"""What is particular to SWE-bench, Harbor, Terminal-Bench 1, tau-bench and HELM."""

import json
from pathlib import Path

import polars as pl
import pytest

import oloproof
from tests.importers.tools.exports import list_values, read_exports
from tests.project import harness_formats as formats
from tests.project.formats import write_json
from tests.support import get_shared_path, write_policy


def test_helm_separates_perturbations_splits_and_bookkeeping():
    usage = {"num_prompt_tokens": 90, "num_output_tokens": 10, "finish_reason_stop": 1, "inference_runtime": 0.5}
    entries = []
    for trial in range(2):
        for instance_id, split in (("id1", "test"), ("id2", "valid")):
            entries += [
                formats.build_helm_entry(instance_id, {"exact_match": 0, **usage}, trial, split, "typos"),
                formats.build_helm_entry(instance_id, usage, trial, split),
                formats.build_helm_entry(instance_id, {"exact_match": 1}, trial, split),
            ]
    export = read_exports("helm", write_json("stats", entries))[0]
    assert set(export.frame["criterion"]) == {"exact_match", "exact_match_typos", "latency", "tokens"}
    assert (list_values(export, "exact_match"), list_values(export, "exact_match_typos")) == ([1] * 4, [0] * 4)
    assert export.frame.filter(criterion="tokens")["slice_split", "trial", "amount"].rows() == [
        (split, trial, 100) for split in ("test", "valid") for trial in "12"
    ]


def test_swebench_counts_an_empty_patch_as_a_failure_and_a_broken_environment_as_missing(cli):
    report = {"resolved_ids": ["a"], "unresolved_ids": ["b", "f"], "empty_patch_ids": ["c"], "error_ids": ["d"]}
    report |= {"incomplete_ids": ["e"], "infra_failure_ids": ["f"], "submitted_ids": [*"abcdfz"], "total_instances": 6}
    path = write_json("report", report)
    assert list_values(read_exports("swebench", path)[0], "resolved") == [1, 0, 0, None, None, None]
    assert list_values(read_exports("swebench", path, errors="fail")[0], "resolved") == [1, 0, 0, 0, 0, None]
    path = write_json("short", report | {"total_instances": 9})
    assert cli("scores import --json", path).error_code == "incomplete_export"


def test_harbor_keeps_only_valid_rewards_and_a_verifier_failure_stays_missing():
    trials = [
        formats.build_harbor_trial("a", {"reward": 1}, "AgentTimeoutError"),
        formats.build_harbor_trial("b", {"reward": 1}, "ApiError") | {"reward_valid": False},
        formats.build_harbor_trial("c", None, "VerifierTimeoutError"),
    ]
    job = formats.write_harbor_job("job", trials)
    export = read_exports("harbor", job)[0]
    assert list_values(export, "reward") == [1, None, None]
    assert export.frame.filter(case_id="a")["amount"].to_list() == [None, 2.5, 0.25, 7]
    assert list_values(read_exports("harbor", job, errors="fail")[0], "reward") == [1, 0, None]


def test_each_harbor_agent_is_a_run_and_an_unfinished_job_is_refused(cli):
    trial = formats.build_harbor_trial("a", {"reward": 1})
    job = formats.write_harbor_job("job", [trial, trial, trial | {"agent_info": {"name": "other"}}])
    runs = {export.system: list_values(export, "reward") for export in read_exports("harbor", job)}
    assert runs == {"agent model": [1, 1], "other": [1]}
    assert cli("scores import --json job/result.json").error_code == "no_cases"
    Path("job/trial-1/result.json").unlink()
    assert cli("scores import --json job").error_code == "incomplete_export"


def test_the_files_of_a_terminal_bench_submission_are_trials():
    for index, verdicts in enumerate([[1, 0], [None, 1], [1]]):
        Path(f"submission/run-{index}").mkdir(parents=True)
        formats.write_terminal_bench(f"submission/run-{index}/results", verdicts)
    assert list_values(read_exports("harbor", "submission")[0], "resolved") == [1, None, 1, 0, 1, None]
    assert list_values(read_exports("harbor", "submission", errors="fail")[0], "resolved") == [1, 0, 1, 0, 1, None]


def test_tau2_tasks_and_trials_that_never_ran_are_missing():
    results = formats.build_simulations([1, 0])
    results["info"]["num_trials"] = 2
    del results["simulations"][1]
    export = read_exports("tau-bench", write_json("results", results), errors="fail")[0]
    assert list_values(export, "reward") == [1, None, None, None]


def test_a_table_with_other_scores_is_not_taken_for_tau_bench(cli):
    row = {"task_id": 1, "trial": 0, "reward": 1.0}
    assert oloproof.import_scores(write_json("bare", [row])).runs[0].tool == "tau-bench"
    assert cli("scores import --json", write_json("own", [row | {"tone": 0.5}])).error_code == "foreign_format"


@pytest.mark.parametrize(
    ("name", "expected"),
    [("sonnet-35-new-retail", [0.692, 0.576, 0.509, 0.462]), ("gpt-4o-retail", [0.604, 0.491, 0.430, 0.383])],
)
def test_tau_bench_matches_the_published_pass_hat_k(name, expected):
    rows = pl.read_csv(get_shared_path(f"public-data/tau-bench/{name}.csv")).select("case_id", "passed", "trial")
    episodes = [formats.build_episode(int(case.removeprefix("task-")), *result) for case, *result in rows.iter_rows()]
    Path("run.json").write_text(json.dumps(episodes))
    rules = [f"metric: reward, min: 0.1, trials: pass^{k}" for k in range(1, 5)]
    report = oloproof.import_scores("run.json", policy=write_policy(*rules))
    assert [decision.estimate.interval.estimate for decision in report.decisions] == pytest.approx(expected, abs=0.0005)
