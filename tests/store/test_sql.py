import json
from pathlib import Path

import duckdb
import polars as pl
import pytest

import oloproof
from tests.support import ROOT, read_stored_text, write_file, write_policy, write_score_file

VIEWS = {
    "runs": "run_id, name, tool, imported_at, cases",
    "scores": "run_id, case_id, criterion, value",
    "trials": "run_id, case_id, criterion, trial, value",
    "imports": "run_id, name, tool, imported_at, tags",
    "criteria": "run_id, criterion, kind, score_min, score_max, judge, judge_version, evaluator_id, unit, groups",
    "comparisons": "baseline, candidate, criterion, estimate, lower, upper, paired, missing, groups",
    "decisions": "run_id, rule, metric, state, reasons, decided_at",
    "labels": "run_id, case_id, criterion, value, labelled_by",
    "cases": 'run_id, case_id, "group", slices',
}


@pytest.fixture
def three(cli):
    files = [
        write_score_file(f"{name}.csv", values)
        for name, values in {"a": [1, 0, 1], "b": [0, 0, 1], "c": [1, 0, None]}.items()
    ]
    result = cli("scores import --json --policy", write_policy("kind: superiority"), *files)
    cli("labels import --run a --by x", write_file("l.csv", "case_id,criterion,passed\nc1,m,fail\nc2,m,fail\n"))
    return [run["id"] for run in result.json["runs"]]


def query_rows(cli, sql, *options):
    result = cli("query --format json", sql, *options)
    assert result.code == 0, result.err
    return result.json


@pytest.mark.parametrize(
    "sql", [*(f"SELECT {c} FROM {v}" for v, c in VIEWS.items()), "@history", "@flips", "@disagreements"]
)
def test_an_empty_store_gives_empty_views(cli, sql):
    assert query_rows(cli, sql) == []
    assert not Path(".oloproof").exists()


def test_the_views(cli, three):
    counts = {view: len(query_rows(cli, f"SELECT {columns} FROM {view}")) for view, columns in VIEWS.items()}
    assert counts == dict(zip(VIEWS, (3, 9, 9, 3, 3, 2, 2, 2, 9), strict=True))


def test_the_named_queries(cli, three):
    def select_column(name, *columns):
        return [tuple(row[column] for column in columns) for row in query_rows(cli, f"@{name}")]

    assert select_column("history", "name", "observed") == [("a", 3), ("b", 3), ("c", 2)]
    assert select_column("latest-decisions", "name", "reasons") == [(name, ["interval_overlaps_zero"]) for name in "bc"]
    assert select_column("flips", "case_id", "flips") == [("c1", 2)]
    assert select_column("always-failing", "case_id", "runs") == [("c2", 3)]
    assert select_column("disagreements", "case_id", "judge", "people") == [("c1", 1, 0)]
    assert query_rows(cli, "@history", "--param", "criterion=x' OR '1'='1") == []
    assert "'critrion'" in cli("query @history --param critrion=m").err
    assert all(f"@{path.stem}" in cli("query --help").out for path in (ROOT / "sql/queries").iterdir())


@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM scores",
        "COPY (SELECT 1) TO '.oloproof/records/x.json'",
        "EXPLAIN ANALYZE COPY (SELECT 1) TO '.oloproof/records/x.json'",
        "SELECT 1; COPY (SELECT 1) TO '.oloproof/records/x.json'",
        "FROM enable_logging(storage = 'file', storage_path = '.oloproof/records')",
        "FROM query('FROM enable_' || 'logging()')",
        'FROM "ENABLE_PROFILING" /* */ ()',
        "COPY (PIVOT scores ON criterion USING count(*)) TO '.oloproof/records/x.json'",
        "ATTACH '.oloproof/records/x.db'",
        "INSTALL httpfs",
        "",
    ],
)
def test_a_query_cannot_change_the_store(cli, three, sql):
    before = read_stored_text()
    assert cli("query", sql).code == cli("query @history --out .oloproof/records/x.json").code == 2
    assert read_stored_text() == before


