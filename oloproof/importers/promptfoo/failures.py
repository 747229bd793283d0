"""Detection of results in which a grader failed, as opposed to the model. promptfoo marks only some of them.

A reason is matched only at its start, and only for the assertion types for which promptfoo itself writes that start.
"""

import re
from collections.abc import Iterator
from typing import Any, TypedDict

import msgspec


class Assertion(msgspec.Struct, rename="camel", gc=False):
    type: str = ""
    metric: str | None = None
    value: Any = None
    provider: Any = None
    threshold: Any = None
    weight: Any = None
    rubric_prompt: Any = None
    members: "list[Assertion] | None" = msgspec.field(name="assert", default=None)


class GradingMetadata(msgspec.Struct, rename="camel", gc=False):
    grader_error: Any = None
    grading_incomplete: Any = None
    total_sentences: Any = None
    search_provider: Any = None
    rendered_assertion_value: Any = None
    assertion_set: Assertion | None = None


# This is a dict because it keeps the order of the keys, which is the only sign of some failures.
GradingResult = TypedDict(
    "GradingResult",
    {
        "pass": Any,
        "score": Any,
        "reason": Any,
        "assertion": Assertion | None,
        "metadata": GradingMetadata | None,
        "componentResults": "list[GradingResult | None] | None",
    },
    total=False,
)

SCRIPT_TYPES = ("javascript", "python", "ruby")
NOT_STARTED_ERROR = "Evaluation exceeded max duration"
_COMPARISON_ERROR = "Error grading select-best"
_GRADER_STACK_FRAME = re.compile(
    r"\n\s+at .*(runAssertion|GradingProvider|\bmatches[A-Z]|/(graders|matchers|assertions)[-/.])"
)
_EMPTY_METADATA = GradingMetadata()
_EMPTY_ASSERTION = Assertion()
_INTERPRETER_ERROR = re.compile(
    r"(Python|Ruby) code execution failed: |(Error running|Invalid JSON returned by|The) (Python|Ruby) script[: ]"
    r"|(Python 3|Ruby) not found\. "
)
_JSON_PARSE_ERROR = re.compile(
    r"is not valid JSON|JSON at position \d|Unexpected end of JSON input|JSONDecodeError|JSON::ParserError"
)
_CRASH_REASONS = {
    "javascript": re.compile("Custom function threw error: "),
    "python": _INTERPRETER_ERROR,
    "ruby": _INTERPRETER_ERROR,
    "webhook": re.compile("Webhook error: "),
    "regex": re.compile("Invalid regex pattern: "),
    "moderation": re.compile("Moderation API error: "),
    "factuality": re.compile(
        r"API error: \d|API call error: |No output$|Invalid category value: |Factuality checker output did not match"
    ),
}
# These types pass on a provider's error unchanged, so only the reason of a real grade has a known form.
_GRADE_REASONS = {
    "similar": re.compile(r"(Similarity|Distance) -?\d"),
    "classifier": re.compile(r"Maximum classification score \d|Classification .* has score \d", re.DOTALL),
    "answer-relevance": re.compile(r"Relevance -?\d"),
    "context-recall": re.compile(r"Recall \d"),
    "context-relevance": re.compile(r"Context relevance \d"),
    "context-faithfulness": re.compile(r"Faithfulness \d"),
    "model-graded-closedqa": re.compile("The submission (meets|does not meet) the criterion"),
    "select-best": re.compile("Output (not )?selected"),
}


def get_base_type(assertion: Assertion) -> str:
    """Return the type of `assertion` without a `not-` prefix or a `:variant` suffix."""
    return assertion.type.removeprefix("not-").partition(":")[0].replace("model-graded-factuality", "factuality")


def has_known_reasons(assertion: Assertion) -> bool:
    """Return whether the reason of a result of `assertion` shows if it was graded."""
    return get_base_type(assertion) in _GRADE_REASONS


def is_system_crash(error: Any, response_error: Any) -> bool:
    """Return whether a row's `error` is the evaluated system's. An exception from a grader is reported the same way."""
    return bool(response_error) or not (
        _GRADER_STACK_FRAME.search(str(error)) or str(error).startswith((NOT_STARTED_ERROR, _COMPARISON_ERROR))
    )


