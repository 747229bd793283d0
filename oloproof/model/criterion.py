"""A criterion: what a run measures under one name, on which scale and with which judge."""

import hashlib
import json
import re
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

Direction = Literal["min", "max"]
"""As in a rule: `min` where higher is better, and `max` where lower is."""
Trait = Literal[
    "computed",  # The export shows that code computed it.
    "total",  # It only repeats the export's other criteria.
    "assumed_scale",  # Its scale was proposed from its values.
    "column",  # It is a table's, where true need not be a pass.
    "classes",  # It is a classifier's accuracy, computed here.
    "preference",  # It is read from pairwise judgments.
    "fixed_reference",  # Those were made against one reference in every run.
    "self_comparison",  # The run is the side that the others in its file were judged against.
    "skips",  # A missing value is a test that was skipped on purpose.
]

Better = Literal["higher", "lower", "unknown"]

VERSION_PARTS = ("rubric", "prompt", "threshold", "settings")
"""The inputs of a judge whose digests make up a judge version that an importer derives."""
ROUNDING = 1e-6
"""A value past an end of the scale by at most this share of the scale's width is read as that end."""
_VERSION_PART = re.compile(f"({'|'.join(VERSION_PARTS)})-([0-9a-f]{{8}})")


class CriterionKind(StrEnum):
    SCORE = "score"
    PASS_FAIL = "pass_fail"
    AMOUNT = "amount"
    PREFERENCE = "preference"


@dataclass(frozen=True, order=True)
class Declaration:
    """How the project file says to read the criterion `name`. Only a score has a `scale`, and an amount a `unit`."""

    name: str
    kind: CriterionKind
    scale: tuple[float, float] | None = None
    unit: str | None = None
    is_lower_better: bool = False
    """Whether the high end of the scale is what `--errors fail` gives a crash."""


@dataclass(frozen=True)
class Criterion:
    """A score, verdict or preference on the scale from `low` to `high`, or an amount, which has only a `unit`."""

    name: str
    kind: CriterionKind
    low: float = 0.0
    high: float = 1.0
    judge: str | None = None
    judge_version: str | None = None
    direction: Direction | None = field(default=None, compare=False)
    unit: str | None = None
    traits: frozenset[Trait] = field(default=frozenset(), compare=False)

    @property
    def width(self) -> float:
        return self.high - self.low

    @property
    def evaluator_id(self) -> str:
        """A hash of the name, kind, scale, judge, version and unit. Judges files store it, so it must not change."""
        hashed_values = [self.name, self.kind, self.low + 0.0, self.high + 0.0, self.judge, self.judge_version]
        if self.unit:
            hashed_values.append(self.unit)
        return "ev_" + hashlib.sha256(json.dumps(hashed_values).encode()).hexdigest()[:12]

    @property
    def is_amount(self) -> bool:
        return self.kind is CriterionKind.AMOUNT

    @property
    def is_preference(self) -> bool:
        return self.kind is CriterionKind.PREFERENCE

    @property
    def is_measured_from_even(self) -> bool:
        """Whether it holds a comparison by itself, so that a baseline run serves only to show which cases it lacks."""
        return self.is_preference and "fixed_reference" not in self.traits

    @property
    def has_history(self) -> bool:
        """Whether a case's values in earlier runs say anything about its value now."""
        return not self.is_amount and not self.is_measured_from_even

    @property
    def is_plain_boolean(self) -> bool:
        """Whether it is a table's column, such as `hallucinated`, whose top value need not be a pass."""
        return "column" in self.traits and self.direction is None

    @property
    def version_digests(self) -> dict[str, str] | None:
        """The digest of each of `VERSION_PARTS` in a derived judge version; None if the user gave the version."""
        matches = [_VERSION_PART.fullmatch(part) for part in (self.judge_version or "").split("+") if part]
        return {match[1]: match[2] for match in matches if match} if all(matches) else None

    @property
    def is_judged(self) -> bool:
        """Whether it names a judge or has a version from the user. Code with a threshold has a derived version."""
        return self.judge is not None or self.version_digests is None

    @property
    def judge_description(self) -> str:
        """The judge and its version as text, which is empty if there is neither."""
        version = f"version {self.judge_version}" if self.judge_version else None
        return ", ".join(part for part in (self.judge, version) if part)
