"""A waiver, by which a team accepts a known loss until a date."""

from dataclasses import dataclass
from datetime import date
from typing import Literal


@dataclass(frozen=True)
class Waiver:
    """Covers the case id, rule id or slice `target` up to and including `until`. A slice is written NAME=VALUE."""

    kind: Literal["case", "rule", "slice"]
    target: str
    until: date
    reason: str
    line: int
    is_expired: bool


@dataclass(frozen=True)
class WaiverUse:
    """What became of `waiver` in one command. One that is in force and was not needed has no such entry."""

    waiver: Waiver
    status: Literal["used", "expired", "unmatched"]
