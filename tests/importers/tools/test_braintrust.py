"""The Braintrust importer: each way in which the SDK records a failure, and names that contain content."""

import json

import pytest

from tests.support import get_shared_path, read_stored_text, write_file

IMPORT = "scores import --from braintrust --json"
SCORED, RAISED = {"scores": {"quality": 1}}, {"error": "SECRET"}
SCORER_ERROR = {"metadata": {"scorer_errors": {"quality": "SECRET"}}}
ZERO = {"scores": {"quality": 0}}


def import_cases(cli, *cases):
    """Import `cases`, each of which is the fields of its root span, then those of each span of the scorer `quality`."""
    spans = []
    for case_index, (root, *scorers) in enumerate(cases):
        spans.append(
            {
                "id": f"r{case_index}",
                "root_span_id": f"t{case_index}",
                "origin": {"id": f"c{case_index}"},
                "input": "SECRET",
            }
            | root
        )
        child = {
            "root_span_id": f"t{case_index}",
            "span_parents": ["p"],
            "span_attributes": {"type": "score", "name": "quality"},
        }
        spans += [child | {"id": f"s{case_index}-{index}"} | fields for index, fields in enumerate(scorers)]
    result = cli(IMPORT, write_file("a.jsonl", "\n".join(map(json.dumps, spans))))
    assert "secret" not in (result.out + result.err + read_stored_text()).lower()
    return result


def get_estimates_and_missing(result):
    return {name: (metric["estimate"], metric["missing"]) for name, metric in result.metrics.items()}


@pytest.mark.parametrize(
    "failure",
    [
        (SCORER_ERROR | ZERO, RAISED),
        (SCORER_ERROR | ZERO,),
        (SCORER_ERROR, RAISED),
        ({}, RAISED),
        (RAISED | ZERO,),
        (RAISED,),
    ],
)
def test_a_failure_is_missing(cli, failure):
    assert get_estimates_and_missing(import_cases(cli, ({}, SCORED), failure)) == {"quality": (1, 1)}
    assert get_estimates_and_missing(import_cases(cli, ({}, {"scores": {"a": 1}}), failure)) == {"a": (1, 1)}


@pytest.mark.parametrize("root", [{}, SCORER_ERROR])
def test_a_scorer_that_always_raised_is_still_a_criterion(cli, root):
    result = import_cases(cli, *[(root | {"scores": {"other": 1}}, RAISED)] * 2)
    assert get_estimates_and_missing(result) == {"other": (1, 0), "quality": (None, 2)}


def test_an_error_copied_from_an_earlier_experiment_hides_no_score(cli):
    assert get_estimates_and_missing(import_cases(cli, (SCORER_ERROR, ZERO), ({}, SCORED))) == {"quality": (0.5, 0)}


def test_names_contain_no_content_and_exclusions_are_noted(cli):
    root = {
        "origin": {"id": "Where is the SECRET?"},
        "classifications": {"A SECRET.": [{"id": "SECRET"}]},
        "metadata": {"scorer_errors": {"SECRET!": ""}},
    }
    result = import_cases(cli, (root, {"scores": {"Is it SECRET?": 1}}))
    assert (len(result.metrics), "_classification' is left out" in result.err) == (2, True)


def test_shared_scorer_errors_are_missing(cli):
    report = cli(IMPORT, *(get_shared_path(f"cases/scorer-errors/{side}.jsonl") for side in ("before", "after"))).json
    difference = next(item for item in report["comparisons"][0]["differences"] if item["criterion"] != "latency")
    assert [difference[key] for key in ("paired", "missing", "estimate")] == [30, 30, 0]