def is_crash_reason(assertion: Assertion, reason: str) -> bool:
    """Return whether `reason` is promptfoo's own message for an `assertion` that could not run."""
    base_type = get_base_type(assertion)
    pattern = _CRASH_REASONS.get(base_type)
    # An assertion of any type can take its value from a script.
    has_script_value = isinstance(assertion.value, str) and assertion.value.startswith("file://")
    if not ((pattern and pattern.match(reason)) or (has_script_value and _INTERPRETER_ERROR.match(reason))):
        return False
    # A script that cannot parse JSON has received invalid output, which is the model's failure.
    return not (base_type in SCRIPT_TYPES and _JSON_PARSE_ERROR.search(reason))


def _has_reason_before_score(result: GradingResult) -> bool:
    return [key for key in result if key in ("score", "reason")] == ["reason", "score"]


def _is_grader_failure(component: GradingResult, overall: GradingResult) -> bool:
    """Return whether the grader of `component`, which is part of the `overall` result of a row, gave no grade."""
    assertion, metadata = component.get("assertion") or _EMPTY_ASSERTION, component.get("metadata") or _EMPTY_METADATA
    if metadata.grader_error or (metadata.grading_incomplete and component.get("pass")):
        return True
    # A failure scores 0, which `not-` can invert to 1. `pass` is less informative, since a weight of 0 always passes.
    score, reason = component.get("score"), component.get("reason")
    has_failure_score = not score or (score == 1 and assertion.type.startswith("not-"))
    if not has_failure_score or not isinstance(reason, str):
        return False
    base_type = get_base_type(assertion)
    if base_type in _GRADE_REASONS:
        has_no_sentences = base_type == "context-recall" and metadata.total_sentences == 0
        return has_no_sentences or not _GRADE_REASONS[base_type].match(reason)
    if base_type == "search-rubric":
        return not (score or metadata.search_provider or re.search(r'"pass": ?false', reason))
    # For factuality, the reason is the judge's text or the provider's error, but only an error precedes its score.
    if base_type == "factuality" and _has_reason_before_score(component) and not _has_reason_before_score(overall):
        return True
    return is_crash_reason(assertion, reason)


def find_ungraded_assertions(result: GradingResult, overall: GradingResult) -> list[Assertion]:
    """Return the assertions under `result` whose grader failed, and the assertion sets that contain them."""
    ungraded = []
    for component in result.get("componentResults") or ():
        if not component:
            continue
        assertion = component.get("assertion")
        is_plain = "metadata" not in component and "componentResults" not in component
        # This fast path covers most results: a plain score above 0 is a grade.
        if is_plain and assertion and component.get("score") and "not-" not in assertion.type:
            continue
        ungraded_members = find_ungraded_assertions(component, overall)
        if ungraded_members or _is_grader_failure(component, overall):
            metadata = component.get("metadata") or _EMPTY_METADATA
            ungraded += [*ungraded_members, assertion or metadata.assertion_set or _EMPTY_ASSERTION]
    return ungraded


def has_scoring_error(overall: GradingResult) -> bool:
    """Return whether the function that combines a row's components into its `overall` result failed."""
    reason = overall.get("reason")
    if isinstance(reason, str) and reason.startswith("Scoring function error: "):
        # Otherwise the overall reason is copied from a component, and may be a judge's text.
        return all(component.get("reason") != reason for component in iter_top_level_components(overall))
    metadata = overall.get("metadata")
    return metadata is not None and bool(metadata.grader_error)


def has_graded_failure(overall: GradingResult) -> bool:
    """Return whether the model failed an assertion whose grader worked."""
    return any(
        component.get("pass") is False
        and not _is_grader_failure(component, overall)
        and not find_ungraded_assertions(component, overall)
        for component in iter_top_level_components(overall)
    )


def iter_top_level_components(overall: GradingResult) -> Iterator[GradingResult]:
    """Yield the components of `overall`, skipping the members that promptfoo lists again after each set."""
    components = overall.get("componentResults") or []
    index = 0
    while index < len(components):
        component = components[index] or {}
        index += 1 + len(component.get("componentResults") or ())
        yield component
