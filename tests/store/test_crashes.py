"""Real processes, killed. `make soak` kills each command at every step."""

import contextlib
import io
import itertools
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import polars as pl
import pytest

import oloproof
from oloproof.cli.main import run
from tests.support import (
    COMMAND,
    FIXTURES,
    SOAK,
    run_process,
    write_file,
    write_policy,
    write_rows,
    write_score_file,
    write_trial_file,
)

VERDICTS = [1, 1, 1, 0] * 25
VIEWS = ("runs", "imports", "scores", "trials", "cases", "criteria", "comparisons", "decisions", "labels")
# The process kills itself before its Nth step of writing, so that the kills land where they could matter.
DYING = """
import os, signal, sys
sys.dont_write_bytecode = True
left = int(sys.argv.pop(1))
def count(event, arguments):
    global left
    if (
        event in ("os.rename", "os.remove", "os.rmdir")
        or (event == "os.mkdir" and not os.path.exists(arguments[0]))
        or (event == "open" and str(arguments[0]).endswith(".tmp"))
    ):
        left -= 1
        if left < 0:
            os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(count)
from oloproof.cli.main import main
main()
"""
# Each command, in the order of one user's work, with the step at which a quick run kills it, if it does.
JOURNEY = {
    "scores import a.csv b.csv --tag branch=main": 17,
    "labels import l.csv --run a": 4,
    "evaluators validate m --by x": 1,
    "scores import trials.csv --baseline branch=main --tag pr=1 --policy p.yaml --junit out.xml --html out.html": 15,
    "scores import table.csv --from table --slice topic": None,
    "labels export table --criterion m --with table.csv --out out.csv": None,
    "labels fill out.csv --by x": 1,
    "labels copy a b": 1,
    "query @disagreements": None,
    "compare --baseline a --candidate trials --policy p.yaml": None,
    "rank a b trials --criterion m --html out-rank.html": None,
    "setup a.csv --config out.yaml": 1,
    "record a.csv --tag commit=1 --config out.yaml": 1,
    "check b.csv --config out.yaml": None,
    "store pull shared": 5,
    "runs remove b trials --with-labels": 9,
    "runs remove --older-than 0": None,
}
# Each of these is the first write to a store and a judges file of format 1.
UPGRADES = {
    "scores import trials.csv --tag pr=1": 7,
    "compare --baseline before --candidate after": None,
    "history --html out.html": 5,
    "labels import old-labels.csv --run after --by y": None,
    "evaluators validate passed_check --by x --replace": None,
    "runs remove after --with-labels": 8,
}


def write_labels(name, criterion="m"):
    return write_rows(
        name, [("case_id", "criterion", "passed"), *((f"c{n}", criterion, v) for n, v in enumerate(VERDICTS, 1))]
    )


def list_validation_states():
    return [trust.state for trust in oloproof.evaluators()]


def read_store_state():
    """The parts that each change at one stroke. The store is read both through SQL and without it."""
    with oloproof.connect() as connection:
        timeless = "SELECT COLUMNS(lambda name: name NOT LIKE '%\\_at' ESCAPE '\\') FROM {} ORDER BY ALL"
        views = [connection.sql(timeless.format(view)).fetchall() for view in VIEWS]
    runs = [(run.id, run.name, run.tags, run.gate) for run in oloproof.runs()]
    # A page may say when it was made.
    outputs = {path.name: path.read_bytes()[-20 if path.suffix == ".html" else 0 :] for path in Path().glob("out*")}
    return {"store": (views, runs), "judges": list_validation_states(), **outputs}


def list_stored_files():
    return {path: path.read_bytes() for path in Path(".oloproof").rglob("[!.]*") if path.is_file()}


def write_inputs():
    (
        write_score_file("a.csv", VERDICTS),
        write_score_file("b.csv", VERDICTS[::-1]),
        write_labels("l.csv"),
        write_policy("min: 0.1"),
    )
    oloproof.import_scores(write_score_file("shared.csv", VERDICTS[1:]), store="shared")
    cases = pl.read_csv(write_trial_file("trials.csv", zip(VERDICTS, VERDICTS[::-1], strict=True)))
    cases.with_columns(group=pl.col("case_id").str.head(2), slice_topic=pl.lit("law")).write_csv("trials.csv")
    write_rows(
        "table.csv",
        [("id", "question", "topic", "m", "cost"), *((f"c{n}", "Why?", "law", "pass", n) for n in range(3))],
    )


