"""`make bench`: what the project file, main's history and people's labels add to a comparison."""

import contextlib
import shutil
import tempfile
from functools import partial

import numpy as np
import polars as pl

import oloproof
from tests.benchmarks.harness import Job, measure_jobs, print_heading, print_row
from tests.support import COMMAND, fill_sheet, write_file

CANDIDATE = "run-10.csv"


def write_runs(case_count):
    """Write 11 runs of a suite with 7 slices, in which 15% of the cases are a coin toss."""
    rng = np.random.default_rng(63)
    rates, index = rng.choice([1, 0, 0.5], case_count, p=[0.75, 0.1, 0.15]), np.arange(case_count)
    for number in range(11):
        cells = {"case_id": index, "criterion": "correct", "passed": rng.random(case_count) < rates}
        pl.DataFrame(cells | {"judge": "j", "slice_topic": index % 7}).write_csv(f"run-{number}.csv")


def restore_store(source):
    shutil.rmtree(".oloproof", ignore_errors=True)
    shutil.copytree(source, ".oloproof")


def build_job(store, command):
    return Job([*COMMAND, *command.split()], partial(restore_store, store), codes=(0, 1, 3, 4))


def measure_gate(case_count):
    write_runs(case_count)
    oloproof.setup("run-0.csv")
    for store, numbers in (("one-run", [9]), ("ten-runs", range(10))):
        for number in numbers:
            oloproof.record(f"run-{number}.csv", tags={"commit": str(number)}, store=store)
    write_file("p.yaml", oloproof.draft_policy("run-0.csv"))
    oloproof.import_scores("run-9.csv", CANDIDATE, store="unlabelled")
    shutil.copytree("unlabelled", "labelled")
    oloproof.export_labels("run-9", "run-10", criterion="correct", sample=100, out="s.csv", store="labelled")
    oloproof.import_labels(fill_sheet("s.csv", lambda row: int(row["case_id"]) % 2), store="labelled")
    compare = "compare --baseline run-9 --candidate run-10 --policy p.yaml"
    jobs = [
        build_job("one-run", f"scores import {CANDIDATE} --baseline branch=main --policy p.yaml"),
        build_job("one-run", f"check {CANDIDATE}"),
        build_job("ten-runs", f"check {CANDIDATE}"),
        build_job("unlabelled", compare),
        build_job("labelled", compare),
    ]
    imported, one_run, ten_runs, unlabelled, labelled = (timing.seconds for timing in measure_jobs(jobs))
    ratios = one_run / imported, ten_runs / one_run, labelled / unlabelled
    print_row(f"{case_count:,}", f"{one_run:.2f} s", *(f"{ratio:.2f}×" for ratio in ratios))


if __name__ == "__main__":
    print_heading("Cases", "`check`", "Against `scores import`", "10 runs against 1", "With labels against none")
    for count in (1000, 100_000):
        with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
            measure_gate(count)
