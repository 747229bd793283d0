"""`make study`: how often a pull request is blocked, on 100 cases of which 75 pass, 10 fail and 15 are a coin toss."""

import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl
from scipy import stats

import oloproof
from oloproof.analysis.intervals import compute_alarm_interval
from tests.benchmarks.harness import build_peer_command, enter_work_directory, print_heading, print_row
from tests.support import build_summary

SUITES, PEER_SUITES = 400, 50
EASE = np.repeat([1, 0, 0.5], [75, 10, 15])
POLICY = {"require_validated_evaluators": False, "rules": [{"id": "r", "metric": "m", "kind": "no_regression"}]}
REQUESTS = {
    "Changes nothing": (0, 0),
    "Breaks 10 cases": (10, 0),
    "Breaks 15 cases": (15, 0),
    "Crashes on 30 cases": (0, 30),
}


def simulate_run(rng, shape, broken=0, crashed=0):
    """The broken cases are ones that passed, so they fill whole groups. Any case can crash."""
    trials = 3 if shape == "3 trials" else 1
    values = (rng.random((trials, 100)) < np.where(np.arange(100) < broken, 0, EASE)).astype(float)
    if shape == "Scores":
        values = (0.2 + 0.6 * values + rng.normal(0, 0.1, values.shape)).clip(0, 1)
    values[:, rng.permutation(100)[:crashed]] = np.nan
    cases = np.tile(np.arange(100), trials)
    rows = pl.DataFrame(
        {"case_id": cases, "criterion": "m", "score" if shape == "Scores" else "passed": values.ravel()}
    )
    more = {
        "3 trials": {"trial": np.repeat(np.arange(trials), 100)},
        "Groups of 2": {"group": cases // 2},
        "Scores": {"score_min": 0, "score_max": 1},
    }
    return rows.with_columns(**more.get(shape, {}))


def simulate_pairs(count, shape, request):
    rng = np.random.default_rng(51)
    return ((simulate_run(rng, shape), simulate_run(rng, shape, *request)) for _ in range(count))


def compute_exact_block_rate(broken):
    """On verdicts, by deciding every way in which the 15 coin tosses can fall and rise."""
    ways = [(fell, rose, 15 - fell - rose) for fell in range(16) for rose in range(16 - fell)]
    changes = (np.repeat([-1, 1, 0], [fell + broken, rose, 85 - broken + same]) for fell, rose, same in ways)
    blocks = [compute_alarm_interval(build_summary(change, -1, 1), 0.95).upper < 0 for change in changes]
    return stats.multinomial.pmf(ways, 15, [0.25, 0.25, 0.5]) @ blocks


def run_statgate(before, after):
    """It refuses a row with no score, so a crashed case has no row. Exit 1 blocks, and 2 is inconclusive."""
    for name, rows in (("before.csv", before), ("after.csv", after)):
        rows.select("case_id", score="passed").drop_nans().write_csv(name)
    command = [*build_peer_command("statgate", "statgate==0.1.1"), "compare", "before.csv", "after.csv"]
    return subprocess.run(command, capture_output=True).returncode


def measure_block_rate(slice_of_case, criterion_count, broken_count, suite_count):
    """Return the share of suites that the drafted policy blocks. Each criterion has its own flaky cases."""
    rng, case_count, blocked = np.random.default_rng(52), len(slice_of_case), []
    cells = {
        "case_id": np.tile(np.arange(case_count), criterion_count),
        "criterion": np.repeat([f"m{number}" for number in range(criterion_count)], case_count),
        "slice_topic": np.tile(slice_of_case, criterion_count),
    }
    for _ in range(suite_count):
        rates = np.concatenate([rng.permutation(np.repeat(EASE, case_count // 100)) for _ in range(criterion_count)])
        passed = rng.random((2, rates.size)) < rates
        passed[1, rng.choice(np.flatnonzero(rates[:case_count] == 1), broken_count, replace=False)] = False
        before, after = (pl.DataFrame(cells | {"passed": side}) for side in passed)
        if not blocked:
            Path("drafted.yaml").write_text(oloproof.draft_policy(before))
        blocked.append(not oloproof.compare(before, after, policy="drafted.yaml"))
    return np.mean(blocked)


def print_drafted_policy_table():
    unequal_slices = np.random.default_rng(53).choice(57, 1000, p=np.arange(3, 60) / np.arange(3, 60).sum())
    print_heading("Under the drafted policy", "Broken cases", "Suites", "Blocked")
    for name, *settings in (
        ("100 cases in 7 slices", np.arange(100) % 7, 1, 0, 1000),
        ("100 cases in 7 slices", np.arange(100) % 7, 1, 10, 2000),
        ("1,000 cases, 57 equal slices, 10 criteria", np.arange(1000) % 57, 10, 0, 200),
        ("1,000 cases, 57 unequal slices, 10 criteria", unequal_slices, 10, 0, 200),
    ):
        print_row(name, settings[2], f"{settings[3]:,}", f"{measure_block_rate(*settings):.1%}")


if __name__ == "__main__":
    enter_work_directory()
    print_drafted_policy_table()
    shapes = ("Verdicts", "3 trials", "Groups of 2", "Scores")
    print_heading("The pull request", "Verdicts, exactly", *shapes, "statgate blocks", "statgate is inconclusive")
    for name, request in REQUESTS.items():
        ours = (
            np.mean([not oloproof.compare(*pair, policy=POLICY) for pair in simulate_pairs(SUITES, shape, request)])
            for shape in shapes
        )
        codes = Counter(run_statgate(*pair) for pair in simulate_pairs(PEER_SUITES, "Verdicts", request))
        print_row(
            name,
            "" if request[1] else f"{compute_exact_block_rate(request[0]):.1%}",
            *(f"{share:.1%}" for share in ours),
            *(f"{codes[code] / PEER_SUITES:.0%}" for code in (1, 2)),
        )
