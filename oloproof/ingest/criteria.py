"""Inferring each criterion's kind, scale, judge and unit from its rows, and reporting rows that disagree."""

from typing import Any, NamedTuple

import polars as pl

from oloproof import limits
from oloproof.io.error_collector import ErrorCollector
from oloproof.model.criterion import Criterion, CriterionKind
from oloproof.safe_text import quote_text

_MAX_DECLARATIONS = 20 * limits.CRITERIA


class _Declaration(NamedTuple):
    """What one row says about its criterion."""

    criterion: str
    has_score: bool
    has_verdict: bool
    low: float | None
    high: float | None
    judge: str | None
    judge_version: str | None
    is_amount: bool
    unit: str | None

    def get_properties(self) -> dict[str, Any]:
        """Return the properties that the row fixes. A row with no value may omit some, as when a judge fails."""
        has_value = self.has_score or self.has_verdict
        properties: dict[str, Any] = {}
        if self.is_amount:
            properties |= {"kind": CriterionKind.AMOUNT, "unit": self.unit}
        if has_value:
            properties["kind"] = CriterionKind.SCORE if self.has_score else CriterionKind.PASS_FAIL
        if not self.has_verdict and self.low is not None and self.high is not None:
            properties["scale"] = self.low + 0.0, self.high + 0.0  # The addition turns -0.0 into 0.0.
        if has_value or self.judge:
            properties["judge"] = self.judge
        if has_value or self.judge_version:
            properties["judge version"] = self.judge_version
        return properties


class _Property(NamedTuple):
    value: Any
    first_line: int


class InferredCriteria(NamedTuple):
    """The `criteria` of a file, sorted by name with amounts last, and the line on which each name first occurs."""

    criteria: dict[str, Criterion]
    first_lines: dict[str, int]


def infer_criteria(descriptors: pl.DataFrame, errors: ErrorCollector) -> InferredCriteria:
    """Infer the criteria from valid `descriptors`, sorted by `line`. A row that contradicts one goes to `errors`."""
    declarations = descriptors.with_columns(has_verdict=pl.col("verdict").is_not_null())["line", *_Declaration._fields]
    seen_declarations: set[_Declaration] = set()
    properties_by_name: dict[str, dict[str, _Property]] = {}
    first_lines: dict[str, int] = {}
    for line, *cells in declarations.iter_rows():
        declaration = _Declaration(*cells)
        if declaration in seen_declarations:
            continue
        seen_declarations.add(declaration)
        first_lines.setdefault(declaration.criterion, line)
        _merge_declaration(declaration, line, properties_by_name.setdefault(declaration.criterion, {}), errors)
        if len(properties_by_name) > limits.CRITERIA or len(seen_declarations) > _MAX_DECLARATIONS:
            errors.stop(
                line,
                f"is past the limit of {limits.CRITERIA:,} criteria. Check that the criterion column "
                "holds the metric's name, or split the file.",
                code="limit_exceeded",
            )
    criteria = [_build_criterion(name, properties) for name, properties in properties_by_name.items()]
    criteria.sort(key=lambda criterion: (criterion.is_amount, criterion.name))
    return InferredCriteria({criterion.name: criterion for criterion in criteria}, first_lines)


def _merge_declaration(
    declaration: _Declaration, line: int, properties: dict[str, _Property], errors: ErrorCollector
) -> None:
    """Add the properties of `declaration` to `properties`, or report the first one that has another value there."""
    for property_name, value in declaration.get_properties().items():
        expected = properties.setdefault(property_name, _Property(value, line))
        if value != expected.value:
            remedy = "All rows of a criterion must be measured in one way: make the rows agree"
            if property_name == "unit":
                remedy = "Convert its amounts to one unit and write that on each row"
            errors.add(
                line,
                f"the {property_name} of {quote_text(declaration.criterion)} changes from "
                f"{_format_property(expected.value)} ({errors.format_location(expected.first_line)}) to "
                f"{_format_property(value)}. {remedy}, or use two names.",
                code="inconsistent_criterion",
            )
            return


def _build_criterion(name: str, properties: dict[str, _Property]) -> Criterion:
    values = {property_name: entry.value for property_name, entry in properties.items()}
    kind = values.get("kind", CriterionKind.SCORE if "scale" in values else CriterionKind.PASS_FAIL)
    if kind is CriterionKind.AMOUNT:
        return Criterion(name, kind, unit=values["unit"], direction="max")
    low, high = values["scale"] if kind is CriterionKind.SCORE else (0.0, 1.0)
    return Criterion(name, kind, low, high, values.get("judge"), values.get("judge version"))


def _format_property(value: Any) -> str:
    if isinstance(value, tuple):
        return f"{value[0]:.15g} to {value[1]:.15g}"
    return "none" if value is None else quote_text(value)
