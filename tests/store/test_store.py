import errno
import hashlib
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from oloproof.ingest import pipeline
from oloproof.io import csv_reader
from tests.support import write_file, write_policy, write_score_file


@pytest.fixture
def two(cli):
    return cli(
        "scores import --json --tool t", write_score_file("a.csv", [1, 0, 0]), write_score_file("b.csv", [1, 1, 0])
    ).json


def corrupt_file(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 3] ^= 1
    path.write_bytes(data)


def test_a_file_seen_before_is_hashed_and_not_parsed(cli, two, monkeypatch):
    assert two["runs"][0]["id"] == "run_" + hashlib.sha256(Path("a.csv").read_bytes()).hexdigest()[:16]
    monkeypatch.setattr(pipeline, "read_run", None)
    again = cli("scores import --json --name x --name y", shutil.copy("a.csv", "copy.csv"), "b.csv").json
    assert [(run["name"], run["reused"]) for run in again["runs"]] == [("x", True), ("y", True)]
    assert again["comparisons"] == two["comparisons"]


def test_each_way_to_name_a_run(cli, two):
    first, second = (run["id"] for run in two["runs"])
    cli("scores import --name b", write_score_file("c.csv", [0]))
    third = cli("runs --json").json["runs"][0]["id"]
    ways = {
        first: first,
        first[:10]: first,
        "a": first,
        "b": third,
        "latest": third,
        "latest~1": second,
    }
    for reference, run in ways.items():
        assert cli("gate --json --policy", write_policy("min: 0.5"), reference).json["runs"][0]["id"] == run
    for reference, error_code in (("run_", "ambiguous_run"), ("latest~3", "unknown_run"), ("aa-", "unknown_run")):
        assert cli("gate --json --policy p.yaml", reference).error_code == error_code


def test_runs_lists_means_and_the_last_gate(cli, two):
    cli("gate b --policy", write_policy("min: 0.5"))
    listing = cli("runs --json").json["runs"]
    assert [(run["name"], run["tool"], run["cases"], run["gate"]) for run in listing] == [
        ("b", "t", 3, "BLOCK"),
        ("a", "t", 3, None),
    ]
    assert "m 66.7%" in cli("runs").out


def test_where_the_store_is(cli, monkeypatch):
    monkeypatch.setenv("OLOPROOF_STORE", "by-variable")
    for flags in ("scores import", "scores import --store after", "--store before scores import"):
        cli(flags, write_score_file("a.csv", [1]))
    assert {path.parent.name for path in Path().glob("*/format-2")} == {"by-variable", "after", "before"}


@pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
def test_the_store_keeps_itself_out_of_git(two):
    subprocess.run(["git", "init", "-q"], check=True)
    assert subprocess.check_output(["git", "status", "--short"], text=True).split() == ["??", "a.csv", "??", "b.csv"]


@pytest.mark.parametrize("pattern", ["scores/*/*.parquet", "scores/*/*.json"])
@pytest.mark.parametrize("damage", [corrupt_file, Path.unlink, lambda path: path.write_bytes(b"")])
def test_a_damaged_run_is_an_error_until_it_is_imported_again(cli, two, pattern, damage):
    damage(next(Path(".oloproof").glob(pattern)))
    for command in (["compare --baseline a --candidate b"], ["query", "SELECT sum(value) FROM scores"]):
        result = cli(*command)
        assert (result.code, "Import the run's file again" in result.err, result.out) == (5, True, "")
    assert cli("scores import a.csv b.csv").code == 0
    assert cli("compare --baseline a --candidate b --json").json["comparisons"] == two["comparisons"]


def test_a_damaged_cache_is_ignored(cli, two):
    corrupt_file(next(Path(".oloproof/cache").glob("*/*.json")))
    assert cli("compare --baseline a --candidate b --json").json["comparisons"] == two["comparisons"]


@pytest.mark.parametrize(("directory", "command"), [("records", "runs"), ("labels", "evaluators list")])
def test_a_damaged_record_or_label_file_is_named(cli, two, directory, command):
    cli("labels import --run a", write_file("l.csv", "case_id,criterion,passed\nc1,m,pass\n"))
    corrupt_file(path := next(Path(".oloproof", directory).glob("2*")))
    for result in (cli(command), cli("query", "FROM labels JOIN runs USING (run_id)")):
        assert (result.code, path.name in result.err) == (5, True)


def test_a_newer_format_is_refused(cli, two):
    write_file(".oloproof/format-3", "")
    for command in ("runs", "scores import a.csv", "query @history"):
        assert (cli(command).code, "Upgrade oloproof" in cli(command).err) == (2, True)


@pytest.mark.parametrize("cause", [errno.ENOSPC, errno.EROFS])
@pytest.mark.parametrize("writes", range(11))
def test_a_full_or_read_only_disk(cli, monkeypatch, cause, writes):
    left = iter(range(writes))

    def fail_fsync(_):
        if next(left, None) is None:
            raise OSError(cause, os.strerror(cause))

    files = write_score_file("a.csv", [1, 0]), write_score_file("b.csv", [1, 1])
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fail_fsync)
        result = cli("scores import", *files)
    assert (result.code, os.strerror(cause) in result.err, result.out) == (5, True, "")
    assert cli("query --format json", "FROM scores").json == cli("runs --json").json["runs"] == []
    assert not list(Path(".oloproof").rglob("*.tmp"))
    assert cli("scores import", *files).code == 0


def test_an_input_that_changes_while_it_is_read(cli, monkeypatch):
    scan_cells = csv_reader.scan_cells

    def append_and_read(*arguments):
        with Path("a.csv").open("a") as file:
            file.write("late,m,,true,,,,\n")
        return scan_cells(*arguments)

    monkeypatch.setattr(csv_reader, "scan_cells", append_and_read)
    result = cli("scores import", write_score_file("a.csv", [1]))
    assert (result.code, "changed while it was being read" in result.err, Path(".oloproof").exists()) == (
        2,
        True,
        False,
    )


def test_two_stores_merge_by_copying(cli, two):
    cli("scores import --store other a.csv", write_score_file("c.csv", [0, 0, 0]))
    shutil.copytree("other", ".oloproof", dirs_exist_ok=True)
    rows = cli(
        "query --format json", "SELECT name, sum(value) AS s FROM scores JOIN runs USING (run_id) GROUP BY 1"
    ).json
    assert {row["name"]: row["s"] for row in rows} == {"a": 1, "b": 2, "c": 0}
    assert cli("compare --baseline b --candidate c --json").difference["fell"] == 2


@pytest.mark.parametrize("root", ["~/store", "file:store", "store[1]"])
def test_a_store_path_is_literal(cli, root):
    cli("scores import", write_score_file("a.csv", [1, 0, 0]), f"--store={root}")
    result = cli("scores import --json --baseline a", write_score_file("b.csv", [1, 1, 1]), f"--store={root}")
    assert result.json["comparisons"][0]["differences"][0]["paired"] == 3
    assert cli("query --format csv", "SELECT sum(value)::INT FROM scores", f"--store={root}").out.split()[-1] == "4"
    assert Path(root).is_dir()
