"""A first policy or project file for a run: what each criterion is, and an alarm on each."""

import re
from collections.abc import Sequence

from oloproof.errors import InputError
from oloproof.ingest.options import ImportOptions
from oloproof.model.criterion import Criterion, CriterionKind
from oloproof.model.estimate import Estimate
from oloproof.policy.directions import infer_better
from oloproof.policy.project import SCORE_FILE_FORMAT, BaselineSettings
from oloproof.policy.rule_validation import DEFAULT_MAX_MISSING_FRACTION
from oloproof.policy.schema import SOURCE_KEYS
from oloproof.strict_yaml import quote_yaml

_TIME_UNIT = re.compile(r"(?i)([mµunk]?s|(milli|micro|nano)?sec(ond)?s?|min(ute)?s?|h|hours?|time)")
_MAX_ALARMS_WITHOUT_FAMILY = 4

_POLICY_HEADING = """\
# A gate for pull requests. It blocks when something drops by more than chance explains, or when the eval did not run.
#
# To tighten it for a release, which should prove that it is safe:
#   - change no_regression to non_inferiority, with a margin that you can accept (`oloproof plan` says how many
#     cases that takes);
#   - validate each judge (`oloproof labels export`), and delete warn_on;
#   - delete max_suite_change.
"""
_PROJECT_HEADING = "# Review this file and commit it: `oloproof record` and `oloproof check` guess nothing."
_NEW_TEST_FAILURES_RULE = (
    "  - {id: new-failures, metric: passed, max_new_failures: 0}  # delete it if the tests pass or fail by chance"
)


def render_policy(means: Sequence[Estimate], is_score_file: bool) -> str:
    """Return the text of a policy for the run that has these `means`."""
    means = _sort_means(means)
    return "\n".join([_POLICY_HEADING, *_format_criteria(means), *_format_gate(means, is_score_file)]) + "\n"


def render_project(
    means: Sequence[Estimate], options: ImportOptions, critical: Sequence[tuple[str, str]], tag: str
) -> str:
    """Return the text of a project file for the run that has these `means`, when it is read with `options`.

    No case may newly fail in the slices `critical`, each of which is a name and a value.
    """
    means = _sort_means(means)
    gated = [mean for mean in means if "total" not in mean.criterion.traits]
    if all(mean.criterion.is_amount for mean in gated):
        gated = means
    counted = _choose_counted(means) if critical else []
    declared = [mean for mean in means if mean in gated or mean.criterion in counted]
    totals = [mean.criterion.name for mean in means if mean not in declared]
    critical_rules = [
        f"  - {{id: {quote_yaml(f'{value}-{criterion.name}')}, metric: {quote_yaml(criterion.name)}, "
        f"max_new_failures: 0, where: {{{quote_yaml(name.rpartition('.')[2])}: {quote_yaml(value)}}}}}"
        for name, value in critical
        for criterion in counted
    ]
    if options.from_tool == "junit" and any(mean.criterion.name == "passed" for mean in means):
        critical_rules.append(_NEW_TEST_FAILURES_RULE)
    lines = [
        _PROJECT_HEADING,
        *_format_source(options, totals),
        *_format_criteria(declared),
        f"baseline: {{tag: {tag}, history: {BaselineSettings.history}}}",
        "waivers: []",
        *_format_gate(gated, options.from_tool is None, critical_rules),
    ]
    return "\n".join(lines) + "\n"


def _sort_means(means: Sequence[Estimate]) -> list[Estimate]:
    return sorted(means, key=lambda mean: (mean.criterion.is_amount, mean.criterion.name))


def _choose_counted(means: Sequence[Estimate]) -> list[Criterion]:
    """Return the criteria on which to count new failures: the tool's overall verdict, or else every verdict."""
    criteria = [mean.criterion for mean in means]
    verdicts = [criterion for criterion in criteria if criterion.kind is CriterionKind.PASS_FAIL]
    if totals := [criterion for criterion in verdicts if "total" in criterion.traits]:
        return totals
    verdicts += [mean.criterion for mean in means if _is_binary_score(mean)]
    if not verdicts:
        raise InputError(
            "--critical counts new failures, and no criterion is pass or fail. Export a verdict, or leave it out: a "
            "slice has its own alarm anyway.",
            code="verdicts_required",
        )
    return verdicts


def _is_binary_score(mean: Estimate) -> bool:
    criterion, values = mean.criterion, set(mean.summary.known.values)
    return criterion.kind is CriterionKind.SCORE and bool(values) and values <= {criterion.low, criterion.high}


