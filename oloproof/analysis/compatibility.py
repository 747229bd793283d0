"""Which criteria two runs share, and whether both measured each with the same scale and judge."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

from oloproof.errors import InputError
from oloproof.model.criterion import VERSION_PARTS, Criterion, CriterionKind
from oloproof.model.run import RunImport
from oloproof.safe_text import quote_text
from oloproof.store.runs import scan_run

_MAX_LISTED = 5


class MatchedCriteria(NamedTuple):
    """The criteria that two runs measured alike, and a sentence on each that they measured differently."""

    shared: dict[str, Criterion]
    mismatches: dict[str, str]


def match_criteria(baseline: RunImport, candidate: RunImport, is_blank: Callable[[int, str], bool]) -> MatchedCriteria:
    """Match the criteria that both runs have. Raise InputError if none was measured alike.

    Under `check` that is no error if an evaluator changed, since a waiver must be able to accept the change.

    `is_blank(run_index, name)` says whether the baseline (0) or the candidate (1) has no value under a criterion.
    """
    origins, shared, mismatches = (baseline.origin, candidate.origin), {}, {}
    for name, before in baseline.run.criteria.items():
        after = candidate.run.criteria.get(name)
        if after is None:
            continue
        if before.direction and after.direction and before.direction != after.direction:
            mismatches[name] = _describe_direction_change(before, origins)
        elif before == after or (_is_consistent(after, before) and is_blank(1, name)):
            shared[name] = replace(before, direction=before.direction or after.direction)
        elif _is_consistent(before, after) and is_blank(0, name):
            shared[name] = after
        else:
            mismatches[name] = _describe_mismatch(before, after, origins)
    if not shared and not (mismatches and candidate.is_check):
        require_no_mismatch(mismatches)
        first, second = (
            ", ".join(map(quote_text, list(imported.run.criteria)[:_MAX_LISTED])) for imported in (baseline, candidate)
        )
        raise InputError(
            f"{baseline.origin} and {candidate.origin} share no criterion, so nothing can be compared: the first has "
            f"{first}, the second {second}. Give a metric the same name in both.",
            code="no_shared_criterion",
        )
    return MatchedCriteria(shared, mismatches)


def require_no_mismatch(mismatches: Mapping[str, str]) -> None:
    """Raise InputError with the first of `mismatches`, if there are any."""
    if mismatches:
        lines = list(mismatches.values())[:_MAX_LISTED]
        if len(mismatches) > _MAX_LISTED:
            lines.append(f"{len(mismatches)} criteria differ in all.")
        raise InputError("\n".join(lines), code="criterion_mismatch")


def _is_consistent(blank: Criterion, other: Criterion) -> bool:
    """Return whether nothing that rows with no value state about the criterion `blank` contradicts `other`."""
    has_same_scale = (blank.kind, blank.low, blank.high) == (other.kind, other.low, other.high)
    return (
        (blank.kind is CriterionKind.PASS_FAIL or has_same_scale)
        and blank.unit in (None, other.unit)
        and blank.judge in (None, other.judge)
        and blank.judge_version in (None, other.judge_version)
    )


def _describe_direction_change(before: Criterion, origins: tuple[str, str]) -> str:
    first, second = ("lower", "higher") if before.direction == "max" else ("higher", "lower")
    return (
        f"the direction of {quote_text(before.name)} changed: {first} is better in {origins[0]}, but {second} in "
        f"{origins[1]}. Score both runs with one version of the tool."
    )


def _describe_mismatch(before: Criterion, after: Criterion, origins: tuple[str, str]) -> str:
    name, old, new = quote_text(before.name), before.version_digests, after.version_digests
    if old is not None and new is not None and replace(before, judge_version=after.judge_version) == after:
        changed = " and ".join(part for part in VERSION_PARTS if old.get(part) != new.get(part))
        return (
            f"the {changed} of {name} changed from {origins[0]} to {origins[1]}, and an edited judge is another "
            "judge. Score both runs with the same one. If the edit cannot change a score, import both with one "
            "--judge-version. With a project file, waive its rules until main is recorded again."
        )
    criteria = before, after
    if before.kind != after.kind:
        aspect, remedy = "kind", "Export it the same way in both."
        values = [str(criterion.kind) for criterion in criteria]
    elif before.unit != after.unit:
        aspect, remedy = "unit", "Give both in one unit."
        values = [_quote_optional(criterion.unit) for criterion in criteria]
    elif (before.low, before.high) != (after.low, after.high):
        aspect, remedy = "scale", "Score both runs on one scale."
        values = [f"{criterion.low:.15g} to {criterion.high:.15g}" for criterion in criteria]
    else:
        aspect = "judge" if before.judge != after.judge else "judge version"
        remedy = "Scores from two judges cannot be compared: score both runs with the same one."
        values = [_quote_optional(criterion.judge_description) for criterion in criteria]
    return f"the {aspect} of {name} is {values[0]} in {origins[0]} but {values[1]} in {origins[1]}. {remedy}"


def _quote_optional(text: str | None) -> str:
    return quote_text(text) if text else "none"


def build_all_edited_error(baseline: RunImport, candidate: RunImport) -> InputError:
    return InputError(
        f"every case that {baseline.origin} and {candidate.origin} share has another question or reference under the "
        "same id, so none can be paired. Run the baseline on the edited cases. If a table's column is no part of the "
        "case, leave it out of both with --ignore.",
        code="no_shared_case",
    )


def build_no_shared_case_error(baseline: RunImport, candidate: RunImport) -> InputError:
    """Return the error for two runs with no `case_id` in common, with a few ids of each."""

    def list_example_ids(imported: RunImport) -> str:
        case_ids = scan_run(imported.run).select("case_id").unique().sort("case_id").head(3).collect()
        return ", ".join(map(quote_text, case_ids.to_series()))

    message = (
        f"{baseline.origin} and {candidate.origin} share no case: the first has ids such as "
        f"{list_example_ids(baseline)}, the second {list_example_ids(candidate)}. Files pair on case_id alone, so give "
        "a case the same id in both."
    )
    if baseline.run.reading and candidate.run.reading:
        flags = [flag for flag in baseline.run.reading.other_ids if flag in candidate.run.reading.other_ids]
        if flags:
            message += f" If those ids are new in each run, identify the cases by another column: {' or '.join(flags)}."
    return InputError(message, code="no_shared_case")
