"""An export gives the same rows and notes whether it stays in memory or goes to a temporary file in small batches."""

import json
import random
import tempfile
from pathlib import Path
from typing import NamedTuple

import polars as pl
import pytest

from oloproof.errors import StoreError
from oloproof.importers.registry import read_export
from oloproof.ingest import record_batches, temporary_table
from oloproof.ingest.options import ImportOptions
from oloproof.ingest.temporary_table import TemporaryTable
from oloproof.io import json_stream
from oloproof.io.source import open_source
from tests.support import build_inspect_archive, write_file


class Attempt(NamedTuple):
    name: str
    trial: int
    score: float | None
    """None is a crash."""
    rubric: str
    metadata: dict


def generate_attempts(seed):
    """Return shuffled attempts at 30 cases, with some retries, crashes, own rubrics and conflicting metadata."""
    rng = random.Random(seed)
    trial_count = seed % 3 + 1
    attempt_counts = [trial_count + (rng.random() < 0.07) for _ in range(30)]
    attempts = [
        Attempt(
            f"case-{case}",
            trial + 1,
            None if rng.random() < 0.1 else rng.choice([0.0, 0.5, 0.5 + seed % 2 / 2]),
            f"own {case}" if case % 7 == 0 else "usual",
            {"chat": f"chat-{case // 3 + (rng.random() < 0.1)}", "topic": f"t{case % 2 + (rng.random() < 0.1)}"},
        )
        for case, attempt_count in enumerate(attempt_counts)
        for trial in range(attempt_count)
    ]
    return rng.sample(attempts, len(attempts))


def build_deepeval_export(attempts):
    cases = []
    for name, _, score, rubric, metadata in attempts:
        logs = f"Criteria:\n{rubric} \n \nEvaluation Steps:\n[]"
        result = {"name": "m", "score": score, "threshold": 0.5, "success": bool(score), "verboseLogs": logs}
        identity = {"name": {"1": "shared", "2": None}.get(name[-1], name), "input": name * 2}
        cases.append(identity | {"metricsData": [result], "metadata": metadata, "completionTime": score})
    return json.dumps({"testCases": cases})


def build_promptfoo_export(attempts):
    rows = []
    for name, _, score, rubric, metadata in attempts:
        conversation = "c1" if name.endswith("3") and score else metadata["chat"]
        test = {
            "vars": {"q": name, "common": 1},
            "assert": [{"type": "llm-rubric", "metric": "m", "value": rubric}],
            "metadata": metadata | {"conversationId": conversation},
        }
        outcome = {"namedScores": {"m": score, "other": 1}, "gradingResult": {}, "score": score, "success": score == 1}
        if score is None:
            outcome = {"failureReason": 2}
        rows.append({"promptIdx": 0, "testCase": test, "latencyMs": 5} | outcome)
    return "\n".join(map(json.dumps, rows))


def build_inspect_log(attempts):
    samples = [
        {"id": name, "epoch": min(trial, 3), "input": "q", "metadata": metadata, "total_time": 1.5}
        | {"error": "x" if score is None else None, "scores": {"m": {"value": {"a": score, "b": "C", name: 1}}}}
        | {"model_usage": {"solver": {"total_tokens": trial}}}
        for name, trial, score, _, metadata in attempts
    ]
    ids = sorted({attempt.name for attempt in attempts})
    reduction = {"scorer": "m", "reducer": "max", "samples": [{"sample_id": name, "value": {"a": 1}} for name in ids]}
    config = {"epochs": 3, "epochs_reducer": ["mean", "max"]}
    header = {"model": "solver", "config": config, "dataset": {"sample_ids": [*ids, "unrun"]}}
    return {"status": "success", "eval": header, "samples": samples, "reductions": [reduction]}


def build_lm_eval_export(attempts):
    rows = (
        {"doc_hash": name, "doc": {"id": name, **metadata}, "filter": f"f{trial}", "metrics": ["m"], "m": score}
        for name, trial, score, _, metadata in attempts
    )
    return "\n".join(map(json.dumps, rows))


