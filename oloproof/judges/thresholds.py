"""Comparing a judge's counts with a policy's validation thresholds."""

import math
from statistics import NormalDist

from oloproof.analysis.intervals import compute_interval
from oloproof.model.estimate import Interval
from oloproof.model.frequency_table import FrequencyTable
from oloproof.model.judge import JudgeCheck, JudgeCounts, ValidationThresholds
from oloproof.model.summary import SampleSummary


def check_thresholds(counts: JudgeCounts, thresholds: ValidationThresholds) -> JudgeCheck:
    """Return the intervals of `counts`, and for each threshold that they miss, whether more labels could meet it."""
    agreement = compute_interval(counts.agreement, thresholds.level, thresholds.unseen_groups)
    bias = compute_interval(counts.bias, thresholds.level, thresholds.unseen_groups)
    shortfalls = {}
    if agreement.lower < thresholds.agreement:
        shortfalls["agreement_below_minimum"] = agreement.estimate is None or agreement.estimate > thresholds.agreement
    if max(-bias.lower, bias.upper) > thresholds.bias:
        shortfalls["bias_exceeds_maximum"] = abs(bias.estimate or 0) < thresholds.bias
    if counts.correlation is None or counts.correlation < thresholds.correlation:
        shortfalls["correlation_below_minimum"] = _can_reach_correlation(counts, thresholds)
    elif counts.chance > 1 - thresholds.level:
        shortfalls["correlation_within_chance"] = counts.correlation > 0
    recalls: list[Interval | None] = [None, None]
    share = counts.independent / max(counts.agreement.observed, 1)
    if table := counts.confusion:
        recalls = [
            _estimate_recall(table.both_fail, table.only_judge_passes, share, thresholds.level),
            _estimate_recall(table.both_pass, table.only_people_pass, share, thresholds.level),
        ]
    winner_recalls = {name: _estimate_recall(*pair, share, thresholds.level) for name, pair in counts.winners.items()}
    all_recalls = filter(None, [*recalls, *winner_recalls.values()])
    if low_recalls := [recall for recall in all_recalls if (recall.estimate or 0) < thresholds.recall - 1e-9]:
        shortfalls["recall_below_minimum"] = all(recall.upper >= thresholds.recall for recall in low_recalls)
    return JudgeCheck(thresholds, counts, agreement, bias, shortfalls, recalls[0], recalls[1], winner_recalls)


def _estimate_recall(hit_count: float, miss_count: float, share: float, level: float) -> Interval | None:
    """`share` is the number of independent units per case, so that a group weighs as one answer."""
    total = hit_count + miss_count
    if not total:
        return None
    counts = {value: share * count for value, count in ((0, miss_count), (1, hit_count)) if count}
    table = FrequencyTable(list(counts), list(counts.values()))
    return compute_interval(SampleSummary(0, 1, math.ceil(share * total), 0, hit_count / total, table), level)


def is_significantly_below(check: JudgeCheck) -> bool:
    """Return whether the whole interval of the agreement, bias, correlation or recall misses its threshold."""
    thresholds = check.thresholds
    return (
        check.agreement.upper < thresholds.agreement
        or max(check.bias.lower, -check.bias.upper) > thresholds.bias
        or not check.shortfalls.get("correlation_below_minimum", True)
        or not check.shortfalls.get("recall_below_minimum", True)
    )


def compute_min_group_count(thresholds: ValidationThresholds) -> int:
    """Return how many groups of equal size a perfect judge needs to meet `thresholds`. Unequal ones may need more."""
    is_half_sample = thresholds.unseen_groups == "like_these"
    required_bound = 0.5 if is_half_sample else max(thresholds.agreement, 1 - thresholds.bias)
    required_bound = min(max(required_bound, 1e-9), 1 - 1e-9)
    return math.ceil(math.log((1 - thresholds.level) / 2) / math.log(required_bound))


def _can_reach_correlation(counts: JudgeCounts, thresholds: ValidationThresholds) -> bool:
    """Return whether the upper confidence bound of the correlation, by Fisher's z, reaches its threshold.

    It is an approximation, so it never validates a judge.
    """
    case_count, unit_count, confusion = counts.agreement.observed, counts.independent, counts.confusion
    if unit_count <= 3 or counts.agreement.missing > case_count / 10:
        return True
    if counts.correlation is None:
        # A judge that gave only one verdict had little occasion to give the other until the labels often differ.
        if confusion is None:
            return False
        return confusion.only_judge_passes + confusion.only_people_pass < 5 * case_count / unit_count
    half_width = NormalDist().inv_cdf((1 + thresholds.level) / 2) / math.sqrt(unit_count - 3)
    return math.tanh(math.atanh(max(counts.correlation, -0.999)) + half_width) >= thresholds.correlation
