"""Selection of the metrics of an export that become criteria, and of the kind and scale of each."""

import math
from typing import NamedTuple

import polars as pl

from oloproof import limits
from oloproof.errors import InputError
from oloproof.ingest.metric_names import to_criterion_name, to_safe_name
from oloproof.ingest.metric_variants import MetricVariant
from oloproof.ingest.options import ImportOptions
from oloproof.model.criterion import ROUNDING, CriterionKind, Declaration, Direction
from oloproof.safe_text import escape_controls, quote_text

col = pl.col
Scale = tuple[float, float]
UNIT_SCALE = (0.0, 1.0)
USUAL_SCALES = (UNIT_SCALE, (-1.0, 1.0), (1.0, 5.0), (0.0, 5.0), (1.0, 10.0), (0.0, 10.0), (0.0, 100.0))
"""The scales that `setup` proposes, narrowest first."""


class SelectedCriterion(NamedTuple):
    """A metric to import. With a `unit`, which may be empty, its values are read as amounts."""

    name: str
    variants: list[MetricVariant]
    is_verdict: bool = False
    scale: Scale | None = None
    judge: str | None = None
    unit: str | None = None
    has_assumed_scale: bool = False
    is_declared_lower_better: bool = False

    @property
    def direction(self) -> Direction | None:
        """The direction that the export's rows show, if they show exactly one."""
        variant = self.variants[0]
        if variant.shows_lower_is_better == variant.shows_higher_is_better:
            return None
        return "max" if variant.shows_lower_is_better else "min"


class ToolScales(NamedTuple):
    """What a tool says about scales, as in the fields of `ColumnMapping`. `by_metric` is keyed by safe name."""

    by_metric: dict[str, Scale]
    common: Scale | None
    default: Scale | None
    remedy: str


def normalize_name(name: str) -> str:
    """Return the name of the criterion that a metric called `name` becomes."""
    return to_criterion_name(to_safe_name(name))


def propose_scale(minimum: float, maximum: float) -> Scale | None:
    """Return the narrowest of `USUAL_SCALES` that holds the values, or None if they are to be read as an amount.

    An amount cannot be negative, so such values get a scale that is symmetric and ends at a power of ten.
    """
    for low, high in USUAL_SCALES:
        if max(low - minimum, maximum - high) <= ROUNDING * (high - low):
            return low, high
    if minimum >= 0:
        return None
    bound = min(10.0 ** math.ceil(math.log10(max(-minimum, maximum))), limits.SCALE_END)
    return -bound, bound


