"""A policy, and reading one from YAML. A policy that could mean something other than it seems to is refused."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

from oloproof import limits, strict_yaml
from oloproof.errors import PolicyError, suggest_name
from oloproof.files import PathLike, read_text
from oloproof.ingest.options import ImportOptions
from oloproof.model.classes import PER_CLASS_STATISTICS, ClassStatistic
from oloproof.model.codes import Action, Reason, State
from oloproof.model.columns import SLICE_PREFIX, to_slice_column
from oloproof.model.criterion import Better, Criterion, CriterionKind, Declaration
from oloproof.model.judge import ValidationThresholds
from oloproof.model.metric_spec import IntervalMethod, MetricSpec
from oloproof.model.rule import Rule, RuleKind
from oloproof.model.run import Run
from oloproof.model.waiver import Waiver
from oloproof.policy import project
from oloproof.policy.directions import infer_better, may_default_to_higher
from oloproof.policy.rule_kinds import ALWAYS_BLOCKING, RULE_KINDS, STATE_BY_REASON, WARNING_REASONS
from oloproof.policy.schema import FAMILY_KEYS, POLICY_KEYS, RULE_KEYS, Section
from oloproof.safe_text import escape_controls, quote_text

PolicySource = PathLike | Mapping[str, Any]
"""The path of a policy, or its keys and values."""
_MAPPING_ORIGIN = "the policy as YAML"
"""How messages refer to a policy that was given as a mapping."""
_THRESHOLD_FIELDS = {
    "confidence_level": "level",
    "minimum_evaluator_agreement": "agreement",
    "maximum_evaluator_bias": "bias",
    "minimum_evaluator_correlation": "correlation",
    "minimum_evaluator_recall": "recall",
}


@dataclass(frozen=True)
class Policy:
    """The fields after `thresholds` are the keys of the same names. With no rules, it stands for having no policy."""

    path: str | None = None
    text: str | None = None
    rules: tuple[Rule, ...] = ()
    families: tuple[tuple[str, ...], ...] = ()
    thresholds: ValidationThresholds = ValidationThresholds()  # noqa: RUF009
    block_on: tuple[str, ...] | None = None
    warn_on: tuple[str, ...] = ()
    require_validated_evaluators: bool = True
    unseen_groups: IntervalMethod = "worst"
    max_suite_change: float = 0.0
    growing: bool = False
    deterministic: tuple[str, ...] = ()
    source: ImportOptions | None = None
    criteria: Mapping[str, project.CriterionEntry] = field(default_factory=dict)
    baseline: project.BaselineSettings = project.BaselineSettings()  # noqa: RUF009
    waivers: tuple[Waiver, ...] = ()

    @property
    def uses_history(self) -> bool:
        """Whether a stored baseline with the baseline's tag stands for main's last runs, and not only for itself."""
        return self.source is not None or self.baseline.line is not None

    def list_waived(self, kind: str) -> tuple[str, ...]:
        """Return the case ids, rule ids or slices that a waiver of `kind` covers today."""
        return tuple(
            sorted({waiver.target for waiver in self.waivers if waiver.kind == kind and not waiver.is_expired})
        )

    @property
    def level(self) -> float:
        return self.thresholds.level

    @property
    def method(self) -> IntervalMethod:
        return "growing" if self.growing else self.unseen_groups

    @property
    def declarations(self) -> list[Declaration]:
        return [entry.declaration for entry in self.criteria.values() if entry.declaration]

    def get_cap(self, metric: str) -> float | None:
        """Return the largest `cap` that a rule on `metric` states."""
        return max((rule.cap for rule in self.rules if rule.metric == metric and rule.cap), default=None)

    def complete_spec(self, spec: MetricSpec, rule: Rule | None = None) -> MetricSpec:
        """Add the policy's settings to a metric, for `rule` or else for every comparison rule on its criterion."""
        rules = [rule] if rule else [other for other in self.rules if other.metric == spec.criterion and other.compares]
        if rules and all(other.kind.is_alarm or other.kind.counts for other in rules):
            spec = replace(spec, waived_cases=self.list_waived("case"))
        if not spec.needs_baseline:
            return spec
        return replace(
            spec,
            waived_slices=self.list_waived("slice"),
            lower_is_better=rule.lower_is_better if rule else spec.lower_is_better,
            max_suite_change=self.max_suite_change,
            growing=self.growing,
            excludes_added=bool(rules) and all(map(self.should_exclude_added, rules)),
            cap=rule.cap if rule else self.get_cap(spec.criterion),
        )

    def should_exclude_added(self, rule: Rule) -> bool:
        """Return whether `rule` asks only if something broke, which a case that the baseline lacks cannot have."""
        return rule.kind.is_alarm or (rule.kind.key == "max_new_failures" and self.max_suite_change > 0)

    def get_action(self, reason: Reason) -> Action:
        """Return what `reason` does to the gate. A reason in `block_on` or `warn_on` outranks its state."""
        state = STATE_BY_REASON[reason]
        if reason in (self.block_on or ()):
            return "BLOCK"
        if reason in self.warn_on or reason in WARNING_REASONS:
            return "WARN"
        if self.block_on is None:
            is_blocking_state = state is not State.PASS and state not in self.warn_on
        else:
            is_blocking_state = state in self.block_on
        if is_blocking_state or reason in ALWAYS_BLOCKING:
            return "BLOCK"
        return "WARN" if state in self.warn_on or state is State.FAIL else "ALLOW"

    def get_stated_better(self, criterion: Criterion) -> Better:
        """Return which way `criteria` says is better for `criterion`, or else its export. Names do not count."""
        entry = self.criteria.get(criterion.name)
        if entry and entry.better and entry.better != "unknown":
            return entry.better
        return infer_better(criterion) if criterion.direction else "unknown"

    def get_better(self, criterion: Criterion, rule: Rule | None = None) -> Better:
        """Return which way is better for `criterion` under `rule`, which by default is the first rule on it."""
        if (stated := self.get_stated_better(criterion)) != "unknown":
            return stated
        rule = rule or next((rule for rule in self.rules if rule.metric == criterion.name), None)
        if rule and (rule.direction or rule.kind.key in ("min", "max")):
            return "lower" if rule.lower_is_better else "higher"
        if entry := self.criteria.get(criterion.name):
            return entry.better or infer_better(criterion)
        if rule:
            return "higher" if may_default_to_higher(criterion) else "unknown"
        return infer_better(criterion) if criterion.kind is CriterionKind.PASS_FAIL else "unknown"

    def is_lower_better(self, criterion: Criterion) -> bool:
        return self.get_better(criterion) == "lower"

    def is_directed(self, criterion: Criterion) -> bool:
        return self.get_better(criterion) != "unknown"

    def list_undeclared(self, run: Run) -> list[str]:
        """Return the score-like columns that `run` left out, and those that `criteria`, if any, does not name."""
        if not self.rules:
            return list(run.undeclared)
        return [*run.undeclared, *(name for name in run.criteria if self.criteria and not self.mentions(name))]

    def mentions(self, name: str) -> bool:
        """Return whether a rule, `criteria` or `ignore` has the criterion `name`."""
        is_ignored = self.source is not None and name in self.source.ignore
        return is_ignored or name in self.criteria or any(rule.metric == name for rule in self.rules)

    def complete_change(self, criteria: Mapping[str, Criterion], spec: MetricSpec) -> MetricSpec:
        """Add the policy's settings and direction to the plain change in one of `criteria`."""
        return self.complete_spec(replace(spec, lower_is_better=self.is_lower_better(criteria[spec.criterion])))

    def reject_line(self, line: int | None, message: str, *, code: str) -> NoReturn:
        raise PolicyError(f"{escape_controls(self.path or _MAPPING_ORIGIN)}, line {line}: {message}", code=code)

    def reject_rule(self, rule: Rule | None, message: str, *, code: str) -> NoReturn:
        """Raise PolicyError at the line of `rule`, or about the whole policy if that is None."""
        location = f", line {rule.line}: rule {quote_text(rule.id)}" if rule else ""
        raise PolicyError(f"{escape_controls(self.path or _MAPPING_ORIGIN)}{location}: {message}", code=code)


