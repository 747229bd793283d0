import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import oloproof
from oloproof.analysis import case_scores
from tests.store.test_crashes import DYING
from tests.support import COMMAND, write_file, write_policy, write_score_file, write_trial_file

VIEWS = ("runs", "imports", "scores", "trials", "cases", "criteria", "comparisons", "decisions", "labels")
# Stops an import between finding its run in the store and recording it.
PAUSED = """
from oloproof.store import records
append_record = records.append_record
records.append_record = lambda *arguments: (print(flush=True), input(), append_record(*arguments))
from oloproof.cli.main import main
main()
"""


def read_store_state():
    return oloproof.query("SELECT " + ", ".join(f"(SELECT count(*) FROM {view}) AS {view}" for view in VIEWS)).row(0)


def list_run_files(run):
    return list(Path(".oloproof").glob(f"*/*{run}*"))


@pytest.fixture
def b(cli):
    files = write_score_file("a.csv", [1, 0, 0]), write_trial_file("b.csv", [[1, 1], [1, 0], [0, 0]])
    return cli("scores import --json --policy", write_policy("min: 0.5"), *files).json["runs"][1]["id"]


def test_a_removed_run_is_gone_everywhere_until_it_is_imported_again(cli, b):
    before = read_store_state()
    assert cli("runs remove b").code == 0
    assert (read_store_state(), list_run_files(b)) == ((1, 1, 3, 3, 3, 1, 0, 0, 0), [])
    assert [row["name"] for row in cli("runs --json").json["runs"] + cli("history --format json").json] == ["a", "a"]
    assert cli("runs remove --older-than 1").out == "Removed 0 runs.\n"
    cli("scores import b.csv --baseline a --policy p.yaml")
    assert read_store_state() == before


@pytest.mark.parametrize("words", ["", "a --older-than 1", "--older-than -1", "--older-than nan", "a nothing"])
def test_a_faulty_request_removes_nothing(cli, b, words):
    assert (cli("runs remove " + words).code, len(oloproof.runs())) == (2, 2)


def test_a_tag_does_not_take_another_release_along(cli, b):
    for tag in ("branch=main", "pr=1"):
        cli("scores import b.csv --tag", tag)
    assert cli("runs remove pr=1").code == 0
    assert next((run.id, run.tags) for run in oloproof.runs()) == (b, {"branch": "main"})


def test_labels_go_only_when_told(cli, b):
    cli("labels import --run a", write_file("l.csv", "case_id,criterion,passed\nc1,m,pass\n"))
    cli("scores import", write_file("twin.csv", Path("a.csv").read_text() + "\n"))
    assert ["--with-labels" in cli("runs remove b", run).err for run in ("a", "twin")] == [True, True]
    assert "Kept 2 runs" in cli("runs remove --older-than 0").out
    assert (cli("runs remove twin --with-labels").code, read_store_state()[-1]) == (0, 1)
    cli("runs remove a --with-labels")
    cli("scores import a.csv")
    assert (read_store_state()[-1], cli("runs remove a").code) == (0, 0)
    cli("scores import a.csv")
    cli("labels import --run a l.csv")
    assert read_store_state()[-1] == 1


def test_stores_merge_after_a_removal(cli, b):
    shutil.copytree(".oloproof", "copy")
    cli("scores import b.csv --store other")
    cli("runs remove b")
    for source, names in (("copy", ["a"]), ("other", ["b", "a"])):
        shutil.copytree(source, ".oloproof", dirs_exist_ok=True)
        assert ([run.name for run in oloproof.runs()], read_store_state()[2]) == (names, 3 * len(names))


@pytest.mark.parametrize("steps", [3, 6, 8, 11])
def test_a_kill_leaves_the_old_state_or_the_new(cli, b, steps):
    old = read_store_state()
    assert (
        subprocess.run([sys.executable, "-c", DYING, str(steps), "runs", "remove", "b"]).returncode == -signal.SIGKILL
    )
    after_kill = read_store_state()
    cli("runs remove b")
    assert (after_kill in (old, read_store_state()), list_run_files(b)) == (True, [])


def test_a_run_that_is_removed_while_it_is_read_is_no_fault_of_the_disk(cli, b, monkeypatch):
    scan_run = case_scores.scan_run

    def remove_and_scan(run):
        oloproof.remove_runs(older_than=0)
        return scan_run(run)

    monkeypatch.setattr(case_scores, "scan_run", remove_and_scan)
    result = cli("compare --baseline b --candidate a --json")
    assert (result.code, result.error_code) == (2, "run_removed")


def test_a_removal_waits_for_an_import_of_the_same_file(b):
    command = [sys.executable, "-c", PAUSED, "scores", "import", "b.csv"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as importing:
        importing.stdout.readline()
        with subprocess.Popen([*COMMAND, "runs", "remove", "b"]) as removing:
            try:
                with pytest.raises(subprocess.TimeoutExpired):
                    removing.wait(3)
            finally:
                importing.communicate(b"\n")
    assert (importing.returncode, removing.returncode, read_store_state()[:3], list_run_files(b)) == (
        0,
        0,
        (1, 1, 3),
        [],
    )
