"""The manifest of a stored run, in formats 1 and 2. A new field needs a default, which older manifests then get."""

from typing import Any, Literal

import msgspec

from oloproof.model.criterion import Criterion, CriterionKind, Trait
from oloproof.model.run import ExportSource, Part, Run


class _StoredCriterion(msgspec.Struct):
    name: str
    kind: Literal["score", "pass_fail", "amount", "preference"]
    low: float = 0.0
    high: float = 1.0
    judge: str | None = None
    judge_version: str | None = None
    direction: Literal["min", "max"] | None = None
    unit: str | None = None
    traits: tuple[Trait, ...] = ()

    @classmethod
    def from_model(cls, criterion: Criterion) -> "_StoredCriterion":
        return cls(
            name=criterion.name,
            kind=criterion.kind.value,
            low=criterion.low,
            high=criterion.high,
            judge=criterion.judge,
            judge_version=criterion.judge_version,
            direction=criterion.direction,
            unit=criterion.unit,
            traits=tuple(sorted(criterion.traits)),
        )

    def to_model(self) -> Criterion:
        kind, traits = CriterionKind(self.kind), frozenset(self.traits)
        return Criterion(
            self.name, kind, self.low, self.high, self.judge, self.judge_version, self.direction, self.unit, traits
        )


class _Format1Summary(msgspec.Struct):
    criterion: _StoredCriterion


class _StoredSource(msgspec.Struct):
    fingerprint: str
    options: dict[str, Any]
    system: int
    other_ids: tuple[str, ...] = ()

    @classmethod
    def from_model(cls, source: ExportSource) -> "_StoredSource":
        return cls(source.fingerprint, source.options, source.system, source.other_ids)

    def to_model(self) -> ExportSource:
        return ExportSource(self.fingerprint, self.options, self.system, self.other_ids)


class Manifest(msgspec.Struct, omit_defaults=True):
    """`parts` and `trial_parts` have the SHA-256 of each Parquet file under `scores/` and `trials/`, in order."""

    id: str
    cases: int
    parts: list[str]
    trial_parts: list[str] = []
    criteria: list[_StoredCriterion] = []
    summaries: list[_Format1Summary] = []
    """Format 1 has its criteria here."""
    columns: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    systems: tuple[str, ...] = ()
    reading: _StoredSource | None = None
    from_parts: bool = False
    trial_numbering: Literal["shared", "per_case"] | None = None
    undeclared: tuple[str, ...] = ()
    shards: tuple[_StoredSource, ...] = ()

    @property
    def checksums(self) -> dict[str, list[str]]:
        """The checksums of the parts, by the directory that holds them."""
        return {"scores": self.parts, "trials": self.trial_parts}

    @classmethod
    def from_run(cls, run: Run, score_checksums: list[str], trial_checksums: list[str]) -> "Manifest":
        source = run.reading
        return cls(
            id=run.id,
            cases=run.cases,
            parts=score_checksums,
            trial_parts=trial_checksums,
            criteria=[_StoredCriterion.from_model(criterion) for criterion in run.criteria.values()],
            columns=run.columns,
            notes=run.notes,
            systems=run.systems,
            reading=_StoredSource.from_model(source) if source else None,
            from_parts=run.from_parts,
            trial_numbering=run.trial_numbering,
            undeclared=run.undeclared,
            shards=tuple(map(_StoredSource.from_model, run.shards)),
        )

    def to_run(self, parts: tuple[Part, ...]) -> Run:
        criteria, source = self.criteria or [summary.criterion for summary in self.summaries], self.reading
        return Run(
            id=self.id,
            cases=self.cases,
            criteria={criterion.name: criterion.to_model() for criterion in criteria},
            parts=parts,
            columns=self.columns,
            notes=self.notes,
            systems=self.systems,
            reading=source.to_model() if source else None,
            from_parts=self.from_parts,
            trial_numbering=self.trial_numbering,
            undeclared=self.undeclared,
            shards=tuple(shard.to_model() for shard in self.shards),
        )
