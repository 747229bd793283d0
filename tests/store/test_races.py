"""Real processes that write at once. `make soak` runs 20 rounds."""

import contextlib
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import oloproof
from tests.store.test_crashes import (
    VERDICTS,
    VIEWS,
    copy_format_1,
    copy_of,
    list_stored_files,
    list_validation_states,
    run_to_completion,
    write_inputs,
    write_labels,
)
from tests.support import HEADER, SOAK, build_score_rows, read_rows, write_rows, write_score_file

ROUNDS = range(20 if SOAK else 1)
# It starts once all have loaded their libraries, so that their writes really meet.
RACING = """
import oloproof.api.compare, oloproof.judges.label_import, os
from oloproof.cli.main import main
os.write(1, b"\\n")
os.read(0, 1)
main()
"""


def count_view_rows(*views):
    return oloproof.query("SELECT " + ", ".join(f"(SELECT count(*) FROM {view}) AS {view}" for view in views)).row(0)


def run_concurrently(commands, answers=b"", codes=(0,)):
    """Each command's exit code and output."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    children = [
        subprocess.Popen([sys.executable, "-c", RACING, *command.split()], bufsize=0, **pipes) for command in commands
    ]
    for child in children:
        child.stdout.read(1)
    for child in children:
        child.stdin.write(b"\n" + answers)
    outputs = [b"".join(child.communicate()).decode() for child in children]
    assert [out for child, out in zip(children, outputs, strict=True) if child.returncode not in codes] == []
    return outputs


@pytest.mark.parametrize("_round", ROUNDS)
def test_eight_writers_lose_nothing(_round):
    write_rows("a.csv", [HEADER, *(row for n in range(8) for row in build_score_rows(VERDICTS, f"m{n}"))])
    for n in range(8):
        write_score_file(f"b{n}.csv", [0] * 4 * n + VERDICTS[4 * n :], criterion="m0")
    answers = run_concurrently([f"scores import a.csv b{n}.csv --tag pr={n}" for n in range(8)])
    assert [f"m0: {-3 * n:+.1f} points" in answer for n, answer in enumerate(answers)] == [True] * 8
    run_concurrently([f"labels import {write_labels(f'l{n}.csv', f'm{n}')} --run a" for n in range(8)])
    run_concurrently([f"evaluators validate m{n} --by x" for n in range(8)])
    assert (count_view_rows("runs", "scores", "comparisons", "labels"), list_validation_states()) == (
        (9, 1600, 8, 800),
        ["validated"] * 8,
    )
    assert {run.name: run.tags for run in oloproof.runs()} == {"a": {}} | {f"b{n}": {"pr": f"{n}"} for n in range(8)}


@pytest.mark.parametrize("_round", ROUNDS)
def test_first_writers_to_format_1_do_at_once_what_they_do_in_turn(_round):
    commands = [
        "scores import trials.csv --tag pr=1 --policy p.yaml --junit out.xml",
        "scores import trials.csv --tag pr=2 --policy p.yaml --junit out.xml",
        "scores import table.csv --from table --slice topic",
        "scores import regraded.csv --baseline before",
        "history --html out.html",
        "rank before after --criterion rating --html out-rank.html",
    ]
    Path("start").mkdir()
    with contextlib.chdir("start"):
        write_inputs(), copy_format_1()
    with copy_of("start"):
        assert list(map(run_to_completion, commands)) == [0] * len(commands)
        in_turn = count_view_rows(*VIEWS), list_validation_states()
    with copy_of("start"):
        before = list_stored_files()
        run_concurrently(commands)
        assert (count_view_rows(*VIEWS), list_validation_states()) == in_turn
        assert before.items() <= list_stored_files().items()


@pytest.mark.parametrize("_round", ROUNDS)
def test_a_command_that_meets_a_removal_finishes_or_says_that_the_run_is_gone(_round):
    write_inputs()
    for command in ("scores import a.csv b.csv --tag branch=main", "labels import l.csv --run a"):
        assert run_to_completion(command) == 0
    others = [
        "scores import trials.csv --baseline branch=main",
        "compare --baseline b --candidate a",
        "rank a b --criterion m",
        "labels copy a b",
        "labels export b --criterion m --out out.csv",
        "policy draft b",
    ]
    removed, imported, *_ = run_concurrently(["runs remove b --with-labels", *others], codes=(0, 2))
    names = ["a"] if "error" in imported else ["trials", "a"]
    assert ("Removed 1 run" in removed, [run.name for run in oloproof.runs()]) == (True, names)
    assert count_view_rows("scores", "comparisons", "labels") == (100 * len(names), 0, 100)
    run_to_completion("scores import b.csv")
    assert count_view_rows("scores", "comparisons", "labels") == (100 * len(names) + 100, 0, 100)


@pytest.mark.parametrize("_round", ROUNDS)
def test_people_who_fill_one_sheet_lose_no_answer(_round):
    oloproof.import_scores(write_score_file("a.csv", VERDICTS))
    oloproof.export_labels("a", criterion="m", sample=40, out="sheet.csv")
    outputs = run_concurrently([f"labels fill sheet.csv --by p{n}" for n in range(3)], b"pass\n" * 10)
    unsaved = [int(output.partition("Not saved: ")[2].partition(" ")[0] or 0) for output in outputs]
    by = [row["labelled_by"] for row in read_rows("sheet.csv") if row["passed"]]
    assert [by.count(f"p{n}") + unsaved[n] for n in range(3)] == [10] * 3
    assert len(read_rows("sheet.csv")) == 40


def test_a_run_that_is_removed_between_a_scan_and_its_query_is_said_to_be_gone(cli, monkeypatch):
    cli("scores import", write_score_file("a.csv", VERDICTS))
    scan_parquet = pl.scan_parquet

    def remove_and_scan(source, **options):
        Path(source).unlink(missing_ok=True)
        return scan_parquet(source, **options)

    monkeypatch.setattr(pl, "scan_parquet", remove_and_scan)
    result = cli("labels export a --criterion m --out out.csv")
    assert (result.code, "removed" in result.err) == (2, True)
