"""Inspect's groups, slices and amounts, in both formats."""

import json
import zipfile

import pytest

from oloproof import recipe
from oloproof.errors import InputError
from tests.support import write_file

STDERR = [{"name": "inspect_ai/stderr", "options": {"cluster": "source"}}]


def build_usage(tokens):
    return {"total_tokens": tokens, "total_cost": tokens / 100}


def build_model_event(tokens, **overrides):
    return {"event": "model", "model": "own", "output": {"usage": build_usage(tokens)}} | overrides


def build_sample(index, **overrides):
    """Return a sample in which the model uses 2 seconds and 10 tokens to answer, then 3 and 70 to grade itself."""
    scoring = {"event": "span_begin", "type": "scorers", "working_start": 2}
    return {
        "id": f"c{index}",
        "input": "SECRET",
        "scores": {"m": {"value": "C"}},
        "metadata": {
            "source": f"{'SECRET ' * 200}{index // 2}",
            "about": {"topic": "law", "text": "SECRET"},
            "steps": index,
        },
        "total_time": 9,
        "working_time": 5,
        "model_usage": {"own": build_usage(80)},
        "events": [build_model_event(10), {"event": "sandbox", "output": "SECRET"}, scoring, build_model_event(70)],
    } | overrides


@pytest.fixture(params=["json", "eval"])
def read_log(request):
    def read_frame(samples, scorer=None, config=None, reductions=(), **fields):
        header = {"model": "own", "config": config or {}, "scorers": [{"name": "m"} | (scorer or {})]}
        log, path = {"status": "success", "eval": header}, f"log.{request.param}"
        if request.param == "json":
            write_file(path, json.dumps(log | {"samples": samples, "reductions": reductions}))
        else:
            with zipfile.ZipFile(path, "w") as archive:
                for index, sample in enumerate(samples):
                    archive.writestr(f"samples/{index}.json", json.dumps(sample))
                summaries = [sample | {"events": None, "metadata": {"source": "SECRET ..."}} for sample in samples]
                for name, part in (("summaries", summaries), ("header", log), ("reductions", reductions)):
                    archive.writestr(f"{name}.json", json.dumps(part))
        export = recipe.from_file("inspect", path, [], recipe.Options(**fields))
        assert "SECRET" not in export.frame.write_csv() + "".join(export.notes)
        return export.frame.sort("^case_id|trial$")

    return read_frame


def list_amounts(frame, names=("latency", "cost", "tokens")):
    return [frame.filter(criterion=name)["amount"].to_list() for name in names]


def test_amounts_are_the_solvers_alone(read_log):
    cached = build_sample(
        1, events=[build_model_event(10), build_model_event(10, cache="read")], model_usage={"own": build_usage(10)}
    )
    crashed = build_sample(2, error={"message": "SECRET"}, scores=None, events=[build_model_event(80)])
    frame = read_log([build_sample(0), cached, crashed])
    assert list_amounts(frame) == [[2, None, 5], [0.1, None, 0.8], [10, None, 80]]
    assert set(frame["unit"]) == {"s", "USD", "tokens", None}


def test_with_no_events_other_models_and_the_graders_role_do_not_count(read_log):
    judged = build_sample(0, events=[], model_usage={"own": build_usage(10), "judge": build_usage(70)})
    assert list_amounts(
        read_log([judged, build_sample(1, events=[], role_usage={"grader": build_usage(70)})]), ["tokens"]
    ) == [[10, 10]]


def test_a_reducer_leaves_each_epoch_its_amounts(read_log):
    reductions = [{"scorer": "m", "reducer": "max", "samples": [{"sample_id": "c0", "value": 1}]}]
    frame = read_log(
        [build_sample(0, epoch=1), build_sample(0, epoch=2)], None, {"epochs": 3, "epochs_reducer": ["max"]}, reductions
    )
    assert list_amounts(frame, ["latency"]) == [[2, 2, None]]


def test_the_cluster_is_the_group_unless_the_user_names_one(read_log):
    samples = [build_sample(index) for index in range(6)]
    assert "group" not in read_log(samples)
    assert read_log(samples, {"metrics": STDERR})["group"].n_unique() == 3
    frame = read_log(samples, {"metrics": STDERR}, group="steps", slices=("about.topic",), amounts=("steps",))
    assert (frame["group"].n_unique(), set(frame["slice_topic"])) == (6, {"law"})
    assert list_amounts(frame, ["steps"]) == [[0, 1, 2, 3, 4, 5]]


def test_a_field_that_no_sample_has_is_refused(read_log):
    with pytest.raises(InputError, match="'topc'") as raised:
        read_log([build_sample(0)], slices=("topc",))
    assert raised.value.code == "unknown_field"
