"""The facts of a label sheet and of a validation, with no rendering. `results` adds the `to_*` methods."""

from dataclasses import dataclass, field
from typing import Any

from oloproof.model.criterion import Criterion
from oloproof.model.judge import JudgeCheck, LabelSample
from oloproof.model.store_paths import StorePaths

PAGE_SUFFIXES = (".html", ".htm")


@dataclass(frozen=True)
class ExportedSheetData:
    """The sheets that were written to `sheet_paths`, one for each labeller, with a sample for each run."""

    sheet_paths: tuple[str, ...]
    samples: tuple[LabelSample, ...]
    has_content: bool
    """Whether the sheet shows questions and answers, and not only ids."""
    choices: tuple[str, ...]
    """The possible labels, if they are few."""
    has_labellers: bool
    paths: StorePaths


@dataclass(frozen=True)
class StoredLabelsData:
    """Labels that were imported or copied, with a sample for each run and criterion."""

    samples: tuple[LabelSample, ...]
    new: int
    """The number of labels that the store did not have."""
    paths: StorePaths


@dataclass(frozen=True)
class ValidationData:
    """The comparison of the judge of `criterion` with the blind labels on `runs`."""

    criterion: Criterion
    check: JudgeCheck
    """The judge's `agreement` with the labels and its `bias`, each with a confidence interval."""
    runs: tuple[str, ...]
    disagreements: tuple[dict[str, Any], ...]
    """The largest few, each with its `run`, `case_id`, `judge` and `people`."""
    disagreeing: int
    """The number of all disagreements."""
    raters: JudgeCheck | None
    """The agreement among people, where several labelled the same answers."""
    versions: int
    """The number of versions of the judge that these labels have measured."""
    revoked: bool
    """Whether this outcome revoked an earlier validation."""
    is_fully_drawn: bool
    """Whether the labelled runs have no scored case left to draw."""
    suggested_runs: tuple[str, ...]
    """The ids of the one or two runs for the next command, in the order of their import."""
    policy_path: str | None
    judges_path: str
    paths: StorePaths

    shown_disagreements: tuple[dict[str, Any], ...] = field(default=(), repr=False)
    """Those on the page, each with its `question`, `answer`, `reference` and `reason` if its export was given."""

    @property
    def validated(self) -> bool:
        """Whether the judge met every threshold."""
        return not self.check.shortfalls