def _format_source(options: ImportOptions, totals: Sequence[str]) -> list[str]:
    lines = ["source:", f"  format: {options.from_tool or SCORE_FILE_FORMAT}"]
    comments = {
        "slices": "each value has its own alarm, and is stored",
        "inputs": "identifies a case; only a digest is stored",
        "ignore": "the tool's totals only repeat the criteria below" if totals else "",
    }
    defaults = ImportOptions()
    for key in SOURCE_KEYS:
        value = (*options.ignore, *totals) if key == "ignore" else getattr(options, key, None)
        if key == "format" or value == getattr(defaults, key):
            continue
        if key == "values":
            text = "{" + ", ".join(f"{quote_yaml(word)}: {number:.15g}" for word, number in options.values) + "}"
        else:
            text = quote_yaml(value) if isinstance(value, str) else _format_list(value or ())
        lines.append(_add_comment(f"  {key}: {text}", comments.get(key, "")))
    return lines


def _format_criteria(means: Sequence[Estimate]) -> list[str]:
    lines = ["criteria:"]
    for mean in means:
        criterion, better, comments = mean.criterion, infer_better(mean.criterion), []
        keys = [f"kind: {criterion.kind}"]
        if criterion.kind is CriterionKind.SCORE:
            keys.append(f"scale: [{criterion.low:.15g}, {criterion.high:.15g}]")
        if criterion.unit:
            keys.append(f"unit: {quote_yaml(criterion.unit)}")
        keys.append(f"better: {better}")
        if "assumed_scale" in criterion.traits:
            comments.append("check the scale, which is a guess")
        if better == "unknown":
            comments.append("write higher or lower; until then a move either way blocks")
        if not mean.summary.observed:
            comments.append("no case has a value")
        lines.append(_add_comment(f"  {quote_yaml(criterion.name)}: {{{', '.join(keys)}}}", "; ".join(comments)))
    return lines


def _format_gate(means: Sequence[Estimate], is_score_file: bool, further_rules: Sequence[str] = ()) -> list[str]:
    """Return the settings, and an alarm for each of `means`. In a score file, no `judge` means code."""
    lines = [
        "max_suite_change: 0.1  # a few added or retired cases do not block; a cut-off export does",
        "warn_on: [evaluator_not_validated]  # an unchecked judge only warns, but a drop that it sees blocks",
    ]
    scores = [mean.criterion for mean in means if not mean.criterion.is_amount]
    unjudged = [criterion for criterion in scores if not criterion.is_judged]
    if unjudged:
        computed_names = [criterion.name for criterion in unjudged if is_score_file or "computed" in criterion.traits]
        lines.append(f"deterministic: {_format_list(computed_names)}  # what code computes, and no model grades")
    lines.append("rules:  # each alarm blocks a drop that is more than chance explains")
    blocking_names = []
    for mean in means:
        warning = _explain_warning(mean)
        lines.append(_format_alarm(mean.criterion, warning))
        if not warning:
            blocking_names.append(mean.criterion.name)
    lines += further_rules
    if len(blocking_names) > _MAX_ALARMS_WITHOUT_FAMILY:
        lines.append("families:  # so many alarms share one chance of a false one")
        lines.append(f"  - {{id: alarms, rules: {_format_list(blocking_names)}}}")
    return lines


def _explain_warning(mean: Estimate) -> str:
    """Return why the alarm on the criterion of `mean` only warns, or an empty string if it blocks."""
    if mean.criterion.is_amount and mean.summary.unseen / mean.summary.cases > DEFAULT_MAX_MISSING_FRACTION:
        return "many cases lack it, as cached replies do"
    return "times vary with the machine" if _is_time(mean.criterion) else ""


def _is_time(criterion: Criterion) -> bool:
    return criterion.is_amount and bool(_TIME_UNIT.fullmatch(criterion.unit or ""))


def _format_alarm(criterion: Criterion, warning: str) -> str:
    name = quote_yaml(criterion.name)
    keys = f"id: {name}, metric: {name}, kind: no_regression"
    if criterion.is_amount:
        keys += ", margin: 25%" if _is_time(criterion) else ", margin: 10%"
    return f"  - {{{keys}, warn_only: true}}  # {warning}" if warning else f"  - {{{keys}}}"


def _add_comment(line: str, comment: str) -> str:
    return f"{line}  # {comment}" if comment else line


def _format_list(names: Sequence[str]) -> str:
    return f"[{', '.join(map(quote_yaml, names))}]"
