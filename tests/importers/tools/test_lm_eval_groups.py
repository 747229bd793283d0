"""lm-eval's groups of tasks, and the fields of its documents."""

import json
from contextlib import ExitStack
from pathlib import Path

import polars as pl
import pytest

from oloproof.importers.registry import read_export
from oloproof.ingest.options import ImportOptions
from oloproof.io import source
from tests.support import write_file

SCORES = {"a": [1, 1], "b": [1, 0, 0, 0], "c": [0, 1]}
SUBTASKS = {"all": ["inner", "c"], "inner": ["a", "b"], "c": []}


def read_run_directory(reported_totals, scores=SCORES, **fields):
    Path("run").mkdir()
    for task, values in scores.items():
        rows = [
            {
                "doc": {"q": f"SECRET {index // 2}?", "level": index % 2},
                "doc_hash": f"{index}",
                "metrics": ["acc", "f1"],
            }
            | {"acc": value, "f1": 1}
            for index, value in enumerate(values)
        ]
        write_file(f"run/samples_{task}.jsonl", "\n".join(map(json.dumps, rows)))
    results = {name: {"acc,none": total} for name, total in reported_totals.items()}
    configs = {task: {"process_results": f"SECRET {task}"} for task in scores}
    write_file("run/results_1.json", json.dumps({"results": results, "group_subtasks": SUBTASKS, "configs": configs}))
    with ExitStack() as stack:
        sources = [stack.enter_context(source.open_source(path)) for path in source.list_lm_eval_files(Path("run"))]
        (export,) = read_export(ImportOptions.from_keywords(from_tool="lm-eval", **fields), sources, True)
    assert "SECRET" not in export.frame.write_csv() + "".join(export.notes)
    return export.frame, " ".join(export.notes)


def test_each_total_matches_lm_evals_and_is_sliced_by_task():
    frame, notes = read_run_directory({"all": 0.5, "inner": 0.5})
    means = dict(frame.group_by("criterion").agg(pl.col("score").mean()).rows())
    assert (means["all_acc"], means["inner_acc"], "all_f1" in means, "own figure" in notes) == (0.5, 0.5, False, False)
    rows = frame.filter(criterion="all_acc").sort("case_id")
    assert "".join(rows["slice_task"]) == "aabbbbcc"
    # Tasks that are scored in different ways keep their ids.
    assert not frame["case_id"].str.contains("~").any()


@pytest.mark.parametrize(("total", "cause"), [(0.625, "average_over: task"), (0.9, "not the mean")])
def test_a_different_reported_total_is_explained(total, cause):
    _, notes = read_run_directory({"all": 0.5, "inner": total})
    assert (f"'inner_acc' is {total}" in notes, cause in notes) == (True, True)


def test_a_total_needs_all_of_its_tasks():
    frame, notes = read_run_directory({"all": 0.5, "inner": 0.5}, {task: SCORES[task] for task in "ab"})
    assert ("all_acc" in frame["criterion"], "inner_acc" in frame["criterion"]) == (False, True)
    assert "total of 'all' is left out" in notes


def test_fields_are_keys_of_the_document():
    frame, _ = read_run_directory({}, group="q", slices=["doc.level"], amounts=["level"])
    assert (frame["group"].n_unique(), set(frame["slice_level"])) == (2, {"0", "1"})
    assert frame["amount"].sum() == 4
