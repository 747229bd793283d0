"""The entries of the judges file, formats 1 and 2, and their conversion to and from the model.

The names, order and types of the fields below are the stored format: an entry's checksum is a digest of its JSON
encoding. A field that is `UNSET` has no key in the file, so an entry that is read and encoded again keeps its checksum.
Format 1 lacks some keys, and also writes those that are at their defaults.
"""

import hashlib
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import UNSET, UnsetType

from oloproof.model.criterion import Criterion, CriterionKind
from oloproof.model.frequency_table import FrequencyTable
from oloproof.model.judge import Calibration, ConfusionMatrix, HumanCounts, JudgeCounts, LabelCells
from oloproof.model.summary import SampleSummary

FORMAT = 2
READABLE_FORMATS = (1, 2)

_Value = TypeVar("_Value")


def _omit_default(value: _Value, default: object) -> _Value | UnsetType:
    return UNSET if value == default else value


def _fill_default(value: _Value | UnsetType, default: _Value) -> _Value:
    return default if value is UNSET else value


def _to_optional_float(value: float | None) -> float | None:
    return None if value is None else float(value)


class _Stored(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class StoredCriterion(_Stored, frozen=True):
    name: str
    kind: Literal["score", "pass_fail", "amount", "preference"]
    low: float | UnsetType = UNSET
    high: float | UnsetType = UNSET
    judge: str | UnsetType | None = UNSET
    judge_version: str | UnsetType | None = UNSET
    direction: Literal["min", "max"] | UnsetType | None = UNSET
    unit: str | UnsetType | None = UNSET

    @classmethod
    def from_model(cls, criterion: Criterion) -> "StoredCriterion":
        return cls(
            name=criterion.name,
            kind=criterion.kind.value,
            low=_omit_default(float(criterion.low), 0.0),
            high=_omit_default(float(criterion.high), 1.0),
            judge=_omit_default(criterion.judge, None),
            judge_version=_omit_default(criterion.judge_version, None),
            direction=_omit_default(criterion.direction, None),
            unit=_omit_default(criterion.unit, None),
        )

    def to_model(self) -> Criterion:
        return Criterion(
            name=self.name,
            kind=CriterionKind(self.kind),
            low=_fill_default(self.low, 0.0),
            high=_fill_default(self.high, 1.0),
            judge=_fill_default(self.judge, None),
            judge_version=_fill_default(self.judge_version, None),
            direction=_fill_default(self.direction, None),
            unit=_fill_default(self.unit, None),
        )


class _StoredFrequencyTable(_Stored, frozen=True):
    values: list[float]
    counts: list[float]
    sizes: list[float] | UnsetType = UNSET

    @classmethod
    def from_model(cls, table: FrequencyTable) -> "_StoredFrequencyTable":
        return cls(table.values.tolist(), table.counts.tolist(), _omit_default(table.sizes.tolist(), []))

    def to_model(self) -> FrequencyTable:
        return FrequencyTable(self.values, self.counts, _fill_default(self.sizes, []))


_EMPTY_TABLE = _StoredFrequencyTable([], [])


class _StoredSummary(_Stored, frozen=True):
    low: float
    high: float
    observed: int
    missing: int
    mean: float | None
    known: _StoredFrequencyTable
    floors: _StoredFrequencyTable | UnsetType = UNSET
    ceilings: _StoredFrequencyTable | UnsetType = UNSET
    unseen: float | UnsetType = UNSET
    groups: int | UnsetType = UNSET
    units: "_StoredSummary | UnsetType" = UNSET
    typical: float | UnsetType = UNSET
    """No longer written or used. It stays because it is part of the checksum of an entry that has it."""
    largest: float | UnsetType = UNSET

    @classmethod
    def from_model(cls, summary: SampleSummary) -> "_StoredSummary":
        return cls(
            low=float(summary.low),
            high=float(summary.high),
            observed=int(summary.observed),
            missing=int(summary.missing),
            mean=_to_optional_float(summary.mean),
            known=_StoredFrequencyTable.from_model(summary.known),
            floors=_omit_default(_StoredFrequencyTable.from_model(summary.floors), _EMPTY_TABLE),
            ceilings=_omit_default(_StoredFrequencyTable.from_model(summary.ceilings), _EMPTY_TABLE),
            unseen=_omit_default(float(summary.unseen), 0.0),
            groups=UNSET if summary.groups is None else int(summary.groups),
            units=UNSET if summary.units is None else cls.from_model(summary.units),
            largest=_omit_default(float(summary.largest), 1.0),
        )

    def to_model(self) -> SampleSummary:
        return SampleSummary(
            low=self.low,
            high=self.high,
            observed=self.observed,
            missing=self.missing,
            mean=self.mean,
            known=self.known.to_model(),
            floors=_fill_default(self.floors, _EMPTY_TABLE).to_model(),
            ceilings=_fill_default(self.ceilings, _EMPTY_TABLE).to_model(),
            unseen=_fill_default(self.unseen, 0.0),
            groups=None if self.groups is UNSET else self.groups,
            units=None if self.units is UNSET else self.units.to_model(),
            largest=_fill_default(self.largest, 1.0),
        )


class _StoredConfusionMatrix(_Stored, frozen=True):
    both_pass: float
    only_judge_passes: float
    only_people_pass: float
    both_fail: float

    @classmethod
    def from_model(cls, matrix: ConfusionMatrix) -> "_StoredConfusionMatrix":
        return cls(
            both_pass=float(matrix.both_pass),
            only_judge_passes=float(matrix.only_judge_passes),
            only_people_pass=float(matrix.only_people_pass),
            both_fail=float(matrix.both_fail),
        )

    def to_model(self) -> ConfusionMatrix:
        return ConfusionMatrix(
            both_pass=self.both_pass,
            only_judge_passes=self.only_judge_passes,
            only_people_pass=self.only_people_pass,
            both_fail=self.both_fail,
        )


class StoredJudgeCounts(_Stored, frozen=True):
    agreement: _StoredSummary
    bias: _StoredSummary
    correlation: float | None
    chance: float
    """The two-sided p-value of the correlation."""
    kappa: float | UnsetType | None = UNSET
    confusion: _StoredConfusionMatrix | UnsetType | None = UNSET
    fit: tuple[float, float] | UnsetType = UNSET
    """The intercept and the slope."""
    winners: dict[str, tuple[float, float]] | UnsetType = UNSET

    @classmethod
    def from_model(cls, counts: JudgeCounts) -> "StoredJudgeCounts":
        return cls(
            agreement=_StoredSummary.from_model(counts.agreement),
            bias=_StoredSummary.from_model(counts.bias),
            correlation=_to_optional_float(counts.correlation),
            chance=float(counts.chance),
            kappa=_omit_default(_to_optional_float(counts.kappa), None),
            confusion=_StoredConfusionMatrix.from_model(counts.confusion) if counts.confusion else UNSET,
            fit=(counts.fit.intercept, counts.fit.slope) if counts.fit else UNSET,
            winners=_omit_default(dict(counts.winners), {}),
        )

    def to_model(self) -> JudgeCounts:
        confusion = _fill_default(self.confusion, None)
        return JudgeCounts(
            agreement=self.agreement.to_model(),
            bias=self.bias.to_model(),
            correlation=self.correlation,
            chance=self.chance,
            kappa=_fill_default(self.kappa, None),
            confusion=confusion.to_model() if confusion else None,
            fit=None if self.fit is UNSET else Calibration(*self.fit),
            winners=_fill_default(self.winners, {}),
        )


class _StoredLabelCells(_Stored, frozen=True):
    names: list[str]
    slices: list[list[str]]
    groups: list[int]
    values: list[float]
    counts: list[float]

    @classmethod
    def from_model(cls, cells: LabelCells) -> "_StoredLabelCells":
        return cls(
            names=list(cells.names),
            slices=[list(column) for column in cells.slices],
            groups=list(map(int, cells.groups)),
            values=list(map(float, cells.values)),
            counts=list(map(float, cells.counts)),
        )

    def to_model(self) -> LabelCells:
        return LabelCells(
            names=tuple(self.names),
            slices=tuple(map(tuple, self.slices)),
            groups=tuple(self.groups),
            values=tuple(self.values),
            counts=tuple(self.counts),
        )


class StoredHumanCounts(_Stored, frozen=True):
    baseline: str | None
    candidate: str
    people: _StoredSummary
    judge_error: _StoredSummary | UnsetType = UNSET
    scores: list[str] | UnsetType = UNSET
    gapless: "StoredHumanCounts | UnsetType" = UNSET
    cells: _StoredLabelCells | UnsetType = UNSET
    corrected: _StoredSummary | UnsetType = UNSET
    labelled: int | UnsetType = UNSET

    @classmethod
    def from_model(cls, counts: HumanCounts) -> "StoredHumanCounts":
        return cls(
            baseline=counts.baseline,
            candidate=counts.candidate,
            people=_StoredSummary.from_model(counts.people),
            judge_error=UNSET if counts.judge_error is None else _StoredSummary.from_model(counts.judge_error),
            scores=_omit_default(list(counts.scores), []),
            gapless=UNSET if counts.gapless is None else cls.from_model(counts.gapless),
            cells=UNSET if counts.cells is None else _StoredLabelCells.from_model(counts.cells),
            corrected=UNSET if counts.corrected is None else _StoredSummary.from_model(counts.corrected),
            labelled=UNSET if counts.label_count is None else counts.label_count,
        )

    def to_model(self) -> HumanCounts:
        return HumanCounts(
            baseline=self.baseline,
            candidate=self.candidate,
            people=self.people.to_model(),
            judge_error=None if self.judge_error is UNSET else self.judge_error.to_model(),
            scores=() if self.scores is UNSET else tuple(self.scores),
            gapless=None if self.gapless is UNSET else self.gapless.to_model(),
            cells=None if self.cells is UNSET else self.cells.to_model(),
            corrected=None if self.corrected is UNSET else self.corrected.to_model(),
            label_count=None if self.labelled is UNSET else self.labelled,
        )


class StoredEntry(_Stored, frozen=True, kw_only=True):
    """One evaluator's entry, without its `checksum` key."""

    id: str
    criterion: StoredCriterion
    status: Literal["validated", "revoked"]
    by: str
    at: str
    runs: list[str]
    tools: list[str]
    versions: int | UnsetType = UNSET
    labels: str | UnsetType | None = UNSET
    counts: StoredJudgeCounts
    comparisons: list[StoredHumanCounts]

    @classmethod
    def from_yaml(cls, mapping: dict[str, Any]) -> "StoredEntry":
        """Convert a `mapping` whose scalars are all text. Raise `msgspec.ValidationError` if it does not fit."""
        return msgspec.convert(mapping, cls, strict=False)

    def compute_checksum(self) -> str:
        return "sha256:" + hashlib.sha256(msgspec.json.encode(self)).hexdigest()[:24]
