"""A run, which is a set of scores identified by their content, and an import, which gives a run a name and tags."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Literal

from oloproof.model.criterion import Criterion

if TYPE_CHECKING:
    from oloproof.model.estimate import Estimate  # It loads NumPy, which listing runs does not need.

Part = bytes | Path | IO[bytes]
"""One Parquet file of a run: in memory, in the store, or in an unnamed temporary file."""
TrialNumbering = Literal["shared", "per_case"]
"""`shared`: every case should have every trial number. `per_case`: a case has a row for each of its planned trials."""


@dataclass(frozen=True)
class ExportSource:
    """How a run was read from an export: enough to recognise that file again, and to find the same cases in it."""

    fingerprint: str
    options: dict[str, Any]
    system: int
    """The index of this run among the runs of the export."""
    other_ids: tuple[str, ...] = ()
    """For a table, the flags that would identify its cases by another column."""


@dataclass(frozen=True)
class Run:
    """The scores of one version of a system. `parts` is empty until the run is loaded from the store or staged."""

    id: str
    cases: int
    criteria: Mapping[str, Criterion]
    parts: tuple[Part, ...] = field(default=(), repr=False, compare=False)
    columns: tuple[str, ...] = ()
    """The columns of its rows other than `case_id`, `criterion` and `value`."""
    notes: tuple[str, ...] = ()
    systems: tuple[str, ...] = ()
    """If its export holds several runs, the name of each."""
    reading: ExportSource | None = field(default=None, repr=False, compare=False)
    from_parts: bool = False
    """Whether it was read from a directory of Parquet parts."""
    trial_numbering: TrialNumbering | None = None
    """For an export; None if its trials have names and not numbers, or if format 2 did not record which."""
    undeclared: tuple[str, ...] = ()
    """The score-like columns of its file that the project file neither declares nor ignores."""
    shards: tuple[ExportSource, ...] = field(default=(), repr=False, compare=False)
    """For a merged run, the `reading` of each shard that is an export."""

    @property
    def sources(self) -> tuple[ExportSource, ...]:
        """The exports that it was read from."""
        return (self.reading,) if self.reading else self.shards


@dataclass(frozen=True)
class RunImport:
    """One import of a run, with its name and tags. `imported_at` is None until the import is recorded."""

    run: Run
    name: str
    tool: str | None = None
    origin: str = field(default="", repr=False)
    """How messages refer to it: its path, or its name in the store."""
    reused: bool = True
    imported_at: datetime | None = None
    tags: Mapping[str, str] = field(default_factory=dict)
    means: Mapping[str, float | None] = field(default_factory=dict)
    metrics: "tuple[Estimate, ...]" = ()
    gate: str | None = None
    """The latest outcome of the gate that is recorded for it."""
    is_check: bool = False
    """Whether `check` imported it, so that no later `check` takes it for the baseline."""
    number: int = field(default=0, repr=False, compare=False)
    """Its position among the imports of its record, counted from 1."""

    @property
    def id(self) -> str:
        return self.run.id

    @property
    def cases(self) -> int:
        return self.run.cases

    @property
    def tagged(self) -> str:
        """The tags as `KEY=VALUE`, separated by spaces."""
        return " ".join(f"{key}={value}" for key, value in self.tags.items())

    @property
    def notes(self) -> tuple[str, ...]:
        return self.run.notes
