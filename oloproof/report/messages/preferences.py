"""Sentences on pairwise judgments: the win rate, and what the judge favours."""

from collections.abc import Sequence

from oloproof.model.estimate import Estimate
from oloproof.model.preference import EVEN, PreferenceSummary
from oloproof.report.number_format import Escape, NumberFormat

ORDER_NOT_BALANCED = (
    "Every case was judged in the same order, and judges favour a position, so the order alone could explain this. "
    "Judge each case in both orders, or shuffle the order and record it."
)


def describe_win_rate(rate: Estimate, escape: Escape) -> list[str]:
    """Return the wins, ties and losses of the preference `rate`, then a sentence on each bias of its judge."""
    judgments = rate.summary.preference
    if judgments is None or not rate.summary.observed:
        return []
    name, number_format = escape(rate.criterion.name), NumberFormat.from_criterion(rate.criterion)
    sentences = [
        f"On {name} the candidate wins {judgments.wins:,}, ties {judgments.ties:,} and loses {judgments.losses:,}: "
        f"a win rate of {number_format.format_interval(rate.interval)}.",
        _describe_position(judgments, rate.summary.mean, number_format),
        _describe_length(judgments, number_format),
    ]
    return list(filter(None, sentences))


def _describe_position(judgments: PreferenceSummary, rate: float | None, number_format: NumberFormat) -> str:
    first_rate, format_value = judgments.first_position_rate, number_format.format_value
    if judgments.shown_first_rate is None and judgments.shown_second_rate is None:
        return "The order of the answers is not recorded, so only people's labels can show if the judge favours one."
    if first_rate is None:
        side = "baseline" if judgments.shown_first_rate is None else "candidate"
        return f"The {side}'s answer was always shown first, which may explain that rate."
    if not judgments.favours_position:
        return ""
    return (
        f"The judge favours the answer that it sees {'first' if first_rate > EVEN else 'second'}: the candidate wins "
        f"{format_value(judgments.shown_first_rate)} when first and {format_value(judgments.shown_second_rate)} when "
        f"second, and {format_value(rate)} with the order balanced."
    )


def _describe_length(judgments: PreferenceSummary, number_format: NumberFormat) -> str:
    longer, not_longer, format_value = judgments.longer_rate, judgments.not_longer_rate, number_format.format_value
    if longer is None:
        return ""
    if not_longer is None:
        return "The candidate's answer is always the longer one, which may explain that rate."
    if not judgments.favours_length:
        return ""
    return (
        f"The judge favours the {'longer' if longer > not_longer else 'shorter'} answer: the candidate wins "
        f"{format_value(longer)} when its answer is longer and {format_value(not_longer)} when it is not, and "
        f"{format_value(judgments.length_balanced)} with length balanced."
    )


def describe_ungated_changes(changes: Sequence[Estimate], escape: Escape) -> list[str]:
    """Return a sentence on each of `changes` in a preference that is a significant drop, which no rule looks at."""
    return [
        f"The win rate on {escape(change.criterion.name)} is below the baseline run's, but its rules measure from 50%. "
        "If both runs were judged against one fixed reference, declare it as kind: score to gate on that change."
        for change in changes
        if change.criterion.is_measured_from_even and change.interval.upper < 0
    ]
