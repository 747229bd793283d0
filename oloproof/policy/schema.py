"""The keys of a policy, each with its type. msgspec checks a value, and the type's description words the error."""

import sys
import unicodedata
from contextlib import suppress
from datetime import date
from types import GenericAlias
from typing import Annotated, Any, Literal, NoReturn, get_args

import msgspec
from msgspec import Meta

from oloproof import limits
from oloproof.errors import PolicyError, suggest_name
from oloproof.files import PathLike
from oloproof.model.classes import StatisticName
from oloproof.model.codes import State
from oloproof.model.columns import TABLES, TOOLS
from oloproof.policy.rule_kinds import RULE_KINDS, STATE_BY_REASON
from oloproof.safe_text import escape_controls, quote_text
from oloproof.strict_yaml import YamlMapping

_BOOLEAN_WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_MAX_FLOAT = sys.float_info.max


def _build_type(base_type: Any, description: str, **constraints: Any) -> Any:
    return Annotated[base_type, Meta(description=description, **constraints)]


def _build_range_type(low: float, high: float) -> Any:
    return _build_type(float, f"a number from {low:g} to {high:g}", ge=low, le=high)


_NAME = _build_type(
    str, f"a name of at most {limits.NAME_BYTES} characters", min_length=1, max_length=limits.NAME_BYTES
)
_NAMES = _build_type(tuple[str, ...] | None, "a list of names, such as [a, b]")
_NUMBER = _build_type(float, "a number such as 0.05, with a decimal point and no unit", ge=-_MAX_FLOAT, le=_MAX_FLOAT)
_SHARE = _build_range_type(0, 1)
_COUNT = _build_type(int, "a whole number of cases, 0 or more", ge=0)
_BOOLEAN = _build_type(bool, "true or false")
_SECTIONS = _build_type(list[Any] | None, "a list: start each entry with `- `")
_MAPPING = _build_type(dict[str, Any] | None, "keys and values, indented below it or in {braces}")
_FIELD = _build_type(str | None, "the name of one field")
_FIELDS = _build_type(tuple[str, ...] | str | None, "a list of fields, such as [a, b]")
_SCALE_END = Annotated[float, Meta(ge=-limits.SCALE_END, le=limits.SCALE_END)]
_FORMATS = ("scores", *TOOLS, *TABLES)

_UNMET_STATES = {str(reason): str(state) for reason, state in STATE_BY_REASON.items() if state is not State.PASS}
_OUTCOMES = GenericAlias(tuple, (Literal[(*_UNMET_STATES, *set(_UNMET_STATES.values()))], ...))
_OUTCOMES_DESCRIPTION = "a list from [FAIL, MANUAL_REVIEW, INSUFFICIENT_EVIDENCE] and the reason codes of those states"
_KIND_NAMES = tuple(dict.fromkeys(kind.name for kind in RULE_KINDS))

POLICY_KEYS = {
    "version": _build_type(Literal["1"], "1; a later version needs a later oloproof"),
    "confidence_level": _build_range_type(0.5, 0.99999),
    "block_on": _build_type(_OUTCOMES, _OUTCOMES_DESCRIPTION),
    "warn_on": _build_type(_OUTCOMES | None, _OUTCOMES_DESCRIPTION),
    "require_validated_evaluators": _BOOLEAN,
    "unseen_groups": _build_type(Literal["worst", "like_these"], "worst or like_these"),
    "max_suite_change": _SHARE,
    "growing": _BOOLEAN,
    "deterministic": _NAMES,
    "minimum_evaluator_agreement": _SHARE,
    "maximum_evaluator_bias": _SHARE,
    "minimum_evaluator_correlation": _SHARE,
    "minimum_evaluator_recall": _SHARE,
    "families": _SECTIONS,
    "rules": _SECTIONS,
    "source": _MAPPING,
    "criteria": _MAPPING,
    "baseline": _MAPPING,
    "waivers": _SECTIONS,
}
SOURCE_KEYS = {
    "format": _build_type(Literal[_FORMATS], f"one of {', '.join(_FORMATS)}"),
    **dict.fromkeys(("ids", "inputs", "runs", "slices", "metrics", "verdicts", "amounts", "ignore"), _FIELDS),
    **dict.fromkeys(("trial", "group", "error", "sheet", "rows"), _FIELD),
    **dict.fromkeys(("expected", "predicted", "preference", "shown_first"), _FIELD),
    "lengths": _build_type(tuple[str, str] | None, "the baseline's field and the candidate's, such as [a, b]"),
    **dict.fromkeys(("judge", "judge_version", "encoding"), _NAME),
    "errors": _build_type(Literal["missing", "fail"], "missing or fail"),
    "values": _build_type(dict[str, float] | None, "a number for each word, such as {good: 1, bad: 0}"),
}
CRITERION_KEYS = {
    "kind": _build_type(
        Literal["score", "pass_fail", "amount", "preference"], "score, pass_fail, amount or preference"
    ),
    "scale": _build_type(tuple[_SCALE_END, _SCALE_END], "the lowest and the highest possible score, such as [1, 5]"),
    "unit": _build_type(str | None, "a unit, such as s or USD"),
    "better": _build_type(Literal["higher", "lower", "unknown"], "higher, lower or unknown"),
}
WAIVER_KEYS = {
    "case": _build_type(str, "the id of one case", min_length=1),
    "rule": _NAME,
    "slice": _build_type(str | dict[str, str | None], "a slice's name and value, such as topic=refunds"),
    "until": _build_type(date, "a date as YEAR-MONTH-DAY, such as 2027-03-31"),
    "reason": _build_type(str, "a sentence on why the loss is accepted", min_length=1),
}
BASELINE_KEYS = {
    "tag": _NAME,
    "history": _build_type(int, f"a number of runs from 1 to {limits.HISTORY_RUNS}", ge=1, le=limits.HISTORY_RUNS),
    "reference": _NAME,
}
RULE_KEYS = {
    "id": _NAME,
    "metric": _NAME,
    "kind": _build_type(Literal[_KIND_NAMES], f"one of {', '.join(_KIND_NAMES)}"),
    "min": _NUMBER,
    "max": _NUMBER,
    "max_failures": _COUNT,
    "max_new_failures": _COUNT,
    "margin": _build_type(
        float, "a number, 0 or more, or for a time, cost or count a percentage such as 10%", ge=0, le=_MAX_FLOAT
    ),
    "direction": _build_type(Literal["min", "max"], "min (higher is better) or max (lower is better)"),
    "trials": _build_type(str, "mean, or one like pass^3 or pass@3", pattern=r"^(mean|pass[\^@][1-9][0-9]{0,3})$"),
    "where": _build_type(dict[str, str | None], "a slice's name and value, such as {topic: refunds}", min_length=1),
    "per": _NAME,
    "average_over": _NAME,
    "statistic": _build_type(StatisticName, "precision, recall, f1 or macro_f1"),
    "class": _NAME,
    "quantile": _build_type(float, "a share between 0 and 1, such as 0.95", gt=0, lt=1),
    "cap": _build_type(
        float, "the largest time, cost or count that a case can have, such as a timeout", gt=0, le=limits.SCALE_END
    ),
    "max_missing_fraction": _SHARE,
    "min_support": _COUNT,
    "requires_manual_review": _BOOLEAN,
    "warn_only": _BOOLEAN,
    "decide_by": _build_type(Literal["judge", "labels"], "judge or labels"),
}
FAMILY_KEYS = {"id": _NAME, "rules": _NAMES, "correction": _build_type(Literal["holm"], "holm")}


