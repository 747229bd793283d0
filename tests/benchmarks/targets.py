"""`make bench`: the speed targets on small suites and wide files, and the time of preferences and classifiers."""

import shutil
import statistics
import sys
import time

import numpy as np
import polars as pl
from scipy import stats

import oloproof
from tests.benchmarks import data
from tests.benchmarks.harness import (
    OURS,
    Job,
    build_peer_command,
    clear_store,
    measure_job,
    print_comparison,
    print_heading,
    print_row,
)

HEADING = ("Work", "oloproof", "Beside", "Result", "Target")
ROUNDS = 3


def build_verdicts(case_count, side, skill=0.0):
    ease, noise = (np.random.default_rng(seed).normal(size=case_count) for seed in (case_count, [case_count, side]))
    return pl.DataFrame(
        {"case_id": [f"case-{n}" for n in range(case_count)], "criterion": "m", "passed": ease + skill > noise}
    )


def write_frame(name, frame):
    frame.write_csv(name)
    return name


def build_import(*arguments):
    return Job([OURS, "scores", "import", *arguments], clear_store)


def print_small_table():
    print_heading(*HEADING)
    for case_count in (200, 10_000):
        runs = [build_verdicts(case_count, side) for side in (0, 1)]
        ours = build_import(*(write_frame(f"ours-{side}.csv", run) for side, run in enumerate(runs)))
        scores = [run.select("case_id", score=pl.col("passed").cast(int)) for run in runs]
        paths = [write_frame(f"peer-{side}.csv", run) for side, run in enumerate(scores)]
        statgate = Job([*build_peer_command("statgate", "statgate==0.1.1"), "compare", *paths], codes=(0, 1, 2))
        work = f"{case_count:,} cases"
        if case_count == 200:
            print_comparison(work, ours, "statgate", statgate, at_most=1, rounds=11)
            continue
        print_comparison(work, ours, "statgate", statgate, faster=6, rounds=ROUNDS)
        both = write_frame("both.csv", pl.DataFrame({"a": scores[0]["score"], "b": scores[1]["score"]}))
        command = [
            *build_peer_command("truescore", "truescore==0.7.4"),
            "compare",
            both,
            "--judge-a",
            "a",
            "--judge-b",
            "b",
        ]
        print_comparison(work, ours, "truescore", Job(command, codes=(0, 1, 2)), faster=6, rounds=ROUNDS)
    print_warm_row()

    flat = build_import(*data.create_score_files(20_000))
    wide = build_import(*data.create_score_files(200, criteria=200))
    print_comparison("200 criteria of 200 cases", wide, "as many rows", flat, at_most=3, rounds=ROUNDS)
    slices = pl.col("case_id").rank("dense") % 1000
    sliced = [
        write_frame(f"sliced-{side}.csv", data.build_scores(20_000, side).with_columns(slice_topic=slices))
        for side in (0, 1)
    ]
    alarm = data.create_policy("alarm.yaml", kind="no_regression")
    for suffix, options in {"with alarms": ("--policy", alarm), "with `--json`": ("--json",)}.items():
        print_comparison(
            f"1,000 slices, {suffix}", build_import(*sliced, *options), "as many rows", flat, at_most=3, rounds=ROUNDS
        )

    shutil.rmtree("ranked", ignore_errors=True)
    names = [f"model-{index}" for index in range(100)]
    for index, name in enumerate(names):
        oloproof.import_scores(build_verdicts(300, index, index * 37 % 100 / 50 - 1), names=[name], store="ranked")
    many, few = (
        Job([OURS, "rank", *chosen, "--criterion", "m", "--store", "ranked"]) for chosen in (names, names[:10])
    )
    print_comparison("`rank` of 100 runs of 300 cases", many, "10 runs", few, at_most=15, rounds=ROUNDS)


def print_warm_row():
    """Each call has new data, so that no cache answers it."""
    seconds = {"ours": [], "scipy": []}
    for side in range(0, 42, 2):
        before, after = (build_verdicts(200, side + offset) for offset in (0, 1))
        changes = (after["passed"].cast(int) - before["passed"].cast(int)).to_numpy()
        for name, call, arguments in (
            ("ours", oloproof.compare, (before, after)),
            ("scipy", stats.bootstrap, ((changes,), np.mean)),
        ):
            start = time.perf_counter()
            call(*arguments)
            seconds[name].append(time.perf_counter() - start)
    ours, scipy = map(statistics.median, seconds.values())
    target = "at most 0.5×" + ("" if ours <= scipy / 2 else ", **missed**")
    work = "`oloproof.compare` on 200 cases, in a warm process"
    print_row(
        work,
        f"{ours * 1000:.0f} ms",
        f"`scipy.stats.bootstrap`: {scipy * 1000:.0f} ms",
        f"{ours / scipy:.2f}× the time",
        target,
    )


def write_kind_files(case_count):
    """Return a table of preferences and one of predictions, each with `case_count` rows."""
    generator, row = np.random.default_rng(case_count), np.arange(case_count)
    judgments = {
        "id": [f"case-{n // 2}" for n in row],
        "shown_first": np.where(row % 2, "candidate", "baseline"),
        "winner": generator.choice(["candidate", "baseline", "tie"], case_count),
    }
    labels = generator.choice(list("abcde"), case_count)
    predictions = np.where(generator.random(case_count) < 0.8, labels, generator.choice(list("abcde"), case_count))
    classes = {"id": [f"case-{n}" for n in row], "label": labels, "prediction": predictions}
    return write_frame("judgments.csv", pl.DataFrame(judgments)), write_frame("classes.csv", pl.DataFrame(classes))


def print_kinds_table():
    print_heading(*HEADING)
    for case_count in (200, 100_000):
        judgments, classes = write_kind_files(case_count)
        flat = build_import(write_frame("flat.csv", build_verdicts(case_count, 0)))
        shutil.rmtree("kinds", ignore_errors=True)
        for path in (judgments, classes):
            measure_job(Job([OURS, "scores", "import", path, "--from", "table", "--store", "kinds"]))
        call = "import oloproof; oloproof.import_scores({!r}, from_tool='table').to_dict()"
        jobs = {
            "Preferences": build_import(judgments, "--from", "table"),
            "A classifier": build_import(classes, "--from", "table"),
            "Python: preferences": Job([sys.executable, "-c", call.format(judgments)], clear_store),
            "Python: a classifier": Job([sys.executable, "-c", call.format(classes)], clear_store),
            "SQL: `preferences`": Job(
                [OURS, "query", "SELECT shown_first, avg(value) FROM preferences GROUP BY ALL", "--store", "kinds"]
            ),
            "SQL: `predictions`": Job(
                [
                    OURS,
                    "query",
                    "SELECT expected, predicted, count(*) FROM predictions GROUP BY ALL",
                    "--store",
                    "kinds",
                ]
            ),
            "`store pull`": Job([OURS, "store", "pull", "kinds"], clear_store),
        }
        for work, job in jobs.items():
            print_comparison(f"{work}, {case_count:,} rows", job, "a score file", flat, at_most=2, rounds=ROUNDS)
