"""Run in a peer's own environment: its interval on each suite of a `.npy` file, whose first cases are labelled."""

import json
import sys
import warnings

import numpy as np


def estimate_with_truescore(suite, label_count):
    import truescore

    judge_0, judge_1, people_0, people_1 = suite.T
    index = np.arange(label_count)
    result = truescore.ppi_compare(judge_1, judge_0, people_1[index], people_0[index], index)
    return result.low, result.high


def estimate_with_evalstats(suite, label_count):
    from evalstats.ppi import correct

    judged, labelled = suite[:, 1] - suite[:, 0], (suite[:, 3] - suite[:, 2])[:label_count]
    result = correct(np.mean, Y_lab=labelled, Y_hat_lab=judged[:label_count], Y_hat_unlab=judged[label_count:], rng=0)
    return result.ci_low, result.ci_high


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    name, path, count = sys.argv[1:]
    estimate = {"truescore": estimate_with_truescore, "evalstats": estimate_with_evalstats}[name]
    print(json.dumps([list(map(float, estimate(suite, int(count)))) for suite in np.load(path)]))
