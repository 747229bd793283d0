"""The text of cases, and what failures share. It is read from `--with` files for one output, and is never stored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    import polars as pl

PatternKind = Literal["answer", "error", "slice", "word"]
CASE_STATUSES = ("broken", "missing", "flaky", "fixed", "edited", "added", "retired", "unchanged")
"""In a page's order. A case is `missing` if only the baseline has its score."""
MAX_PAGE_CASES = 10_000
"""The number of cases in one page, over all its candidates."""


class TrialText(NamedTuple):
    """The text of one trial of a case. A field that the export lacks is empty."""

    trial: str | None
    question: str
    answer: str
    reference: str
    error: str
    reasons: Mapping[str, str]
    """The judge's reason, by criterion name."""
    values: Mapping[str, float | None] = {}
    """If the run has trials, this one's value under each score or verdict."""
    baseline_answer: str = ""
    """For a preference, the answer that `answer` was compared with."""


RunTexts = Mapping[str, Sequence[TrialText]]
"""The trials of each case id, in order."""


@dataclass(frozen=True)
class FailurePattern:
    """A `value` that `case_ids` share, out of `failure_count` failures. So do `other_matches` of `other_count` others.

    For an answer or an error, the failures are the new ones under any criterion. For a slice or a word, they are the
    broken cases of `criterion`, and the others are the cases that could have broken.
    """

    kind: PatternKind
    value: str
    slice_name: str | None
    criterion: str | None
    case_ids: tuple[str, ...]
    failure_count: int
    other_matches: int
    other_count: int
    p_value: float
    """Adjusted for the number of values that were tested."""


@dataclass(frozen=True, eq=False)
class CaseDetails:
    """The first of the `case_count` cases of the run at `position` in a report, with the text of both runs."""

    position: int
    case_count: int
    rows: "pl.DataFrame"
    """The rows of `list_cases` for the listed cases, worst first, with `case_status` and qualities."""
    baseline_texts: RunTexts
    candidate_texts: RunTexts
    patterns: tuple[FailurePattern, ...]
