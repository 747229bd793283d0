"""`make study`: how often a pull request is blocked, given ten runs of main, under the policy that `setup` drafts.

Runs stay in memory, and go through the same analysis, rules and gate as under `check`.
"""

import itertools
import sys
from typing import NamedTuple

import numpy as np
import polars as pl

from oloproof.analysis.history_values import HistoryReader
from oloproof.analysis.run_analysis import RunAnalysis
from oloproof.judges.evaluator_registry import EvaluatorRegistry
from oloproof.model.baseline import Baseline
from oloproof.model.criterion import Criterion, CriterionKind
from oloproof.model.run import Run, RunImport
from oloproof.policy.decisions import decide_rules
from oloproof.policy.draft import render_policy
from oloproof.policy.policy_file import parse_policy
from oloproof.store.parts import write_parts
from tests.benchmarks.harness import ROOT, print_heading, print_row

HISTORY_RUNS = 10
RUN_NUMBERS = itertools.count()


class Suite(NamedTuple):
    """100 cases in 7 slices. In A, 75 always pass, 10 always fail and 15 are a coin toss. B has rates from a beta."""

    name: str
    suite_count: int
    is_beta: bool = False
    is_graded: bool = False
    group_size: int = 1
    criterion_count: int = 1


SUITES = (
    Suite("Suite A", 300),
    Suite("Suite B", 100, is_beta=True),
    Suite("Scores", 60, is_graded=True),
    Suite("Groups of 2", 60, group_size=2),
    Suite("10 criteria", 30, criterion_count=10),
)


class MemoryAnalysis(RunAnalysis):
    def open_history(self):
        runs = {imported.id: imported.run for imported in self.history.imports}
        return HistoryReader(runs.__getitem__, self.imported.run)


def build_import(rows, kind):
    """`rows` has `case_id`, `criterion`, `value`, and any group and slice."""
    names, columns = rows["criterion"].unique(maintain_order=True), tuple(rows.columns[3:])
    criteria = {name: Criterion(name, kind, direction="min") for name in names}
    run = Run(str(next(RUN_NUMBERS)), rows["case_id"].n_unique(), criteria, write_parts(rows.lazy(), columns), columns)
    return RunImport(run, run.id, means=dict.fromkeys(names, 0.5))


def is_blocked(policy, history, candidate):
    analysis = MemoryAnalysis(candidate, None, RunAnalysis(history[-1], None))
    analysis.history = Baseline(tuple(history), HISTORY_RUNS)
    evaluators = EvaluatorRegistry(None, {}, policy.thresholds, policy.deterministic, [])
    return any(decision.action == "BLOCK" for decision in decide_rules(policy, analysis, 1, evaluators, policy.level))


def draft_policy(imported):
    return parse_policy(render_policy(RunAnalysis(imported, None).estimate_means(0.95), is_score_file=True), None)


def draw_rates(rng, suite):
    """Return each criterion's pass rate on each case."""
    if suite.is_beta:
        return rng.beta(0.323, 0.200, (suite.criterion_count, 100))
    return np.array([rng.permutation(np.repeat([1, 0, 0.5], [75, 10, 15])) for _ in range(suite.criterion_count)])


