"""The keys that make a policy a project file: how results are read, what they measure, and their baseline."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, Literal, cast

from oloproof.errors import InputError
from oloproof.ingest.options import ImportKeywords, ImportOptions
from oloproof.ingest.tags import validate_tags
from oloproof.model.criterion import Better, CriterionKind, Declaration
from oloproof.model.waiver import Waiver
from oloproof.policy.schema import BASELINE_KEYS, CRITERION_KEYS, SOURCE_KEYS, WAIVER_KEYS, Section
from oloproof.safe_text import quote_text

PROJECT_FILE = "oloproof.yaml"
SCORE_FILE_FORMAT = "scores"
_WAIVER_KINDS: tuple[Literal["case", "rule", "slice"], ...] = ("case", "rule", "slice")


@dataclass(frozen=True)
class CriterionEntry:
    """One entry of `criteria`, on `line`. It has no `declaration` if it states only which way is `better`."""

    line: int
    better: Better | None
    declaration: Declaration | None


@dataclass(frozen=True)
class BaselineSettings:
    """The key `baseline`: the last `history` imports that have `tag`, and the runs that drift is measured from."""

    tag: str = "branch=main"
    history: int = 10
    reference: str | None = None
    line: int | None = None
    """None if the policy has no such key."""


def parse_source(root: Section, criteria: Mapping[str, CriterionEntry]) -> ImportOptions | None:
    """Return the reading options of `source`, with the declarations of `criteria`, or None if there is no such key."""
    if "source" not in root:
        return None
    section = root.get_section("source", SOURCE_KEYS, "source: {format: promptfoo}")
    section.require_keys("format")
    keywords: dict[str, Any] = dict(section)
    source_format = keywords.pop("format")
    keywords["from_tool"] = None if source_format == SCORE_FILE_FORMAT else source_format
    try:
        options = ImportOptions.from_keywords(**cast("ImportKeywords", keywords))
    except InputError as error:
        section.reject_key("", f"under 'source', {error}", code="invalid_policy_value")
    return replace(
        options, declarations=tuple(sorted(filter(None, (entry.declaration for entry in criteria.values()))))
    )


def parse_criteria(root: Section) -> dict[str, CriterionEntry]:
    """Return the entries of `criteria`. Beside `source` each needs its kind, since nothing is guessed."""
    entries = {}
    for name, section in root.map_sections("criteria", CRITERION_KEYS, "accuracy: {kind: pass_fail}").items():
        if "source" in root or section.keys() & {"scale", "unit"}:
            section.require_keys("kind")
        declaration = _parse_declaration(name, section) if "kind" in section else None
        entries[name] = CriterionEntry(
            section.node.lines.get("better", section.node.line), section.get("better"), declaration
        )
    return entries


def _parse_declaration(name: str, section: Section) -> Declaration:
    kind = CriterionKind(section["kind"])
    for key, expected_kind in (("scale", CriterionKind.SCORE), ("unit", CriterionKind.AMOUNT)):
        if key in section and kind is not expected_kind:
            message = f"'{key}' goes with kind: {expected_kind}, and {quote_text(name)} is a {kind}. Remove it."
            section.reject_key(key, message, code="conflicting_policy_keys")
    if kind is CriterionKind.SCORE:
        section.require_keys("scale")
        low, high = section["scale"]
        if low >= high:
            message = f"the scale of {quote_text(name)} must have its lower end first, got [{low:g}, {high:g}]."
            section.reject_key("scale", message, code="invalid_policy_value")
    return Declaration(name, kind, section.get("scale"), section.get("unit"), section.get("better") == "lower")


def parse_baseline(root: Section) -> BaselineSettings:
    if "baseline" not in root:
        return BaselineSettings()
    section = root.get_section("baseline", BASELINE_KEYS, "baseline: {tag: branch=main}")
    for key in ("tag", "reference"):
        if key in section:
            name, _, value = section[key].partition("=")
            try:
                validate_tags({name: value})
            except InputError:
                message = f"'{key}' must be a tag as KEY=VALUE, such as branch=main, not {quote_text(section[key])}."
                section.reject_key(key, message, code="invalid_policy_value")
    return BaselineSettings(**section, line=section.node.line)


def parse_waivers(root: Section) -> tuple[Waiver, ...]:
    """Return the entries of `waivers`. One expires after its last day in UTC, so that all machines agree."""
    waivers, today = [], datetime.now(UTC).date()
    for section in root.list_sections("waivers", WAIVER_KEYS, "- {case: refund-7, until: 2027-03-31, reason: flaky}"):
        kinds = [kind for kind in _WAIVER_KINDS if kind in section]
        if len(kinds) != 1:
            message = "a waiver needs exactly one of 'case', 'rule' and 'slice'. Write one waiver for each."
            section.reject_key("", message, code="conflicting_policy_keys" if kinds else "missing_policy_key")
        section.require_keys("until", "reason")
        target = _parse_slice(section) if "slice" in section else section[kinds[0]]
        until = section["until"]
        waivers.append(Waiver(kinds[0], target, until, section["reason"], section.node.line, until < today))
    return tuple(waivers)


def _parse_slice(section: Section) -> str:
    """Return the waiver's slice as NAME=VALUE. It may be written so, or as a mapping with one key."""
    value = section["slice"]
    targets = [value] if isinstance(value, str) else [f"{name}={item or ''}" for name, item in value.items()]
    if len(targets) != 1 or "=" not in targets[0]:
        message = "'slice' must be one slice's name and value, such as topic=refunds."
        section.reject_key("slice", message, code="invalid_policy_value")
    return str(targets[0])
