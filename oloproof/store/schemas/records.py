"""The record of one command, and a removal, in formats 1 and 2. `sql/views.sql` reads the same keys.

A field with a default is absent from some released format. An infinite bound is stored as null.
"""

from datetime import datetime
from typing import Literal

import msgspec

METHOD_VERSION = 2
"""Version 1, which has no such key, took a smaller unseen group and counted fewer trials as missing."""


class StoredMean(msgspec.Struct, kw_only=True, gc=False):
    """One criterion of an import, with the estimate of its mean."""

    criterion: str
    lower: float | None = None
    upper: float | None = None
    confidence_level: float | None = None
    missing: int
    groups: int | None = None
    missing_trials: int | None = None
    unseen_groups: str | None = None
    method_version: int = 1
    kind: str
    score_min: float | None
    score_max: float | None
    judge: str | None
    judge_version: str | None
    direction: Literal["min", "max"] | None = None
    unit: str | None = None
    evaluator_id: str
    mean: float | None
    observed: int
    trials: int = 1
    flaky: int = 0


class StoredImport(msgspec.Struct, kw_only=True):
    run_id: str
    name: str
    tool: str | None
    cases: int
    tags: dict[str, str] = {}
    columns: tuple[str, ...] = ()
    criteria: list[StoredMean]
    is_check: bool = False


class StoredDifference(msgspec.Struct, kw_only=True, gc=False):
    baseline: str
    candidate: str
    criterion: str
    lower: float | None
    upper: float | None
    confidence_level: float
    missing: int
    groups: int | None = None
    missing_trials: int | None = None
    estimate: float | None
    paired: int
    excluded: int


class StoredDecision(msgspec.Struct, kw_only=True):
    run_id: str
    baseline: str | None
    rule: str
    metric: str
    kind: str
    state: str
    reasons: tuple[str, ...]
    gate: str | None


class Record(msgspec.Struct):
    at: datetime
    imports: list[StoredImport]
    comparisons: list[StoredDifference]
    decisions: list[StoredDecision]
    format: int = 1

    @property
    def run_ids(self) -> set[str]:
        """The id of each run that the record imports, compares or decides on."""
        compared_ids = {run_id for row in self.comparisons for run_id in (row.baseline, row.candidate)}
        return compared_ids | {row.run_id for row in self.imports} | {row.run_id for row in self.decisions}


class Removal(msgspec.Struct, omit_defaults=True):
    """The run `run_id` does not count in the records of the times `records`, nor in the label files `sheets`.

    With `import_number`, only the import at that position of the record, counted from 1, is removed.
    """

    run_id: str
    records: list[datetime]
    sheets: list[str]
    import_number: int | None = None