class Section(dict[str, Any]):
    """One YAML mapping of the policy at `path`, with each value converted to its type in `key_types`.

    A key with no value is left out, if its type allows that. `example` is shown if `node`, at `line`, is no mapping.
    """

    def __init__(self, path: PathLike, node: Any, line: int, key_types: dict[str, Any], example: str) -> None:
        super().__init__()
        self.path = path
        self.node = node if isinstance(node, YamlMapping) else YamlMapping(line)
        if self.node is not node:
            message = f"expected keys and values, such as `{example}`. Check the indentation."
            self.reject_key("", message, code="invalid_policy_value")
        for key, value in node.items():
            if key not in key_types:
                message = f"unknown key {quote_text(key)}. {suggest_name(key, key_types)}"
                self.reject_key(key, message, code="unknown_policy_key")
            if (converted := self._convert_value(key, value, key_types[key])) is not None:
                self[key] = converted

    def _convert_value(self, key: str, value: Any, key_type: Any) -> Any:
        base_type, meta = get_args(key_type)
        parsed = _parse_scalars(value, base_type)
        if key == "margin" and isinstance(parsed, str) and parsed.endswith("%"):
            self["is_relative"] = True
            parsed = _parse_scalars(parsed[:-1].strip() + "e-2", base_type)
        try:
            return msgspec.convert(parsed, key_type, strict=False)
        except msgspec.ValidationError:
            actual = f", not {quote_text(value)}" if isinstance(value, str) else ""
            self.reject_key(key, f"'{key}' must be {meta.description}{actual}.", code="invalid_policy_value")

    def reject_key(self, key: str, message: str, *, code: str) -> NoReturn:
        """Raise PolicyError at the line of `key`, or of this mapping if it lacks that key."""
        line = self.node.lines.get(key, self.node.line)
        raise PolicyError(f"{escape_controls(self.path)}, line {line}: {message}", code=code)

    def require_keys(self, *keys: str) -> None:
        for key in keys:
            if not self.get(key):
                self.reject_key(key, f"'{key}' is needed. Add it.", code="missing_policy_key")

    def get_section(self, key: str, key_types: dict[str, Any], example: str) -> "Section":
        """Return the mapping under `key` as a section."""
        return Section(self.path, self.node[key], self.node.lines[key], key_types, example)

    def map_sections(self, key: str, key_types: dict[str, Any], example: str) -> dict[str, "Section"]:
        """Return a section for each value of the mapping under `key`, by its name."""
        mapping = self.node.get(key) or {}
        return {
            _parse_scalars(name, str): Section(self.path, item, self.node[key].lines[name], key_types, example)
            for name, item in mapping.items()
        }

    def list_sections(self, key: str, key_types: dict[str, Any], example: str) -> list["Section"]:
        """Return a section for each item of the list under `key`."""
        return [Section(self.path, item, self.node.lines[key], key_types, example) for item in self.get(key, ())]


def _parse_scalars(value: Any, base_type: Any) -> Any:
    """Convert YAML's scalars, which arrive as text, accepting the forms that JSON lacks, such as `.5` and `yes`."""
    if isinstance(value, list):
        return [_parse_scalars(item, str) for item in value]
    if isinstance(value, dict) and base_type is not str:
        return {_parse_scalars(key, str): _parse_scalars(item, str) for key, item in value.items()}
    if not isinstance(value, str):
        return value
    if base_type in (float, int):
        with suppress(ValueError):
            return float(value)
    if base_type is bool:
        return _BOOLEAN_WORDS.get(value.lower(), value)
    return unicodedata.normalize("NFC", value.strip())
