"""Start-up, usage errors, failures and progress."""

import errno
import os
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import Mock

import pytest

import oloproof
from oloproof.api import compare
from oloproof.cli.import_options import OPTIONS_BY_KEYWORD
from oloproof.ingest.options import ImportKeywords
from tests.support import COMMAND, ROOT, run_process, write_file, write_score_file

HEAVY_PACKAGES = {"polars", "duckdb", "scipy", "pyarrow", "numpy", "jinja2"}


@pytest.mark.parametrize(
    ("command", "expected_packages"),
    [
        ("--help", set()),
        ("--version", set()),
        ("runs", set()),
        ("runs remove before", set()),
        ("history", {"numpy"}),
        ("scores import before.csv after.csv --policy release.yaml", {"numpy"}),
        ("scores import before.csv after.csv --policy release.yaml --store new", {"numpy", "polars"}),
    ],
)
def test_a_command_loads_only_what_it_needs(example, command, expected_packages):
    result = run_process("-X", "importtime", *COMMAND[1:], *command.split(), command=[sys.executable])
    assert {
        line.rpartition("|")[2].strip().partition(".")[0] for line in result.err.splitlines()
    } & HEAVY_PACKAGES == expected_packages


def test_the_version(cli):
    assert cli("--version")[:2] == (0, f"oloproof {oloproof.__version__}\n")


@pytest.mark.parametrize(
    ("command", "code"),
    [
        *((command, "usage_error") for command in ("", "nope", "gate x", "scores import a --nope")),
        ("scores import a --summary x", "usage_error"),
        ("plan --policy p", "conflicting_options"),
    ],
)
def test_bad_usage_exits_2(cli, command, code):
    result = cli(command)
    assert (result.code, result.out, bool(result.err)) == (2, "", True)
    error = cli(command, "--json").json["error"]
    assert (error["code"], bool(error["message"])) == (code, True)


@pytest.mark.parametrize(
    ("error", "code", "exit_code"),
    [
        (KeyboardInterrupt(), "interrupted", 130),
        (OSError(errno.EIO, "Input/output error"), "system_error", 5),
        (MemoryError(), "out_of_memory", 5),
        (ValueError(), "internal_error", 5),
    ],
)
def test_every_failure_has_a_code(cli, monkeypatch, error, code, exit_code):
    monkeypatch.delenv("OLOPROOF_DEBUG")
    monkeypatch.setattr(compare, "import_scores", Mock(side_effect=error))
    result = cli("scores import a.csv --json")
    assert (result.code, result.error_code) == (exit_code, code)


def test_every_reading_keyword_has_a_flag():
    assert OPTIONS_BY_KEYWORD.keys() == ImportKeywords.__annotations__.keys()


@pytest.mark.parametrize("command", ["--store s runs remove a", "runs --store s remove a", "runs remove a --store s"])
def test_the_store_may_be_given_at_any_level(cli, command):
    oloproof.import_scores(write_score_file("a.csv", [1]), store="s")
    assert (cli(command).code, oloproof.runs(store="s")) == (0, ())


def test_an_internal_error_exits_5_and_quotes_nothing(cli, monkeypatch):
    monkeypatch.delenv("OLOPROOF_DEBUG")
    monkeypatch.setattr(compare, "import_scores", lambda *_, **__: int("SECRET"))
    result = cli("scores import a.csv")
    assert (result.code, "ValueError" in result.err, "SECRET" in result.err) == (5, True, False)


def test_init_overwrites_nothing(cli):
    write_file("after.csv", "mine")
    assert cli("init --example second-opinion .").code == 2
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"after.csv": "mine"}


@pytest.mark.parametrize("name", ["second-opinion", "agent", "batch", "support-bot"])
def test_each_example_is_what_its_script_writes(cli, name):
    cli("init . --example", name)
    for path in Path().glob("*.csv"):
        path.unlink()
    subprocess.run([sys.executable, "make_exports.py"], check=True)
    shipped = {path.name: path.read_bytes() for path in (ROOT / "examples" / name).glob("*.csv")}
    assert {path.name: path.read_bytes() for path in Path().glob("*.csv")} == shipped


def test_no_command_opens_a_socket(example):
    audit_hook = "import sys; sys.addaudithook(lambda event, _: event.startswith('socket.') and print('SOCKET', event))"
    for command in ("scores import before.csv after.csv --store new --html r.html", "query @flips"):
        result = run_process(
            "-c",
            f"{audit_hook}; from oloproof.cli.main import main; main()",
            *command.split(),
            command=[sys.executable],
        )
        assert (result.code, "SOCKET" in result.out) == (0, False)


@pytest.mark.parametrize("on_terminal", [True, False])
def test_progress_shows_on_a_terminal_and_not_in_a_log(on_terminal):
    reader, writer = os.openpty() if on_terminal else os.pipe()
    environment = {"PATH": os.environ["PATH"], "TERM": "xterm"}
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": writer}
    with subprocess.Popen([*COMMAND, "scores", "import", "-"], env=environment, **streams) as child:
        child.stdin.write(b"case_id,criterion,passed\n" + b"".join(b"c%d,m,1\n" % index for index in range(50_000)))
        time.sleep(2.5)
        child.communicate()
    stderr = os.read(reader, 1 << 16)
    os.close(reader)
    os.close(writer)
    assert (b"Working" in stderr, child.returncode) == (on_terminal, 0)