def copy_format_1():
    shutil.copytree(FIXTURES / "format-1/store", ".oloproof")
    shutil.copy(FIXTURES / "format-1/oloproof-judges.yaml", ".")
    write_file("regraded.csv", (FIXTURES / "format-1/before.csv").read_text().replace("true", "false", 1))
    write_rows("old-labels.csv", [("case_id", "criterion", "passed"), ("c1", "passed_check", "fail")])


def run_to_completion(command):
    """Run a command in this process, with one answer for `labels fill`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"pass\n")))
        return run(command.split())


@pytest.fixture(scope="module")
def journey(tmp_path_factory):
    """The folder as each command of the journey finds it."""
    folders = {command: tmp_path_factory.mktemp("step") for command in JOURNEY}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("journey"))
        patch.delenv("OLOPROOF_STORE", raising=False)
        write_inputs()
        for command, directory in folders.items():
            shutil.copytree(".", directory, dirs_exist_ok=True)
            assert run_to_completion(command) == 0, command
    return folders


@contextlib.contextmanager
def copy_of(start):
    shutil.rmtree("work", ignore_errors=True)
    with contextlib.chdir(shutil.copytree(start, "work")):
        yield


def is_killed(command, step, seconds=None):
    words = [sys.executable, "-c", DYING, str(step), *command.split()]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as child:
        try:
            child.communicate(b"pass\n", seconds)
        except subprocess.TimeoutExpired:
            child.kill()
    assert child.returncode in (0, -signal.SIGKILL)
    return bool(child.returncode)


def run_kill_trial(command, start, quick_step):
    with copy_of(start):
        old, old_files = read_store_state(), list_stored_files()
        assert run_to_completion(command) == 0
        new, new_files = read_store_state(), list_stored_files()
    assert (old, old_files) != (new, new_files)

    def check_store_after_kill(step, seconds=None):
        """Whether the command was killed. Each part must be left old or new, and a second try must finish it."""
        with copy_of(start):
            killed = is_killed(command, step, seconds)
            state, files = read_store_state(), list_stored_files()
            assert [part for part in old | new if state.get(part) not in (old.get(part), new.get(part))] == []
            # An earlier release must refuse the store before it can meet anything of this one's.
            assert files == old_files or Path(".oloproof/format-2") in files
            if state != new:
                assert (killed, run_to_completion(command), read_store_state()) == (True, 0, new)
            elif command.startswith("runs remove"):
                run_to_completion(command)
            files = list_stored_files()
            assert {path: files.get(path) for path in old_files} == {path: new_files.get(path) for path in old_files}
        return killed

    if not SOAK:
        assert check_store_after_kill(quick_step)
        return
    began, rng = time.monotonic(), random.Random(command)
    steps = next(step for step in itertools.count() if not check_store_after_kill(step))
    step_seconds = (time.monotonic() - began) / (steps + 1)
    by_clock = sum(check_store_after_kill(10**6, rng.uniform(0.2, 0.8) * step_seconds) for _ in range(3))
    print(f"{command}: {steps} kills at a step, {by_clock} by the clock")
    assert steps


def select_commands(commands):
    return [command for command, step in commands.items() if SOAK or step is not None]


@pytest.mark.parametrize("command", select_commands(JOURNEY))
def test_a_kill_leaves_the_old_state_or_the_new(command, journey):
    run_kill_trial(command, journey[command], JOURNEY[command])


@pytest.mark.parametrize("command", select_commands(UPGRADES))
def test_a_kill_in_the_first_write_to_format_1_loses_nothing(command):
    Path("start").mkdir()
    with contextlib.chdir("start"):
        write_inputs(), copy_format_1()
    run_kill_trial(command, "start", UPGRADES[command])


def test_ctrl_c_prints_no_traceback():
    with subprocess.Popen([*COMMAND, "scores", "import", "-"], stdin=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        child.stdin.write(b"x" * (4 << 20))  # Returns once the child is reading.
        child.send_signal(signal.SIGINT)
        message = child.communicate()[1].decode()
    assert (child.returncode, message.startswith("error: interrupted")) == (130, True)


def test_a_closed_pipe_prints_nothing_and_is_not_a_pass():
    result = run_process(
        '"$@" query "FROM range(1000000)" | head -1; exit ${PIPESTATUS[0]}', "-", *COMMAND, command=["bash", "-c"]
    )
    assert (result.code, result.err) == (141, "")