def simulate_run(rng, suite, rates):
    values, index = (rng.random(rates.shape) < rates).astype(float), np.tile(np.arange(100), len(rates))
    if suite.is_graded:
        values = (0.2 + 0.6 * values + rng.normal(0, 0.1, values.shape)).clip(0, 1)
    cells = {
        "case_id": index.astype(str),
        "criterion": np.repeat([f"m{number}" for number in range(len(rates))], 100),
        "value": values.ravel(),
        "slice_topic": (index // suite.group_size % 7).astype(str),
    }
    if suite.group_size > 1:
        cells["group"] = (index // suite.group_size).astype(str)
    return build_import(pl.DataFrame(cells), CriterionKind.SCORE if suite.is_graded else CriterionKind.PASS_FAIL)


def flip_cases(rng, rates, broken_count, fixed_count=0):
    """Return `rates` with so many reliable cases of the first criterion broken, and so many failing ones fixed."""
    flipped = rates.copy()
    for is_eligible, count, rate in ((rates[0] > 0.9, broken_count, 0), (rates[0] < 0.1, fixed_count, 1)):
        flipped[0, rng.permutation(np.flatnonzero(is_eligible))[:count]] = rate
    return flipped


def draw_flip_counts(rng, rates):
    """Return how many reliable cases break and how many failing ones are fixed, if each flips independently."""
    return [rng.binomial(count, 2.5 / count) for count in (np.sum(rates[0] > 0.9), np.sum(rates[0] < 0.1))]


def simulate_suite(rng, suite):
    """Return whether each kind of pull request is blocked."""
    rates = draw_rates(rng, suite)
    history = [simulate_run(rng, suite, rates) for _ in range(HISTORY_RUNS)]
    policy, broken_on_main = draft_policy(history[0]), flip_cases(rng, rates, 5)
    requests = {
        "Nothing changes": (history, rates),
        "3 stable cases break": (history, flip_cases(rng, rates, 3)),
        "5 break": (history, flip_cases(rng, rates, 5)),
        "A harmless edit flips about 2.5 each way": (history, flip_cases(rng, rates, *draw_flip_counts(rng, rates))),
        "Main broke 5 yesterday; harmless": ([*history[1:], simulate_run(rng, suite, broken_on_main)], broken_on_main),
    }
    outcomes = {}
    for name, (runs, candidate_rates) in requests.items():
        candidate = simulate_run(rng, suite, candidate_rates)
        outcomes[name] = is_blocked(policy, runs, candidate)
    for name, broken_count in (("8 merges each break one: by the last", 1), ("8 harmless merges: any of them", 0)):
        runs, merged_rates, outcomes[name] = list(history), rates, False
        while len(runs) < HISTORY_RUNS + 8 and not outcomes[name]:
            merged_rates = flip_cases(rng, merged_rates, broken_count)
            runs.append(simulate_run(rng, suite, merged_rates))
            outcomes[name] = is_blocked(policy, runs[:-1], runs[-1])
    return outcomes


def load_trials(name, criterion):
    """Return each trial of a public file as a run."""
    rows = pl.read_csv(ROOT.parent / f"shared/public-data/{name}.csv").rename({"id": "case_id"}, strict=False)
    rows = rows.select("case_id", "trial", criterion=pl.lit("m"), value=pl.col(criterion).cast(pl.Float64))
    return [trial.drop("trial") for trial in rows.sort("trial").partition_by("trial")]


def measure_real_trials(rng, trials, broken_count, draw_count=50):
    """Return the share of random orders in which the last trial is blocked, after breaking cases that never failed."""
    runs = [build_import(trial, CriterionKind.PASS_FAIL) for trial in trials]
    policy, blocks = draft_policy(runs[0]), []
    for _ in range(draw_count):
        *main, last = rng.permutation(len(trials))
        means = pl.concat(trials[index] for index in main).group_by("case_id").agg(pl.col("value").mean())
        broken_ids = rng.permutation(means.filter(value=1)["case_id"].sort().to_numpy())[:broken_count].tolist()
        value = pl.when(pl.col("case_id").is_in(broken_ids)).then(0.0).otherwise("value")
        candidate = build_import(trials[last].with_columns(value=value), CriterionKind.PASS_FAIL)
        history = [runs[index] for index in main]
        blocks.append(is_blocked(policy, history, candidate))
    return np.mean(blocks)


def print_real_trials_table():
    print_heading("Real trials as runs", "Runs of main", "None broken", "3 more broken", "5", "10")
    for name, criterion in (
        ("tau-bench/sonnet-35-new-retail", "passed"),
        ("tau-bench/gpt-4o-retail", "passed"),
        ("bc-bench/copilot-opus-4-5", "resolved"),
        ("bc-bench/copilot-opus-4-6", "resolved"),
    ):
        trials, rng = load_trials(name, criterion), np.random.default_rng(62)
        print_row(name, len(trials) - 1, *(f"{measure_real_trials(rng, trials, n):.0%}" for n in (0, 3, 5, 10)))


def print_simulated_table():
    rates = {}
    for suite in SUITES:
        rng = np.random.default_rng(61)
        outcomes = [simulate_suite(rng, suite) for _ in range(suite.suite_count)]
        for name in outcomes[0]:
            rates.setdefault(name, []).append(f"{np.mean([outcome[name] for outcome in outcomes]):.1%}")
        print(suite.name, [cells[-1] for cells in rates.values()], file=sys.stderr)
    print_heading("Blocked", *(f"{suite.name} ({suite.suite_count})" for suite in SUITES))
    for name, cells in rates.items():
        print_row(name, *cells)


if __name__ == "__main__":
    print_simulated_table()
    if (ROOT.parent / "shared").exists():
        print_real_trials_table()
