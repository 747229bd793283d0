"""`make bench`: print the tables of docs/performance.md. `make bench ONLY=features` prints one."""

import shlex
import shutil
import sys
from pathlib import Path

import polars as pl

import oloproof
from tests.benchmarks import data
from tests.benchmarks.features import build_first_import, print_features_table
from tests.benchmarks.harness import (
    OURS,
    Job,
    build_published_command,
    clear_store,
    create_environment,
    enter_work_directory,
    measure_job,
    print_comparison,
    print_heading,
    print_row,
)
from tests.benchmarks.readers import print_harness_table, print_memory_table, print_readers_table
from tests.benchmarks.targets import print_kinds_table, print_small_table

PEERS = Path(__file__).resolve().with_name("peers")
MEMORY_BUDGET = "POLARS_OOC_MEMORY_BUDGET_MB=400"


def measure_store_size(job):
    measure_job(job)
    return sum(path.stat().st_size for path in Path(".oloproof").rglob("*") if path.is_file())


def print_peers_table():
    print_heading("Work", "oloproof", "Beside", "Result", "Target")
    for cases, faster in ((150, 8), (10_000, 50)):
        our_job, peer_job = (
            build_first_import(data.create_score_files(cases)),
            build_first_import(data.create_score_files(cases), tool=build_published_command()),
        )
        print_comparison(f"{cases:,} cases", our_job, "published tool", peer_job, faster)
    our_size, peer_size = measure_store_size(our_job), measure_store_size(peer_job)
    print_row(
        "Store of 10,000 cases",
        f"{our_size / 1e6:.2f} MB",
        f"published tool: {peer_size / 1e6:.0f} MB",
        f"{peer_size / our_size:.0f}× smaller",
        "50× smaller" + ("" if peer_size >= 50 * our_size else ", **missed**"),
    )
    files = data.create_score_files(100_000)
    script = Job([create_environment("scipy", "pandas", "scipy") / "python", PEERS / "pandas_scipy.py", *files])
    print_comparison("100,000 cases", build_first_import(files), "pandas and SciPy", script, faster=25)


def print_scale_table():
    print_heading("Work", "oloproof", "Beside", "Result", "Target")
    bare = [create_environment("polars", f"polars=={pl.__version__}") / "python", PEERS / "bare_polars.py"]
    for suffix in ("jsonl", "csv"):
        files = data.create_score_files(10**6, suffix)
        print_comparison(
            f"1,000,000 cases, .{suffix}",
            build_first_import(files),
            "bare Polars",
            Job([*bare, *files]),
            at_most=2,
            rounds=11,
            is_leaner=True,
        )
    again = Job([OURS, "scores", "import", *files, "--policy", data.create_policy("other.yaml", 0.99)])
    print_comparison("The same CSV files, another policy", again, "bare Polars", Job([*bare, *files]), faster=2)
    million_job = build_first_import(files)
    print_comparison(
        "10,000,000 cases, under the memory budget",
        build_first_import(data.create_score_files(10**7), tool=("env", MEMORY_BUDGET, OURS)),
        "our 1,000,000",
        million_job,
        at_most=12,
        gibibytes=2,
    )
    print_comparison(
        "10,000 cases × 200 criteria",
        build_first_import(data.create_score_files(10_000, criteria=200)),
        "our 1,000,000",
        million_job,
        at_most=3,
    )
    for flag in ("--help", "--version"):
        print_comparison(
            f"`{flag}`",
            Job([OURS, flag]),
            "`import typer`",
            Job([sys.executable, "-c", "import typer"]),
            at_most=3,
            rounds=21,
        )


def print_history_table():
    print_heading("Work", "oloproof", "Beside", "Result", "Target")
    base, *candidates = data.create_score_files(10_000, sides=21)
    calls = "; ".join(shlex.join(build_first_import([base, candidate]).command) for candidate in candidates)
    separate = Job(["bash", "-c", calls], clear_store)
    print_comparison(
        "20 candidates of 10,000 cases",
        build_first_import([base, *candidates]),
        "20 calls",
        separate,
        at_most=0.25,
        rounds=3,
    )
    paths = data.create_score_files(10_000, sides=50)
    ranking = [OURS, "rank", *(Path(path).stem for path in paths), "--criterion", "faithfulness_0"]
    importing = Job([OURS, "scores", "import", *paths], clear_store)
    measure_job(importing)
    print_comparison(
        "`rank` of 50 runs of 10,000 cases", Job(ranking), "importing them", importing, at_most=2, rounds=3
    )
    for count in (10, 1000, 2000):
        shutil.rmtree(f"store-{count}", ignore_errors=True)
        for side in range(count):
            oloproof.import_scores(data.build_scores(150, side + 100), names=[f"run-{side}"], store=f"store-{count}")
    flat = Job([OURS, "scores", "import", *data.create_score_files(2000 * 150, sides=1)], clear_store)
    for work, command in {
        "`history`": [OURS, "history", "--store", "store-2000"],
        "`history --html`": [OURS, "history", "--store", "store-2000", "--html", "history.html"],
        "`query @history`": [OURS, "query", "@history", "--store", "store-2000"],
        "Python: `history`": [sys.executable, "-c", "import oloproof; oloproof.history(store='store-2000').to_frame()"],
    }.items():
        print_comparison(f"{work} of 2,000 runs", Job(command), "importing as many rows", flat, at_most=2)
    new = iter(range(3000, 4000))
    for work in ("runs", "query @history", "scores import new.csv"):
        jobs = [
            Job(
                [OURS, *work.split(), "--store", f"store-{count}"],
                lambda: data.build_scores(150, next(new)).write_csv("new.csv"),
            )
            for count in (1000, 10)
        ]
        print_comparison(f"`{work}` with 1,000 runs", jobs[0], "with 10", jobs[1], at_most=2)


if __name__ == "__main__":
    enter_work_directory()
    tables = {
        "small": print_small_table,
        "kinds": print_kinds_table,
        "peers": print_peers_table,
        "scale": print_scale_table,
        "history": print_history_table,
        "features": print_features_table,
        "readers": print_readers_table,
        "harnesses": print_harness_table,
        "memory": print_memory_table,
    }
    for name in sys.argv[1:] or tables:
        tables[name]()
