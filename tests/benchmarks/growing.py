"""`make study`: false passes when one looks every 50 cases, and how soon a real change is settled."""

import itertools
import json
import subprocess
from functools import cache

import numpy as np
import polars as pl

from oloproof.analysis.intervals import compute_interval
from oloproof.model.frequency_table import FrequencyTable
from oloproof.model.summary import SampleSummary
from tests.benchmarks.harness import ROOT, build_peer_command, enter_work_directory, print_heading, print_row

STEP, SUITES, SEEDS, PEER_SEEDS = 50, 1000, 200, 15


@cache
def compute_bounds(fell, same, rose, method):
    counts, cases = np.array([fell, same, rose]), fell + same + rose
    known = FrequencyTable(np.array([-1, 0, 1])[counts > 0], counts[counts > 0])
    interval = compute_interval(SampleSummary(-1, 1, cases, 0, (rose - fell) / cases, known), 0.95, method)
    return interval.lower, interval.upper


def iter_looks(changes, method="growing", line=0.0):
    """The size, and whether it passes, at each look that decides. No end is within a standard error of its estimate."""
    counts = np.cumsum(changes[:, None] == [-1, 0, 1], axis=0)[STEP - 1 :: STEP]
    for fell, same, rose in counts.tolist():
        cases = fell + same + rose
        if abs(rose - fell - line * cases) > (rose + fell) ** 0.5:
            lower, upper = compute_bounds(fell, same, rose, method)
            if lower > line or upper < line:
                yield cases, lower > line


def print_false_passes():
    print_heading("Suites of 2,000 that ever pass (2.5% is allowed)", "`growing: true`", "The fixed-size interval")
    settings = {
        "Nothing changed, under superiority": ([0.1, 0.8, 0.1], 0),
        "3% of cases break, under a margin of 3 points": ([0.03, 0.97, 0], -0.03),
    }
    for name, (shares, line) in settings.items():
        suites = np.random.default_rng(63).choice([-1, 0, 1], (SUITES, 2000), p=shares)
        rates = (
            np.mean([any(passes for _, passes in iter_looks(suite, method, line)) for suite in suites])
            for method in ("growing", "worst")
        )
        print_row(name, *(f"{rate:.1%}" for rate in rates))


def run_statgate(pair):
    """Its sequential mode with no margin, on the cases in this order."""
    for name, column in (("before.csv", "correct"), ("after.csv", "correct_right")):
        pair.select(case_id=pl.int_range(pl.len()).cast(pl.String).str.zfill(5), score=pl.col(column) * 1.0).write_csv(
            name
        )
    options = ["--format", "json", "--margin", "0", "--batch-size", str(STEP), "--max-cases", str(pair.height)]
    command = [*build_peer_command("statgate", "statgate==0.1.1"), "sequential", "before.csv", "after.csv", *options]
    return json.loads(subprocess.run(command, capture_output=True).stdout)["pairs_used"]


def print_stopping_points():
    runs = {path.stem: pl.read_csv(path) for path in sorted(ROOT.parent.glob("shared/public-data/mmlu-pro/*.csv"))}
    print_heading("MMLU-Pro, from and to", "Change", "Median stopping point", "Of the suite", "statgate's median")
    for before, after in itertools.combinations(sorted(runs, key=lambda name: runs[name]["correct"].mean()), 2):
        pair = runs[before].join(runs[after], on="id").sort("id")
        changes = (pair["correct_right"].cast(int) - pair["correct"].cast(int)).to_numpy()
        orders = [np.random.default_rng([64, seed]).permutation(changes.size) for seed in range(SEEDS)]
        ours = np.median([next(iter_looks(changes[order]), (changes.size,))[0] for order in orders])
        theirs = np.median([run_statgate(pair[order]) for order in orders[:PEER_SEEDS]])
        print_row(
            f"{before}, {after}",
            f"{100 * changes.mean():+.1f} points",
            f"{ours:,.0f}",
            f"{ours / changes.size:.1%}",
            f"{theirs:,.0f}",
        )


if __name__ == "__main__":
    enter_work_directory()
    print_false_passes()
    print_stopping_points()
