"""What Inspect's and lm-eval's exports show about a judge, a crash and the tool's own ids."""

import json
from pathlib import Path

from oloproof.importers.content_reader import find_tool_ids
from oloproof.importers.inputs import read_inputs
from oloproof.ingest.options import ImportOptions
from tests.importers.tools.exports import get_version, list_values, read_exports
from tests.importers.tools.test_case_digests import CASES, build_inspect_log
from tests.support import write_file


def read_inspect(log, **fields):
    return read_exports("inspect", write_file("a.json", json.dumps(log)), **fields)[0]


def test_inspect_version_has_only_the_settings_that_change_answers():
    def read_version(**config):
        log = build_inspect_log(CASES, scores={"model_graded_qa": {"value": "C"}})
        model = {"model": "judge-1", "config": config}
        log["eval"]["scorers"] = [{"name": "model_graded_qa", "options": {"model": model}}]
        return get_version(read_inspect(log), "model_graded_qa")

    assert read_version(stream_idle_timeout=30, max_transient_retries=2, a_future_setting=1) == read_version()
    assert read_version(temperature=1) != read_version()


def test_inspect_errors_fail_counts_only_a_solvers_crash():
    log = build_inspect_log([*CASES, ("What is 4+4?", "8")])
    solver_error, scorer_error, cancelled, _ = log["samples"]
    solver_error |= {"error": {"message": "RuntimeError()"}, "scores": {}}
    scorer_error |= {"error": {"message": "RuntimeError()"}, "events": [{"event": "span_begin", "type": "scorers"}]}
    cancelled |= {"error": {"message": "CancelledError()"}, "scores": {}}
    assert list_values(read_inspect(log, errors="fail"), "match") == [0, None, None, 1]


def test_inspect_shows_direction_by_letters_and_code_by_built_in_scorers():
    log = build_inspect_log(CASES, scores={"match": {"value": "C"}, "graded": {"value": "I"}, "risk": {"value": 0.2}})
    export = read_inspect(log)
    assert export.directions == {"match": "min", "graded": "min"}
    assert [name for name, traits in export.traits.items() if "computed" in traits] == ["match"]


def test_inspect_ids_are_found_for_cases_stored_under_digests():
    log = build_inspect_log(CASES)
    for number, sample in enumerate(log["samples"], 1):
        sample["id"] = number
    case_ids = read_inspect(log).frame["case_id"].to_list()
    ((run,),) = read_inputs(["a.json"], ImportOptions("inspect"), None)
    assert case_ids[2].startswith("input-")
    assert find_tool_ids(run, [case_ids[2], case_ids[0]], ["a.json"]) == {case_ids[2]: ["3"], case_ids[0]: ["1"]}


def test_lm_eval_version_ignores_the_checkout_of_a_filter_class():
    def read_version(directory, class_path):
        Path(directory).mkdir()
        config = {"filter_list": [{"name": "none", "filter": [{"function": f"<class '{class_path}'>"}]}]}
        write_file(f"{directory}/results_2027-01-01T00-00-00.0.json", json.dumps({"configs": {"quiz": config}}))
        rows = (json.dumps({"doc_hash": str(index), "metrics": ["acc"], "acc": 1}) for index in range(2))
        write_file(f"{directory}/samples_quiz_2027-01-01T00-00-00.0.jsonl", "\n".join(rows))
        return get_version(read_exports("lm-eval", directory)[0], "quiz_acc")

    expected = read_version("a", "/ci/job-1/utils.Extract")
    assert read_version("b", "/ci/job-2/utils.Extract") == expected
    assert read_version("c", "/ci/job-2/utils.Other") != expected