def build_braintrust_export(attempts):
    spans = []
    for index, (name, _, score, _, metadata) in enumerate(attempts):
        trace, child = {"root_span_id": f"{index}", "_xact_id": 10}, {"span_parents": [f"{index}"]}
        task = {"span_attributes": {"name": "task", "type": "task"}, "metrics": {"start": 1, "end": 2 + index}}
        spans += [
            trace | {"id": f"{index}", "created": f"{index:04}", "origin": {"id": name}, "metadata": metadata},
            trace | child | task | {"id": f"task-{index}"},
            trace | child | {"id": f"score-{index}", "scores": {"m": score}},
            trace | child | {"id": f"score-{index}", "scores": {"m": 0.25}, "_xact_id": 9},
        ]
    return "\n".join(map(json.dumps, random.Random(0).sample(spans, len(spans))))


EXPORT_BUILDERS = {
    "deepeval": build_deepeval_export,
    "promptfoo": build_promptfoo_export,
    "inspect": lambda attempts: json.dumps(build_inspect_log(attempts)),
    "inspect .eval": lambda attempts: build_inspect_archive(build_inspect_log(attempts)),
    "lm-eval": build_lm_eval_export,
    "braintrust": build_braintrust_export,
}


def read_export_file(format_name):
    options = ImportOptions.from_keywords(from_tool=format_name.split()[0], group="chat", slices=["topic"])
    with open_source("export") as source:
        (export,) = read_export(options, [source], False)
    return export


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("format_name", EXPORT_BUILDERS)
def test_small_batches_on_disk_give_the_same_rows_in_the_same_order(format_name, seed, monkeypatch):
    write_file("export", EXPORT_BUILDERS[format_name](generate_attempts(seed)))
    in_memory = read_export_file(format_name)
    monkeypatch.setattr(temporary_table, "MAX_MEMORY_BYTES", 0)
    monkeypatch.setattr(record_batches, "BATCH_RECORDS", 3)
    monkeypatch.setattr(json_stream, "PIECE_BYTES", 1024)
    on_disk = read_export_file(format_name)
    assert (on_disk.frame.rows(), on_disk.notes) == (in_memory.frame.rows(), in_memory.notes)
    assert in_memory.frame["case_id"].n_unique() >= 30


def test_a_document_under_two_filters_is_one_case_with_its_own_scores():
    metadata = {"chat": "c", "topic": "t"}
    attempts = [Attempt(name, trial, score, "", metadata) for trial in (1, 2) for name, score in (("a", 0), ("b", 1))]
    write_file("export", build_lm_eval_export(attempts))
    expected = [("a", "m_f1", 0), ("b", "m_f1", 1), ("a", "m_f2", 0), ("b", "m_f2", 1)]
    assert read_export_file("lm-eval").frame.select("case_id", "criterion", "score").rows() == expected


def test_the_temporary_file_has_no_name_and_can_be_appended_to_after_a_scan(monkeypatch):
    Path("temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", "temporary")
    monkeypatch.setattr(temporary_table, "MAX_MEMORY_BYTES", 0)
    table = TemporaryTable()
    table.append_batch(pl.DataFrame({"id": ["a", "b"]}))
    assert (table.scan_rows().collect().height, list(Path("temporary").iterdir())) == (2, [])
    table.append_batch(pl.DataFrame({"id": ["c"]}))
    assert table.scan_rows().collect()["id"].to_list() == ["a", "b", "c"]


def test_a_full_temporary_directory_is_named_in_the_error(monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", "temporary")
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda: Path("/dev/full").open("w+b", buffering=0))  # noqa: SIM115
    monkeypatch.setattr(temporary_table, "MAX_MEMORY_BYTES", 0)
    with pytest.raises(StoreError, match=r"temporary.*No space left"):
        TemporaryTable().append_batch(pl.DataFrame({"id": ["a", "b"]}))
