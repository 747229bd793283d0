"""The digests of each case's question and answer key, in every tool."""

import json
import zipfile
from pathlib import Path

import pytest

from tests.importers.tools.exports import read_exports
from tests.importers.tools.test_promptfoo import build_component, build_row, write_export
from tests.support import build_inspect_archive, write_file


def write_promptfoo(name, cases, persona="Be brief.", label="CANARY 1"):
    rows = [
        build_row(
            index,
            build_component({"type": "equals", "value": reference}),
            test={"vars": {"q": question, "persona": persona}},
            prompt={"raw": f"{label} {question}", "label": label},
        )
        for index, (question, reference) in enumerate(cases)
    ]
    return write_export(name, rows, defaultTest={"vars": {"persona": persona}})


def build_inspect_log(cases, **fields):
    samples = [
        {"id": f"c{index}", "epoch": 1, "input": question, "target": reference, "scores": {"match": {"value": "C"}}}
        | fields
        for index, (question, reference) in enumerate(cases)
    ]
    return {"status": "success", "eval": {"model": "m", "scorers": [{"name": "match"}]}, "samples": samples}


def write_inspect(name, cases, **fields):
    return write_file(name, json.dumps(build_inspect_log(cases, **fields)))


def write_deepeval(name, cases):
    test_cases = [
        {"name": f"c{index}", "input": question, "expectedOutput": reference, "actualOutput": name}
        | {"metricsData": [{"name": "m", "score": 1}]}
        for index, (question, reference) in enumerate(cases)
    ]
    return write_file(name, json.dumps({"testCases": test_cases}))


def write_lm_eval(name, cases):
    rows = [
        {"doc": {"id": f"c{index}", "question": question, "source": name}, "doc_hash": f"{name}{index}"}
        | {"target": reference, "metrics": ["acc"], "acc": 1}
        for index, (question, reference) in enumerate(cases)
    ]
    return write_file(name, "\n".join(map(json.dumps, rows)))


def write_braintrust(name, cases):
    rows = [
        {"id": str(index), "root_span_id": str(index), "origin": {"id": f"c{index}"}, "scores": {"m": 1}}
        | {"input": question, "expected": reference, "output": name}
        for index, (question, reference) in enumerate(cases)
    ]
    return write_file(name, "\n".join(map(json.dumps, rows)))


WRITERS = {
    "promptfoo": write_promptfoo,
    "inspect": write_inspect,
    "deepeval": write_deepeval,
    "lm-eval": write_lm_eval,
    "braintrust": write_braintrust,
}
CASES = [("What is 1+1?", "2"), ("What is 2+2?", "4"), ("What is 3+3?", "6")]


def read_digests(tool, path):
    (export,) = read_exports(tool, path)
    return export.frame.select("case_id", "input_digest", "reference_digest").unique().sort("case_id").rows()


@pytest.mark.parametrize("tool", WRITERS)
def test_only_the_edited_field_changes_its_digest(tool):
    edited_cases = [CASES[0], ("What is 2*2?", "4"), ("What is 3+3?", "7")]
    before = read_digests(tool, WRITERS[tool]("a.json", CASES))
    after = read_digests(tool, WRITERS[tool]("b.json", edited_cases))
    changes = [(old[1] != new[1], old[2] != new[2]) for old, new in zip(before, after, strict=True)]
    assert changes == [(False, False), (True, False), (False, True)]


def test_promptfoo_digests_ignore_the_prompt_shared_variables_and_the_format():
    expected = read_digests("promptfoo", write_promptfoo("a.json", CASES))
    for name in ("b.json", "b.jsonl"):
        assert read_digests("promptfoo", write_promptfoo(name, CASES, "Be kind.", "CANARY 2")) == expected


def test_promptfoo_metric_added_to_every_test_edits_no_case_but_a_threshold_does():
    def digest_suite(*assertions):
        rows = [
            build_row(
                index, build_component({"type": "equals", "value": str(index)}), *map(build_component, assertions)
            )
            for index in range(3)
        ]
        return read_digests("promptfoo", write_export("a.json", rows))

    assert digest_suite({"type": "contains", "value": "please", "metric": "polite"}) == digest_suite()
    assert digest_suite({"type": "latency", "threshold": 1}) != digest_suite({"type": "latency", "threshold": 9})


def test_inspect_digests_ignore_the_order_of_choices():
    before = write_inspect("a.json", [("Capital?", "A")], choices=["Paris", "Rome"])
    after = write_inspect("b.json", [("Capital?", "B")], choices=["Rome", "Paris"])
    assert read_digests("inspect", before) == read_digests("inspect", after)


def test_inspect_digests_never_come_from_a_shortened_summary():
    question = "word " * 2000
    log = build_inspect_log([(question, "2")])
    shortened = build_inspect_log([(question[:5120] + "...\n(content truncated)", "2")])["samples"]
    with zipfile.ZipFile(write_file("full.eval", build_inspect_archive(log))) as source:
        members = {name: source.read(name) for name in source.namelist()}
    with zipfile.ZipFile(Path("a.eval"), "w") as archive:
        for name, content in (members | {"summaries.json": json.dumps(shortened)}).items():
            archive.writestr(name, content)
    assert read_digests("inspect", "a.eval") == read_digests("inspect", write_file("a.json", json.dumps(log)))