def load_policy(source: PolicySource | None) -> Policy:
    """Read and check the policy `source`. None gives the defaults, with no rules."""
    if source is None:
        return Policy()
    path = None if isinstance(source, Mapping) else os.fspath(source)
    text = strict_yaml.dump_yaml(source) if path is None else read_text(path, limits.POLICY_BYTES)
    return parse_policy(text, path)


def parse_policy(text: str, path: str | None) -> Policy:
    """Check the YAML `text` of the policy at `path`, or of a mapping if that is None."""
    origin = path or _MAPPING_ORIGIN
    root = Section(origin, strict_yaml.parse_yaml(text, origin, PolicyError), 1, POLICY_KEYS, "rules:")
    rules: dict[str, Rule] = {}
    for section in root.list_sections("rules", RULE_KEYS, "- {id: better, kind: superiority, metric: accuracy}"):
        rule = _parse_rule(section)
        if rule.id in rules:
            message = f"the rule id {quote_text(rule.id)} is repeated. Give each rule its own."
            section.reject_key("id", message, code="duplicate_id")
        rules[rule.id] = rule
    if not rules:
        message = "the policy has no rules, so it would pass anything. Add at least one under 'rules'."
        root.reject_key("rules", message, code="no_applicable_rule")
    thresholds = ValidationThresholds(
        **{name: root.pop(key) for key, name in _THRESHOLD_FIELDS.items() if key in root},
        unseen_groups=root.get("unseen_groups", "worst"),
    )
    settings = {key: value for key, value in root.items() if key not in ("version", "rules", "families")}
    criteria = project.parse_criteria(root)
    settings |= {
        "criteria": criteria,
        "source": project.parse_source(root, criteria),
        "baseline": project.parse_baseline(root),
        "waivers": project.parse_waivers(root),
    }
    for rule in rules.values():
        if "source" in root and criteria and rule.metric not in criteria:
            raise PolicyError(
                f"{escape_controls(origin)}, line {rule.line}: rule {quote_text(rule.id)}: 'criteria' does not declare "
                f"the metric {quote_text(rule.metric)}. {suggest_name(rule.metric, criteria)}",
                code="unknown_criterion",
            )
    return Policy(path, text, tuple(rules.values()), _parse_families(root, rules), thresholds, **settings)


