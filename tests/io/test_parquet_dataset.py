"""A directory of Parquet parts, as Spark writes it, is one score file."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest

import oloproof
from oloproof.io import parquet_reader
from tests.support import FIXTURES, run_process, write_file, write_policy


def build_verdicts(*cases, passed=True, **extra):
    columns = {"case_id": pl.Series(cases, dtype=pl.String)}
    return pl.DataFrame(columns).with_columns(criterion=pl.lit("m"), passed=passed, **extra)


def get_part_name(number, job="5af1e051"):
    return f"part-{number:05}-{job}-c000.snappy.parquet"


def write_dataset(name, *frames, job="5af1e051", is_complete=True):
    """Write each of `frames`, a part or a (partition directory, part) pair, into the directory `name`."""
    Path(name).mkdir(parents=True, exist_ok=True)
    for number, entry in enumerate(frames):
        inner, frame = entry if isinstance(entry, tuple) else ("", entry)
        path = Path(name, inner, get_part_name(number, job))
        path.parent.mkdir(parents=True, exist_ok=True)
        frame.write_parquet(path, compression="snappy")
        write_file(path.with_name(f".{path.name}.crc"), b"crc\0")
    if is_complete:
        write_file(Path(name, "_SUCCESS"), b"")
        write_file(Path(name, "._SUCCESS.crc"), b"")
    return name


def query_rows(sql):
    return oloproof.connect().sql(sql).fetchall()


def get_error_message(cli, code, name="out", *flags):
    """Assert that importing `name` fails with the error `code` and stores nothing, and return the message."""
    result = cli("scores import --json", name, *flags)
    assert (result.code, result.error_code) == (2, code), result.err
    assert not list(Path().glob(".oloproof/scores/*"))
    return result.err


@pytest.fixture
def out():
    return Path(write_dataset("out", build_verdicts("a", "b"), build_verdicts("c", passed=False), build_verdicts("d")))


def test_reads_parts_like_one_file(cli):
    oloproof.init_example("agent", ".")
    for side in ("before", "after"):
        frame = pl.read_csv(f"{side}.csv", infer_schema=False).sample(fraction=1, shuffle=True, seed=1)
        write_dataset(side, frame.clear(), *frame.iter_slices(frame.height // 7))
    from_file, from_parts = (cli(f"scores import before{end} after{end} --json").json for end in (".csv", "/"))
    assert from_parts["comparisons"][0]["differences"] == from_file["comparisons"][0]["differences"]
    assert [run["metrics"] for run in from_parts["runs"]] == [run["metrics"] for run in from_file["runs"]]


@pytest.mark.parametrize(
    "command",
    [
        "compare --baseline one --candidate two",
        "gate two --policy p.yaml",
        "plan two --policy p.yaml",
        "cases --baseline one --candidate two",
        "rank one two --criterion m",
        "sample one --size 2",
        "policy draft one",
    ],
)
def test_reads_directory_in_every_command(cli, command):
    write_policy("min: 0.1")
    for name, passed in (("one", False), ("two", True)):
        frame = build_verdicts(*"abcdefgh", passed=passed)
        frame.write_parquet(f"{name}.parquet")
        write_dataset(name, *frame.iter_slices(3))
    result = cli(command)
    assert result.code == 0, result.err
    assert result.out == cli(command.replace("one", "one.parquet").replace("two", "two.parquet")).out


def test_accepts_directory_as_string_or_path(out):
    for argument in (out, "out", "out/"):
        (change,) = oloproof.compare(argument, build_verdicts(*"abcd")).to_dict()["comparisons"][0]["differences"]
        assert change["estimate"] == 0.25


def test_rejects_stored_run_of_rewritten_directory(cli, out):
    (old,) = oloproof.import_scores(out).runs
    gate = f"--policy {write_policy('min: 0.1')} --json"
    assert cli(f"gate out {gate}").metrics["m"]["estimate"] == 0.75
    shutil.rmtree(out)
    write_dataset("out", build_verdicts(*"abcd", passed=False))
    result = cli(f"gate out {gate}")
    assert result.code == 2
    assert f"give 'out/' or import it again; for the stored run, give {old.id}." in result.err
    assert [cli(f"gate {run} {gate}").metrics["m"]["estimate"] for run in ("out/", old.id)] == [0, 0.75]


def test_prefers_stored_file_run_over_directory(out):
    oloproof.import_scores(out / get_part_name(0), names=["out"])
    assert [run.cases for run in oloproof.compare("out", build_verdicts(*"abc")).runs] == [2, 3]


@pytest.mark.parametrize(
    ("argument", "name"), [("a/run/", "run"), ("run.parquet", "run"), ("v1.2", "v1.2"), (".", "x")]
)
def test_names_run_after_directory(argument, name, tmp_path, monkeypatch):
    monkeypatch.chdir(write_dataset("x", is_complete=False))
    result = oloproof.import_scores(write_dataset(argument, build_verdicts("a")), store=tmp_path / "store")
    assert result.runs[0].name == name


def test_derives_id_from_parts_and_partitions():
    a, b = build_verdicts("a"), build_verdicts("b")

    def import_dataset(name, *frames, **extra):
        return oloproof.import_scores(write_dataset(name, *frames, **extra)).runs[0]

    first, again = import_dataset("first", a, b), import_dataset("again", b, a, job="0c9f")
    assert (again.id, again.reused) == (first.id, True)
    others = [
        import_dataset("fewer", a),
        import_dataset("changed", a, build_verdicts("b", passed=False)),
        import_dataset("grouped", ("group=1", a), ("group=2", b)),
        import_dataset("swapped", ("group=2", a), ("group=1", b)),
    ]
    assert len({first.id, *(run.id for run in others)}) == 5


def test_reads_partitions_as_text_columns():
    written = {
        "007": "007",
        "7": "7",
        "1.50": "1.50",
        "NA": "NA",
        "__HIVE_DEFAULT_PARTITION__": None,
        "a%2Fb%3A 50%25%3Dé +x": "a/b: 50%=é +x",
        "%2541": "%41",
        "%C3%A9": "é",
    }
    frames = [
        (f"criterion=tone%2Fstyle/Slice Topic={value}", build_verdicts(str(n)).drop("criterion"))
        for n, value in enumerate(written)
    ]
    oloproof.import_scores(write_dataset("out", *frames))
    assert query_rows("SELECT slices['topic'] FROM cases ORDER BY case_id") == [(entry,) for entry in written.values()]
    assert query_rows("SELECT DISTINCT criterion FROM scores") == [("tone/style",)]


def test_reads_polars_partitions_with_success_marker():
    build_verdicts("a", "b", "c", group=pl.Series(["x/1 %", "007", None])).write_parquet("out", partition_by="group")
    write_file("out/_SUCCESS", "")
    oloproof.import_scores("out")
    assert query_rows('SELECT "group" FROM cases ORDER BY case_id') == [("x/1 %",), ("007",), (None,)]


def test_merges_parts_with_different_schemas():
    scale = {"criterion": "s", "score_min": 0, "score_max": 5}
    frames = [
        pl.DataFrame({"case_id": [7], "score": [4], **scale}),
        pl.DataFrame({**scale, "score": [0.1 + 0.2], "case_id": ["007"], "group": "g"}),
        pl.DataFrame({"Case ID": ["x"], "score": pl.Series([0.7], dtype=pl.Float32), **scale}),
        pl.DataFrame({"case_id": ["y"], "score": [None], **scale}),
        build_verdicts("z"),
    ]
    oloproof.import_scores(write_dataset("out", *frames))
    result = dict(query_rows("SELECT case_id, value FROM scores"))
    assert result == {"7": 4, "007": 0.1 + 0.2, "x": 0.7, "y": None, "z": 1}


def test_accepts_totals_id_in_last_row():
    assert oloproof.import_scores(write_dataset("out", build_verdicts("a", "sum"))).runs[0].cases == 2


def test_reads_more_parts_than_open_file_limit():
    resource = pytest.importorskip("resource")
    write_dataset("out", *(build_verdicts(str(n)) for n in range(300)))
    result = run_process(
        "scores", "import", "out", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (99, 99))
    )
    assert "300 cases" in result.err


@pytest.mark.parametrize("batch_rows", [1, 3, 1000])
def test_reports_part_and_row_of_error(cli, monkeypatch, batch_rows):
    monkeypatch.setattr(parquet_reader, "BATCH_ROWS", batch_rows)
    write_dataset(
        "out", build_verdicts("", "a"), build_verdicts(), build_verdicts("b", "c", ""), build_verdicts("d", "", "e")
    )
    lines = get_error_message(cli, "missing_case_id").removeprefix("error: ").splitlines()
    assert sorted(line.partition(": the case_id is empty")[0] for line in lines) == [
        f"out/{get_part_name(number)}, row {row}" for number, row in ((0, 1), (2, 3), (3, 2))
    ]


@pytest.mark.parametrize(
    ("second", "code", "cause"),
    [
        (build_verdicts("b", "a"), "duplicate_row", "a second row for the case 'a'"),
        (build_verdicts("b", "c", judge=pl.Series([None, "j"])), "inconsistent_criterion", "the judge of 'm' changes"),
        (
            build_verdicts("b", "a", group=pl.lit("g")).with_columns(criterion=pl.lit("n")),
            "inconsistent_case",
            "the case 'a' is in two groups",
        ),
    ],
)
def test_reports_both_parts_of_conflict(cli, second, code, cause):
    write_dataset("out", ("trial=1", build_verdicts("a")), ("trial=1/unit=__HIVE_DEFAULT_PARTITION__", second))
    result = get_error_message(cli, code).replace("trial '1' of ", "")
    assert cause in result
    assert f"row 1 of out/trial=1/{get_part_name(0)}" in result
    assert f"{get_part_name(1)}, row 2: " in result


@pytest.mark.parametrize(
    ("part", "code", "cause"),
    [
        (build_verdicts("b", answer=pl.lit("CANARY")), "unknown_column", "the column 'answer' is not allowed"),
        (("day=1", build_verdicts("b")), "unknown_column", "the column 'day' is not allowed"),
        (("group=1/group=2", build_verdicts("b")), "duplicate_column", "the column 'group' is repeated"),
        (build_verdicts("b").drop("case_id"), "missing_column", "has no case_id column"),
        (build_verdicts("b", group=[1]), "invalid_column_type", "the column 'group' holds List values"),
    ],
)
def test_validates_columns_of_each_part(cli, part, code, cause):
    result = get_error_message(cli, code, write_dataset("out", build_verdicts("a"), part))
    assert f"{get_part_name(1)}: {cause}" in result
    assert "CANARY" not in result


@pytest.mark.parametrize(
    ("extra", "code", "cause"),
    [
        ("_temporary/0/x", "incomplete_dataset", "holds '_temporary', so a write to it is still running or has failed"),
        ("group=1/_temporary/0/x", "incomplete_dataset", "holds 'group=1/_temporary'"),
        (".spark-staging-1/x", "incomplete_dataset", "still running"),
        ("__magic_job-1/x", "incomplete_dataset", "still running"),
        ("part-00003.parquet._COPYING_", "incomplete_dataset", "still running"),
        ("_started_12", "incomplete_dataset", "still running"),
        ("group=1/_x", "incomplete_dataset", "'group=1' holds no parts"),
        ("older/part-0.parquet", "wrong_format", "holds 'older', which is neither a part nor"),
        ("notes.txt", "wrong_format", "out/notes.txt: is not Parquet"),
        ("group=%FF/x", "invalid_encoding", "is not UTF-8"),
        (
            "_delta_log/0.json",
            "wrong_format",
            "is a Delta table, whose directory can hold old or uncommitted parts. Load it in Spark",
        ),
        ("metadata/v1.metadata.json", "wrong_format", "is an Iceberg table"),
        (".hoodie/hoodie.properties", "wrong_format", "is a Hudi table"),
        ("_spark_metadata/0", "wrong_format", "is the output of a stream"),
    ],
)
def test_rejects_unexpected_directory_entries(cli, out, extra, code, cause):
    (out / extra).parent.mkdir(parents=True, exist_ok=True)
    write_file(out / extra, "text")
    assert cause in get_error_message(cli, code)


def test_ignores_markers_and_hidden_files(out):
    for name in ("_started_12", "_committed_12", "_metadata", ".DS_Store"):
        write_file(out / name, "text")
    (run,) = oloproof.import_scores(out).runs
    assert (run.cases, run.notes) == (4, ())


@pytest.mark.parametrize(("log", "inner"), [("_delta_log/0.json", "a=1/b=2"), ("metadata/1.metadata.json", "data")])
def test_rejects_subdirectory_of_table_format(cli, log, inner):
    Path("table", log).parent.mkdir(parents=True)
    write_file(f"table/{log}", "{}")
    assert "is inside a" in get_error_message(cli, "wrong_format", write_dataset(f"table/{inner}", build_verdicts("a")))


def test_requires_success_marker_even_if_stored(cli, out):
    assert cli("scores import out").code == 0
    (out / "_SUCCESS").unlink()
    assert "out: has no _SUCCESS file" in cli("scores import out").err


def test_detects_lost_part_by_checksum_file(cli, out):
    (out / get_part_name(2)).unlink()
    assert f"the part '{get_part_name(2)}' is missing" in get_error_message(cli, "incomplete_dataset")


@pytest.mark.parametrize("escape", ["%2F", "%252F"])
def test_detects_lost_part_by_commit_summary(cli, escape):
    for inner in ("a%2F1", "b"):
        write_dataset("out", (f"group={inner}", build_verdicts(inner)))
    committed_names = [f"s3a://bucket/x/group={inner}/{get_part_name(0)}" for inner in (f"a{escape}1", "b", "c")]
    write_file("out/_SUCCESS", json.dumps({"committer": "magic", "filenames": committed_names}))
    assert f"the part 'group=c/{get_part_name(0)}' is missing, though _SUCCESS lists it" in get_error_message(
        cli, "incomplete_dataset"
    )
    write_file("out/_SUCCESS", json.dumps({"committer": "magic", "filenames": committed_names[:2]}))
    assert cli("scores import out").code == 0


def test_notes_gap_in_part_numbers(cli, out):
    for path in out.glob("*part-00001*"):
        path.unlink()
    assert "Note: The folder has no part-00001." in cli("scores import out").err


@pytest.mark.parametrize("size", [0, 100])
def test_rejects_truncated_part(cli, out, size):
    write_file(out / get_part_name(1), (out / get_part_name(1)).read_bytes()[:size])
    result = get_error_message(cli, "file_damaged")
    assert f"out/{get_part_name(1)}: " in result
    assert "cut off" in result


def test_rejects_directories_without_rows(cli):
    assert "has no rows" in get_error_message(cli, "file_empty", write_dataset("empty-part", build_verdicts()))
    assert "has no rows" in get_error_message(cli, "file_empty", write_dataset("no-part"))
    assert "is a directory with no Parquet parts" in get_error_message(
        cli, "wrong_format", write_dataset("bare", is_complete=False)
    )


def test_detects_write_during_import(cli, out, monkeypatch):
    scan_cells = parquet_reader.scan_dataset_cells

    def append_then_scan(*arguments):
        write_dataset("out", build_verdicts("late"), job="0c9f")
        return scan_cells(*arguments)

    monkeypatch.setattr(parquet_reader, "scan_dataset_cells", append_then_scan)
    assert "out: changed while it was being read" in get_error_message(cli, "file_changed")


def test_rejects_directory_for_file_importers(cli, out):
    assert "is a directory, and --from table reads a file" in get_error_message(
        cli, "wrong_format", "out", "--from", "table"
    )


@pytest.mark.parametrize("flags", [[], ["--judge", "j"]])
def test_detects_lm_eval_directory(cli, flags):
    Path("my out/model").mkdir(parents=True)
    shutil.copy(FIXTURES / "exports/lm-eval.jsonl", "my out/model/samples_arc_2027-01-01T00-00-00.0.jsonl")
    assert cli("scores import", "my out", *flags).code == 0


def test_checks_parts_against_databricks_commits(cli, out):
    names = [path.name for path in out.glob("part-*")]
    write_file(out / "_committed_1", json.dumps({"added": ["old.parquet"], "removed": []}))
    assert "'old.parquet' is missing" in get_error_message(cli, "incomplete_dataset")
    write_file(out / "_committed_2", json.dumps({"added": names, "removed": ["old.parquet"]}))
    assert oloproof.import_scores(out, store="other").runs[0].cases == 4
    write_file(out / "_committed_3", json.dumps({"added": [], "removed": names[:1]}))
    assert "a later write replaced" in get_error_message(cli, "wrong_format")
