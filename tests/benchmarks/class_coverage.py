"""`make study`: how often a bound on a classifier's statistic is wrong, on small suites with a rare class."""

import itertools
import sys
from collections import Counter

import numpy as np

from oloproof.analysis import class_statistics
from oloproof.model.classes import OTHER, ClassCounts, ClassStatistic
from tests.benchmarks.harness import print_heading, print_row

SUITES = 1000
STATISTICS = ("precision", "recall", "f1", "macro_f1")
CLASS_SHARES = ([0.03, 0.97], [0.4, 0.6], [0.05, 0.05, 0.1, 0.3, 0.5])
RIGHT_RATES = ((0.99, 0.9), (0.9, 0.7))
"""The baseline's and the candidate's probability of a right prediction."""


def build_population(shares, right_rates):
    """Return the probability of each (label, before, after). A wrong prediction is any other class."""
    count = len(shares)
    before, after = (np.where(np.eye(count), rate, (1 - rate) / (count - 1)) for rate in right_rates)
    return np.einsum("l,lb,la->lba", shares, before, after)


def build_counts(weights, classes, is_change):
    """Return `weights` as counts, with only `classes` as classes."""
    codes = dict.fromkeys(range(len(weights)), OTHER) | {label: index for index, label in enumerate(classes)}
    cells = Counter()
    for (label, before, after), weight in np.ndenumerate(weights):
        if weight:
            cells[codes[label], codes[before] if is_change else OTHER, codes[after]] += int(weight)
    return ClassCounts(tuple(map(str, classes)), tuple((*key, n) for key, n in sorted(cells.items())), is_change)


def compute_value(counts, statistic):
    before, after = (class_statistics.compute_estimate(counts, statistic, column) for column in (1, 2))
    return after - before if counts.is_change else after


def measure_errors(population, case_count, name, is_change, suite_count, seed=0):
    """Return the shares of suites whose lower bound is too high, and whose upper bound is too low.

    The statistic is of the rarest class, or the mean over the classes that the suite has. A suite without the
    rarest class is refused, so it has no wrong bound.
    """
    generator, errors = np.random.default_rng(seed), np.zeros(2)
    statistic = ClassStatistic(name, None if name == "macro_f1" else "0")
    for _ in range(suite_count):
        sample = generator.multinomial(case_count, population.ravel()).reshape(population.shape)
        classes = np.flatnonzero(sample.sum(axis=(1, 2))).tolist()
        if statistic.class_name and 0 not in classes:
            continue
        counts = build_counts(sample, classes, is_change)
        truth = compute_value(build_counts(population * 1e12, classes, is_change), statistic)
        interval = class_statistics.compute_interval(counts, statistic, compute_value(counts, statistic), 0.95)
        errors += interval.lower > truth + 1e-9, interval.upper < truth - 1e-9
    return errors / suite_count


def main():
    designs = list(itertools.product(CLASS_SHARES, RIGHT_RATES, (30, 150)))
    print_heading(
        f"Wrong bounds: the worst side of {len(designs)} designs, {SUITES} suites each",
        "Statistic",
        "One run",
        "Change",
    )
    for name in sys.argv[1:] or STATISTICS:
        rates = (
            max(
                measure_errors(build_population(shares, right_rates), case_count, name, is_change, SUITES).max()
                for shares, right_rates, case_count in designs
            )
            for is_change in (False, True)
        )
        print_row(name, *(f"{rate:.1%}" for rate in rates))


if __name__ == "__main__":
    main()
