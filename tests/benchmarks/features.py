"""Each feature through each interface, as a multiple of a first import of the same data."""

import gzip
import shlex
import shutil
import sys
from pathlib import Path

import polars as pl

import oloproof
from oloproof.io.source import import_zstd
from tests.benchmarks import data
from tests.benchmarks.harness import OURS, Job, clear_store, measure_jobs, print_heading, print_row


def build_first_import(files, *options, tool=(OURS,), codes=(0, 1, 3), policy=None):
    return Job(
        [*tool, "scores", "import", *files, "--policy", policy or data.create_policy(), *options], clear_store, codes
    )


def _build_feature_jobs(cases):
    files, policy = data.create_score_files(cases), data.create_policy()

    def build_store_job(command, prepare=lambda: None, store="stored"):
        return Job(
            [OURS, *shlex.split(command), "--store", store],
            prepare,
            (0, 1, 2, 3) if "validate" in command else (0, 1, 3),
        )

    def build_python_job(call, prepare=clear_store):
        return Job([sys.executable, "-c", f"import oloproof as o; {call}"], prepare)

    def to_european_csv(text):
        text = text.replace(b",", b";").replace(b"0.", b"0,").replace(b"true", b"PASS").replace(b"\n", b";\r\n")
        return b"\xef\xbb\xbfScores\r\n\r\n" + text

    def quote_cells(text):
        return pl.read_csv(text, infer_schema=False).write_csv(quote_style="always").encode()

    def remove_labels():
        shutil.rmtree("labelled/labels", ignore_errors=True)

    def clear_cache():
        shutil.rmtree("stored/cache", ignore_errors=True)

    def prepare_label_copy():
        clear_store()
        shutil.copytree("stored", ".oloproof")

    def prepare_baseline():
        clear_store()
        oloproof.import_scores(files[0], tags={"branch": "main"})

    for store in ("stored", "labelled"):
        shutil.rmtree(store, ignore_errors=True)
        oloproof.import_scores(*files, names=["a", "b"], store=store)
    shutil.rmtree("shaped", ignore_errors=True)
    for shape in ("groups", "trials"):
        oloproof.import_scores(
            *data.create_shaped_files(cases, shape), names=[f"{shape}-a", f"{shape}-b"], store="shaped"
        )
    tables = data.create_tables(cases)
    oloproof.import_scores(*tables, from_tool="table", names=["table-a", "table-b"], store="shaped")
    first_half = pl.col("case_id").is_in(oloproof.sample("a", size=cases // 2, store="stored"))
    started = data.create_once(f"started-{cases}.csv", data.build_scores(cases, 1).filter(first_half).write_csv)
    verdicts = data.build_scores(cases, 0).drop_nulls("passed").select("case_id", "criterion", "passed")
    labels = data.create_once(f"labels-{cases}.csv", verdicts.write_csv)
    oloproof.import_labels(labels, run="a", store="stored")
    pair, stored = "--baseline a --candidate b", "'a', 'b', store='stored'"
    means = "SELECT run_id, criterion, avg(value) FROM scores GROUP BY ALL"
    return {
        "First import (the reference)": build_first_import(files),
        "Semicolons, decimal commas, CRLF, title": build_first_import(
            data.rewrite_files(files, "untidy.csv", to_european_csv)
        ),
        "Every field quoted": build_first_import(data.rewrite_files(files, "quoted.csv", quote_cells)),
        "gzip": build_first_import(data.rewrite_files(files, "gz", lambda text: gzip.compress(text, 6))),
        "Zstandard": build_first_import(data.rewrite_files(files, "zst", import_zstd().compress)),
        "Parquet": build_first_import(data.create_score_files(cases, "parquet")),
        # A million rows are past the limit of a workbook.
        **(
            {"A table in a workbook": build_first_import(data.create_workbooks(tables), "--from", "table")}
            if cases < 10**6
            else {}
        ),
        "A directory of Parquet parts": build_first_import(data.create_part_directories(cases)),
        "A table in CSV": build_first_import(tables, "--from", "table", "--verdict", "faithfulness_1"),
        "An error on the last line": build_first_import(
            [files[0], *data.rewrite_files(files[1:], "bad.csv", lambda text: text + b"x,y\n")], codes=(2,)
        ),
        "Half the cases missing": build_first_import(
            [
                files[0],
                *data.rewrite_files(files[1:], "half.csv", lambda text: text[: text.index(b"\n", len(text) // 2)]),
            ]
        ),
        "Groups of ten cases, and 20 slices": build_first_import(data.create_shaped_files(cases, "groups")),
        "Five trials a case": build_first_import(data.create_shaped_files(cases, "trials")),
        "An amount in place of the score": build_first_import(data.create_shaped_files(cases, "amounts")),
        "`growing: true`, half the cases run": build_first_import(
            [files[0], started], policy=data.create_policy("growing.yaml", growing=True)
        ),
        "`no_regression`": build_first_import(files, policy=data.create_policy("alarm.yaml", kind="no_regression")),
        "A batch of two candidates": build_first_import(data.create_score_files(cases, sides=3)),
        "Import with `--html`": build_first_import(files, "--html", "report.html"),
        "`--baseline`, with JUnit and Markdown": build_first_import(
            files[1:], *["--baseline", "branch=main", "--junit", "report.xml", "--summary", "markdown"]
        )._replace(prepare=prepare_baseline),
        "`compare`, one run fully labelled": build_store_job(f"compare {pair} --policy {policy}"),
        "`cases`, all, as a table": build_store_job(f"cases {pair}"),
        "`cases --limit 20`": build_store_job(f"cases {pair} --limit 20"),
        "`cases --where`": build_store_job(
            "cases --baseline groups-a --candidate groups-b --where topic=topic-1", store="shaped"
        ),
        "`policy draft`": build_store_job("policy draft a", clear_cache),
        "`sample`, half the cases": build_store_job(f"sample a --size {cases // 2}"),
        "`rank`": build_store_job("rank a b --criterion faithfulness_0", clear_cache),
        "`history`": build_store_job("history", clear_cache),
        "`runs remove`": build_store_job("runs remove b", prepare_label_copy, ".oloproof"),
        "`plan`": build_store_job(f"plan {pair} --policy {policy}"),
        "`query`, means by run": build_store_job(f"query '{means}'"),
        "`query @flips`": build_store_job("query @flips"),
        "`query`, the `trials` view": build_store_job(f"query '{means.replace('scores', 'trials')}'", store="shaped"),
        "`query`, the `cases` view": build_store_job(
            "query 'SELECT count(DISTINCT case_id) FROM cases'", store="shaped"
        ),
        "`labels export`": build_store_job("labels export a b --criterion faithfulness_1 --sample 60 --out sheet.csv"),
        "`labels export --with` two tables": build_store_job(
            f"labels export table-a table-b --criterion faithfulness_1 --out s.csv --with {' --with '.join(tables)}",
            lambda: Path("s.csv").unlink(missing_ok=True),
            "shaped",
        ),
        "`labels copy`, every case": build_store_job("labels copy a b", prepare_label_copy, ".oloproof"),
        "`labels import`, every case": Job(
            [OURS, "labels", "import", labels, "--run", "a", "--store", "labelled"], remove_labels
        ),
        "`evaluators validate`, every case": build_store_job("evaluators validate faithfulness_1 --by bench"),
        "Python: `import_scores`": build_python_job(f"o.import_scores(*{files}, policy='{policy}')"),
        "Python: `compare` two frames": build_python_job(
            f"import polars as pl; o.compare(*map(pl.read_parquet, {data.create_score_files(cases, 'parquet')}))"
        ),
        "Python: `compare` two tables": build_python_job(
            f"import polars as pl; o.compare(*map(pl.read_csv, {tables}), from_tool='table')"
        ),
        "Python: `sample`": build_python_job(f"o.sample('a', size={cases // 2}, store='stored')"),
        "Python: `rank`": build_python_job(f"o.rank({stored}, criterion='faithfulness_0')", clear_cache),
        "Python: `cases`": build_python_job(f"o.cases({stored})"),
        "Python: `plan`": build_python_job(f"o.plan({stored}, policy='{policy}')"),
        "Python: `to_html`": build_python_job(f"o.compare({stored}).to_html()"),
        "Python: `connect`, means by run": build_python_job(f"o.connect(store='stored').sql('{means}').fetchall()"),
        "Python: `import_labels`": build_python_job(
            f"o.import_labels('{labels}', run='a', store='labelled')", remove_labels
        ),
        "Python: `validate`": build_python_job("o.validate('faithfulness_1', by='bench', store='stored')"),
    }


def print_features_table():
    sizes, columns = (150, 100_000, 10**6), []
    for cases in sizes:
        jobs = _build_feature_jobs(cases)
        reference_seconds, *others = (timing.seconds for timing in measure_jobs(list(jobs.values()), rounds=3))
        ratios = (
            f"**{other / reference_seconds:.1f}×**"
            if other > 2 * reference_seconds
            else f"{other / reference_seconds:.1f}×"
            for other in others
        )
        columns.append(dict(zip(jobs, [f"{reference_seconds:.2f} s", *ratios], strict=True)))
    print_heading("Work", *(f"{cases:,} cases" for cases in sizes))
    for work in columns[0]:
        print_row(work, *(column.get(work, "") for column in columns))
