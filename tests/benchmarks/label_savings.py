"""`make study`: the error rate and the width of the change by people's labels, beside those of labels alone."""

import json
import subprocess
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.stats import spearmanr

from oloproof.analysis.intervals import compute_interval
from oloproof.judges.paired_labels import PairedDraw, summarize_corrected
from oloproof.judges.sampling import draw_paired_sample
from oloproof.model.criterion import Criterion, CriterionKind
from oloproof.stats.label_correction import Weighting
from tests.benchmarks.harness import ROOT, WORK, create_environment, print_heading, print_row
from tests.support import summarize_values

DRAW_COUNT = 400
PEERS = {"truescore": "truescore==0.7.4", "evalstats": "evalstats==0.3.3"}
CRITERION = Criterion("m", CriterionKind.SCORE)
COLUMNS = ["judge_0", "judge_1", "people_0", "people_1"]


class Scenario(NamedTuple):
    """Each suite is `case_count` draws from `population`, which has `COLUMNS` from 0 to 1 and `is_identical`."""

    name: str
    population: pl.DataFrame
    case_count: int = 1000
    label_count: int = 100

    @property
    def true_change(self):
        return (self.population["people_1"] - self.population["people_0"]).mean()


def simulate_population(flip_rate=0.1, break_rate=0.0, bias=0.0, identical_share=0.0):
    """The judge errs on 3% of answers, sees none of the `break_rate`, and passes `bias` of the candidate's failures."""
    rng, size = np.random.default_rng(64), 200_000

    def draw_mask(rate):
        return rng.random(size) < rate

    is_identical, before = draw_mask(identical_share), draw_mask(0.7)
    seen = np.where(draw_mask(flip_rate / 0.42) & ~is_identical, draw_mask(0.7), before)
    judged_before = before ^ draw_mask(0.03)
    judged_after = np.where(is_identical, judged_before, (seen ^ draw_mask(0.03)) | draw_mask(bias))
    columns = judged_before, judged_after, before, seen & ~draw_mask(break_rate / 0.7)
    return pl.DataFrame(dict(zip(COLUMNS, columns, strict=True))).cast(float).with_columns(is_identical=is_identical)


def load_population(directory, names, criterion):
    columns = []
    for suffix in ("", ".labels"):
        for name in names:
            rows = pl.read_csv(ROOT.parent / f"shared/public-data/{directory}/{name}{suffix}.csv")
            rows = rows.filter(criterion=criterion).sort("case_id")
            columns.append(rows["passed"].cast(float) if directory == "nq301" else (rows["score"] - 1) / 4)
    return pl.DataFrame(dict(zip(COLUMNS, columns, strict=True))).with_columns(is_identical=False)


def list_scenarios():
    scenarios = [
        Scenario("A good judge", simulate_population(flip_rate=0.25)),
        Scenario("Three quarters of answers identical", simulate_population(flip_rate=0.4, identical_share=0.75)),
        Scenario("The judge misses a 3% break", simulate_population(flip_rate=0, break_rate=0.03)),
        Scenario("The judge favours the candidate", simulate_population(bias=0.3)),
    ]
    if (ROOT.parent / "shared").exists():
        nq301 = load_population("nq301", ["instructgpt-zeroshot", "instructgpt-fewshot"], "correct_davinci")
        hanna = load_population("hanna", ["gpt", "gpt-2"], "relevance")
        scenarios += [Scenario("`nq301`", nq301, 301), Scenario("`hanna`", hanna, 96, 48)]
    return scenarios


def draw_suite(scenario, seed):
    rows = scenario.population[
        np.random.default_rng(seed).integers(scenario.population.height, size=scenario.case_count)
    ]
    change = (pl.col("judge_1") - pl.col("judge_0")).fill_null(0)
    return rows.with_columns(case_id=pl.int_range(pl.len()).cast(str), change=change)


def choose_weighting(population):
    """Return the weighting that a validation on the baseline's answers would give."""
    rows = population.head(5000).drop_nulls()
    return Weighting.from_correlation(spearmanr(rows["judge_0"], rows["people_0"]).statistic)


def estimate_change(rows, weighting, label_count, seed):
    """Return the interval from a sheet of `label_count` cases, on which identical answers do not count."""
    population = rows.select("case_id", group=pl.lit(None, str))
    order = draw_paired_sample(population, rows, seed, rows.height, weighting)[0]
    is_labelled = ~order.join(rows, on="case_id", maintain_order="left")["is_identical"]
    size = int((is_labelled.cum_sum() <= label_count).sum())
    drawn, rate = draw_paired_sample(population, rows, seed, size, weighting)
    rows = rows.with_columns(is_drawn=pl.col("case_id").is_in(drawn["case_id"].implode()))
    if not weighting.judge_weight:
        return estimate_by_labels_alone(rows.filter("is_drawn"))
    return compute_interval(summarize_corrected(rows, PairedDraw((), seed, size, weighting, rate), CRITERION), 0.95)


def estimate_by_labels_alone(rows):
    return compute_interval(summarize_values((rows["people_1"] - rows["people_0"]).to_numpy(), -1, 1), 0.95)


def count_equivalent_labels(scenario, width):
    """Return the size of a uniform sample whose labels alone give intervals of the mean `width`."""
    label_count = scenario.label_count
    for _ in range(3):
        suites = (draw_suite(scenario._replace(case_count=label_count), seed) for seed in range(DRAW_COUNT // 2))
        mean_width = np.mean([interval.upper - interval.lower for interval in map(estimate_by_labels_alone, suites)])
        label_count = round(label_count * (mean_width / width) ** 1.8)
    return label_count


def summarize_intervals(bounds, true_change):
    """Return the mean width of `bounds`, and the cells that give it with the share of wrong lower and upper bounds."""
    lower, upper = np.array(bounds).T
    width = np.mean(upper - lower)
    return width, (f"{width:.3f}", f"{np.mean(lower > true_change):.1%}, {np.mean(upper < true_change):.1%}")


def print_savings_table(scenarios):
    print_heading("Suite", "λ", "Width", "Wrong lower, upper bound", "Labels alone need")
    for scenario in scenarios:
        weighting, label_count = choose_weighting(scenario.population), scenario.label_count
        intervals = [estimate_change(draw_suite(scenario, n), weighting, label_count, n) for n in range(DRAW_COUNT)]
        width, cells = summarize_intervals([(item.lower, item.upper) for item in intervals], scenario.true_change)
        multiple = count_equivalent_labels(scenario, width) / label_count
        print_row(scenario.name, weighting.judge_weight, *cells, f"{multiple:.2f}×")


def print_peers_table(scenarios):
    """The peers get the same suites, with a uniform sample of as many labels."""
    print_heading("Suite", *(f"{name}: {measure}" for name in PEERS for measure in ("width", "wrong bounds")))
    pythons = {name: create_environment(name, requirement) / "python" for name, requirement in PEERS.items()}
    for scenario in scenarios:
        suites = [draw_suite(scenario, n).select(COLUMNS).fill_null(0).to_numpy() for n in range(DRAW_COUNT)]
        np.save(WORK / "suites.npy", suites)
        cells = []
        for name, python in pythons.items():
            arguments = ROOT / "tests/benchmarks/peers/label_intervals.py", name, WORK / "suites.npy"
            output = subprocess.check_output([python, "-I", *arguments, str(scenario.label_count)])
            cells += summarize_intervals(json.loads(output), scenario.true_change)[1]
        print_row(scenario.name, *cells)


if __name__ == "__main__":
    print_savings_table(list_scenarios())
    print_peers_table(list_scenarios())