def _find_rule_kind(section: Section) -> RuleKind:
    """Return the kind that the rule's `kind` and the key of its limit select. A `margin` alone selects none."""
    limit_keys = [key for key in dict.fromkeys(kind.key for kind in RULE_KINDS) if key and key in section]
    implied_names = (kind.name for kind in RULE_KINDS if kind.key in limit_keys and kind.key != "margin")
    name = section.pop("kind", None) or next(implied_names, None)
    if name is None:
        message = "the rule says nothing to check. Give it min, max, max_failures, max_new_failures or a kind."
        section.reject_key("", message, code="missing_policy_key")
    kinds_by_key = {kind.key: kind for kind in RULE_KINDS if kind.name == name}
    for key in limit_keys:
        if key not in kinds_by_key:
            message = f"a rule of kind {name} takes no '{key}'. Remove it, or change the kind."
            section.reject_key(key, message, code="conflicting_policy_keys")
    if len(limit_keys) > 1:
        section.reject_key("max", "a rule takes min or max, not both. Write two rules.", code="conflicting_policy_keys")
    if not limit_keys and None not in kinds_by_key:
        message = f"a rule of kind {name} needs '{next(iter(kinds_by_key))}'. Add it, in the metric's units."
        section.reject_key("kind", message, code="missing_policy_key")
    return kinds_by_key[limit_keys[0] if limit_keys else None]