class CriterionSelector:
    """Applies the user's `options` to the metrics of the export `origin`, and records what it leaves out.

    Attributes:
        ignored: The names that `options.ignore` matched.
        undeclared: The names that are neither imported nor ignored, about which the gate warns.
        notes: One sentence for each metric that is off its scale.
    """

    def __init__(self, origin: str, options: ImportOptions, tool_scales: ToolScales, fallback: Scale | None) -> None:
        self._origin, self._options, self._tool_scales, self._fallback = origin, options, tool_scales, fallback
        self.user_scales = {normalize_name(name): scale for name, scale in options.scales_by_name.items()}
        self.declarations = {declaration.name: declaration for declaration in options.declarations}
        self._ignored_names = set(map(normalize_name, options.ignore))
        self.ignored: list[str] = []
        self.undeclared: list[str] = []
        self.notes: list[str] = []

    def is_ignored(self, metric: str) -> bool:
        return normalize_name(metric) in self._ignored_names

    def select_criteria(self, candidates: dict[str, list[MetricVariant]]) -> list[SelectedCriterion]:
        """Return the `candidates` to import, in order."""
        criteria = (
            self._resolve_criterion(name, variants)
            for name, variants in candidates.items()
            if self._admit_name(name, variants[0].metric)
        )
        return list(filter(None, criteria))

    def select_amount_units(self, tool_units: dict[str, str]) -> dict[str, str]:
        """Return the unit of each amount in `tool_units` to import. Raise InputError if another is declared."""
        units = {}
        for name, tool_unit in tool_units.items():
            if not self._admit_name(name, name):
                continue
            declared_unit = self.declarations[name].unit if self.declarations else None
            if declared_unit and tool_unit and declared_unit != tool_unit:
                raise InputError(
                    f"{self._origin}: {quote_text(name)} is in {quote_text(tool_unit)}, but the project file declares "
                    f"the unit {quote_text(declared_unit)}. Correct its `unit`.",
                    code="inconsistent_criterion",
                )
            units[name] = declared_unit or tool_unit
        return units

    def _admit_name(self, name: str, metric: str) -> bool:
        """Return whether the criterion `name` of the tool's `metric` is to be imported, and record it if not."""
        if self.is_ignored(name) or self.is_ignored(metric):
            self.ignored.append(name)
            return False
        if self.declarations and name not in self.declarations:
            self.undeclared.append(name)
            return False
        return True

    def _resolve_criterion(self, name: str, variants: list[MetricVariant]) -> SelectedCriterion | None:
        variant, tool_scales = variants[0], self._tool_scales
        criterion = SelectedCriterion(
            name, variants, judge=escape_controls(variant.judge or self._options.judge or "") or None
        )
        if self.declarations:
            return _apply_declaration(criterion, self.declarations[name])
        if variant.is_verdict:
            return criterion._replace(is_verdict=name not in self.user_scales, scale=UNIT_SCALE)
        stated_scale = (
            tool_scales.by_metric.get(variant.metric)
            or tool_scales.common
            or self.user_scales.get(name)
            or self.user_scales.get(to_criterion_name(variant.metric))
            or self._fallback
        )
        scale = stated_scale or tool_scales.default
        if variant.minimum is None or variant.maximum is None or (scale and not variant.is_off_scale(*scale)):
            return criterion._replace(scale=scale)
        if self._options.is_proposal and not stated_scale:
            if proposed_scale := propose_scale(variant.minimum, variant.maximum):
                return criterion._replace(scale=proposed_scale, has_assumed_scale=True)
            return criterion._replace(judge=None, unit="")
        if scale is None:
            raise InputError(
                f"{self._origin}: {quote_text(name)} is a number with no stated scale. {tool_scales.remedy}",
                code="missing_scale",
            )
        note = f"{quote_text(name)} is left out: it has values off the scale {scale[0]:g} to {scale[1]:g}."
        if tool_scales.default:
            note += f" If that is not its scale, give --scale {name}=LOW:HIGH."
        self.notes.append(note)
        self.undeclared.append(name)
        return None


def _apply_declaration(criterion: SelectedCriterion, declaration: Declaration) -> SelectedCriterion:
    if declaration.kind is CriterionKind.AMOUNT:
        return criterion._replace(judge=None, unit=declaration.unit or "")
    is_verdict = declaration.kind is CriterionKind.PASS_FAIL
    return criterion._replace(
        is_verdict=is_verdict,
        scale=declaration.scale or UNIT_SCALE,
        is_declared_lower_better=declaration.is_lower_better,
    )


def require_declared_values(
    origin: str, rows: pl.DataFrame, attempts: pl.DataFrame, criteria: list[SelectedCriterion]
) -> None:
    """Raise InputError for the first of `rows` whose `value` does not fit the declaration of its `criterion`."""
    value = col("value")
    for index, criterion in enumerate(criteria):
        variant = criterion.variants[0]
        low, high = criterion.scale or (0.0, math.inf)
        if criterion.is_verdict and not variant.is_verdict:
            is_invalid, expected, code = ~value.is_in([0.0, 1.0]), "a pass or a fail", "invalid_verdict"
        elif criterion.unit is not None:
            is_invalid, expected, code = value < 0, "a time, cost or count of 0 or more", "invalid_amount"
        elif variant.is_off_scale(low, high):
            tolerance = ROUNDING * (high - low)
            is_invalid = ~value.is_between(low - tolerance, high + tolerance)
            expected, code = f"a score from {low:g} to {high:g}", "score_out_of_range"
        else:
            continue
        invalid_rows = rows.filter(col("criterion") == index, is_invalid).head(1)
        for case_id, number in invalid_rows.join(attempts, on="attempt").select("case_id", "value").iter_rows():
            raise InputError(
                f"{origin}: {quote_text(criterion.name)} is {number:.15g} for the case {quote_text(case_id)}, but the "
                f"project file declares {expected}. Correct the value, or the criterion's `kind` or `scale`.",
                code=code,
            )