def test_duckdb_downloads_nothing():
    settings = "SELECT current_setting('autoinstall_known_extensions'), current_setting('autoload_known_extensions')"
    assert oloproof.query(settings).row(0) == oloproof.connect().execute(settings).fetchone() == (False, False)


@pytest.mark.parametrize("kept", range(3))
@pytest.mark.parametrize("by_name", [False, True])
def test_filtering_on_one_run_reads_only_its_file(cli, three, kept, by_name):
    for run in three[:kept] + three[kept + 1 :]:
        write_file(f".oloproof/scores/run_id={run}/part-0.parquet", "not Parquet")
    expected = f"(SELECT run_id FROM runs WHERE name = '{'abc'[kept]}')" if by_name else f"'{three[kept]}'"
    assert len(query_rows(cli, f"FROM scores WHERE run_id = {expected}")) == 3


def test_each_output(cli, three):
    write_file(
        "q.sql", "SELECT '=1+1' AS \"@a\", -1 AS n, 'nan'::DOUBLE AS x, [1, 2] AS l, sum(value::INT) AS s FROM scores"
    )
    assert cli("query @q.sql --format csv").out == "'@a,n,x,l,s\n'=1+1,-1,NaN,\"[1,2]\",4\n"
    assert cli("query @q.sql").out.splitlines() == ["@a     n    x  l      s", "=1+1  -1  NaN  [1,2]  4"]
    for out in ("o.json", "o.parquet"):
        cli("query @q.sql --out", out)
    assert json.loads(Path("o.json").read_text()) == [{"@a": "=1+1", "n": -1, "x": None, "l": [1, 2], "s": 4}]
    assert pl.read_parquet("o.parquet")["s"].to_list() == [4]


@pytest.mark.parametrize("form", ["table", "csv", "json"])
@pytest.mark.parametrize(
    "sql",
    [
        "FROM test_all_types() OFFSET 2",
        "SELECT now(), uuid(), INTERVAL 1 DAY, 'a'::BLOB, {a: [1.5]}, MAP {1: 2}",
        "SELECT 1 AS a, 2 AS a",
        "DESCRIBE runs",
        "EXPLAIN FROM scores",
        "SUMMARIZE scores",
    ],
)
def test_any_result_can_be_shown(cli, three, sql, form):
    result = cli("query --format", form, sql)
    assert (result.code, bool(result.out)) == (0, True), result.err


def test_the_views_work_in_plain_duckdb_wherever_the_store_is(cli):
    cli("scores import --store", "it's [a]=b", write_score_file("a.csv", [1, 0]))
    assert len(query_rows(cli, "FROM scores", "--store", "it's [a]=b")) == 2
    cli("scores import a.csv")
    plain = duckdb.connect()
    plain.execute("SET VARIABLE store = '.oloproof';" + (ROOT / "sql/views.sql").read_text())
    assert plain.execute("SELECT avg(value) FROM scores").fetchone() == (0.5,)


def test_cases_have_one_row_each_and_a_filter_reads_one_run(cli, three):
    text = "case_id,trial,group,slice_topic,criterion,passed\na,1,g,x,m,1\na,2,g,x,m,0\na,1,g,x,n,1\nb,1,,,m,1\n"
    run = cli("scores import --json", write_file("sliced.csv", text)).json["runs"][0]["id"]
    assert query_rows(cli, "SELECT count(*) AS n FROM cases") == [{"n": 11}]
    for other in three:
        Path(f".oloproof/scores/run_id={other}/part-0.parquet").write_bytes(b"damaged")
    assert query_rows(cli, f"SELECT * EXCLUDE run_id FROM cases WHERE run_id = '{run}' ORDER BY 1") == [
        {"case_id": "a", "group": "g", "slices": "{topic=x}"},
        {"case_id": "b", "group": None, "slices": "{}"},
    ]