def _parse_rule(section: Section) -> Rule:
    kind = _find_rule_kind(section)
    section.require_keys("id", "metric")
    section["where"] = tuple(sorted((name, value or "") for name, value in section.get("where", {}).items()))
    if "per" in section:
        section["per"] = to_slice_column(section["per"]).removeprefix(SLICE_PREFIX)
    section["class_statistic"] = _parse_class_statistic(section)
    rule = Rule(kind=kind, line=section.node.line, limit=section.pop(kind.key or "", 0.0), **section)
    if rule.region[0] == rule.region[1]:
        message = "no interval lies within a margin of 0. Give the largest change that does not matter."
        section.reject_key("margin", message, code="invalid_policy_value")
    conflicts = {
        "direction": (
            bool(kind.counts) and rule.direction == "max",
            f"{kind.key} counts false verdicts whatever the direction. Use `max:` on the rate.",
        ),
        "quantile": (
            rule.quantile is not None and kind.key != "max",
            "'quantile' goes with 'max', the limit that so many of the cases must keep to.",
        ),
        "cap": (
            rule.cap is not None and not kind.compares,
            "'cap' goes with a rule that compares a time, cost or count in two runs. Remove it.",
        ),
        "decide_by": (
            rule.decide_by == "labels" and (kind.is_alarm or not rule.can_use_labels),
            "labels bound only a whole criterion's mean, so 'decide_by: labels' cannot go with no_regression, a count "
            "of failures, 'trials', 'where', 'per', 'average_over' or 'quantile'. Use min, or a kind with a margin.",
        ),
        "statistic": (
            bool(rule.class_statistic and (rule.per or rule.average_over or kind.counts or rule.trials != "mean")),
            "'statistic' cannot go with 'per', 'average_over', 'trials' or a count of failures. Remove one.",
        ),
        "average_over": (
            bool(rule.average_over and (rule.per or kind.counts)),
            f"'average_over' cannot go with '{'per' if rule.per else kind.key}'. Remove one.",
        ),
    }
    for key, (is_conflicting, message) in conflicts.items():
        if is_conflicting:
            section.reject_key(key, message, code="conflicting_policy_keys")
    return rule


def _parse_class_statistic(section: Section) -> ClassStatistic | None:
    """Remove the keys `statistic` and `class` from the rule `section`, and return what they name."""
    name, class_name = section.pop("statistic", None), section.pop("class", None)
    if name in PER_CLASS_STATISTICS and class_name is None:
        section.reject_key("statistic", f"{name} is of one class. Name it with 'class'.", code="missing_policy_key")
    if class_name is not None and name not in PER_CLASS_STATISTICS:
        message = "'class' goes with statistic: precision, recall or f1. Add one of those, or remove it."
        section.reject_key("class", message, code="conflicting_policy_keys")
    return ClassStatistic(name, class_name) if name else None


def _parse_families(root: Section, rules: dict[str, Rule]) -> tuple[tuple[str, ...], ...]:
    """Return the rule ids of each family."""
    families: dict[str, tuple[str, ...]] = {}
    member_ids = set()
    for section in root.list_sections("families", FAMILY_KEYS, "- {id: quality, rules: [a, b]}"):
        section.require_keys("id", "rules")
        if section["id"] in families:
            message = f"the family {quote_text(section['id'])} is repeated. Give each its own id."
            section.reject_key("id", message, code="duplicate_id")
        for rule_id in section["rules"]:
            if rule_id not in rules:
                message = f"there is no rule {quote_text(rule_id)}. {suggest_name(rule_id, rules)}"
                section.reject_key("rules", message, code="unknown_rule")
            if rule_id in member_ids:
                message = f"the rule {quote_text(rule_id)} is in a family already. List it once."
                section.reject_key("rules", message, code="duplicate_id")
            member_ids.add(rule_id)
        families[section["id"]] = section["rules"]
    return tuple(families.values())
