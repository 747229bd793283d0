"""Numbers as text: points for pass rates, units and percent for amounts, and bounds rounded outward."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context, Decimal
from typing import TYPE_CHECKING

from oloproof.model.criterion import Criterion, CriterionKind
from oloproof.model.preference import EVEN
from oloproof.safe_text import escape_controls

if TYPE_CHECKING:  # It loads NumPy, which `oloproof runs` does not need.
    from oloproof.model.estimate import Interval

Escape = Callable[[str], str]
"""A function that makes users' text safe for one output format."""

_EXACT_CONTEXT = Context(prec=400)
_MAX_EXTRA_DECIMALS = 16


@dataclass(frozen=True)
class NumberFormat:
    """How to write the values of one quantity."""

    decimals: int = 3
    is_percent: bool = False
    is_signed: bool = False
    thresholds: tuple[float, ...] = ()
    """A bound gets as many more decimals as it takes to show which side of each of these it is on."""
    amount_suffix: str | None = None
    """For an amount, the text after the number: a space and its unit, or `%` for its change."""

    @classmethod
    def from_criterion(
        cls,
        criterion: Criterion,
        is_change: bool = False,
        thresholds: Iterable[float] = (),
        escape: Escape = escape_controls,
    ) -> "NumberFormat":
        """Return the format for the values of `criterion`, or with `is_change`, for their change between runs."""
        thresholds = (*thresholds, 0.0) if is_change else tuple(thresholds)
        if criterion.is_amount and is_change:
            return cls(decimals=1, is_percent=True, is_signed=True, thresholds=thresholds, amount_suffix="%")
        if criterion.is_amount:
            suffix = f" {escape(criterion.unit)}" if criterion.unit else ""
            return cls(decimals=0, thresholds=thresholds, amount_suffix=suffix)
        if criterion.kind is CriterionKind.PASS_FAIL or criterion.is_preference:
            return cls(decimals=1, is_percent=True, is_signed=is_change, thresholds=thresholds)
        decimals = 3 - min(0, math.floor(math.log10(criterion.width)))
        return cls(decimals=decimals, is_signed=is_change, thresholds=thresholds)

    @property
    def suffix(self) -> str:
        if self.amount_suffix is not None:
            return self.amount_suffix
        if not self.is_percent:
            return ""
        return " points" if self.is_signed else "%"

    def format_value(self, value: float | None) -> str:
        if value is None:
            return "no estimate"
        return self._format_number(value, self._get_default_decimals(value), ROUND_HALF_EVEN, self.suffix)

    def format_threshold(self, value: float) -> str:
        """Return a threshold or margin with the digits that the policy gave it."""
        return f"{float(self._to_decimal(value)):.12g}{self.suffix}"

    def format_estimate(self, interval: "Interval") -> str:
        """Return the point estimate of `interval`, with as many decimals as its bounds."""
        decimals = self._choose_decimals(interval)
        if interval.estimate is None or decimals == 0:
            return self.format_value(interval.estimate)
        return self._format_number(interval.estimate, decimals, ROUND_HALF_EVEN, self.suffix)

    def format_bounds(self, interval: "Interval") -> str:
        """Return `[lower, upper]`. An amount that rose from 0 has no finite relative change."""
        if interval.lower == math.inf:
            return "[up from 0]"
        lower, upper = self._format_ends(interval)
        return f"[{lower}, {upper}]"

    def format_interval(self, interval: "Interval") -> str:
        """Return `estimate [lower, upper]`."""
        return f"{self.format_estimate(interval)} {self.format_bounds(interval)}"

    def format_range(self, interval: "Interval") -> str:
        """Return `lower to upper`, to follow the words `anywhere from`."""
        lower, upper = self._format_ends(interval)
        if interval.upper == math.inf:
            return f"{'0' if interval.lower == math.inf else lower} upward, with no limit"
        return f"{lower} to {upper}" + ("" if self.suffix == "%" else self.suffix)

    def _format_ends(self, interval: "Interval") -> tuple[str, str]:
        decimals, suffix = self._choose_decimals(interval), "%" if self.suffix == "%" else ""
        return (
            self._format_number(interval.lower, decimals, ROUND_FLOOR, suffix),
            self._format_number(interval.upper, decimals, ROUND_CEILING, suffix),
        )

    def _format_number(self, value: float, decimals: int, rounding: str, suffix: str) -> str:
        if math.isinf(value):
            return "no limit"
        sign = "+" if self.is_signed else ""
        grouping = "" if self.amount_suffix is None else ","
        return f"{self._round_value(value, decimals, rounding):{sign}{grouping}f}{suffix}"

    def _to_decimal(self, value: float) -> Decimal:
        return Decimal(repr(value)).scaleb(2 if self.is_percent else 0)

    def _round_value(self, value: float, decimals: int, rounding: str) -> Decimal:
        # Adding 0 turns -0 into 0.
        return self._to_decimal(value).quantize(Decimal(1).scaleb(-decimals), rounding, _EXACT_CONTEXT) + 0

    def _get_default_decimals(self, value: float) -> int:
        """Return `decimals`, or for an amount, which has no fixed scale, enough for three significant digits."""
        if self.amount_suffix is None or self.is_percent or not value or math.isinf(value):
            return self.decimals
        return max(0, 2 - math.floor(math.log10(abs(value))))

    def _choose_decimals(self, interval: "Interval") -> int:
        """Return the fewest decimals at which rounding leaves each bound on its side of every threshold."""
        default_decimals = self._get_default_decimals(interval.estimate or interval.upper)
        max_decimals = default_decimals + _MAX_EXTRA_DECIMALS
        for decimals in range(default_decimals, max_decimals):
            is_lower_clear = self._is_side_preserved(interval.lower, decimals, ROUND_FLOOR)
            if is_lower_clear and self._is_side_preserved(interval.upper, decimals, ROUND_CEILING):
                return decimals
        return max_decimals

    def _is_side_preserved(self, bound: float, decimals: int, rounding: str) -> bool:
        if not math.isfinite(bound):
            return True
        rounded = self._round_value(bound, decimals, rounding)
        return all(
            rounded.compare(self._to_decimal(threshold)) == (bound > threshold) - (bound < threshold)
            for threshold in self.thresholds
        )


def format_percent(fraction: float) -> str:
    """Return a confidence level or a quantile as a percentage, such as `98.75%`."""
    return f"{fraction * 100:.6g}%"


def format_case_value(criterion: Criterion, value: float, escape: Escape = escape_controls) -> str:
    """Return one case's `value`. For a verdict with trials, that is the fraction of them that pass."""
    if criterion.is_amount:
        return NumberFormat.from_criterion(criterion, escape=escape).format_value(value)
    if criterion.kind is CriterionKind.PASS_FAIL:
        return {0.0: "fail", 1.0: "pass"}.get(value, f"{value:.1%} pass")
    outcomes = {0.0: "loss", EVEN: "tie", 1.0: "win"} if criterion.is_preference else {}
    return outcomes.get(value, f"{value:.6g}")
