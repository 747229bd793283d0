"""What a run of pairwise judgments shows beyond its win rate. A judgment is 1 for the candidate and 0 against it."""

from dataclasses import dataclass

EVEN = 0.5
"""The value of a tie, and the win rate of two equal systems."""
BASELINE_ANSWER = "baseline_answer"
"""The key of the baseline's answer in a case's content record, whose `answer` is the candidate's."""
CANDIDATE_FIRST, BASELINE_FIRST = "candidate-first", "baseline-first"
"""The name of a trial starts with one of these if the order in which its answers were shown is known."""


@dataclass(frozen=True)
class PreferenceSummary:
    """The counts are of cases, so two orders that disagree make one tie. A rate is None if nothing shows it."""

    wins: int
    ties: int
    losses: int
    shown_first_rate: float | None = None
    """The candidate's win rate when its answer is shown first."""
    shown_second_rate: float | None = None
    order_consistency: float | None = None
    """Among the cases that were judged in both orders, the share in which both give one outcome."""
    favours_position: bool = False
    longer_rate: float | None = None
    """The candidate's win rate when its answer is the longer one."""
    not_longer_rate: float | None = None
    favours_length: bool = False

    @property
    def first_position_rate(self) -> float | None:
        """The win rate of whichever answer is shown first."""
        if self.shown_first_rate is None or self.shown_second_rate is None:
            return None
        return (self.shown_first_rate + 1 - self.shown_second_rate) / 2

    @property
    def length_balanced(self) -> float | None:
        if self.longer_rate is None or self.not_longer_rate is None:
            return None
        return (self.longer_rate + self.not_longer_rate) / 2
